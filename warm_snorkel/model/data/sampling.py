"""The sample that stands for a large pool: rows at even steps through the order of their content hashes.

It holds the same contents however the rows are ordered, labelled or partitioned, and repeated rows in their
true proportion. The pool is never sorted: a histogram of the hashes finds the few that need to be.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from warm_snorkel.model.data.row_hashes import RowHashes
from warm_snorkel.utils.arrays import Positions
from warm_snorkel.utils.hashing import Hashes, systematic_sample

# Calls `function(row_hashes, position of the first row)` on each partition of a pool.
OnHashes = Callable[[Callable[[RowHashes, int], Any]], list[Any]]

_BUCKET_BITS = 18


def draw_sample(on_hashes: OnHashes, n_rows: int, most: int) -> Positions:
    """Up to `most` positions, rising."""
    if n_rows <= most:
        return np.arange(n_rows)
    sizes = np.zeros(2**_BUCKET_BITS, np.int64)
    for buckets, counts in on_hashes(_bucket_sizes):
        sizes[buckets] += counts
    ranks = systematic_sample(n_rows, most)
    buckets = np.searchsorted(sizes.cumsum(), ranks, side="right")
    is_wanted = np.zeros(len(sizes), bool)
    is_wanted[buckets] = True
    ranks -= (sizes * ~is_wanted).cumsum()[buckets]  # now among the wanted buckets' rows

    contents, counts = map(np.hstack, zip(*on_hashes(partial(_contents_in, is_wanted)), strict=True))
    order = np.argsort(contents)
    drawn = contents[order][np.searchsorted(counts[order].cumsum(), ranks, side="right")]
    wanted, quotas = np.unique(drawn, return_counts=True)

    positions, partitions = zip(*on_hashes(partial(_best_in_partition, wanted, quotas)), strict=True)
    return np.sort(np.hstack(positions)[_lowest_labels(wanted, quotas, RowHashes.joined(partitions))])


def _buckets(row_hashes: RowHashes) -> Positions:
    return (row_hashes.content >> np.uint64(64 - _BUCKET_BITS)).astype(np.intp)


def _bucket_sizes(row_hashes: RowHashes, start: int) -> tuple[np.ndarray, np.ndarray]:
    sizes = np.bincount(_buckets(row_hashes))
    return np.flatnonzero(sizes).astype(np.int32), sizes[sizes > 0].astype(np.int32)


def _contents_in(is_wanted: np.ndarray, row_hashes: RowHashes, start: int) -> tuple[Hashes, np.ndarray]:
    return np.unique(row_hashes.content[is_wanted[_buckets(row_hashes)]], return_counts=True)


def _best_in_partition(
    wanted: Hashes, quotas: Positions, row_hashes: RowHashes, start: int
) -> tuple[Positions, RowHashes]:
    rows = _lowest_labels(wanted, quotas, row_hashes)
    return start + rows, row_hashes.take(rows)


def _lowest_labels(wanted: Hashes, quotas: Positions, row_hashes: RowHashes) -> Positions:
    """Of the rows with each wanted content, its quota."""
    which = pd.Index(wanted).get_indexer(pd.Index(row_hashes.content))
    rows = np.flatnonzero(which >= 0)
    rows = rows[np.argsort(row_hashes.label[rows])]
    turns = pd.Series(rows).groupby(which[rows], sort=False).cumcount().to_numpy()
    return rows[turns < quotas[which[rows]]]
