"""Candidate questions from all over the pool, for when the most urgent rows are all alike."""

from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from warm_snorkel.model.arrays import Positions, chunks, spread_positions
from warm_snorkel.model.pool import Pool
from warm_snorkel.model.rows import Rows
from warm_snorkel.model.softening import CERTAIN

MOST_TWINS = 256


class Wildcards:
    """Evenly spread rows. Where the model cannot tell rows apart, the earliest open one stands in."""

    def __init__(self, pool: Pool, count: int) -> None:
        spread = spread_positions(len(pool.sample), count)
        own = pd.Series(_signatures(pool.sample.take(spread)), index=pool.sample_positions[spread])
        twins = pd.concat([*pool.skim(partial(_earliest_twins, own.to_numpy())), own]).sort_index(
            kind="stable"
        )
        twins = twins.groupby(twins.to_numpy()).head(MOST_TWINS)
        self._positions, self._kinds = twins.index.to_numpy(np.intp), twins.to_numpy()

    def first_open(self, closed: Positions) -> Positions:
        is_open = ~np.isin(self._positions, closed)
        return self._positions[is_open][~pd.Index(self._kinds[is_open]).duplicated()]


def _earliest_twins(wanted: NDArray[np.uint64], rows: Rows, start: int) -> pd.Series:
    signatures = pd.Series(_signatures(rows), index=range(start, start + len(rows)))
    twins = signatures[signatures.isin(wanted)]
    return twins.groupby(twins.to_numpy()).head(MOST_TWINS)


def _signatures(rows: Rows) -> NDArray[np.uint64]:
    """A hash of all that the model sees of each row."""
    tokens, width = rows.features.tokens, rows.votes.shape[1] + rows.features.dense.shape[1]
    random = np.random.default_rng(0)
    keys = random.integers(2**64, size=width + len(rows.encoder.soft_parts), dtype=np.uint64)
    signatures = (tokens @ random.random(tokens.shape[1])).view(np.uint64)
    for chunk in chunks(len(rows), len(keys)):
        # How far out a certain outcome lies depends on how the rule was traced. Adding 0 clears -0.
        margins = (
            np.clip(rows.soft.take(chunk).margins(rows.encoder.scales.start), -CERTAIN / 2, CERTAIN / 2) + 0
        )
        seen = np.vstack([rows.votes[chunk].T, rows.features.dense[chunk].T, margins], dtype=np.float32)
        signatures[chunk] += (seen.view(np.uint32) * keys[:, None]).sum(axis=0)
    return signatures
