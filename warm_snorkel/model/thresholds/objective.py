"""What a rule's votes are worth, under each posterior draw of the labels.

Votes for a class score by how far they beat chance. On the scale of Youden's J, that would buy a rare class's
recall at any price in precision. So the scale leans towards that of Cohen's kappa, and a rule may lose only
a little of the precision that it had as written. Rows weigh what it costs to mislabel them.
"""

from functools import cached_property

import numpy as np
from scipy import sparse

from warm_snorkel.utils.arrays import Floats, Mask, Vote, Votes

# `benchmarks/rules.py` measures what these and the search's constants give.
KAPPA = 0.3  # 0 scores by Youden's J, and 1 by Cohen's kappa
WIDENING = 0.4  # the score lost by voting on every row
TOLERANCE = 0.08  # the precision that a rule may lose
CLASS_FLOOR = 0.6  # the precision down to which its votes for one class may lose more
BARRIER = 20.0  # the score lost for each unit of precision lost beyond the tolerance

Fired = dict[int, Mask]  # for each class that a rule can vote, (candidates, n) votes


class Objective:
    def __init__(self, draws: Floats, costs: Floats, written: Votes, exactness: float) -> None:
        """`draws` holds (n, classes, draws) probabilities, and `written` the (n, rules) votes as written."""
        self._kappa = KAPPA + exactness * (1 - KAPPA)  # an exact rule's boundary lies at even odds
        self._written = written.T
        self.n, self.k, self.n_draws = draws.shape
        labels = np.ascontiguousarray(draws.transpose(1, 0, 2), np.float32)
        savings = (costs.max(axis=1, keepdims=True) - costs).astype(np.float32)
        self._weights = np.full((self.n, 1), 1 / self.n, np.float32)  # of the rows, by draw if they differ
        if np.array_equal(savings, savings[0, 0] * np.eye(self.k)):
            self._labels = labels / np.float32(self.n)
        else:
            self._labels = np.tensordot(savings.T, labels, 1)
            self._labels /= self._labels.sum(axis=(0, 1))
            self._weights = self._labels.sum(axis=0)
        least = 1 / max(self.n, 2)
        self._shares = np.clip(np.ones(self.n, np.float32) @ self._labels, least, 1 - least)
        self._as_written: dict[int, tuple[Floats, Floats]] = {}

    @cached_property
    def gains(self) -> Floats:
        """(classes, n, draws): about what one vote adds to a middling score."""
        shares = self._shares[:, None]
        break_even = shares + self._kappa * (0.5 - shares) / 2
        return (self._labels - break_even * self._weights) / (shares * (1 - shares))

    def of_rule(self, rule: int, fired: Fired) -> tuple[Floats, Floats]:
        """The (candidates, draws) scores, and each candidate's penalty for leaving the rule's meaning."""
        if rule not in self._as_written:
            self._as_written[rule] = self._sums({label: self._written[[rule]] == label for label in fired})
        (hits, covered), (written_hits, written_covered) = self._sums(fired), self._as_written[rule]
        shares = self._shares[list(fired), None]
        scale = shares * (1 - shares) + self._kappa * (covered - shares) * (0.5 - shares)
        floor = _precision(written_hits.sum(axis=0), written_covered.sum(axis=0)) - TOLERANCE
        lost = np.maximum(floor - _precision(hits.sum(axis=0), covered.sum(axis=0)), 0)
        # A rule's votes for a common class would hide what becomes of those for a rare one.
        floors = np.minimum(_precision(written_hits, written_covered) - TOLERANCE, CLASS_FLOOR)
        lost += (
            np.maximum(floors - _precision(hits, covered), 0) * (covered > written_covered).any(axis=2)
        ).sum(axis=0)
        widened = np.maximum((covered - written_covered).sum(axis=0).mean(axis=1), 0)
        return ((hits - shares * covered) / scale).sum(axis=0), WIDENING * widened + BARRIER * lost

    def _sums(self, fired: Fired) -> tuple[Floats, Floats]:
        """The weight of the right votes and of all votes, each (classes voted, candidates, draws)."""
        votes = np.array(list(fired.values()), np.float32)
        hits = np.array([own @ self._labels[label] for label, own in zip(fired, votes, strict=True)])
        return hits, votes @ self._weights

    def tally(self, votes: Votes) -> Floats:
        """(rules, n) votes to (classes, n) counts."""
        counts, classes = np.zeros((self.k, votes.shape[1]), np.float32), np.arange(self.k, dtype=Vote)
        for own in votes:
            counts += own == classes[:, None]
        return counts

    def of_majority(self, tally: Floats, votes: Votes) -> Floats:
        """(candidates, draws) gains of the majority vote over the first of (rules, 1 + candidates, n) votes.

        `tally` counts all the rules' votes, with those first ones.
        """
        # Few votes differ between neighbouring candidates, so sum only the differences.
        step, row = np.divmod(np.flatnonzero((votes[:, 1:] != votes[:, :-1]).any(axis=0)), self.n)
        others = tally[:, row] - self.tally(votes[:, 0, row])
        before, after = (_winners(others + self.tally(votes[:, at, row])) for at in (step, step + 1))
        change = after - before
        which, voted = np.divmod(np.flatnonzero(change.T != 0), self.k)
        starts = np.searchsorted(step[which], np.arange(votes.shape[1]))
        differences = sparse.csr_array(
            (change[voted, which], voted * self.n + row[which], starts),
            shape=(votes.shape[1] - 1, self.k * self.n),
        )
        return np.cumsum(differences @ self.gains.reshape(-1, self.n_draws), axis=0, dtype=float)


def _precision(hits: Floats, covered: Floats) -> Floats:
    """The mean over the draws."""
    return (hits / np.maximum(covered, 1e-12)).mean(axis=-1)


def _winners(tally: Floats) -> Floats:
    leading = tally == tally.max(axis=0)
    return leading / leading.sum(axis=0, dtype=np.float32)
