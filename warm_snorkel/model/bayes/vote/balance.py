"""The class balance, from the rules that vote every class, by the model of Dawid and Skene (1979).

How often a one-sided rule fires says nothing of the balance, since its recall is unknown. Rules that lean
towards one class mimic an imbalance, so the estimate counts only if it explains how the rules overlap.
"""

import numpy as np

from warm_snorkel.utils.arrays import Floats, Votes, one_hot, softmax

MIN_RULES, MAX_RULES = 3, 30  # with fewer, the balance cannot be told from the rules' accuracies
ROUNDS = 20
PRIOR_ROWS = 10  # that pull each class's row of a confusion matrix towards the rule's overall accuracy
MIN_RECALL = 0.6
DEAD_ZONE = 0.3  # in log-odds; a smaller tilt is as likely to come from misplaced thresholds


def estimate_balance(votes: Votes, rate: Floats) -> Floats:
    """(classes,) shares, which are even unless the votes show otherwise. `rate` is (rules, classes)."""
    k = rate.shape[1]
    even = np.full(k, 1 / k)
    distinct = list({column.tobytes(): column for column in votes.T[(rate > 0).all(axis=1)]}.values())
    if len(distinct) < MIN_RULES or k > MAX_RULES:
        return even
    votes = np.column_stack(distinct[:MAX_RULES])
    _, first, counts = np.unique(votes.view(f"V{votes[0].nbytes}"), return_index=True, return_counts=True)
    patterns = _Patterns(one_hot(votes[first], k).toarray(), counts, k)
    # One accuracy for each rule first, which converges far sooner.
    start = np.tile(0.4 * np.eye(k) + 0.6 / k, (votes.shape[1], 1, 1))
    confusion, balance = patterns.fit(start, even, is_symmetric=True)
    if balance.min() > np.exp(-DEAD_ZONE) * balance.max():
        return even
    confusion, balance = patterns.fit(confusion, balance)
    leaning = patterns.fit(start, even, keeps_balance=True)
    if (
        np.einsum("jcc->c", confusion).min() < MIN_RECALL * len(confusion)
        or patterns.log_likelihood(confusion, balance) < patterns.log_likelihood(*leaning) - 1
        or not patterns.are_explained(confusion, balance)
    ):
        return even
    tilt = np.log(balance / balance.max())
    return softmax(np.clip(2 * (tilt + DEAD_ZONE), tilt, 0)[None])[0]


class _Patterns:
    """The distinct rows of votes, one-hot. A `confusion` is P(vote | class), as (rules, votes, classes)."""

    def __init__(self, fired: Floats, counts: np.ndarray, k: int) -> None:
        self._fired, self._counts, self._k = fired, counts, k
        self._weighted = (fired * counts[:, None].astype(np.float32)).T

    def _logits(self, confusion: Floats, balance: Floats) -> Floats:
        return self._fired @ np.log(confusion, dtype=np.float32).reshape(-1, self._k) + np.log(balance)

    def log_likelihood(self, confusion: Floats, balance: Floats) -> float:
        return float(self._counts @ np.logaddexp.reduce(self._logits(confusion, balance), axis=1))

    def fit(
        self, confusion: Floats, balance: Floats, *, is_symmetric: bool = False, keeps_balance: bool = False
    ) -> tuple[Floats, Floats]:
        """By expectation maximisation."""
        k, eye = self._k, np.eye(self._k)
        for _ in range(ROUNDS):
            labels = softmax(self._logits(confusion, balance))
            joint = (self._weighted @ labels.astype(np.float32)).reshape(-1, k, k)
            if not keeps_balance:
                balance = (self._counts @ labels + 1) / (self._counts.sum() + k)
            right, cast = np.trace(joint, axis1=1, axis2=2), joint.sum(axis=(1, 2))
            accuracy = ((right + 7) / (cast + 10))[:, None, None]
            confusion = accuracy * eye + (1 - accuracy) * (1 - eye) / (k - 1)
            if not is_symmetric:
                confusion = (joint + PRIOR_ROWS * confusion) / (joint.sum(axis=1, keepdims=True) + PRIOR_ROWS)
        return confusion, balance

    def are_explained(self, confusion: Floats, balance: Floats) -> bool:
        """Whether the rules overlap as they would if they were independent given the class."""
        n_rules, marginal = len(confusion), confusion @ balance
        overlaps = (self._weighted @ self._fired).reshape(n_rules, self._k, n_rules, self._k).astype(float)
        overlaps *= ~np.eye(n_rules, dtype=bool)[:, None, :, None]
        both = overlaps.sum(axis=(1, 3), keepdims=True)
        if not both.any():
            return False
        given_class = np.einsum("jvc,c,lwc->jvlw", confusion, balance, confusion)
        misfit, unexplained = (
            abs(overlaps - both * expected).sum() / (2 * both.sum())
            for expected in (given_class, np.multiply.outer(marginal, marginal))
        )
        noise = 0.25 * self._k / np.sqrt(both[both > 0].mean())
        return bool(misfit < min(noise + 0.002, 0.7 * unexplained))
