"""Evaluate and differentiate a flattened comparison with NumPy."""

from functools import partial
from typing import Any, ClassVar

import numpy as np

from warm_snorkel.rules.expressions.expression import Step
from warm_snorkel.rules.expressions.operations import OPERATIONS, OPERATORS
from warm_snorkel.utils.arrays import Floats

BLOCK_CELLS = 2_000_000


class Evaluator:
    """The two sides of a comparison, which is the last step, as functions of the inputs and parameters."""

    rounding = 1e-11  # how far, relatively, the body's own order of operations may land from ours
    functions: ClassVar[dict[str, Any]] = {op: each.on_arrays for op, each in OPERATIONS.items()}

    def __init__(self, steps: list[Step], param_indices: tuple[int, ...]) -> None:
        self.steps = steps
        self.param_indices = param_indices
        self.op = steps[-1].op
        self.block_rows = max(256, BLOCK_CELLS // len(steps))
        self._columns = {param_index: at for at, param_index in enumerate(param_indices)}
        if any(step.single for step in steps):
            self.rounding = 1e-5

    def varied(self, values: Floats, param_index: int, value: Any) -> Any:
        """Give `values` with one replaced, by a number or by a column of candidates."""
        return {at: value if at == param_index else values[at] for at in self.param_indices}

    def forward(self, inputs: list[Any], values: Floats) -> list[Any]:
        """Give the value of every step but the last."""
        results: list[Any] = []
        for op, args, detail, single, _ in self.steps[:-1]:
            if op == "input":
                result = inputs[detail]
            elif op == "parameter":
                result = values[detail]
            elif single:
                result = self.functions[op](*[np.float32(results[at]) for at in args])
            else:
                result = self.functions[op](*[results[at] for at in args])
            results.append(np.float64(np.float32(result)) if single else result)
        return results

    def sides(self, inputs: list[Any], values: Floats) -> tuple[Any, Any]:
        results = self.forward(inputs, values)
        left, right = self.steps[-1].args
        return results[left], results[right]

    def gap(self, inputs: list[Any], values: Floats) -> Any:
        """Give how far the left side is above the right."""
        left, right = self.sides(inputs, values)
        return left - right

    def holds(self, inputs: list[Any], values: Floats) -> Any:
        left, right = self.sides(inputs, values)
        if self.steps[-1].single:
            left, right = np.float32(left), np.float32(right)
        return OPERATORS[self.op](left, right)

    def slopes(self, inputs: list[Any], values: Floats, rows: int) -> tuple[Any, Any, Floats]:
        """Give both sides, and the derivative of their gap, of shape (rows, parameter indices)."""
        results = self.forward(inputs, values)
        left, right = self.steps[-1].args
        gradient = np.zeros((rows, len(self.param_indices)))
        pulls: dict[int, Any] = {left: 1.0}
        pulls[right] = pulls.get(right, 0.0) - 1.0
        for at in reversed(range(len(results))):
            op, args, detail, _, varies = self.steps[at]
            if not varies or at not in pulls:
                continue
            pull = pulls.pop(at)
            if op == "parameter":
                gradient[:, self._columns[detail]] += pull
                continue
            arguments = [results[arg] for arg in args]
            for arg, slope in zip(args, OPERATIONS[op].slopes, strict=True):
                if self.steps[arg].varies:
                    share = pull * slope(results[at], *arguments)
                    pulls[arg] = pulls[arg] + share if arg in pulls else share
        return results[left], results[right], gradient


class ObjectEvaluator(Evaluator):
    """For numbers that float64 cannot hold. `holds` uses the body's own objects and operators."""

    def __init__(self, steps: list[Step], param_indices: tuple[int, ...], given: dict[int, Any]) -> None:
        super().__init__(steps, param_indices)
        self._given = given

    def forward(self, inputs: list[Any], values: Floats) -> list[Any]:
        return super().forward([np.asarray(entry, dtype=float)[()] for entry in inputs], values)

    def holds(self, inputs: list[Any], values: Floats) -> Any:
        results: list[Any] = []
        for op, args, detail, _, _ in self.steps:
            if op == "input":
                results.append(inputs[detail])
            elif op == "parameter":
                value, given = float(values[detail]), self._given[detail]
                results.append(given if float(given) == value else value)
            else:
                exactly = np.frompyfunc(partial(_exactly, op), len(args), 1)
                results.append(exactly(*(_objects(results[at]) for at in args)))
        return np.equal(results[-1], True).astype(bool)


def _objects(value: Any) -> np.ndarray:
    return value if isinstance(value, np.ndarray) else np.array([value], dtype=object)


def _exactly(op: str, *cells: Any) -> Any:
    try:
        if op in OPERATORS:
            return OPERATORS[op](*cells)
        return float(OPERATIONS[op].on_arrays(*map(float, cells)))
    except (ArithmeticError, TypeError):
        return np.nan
