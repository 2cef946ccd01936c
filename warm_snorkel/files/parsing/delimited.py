"""Read CSV and TSV: with PyArrow where every row is regular, and else with `csv`, which can name a line."""

import csv
import re
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from warm_snorkel.errors import WarmError
from warm_snorkel.files.parsing.sheet import (
    ROWS_TO_INSPECT,
    Row,
    Sheet,
    check_rows,
    sheet_of_columns,
    sheet_of_rows,
    split_at_header,
)
from warm_snorkel.files.parsing.sniffing import find_separator

LONGEST_CELL = 2**27
BLOCK_BYTES = 2**24  # the memory of smaller blocks is not reused when they are joined
LINE = re.compile(rb"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
QUOTING = "Put the whole value in quotes, and double each quote inside it."


def read_delimited(path: Path, text: bytes, expected: Collection[str]) -> Sheet:
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_CELL))
    separator = find_separator(list(islice(_lines(text), ROWS_TO_INSPECT)))
    top, body = split_at_header(path, _split(path, _lines(text), separator), expected)
    return (top and _read_regular(path, text, top, separator)) or sheet_of_rows(path, top, body, separator)


def _lines(text: bytes) -> Iterator[str]:
    return (line[0].decode() for line in LINE.finditer(text))


def _read_regular(path: Path, text: bytes, top: list[Row], separator: str) -> Sheet | None:
    """The sheet, unless a row is uneven or has a quote that PyArrow would forgive in silence."""
    line, header = top[-1]
    line += sum(len(re.findall(r"\r\n?|\n", name)) for name in header)
    start = sum(len(each[0]) for each in islice(LINE.finditer(text), line))
    body, quoted = pa.py_buffer(text)[start:], text.find(b'"', start) >= 0
    if quoted:
        inside = r'[^"\r\n]' if separator == "\t" else '[^"]'
        cell = rf'("({inside}|"")*"| *([^" \r\n{separator}][^\r\n{separator}]*)?)'
        whole = pa.scalar(text[start:], pa.large_binary())
        if not pc.match_substring_regex(whole, rf"^({cell}[\r\n{separator}])*{cell}$").as_py():
            return None
    names = [str(position) for position in range(len(header))]
    try:
        table = pyarrow.csv.read_csv(
            body,
            # Memory that other threads allocate is not reused, which costs more than they save.
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=BLOCK_BYTES),
            pyarrow.csv.ParseOptions(
                delimiter=separator, newlines_in_values=quoted, ignore_empty_lines=False
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.large_string()), check_utf8=False
            ),
        )
    except pa.ArrowInvalid:
        return None
    check_rows(len(table))
    heights = np.ones(len(table), dtype=int)
    if quoted and text.count(b"\n", start, len(text) - 1) >= len(table):  # more than those between rows
        heights += sum(np.asarray(pc.count_substring(cells, "\n")) for cells in table.columns)
    columns = table.columns
    del table
    for position, cells in enumerate(columns):  # one by one, so that each reuses the last one's memory
        columns[position] = cells.combine_chunks()
    return sheet_of_columns(path, top, columns, line + 1 + heights.cumsum() - heights, separator)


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
