"""The `warm-studio` command. Each command imports what it needs as it runs, so that `--help` is instant."""

import logging
import sys
from importlib.util import find_spec
from pathlib import Path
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
ID = options.text("COL", "The column that holds your own ids.")
BLIND = Annotated[bool | None, typer.Option(help="Show the row alone: no votes, no model.")]


@app.command()
@options.taking(*options.JOB, "encoding", "image", id=ID)
def init(
    table: options.Table,
    rules: options.Rules = None,
    title: Annotated[str | None, typer.Option(metavar="TEXT", help="By default, the table's name.")] = None,
    keep: Annotated[
        str | None, typer.Option(metavar="A,B", help="Columns to upload although they look like gold labels.")
    ] = None,
    **flags: Any,
) -> None:
    """Create a project with one task per row of a table."""
    studio = _connect()
    from ls_backend.create import init_project

    init_project(studio, table, _job(rules, flags), title, keep)


@app.command()
@options.taking(*options.JOB, "encoding", "tag", id=ID)
def add(table: options.Table, project: Project, rules: options.Rules = None, **flags: Any) -> None:
    """Add the rows of a table that a project does not have yet."""
    studio = _connect(project)
    from ls_backend.add import add_rows

    add_rows(studio, project, table, _job(rules, flags))


@app.command()
@options.taking(*options.JOB, *options.MODEL, "tag", id=ID, blind=BLIND)
def serve(
    project: Project,
    rules: options.Rules = None,
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0 takes any free port.")] = 9090,
    audit: options.Audit = None,
    recheck: options.Recheck = None,
    preselect: Annotated[
        float | None, typer.Option(metavar="P", help="Tick the model's class if it is this sure, as in 0.9.")
    ] = None,
    explain: Annotated[
        bool | None,
        typer.Option(
            "--explain/--no-explain", help="Add the rules' votes to a labeling config that lacks them."
        ),
    ] = None,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="The address to listen on.")] = "127.0.0.1",
    backend_url: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Where Label Studio finds this backend, if not at host and port."),
    ] = None,
    page_url: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Where a browser finds this backend, if that differs again."),
    ] = None,
    **flags: Any,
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
        _job(rules, flags),
        host=host,
        port=port,
        backend_url=backend_url,
        page_url=page_url,
        preselect=preselect,
        audit=audit,
        recheck=recheck,
        may_explain=may_explain,
    )


@app.command()
@options.taking(*options.JOB, *options.MODEL, "tag", id=ID)
def export(
    context: typer.Context,
    project: Project,
    out: options.Out,
    rules: options.Rules = None,
    report: options.Report = None,
    quotes: options.Quotes = True,
    **flags: Any,
) -> None:
    """Write the project's refined labels."""
    from warm_snorkel.files import check_table_format
    from warm_snorkel.files.overwriting import writing

    context.with_resource(writing([out, report], [rules]))
    check_table_format(out)
    studio = _connect(project)
    from ls_backend.export import export_labels

    export_labels(studio, project, _job(rules, flags), out, report, quotes=quotes)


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


def _job(rules: Path | None, flags: dict[str, Any]) -> "JobSettings":
    from ls_backend.sync.job_settings import JobSettings
    from warm_snorkel.files import load_rules
    from warm_snorkel.files.settings import Settings

    return JobSettings(load_rules(rules), Settings.from_flags(flags))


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
