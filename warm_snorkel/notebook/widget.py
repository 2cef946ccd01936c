"""The kernel's side of the widget: it keeps the answers, and sends each question as plain data."""

import math
import os
from collections.abc import Callable, Hashable, Sequence
from numbers import Real
from pathlib import Path
from typing import Any
from weakref import WeakSet

import anywidget
import numpy as np
import pandas as pd
import traitlets

from warm_snorkel.errors import WarmError
from warm_snorkel.files.answers.merging import AUDIT, RECHECK
from warm_snorkel.files.gold import GoldFinder
from warm_snorkel.model.active.classes import as_ids, tag_ids
from warm_snorkel.notebook.views import view_of
from warm_snorkel.report import Inspectable, formatting
from warm_snorkel.report.formatting import advice, audit_in_words, has_tags
from warm_snorkel.sitting import display
from warm_snorkel.sitting.session import Session, class_keys
from warm_snorkel.utils.frames import is_dask_frame
from warm_snorkel.utils.names import Label, counted, find_column, label_text, shortened
from warm_snorkel.utils.validation import checked_whole

MAX_THRESHOLDS = 12
MAX_CHARACTERS = 20_000  # of one cell
MAX_PAST = 200  # answers in the list for corrections
DASK_SAMPLE = 2_000  # rows in which to look for gold labels

_OPEN: "WeakSet[AnnotationWidget]" = WeakSet()


