"""The answers file: an id column and `label`, kept by hand or by `warm ask`."""

import codecs
import csv
import re
import warnings
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice, product
from pathlib import Path
from typing import cast
from unicodedata import normalize

import numpy as np
import pandas as pd
from filelock import FileLock

from warm_snorkel.errors import WarmError, WarmWarning
from warm_snorkel.files.fingerprints import Change, Fingerprints, first_format
from warm_snorkel.files.outputs import as_text, from_text, separator_for
from warm_snorkel.files.parsing.formats import format_of
from warm_snorkel.files.parsing.opening import Sheet, read_sheet
from warm_snorkel.files.rules_file import RulesFile
from warm_snorkel.files.settings import Settings
from warm_snorkel.utils.atomic import replacing
from warm_snorkel.utils.names import fold, listing, matching

LABEL, KIND, CHECK, SETTINGS = OWN_COLUMNS = "label", "asked", "row_check", "asked_with"
SKIPPED, AUDIT, SECOND_OPINION = "skipped", "audit", "second opinion"
MAX_READINGS = 1024
PADDED_NUMBER = re.compile(r"0*(\d+)(?:[.,]0+)?")


@dataclass
class Answers:
    """Class ids by row. Audit answers are apart, because their rows were drawn at random."""

    taught: dict[Hashable, int] = field(default_factory=dict)
    audit: dict[Hashable, int] = field(default_factory=dict)
    skipped: list[Hashable] = field(default_factory=list)
    asked: list[Hashable] = field(default_factory=list)  # all of the above, in the file's order

    @property
    def known(self) -> dict[Hashable, int]:
        """The taught and the audit answers together."""
        return self.taught | self.audit


def merge_answers(by_file: Mapping[Path, Answers]) -> Answers:
    """The answers of several files. Where they differ the majority decides, and a tie decides nothing."""
    merged, disputed = Answers(), []
    opinions: dict[Hashable, Counter[int]] = {}
    for answers in by_file.values():
        for row, class_id in answers.known.items():
            opinions.setdefault(row, Counter())[class_id] += 1
    chosen = {row for answers in by_file.values() for row in answers.taught}
    merged.asked = list(dict.fromkeys(row for answers in by_file.values() for row in answers.asked))
    for row in merged.asked:
        top = opinions.get(row, Counter()).most_common(2)
        if len(top) > 1:
            disputed.append(row)
        if not top or (len(top) > 1 and top[0][1] == top[1][1]):
            merged.skipped.append(row)
        else:
            (merged.taught if row in chosen else merged.audit)[row] = top[0][0]
    if disputed:
        _warn(
            f"{' and '.join(map(str, by_file))} disagree about the rows {listing(disputed)}. "
            "The majority decides each; a tie is left to the model."
        )
    return merged


def recorded_settings(path: Path) -> Settings:
    """The settings with which `warm ask` last added to a file; none for a file that was made by hand."""
    sheet = read_sheet(path, [LABEL])
    cells = _cells(sheet, SETTINGS)
    for position in reversed(range(len(cells))):
        if cells[position]:
            try:
                return Settings.from_text(cells[position])
            except WarmError as error:
                raise WarmError(f"{sheet.place(position)}: in the column {SETTINGS!r}, {error}") from None
    return Settings()


