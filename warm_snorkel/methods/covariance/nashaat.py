"""The method of Nashaat et al. (2018), as Biegel et al. (2021) implement it."""

from collections.abc import Callable
from functools import partial

import numpy as np

from warm_snorkel.methods.covariance.base import CovarianceLabelModel
from warm_snorkel.methods.covariance.label_model import ClassPosterior, CovarianceModel
from warm_snorkel.model.active.fit_options import FitOptions
from warm_snorkel.model.active.interfaces import Estimate, Learner
from warm_snorkel.model.active.vote_patterns import bucket_questions
from warm_snorkel.model.data.answers import AnswerArrays
from warm_snorkel.model.data.pool import Pool
from warm_snorkel.rules import ParameterSet
from warm_snorkel.utils.arrays import Floats, Mask, Positions, Votes, closeness


class Nashaat(CovarianceLabelModel):
    """Asks about the least certain row on which rules conflict; the answer overwrites all of its votes.

    The label model is then fitted to the overwritten matrix, so a few answers barely move it on a large pool.
    The arguments are those of `ActiveWeaSuL`, without `penalty`.

    Examples
    --------
    >>> L = [[1, 1, 1], [0, 0, 0], [1, 0, -1], [1, 1, -1], [-1, 0, 0]]
    >>> model = Nashaat()
    >>> model.fit(L)
    >>> model.query(1)
    [2]
    """

    _saved_as = "Nashaat"

    def _learner(self, pool: Pool, parameters: ParameterSet | None, options: FitOptions) -> Learner:
        cliques = self._cliques(pool)
        fit = partial(CovarianceModel, cliques=cliques, options=options, normalize=self.normalize)
        return OverwritingLearner(pool, parameters, options, fit)


class OverwritingLearner(Learner):
    def __init__(
        self,
        pool: Pool,
        parameters: ParameterSet | None,
        options: FitOptions,
        fit: Callable[[Votes], CovarianceModel],
    ) -> None:
        super().__init__(pool, parameters, options)
        self.fit = fit

    def learn(self, answers: AnswerArrays) -> Estimate:
        unanswered = self.pool.sample.votes
        if len(unanswered) == self.pool.n_rows:  # which of several equal rows a sample holds is arbitrary
            unanswered = unanswered[~np.isin(self.pool.sample_positions, answers.positions)]
        overwritten = np.repeat(answers.classes[:, None].astype(np.int8), unanswered.shape[1], axis=1)
        # Sorted, so that the order of teaching cannot reach the rounding of the sums.
        votes = np.vstack([unanswered, np.sort(overwritten, axis=0)])
        return ConflictEstimate(self, self.fit(votes).unsupervised)


class ConflictEstimate(Estimate):
    predictor: ClassPosterior

    def query(self, closed: Positions, n: int) -> Positions:
        rating = partial(_closest_conflicts, self.predictor)
        return bucket_questions(self.learner.pool, rating, self.learner.options.seed, closed, n)


def _closest_conflicts(posterior: ClassPosterior, patterns: Votes) -> tuple[Mask, Floats]:
    conflicts = ((patterns >= 0) & (patterns != patterns.max(axis=1, keepdims=True))).any(axis=1)
    return conflicts, closeness(posterior.of_votes(patterns))
