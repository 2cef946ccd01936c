"""How often each rule's votes are right, and how often blind votes for the same classes would be."""

from dataclasses import dataclass

import numpy as np
from scipy.special import bdtr, logit

from warm_snorkel.model.active.interfaces import Estimate, cast_and_right, joint_of
from warm_snorkel.model.bayes.estimate import BayesEstimate
from warm_snorkel.model.data.answers import AnswerArrays
from warm_snorkel.utils.arrays import Floats, Mask, Positions, one_hot

# Deviations are those of arcsin(sqrt(precision)), on which scale they hardly depend on the precision.
MODEL_ERROR = 0.07  # what the posterior's own spread misses, with no answers
HALVING_ANSWERS = 30  # that halve its variance
NO_POSTERIOR = 0.17  # the spread of a method that gives none
DEVIATIONS = 1.95  # that held about 90% on the tuning sets

BACKWARDS = 0.8  # of chance
CLOSE_TO_CHANCE, USEFUL, EXCELLENT = 0.3, 0.8, 2  # log odds ratios against chance
UNLIKELY, UNLUCKY = 0.15, 0.05
MIN_REFUTING = 2  # answers against a rule


@dataclass(frozen=True)
class Precision:
    """By rule. `low` and `high` are the ends of a 90% interval."""

    value: Floats
    low: Floats
    high: Floats
    chance: Floats
    answered: Positions
    agreed: Positions
    is_backwards: Mask
    is_like_chance: Mask


class PrecisionEstimator:
    """The model's view of all a rule's rows, since the answered ones are few and unusually hard."""

    def __init__(self, estimate: Estimate, answers: AnswerArrays) -> None:
        self._estimate, self._answers, self._pool = estimate, answers, estimate.learner.pool
        self._answered = self._pool.take(answers.positions)
        self._draws = (
            estimate.label_draws(self._pool.reference) if isinstance(estimate, BayesEstimate) else None
        )

    def at(self, values: Floats) -> Precision:
        """For the rules with these parameter values."""
        voted, right = self._cast_and_right(values)
        coverage = np.maximum(voted.sum(axis=1), 1e-12)
        value = np.clip(right / coverage, 1e-6, 1)
        chance = voted @ self._estimate.class_balance / coverage
        on_answers = self._answered.votes_at(values).T
        answered, agreed = (on_answers >= 0).sum(axis=1), (on_answers == self._answers.classes).sum(axis=1)
        is_backwards, is_like_chance = value < BACKWARDS * chance, _lead(value, chance) < CLOSE_TO_CHANCE
        if self._draws is None:  # such a method's weights may never see an answer
            drawn = np.zeros((len(value), 1))
            is_backwards |= bdtr(agreed, answered, np.minimum(chance, 1 / voted.shape[1])) < UNLUCKY
            is_like_chance[:] = False
        else:
            drawn, drawn_chance = self._drawn(self._draws, values)
            leads = _lead(drawn, drawn_chance)
            is_backwards &= (leads < 0).mean(axis=1) > 0.5
            is_like_chance &= (leads > USEFUL).mean(axis=1) < UNLIKELY
        low, high = precision_interval(value, drawn, coverage * len(self._pool.sample), len(self._answers))
        # The model's view alone condemns no rule, unless it leaves no room for doubt.
        is_refuted = (answered - agreed >= MIN_REFUTING) | (high < chance)
        is_backwards &= is_refuted
        is_like_chance &= is_refuted & (_lead(high, chance) < EXCELLENT)
        return Precision(value, low, high, chance, answered, agreed, is_backwards, is_like_chance)

    def _cast_and_right(self, values: Floats) -> tuple[Floats, Floats]:
        """From `Estimate.joint_probs`, which `get_weights` reads too, for any values."""
        estimate, sample = self._estimate, self._pool.sample
        (cast, right), refined = cast_and_right(estimate.joint_probs), estimate.refinement.values
        if not np.array_equal(values, refined):
            votes = sample.votes_at(values)
            differ = (votes != sample.votes_at(refined)).any(axis=0)
            joint = joint_of(votes[:, differ], estimate.predictor.probabilities(sample))
            cast[differ], right[differ] = cast_and_right(joint)
        return cast, right

    def _drawn(self, draws: Floats, values: Floats) -> tuple[Floats, Floats]:
        """Each rule's precision and chance, as (rules, draws)."""
        k = draws.shape[1]
        fired = one_hot(self._pool.reference.votes_at(values), k).T.tocsr()
        right = sum(fired[each::k] @ draws[:, each] for each in range(k))
        counts = fired.sum(axis=1).reshape(-1, k)
        n_votes = np.maximum(counts.sum(axis=1, keepdims=True), 1)
        return right / n_votes, counts @ draws.mean(axis=0) / n_votes


def precision_interval(
    value: Floats, drawn: Floats, n_votes: Floats, n_answers: int
) -> tuple[Floats, Floats]:
    """Around each rule's precision, from its (rules, draws) posterior draws, which are 0 if unknown."""
    spread = np.where(drawn.any(axis=1), _angle(drawn).std(axis=1), NO_POSTERIOR)
    of_model = MODEL_ERROR**2 / (1 + n_answers / HALVING_ANSWERS)
    reach = DEVIATIONS * np.sqrt(spread**2 + of_model + 1 / (4 * n_votes))
    low, high = np.sin(np.clip([_angle(value) - reach, _angle(value) + reach], 0, np.pi / 2)) ** 2
    return low, high


def _angle(share: Floats) -> Floats:
    return np.arcsin(np.sqrt(np.clip(share, 0, 1)))


def _lead(precision: Floats, chance: Floats) -> Floats:
    return logit(np.clip(precision, 1e-4, 1 - 1e-4)) - logit(np.clip(chance, 1e-4, 1 - 1e-4))
