"""Questions for classes, rules and regions that have few answers, where a model can be sure and wrong."""

from functools import cached_property

import numpy as np

from warm_snorkel.model.bayes.outside import LEADING
from warm_snorkel.model.bayes.priors import Fold
from warm_snorkel.model.bayes.process.kernels import squared_distances
from warm_snorkel.utils.arrays import Floats, Mask, Positions, softmax
from warm_snorkel.utils.hashing import scatter, systematic_sample

REGION_RATE = 4.0  # of the radial kernel that says which rows an answer speaks for
COSINE_RATE = 9.0  # the same between the directions of embeddings
SAMPLE_ROWS, DOUBTFUL_ROWS = 256, 1_000
MAX_REMEMBERED = 400  # answers, in judging what is far from them


def weighted_sample(weights: Floats) -> tuple[Positions, Floats]:
    """Rows at even steps through the cumulative weights, and the share of all the weight that each has."""
    counts = np.diff(np.floor(np.cumsum(weights) / weights.sum() * SAMPLE_ROWS + 0.5), prepend=0)
    return np.flatnonzero(counts), counts[counts > 0] / SAMPLE_ROWS


class Explorer:
    def __init__(
        self, fold: Fold, answered: Fold, classes: Positions, probabilities: Floats, relevance: Floats
    ) -> None:
        self._fold, self._answered, self._tuned = fold, answered, fold.priors.tuned
        self._probabilities, self._relevance = probabilities, relevance
        self._unseen = np.bincount(classes, minlength=probabilities.shape[1]) == 0

    def pick(self, picked: list[int], candidates: Positions, is_open: Mask) -> int | None:
        """The row of the fold to follow those `picked`, if it is exploration's turn and one is worth it."""
        tuned, n_answers = self._tuned, len(self._answered.positions)
        turn = n_answers + len(picked)
        if self._fold.priors.outside.name_trust > LEADING:
            return self._in_dense_doubt(picked, is_open)
        period = tuned.class_turn + turn // (20 * len(self._unseen))  # a class may not occur at all
        if n_answers and self._unseen.any() and turn % period == period - 1:
            return self._for_class(picked, is_open, turn // period)
        if turn > tuned.region_turn and turn % tuned.region_turn == 0 and len(self._relevance):
            return self._for_region(picked, candidates[is_open[candidates]])
        return self._for_rule(picked, is_open) if turn and turn % tuned.rule_turn == 0 else None

    def _in_dense_doubt(self, picked: list[int], is_open: Mask) -> int | None:
        """Names err on whole clusters, so ask among doubtful neighbours, and far from the answers."""
        rows, doubt, directions, closeness, spoken_for = self._doubtful
        known = self._directions(self._fold.inputs.points[picked])
        spoken_for = np.maximum(spoken_for, _closeness(directions, known).max(axis=1, initial=0))
        left = doubt * (1 - np.sqrt(spoken_for.clip(max=1)))
        gains = left * (closeness @ left) * is_open[rows]
        return int(rows[gains.argmax()]) if gains.max() > 0 else None

    @cached_property
    def _doubtful(self) -> tuple[Positions, Floats, Floats, Floats, Floats]:
        """Those rows, their doubt and directions, and their closeness to each other and to an answer."""
        doubt = 1 - self._probabilities.max(axis=1)
        rows = np.argsort(-doubt, kind="stable")[:DOUBTFUL_ROWS]
        directions = self._directions(self._fold.inputs.points[rows])
        closeness = _closeness(directions, directions)
        np.fill_diagonal(closeness, 0)
        answered = self._directions(
            self._answered.inputs.points[systematic_sample(len(self._answered.positions), MAX_REMEMBERED)]
        )
        return (
            rows,
            doubt[rows],
            directions,
            closeness,
            _closeness(directions, answered).max(axis=1, initial=0),
        )

    def _directions(self, points: Floats) -> Floats:
        assert self._fold.priors.outside.centres is not None
        return self._fold.priors.outside.centres.directions(points)

    def _for_class(self, picked: list[int], is_open: Mask, attempt: int) -> int:
        """By turns, the row for which the rules speak most, and the middle of a cluster of such rows."""
        chance = (softmax(self._fold.inputs.means[0])[:, self._unseen].sum(axis=1) + 1e-9) * is_open
        if len(self._relevance) and attempt % 2:
            return self._typical(picked, chance)
        if len(self._relevance):
            distances = self._distances(picked, self._fold.inputs.points * self._relevance, self._relevance)
            chance *= np.minimum(distances, np.quantile(distances, 0.3)) ** 0.5  # not beside an answer
        noise = scatter(np.arange(len(chance)), self._fold.priors.seed + attempt) ** 0.15
        return int((chance * noise).argmax())

    def _for_rule(self, picked: list[int], is_open: Mask) -> int | None:
        """A typical row of the rule that carries most labels for each answer on its rows."""
        votes = self._fold.rows.votes
        carries = (self._probabilities.argmax(axis=1) == votes.T).astype(np.float32)
        carries *= is_open / np.maximum(carries.sum(axis=0), 1)  # rules that agree share a label
        checks = (np.vstack([self._answered.rows.votes, votes[picked]]) >= 0).sum(axis=0)
        unchecked = carries.mean(axis=1) / (1 + checks)
        if unchecked.max(initial=0) < self._tuned.min_unchecked:
            return None
        own = carries[unchecked.argmax()]
        return self._typical(picked, own) if len(self._relevance) else int(own.argmax())

    def _for_region(self, picked: list[int], rows: Positions) -> int | None:
        # A column that the answers have not yet shown to matter may matter far from them.
        points, relevance = self._fold.inputs.points, self._fold.priors.process.radial.relevance
        pool = points[systematic_sample(len(points), SAMPLE_ROWS)] * relevance
        distances = self._distances(picked, pool, relevance)
        gains = _coverage(points[rows] * relevance, pool, distances, REGION_RATE).mean(axis=1)
        # Where one class is nearly all, a region is seldom worth a look.
        variety = 2 * (1 - (self._probabilities.mean(axis=0) ** 2).sum())
        return int(rows[gains.argmax()]) if gains.max() * variety > self._tuned.min_coverage else None

    def _typical(self, picked: list[int], weights: Floats) -> int:
        """The middle of the largest cluster of heavy rows that lies far from the answers."""
        points = self._fold.inputs.points * self._relevance
        distances = self._distances(picked, points, self._relevance)
        rows, shares = weighted_sample(weights**3 * -np.expm1(-REGION_RATE * distances.astype(float)))
        rate = 1.5 / np.median(distances[rows])
        gains = _coverage(points[rows], points[rows], distances[rows], rate) @ shares
        return int(rows[(gains * weights[rows]).argmax()])

    def _distances(self, picked: list[int], points: Floats, relevance: Floats) -> Floats:
        """From each of the scaled `points` to the nearest row that is answered or picked, squared."""
        known = self._answered.inputs.points[systematic_sample(len(self._answered.positions), MAX_REMEMBERED)]
        known = np.vstack([known, self._fold.inputs.points[picked]]) * relevance
        return squared_distances(known, points).min(axis=0) + 1e-6


def _closeness(a: Floats, b: Floats) -> Floats:
    return np.exp(COSINE_RATE * (a @ b.T - 1))


def _coverage(candidates: Floats, targets: Floats, distances: Floats, rate: float) -> Floats:
    """(candidates, targets): how much better a candidate speaks for a target than the nearest answer does."""
    reach, spoken_for = (
        np.exp(-np.minimum(rate * each, 20)) for each in (squared_distances(candidates, targets), distances)
    )
    return np.maximum(reach - spoken_for, 0)
