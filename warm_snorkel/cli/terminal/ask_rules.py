"""The loop of `warm suggest --method iws`. Each verdict is on disk before the next question."""

from collections.abc import Callable, Hashable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from warm_snorkel.cli.terminal.console import choose, describe, say, show_example
from warm_snorkel.errors import WarmError
from warm_snorkel.files.answers.lines import lock_beside
from warm_snorkel.frontend.task import Task
from warm_snorkel.methods import IWS, Candidate
from warm_snorkel.utils.names import counted

EXAMPLES = 3


class Judging:
    def __init__(self, task: Task, iws: IWS, path: Path, known: Mapping[Hashable, Any]) -> None:
        self.task, self.iws, self.path = task, iws, path
        self.answered, self.classes = task.pool.loc[list(known)], np.array(list(known.values()))
        self.asked: list[Candidate] = []
        if path.exists():
            iws.load(path)
            say(f"Resuming with {counted(len(iws.answers), 'verdict')} from {path}.")

    def run(self, questions: int | None) -> None:
        """Ask until the expert quits, `questions` more are judged, or no candidate is left."""
        goal = None if questions is None else len(self.iws.answers) + questions
        while (goal is None or len(self.iws.answers) < goal) and (candidates := self.iws.query(1)):
            self._show(candidates[0])
            if (reply := _reply()) == "quit":
                break
            if reply != "undo":
                self._save(partial(self._judge, candidates[0], reply))
            elif not self.asked:
                say("There is nothing to undo.", "yellow")
            else:
                last = self.asked.pop()
                self._save(partial(self.iws.forget, last))
                say(f"Withdrew the verdict on {last.describe(self.task.rules.classes)}.", "yellow")
        say()
        if self.asked:
            say(f"Saved {counted(len(self.iws.answers), 'verdict')} in {self.path}.")

    def _judge(self, candidate: Candidate, reply: str) -> None:
        if candidate in list(self.iws.answers.index):
            say("Another terminal has just judged this rule, and its verdict stands.", "yellow")
            return
        if reply == "skip":
            self.iws.skip(candidate)
        else:
            self.iws.teach({candidate: reply in ("yes", "probably")}, sure=reply in ("yes", "no"))
        self.asked.append(candidate)

    def _save(self, change: Callable[[], None]) -> None:
        try:
            with lock_beside(self.path):
                if self.path.exists():  # another run may have added to it
                    self.iws.load(self.path)
                change()
                self.iws.save(self.path)
        except (OSError, WarmError) as error:
            raise WarmError(
                f"The last verdict was not saved: {describe(error)} Put that right, and run this again."
            ) from error

    def _show(self, candidate: Candidate) -> None:
        table = self.task.table
        rows = np.flatnonzero(candidate.votes(table) >= 0)
        say()
        say(f"Rule {len(self.iws.answers) + 1}: {candidate.describe(self.task.rules.classes)}", "bold")
        say(f"It votes on {counted(len(rows), 'row')} of {len(table):,}.")
        votes = candidate.votes(self.answered)
        if cast := int(np.sum(votes >= 0)):
            right = np.count_nonzero(votes == self.classes)
            say(f"It is right on {right} of {counted(cast, 'answered row')}.")
        if candidate.kind == "word":
            for text in table[candidate.column].iloc[rows[:: len(rows) // EXAMPLES or 1][:EXAMPLES]]:
                show_example(text)


def _reply() -> str:
    return choose("Is it right at least 7 times in 10?", "yes", "no", "probably", "doubtful", "skip", "undo")
