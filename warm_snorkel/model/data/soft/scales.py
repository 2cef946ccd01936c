"""Standardised parameters: a threshold by its rank in the pool, any other by its effect on the margin."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from warm_snorkel.model.data.quantiles import BEYOND, QuantileScale
from warm_snorkel.rules import RuleTrace, breakpoints
from warm_snorkel.rules.graph.grid import Grid
from warm_snorkel.rules.grid.comparison import Gridded
from warm_snorkel.utils.arrays import Floats
from warm_snorkel.utils.hashing import systematic_sample
from warm_snorkel.utils.serialization import saved_as

MAX_TYPICAL_MARGIN = 2.0  # so that a boundary outside the pool still feels answers


@saved_as("Scales")
@dataclass(frozen=True)
class Scales:
    """The map between parameter values and standardised ones, learned from the pool."""

    initial: Floats
    ranks: dict[int, QuantileScale]  # for thresholds, by parameter index
    steps: Floats  # for other parameters: the change that is one standard unit
    # Of the margins with no solved threshold, by (rule, *parameter indices).
    spreads: dict[tuple[int, ...], float]

    @classmethod
    def learn(cls, traces: Sequence[RuleTrace], initial: Floats, n_rows: int) -> Self:
        critical = defaultdict(list)
        spreads: dict[tuple[int, ...], float] = {}
        steps = np.full(len(initial), np.inf)
        few = systematic_sample(n_rows, 512)
        for rule, trace in enumerate(traces):
            for place, comparison in enumerate(trace.comparisons):
                if (cut := comparison.cut) is not None:
                    critical[cut.param_index].append(cut.critical[np.isfinite(cut.critical)])
                    continue
                if isinstance(comparison, Gridded) and (comparison.solved or comparison.recorded):
                    if comparison.solved:
                        critical[comparison.solved[0]].append(comparison.take(few, len(few)).critical())
                    continue
                for param_index in comparison.mask_parameters:
                    critical[param_index].append(breakpoints([trace], param_index, initial))
                spread = _spread(comparison.margin(initial))
                key = (rule, *comparison.param_indices)
                spreads[key] = max(spreads.get(key, 0.0), spread)
                if param_indices := list(comparison.param_indices):
                    gradient = np.nan_to_num(trace.take(few).comparisons[place].gradient(initial))
                    # A unit on every parameter at once should move the margin by about its spread.
                    reach = _typical_size(gradient) * np.sqrt(len(param_indices))
                    with np.errstate(divide="ignore"):
                        steps[param_indices] = np.minimum(steps[param_indices], spread / reach)
        ranks = {
            param_index: QuantileScale.learn(all_)
            for param_index, some in critical.items()
            if len(all_ := np.hstack(some))
        }
        for grid in filter(None, (trace.grid for trace in traces)):
            ranks |= dict(zip(grid.param_indices, (_axis_scale(*each) for each in grid.scales), strict=True))
        steps = np.where(np.isfinite(steps), steps, np.where(initial == 0, 1.0, abs(initial)))
        return cls(initial, ranks, steps, spreads)

    @cached_property
    def start(self) -> Floats:
        """The user's own values, standardised."""
        return self.standardised(self.initial)

    def standardised(self, values: Floats) -> Floats:
        standardised = (values - self.initial) / self.steps
        for param_index, scale in self.ranks.items():
            standardised[param_index] = scale.score(values[param_index])
        return standardised

    def values(self, standardised: Floats) -> Floats:
        values = self.initial + standardised * self.steps
        for param_index, scale in self.ranks.items():
            values[param_index] = scale.value(standardised[param_index])
        return np.where(standardised == self.start, self.initial, values)

    def value(self, param_index: int, standardised: Floats) -> Floats:
        """Like `values`, for one parameter."""
        if param_index not in self.ranks:
            return self.initial[param_index] + standardised * self.steps[param_index]
        return self.ranks[param_index].value(standardised)

    def on_grid(self, grid: Grid, standardised: Floats) -> Floats:
        """Give the values of a grid's parameters, for one or (m, parameters) standardised vectors."""
        return np.array([self.value(at, standardised[..., at]) for at in grid.param_indices]).T

    def slopes(self, standardised: Floats) -> Floats:
        """The change of value for a unit."""
        return (self.values(standardised + 0.05) - self.values(standardised - 0.05)) / 0.1


def _axis_scale(values: Floats, scores: Floats) -> QuantileScale:
    reach = np.ptp(values) / 4 or 1.0
    ends = np.r_[values[0] - reach, values, values[-1] + reach]
    return QuantileScale(ends, np.r_[scores[0] - BEYOND, scores, scores[-1] + BEYOND])


def _spread(margins: Floats) -> float:
    margins = margins[np.isfinite(margins)]
    if not len(margins):
        return 1.0
    low, middle, high = np.percentile(margins, [16, 50, 84])
    return float(max((high - low) / 2 or margins.std(), abs(middle) / MAX_TYPICAL_MARGIN) or 1.0)


def _typical_size(gradient: Floats) -> Floats:
    """Each column's root mean square, which a few steep rows must not decide."""
    squares = gradient**2
    cap = np.quantile(squares, 0.9, axis=0)
    return np.sqrt(np.minimum(squares, np.where(cap > 0, cap, np.inf)).mean(axis=0))
