"""Snuba's synthesiser: for each feature, a stump that abstains in a leaf where it is not confident."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from warm_snorkel.methods.discovery.base import SampledPool
from warm_snorkel.proposals.candidate import Candidate
from warm_snorkel.rules.lf.votes import ABSTAIN
from warm_snorkel.utils.arrays import Floats, Mask, Positions
from warm_snorkel.utils.rounding import round_between

BETAS = np.linspace(0.25, 0.45, 10)
MIN_IN_LEAF = 2


class Stump(NamedTuple):
    test: Candidate
    place: int  # among the vocabulary's tokens; -1 for a threshold
    then: int
    otherwise: int
    share_right: float  # of all the answers, an abstention counting as a miss

    def candidate(self) -> Candidate:
        return self.test.voting(self.then, self.otherwise)


class Stumps:
    """Tables of counts have the shape (tests, 2 leaves, classes); the test holds in the first leaf."""

    def __init__(self, data: SampledPool, answered: pd.DataFrame, classes: Positions) -> None:
        self.vocabulary, sample = data.vocabulary, data.sample
        self.classes = np.eye(data.pool.encoder.cardinality)[classes]
        columns = [test.column for test in self.vocabulary.numbers]
        self.numbers = answered[columns].to_numpy(float, na_value=np.nan).T
        self.sample_numbers = {name: sample[name].to_numpy(float, na_value=np.nan) for name in columns}
        self.in_answered = self.vocabulary.occurrences(answered)
        self.in_sample = self.vocabulary.occurrences(sample)
        self.column_of, token_columns = pd.factorize(pd.Series([t.column for t in self.vocabulary.tokens]))
        self.known = answered[list(token_columns)].notna().to_numpy(float).T
        self.sample_known = sample[list(token_columns)].notna().to_numpy(float).T

    def synthesise(self, focus: Mask) -> list[Stump]:
        """Fit to the `focus` rows, and judge on all the answers."""
        splits = [
            (replace(test, value=threshold), np.array([numbers > threshold, numbers <= threshold]))
            for test, numbers in zip(self.vocabulary.numbers, self.numbers, strict=True)
            if (threshold := _best_split(numbers[focus], self.classes[focus])) is not None
        ]
        sides = np.array([sides for _, sides in splits]).reshape(-1, 2, len(focus))

        def counts(classes: Floats) -> Floats:
            held = self.in_answered @ classes
            by_token = np.stack([held, (self.known @ classes)[self.column_of] - held], axis=1)
            return np.concatenate([sides @ classes, by_token])

        focused = counts(self.classes * focus[:, None])
        votes, right = _leaf_votes(focused, int(focus.sum()), counts(self.classes), self.classes)
        tests = [*(test for test, _ in splits), *self.vocabulary.tokens]
        return [
            Stump(tests[at], max(at - len(splits), -1), votes[at, 0], votes[at, 1], right[at] / len(focus))
            for at in np.flatnonzero(right).tolist()
        ]

    def overlaps(self, stumps: list[Stump], voters: Positions) -> Floats:
        """The Jaccard index of each stump's coverage with `voters`, the rules voting on each sampled row."""
        weights = np.column_stack([voters > 0, np.ones(len(voters))])
        held = self.in_sample @ weights
        failed = (self.sample_known @ weights)[self.column_of] - held
        sums = np.zeros((len(stumps), 2))
        for at, (test, place, then, otherwise, _) in enumerate(stumps):
            if place < 0:
                numbers = self.sample_numbers[test.column]
                holds, fails = (numbers > test.value) @ weights, (numbers <= test.value) @ weights
            else:
                holds, fails = held[place], failed[place]
            sums[at] = holds * (then != ABSTAIN) + fails * (otherwise != ABSTAIN)
        shared, covered = sums.T
        return shared / np.maximum(voters.sum() + covered - shared, 1)


def _best_split(numbers: Floats, classes: Floats) -> float | None:
    """The cut with the least Gini impurity, rounded within the middle of its gap."""
    order = np.argsort(numbers, kind="stable")
    order = order[np.isfinite(numbers[order])]
    numbers, below = numbers[order], classes[order].cumsum(axis=0)
    cuts = np.flatnonzero(numbers[:-1] < numbers[1:])
    if not len(cuts):
        return None
    leaves = np.array([below[cuts], below[-1] - below[cuts]])
    best = cuts[((leaves**2).sum(axis=2) / leaves.sum(axis=2)).sum(axis=0).argmax()]
    low, high = numbers[best : best + 2]
    return round_between(0.6 * low + 0.4 * high, 0.4 * low + 0.6 * high)


def _leaf_votes(
    focused: Floats, n_focused: int, answered: Floats, classes: Floats
) -> tuple[Positions, Floats]:
    """Each leaf's vote under the beta with the best class-weighted F1, and how many answers it gets."""
    k, support = classes.shape[1], classes.sum(axis=0)
    sizes, leading = focused.sum(axis=2), focused.argmax(axis=2)
    confidence = np.where(answered.sum(axis=2) >= MIN_IN_LEAF, focused.max(axis=2) / np.maximum(sizes, 1), 0)
    # Leaves that agree would vote on every row, which says nothing; only the surer one may.
    agree = np.flatnonzero(leading[:, 0] == leading[:, 1])
    confidence[agree, confidence[agree].argmin(axis=1)] = 0
    # The other rows may all be missing, as in a column that holds "yes" or nothing.
    divides = (sizes[:, :1] > 0) & (sizes[:, :1] < n_focused)
    best_f1, right, votes = np.zeros(len(sizes)), np.zeros(len(sizes)), np.full(sizes.shape, ABSTAIN)
    hits = np.take_along_axis(answered, leading[:, :, None], axis=2)[:, :, 0]
    leaf_f1 = support[leading] * 2 * hits / np.maximum(support[leading] + answered.sum(axis=2), 1)
    for beta in BETAS:
        voting = (confidence >= 1 / k + 2 * beta * (1 - 1 / k) - 1e-12) & divides
        f1 = (leaf_f1 * voting).sum(axis=1)
        better = f1 > best_f1
        best_f1[better], right[better] = f1[better], (hits * voting).sum(axis=1)[better]
        votes[better] = np.where(voting, leading, ABSTAIN)[better]
    return votes, right
