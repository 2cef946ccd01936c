"""Row fingerprints, which tell a row that was corrected from another row that has taken its place."""

import hashlib
import re
from collections.abc import Mapping
from enum import IntEnum, auto
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from warm_snorkel.files.parsing.sheet import cell_text
from warm_snorkel.utils.names import fold

MAX_CELLS = 8
SAMPLE_ROWS = 2000
RARE_SHARE = 0.02
# The first letter gives the format, and keeps a spreadsheet from reading the rest as a number.
FINGERPRINT = re.compile(r"s([0-9a-f]{4})([0-9a-f]{8})((?:[0-9a-f]{8})*)")


class Change(IntEnum):
    """How far a row differs from the row that was answered."""

    NONE = auto()
    CORRECTED = auto()
    DOUBTFUL = auto()  # in a few cells, and the others are too common to show that it is the same row
    REPLACED = auto()


class Fingerprints:
    """A fingerprint hashes the set of columns, the whole row, and each of the row's rarest cells.

    Every cell is hashed with its column's name, so the order of the columns does not matter.
    """

    def __init__(self, table: pd.DataFrame) -> None:
        self.table = table
        self._columns = {str(name): column for name, column in table.items()}
        self._arrays = {name: column.array for name, column in self._columns.items()}
        self._keys = {name: _digest(4, fold(name)) for name in self._columns}
        keys = pd.Series(self._keys, dtype=object).drop_duplicates(keep=False)
        self._names = dict(zip(keys, keys.index, strict=True))  # without the few columns that share a key
        self._columns_digest = _digest(4, *sorted(self._keys.values()))
        self._digests: dict[str, np.ndarray] = {}

    def of(self, position: int) -> str:
        """The fingerprint of the row at `position`."""
        cells = self._cells(position)
        rarest = sorted(cells, key=lambda name: (self._counts[name].get(cells[name], 0), self._keys[name]))
        parts = [self._keys[name] + _digest(4, cells[name]) for name in rarest[:MAX_CELLS]]
        return f"s{self._columns_digest}{_row_digest(cells)}{''.join(parts)}"

    def change(self, position: int, fingerprint: str) -> Change:
        """Compare the row at `position` with a fingerprint. Added and dropped columns do not count."""
        if not (found := FINGERPRINT.fullmatch(fingerprint)):
            return Change.REPLACED
        cells, has_same_columns = self._cells(position), found[1] == self._columns_digest
        if has_same_columns and found[2] == _row_digest(cells):
            return Change.NONE
        saved = [(part[:4], part[4:]) for part in re.findall(".{8}", found[3])]
        expected = {self._names[key]: digest for key, digest in saved if key in self._names}
        if saved and not expected:
            # With every column renamed, only the values are left to go by.
            values = {_digest(4, cell) for cell in cells.values()}
            return Change.NONE if values >= {digest for _, digest in saved} else Change.REPLACED
        same = [name for name, digest in expected.items() if _digest(4, cells[name]) == digest]
        if not (changed := len(expected) - len(same)):
            return Change.CORRECTED if has_same_columns else Change.NONE
        differs = pd.DataFrame({n: self._column_digests(n) != int(own, 16) for n, own in expected.items()})
        is_elsewhere = differs.sum(axis=1).min() <= (changed - 1) // 2
        n_alike = (~differs[[name for name in same if not self._is_counter(name)]].any(axis=1)).sum()
        if not is_elsewhere and n_alike <= max(1, RARE_SHARE * len(self.table)):
            return Change.CORRECTED
        # Correcting one category changes two cells of a one-hot row.
        is_slight = changed <= 2 or (not is_elsewhere and changed < len(expected) * 2 / 3)
        return Change.DOUBTFUL if is_slight else Change.REPLACED

    def _is_counter(self, name: str) -> bool:
        """Such a column starts again with the ids, so it shows nothing."""
        column = self._columns[name]
        return column.dtype.kind in "iu" and column.is_unique and np.ptp(column) == len(column) - 1

    def _cells(self, position: int) -> dict[str, str]:
        return {name: _spelling(column[position]) for name, column in self._arrays.items()}

    @cached_property
    def _counts(self) -> dict[str, dict[str, int]]:
        step, counts = max(1, len(self.table) // SAMPLE_ROWS), {}
        for name, column in self._columns.items():
            codes, spellings = _factorized(column.iloc[::step])
            counts[name] = dict(zip(spellings, np.bincount(codes).tolist(), strict=True))
        return counts

    def _column_digests(self, name: str) -> np.ndarray:
        if name not in self._digests:
            codes, spellings = _factorized(self._columns[name])
            digests = [int(_digest(4, spelling), 16) for spelling in spellings]
            self._digests[name] = np.array(digests, np.uint16)[codes]
        return self._digests[name]


def _factorized(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Each cell's place in a list of the column's distinct values, as they are spelled."""
    if column.dtype == object:  # its cells may be lists, which have no hash
        column = column.map(_spelling)
    codes, values = column.factorize(use_na_sentinel=False)
    return codes, [*map(_spelling, pd.Series(values).array)]


def _spelling(value: Any) -> str:
    """A cell in the form that it keeps when the table is saved in another format."""
    if isinstance(value, np.ndarray | list):
        return " ".join(map(_spelling, value))
    if isinstance(value, np.float32):
        value = float(str(value))
    if isinstance(value, bool | int | float | np.bool_ | np.number):
        # Rounded as spreadsheets round; adding zero turns -0 into 0.
        return "" if value != value else f"{float(value) + 0.0:.12g}"
    return re.sub(r"^(\d{4}-\d\d-\d\d) (?=\d\d:)", r"\1T", cell_text(value)).removesuffix("T00:00:00")


def _row_digest(cells: Mapping[str, str]) -> str:
    return _digest(8, *sorted(f"{fold(name)}={cell}" for name, cell in cells.items()))


def _digest(length: int, *texts: str) -> str:
    return hashlib.blake2s("\x1f".join(texts).encode(errors="replace"), digest_size=length // 2).hexdigest()
