"""Write tables atomically, so that spreadsheets show their text as text."""

import csv
import gzip
import io
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from warm_snorkel.errors import WarmError
from warm_snorkel.files.parsing.cells import as_cells
from warm_snorkel.files.parsing.formats import format_of, optional
from warm_snorkel.limits import check_limit
from warm_snorkel.utils.atomic import replacing

StrPath = str | os.PathLike[str]

# What a spreadsheet would run as a formula, after any apostrophes that the text had already.
FORMULA = re.compile(r"'*(?![-+]\d+(\.\d+)?\Z)\s*[-=+@]")
EXCEL_ROWS = 1_048_575


def as_text(cell: str) -> str:
    """Guard a CSV cell against being run as a formula.

    >>> as_text("=1+1"), as_text("-7"), from_text(as_text("'@home"))
    ("'=1+1", '-7', "'@home")
    """
    return f"'{cell}" if FORMULA.match(cell) else cell


def from_text(cell: str) -> str:
    """Undo `as_text`."""
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell


def check_table_format(path: StrPath) -> str:
    """The format that `write_table` would use; raises if it could not write it."""
    path = Path(path)
    kind = format_of(path)
    if kind == "excel" and path.suffix.lower() != ".xlsx":
        raise WarmError(f"Cannot write {path.suffix} files. Use .xlsx.")
    if kind == "excel":
        optional("xlsxwriter", path)
    return kind


def separator_for(path: Path) -> str:
    """The separator of a new text table."""
    return "\t" if {".tsv", ".tab"} & {suffix.lower() for suffix in path.suffixes[-2:]} else ","


def write_labels(labels: pd.DataFrame, path: StrPath, *, classes: Sequence[str] | None, id_name: str) -> None:
    """Write a model's `labels()`: its index as `id_name`, then `label`, a probability per class and `source`.

    With `classes`, labels are names, a tie is an empty cell, and the probabilities are `p_<name>`.
    The labels of a model of tags are written as they are.
    """
    table = labels.reset_index(drop=True)
    if "label" in table:
        table = table.drop(columns="name", errors="ignore")
        if classes is not None:
            table["label"] = pd.array([*classes], "string").take(table["label"].to_numpy(), allow_fill=True)
            table = table.rename(columns={f"p_{number}": f"p_{name}" for number, name in enumerate(classes)})
    if id_name == "source":
        table = table.rename(columns={"source": "label_source"})
    if id_name in table:
        raise WarmError(
            f"The id column cannot be named {id_name!r}, since the labels use that name. Rename it."
        )
    table.insert(0, id_name, labels.index)
    write_table(table, path)


def write_table(table: pd.DataFrame, path: StrPath) -> None:
    """Write `table`, without its index, in the format that the file's name gives."""
    path = Path(path)
    kind = check_table_format(path)
    compression: Any = "gzip" if path.suffix.lower() == ".gz" else None
    with replacing(path) as draft, draft.open("wb") as file:
        if kind == "text":
            with gzip.GzipFile("", "wb", 6, file) if compression else file as stream:
                _write_text(table, stream, separator_for(path))
        elif kind == "excel":
            file.write(_workbook(table))
        elif kind == "parquet":
            table.to_parquet(file, index=False)
        else:
            lines = not path.name.lower().removesuffix(".gz").endswith(".json")
            table.to_json(file, orient="records", lines=lines, double_precision=15, compression=compression)


def _write_text(table: pd.DataFrame, file: Any, separator: str) -> None:
    header = io.StringIO()
    csv.writer(header, delimiter=separator, lineterminator="\n").writerow(map(as_text, map(str, table)))
    file.write(header.getvalue().encode())
    columns = [_guarded(column) for _, column in table.items()]
    # PyArrow quotes all text or none.
    has_marks = any(
        pc.match_substring_regex(cells, f'["\r\n{separator}]').true_count
        for cells in columns
        if pa.types.is_large_string(cells.type)
    )
    options = pyarrow.csv.WriteOptions(
        include_header=False,
        delimiter=separator,
        batch_size=2**16,
        quoting_style="needed" if has_marks else "none",
    )
    pyarrow.csv.write_csv(pa.table(columns, names=[*map(str, range(len(columns)))]), file, options)


def _guarded(column: pd.Series) -> pa.Array:
    """Numbers as they are, and all else as text that no spreadsheet would run."""
    if column.dtype.kind in "iuf":
        return pa.array(column)
    is_text = isinstance(column.dtype, pd.StringDtype | pd.CategoricalDtype)
    text = column if is_text else column.astype("string")
    cells = pa.table({"text": pa.array(text)})["text"].combine_chunks().cast(pa.large_string())
    risky = pc.match_substring_regex(cells, r"^[^\pL\pN]").fill_null(False)
    if not risky.true_count:
        return cells
    return pc.replace_with_mask(cells, risky, as_cells(map(as_text, cells.filter(risky).tolist())))


def _workbook(table: pd.DataFrame) -> bytes:
    from xlsxwriter import Workbook

    check_limit("rows for one Excel sheet", len(table), EXCEL_ROWS, "Write .csv or .parquet instead.")
    saved = io.BytesIO()
    with Workbook(saved, {"in_memory": True}) as book:
        page = book.add_worksheet()
        for column, (name, cells) in enumerate(table.items()):
            page.write_string(0, column, name)
            for row, cell in enumerate(cells.tolist(), 1):
                if isinstance(cell, str):
                    page.write_string(row, column, cell)  # `write` takes some text for a formula or a link
                elif not pd.isna(cell):
                    page.write(row, column, cell)
    return saved.getvalue()
