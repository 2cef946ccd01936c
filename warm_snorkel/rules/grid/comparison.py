"""One trace from a rule's traces at each point of its grid."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from warm_snorkel.rules.graph.concat import aligned, joined
from warm_snorkel.rules.graph.grid import Grid
from warm_snorkel.rules.graph.trace import Comparison, RuleTrace, Term
from warm_snorkel.utils.arrays import Floats, Mask, Positions


@dataclass
class Recorded(Comparison):
    """What a body decided by itself at one point: no traced parameter changes it."""

    outcomes: Mask
    text: str = ""  # the point's values
    param_indices: tuple[int, ...] = ()
    cut: None = None

    def holds(self, values: Floats) -> Mask:
        return self.outcomes

    def margin(self, values: Floats) -> Floats:
        return np.full(len(self.outcomes), np.nan)

    def gradient(self, values: Floats) -> Floats:
        return np.zeros((len(self.outcomes), 0))

    def take(self, rows: Positions | slice, size: int) -> Self:
        return type(self)(self.outcomes[rows], self.text)

    def describe(self, values: Floats) -> str:
        return self.text


@dataclass
class Gridded(Comparison):
    """A comparison at each point of a grid. Outcomes are the nearest point's; margins are interpolated."""

    param_indices: tuple[int, ...]
    grid: Grid
    members: Sequence[Comparison | None]  # by point; None where no row reaches the comparison
    size: int
    solved: tuple[int, bool] | None  # `param_index` and `above` of the members' solved thresholds
    recorded: bool = False  # whether the members are `Recorded`
    alone: bool = False  # whether the rule has nothing but recorded outcomes
    cut: None = None
    _rows: Positions | None = None  # still to be taken from the members, few of which are ever needed
    _taken: dict[int, Comparison | None] = field(default_factory=dict)

    def at(self, point: int) -> Comparison | None:
        member = self.members[point]
        if member is None or self._rows is None:
            return member
        if point not in self._taken:
            self._taken[point] = member.take(self._rows, self.size)
        return self._taken[point]

    def __getstate__(self) -> dict[str, Any]:
        members = [self.at(point) for point in range(len(self.members))]
        return vars(self) | {"members": members, "_rows": None, "_taken": {}}

    @property
    def kind(self) -> Any:
        return self.grid, self.param_indices, self.solved, self.recorded

    @property
    def mask_parameters(self) -> tuple[int, ...]:
        return next((member.mask_parameters for member in self.members if member), ())

    def holds(self, values: Floats) -> Mask:
        member = self.at(self.grid.nearest(values))
        return np.zeros(self.size, bool) if member is None else member.holds(values)

    def holds_along(self, values: Floats, param_index: int, candidates: Floats) -> Mask:
        member = None if param_index in self.grid.param_indices else self.at(self.grid.nearest(values))
        if member is None:
            return super().holds_along(values, param_index, candidates)
        return member.holds_along(values, param_index, candidates)

    def breakpoints(self, values: Floats, param_index: int) -> Floats:
        member = self.at(self.grid.nearest(values))
        if member is None or param_index not in member.param_indices:
            return np.empty(0)
        if len(found := member.breakpoints(values, param_index)):
            return found
        slope = member.gradient(values)[:, member.param_indices.index(param_index)]
        with np.errstate(all="ignore"):
            return values[param_index] - member.margin(values) / slope  # a step of Newton's method

    def critical(self) -> Floats:
        """Give the finite solved thresholds of all rows at all points."""
        cuts = (member.cut for member in map(self.at, range(len(self.members))) if member)
        found = np.hstack([[], *(cut.critical for cut in cuts if cut)])
        return found[np.isfinite(found)]

    def margin(self, values: Floats) -> Floats:
        _, weights, margins = self._near(values)
        with np.errstate(invalid="ignore"):
            return (weights * np.nan_to_num(margins)).sum(axis=0) / weights.sum(axis=0)

    def gradient(self, values: Floats) -> Floats:
        gradient = np.zeros((self.size, len(self.param_indices)))
        points, weights, _ = self._near(values)
        for point, weight in zip(points, weights / np.maximum(weights.sum(axis=0), 1e-12), strict=True):
            if (member := self.at(point)) and member.param_indices:
                columns = np.searchsorted(self.param_indices, member.param_indices)
                gradient[:, columns] += weight[:, None] * member.gradient(values)
        slopes = self.grid.slopes(values[list(self.grid.param_indices)])
        points = np.flatnonzero(slopes.any(axis=0)).tolist()
        changes = np.nan_to_num(self._margins(points, values) - self.margin(values))
        columns = np.searchsorted(self.param_indices, self.grid.param_indices)
        gradient[:, columns] = (slopes[:, points] @ changes).T
        return gradient

    def _near(self, values: Floats) -> tuple[list[int], Floats, Floats]:
        """Give the points around `values`, and their (points, n) weights and margins."""
        (weights,) = self.grid.weights(values[None, list(self.grid.param_indices)])
        points = np.flatnonzero(weights).tolist()
        margins = self._margins(points, values)
        return points, weights[points, None] * ~np.isnan(margins), margins

    def _margins(self, points: list[int], values: Floats) -> Floats:
        margins = np.full((len(points), self.size), np.nan)
        for own, member in zip(margins, map(self.at, points), strict=True):
            if member is not None:
                own[:] = np.where(member.holds(values), 1.0, -1.0) if self.recorded else member.margin(values)
        return margins

    def take(self, rows: Positions | slice, size: int) -> Self:
        present = np.arange(self.size) if self._rows is None else self._rows
        return replace(self, size=size, _rows=present[rows], _taken={})

    def describe(self, values: Floats) -> str:
        member = self.at(self.grid.nearest(values))
        return "" if member is None else member.describe(values)

    def join(self, partitions: list[tuple[Positions, Any]], size: int) -> Comparison:
        members = []
        for point in range(len(self.members)):
            present = [(rows, member) for rows, partition in partitions if (member := partition.at(point))]
            members.append(joined(present, size) if present else None)
        return replace(self, members=members, size=size, _rows=None, _taken={})


def stack_traces(grid: Grid, traces: Sequence[RuleTrace], texts: Sequence[str], alone: bool) -> RuleTrace:
    """Join one rule's traces at each point. `texts` spell out the points."""
    size = traces[0].size
    members, masks = aligned(traces, lambda each: (each.param_indices, each.cut and each.cut.above))
    comparisons = []
    for each in members:
        first = next(iter(each.values()))
        indices = tuple(sorted({*grid.param_indices, *first.param_indices}))
        solved = (first.cut.param_index, first.cut.above) if first.cut else None
        comparisons.append(Gridded(indices, grid, list(map(each.get, range(len(grid)))), size, solved))
    terms: dict[int, tuple[Term, ...]] = {}
    for label, literals in sorted(masks):
        mask = masks[label, literals].reshape(len(grid), size)
        if (mask == mask[0]).all():
            term = Term(None if mask[0].all() else mask[0].copy(), literals)
        else:
            term = Term(None, (*literals, (len(comparisons), True)))
            recorded = list(map(Recorded, mask, texts))
            comparisons.append(Gridded(grid.param_indices, grid, recorded, size, None, True, alone))
        terms[label] = (*terms.get(label, ()), term)
    reached = frozenset(grid.param_indices).union(*(trace.reached for trace in traces))
    return replace(traces[0], comparisons=tuple(comparisons), terms=terms, reached=reached, grid=grid)
