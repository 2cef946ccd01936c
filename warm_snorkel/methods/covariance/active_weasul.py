"""Active WeaSuL (Biegel et al. 2021). `docs/methods.md` lists our departures."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import rel_entr

from warm_snorkel.methods.covariance.base import CovarianceLabelModel
from warm_snorkel.methods.covariance.label_model import ClassPosterior, CovarianceModel
from warm_snorkel.model.active.fit_options import FitOptions
from warm_snorkel.model.active.interfaces import Estimate, Learner
from warm_snorkel.model.active.vote_patterns import BucketEstimate, bucket_keys
from warm_snorkel.model.data.answers import AnswerArrays
from warm_snorkel.model.data.pool import Pool
from warm_snorkel.rules import ParameterSet
from warm_snorkel.utils.arrays import Floats, Mask, Votes
from warm_snorkel.utils.validation import checked_number

MODEL_CLIP = 1e-5
ANSWER_CLIP = 0.01  # for a bucket with one answer; it shrinks with their number
SETTLING_ANSWERS = 3


class ActiveWeaSuL(CovarianceLabelModel):
    """A covariance label model that is penalised for missing the answers, and asks where it strays most.

    Parameters
    ----------
    cardinality, lfs, acquisition, seed
        As in `WARMLabelModel`. The rules' thresholds are never moved.
    dependencies
        Groups of rules that err together, each rule given as itself, by name or by position.
    penalty
        The weight, alpha, of the answered rows' squared error.
    normalize
        False gives the published posterior, which scores only class 1 and collapses on correlated rules.

    Examples
    --------
    >>> L = [[1, 0, 0]] * 30 + [[1, 1, 1]] * 20 + [[0, 0, 0]] * 40 + [[0, 1, 1]] * 10
    >>> model = ActiveWeaSuL(dependencies=[(1, 2)])
    >>> model.fit(L)
    >>> for _ in range(6):
    ...     (row,) = model.query(1)
    ...     model.teach({row: L[row][0]})
    >>> model.predict([[1, 0, 0], [0, 1, 1]]).tolist()
    [1, 0]
    """

    _settings = (*CovarianceLabelModel._settings, "penalty")
    _saved_as = "ActiveWeaSuL"

    def __init__(self, cardinality: int = 2, *, penalty: float = 100.0, **others: Any) -> None:
        super().__init__(cardinality, **others)
        self.penalty = checked_number("penalty", penalty, 0, 1e12)

    def _learner(self, pool: Pool, parameters: ParameterSet | None, options: FitOptions) -> Learner:
        model = CovarianceModel(pool.sample.votes, self._cliques(pool), options, self.normalize)
        return PenalizedLearner(pool, parameters, options, model, self.penalty)


@dataclass(eq=False)
class PenalizedLearner(Learner):
    model: CovarianceModel
    penalty: float

    def learn(self, answers: AnswerArrays) -> Estimate:
        answers = answers.in_order(self.pool)
        votes, posterior = self.pool.take(answers.positions).votes, self.model.unsupervised
        if len(answers) and self.penalty:
            posterior = self.model.penalized(votes, answers.classes, self.penalty)
        keys, which = np.unique(bucket_keys(votes), return_inverse=True)
        answered = np.zeros((len(keys), self.cardinality))
        np.add.at(answered, (which, answers.classes), 1)
        return BucketEstimate(self, posterior, MaxKL(posterior, self.model.unsupervised, keys, answered))


@dataclass(frozen=True)
class MaxKL:
    """Rates a bucket by the divergence of the model's probabilities from the mean of its answers."""

    posterior: ClassPosterior
    unsupervised: ClassPosterior  # its label counts as the one answer of a bucket that has none
    keys: NDArray[np.int64]  # of the buckets with answers
    answered: Floats  # (buckets, classes)

    def __call__(self, patterns: Votes) -> tuple[Mask, Floats]:
        answered = np.eye(self.answered.shape[1])[self.unsupervised.of_votes(patterns).argmax(axis=1)]
        which = pd.Index(self.keys).get_indexer(pd.Index(bucket_keys(patterns)))
        answered[which >= 0] = self.answered[which[which >= 0]]
        counts = answered.sum(axis=1, keepdims=True)
        modelled = _floored(self.posterior.of_votes(patterns), MODEL_CLIP)
        divergence = rel_entr(modelled, _floored(answered / counts, ANSWER_CLIP / counts)).sum(axis=1)
        # The shrinking clip makes each agreeing answer raise the divergence, which would hold the questions
        # in one bucket for ever. So a bucket whose answers all confirm the model waits for the others.
        confirming = np.take_along_axis(answered, modelled.argmax(axis=1, keepdims=True), axis=1)
        is_settled = ((confirming == counts) & (counts >= SETTLING_ANSWERS)).ravel()
        return patterns.max(axis=1) >= 0, np.where(is_settled, -counts.ravel(), divergence)


def _floored(probabilities: Floats, floor: Floats | float) -> Floats:
    raised = np.maximum(probabilities, floor)
    return raised / raised.sum(axis=1, keepdims=True)
