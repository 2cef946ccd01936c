"""Stand-ins for numbers. Comparing one forks the run and gives a real boolean, so logic just works."""

import numbers
import operator
from bisect import bisect_left
from collections.abc import Callable
from datetime import timedelta
from decimal import Decimal
from functools import partial
from typing import Any, NoReturn

import numpy as np
import pandas as pd
import torch

from warm_snorkel.rules.frames.cells import EXACT_INTEGERS
from warm_snorkel.rules.graph.expression import Form, Kind
from warm_snorkel.rules.graph.operations import (
    ARITHMETIC,
    COMPARISONS,
    MIRRORED,
    OPERATIONS,
    OPERATORS,
    ORDERINGS,
    UFUNC_NAMES,
)
from warm_snorkel.rules.proxies.paths import COUNTING, Run, calling_site, counting
from warm_snorkel.rules.proxies.tally import Tally
from warm_snorkel.utils.times import Temporal

Lifted = tuple[Form, tuple[Any, ...]]  # a form, and what fills its leaves

STAND_IN = "stand-in"  # in every class name, so that an error shows when one is its cause
_MAX_LEAVES = 100_000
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


class StandIn:
    """Takes the place of a number or tensor. Of two operands, the one of higher rank does the work."""

    __slots__ = ("run",)
    run: Run
    rank = 0

    def __init_subclass__(cls) -> None:
        cls.__name__ = cls.__qualname__ = f"{cls.__name__} {STAND_IN}"

    def example(self) -> Any:
        """Give a real value of the type that this stands for."""
        raise NotImplementedError

    def refuse(self, why: str) -> NoReturn:
        raise NotImplementedError

    def lifted(self, op: str) -> Lifted:
        """Express this as a form, for use in the operation `op`."""
        raise NotImplementedError

    def compute(self, op: str, operands: tuple[Any, ...], func: Any) -> Any:
        """Apply `op`; `func` is the function that the body called for it, or None for an operator."""
        raise NotImplementedError

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or options or ufunc.nout != 1 or ufunc.signature:
            self.refuse(f"it goes through numpy.{ufunc.__name__}, which cannot be followed")
        if type(inputs[0]) is np.ndarray and not inputs[0].ndim:  # how a NumPy scalar's operators arrive
            inputs = (inputs[0][()], *inputs[1:])
        if ufunc.__name__ == "clip":
            return clip(*inputs)
        return apply(UFUNC_NAMES.get(ufunc, ufunc.__name__), inputs, ufunc)

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return _tensors().torch_call(func, args, kwargs or {})

    def __pos__(self) -> "StandIn":
        return self

    def __copy__(self) -> "StandIn":
        return self

    def __deepcopy__(self, memo: Any) -> "StandIn":
        return self


def _tensors() -> Any:
    from warm_snorkel.rules.proxies import tensor as tensors

    return tensors


def _define_operators() -> None:
    def forward(op: str) -> Any:
        return lambda *operands: apply(op, operands, None)

    def reflected(op: str) -> Any:
        return lambda self, other: apply(op, (other, self), None)

    def refusing(why: str) -> Any:
        return lambda self, *_: self.refuse(why)

    for op in OPERATORS:
        setattr(StandIn, f"__{op}__", forward(op))
    for op in ARITHMETIC:
        setattr(StandIn, f"__r{op}__", reflected(op))
    for names, why in {
        "index": "it is used as a whole number, as in an index, a slice or range()",
        "float int complex": "it is passed to code that needs a plain number",
        "hash": "it is used as a key or looked up in a set",
        "str repr format": "it is turned into text",
        "reduce_ex": "it is pickled",
        "and rand or ror xor rxor invert lshift rlshift rshift rrshift": "its bits are used",
        "divmod rdivmod": "it goes through divmod()",
    }.items():
        for name in names.split():
            setattr(StandIn, f"__{name}__", refusing(why))


_define_operators()


