"""Questions for classes and regions that have no answer, where a model can be sure and wrong."""

import numpy as np

from warm_snorkel.model.bayes.priors import Fold
from warm_snorkel.model.bayes.process.kernels import squared_distances
from warm_snorkel.utils.arrays import Floats, Mask, Positions, scatter, softmax, systematic_sample

# Every so many questions may explore: for a class, and for a small or a large region. The rates are those of
# the radial kernel that says which rows an answer speaks for.
CLASS_TURN, NEAR_TURN, FAR_TURN, FIRST_FAR_TURN = 2, 3, 7, 14
NEAR_RATE, FAR_RATE = 14.0, 4.0
SAMPLE_ROWS = 256
MAX_REMEMBERED = 400  # answers, in judging what is far from them


def weighted_sample(weights: Floats) -> tuple[Positions, Floats]:
    """Rows at even steps through the cumulative weights, and the share of all the weight that each has."""
    counts = np.diff(np.floor(np.cumsum(weights) / weights.sum() * SAMPLE_ROWS + 0.5), prepend=0)
    return np.flatnonzero(counts), counts[counts > 0] / SAMPLE_ROWS


class Explorer:
    def __init__(
        self, fold: Fold, answered: Fold, classes: Positions, probabilities: Floats, relevance: Floats
    ) -> None:
        self._fold, self._answered, self._probabilities, self._relevance = (
            fold,
            answered,
            probabilities,
            relevance,
        )
        self._n_answers, self._unseen = (
            len(classes),
            np.bincount(classes, minlength=probabilities.shape[1]) == 0,
        )

    def pick(self, picked: list[int], candidates: Positions, is_open: Mask) -> int | None:
        """The row of the fold to follow those `picked`, if it is exploration's turn and one is worth it."""
        turn, priors = self._n_answers + len(picked), self._fold.priors
        period = CLASS_TURN + turn // (20 * len(self._unseen))  # a class may not occur at all
        if self._n_answers and self._unseen.any() and turn % period == period - 1:
            return self._for_class(picked, is_open, turn // period)
        if not self._fold.inputs.points.shape[1]:
            return None
        rows = candidates[is_open[candidates]]
        if turn >= FIRST_FAR_TURN and turn % FAR_TURN == 0:
            # A column that the answers have not yet shown to matter may matter far from them.
            relevance = priors.process.radial.relevance
            return self._for_region(picked, rows, relevance, FAR_RATE, priors.tuned.min_far_coverage)
        if turn % NEAR_TURN == NEAR_TURN - 1:
            return self._for_region(picked, rows, self._relevance, NEAR_RATE, priors.tuned.min_coverage)
        return None

    def _distances(self, picked: list[int], points: Floats, relevance: Floats) -> Floats:
        """From each of the scaled `points` to the nearest row that is answered or picked, squared."""
        known = self._answered.inputs.points[systematic_sample(self._n_answers, MAX_REMEMBERED)]
        known = np.vstack([known, self._fold.inputs.points[picked]]) * relevance
        return squared_distances(known, points).min(axis=0)

    def _for_class(self, picked: list[int], is_open: Mask, attempt: int) -> int:
        """By turns, the row for which the rules speak most, and the middle of a cluster of such rows."""
        inputs = self._fold.inputs
        chance = softmax(inputs.means[0])[:, self._unseen].T.max(axis=0) * is_open + 1e-9 * is_open
        if inputs.points.shape[1]:
            points = inputs.points * self._relevance
            distances = self._distances(picked, points, self._relevance) + 1e-6
            if attempt % 2:
                rows, shares = weighted_sample(chance**3 * -np.expm1(-FAR_RATE * distances))
                rate = 1.5 / np.median(distances[rows])
                gains = _coverage(points[rows], points[rows], distances[rows], rate) @ shares
                return int(rows[(gains * chance[rows]).argmax()])
            chance *= np.minimum(distances, np.quantile(distances, 0.3)) ** 0.5  # not beside an answer
        noise = scatter(np.arange(len(chance)), self._fold.priors.seed + attempt) ** 0.15
        return int(np.where(is_open, chance * noise, -1).argmax())

    def _for_region(
        self, picked: list[int], rows: Positions, relevance: Floats, rate: float, least: float
    ) -> int | None:
        points = self._fold.inputs.points
        pool = points[systematic_sample(len(points), SAMPLE_ROWS)] * relevance
        gains = _coverage(
            points[rows] * relevance, pool, self._distances(picked, pool, relevance), rate
        ).mean(axis=1)
        # Where one class is nearly all, a region is seldom worth a look.
        variety = 2 * (1 - (self._probabilities.mean(axis=0) ** 2).sum())
        return int(rows[gains.argmax()]) if gains.max() * variety > least else None


def _coverage(candidates: Floats, targets: Floats, distances: Floats, rate: float) -> Floats:
    """(candidates, targets): how much better a candidate speaks for a target than the nearest answer does."""
    reach, spoken_for = (
        np.exp(-np.minimum(rate * each, 20)) for each in (squared_distances(candidates, targets), distances)
    )
    return np.maximum(reach - spoken_for, 0)
