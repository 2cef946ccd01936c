"""`warm suggest`: new rules, as source to paste into the rules file."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from warm_snorkel.cli.commands import options
from warm_snorkel.cli.terminal.console import say, tell
from warm_snorkel.errors import WarmError


def suggest(
    table: options.Table,
    rules: options.Rules = None,
    votes: options.Votes = None,
    classes: options.Classes = None,
    answers: options.Answers = None,
    method: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="snuba builds rules from the answers; iws asks you to judge rules. "
            "By default snuba if there are --answers, otherwise iws.",
        ),
    ] = None,
    features: Annotated[
        str | None,
        typer.Option(
            metavar="A,B", help="Columns that new rules may read. By default those of warm ask, or all."
        ),
    ] = None,
    most: Annotated[
        int, typer.Option(min=1, metavar="N", help="At most N rules, beside those that you approve.")
    ] = 10,
    variant: Annotated[
        str | None, typer.Option(metavar="NAME", help="For iws: as, lse-a or lse-ac (the default).")
    ] = None,
    questions: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="For iws: stop after N verdicts.")
    ] = None,
    verdicts: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="For iws: where verdicts are kept. By default beside the rules file, or the table.",
        ),
    ] = None,
    id_column: options.Id = None,
    encoding: options.Encoding = None,
    gold: options.HiddenGold = None,
    seed: options.Seed = None,
) -> None:
    """Propose new rules. Only their source goes to standard output, ready to append to the rules file."""
    flags = options.settings_in(locals() | {"method": None})  # its --method is not the model's
    from warm_snorkel import methods
    from warm_snorkel.cli.terminal.ask_rules import Judging
    from warm_snorkel.files.overwriting import check_writable
    from warm_snorkel.frontend.classes import opening_lines
    from warm_snorkel.frontend.opening import open_task
    from warm_snorkel.utils.names import counted, listing
    from warm_snorkel.utils.validation import column_of

    method = (method or ("snuba" if answers else "iws")).lower()
    if method not in ("snuba", "iws"):
        raise WarmError(f"The method {method!r} is unknown. Use snuba or iws.")
    if method == "snuba" and not answers:
        raise WarmError("snuba builds rules from answers. Collect some with warm ask, and give --answers.")
    if method == "snuba" and (variant, questions, verdicts) != (None, None, None):
        raise WarmError("--variant, --questions and --verdicts need --method iws.")
    verdicts = verdicts or (rules or table).with_suffix(".verdicts.json")
    if method == "iws":
        check_writable([verdicts], [table, *filter(None, [rules]), *(answers or ())])

    with redirect_stdout(sys.stderr):
        task = open_task(table, rules, flags, answers or (), suggesting=True)
        tell(task.notes)
        if task.rules.renumbering:
            raise WarmError(
                f"The classes are now {listing(task.rules.classes or ())}, but {rules} was written for "
                f"{listing(task.rules.renumbering)}. Write the new classes into it and its rules first."
            )
        known, k, lfs, seed = task.answers().known, task.cardinality, task.rules.lfs, task.settings.seed or 0
        tell(task.columns.update(known))
        columns = [column_of(each) for each in task.columns.features or ()]
        finder: methods.Snuba | methods.IWS
        if method == "snuba":
            finder = methods.Snuba(k, lfs=lfs, features=columns, most=most, seed=seed)
            finder.fit(task.pool, known)
        else:
            finder = methods.IWS(k, lfs=lfs, features=columns, variant=variant or "lse-ac", seed=seed)
            finder.fit(task.table)
            Judging(task, finder, verdicts, known).run(questions)
            most += len(finder.approved)
        if not (found := len(finder.suggest(most))):
            more = "Answer more rows" if method == "snuba" else "Judge more rules"
            say(f"No new rule was found. {more}, or name other --features.")
            return
        where = f"at the end of {rules}" if rules else "into a file, and give it as --rules"
        say(f"Suggesting {counted(found, 'rule')}. Paste those that make sense {where}.")
    typer.echo("\n\n" + opening_lines(task.rules) + finder.source(most, classes=task.rules.classes), nl=False)
