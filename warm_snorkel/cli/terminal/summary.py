"""What the commands say about a fitted model."""

from collections.abc import Hashable, Mapping
from typing import Any

import pandas as pd

from warm_snorkel.cli.terminal.console import say, show_table
from warm_snorkel.report.findings import findings
from warm_snorkel.report.formatting import after, before, count, interval

MAX_CHANGES = 20
MAX_FINDINGS = 5


def show_changes(model: Any) -> None:
    """Each threshold before and after; with many, those that changed the most votes."""
    changes = model.changes()
    if changes.empty:
        return
    shown: list[Any] = list(changes.nlargest(MAX_CHANGES, "votes_changed").sort_index().itertuples())
    show_table(
        ["Rule", "Threshold", "Before", "After", "90% interval", "Votes\nchanged"],
        (
            [c.rule, c.parameter, before(c), after(c), interval(c.interval), f"{c.votes_changed:,}"]
            for c in shown
        ),
        text_columns=2,
    )
    if len(changes) > len(shown):
        say(f"The report has the other {len(changes) - len(shown):,}.")


def show_findings(model: Any) -> None:
    """The rules that need a look."""
    found = findings(model.rule_summary(), model.cardinality)
    for finding in found[:MAX_FINDINGS]:
        say(f"{finding.rule} {finding.text}", "yellow")
    if len(found) > MAX_FINDINGS:
        say(f"The report lists {len(found) - MAX_FINDINGS:,} more.")


def show_labels(labels: pd.DataFrame, classes: list[str] | None, answers: int) -> None:
    """How many rows went to each class."""
    sizes = dict(labels["label"].value_counts().sort_index())
    undecided = sizes.pop(-1, 0)
    parts = [f"{size:,} {classes[c] if classes else f'of class {c}'}" for c, size in sizes.items()]
    parts += [f"{undecided:,} undecided"] if undecided else []
    say(f"Labelled {count(len(labels), 'row')} with {count(answers, 'answer')}: {', '.join(parts)}.")
    if blind := int((labels["source"] == "no evidence").sum()):
        say(f'No rule votes on {count(blind, "row")}; their source is "no evidence".')


def show_progress(model: Any, *, audited: bool) -> None:
    """Whether to go on asking."""
    if not len(model.answers):
        return
    progress = model.progress()
    if progress.settled:
        say("More answers have stopped helping.")
    elif pd.notna(progress.expected_gain):
        say(f"Ten more answers should add about {100 * progress.expected_gain:.1f} points of accuracy.")
    if not audited:
        say("To measure the labels' accuracy on random rows, run warm ask with --audit 50.")


def show_audit(model: Any, answers: Mapping[Hashable, int]) -> None:
    """The accuracy on randomly drawn rows, whose answers the model has not been taught."""
    if answers:
        audit = model.audit(answers)
        say(
            f"Audit: {audit.accuracy:.0%} of {count(len(answers), 'random row')} had the right label "
            f"(90% interval: {audit.low:.0%} to {audit.high:.0%})."
        )
