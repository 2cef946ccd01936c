"""What a rule's votes are worth, under each posterior draw of the labels.

Votes for a class score by how far they beat chance. Youden's J would buy a rare class's recall at any price
in precision, so the scale is that of Cohen's kappa. Rows weigh what it costs to mislabel them.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from warm_snorkel.utils.arrays import Floats, Mask, Votes


@dataclass(frozen=True)
class Settings:
    """`benchmarks/rules.py` measures what they give."""

    sharpness: float = 1.5  # the power to which drawn probabilities are raised, except in judging precision
    kappa: float = 0.3  # 0 scores by Youden's J, and 1 by Cohen's kappa
    widening: float = 0.4  # the score lost by voting on every row
    tolerance: float = 0.08  # the precision that a rule may lose
    majority: float = 1.0  # the weight of the majority vote's score beside the rule's own
    credible: float = 0.5  # deviations by which a move must gain
    min_score: float = 0.02  # a rule that cannot reach this has no best threshold
    useful: float = 1.0  # deviations by which it must
    plateau: float = 0.5  # deviations of the best score within which a value counts as best too
    stretch: float = 0.6  # of an interval, in ranks: the model sees a blurred boundary as too sharp


TUNED = Settings()
BARRIER = 20.0  # the score lost for each unit of precision lost beyond the tolerance

Fired = Iterable[tuple[int, Mask]]  # for each class that a rule can vote, (candidates, n) votes


class Objective:
    def __init__(self, draws: Floats, costs: Floats, written: Votes, tuned: Settings) -> None:
        """`draws` holds (n, classes, draws) probabilities, and `written` the (n, rules) votes as written."""
        self.tuned, self._written = tuned, written.T
        self.n, self.k, self.n_draws = draws.shape
        plain = np.ascontiguousarray(draws.transpose(1, 0, 2), np.float32)
        sharp = np.maximum(plain, 1e-9) ** np.float32(tuned.sharpness)
        sharp /= sharp.sum(axis=0)
        labels = np.concatenate([sharp, plain], axis=2)  # so that one product with the votes sums both
        savings = (costs.max(axis=1, keepdims=True) - costs).astype(np.float32)
        self._weights: Floats | None = None  # of the rows, if they differ
        if np.array_equal(savings, savings[0, 0] * np.eye(self.k)):
            labels /= self.n
        else:
            labels = np.tensordot(savings.T, labels, 1)
            labels /= labels.sum(axis=(0, 1))
            self._weights = labels.sum(axis=0)
        self._labels, least = labels, 1 / max(self.n, 2)
        self._shares = np.clip(np.ones(self.n, np.float32) @ labels, least, 1 - least)[:, : self.n_draws]
        self._as_written: dict[int, tuple[Floats, Floats]] = {}

    @cached_property
    def gains(self) -> Floats:
        """(classes, n, draws): about what one vote adds to a middling score."""
        shares, weights = (
            self._shares[:, None],
            1 / self.n if self._weights is None else self._weights[:, : self.n_draws],
        )
        break_even = shares + self.tuned.kappa * (0.5 - shares) / 2
        return (self._labels[:, :, : self.n_draws] - break_even * weights) / (shares * (1 - shares))

    def of_rule(self, rule: int, fired: Fired) -> tuple[Floats, Floats]:
        """The (candidates, draws) scores, and each candidate's penalty for leaving the rule's meaning."""
        scores, coverage, precision = self._measured(fired)
        if rule not in self._as_written:
            votes = self._written[rule]
            classes = np.flatnonzero(np.bincount(votes + 1)[1:]).tolist() or [0]
            self._as_written[rule] = self._measured((each, votes[None] == each) for each in classes)[1:]
        written_coverage, written_precision = self._as_written[rule]
        excess = (written_precision - precision).mean(axis=1) - self.tuned.tolerance
        widened = np.maximum(coverage - written_coverage, 0)
        return scores, self.tuned.widening * widened + BARRIER * np.maximum(excess, 0)

    def _measured(self, fired: Fired) -> tuple[Floats, Floats, Floats]:
        """(candidates, draws) scores, each candidate's coverage, and (candidates, draws) precision."""
        sharp, plain = slice(self.n_draws), slice(-self.n_draws, None)
        scores = coverage = right = np.zeros(1)
        for label, mask in fired:
            votes, share = mask.astype(np.float32), self._shares[label]
            hits = votes @ self._labels[label]
            covered = (
                votes.sum(axis=1, keepdims=True) / self.n if self._weights is None else votes @ self._weights
            )
            spread = share * (1 - share) + self.tuned.kappa * (covered[:, sharp] - share) * (0.5 - share)
            scores = scores + (hits[:, sharp] - share * covered[:, sharp]) / spread
            coverage, right = coverage + covered[:, plain], right + hits[:, plain]
        return scores, coverage.mean(axis=1), right / np.maximum(coverage, 1e-12)

    def tally(self, votes: Votes) -> Floats:
        """(rules, n) votes to (classes, n) counts."""
        return (votes[:, None] == np.arange(self.k, dtype=np.int8)[:, None]).sum(axis=0, dtype=np.float32)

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


def _winners(tally: Floats) -> Floats:
    leading = tally == tally.max(axis=0)
    return leading / leading.sum(axis=0, dtype=np.float32)
