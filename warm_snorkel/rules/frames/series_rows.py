"""Rows as the Series that Snorkel would pass, which note what a rule reads from them."""

import inspect
import sys
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from warm_snorkel.rules.frames.cells import SERIES_NAMES

Layout = tuple[tuple[str, ...], str, Any]  # a row's index: its names, dtype and own name

_KNOW_SERIES = ("pandas", "numpy", "scipy", "sklearn", "torch")  # they mean the attribute


@dataclass
class Reading:
    """What has been read from the rows."""

    keys: set[Any] = field(default_factory=set)
    # Each `x.size` beside a column `size`, and where the code has it. pandas gives the row's length.
    mistaken: set[tuple[str, str]] = field(default_factory=set)


_READING: ContextVar[Reading] = ContextVar("reading")  # a preprocessor's copy of a row reports here too


def each_series(df: pd.DataFrame, visit: Callable[[pd.Series], None], reading: Reading) -> None:
    """Visit each row of a frame that has some. A body may edit its row, so pass a copy."""
    token = _READING.set(reading)
    try:
        if df.shape[1]:
            layout, kind = _layout(df), type(watched(df.iloc[0]))
            df.apply(lambda row: visit(_quick_to_copy(_become(row, kind), layout)), axis=1)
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


def _layout(df: pd.DataFrame) -> Layout | None:
    """Describe the index of a frame's rows in plain values, if that loses nothing."""
    names = tuple(df.columns)
    plain = type(df) is pd.DataFrame and not df.attrs and str(df.columns.dtype) in ("object", "str")
    ok = plain and isinstance(df.iloc[0].dtype, np.dtype) and all(type(name) is str for name in names)
    return (names, str(df.columns.dtype), df.columns.name) if ok else None


def _quick_to_copy(row: _Watched, layout: Layout | None) -> pd.Series:
    """Speed up the pickle round trip that starts every Snorkel preprocessor, most of which is the index's."""
    if layout and "__reduce_ex__" not in vars(row):
        own: Any = super(_Watched, row)  # past the guards
        index = own.index

        def reduce(protocol: int) -> Any:
            if own.index is not index or own.attrs:
                return _Watched.__reduce_ex__(row, protocol)
            return _rebuilt_row, (own.to_numpy().copy(), layout, own.name, row._made_from[1])

        vars(row)["__reduce_ex__"] = reduce
    return row


def _rebuilt_row(values: np.ndarray, layout: Layout, name: Any, shadowed: frozenset[str]) -> pd.Series:
    kind = _watched_class(pd.Series, shadowed)
    return kind(values, _row_index(*layout).view(), values.dtype, name, copy=False)


@lru_cache(maxsize=8)
def _row_index(names: tuple[str, ...], dtype: str, name: Any) -> pd.Index:
    index = pd.Index(names, dtype=dtype, name=name)
    index.get_loc(names[0])  # builds the look-up table, which views then share
    return index
