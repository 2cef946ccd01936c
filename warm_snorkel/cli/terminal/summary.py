"""What the commands say about a fitted model."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from warm_snorkel.cli.terminal.console import say, show_table
from warm_snorkel.report.formatting import (
    NOTHING,
    advice,
    after,
    audit_in_words,
    before,
    expert_accuracy,
    has_tags,
    interval,
    is_telling,
    percent,
    span,
)
from warm_snorkel.report.overview import open_findings, repairs
from warm_snorkel.utils.names import counted, listing

MAX_CHANGES = 20
MAX_LISTED = 5
MAX_SIZES = 20


def show_rules(model: Any, classes: Sequence[str], names: Mapping[str, str] | None = None) -> None:
    """Each threshold before and after, or those that changed the most votes; then the findings."""
    changes = model.changes()
    if len(changes) and len(model.answers):
        shown: list[Any] = list(changes.nlargest(MAX_CHANGES, "votes_changed").sort_index().itertuples())
        lines = [
            [c.rule, c.parameter, before(c), after(c), interval(c.interval), f"{c.votes_changed:,}"]
            for c in shown
        ]
        show_table(
            ["Rule", "Threshold", "Before", "After", "90% interval", "Votes\nchanged"], lines, text_columns=2
        )
        if len(changes) > len(shown):
            say(f"The report has the other {len(changes) - len(shown):,}.")
    found: Any
    if has_tags(model):
        repaired, found = [], model.findings(names)
    else:
        repaired = repairs(model)
        found = open_findings(model.findings(classes, names), repaired)
    if repaired:
        rules = listing([each.rule for each in repaired], MAX_LISTED)
        say(f"The answers clearly repaired {counted(len(repaired), 'rule')}: {rules}.", "green")
    for finding in found.head(MAX_LISTED).itertuples():
        say(f"{finding.rule} ({finding.kind}): {finding.message}", "yellow")
    if len(found) > MAX_LISTED:
        say(f"The report lists {len(found) - MAX_LISTED:,} more.")


def show_advice(model: Any, key_name: str, classes: Sequence[str], *, audited: bool) -> None:
    """The answers that look like slips, and whether to go on asking."""
    doubtful = [] if has_tags(model) else list(model.surprises().query("doubtful")["answer"].items())
    if doubtful:
        rows = ", ".join(f"{key_name} {row} ({classes[answer]})" for row, answer in doubtful[:MAX_LISTED])
        more = " and others" if len(doubtful) > MAX_LISTED else ""
        say(
            f"The other evidence speaks against {counted(len(doubtful), 'answer')}: {rows}{more}. "
            "To ask again, run warm ask with --recheck 5.",
            "yellow",
        )
    if words := advice(model, classes):
        say(words)
    if not audited:
        say("To measure the labels' accuracy on random rows, run warm ask with --audit 50.")


def show_annotators(model: Any, key_name: str) -> None:
    """How far each of several experts is trusted, who disagrees with whom, and which rows stay in dispute."""
    if len(annotators := model.annotators()) < 2:
        return
    show_table(
        ["Annotator", "Answers", "Accuracy (90% interval)"],
        ([each.annotator, f"{each.answers:,}", expert_accuracy(each)] for each in annotators.itertuples()),
    )
    for pair in model.disagreements().query("disagreed > 0").head(MAX_CHANGES).itertuples():
        say(
            f"{pair.annotator} and {pair.other} disagree on {pair.disagreed:,} "
            f"of {counted(pair.shared, 'shared row')}."
        )
    if len(disputed := model.disputes().index):
        say(
            f"Nothing settles the dispute on {counted(len(disputed), 'row')}: "
            f"{key_name} {listing(disputed, MAX_LISTED)}. Ask another expert.",
            "yellow",
        )


def show_labels(labels: pd.DataFrame, classes: list[str] | None, answers: int) -> None:
    """How many rows went to each class."""
    names = classes or [str(at) for at in range(len(labels.filter(like="p_").columns))]
    if "label" in labels:
        sizes = dict(labels["label"].value_counts().sort_index())
    else:
        sizes = {at: size for at, size in enumerate(labels[names].sum()) if size}
    undecided = sizes.pop(-1, 0)
    empty = [name for at, name in enumerate(names) if at not in sizes]
    largest = sorted(sorted(sizes, key=sizes.__getitem__, reverse=True)[:MAX_SIZES])
    parts = [f"{sizes.pop(c):,} {classes[c] if classes else f'of class {c}'}" for c in largest]
    if sizes:
        parts.append(f"{sum(sizes.values()):,} of the {len(sizes):,} other classes")
    if undecided:
        parts.append(f"{undecided:,} undecided")
    say(f"Labelled {counted(len(labels), 'row')} with {counted(answers, 'answer')}: {', '.join(parts)}.")
    if empty:
        say(f"No row is labelled {listing(empty, MAX_LISTED)}.", "yellow")
    if blind := int((labels["source"] == "no evidence").sum()):
        say(f'No rule votes on {counted(blind, "row")}; their source is "no evidence".')


def show_audit(audit: Any, classes: Sequence[str]) -> None:
    """The accuracy, and each class's precision and recall, on rows that the model was not taught."""

    def estimate(row: pd.Series, name: str) -> str:
        share, low, high = row[[name, f"{name}_low", f"{name}_high"]]
        if pd.isna(share):
            return NOTHING
        bounds = f"{percent(low)} to {percent(high)}"
        return f"{percent(share)} ({bounds})" if is_telling(low, high) else bounds

    lines = [
        [name, estimate(row, "precision"), estimate(row, "recall"), span(row.missed_low, row.missed_high)]
        for name, (_, row) in zip(classes, audit.by_class.iterrows(), strict=True)
        if len(classes) <= MAX_SIZES or row[["precision", "recall"]].notna().any()
    ]
    say(f"{audit_in_words(audit)}\n")
    show_table(["Class", "Precision", "Recall", "Rows missed"], lines)


def show_written(*paths: object) -> None:
    *others, last = [str(path) for path in paths if path]
    say(f"Wrote {', '.join(others)} and {last}." if others else f"Wrote {last}.")
