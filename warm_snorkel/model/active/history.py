"""How the labels changed from one refit to the next."""

from dataclasses import dataclass, fields, is_dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from warm_snorkel.model.active.decisions import predicted
from warm_snorkel.model.active.interfaces import Estimate, Predictor
from warm_snorkel.model.data.encoding import Rows
from warm_snorkel.utils.arrays import Floats, Positions, top_two
from warm_snorkel.utils.concurrency.threads import one_thread

MAX_PENDING_BYTES = 2**25

Entry = tuple[int, float, float]  # answers, the share of labels changed, and the mean confidence


class Refit(NamedTuple):
    answers: int
    predictor: Predictor
    costs: Floats


@dataclass(frozen=True)
class History:
    """Refits are measured when somebody looks, since that takes as long as an answer otherwise does."""

    measured: tuple[Entry, ...] = ()
    rows: Rows | None = None
    labels: Positions | None = None  # of the rows, after the last measured refit
    pending: tuple[Refit, ...] = ()
    pending_bytes: int = 0

    @property
    def entries(self) -> tuple[Entry, ...]:
        return self._caught_up.measured

    @property
    def answers(self) -> int:
        """How many the last refit had."""
        return (self.pending or self.measured)[-1][0]

    def after(self, estimate: Estimate, n_answers: int) -> "History":
        is_due = self.pending_bytes > MAX_PENDING_BYTES or "_caught_up" in vars(self)
        past, refit = (
            self._caught_up if is_due else self,
            Refit(n_answers, estimate.predictor, estimate.decision_costs),
        )
        size = past.pending_bytes + _size(refit.predictor)
        return History(
            past.measured, estimate.learner.pool.reference, past.labels, (*past.pending, refit), size
        )

    @cached_property
    @one_thread()
    def _caught_up(self) -> "History":
        entries, before = list(self.measured), self.labels
        for n_answers, predictor, costs in self.pending:
            assert self.rows is not None
            probabilities = predictor.probabilities(self.rows)
            labels = predicted(costs, "abstain", probabilities)
            changed = 0.0 if before is None else float(np.mean(labels != before))
            entries.append((n_answers, changed, float(top_two(probabilities)[0].mean())))
            before = labels
        return History(tuple(entries), self.rows, before)


def _size(value: Any) -> int:
    """Roughly, in bytes. A predictor is plain data."""
    if is_dataclass(value):
        value = [getattr(value, each.name) for each in fields(value)]
    if isinstance(value, dict):
        value = list(value.values())
    return sum(map(_size, value)) if isinstance(value, list | tuple) else 100 + getattr(value, "nbytes", 0)
