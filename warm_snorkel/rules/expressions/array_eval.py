"""Evaluate a comparison that reduces arrays, such as `psd[(f >= low) & (f < high)].sum() > power`.

Each row's array is a row of a matrix, padded to the longest. A mask makes the result a staircase in its
parameters, so their slopes are differences over several steps.
"""

import copy
from functools import partial
from typing import Any, ClassVar

import numpy as np

from warm_snorkel.rules.expressions.expression import Step, Vector
from warm_snorkel.rules.expressions.numpy_eval import BLOCK_CELLS, Evaluator
from warm_snorkel.rules.expressions.operations import COMPARISONS, OPERATORS, ORDERINGS, is_linear
from warm_snorkel.utils.arrays import Floats

_SLOPE_WIDTH = 1 / 64  # of the range of the values that a mask compares


def _selected(mask: Any, length: Any, *arrays: Any) -> tuple[Any, ...]:
    """Give the mask without the padding, and the arrays. A mask that all rows share is applied at once."""
    mask = np.asarray(mask, bool)
    if np.ndim(length):
        mask = mask & (np.arange(mask.shape[-1]) < length[:, None])
    if mask.ndim == 1 and mask.any():
        return mask[mask], *(array[..., mask] for array in arrays)
    return tuple(np.broadcast_arrays(mask, *arrays))


def _count(mask: Any, length: Any) -> Any:
    return _selected(mask, length)[0].sum(axis=-1, dtype=float)


def _reduced(function: Any, neutral: float, mask: Any, length: Any, array: Any) -> Any:
    mask, array = _selected(mask, length, array)
    return function(np.where(mask, array, neutral), axis=-1)


def _median(mask: Any, length: Any, array: Any) -> Any:
    mask, array = _selected(mask, length, array)
    is_nan = ~mask.any(axis=-1) | (mask & np.isnan(array)).any(axis=-1)
    chosen = np.where(is_nan[..., None], 0, np.where(mask, array, np.nan))  # NumPy warns of a row of NaN
    return np.where(is_nan, np.nan, np.nanmedian(chosen, axis=-1))


def _trapezoid(mask: Any, length: Any, *arrays: Any) -> Any:
    mask, y, *given = np.broadcast_arrays(*_selected(mask, length, *arrays))
    x = given[0] if given else mask.cumsum(axis=-1)
    before = np.maximum.accumulate(np.where(mask, np.arange(mask.shape[-1]), -1), axis=-1)[..., :-1]
    y_before, x_before = (np.take_along_axis(array, before, axis=-1) for array in (y, x))
    areas = (x[..., 1:] - x_before) * (y[..., 1:] + y_before) / 2
    return np.where(mask[..., 1:] & (before >= 0), areas, 0).sum(axis=-1)


# Each takes a mask, the rows' lengths, and the arrays to select from.
REDUCTIONS = {
    "count": _count,
    "sum": partial(_reduced, np.sum, 0),
    "largest": partial(_reduced, np.max, -np.inf),
    "smallest": partial(_reduced, np.min, np.inf),
    "median": _median,
    "trapezoid": _trapezoid,
}
LOGIC = {"and": np.logical_and, "or": np.logical_or, "xor": np.logical_xor, "not": np.logical_not}
_ZADEH: dict[str, Any] = {"and": np.minimum, "or": np.maximum, "not": np.negative}


def _only_count(steps: list[Step]) -> Step | None:
    """Find the count that a comparison is linear in, if it has no other reduction."""
    reductions = [at for at, step in enumerate(steps) if step.op in REDUCTIONS]
    if len(reductions) != 1 or steps[reductions[0]].op != "count" or steps[-1].detail == "score":
        return None
    below, counting = {steps[reductions[0]].args[0]}, set(reductions)
    for at in reversed(range(reductions[0])):
        if at in below and steps[at].varies and steps[at].op not in ORDERINGS:
            if steps[at].op not in _ZADEH:
                return None
            below.update(steps[at].args)
    for at, (op, args, *_) in enumerate(steps[:-1]):
        uses = [arg in counting for arg in args]
        if any(uses):
            if not is_linear(op, uses):
                return None
            counting.add(at)
    return steps[reductions[0]]


def _at_rank(falling: Floats, count: Floats, length: Any) -> Floats:
    """Interpolate in each row at the element that makes more than `count` pass; NaN if none can."""
    place = np.clip(np.nan_to_num(count) - 0.5, 0, np.fmax(length - 1, 0))
    rows = np.arange(len(falling))
    low, high = falling[rows, np.floor(place).astype(int)], falling[rows, np.ceil(place).astype(int)]
    share = place % 1
    between = np.where(np.isfinite(low - high), low + (high - low) * share, np.where(share < 0.5, low, high))
    return np.where((count >= 0) & (count <= length), between, np.nan)


