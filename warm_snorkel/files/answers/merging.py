"""Answers by row and by annotator, from answers files or a Label Studio project."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from statistics import mode, multimode
from typing import Any, NamedTuple, Self

import pandas as pd

from warm_snorkel.model.data.answers import ORIGINS, VOLUNTEERED
from warm_snorkel.utils.names import Label


class Annotation(NamedTuple):
    """One annotator's last word on a row. `label` is None for a skip, and `annotator` may be unnamed."""

    row: Hashable
    annotator: str
    label: Label | None
    kind: str = ""
    origin: str = VOLUNTEERED


AUDIT, RECHECK = "audit", "recheck"


@dataclass
class Answers:
    """What every front end holds of the answers. The model gets them all, from `to_teach`, and weighs them.

    A row's class here is the unnamed annotator's, or else the commonest.
    Audit answers are apart, since their rows are random. A tie measures nothing.
    """

    taught: dict[Hashable, Label] = field(default_factory=dict)
    audit: dict[Hashable, Label] = field(default_factory=dict)
    skipped: list[Hashable] = field(default_factory=list)
    asked: list[Hashable] = field(default_factory=list)  # every row, in the order given
    annotations: list[Annotation] = field(default_factory=list, compare=False)

    @classmethod
    def of(cls, annotations: Iterable[Annotation]) -> Self:
        answers = cls(annotations=list(annotations))
        opinions: dict[Hashable, dict[str, Label]] = {each.row: {} for each in answers.annotations}
        chosen = set()
        for each in answers.annotations:
            if each.label is not None:
                opinions[each.row][each.annotator] = each.label
                if each.kind != AUDIT:
                    chosen.add(each.row)
        for row, by in opinions.items():
            answers.asked.append(row)
            if not by:
                answers.skipped.append(row)
            elif row in chosen:
                answers.taught[row] = by.get("", mode(by.values()))
            elif (label := by.get("", majority([*by.values()]))) is not None:
                answers.audit[row] = label
        return answers

    @property
    def known(self) -> dict[Hashable, Label]:
        """The taught and the audit answers together."""
        return self.taught | self.audit

    def without(self, rows: Collection[Hashable]) -> Self:
        return self.of(each for each in self.annotations if each.row not in rows)

    def to_teach(self, *, with_audit: bool) -> pd.DataFrame:
        """What a model takes: `annotator`, `label` and `origin` by row."""
        labelled = [each for each in self.annotations if each.label is not None]
        given = [each for each in labelled if each.row in self.taught]
        if with_audit:
            given += [each for each in labelled if each.row not in self.taught]
        # A row that was put to one expert is a question, whoever else has typed an answer to it.
        origins = {each.row: origin for origin in ORIGINS[::-1] for each in given if each.origin == origin}
        lines = [
            (each.row, None if each.annotator == "" else each.annotator, each.label, origins[each.row])
            for each in given
        ]
        return pd.DataFrame(lines, columns=["row", "annotator", "label", "origin"]).set_index("row")

    def teach_all(self, model: Any) -> None:
        """Teach the audit's answers too, once they have measured the model, if its method can be audited."""
        if self.audit and hasattr(model, "audit"):
            model.set_answers(self.to_teach(with_audit=False), self.skipped)
            model.audit(self.audit)
        model.set_answers(self.to_teach(with_audit=True), self.skipped)


def majority(labels: list[Label]) -> Label | None:
    """The commonest class, or None for a tie."""
    first, *others = multimode(labels)
    return None if others else first


def merge_answers(by_file: Mapping[Path, Answers]) -> Answers:
    """The answers of several files. Those without an annotator go by their file's name.

    Files that name nobody and never disagree are taken for sittings of one expert.
    """
    given = [(path, each) for path, answers in by_file.items() for each in answers.annotations]
    opinions = {(each.row, each.label) for _, each in given if each.label is not None}
    if len(opinions) == len(dict(opinions)) and not any(each.annotator for _, each in given):
        return Answers.of(each for _, each in given)
    stems = Counter(path.stem for path in by_file)
    names = {path: path.stem if stems[path.stem] == 1 else str(path) for path in by_file}
    latest: dict[tuple[Hashable, str], Annotation] = {}
    for path, each in given:
        named = each._replace(annotator=each.annotator or names[path])
        earlier = latest.get(named[:2])
        if earlier and earlier.label is not None:
            named = named._replace(origin=min(earlier.origin, named.origin, key=ORIGINS.index))
        if named.label is not None or not earlier:
            latest[named[:2]] = named
    return Answers.of(latest.values())
