"""What tracing leaves behind: each rule as arrays over the rows, to be evaluated at any parameter values.

`values` is always the flat float64 vector of a `ParameterSet`, and a parameter index is a position in it.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from typing import Any, Self

import numpy as np

from warm_snorkel.rules.graph.grid import Grid
from warm_snorkel.utils.arrays import Floats, Mask, Positions, Vote, Votes


@dataclass(frozen=True)
class SolvedThreshold:
    """A comparison that flips where one parameter crosses one value for each row."""

    param_index: int
    critical: Floats  # (n,), in the parameter's units; NaN where no value of the parameter flips it
    above: bool  # whether the comparison holds when `critical` is above the parameter
    quantity: str  # what `critical` is, for people: "thalach", "age / 10"

    def margin(self, values: Floats) -> Floats:
        threshold = values[self.param_index]
        return self.critical - threshold if self.above else threshold - self.critical

    def gradient(self) -> Floats:
        return np.where(np.isnan(self.critical), 0.0, -1.0 if self.above else 1.0)[:, None]

    def take(self, rows: Positions | slice) -> "SolvedThreshold":
        return SolvedThreshold(self.param_index, self.critical[rows], self.above, self.quantity)


class Comparison(ABC):
    """A test that involves parameters. Its outcome matters only on the rows of the terms that list it."""

    param_indices: tuple[int, ...]  # rising
    cut: SolvedThreshold | None

    @property
    def kind(self) -> Any:
        """What it has in common with the same comparison, traced on other rows."""
        return self.param_indices, self.cut and (self.cut.above, self.cut.quantity)

    @property
    def mask_parameters(self) -> tuple[int, ...]:
        """The parameters that select elements of an array, such as the edges of a band."""
        return ()

    def join(self, partitions: list[tuple[Positions, Any]], size: int) -> "Comparison | None":
        """Join comparisons of this kind, each with its rows, if that takes more than keeping them apart."""
        return None

    def breakpoints(self, values: Floats, param_index: int) -> Floats:
        """Give the values of one parameter at which an outcome may change, as far as they are known."""
        return self.cut.critical if self.cut and self.cut.param_index == param_index else np.empty(0)

    @abstractmethod
    def holds(self, values: Floats) -> Mask:
        """Give the exact outcome for each row, at ties and on missing values too."""

    def holds_along(self, values: Floats, param_index: int, candidates: Floats) -> Mask:
        """The outcomes at each candidate of one parameter: (candidates, n), or (n,) if it plays no part."""
        if param_index not in self.param_indices:
            return self.holds(values)
        trials = np.tile(values, (len(candidates), 1))
        trials[:, param_index] = candidates
        return np.array([self.holds(trial) for trial in trials])

    @abstractmethod
    def margin(self, values: Floats) -> Floats:
        """Give the signed distance from flipping, positive where it holds; NaN where nothing flips it.

        With a `cut`, the distance is in the parameter's units.
        """

    @abstractmethod
    def gradient(self, values: Floats) -> Floats:
        """Give the derivative of `margin`, of shape (n, parameters); 0 where the margin is NaN."""

    @abstractmethod
    def take(self, rows: Positions | slice, size: int) -> Self:
        """Narrow to `size` of the rows."""

    @abstractmethod
    def describe(self, values: Floats) -> str:
        """Say how the first row compares."""


@dataclass(frozen=True)
class Term:
    """One way to vote: on `rows`, every listed comparison has the listed outcome."""

    rows: Mask | None  # None stands for all rows
    literals: tuple[tuple[int, bool], ...]  # (position in `comparisons`, outcome); may be empty

    def met(self, outcomes: list[Mask], size: int) -> Mask:
        """Mark the rows that meet this term, given each comparison's outcomes."""
        met = np.ones(size, dtype=bool) if self.rows is None else self.rows
        for position, outcome in self.literals:
            met = met & outcomes[position] if outcome else met > outcomes[position]
        return met