class AnnotationWidget(anywidget.AnyWidget):
    """Asks a fitted model's questions, and teaches it each answer.

    Parameters
    ----------
    show
        A function from the row, as a Series, to a plot, an image, HTML or text. It replaces the cells.
    classes
        The classes' names. By default, the model's.
    answers
        An answers file, as `warm ask` keeps it. Its answers are taught first, and each new one is added.
    by
        The expert's name in that file, if there are several.
    columns
        The cells to show. By default all but likely gold labels, or none if there is a `show`.
    image
        A column of images or their paths, to show above the other cells.
    blind
        Whether to hide the rules' votes and thresholds, which may sway the expert.
    audit, recheck
        Ask, blind, about so many random rows to measure the labels; or again about so many doubtful answers.
    """

    _esm = Path(__file__).with_name("widget.js")
    _css = Path(__file__).with_name("widget.css")

    _session: Session

    question: dict[str, Any]  # sent as a message, since a notebook may save a widget's traits
    thresholds: Any = traitlets.List().tag(sync=True)
    advice: Any = traitlets.Unicode().tag(sync=True)

    def __init__(
        self,
        model: Any,
        show: Callable[[pd.Series], Any] | None = None,
        *,
        classes: Sequence[str] | None = None,
        answers: str | os.PathLike[str] | None = None,
        by: str | None = None,
        columns: Sequence[Hashable] | None = None,
        image: Hashable | None = None,
        blind: bool = False,
        audit: int | None = None,
        recheck: int | None = None,
    ) -> None:
        goals = {kind: n for kind, n in {AUDIT: audit, RECHECK: recheck}.items() if n is not None}
        if len(goals) > 1:
            raise WarmError("Give only one of audit and recheck.")
        if show is not None and image is not None:
            raise WarmError("Give only one of show and image.")
        self._kind = next(iter(goals), "")
        self._goal = checked_whole(self._kind, goals[self._kind], least=1) if goals else None
        if goals and not isinstance(model, Inspectable):
            raise WarmError(f"{self._kind}= needs a WARMLabelModel.")
        if not (show is None or callable(show)):
            raise WarmError(f"show is a function of the row, not {show!r}. To pick cells, use `columns`.")
        self._classes = _checked_classes(model, classes)
        self._names = self._classes or [*map(str, range(model.cardinality))]
        if by is not None and answers is None:
            raise WarmError("`by` names the expert in an answers file, so give `answers` too.")
        self._model, self._show, self._blind, self._by = model, show, blind or bool(goals), by or ""
        self._image, self._n_successors, self._retired = image, model._n_successors, ""
        self._path = None if answers is None else Path(answers).expanduser().resolve()
        self._columns = [columns] if isinstance(columns, str) else columns
        self._turn, self._aside = 0, ""
        self.row: Hashable | None = None
        self._open()
        super().__init__()
        _OPEN.add(self)
        self.on_msg(self._on_message)
        self._ask()

    def answer(self, class_id: Any) -> None:
        """Answer the question on show, as its button does: with a class, or with a list of tags."""
        if has_tags(self._model):
            self._keep(tuple(self._names[at] for at in tag_ids(class_id, self._names, self.row)))
            return
        (class_id,) = as_ids([class_id], self._classes or (), "the answer")
        if not (isinstance(class_id, int | np.integer | np.bool_) and 0 <= class_id < len(self._names)):
            raise WarmError(f"A class is a number from 0 to {len(self._names) - 1}, not {class_id!r}.")
        self._keep(int(class_id))

    def skip(self) -> None:
        """Never ask about the row on show again."""
        self._keep(None)

    def undo(self) -> None:
        """Withdraw the last answer or skip, and ask about its row again."""
        if not self._is_current():
            return
        if (undone := self._session.undo()) is None:
            self._ask("There is nothing to undo.")
        else:
            self._ask(f"Withdrew {'the skip' if undone[1] is None else label_text(undone[1], self._names)}.")

    def correct(self, row: Hashable) -> None:
        """Ask about an answered row again. The new answer replaces the earlier one."""
        if not self._is_current():
            return
        if row not in self._model.answers.index:
            raise WarmError(f"Row {row!r} has no answer to correct.")
        self._session.reopen(row)
        self._ask(
            f"Row {row} was {label_text(self._model.answers[row], self._names)}. Skip it to leave it so.", row
        )

    def close(self) -> None:
        _OPEN.discard(self)
        if session := getattr(self, "_session", None):
            session.close()
        if self._trait_values.get("comm"):
            super().close()

    def __repr__(self) -> str:
        return (
            "<A warm-snorkel widget. It shows in a notebook with anywidget; in a terminal, use `warm ask`.>"
        )

    def _open(self) -> None:
        pool = self._model._fitted_pool()
        self._table = table = pool.data
        if is_dask_frame(table):
            if self._path:
                raise WarmError("An answers file needs a pandas pool. With Dask, keep answers with `save`.")
            table = pool.source(pool.sample_positions[:DASK_SAMPLE])
        if self._columns is not None:
            self._columns = [
                name if name in table.columns else find_column(str(name), table.columns, "to show")
                for name in self._columns
            ]
        if self._image is not None and self._image not in table.columns:
            self._image = find_column(str(self._image), table.columns, "for image=")
        rules = display.rules_of(self._model)
        self._gold, self._has_rules = GoldFinder(table, self._names, rules), bool(rules)
        self._parameters = {name for lf in rules for name in getattr(lf, "params", ())}
        shared = [w for w in _OPEN if w._model is self._model or (self._path and w._path == self._path)]
        for earlier in shared:
            if earlier is not self and earlier._model is self._model and earlier._table is self._table:
                earlier._session.hand_over()
            earlier._session.close()  # without its lock, older answers can be undone
        self._session = Session.of(
            self._model, table, self._path, self._classes, self._by, self._kind, self._goal
        )
        for earlier in shared:
            if earlier is not self and earlier._by == self._by:
                earlier._retire("A newer widget has taken over. Answer there.")

    def _retire(self, reason: str) -> None:
        self._retired, self.thresholds, self.advice = reason, [], ""
        self._session.close()
        _OPEN.discard(self)
        self._publish({"title": "Closed", "classes": [], "status": "", "is_retired": True}, reason)

    def _is_current(self) -> bool:
        """Catch up with the other cells. False if that brought another question."""
        if not self._retired and self._model._n_successors != self._n_successors:
            self._retire(
                "A new model was made from this one. Call annotate on the one that you want to teach."
            )
        if self._retired:
            raise WarmError(self._retired)
        if self._model._fitted_pool().data is not self._table:
            self._open()
            self._ask("The model was fitted again, so that answer was not kept. Here is its question.")
            return False
        if back := self._session.follow_model():
            self._aside = f" {counted(len(back), 'forgotten answer')} came back from the file."
        return True

    def _on_message(self, _: Any, message: dict[str, Any], buffers: Any) -> None:
        if message.get("turn") != self._turn:  # a new view, or a press for a question that is gone
            self.send(self.question)
            return
        try:
            match message["action"]:
                case "undo":
                    self.undo()
                case "skip":
                    self.skip()
                case {"correct": at}:
                    self.correct(self._past[at])
                case {"tags": ids}:
                    self.answer([self._names[at] for at in ids])
                case class_id:
                    self.answer(class_id)
        except Exception as error:  # a notebook would only log it, out of the expert's sight
            self._publish(self.question, f"Not saved: {error}", is_error=True)

    def _keep(self, class_id: Label | None) -> None:
        if not self._is_current():
            return
        if self.row is None:
            raise WarmError(self.question["title"])
        earlier = self._session.answer(self.row, class_id)
        if earlier is not None and earlier != class_id:
            self._ask(f"That row was already answered: {label_text(earlier, self._names)}, which stands.")
        else:
            self._ask(
                f"Row {self.row} was {'skipped' if class_id is None else label_text(class_id, self._names)}."
            )

    def _status(self) -> str:
        rows = {*self._model.answers.index, *self._session.given.audit}
        if self._path is None:
            return f"{counted(len(rows), 'answer')}, in memory only"
        unsaved = len(rows - {*self._session.given.asked})
        status = f"{counted(len(rows) - unsaved, 'answer')}, saved in {self._path.name}"
        return f"{status}; {unsaved:,} more in memory only" if unsaved else status

    def _ending(self) -> str:
        """Why there is no question."""
        if audited := self._session.given.audit if self._kind == AUDIT else {}:
            return audit_in_words(self._model.audit(audited))
        return "The recheck is done." if self._kind == RECHECK else "Every row has been answered or skipped."

    def _ask(self, notice: str = "", row: Hashable | None = None) -> None:
        notice, self._aside = notice + self._aside, ""
        keys, session, answers = class_keys(self._names), self._session, self._model.answers
        # An audit or a recheck is blind to the earlier answers too.
        self._past = [] if self._kind else answers.index[::-1][:MAX_PAST].tolist()
        question: dict[str, Any] = {
            "classes": [{"key": key, "name": name} for key, name in zip(keys, self._names, strict=True)],
            "has_tags": has_tags(self._model),
            "status": self._status(),
            "past": [f"Row {each}: {label_text(answers[each], self._names)}" for each in self._past],
        }
        self.row = None
        try:
            if self._kind == AUDIT and not self._path and session.given.audit:
                self._model.audit(session.given.audit)  # or only this widget would hold them
            if row is None and not session.is_finished:
                row = session.next_row()
            question |= {"title": self._ending()} if row is None else self._described(row)
            self.row = row
        except Exception as error:
            if not self._turn:
                raise
            self._publish(question | {"title": "No question"}, f"{notice} Then this failed: {error}", True)
            return
        self._publish(question, notice)
        # Last, since the expert can read the question meanwhile.
        if isinstance(self._model, Inspectable):
            if not self._blind:
                self.thresholds = _thresholds(session.shown_model.changes())
            if not self._kind and len(answers) % display.ADVISE_EVERY == 0:
                self.advice = advice(self._model, self._names)

    def _publish(self, question: dict[str, Any], notice: str, is_error: bool = False) -> None:
        self._turn += 1
        self.question = question | {"turn": self._turn, "notice": notice, "is_error": is_error}
        self.send(self.question)

    def _picture(self, row: Any) -> Any:
        return Path(cell).expanduser() if isinstance(cell := row[self._image], str) else cell

    def _described(self, row: Hashable) -> dict[str, Any]:
        record, columns = self._model.rows([row]), self._columns
        count = f"{self._kind.title()} {self._session.n_done + 1} of {self._goal}: " if self._kind else ""
        offered = display.short_list(self._model, row, len(self._names), blind=self._blind)
        described: dict[str, Any] = {"title": f"{count}Row {row}", "is_open": True, "offered": offered}
        if self._show is not None or self._image is not None:
            try:
                described["view"] = view_of(self._show or self._picture, record.iloc[0])
                columns = columns if self._show is None else columns or []
            except Exception as error:  # one unreadable image must not end the sitting
                described["view"] = {"error": f"show(row) failed: {type(error).__name__}: {error}"}
        if columns is None:
            columns = [name for name in record.columns if name not in (*self._gold.evident, self._image)]
            described["hidden"] = len(self._gold.evident)
        described["cells"] = [[str(name), _cell_text(record[name].iloc[0])] for name in columns]
        if not self._blind and self._has_rules:
            votes = display.row_votes(self._session.shown_model, row, self._names)[: display.MAX_VOTES]
            described["votes"] = [
                [str(rule), vote, display.in_words(because, self._parameters)]
                for rule, vote, because in votes
            ]
        return described


