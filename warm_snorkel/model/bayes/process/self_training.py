"""What the features say before any answer: a ridge regression on the rules' labels, then on its own.

That gives a label to rows that no rule covers, and moves the boundary towards the gaps between clusters.
"""

from typing import Any

import numpy as np

from warm_snorkel.model.bayes.hyperparameters import Hyperparameters
from warm_snorkel.utils.arrays import Floats, Mask, closeness, contrast_spread, softmax

ROUNDS = 3
SOLVER_STEPS = 10
FULL_TRUST = 0.25  # the held-out correlation with the rules' labels from which the features count in full


def self_train(
    dense: Floats, words: Any, votes: Floats, is_covered: Mask, rebalancing: float, tuned: Hyperparameters
) -> Floats:
    """Weights on the dense columns, a constant and the sparse `words`, from the rules' (n, classes) logits.

    The logits that they give have a spread of 1, or less if the features cannot foretell the rules' votes.
    """
    ridge = _Ridge(np.column_stack([dense, np.ones(len(dense))]), words, tuned.ridge)
    labels, weights = _pseudo_labels(2 * votes, is_covered, rebalancing)
    trust = _trust(ridge, labels, weights)
    for _ in range(ROUNDS + 1):
        table = ridge.fit(labels, weights)
        logits = ridge.predict(table)
        spread, middle = max(contrast_spread(logits), 1e-3), weights @ logits / weights.sum()
        # The boundary stays near the middle of the classes, or one would swallow the others.
        excess = middle - np.clip(middle, -spread / 4, spread / 4)
        shift = rebalancing * logits.mean(axis=0) + (1 - rebalancing) * excess
        table[dense.shape[1]] -= shift
        logits = tuned.pseudo_label_spread * (logits - shift) / spread + tuned.vote_share * votes
        labels, weights = _pseudo_labels(logits, np.ones(len(votes), bool), rebalancing)
    return table * trust / spread


def _pseudo_labels(logits: Floats, is_used: Mask, rebalancing: float) -> tuple[Floats, Floats]:
    """Centred labels, and weights that favour the sure rows and give each class the same say."""
    labels = softmax(logits)
    for _ in range(3):
        labels /= labels.sum(axis=0) ** rebalancing
        labels /= labels.sum(axis=1, keepdims=True)
    sureness = 1e-3 - closeness(labels) * is_used
    shares = sureness @ labels / sureness.sum() + 1e-3
    return labels - 1 / labels.shape[1], sureness * (labels @ (1 / shares))


def _trust(ridge: "_Ridge", labels: Floats, weights: Floats) -> float:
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


class _Ridge:
    """Weighted, by a few conjugate gradient steps on all the classes at once."""

    def __init__(self, dense: Floats, words: Any, penalty: float) -> None:
        self._dense, self._words, self._by_word, self._penalty = dense, words, words.T.tocsr(), penalty

    def predict(self, table: Floats) -> Floats:
        logits = self._dense @ table[: self._dense.shape[1]]
        return logits + self._words @ table[self._dense.shape[1] :] if self._words.shape[1] else logits

    def _backward(self, residuals: Floats) -> Floats:
        sums = self._dense.T @ residuals
        return np.vstack([sums, self._by_word @ residuals]) if self._words.shape[1] else sums

    def fit(self, targets: Floats, weights: Floats) -> Floats:
        shares = weights[:, None] / weights.sum()
        direction = residual = self._backward(shares * targets)
        table, size = np.zeros_like(residual), (residual**2).sum()
        for _ in range(SOLVER_STEPS):
            if size < 1e-20:
                break
            curved = self._backward(shares * self.predict(direction)) + self._penalty * direction
            length = size / (direction * curved).sum()
            table, residual = table + length * direction, residual - length * curved
            size, before = (residual**2).sum(), size
            direction = residual + size / before * direction
        return table
