"""The loop of `warm ask`. The file is written before the model is told, so no answer can be lost."""

import sys
from collections.abc import Hashable
from contextlib import ExitStack, suppress
from typing import Any

from warm_snorkel.cli.terminal import summary
from warm_snorkel.cli.terminal.console import describe, say, tell
from warm_snorkel.cli.terminal.prompt import Command, Screen
from warm_snorkel.errors import WarmError
from warm_snorkel.files import Answers
from warm_snorkel.files.answers.lines import lock_beside
from warm_snorkel.files.answers.merging import merge_answers
from warm_snorkel.frontend.task import Task
from warm_snorkel.report.formatting import count

CHECK_EVERY = 5  # answers between two looks at the model's progress


class Interview:
    """Asks the model's questions or, with `audit`, that many random ones."""

    def __init__(self, task: Task, screen: Screen, audit: int | None) -> None:
        self.task, self.file, self.screen, self.audit = task, task.answers_files[-1], screen, audit
        self.model: Any = None
        self.given = Answers()
        self.undoable: list[tuple[Hashable, int | None]] = []  # rows with their class, or None for a skip
        self.again: list[Hashable] = []  # undone rows, which come back first
        self.new_answers = 0
        self.told_settled = False

    def run(self, questions: int | None) -> None:
        """Ask until the expert quits, `questions` more are answered, or no row is left."""
        own = self._catch_up()
        with ExitStack() as sitting:
            # While another terminal is open, the file's answers may be its expert's, and not ours to undo.
            with suppress(OSError):
                sitting.enter_context(lock_beside(self.file.path, "open.lock").acquire(blocking=False))
                known = own.known
                self.undoable = [(row, known.get(row)) for row in own.asked]
            self._interview(questions)

    def _catch_up(self) -> Answers:
        """Bring the model to what the files hold, whoever wrote it. Returns the answers in our own file."""
        by_file = self.task.answers_by_file()
        before, now = self.given, merge_answers(by_file)
        features = self.task.columns.features
        tell(self.task.columns.update(now.known))
        if self.task.columns.features != features or self.model is None:
            before, self.model = Answers(), self.task.model()
            self.model.fit(self.task.table, progress_bar=sys.stderr.isatty())
        # Audit answers stay untaught here, so that they keep measuring the model.
        old, new = ({row: given.taught.get(row) for row in given.asked} for given in (before, now))
        if gone := [row for row in old if row not in new or new[row] != old[row]]:
            self.model.forget(gone)
        if taught := {row: class_id for row, class_id in now.taught.items() if old.get(row) != class_id}:
            self.model.teach(taught)
        if unasked := [row for row in new if new[row] is None and (row not in old or row in gone)]:
            self.model.skip(unasked)
        self.given = now
        return by_file.get(self.file.path, Answers())

    def _interview(self, questions: int | None) -> None:
        if self.given.asked:
            say(f"Resuming with {count(self._answered(), 'answer')} from {self._sources()}.")
        try:
            while questions is None or self.new_answers < questions:
                if self.audit and len(self.given.audit) >= self.audit and not self.again:
                    break
                rows = self.again[-1:] or self._next_rows()
                if not rows:
                    say("Every row has been answered or skipped.")
                    break
                if not self._ask(rows[0]):
                    break
        except KeyboardInterrupt:
            say(f"\nStopped. Every answer is in {self.file.path}; run the same command to resume.")
            raise
        say()
        if not self._answered():
            say("No answers yet.")
            return
        if self.task.refines:
            summary.show_changes(self.model)
            summary.show_audit(self.model, self.given.audit)
            summary.show_progress(self.model, audited=bool(self.given.audit))
        say(
            f"Saved {count(self._answered(), 'answer')} in {self._sources()}. Next, run warm label with them."
        )

    def _sources(self) -> str:
        return " and ".join(str(path) for path in self.task.answers_paths if path.exists())

    def _answered(self) -> int:
        return len(self.given.taught) + len(self.given.audit)

    def _next_rows(self) -> list[Hashable]:
        return self.model.audit_sample(1) if self.audit else self.model.query(1)

    def _ask(self, row: Hashable) -> bool:
        """One question; False if the expert quits."""
        audit = f"Audit {len(self.given.audit) + 1} of {self.audit}"
        self.screen.show(audit if self.audit else f"Question {len(self.given.taught) + 1}", row, self.model)
        due = not self.audit and not self.told_settled and len(self.given.taught) % CHECK_EVERY == 0
        if due and self.task.refines and self.model.progress().settled:
            say("More answers have stopped helping: you can quit with q.", "green")
            self.told_settled = True
        reply = self.screen.reply()
        if reply is Command.QUIT:
            return False
        if reply is Command.UNDO:
            self._undo()
        else:
            self._keep(row, None if isinstance(reply, Command) else reply)
        return True

    def _keep(self, row: Hashable, class_id: int | None) -> None:
        try:
            earlier = self.file.record(row, class_id, audit=bool(self.audit))
        except (OSError, WarmError) as error:
            say(f"Not saved: {describe(error)} Put that right, then answer again.", "bold red")
            return
        names = self.task.class_names
        if earlier is None or earlier == class_id:
            say("Skipped." if class_id is None else f"Saved: {names[class_id]}.", "green")
        else:
            yours = (
                "" if class_id is None else f" Your answer, {names[class_id]}, is saved as a second opinion."
            )
            say(f"This row was already answered elsewhere: {names[earlier]}, which stands.{yours}", "yellow")
        self.undoable.append((row, class_id))
        self.new_answers += class_id is not None
        if row in self.again:
            self.again.remove(row)
        self._catch_up()

    def _undo(self) -> None:
        # An undone row is asked again, and a chosen row must not turn into an audit row, or the reverse.
        row, was = self.undoable[-1] if self.undoable else (None, None)
        if row is None or (
            was is not None and row in (self.given.taught if self.audit else self.given.audit)
        ):
            say("There is nothing to undo.", "yellow")
            return
        try:
            self.file.undo(row, was)
        except (OSError, WarmError) as error:
            say(f"Not withdrawn: {describe(error)} Put that right, then undo again.", "bold red")
            return
        self.undoable.pop()
        self.new_answers -= was is not None
        self._catch_up()
        if was is not None or not self.audit:
            self.again.append(row)
        undone = "the skip" if was is None else f"the answer {self.task.class_names[was]}"
        say(f"Withdrew {undone} for {self.task.key_name} {row}.", "yellow")
