"""The rows whose answers teach most across the tags."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.preprocessing import normalize

from warm_snorkel.model.active.acquisition import random_rows
from warm_snorkel.model.active.interfaces import Estimate
from warm_snorkel.utils.arrays import Floats, Positions

CANDIDATES, MAX_DIVERSE = 1_000, 100
RATE = 3.0  # at which a row stops speaking for another, as their cosine falls
EVENNESS, FEW_ROWS = 0.5, 5  # a rare tag's doubts count for more, by this power of its rows
UNTAGGED = 3.0  # and so do those on a row with no tag so far, which may have one whose name missed it


def best_questions(estimates: Sequence[Estimate], closed: Positions, n: int) -> Positions:
    """Where doubt is dense, summed over the tags. Each pick discounts the rows and tags that it serves."""
    pool, seed = estimates[0].learner.pool, estimates[0].learner.options.seed
    chances = np.column_stack([each.reference_probabilities[:, 1] for each in estimates])
    misses, alarms = (np.array([each.costs[at] for each in estimates]) for at in ((1, 0), (0, 1)))
    doubts = (
        np.minimum(chances * misses, (1 - chances) * alarms) / (chances.sum(axis=0) + FEW_ROWS) ** EVENNESS
    )
    if pool.encoder.tag_name:
        doubts *= 1 + UNTAGGED * np.prod(1 - chances, axis=1, keepdims=True)
    is_open = ~np.isin(pool.reference_positions, closed)
    order = np.lexsort((pool.reference.row_hashes.draws(seed), -doubts.sum(axis=1)))
    rows = order[is_open[order]]
    best = rows[:CANDIDATES]
    picked = best[_spread_out(doubts[best].astype(np.float32), _closeness(estimates[0], best, chances), n)]
    ranked = pool.reference_positions[np.r_[picked, rows[~np.isin(rows, picked)]][:n]]
    if len(ranked) == n:
        return ranked
    return np.r_[ranked, random_rows(pool, seed, np.r_[closed, ranked], n - len(ranked))]


def _spread_out(doubts: Floats, closeness: Floats, n: int) -> Positions:
    picked: list[int] = []
    for _ in range(min(n, len(doubts), MAX_DIVERSE)):
        gains = np.einsum("ij,ij->i", doubts, closeness @ doubts)
        gains[picked] = -1
        picked.append(row := int(gains.argmax()))
        doubts = doubts * (1 - closeness[row, :, None]) * (1 - doubts[row] / (2 * doubts.max(axis=0) + 1e-9))
    return np.array(picked, np.intp)


def _closeness(estimate: Estimate, rows: Positions, chances: Floats) -> Floats:
    """From 0 to 1, by the rows' numbers and vectors, or else their words, or else what the rules say."""
    if not len(rows):
        return np.empty((0, 0))
    features = estimate.learner.pool.reference.features.take(rows)
    points = next(each for each in (features.dense, features.tokens, chances[rows] - 0.5) if each.shape[1])
    cosines: Any = (points := normalize(points)) @ points.T
    cosines = cosines if isinstance(cosines, np.ndarray) else cosines.toarray()
    np.fill_diagonal(cosines, 1)
    return np.exp(RATE * (np.minimum(cosines, 1) - 1), dtype=np.float32)
