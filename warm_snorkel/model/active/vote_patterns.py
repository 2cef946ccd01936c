"""Questions for methods that see only votes. A *bucket* is all the rows with one vote pattern."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from warm_snorkel.model.active.interfaces import Estimate, Learner, Predictor
from warm_snorkel.model.data.encoding import Rows
from warm_snorkel.utils.arrays import Floats, Mask, Positions, Votes
from warm_snorkel.utils.hashing import row_keys, scatter

# For each vote pattern: whether the method wants it asked about at all, and how uncertain it is.
Rating = Callable[[Votes], tuple[Mask, Floats]]


def bucket_keys(votes: Votes) -> NDArray[np.int64]:
    """A 64-bit hash of each row's vote pattern. Model files hold some, so it cannot change."""
    return row_keys(votes, np.random.default_rng(0).integers(2**63, size=(votes.shape[1],))).view(np.int64)


def distinct_patterns(votes: Votes) -> tuple[Votes, Positions]:
    """The vote patterns that occur, and which of them each row has."""
    which, keys = pd.factorize(bucket_keys(votes))
    example = np.empty(len(keys), np.intp)
    example[which] = np.arange(len(votes))
    return votes[example], which


class BucketEstimate(Estimate):
    def __init__(self, learner: Learner, predictor: Predictor, rating: Rating) -> None:
        super().__init__(learner, predictor)
        self.rating = rating

    def query(self, closed: Positions, n: int) -> Positions:
        """A random row from each bucket in turn, most uncertain first. Unwanted rows come last."""
        pool, seed = self.learner.pool, self.learner.options.seed
        best = pd.concat(pool.skim(partial(_best_in_partition, self.rating, seed, closed, n)))
        return _in_turn(best.sort_values("draw"), n)["position"].to_numpy()


def _best_in_partition(
    rating: Rating, seed: int, closed: Positions, n: int, rows: Rows, start: int
) -> pd.DataFrame:
    positions = np.arange(start, start + len(rows))
    positions = positions[~np.isin(positions, closed)]
    patterns, which = distinct_patterns(rows.votes[positions - start])
    is_wanted, uncertainty = rating(patterns)
    # Rounding makes a tie of what differs only by the order of a sum.
    buckets = pd.DataFrame(
        {"is_unwanted": ~is_wanted, "certainty": -uncertainty.round(9), "key": bucket_keys(patterns)}
    )
    buckets["bucket_draw"] = scatter(buckets["key"].to_numpy(), seed)
    leading = buckets.sort_values(["is_unwanted", "certainty", "bucket_draw"]).index[:n]
    kept = np.isin(which, leading)
    draws = rows.row_hashes.take(positions[kept] - start).draws(seed)
    table = buckets.iloc[which[kept]].assign(position=positions[kept], draw=draws)
    return _in_turn(table.sort_values("draw"), n)


def _in_turn(by_draw: pd.DataFrame, n: int) -> pd.DataFrame:
    turn = by_draw.groupby("key", sort=False).cumcount().to_numpy()
    return by_draw.iloc[np.lexsort((by_draw.bucket_draw, by_draw.certainty, turn, by_draw.is_unwanted))[:n]]