def _checked_classes(model: Any, classes: Sequence[str] | None) -> list[str] | None:
    if has_tags(model):
        if classes is not None:
            raise WarmError("A model of tags has names of its own. Leave out `classes`.")
        return model.tags
    if classes is None:
        return model.classes
    names = [str(name) for name in classes]
    if isinstance(classes, str) or not len(set(names)) == len(names) == model.cardinality:
        raise WarmError(f"classes must list {model.cardinality} different names, not {classes!r}.")
    if any(name in names and names[at] != name for at, name in enumerate(model.classes or ())):
        raise WarmError("The model has these classes in another order. Leave out `classes`.")
    return names


def _cell_text(value: Any) -> str:
    return shortened(display.cell(value).encode(errors="replace").decode(), MAX_CHARACTERS)


def _thresholds(changes: pd.DataFrame) -> list[dict[str, Any]]:
    """The parameters that changed the most votes, each with its places on a track from 0 to 1."""
    shown = changes.nlargest(MAX_THRESHOLDS, "votes_changed").sort_index() if len(changes) else changes
    return [
        {"name": f"{c.rule} · {c.parameter}", "before": formatting.before(c), "after": formatting.after(c)}
        | _places(c)
        for c in shown.itertuples()
    ]


def _places(change: Any) -> dict[str, Any]:
    """The guess is in the middle, so that only the refined value and its interval move."""
    if not all(isinstance(each, Real) and math.isfinite(each) for each in (change.before, change.after)):
        return {}
    ends = change.interval if formatting.is_known(change.interval) else (change.after, change.after)
    moves = np.array([change.after, *ends], float) - change.before
    reach = 1.1 * abs(moves[np.isfinite(moves)]).max() or 1
    return {"places": np.clip(0.5 + moves / reach / 2, 0, 1).tolist()}