@dataclass(frozen=True)
class RuleTrace:
    """One rule over n rows. It votes a class where any of that class's terms is met.

    The terms of a class are prime implicants, so min over literals and max over terms is Zadeh's
    reading of the body. A rule with no parameters has no comparisons. A `label=` rule's
    "score >= 0.5" is a comparison whose margin is the score's logit.
    """

    size: int  # n
    comparisons: tuple[Comparison, ...]
    terms: dict[int, tuple[Term, ...]]
    scored: bool  # whether the rule has `label=`
    missing: Mask | None  # rows where a column that the body reads is missing; None for none
    reached: frozenset[int]  # the parameters that some row compares, whether or not that sways its vote
    grid: Grid | None = None  # the only values of some parameters at which the votes are known
    # The columns that the rule reads on these rows, at any parameter values. None if that cannot be
    # known, since the rule, or a preprocessor, had the row as a whole Series.
    reads: frozenset[Any] | None = None
    # (n, classes) float32, NaN where the rule abstains. None unless it returned a vector on some row.
    probabilities: np.ndarray | None = None

    def met(self, label: int, outcomes: list[Mask]) -> Mask:
        """Mark the rows that vote this class, given each comparison's outcomes."""
        return reduce(np.logical_or, (term.met(outcomes, self.size) for term in self.terms[label]))

    def votes(self, values: Floats) -> Votes:
        """Give exactly what `lf(x)` would return for each row with these values."""
        outcomes = [comparison.holds(values) for comparison in self.comparisons]
        votes = np.full(self.size, -1, dtype=Vote)
        for label in self.terms:  # no two classes are met at once
            votes += self.met(label, outcomes) * Vote(label + 1)
        return votes

    def take(self, rows: Positions | slice) -> "RuleTrace":
        """Narrow to some rows, keeping the same comparisons and terms."""
        if not isinstance(rows, slice):
            rows = np.asarray(rows)
            rows = np.flatnonzero(rows) if rows.dtype == bool else rows.astype(np.intp, copy=False)
        size = len(range(self.size)[rows] if isinstance(rows, slice) else rows)
        terms = {
            label: tuple([way if way.rows is None else Term(way.rows[rows], way.literals) for way in ways])
            for label, ways in self.terms.items()
        }
        return RuleTrace(
            size,
            tuple([comparison.take(rows, size) for comparison in self.comparisons]),
            terms,
            self.scored,
            None if self.missing is None else self.missing[rows],
            self.reached,
            self.grid,
            self.reads,
            None if self.probabilities is None else self.probabilities[rows],
        )

    def because(self, row: int, values: Floats) -> str:
        """Say which tests decided one row's vote, such as "thalach = 120 < peak = 140"."""
        one = self.take(np.array([row]))
        outcomes = [comparison.holds(values) for comparison in one.comparisons]
        terms = [term for terms in one.terms.values() for term in terms if term.rows is None or term.rows[0]]
        if met := [term for term in terms if term.met(outcomes, 1)[0]]:
            deciding = {position for position, _ in min(met, key=lambda term: len(term.literals)).literals}
        else:
            deciding = {at for term in terms for at, wanted in term.literals if outcomes[at][0] != wanted}
        texts = (one.comparisons[position].describe(values) for position in sorted(deciding))
        return " and ".join(dict.fromkeys(filter(None, texts)))


def as_certain(votes: Votes, classes: int) -> np.ndarray:
    """Give class ids as a `RuleTrace`'s probabilities, for a rule that returns vectors on other rows."""
    return np.where(votes[:, None] < 0, np.float32("nan"), votes[:, None] == np.arange(classes))


def columns_read(traces: Iterable[RuleTrace]) -> frozenset[Any] | None:
    """Give the columns that any of the traces reads; None if that cannot be known."""
    reads: list[Any] = [trace.reads for trace in traces]
    return None if None in reads else frozenset().union(*reads)
