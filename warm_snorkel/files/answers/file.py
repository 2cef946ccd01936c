"""Read the answers in a file, and add to them."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from warm_snorkel.errors import WarmError
from warm_snorkel.files.answers.lines import (
    CHECK,
    KIND,
    LABEL,
    OWN_COLUMNS,
    SETTINGS,
    Line,
    editing,
    read_lines,
)
from warm_snorkel.files.answers.merging import Answers
from warm_snorkel.files.answers.rows import RowFinder, row_number_name
from warm_snorkel.files.outputs import as_text
from warm_snorkel.files.parsing.sheet import Sheet, warn
from warm_snorkel.files.rules_file import RulesFile
from warm_snorkel.files.settings import Settings
from warm_snorkel.utils.names import fold, listing, matching

SKIPPED, AUDIT, SECOND_OPINION = "skipped", "audit", "second opinion"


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
    _finders: dict[str, RowFinder] = field(default_factory=dict, init=False, repr=False)

    def read(self) -> Answers:
        """Every answer and skip. A line with an empty label is a question that is still open."""
        header, lines = read_lines(self.path)
        return self._answers(header, lines) if header else Answers()

    def record(self, row: Hashable, class_id: int | None, *, audit: bool = False) -> int | None:
        """Save an answer, or a skip if `class_id` is None. It is on disk when this returns.

        An answer that the row has already is never replaced. Its class is returned, and a new answer
        is kept beside it.
        """
        with self._editing(row) as (finder, lines, own):
            answered = sorted((line for line in own if line[LABEL]), key=_is_second_opinion)
            earlier = self._class_in(answered[0]) if answered else None
            if class_id is None and answered:
                return earlier
            kind = SKIPPED if class_id is None else AUDIT if audit else ""
            new = own[0] if own and not answered else lines[-1]
            new[finder.key] = finder.name(row)
            new[LABEL] = "" if class_id is None else self.rules.class_names(self.cardinality)[class_id]
            new[KIND] = kind if earlier in (None, class_id) else SECOND_OPINION
            new[CHECK] = finder.fingerprint(row)
            for line in lines:
                # Every line holds the latest settings, so that they survive sorting and deleting lines.
                if self.settings and (line is new or line[SETTINGS]):
                    line[SETTINGS] = self.settings.to_text()
                # Tie answers to their rows that were typed in by hand, or that have the weaker first format.
                if line[LABEL] and line[CHECK][:1] in ("", "r"):
                    line[CHECK] = finder.fingerprint(finder.row(line))
            return earlier

    def undo(self, row: Hashable, class_id: int | None) -> None:
        """Undo one `record`, and leave any notes and what anyone else has said about the row."""
        with self._editing(row) as (finder, lines, own):
            for line in reversed(own):
                if self._class_in(line) == class_id and (line[LABEL] or line[KIND]):
                    for name in OWN_COLUMNS:
                        line[name] = ""
                    if not any(cell for name, cell in line.cells.items() if name != finder.key):
                        lines.remove(line)
                    break

    @contextmanager
    def _editing(self, row: Hashable) -> Iterator[tuple[RowFinder, list[Line], list[Line]]]:
        """All the lines, with a spare one at the end, and those about `row`."""
        with editing(self.path) as (header, lines):
            header += [] if header else [self.id_name or row_number_name(self.table.columns), LABEL]
            self._answers(header, lines)  # another terminal may have used another version of the table
            finder, spare = self._finder(header), Line(header, {})
            own = [line for line in lines if finder.candidates(line) == [row]]
            lines.append(spare)
            yield finder, lines, own
            if not spare.cells:
                lines.remove(spare)

    def _answers(self, header: list[str], lines: list[Line]) -> Answers:
        finder, answers = self._finder(header), Answers()
        if any(name.startswith("p_") for name in header) and any(line["source"] == "model" for line in lines):
            raise WarmError(
                f"{self.path} holds the model's own labels, which are not answers. "
                "Keep only the rows that were checked, and only the id and label columns."
            )
        rows: dict[Line, Hashable] = {}
        first: dict[Hashable, Line] = {}
        for line in sorted(lines, key=_is_second_opinion):
            if not line[LABEL] and fold(line[KIND]) != SKIPPED:
                continue
            try:
                row = rows[line] = finder.row(line)
                if (class_id := self._class_in(line)) is None:
                    continue
                if first.setdefault(row, line) is line:
                    (answers.audit if fold(line[KIND]) == AUDIT else answers.taught)[row] = class_id
                elif self._class_in(first[row]) != class_id:
                    conflict = f"{line[finder.key]!r} has another label at {first[row].place}"
                    if not _is_second_opinion(line):
                        raise WarmError(f"{conflict}. Keep one of them.")
                    warn(f"{line.place}: {conflict}, which is used. Delete the wrong one.")
            except WarmError as error:
                raise WarmError(f"{line.place}: {error}") from None
        finder.check(rows, self.path)
        asked = (rows[line] for line in lines if line in rows and first.get(rows[line], line) is line)
        answers.asked = list(dict.fromkeys(asked))
        answers.skipped = [row for row in answers.asked if row not in first]
        return answers

    def _finder(self, header: list[str]) -> RowFinder:
        """By the column of the file that says which row each answer is about."""
        headings = [row_number_name(self.table.columns)]
        if self.id_name:
            # Plain `id` will do, unless the table has another column of that name.
            plain = [] if matching("id", self.table.columns) else ["id"]
            headings = [self.id_name, as_text(self.id_name), *plain, *headings]
        found = [name for heading in headings for name in matching(heading, header)]
        if not found or not matching(LABEL, header):
            raise WarmError(
                f"{self.path} needs the columns {headings[0]!r} and 'label', but has {listing(header)}."
                + ("" if self.id_name else " If the table has an id column, name it with --id.")
            )
        return self._finders.setdefault(found[0], RowFinder(self.table, found[0], self.id_name, self.sheet))

    def _class_in(self, line: Line) -> int | None:
        return self.rules.class_id(line[LABEL], self.cardinality) if line[LABEL] else None


def _is_second_opinion(line: Line) -> bool:
    return fold(line[KIND]) == SECOND_OPINION
