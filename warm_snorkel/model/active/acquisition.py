"""Which rows to ask about next."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.special import entr

from warm_snorkel.errors import WarmError
from warm_snorkel.model.active.decisions import cost_weighted
from warm_snorkel.model.data.encoding import Rows
from warm_snorkel.model.data.pool import Pool
from warm_snorkel.utils.arrays import Floats, Positions, closeness, one_hot
from warm_snorkel.utils.hashing import systematic_sample

Acquisition = str | Callable[[Floats], Any] | None

SHORT_BATCH = 16  # batches up to this long share their candidates, so each starts with the shorter ones
EXPLORATION_ROWS = 192  # rows from all over the pool, for when the most uncertain ones are all alike
MAX_DIVERSE = 500  # a longer batch is filled up by uncertainty alone


def entropy(probabilities: Floats) -> Floats:
    return entr(probabilities).sum(axis=1)


BY_NAME = {"entropy": entropy, "margin": closeness}


def check_acquisition(acquisition: Any) -> None:
    if not (acquisition is None or callable(acquisition) or acquisition in ("random", *BY_NAME)):
        raise WarmError(
            f"acquisition={acquisition!r} is unknown. Use 'entropy', 'margin', 'random', None, or a function "
            "from (rows, classes) probabilities to one score for each row."
        )


def uncertainty_sampling(
    pool: Pool,
    predict: Callable[[Rows], Floats],
    costs: Floats,
    acquisition: str | Callable[[Floats], Any],
    seed: int,
    closed: Positions,
    n: int,
) -> Positions:
    """The highest-scoring position that is not `closed`, then `n - 1` high ones unlike each other."""
    uncertainty = partial(_uncertainty, predict, costs, acquisition)
    diverse = min(max(n, SHORT_BATCH), MAX_DIVERSE)
    uncertain = _highest(pool, uncertainty, seed, closed, n if n == 1 else n + 4 * diverse)
    if n == 1:
        return uncertain
    sampled = pool.sample_positions[~np.isin(pool.sample_positions, closed)]
    exploring = systematic_sample(len(sampled), EXPLORATION_ROWS * (3 if diverse > SHORT_BATCH else 1))
    candidates = np.union1d(uncertain[: 4 * diverse], sampled[exploring])
    rows = pool.take(candidates)
    by_draw = np.argsort(rows.row_hashes.draws(seed))
    candidates, rows = candidates[by_draw], rows.take(by_draw)
    scores = np.nan_to_num(uncertainty(rows), neginf=-1e100, posinf=1e100)
    scores = (scores - scores.min()) / (np.ptp(scores) or 1.0)
    picked = candidates[spread_out(rows, scores, int((candidates == uncertain[0]).argmax()), min(n, diverse))]
    return np.r_[picked, uncertain[~np.isin(uncertain, picked)]][:n]


def random_rows(pool: Pool, seed: int, closed: Positions, n: int) -> Positions:
    """The first `n` positions that are not `closed`, in the seed's order of the pool."""
    return _highest(pool, lambda rows: np.zeros(len(rows)), seed, closed, n)


def _highest(pool: Pool, score: Callable[[Rows], Floats], seed: int, closed: Positions, n: int) -> Positions:
    """Ties go to the lowest draw."""
    partitions = pool.skim(partial(_highest_in_partition, score, seed, closed, n))
    positions, scores, draws = (np.concatenate(column) for column in zip(*partitions, strict=True))
    return positions[np.lexsort((draws, -scores))][:n]


def _uncertainty(predict: Callable[[Rows], Floats], costs: Floats, acquisition: Any, rows: Rows) -> Floats:
    if isinstance(acquisition, str):
        return BY_NAME[acquisition](cost_weighted(predict(rows), costs))
    scores = np.array(acquisition(predict(rows)), float)
    if scores.shape != (len(rows),) or np.isnan(scores).any():
        raise WarmError(
            f"The acquisition function must return one number for each of {len(rows)} rows, and no NaN; "
            f"it returned the shape {scores.shape}."
        )
    return scores


def _highest_in_partition(
    score: Callable[[Rows], Floats], seed: int, closed: Positions, count: int, rows: Rows, start: int
) -> tuple[Positions, Floats, Floats]:
    is_open = np.ones(len(rows), bool)
    is_open[closed[(closed >= start) & (closed < start + len(rows))] - start] = False
    kept, scores = np.flatnonzero(is_open), score(rows)
    if len(kept) > count:
        bar = np.partition(scores[kept], -count)[-count]
        above, tied = np.flatnonzero(is_open & (scores > bar)), np.flatnonzero(is_open & (scores == bar))
        room = count - len(above)
        kept = np.r_[above, tied[np.argpartition(rows.row_hashes.take(tied).draws(seed), room - 1)[:room]]]
    return start + kept, scores[kept], rows.row_hashes.take(kept).draws(seed)


def spread_out(rows: Rows, utilities: Floats, first: int, n: int) -> list[int]:
    """Pick greedily, lowering each row's utility by its likeness to the rows already picked."""
    soft = np.tanh(rows.soft.margins(rows.encoder.scales.start)).T
    dense = np.hstack([soft, rows.features.dense], dtype=float)
    tokens, fixed = rows.features.tokens, one_hot(rows.votes, rows.encoder.cardinality)
    products = dense @ dense.T + (tokens @ tokens.T + fixed @ fixed.T).toarray()
    distances = np.maximum(np.diag(products)[:, None] + np.diag(products) - 2 * products, 0)
    unlike = -np.expm1(-4 * distances / (distances.mean() or 1.0))
    # The floor lets a dull row that is new beat an exact copy of a picked one.
    worth = utilities + 1e-3 * (utilities.max() or 1.0)
    novelty, picked = np.ones(len(rows)), [first]
    while len(picked) < min(n, len(rows)):
        novelty = np.minimum(novelty, unlike[picked[-1]] + 1e-5)
        novelty[picked[-1]] = -1
        left = worth * novelty
        picked.append(int(np.argmax(left >= left.max() - 1e-4 * abs(left.max()))))  # rounding noise is a tie
    return picked
