"""The class balance, from the rules that vote every class, by the model of Dawid and Skene (1979).

How often a one-sided rule fires says nothing of the balance, since its recall is unknown. Rules that lean
towards one class mimic an imbalance, so the estimate counts only if it explains how the rules overlap.
"""

import numpy as np

from warm_snorkel.utils.arrays import Floats, Votes, one_hot, softmax

MIN_RULES, MAX_RULES = 3, 30  # with fewer, the balance cannot be told from the rules' accuracies
ROUNDS = 15
PRIOR_ROWS = 10  # that pull each class's row of a confusion matrix towards the rule's overall accuracy
MIN_RECALL = 0.6
DEAD_ZONE = 0.3  # in log-odds; a smaller tilt is as likely to come from misplaced thresholds


def estimate_balance(votes: Votes, rate: Floats) -> Floats:
    """(classes,) shares, which are even unless the votes show otherwise. `rate` is (rules, classes)."""
    k = rate.shape[1]
    even, eye = np.full(k, 1 / k), np.eye(k)
    distinct = list({column.tobytes(): column for column in votes.T[(rate > 0).all(axis=1)]}.values())
    if len(distinct) < MIN_RULES or k > MAX_RULES:
        return even
    votes = np.column_stack(distinct[:MAX_RULES])
    _, first, counts = np.unique(votes.view(f"V{votes.shape[1]}"), return_index=True, return_counts=True)
    fired = one_hot(votes[first], k).toarray()
    weighted = (fired * counts[:, None].astype(np.float32)).T
    overlaps = (weighted @ fired).reshape(-1, k, votes.shape[1], k).astype(float)
    confusion, balance = np.tile(0.4 * eye + 0.6 / k, (len(overlaps), 1, 1)), even
    for step in range(2 * ROUNDS):
        labels = softmax(fired @ np.log(confusion, dtype=np.float32).reshape(-1, k) + np.log(balance))
        joint = (weighted @ labels.astype(np.float32)).reshape(-1, k, k)  # (rules, votes, classes)
        balance = (counts @ labels + 1) / (len(votes) + k)
        accuracy = ((np.trace(joint, axis1=1, axis2=2) + 7) / (joint.sum(axis=(1, 2)) + 10))[:, None, None]
        confusion = accuracy * eye + (1 - accuracy) * (1 - eye) / (k - 1)
        if step >= ROUNDS:  # one accuracy for each rule first, which converges far sooner
            confusion = (joint + PRIOR_ROWS * confusion) / (joint.sum(axis=1, keepdims=True) + PRIOR_ROWS)
        elif step == 4 and balance.min() > 0.9 / k:
            return even

    both = overlaps.sum(axis=(1, 3), keepdims=True) * ~np.eye(len(overlaps), dtype=bool)[:, None, :, None]
    observed, marginal = overlaps * (both > 0), confusion @ balance
    misfit, unexplained = (
        abs(observed - both * expected).sum() / (2 * both.sum() + 1)
        for expected in (
            np.einsum("jvc,c,lwc->jvlw", confusion, balance, confusion),
            np.multiply.outer(marginal, marginal),
        )
    )
    noise = 0.25 * k / np.sqrt(both[both > 0].mean()) if both.any() else 0
    recall = np.einsum("jcc->c", confusion) / len(confusion)
    if misfit >= min(noise + 0.002, 0.7 * unexplained) or recall.min() < MIN_RECALL:
        return even
    tilt = np.log(balance / balance.max())
    return softmax(np.clip(2 * (tilt + DEAD_ZONE), tilt, 0)[None])[0]
