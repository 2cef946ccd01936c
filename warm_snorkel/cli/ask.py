"""`warm ask`: questions in the terminal."""

from pathlib import Path
from typing import Annotated

import typer

from warm_snorkel.cli import options
from warm_snorkel.cli.console import say


def ask(
    table: options.Table,
    rules: options.Rules,
    answers: Annotated[
        Path, typer.Option(metavar="FILE", help="The CSV file that keeps the answers. It is made if missing.")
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
    method: options.Method = "bayes",
    seed: options.Seed = 0,
) -> None:
    """Ask about the rows that matter most. Each answer is saved at once; run it again to resume."""
    from warm_snorkel.cli.interview import Interview
    from warm_snorkel.cli.job import REFINING_METHODS, open_job
    from warm_snorkel.cli.screen import Screen
    from warm_snorkel.errors import WarmError
    from warm_snorkel.files import check_outputs
    from warm_snorkel.files.answers import check_appendable

    check_outputs([answers], [table, rules])
    check_appendable(answers)
    if audit and questions:
        raise WarmError("Give either --audit or --questions, not both.")
    if audit and method not in REFINING_METHODS:
        raise WarmError("--audit needs --method bayes or paper.")
    say("Choosing the first question...", "dim")
    job = open_job(table, rules, id_column=id_column, features=features, gold=gold, answers=answers)
    # An audit is blind, since votes would pull the expert towards the labels being measured.
    screen = Screen(job, show=show, blind=blind or audit is not None)
    Interview(job, job.answers_file(answers), job.model(method, seed), screen, audit).run(questions)
