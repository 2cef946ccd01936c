"""Rows of a table to the data of tasks, and back."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from datetime import date, time, timedelta
from decimal import Decimal
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from warm_snorkel import WarmError
from warm_snorkel.files.parsing.cells import UnclearValue, as_cells
from warm_snorkel.files.parsing.columns import as_dates, as_vectors, lists_as_vectors
from warm_snorkel.files.parsing.label_studio import DISPLAY_KEY
from warm_snorkel.sitting.display import cell
from warm_snorkel.utils.names import matching

OPINIONS_KEY = "warm_opinions"  # in a task's `meta`: how many we want of it
MAX_SHORT_VALUE = 40  # characters; a longer value gets the whole width, under its name


def task_data(
    table: pd.DataFrame, shown: Sequence[str], display_tag: str | None = "Text"
) -> Iterator[dict[str, Any]]:
    """Each row as JSON values under its column names, with a copy of `shown` for `display_tag` to show.

    The copy is text, since Label Studio's Table tag sorts the names, or else shows ten at a time.
    """
    names = list(table.columns)
    for row in table.itertuples(index=False, name=None):
        cells = dict(zip(names, row, strict=True))
        data = {name: _json_value(name, value) for name, value in cells.items()}
        if display_tag:
            text = "\n".join(_line(name, cell(cells[name])) for name in shown)
            html = display_tag == "HyperText"
            data[DISPLAY_KEY] = f'<p style="white-space: pre-wrap">{escape(text)}</p>' if html else text
        yield data


def origin_meta(file: str, row: int) -> dict[str, Any]:
    """A task's `meta`, which names its row. It is kept out of the data, where rules and features look."""
    return {"warm_file": file, "warm_row": row}


def origin(meta: Any, inner_id: int | None) -> tuple[str | None, int | None]:
    """The file and row that a task came from, or else its place among all that were imported, from 0."""
    if isinstance(meta, dict) and "warm_file" in meta:
        return meta["warm_file"], meta.get("warm_row")
    return None, inner_id - 1 if inner_id else None


def task_frame(
    data: Mapping[int, dict[str, Any]],
    dates: Sequence[str] = (),
    texts: Sequence[str] = (),
    words: Callable[[str], Set[str]] = lambda _: set(),
) -> pd.DataFrame:
    """One row per task, by rising id. The fields of a nested record become columns too.

    `dates` were stored as such in the owner's file. Others are read as from a CSV file, unless among `texts`.
    `words` gives those of the rules that name a column.
    """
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
            continue
        column = _with_gaps(frame[name]) if frame[name].dtype == object else frame[name]
        if not matching(name, texts):
            column = _parsed(lists_as_vectors(column).set_axis(frame.index), words(name))
        frame[name] = column
    return frame


def _with_gaps(column: pd.Series) -> pd.Series:
    # Label Studio stores the empty cells of an uploaded CSV file as "", even among numbers.
    numeric = any(isinstance(value, int | float) and value == value for value in column)
    values = [np.nan if value is None or (numeric and value == "") else value for value in column]
    return pd.Series(values, index=column.index)


def _parsed(column: pd.Series, words: Set[str]) -> pd.Series:
    """Text that spells vectors or times, as an uploaded CSV file leaves them."""
    if pd.api.types.infer_dtype(column) != "string":
        return column
    with suppress(UnclearValue):
        if (vectors := as_vectors(as_cells(column.fillna("").tolist()), words)) is not None:
            return vectors.set_axis(column.index)
    filled = column.mask(column.eq(""))
    times = as_dates(filled)
    return column if times is filled else times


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
    if isinstance(value, timedelta):
        minutes, seconds = divmod(abs(value).total_seconds(), 60)
        clock = f"{minutes // 60:02.0f}:{minutes % 60:02.0f}:{seconds:09.6f}".removesuffix(".000000")
        return f"-{clock}" if value < timedelta(0) else clock
    if isinstance(value, Decimal):
        return float(value)
    if isinstance(value, str):
        return str(value)
    if isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    kind = "an infinite number" if isinstance(value, float) else f"a value of type {type(value).__name__}"
    raise WarmError(
        f"Column {column!r} holds {kind}, which a task cannot store. Replace it or empty the cell."
    )


def _line(name: str, value: str) -> str:
    return f"{name}:" + ("\n" if len(value) > MAX_SHORT_VALUE or "\n" in value else "\t") + value
