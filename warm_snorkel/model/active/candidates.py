"""Candidate questions from all over the pool, for when the most urgent rows are all alike."""

from functools import partial

import numpy as np
import pandas as pd

from warm_snorkel.model.data.encoding import Rows
from warm_snorkel.model.data.pool import Pool
from warm_snorkel.utils.arrays import Hashes, Positions, systematic_sample

MAX_TWINS = 256


class ExplorationCandidates:
    """Evenly spread rows. Of rows that the model cannot tell apart, the lowest open draw stands in."""

    def __init__(self, pool: Pool, count: int, seed: int) -> None:
        wanted = pool.sample.row_hashes.content[systematic_sample(len(pool.sample), count)]
        twins = _first_twins(pd.concat(pool.skim(partial(_twins_in_piece, wanted, seed))))
        self._positions, self._kinds = twins.index.to_numpy(np.intp), twins["content"].to_numpy()

    def first_open(self, closed: Positions) -> Positions:
        is_open = ~np.isin(self._positions, closed)
        return self._positions[is_open][~pd.Index(self._kinds[is_open]).duplicated()]


def _twins_in_piece(wanted: Hashes, seed: int, rows: Rows, start: int) -> pd.DataFrame:
    places = np.flatnonzero(pd.Index(rows.row_hashes.content).isin(wanted))
    row_hashes = rows.row_hashes.take(places)
    return _first_twins(
        pd.DataFrame({"content": row_hashes.content, "draw": row_hashes.draws(seed)}, start + places)
    )


def _first_twins(twins: pd.DataFrame) -> pd.DataFrame:
    return twins.sort_values("draw").groupby("content", sort=False).head(MAX_TWINS)
