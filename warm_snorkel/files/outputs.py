"""Write tables atomically, so that spreadsheets show their text as text."""

import csv
import errno
import gzip
import io
import os
import re
import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from warm_snorkel.errors import WarmError
from warm_snorkel.files.parsing.cells import as_cells
from warm_snorkel.files.parsing.formats import format_of, optional
from warm_snorkel.files.parsing.readers import read_sheet
from warm_snorkel.limits import check_limit
from warm_snorkel.utils.atomic import replacing
from warm_snorkel.utils.names import matching
from warm_snorkel.utils.serialization import read_model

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


def check_outputs(
    outputs: Iterable[StrPath | None], inputs: Iterable[StrPath | None], *, model: Path | None = None
) -> None:
    """Refuse outputs that would replace answers, an input or each other, or that cannot be written.

    None stands for an option that was not given. Only the output `model` may replace a model.
    """
    paths = [Path(path) for path in [*outputs, model] if path is not None]
    check_writable(paths, inputs)
    for path in paths:
        if path.exists() and _holds_answers(path) and not (path == model and _is_label_model(path)):
            raise WarmError(f"Writing {path} would overwrite the answers in it. Choose another name.")


def check_writable(outputs: Iterable[StrPath | None], inputs: Iterable[StrPath | None]) -> None:
    """`check_outputs`, for files that are added to."""
    taken = {Path(path): "an input" for path in inputs if path is not None}
    for output in (Path(path) for path in outputs if path is not None):
        for other, role in taken.items():
            linked = output.exists() and other.exists() and output.samefile(other)
            if linked or output.resolve() == other.resolve():
                raise WarmError(f"Writing {output} would overwrite {role} ({other}). Choose another name.")
        folder = output.resolve().parent
        if output.exists() and not output.is_file():
            raise WarmError(f"{output} is a folder or a device. Give the name of a file.")
        if not folder.is_dir():
            raise WarmError(f"Cannot write {output}: the folder {output.parent} does not exist.")
        if not os.access(folder, os.W_OK) or (output.exists() and not os.access(output, os.W_OK)):
            raise WarmError(f"Cannot write {output}: it or its folder is read-only.")
        taken[output] = "another output"


def _is_labels_header(names: Sequence[str]) -> bool:
    """Whether these are just the columns of `write_labels`. Any other column is somebody's work."""
    is_framed = len(names) > 4 and names[1] == "label" and names[-1] in ("source", "label_source")
    return is_framed and all(name.startswith("p_") for name in names[2:-1])


def _is_label_model(path: Path) -> bool:
    with suppress(WarmError):
        return type(read_model(path)).__name__ == "Record"
    return False


def _holds_answers(path: Path) -> bool:
    """Whether a file is a table with a `label` column that we did not fill, a model, or verdicts on rules."""
    with path.open("rb") as file:
        first_line = file.readline(2**16).decode(errors="replace").replace("\0", "").strip()
    if first_line.startswith('{"format": "warm'):
        return True
    names = re.findall(r'"([^"]*)":', first_line) or re.split("[,\t]", first_line)
    if first_line.startswith("<") or _is_labels_header(names):
        return False  # an earlier report or earlier labels, which may be too long to read for nothing
    try:
        with warnings.catch_warnings(action="ignore"):
            sheet = read_sheet(path, ["label"])
    except WarmError:
        # Answers with a slip in them, or under a name such as answers.bak.
        return path.suffix != ".py" and "label" in re.findall(r"\w+", first_line.lower())
    names = list(sheet.columns)
    return bool(matching("label", names) and len(sheet.lines)) and not _is_labels_header(names)


def check_table_format(path: StrPath) -> str:
    """The format that `write_table` would use; raises if it could not write it."""
    path = Path(path)
    kind = format_of(path)
    if kind == "excel" and path.suffix.lower() != ".xlsx":
        raise WarmError(f"Cannot write {path.suffix} files. Use .xlsx.")
    if kind == "excel":
        optional("openpyxl", path)
    return kind


def separator_for(path: Path) -> str:
    """The separator of a new text table."""
    return "\t" if {".tsv", ".tab"} & {suffix.lower() for suffix in path.suffixes[-2:]} else ","


def write_labels(labels: pd.DataFrame, path: StrPath, *, classes: Sequence[str] | None, id_name: str) -> None:
    """Write a model's `labels()`: its index as `id_name`, then `label`, a probability per class and `source`.

    With `classes`, labels are names, a tie is an empty cell, and the probabilities are `p_<name>`.
    """
    table = labels.reset_index(drop=True)
    if classes is not None:
        table["label"] = pd.array(list(classes), dtype="string").take(
            table["label"].to_numpy(), allow_fill=True
        )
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
    csv.writer(header, delimiter=separator, lineterminator="\n").writerow(
        as_text(str(name)) for name in table
    )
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
    text = (
        column if isinstance(column.dtype, pd.StringDtype | pd.CategoricalDtype) else column.astype("string")
    )
    cells = pa.table({"text": pa.array(text)})["text"].combine_chunks().cast(pa.large_string())
    risky = pc.match_substring_regex(cells, r"^[^\pL\pN]").fill_null(False)
    if not risky.true_count:
        return cells
    return pc.replace_with_mask(cells, risky, as_cells(map(as_text, cells.filter(risky).tolist())))


def _workbook(table: pd.DataFrame) -> bytes:
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    check_limit("rows for one Excel sheet", len(table), EXCEL_ROWS, "Write .csv or .parquet instead.")
    book = Workbook(write_only=True)
    page = book.create_sheet()

    def cell(value: object) -> object:
        if not isinstance(value, str):
            return None if pd.isna(value) is True else value
        text = WriteOnlyCell(page, ILLEGAL_CHARACTERS_RE.sub("\ufffd", value))
        text.data_type = "s"  # openpyxl takes "=..." for a formula
        return text

    saved = io.BytesIO()
    try:
        page.append([cell(name) for name in table.columns])
        for row in table.itertuples(index=False):
            page.append([cell(value) for value in row])
        book.save(saved)
    except Exception as error:
        # openpyxl spools the sheet to a temporary file. Left open, it would fail again when collected.
        for writer in (page._rows, page._writer):
            with suppress(Exception):
                writer.close()
        if str(error).startswith("IO_"):  # lxml's spelling of a system error, such as IO_ENOSPC
            code = getattr(errno, str(error).removeprefix("IO_"), errno.EIO)
            raise OSError(code, os.strerror(code)) from None
        raise
    return saved.getvalue()
