"""The answers file: an id column and `label`, kept by hand or by `warm ask`."""

import codecs
import csv
import re
import zlib
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from unicodedata import normalize

import pandas as pd
from filelock import FileLock

from warm_snorkel.atomic import replacing
from warm_snorkel.errors import WarmError
from warm_snorkel.files.formats import format_of
from warm_snorkel.files.names import fold, listing, matching
from warm_snorkel.files.outputs import as_text, from_text, separator_for
from warm_snorkel.files.rules_file import RulesFile
from warm_snorkel.files.sheets import Sheet, cell_text, read_sheet

LABEL, KIND, CHECK = "label", "asked", "row_check"
SKIPPED, AUDIT = "skipped", "audit"
PADDED_NUMBER = re.compile(r"0*(\d+)(?:[.,]0+)?")


@dataclass
class Answers:
    """Class ids by row. Audit answers are apart, because their rows were drawn at random."""

    taught: dict[Hashable, int] = field(default_factory=dict)
    audit: dict[Hashable, int] = field(default_factory=dict)
    skipped: list[Hashable] = field(default_factory=list)
    asked: list[Hashable] = field(default_factory=list)  # all of the above, in the file's order


def row_number_name(columns: "pd.Index | list[str]") -> str:
    """The name under which files give row numbers, for a table without ids."""
    return "row_number" if matching("row", columns) else "row"


def check_appendable(path: Path) -> None:
    """Raise unless answers can be added to this file without harm to the rest of it."""
    if format_of(path) != "text" or path.suffix.lower() == ".gz":
        raise WarmError(f"New answers are saved as .csv or .tsv, so {path} will not do. Save it as CSV.")


def id_column_of(answers: Path | None, table: Sheet) -> str | None:
    """The table's id column when none is named: the one that the answers use, or else a column `id`."""
    used = list(read_sheet(answers, [LABEL]).columns) if answers and answers.exists() else []
    if matching(row_number_name(list(table.columns)), used):
        return None
    shared = [n for n in used if fold(n) not in (LABEL, KIND, CHECK) and matching(n, table.columns)]
    for name in [*shared, "id"]:
        if found := matching(name, table.columns):
            # Answers may be whole rows copied from the table, whose first column need not be the id.
            if shared == used[:1] == [name]:
                return found[0]
            ids = table.text(found[0]).tolist()
            if all(ids) and len(set(ids)) == len(ids):
                return found[0]
    return None


