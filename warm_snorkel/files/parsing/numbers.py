"""Read columns of numbers, with a decimal point or a decimal comma."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from warm_snorkel.files.parsing.cells import (
    MISSING,
    Cells,
    UnclearValue,
    blanked,
    distinct,
    sample,
    sample_values,
)

SPELLINGS = {
    mark: re.compile(
        rf"[-+]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group} '\u2019]\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)"
        r"(?:e[-+]?\d+)?|[-+]?inf(?:inity)?"
    )
    for mark, group in [(".", ","), (",", ".")]
}
PLAIN = {".": str.maketrans("", "", ", '\u2019"), ",": str.maketrans(",", ".", ". '\u2019")}
WITH_UNIT = re.compile(r"([$€£¥]?) ?-?\d[\d., ]*(%|[$€£¥]|(?<= )[^\d\s]{1,8})?")
CODE = re.compile(r"[a-z]{1,4}-?\d[\w.]*")
PADDED = re.compile(r"0\d+")
EXACT_DIGITS = 15  # a float holds no more


@dataclass
class ParsedNumbers:
    """A column's values under each decimal mark that fits all its cells."""

    by_mark: dict[str, np.ndarray]
    example: str = ""  # a cell whose value depends on the mark

    def settle(self, marks: set[str]) -> np.ndarray:
        """The values, given the marks that the rest of the file leaves possible."""
        if not self.example:
            return next(iter(self.by_mark.values()))
        if len(marks) == 1:
            return self.by_mark[next(iter(marks))]
        low, high = sorted((_value(_tidy(self.example), mark) for mark in ".,"), key=abs)
        raise UnclearValue(
            self.example,
            f"which could mean {low:g} or {high:g}. Save the table as .xlsx, "
            "or with commas between columns, decimal points and no thousands separators",
        )


def is_digit_code(cells: Cells) -> bool:
    """Whether a column of digits would lose leading zeros or last digits as numbers."""
    if not all(map(str.isdigit, sample_values(cells))):
        return False
    lengths = np.asarray(pc.binary_length(cells))
    fragile = (lengths > EXACT_DIGITS) | ((lengths > 1) & np.asarray(pc.starts_with(cells, "0")))
    return bool(pc.utf8_is_digit(cells.filter(fragile)).true_count)


def read_numbers(cells: Cells, *, points_may_group: bool) -> ParsedNumbers | None:
    """A column of numbers under each decimal mark, or None for any other column.

    `points_may_group` says that 1.234 might be a thousand and more, as in a file with semicolons.
    """
    sampled = sample(cells)
    some = [cell for cell in map(_tidy, sampled) if cell not in MISSING]
    if 4 * sum(map(_is_number, some)) < len(some):
        _refuse_units(cells, some)
        return None
    marks = ["."]
    if points_may_group and all(map(SPELLINGS[","].fullmatch, some)):
        marks = [".", ","] if all(map(SPELLINGS["."].fullmatch, some)) else [","]
    blanks = {cell for cell in sampled if _tidy(cell) in MISSING}
    if (values := _plain_numbers(cells, marks, blanks)) is not None:
        return ParsedNumbers(dict.fromkeys(marks, values))

    listed, codes = distinct(cells)
    tidied = {cell: _tidy(cell) for cell in listed}
    written = {cell: tidy for cell, tidy in tidied.items() if tidy not in MISSING}
    marks = [mark for mark in ".," if all(map(SPELLINGS[mark].fullmatch, written.values()))]
    if not marks:
        _refuse_strays(cells.tolist(), written)
        return None
    if len(marks) == 2 and not points_may_group and not any("," in cell for cell in written):
        marks = ["."]
    example = next((cell for cell in written if "." in cell or "," in cell), "") if len(marks) == 2 else ""
    by_mark = {}
    for mark in marks:
        value_of = {cell: _value(tidy, mark) for cell, tidy in written.items()}
        by_mark[mark] = np.array([value_of.get(cell, np.nan) for cell in listed])[codes]
    return ParsedNumbers(by_mark, example)


def resembles_numbers(cells: Cells) -> bool:
    """Whether a person might take this text for numbers: many cells are, or nearly all have a unit."""
    some = [cell for cell in map(_tidy, sample(cells)) if cell not in MISSING]
    with_units = sum(bool(WITH_UNIT.fullmatch(cell)) for cell in some)
    # Counted once each too, since one word such as "not measured" may fill most of a column.
    numeric = any(sum(map(_is_number, values)) > 0.1 * len(values) for values in (some, set(some)))
    return numeric or with_units > 0.9 * len(some)


def marks_in_use(columns: Iterable[ParsedNumbers]) -> set[str]:
    """The decimal marks that a file's unambiguous fractions show."""
    return {
        mark
        for column in columns
        for mark, values in column.by_mark.items()
        if not column.example and (np.modf(values)[0] != 0)[np.isfinite(values)].any()
    }


def _plain_numbers(cells: Cells, marks: list[str], blanks: set[str]) -> np.ndarray | None:
    """The usual case, without a Python call per cell: no thousands, and one value under all `marks`."""
    if "," in marks and pc.any(pc.match_substring(cells, ".")).as_py():
        return None
    cells = cells if "." in marks else pc.replace_substring(cells, ",", ".")
    try:
        return blanked(cells, {"", *blanks}).cast(pa.float64()).to_numpy(zero_copy_only=False, writable=True)
    except pa.ArrowInvalid:
        return None


def _tidy(cell: str) -> str:
    if cell.isascii():
        return cell.lower()
    # NFKC would turn 10² into 102.
    plain = "".join(
        c if c.isdigit() and not c.isdecimal() else unicodedata.normalize("NFKC", c) for c in cell
    )
    return plain.lower().replace("\u2212", "-")


def _is_number(tidy: str) -> bool:
    return any(spelling.fullmatch(tidy) for spelling in SPELLINGS.values())


def _value(tidy: str, mark: str) -> float:
    return float(tidy.translate(PLAIN[mark]))


def _refuse_strays(cells: list[str], written: dict[str, str]) -> None:
    """Raise if most of a column is numbers, unless the rest shows it to hold codes such as V57 or 007."""
    strays = {cell: tidy for cell, tidy in written.items() if not _is_number(tidy)}
    if not strays:
        cell = next(cell for cell, tidy in written.items() if not SPELLINGS["."].fullmatch(tidy))
        raise UnclearValue(cell, "but other cells have a decimal point. Use one decimal mark throughout")
    if any(map(PADDED.fullmatch, written)) or (len(strays) > 2 and all(map(CODE.fullmatch, strays.values()))):
        return
    if 2 * sum(cell in strays for cell in cells) <= sum(cell in written for cell in cells):
        raise UnclearValue(next(iter(strays)), "but the rest are numbers. Make it a plain number or empty it")


def _refuse_units(cells: Cells, some: list[str]) -> None:
    units = {found.groups() if (found := WITH_UNIT.fullmatch(cell)) else None for cell in some}
    if len(units) == 1 and any(units.pop() or ()):
        raise UnclearValue(sample_values(cells)[0], "a number with a unit. Save the column as plain numbers")
