"""A rule that discovery may propose, as plain data: one test on one column, and a vote for each outcome."""

import re
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from warm_snorkel.proposals.conditions import Branch, Condition
from warm_snorkel.proposals.words import has_word
from warm_snorkel.rules import SoftLabelingFunction
from warm_snorkel.rules.lf.votes import ABSTAIN
from warm_snorkel.utils.arrays import Vote, Votes
from warm_snorkel.utils.serialization import saved_as

Kind = Literal["threshold", "category", "word"]

# How each kind of test reads when it holds, and when it fails.
_PHRASES = {"threshold": (">", "<="), "category": ("is", "is not"), "word": ("has", "lacks")}
_NAMES = {"threshold": ("above", "below"), "category": ("is", "is_not"), "word": ("has", "lacks")}


@saved_as("Candidate", checks_missing="checks_gaps")
@dataclass(frozen=True)
class Candidate:
    """Votes `then` where the test holds and `otherwise` where it fails; -1 abstains.

    The test is that `column` is above `value`, equals it, or has it as a word. A missing value gets no vote.

    Examples
    --------
    >>> rule = Candidate("threshold", "age", 60.0, then=1)
    >>> print(rule)
    age > 60 -> 1
    >>> rule.votes(pd.DataFrame({"age": [71, 45, None]})).tolist()
    [1, -1, -1]
    """

    kind: Kind
    column: Any
    value: Any
    then: int = ABSTAIN
    otherwise: int = ABSTAIN
    # Whether the rule must test for missing values. A float column's NaN fails both comparisons anyway.
    checks_missing: bool = field(default=True, compare=False, repr=False)

    def __str__(self) -> str:
        return self.describe()

    def describe(self, classes: Sequence[str] | None = None) -> str:
        """One line, with the `classes`' names if they are given."""
        value = f"{self.value:.15g}" if self.kind == "threshold" else repr(self.value)
        return "; ".join(
            f"{self.column} {phrase} {value} -> {classes[vote] if classes else vote}"
            for phrase, vote in zip(_PHRASES[self.kind], (self.then, self.otherwise), strict=True)
            if vote != ABSTAIN
        )

    def votes(self, df: pd.DataFrame) -> Votes:
        """Its vote on each row of a frame."""
        votes = np.full(len(df), ABSTAIN, Vote)
        for (condition,), vote in self.branches:
            votes[condition.rows(df)] = vote
        return votes

    @property
    def branches(self) -> list[Branch]:
        return [
            Branch((Condition(self.kind, self.column, (self.value,), holds, self.checks_missing),), vote)
            for holds, vote in ((True, self.then), (False, self.otherwise))
            if vote != ABSTAIN
        ]

    def voting(self, then: int, otherwise: int = ABSTAIN) -> "Candidate":
        """The same test with other votes."""
        return replace(self, then=int(then), otherwise=int(otherwise))

    @property
    def name(self) -> str:
        """A Python name made of plain letters, whatever the data holds."""
        verb = _NAMES[self.kind][self.then == ABSTAIN]
        if self.kind == "threshold":
            words = [self.column, "split" if ABSTAIN not in (self.then, self.otherwise) else verb]
        else:
            words = [self.column, verb, self.value]
        column, *rest = ("_".join(re.findall("[a-z0-9]+", str(word).lower()))[:30] for word in words)
        return "_".join(filter(None, [column if column[:1].isalpha() else f"column{column}", *rest]))

    def lf(self, name: str | None = None) -> SoftLabelingFunction:
        """As an ordinary rule. A threshold is its parameter `threshold`, which WARM refines."""
        fixed = {"column": self.column, "then": self.then, "otherwise": self.otherwise}
        if self.kind == "threshold":
            body: Callable[..., int] = _split_known if self.checks_missing else _split
            return SoftLabelingFunction(name or self.name, body, fixed, params={"threshold": self.value})
        body = _match_category if self.kind == "category" else _match_word
        return SoftLabelingFunction(name or self.name, body, {**fixed, "value": self.value})


def _split(x: Any, column: Hashable, then: int, otherwise: int, threshold: float) -> int:
    if then != ABSTAIN and x[column] > threshold:
        return then
    if otherwise != ABSTAIN and x[column] <= threshold:
        return otherwise
    return ABSTAIN


def _split_known(x: Any, column: Hashable, then: int, otherwise: int, threshold: float) -> int:
    return ABSTAIN if pd.isna(x[column]) else _split(x, column, then, otherwise, threshold)


def _match_category(x: Any, column: Hashable, then: int, otherwise: int, value: Any) -> int:
    if pd.isna(x[column]):
        return ABSTAIN
    return then if x[column] == value else otherwise


def _match_word(x: Any, column: Hashable, then: int, otherwise: int, value: str) -> int:
    if has_word(text := x[column], value):
        return then
    return ABSTAIN if otherwise == ABSTAIN or pd.isna(text) else otherwise
