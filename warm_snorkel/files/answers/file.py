"""Read the answers in a file, and add to them."""

import shlex
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from warm_snorkel.errors import WarmError
from warm_snorkel.files.answers.kept_rows import read_kept_rows, write_kept_rows
from warm_snorkel.files.answers.lines import (
    CHECK,
    KIND,
    LABEL,
    OWN_COLUMNS,
    SETTINGS,
    Line,
    editing,
    is_unsure,
    lock_beside,
    read_lines,
)
from warm_snorkel.files.answers.merging import AUDIT, RECHECK, Annotation, Answers, majority
from warm_snorkel.files.answers.rows import FORMATS, RowFinder, row_number_name
from warm_snorkel.files.outputs import as_text
from warm_snorkel.files.parsing.sheet import Sheet, warn
from warm_snorkel.files.rules_file import RulesFile
from warm_snorkel.files.settings import Settings
from warm_snorkel.model.data.answers import ASKED, AUDITED, VOLUNTEERED
from warm_snorkel.utils.names import Label, fold, listing, matching

SKIPPED, SECOND_OPINION = "skipped", "second opinion"
MAX_SETTINGS_TEXT = 500_000  # characters in one file, since the settings may list 1,000 classes
ANNOTATOR_HEADINGS = (
    *("annotator", "by", "expert", "rater", "reviewer", "labeler", "labeller", "coder"),
    *("annotator_id", "annotator_name", "annotated_by", "answered_by", "labeled_by", "labelled_by"),
)


