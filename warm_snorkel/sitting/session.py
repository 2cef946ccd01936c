"""One sitting of an expert. The file is written before the model is told, so no answer can be lost."""

import os
from collections.abc import Callable, Hashable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self

import pandas as pd

from warm_snorkel.files import Answers, AnswersFile, RulesFile
from warm_snorkel.files.answers.lines import check_appendable, lock_beside, read_lines
from warm_snorkel.files.answers.merging import AUDIT, RECHECK, Annotation, merge_answers
from warm_snorkel.files.answers.rows import row_number_name
from warm_snorkel.model.data.answers import ASKED, VOLUNTEERED
from warm_snorkel.utils.names import fold, matching


class Session:
    """Asks the model's questions, or with `kind` an audit's rows or the answers to recheck.

    `file` gets the new answers; without it they live in the model alone. `read` gives the answers, if other
    files hold some too.
    """

    def __init__(
        self,
        model: Any,
        file: AnswersFile | None,
        read: Callable[[], Answers] | None = None,
        kind: str = "",
    ) -> None:
        self.model, self.file, self.kind, self.given = model, file, kind, Answers()
        self._read = read or self._read_own
        self._unsaved: list[Annotation] = []
        self._undoable: list[tuple[Hashable, int | None]] = []
        self._again: list[Hashable] = []  # undone rows, which come back first
        self._kinds: dict[Hashable, str] = {}  # of the rows that this sitting's kind does not fit
        self._locks = ExitStack()
        self._catch_up()
        if file:
            # While another sitting is open, the file's answers may be its expert's, and not ours to undo.
            with suppress(OSError):
                self._locks.enter_context(lock_beside(file.path, "open.lock").acquire(blocking=False))
                own = [each for each in self._own() if each.row in self.given.asked]
                # An undone row is asked again, and must not turn from a chosen row into an audit row.
                while own and (own[-1].kind == kind or own[-1].label is None):
                    last = own.pop()
                    self._undoable.insert(0, (last.row, last.label))
                    if not kind and last.origin == VOLUNTEERED:  # nor from a typed one into a question
                        self._kinds[last.row] = VOLUNTEERED

    @classmethod
    def of(
        cls,
        model: Any,
        table: pd.DataFrame,
        path: str | os.PathLike[str] | None = None,
        classes: Sequence[str] | None = None,
        annotator: str = "",
    ) -> Self:
        """A sitting with a model that is fitted on `table`. It resumes from the answers file, if given."""
        if path is None:
            return cls(model, None)
        check_appendable(Path(path))
        id_name = _id_name(table, read_lines(Path(path))[0] if Path(path).exists() else [])
        rules = RulesFile(Path("the call"), [], list(classes) if classes else None)
        file = AnswersFile(Path(path), table, id_name, rules, model.cardinality, annotator=annotator)
        return cls(model, file)

    def next_row(self) -> Hashable | None:
        """None once there is nothing left to ask."""
        if self._again:
            return self._again[-1]
        if self.kind == RECHECK:
            done = {each.row for each in self._own() if each.kind == RECHECK}
            done |= {row for row, _ in self._undoable}
            rows = [r for r in self.model.answers_to_recheck(len(done) + 1).index if r not in done]
        elif self.kind == AUDIT:
            rows = self.model.audit_sample(1)
        elif rows := self._disputes()[:1]:
            self._kinds[rows[0]] = RECHECK  # which leaves the row's origin as it is
        else:
            rows = self.model.query(1)
        return rows[0] if rows else None

    def answer(self, row: Hashable, class_id: int | None) -> int | None:
        """Keep an answer, or a skip if `class_id` is None. Returns the row's earlier answer, if it stands."""
        earlier = None
        if self.file:
            earlier = self.file.record(row, class_id, kind=self._kinds.get(row, self.kind or ASKED))
        else:
            self._unsaved.append(Annotation(row, "", class_id, origin=ASKED))
        self._undoable.append((row, class_id))
        self._again = [other for other in self._again if other != row]
        self._catch_up()
        return earlier

    def undo(self) -> tuple[Hashable, int | None] | None:
        """Withdraw the last answer or skip, and return it; None if there is none."""
        if not self._undoable:
            return None
        row, was = self._undoable[-1]
        if self.file:
            self.file.undo(row, was)
        else:
            self._unsaved.pop()
        self._undoable.pop()
        self._catch_up()
        if was is not None or self.kind != AUDIT:  # the skip may be of a chosen row
            self._again.append(row)
        return row, was

    def close(self) -> None:
        self._locks.close()

    def _disputes(self) -> list[Hashable]:
        """The files' unsettled rows that our expert, if named, has neither answered nor skipped."""
        if not self.file or not (name := fold(self.file.annotator)):
            return []
        unseen = {*self.given.asked} - {e.row for e in self.given.annotations if fold(e.annotator) == name}
        return [row for row in self.model.disputes().index.tolist() if row in unseen]

    def _own(self) -> list[Annotation]:
        if not self.file or not self.file.path.exists():
            return []
        return [each for each in self.file.read().annotations if each.annotator == self.file.annotator]

    def _read_own(self) -> Answers:
        if not self.file or not self.file.path.exists():
            return Answers.of(self._unsaved)
        answers = merge_answers({self.file.path: self.file.read()})
        return answers.without({row for row in answers.asked if row not in self.file.table.index})

    def _catch_up(self) -> None:
        """Bring the model to what the files hold, whoever wrote it. Its other answers and skips stay."""
        now = self._read()
        model, ours = self.model, {*self.given.asked, *now.asked}
        # Audit answers stay untaught here, so that they keep measuring the model.
        answers = now.to_teach(with_audit=False)
        if len(others := model.annotations.drop(index=list(ours), errors="ignore")):
            answers = pd.concat([others, answers]) if len(answers) else others
        taught = set(answers.index)
        skips = [row for row in model.skipped if row not in ours]
        model.set_answers(answers, [*skips, *(row for row in now.asked if row not in taught)])
        self.given = now


def class_keys(names: list[str]) -> list[str]:
    """What the expert types for each class: its id, unless names such as "1" would be mistaken for ids."""
    return names if any(map(str.isdigit, names)) else [*map(str, range(len(names)))]


def _id_name(table: pd.DataFrame, header: list[str]) -> str | None:
    """What an answers file with this header calls the rows of a frame; None for row numbers."""
    index = table.index
    if matching(row_number_name(table.columns), header):
        return None
    used = [column for name in header[:1] for column in matching(name, table.columns)]
    copies = [name for name, column in table.items() if index.equals(pd.Index(column))]
    is_numbered = index.name is None and index.equals(pd.RangeIndex(len(table)))
    for name in [*used, *([] if is_numbered else copies), *matching("id", table.columns)]:
        if isinstance(name, str) and table[name].is_unique and not table[name].hasnans:
            return name
    return None if is_numbered else str(index.name or "index")
