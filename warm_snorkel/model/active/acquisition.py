"""Which rows to ask about next."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.special import entr

from warm_snorkel.errors import WarmError
from warm_snorkel.model.active.interfaces import Estimate, Predictor
from warm_snorkel.model.data.encoding import Rows
from warm_snorkel.model.data.pool import Pool
from warm_snorkel.utils.arrays import Floats, Positions, closeness, one_hot
from warm_snorkel.utils.threads import one_thread

Acquisition = str | Callable[[Floats], Any] | None

SHORT_BATCH = 16  # batches up to this long share their candidates, so each starts with the shorter ones
EXPLORATION_ROWS = 192  # rows from all over the pool, for when the urgent ones are all alike
MAX_DIVERSE = 500  # a longer batch is filled up by urgency alone


def entropy(probabilities: Floats) -> Floats:
    return entr(probabilities).sum(axis=1)


BY_NAME = {"entropy": entropy, "margin": closeness}


def check_acquisition(acquisition: Any) -> None:
    if not (acquisition is None or callable(acquisition) or acquisition in ("random", *BY_NAME)):
        raise WarmError(
            f"acquisition={acquisition!r} is unknown. Use 'entropy', 'margin', 'random', None, or a function "
            "from (rows, classes) probabilities to one score for each row."
        )


@one_thread()
def choose(estimate: Estimate, acquisition: Acquisition, closed: Positions, n: int) -> Positions:
    """The best `n` positions that are not `closed`, best first. The first does not depend on `n`."""
    pool, seed = estimate.learner.pool, estimate.learner.options.seed
    n = min(n, pool.n_rows - len(closed))
    if n == 0:
        return np.empty(0, np.intp)
    if acquisition == "random":
        return random_rows(pool, seed, closed, n)
    if acquisition is None and (own := estimate.questions(closed, n)) is not None:
        return own
    uncertainty = partial(_uncertainty, estimate.predictor, acquisition)
    second_opinion = acquisition is None and estimate.learner.has_second_opinion
    diverse = min(max(n, SHORT_BATCH), MAX_DIVERSE)
    uncertain = _highest(pool, uncertainty, seed, closed, n + 4 * diverse)
    if n == 1 and not second_opinion:
        return uncertain[:n]

    def rate(some: Positions, n_exploring: int) -> tuple[Positions, Rows, Floats]:
        candidates = np.union1d(some, estimate.learner.exploration_candidates(n_exploring).first_open(closed))
        rows = pool.take(candidates)
        by_draw = np.argsort(rows.row_hashes.draws(seed))
        candidates, rows = candidates[by_draw], rows.take(by_draw)
        if second_opinion and (utilities := estimate.utilities(rows)) is not None:
            return candidates, rows, utilities
        scores = np.nan_to_num(uncertainty(rows), neginf=-1e100, posinf=1e100)
        return candidates, rows, (scores - scores.min()) / (np.ptp(scores) or 1.0)

    if second_opinion or diverse == SHORT_BATCH:
        candidates, rows, utilities = rate(uncertain[: 4 * SHORT_BATCH], EXPLORATION_ROWS)
    first = candidates[_best(utilities)] if second_opinion else uncertain[0]
    if n == 1:
        return np.array([first])
    if diverse > SHORT_BATCH:
        candidates, rows, utilities = rate(np.r_[first, uncertain[: 4 * diverse]], 3 * EXPLORATION_ROWS)
    picked = _spread_out(rows, utilities, int((candidates == first).argmax()), min(n, diverse))
    return np.r_[candidates[picked], uncertain[~np.isin(uncertain, candidates[picked])]][:n]


def random_rows(pool: Pool, seed: int, closed: Positions, n: int) -> Positions:
    """The first `n` positions that are not `closed`, in the seed's order of the pool."""
    return _highest(pool, lambda rows: np.zeros(len(rows)), seed, closed, n)


def _highest(pool: Pool, score: Callable[[Rows], Floats], seed: int, closed: Positions, n: int) -> Positions:
    """Ties go to the lowest draw."""
    pieces = pool.skim(partial(_highest_in_piece, score, seed, closed, n))
    positions, scores, draws = (np.concatenate(column) for column in zip(*pieces, strict=True))
    return positions[np.lexsort((draws, -scores))][:n]


def _uncertainty(predictor: Predictor, acquisition: Acquisition, rows: Rows) -> Floats:
    if acquisition is None:
        return predictor.uncertainty(rows)
    function = BY_NAME[acquisition] if isinstance(acquisition, str) else acquisition
    scores = np.array(function(predictor.probabilities(rows)), float)
    if scores.shape != (len(rows),) or np.isnan(scores).any():
        raise WarmError(
            f"The acquisition function must return one number for each of {len(rows)} rows, and no NaN; "
            f"it returned the shape {scores.shape}."
        )
    return scores


def _highest_in_piece(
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


def _best(utilities: Floats) -> int:
    """The first of the best, where rounding noise counts as a tie."""
    return int(np.argmax(utilities >= utilities.max() - 1e-4 * abs(utilities.max())))


def _spread_out(rows: Rows, utilities: Floats, first: int, n: int) -> list[int]:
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
        picked.append(_best(worth * novelty))
    return picked
