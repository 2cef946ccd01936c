"""Rows of a table to the data of tasks, and back."""

import math
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, time
from decimal import Decimal
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from warm_snorkel import WarmError

# Label Studio's Table tag sorts the names, or else shows ten at a time, so annotators get the row as HTML.
DISPLAY_KEY = "warm_row"


def task_data(table: pd.DataFrame, shown: Sequence[str]) -> Iterator[dict[str, Any]]:
    """Each row as JSON values under its column names, with a readable copy of the `shown` columns."""
    names = list(table.columns)
    for row in table.itertuples(index=False, name=None):
        data = {name: _json_value(name, value) for name, value in zip(names, row, strict=True)}
        lines = (f"<tr><th>{escape(name)}<td>{escape(_readable(data[name]))}" for name in shown)
        yield data | {DISPLAY_KEY: f"<table>{''.join(lines)}</table>"}


def task_frame(data: Mapping[int, dict[str, Any]], dates: Sequence[str] = ()) -> pd.DataFrame:
    """One row per task, by rising id. The fields of a nested record become columns too."""
    ids = sorted(data)
    frame = pd.DataFrame([data[task] for task in ids], index=pd.Index(ids, dtype="int64"))
    for name in list(frame.columns):
        if frame[name].dtype == object and any(isinstance(value, dict) for value in frame[name]):
            records = [value if isinstance(value, dict) else {} for value in frame[name]]
            fields = pd.DataFrame(records, index=frame.index)
            frame = frame.join(fields[[field for field in fields if field not in frame]])
    for name in frame.columns:
        if name in dates:
            frame[name] = pd.to_datetime(frame[name], format="ISO8601", errors="coerce")
        elif frame[name].dtype == object:
            frame[name] = _with_gaps(frame[name])
    return frame


def nested_columns(frame: pd.DataFrame) -> list[str]:
    """The columns that hold records or lists, which cannot be features."""
    mixed = [name for name in frame.columns if frame[name].dtype == object]
    return [name for name in mixed if any(isinstance(value, dict | list) for value in frame[name])]


def _with_gaps(column: pd.Series) -> pd.Series:
    # Label Studio stores the empty cells of an uploaded CSV file as "", even among numbers.
    numeric = any(isinstance(value, int | float) and value == value for value in column)
    values = [np.nan if value is None or (numeric and value == "") else value for value in column]
    return pd.Series(values, index=column.index)


def _json_value(column: str, value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _json_value(column, item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [_json_value(column, item) for item in value]
    if pd.isna(value):
        return None
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, Decimal):
        return float(value)
    if isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    kind = "an infinite number" if isinstance(value, float) else f"a value of type {type(value).__name__}"
    raise WarmError(
        f"Column {column!r} holds {kind}, which a task cannot store. Replace it or empty the cell."
    )


def _readable(value: Any) -> str:
    if value is None:
        return "(empty)"
    if isinstance(value, float):
        return f"{value:.0f}" if 1e5 <= abs(value) < 1e16 and value.is_integer() else f"{value:.8g}"
    return str(value)
