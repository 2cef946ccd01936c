"""Find the row that a line of answers is about, and check that it is still the same row."""

import re
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, islice, product
from pathlib import Path
from typing import cast
from unicodedata import normalize

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from warm_snorkel.errors import WarmError
from warm_snorkel.files.answers.fingerprints import Change, Fingerprints, first_format
from warm_snorkel.files.answers.lines import CHECK, OWN_COLUMNS, Line, read_lines
from warm_snorkel.files.parsing.sheet import Sheet, cell_text, warn
from warm_snorkel.utils.names import fold, listing, matching

MAX_SPELLINGS = 1024
MIN_DEPARTED = 3  # fewer ids that nothing else vouches for are likelier to be mistyped
PADDED_NUMBER = re.compile(r"0*(\d+)(?:[.,]0+)?")


def row_number_name(columns: Iterable[str]) -> str:
    """The name under which files give row numbers, for a table without ids."""
    return "row_number" if matching("row", columns) else "row"


def id_column_of(answers: Path | None, table: Sheet) -> str | None:
    """The table's id column when none is named: the one that the answers use, or else a column `id`."""
    used = read_lines(answers)[0] if answers else []
    if matching(row_number_name(table.columns), used):
        return None
    shared = [n for n in used if fold(n) not in OWN_COLUMNS and matching(n, table.columns)]
    for name in [*shared, "id"]:
        if found := matching(name, table.columns):
            # Answers may be whole rows copied from the table, whose first column need not be the id.
            if shared == used[:1] == [name]:
                return found[0]
            ids = table.text(found[0])
            if pc.index(ids, "").as_py() < 0 and len(ids.unique()) == len(ids):
                return found[0]
    return None