@dataclass
class AnswersFile:
    """The answers about one table. `id_name` is its id column, or None if its rows go by number."""

    path: Path
    table: pd.DataFrame
    id_name: str | None
    rules: RulesFile
    cardinality: int

    def read(self) -> Answers:
        """Every answer and skip. A line with an empty label is a question that is still open."""
        sheet = read_sheet(self.path, [LABEL])
        answers = Answers()
        if not sheet.columns:
            return answers
        key = self._key(list(sheet.columns))
        if "model" in self._cells(sheet, "source") and any(name.startswith("p_") for name in sheet.columns):
            raise WarmError(
                f"{self.path} holds the model's own labels, which are not answers. "
                "Keep only the rows that were checked, and only the id and label columns."
            )
        seen: dict[Hashable, int] = {}
        skipped = {}
        columns = [self._cells(sheet, name) for name in (key, LABEL, KIND, CHECK)]
        for position, (id_, label, kind, check) in enumerate(zip(*columns, strict=True)):
            if not label and fold(kind) != SKIPPED:
                continue
            try:
                row = self._row(key, id_)
                self._verify(row, id_, check)
                if not label:
                    skipped[row] = position
                    continue
                class_id = self.rules.class_id(label, self.cardinality)
                if answers.taught.get(row, answers.audit.get(row, class_id)) != class_id:
                    raise WarmError(
                        f"{id_!r} has another label at {sheet.place(seen[row])}. Keep one of them."
                    )
            except WarmError as error:
                raise WarmError(f"{sheet.place(position)}: {error}") from None
            if seen.setdefault(row, position) == position:
                (answers.audit if fold(kind) == AUDIT else answers.taught)[row] = class_id
        answers.skipped = [row for row in skipped if row not in seen]
        order = skipped | seen
        answers.asked = sorted(order, key=order.__getitem__)
        return answers

    def record(self, row: Hashable, class_id: int | None, *, audit: bool = False) -> None:
        """Save an answer, or a skip if `class_id` is None. It is on disk when this returns."""
        with self._editing() as (header, lines):
            key = self._key(header)
            position = self.table.index.get_loc(row)
            names = self.rules.classes or [str(number) for number in range(self.cardinality)]
            cells = {
                key: str(position if self._is_numbering(key) else row),
                LABEL: "" if class_id is None else names[class_id],
                KIND: SKIPPED if class_id is None else AUDIT if audit else "",
                CHECK: self._fingerprint(row) if self._is_numbering(key) else "",
            }
            if not (own := self._lines_about(row, key, lines)):
                lines.append({})
            for name, cell in cells.items():
                if cell and not matching(name, header):
                    header.append(name)
                for line in own or lines[-1:]:
                    line[(matching(name, header) or [name])[0]] = as_text(cell)

    def withdraw(self, row: Hashable) -> None:
        """Remove a row's answer or skip, and keep any notes beside it."""
        with self._editing() as (header, lines):
            key = self._key(header)
            for line in self._lines_about(row, key, lines):
                line.update({name: "" for name in header if fold(name) in (LABEL, KIND, CHECK)})
                if not any(cell for name, cell in line.items() if name != key):
                    lines.remove(line)

    @contextmanager
    def _editing(self) -> Iterator[tuple[list[str], list[dict[str, str]]]]:
        # Read afresh, under a lock, to keep what an editor or a second terminal has added meanwhile.
        check_appendable(self.path)
        target = self.path.resolve()
        with FileLock(target.with_name(f".{target.name}.lock"), timeout=10):
            header = [self.id_name or row_number_name(self.table.columns), LABEL]
            lines, titles, separator = [], [], separator_for(self.path)
            if self.path.exists() and (sheet := read_sheet(self.path, [LABEL])).columns:
                header, titles, separator = list(sheet.columns), sheet.titles, sheet.separator or separator
                rows = zip(*(sheet.text(name).tolist() for name in header), strict=True)
                lines = [dict(zip(header, cells, strict=True)) for cells in rows]
            yield header, lines
            # Without its mark, Excel would garble the accents in a file that it saved itself.
            is_marked = self.path.exists() and self.path.read_bytes().startswith(codecs.BOM_UTF8)
            encoding = "utf-8-sig" if is_marked else "utf-8"
            with replacing(self.path) as draft, draft.open("w", encoding=encoding, newline="") as file:
                writer = csv.writer(file, delimiter=separator)
                writer.writerows([*titles, [as_text(from_text(name)) for name in header]])
                writer.writerows([line.get(name, "") for name in header] for line in lines)

    def _key(self, header: list[str]) -> str:
        """The column of the file that says which row each answer is about."""
        numbering = row_number_name(self.table.columns)
        headings = [numbering]
        if self.id_name:
            # Plain `id` will do, unless the table has another column of that name.
            plain = [] if matching("id", self.table.columns) else ["id"]
            headings = [self.id_name, as_text(self.id_name), *plain, numbering]
        found = [name for heading in headings for name in matching(heading, header)]
        if found and matching(LABEL, header):
            return found[0]
        raise WarmError(
            f"{self.path} needs the columns {headings[0]!r} and 'label', but has {listing(header)}."
            + ("" if self.id_name else " If the table has an id column, name it with --id.")
        )

    def _is_numbering(self, key: str) -> bool:
        return fold(key) == row_number_name(self.table.columns) != fold(self.id_name)

    @staticmethod
    def _cells(sheet: Sheet, name: str) -> list[str]:
        found = matching(name, sheet.columns)
        if not found:
            return [""] * len(sheet.lines)
        return [from_text(cell) for cell in sheet.text(found[0]).tolist()]

    def _lines_about(self, row: Hashable, key: str, lines: list[dict[str, str]]) -> list[dict[str, str]]:
        return [line for line in lines if self._candidates(key, from_text(line[key])) == [row]]

    def _candidates(self, key: str, id_: str) -> list[Hashable]:
        number = PADDED_NUMBER.fullmatch(id_)
        if self._is_numbering(key):
            return [self.table.index[int(number[1])]] if number and int(number[1]) < len(self.table) else []
        id_ = normalize("NFC", id_)
        return [id_] if id_ in self.table.index else self._respelled_ids.get(_loose(id_), [])

    @cached_property
    def _respelled_ids(self) -> dict[str, list[Hashable]]:
        ids: dict[str, list[Hashable]] = {}
        for id_ in self.table.index.tolist():
            ids.setdefault(_loose(id_), []).append(id_)
        return ids

    def _row(self, key: str, id_: str) -> Hashable:
        rows = self._candidates(key, id_)
        if len(rows) > 1:
            raise WarmError(f"the id {id_!r} could mean any of {listing(rows)}. Write it as the table does.")
        if not rows:
            numbers = f" Its rows are numbered 0 to {len(self.table) - 1}." if self._is_numbering(key) else ""
            raise WarmError(f"the table has no row with {key} {id_!r}.{numbers}")
        return rows[0]

    def _fingerprint(self, row: Hashable) -> str:
        # Numbers are rounded as spreadsheets round them; the letter keeps one from reading this as a number.
        values = self.table.loc[[row]].astype(object).iloc[0].dropna()
        cells = sorted(f"{v:.12g}" if isinstance(v, int | float) else cell_text(v) for v in values)
        return f"r{zlib.crc32(chr(31).join(cells).encode()):08x}"

    def _verify(self, row: Hashable, id_: str, check: str) -> None:
        if check and check != self._fingerprint(row):
            raise WarmError(
                f"row {id_} of the table has changed since it was answered. If the table was sorted or rows "
                f"were removed, use the earlier table. If only values or columns changed, delete the column "
                f"{CHECK!r} from the answers."
            )


def _loose(id_: str) -> str:
    """An id as it comes back from a spreadsheet, which turns 007 into 7."""
    number = PADDED_NUMBER.fullmatch(id_)
    return number[1] if number else fold(id_)
