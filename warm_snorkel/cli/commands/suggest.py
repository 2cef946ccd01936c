"""`warm suggest`: new rules, in a copy of the rules file or as source to paste into it."""

import sys
from contextlib import redirect_stdout
from io import BytesIO
from itertools import count
from pathlib import Path
from tokenize import detect_encoding
from typing import TYPE_CHECKING, Annotated, Any

import typer

from warm_snorkel.cli.commands import options
from warm_snorkel.cli.terminal.console import say, tell
from warm_snorkel.errors import WarmError

if TYPE_CHECKING:
    from warm_snorkel.frontend.task import Task

FEATURES = options.text("A,B", "Columns that new rules may read. By default those of warm ask, or all.")


@options.taking(
    "votes", "classes", "id", "gold", "encoding", "embed", "embed_model", "seed", features=FEATURES
)
def suggest(
    context: typer.Context,
    table: options.Table,
    rules: options.Rules = None,
    answers: options.Answers = None,
    write_rules: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Ask about each rule, and add those you accept to this copy of --rules."
        ),
    ] = None,
    method: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="model (the default) draws on the model's labels, and snuba on the answers alone. "
            "iws asks you to judge rules.",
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
    **flags: Any,
) -> None:
    """Propose new rules. On a terminal, accept or reject each; otherwise their source is the output."""
    from warm_snorkel.files.overwriting import check_writable, writing
    from warm_snorkel.files.settings import Settings
    from warm_snorkel.frontend.classes import opening_lines
    from warm_snorkel.frontend.opening import open_task
    from warm_snorkel.utils.atomic import replacing
    from warm_snorkel.utils.names import counted, listing

    is_judging = (variant, questions, verdicts) != (None, None, None)
    method = (method or ("iws" if is_judging and not answers else "model")).lower()
    if method not in ("model", "snuba", "iws"):
        raise WarmError(f"The method {method!r} is unknown. Use model, snuba or iws.")
    if method == "snuba" and not answers:
        raise WarmError("snuba builds rules from answers. Collect some with warm ask, and give --answers.")
    if method != "iws" and is_judging:
        raise WarmError("--variant, --questions and --verdicts need --method iws.")
    verdicts = verdicts or (rules or table).with_suffix(".verdicts.json")
    inputs = [table, rules, *(answers or ())]
    if method == "iws":
        check_writable([verdicts], inputs)
    if method == "model" and not write_rules and sys.stdin.isatty() and sys.stdout.isatty():
        names = ((rules or table).with_name(f"{rules.stem if rules else 'rules'}_{n}.py") for n in count(2))
        write_rules = next(name for name in names if not name.exists())
    context.with_resource(writing([write_rules], inputs))

    with redirect_stdout(sys.stderr):
        task = open_task(table, rules, Settings.from_flags(flags), answers or (), suggesting=True)
        if task.rules.renumbering:
            raise WarmError(
                f"The classes are now {listing(task.rules.classes or ())}, but {rules} was written for "
                f"{listing(task.rules.renumbering)}. Write the new classes into it and its rules first."
            )
        tell(task.choose_features(task.answers().known))
        if method == "model":
            found, source = _from_model(task, most, asks=bool(write_rules))
        else:
            found, source = _from_published(task, method, most, variant, questions, verdicts)
        if not found:
            more = "Judge more rules" if method == "iws" else "Answer more rows"
            say(f"No new rule was found. {more}, or name other --features.")
        elif not source:
            say("No rule was accepted, so nothing was written.")
        elif not write_rules:
            where = f"at the end of {rules}" if rules else "into a file, and give it as --rules"
            say(f"Suggesting {counted(found, 'rule')}. Paste those that make sense {where}.")
    if not source:
        return
    source = opening_lines(task.rules) + source
    if write_rules:
        with replacing(write_rules) as draft:
            earlier = rules.read_bytes().rstrip() + b"\n\n\n" if rules else b""
            encoding = detect_encoding(BytesIO(earlier).readline)[0].removesuffix("-sig")
            draft.write_bytes(earlier + source.encode(encoding, "backslashreplace"))
        say(f"Wrote {write_rules}. Give it as --rules from now on.")
    else:
        typer.echo(f"\n\n{source}", nl=False)


def _from_model(task: "Task", most: int, *, asks: bool) -> tuple[int, str]:
    """How many rules were found, and the source of those to keep."""
    from warm_snorkel.cli.terminal.review_rules import review
    from warm_snorkel.proposals.suggestions import appended_source
    from warm_snorkel.report.formatting import suggestion_in_words

    model = task.fitted_model()
    model.set_answers(task.answers().to_teach(with_audit=True))
    kept = review(task, found := model.suggest(most), asks=asks)
    notes = [f"{task.class_names[each.votes]}: {suggestion_in_words(each)}" for each in kept]
    return len(found), appended_source(kept, notes, replacing=asks)  # unasked, no rule is taken out


def _from_published(
    task: "Task", method: str, most: int, variant: str | None, questions: int | None, verdicts: Path
) -> tuple[int, str]:
    from warm_snorkel import methods
    from warm_snorkel.cli.terminal.ask_rules import Judging

    known: dict[Any, Any] = task.answers().known
    shared: Any = {"lfs": task.rules.lfs, "features": task.columns.features, "seed": task.settings.seed or 0}
    finder: methods.Snuba | methods.IWS
    if method == "snuba":
        finder = methods.Snuba(task.cardinality, most=most, **shared)
        finder.fit(task.pool, known)
    else:
        finder = methods.IWS(task.cardinality, variant=variant or "lse-ac", **shared)
        finder.fit(task.table)
        Judging(task, finder, verdicts, known).run(questions)
        most += len(finder.approved)
    return len(finder.suggest(most)), finder.source(most, classes=task.rules.classes)
