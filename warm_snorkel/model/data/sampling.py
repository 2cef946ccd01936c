"""The sample that stands for a large pool: rows at even steps through the order of their content hashes.

It holds the same contents however the rows are ordered, labelled or partitioned, and repeated rows in their
true proportion. The pool is never sorted: a histogram of the hashes finds the few that need to be.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from warm_snorkel.model.data.row_hashes import Marks
from warm_snorkel.utils.arrays import Hashes, Positions, spread_positions

# Calls `function(marks, position of the first row)` on each piece of a pool.
OnMarks = Callable[[Callable[[Marks, int], Any]], list[Any]]

_BUCKET_BITS = 18


def draw_sample(on_marks: OnMarks, n_rows: int, most: int) -> Positions:
    """Up to `most` positions, rising."""
    if n_rows <= most:
        return np.arange(n_rows)
    sizes = np.zeros(2**_BUCKET_BITS, np.int64)
    for buckets, counts in on_marks(_bucket_sizes):
        sizes[buckets] += counts
    ranks = spread_positions(n_rows, most)
    buckets = np.searchsorted(sizes.cumsum(), ranks, side="right")
    is_wanted = np.zeros(len(sizes), bool)
    is_wanted[buckets] = True
    ranks -= (sizes * ~is_wanted).cumsum()[buckets]  # now among the wanted buckets' rows

    contents, counts = map(np.hstack, zip(*on_marks(partial(_contents_in, is_wanted)), strict=True))
    order = np.argsort(contents)
    drawn = contents[order][np.searchsorted(counts[order].cumsum(), ranks, side="right")]
    wanted, quotas = np.unique(drawn, return_counts=True)

    positions, pieces = zip(*on_marks(partial(_best_in_piece, wanted, quotas)), strict=True)
    return np.sort(np.hstack(positions)[_lowest_labels(wanted, quotas, Marks.joined(pieces))])


def _buckets(marks: Marks) -> Positions:
    return (marks.content >> np.uint64(64 - _BUCKET_BITS)).astype(np.intp)


def _bucket_sizes(marks: Marks, start: int) -> tuple[np.ndarray, np.ndarray]:
    sizes = np.bincount(_buckets(marks))
    return np.flatnonzero(sizes).astype(np.int32), sizes[sizes > 0].astype(np.int32)


def _contents_in(is_wanted: np.ndarray, marks: Marks, start: int) -> tuple[Hashes, np.ndarray]:
    return np.unique(marks.content[is_wanted[_buckets(marks)]], return_counts=True)


def _best_in_piece(wanted: Hashes, quotas: Positions, marks: Marks, start: int) -> tuple[Positions, Marks]:
    rows = _lowest_labels(wanted, quotas, marks)
    return start + rows, marks.take(rows)


def _lowest_labels(wanted: Hashes, quotas: Positions, marks: Marks) -> Positions:
    """Of the rows with each wanted content, its quota."""
    which = pd.Index(wanted).get_indexer(pd.Index(marks.content))
    rows = np.flatnonzero(which >= 0)
    rows = rows[np.argsort(marks.label[rows])]
    turns = pd.Series(rows).groupby(which[rows], sort=False).cumcount().to_numpy()
    return rows[turns < quotas[which[rows]]]
