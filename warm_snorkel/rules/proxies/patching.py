"""Copy a body so that `math.exp`, `min`, `float` and their like accept proxies.

The copy gets globals of its own; nothing that the user or another thread can see is patched.
"""

import builtins
import datetime
import dis
import math
import sys
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial, reduce
from inspect import getattr_static
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import integrate

from warm_snorkel.rules.graph.operations import OPERATIONS
from warm_snorkel.rules.proxies.array import Array, on_arrays
from warm_snorkel.rules.proxies.base import apply, is_proxy
from warm_snorkel.rules.proxies.count import counting_sum
from warm_snorkel.rules.proxies.duration import make_duration
from warm_snorkel.rules.proxies.memo import Memo
from warm_snorkel.rules.proxies.scalar import Number, math_proxy
from warm_snorkel.rules.proxies.subscripts import SelectedRows, with_subscripts
from warm_snorkel.rules.proxies.tensor import make_tensor

_LIBRARIES = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})
_SEES_THROUGH = ("random", "suppress", "is_float", "is_integer", "infer_dtype")
_HANDLER, _WITH = dis.opmap["PUSH_EXC_INFO"], dis.opmap["WITH_EXCEPT_START"]
_CACHED: type = type(cache(abs))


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
    """Replace a class: calls go to `make`, and the rest to the real one."""

    class Constructor(type):
        def __call__(cls, *args: Any, **options: Any) -> Any:
            return make(*args, **options)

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
    return bool(gap <= abs_tol or gap / (_SWAPS[id(max)](abs(a), abs(b)) + sys.float_info.min) <= rel_tol)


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


_NUMPY: list[Any] = [
    np.round,
    np.around,
    np.clip,
    *(op.on_arrays for op in OPERATIONS.values() if type(op.on_arrays) is np.ufunc),
]
_MATH = {name: name for name in (*OPERATIONS, "isnan", "isinf", "isfinite") if hasattr(math, name)}
_SWAPS: dict[int, Any] = {
    id(real): swap
    for real, swap in [
        *((getattr(math, name), math_proxy(op, getattr(math, name))) for name, op in _MATH.items()),
        *((real, _CellByCell(real)) for real in _NUMPY),
        (math.fabs, math_proxy("abs", math.fabs)),
        (math.fsum, _total),
        (math.isclose, _is_close),
        (sum, on_arrays(counting_sum, "sum")),
        (len, _length),
        (any, on_arrays(any, "any")),
        (all, on_arrays(all, "all")),
        (integrate.trapezoid, on_arrays(integrate.trapezoid, "trapezoid")),
        *(
            (real, _constructor(real, partial(make_duration, real)))
            for real in (datetime.timedelta, pd.Timedelta)
        ),
        (pd.to_timedelta, partial(make_duration, pd.to_timedelta)),
        (torch.Tensor, _constructor(torch.Tensor, partial(make_tensor, torch.Tensor))),
        (torch.FloatTensor, _constructor(torch.FloatTensor, partial(make_tensor, torch.FloatTensor))),
        (min, on_arrays(_extreme(min), "min")),
        (max, on_arrays(_extreme(max), "max")),
        (pd.isna, _missing_test(pd.isna, True)),
        (pd.notna, _missing_test(pd.notna, False)),
        *((make, partial(make_tensor, make)) for make in (torch.tensor, torch.as_tensor, torch.from_numpy)),
    ]
}
_CONVERSIONS = {
    real.__name__: _constructor(real, math_proxy(op, real)) for real, op in ((float, "float"), (int, "trunc"))
}


class _SwappedModule:
    def __init__(self, module: ModuleType, swap: Callable[[Any], Any]) -> None:
        self.__module = module
        self.__swap = swap

    def __getattr__(self, name: str) -> Any:
        setattr(self, name, self.__swap(getattr(self.__module, name)))
        return vars(self)[name]


def _swapped(value: Any) -> Any:
    return _SWAPS.get(id(value), value)


_SWAPS.update(
    {id(module): _SwappedModule(module, _swapped) for module in (datetime, math, np, pd, torch, integrate)}
)


def _import(*args: Any, **options: Any) -> Any:
    return _swapped(builtins.__import__(*args, **options))


