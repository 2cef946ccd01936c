"""What the features say before any answer: a ridge regression on the rules' labels, then on its own.

That gives a label to rows that no rule covers, and moves the boundary towards the gaps between clusters.
"""

from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from warm_snorkel.model.bayes.hyperparameters import Hyperparameters
from warm_snorkel.utils.arrays import Floats, Mask, closeness, contrast_spread, softmax

ROUNDS = 3
SOLVER_STEPS = 10
FULL_TRUST = 0.25  # the held-out correlation with the rules' labels from which the features count in full


def self_train(
    ridge: "Ridge",
    votes: Floats,
    is_covered: Mask,
    is_voted: Mask,
    rebalancing: float,
    spread: float,
    tuned: Hyperparameters,
) -> Floats:
    """The weights of `ridge`, from the rules' (n, classes) logits.

    The logits that they give have about this `spread`, or less if the features cannot foretell the votes.
    Nothing tells the classes that no rule votes apart, so they are learned as one, and share its probability.
    """
    merged = np.where(is_voted, np.arange(len(is_voted)), -1)
    _, first, column, sizes = np.unique(merged, return_index=True, return_inverse=True, return_counts=True)
    votes, even = votes[:, first], sizes / sizes.sum() - 1 / len(sizes)
    labels, weights = _pseudo_labels(2 * votes + np.log(sizes), is_covered, rebalancing, sizes)
    trust = _trust(ridge, labels, weights)
    for _ in range(ROUNDS + 1):
        table = ridge.fit(labels, weights)
        logits = ridge.predict(table)
        found, middle = max(contrast_spread(logits), 1e-3), weights @ logits / weights.sum() - even
        # The boundary stays near the middle of the classes, or one would swallow the others.
        excess = middle - np.clip(middle, -found / 4, found / 4)
        shift = rebalancing * (logits.mean(axis=0) - even) + (1 - rebalancing) * excess
        table[ridge.constant] -= shift
        logits = tuned.pseudo_label_spread * (logits - shift) / found + tuned.vote_share * votes
        labels, weights = _pseudo_labels(logits, np.ones(len(votes), bool), rebalancing, sizes)
    table *= spread / found * (len(sizes) / 2) ** 0.2
    table[ridge.constant] -= np.log(sizes)
    return trust * table[:, column]


def _pseudo_labels(logits: Floats, is_used: Mask, rebalancing: float, sizes: Floats) -> tuple[Floats, Floats]:
    """Centred labels, and weights that favour the sure rows and give each class the same say."""
    labels = softmax(logits) + 1e-30  # among many classes, one may have no row at all
    for _ in range(3):
        labels /= (labels.sum(axis=0) / sizes) ** rebalancing
        labels /= labels.sum(axis=1, keepdims=True)
    sureness = 1e-3 - closeness(labels) * is_used
    shares = sureness @ labels / sureness.sum() + 1e-3
    return labels - 1 / labels.shape[1], sureness * (labels @ (sizes / shares))


def _trust(ridge: "Ridge", labels: Floats, weights: Floats) -> float:
    """From 0 to 1, by how well a fit to every second row foretells the labels of the others."""
    held_out = weights * (np.arange(len(weights)) % 2)
    if not held_out.any():
        return 0.0
    found = ridge.predict(ridge.fit(labels, weights - held_out))
    a, b = (
        (each - held_out @ each / held_out.sum()) * np.sqrt(held_out)[:, None] for each in (found, labels)
    )
    correlation = (a * b).sum() / (np.linalg.norm(a) * np.linalg.norm(b) + 1e-12)
    chance = np.linalg.norm(held_out) / held_out.sum()
    return float(np.clip((correlation - chance) / FULL_TRUST, 0, 1))


class Ridge:
    """On dense columns, a constant and sparse words, by a few conjugate gradient steps."""

    def __init__(self, dense: Floats, words: Any, penalty: float) -> None:
        self._dense, self.constant = np.column_stack([dense, np.ones(len(dense))]), dense.shape[1]
        self._words, self._by_word, self._penalty = words, words.T.tocsr(), penalty

    def predict(self, table: Floats) -> Floats:
        logits = self._dense @ table[: self._dense.shape[1]]
        return logits + self._words @ table[self._dense.shape[1] :] if self._words.shape[1] else logits

    def _backward(self, residuals: Floats) -> Floats:
        sums = self._dense.T @ residuals
        return np.vstack([sums, self._by_word @ residuals]) if self._words.shape[1] else sums

    def fit(self, targets: Floats, weights: Floats) -> Floats:
        shares = weights[:, None] / weights.sum()
        wanted = self._backward(shares * targets)

        def curved(flat: Floats) -> Floats:
            table = flat.reshape(wanted.shape)
            return (self._backward(shares * self.predict(table)) + self._penalty * table).ravel()

        system = LinearOperator((wanted.size,) * 2, curved, dtype=float)
        return cg(system, wanted.ravel(), rtol=0, atol=1e-10, maxiter=SOLVER_STEPS)[0].reshape(wanted.shape)
