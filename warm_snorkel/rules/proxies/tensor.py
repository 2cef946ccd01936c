"""A proxy for tensors, which records each torch call made on it."""

import operator
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch

from warm_snorkel.rules.expressions.expression import Kind
from warm_snorkel.rules.expressions.operations import COMPARISONS, OPERATIONS, OPERATORS
from warm_snorkel.rules.expressions.torch_eval import Nested, Operand, assemble, replay, to_scalar
from warm_snorkel.rules.proxies.base import HANDLERS, Lifted, Symbolic, apply, combine, example_of, is_proxy
from warm_snorkel.rules.proxies.paths import Run, counting
from warm_snorkel.rules.proxies.scalar import Number

_SYNONYMS = {
    "div": "truediv",
    "rdiv": "rtruediv",
    "divide": "truediv",
    "multiply": "mul",
    "subtract": "sub",
    "special_expit": "sigmoid",
    "greater": "gt",
    "less": "lt",
}
_ON_SCALARS = {*OPERATORS, *OPERATIONS} - {"min", "max", "float"}
# In other calls a number is a setting, such as dim=0; in these it may come from the row.
_TAKE_NUMBERS = {*_ON_SCALARS, "where", "assemble"}
_UNCHANGING = ("detach", "clone", "cpu", "contiguous")
_LARGE = 4_096


class Held:
    """A real tensor in an input. Equal tensors are the same input, on whichever run they were made."""

    __slots__ = ("key", "tensor")

    def __init__(self, tensor: torch.Tensor) -> None:
        self.tensor = tensor
        self.key = id(tensor) if tensor.numel() > _LARGE else tensor.numpy(force=True).tobytes()

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return type(other) is Held and self.key == other.key


class Tensor(Symbolic):
    """A tensor that depends on parameters, or on every row at once."""

    __slots__ = ()
    rank = 2

    def example(self) -> Any:
        return self.expr.sample

    def compute(self, op: str, operands: tuple[Any, ...], func: Any) -> Any:
        if op not in OPERATORS and op not in OPERATIONS:
            self.refuse(f"it goes through {op}(), which cannot be followed")
        return torch_operation(op, operands)

    def item(self) -> Number:
        indices = self.expr.param_indices
        if self.expr.op == "block" and len(indices) == 1 and self.example().dtype == torch.float32:
            expr = self.run.graph.source("parameter", min(indices), Kind.FLOAT32, indices)
        else:
            expr = _record(self.run, to_scalar, (self,), {}).expr
        return Number(self.run, self.run.graph.combine("float", (expr,), Kind.PYTHON), self.inputs)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        shape = tuple(self.example().shape)
        cells = np.empty(shape, dtype=object)
        for at in np.ndindex(shape):
            cells[at] = self[at].item()
        return cells

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return tensor_attribute(self, name)

    def __getitem__(self, index: Any) -> Any:
        if self.expr.op == "block":
            param_indices, shape, dtype = self.expr.detail
            indices = index if type(index) is tuple else (index,)
            if all(type(at) is int for at in indices):  # stays a block, off the slower torch path
                chosen = np.arange(param_indices.start, param_indices.stop).reshape(shape)[indices]
                first = int(chosen.flat[0])
                return parameter_tensor(self.run, range(first, first + chosen.size), chosen.shape, dtype)
        return _record(self.run, operator.getitem, (self, index), {})

    def __len__(self) -> int:
        return len(self.example())

    def __iter__(self) -> Iterator[Any]:
        return (self[at] for at in range(len(self)))

    def __matmul__(self, other: Any) -> Any:
        return _record(self.run, torch.matmul, (self, other), {})

    def __rmatmul__(self, other: Any) -> Any:
        return _record(self.run, torch.matmul, (other, self), {})

    def __setitem__(self, index: Any, value: Any) -> None:
        self.refuse("a tensor is changed in place")


def parameter_tensor(run: Run, param_indices: range, shape: tuple[int, ...], dtype: torch.dtype) -> Any:
    """Build the proxy for a tensor that holds these parameter indices."""
    if not shape and dtype == torch.float64:
        return Number(run, run.graph.source("parameter", param_indices[0], Kind.TORCH, param_indices))
    expr = run.graph.source("block", (param_indices, shape, dtype), Kind.TORCH, param_indices)
    if expr.sample is None:
        expr.sample = torch.zeros(shape, dtype=dtype)
    return Tensor(run, expr)


