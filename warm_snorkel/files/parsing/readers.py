"""Read a file in any format as cells of text under their header, before any value is interpreted."""

import gzip
import io
import json
import zlib
from collections.abc import Collection
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from warm_snorkel.errors import WarmError
from warm_snorkel.files.parsing.cells import Cells, as_cells
from warm_snorkel.files.parsing.delimited import read_delimited
from warm_snorkel.files.parsing.formats import format_of, optional
from warm_snorkel.files.parsing.sheet import (
    Sheet,
    cell_text,
    check_rows,
    column_names,
    read_utf8,
    sheet_of_rows,
    split_at_header,
    warn,
)
from warm_snorkel.utils.names import listing


def read_sheet(path: Path, expected: Collection[str] = ()) -> Sheet:
    """Read any supported format. `expected` names help to tell the header from the rows above it."""
    path.open("rb").close()  # a missing file gets the same error in every format
    kind = format_of(path)
    try:
        if kind == "text":
            return read_delimited(path, expected)
        if kind == "excel":
            return read_excel(path, expected)
        return read_parquet(path) if kind == "parquet" else read_json(path)
    except UnicodeEncodeError as error:
        raise WarmError(
            f"{path} holds {error.object[error.start]!a}, half of a character such as an emoji. Delete it."
        ) from None
    except UnicodeError:
        raise WarmError(
            f'{path} is not text in a known encoding. In Excel, save it as "CSV UTF-8" or as .xlsx.'
        ) from None
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise WarmError(f"{path} is damaged: {error}.") from None


def read_excel(path: Path, expected: Collection[str]) -> Sheet:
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
    pages = [page for page in pages if page.height]
    pages = [page for page in pages if page.height > 1 and page.width > 1] or pages
    if len(pages) > 1:
        warn(
            f"{path}: read the sheet {pages[0].name!r}, not {listing(page.name for page in pages[1:])}. "
            "To read another sheet, move it to the front."
        )
    rows = pages[0].to_python(skip_empty_area=False) if pages else []
    numbered = enumerate(([*map(_unmistakable, row)] for row in rows), 1)
    return sheet_of_rows(path, *split_at_header(path, numbered, expected), None)


def read_parquet(path: Path) -> Sheet:
    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            check_rows(file.metadata.num_rows)
            stored = file.read()
        fields = [f.with_type(pa.float64()) if pa.types.is_decimal(f.type) else f for f in stored.schema]
        frame = stored.cast(pa.schema(fields, stored.schema.metadata)).to_pandas()
    except pa.ArrowException as error:
        raise WarmError(f"{path} is damaged or not a Parquet file: {error}") from None
    named = [name for name in frame.index.names if name is not None and name not in frame]
    frame = (frame.reset_index(named) if named else frame).reset_index(drop=True)
    names = column_names(path, [str(name) for name in frame.columns])
    columns = {name: _with_nan(column) for name, (_, column) in zip(names, frame.items(), strict=True)}
    return Sheet(path, columns, np.arange(1, len(frame) + 1))


def _with_nan(column: pd.Series) -> Any:
    """A missing value is NaN in every other format, and a rule cannot compare pd.NA."""
    return pa.array(column).to_pandas() if getattr(column.dtype, "na_value", None) is pd.NA else column


def read_json(path: Path) -> Sheet:
    def parse(text: str, line: int) -> Any:
        try:
            return json.loads(text)
        except json.JSONDecodeError as error:
            raise WarmError(f"{path}, line {line + error.lineno - 1} is not JSON: {error.msg}.") from None

    lines = io.StringIO(read_utf8(path).decode(), newline="").readlines()
    if next((line.lstrip()[0] for line in lines if line.strip()), "") == "[":
        records = dict(enumerate(parse("".join(lines), 1), 1))
    else:
        records = {
            number: parse(line.strip(), number) for number, line in enumerate(lines, 1) if line.strip()
        }
    check_rows(len(records))
    for number, record in records.items():
        if not isinstance(record, dict):
            raise WarmError(f'{path}, row {number} is not an object such as {{"age": 63}}.')
    keys = list(dict.fromkeys(chain.from_iterable(records.values())))
    columns: dict[str, Cells | pd.Series] = {}
    for key, name in zip(keys, column_names(path, keys), strict=True):
        values = [record.get(key) for record in records.values()]
        kinds = set(map(type, values))
        typed = kinds & {list, dict} or (float in kinds and kinds <= {int, float, type(None)})
        columns[name] = pd.Series(values) if typed else as_cells(map(_unmistakable, values))
    return Sheet(path, columns, np.array(list(records)))


def _unmistakable(value: Any) -> str:
    """`cell_text`, but a stored 1.234 cannot pass for text with a thousands point."""
    text = cell_text(value)
    return f"{text}0" if type(value) is float and text[-4:-3] == "." and "e" not in text else text
