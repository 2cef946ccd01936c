"""Copy a body and its helper functions, so that they call the versions in `swaps.py`.

The copy gets globals of its own; nothing that the user or another thread can see is patched.
"""

import builtins
import dis
import sysconfig
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cache, partial
from inspect import getattr_static
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from warm_snorkel.rules.proxies.base import is_proxy
from warm_snorkel.rules.proxies.memo import has_pure_functions, memoized, once_for_each_text
from warm_snorkel.rules.proxies.subscripts import with_subscripts
from warm_snorkel.rules.proxies.swaps import CONVERSIONS, SWAPS, SwappedModule, swapped_import

_LIBRARIES = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})
_SEES_THROUGH = ("random", "suppress", "is_float", "is_integer", "infer_dtype")
_HANDLER, _WITH = dis.opmap["PUSH_EXC_INFO"], dis.opmap["WITH_EXCEPT_START"]
_STORES = {dis.opmap[name] for name in ("STORE_ATTR", "STORE_SUBSCR")}
_CACHED: type = type(cache(abs))


class Rebound:
    """A body and its helper functions, rebound, and what their code shows.

    Attributes
    ----------
    needs_real_cells
        Whether a column's proxy could go wrong in silence, as under `except` or `type()`
    helper_results
        What helpers have given for texts. Clear it between rows.
    """

    def __init__(
        self, function: Callable[..., Any], resources: Any, subscripts: bool, remembers: bool
    ) -> None:
        self._subscripts, self._remembers = subscripts, remembers
        self._names: set[str] = set()  # that the code may look up on an object
        self.needs_real_cells = False
        self.helper_results: dict[Any, Any] = {}
        self._body = function
        # A body that stores a value may hand a parameter to a helper in that way.
        self._stores = type(function) is FunctionType and bool(_STORES & {*function.__code__.co_code[::2]})
        self._home = getattr(function, "__globals__", None)
        self._copies: dict[int, Any] = {}
        self._views: dict[int, Any] = {}
        is_object = type(getattr_static(type(function), "__call__", None)) is FunctionType
        self.function = self._swap(function.__call__ if is_object else function)  # type: ignore[operator]
        self.resources = self._swap_values(resources)

    def _swap(self, value: Any) -> Any:
        kind = type(value)
        if self._remembers and kind is ModuleType and has_pure_functions(value):
            return SwappedModule(value, self._swap)
        if id(value) in SWAPS:
            return SWAPS[id(value)]
        if kind is ModuleType and not (vars(value).get("__file__") or _LIBRARIES[0]).startswith(_LIBRARIES):
            return SwappedModule(value, self._swap)
        if kind is MethodType:
            return MethodType(self._swap(value.__func__), self._swap(value.__self__))
        if kind is partial:
            keywords = self._swap_values(value.keywords)
            return partial(self._swap(value.func), *map(self._swap, value.args), **keywords)
        if kind is _CACHED and self._is_users(value.__wrapped__):
            return _past_cache(value, self._swap(value.__wrapped__))
        if self._is_users(value):
            copy = self._copies.get(id(value)) or self._copy(value)
            is_remembered = not self._stores and value is not self._body
            return once_for_each_text(copy, self.helper_results) if is_remembered else copy
        return self._view(memoized(value) if self._remembers else value)

    def _swap_values(self, named: Mapping[str, Any]) -> dict[str, Any]:
        return {name: self._swap(value) for name, value in named.items()}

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
            methods = {name: getattr_static(kind, name, None) for name in self._names - vars(view).keys()}
            name = next((name for name, method in methods.items() if self._is_users(method)), None)
            if name is None:
                return view
            if view is value:
                view = self._views[id(value)] = object.__new__(kind)
                vars(view).update(vars(value))
            vars(view)[name] = MethodType(self._swap(methods[name]), view)

    def _copy(self, function: FunctionType) -> FunctionType:
        codes = list(nested_codes(function.__code__))
        names = {name for code in codes for name in code.co_names}
        self._names |= names | {text for code in codes for text in code.co_consts if type(text) is str}
        self.needs_real_cells |= any(map(_catches, codes)) or not names.isdisjoint(_SEES_THROUGH)
        self.needs_real_cells |= "type" in names and _is_called("type", codes)
        scope = dict(function.__globals__)
        scope["__builtins__"] = {**vars(builtins), "__import__": swapped_import}
        old_cells = function.__closure__ or ()
        cells = tuple(CellType() for _ in old_cells)
        code = function.__code__
        code = with_subscripts(code, code.co_filename) if self._subscripts else code
        copy = self._copies[id(function)] = FunctionType(code, scope, function.__name__, None, cells)
        copy.__dict__ = function.__dict__
        copy.__defaults__ = tuple(map(self._swap, function.__defaults__ or ()))
        copy.__kwdefaults__ = self._swap_values(function.__kwdefaults__ or {})
        for name in names:
            if name in scope:
                scope[name] = self._swap(scope[name])
            elif name in ("min", "max", "sum", "len", "any", "all"):
                scope[name] = self._swap(getattr(builtins, name))
            elif name in CONVERSIONS and "type" not in names and _is_called(name, codes):
                scope[name] = CONVERSIONS[name]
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


def nested_codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_codes(constant)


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