class Rebound:
    """A body and its helper functions, rebound, and what their code shows.

    Attributes
    ----------
    words
        Every name and string in the code
    needs_real_cells
        Whether a column's proxy could go wrong in silence, as under `except` or `type()`
    """

    def __init__(
        self, function: Callable[..., Any], resources: Any, subscripts: bool = False, memo: Memo | None = None
    ) -> None:
        self._subscripts, self._memo = subscripts, memo
        self.words: set[str] = set()
        self.needs_real_cells = False
        self._home = getattr(function, "__globals__", None)
        self._copies: dict[int, Any] = {}
        self._views: dict[int, Any] = {}
        is_object = type(getattr_static(type(function), "__call__", None)) is FunctionType
        self.function = self._swap(function.__call__ if is_object else function)  # type: ignore[operator]
        self.resources = {name: self._swap(value) for name, value in resources.items()}

    def _swap(self, value: Any) -> Any:
        kind = type(value)
        if self._memo and kind is ModuleType and self._memo.looks_into(value):
            return _SwappedModule(value, self._swap)
        if id(value) in _SWAPS:
            return _SWAPS[id(value)]
        if kind is ModuleType and not (vars(value).get("__file__") or _LIBRARIES[0]).startswith(_LIBRARIES):
            return _SwappedModule(value, self._swap)
        if kind is MethodType:
            return MethodType(self._swap(value.__func__), self._swap(value.__self__))
        if kind is partial:
            keywords = {name: self._swap(item) for name, item in value.keywords.items()}
            return partial(self._swap(value.func), *map(self._swap, value.args), **keywords)
        if kind is _CACHED and self._is_users(value.__wrapped__):
            return _past_cache(value, self._swap(value.__wrapped__))
        if self._is_users(value):
            return self._copies.get(id(value)) or self._copy(value)
        return self._view(self._memo.wrapped(value) if self._memo else value)

    def _is_users(self, function: Any) -> bool:
        return type(function) is FunctionType and (
            function.__globals__ is self._home or not function.__code__.co_filename.startswith(_LIBRARIES)
        )

    def _view(self, value: Any) -> Any:
        """Give an object of the user's as a shallow copy, whose attributes hide the methods that are used."""
        kind = type(value)
        if not _is_plain_class(kind):
            return value
        while True:
            view = self._views.get(id(value), value)
            methods = {name: getattr_static(kind, name, None) for name in self.words - vars(view).keys()}
            name = next((name for name, method in methods.items() if self._is_users(method)), None)
            if name is None:
                return view
            if view is value:
                view = self._views[id(value)] = object.__new__(kind)
                vars(view).update(vars(value))
            vars(view)[name] = MethodType(self._swap(methods[name]), view)

    def _copy(self, function: FunctionType) -> FunctionType:
        codes = list(_nested(function.__code__))
        names = {name for code in codes for name in code.co_names}
        self.words |= names | {word for code in codes for word in _strings(code.co_consts)}
        self.needs_real_cells |= any(map(_catches, codes)) or not names.isdisjoint(_SEES_THROUGH)
        self.needs_real_cells |= "type" in names and _is_called("type", codes)
        scope = dict(function.__globals__)
        scope["__builtins__"] = {**vars(builtins), "__import__": _import}
        old_cells = function.__closure__ or ()
        cells = tuple(CellType() for _ in old_cells)
        code = function.__code__
        code = with_subscripts(code, code.co_filename) if self._subscripts else code
        copy = self._copies[id(function)] = FunctionType(code, scope, function.__name__, None, cells)
        copy.__dict__ = function.__dict__
        copy.__defaults__ = tuple(map(self._swap, function.__defaults__ or ()))
        copy.__kwdefaults__ = {
            name: self._swap(item) for name, item in (function.__kwdefaults__ or {}).items()
        }
        for name in names:
            if name in scope:
                scope[name] = self._swap(scope[name])
            elif name in ("min", "max", "sum", "len", "any", "all"):
                scope[name] = self._swap(getattr(builtins, name))
            elif name in _CONVERSIONS and "type" not in names and _is_called(name, codes):
                scope[name] = _CONVERSIONS[name]
        for cell, old in zip(cells, old_cells, strict=True):
            with suppress(ValueError):  # an empty cell stays empty
                cell.cell_contents = self._swap(old.cell_contents)
        return copy


def _is_plain_class(kind: type) -> bool:
    """Whether all of an instance's state is in its `__dict__`, and dropping a copy of it does nothing."""
    has_dict = kind.__dictoffset__ != 0 and not getattr(kind, "__slots__", ())
    return has_dict and kind.__new__ is object.__new__ and not hasattr(kind, "__del__")


def _past_cache(cached: Any, uncached: Callable[..., Any]) -> Callable[..., Any]:
    """Keep a helper's cache for real arguments. A proxy cannot be a key."""

    def call(*args: Any, **options: Any) -> Any:
        return (uncached if any(map(is_proxy, (*args, *options.values()))) else cached)(*args, **options)

    return call


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _strings(constants: Any) -> Iterator[str]:
    for constant in constants:
        if isinstance(constant, str):
            yield constant
        elif isinstance(constant, tuple | frozenset):
            yield from _strings(constant)


def _catches(code: CodeType) -> bool:
    ops = code.co_code[::2]
    return any(op == _HANDLER and ops[at + 1] != _WITH for at, op in enumerate(ops))


def _is_called(name: str, codes: list[CodeType]) -> bool:
    """Tell `float(v)` from `dtype=float`: a global that is about to be called has its lowest bit set."""
    return any(
        step.opname == "LOAD_GLOBAL" and step.argval == name and (step.arg or 0) & 1
        for code in codes
        for step in dis.get_instructions(code)
    )
