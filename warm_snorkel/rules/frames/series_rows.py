"""Rows as the Series that Snorkel would pass, which note what a rule reads from them."""

import inspect
import pickle
import sys
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd

from warm_snorkel.rules.frames.cells import SERIES_NAMES

_KNOW_SERIES = ("pandas", "numpy", "scipy", "sklearn", "torch")  # they mean the attribute
_unpickled_index = lru_cache(maxsize=8)(pickle.loads)  # its views share one look-up table


@dataclass
class Reading:
    """What has been read from the rows of a frame with these columns."""

    columns: pd.Index
    keys: set[Any] = field(default_factory=set)
    # Each `x.size` beside a column `size`, and where the code has it. pandas gives the row's length.
    mistaken: set[tuple[str, str]] = field(default_factory=set)

    @cached_property
    def pickled_columns(self) -> bytes:
        return pickle.dumps(self.columns)


_READING: ContextVar[Reading] = ContextVar("reading")  # a preprocessor's copy of a row reports here too


def each_series(df: pd.DataFrame, visit: Callable[[pd.Series], None], reading: Reading) -> None:
    """Visit each row of a frame that has some. A body may edit its row, so pass a copy."""
    token = _READING.set(reading)
    try:
        if df.shape[1]:
            kind = type(watched(df.iloc[0]))
            df.apply(lambda row: visit(_become(row, kind)), axis=1)
        else:
            for _, row in df.iterrows():
                visit(row)
    finally:
        _READING.reset(token)


class _Watched(pd.Series):
    _made_from: tuple[type, frozenset[str]]

    def __getitem__(self, key: Any) -> Any:
        _note(key)
        return super().__getitem__(key)

    def xs(self, key: Any, *args: Any, **options: Any) -> Any:  # type: ignore[misc]
        _note(key)  # `loc` ends up here
        return super().xs(key, *args, **options)

    def __reduce_ex__(self, protocol: Any) -> Any:
        """Speed up the round trip that starts every Snorkel preprocessor, most of which is the index's."""
        own: Any = super()  # past the guards
        (plain, shadowed), reading = self._made_from, _READING.get(None)
        is_plain = plain is pd.Series and isinstance(own.dtype, np.dtype) and not own.attrs
        if is_plain and reading and own.index.is_(reading.columns):
            return _rebuilt_row, (own.to_numpy().copy(), reading.pickled_columns, own.name, shadowed)
        return _blank_row, self._made_from, self.__getstate__()


def _note(key: Any) -> None:
    if type(key) in (str, int, list) and (reading := _READING.get(None)):
        reading.keys.update(key if type(key) is list else (key,))


def watched(x: Any, source: Any = None) -> Any:
    """Have a Series report to the current `Reading`, unless it already does as a copy of `source`."""
    if isinstance(x, pd.Series) and not (type(x) is type(source) and len(x) == len(source)):
        plain = x._made_from[0] if isinstance(x, _Watched) else type(x)
        _become(x, _watched_class(plain, SERIES_NAMES.intersection(pd.Series.keys(x).tolist())))
    return x


def _become(row: Any, kind: type) -> Any:
    object.__setattr__(row, "__class__", kind)
    return row


@lru_cache(maxsize=32)
def _watched_class(plain: type, shadowed: frozenset[str]) -> Any:
    guards = {name: _guard(plain, name) for name in shadowed if not name.startswith("_")}
    return type(plain.__name__, (_Watched, plain), {**guards, "_made_from": (plain, shadowed)})


def _guard(plain: type, name: str) -> property:
    def get(row: Any) -> Any:
        inherited, caller, reading = super(_Watched, row), sys._getframe(1), _READING.get(None)
        if not reading or caller.f_globals.get("__name__", "").partition(".")[0] in _KNOW_SERIES:
            return getattr(inherited, name)
        use = name, f"{caller.f_code.co_filename}, line {caller.f_lineno}"
        reading.mistaken.add(use)
        value = getattr(inherited, name)

        def call(*args: Any, **options: Any) -> Any:
            reading.mistaken.discard(use)  # `x.count()` does mean the method
            return value(*args, **options)

        return call if inspect.ismethod(value) else value

    return property(get, getattr(inspect.getattr_static(plain, name), "__set__", None))


def _blank_row(plain: type, shadowed: frozenset[str]) -> pd.Series:
    return object.__new__(_watched_class(plain, shadowed))


def _rebuilt_row(values: np.ndarray, index: bytes, name: Any, shadowed: frozenset[str]) -> pd.Series:
    kind = _watched_class(pd.Series, shadowed)
    return kind(values, _unpickled_index(index).view(), values.dtype, name, copy=False)
