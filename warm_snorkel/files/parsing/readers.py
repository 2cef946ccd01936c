"""Read a file in any format, before any value is interpreted."""

import gzip
import zlib
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from warm_snorkel.errors import WarmError
from warm_snorkel.files.parsing import label_studio
from warm_snorkel.files.parsing.decoding import read_utf8
from warm_snorkel.files.parsing.delimited import read_delimited
from warm_snorkel.files.parsing.formats import format_of
from warm_snorkel.files.parsing.records import read_records, sheet_of_records
from warm_snorkel.files.parsing.sheet import Sheet, check_rows, column_names
from warm_snorkel.files.parsing.workbook import read_workbook


def read_sheet(
    path: Path, expected: Collection[str] = (), encoding: str | None = None, *, as_answers: bool = False
) -> Sheet:
    """Read any supported format. `expected` names help to tell the header from the rows above it.

    An export of Label Studio gives its tasks, or with `as_answers` its annotations.
    """
    path.open("rb").close()  # a missing file gets the same error in every format
    kind = format_of(path)
    if kind == "excel":
        return read_workbook(path, expected)
    if kind == "parquet":
        return read_parquet(path)
    try:
        text, encoding = read_utf8(path, encoding)
        if kind == "text":
            return replace(read_delimited(path, text, expected), encoding=encoding)
        records = read_records(path, text.decode())
        records = label_studio.as_answers(path, records) if as_answers else label_studio.as_rows(records)
        return sheet_of_records(path, records)
    except UnicodeEncodeError as error:
        raise WarmError(
            f"{path} holds {error.object[error.start]!a}, half of a character such as an emoji. Delete it."
        ) from None
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise WarmError(f"{path} is damaged: {error}.") from None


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
