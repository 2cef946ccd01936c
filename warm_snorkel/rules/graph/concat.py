"""Join rows that were traced apart. Each partition may have met other branches of a rule."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, chain
from typing import Any, Self

import numpy as np

from warm_snorkel.rules.graph.comparisons import Threshold
from warm_snorkel.rules.graph.trace import (
    Comparison,
    RuleTrace,
    SolvedThreshold,
    Term,
    as_certain,
    columns_read,
)
from warm_snorkel.utils.arrays import Floats, Mask, Positions


@dataclass
class Piecewise(Comparison):
    """Comparisons of the same parameters, each on its own rows. No term lists it on any other row."""

    param_indices: tuple[int, ...]
    cut: SolvedThreshold | None
    size: int
    patches: list[tuple[Positions, Comparison]]

    def holds(self, values: Floats) -> Mask:
        return self._filled(np.zeros(self.size, bool), lambda patch: patch.holds(values))

    def margin(self, values: Floats) -> Floats:
        return self._filled(np.full(self.size, np.nan), lambda patch: patch.margin(values))

    def gradient(self, values: Floats) -> Floats:
        zeros = np.zeros((self.size, len(self.param_indices)))
        return self._filled(zeros, lambda patch: patch.gradient(values))

    def take(self, rows: Positions | slice, size: int) -> Self:
        owner, within = np.full(self.size, -1), np.zeros(self.size, np.intp)
        for number, (own, _) in enumerate(self.patches):
            owner[own], within[own] = number, np.arange(len(own))
        within = within[rows]
        patches = [
            (own, self.patches[number][1].take(within[own], len(own)))
            for number, own in grouped(owner[rows]).items()
            if number >= 0
        ]
        return type(self)(self.param_indices, self.cut and self.cut.take(rows), size, patches)

    @property
    def mask_parameters(self) -> tuple[int, ...]:
        return tuple({at for _, patch in self.patches for at in patch.mask_parameters})

    def breakpoints(self, values: Floats, param_index: int) -> Floats:
        return np.hstack([[], *(patch.breakpoints(values, param_index) for _, patch in self.patches)])

    def holds_along(self, values: Floats, param_index: int, candidates: Floats) -> Mask:
        outcomes = np.zeros((len(candidates), self.size), bool)
        for rows, patch in self.patches:
            outcomes[:, rows] = patch.holds_along(values, param_index, candidates)
        return outcomes

    def describe(self, values: Floats) -> str:
        return "".join(patch.describe(values) for _, patch in self.take(slice(1), 1).patches)

    def _filled(self, result: np.ndarray, evaluate: Callable[[Comparison], np.ndarray]) -> np.ndarray:
        for rows, patch in self.patches:
            result[rows] = evaluate(patch)
        return result


def grouped(owner: Positions) -> dict[int, Positions]:
    """For each value in `owner`, in rising order, the places that hold it."""
    order = np.argsort(owner, kind="stable")
    values, starts = np.unique(owner[order], return_index=True)
    return dict(zip(values.tolist(), np.split(order, starts)[1:], strict=True))


def aligned(
    traces: Sequence[RuleTrace], kind_of: Callable[[Comparison], Any]
) -> tuple[list[dict[int, Comparison]], dict[tuple[int, Any], Mask]]:
    """Match the traces' comparisons of one kind, in order, and lay their rows end to end.

    Gives each match's members by trace, and the rows of each (class, literals) that some trace has.
    A wrong match only costs speed, since each term keeps to the rows of its own trace.
    """
    size, start = sum(trace.size for trace in traces), 0
    places: dict[Any, int] = {}
    members: dict[int, dict[int, Comparison]] = defaultdict(dict)
    masks: dict[tuple[int, Any], Mask] = defaultdict(lambda: np.zeros(size, bool))
    for number, trace in enumerate(traces):
        seen: Counter[Any] = Counter()
        place = []
        for comparison in trace.comparisons:
            kind = kind_of(comparison)
            seen[kind] += 1
            place.append(places.setdefault((kind, seen[kind]), len(places)))
            members[place[-1]][number] = comparison
        span = slice(start, start + trace.size)
        start = span.stop
        for label, terms in trace.terms.items():
            for term in terms:
                literals = tuple(sorted((place[at], outcome) for at, outcome in term.literals))
                masks[label, literals][span] |= True if term.rows is None else term.rows
    return list(members.values()), masks


def join_traces(partitions: Sequence[RuleTrace]) -> RuleTrace:
    """One rule's trace over all the partitions' rows, in order."""
    if len(partitions) == 1:
        return partitions[0]
    *ends, size = accumulate(partition.size for partition in partitions)
    spans = np.split(np.arange(size), ends)
    members, masks = aligned(partitions, lambda each: each.kind)
    terms: dict[int, tuple[Term, ...]] = {}
    for (label, literals), rows in masks.items():
        terms[label] = (*terms.get(label, ()), Term(None if rows.all() else rows, literals))
    missing = np.hstack([np.zeros(p.size, bool) if p.missing is None else p.missing for p in partitions])
    return replace(
        partitions[0],
        size=size,
        comparisons=tuple(joined([(spans[at], each[at]) for at in each], size) for each in members),
        terms=terms,
        missing=missing if missing.any() else None,
        reached=frozenset().union(*(partition.reached for partition in partitions)),
        reads=columns_read(partitions),
        probabilities=_joined_probabilities(partitions),
        grid=max((each.grid for each in partitions), key=lambda grid: len(grid.axes) if grid else 0),
    )


def _joined_probabilities(partitions: Sequence[RuleTrace]) -> np.ndarray | None:
    given = [each.probabilities for each in partitions if each.probabilities is not None]
    if not given:
        return None
    classes, no_values = given[0].shape[1], np.empty(0)
    blocks = [
        as_certain(each.votes(no_values), classes) if each.probabilities is None else each.probabilities
        for each in partitions
    ]
    return np.vstack(blocks)


def joined(members: list[tuple[Positions, Comparison]], size: int) -> Comparison:
    """Join comparisons of one kind, each given with its places among `size` rows."""
    first = members[0][1]
    if special := first.join(members, size):
        return special
    cut = first.cut and replace(first.cut, critical=np.full(size, np.nan))
    patches = []
    for rows, member in members:
        if cut and member.cut:
            cut.critical[rows] = member.cut.critical
        if isinstance(member, Piecewise):
            patches += [(rows[own], patch) for own, patch in member.patches]
        elif len(rows):
            patches.append((rows, member))
    if cut and isinstance(first, Threshold):
        alike = (isinstance(patch, Threshold) and patch.op == first.op for _, patch in patches)
        if all(alike):
            return replace(first, cut=cut)
    return Piecewise(first.param_indices, cut, size, patches)


def confined(trace: RuleTrace) -> RuleTrace:
    """Keep each comparison to the rows whose vote it can sway.

    What a trace says of other rows depends on how it was made, and so on how the rows were partitioned.
    """
    terms = list(chain.from_iterable(trace.terms.values()))
    everywhere = {place for term in terms if term.rows is None for place, _ in term.literals}
    if len(everywhere) == len(trace.comparisons):
        return trace
    sways = np.zeros((len(trace.comparisons), trace.size), bool)
    for term in terms:
        sways[[place for place, _ in term.literals]] |= True if term.rows is None else term.rows
    comparisons = [
        each if len(rows) == trace.size else joined([(rows, each.take(rows, len(rows)))], trace.size)
        for each, rows in zip(trace.comparisons, map(np.flatnonzero, sways), strict=True)
    ]
    return replace(trace, comparisons=tuple(comparisons))
