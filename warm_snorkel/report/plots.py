"""The geometry of the report's two plots. The templates draw it.

Positions are percentages, so a plot takes any width while its text and dots keep their size.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from warm_snorkel.report.formatting import figure

BINS = 40
MAX_LANES = 10
SPIKE = 5  # times the next tallest bar
MAX_TICK_CHARACTERS = 30  # along an axis as narrow as a phone's


@dataclass(frozen=True)
class Axis:
    """Maps the values from `low` to `high` onto the positions from 0 to 100."""

    low: float
    high: float

    @classmethod
    def around(cls, values: Sequence[float], margin: float = 0.03) -> "Axis":
        finite = [value for value in values if math.isfinite(value)] or [0.0]
        low, high = min(finite), max(finite)
        room = margin * (high - low) or 0.1 * abs(low) or 1.0
        return cls(float(low - room), float(high + room))

    def __call__(self, value: float) -> float:
        """The position of `value`; one beyond the axis sits at its end."""
        return round(100 * float(min(max((value - self.low) / (self.high - self.low), 0), 1)), 1)

    def ticks(self, max_ticks: int, smallest_step: float = 0) -> list[tuple[float, str]]:
        """Positions and labels at round values.

        >>> [label for _, label in Axis(57, 205).ticks(4)]
        ['100', '150', '200']
        """
        rough = max((self.high - self.low) / max_ticks, smallest_step)
        unit = 10.0 ** math.floor(math.log10(rough))
        step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough)
        numbers = range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        return [(self(number * step), figure(number * step, step)) for number in numbers]


class Lane(NamedTuple):
    """The answered rows of one class: a position, a radius and a caption for each dot."""

    class_id: int
    dots: list[tuple[float, float, str]]


class Histogram(NamedTuple):
    """What a threshold is compared with, above the answered rows."""

    sampled: int  # the rows looked at
    rows: int  # those of them that have a value
    is_clipped: bool  # whether the bars at the ends hold values from beyond them
    spike: int  # the rows in the tallest bar, if it is cut short so that the others show
    axis: Axis
    bars: str  # an SVG path in a square of 100
    lanes: list[Lane]
    ticks: list[tuple[float, str]]


class ThresholdPath(NamedTuple):
    """A threshold's value over the answers."""

    x: Axis
    y: Axis
    points: list[tuple[float, float]]
    levels: list[tuple[float, str]]  # the ticks of `y`


def histogram(values: pd.Series, thresholds: Sequence[float], answers: pd.Series) -> Histogram | None:
    """Lay out `values` around the old and new `thresholds`; None if they are all missing."""
    everything = values.to_numpy(float)
    numbers = everything[np.isfinite(everything)]
    if not len(numbers):
        return None
    # A few extreme values would squeeze the rest into one bar; they join the bars at the ends.
    low, first, third, high = np.quantile(numbers, [0.005, 0.25, 0.75, 0.995], method="nearest")
    if third > first:
        low, high = max(low, first - 6 * (third - first)), min(high, third + 6 * (third - first))
    if low == high:
        low, high = numbers.min(), numbers.max()
    near = [value for value in thresholds if numbers.min() <= value <= numbers.max()]
    low, high = min([low, *near]), max([high, *near])
    whole = bool((numbers == numbers.round()).all())
    if whole:
        width = math.ceil((high - low + 1) / BINS)
        count = math.ceil((high - math.floor(low) + 1) / width)
        edges = math.floor(low) - 0.5 + width * np.arange(count + 1.0)
    else:
        is_flat = math.isclose(low, high, rel_tol=1e-12)  # values that only rounding sets apart
        edges = np.histogram_bin_edges(numbers, BINS, (low, low if is_flat else high))
    axis = Axis.around([edges[0], edges[-1], *thresholds])
    heights = np.histogram(numbers.clip(low, high), edges)[0]
    second, tallest = np.sort(np.r_[0, heights])[-2:]
    spike = int(tallest) if np.count_nonzero(heights) > 2 and tallest > SPIKE * second else 0
    heights = np.minimum(heights, 1.5 * second) if spike else heights
    places = [axis(edge) for edge in edges.tolist()]
    bars = "".join(
        f"M{left} 100v-{max(1.5, 100 * height):.0f}h{max(0.86 * (right - left), 0.4):.1f}V100z"
        for (left, right), height in zip(pairwise(places), (heights / heights.max()).tolist(), strict=True)
        if height
    )
    choices = (axis.ticks(count, smallest_step=whole) for count in (8, 6, 4, 3))
    fitting = (ticks for ticks in choices if sum(len(text) + 2 for _, text in ticks) <= MAX_TICK_CHARACTERS)
    ticks = next(fitting, None) or axis.ticks(2, smallest_step=whole)
    is_clipped = bool(((numbers < edges[0]) | (numbers > edges[-1])).any())
    lanes = _lanes(values, answers, axis, (float(edges[0]), float(edges[-1])))
    return Histogram(len(values), len(numbers), is_clipped, spike, axis, bars, lanes, ticks)


def _lanes(values: pd.Series, answers: pd.Series, axis: Axis, ends: tuple[float, float]) -> list[Lane]:
    # Rows at one position share a dot, which bounds the page's size.
    dots: dict[int, dict[float, list[tuple[object, float]]]] = defaultdict(lambda: defaultdict(list))
    compared = values.reindex(answers.index).tolist()
    for row, class_id, value in zip(answers.index, answers.tolist(), compared, strict=True):
        if math.isfinite(value):
            dots[class_id][round(2 * axis(min(max(value, ends[0]), ends[1]))) / 2].append((row, value))
    commonest = sorted(dots, key=lambda class_id: -sum(map(len, dots[class_id].values())))[:MAX_LANES]
    return [
        Lane(class_id, [(x, min(3 + len(rows) / 2, 7), _caption(rows)) for x, rows in dots[class_id].items()])
        for class_id in sorted(commonest)
    ]


def _caption(rows: list[tuple[object, float]]) -> str:
    named = "; ".join(f"row {row}: {figure(value)}" for row, value in rows[:3])
    return f"{named}; and {len(rows) - 3:,} more" if len(rows) > 3 else named


def threshold_path(
    answers: Sequence[int], values: Sequence[float], scale: Sequence[float]
) -> ThresholdPath | None:
    """Lay out a threshold's path on an axis that also spans `scale`; None if it never moved."""
    steps = [(n, value) for n, value in zip(answers, values, strict=True) if math.isfinite(value)]
    if len({value for _, value in steps}) < 2:
        return None
    x, y = Axis(0, max(answers)), Axis.around([*scale, *values], margin=0.08)
    levels = y.ticks(4) if len(y.ticks(4)) > 1 else y.ticks(6)
    return ThresholdPath(x, y, [(x(n), round(100 - y(value), 1)) for n, value in steps], levels)
