"""The default method's questions: the accuracy that one more answer is expected to add over the pool.

Each row is reduced to the *lead* of its best class over the runner-up. An answer moves the leads that covary
with its own, and gains wherever that may turn one round.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from warm_snorkel.model.bayes.laplace import Mixed, Posterior, Tangent
from warm_snorkel.utils.arrays import Floats, Positions, sigmoid

TARGETS = 256


@dataclass(frozen=True)
class Leads:
    """The posterior of some rows' leads."""

    mean: Floats
    variance: Floats
    mixed: Mixed
    explained: Floats

    @classmethod
    def of(cls, posterior: Posterior, logits: Floats, tangent: Tangent) -> Self:
        order, eye = np.argsort(-logits, axis=1, kind="stable"), np.eye(logits.shape[1])
        mix = eye[order[:, 0]] - eye[order[:, 1]]
        mixed = tangent.mixed(mix[:, :, None], np.float32)
        explained = posterior.explained(mixed)
        variance = np.maximum(mixed.variance() - (explained**2).sum(axis=0), 1e-12)
        return cls((logits * mix).sum(axis=1), variance, mixed, explained)

    @property
    def damping(self) -> Floats:
        """The factor by which the variance flattens a lead's probability (MacKay, 1992)."""
        return 1 / np.sqrt(1 + np.pi * self.variance / 8)


def pick_targets(probabilities: Floats) -> tuple[Positions, Floats]:
    """Rows to stand for the pool, the doubtful ones more often, and each one's share of the pool."""
    doubt = 1.001 - probabilities.max(axis=1)
    counts = np.diff(np.floor(np.cumsum(doubt) / doubt.sum() * TARGETS + 0.5), prepend=0)
    picked = np.flatnonzero(counts)
    return picked, counts[picked] / doubt[picked] * doubt.mean() / TARGETS


def expected_gains(candidates: Leads, targets: Leads, shares: Floats, answers: int = 1) -> Floats:
    """For each candidate, the expected gain in accuracy from so many answers like its own."""
    p = sigmoid(candidates.mean * candidates.damping)
    shift = candidates.mixed.covariance(targets.mixed)
    shift -= candidates.explained.T @ targets.explained
    np.abs(shift, out=shift)
    shift *= (np.sqrt(answers * p * (1 - p)) * candidates.damping).astype(np.float32)[:, None]
    shift += 1e-6
    z = np.minimum(targets.mean.astype(np.float32) / shift, 8)
    shift *= np.exp(-z * (1.25 + 0.33 * z))  # close to E[max(0, Z - z)] / 0.4, and much faster
    return shift @ (0.2 * shares * targets.damping).astype(np.float32)
