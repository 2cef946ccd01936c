"""One try at tracing a rule: at each point of its grid if it has one, by column or else by row."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from warm_snorkel.errors import LimitError
from warm_snorkel.limits import MAX_GRID_RUNS, MAX_GRID_VALUES, check_limit
from warm_snorkel.rules.frames.cells import Table
from warm_snorkel.rules.graph.errors import Unrefinable
from warm_snorkel.rules.graph.grid import Grid
from warm_snorkel.rules.graph.trace import RuleTrace, columns_read
from warm_snorkel.rules.grid.comparison import stack_traces
from warm_snorkel.rules.lf.parameter_set import ParameterSet
from warm_snorkel.rules.proxies.array import SHORT
from warm_snorkel.rules.tracing.body import ArrayMode, Body
from warm_snorkel.rules.tracing.row_loop import RowTask
from warm_snorkel.rules.tracing.rowwise import PlainTracer, RowTracer
from warm_snorkel.rules.tracing.vectorized import trace_by_column
from warm_snorkel.utils.arrays import Positions


def plan_grids(parameters: ParameterSet, bodies: Sequence[Body], rows: int) -> list[Grid | None]:
    """Give each rule its grid. Rules that share a parameter are run at the same combinations."""
    groups: list[set[int]] = []
    for own in filter(None, (body.grid_indices for body in bodies)):
        joined = own.union(*(group for group in groups if group & own))
        groups = [*(group for group in groups if not group & own), joined]
    grids: list[Grid | None] = [None] * len(bodies)
    for group in groups:
        users = [at for at, body in enumerate(bodies) if body.grid_indices & group]
        axes, total = {}, 0
        for param_index in sorted(group):
            axes[param_index] = parameters.axis(param_index)
            total += len(axes[param_index])
            what = f"values or more to try for the parameters of rule {bodies[users[0]].name!r}"
            check_limit(what, total, MAX_GRID_VALUES, "Give fewer choices, or move some to resources.")
        joint = Grid.over(axes, parameters.initial)
        for at in users:
            grid = grids[at] = joint.view(bodies[at].grid_indices)
            what = f"runs of rule {bodies[at].name!r} ({rows:,} rows at {len(grid):,} points of its grid)"
            check_limit(what, rows * len(grid), MAX_GRID_RUNS, "Give fewer choices, or fit on a sample.")
    return grids


class Attempt(RowTask):
    """What cannot be traced by column is left in `tracers`, for `run_on_rows`."""

    def __init__(self, body: Body, table: Table, grid: Grid | None) -> None:
        super().__init__(body, table)
        self._grid = grid
        self._bodies = [body] if grid is None else body.at_points(grid)
        self._traces: dict[int, RuleTrace] = {}
        self.tracers: dict[int, PlainTracer] = {}
        for point, each in enumerate(self._bodies):
            if 0 not in self.tracers and (traced := trace_by_column(each, table)):
                self._traces[point] = traced.trace
            else:
                tracer = RowTracer(each, table, point) if each.symbolic else PlainTracer(each, table)
                self.tracers[point] = tracer
        self.runs_per_row = len(self.tracers)
        if grid is None and self.tracers:
            self.run = self.tracers[0].run  # type: ignore[method-assign]

    def run(self, x: Any) -> Any:
        with np.errstate(all="ignore"):  # at values that nobody chose
            return [tracer.run(x) for tracer in self.tracers.values()]

    def fail(self, position: int, error: Exception) -> None:
        if not isinstance(error, Unrefinable | LimitError):
            super().fail(position, error)
        self._give_up(error)

    def _give_up(self, error: Exception) -> None:
        """Choose the body to try next, or raise the error."""
        body = self.body
        longest = max(each.longest_array for each in self.tracers.values())
        bounded = body.bounded(getattr(error, "param_indices", ()))
        if longest and body.arrays is ArrayMode.WHOLE:
            self.body = body.changed(arrays=ArrayMode.SUBSCRIPTS)
        elif longest and (longest <= SHORT or not bounded):
            self.body = body.changed(arrays=ArrayMode.ELEMENTS, first_error=error)
        elif bounded:
            self.body = body.changed(arrays=ArrayMode.WHOLE, on_grid=body.on_grid | bounded, first_error=None)
        else:
            # Going element by element passes a limit only because whole arrays did not work.
            raise (body.first_error or error) if isinstance(error, LimitError) else error from None
        self.stopped = True

    def store(self, rows: Positions, results: list[Any]) -> None:
        by_point = [results] if self._grid is None else zip(*results, strict=True)
        try:
            for tracer, own in zip(self.tracers.values(), by_point, strict=True):
                tracer.store(rows, list(own))
        except LimitError as error:
            self._give_up(error)

    def trace(self) -> RuleTrace | None:
        """Give the rule's trace, or None if `body` has been changed for another try."""
        if self.stopped:
            return None
        reads = None if self.had_series else frozenset(self.columns)
        try:
            with np.errstate(all="ignore"):
                for point, tracer in self.tracers.items():
                    self._traces[point] = replace(tracer.trace(self.columns), reads=reads)
        except (Unrefinable, LimitError) as error:
            self._give_up(error)
            return None
        traces = [self._traces[point] for point in range(len(self._bodies))]
        if self._grid is None:
            return traces[0]
        alone = self.body.label is None and self.body.grid_indices == self.body.names.keys()
        stacked = stack_traces(self._grid, traces, [body.grid_text for body in self._bodies], alone)
        return replace(stacked, reads=columns_read(traces))
