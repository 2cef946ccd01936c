"""Rows as the very Series that Snorkel would pass."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

Layout = tuple[tuple[str, ...], str, Any]  # a row's index: its names, dtype and own name


def each_series(df: pd.DataFrame, visit: Callable[[pd.Series], None]) -> None:
    """Visit each row of a frame that has some. A body may edit its row, so pass a copy."""
    if df.shape[1]:
        layout = _layout(df)
        df.apply(lambda row: visit(_quick_to_copy(row, layout)), axis=1)
    else:
        for _, row in df.iterrows():
            visit(row)


def _layout(df: pd.DataFrame) -> Layout | None:
    """Describe the index of a frame's rows in plain values, if that loses nothing."""
    names = tuple(df.columns)
    plain = type(df) is pd.DataFrame and not df.attrs and str(df.columns.dtype) in ("object", "str")
    ok = plain and isinstance(df.iloc[0].dtype, np.dtype) and all(type(name) is str for name in names)
    return (names, str(df.columns.dtype), df.columns.name) if ok else None


def _quick_to_copy(row: pd.Series, layout: Layout | None) -> pd.Series:
    """Speed up the pickle round trip that starts every Snorkel preprocessor, most of which is the index's."""
    if layout and "__reduce_ex__" not in vars(row):
        index = row.index

        def reduce(protocol: int) -> Any:
            if row.index is not index or row.attrs:
                return pd.Series.__reduce_ex__(row, protocol)
            return _rebuilt_row, (row.to_numpy().copy(), layout, row.name)

        vars(row)["__reduce_ex__"] = reduce
    return row


def _rebuilt_row(values: np.ndarray, layout: Layout, name: Any) -> pd.Series:
    return pd.Series(values, _row_index(*layout).view(), values.dtype, name, copy=False)


@lru_cache(maxsize=8)
def _row_index(names: tuple[str, ...], dtype: str, name: Any) -> pd.Index:
    index = pd.Index(names, dtype=dtype, name=name)
    index.get_loc(names[0])  # builds the look-up table, which views then share
    return index
