"""Read a column as text, times, booleans or vectors."""

import re
import unicodedata
from collections.abc import Collection, Set
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from warm_snorkel.files.parsing.cells import (
    BOOLEANS,
    ERRORS,
    MISSING,
    Cells,
    UnclearValue,
    as_cells,
    blanked,
    distinct,
    sample_values,
)
from warm_snorkel.files.parsing.dates import respell_dates
from warm_snorkel.files.parsing.sheet import cell_text
from warm_snorkel.utils.times import Temporal, as_time_text, time_type

VECTOR = re.compile(r"\[(?=\S*[,\s])(?:[-+.,\s\de]|nan|null)+\]", re.IGNORECASE)
TEXT_PARSERS = frozenset({"loads()", "literal_eval()", "eval()", "fromstring()", "[]", "][", "[", "]"})


def as_text(cells: Cells, blanks: Collection[str] = ("",)) -> pd.Series:
    """Text as a rule would spell it, with NaN for `blanks`."""
    if not pc.all(pc.string_is_ascii(cells)).as_py():
        listed, codes = distinct(cells)
        plain = as_cells(unicodedata.normalize("NFC", cell) for cell in listed)
        cells = pc.replace_substring(plain, "\xa0", " ").take(codes)
    column = blanked(cells, blanks).to_pandas()
    return column.where(column.notna(), np.nan) if column.dtype == object else column


def as_text_or_times(cells: Cells) -> pd.Series:
    """Text without a spreadsheet's error cells. If all of it spells times, its cells act as times too."""
    if time_type(pd.Series(sample_values(cells), dtype=object)):
        short = pc.unique(cells.filter(pc.invert(pc.match_substring_regex(cells, r"^-?[\dP]")))).tolist()
        text = as_text(cells, [cell for cell in short if cell.lower() in MISSING])
        if (times := as_time_text(text)) is not text:
            return times
    return as_text(cells, {"", *ERRORS})


def as_dates(column: pd.Series) -> pd.Series:
    """A column of text that clearly spells dates or times, as a file would give it; any other is given back.

    >>> as_dates(pd.Series(["31.01.2024", None]))[0].month
    1
    """
    if column.empty or pd.api.types.infer_dtype(column) != "string":
        return column
    try:
        cells = respell_dates(as_cells(map(cell_text, column.tolist())))
    except UnclearValue:
        return column
    times = as_text_or_times(cells)
    times.index, times.name = column.index, column.name
    return times if isinstance(times.iloc[0], Temporal) else column


def as_booleans(cells: Cells, kept_words: Set[str]) -> pd.Series | None:
    """TRUE and FALSE, in any one language. `kept_words`, which a rule compares as text, stay text."""
    some = set(map(str.lower, sample_values(cells)))
    for true, false in BOOLEANS:
        if some <= {true, false}:
            listed, codes = distinct(cells)
            lowered = pd.Series([cell.lower() for cell in listed])
            if set(lowered) - MISSING <= {true, false} and (true == "true" or kept_words.isdisjoint(listed)):
                return pd.Series(lowered.map({true: True, false: False}).to_numpy()[codes])
    return None


def as_vectors(cells: Cells, kept_words: Set[str]) -> pd.Series | None:
    """Cells such as "[0.1, 0.2]" or "[2 4]", as Python and NumPy print them, as arrays.

    They stay text if `kept_words` show that a rule parses them, or compares them as text.
    """
    if not any(map(VECTOR.fullmatch, sample_values(cells)[:20])):
        return None
    if not kept_words.isdisjoint(TEXT_PARSERS) or any(map(VECTOR.fullmatch, kept_words)):
        return None
    kind = float if pc.match_substring_regex(cells, r"(?s)^\[.*[.eEnN]").true_count else int
    try:
        return _column([_vector(cell, kind) for cell in cells.tolist()])
    except UnclearValue:
        raise
    except (ValueError, OverflowError):
        return None


def lists_as_vectors(column: pd.Series) -> pd.Series:
    """A column of JSON lists as arrays, if they hold equally many numbers; any other is given back."""
    lists = column.dropna().tolist() if column.dtype == object else []
    if not lists or not all(type(cell) is list and len(cell) == len(lists[0]) for cell in lists):
        return column
    kinds = set(map(type, chain.from_iterable(lists)))
    if not kinds <= {int, float, type(None)} or len(lists[0]) < 2:
        return column
    kind = None if kinds == {int} else float
    return _column([np.array(cell, dtype=kind) if type(cell) is list else None for cell in column])


def _vector(cell: str, kind: type) -> np.ndarray | None:
    if cell.lower() in MISSING:
        return None
    if cell[0] + cell[-1] != "[]":
        raise ValueError(cell)
    if " ... " in " ".join(cell.replace(",", " ").split()):
        raise UnclearValue(cell, "a vector that NumPy cut short when it was saved. Save the table as Parquet")
    return np.array(cell[1:-1].replace("null", "nan").replace(",", " ").split(), dtype=kind)


def _column(vectors: list[Any]) -> pd.Series:
    return pd.Series(np.fromiter(vectors, object, len(vectors)))
