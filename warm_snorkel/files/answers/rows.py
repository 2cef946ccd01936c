"""Find the row that a line of answers is about, and check that it is still the same row."""

import re
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import cast
from unicodedata import normalize

import pandas as pd
import pyarrow.compute as pc

from warm_snorkel.errors import WarmError
from warm_snorkel.files.answers.fingerprints import Change, Fingerprints
from warm_snorkel.files.answers.first_format import first_fingerprints, json_read_as_csv
from warm_snorkel.files.answers.kept_rows import kept_rows_path
from warm_snorkel.files.answers.lines import CHECK, KIND, OWN_COLUMNS, Line
from warm_snorkel.files.parsing.sheet import Sheet, cell_text, warn
from warm_snorkel.files.rules_file import RulesFile
from warm_snorkel.model.data.answers import VOLUNTEERED
from warm_snorkel.utils.names import fold, listing, matching

FORMATS = "r", "s"  # with which fingerprints start
CORRECTED = "corrected"  # in place of a fingerprint
PADDED_NUMBER = re.compile(r"0*(\d+)(?:[.,]0+)?")


def row_number_name(columns: Iterable[str]) -> str:
    """The name under which files give row numbers, for a table without ids."""
    return "row_number" if matching("row", columns) else "row"


def id_column_of(used: list[str], table: Sheet) -> str | None:
    """The table's id column when none is named: one that the answers' header `used`, or else `id`."""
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
    kept: pd.DataFrame  # answered rows as they last were in the table
    rules: RulesFile | None  # None once the table is as an earlier release read it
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
        if id_ in self.kept.index:
            return [id_]
        # A fingerprint shows that the row was once in the table.
        return self._respelled_ids.get(_loose(id_), [id_] if line[CHECK].startswith(FORMATS) else [])

    def rows(self, lines: list[Line], path: Path) -> dict[Line, Hashable]:
        """The row of each line, checked. One that has left the table goes by its id."""
        found = {}
        for line in lines:
            id_, rows = line[self.key], self.candidates(line)
            if len(rows) > 1:
                raise WarmError(
                    f"{line.place}: the id {id_!r} could mean any of {listing(rows)}. "
                    "Write it as the table does."
                )
            if not rows:
                fix = "Mend the id. If the row has left, run the command once on a table that has it."
                if self.by_number:
                    fix = f"Its rows are numbered 0 to {len(self.table) - 1}."
                raise WarmError(f"{line.place}: the table has no row with {self.key} {id_!r}. {fix}")
            found[line] = rows[0]
        self._check({line: row for line, row in found.items() if row in self.table.index}, path)
        return found

    def name(self, row: Hashable) -> str:
        """What a new line calls the row."""
        if row not in self.table.index:
            return str(row)
        return str(self._position(row) if self.by_number else self._ids[self._position(row)])

    def fingerprint(self, row: Hashable) -> str:
        return self._fingerprints.of(self._position(row)) if row in self.table.index else ""

    def _earlier_fingerprint(self, line: Line, row: Hashable) -> str:
        """A typed line has none of its own, so the kept copy of its row gives one."""
        if line[CHECK] or fold(line[KIND]) != VOLUNTEERED:
            return "" if fold(line[CHECK]) == CORRECTED else line[CHECK]
        key = self._ids[self._position(row)] if self.id_name else self._position(row)
        return self._kept_fingerprints.get(key, "")

    def _check(self, rows: dict[Line, Hashable], path: Path) -> None:
        """Raise unless each line is still about the row that was answered. Ids allow corrections."""
        checks = {line: self._earlier_fingerprint(line, row) for line, row in rows.items()}
        changes = {line: self._change(rows[line], check) for line, check in checks.items() if check}
        doubtful = [line for line, change in changes.items() if change is Change.DOUBTFUL]
        wrong = [line for line, change in changes.items() if change is Change.REPLACED]
        if self.by_number:
            wrong = [line for line, change in changes.items() if change is not Change.NONE]
        elif len(doubtful) > max(1, len(changes) / 3):
            wrong += doubtful
        if wrong:
            cause = "was sorted or rows were removed" if self.by_number else "has new ids"
            others = f", as have {len(wrong) - 1:,} more" if len(wrong) > 1 else ""
            copy = f" If the answers are about this table, delete {kept_rows_path(path)}."
            raise WarmError(
                f"{wrong[0].place}: {self.key} {wrong[0][self.key]} of the table has changed since it was "
                f"answered{others}. If the table {cause}, use the earlier table. "
                f"If only values were corrected, write {CORRECTED!r} in the line's {CHECK!r} cell."
                + ("" if wrong[0][CHECK] else copy)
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
        earlier = [(id_, id_) for id_ in self.kept.index if isinstance(id_, str) and id_ not in self._ids]
        for id_, row in chain(zip(self._ids.tolist(), self.table.index.tolist(), strict=True), earlier):
            rows.setdefault(_loose(str(id_)), []).append(row)
        return rows

    @cached_property
    def _fingerprints(self) -> Fingerprints:
        return self._of(self.table)

    @cached_property
    def _kept_fingerprints(self) -> dict[Hashable, str]:
        fingerprints = self._of(self.kept)
        return {row: fingerprints.of(position) for position, row in enumerate(self.kept.index)}

    def _of(self, rows: pd.DataFrame) -> Fingerprints:
        ids = [] if self.by_number else matching(self.id_name or "", rows.columns)
        return Fingerprints(rows.drop(columns=ids))

    @cached_property
    def _as_released(self) -> "RowFinder | None":
        table = json_read_as_csv(self.sheet, self.rules, self.id_name) if self.sheet and self.rules else None
        return None if table is None else replace(self, table=table, rules=None)

    def _change(self, row: Hashable, check: str) -> Change:
        if (row, check) not in self._changes:
            if check.startswith("r"):
                is_same = check in first_fingerprints(self.table, self.sheet, self._position(row))
                change = Change.NONE if is_same else Change.REPLACED
            else:
                change = self._fingerprints.change(self._position(row), check)
            if change is not Change.NONE and self._as_released:
                change = min(change, self._as_released._change(row, check))
            self._changes[row, check] = change
        return self._changes[row, check]


def _loose(id_: str) -> str:
    """An id as it comes back from a spreadsheet, which turns 007 into 7."""
    number = PADDED_NUMBER.fullmatch(id_)
    return number[1] if number else fold(id_)