class ArrayEvaluator(Evaluator):
    """For steps on whole arrays. A number enters them through "expand"."""

    functions: ClassVar[dict[str, Any]] = {
        **Evaluator.functions,
        **REDUCTIONS,
        **LOGIC,
        **{op: OPERATORS[op] for op in COMPARISONS},
        "where": np.where,
        "stack": lambda *numbers: np.concatenate(np.broadcast_arrays(*numbers), axis=-1),
        "float": lambda a: np.multiply(a, 1.0),
        "expand": lambda a: np.asarray(a)[..., None],
    }

    def __init__(self, steps: list[Step], param_indices: tuple[int, ...], width: int) -> None:
        super().__init__(steps, param_indices)
        self.block_rows = max(1, BLOCK_CELLS // (4 * width))
        below: list[set[int]] = []
        self._masks: dict[int, list[Step]] = {}  # by parameter: the elementwise comparisons that it is in
        for step in steps[:-1]:
            own = {step.detail} if step.op == "parameter" else set().union(*(below[a] for a in step.args))
            below.append(own)
            if step.op in COMPARISONS:
                for param_index in own:
                    self._masks.setdefault(param_index, []).append(step)
        self.mask_parameters = tuple(self._masks)
        inside = (own for own, step in zip(below, steps, strict=False) if step.op in REDUCTIONS)
        self.reduced_parameters = set().union(*inside)
        self._counted = _only_count(steps)

    def forward(self, inputs: list[Any], values: Any) -> list[Any]:
        return super().forward([each.array if type(each) is Vector else each for each in inputs], values)

    def gap(self, inputs: list[Any], values: Floats) -> Any:
        """For a count, which is mostly flat, measure how far the deciding element is from passing."""
        if self._counted is None:
            return super().gap(inputs, values)
        trial = copy.copy(self)
        trial.functions = {**self.functions, "count": lambda *_: np.array([[0.0], [1.0]])}  # type: ignore[misc]
        results = trial.forward(inputs, values)
        at_none, at_one = np.subtract(*(results[at] for at in self.steps[-1].args))
        needed = at_none / (at_none - at_one)  # the count at which the sides are equal
        mask, length = self._counted.args
        margins = np.atleast_2d(self._element_margins(results, mask))
        is_element = np.arange(margins.shape[1]) < np.reshape(results[length], (-1, 1))
        falling = -np.sort(-np.where(is_element, margins, -np.inf))
        return _at_rank(falling, needed, results[length]) * np.sign(at_one - at_none)

    def _element_margins(self, results: list[Any], at: int) -> Any:
        """Zadeh's logic on a mask: positive where it holds."""
        op, args = self.steps[at][:2]
        if op in ORDERINGS:
            margins = np.subtract(results[args[0]], results[args[1]]) * (1 if op[0] == "g" else -1)
            return np.where(np.isnan(margins), -np.inf, margins)
        if op in _ZADEH:
            return _ZADEH[op](*(self._element_margins(results, arg) for arg in args))
        return np.where(results[at], np.inf, -np.inf)

    def crossings(self, inputs: list[Any], values: Floats, param_index: int) -> list[Floats]:
        """Find where the parameter's masks, or else the comparison, flip. Exact if they are linear in it."""
        value = values[param_index]
        step = abs(value) / 4 or 1.0
        here = self.forward(inputs, values)
        found = []
        for left, right in (each.args for each in self._masks.get(param_index, self.steps[-1:])):
            for own, other in ((left, right), (right, left)):
                at = self.steps[own].args[0] if self.steps[own].op == "expand" else own
                if self.steps[at][:3] == ("parameter", (), param_index):
                    found.append(here[other])
                    break
            else:
                there = self.forward(inputs, self.varied(values, param_index, value + step))
                gap = here[left] - here[right]
                found.append(value + step * gap / (gap - (there[left] - there[right])))
        return found

    def slopes(self, inputs: list[Any], values: Floats, rows: int) -> tuple[Any, Any, Floats]:
        gradient = np.zeros((rows, len(self.param_indices)))
        for column, param_index in enumerate(self.param_indices):
            value = values[param_index]
            step = (0.05 if self._counted and param_index not in self._masks else 1e-3) * (abs(value) or 1.0)
            if param_index in self._masks:
                crossings = np.atleast_1d(self.crossings(inputs, values, param_index)[0])
                crossings = np.where(np.isfinite(crossings), crossings, np.nan)
                span = np.fmax.reduce(crossings, axis=-1) - np.fmin.reduce(crossings, axis=-1)
                count = np.count_nonzero(~np.isnan(crossings), axis=-1)
                step = np.fmax(step, span * np.maximum(_SLOPE_WIDTH, 1 / np.maximum(count - 1, 1)))
            above = self.gap(inputs, self.varied(values, param_index, value + step))
            below = self.gap(inputs, self.varied(values, param_index, value - step))
            gradient[:, column] = (above - below) / (2 * step)
        return *self.sides(inputs, values), gradient
