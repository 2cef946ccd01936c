"""Whether more answers are still worth asking for."""

from typing import NamedTuple

import numpy as np

from warm_snorkel.model.active.interfaces import Estimate
from warm_snorkel.model.bayes.estimate import BayesEstimate
from warm_snorkel.model.data.answers import AnswerArrays
from warm_snorkel.model.resume.answer_log import AnswerLog
from warm_snorkel.model.thresholds.labels import centred_draws
from warm_snorkel.utils.concurrency.threads import one_thread
from warm_snorkel.utils.hashing import systematic_sample

NEGLIGIBLE = 0.002  # of the mildest error's cost, for each row
MIN_ANSWERS_PER_CLASS = 5
ROUND = 10  # answers
RULES_WORTH = 10  # in answers, on the learning curve
REGRET_ROWS = 1_000


class Progress(NamedTuple):
    answers: int
    expected_gain: float  # the accuracy that ten more answers are expected to add; NaN if unknown
    settled: bool

    @property
    def interval(self) -> tuple[float, float]:
        """Holds what ten more answers really add nine times in ten."""
        reach = float(np.hypot(self.expected_gain, np.sqrt(0.03 * self.expected_gain)))
        return self.expected_gain - reach, self.expected_gain + reach


@one_thread()
def progress(estimate: Estimate, answer_log: AnswerLog) -> Progress:
    """It settles only at the end of a round of answers, so that the advice does not flicker."""
    learner, answers = estimate.learner, answer_log.answers
    if not (n_open := learner.pool.n_rows - len(answer_log.closed)):
        return Progress(len(answers), 0.0, True)
    gain, negligible = _expected_gain(estimate, n_open), NEGLIGIBLE * estimate.costs[estimate.costs > 0].min()
    judged = answers.take(slice(len(answers) // ROUND * ROUND))
    is_settled = (
        gain < 2 * negligible
        and _has_looked(judged, learner.cardinality)
        and (gain if len(judged) == len(answers) else _expected_gain(learner.learn(judged), n_open))
        < negligible
    )
    return Progress(len(answers), gain, bool(is_settled))


def _expected_gain(estimate: Estimate, n_open: int) -> float:
    """From the posterior's *regret*: what knowing the true probabilities would save."""
    if not isinstance(estimate, BayesEstimate):
        return float("nan")
    fair, pool = estimate.fair, estimate.learner.pool
    some = systematic_sample(len(pool.reference), REGRET_ROWS)
    probabilities, positions = fair.reference_probabilities[some], pool.reference_positions[some]
    draws = centred_draws(fair.label_draws(pool.reference.take(some)), probabilities, positions, fair.answers)
    is_open = ~np.isin(positions, fair.answers.positions)
    losses = fair.costs.T.astype(np.float32) @ draws[is_open]  # (rows, labels, draws)
    expected = losses.mean(axis=2).min(axis=1)
    regret = (expected.sum() - losses.min(axis=1).mean(axis=1).sum()) / len(some)
    # Regret falls with the root of the answers, and each answer also mends its own, doubtful, row.
    known, more = len(fair.answers) + RULES_WORTH, min(n_open, ROUND)
    own = expected @ expected / (expected.sum() + 1e-12) / pool.n_rows
    return float(max(regret, 0) * (1 - np.sqrt(known / (known + more))) + more * own)


def _has_looked(answers: AnswerArrays, k: int) -> bool:
    """A class that has hardly been seen can still change everything, until it seems not to exist."""
    is_seen = np.bincount(answers.classes, minlength=k).min() > 2
    return len(answers) >= MIN_ANSWERS_PER_CLASS * k * (1 if is_seen else 10)
