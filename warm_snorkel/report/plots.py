"""The geometry of the report's two plots, in SVG units. The templates draw it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from warm_snorkel.report.formatting import figure

BINS = 40
BARS_TOP, BARS_BOTTOM = 40, 130
LANE_HEIGHT = 18
MAX_LANES = 10


@dataclass(frozen=True)
class Axis:
    """Maps values from `low` to `high` onto the positions from `start` to `end`."""

    low: float
    high: float
    start: float
    end: float

    @classmethod
    def around(cls, values: Sequence[float], start: float, end: float) -> "Axis":
        finite = [value for value in values if math.isfinite(value)] or [0.0]
        low, high = min(finite), max(finite)
        margin = 0.04 * (high - low) or 0.1 * abs(low) or 1.0
        return cls(low - margin, high + margin, start, end)

    def __call__(self, value: float) -> float:
        """The position of `value`; one beyond the axis sits at its end."""
        share = min(max((value - self.low) / (self.high - self.low), 0), 1)
        return round(float(self.start + share * (self.end - self.start)), 1)

    def ticks(self, max_ticks: int, smallest_step: float = 0) -> list[tuple[float, str]]:
        """Positions and labels at round values.

        >>> [label for _, label in Axis(57, 205, 0, 100).ticks(4)]
        ['100', '150', '200']
        """
        rough = max((self.high - self.low) / max_ticks, smallest_step)
        unit = 10.0 ** math.floor(math.log10(rough))
        step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough)
        numbers = range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        return [(self(number * step), figure(number * step, step)) for number in numbers]


class Lane(NamedTuple):
    """The answered rows of one class: a position, a radius and a caption for each dot."""

    name: str
    class_id: int
    y: float
    dots: list[tuple[float, float, str]]


class Histogram(NamedTuple):
    """A histogram of what a threshold is compared with, above the answered rows."""

    quantity: str
    axis: Axis
    bars: str  # an SVG path
    lanes: list[Lane]
    bottom: float
    ticks: list[tuple[float, str]]


class ThresholdPath(NamedTuple):
    """A threshold's value over the answers."""

    x: Axis
    y: Axis
    points: list[tuple[float, float]]


def histogram(
    values: pd.Series, thresholds: Sequence[float], answers: pd.Series, classes: Sequence[str]
) -> Histogram | None:
    """Lay out `values` around the old and new `thresholds`; None if they are all missing."""
    values = values.astype(float)
    values = values[np.isfinite(values)]
    if values.empty:
        return None
    # A few extreme values would squeeze the rest into one bar; they join the bars at the ends.
    low, first, third, high = np.quantile(values, [0.005, 0.25, 0.75, 0.995], method="nearest")
    if third > first:
        low, high = max(low, first - 6 * (third - first)), min(high, third + 6 * (third - first))
    near = [value for value in thresholds if values.min() <= value <= values.max()]
    low, high = min([low, *near]), max([high, *near])
    whole = bool((values == values.round()).all())
    if whole:
        width = math.ceil((high - low + 1) / BINS)
        edges = (
            math.floor(low) - 0.5 + width * np.arange(math.ceil((high - math.floor(low) + 1) / width) + 1.0)
        )
    else:
        edges = np.linspace(low, high, BINS + 1)
    axis = Axis.around([edges[0], edges[-1], *thresholds], 96, 590)
    heights = np.histogram(values.clip(low, high), edges)[0]
    bars = "".join(
        f"M{axis(left)} {BARS_BOTTOM}v-{max(1, (BARS_BOTTOM - BARS_TOP) * height / heights.max()):.0f}"
        f"h{max(axis(right) - axis(left) - 1, 1.5):.1f}V{BARS_BOTTOM}z"
        for left, right, height in zip(edges[:-1], edges[1:], heights, strict=True)
        if height
    )
    lanes = _lanes(values, answers, classes, axis)
    bottom = lanes[-1].y + LANE_HEIGHT * 0.7 if lanes else BARS_BOTTOM
    ticks = axis.ticks(7 if max(abs(low), abs(high)) < 1e7 else 4, smallest_step=whole)
    return Histogram(str(values.name), axis, bars, lanes, bottom, ticks)


def _lanes(values: pd.Series, answers: pd.Series, classes: Sequence[str], axis: Axis) -> list[Lane]:
    answered = values[values.index.isin(answers.index)]
    given = answers.reindex(answered.index).to_numpy()
    commonest = pd.Series(given).value_counts().index[:MAX_LANES]
    lanes = []
    for number, class_id in enumerate(sorted(commonest)):
        rows = answered[given == class_id]
        # Rows at one position share a dot, which bounds the page's size.
        at: dict[float, list[tuple[object, float]]] = {}
        for row, value in rows.items():
            at.setdefault(2 * round(axis(value) / 2), []).append((row, value))
        dots = [(x, min(3 + len(here) / 2, 8), _caption(here)) for x, here in at.items()]
        lanes.append(Lane(classes[class_id], class_id, BARS_BOTTOM + LANE_HEIGHT * (number + 0.8), dots))
    return lanes


def _caption(rows: list[tuple[object, float]]) -> str:
    named = "; ".join(f"row {row}: {figure(value)}" for row, value in rows[:3])
    return f"{named}; and {len(rows) - 3:,} more" if rows[3:] else named


def threshold_path(
    answers: Sequence[int], values: Sequence[float], scale: Sequence[float]
) -> ThresholdPath | None:
    """Lay out a threshold's path on an axis that also spans `scale`; None if there is only its start."""
    steps = [(n, value) for n, value in zip(answers, values, strict=True) if math.isfinite(value)]
    if len(steps) < 2:
        return None
    x = Axis(0, max(answers), 62, 290)
    y = Axis.around([*scale, *values], 150, 26)
    return ThresholdPath(x, y, [(x(n), y(value)) for n, value in steps])
