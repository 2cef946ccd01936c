"""Reuse the results of costly library calls while a body runs at each point of its grid.

A spectrum depends on the row alone and a filter's design on the point alone, so each is computed once.
"""

from collections import OrderedDict
from collections.abc import Callable
from functools import wraps
from types import ModuleType
from typing import Any

import numpy as np

_PURE = ("scipy.signal", "scipy.fft", "scipy.stats._stats_py", "numpy.fft")
_MAX_BYTES = 64_000_000
_SCALARS = (int, float, str, bool, type(None))


class Memo:
    """The most recently used results, by the values of the arguments."""

    def __init__(self) -> None:
        self._results: OrderedDict[Any, tuple[Any, int]] = OrderedDict()
        self._bytes = 0

    @staticmethod
    def looks_into(module: ModuleType) -> bool:
        return module.__name__ in ("scipy", "scipy.stats", "numpy") or module.__name__.startswith(_PURE)

    def wrapped(self, function: Any) -> Any:
        """Give a pure library function with a memory; anything else as it is."""
        is_function = callable(function) and hasattr(function, "__name__") and not isinstance(function, type)
        if not is_function or not str(getattr(function, "__module__", "")).startswith(_PURE):
            return function
        return wraps(function)(lambda *args, **options: self._call(function, args, options))

    def _call(self, function: Callable[..., Any], args: tuple[Any, ...], options: dict[str, Any]) -> Any:
        sizes = [1_000]
        try:
            key = function, _key((args, tuple(options.items())), sizes)
        except TypeError:
            return function(*args, **options)
        if key in self._results:
            self._results.move_to_end(key)
            return _copied(self._results[key][0], [])
        result = function(*args, **options)
        try:
            self._results[key] = _copied(result, sizes), sum(sizes)
        except TypeError:
            return result
        self._bytes += sum(sizes)
        while self._bytes > _MAX_BYTES:
            self._bytes -= self._results.popitem(last=False)[1][1]
        return result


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
    if kind is tuple:
        return tuple([_copied(item, sizes) for item in value])
    if kind is dict:
        return {name: _copied(item, sizes) for name, item in value.items()}
    if kind in _SCALARS or issubclass(kind, np.number):
        return value
    raise TypeError