def apply(op: str, operands: tuple[Any, ...], func: Any) -> Any:
    """Apply an operation to operands of which at least one is a stand-in."""
    leader, ordinary = None, True
    for operand in operands:
        kind = type(operand)
        if kind is float or kind is int or kind is np.float64:
            continue
        if not issubclass(kind, StandIn):
            ordinary = False
        elif leader is None or operand.rank > leader.rank:
            leader = operand
    assert leader is not None
    if not ordinary and any(type(operand) is Tally for operand in operands):
        return apply(op, tuple(item.value() if type(item) is Tally else item for item in operands), func)
    if not ordinary and any(issubclass(type(operand), Temporal) for operand in operands):
        return apply(op, tuple(i.as_pandas() if issubclass(type(i), Temporal) else i for i in operands), func)
    if ordinary or leader.rank > Number.rank:
        return leader.compute(op, operands, func)
    real = func or OPERATORS[op]
    for other in operands:
        if isinstance(other, Decimal) and op in ARITHMETIC and type(leader) is Number:
            leader.refuse(
                "a Decimal cannot be combined with its refined value, a float; use float() on the cell"
            )
        if is_stand_in(other) or isinstance(other, numbers.Real | np.bool_ | Decimal):
            continue
        if isinstance(other, torch.Tensor):
            return _tensors().torch_operation(op, operands)
        if isinstance(other, np.ndarray) or (isinstance(other, list | tuple) and type(func) is np.ufunc):
            with counting(None):
                return _elementwise(op, operands, func)
        if isinstance(other, timedelta) and op == "mul" and type(leader) is Number:
            from warm_snorkel.rules.proxies.duration import Span  # built on this module

            return Span(leader, other)
        if isinstance(other, pd.Series) and func is None:
            return NotImplemented
        if other is None or other is pd.NA or other is pd.NaT or (type(other) is str and op in COMPARISONS):
            if type(leader) is Number and op not in ("eq", "ne"):
                leader.run.reached.add(leader.form)
            return real(*(item.example() if is_stand_in(item) else item for item in operands))
        leader.refuse(f"it is combined with a {type(other).__name__}, not a number")
    return leader.compute(op, operands, func)


def is_stand_in(value: Any) -> bool:
    return issubclass(type(value), StandIn)


def _elementwise(op: str, operands: tuple[Any, ...], func: Any) -> Any:
    if op in ORDERINGS and (outcomes := _by_bisection(op, *operands)) is not None:
        return outcomes
    cells = np.broadcast(*(np.asarray(operand) for operand in operands))
    result = np.empty(cells.shape, dtype=object)
    for at, items in zip(np.ndindex(cells.shape), cells, strict=True):
        result[at] = (
            apply(op, items, func) if any(map(is_stand_in, items)) else (func or OPERATORS[op])(*items)
        )
    return result[()] if any(map(is_stand_in, result.flat)) else np.array(result.tolist())[()]


def _by_bisection(op: str, left: Any, right: Any) -> np.ndarray | None:
    """Compare a numeric array with one threshold by finding where the threshold falls among its values."""
    if type(left) is Number:
        op, left, right = MIRRORED[op], right, left
    if type(right) is not Number or type(left) is not np.ndarray or left.dtype.kind not in "iuf":
        return None
    distinct = np.unique(left[left == left])
    if op in ("lt", "le"):
        distinct = distinct[::-1]
    first = bisect_left(distinct, True, key=lambda value: bool(right.against(op, value)))
    return (
        OPERATORS[op[0] + "e"](left, distinct[first]) if first < len(distinct) else np.zeros(left.shape, bool)
    )


