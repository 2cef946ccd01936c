"""Move a trace to other parameter indices, so that it need not be made again when other rules come or go."""

from dataclasses import dataclass, replace
from functools import singledispatch
from typing import Self

import numpy as np

from warm_snorkel.rules.graph.comparisons import Threshold
from warm_snorkel.rules.graph.trace import Comparison, RuleTrace, SolvedThreshold
from warm_snorkel.utils.arrays import Floats, Mask, Positions


def renumbered(trace: RuleTrace, new_index: dict[int, int]) -> RuleTrace:
    """`new_index` maps each of the rule's parameter indices, and keeps their order."""
    if all(old == new for old, new in new_index.items()):
        return trace
    return replace(
        trace,
        comparisons=tuple(renumbered_comparison(each, new_index) for each in trace.comparisons),
        reached=frozenset(new_index[each] for each in trace.reached),
        grid=trace.grid and trace.grid.renumbered(new_index),
    )


@singledispatch
def renumbered_comparison(comparison: Comparison, new_index: dict[int, int]) -> Comparison:
    param_indices = tuple(new_index[each] for each in comparison.param_indices)
    cut = comparison.cut and replace(comparison.cut, param_index=new_index[comparison.cut.param_index])
    if cut and isinstance(comparison, Threshold):
        return replace(comparison, param_indices=param_indices, cut=cut)
    return Renumbered(
        param_indices, cut, comparison.inner if isinstance(comparison, Renumbered) else comparison
    )


@dataclass
class Renumbered(Comparison):
    param_indices: tuple[int, ...]
    cut: SolvedThreshold | None
    inner: Comparison

    def holds(self, values: Floats) -> Mask:
        return self.inner.holds(self._as_traced(values))

    def holds_along(self, values: Floats, param_index: int, candidates: Floats) -> Mask:
        return self.inner.holds_along(self._as_traced(values), self._traced_index(param_index), candidates)

    def breakpoints(self, values: Floats, param_index: int) -> Floats:
        return self.inner.breakpoints(self._as_traced(values), self._traced_index(param_index))

    @property
    def mask_parameters(self) -> tuple[int, ...]:
        return tuple(at for at in self.param_indices if self._traced_index(at) in self.inner.mask_parameters)

    def _traced_index(self, param_index: int) -> int:
        return dict(zip(self.param_indices, self.inner.param_indices, strict=True)).get(param_index, -1)

    def margin(self, values: Floats) -> Floats:
        return self.inner.margin(self._as_traced(values))

    def gradient(self, values: Floats) -> Floats:
        return self.inner.gradient(self._as_traced(values))

    def take(self, rows: Positions | slice, size: int) -> Self:
        cut = self.cut and replace(self.cut, critical=self.cut.critical[rows])
        return type(self)(self.param_indices, cut, self.inner.take(rows, size))

    def describe(self, values: Floats) -> str:
        return self.inner.describe(self._as_traced(values))

    def _as_traced(self, values: Floats) -> Floats:
        traced = np.zeros(max(self.inner.param_indices, default=0) + 1)
        traced[list(self.inner.param_indices)] = values[list(self.param_indices)]
        return traced
