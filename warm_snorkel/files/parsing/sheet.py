"""A table as a file holds it, and how rows of cells become one."""

import datetime
import unicodedata
import warnings
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from warm_snorkel.errors import WarmError, WarmWarning
from warm_snorkel.files.parsing.cells import Cells, as_cells
from warm_snorkel.files.parsing.sniffing import MAX_NOTES, find_header, is_note
from warm_snorkel.limits import MAX_ROWS, check_limit
from warm_snorkel.utils.names import listing

UNNAMED = "unnamed_"
ROWS_TO_INSPECT = 100
ROWS_IN_A_BLOCK = 2_000

Row = tuple[int, list[str]]  # the line it starts on, and its cells


@dataclass
class Sheet:
    """Columns of stripped text; a Series where the format itself gives the type."""

    path: Path
    columns: dict[str, Cells | pd.Series]
    lines: np.ndarray
    separator: str | None = None
    titles: list[list[str]] = field(default_factory=list)
    encoding: str | None = None  # if it had to be stated

    def text(self, name: str) -> Cells:
        """One column as text, whatever its type."""
        column = self.columns[name]
        return as_cells(map(cell_text, column.tolist())) if isinstance(column, pd.Series) else column

    def head(self, count: int) -> "Sheet":
        """The first `count` rows."""
        columns = {name: cells[:count] for name, cells in self.columns.items()}
        return replace(self, columns=columns, lines=self.lines[:count])

    def place(self, position: int) -> str:
        """Where a user finds the row at `position`."""
        return f"{self.path}, {'line' if self.separator else 'row'} {self.lines[position]}"


def cell_text(value: Any) -> str:
    """A typed cell as a CSV file would spell it."""
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e16:
        return str(int(value))
    if pd.isna(value) is True:
        return ""
    if isinstance(value, datetime.datetime):
        return value.isoformat().removesuffix("T00:00:00")
    return str(value)


def unmistakable(value: Any) -> str:
    """`cell_text`, but a stored 1.234 cannot pass for text with a thousands point."""
    text = cell_text(value)
    return f"{text}0" if type(value) is float and text[-4:-3] == "." and "e" not in text else text


def warn(message: str) -> None:
    warnings.warn(message, WarmWarning, stacklevel=2)


def split_at_header(
    path: Path, rows: Iterable[Row], expected: Collection[str]
) -> tuple[list[Row], Iterator[Row]]:
    """The non-empty rows down to the header, and those below it."""
    rows = (row for row in rows if row[1] and (row[1][0].strip() or "".join(row[1]).strip()))
    top = list(islice(rows, ROWS_TO_INSPECT))
    start = find_header([cells for _, cells in top], expected) if top else 0
    if start is None:
        raise WarmError(f"{path} has no header: its first full row holds numbers. Add a row of column names.")
    return top[: start + 1], chain(top[start + 1 :], rows)


def sheet_of_rows(path: Path, top: list[Row], body: Iterator[Row], separator: str | None) -> Sheet:
    """The sheet whose header is the last of `top`."""
    if not top:
        return Sheet(path, {}, np.arange(0), separator)
    width = len(top[-1][1])
    lines: list[int] = []
    blocks = [as_cells([])]
    rows = _evened(path, top[-1][1], body, separator or " ")
    while block := list(islice(rows, ROWS_IN_A_BLOCK)):
        lines += [line for line, _ in block]
        check_rows(len(lines))
        blocks.append(as_cells(chain.from_iterable(cells for _, cells in block)))
    flat = pa.concat_arrays(blocks)
    columns = [flat.take(np.arange(position, len(flat), width)) for position in range(width)]
    return sheet_of_columns(path, top, columns, np.array(lines, dtype=int), separator)


def sheet_of_columns(
    path: Path, top: list[Row], columns: list[Cells], lines: np.ndarray, separator: str | None
) -> Sheet:
    """The sheet whose header is the last of `top`, without empty rows and columns."""
    *titles, header = [cells for _, cells in top]
    columns = [_trimmed(cells) for cells in columns]
    unwanted = _rows_equal_to(columns, [""] * len(header))
    if len(header) > 1:  # joined files repeat the header, but a single word may be a value too
        unwanted |= _rows_equal_to(columns, header)
    if unwanted.any():
        columns, lines = [cells.filter(~unwanted) for cells in columns], lines[~unwanted]
    named = {
        name: cells
        for name, written, cells in zip(column_names(path, header), header, columns, strict=True)
        if written.strip() or pc.any(pc.not_equal(cells, "")).as_py()
    }
    return Sheet(path, named, lines, separator, titles)


def _trimmed(cells: Cells) -> Cells:
    """Trimming copies a column, so one with only visible ASCII characters is spared."""
    characters = np.frombuffer(cells.buffers()[2] or b"", np.int8)  # all beyond ASCII are negative
    return cells if characters.min(initial=127) > ord(" ") else pc.utf8_trim_whitespace(cells)


def _rows_equal_to(columns: list[Cells], row: list[str]) -> np.ndarray:
    equal = np.ones(len(columns[0]), bool)
    for cells, cell in zip(columns, row, strict=True):
        if equal.any():
            equal &= np.asarray(pc.equal(cells, cell.strip()))
    return equal


def _evened(path: Path, header: list[str], rows: Iterator[Row], separator: str) -> Iterator[Row]:
    """Give each row the header's width. Only separators at the end, and footnotes, may differ."""
    width = len(header)
    examples: list[str] = []
    for line, cells in rows:
        if len(cells) == width:
            if len(examples) < ROWS_TO_INSPECT:
                examples.append(cells[0])
            yield line, cells
        elif not "".join(cells[width:] + header[len(cells) :]).strip():
            yield line, (cells + [""] * width)[:width]
        else:
            notes = [(line, cells), *islice(rows, MAX_NOTES)]
            has_data = any(
                len(row) == width and any(row[1:]) and not is_note(row[0], examples) for _, row in notes
            )
            if len(notes) > MAX_NOTES or has_data or not is_note(cells[0], examples):
                raise WarmError(
                    f"{path}, line {line} has {len(cells)} cells, but the header has {width}. "
                    "Give each row one cell per column, and put quotes around a value that holds "
                    "the separator."
                )
            yield from ((at, [separator.join(filter(None, row)), *[""] * (width - 1)]) for at, row in notes)


def column_names(path: Path, header: list[str]) -> list[str]:
    names = [
        unicodedata.normalize("NFC", " ".join(name.split())) or f"{UNNAMED}{number}"
        for number, name in enumerate(header, 1)
    ]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise WarmError(
            f"{path} has more than one column named {listing(repeated)}. "
            "Keep one header row, with a different name for each column."
        )
    return names


def check_rows(count: int) -> None:
    check_limit("rows", count, MAX_ROWS, "Split the table, or use a Dask frame from Python.")
