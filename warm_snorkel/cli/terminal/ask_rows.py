"""The loop of `warm ask`."""

import sys
from collections.abc import Hashable
from contextlib import closing

from warm_snorkel.cli.terminal import summary
from warm_snorkel.cli.terminal.console import describe, say, tell
from warm_snorkel.cli.terminal.prompt import Command, Screen
from warm_snorkel.errors import WarmError
from warm_snorkel.files import Answers
from warm_snorkel.files.answers.merging import RECHECK
from warm_snorkel.frontend.task import Task
from warm_snorkel.sitting.display import ADVISE_EVERY
from warm_snorkel.sitting.session import Session
from warm_snorkel.utils.names import Label, as_label, counted, did_you_mean, label_text


class Interview:
    """Asks the questions of one `kind`, until the expert quits, `goal` are answered, or no row is left."""

    def __init__(self, task: Task, kind: str, goal: int | None) -> None:
        self.task, self.kind = task, kind
        # Votes would pull the expert towards the labels that an audit or a recheck is meant to test.
        self.screen = Screen(task, blind=bool(task.settings.blind or kind))
        self.told_settled = False
        self._reopened: Hashable = None
        tell(task.choose_features(task.answers().known))
        self.model = task.fitted_model()
        self.session = Session(self.model, task.answers_files[-1], self._read, kind, goal)

    def run(self) -> None:
        if self.session.given.asked:
            say(f"Resuming with {self._saved()} from {self._sources()}.")
        try:
            with closing(self.session):
                while not self.session.is_finished and self._ask():
                    pass
        except KeyboardInterrupt:
            path = self.task.answers_paths[-1]
            say(f"\nStopped. Every answer is in {path}; run the same command to resume.")
            raise
        say()
        given, classes = self.session.given, self.task.class_names
        if len(given.asked) == len(given.skipped):
            say("No answers yet.")
            return
        if self.task.settings.refines:
            summary.show_rules(self.model, classes, self.task.rules.names)
            if given.audit:
                summary.show_audit(self.model.audit(given.audit), classes)
            summary.show_advice(self.model, self.task.key_name, classes, audited=bool(given.audit))
        summary.show_annotators(self.model, self.task.key_name)
        say(f"Saved {self._saved()} in {self._sources()}. Next, run warm label with them.")

    def _read(self) -> Answers:
        given = self.task.answers()
        tell(self.task.keep_rows())
        return given

    def _sources(self) -> str:
        return " and ".join(str(path) for path in self.task.answers_paths if path.exists())

    def _saved(self) -> str:
        return counted(len(self.session.given.asked) - len(self.session.given.skipped), "answer")

    def _ask(self) -> bool:
        """One question; False if it was the last."""
        taught = len(self.session.given.taught)
        if (row := self.session.next_row()) is None:
            is_recheck = self.kind == RECHECK
            say("No answer is left to recheck." if is_recheck else "Every row has been answered or skipped.")
            return False
        title = "Dispute" if row in self.session.given.asked else f"Question {taught + 1}"
        if row == self._reopened and row in self.session.given.taught:
            title = "Correction"
        elif self.kind:
            title = f"{self.kind.title()} {self.session.n_done + 1} of {self.session.goal}"
        self.screen.show(title, row, self.model, self.session.shown_model)
        is_due = not self.kind and not self.told_settled and taught % ADVISE_EVERY == 0
        if is_due and self.task.settings.refines and self.model.progress().settled:
            say("More answers have stopped helping: you can quit with q.", "green")
            self.told_settled = True
        reply = self.screen.reply()
        try:
            if reply is Command.UNDO:
                self._undo()
            elif reply is Command.CORRECT:
                self._reopen()
            elif reply is not Command.QUIT:
                self._keep(row, None if isinstance(reply, Command) else reply)
        except (OSError, WarmError) as error:
            say(f"Not saved: {describe(error)} Put that right, then try again.", "bold red")
        return reply is not Command.QUIT

    def _keep(self, row: Hashable, class_id: Label | None) -> None:
        was = as_label(self.model.answers.get(row))
        earlier = self.session.answer(row, class_id)
        if earlier is not None and earlier != class_id:
            message = f"This row was already answered elsewhere: {self._text(earlier)}, which stands."
            if class_id is not None:
                message += f" Your answer, {self._text(class_id)}, is saved as a second opinion."
            say(message, "yellow")
        elif class_id is None:
            say("Skipped.", "green")
        elif was is None:
            say(f"Saved: {self._text(class_id)}.", "green")
        else:
            before = "As before" if was == class_id else f"It was {self._text(was)}"
            say(f"Saved: {self._text(class_id)}. {before}.", "green")

    def _text(self, label: Label) -> str:
        return label_text(label, self.task.class_names)

    def _reopen(self) -> None:
        say(f"Which {self.task.key_name}? (then Enter)", "cyan")
        typed, rows = sys.stdin.readline().strip(), {str(row): row for row in self.session.given.taught}
        if typed in rows:
            self._reopened = rows[typed]
            self.session.reopen(self._reopened)
        elif typed:
            say(f"There is no answer to correct for {typed!r}. {did_you_mean(typed, rows)}".strip(), "yellow")

    def _undo(self) -> None:
        if (undone := self.session.undo()) is None:
            say("There is nothing to undo.", "yellow")
            return
        row, was = undone
        what = "the skip" if was is None else f"the answer {self._text(was)}"
        say(f"Withdrew {what} for {self.task.key_name} {row}.", "yellow")
