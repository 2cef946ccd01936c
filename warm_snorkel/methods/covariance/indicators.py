"""Votes as the covariance model's indicators psi: one for each rule and class, and for each joint vote."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from warm_snorkel.limits import check_limit
from warm_snorkel.model.active.vote_patterns import bucket_keys
from warm_snorkel.utils.arrays import Floats, Mask, Positions, Votes, count_votes, one_hot
from warm_snorkel.utils.serialization import saved_as

MAX_INDICATORS = 4_000


@saved_as("Clique")
@dataclass(frozen=True)
class Clique:
    """Rules that were declared dependent, and the joint votes that they were seen to cast."""

    rules: Positions
    keys: NDArray[np.int64]

    @classmethod
    def learn(cls, rules: Positions, votes: Votes) -> Self:
        joint = votes[:, rules]
        return cls(rules, np.unique(bucket_keys(joint[(joint >= 0).any(axis=1)])))

    def encode(self, votes: Votes) -> sparse.csr_array:
        which = pd.Index(self.keys).get_indexer(pd.Index(bucket_keys(votes[:, self.rules])))
        (rows,) = np.nonzero(which >= 0)
        return sparse.csr_array((np.ones(len(rows)), (rows, which[rows])), shape=(len(votes), len(self.keys)))


@saved_as("Indicators", lf_classes="parts")
@dataclass(frozen=True)
class Indicators:
    """The single votes that occur come first, then each clique's joint votes."""

    cardinality: int
    lf_classes: Positions  # of the single votes, as rule * cardinality + class
    cliques: tuple[Clique, ...]

    @classmethod
    def learn(cls, votes: Votes, cardinality: int, cliques: Sequence[Positions]) -> Self:
        lf_classes = np.flatnonzero(count_votes(votes, cardinality))
        learned = tuple(Clique.learn(rules, votes) for rules in cliques)
        count = len(lf_classes) + sum(len(clique.keys) for clique in learned)
        fix = "Drop some rules, declare smaller dependencies, or use WARMLabelModel."
        check_limit("kinds of vote", count, MAX_INDICATORS, fix)
        return cls(cardinality, lf_classes, learned)

    @property
    def unrelated(self) -> Mask:
        """Omega: the pairs of indicators whose rules share no clique."""
        groups = self.lf_classes // self.cardinality
        for clique in self.cliques:
            groups[np.isin(groups, clique.rules)] = clique.rules[0]
        groups = np.concatenate([groups, *(np.full(len(each.keys), each.rules[0]) for each in self.cliques)])
        return groups[:, None] != groups

    def encode(self, votes: Votes) -> sparse.csr_array:
        """psi, as (n, indicators)."""
        singles = one_hot(votes, self.cardinality)[:, self.lf_classes]
        return sparse.hstack([singles, *(c.encode(votes) for c in self.cliques)], format="csr", dtype=float)

    def factors(self, votes: Votes) -> sparse.csr_array:
        """psi with one entry for each clique that votes: the factors of the posterior's product.

        A joint vote that was never seen falls back on the mean of its single votes.
        """
        singles, joints = one_hot(votes, self.cardinality), [each.encode(votes) for each in self.cliques]
        if self.cliques:
            shares: Floats = np.ones(votes.shape, np.float32)
            for clique, joint in zip(self.cliques, joints, strict=True):
                voting = np.maximum((votes[:, clique.rules] >= 0).sum(axis=1), 1)
                shares[:, clique.rules] = ((1 - joint.sum(axis=1)) / voting)[:, None]
            singles.data = shares[votes >= 0]
        return sparse.hstack([singles[:, self.lf_classes], *joints], format="csr", dtype=float)
