"""Versions of `math.exp`, `min`, `float` and their like that accept proxies."""

import builtins
import datetime
import math
import sys
from collections.abc import Callable
from functools import partial, reduce
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import integrate

from warm_snorkel.rules.expressions.operations import OPERATIONS
from warm_snorkel.rules.proxies.array import Array, on_arrays
from warm_snorkel.rules.proxies.base import apply, is_proxy
from warm_snorkel.rules.proxies.count import counting_sum
from warm_snorkel.rules.proxies.duration import make_duration
from warm_snorkel.rules.proxies.scalar import Number, call_math
from warm_snorkel.rules.proxies.subscripts import SelectedRows
from warm_snorkel.rules.proxies.tensor import make_tensor


def _extreme(real: Callable[..., Any]) -> Callable[..., Any]:
    """Keep `min` and `max` as arithmetic; left alone, they would fork on every pair."""

    def pair(a: Any, b: Any) -> Any:
        scalars = all(type(i) in (int, float, np.float64) or (is_proxy(i) and i.rank < 2) for i in (a, b))
        real_ones = [item for item in (a, b) if not is_proxy(item)]
        if not scalars or len(real_ones) == 2 or any(item != item for item in real_ones):
            return real(a, b)
        return apply(real.__name__, (a, b), real)

    def extreme(*args: Any, **options: Any) -> Any:
        if "key" in options or not args:
            return real(*args, **options)
        items = list(args[0]) if len(args) == 1 else args
        return reduce(pair, items) if any(map(is_proxy, items)) else real(items, **options)

    return extreme


def _constructor(real: type, make: Callable[..., Any]) -> type:
    """Replace a class: calls go to `make(real, ...)`, and the rest to the real one."""

    class Constructor(type):
        def __call__(cls, *args: Any, **options: Any) -> Any:
            return make(real, *args, **options)

        def __getattr__(cls, name: str) -> Any:
            return np.dtype(real) if name == "dtype" else getattr(real, name)

        def __instancecheck__(cls, value: Any) -> bool:
            return isinstance(value, real)

    return Constructor(real.__name__, (), {})


def _missing_test(real: Callable[[Any], Any], missing: bool) -> Callable[[Any], Any]:
    def test(value: Any) -> Any:
        return bool(np.isnan(value)) == missing if is_proxy(value) and value.rank < 2 else real(value)

    return test


def _length(value: Any) -> Any:
    return value.shape[0] if type(value) in (Array, SelectedRows) else len(value)


def _total(items: Any) -> Any:
    items = list(items)
    return sum(items) if any(type(item) is Number for item in items) else math.fsum(items)


def _is_close(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> bool:
    if not any(map(is_proxy, (a, b, rel_tol, abs_tol))):
        return math.isclose(a, b, rel_tol=rel_tol, abs_tol=abs_tol)
    if all(type(item) is not Number for item in (a, b)) and a == b:  # equal infinities have no gap
        return True
    gap = abs(a - b)
    return bool(gap <= abs_tol or gap / (SWAPS[id(max)](abs(a), abs(b)) + sys.float_info.min) <= rel_tol)


class _CellByCell:
    """A NumPy function that takes proxies one cell at a time: arrays of objects mishandle NaN."""

    def __init__(self, real: Callable[..., Any]) -> None:
        self._real = real

    def __call__(self, *args: Any, **options: Any) -> Any:
        arrays = (arg for arg in args if type(arg) is np.ndarray and arg.dtype == object)
        if "out" in options or not any(is_proxy(cell) for array in arrays for cell in array.flat):
            return self._real(*args, **options)
        with np.errstate(invalid="ignore"):
            return np.frompyfunc(partial(self._real, **options), len(args), 1)(*map(np.asarray, args))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)


_UFUNCS = [op.on_arrays for op in OPERATIONS.values() if type(op.on_arrays) is np.ufunc]
_NUMPY: list[Any] = [np.round, np.around, np.clip, *_UFUNCS]
_MATH = {op: getattr(math, op) for op in (*OPERATIONS, "isnan", "isinf", "isfinite") if hasattr(math, op)}
SWAPS: dict[int, Any] = {
    id(real): swap
    for real, swap in [
        *((real, partial(call_math, op, real)) for op, real in _MATH.items()),
        *((real, _CellByCell(real)) for real in _NUMPY),
        (math.fabs, partial(call_math, "abs", math.fabs)),
        (math.fsum, _total),
        (math.isclose, _is_close),
        (sum, on_arrays(counting_sum, "sum")),
        (len, _length),
        (any, on_arrays(any, "any")),
        (all, on_arrays(all, "all")),
        (integrate.trapezoid, on_arrays(integrate.trapezoid, "trapezoid")),
        (datetime.timedelta, _constructor(datetime.timedelta, make_duration)),
        (pd.Timedelta, _constructor(pd.Timedelta, make_duration)),
        (pd.to_timedelta, partial(make_duration, pd.to_timedelta)),
        (torch.Tensor, _constructor(torch.Tensor, make_tensor)),
        (torch.FloatTensor, _constructor(torch.FloatTensor, make_tensor)),
        (min, on_arrays(_extreme(min), "min")),
        (max, on_arrays(_extreme(max), "max")),
        (pd.isna, _missing_test(pd.isna, True)),
        (pd.notna, _missing_test(pd.notna, False)),
        *((make, partial(make_tensor, make)) for make in (torch.tensor, torch.as_tensor, torch.from_numpy)),
    ]
}
CONVERSIONS = {
    "float": _constructor(float, partial(call_math, "float")),
    "int": _constructor(int, partial(call_math, "trunc")),
}


class SwappedModule:
    def __init__(self, module: ModuleType, swap: Callable[[Any], Any]) -> None:
        self.__module = module
        self.__swap = swap

    def __getattr__(self, name: str) -> Any:
        setattr(self, name, self.__swap(getattr(self.__module, name)))
        return vars(self)[name]


def _swapped(value: Any) -> Any:
    return SWAPS.get(id(value), value)


SWAPS.update(
    {id(module): SwappedModule(module, _swapped) for module in (datetime, math, np, pd, torch, integrate)}
)


def swapped_import(*args: Any, **options: Any) -> Any:
    return _swapped(builtins.__import__(*args, **options))
