"""One sitting of an expert. The file is written before the model is told, so no answer can be lost."""

import copy
import os
from collections.abc import Callable, Hashable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import pandas as pd

from warm_snorkel.errors import WarmError
from warm_snorkel.files import Answers, AnswersFile, RulesFile
from warm_snorkel.files.answers.lines import check_appendable, lock_beside, read_lines
from warm_snorkel.files.answers.merging import AUDIT, RECHECK, Annotation, merge_answers
from warm_snorkel.files.answers.rows import row_number_name
from warm_snorkel.model.data.answers import ASKED, AUDITED, VOLUNTEERED
from warm_snorkel.report.formatting import has_tags
from warm_snorkel.utils.names import Label, as_label, fold, matching

PARAMETERS_PER_ANSWER = 20  # refining so many takes about as long as an answer may


class Session:
    """Asks the model's questions, or with `kind` an audit's rows or the answers to recheck.

    It ends after `goal` answers. `file` gets the new ones; without it they live in the model alone.
    `read` gives the answers, if other files hold some too.
    """

    def __init__(
        self,
        model: Any,
        file: AnswersFile | None,
        read: Callable[[], Answers] | None = None,
        kind: str = "",
        goal: int | None = None,
    ) -> None:
        self.goal, self._n_new = goal, 0
        self.model, self.file, self.kind, self.given = model, file, kind, Answers()
        self._read = read or self._read_own
        self._unsaved: list[Annotation] = []
        self._undoable: list[tuple[Hashable, Label | None]] = []
        self._again: list[Hashable] = []  # undone rows, which come back first
        self._kinds: dict[Hashable, str] = {}  # of the rows that this sitting's kind does not fit
        self._locks = ExitStack()
        self._shown: Any = None
        self._n_shown = 0  # the answers that it has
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
        kind: str = "",
        goal: int | None = None,
    ) -> Self:
        """A sitting with a model that is fitted on `table`.

        It resumes from the answers file, if given, which also gets the model's answers to earlier questions.
        """
        if path is None:
            return cls(model, None, None, kind, goal)
        check_appendable(Path(path))
        id_name = _id_name(table, read_lines(Path(path))[0] if Path(path).exists() else [])
        rules = RulesFile(
            Path("the call"),
            [],
            list(classes) if classes else None,
            rule_tags=[] if has_tags(model) else None,
        )
        file = AnswersFile(
            Path(path), table, id_name, rules, len(classes or ()) or model.cardinality, annotator=annotator
        )
        file = _by_label_if_filtered(file)
        saved = file.read() if file.path.exists() else Answers()
        # In one file, an answer without a name could not stay ground truth beside named ones.
        is_named = bool(annotator) or any(each.annotator for each in saved.annotations)
        asked = [e for e in _annotations(model) if e.origin == ASKED and (e.annotator != "") == is_named]
        if audit := getattr(model, "last_audit", None):
            untaught = audit.answers.drop(model.answers.index, errors="ignore")
            asked += [
                Annotation(row, annotator, as_label(label), AUDIT, AUDITED) for row, label in untaught.items()
            ]
        known = set(saved.asked)
        if unsaved := [each for each in asked if each.row not in known]:
            file.add(unsaved)
        return cls(model, file, None, kind, goal)

    @property
    def n_done(self) -> int:
        """Towards the `goal`. An audit counts its earlier sittings too."""
        return len(self.given.audit) if self.kind == AUDIT else self._n_new

    @property
    def is_finished(self) -> bool:
        return self.goal is not None and self.n_done >= self.goal

    @property
    def shown_model(self) -> Any:
        """Whose refined rules the expert sees. With many parameters, it is a few answers behind."""
        every = -(-_count_parameters(self.model) // PARAMETERS_PER_ANSWER)
        if self._shown is None or every <= 1 or abs(len(self.given.taught) - self._n_shown) >= every:
            self._shown, self._n_shown = copy.copy(self.model), len(self.given.taught)
        return self._shown

    def reopen(self, row: Hashable) -> None:
        """Ask about an answered row next. The new answer replaces the expert's earlier one."""
        self._kinds[row] = RECHECK
        self._again.append(row)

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

    def answer(self, row: Hashable, class_id: Label | None) -> Label | None:
        """Keep an answer, or a skip if `class_id` is None. Returns the row's earlier answer, if it stands."""
        kind, earlier = self._kinds.get(row, self.kind or ASKED), None
        if row in self.model.answers.index and row not in self.given.asked:  # taught from outside
            self._adopt([each for each in _annotations(self.model) if each.row == row])
        if self.file:
            earlier = self.file.record(row, class_id, kind=kind)
        else:
            earlier = None if kind == RECHECK else as_label(self.model.answers.get(row))
            origin = self.model.origins.get(row, AUDITED if kind == AUDIT else ASKED)
            self._unsaved.append(Annotation(row, "", class_id if earlier is None else None, kind, origin))
        self._n_new += class_id is not None
        self._undoable.append((row, class_id))
        self._again = [other for other in self._again if other != row]
        self._catch_up()
        return earlier

    def undo(self) -> tuple[Hashable, Label | None] | None:
        """Withdraw the last answer or skip, and return it; None if there is none."""
        if not self._undoable:
            return None
        row, was = self._undoable[-1]
        if self.file:
            self.file.undo(row, was)
        else:
            self._unsaved.pop()
        self._undoable.pop()
        self._n_new -= was is not None
        self._catch_up()
        if was is not None or self.kind != AUDIT:  # the skip may be of a chosen row
            self._again.append(row)
        return row, was

    def follow_model(self) -> list[Hashable]:
        """Keep what other code corrected meanwhile. Returns the rows that it forgot, but the file holds."""
        if self.file and not self.file.path.exists() and self.given.annotations:  # it was moved
            self.file.add(self.given.annotations)
        held, before = _annotations(self.model), {each[:3] for each in self.given.annotations}
        corrected = [each for each in held if each[:3] not in before and each.row in self.given.taught]
        forgotten = self.given.taught.keys() - {each.row for each in held}
        changed = {each.row for each in corrected}
        if self.file:
            for each in corrected:
                expert = replace(self.file, annotator=str(each.annotator) or self.file.annotator)
                expert.record(each.row, each.label, kind=RECHECK)
        else:
            changed |= forgotten
            kept = [each for each in self._unsaved if each.row not in changed]
            self._unsaved = [each for each in held if each.row in changed] + kept
        if changed or forgotten:
            self._undoable = [each for each in self._undoable if each[0] not in changed]
            self._catch_up()
        return [*forgotten] if self.file else []

    def hand_over(self) -> None:
        """Bring the file and the model into agreement, so that the next sitting undoes no edit to either."""
        if self.file and self.file.path.exists():
            self.follow_model()
            self._catch_up()

    def close(self) -> None:
        self._locks.close()

    def _adopt(self, annotations: list[Annotation]) -> None:
        if self.file:
            if annotations[0].row not in self._read().asked:
                self.file.add(annotations)
        else:
            self._unsaved[:0] = annotations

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
            last = {each[:2]: each for each in self._unsaved if each.label is not None}
            return Answers.of({each[:2]: last.get(each[:2], each) for each in self._unsaved}.values())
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


def _count_parameters(model: Any) -> int:
    models = model._models.values() if has_tags(model) else [model]
    return sum(len(each._fitted().encoder.scales.initial) for each in models)


def _annotations(model: Any) -> list[Annotation]:
    origins, table = model.origins.to_dict(), model.annotations
    return [
        Annotation(row, "" if pd.isna(name) else name, as_label(label), origin=origins[row])
        for row, name, label in zip(table.index, table["annotator"], table["label"], strict=True)
    ]


def _by_label_if_filtered(file: AnswersFile) -> AnswersFile:
    """A filtered frame keeps its rows' numbers in its index. Fingerprints tell whether those are meant."""
    index = file.table.index
    if file.id_name or index.name or index.dtype.kind != "i" or index.equals(pd.RangeIndex(len(index))):
        return file

    def n_found(reading: AnswersFile) -> int:
        with suppress(WarmError):
            return int(index.isin(reading.read().asked).sum())
        return -1

    return max(replace(file, id_name=row_number_name(file.table.columns)), file, key=n_found)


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
