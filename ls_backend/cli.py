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
from warm_snorkel.cli.terminal.console import printable, tell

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
    str | None,
    typer.Option("--tag", metavar="NAME", help="The Choices or Taxonomy tag, if several fit the classes."),
]


@app.command()
def init(
    table: options.Table,
    rules: options.Rules = None,
    votes: options.Votes = None,
    classes: options.Classes = None,
    merge: options.Merge = None,
    title: Annotated[str | None, typer.Option(metavar="TEXT", help="By default, the table's name.")] = None,
    id_column: Id = None,
    gold: Gold = None,
    encoding: options.Encoding = None,
    image: options.Image = None,
    keep: Annotated[
        str | None, typer.Option(metavar="A,B", help="Columns to upload although they look like gold labels.")
    ] = None,
) -> None:
    """Create a project with one task per row of a table."""
    studio = _connect()
    from ls_backend.api.project_record import ASKED_UNTIL
    from ls_backend.create import create_project
    from warm_snorkel.files import load_rules
    from warm_snorkel.files.feature_columns import named_features
    from warm_snorkel.files.settings import Settings
    from warm_snorkel.files.tables import table_sheet, typed_table
    from warm_snorkel.frontend.classes import OTHERS, listed_classes, with_settings
    from warm_snorkel.frontend.settings import settle
    from warm_snorkel.frontend.votes import check_votes, with_found_classes

    flags, written = options.settings_in(locals()), load_rules(rules)
    given, _ = settle(flags, written.settings, {}, written)
    check_votes(given)
    rows = typed_table(table_sheet(table, written, given), written, given)
    found, notes = with_found_classes(given, rows)
    tell(notes)
    # Classes that were found live on in the labeling config.
    stated = [OTHERS] if OTHERS in listed_classes(given.classes) else given.classes
    job = Settings(votes=given.votes, classes=stated, merge=given.merge, rules=given.rules).given()
    project = create_project(
        studio,
        rows,
        with_settings(written, found),
        title=title,
        file=table.name,
        id_column=id_column,
        gold=gold,
        image=given.image,
        folder=table.parent,
        keep=named_features(keep),
        options=job | {ASKED_UNTIL: 0} if job else None,
    )
    typer.echo("Next, run:")
    more = f" --rules {shlex.quote(str(rules))}" if rules else "" if given.votes else " --embed COL"
    typer.echo(f"  warm-studio serve --project {project}{more}")


@app.command()
def add(
    table: options.Table,
    project: Project,
    rules: options.Rules = None,
    votes: options.Votes = None,
    classes: options.Classes = None,
    merge: options.Merge = None,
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
    rules: options.Rules = None,
    votes: options.Votes = None,
    classes: options.Classes = None,
    merge: options.Merge = None,
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0 takes any free port.")] = 9090,
    audit: options.Audit = None,
    recheck: options.Recheck = None,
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
        audit=audit,
        recheck=recheck,
        may_explain=may_explain,
    )


@app.command()
def export(
    context: typer.Context,
    project: Project,
    out: options.Out,
    rules: options.Rules = None,
    votes: options.Votes = None,
    classes: options.Classes = None,
    merge: options.Merge = None,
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