def tensor_attribute(owner: Any, name: str) -> Any:
    """Look up a tensor's method or attribute on a proxy."""
    real = getattr(owner.example(), name)
    if name == "data":
        return owner
    if name in _UNCHANGING:
        return lambda: owner
    if name == "item":
        return lambda: apply("float", (owner,), float)
    if name in ("numpy", "tolist"):
        return lambda: np.asarray(owner) if name == "numpy" else np.asarray(owner).tolist()
    if name.endswith("_"):
        owner.refuse(f"a tensor is changed in place by {name}()")
    if callable(real):
        return lambda *args, **kwargs: torch_call(name, (owner, *args), kwargs)
    return _record(owner.run, name, (owner,), {})


def proxies_in(items: Any) -> Iterator[Any]:
    for item in items:
        if is_proxy(item):
            yield item
        elif isinstance(item, list | tuple) or (isinstance(item, np.ndarray) and item.dtype == object):
            yield from proxies_in(item)


def torch_call(func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Handle a torch function or method that was given a proxy."""
    name = getattr(func, "__name__", str(func))
    if getattr(func, "__qualname__", "").startswith(("TensorBase.", "Tensor.")):
        func = name
    op = name.strip("_")
    op = _SYNONYMS.get(op, op)
    if op not in _ON_SCALARS and op[:1] == "r" and op[1:] in OPERATORS:
        op, args = op[1:], args[::-1]
    if op in ("argmax", "argmin") and type(args[0]) is Tensor:
        return _best(op, args[0], args[1:], kwargs)
    if op in _ON_SCALARS and not kwargs:
        return torch_operation(op, args)
    owner = next(proxies_in([args, list(kwargs.values())]))
    if name.endswith("_") and not name.endswith("__"):
        owner.refuse(f"a tensor is changed in place by {name}()")
    return _record(owner.run, func, args, {**kwargs, "inplace": False} if "inplace" in kwargs else kwargs)


def torch_operation(op: str, operands: tuple[Any, ...]) -> Any:
    """Do arithmetic or a comparison where a tensor is involved."""
    run = next(proxies_in(operands)).run
    if op in COMPARISONS:
        with counting(None):
            return _compare(op, operands)
    scalars = [_as_scalar(operand) for operand in operands]
    leader = next((scalar for scalar in scalars if type(scalar) is Number), None)
    if leader is None or any(scalar is None for scalar in scalars):
        return _record(run, OPERATIONS[op].on_tensors, operands, {}, numbers=True)
    result = leader.compute(op, tuple(scalars), None if op in OPERATORS else partial(_on_reals, op))
    if type(result) is not Number:
        return torch.as_tensor(result)
    return Number(run, run.graph.combine(result.expr.op, result.expr.args, Kind.TORCH), result.inputs)


def _on_reals(op: str, *numbers: Any) -> torch.Tensor:
    return OPERATIONS[op].on_tensors(*map(torch.as_tensor, numbers))


def _as_scalar(operand: Any) -> Any:
    """Give an operand that NumPy can handle in place of torch; None if it needs torch."""
    if type(operand) is Tensor or isinstance(operand, np.ndarray):
        return None
    if isinstance(operand, torch.Tensor):
        return None if operand.ndim else operand.item()
    return operand


def _compare(op: str, operands: tuple[Any, ...]) -> torch.Tensor:
    """Fork on each element, and give a real tensor of the outcomes."""
    left, right = (each if isinstance(each, torch.Tensor) else 1.0 for each in map(example_of, operands))
    single = torch.result_type(left, right) == torch.float32
    pairs = np.broadcast(
        *(np.asarray(item.numpy(force=True) if isinstance(item, torch.Tensor) else item) for item in operands)
    )
    outcomes = [bool(OPERATORS[op](*(map(_single, pair) if single else pair))) for pair in pairs]
    return torch.tensor(outcomes).reshape(pairs.shape)


def _single(number: Any) -> Any:
    """Have a number compared in float32, as torch does beside a float32 tensor."""
    if type(number) is Number:
        return _cast(number, Kind.FLOAT32)
    return apply("float", (number,), float) if is_proxy(number) else float(number)


def _cast(number: Number, kind: Kind) -> Number:
    return Number(number.run, number.run.graph.combine("float", (number.expr,), kind), number.inputs)


def _best(name: str, scores: Tensor, args: Any, kwargs: dict[str, Any]) -> torch.Tensor:
    """Fork for `argmax` or `argmin`, which pick a class."""
    shape = getattr(scores.example(), name)(*args, **kwargs).shape
    if shape.numel() != 1:
        scores.refuse(f"it goes through {name}() along one axis of many")
    cells = np.asarray(scores).ravel()
    best = 0
    for at in range(1, len(cells)):
        if cells[at] > cells[best] if name == "argmax" else cells[at] < cells[best]:
            best = at
    return torch.full(shape, best)


def make_tensor(real: Any, data: Any, *args: Any, **options: Any) -> Any:
    """Replace `torch.tensor` and its kin."""
    owner = next(proxies_in([data]), None)
    if owner is None:
        return real(data, *args, **options)
    if isinstance(data, np.ndarray):
        options.setdefault("dtype", torch.float64)
        data = data.tolist()
    dtype = options.get("dtype") or real(_examples(data), *args).dtype
    if type(data) is Number and dtype == torch.float64:
        return _cast(data, Kind.TORCH)
    return _record(owner.run, assemble, (data, dtype), {})


def _examples(data: Any) -> Any:
    if is_proxy(data):
        return data.example()
    return [_examples(item) for item in data] if isinstance(data, list | tuple) else data


def _record(run: Run, func: Any, args: Any, kwargs: dict[str, Any], numbers: bool = False) -> Any:
    """Note a call, and give a proxy for its result. The call itself runs once, to learn the shape."""
    numbers = numbers or getattr(func, "__name__", func) in _TAKE_NUMBERS
    arguments: list[Lifted] = []

    def mark(item: Any) -> Any:
        if is_proxy(item):
            arguments.append(item.lifted("torch"))
        elif isinstance(item, np.ndarray) and item.dtype == object:
            return mark(_record(run, assemble, (item.tolist(), torch.float64), {}))
        elif isinstance(item, torch.Tensor | np.ndarray):
            arguments.append(_held(run, torch.as_tensor(item)))
        elif isinstance(item, list | tuple):
            return Nested(list if isinstance(item, list) else tuple, tuple(map(mark, item)))
        elif isinstance(item, slice):
            return Nested(slice, tuple(map(mark, (item.start, item.stop, item.step))))
        elif numbers and isinstance(item, int | float | np.number | np.bool_):
            arguments.append((run.graph.source("input", None, Kind.PYTHON), (float(item),)))
        else:
            return item
        return Operand(len(arguments) - 1)

    call = (func, mark(args), tuple((name, mark(item)) for name, item in kwargs.items()))
    expr = run.graph.combine("torch", tuple(expr for expr, _ in arguments), Kind.TORCH, call)
    if expr.sample is None:
        samples = [arg.sample if arg.kind is Kind.TORCH else None for arg in expr.args]
        with torch.no_grad():
            expr.sample = replay(*call, [_ZERO if sample is None else sample for sample in samples])
    result = Tensor(run, expr, tuple(entry for _, inputs in arguments for entry in inputs))
    if isinstance(expr.sample, torch.Tensor):
        if expr.param_indices and not expr.sample.is_floating_point():
            result.refuse(f"it goes through {getattr(func, '__name__', func)}(), which has no slope")
        return result
    if isinstance(expr.sample, tuple | list) and all(isinstance(item, torch.Tensor) for item in expr.sample):
        return type(expr.sample)([_item(result, at) for at in range(len(expr.sample))])
    return expr.sample  # a shape or a dtype, which no row or parameter changes


def _item(sequence: Tensor, at: int) -> Tensor:
    call = (operator.getitem, Nested(tuple, (Operand(0), at)), ())
    expr = sequence.run.graph.combine("torch", (sequence.expr,), Kind.TORCH, call)
    expr.sample = sequence.expr.sample[at]
    return Tensor(sequence.run, expr, sequence.inputs)


def _held(run: Run, tensor: torch.Tensor) -> Lifted:
    expr = run.graph.source("input", (tensor.shape, tensor.dtype), Kind.TORCH)
    if expr.sample is None:
        expr.sample = torch.zeros(tensor.shape, dtype=tensor.dtype)
    return expr, (Held(tensor),)


_ZERO = torch.zeros((), dtype=torch.float64)
HANDLERS.update({"torch call": torch_call, "tensor attribute": tensor_attribute})
combine.register(torch.Tensor, lambda _, leader, op, operands, func: torch_operation(op, operands))
