"""`warm ask`: questions in the terminal."""

from pathlib import Path
from typing import Annotated, Any

import typer

from warm_snorkel.cli.commands import options
from warm_snorkel.cli.terminal.console import say
from warm_snorkel.errors import WarmError


@options.taking(*options.JOB, *options.MODEL, "encoding", "show", "image", "blind")
def ask(
    table: options.Table,
    answers: Annotated[
        list[Path],
        typer.Option(
            metavar="FILE",
            help="The CSV file of answers, made if missing. Of several, the last gets the new answers.",
        ),
    ],
    rules: options.Rules = None,
    questions: Annotated[int | None, typer.Option(min=1, metavar="N", help="Stop after N answers.")] = None,
    audit: options.Audit = None,
    recheck: options.Recheck = None,
    by: Annotated[str, typer.Option(metavar="NAME", help="Who is answering, if experts share a file.")] = "",
    **flags: Any,
) -> None:
    """Ask about the rows that matter most. Each answer is saved at once; run it again to resume."""
    from warm_snorkel.cli.terminal.ask_rows import Interview
    from warm_snorkel.files.answers.lines import check_appendable
    from warm_snorkel.files.answers.merging import AUDIT, RECHECK
    from warm_snorkel.files.overwriting import check_writable
    from warm_snorkel.files.settings import Settings
    from warm_snorkel.frontend.opening import open_task

    check_writable(answers[-1:], [table, rules])
    check_appendable(answers[-1])
    goals = {kind: goal for kind, goal in {"": questions, AUDIT: audit, RECHECK: recheck}.items() if goal}
    if len(goals) > 1:
        raise WarmError("Give only one of --questions, --audit and --recheck.")
    kind = next(iter(goals), "")
    say("Choosing the first question...", "dim")
    task = open_task(table, rules, Settings.from_flags(flags), answers, new=answers[-1])
    if kind:
        task.settings.require_refining(f"--{kind}")
    task.answers_files[-1].annotator = by.strip()
    Interview(task, kind, goals.get(kind)).run()
