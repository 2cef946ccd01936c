"""The method of Nashaat et al. (2018), as Biegel et al. (2021) implement it."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from warm_snorkel.methods.covariance.base import CovarianceLabelModel
from warm_snorkel.methods.covariance.label_model import ClassPosterior, CovarianceModel
from warm_snorkel.model.active.fit_options import FitOptions
from warm_snorkel.model.active.interfaces import Estimate, Learner
from warm_snorkel.model.active.vote_patterns import BucketEstimate
from warm_snorkel.model.data.answers import AnswerArrays
from warm_snorkel.model.data.pool import Pool
from warm_snorkel.rules import ParameterSet
from warm_snorkel.utils.arrays import Floats, Mask, Positions, Vote, Votes, closeness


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
        return OverwritingLearner(pool, parameters, options, self._cliques(pool), self.normalize)


@dataclass(eq=False)
class OverwritingLearner(Learner):
    cliques: list[Positions]
    normalize: bool

    def learn(self, answers: AnswerArrays) -> Estimate:
        unanswered = self.pool.sample.votes
        if len(unanswered) == self.pool.n_rows:  # which of several equal rows a sample holds is arbitrary
            unanswered = unanswered[~np.isin(self.pool.sample_positions, answers.positions)]
        overwritten = np.repeat(answers.classes[:, None].astype(Vote), unanswered.shape[1], axis=1)
        # Sorted, so that the order of teaching cannot reach the rounding of the sums.
        votes = np.vstack([unanswered, np.sort(overwritten, axis=0)])
        posterior = CovarianceModel(votes, self.cliques, self.options, self.normalize).unsupervised
        return BucketEstimate(self, posterior, partial(_closest_conflicts, posterior))


def _closest_conflicts(posterior: ClassPosterior, patterns: Votes) -> tuple[Mask, Floats]:
    conflicts = ((patterns >= 0) & (patterns != patterns.max(axis=1, keepdims=True))).any(axis=1)
    return conflicts, closeness(posterior.of_votes(patterns))
