"""The commands of `warm`."""

from importlib.metadata import version
from typing import Annotated

import typer

from warm_snorkel.cli.commands.ask import ask
from warm_snorkel.cli.commands.demo import demo
from warm_snorkel.cli.commands.label import label
from warm_snorkel.cli.commands.predict import predict
from warm_snorkel.cli.commands.simulate import simulate
from warm_snorkel.cli.commands.suggest import suggest

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (demo, ask, label, predict, simulate, suggest):
    app.command()(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"warm-snorkel {version('warm-snorkel')}")
        raise typer.Exit


@app.callback()
def warm(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Label a table with rough rules, and refine them from a few expert answers."""
