"""Reuse the results of costly library calls while a body runs at each point of its grid.

A spectrum depends on the row alone and a filter's design on the point alone, so each is computed once.
Likewise, a helper that takes a text runs once for all the branches of a row.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from warm_snorkel.rules.proxies.base import is_proxy

_PURE = ("scipy.signal", "scipy.fft", "scipy.stats._stats_py", "numpy.fft")
_MAX_BYTES = 16_000_000  # for each function
_SCALARS = (int, float, str, bool, type(None))


def has_pure_functions(module: ModuleType) -> bool:
    return module.__name__ in ("scipy", "scipy.stats", "numpy") or module.__name__.startswith(_PURE)


def memoized(function: Any) -> Any:
    """Give a pure library function with a memory; anything else as it is."""
    is_function = callable(function) and hasattr(function, "__name__") and not isinstance(function, type)
    is_pure = is_function and str(getattr(function, "__module__", "")).startswith(_PURE)
    return _with_memory(function) if is_pure else function


def _with_memory(function: Callable[..., Any]) -> Callable[..., Any]:
    results: dict[Any, Any] = {}
    held = 0

    @wraps(function)
    def call(*args: Any, **options: Any) -> Any:
        nonlocal results, held
        sizes = [1_000]
        try:
            key = _key((args, tuple(options.items())), sizes)
        except TypeError:
            return function(*args, **options)
        if key in results:
            return _copied(results[key], [])
        result = function(*args, **options)
        if held > _MAX_BYTES:
            results, held = {}, 0
        with suppress(TypeError):
            results[key] = _copied(result, sizes)
            held += sum(sizes)
        return result

    return call


def once_for_each_text(function: FunctionType, results: dict[Any, Any]) -> Callable[..., Any]:
    """Keep what a user's helper gives for a text, since it may ask a model and each branch asks again."""
    own = int(function.__code__.co_varnames[:1] == ("self",))
    if function.__code__.co_argcount - len(function.__defaults__ or ()) != own + 1:
        return function  # such as a search for a keyword, which is quicker than a look-up

    @wraps(function)
    def call(*args: Any, **options: Any) -> Any:
        is_text = len(args) == own + 1 and type(args[own]) is str and not options
        if not is_text or (own and any(map(is_proxy, getattr(args[0], "__dict__", {}).values()))):
            return function(*args, **options)
        key = (function, id(args[0]) if own else None, args[own])
        if key in results:
            return _copied(results[key], [])
        result = function(*args)
        if result is not None:  # or it was called for its effect
            with suppress(TypeError):
                results[key] = _copied(result, [])
        return result

    return call


def _key(value: Any, sizes: list[int]) -> Any:
    kind = type(value)
    if kind in _SCALARS or issubclass(kind, np.number):
        return kind, value
    if kind is tuple or kind is list:
        sizes.append(100 * len(value))
        return kind, *[_key(item, sizes) for item in value]
    if kind is not np.ndarray or value.dtype.hasobject:
        raise TypeError
    sizes.append(value.nbytes)
    return value.dtype, value.shape, value.tobytes()


def _copied(value: Any, sizes: list[int]) -> Any:
    """Copy a result, since a body may change it in place."""
    kind = type(value)
    if kind is np.ndarray:
        sizes.append(value.nbytes)
        return value.copy()
    if kind is tuple or kind is list:
        return kind([_copied(item, sizes) for item in value])
    if kind is dict:
        return {name: _copied(item, sizes) for name, item in value.items()}
    if kind in _SCALARS or issubclass(kind, np.number):
        return value
    raise TypeError
