"""Evaluate and differentiate a comparison that holds recorded torch calls, for all rows at once."""

import operator
from typing import Any, NamedTuple

import numpy as np
import torch

from warm_snorkel.rules.expressions.dtype_promotion import call_promoting
from warm_snorkel.rules.expressions.expression import Step
from warm_snorkel.rules.expressions.numpy_eval import Evaluator
from warm_snorkel.rules.expressions.operations import OPERATIONS
from warm_snorkel.utils.arrays import Floats


class Operand(NamedTuple):
    """Marks where a recorded call takes one of its arguments."""

    position: int


class Nested(NamedTuple):
    """A list, tuple or slice among a recorded call's arguments, made hashable."""

    container: type
    items: tuple[Any, ...]


def replay(func: Any, args: Nested, kwargs: tuple[tuple[str, Any], ...], arguments: list[Any]) -> Any:
    """Make a recorded call on these arguments. A string names a tensor method or attribute."""

    def fill(item: Any) -> Any:
        if type(item) is Operand:
            return arguments[item.position]
        if type(item) is Nested:
            items = [fill(inner) for inner in item.items]
            return slice(*items) if item.container is slice else item.container(items)
        return item

    if isinstance(func, str):
        member = getattr(torch.Tensor, func)
        func = member if callable(member) else operator.attrgetter(func)
    return call_promoting(func, fill(args), {name: fill(item) for name, item in kwargs})


def assemble(items: Any, dtype: torch.dtype) -> torch.Tensor:
    """Do what `torch.tensor` does with nested numbers, but keep their gradients."""
    if isinstance(items, list | tuple):
        return torch.stack([assemble(item, dtype) for item in items])
    return items.to(dtype)


def to_scalar(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.reshape(()).double()


class TorchEvaluator(Evaluator):
    """Runs the steps for one row under `vmap`."""

    def __init__(self, steps: list[Step], param_indices: tuple[int, ...]) -> None:
        super().__init__(steps, param_indices)
        self.rounding = 1e-5
        self.block_rows = max(16, min(16_384, 10_000_000 // max(1, len(param_indices))))
        self._index = np.array(param_indices, dtype=np.intp)

    def _row(self, own: torch.Tensor, *inputs: torch.Tensor) -> torch.Tensor:
        results: list[Any] = []
        for op, args, detail, single, _ in self.steps[:-1]:
            arguments = [results[at] for at in args]
            if op == "input":
                result = inputs[detail]
            elif op == "parameter":
                result = own[self._columns[detail]]
            elif op == "block":
                param_indices, shape, dtype = detail
                block = own.narrow(0, self._columns[param_indices[0]], len(param_indices))
                result = block.reshape(shape).to(dtype)
            elif op == "torch":
                func, positional, keywords, dtype = detail
                result = replay(func, positional, keywords, arguments)
                result = result if dtype is None else result.to(dtype)
            else:
                result = OPERATIONS[op].on_tensors(*arguments)
            results.append(result.float().double() if single else result)
        return torch.stack([to_scalar(results[at]) for at in self.steps[-1].args])

    def _over_rows(self, own: torch.Tensor, inputs: list[Any]) -> torch.Tensor:
        axes = [0 if own.ndim == 2 else None]
        axes += [0 if isinstance(entry, np.ndarray) else None for entry in inputs]
        tensors = [each if torch.is_tensor(each) else torch.tensor(np.asarray(each)) for each in inputs]
        return (torch.vmap(self._row, in_dims=tuple(axes)) if 0 in axes else self._row)(own, *tensors)

    def sides(self, inputs: list[Any], values: Floats) -> tuple[Any, Any]:
        with torch.no_grad():
            left, right = self._over_rows(torch.from_numpy(values[self._index]), inputs).numpy().T
        return left, right

    def slopes(self, inputs: list[Any], values: Floats, rows: int) -> tuple[Any, Any, Floats]:
        if not self.param_indices:
            return *self.sides(inputs, values), np.zeros((rows, 0))
        with torch.inference_mode(False), torch.enable_grad():
            # Each row gets its own copy of the parameters, so one backward pass gives every row's slopes.
            own = torch.from_numpy(values[self._index]).repeat(rows, 1).requires_grad_()
            left, right = self._over_rows(own, inputs).unbind(1)
            (gradient,) = torch.autograd.grad((left - right).sum(), own)
        return left.numpy(force=True), right.numpy(force=True), gradient.numpy()