@dataclass
class RowFinder:
    """The rows of `table`, as an answers file names them in its column `key`: by id, or by number."""

    table: pd.DataFrame
    key: str
    id_name: str | None
    sheet: Sheet | None
    earlier_ids: frozenset[Hashable]  # of rows that the table once had
    _changes: dict[tuple[Hashable, str], Change] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def by_number(self) -> bool:
        return fold(self.key) == row_number_name(self.table.columns) != fold(self.id_name)

    def candidates(self, line: Line) -> list[Hashable]:
        """The rows that a line could mean."""
        id_ = normalize("NFC", line[self.key])
        if self.by_number:
            number = PADDED_NUMBER.fullmatch(id_)
            return [self.table.index[int(number[1])]] if number and int(number[1]) < len(self.table) else []
        if id_ in self._ids:
            return [self.table.index[cast(int, self._ids.get_loc(id_))]]
        if id_ in self.earlier_ids:
            return [id_]
        # A fingerprint shows that the row was once in the table.
        return self._respelled_ids.get(_loose(id_), [id_] if line[CHECK] else [])

    def rows(self, lines: list[Line], path: Path) -> dict[Line, Hashable]:
        """The row of each line, checked. One that has left the table goes by its id."""
        unknown = {line[self.key] for line in lines if not self.candidates(line)}
        have_left = not self.by_number and MIN_DEPARTED <= len(unknown) < len(
            {line[self.key] for line in lines}
        )
        for line in lines:
            id_, rows = line[self.key], self.candidates(line)
            if len(rows) > 1:
                raise WarmError(
                    f"{line.place}: the id {id_!r} could mean any of {listing(rows)}. "
                    "Write it as the table does."
                )
            if not rows and not (have_left and id_):
                numbers = f" Its rows are numbered 0 to {len(self.table) - 1}." if self.by_number else ""
                raise WarmError(f"{line.place}: the table has no row with {self.key} {id_!r}.{numbers}")
        found = {line: self.row(line) for line in lines}
        self._check({line: row for line, row in found.items() if row in self.table.index}, path)
        return found

    def row(self, line: Line) -> Hashable:
        return (self.candidates(line) or [line[self.key]])[0]

    def name(self, row: Hashable) -> str:
        """What a new line calls the row."""
        if row not in self.table.index:
            return str(row)
        return str(self._position(row) if self.by_number else self._ids[self._position(row)])

    def fingerprint(self, row: Hashable) -> str:
        return self._fingerprints.of(self._position(row)) if row in self.table.index else ""

    def _check(self, rows: dict[Line, Hashable], path: Path) -> None:
        """Raise unless each line is still about the row that was answered. Ids allow corrections."""
        changes = {line: self._change(row, line[CHECK]) for line, row in rows.items() if line[CHECK]}
        doubtful = [line for line, change in changes.items() if change is Change.DOUBTFUL]
        wrong = [line for line, change in changes.items() if change is Change.REPLACED]
        if self.by_number:
            wrong = [line for line, change in changes.items() if change is not Change.NONE]
        elif len(doubtful) > max(1, len(changes) / 3):
            wrong += doubtful
        if wrong:
            cause = "was sorted or rows were removed" if self.by_number else "has new ids"
            others = f", as have {len(wrong) - 1:,} more" if len(wrong) > 1 else ""
            raise WarmError(
                f"{wrong[0].place}: {self.key} {wrong[0][self.key]} of the table has changed since it was "
                f"answered{others}. If the table {cause}, use the earlier table. "
                f"If only values were corrected, empty the line's {CHECK!r} cell."
            )
        if doubtful:
            warn(
                f"{path}: {self.key} {listing(line[self.key] for line in doubtful)} changed after being "
                "answered. This is taken for a correction; if it is another row, delete its answer."
            )

    def _position(self, row: Hashable) -> int:
        return cast(int, self.table.index.get_loc(row))

    @cached_property
    def _ids(self) -> pd.Index:
        """As text. A frame from Python may keep its ids as numbers, or in a column and not in its index."""
        index = self.table.index
        ids = pd.Index(self.table[self.id_name]) if self.id_name in self.table else index
        if ids.inferred_type != "string":
            return ids.map(cell_text)
        return index if index.equals(ids) else ids

    @cached_property
    def _respelled_ids(self) -> dict[str, list[Hashable]]:
        rows: dict[str, list[Hashable]] = {}
        earlier = [(id_, id_) for id_ in self.earlier_ids if id_ not in self._ids]
        for id_, row in chain(zip(self._ids.tolist(), self.table.index.tolist(), strict=True), earlier):
            rows.setdefault(_loose(str(id_)), []).append(row)
        return rows

    @cached_property
    def _fingerprints(self) -> Fingerprints:
        ids = [] if self.by_number else matching(self.id_name or "", self.table.columns)
        return Fingerprints(self.table.drop(columns=ids))

    def _change(self, row: Hashable, check: str) -> Change:
        if (row, check) not in self._changes:
            if check.startswith("r"):
                change = Change.NONE if check in self._in_first_format(row) else Change.REPLACED
            else:
                change = self._fingerprints.change(self._position(row), check)
            self._changes[row, check] = change
        return self._changes[row, check]

    def _in_first_format(self, row: Hashable) -> Iterator[str]:
        """What the row's fingerprint could have been, the likeliest first."""
        values = self.table.loc[[row]].astype(object).iloc[0].to_dict()
        yield first_format(values.values())
        # That format saw some cells as text that now have a type: vectors, WAHR, or #N/A among words.
        spellings = []
        for name, value in values.items():
            is_gap = pd.isna(value) is True and self.table[name].dtype.kind != "f"
            text = self._as_saved(str(name), row) if is_gap or isinstance(value, bool | np.ndarray) else ""
            spellings.append([text, value] if fold(text) not in ("", "true", "false") else [value])
        yield from map(first_format, islice(product(*spellings), MAX_SPELLINGS))

    def _as_saved(self, name: str, row: Hashable) -> str:
        if self.sheet is None:
            return ""
        column, position = self.sheet.columns[matching(name, self.sheet.columns)[0]], self._position(row)
        return "".join(map(cell_text, column[position : position + 1].tolist()))


def _loose(id_: str) -> str:
    """An id as it comes back from a spreadsheet, which turns 007 into 7."""
    number = PADDED_NUMBER.fullmatch(id_)
    return number[1] if number else fold(id_)
