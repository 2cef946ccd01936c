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
    found: Any
    if has_tags(model):
        repaired, found = [], model.findings(names)
    else:
        found = open_findings(model.findings(classes, names), repaired := repairs(model))
    if repaired:
        rules = listing([each.rule for each in repaired], MAX_LISTED)
        say(f"The answers clearly repaired {counted(len(repaired), 'rule')}: {rules}.", "green")
    for finding in found.head(MAX_LISTED).itertuples():
        say(f"{finding.rule} ({finding.kind}): {finding.message}", "yellow")
    if len(found) > MAX_LISTED:
        say(f"The report lists {len(found) - MAX_LISTED:,} more.")


def show_answers(model: Any, key_name: str, classes: Sequence[str]) -> None:
    """The answers that look like slips."""
    if not has_tags(model) and len(doubtful := model.surprises().query("doubtful")):
        rows = (f"{key_name} {row} ({classes[c]})" for row, c in doubtful["answer"].head(MAX_LISTED).items())
        say(
            f"The other evidence speaks against {counted(len(doubtful), 'answer')}: {', '.join(rows)}"
            f"{' and others' * (len(doubtful) > MAX_LISTED)}. To ask again, run warm ask with --recheck 5.",
            "yellow",
        )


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
    if "label" in labels:
        sizes = dict(labels["label"].value_counts().sort_index())
    else:
        sizes = {at: size for at, size in enumerate(labels[classes].sum()) if size}
    undecided, present = sizes.pop(-1, 0), set(sizes)
    largest = sorted(sorted(sizes, key=sizes.__getitem__, reverse=True)[:MAX_SIZES])
    parts = [f"{sizes.pop(c):,} {classes[c] if classes else f'of class {c}'}" for c in largest]
    parts += [f"{sum(sizes.values()):,} of the {len(sizes):,} other classes"] if sizes else []
    parts += [f"{undecided:,} undecided"] if undecided else []
    say(f"Labelled {counted(len(labels), 'row')} with {counted(answers, 'answer')}: {', '.join(parts)}.")
    if empty := [
        classes[c] if classes else c
        for c in range(len(classes or labels.filter(like="p_").columns))
        if c not in present
    ]:
        say(f"No row is labelled {listing(empty, MAX_LISTED)}.", "yellow")
    if blind := int((labels["source"] == "no evidence").sum()):
        say(f'No rule votes on {counted(blind, "row")}; their source is "no evidence".')


def show_progress(model: Any, classes: Sequence[str], *, audited: bool) -> None:
    """Whether to go on asking."""
    if words := advice(model, classes):
        say(words)
    if not audited:
        say("To measure the labels' accuracy on random rows, run warm ask with --audit 50.")


def show_audit(audit: Any, classes: Sequence[str]) -> None:
    """The accuracy, and each class's precision and recall, on rows that the model was not taught."""

    def estimate(row: pd.Series, name: str) -> str:
        low, high = percent(row[f"{name}_low"]), percent(row[f"{name}_high"])
        if pd.isna(row[name]):
            return NOTHING
        is_narrow = is_telling(row[f"{name}_low"], row[f"{name}_high"])
        return f"{percent(row[name])} ({low} to {high})" if is_narrow else f"{low} to {high}"

    say(f"{audit_in_words(audit)}\n")
    show_table(
        ["Class", "Precision", "Recall", "Rows missed"],
        (
            [
                classes[at],
                estimate(row, "precision"),
                estimate(row, "recall"),
                span(row.missed_low, row.missed_high),
            ]
            for at, (_, row) in enumerate(audit.by_class.iterrows())
            if len(classes) <= MAX_SIZES or row[["precision", "recall"]].notna().any()
        ),
    )


def show_written(*paths: object) -> None:
    *others, last = [str(path) for path in paths if path]
    say(f"Wrote {', '.join(others)}{' and ' * bool(others)}{last}.")