class Scalar(StandIn):
    """What the stand-ins for one number have in common."""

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
            return clip(*args, **{name.removeprefix("a_"): value for name, value in kwargs.items()})
        return getattr(func, "_implementation", func)(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        example = self.example()
        if name.startswith("__"):
            self.run.inexact |= name.startswith("__array")
            raise AttributeError(name)
        if isinstance(example, torch.Tensor) and hasattr(example, name):
            return _tensors().tensor_attribute(self, name)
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
        return self.refuse(f"its .{name} is used")


def clip(a: Any, min: Any = None, max: Any = None, **_: Any) -> Any:
    """`np.clip`, with its argument names."""
    a = a if min is None else np.maximum(a, min)
    return a if max is None else np.minimum(a, max)


def numpy_round(a: Any, decimals: Any = 0, **_: Any) -> Any:
    """`np.round`, by NumPy's own steps, so that ties fall the same way."""
    scale = 10.0 ** abs(operator.index(decimals))
    if type(a) is not Number and isinstance(a, int | np.integer) and decimals >= 0:
        return np.positive(a)
    if decimals < 0:
        return np.rint(np.divide(a, scale)) * scale
    return np.rint(np.multiply(a, scale)) / scale if decimals else np.rint(a)


class Number(Scalar):
    """A number that depends on parameters."""

    __slots__ = ("form", "leaves")
    rank = 1

    def __init__(self, run: Run, form: Form, leaves: tuple[Any, ...] = ()) -> None:
        self.run = run
        self.form = form
        self.leaves = leaves

    def example(self) -> Any:
        return _EXAMPLES[self.form.kind] if self.form.sample is None else self.form.sample

    def refuse(self, why: str) -> NoReturn:
        self.run.refuse(why, param_indices=self.form.param_indices)

    def lifted(self, op: str) -> Lifted:
        return self.form, self.leaves

    def __bool__(self) -> bool:
        self.refuse("it is tested for being zero")

    def __lt__(self, other: Any) -> Any:
        return self.against("gt", other)

    def __le__(self, other: Any) -> Any:
        return self.against("ge", other)

    def __gt__(self, other: Any) -> Any:
        return self.against("lt", other)

    def __ge__(self, other: Any) -> Any:
        return self.against("le", other)

    def against(self, op: str, value: Any) -> Any:
        """Decide `value op self`. Row-by-row tracing spends its time here, hence the short cut."""
        kind, form = _PLAIN_KINDS.get(type(value)), self.form
        if kind is None or not -EXACT_INTEGERS < value < EXACT_INTEGERS or form.exotic:
            return apply(op, (value, self), None)
        forms = self.run.forms
        test = forms.get((op, kind, form))
        if test is None:
            test = forms[op, kind, form] = forms.combine(op, (forms.source("leaf", None, kind), form))
        return _BOOLEANS[test.kind](self._decide(test, (value, *self.leaves)))

    def _decide(self, test: Form, leaves: tuple[Any, ...]) -> bool:
        if not test.param_indices:
            self.refuse("a tensor of the row's values is compared")
        site, postponed = calling_site(), COUNTING.get()
        countable = test.args[0].op == "leaf" and not test.exotic and test.kind is not Kind.TORCH
        if postponed and countable and postponed.site == site:
            postponed.tests.append((self.run, test, leaves))
            return False
        return self.run.test(test, leaves, site)

    def compute(self, op: str, operands: tuple[Any, ...], func: Any) -> Any:
        if op == "round" and len(operands) == 2:
            if self.form.kind is not Kind.PYTHON:
                return numpy_round(*operands)
            op, operands = "round_digits", (operands[0], operator.index(operands[1]))
        if op not in ORDERINGS and op not in OPERATIONS:
            return self._unordered(op, operands, func)
        run, forms = self.run, []
        leaves: tuple[Any, ...] = ()
        for operand in operands:
            if issubclass(type(operand), StandIn):
                form, more = operand.lifted(op)
            elif operand != operand and op not in ("fmin", "fmax"):  # no parameter changes what NaN does
                run.reached.add(self.form)
                # A NumPy scalar leaves its operators to a tensor; the ufunc would convert the tensor.
                real = OPERATORS.get(op, func) if self.form.kind is Kind.TORCH else func or OPERATORS[op]
                return real(*(i.example() if is_stand_in(i) else i for i in operands))
            else:
                form, more = leaf_form(run, operand, op, self.form.exotic), (operand,)
            forms.append(form)
            leaves += more
        if op in ORDERINGS:
            if not forms[1].param_indices:  # the row's side goes first
                split = forms[0].width
                op, forms, leaves = MIRRORED[op], forms[::-1], leaves[split:] + leaves[:split]
            form = run.forms.combine(op, tuple(forms))
            return _BOOLEANS[form.kind or (Kind.NUMPY if func else 0)](self._decide(form, leaves))
        kind = max([form.kind for form in forms])
        if type(func) is np.ufunc:
            kind = kind or Kind.NUMPY
        elif func is not None and op not in ("min", "max"):
            kind = Kind.PYTHON
        if op in DIVISIONS and kind is Kind.PYTHON and type(operands[1]) is not Number:
            _check_divisor(operands[1])
        if len(leaves) > _MAX_LEAVES:
            self.refuse("it goes through too long a calculation")
        return Number(run, run.forms.combine(op, tuple(forms), kind), leaves)

    def _unordered(self, op: str, operands: tuple[Any, ...], func: Any) -> Any:
        if self.run.lumps_gaps and self.leaves:
            self.refuse("a gap may be hidden in it")
        if op == "sign":
            return func(1.0 if self > 0 else -1.0 if self < 0 else 0.0)
        if op in ("isnan", "isinf", "isfinite"):
            return func(self.example())
        if op in ("eq", "ne") and operands[0] is operands[1]:
            return _BOOLEANS[self.form.kind](op == "eq")
        if op in ("eq", "ne"):
            self.refuse(f"it is compared with {COMPARISONS[op]}, which changes at one value only")
        return self.refuse(f"it goes through {op}(), which cannot be followed")


def _check_divisor(divisor: Any) -> None:
    if is_stand_in(divisor):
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


def leaf_form(run: Run, value: Any, op: str, exotic: bool = False) -> Form:
    kind, own = kind_of(value, op)
    return run.forms.source("leaf", None, kind, exotic=exotic or own)


def math_stand_in(op: str, func: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a function that takes plain numbers, so that it takes stand-ins too."""
    return partial(_call_math, op, func)


def _call_math(op: str, func: Callable[..., Any], *args: Any, **options: Any) -> Any:
    if options or not any(map(is_stand_in, args)):
        return func(*args, **options)
    args = tuple(arg.item() if is_stand_in(arg) and arg.rank == Number.rank + 1 else arg for arg in args)
    if not any(type(arg) is Number for arg in args):
        return apply(op, args, func)
    if op == "log" and len(args) == 2:
        return _call_math(op, func, args[0]) / _call_math(op, func, args[1])
    if op == "hypot" and len(args) != 2:
        return sum(arg * arg for arg in args) ** 0.5
    return apply(op, args, func)
