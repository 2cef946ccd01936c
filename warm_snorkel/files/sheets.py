"""A file's cells as text, under their header, before any value is interpreted."""

import csv
import datetime
import gzip
import json
import unicodedata
import warnings
import zlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from warm_snorkel.errors import WarmError, WarmWarning
from warm_snorkel.files.formats import format_of, optional
from warm_snorkel.files.layout import find_header, find_separator
from warm_snorkel.files.names import listing
from warm_snorkel.limits import MAX_ROWS, check_limit

TEXT = np.dtypes.StringDType()
UNNAMED = "unnamed_"
ROWS_TO_INSPECT = 100
ROWS_IN_A_BLOCK = 500
LONGEST_CELL = 2**27
QUOTING = "Put the whole value in quotes, and double each quote inside it."

Row = tuple[int, list[str]]  # the line it starts on, and its cells


@dataclass
class Sheet:
    """Columns of stripped text; a Series where the format itself gives the type."""

    path: Path
    columns: dict[str, np.ndarray | pd.Series]
    lines: np.ndarray
    separator: str | None = None
    titles: list[list[str]] = field(default_factory=list)

    def text(self, name: str) -> np.ndarray:
        """One column as text, whatever its type."""
        column = self.columns[name]
        if isinstance(column, pd.Series):
            return np.array([*map(cell_text, column.tolist())], dtype=TEXT)
        return column

    def place(self, position: int) -> str:
        """Where a user finds the row at `position`."""
        return f"{self.path}, {'line' if self.separator else 'row'} {self.lines[position]}"


def read_sheet(path: Path, expected: Collection[str] = ()) -> Sheet:
    """Read any supported format. `expected` names help to tell the header from the rows above it."""
    path.open("rb").close()  # a missing file gets the same error in every format
    kind = format_of(path)
    try:
        if kind == "text":
            return _read_text(path, expected)
        if kind == "excel":
            return _read_excel(path, expected)
        return _read_parquet(path) if kind == "parquet" else _read_json(path)
    except UnicodeEncodeError as error:
        raise WarmError(
            f"{path} holds {error.object[error.start]!a}, half of a character such as an emoji. Delete it."
        ) from None
    except UnicodeError:
        raise WarmError(f'{path} is not UTF-8 text. In Excel, save it as "CSV UTF-8" or as .xlsx.') from None
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise WarmError(f"{path} is damaged: {error}.") from None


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


def _unmistakable(value: Any) -> str:
    """`cell_text`, but a stored 1.234 cannot pass for text with a thousands point."""
    text = cell_text(value)
    return f"{text}0" if type(value) is float and text[-4:-3] == "." and "e" not in text else text


def _open_text(path: Path) -> IO[str]:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    return opener(path, "rt", encoding="utf-8-sig", newline="")


def _read_text(path: Path, expected: Collection[str]) -> Sheet:
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_CELL))
    with _open_text(path) as file:
        top = list(islice(file, ROWS_TO_INSPECT))
        separator = find_separator(top)
        return _under_header(path, _split(path, chain(top, file), separator), expected, separator)


def _split(path: Path, lines: Iterable[str], separator: str) -> Iterator[Row]:
    # Strict, because an unclosed quote would otherwise swallow the rows after it.
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            # Many TSV files quote nothing, so two stray marks can pass for one value that spans rows.
            if reader.line_num > line and separator == "\t" and _holds_whole_rows(cells):
                raise WarmError(
                    f"{path}, line {line}: a quotation mark joins this row with those down to line "
                    f"{reader.line_num}. {QUOTING} If those lines are one row, save the table as CSV."
                )
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise WarmError(
            f"{path}, line {line}: a quotation mark is unclosed or out of place ({error}). {QUOTING}"
        ) from None


def _holds_whole_rows(cells: list[str]) -> bool:
    """Whether each line of this TSV row would be a full row if its quotes were plain text."""
    lines = [line.split("\t") for line in "\t".join(cells).split("\n")]
    return len(lines) > 1 and all(1 < len(line) == len(cells) and any(line[:-1]) for line in lines)


def _read_excel(path: Path, expected: Collection[str]) -> Sheet:
    calamine = optional("python_calamine", path)
    try:
        with path.open("rb") as file:
            book = calamine.CalamineWorkbook.from_filelike(file)
        pages = [
            book.get_sheet_by_name(page.name, load_merged_cells=False)
            for page in book.sheets_metadata
            if page.visible == calamine.SheetVisibleEnum.Visible
            and page.typ == calamine.SheetTypeEnum.WorkSheet
        ]
    except calamine.CalamineError as error:
        raise WarmError(f"{path} is damaged, locked with a password or not a workbook: {error}.") from None
    pages = [page for page in pages if page.height > 1 and page.width > 1] or [
        page for page in pages if page.height
    ]
    if len(pages) > 1:
        warnings.warn(
            f"{path}: read the sheet {pages[0].name!r}, not {listing(page.name for page in pages[1:])}. "
            "To read another sheet, move it to the front.",
            WarmWarning,
            stacklevel=2,
        )
    rows = pages[0].to_python(skip_empty_area=False) if pages else []
    return _under_header(path, enumerate(([*map(_unmistakable, row)] for row in rows), 1), expected, None)