@dataclass
class AnswersFile:
    """The answers about one table. `id_name` is its id column, or None if its rows go by number.

    `settings` and `annotator` are recorded with each new answer. `sheet` is the table as it was saved.
    `others` are the job's other answers files, whose kept rows count too.
    """

    path: Path
    table: pd.DataFrame
    id_name: str | None
    rules: RulesFile
    cardinality: int
    settings: Settings | None = None
    sheet: Sheet | None = None
    others: Sequence[Path] = ()
    annotator: str = ""
    _finders: dict[str, RowFinder] = field(default_factory=dict, init=False, repr=False)
    _last_read: dict[bytes, Answers] = field(default_factory=dict, init=False, repr=False)

    def read(self) -> Answers:
        """Every answer and skip, even about rows that have left the table. An empty label is still open."""
        saved = self.path.read_bytes()
        if saved not in self._last_read:  # `warm ask` looks several times for each answer
            header, lines = read_lines(self.path, self._encoding)
            self._last_read = {saved: self._answers(header, lines) if header else Answers()}
        return self._last_read[saved]

    def record(self, row: Hashable, class_id: Label | None, *, kind: str = VOLUNTEERED) -> Label | None:
        """Save an answer of this `kind`, or a skip if `class_id` is None. It is on disk when this returns.

        The annotator's earlier answer is never erased, and stands unless this is a recheck. If it stands,
        its class is returned.
        """
        with self._editing(row) as (finder, lines, own):
            answered = [line for line in own if line[LABEL]]
            earlier = None if kind == RECHECK else self._last_word(own, finder)[0]
            if class_id is None and (earlier is not None or (answered and kind == RECHECK)):
                return earlier
            new = own[0] if own and not answered else lines[-1]
            opinion = kind if earlier in (None, class_id) else SECOND_OPINION
            self._fill(new, finder, Annotation(row, self.annotator, class_id, opinion))
            for line in lines:
                # Tie answers to their rows that were typed in by hand, or that have the weaker first format.
                if line is new or (line[LABEL] and not line[CHECK].startswith("s")):
                    for own_row in finder.candidates(line):
                        line[CHECK] = finder.fingerprint(own_row) or line[CHECK]
            if self.settings:
                # Many lines hold the latest settings, so that they survive sorting and deleting lines.
                settings = self.settings.to_text()
                for count, line in enumerate(line for line in lines if line is new or line[SETTINGS]):
                    line[SETTINGS] = settings if count * len(settings) < MAX_SETTINGS_TEXT else ""
            return earlier

    def add(self, given: Sequence[Annotation]) -> None:
        """Save answers and skips that were given elsewhere, about rows that the file does not have."""
        with self._editing(None) as (finder, lines, _):
            for each in given:
                line = Line(lines[-1].header, {})
                self._fill(line, finder, each._replace(kind=AUDIT if each.origin == AUDITED else each.origin))
                line[CHECK] = finder.fingerprint(each.row)
                lines.append(line)

    def undo(self, row: Hashable, class_id: Label | None) -> None:
        """Undo one `record`, and leave any notes and what anyone else has said about the row."""
        with self._editing(row) as (finder, lines, own):
            for line in reversed(own):
                if self._class_in(line) == class_id and (line[LABEL] or line[KIND]):
                    for name in OWN_COLUMNS:
                        line[name] = ""
                    ours = finder.key, self._annotator_heading(line.header)
                    if not any(cell for name, cell in line.cells.items() if name not in ours):
                        lines.remove(line)
                    break

    @property
    def _encoding(self) -> str | None:
        return self.settings.encoding if self.settings else None

    def keep_rows(self, table_path: Path, hidden: Sequence[str]) -> None:
        """Copy the answered rows, but for their `hidden` columns, beside the file."""
        with lock_beside(self.path):
            rows = {each.row: None for each in self.read().annotations if each.label is not None}
            if not self.id_name:  # no row can leave, so only the lines with no fingerprint need a copy
                header, lines = read_lines(self.path, self._encoding)
                typed = [self._finder(header).candidates(line) for line in lines if not line[CHECK]]
                rows = {row: None for found in typed for row in found if row in rows}
            present = self.table.loc[[row for row in rows if row in self.table.index]]
            earlier = read_kept_rows([*self.others, self.path])
            departed = earlier[earlier.index.isin([*rows]) & ~earlier.index.isin(present.index)]
            kept = pd.concat([part for part in (present, departed) if len(part)] or [present])
            secret = [column for name in hidden for column in matching(name, kept.columns)]
            write_kept_rows(self.path, kept.drop(columns=secret), table_path)

    @contextmanager
    def _editing(self, row: Hashable) -> Iterator[tuple[RowFinder, list[Line], list[Line]]]:
        """All the lines, with a spare one at the end, and our annotator's lines about `row`."""
        with editing(self.path, self._encoding) as (header, lines):
            if not header:
                header += [self.id_name or row_number_name(self.table.columns), LABEL]
            if lines:
                self.read()  # another terminal may have used another version of the table
            finder, spare, by = self._finder(header), Line(header, {}), self._annotator_heading(header)
            _state_kinds(header, lines)
            own = [line for line in lines if finder.candidates(line) == [row]]
            lines.append(spare)
            yield finder, lines, [line for line in own if fold(line[by]) == fold(self.annotator)]
            if not spare.cells:
                lines.remove(spare)

    def _fill(self, line: Line, finder: RowFinder, given: Annotation) -> None:
        line[finder.key] = finder.name(given.row)
        line[LABEL] = "" if given.label is None else self.rules.label_cell(given.label, self.cardinality)
        line[self._annotator_heading(line.header)] = str(given.annotator)
        line[KIND] = SKIPPED if given.label is None else given.kind

    def _answers(self, header: list[str], lines: list[Line]) -> Answers:
        finder, by = self._finder(header), self._annotator_heading(header)
        if any(name.startswith("p_") for name in header) and any(line["source"] == "model" for line in lines):
            raise WarmError(
                f"{self.path} holds the model's own labels, which are not answers. "
                "Keep only the rows that were checked, and only the id and label columns."
            )
        _state_kinds(header, lines)
        said = [line for line in lines if line[LABEL] or fold(line[KIND]) == SKIPPED]
        # Nothing is lost with a skip whose row has left.
        said = [line for line in said if finder.candidates(line) or self._class_in(line) is not None]
        rows = finder.rows(said, self.path)
        spellings = {fold(self.annotator): self.annotator}
        groups: dict[tuple[Hashable, str], list[Line]] = {}
        for line, row in rows.items():
            groups.setdefault((row, spellings.setdefault(fold(line[by]), line[by])), []).append(line)
        return Answers.of(
            Annotation(row, annotator, *self._last_word(own, finder), _origin(own))
            for (row, annotator), own in groups.items()
        )

    def _last_word(self, lines: list[Line], finder: RowFinder) -> tuple[Label | None, str]:
        """The class and the kind that one annotator's lines about one row come to."""
        classes = {line: class_id for line in lines if (class_id := self._class_in(line)) is not None}
        if not classes:
            return None, SKIPPED
        if rechecks := [line for line in classes if fold(line[KIND]) == RECHECK]:
            return classes[rechecks[-1]], RECHECK
        firm = [line for line in classes if fold(line[KIND]) != SECOND_OPINION] or [*classes][:1]
        class_id = majority([classes[line] for line in firm])
        used = next(line for line in firm if class_id in (None, classes[line]))
        if other := next((line for line in classes if classes[line] != classes[used]), None):
            conflict = f"{other.place}: {other[finder.key]!r} has another label at {used.place}"
            if class_id is None:
                raise WarmError(
                    f"{conflict}. Keep one of them, or say who gave each in a column 'annotator'."
                )
            warn(
                f"{conflict}, which is used. Delete the wrong one, "
                "or say who gave each in a column 'annotator'."
            )
        return class_id, AUDIT if fold(used[KIND]) == AUDIT else ""

    def _annotator_heading(self, header: list[str]) -> str:
        # Answers may be whole rows of the table, whose own `reviewer` is no annotator of ours.
        headings = {
            fold(name).replace(" ", "_"): name for name in header if not matching(name, self.table.columns)
        }
        default = "answered_by" if matching("annotator", self.table.columns) else "annotator"
        return next((headings[name] for name in ANNOTATOR_HEADINGS if name in headings), default)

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
        if (key := found[0]) not in self._finders:
            kept = read_kept_rows([*self.others, self.path])
            self._finders[key] = RowFinder(self.table, key, self.id_name, self.sheet, kept, self.rules)
        return self._finders[key]

    def _class_in(self, line: Line) -> Label | None:
        """None for a skip."""
        try:
            return self.rules.label_in(line[LABEL], self.cardinality) if line[LABEL] else None
        except WarmError as error:
            if is_unsure(line[LABEL]):
                return None
            fix = ""
            if self.settings and self.rules.classes and not self.rules.has_tags:
                old = shlex.quote(line[LABEL][:60])
                fix = f" To rename or merge it, give --merge {old}=CLASS; to add it, --classes ...,{old}."
            raise WarmError(f"{line.place}: {error}{fix}") from None


def _state_kinds(header: list[str], lines: list[Line]) -> None:
    """Say how each answer came that does not say so: an earlier release asked it, or a person typed it."""
    kinds = {line[KIND] for line in lines} - {""}
    # The first release stamped no line of a file with ids, so only a skip or an audit gives it away.
    is_first_format = kinds and kinds <= {SKIPPED, AUDIT} and not matching(CHECK, header)
    for line in lines:
        if line[LABEL] and not line[KIND]:
            is_ours = is_first_format or line[CHECK].startswith(FORMATS) or line[SETTINGS]
            line[KIND] = ASKED if is_ours else VOLUNTEERED


def _origin(lines: list[Line]) -> str:
    """How the row of these lines came to be answered. Asking again does not make it a question."""
    kinds = {fold(line[KIND]) for line in lines}
    if kinds & {ASKED, SKIPPED}:
        return ASKED
    return AUDITED if AUDIT in kinds else VOLUNTEERED
