"""Proxies for numbers. Comparing one forks the run and gives a real boolean, so logic just works."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

from warm_snorkel.rules.expressions.expression import Expression, Kind, Vector
from warm_snorkel.rules.expressions.operations import COMPARISONS, MIRRORED, OPERATIONS, OPERATORS, ORDERINGS
from warm_snorkel.rules.expressions.printing import Site
from warm_snorkel.rules.frames.cells import EXACT_INTEGERS
from warm_snorkel.rules.proxies.base import (
    HANDLERS,
    NUMBER_RANK,
    Deferred,
    Proxy,
    Symbolic,
    apply,
    clip,
    example_of,
    is_proxy,
    undeferred,
)
from warm_snorkel.rules.proxies.paths import COUNTING, Run, calling_site

_MAX_INPUTS = 100_000
_EXAMPLES = (2.0, np.float32(2), np.float64(2), torch.tensor(2.0, dtype=torch.float64))  # by Kind
_BOOLEANS: tuple[Callable[[bool], Any], ...] = (bool, np.bool_, np.bool_, torch.tensor)
_KINDS: dict[type, Kind] = {
    float: Kind.PYTHON,
    bool: Kind.PYTHON,
    np.float64: Kind.NUMPY,
    np.float32: Kind.FLOAT32,
}
_PLAIN_KINDS: dict[type, Kind] = {**_KINDS, int: Kind.PYTHON, np.int64: Kind.NUMPY}
DIVISIONS = ("truediv", "floordiv", "mod")


class Scalar(Proxy):
    """What the proxies for one number have in common."""

    __slots__ = ()

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Make `isinstance` answer as it would for the real number."""
        example = self.example()
        if type(example) is int and type(self) is Number:
            return float  # what a whole parameter becomes once it moves
        return type(self) if isinstance(example, torch.Tensor) else type(example)

    def __round__(self, digits: int | None = None) -> Any:
        return apply("round", (self,) if digits is None else (self, digits), round)

    def __array_function__(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        """Take the NumPy functions that would make an array of objects, which has no NaN and no rounding."""
        if func in (np.round, np.around):
            return numpy_round(*args, **kwargs)
        if func is np.clip:
            return clip(*args, **kwargs)
        return getattr(func, "_implementation", func)(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        example = self.example()
        if name.startswith("__"):
            self.run.inexact |= name.startswith("__array")
            raise AttributeError(name)
        if isinstance(example, torch.Tensor) and hasattr(example, name):
            return HANDLERS["tensor attribute"](self, name)
        if type(ufunc := getattr(np, name, None)) is np.ufunc:  # how NumPy maps over an array of objects
            return lambda *others: (
                self if name == "conjugate" else self.__array_ufunc__(ufunc, "__call__", self, *others)
            )
        if name == "clip":
            return partial(clip, self)
        if name == "round" and hasattr(example, name):
            return partial(numpy_round, self)
        if name == "real":
            return self
        if name == "dtype" and type(self) is Number and hasattr(example, name):
            return np.dtype(object)  # `np.mean` casts its result to this
        if name in ("shape", "ndim", "size", "dtype") or not hasattr(example, name):
            return getattr(example, name)
        return self.refuse(f"it goes into code that cannot be followed, which needs its .{name}")


def numpy_round(a: Any, decimals: Any = 0, **_: Any) -> Any:
    """`np.round`, by NumPy's own steps, so that ties fall the same way."""
    scale = 10.0 ** abs(operator.index(decimals))
    if type(a) is not Number and isinstance(a, int | np.integer) and decimals >= 0:
        return np.positive(a)
    if decimals < 0:
        return np.rint(np.divide(a, scale)) * scale
    return np.rint(np.multiply(a, scale)) / scale if decimals else np.rint(a)


def _against(op: str) -> Any:
    return lambda number, value: number.against(op, value)


class Number(Scalar, Symbolic):
    """A number that depends on parameters."""

    __slots__ = ()
    rank = NUMBER_RANK
    __pandas_priority__ = 5_000  # so that a Series leaves its operators to us
    __lt__, __le__, __gt__, __ge__ = map(_against, ("gt", "ge", "lt", "le"))  # the value goes on the left

    def example(self) -> Any:
        return _EXAMPLES[self.expr.kind] if self.expr.sample is None else self.expr.sample

    def against(self, op: str, value: Any, site: Site | None = None) -> Any:
        """Decide `value op self`. Row-by-row tracing spends its time here, hence the short cut."""
        kind, expr = _PLAIN_KINDS.get(type(value)), self.expr
        if kind is None or not -EXACT_INTEGERS < value < EXACT_INTEGERS or expr.exotic:
            return apply(op, (value, self), None)
        graph = self.run.graph
        test = graph.get((op, kind, expr))
        if test is None:
            test = graph[op, kind, expr] = graph.combine(op, (graph.source("input", None, kind), expr))
        return _BOOLEANS[test.kind](self._decide(test, (value, *self.inputs), site))

    def _decide(self, test: Expression, inputs: tuple[Any, ...], site: Site | None = None) -> bool:
        if not test.param_indices:
            self.refuse("a tensor of the row's values is compared")
        site, postponed = site or calling_site(), COUNTING.get()
        countable = test.args[0].op == "input" and not test.exotic and test.kind is not Kind.TORCH
        if postponed and countable and postponed.site == site:
            postponed.tests.append((self.run, test, inputs))
            return False
        return self.run.test(test, inputs, site)

    def compute(self, op: str, operands: tuple[Any, ...], func: Any) -> Any:
        if op == "round" and len(operands) == 2:
            if self.expr.kind is not Kind.PYTHON:
                return numpy_round(*operands)
            op, operands = "round_digits", (operands[0], operator.index(operands[1]))
        if op not in ORDERINGS and op not in OPERATIONS:
            return self._unordered(op, operands, func)
        run, exprs = self.run, []
        inputs: tuple[Any, ...] = ()
        for operand in operands:
            if issubclass(type(operand), Proxy):
                expr, more = operand.lifted(op)
            elif operand != operand and op not in ("fmin", "fmax"):  # no parameter changes what NaN does
                run.reached.add(self.expr)
                # A NumPy scalar leaves its operators to a tensor; the ufunc would convert the tensor.
                real = OPERATORS.get(op, func) if self.expr.kind is Kind.TORCH else func or OPERATORS[op]
                return real(*map(example_of, operands))
            else:
                expr, more = input_expression(run, operand, op, self.expr.exotic), (operand,)
            exprs.append(expr)
            inputs += more
        if op in ORDERINGS:
            if not exprs[1].param_indices:  # the row's side goes first
                split = exprs[0].width
                op, exprs, inputs = MIRRORED[op], exprs[::-1], inputs[split:] + inputs[:split]
            expr = run.graph.combine(op, tuple(exprs))
            return _BOOLEANS[expr.kind or (Kind.NUMPY if func else Kind.PYTHON)](self._decide(expr, inputs))
        kind = max([expr.kind for expr in exprs])
        if type(func) is np.ufunc:
            kind = kind or Kind.NUMPY
        elif func is not None and op not in ("min", "max"):
            kind = Kind.PYTHON
        if op in DIVISIONS and kind is Kind.PYTHON and type(operands[1]) is not Number:
            _check_divisor(operands[1])
        if len(inputs) > _MAX_INPUTS:
            self.refuse("it goes through too long a calculation")
        return Number(run, run.graph.combine(op, tuple(exprs), kind), inputs)

    def _unordered(self, op: str, operands: tuple[Any, ...], func: Any) -> Any:
        if self.run.keeps_nan and self.inputs:
            self.refuse("a missing value may be hidden in it")
        if op == "sign":
            return func(1.0 if self > 0 else -1.0 if self < 0 else 0.0)
        if op in ("isnan", "isinf", "isfinite"):
            if any(type(each) is Vector for each in self.inputs):
                self.refuse(f"what it selects from an array goes through {op}()")
            return func(self.example())
        if op in ("eq", "ne") and operands[0] is operands[1]:
            return _BOOLEANS[self.expr.kind](op == "eq")
        if op in ("eq", "ne"):
            self.refuse(f"it is compared with {COMPARISONS[op]}, which changes at one value only")
        return self.refuse(f"it goes through {op}(), which cannot be followed")


def _check_divisor(divisor: Any) -> None:
    if is_proxy(divisor):
        divisor.require_nonzero()
    elif divisor == 0:
        raise ZeroDivisionError("division by zero")


def kind_of(value: Any, op: str) -> tuple[Kind, bool]:
    """Say whose arithmetic a real number follows, and whether float64 would get `op` on it wrong."""
    if (kind := _KINDS.get(type(value))) is not None:
        return kind, False
    if isinstance(value, np.integer):
        wraps = value.dtype != np.int64 and op not in COMPARISONS
        return Kind.NUMPY, wraps or abs(int(value)) >= EXACT_INTEGERS
    if isinstance(value, np.generic):
        return Kind.NUMPY, not isinstance(value, np.bool_)
    return Kind.PYTHON, not isinstance(value, int | float) or abs(value) >= EXACT_INTEGERS


def input_expression(run: Run, value: Any, op: str, exotic: bool = False) -> Expression:
    kind, own = kind_of(value, op)
    return run.graph.source("input", None, kind, exotic=exotic or own)


def call_math(op: str, func: Callable[..., Any], *args: Any, **options: Any) -> Any:
    """Call a function that takes plain numbers, with proxies too."""
    if op in ("float", "trunc") and len(args) == 1 and issubclass(type(args[0]), Deferred):
        return args[0].converted(op)
    args = tuple(map(undeferred, args))
    if options or not any(map(is_proxy, args)):
        return func(*args, **options)
    args = tuple(arg.item() if is_proxy(arg) and arg.rank == Number.rank + 1 else arg for arg in args)
    if not any(type(arg) is Number for arg in args):
        return apply(op, args, func)
    if op == "log" and len(args) == 2:
        return call_math(op, func, args[0]) / call_math(op, func, args[1])
    if op == "hypot" and len(args) != 2:
        return sum(arg * arg for arg in args) ** 0.5
    return apply(op, args, func)