def _read_parquet(path: Path) -> Sheet:
    arrow, parquet = optional("pyarrow", path), optional("pyarrow.parquet", path)
    try:
        with parquet.ParquetFile(path) as file:
            _check_rows(file.metadata.num_rows)
            stored = file.read()
        fields = [
            f.with_type(arrow.float64()) if arrow.types.is_decimal(f.type) else f for f in stored.schema
        ]
        frame = stored.cast(arrow.schema(fields, stored.schema.metadata)).to_pandas()
    except arrow.ArrowException as error:
        raise WarmError(f"{path} is damaged or not a Parquet file: {error}") from None
    named = [name for name in frame.index.names if name is not None and name not in frame]
    frame = (frame.reset_index(named) if named else frame).reset_index(drop=True)
    names = _column_names(path, [str(name) for name in frame.columns])
    columns: dict[str, np.ndarray | pd.Series] = {}
    for name, (_, column) in zip(names, frame.items(), strict=True):
        # A gap is NaN in every other format, and a rule cannot compare pd.NA.
        nullable = getattr(column.dtype, "na_value", None) is pd.NA
        columns[name] = arrow.array(column).to_pandas() if nullable else column
    return Sheet(path, columns, np.arange(1, len(frame) + 1))


def _read_json(path: Path) -> Sheet:
    def parse(text: str, line: int) -> Any:
        try:
            return json.loads(text)
        except json.JSONDecodeError as error:
            raise WarmError(f"{path}, line {line + error.lineno - 1} is not JSON: {error.msg}.") from None

    with _open_text(path) as file:
        lines = file.readlines()
    if next((line.lstrip()[0] for line in lines if line.strip()), "") == "[":
        records = dict(enumerate(parse("".join(lines), 1), 1))
    else:
        records = {
            number: parse(line.strip(), number) for number, line in enumerate(lines, 1) if line.strip()
        }
    _check_rows(len(records))
    for number, record in records.items():
        if not isinstance(record, dict):
            raise WarmError(f'{path}, row {number} is not an object such as {{"age": 63}}.')
    keys = list(dict.fromkeys(chain.from_iterable(records.values())))
    columns: dict[str, np.ndarray | pd.Series] = {}
    for key, name in zip(keys, _column_names(path, keys), strict=True):
        values = [record.get(key) for record in records.values()]
        kinds = set(map(type, values))
        typed = kinds & {list, dict} or (float in kinds and kinds <= {int, float, type(None)})
        columns[name] = pd.Series(values) if typed else np.array([*map(_unmistakable, values)], dtype=TEXT)
    return Sheet(path, columns, np.array(list(records)))


def _under_header(path: Path, rows: Iterable[Row], expected: Collection[str], separator: str | None) -> Sheet:
    rows = (row for row in rows if row[1] and (row[1][0].strip() or "".join(row[1]).strip()))
    top = list(islice(rows, ROWS_TO_INSPECT))
    if not top:
        return Sheet(path, {}, np.arange(0), separator)
    start = find_header([cells for _, cells in top], expected)
    if start is None:
        raise WarmError(f"{path} has no header: its first full row holds numbers. Add a row of column names.")
    header = top[start][1]
    names = _column_names(path, header)

    lines: list[int] = []
    blocks: list[np.ndarray] = [np.empty((len(header), 0), dtype=TEXT)]
    # Joined files repeat the header, but a single word may be a value too.
    body = (row for row in chain(top[start + 1 :], rows) if row[1] != header or len(header) == 1)
    while block := list(islice(body, ROWS_IN_A_BLOCK)):
        flat: list[str] = []  # NumPy takes one list much faster than a list of lists
        for line, row in block:
            lines.append(line)
            flat += row if len(row) == len(header) else _even(path, line, row, header)
        _check_rows(len(lines))
        blocks.append(np.array(list(map(str.strip, flat)), dtype=TEXT).reshape(len(block), -1).T)

    columns: dict[str, np.ndarray | pd.Series] = {}
    for position, name in enumerate(names):
        cells = np.concatenate([part[position] for part in blocks])
        if header[position].strip() or (cells != "").any():
            columns[name] = cells
    return Sheet(path, columns, np.array(lines), separator, [cells for _, cells in top[:start]])


def _even(path: Path, line: int, cells: list[str], header: list[str]) -> list[str]:
    """Pad or trim a row that differs from the header only by separators at the end."""
    if "".join(cells[len(header) :] + header[len(cells) :]).strip():
        raise WarmError(
            f"{path}, line {line} has {len(cells)} cells, but the header has {len(header)}. "
            "Give each row one cell per column, and put quotes around a value that holds the separator."
        )
    return (cells + [""] * len(header))[: len(header)]


def _column_names(path: Path, header: list[str]) -> list[str]:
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


def _check_rows(count: int) -> None:
    check_limit("rows", count, MAX_ROWS, "Split the table, or use a Dask frame from Python.")
