"""How often each rule's votes are right, and how often blind votes for the same classes would be."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit, ndtr, ndtri

from warm_snorkel.model.active.interfaces import Estimate
from warm_snorkel.model.data.answers import AnswerArrays
from warm_snorkel.utils.arrays import Floats, Positions, one_hot

MODEL_ERROR = 0.8  # the deviation, in log-odds, of the model's view of a rule's rows
Z_90 = float(ndtri(0.95))


@dataclass(frozen=True)
class Precision:
    """By rule. The log-odds of a rule's precision are taken to be normal."""

    log_odds: Floats
    deviation: Floats
    chance: Floats
    answered: Positions
    agreed: Positions

    @property
    def value(self) -> Floats:
        return expit(self.log_odds)

    @property
    def interval(self) -> tuple[Floats, Floats]:
        return expit(self.log_odds - Z_90 * self.deviation), expit(self.log_odds + Z_90 * self.deviation)

    def probability_below(self, level: Floats) -> Floats:
        return ndtr((logit(np.clip(level, 1e-6, 1 - 1e-6)) - self.log_odds) / self.deviation)


def estimate_precision(estimate: Estimate, answers: AnswerArrays, values: Floats) -> Precision:
    """For the rules with these parameter values."""
    pool, k = estimate.learner.pool, estimate.learner.cardinality
    probabilities = estimate.predictor.probabilities(pool.sample)
    fired = one_hot(pool.sample.votes_at(values), k)
    counts = fired.sum(axis=0).reshape(-1, k)
    n_votes = np.maximum(counts.sum(axis=1), 1)
    right = np.trace((fired.T @ probabilities).reshape(-1, k, k), axis1=1, axis2=2)
    on_answers = pool.take(answers.positions).votes_at(values).T
    answered, agreed = (on_answers >= 0).sum(axis=1), (on_answers == answers.classes).sum(axis=1)
    return Precision(
        logit(np.clip(right / n_votes, 1e-6, 1 - 1e-6)),
        MODEL_ERROR / np.sqrt(1 + answered / 20),
        counts @ probabilities.mean(axis=0) / n_votes,
        answered,
        agreed,
    )
