"""The combinations of values at which a body is run, for parameters that cannot be traced."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy.spatial.distance import cdist

from warm_snorkel.utils.arrays import Floats, Positions

# A saved model's refined values lie on its grid, so these numbers are part of the model file's format.
MAX_STEPS = 32  # between a parameter's bounds
MAX_COMBINATIONS = 256
SPAN = 4.0  # of an axis in standard units, about that of a column's normal scores
_MIN_WEIGHT = 0.01


def axis_between(low: float, high: float, guess: float, whole: bool) -> Floats:
    """Give round values within the bounds, and the guess. Bounds far apart in ratio get equal ratios."""
    if low > 0 and high / low > 100:
        values = np.array([float(f"{value:.2g}") for value in np.geomspace(low, high, MAX_STEPS + 1)])
    else:
        power = 10.0 ** math.floor(math.log10((high - low) / MAX_STEPS))
        steps = (each * power for each in (1, 2, 2.5, 4, 5, 10))
        step = next(each for each in steps if (high - low) / each <= MAX_STEPS + 1e-9)
        step = math.ceil(step) if whole else step
        multiples = np.arange(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)
        values = np.array([float(f"{value:.12g}") for value in multiples * float(step)])
    values = np.round(values) if whole else values
    return np.unique(np.r_[values[(low <= values) & (values <= high)], guess]) + 0.0


@dataclass(frozen=True)
class Grid:
    """Points, each of which gives one value to each of some parameters."""

    param_indices: tuple[int, ...]  # rising
    axes: tuple[tuple[float, ...], ...]  # each parameter's values, rising
    guess: tuple[float, ...]
    joint: "Grid | None" = None  # the larger grid that this is a view of, if rules share parameters

    @classmethod
    def over(cls, axes: dict[int, Floats], values: Floats) -> "Grid":
        """Build the grid around `values`, which must lie on the axes."""
        indices = sorted(axes)
        own = tuple(tuple(axes[at].tolist()) for at in indices)
        return cls(tuple(indices), own, tuple(values[indices].tolist()))

    def view(self, param_indices: Iterable[int]) -> "Grid":
        """Keep some of the parameters."""
        kept = np.flatnonzero(np.isin(self.param_indices, list(param_indices)))
        if len(kept) == len(self.param_indices):
            return self
        columns = [(self.param_indices[at], self.axes[at], self.guess[at]) for at in kept]
        indices, axes, guess = zip(*columns, strict=True)
        return Grid(indices, axes, guess, self)

    def __len__(self) -> int:
        return len(self.points)

    @cached_property
    def points(self) -> Floats:
        """(points, parameters) values; the first is the guess."""
        if self.joint:
            return _distinct(self.joint.points[:, np.isin(self.joint.param_indices, self.param_indices)])
        start = [axis.index(guess) for axis, guess in zip(self.axes, self.guess, strict=True)]
        places = _design([len(axis) for axis in self.axes], start)
        return np.column_stack([np.take(axis, at) for axis, at in zip(self.axes, places.T, strict=True)])

    @cached_property
    def scales(self) -> list[tuple[Floats, Floats]]:
        """Each axis, and its evenly spaced coordinates."""
        return [(np.array(axis), np.linspace(-SPAN / 2, SPAN / 2, len(axis))) for axis in self.axes]

    def coordinates(self, settings: Floats) -> Floats:
        """Place (m, parameters) values on the axes."""
        return np.array([np.interp(settings[:, at], *scale) for at, scale in enumerate(self.scales)]).T

    @cached_property
    def _nodes(self) -> Floats:
        return self.coordinates(self.points)

    @cached_property
    def _numbers(self) -> dict[tuple[float, ...], int]:
        return {tuple(point): at for at, point in enumerate(self.points.tolist())}

    @cached_property
    def spacing(self) -> Floats:
        """The typical distance between neighbouring points, along each axis."""
        finest = 1 / np.maximum([len(axis) - 1 for axis in self.axes], 1)
        return SPAN * np.maximum(finest, len(self) ** (-1 / len(self.axes)))

    def distances(self, settings: Floats) -> Floats:
        """From each of (m, parameters) values to each point."""
        return cdist(self.coordinates(settings), self._nodes)

    def nearest(self, values: Floats) -> int:
        """Find the point nearest to the flat vector of all parameters."""
        setting = values[list(self.param_indices)]
        found = self._numbers.get(tuple(setting.tolist()))
        return int(self.distances(setting[None]).argmin()) if found is None else found

    def weights(self, settings: Floats) -> Floats:
        """Give (m, points) weights that interpolate between the points: linearly, if there is one axis."""
        solved = _interpolator(self._nodes.tobytes(), len(self))
        weights = np.maximum(self.distances(settings) @ solved[:-1] + solved[-1], 0)
        weights = np.maximum(weights - _MIN_WEIGHT * weights.max(axis=1, keepdims=True), 0)  # few stay
        return weights / weights.sum(axis=1, keepdims=True)

    def slopes(self, setting: Floats) -> Floats:
        """Give the (parameters, points) derivatives of the weights, across neighbouring points."""
        ends = np.tile(setting, (2, len(setting), 1))
        (places,) = self.coordinates(setting[None])
        for at, (axis, scale) in enumerate(self.scales):
            ends[:, at, at] = np.interp(places[at] + self.spacing[at] * np.array([-0.5, 0.5]), scale, axis)
        below, above = self.weights(np.vstack(list(ends))).reshape(2, len(setting), -1)
        widths = (ends[1] - ends[0]).diagonal()
        return (above - below) / np.where(widths > 0, widths, 1)[:, None]


@lru_cache(maxsize=64)
def _interpolator(nodes: bytes, count: int) -> Floats:
    """Solve for radial basis functions of the distance, plus a constant, that are 1 at one node each."""
    places = np.frombuffer(nodes).reshape(count, -1)
    system = np.ones((count + 1, count + 1))
    system[:-1, :-1], system[-1, -1] = cdist(places, places), 0
    return np.linalg.inv(system)[:, :-1].copy()


def _design(lengths: Sequence[int], start: Sequence[int]) -> Positions:
    """Choose combinations: all if they are few; else each axis through the guess, and an even spread."""
    count = len(lengths)
    budget = min(MAX_COMBINATIONS, max(MAX_COMBINATIONS // 2, 8 * sum(lengths)))
    if math.prod(lengths) <= (MAX_COMBINATIONS if count == 2 else budget):
        return _distinct(np.vstack([start, np.indices(lengths).reshape(count, -1).T]))
    lines = [np.where(np.arange(count) == at, np.arange(n)[:, None], start) for at, n in enumerate(lengths)]
    # The golden ratio's kin in this many dimensions, whose powers give a low-discrepancy sequence.
    ratio = 2.0
    for _ in range(50):
        ratio = (1 + ratio) ** (1 / (count + 1))
    spread = (0.5 + np.arange(4 * budget)[:, None] / ratio ** np.arange(1, count + 1)) % 1
    places = _distinct(np.vstack([start, *lines, (spread * lengths).astype(int)]))
    return places[: max(budget, sum(lengths) + budget // 2)]


def _distinct(rows: np.ndarray) -> np.ndarray:
    return rows[np.sort(np.unique(rows, axis=0, return_index=True)[1])]
