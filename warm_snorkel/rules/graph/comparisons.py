"""The kinds of comparison: a plain threshold, any expression, and a score against one half."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import logit

from warm_snorkel.rules.expressions.array_eval import ArrayEvaluator
from warm_snorkel.rules.expressions.numpy_eval import Evaluator
from warm_snorkel.rules.expressions.operations import NEGATED, OPERATORS, ORDERINGS
from warm_snorkel.rules.expressions.printing import UNNAMED, exact_text, number_text
from warm_snorkel.rules.graph.trace import Comparison, SolvedThreshold
from warm_snorkel.utils.arrays import Floats, Mask, Positions
from warm_snorkel.utils.hashing import systematic_sample

MAX_LOGIT = 30.0


def _sentence(op: str, holds: bool, *sides: tuple[str, Any]) -> str:
    (_, first), (_, second) = sides
    digits = next((n for n in range(6, 18) if number_text(first, n) != number_text(second, n)), 6)
    left, right = (
        ("" if text in (UNNAMED, exact_text(value)) else f"{text} = ") + number_text(value, digits)
        for text, value in sides
    )
    if first != first or second != second:  # a missing value fails the opposite test too
        return f"{left} not {ORDERINGS[op]} {right}"
    return f"{left} {ORDERINGS[op if holds else NEGATED[op]]} {right}"


@dataclass
class Threshold(Comparison):
    """A finite quantity against a bare parameter: the common case, kept to one array."""

    param_indices: tuple[int, ...]
    cut: SolvedThreshold
    op: str
    name: str

    def holds(self, values: Floats) -> Mask:
        return OPERATORS[self.op](self.cut.critical, values[self.cut.param_index])

    def holds_along(self, values: Floats, param_index: int, candidates: Floats) -> Mask:
        limits = candidates[:, None] if param_index == self.cut.param_index else values[self.cut.param_index]
        return OPERATORS[self.op](self.cut.critical, limits)

    def margin(self, values: Floats) -> Floats:
        return self.cut.margin(values)

    def gradient(self, values: Floats) -> Floats:
        return self.cut.gradient()

    def take(self, rows: Positions | slice, size: int) -> Self:
        return type(self)(self.param_indices, self.cut.take(rows), self.op, self.name)

    def describe(self, values: Floats) -> str:
        sides = (self.cut.quantity, self.cut.critical[0]), (self.name, values[self.cut.param_index])
        return _sentence(self.op, self.holds(values)[0], *sides)


@dataclass
class Formula(Comparison):
    """Any expression of parameters against another."""

    param_indices: tuple[int, ...]
    cut: SolvedThreshold | None
    evaluator: Evaluator
    inputs: list[Any]
    texts: tuple[str, str]
    size: int
    reached: Mask | None = None  # set where unreached rows cannot be marked by NaN, as in integer tensors
    settled: tuple[Floats, Mask] | None = None  # at these values, the body rounds these ties the other way

    def _blocks(self, evaluate: Callable[[list[Any], int], Any], dtype: type, *shape: int) -> Any:
        """Evaluate a block of rows at a time, which bounds the memory of a long expression."""
        result: np.ndarray = np.empty((self.size, *shape), dtype=dtype)
        step = self.evaluator.block_rows
        with np.errstate(all="ignore"):
            for start in range(0, self.size, step):
                block = result[start : start + step]
                inputs = self.inputs if self.size <= step else self._inputs(slice(start, start + step))
                block[...] = evaluate(inputs, len(block))
        return result

    def _inputs(self, rows: Positions | slice) -> list[Any]:
        return [entry[rows] if isinstance(entry, np.ndarray) else entry for entry in self.inputs]

    def holds(self, values: Floats) -> Mask:
        holds = self._blocks(lambda inputs, _: self.evaluator.holds(inputs, values), bool)
        if self.settled and (values[list(self.param_indices)] == self.settled[0]).all():
            holds ^= self.settled[1]
        return holds

    @property
    def mask_parameters(self) -> tuple[int, ...]:
        return self.evaluator.mask_parameters if isinstance(self.evaluator, ArrayEvaluator) else ()

    def holds_along(self, values: Floats, param_index: int, candidates: Floats) -> Mask:
        evaluator = self.evaluator
        is_outside = isinstance(evaluator, ArrayEvaluator) and param_index not in evaluator.reduced_parameters
        if not is_outside or self.settled or param_index not in self.param_indices:
            return super().holds_along(values, param_index, candidates)
        along = evaluator.varied(values, param_index, candidates[:, None])  # the reductions then run once
        return self._blocks(lambda inputs, _: evaluator.holds(inputs, along).T, bool, len(candidates)).T

    def breakpoints(self, values: Floats, param_index: int) -> Floats:
        if not isinstance(self.evaluator, ArrayEvaluator) or param_index not in self.param_indices:
            return super().breakpoints(values, param_index)
        rows = np.arange(self.size) if self.reached is None else np.flatnonzero(self.reached)
        inputs = self._inputs(rows[systematic_sample(len(rows), self.evaluator.block_rows)])
        with np.errstate(all="ignore"):
            crossings = self.evaluator.crossings(inputs, values, param_index)
        return np.hstack([np.ravel(each) for each in crossings])

    def margin(self, values: Floats) -> Floats:
        if self.cut:
            return self.cut.margin(values)
        margin = self._blocks(lambda inputs, _: self._margin(inputs, values), float)
        margin[np.isinf(margin) if self.reached is None else np.isinf(margin) | ~self.reached] = np.nan
        return margin

    def _margin(self, inputs: list[Any], values: Floats) -> Any:
        gap = self.evaluator.gap(inputs, values)
        return gap if self.evaluator.op in ("gt", "ge") else -gap

    def gradient(self, values: Floats) -> Floats:
        if self.cut:
            return self.cut.gradient()
        width = len(self.param_indices)
        gradient = self._blocks(lambda inputs, n: self._gradient(inputs, values, n), float, width)
        gradient[~np.isfinite(gradient)] = 0.0
        if self.reached is not None:
            gradient[~self.reached] = 0.0
        return gradient

    def _gradient(self, inputs: list[Any], values: Floats, rows: int) -> Floats:
        left, right, gradient = self.evaluator.slopes(inputs, values, rows)
        sign = 1.0 if self.evaluator.op in ("gt", "ge") else -1.0
        return gradient * np.where(np.isfinite(left - right), sign, 0.0)[..., None]

    def sides(self, values: Floats) -> Floats:
        """Give both sides for each row, of shape (n, 2)."""
        sides = self.evaluator.sides
        return self._blocks(lambda own, _: np.stack(np.broadcast_arrays(*sides(own, values)), -1), float, 2)

    def take(self, rows: Positions | slice, size: int) -> Self:
        narrow = object.__new__(type(self))
        vars(narrow).update(vars(self), inputs=self._inputs(rows), size=size)
        narrow.cut = self.cut and self.cut.take(rows)
        narrow.reached = None if self.reached is None else self.reached[rows]
        narrow.settled = self.settled and (self.settled[0], self.settled[1][rows])
        return narrow

    def describe(self, values: Floats) -> str:
        sides = zip(self.texts, self.sides(values)[0], strict=True)
        return _sentence(self.evaluator.op, self.holds(values)[0], *sides)


@dataclass
class Score(Formula):
    """A `label=` body's result against one half. The margin is the score's logit."""

    squashed: Evaluator | None = None  # has the logit as its left side, if the score ends in a sigmoid

    def _margin(self, inputs: list[Any], values: Floats) -> Any:
        if self.squashed:
            return self.squashed.sides(inputs, values)[0]
        logits = logit(np.clip(self.evaluator.sides(inputs, values)[0], 0, 1))
        return np.clip(logits, -MAX_LOGIT, MAX_LOGIT)

    def _gradient(self, inputs: list[Any], values: Floats, rows: int) -> Floats:
        score, _, gradient = (self.squashed or self.evaluator).slopes(inputs, values, rows)
        if self.squashed:
            return gradient * np.isfinite(score)[..., None]
        # A score that sits on or past an end has no logit; its own slope still points the way back.
        return gradient / np.where((score <= 0) | (score >= 1), 0.25, score * (1 - score))[..., None]


def without_sigmoid(evaluator: Evaluator, inputs: list[Any]) -> Evaluator | None:
    """Rewrite a score that ends in a sigmoid to give its logit, which never saturates."""
    steps = list(evaluator.steps)

    def is_one(at: int) -> bool:
        entry = inputs[steps[at].detail] if steps[at].op == "input" else None
        return isinstance(entry, float) and entry == 1

    at = steps[-1].args[0]
    while _called(steps[at]) in _RESHAPING:
        at = steps[at].args[0]
    if _called(steps[at]) in ("sigmoid", "special_expit"):
        steps[at] = steps[at]._replace(op="float", detail=None)
    elif steps[at].op == "truediv" and is_one(steps[at].args[0]):  # 1 / (1 + exp(-z))
        total = steps[steps[at].args[1]]
        others = [steps[arg] for arg in total.args if not is_one(arg)]
        if total.op != "add" or [step.op for step in others] != ["exp"]:
            return None
        steps[at] = steps[at]._replace(op="neg", args=others[0].args)
    else:
        return None
    rewritten = copy.copy(evaluator)
    rewritten.steps = steps
    return rewritten


_RESHAPING = {"to_scalar", "getitem", "squeeze", "unsqueeze", "view", "reshape", "flatten", "float", "double"}


def _called(step: Any) -> str:
    return getattr(step.detail[0], "__name__", step.detail[0]) if step.op == "torch" else step.op


def near_ties(left: Any, right: Any, rounding: float) -> Mask:
    """Mark where two sides differ by no more than rounding, judged by their size and the typical gap."""
    with np.errstate(all="ignore"):
        gap = np.abs(left - right)
        finite = np.isfinite(gap)
        typical = gap.mean(where=finite) if finite.any() else 0.0
        return finite & (gap <= rounding * (np.abs(left) + np.abs(right) + typical))
