"""An unbiased estimate of accuracy, from answers about rows drawn at random."""

from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv

from warm_snorkel.errors import WarmError
from warm_snorkel.model.active.acquisition import random_rows
from warm_snorkel.model.active.interfaces import Estimate
from warm_snorkel.model.resume.answer_log import AnswerLog
from warm_snorkel.utils.arrays import Positions
from warm_snorkel.utils.ties import probs_to_preds

AUDIT_STREAM = 2**32  # keeps the draw apart from that of acquisition="random"


class Audit(NamedTuple):
    """The share of audited rows that the model got right, with an exact (Clopper-Pearson) 90% interval."""

    accuracy: float
    low: float
    high: float
    rows: int


def draw_audit(estimate: Estimate, closed: Positions, n: int) -> Positions:
    return random_rows(estimate.learner.pool, estimate.learner.options.seed + AUDIT_STREAM, closed, n)


def grade(estimate: Estimate, answer_log: AnswerLog, answers: dict[int, int]) -> Audit:
    """A tie counts as wrong."""
    if not answers:
        raise WarmError("An audit needs answers. Get the rows to ask about from `audit_sample`.")
    if taught := [answer_log.names[position] for position in answers if position in answer_log.classes]:
        raise WarmError(
            f"The model was taught row {taught[0]!r}, so that row cannot test it. "
            "Audit the rows from `audit_sample` first, and teach them afterwards."
        )
    rows = estimate.learner.pool.take(np.fromiter(answers, np.intp))
    n = len(answers)
    right = int((probs_to_preds(estimate.predictor.probabilities(rows)) == list(answers.values())).sum())
    low = betaincinv(right, n - right + 1, 0.05) if right else 0.0
    high = betaincinv(right + 1, n - right, 0.95) if right < n else 1.0
    return Audit(right / n, float(low), float(high), n)
