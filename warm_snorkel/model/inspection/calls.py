"""The calls that show a model's work."""

import os
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from warm_snorkel.model.active.interfaces import Progress
from warm_snorkel.model.base import ActiveLabelModel
from warm_snorkel.model.inspection import tables
from warm_snorkel.model.inspection.audit import Audit, draw_audit, grade
from warm_snorkel.model.resume.answer_log import parse_answers
from warm_snorkel.utils.locking import synchronized
from warm_snorkel.utils.validation import checked_whole


@synchronized
class InspectableModel(ActiveLabelModel):
    """An `ActiveLabelModel` that refines its rules, and can say what changed and why."""

    def changes(self) -> pd.DataFrame:
        """One row for each parameter: `rule, parameter, before, after, interval, votes_changed`.

        `interval` is a (low, high) pair that holds the best value with a probability of 90%.
        """
        result = self._fitted().result
        return tables.changes(self._reader, result.refinement, result.votes_changed)

    def explain(self, row: Hashable) -> pd.DataFrame:
        """Each rule's part in one prediction: `rule, vote, share, because`.

        The shares sum to the log-odds of the predicted class against the runner-up.
        """
        estimate = self._estimate()
        return tables.explain(self._reader, estimate, estimate.learner.pool.locate([row]))

    def rule_summary(self) -> pd.DataFrame:
        """One row for each refined rule: how often it votes, how it is trusted, and what looks wrong."""
        return tables.rule_summary(
            self._reader, self._estimate(), self._fitted().answer_log.answers, self.get_weights()
        )

    def compared_values(self, rule: str, parameter: str) -> pd.Series | None:
        """What a threshold is compared with, on a sample and the answered rows; else None."""
        pool = self._estimate().learner.pool
        return tables.compared_values(self._reader, pool, self._fitted().answer_log.answers, rule, parameter)

    def threshold_paths(self, points: int | None = None) -> pd.DataFrame:
        """`answers, rule, parameter, value`, from refits on the first so many answers.

        By default there are 20 refits, and fewer for a model with many parameters or classes.
        """
        learner, answers = self._estimate().learner, self._fitted().answer_log.answers
        return tables.threshold_paths(self._reader, learner, answers, points)

    def surprises(self) -> pd.DataFrame:
        """The answered rows, least believable first: `answer, predicted, probability` when left out."""
        answer_log = self._fitted().answer_log
        answers = answer_log.answers
        probabilities = self._estimate().left_out(answers)
        table = {
            "answer": answers.classes,
            "predicted": probabilities.argmax(axis=1),
            "probability": probabilities[np.arange(len(answers)), answers.classes],
        }
        return pd.DataFrame(table, answer_log.index(answer_log.classes)).sort_values(
            "probability", kind="stable"
        )

    def progress(self) -> Progress:
        """Whether more answers are still likely to help. It needs no gold labels."""
        return self._estimate().progress(self._fitted().answer_log.answers)

    def audit_sample(self, n: int = 50) -> list[Hashable]:
        """Random unanswered rows for `audit`. A longer sample starts with the shorter one."""
        estimate = self._estimate()
        positions = draw_audit(estimate, self._fitted().answer_log.closed, checked_whole("n", n, least=1))
        return estimate.learner.pool.names(positions).tolist()

    def audit(self, answers: Mapping[Any, int] | pd.Series) -> Audit:
        """Estimate the accuracy on the unanswered rows from answers to `audit_sample`. It teaches nothing."""
        estimate = self._estimate()
        return grade(estimate, self._fitted().answer_log, parse_answers(estimate.learner.pool, answers))

    def report(self, path: str | os.PathLike[str], *, classes: Sequence[str] | None = None) -> None:
        """Write one self-contained HTML page on what changed and why."""
        from warm_snorkel.report import write_report

        write_report(self, path, classes=classes)

    def _repr_html_(self) -> str | None:
        from warm_snorkel.report import compact_html

        return compact_html(self) if self._state is not None and self._state.fingerprints is None else None
