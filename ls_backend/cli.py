"""The `warm-studio` command. Each command imports what it needs as it runs, so that `--help` is instant."""

import logging
import shlex
import sys
from importlib.util import find_spec
from typing import TYPE_CHECKING, Annotated, Any

import typer

from warm_snorkel import WarmError
from warm_snorkel.cli import run
from warm_snorkel.cli.commands import options
from warm_snorkel.cli.terminal.console import printable

if TYPE_CHECKING:
    from ls_backend.api.client import Studio
    from ls_backend.sync.job_settings import JobSettings

app = typer.Typer(
    help="Refine rules from annotations in Label Studio. Needs LABEL_STUDIO_URL and LABEL_STUDIO_API_KEY.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

Project = Annotated[
    int, typer.Option("--project", min=1, metavar="ID", help="The number after /projects/ in its address.")
]
Id = Annotated[str | None, typer.Option("--id", metavar="COL", help="The column that holds your own ids.")]
Gold = Annotated[
    str | None, typer.Option("--gold", metavar="COL", help="A column of known labels, to leave out.")
]
Tag = Annotated[
    str | None, typer.Option("--tag", metavar="NAME", help="The Choices tag, if several fit the classes.")
]


@app.command()
def init(
    table: options.Table,
    rules: options.Rules,
    title: Annotated[str | None, typer.Option(metavar="TEXT", help="By default, the table's name.")] = None,
    id_column: Id = None,
    gold: Gold = None,
    encoding: options.Encoding = None,
    keep: Annotated[
        str | None, typer.Option(metavar="A,B", help="Columns to upload although they look like gold labels.")
    ] = None,
) -> None:
    """Create a project with one task per row of a table."""
    studio = _connect()
    from ls_backend.create import create_project
    from warm_snorkel.files import load_rules, read_table
    from warm_snorkel.files.feature_columns import named_features

    rules_file = load_rules(rules)
    given = options.settings_in(locals()).over(rules_file.settings)
    rows = read_table(
        table, id_column=given.id, rules=rules_file, features=given.features, encoding=given.encoding
    )
    project = create_project(
        studio,
        rows,
        rules_file,
        title=title,
        file=table.name,
        id_column=id_column,
        gold=gold,
        keep=named_features(keep),
    )
    typer.echo("Next, run:")
    typer.echo(f"  warm-studio serve --project {project} --rules {shlex.quote(str(rules))}")


@app.command()
def add(
    table: options.Table,
    project: Project,
    rules: options.Rules,
    id_column: Id = None,
    gold: Gold = None,
    encoding: options.Encoding = None,
    tag: Tag = None,
) -> None:
    """Add the rows of a table that a project does not have yet."""
    studio = _connect(project)
    from ls_backend.add import add_rows

    add_rows(studio, project, table, _job(locals()))


@app.command()
def serve(
    project: Project,
    rules: options.Rules,
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0 takes any free port.")] = 9090,
    features: options.Features = None,
    blind: Annotated[
        bool | None, typer.Option("--blind/--no-blind", help="Show the row alone: no votes, no model.")
    ] = None,
    preselect: Annotated[
        float | None, typer.Option(metavar="P", help="Tick the model's class if it is this sure, as in 0.9.")
    ] = None,
    explain: Annotated[
        bool | None,
        typer.Option(
            "--explain/--no-explain", help="Add the rules' votes to a labeling config that lacks them."
        ),
    ] = None,
    embed: options.Embed = None,
    embed_model: options.EmbedModel = None,
    costs: options.Costs = None,
    class_balance: options.ClassBalance = None,
    method: options.MethodIfGiven = None,
    seed: options.Seed = None,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="The address to listen on.")] = "127.0.0.1",
    backend_url: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Where Label Studio finds this backend, if not at host and port."),
    ] = None,
    page_url: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Where a browser finds this backend, if that differs again."),
    ] = None,
    id_column: Id = None,
    gold: Gold = None,
    tag: Tag = None,
) -> None:
    """Attach to a project, configure it, and keep its most useful task next."""
    studio = _connect(project, needs=("fastapi", "uvicorn"))
    from ls_backend.server import serve as server

    def may_explain() -> bool:
        if explain is None and sys.stdin.isatty() and sys.stdout.isatty():
            return typer.confirm("Add the rules' votes to the project's labeling config?", default=True)
        return bool(explain)

    server.serve(
        studio,
        project,
        _job(locals()),
        host=host,
        port=port,
        backend_url=backend_url,
        page_url=page_url,
        preselect=preselect,
        may_explain=may_explain,
    )


@app.command()
def export(
    context: typer.Context,
    project: Project,
    rules: options.Rules,
    out: options.Out,
    report: options.Report = None,
    quotes: options.Quotes = True,
    features: options.Features = None,
    embed: options.Embed = None,
    embed_model: options.EmbedModel = None,
    costs: options.Costs = None,
    class_balance: options.ClassBalance = None,
    method: options.MethodIfGiven = None,
    seed: options.Seed = None,
    id_column: Id = None,
    gold: Gold = None,
    tag: Tag = None,
) -> None:
    """Write the project's refined labels."""
    from warm_snorkel.files import check_table_format
    from warm_snorkel.files.overwriting import writing

    context.with_resource(writing([out, report], [rules]))
    check_table_format(out)
    studio = _connect(project)
    from ls_backend.export import export_labels

    export_labels(studio, project, _job(locals()), out, report, quotes=quotes)


def main() -> None:
    """The entry point of `warm-studio`."""
    print_log()
    run(app)


class _Plain(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(("Warning: " if record.levelno >= logging.WARNING else "") + record.getMessage())


def print_log() -> None:
    """Print this package's log, and no other library's, as plain lines."""
    handler = logging.StreamHandler(sys.stdout)
    handler.setFormatter(_Plain())
    log = logging.getLogger("ls_backend")
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False


def _job(arguments: dict[str, Any]) -> "JobSettings":
    from ls_backend.sync.job_settings import JobSettings
    from warm_snorkel.files import load_rules

    return JobSettings(load_rules(arguments["rules"]), options.settings_in(arguments))


def _connect(project: int | None = None, needs: tuple[str, ...] = ()) -> "Studio":
    """The server, tried at once, so that a wrong address or key shows before the slow imports."""
    if not all(find_spec(package) for package in ("label_studio_sdk", *needs)):
        raise WarmError("warm-studio needs the studio extra: pip install 'warm-snorkel[studio]'.")
    from ls_backend.api.client import Studio

    studio = Studio.from_environment()
    with studio.calling():
        studio.client.users.whoami()
    if project is not None:
        studio.project(project, ["id"])
    return studio
