"""The values that parameters may take, and a search over those that must move together."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from warm_snorkel.rules.graph.grid import MAX_STEPS, SPAN, Grid
from warm_snorkel.rules.graph.trace import RuleTrace
from warm_snorkel.rules.lf.parameter_set import ParameterSet
from warm_snorkel.utils.arrays import Floats
from warm_snorkel.utils.hashing import systematic_sample

_MAX_ROWS = 1_000
_MASK_ROWS = 64  # whose elements stand for all that a mask compares
_MAX_REFITTED = 4  # thresholds that are placed anew at each point
_RESTRAINT = 0.01  # the share of all gains that a move across a whole axis costs
_ZOOM = 3  # so many values on each side of the best are tried at full resolution


class Bounds(NamedTuple):
    lower: Floats
    upper: Floats


def grids_of(traces: Sequence[RuleTrace]) -> list[Grid]:
    """List the distinct grids. Rules that share a parameter share one."""
    return list(dict.fromkeys(trace.grid.joint or trace.grid for trace in traces if trace.grid))


def snapped(traces: Sequence[RuleTrace], values: Floats) -> Floats:
    """Give the nearest values at which the bodies were really run."""
    for grid in grids_of(traces):
        values = _moved(values, grid, grid.points[grid.nearest(values)])
    return values


def allowed_values(traces: Sequence[RuleTrace], param_index: int, values: Floats) -> Floats | None:
    """Give the only values that a parameter may take while the others stay; None if it may take any."""
    for grid in grids_of(traces):
        if param_index in grid.param_indices:
            own = np.equal(grid.param_indices, param_index)
            in_line = (grid.points == grid.points[grid.nearest(values)])[:, ~own].all(axis=1)
            return np.sort(grid.points[in_line, own])
    return None


def breakpoints(traces: Sequence[RuleTrace], param_index: int, values: Floats) -> Floats:
    """Give the rising values of a parameter at which a vote may change, as far as they are known."""
    arrays = [np.empty(0)]
    for trace in traces:
        if any(param_index in each.mask_parameters for each in trace.comparisons):
            trace = trace.take(systematic_sample(trace.size, _MASK_ROWS))
        arrays += [each.breakpoints(values, param_index) for each in trace.comparisons]
    found = np.hstack(arrays)
    return np.unique(found[np.isfinite(found)])


def best_settings(
    traces: Sequence[RuleTrace], gains: Floats, values: Floats, parameters: ParameterSet | Bounds
) -> Floats:
    """Move the parameters on grids and in array masks to where their rules' votes gain most.

    A band and the threshold on its power make sense only together, so the rules' other parameters are
    placed anew at each point. `gains`, of shape (classes, n), is what each vote on each row is worth.
    """
    grids = grids_of(traces)
    on_grids = {param_index for grid in grids for param_index in grid.param_indices}
    masks = [{at for each in trace.comparisons for at in each.mask_parameters} - on_grids for trace in traces]
    if not (grids or any(masks)) or not gains.size:
        return values
    some = systematic_sample(gains.shape[1], _MAX_ROWS)
    search = _GridSearch([trace.take(some) for trace in traces], gains[:, some], parameters, on_grids)
    values = snapped(traces, values)
    for grid in grids:
        values = search.best(grid, values, _RESTRAINT)
    for param_indices in filter(None, masks):
        axes = {at: search.candidates(search.traces, at, values, 8 * MAX_STEPS) for at in param_indices}
        stride = {at: 1 + len(axis) // MAX_STEPS for at, axis in axes.items()}
        coarse = {at: np.union1d(axis[:: stride[at]], values[at]) for at, axis in axes.items()}
        values = search.best(Grid.over(coarse, values), values, _RESTRAINT)
        for at, axis in coarse.items():  # that grid tries only some of the combinations
            # An earlier edge's search may have moved this one off its axis.
            line = Grid.over({at: np.union1d(axis, values[at])}, values)
            values = search.best(line, values, _RESTRAINT / 10)
        for _ in range(2):
            near = {
                at: axis[np.argsort(abs(axis - values[at]))[: 2 * _ZOOM + stride[at]]]
                for at, axis in axes.items()
            }
            fine = Grid.over({at: np.union1d(axis, values[at]) for at, axis in near.items()}, values)
            values = search.best(fine, values, _RESTRAINT / 10)
            if not fine.nearest(values):  # the first point is where it started
                break
    return values


@dataclass
class _GridSearch:
    traces: list[RuleTrace]
    gains: Floats
    bounds: ParameterSet | Bounds
    on_grids: set[int]

    def best(self, grid: Grid, values: Floats, restraint: float) -> Floats:
        reached = (trace.reached for trace in self.traces if not trace.reached.isdisjoint(grid.param_indices))
        moving = frozenset().union(*reached)
        traces = [trace for trace in self.traces if trace.reached & moving]
        refitted = sorted(moving - self.on_grids - set(grid.param_indices))
        refitted = refitted if len(refitted) <= _MAX_REFITTED else []
        trials = [_moved(values, grid, point) for point in grid.points]
        merits = np.array([self._refit(traces, trial, refitted) for trial in trials])
        away = grid.distances(grid.points[:1])[0] / SPAN
        return trials[np.argmax(merits - restraint * self.gains.max(axis=0).clip(0).sum() * away)]

    def _refit(self, traces: list[RuleTrace], values: Floats, param_indices: list[int]) -> float:
        """Move each of these parameters to its best place in `values`, and give the gain there."""
        if not param_indices:
            return float(self._merits(traces, -1, values, np.zeros(1))[0])
        for param_index in param_indices:
            others = self.candidates(traces, param_index, values, 2 * MAX_STEPS)
            candidates = np.r_[values[param_index], others]
            merits = self._merits(traces, param_index, values, candidates)
            values[param_index] = candidates[merits.argmax()]
        return float(merits.max())

    def candidates(self, traces: list[RuleTrace], param_index: int, values: Floats, most: int) -> Floats:
        """Give about `most` values between the breakpoints, within the bounds."""
        low, high = self.bounds.lower[param_index], self.bounds.upper[param_index]
        edges = breakpoints(traces, param_index, values)
        middles = (edges[:-1] + edges[1:]) / 2
        middles = middles[(low <= middles) & (middles <= high)]
        return middles[:: 1 + len(middles) // most]

    def _merits(
        self, traces: list[RuleTrace], param_index: int, values: Floats, candidates: Floats
    ) -> Floats:
        merits = np.zeros(len(candidates))
        for trace in traces:
            outcomes = [each.holds_along(values, param_index, candidates) for each in trace.comparisons]
            for label in trace.terms:
                merits += trace.met(label, outcomes) @ self.gains[label]
        return merits


def _moved(values: Floats, grid: Grid, point: Floats) -> Floats:
    values = values.copy()
    values[list(grid.param_indices)] = point
    return values
