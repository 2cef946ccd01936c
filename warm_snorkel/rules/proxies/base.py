"""What every proxy does: each operator and ufunc goes to `apply`, which finds who can do the work."""

import numbers
from collections.abc import Callable
from decimal import Decimal
from functools import singledispatch
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from warm_snorkel.rules.expressions.expression import Expression
from warm_snorkel.rules.expressions.operations import ARITHMETIC, COMPARISONS, OPERATORS, UFUNC_NAMES
from warm_snorkel.rules.proxies.paths import Run
from warm_snorkel.utils.times import Temporal

Lifted = tuple[Expression, tuple[Any, ...]]  # an expression, and what fills its inputs

PROXY = "warm proxy"  # in every class name, so that an error shows when one is its cause
NUMBER_RANK = 1
HANDLERS: dict[str, Callable[..., Any]] = {}  # what `tensor.py` does for the proxies below it


class Deferred:
    """A real number that is worked out, by forking, only when it is needed."""

    __slots__ = ()

    def symbolic(self) -> Any:
        """Give a proxy for the number, or else the number."""
        raise NotImplementedError


class Proxy:
    """Takes the place of a number or tensor. Of two operands, the one of higher rank does the work."""

    __slots__ = ("run",)
    run: Run
    rank = 0

    def __init_subclass__(cls) -> None:
        cls.__name__ = cls.__qualname__ = f"{cls.__name__} {PROXY}"

    def example(self) -> Any:
        """Give a real value of the type that this stands for."""
        raise NotImplementedError

    def refuse(self, why: str) -> NoReturn:
        raise NotImplementedError

    def lifted(self, op: str) -> Lifted:
        """Express this as an expression, for use in the operation `op`."""
        raise NotImplementedError

    def compute(self, op: str, operands: tuple[Any, ...], func: Any) -> Any:
        """Apply `op`; `func` is the function that the body called for it, or None for an operator."""
        raise NotImplementedError

    def __array_ufunc__(self, ufunc: Any, method: str, *arguments: Any, **options: Any) -> Any:
        if method != "__call__" or options or ufunc.nout != 1 or ufunc.signature:
            self.refuse(f"it goes through numpy.{ufunc.__name__}, which cannot be followed")
        if type(arguments[0]) is np.ndarray and not arguments[0].ndim:  # a NumPy scalar's operator
            arguments = (arguments[0][()], *arguments[1:])
        if ufunc.__name__ == "clip":
            return clip(*arguments)
        return apply(UFUNC_NAMES.get(ufunc, ufunc.__name__), arguments, ufunc)

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return HANDLERS["torch call"](func, args, kwargs or {})

    def __pos__(self, *_: Any) -> "Proxy":
        return self

    __copy__ = __deepcopy__ = __pos__


class Symbolic(Proxy):
    """A proxy that is an expression over parameters, with the `inputs` that fill it."""

    __slots__ = ("expr", "inputs")

    def __init__(self, run: Run, expr: Expression, inputs: tuple[Any, ...] = ()) -> None:
        self.run = run
        self.expr = expr
        self.inputs = inputs

    def refuse(self, why: str) -> NoReturn:
        self.run.refuse(why, param_indices=self.expr.param_indices)

    def lifted(self, op: str) -> Lifted:
        return self.expr, self.inputs


def _define_operators() -> None:
    def forward(op: str) -> Any:
        return lambda *operands: apply(op, operands, None)

    def reflected(op: str) -> Any:
        return lambda self, other: apply(op, (other, self), None)

    def refusing(why: str) -> Any:
        return lambda self, *_: self.refuse(why)

    for op in OPERATORS:
        setattr(Proxy, f"__{op}__", forward(op))
    for op in ARITHMETIC:
        setattr(Proxy, f"__r{op}__", reflected(op))
    for names, why in {
        "index": "it is used as a whole number, as in an index, a slice or range()",
        "float int complex": "it is passed to code that needs a plain number",
        "bool": "it is tested for being zero",
        "hash": "it is used as a key or looked up in a set",
        "str repr format": "it is turned into text",
        "reduce_ex": "it is pickled",
        "and rand or ror xor rxor invert lshift rlshift rshift rrshift": "its bits are used",
        "divmod rdivmod": "it goes through divmod()",
    }.items():
        for name in names.split():
            setattr(Proxy, f"__{name}__", refusing(why))


_define_operators()


def apply(op: str, operands: tuple[Any, ...], func: Any) -> Any:
    """Apply an operation to operands of which at least one is a proxy."""
    leader, ordinary = None, True
    for operand in operands:
        kind = type(operand)
        if kind is float or kind is int or kind is np.float64:
            continue
        if not issubclass(kind, Proxy):
            ordinary = False
        elif leader is None or operand.rank > leader.rank:
            leader = operand
    assert leader is not None
    if not ordinary and any(issubclass(type(operand), Deferred | Temporal) for operand in operands):
        return apply(op, tuple(map(_resolved, operands)), func)
    if ordinary or leader.rank > NUMBER_RANK:
        return leader.compute(op, operands, func)
    for other in operands:
        if isinstance(other, Decimal) and op in ARITHMETIC and leader.rank == NUMBER_RANK:
            leader.refuse(
                "a Decimal cannot be combined with its refined value, a float; use float() on the cell"
            )
        is_number = is_proxy(other) or isinstance(other, numbers.Real | np.bool_ | Decimal)
        if not is_number or type(other) is np.timedelta64:
            return combine(other, leader, op, operands, func)
    return leader.compute(op, operands, func)


def _resolved(operand: Any) -> Any:
    return operand.as_pandas() if issubclass(type(operand), Temporal) else undeferred(operand)


def undeferred(value: Any) -> Any:
    return value.symbolic() if issubclass(type(value), Deferred) else value


def example_of(value: Any) -> Any:
    return value.example() if is_proxy(value) else value


@singledispatch
def combine(other: Any, leader: Any, op: str, operands: tuple[Any, ...], func: Any) -> Any:
    """Apply `op` to a number's proxy and `other`, which is no number. Each type registers its handler."""
    if isinstance(other, pd.DataFrame) and func is None:
        cells = apply(op, tuple(other.to_numpy() if item is other else item for item in operands), func)
        return pd.DataFrame(cells, other.index, other.columns)
    if other is None or other is pd.NA or other is pd.NaT or (type(other) is str and op in COMPARISONS):
        if leader.rank == NUMBER_RANK and op not in ("eq", "ne"):
            leader.run.reached.add(leader.expr)
        return (func or OPERATORS[op])(*map(example_of, operands))
    return leader.refuse(f"it is combined with a {type(other).__name__}, not a number")


def is_proxy(value: Any) -> bool:
    return issubclass(type(value), Proxy)


def clip(a: Any, min: Any = None, max: Any = None, **named: Any) -> Any:
    """`np.clip` and `Series.clip`, with all the names that they give to the bounds."""
    low = named.get("a_min", named.get("lower", min))
    high = named.get("a_max", named.get("upper", max))
    a = a if low is None else np.maximum(a, low)
    return a if high is None else np.minimum(a, high)