def lock_beside(path: Path, purpose: str = "lock") -> FileLock:
    """A lock that every process shares, under whichever name it opened the file."""
    target = path.resolve()
    return FileLock(target.with_name(f".{target.name}.{purpose}"), timeout=10)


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
    shared = [n for n in used if fold(n) not in OWN_COLUMNS and matching(n, table.columns)]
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
    """The answers about one table. `id_name` is its id column, or None if its rows go by number.

    `settings` are recorded with each new answer. `sheet` is the table as it was saved.
    """

    path: Path
    table: pd.DataFrame
    id_name: str | None
    rules: RulesFile
    cardinality: int
    settings: Settings | None = None
    sheet: Sheet | None = None
    _changes: dict[tuple[Hashable, str], Change] = field(default_factory=dict, init=False, repr=False)
    _saved_text: dict[str, list[str]] = field(default_factory=dict, init=False, repr=False)

    def read(self) -> Answers:
        """Every answer and skip. A line with an empty label is a question that is still open."""
        sheet = read_sheet(self.path, [LABEL])
        answers = Answers()
        if not sheet.columns:
            return answers
        key = self._key(list(sheet.columns))
        if "model" in _cells(sheet, "source") and any(name.startswith("p_") for name in sheet.columns):
            raise WarmError(
                f"{self.path} holds the model's own labels, which are not answers. "
                "Keep only the rows that were checked, and only the id and label columns."
            )
        seen: dict[Hashable, int] = {}
        skipped, changes = {}, {}
        lines = list(zip(*(_cells(sheet, name) for name in (key, LABEL, KIND, CHECK)), strict=True))
        for position in sorted(range(len(lines)), key=lambda each: fold(lines[each][2]) == SECOND_OPINION):
            id_, label, kind, check = lines[position]
            if not label and fold(kind) != SKIPPED:
                continue
            try:
                row = self._row(key, id_)
                if check:
                    changes[position] = self._change(key, row, check)
                if not label:
                    skipped[row] = position
                    continue
                class_id = self.rules.class_id(label, self.cardinality)
                if answers.taught.get(row, answers.audit.get(row, class_id)) != class_id:
                    conflict = f"{id_!r} has another label at {sheet.place(seen[row])}"
                    if fold(kind) != SECOND_OPINION:
                        raise WarmError(f"{conflict}. Keep one of them.")
                    _warn(f"{sheet.place(position)}: {conflict}, which is used. Delete the wrong one.")
            except WarmError as error:
                raise WarmError(f"{sheet.place(position)}: {error}") from None
            if seen.setdefault(row, position) == position:
                (answers.audit if fold(kind) == AUDIT else answers.taught)[row] = class_id
        self._check_rows(sheet, key, changes)
        answers.skipped = [row for row in skipped if row not in seen]
        order = skipped | seen
        answers.asked = sorted(order, key=order.__getitem__)
        return answers

    def record(self, row: Hashable, class_id: int | None, *, audit: bool = False) -> int | None:
        """Save an answer, or a skip if `class_id` is None. It is on disk when this returns.

        An answer that the row has already is never replaced. Its class is returned, and a new answer
        is kept beside it.
        """
        with self._editing() as (header, lines):
            key = self._key(header)
            position = self._position(row)
            own = self._lines_about(row, key, lines)
            answered = [line for line in own if _cell(line, LABEL)]
            answered.sort(key=lambda line: fold(_cell(line, KIND)) == SECOND_OPINION)
            earlier = self._class_in(answered[0]) if answered else None
            if class_id is None and answered:
                return earlier
            kind = SKIPPED if class_id is None else AUDIT if audit else ""
            names = self.rules.classes or [str(number) for number in range(self.cardinality)]
            cells = {
                key: str(position if self._is_numbering(key) else row),
                LABEL: "" if class_id is None else names[class_id],
                KIND: kind if earlier in (None, class_id) else SECOND_OPINION,
                CHECK: self._fingerprints(key).of(position),
                SETTINGS: self.settings.to_text() if self.settings else "",
            }
            if answered or not own:
                lines.append({})
            for name, cell in cells.items():
                if cell and not matching(name, header):
                    header.append(name)
                # Every line holds the latest settings, so that they survive sorting and deleting lines.
                others = [line for line in lines if _cell(line, name)] if name == SETTINGS and cell else []
                for line in [*others, lines[-1] if answered or not own else own[0]]:
                    line[(matching(name, header) or [name])[0]] = as_text(cell)
            self._add_fingerprints(key, matching(CHECK, header)[0], lines)
            return earlier

    def withdraw(self, row: Hashable) -> None:
        """Remove a row's answers and skips, and keep any notes beside them."""
        with self._editing() as (header, lines):
            key = self._key(header)
            for line in self._lines_about(row, key, lines):
                _clear(line, key, lines)

    def undo(self, row: Hashable, class_id: int | None) -> None:
        """Undo one `record`, and leave what anyone else has said about the row."""
        with self._editing() as (header, lines):
            key = self._key(header)
            for line in reversed(self._lines_about(row, key, lines)):
                if self._class_in(line) == class_id and (_cell(line, LABEL) or _cell(line, KIND)):
                    _clear(line, key, lines)
                    break

    @contextmanager
    def _editing(self) -> Iterator[tuple[list[str], list[dict[str, str]]]]:
        # Read afresh, under a lock, to keep what an editor or a second terminal has added meanwhile.
        check_appendable(self.path)
        with lock_beside(self.path):
            header = [self.id_name or self._numbering, LABEL]
            lines, titles, separator = [], [], separator_for(self.path)
            if self.path.exists() and (sheet := read_sheet(self.path, [LABEL])).columns:
                self.read()  # another terminal may have filled it from another version of the table
                header, titles, separator = list(sheet.columns), sheet.titles, sheet.separator or separator
                rows = zip(*(sheet.text(name).tolist() for name in header), strict=True)
                lines = [dict(zip(header, cells, strict=True)) for cells in rows]
            yield header, lines
            # Without the mark, Excel would garble the accents in a file that it saved itself.
            saved = self.path.read_bytes() if self.path.exists() else b""
            is_utf8 = saved.decode(errors="ignore").encode() == saved
            encoding = "utf-8" if is_utf8 and not saved.startswith(codecs.BOM_UTF8) else "utf-8-sig"
            with replacing(self.path) as draft, draft.open("w", encoding=encoding, newline="") as file:
                writer = csv.writer(file, delimiter=separator)
                writer.writerows([*titles, [as_text(from_text(name)) for name in header]])
                writer.writerows([line.get(name, "") for name in header] for line in lines)

    def _key(self, header: list[str]) -> str:
        """The column of the file that says which row each answer is about."""
        headings = [self._numbering]
        if self.id_name:
            # Plain `id` will do, unless the table has another column of that name.
            plain = [] if matching("id", self.table.columns) else ["id"]
            headings = [self.id_name, as_text(self.id_name), *plain, self._numbering]
        found = [name for heading in headings for name in matching(heading, header)]
        if found and matching(LABEL, header):
            return found[0]
        raise WarmError(
            f"{self.path} needs the columns {headings[0]!r} and 'label', but has {listing(header)}."
            + ("" if self.id_name else " If the table has an id column, name it with --id.")
        )

    def _is_numbering(self, key: str) -> bool:
        return fold(key) == self._numbering != fold(self.id_name)

    @cached_property
    def _numbering(self) -> str:
        return row_number_name(self.table.columns)

    def _class_in(self, line: dict[str, str]) -> int | None:
        label = _cell(line, LABEL)
        return self.rules.class_id(label, self.cardinality) if label else None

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

    def _position(self, row: Hashable) -> int:
        return cast(int, self.table.index.get_loc(row))

    def _fingerprints(self, key: str) -> Fingerprints:
        return self._of_whole_rows if self._is_numbering(key) else self._without_ids

    @cached_property
    def _of_whole_rows(self) -> Fingerprints:
        return Fingerprints(self.table)

    @cached_property
    def _without_ids(self) -> Fingerprints:
        return Fingerprints(self.table.drop(columns=matching(self.id_name or "", self.table.columns)))

    def _add_fingerprints(self, key: str, column: str, lines: list[dict[str, str]]) -> None:
        """Tie answers to their rows that were typed in by hand, or that have the weaker first format."""
        for line in lines:
            if _cell(line, LABEL) and line.get(column, "")[:1] in ("", "r"):
                row = self._row(key, from_text(line[key]))
                line[column] = self._fingerprints(key).of(self._position(row))

    def _change(self, key: str, row: Hashable, check: str) -> Change:
        if (row, check) not in self._changes:
            if check.startswith("r"):
                change = Change.NONE if check in self._in_first_format(row) else Change.REPLACED
            else:
                change = self._fingerprints(key).change(self._position(row), check)
            self._changes[row, check] = change
        return self._changes[row, check]

    def _in_first_format(self, row: Hashable) -> Iterator[str]:
        """What the row's fingerprint could have been, the likeliest first."""
        values = self.table.loc[[row]].astype(object).iloc[0].to_dict()
        yield first_format(values.values())
        # That format saw some cells as text that now have a type: vectors, WAHR, or #N/A among words.
        readings = []
        for name, value in values.items():
            is_gap = pd.isna(value) is True and self.table[name].dtype.kind != "f"
            is_retyped = self.sheet and (is_gap or isinstance(value, bool | np.ndarray))
            text = self._as_saved(str(name))[self._position(row)] if is_retyped else ""
            readings.append([text, value] if fold(text) not in ("", "true", "false") else [value])
        yield from map(first_format, islice(product(*readings), MAX_READINGS))

    def _as_saved(self, name: str) -> list[str]:
        if self.sheet and name not in self._saved_text:
            self._saved_text[name] = self.sheet.text(matching(name, self.sheet.columns)[0]).tolist()
        return self._saved_text[name]

    def _check_rows(self, sheet: Sheet, key: str, changes: dict[int, Change]) -> None:
        """Raise unless each line is still about the row that was answered. Ids allow corrections."""
        doubtful = [position for position, change in changes.items() if change is Change.DOUBTFUL]
        wrong = [position for position, change in changes.items() if change is Change.REPLACED]
        if self._is_numbering(key):
            wrong = [position for position, change in changes.items() if change is not Change.NONE]
        elif len(doubtful) > max(1, len(changes) / 3):
            wrong += doubtful
        if wrong:
            cause = "was sorted or rows were removed" if self._is_numbering(key) else "has new ids"
            others = f", as have {len(wrong) - 1:,} more" if len(wrong) > 1 else ""
            first = f"{sheet.place(wrong[0])}: {key} {_cells(sheet, key)[wrong[0]]}"
            raise WarmError(
                f"{first} of the table has changed since it was answered{others}. If the table {cause}, "
                f"use the earlier table. If only values were corrected, empty the line's {CHECK!r} cell."
            )
        if doubtful:
            ids = _cells(sheet, key)
            _warn(
                f"{self.path}: {key} {listing(ids[position] for position in doubtful)} changed after being "
                "answered. This is taken for a correction; if it is another row, delete its answer."
            )


def _cells(sheet: Sheet, name: str) -> list[str]:
    found = matching(name, sheet.columns)
    if not found:
        return [""] * len(sheet.lines)
    return [from_text(cell) for cell in sheet.text(found[0]).tolist()]


def _cell(line: dict[str, str], name: str) -> str:
    found = [name] if name in line else matching(name, line)
    return from_text(line[found[0]]) if found else ""


def _clear(line: dict[str, str], key: str, lines: list[dict[str, str]]) -> None:
    """Empty our cells of a line, and drop it unless it holds notes."""
    line.update({name: "" for name in line if fold(name) in OWN_COLUMNS})
    if not any(cell for name, cell in line.items() if name != key):
        lines.remove(line)


def _warn(message: str) -> None:
    warnings.warn(message, WarmWarning, stacklevel=2)


def _loose(id_: str) -> str:
    """An id as it comes back from a spreadsheet, which turns 007 into 7."""
    number = PADDED_NUMBER.fullmatch(id_)
    return number[1] if number else fold(id_)
