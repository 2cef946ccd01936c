"""`warm ask`: questions in the terminal."""

from pathlib import Path
from typing import Annotated

import typer

from warm_snorkel.cli.commands import options
from warm_snorkel.cli.terminal.console import say, tell


def ask(
    table: options.Table,
    rules: options.Rules,
    answers: Annotated[
        list[Path],
        typer.Option(
            metavar="FILE",
            help="The CSV file of answers, made if missing. Of several, the last gets the new answers.",
        ),
    ],
    id_column: options.Id = None,
    features: options.Features = None,
    questions: Annotated[int | None, typer.Option(min=1, metavar="N", help="Stop after N answers.")] = None,
    audit: Annotated[
        int | None,
        typer.Option(
            min=1, metavar="N", help="Measure the accuracy: ask about random rows until N are answered."
        ),
    ] = None,
    show: Annotated[str | None, typer.Option(metavar="A,B", help="Show only these columns.")] = None,
    blind: Annotated[bool, typer.Option("--blind", help="Hide the rules' votes from the expert.")] = False,
    gold: options.HiddenGold = None,
    method: options.MethodIfGiven = None,
    seed: options.Seed = None,
) -> None:
    """Ask about the rows that matter most. Each answer is saved at once; run it again to resume."""
    from warm_snorkel.cli.terminal.ask_rows import Interview
    from warm_snorkel.cli.terminal.prompt import Screen
    from warm_snorkel.errors import WarmError
    from warm_snorkel.files.answers.lines import check_appendable
    from warm_snorkel.files.outputs import check_writable
    from warm_snorkel.files.settings import Settings
    from warm_snorkel.frontend.task import open_task

    check_writable(answers[-1:], [table, rules])
    check_appendable(answers[-1])
    if audit and questions:
        raise WarmError("Give either --audit or --questions, not both.")
    say("Choosing the first question...", "dim")
    flags = Settings(id=id_column, features=features, gold=gold, method=method, seed=seed)
    task = open_task(table, rules, flags, answers, new=answers[-1])
    tell(task.notes)
    if audit:
        task.require_refining("--audit")
    # An audit is blind, since votes would pull the expert towards the labels being measured.
    screen = Screen(task, show=show, blind=blind or audit is not None)
    Interview(task, screen, audit).run(questions)
