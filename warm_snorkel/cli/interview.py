"""The loop of `warm ask`. The file is written before the model is told, so no answer can be lost."""

import sys
from collections.abc import Hashable
from typing import Any

from warm_snorkel.cli import summary
from warm_snorkel.cli.console import describe, say
from warm_snorkel.cli.job import Job
from warm_snorkel.cli.screen import Command, Screen
from warm_snorkel.errors import WarmError
from warm_snorkel.files import Answers, AnswersFile
from warm_snorkel.report.wording import count

CHECK_EVERY = 5  # answers between two looks at the model's progress


class Interview:
    """Asks the model's questions or, with `audit`, that many random ones."""

    def __init__(self, job: Job, file: AnswersFile, model: Any, screen: Screen, audit: int | None) -> None:
        self.job, self.file, self.model, self.screen, self.audit = job, file, model, screen, audit
        self.given = file.read() if file.path.exists() else Answers()
        self.again: list[Hashable] = []  # undone rows, which come back first
        self.told_settled = False
        model.fit(job.table, progress_bar=sys.stderr.isatty())
        model.teach(self.given.taught)
        # Audit answers stay untaught here, so that they keep measuring the model.
        if unasked := [*self.given.skipped, *self.given.audit]:
            model.skip(unasked)

    def run(self, questions: int | None) -> None:
        """Ask until the expert quits, `questions` more are answered, or no row is left."""
        if self.given.asked:
            say(f"Resuming with {count(self._answered(), 'answer')} from {self.file.path}.")
        goal = self._answered() + questions if questions else None
        try:
            while goal is None or self._answered() < goal:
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
        summary.show_changes(self.model)
        summary.show_audit(self.model, self.given.audit)
        summary.show_progress(self.model, audited=bool(self.given.audit))
        say(f"Saved {count(self._answered(), 'answer')} in {self.file.path}. Next, run warm label with them.")

    def _answered(self) -> int:
        return len(self.given.taught) + len(self.given.audit)

    def _next_rows(self) -> list[Hashable]:
        return self.model.audit_sample(1) if self.audit else self.model.query(1)

    def _ask(self, row: Hashable) -> bool:
        """One question; False if the expert quits."""
        audit = f"Audit {len(self.given.audit) + 1} of {self.audit}"
        self.screen.show(audit if self.audit else f"Question {len(self.given.taught) + 1}", row, self.model)
        due = not self.audit and not self.told_settled and len(self.given.taught) % CHECK_EVERY == 0
        if due and summary.is_settled(self.model):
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
            self.file.record(row, class_id, audit=bool(self.audit))
        except (OSError, WarmError) as error:
            say(f"Not saved: {describe(error)} Put that right, then answer again.", "bold red")
            return
        say("Skipped." if class_id is None else f"Saved: {self.job.class_names[class_id]}.", "green")
        self.given.asked.append(row)
        if row in self.again:
            self.again.remove(row)
        if class_id is None:
            self.given.skipped.append(row)
        else:
            (self.given.audit if self.audit else self.given.taught)[row] = class_id
        if class_id is None or self.audit:
            self.model.skip([row])
        else:
            self.model.teach({row: class_id})

    def _undo(self) -> None:
        row = self.given.asked[-1] if self.given.asked else None
        # An undone row is asked again, and a chosen row must not turn into an audit row, or the reverse.
        if row is None or row in (self.given.taught if self.audit else self.given.audit):
            say("There is nothing to undo.", "yellow")
            return
        self.file.withdraw(row)
        self.given.asked.pop()
        was = self.given.taught.pop(row, self.given.audit.pop(row, None))
        if was is None:
            self.given.skipped.remove(row)
        self.model.forget([row])
        if was is not None or not self.audit:
            self.again.append(row)
        undone = "the skip" if was is None else f"the answer {self.job.class_names[was]}"
        say(f"Withdrew {undone} for {self.job.key_name} {row}.", "yellow")
