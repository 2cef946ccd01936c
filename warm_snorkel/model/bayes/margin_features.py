"""The rules' ramps, used as features.

A ramp tells how high the quantity is that its rule compares. That can speak for any class, and can correct
another rule's quantity, which the narrow prior on a rule's own weight does not allow.
"""

import numpy as np
from scipy.stats import rankdata

from warm_snorkel.utils.arrays import Floats, Positions, correlations, systematic_sample

ALIKE = 0.995  # the rank correlation from which two lines hold one quantity
RANKED_ROWS = 1_000
MIN_RANGE = 1e-3
MIN_SPREAD = 0.05  # so that a ramp that is flat on nearly all rows is not blown up


def distinct_ramps(basis: Floats, named: Floats) -> Positions:
    """Lines of a `soft_basis`: one ramp for each quantity that is not among the (n, width) `named` ones."""
    n_parts = (len(basis) - 2) // 2
    ramps = basis[n_parts : 2 * n_parts]
    varying = np.flatnonzero(np.ptp(ramps, axis=1) > MIN_RANGE)
    if not len(varying):
        return varying
    some = systematic_sample(len(named), RANKED_ROWS)
    ranks = rankdata(np.vstack([ramps[:, some][varying], named[some].T]), axis=1)
    alike = abs(correlations(ranks)) > ALIKE
    is_kept = np.arange(len(alike)) >= len(varying)
    for line in range(len(varying)):
        is_kept[line] = not alike[line, is_kept].any()
    kept = varying[is_kept[: len(varying)]]
    return n_parts + (kept if len(kept) > 1 else kept[:0])  # alone, a ramp has nothing to correct


class Readings:
    """Some lines of a `soft_basis`, standardised on the rows that it was built from."""

    def __init__(self, basis: Floats, lines: Positions) -> None:
        self._lines, self._offset_line = lines, len(basis) - 1
        self._mean = basis[lines].mean(axis=1, dtype=float)
        self._spread = np.maximum(basis[lines].std(axis=1, dtype=float), MIN_SPREAD)

    def __len__(self) -> int:
        return len(self._lines)

    def of(self, basis: Floats) -> Floats:
        """The (n, readings) values of any rows."""
        return (basis[self._lines].T - self._mean) / self._spread

    def folded(self, table: Floats, start: int) -> Floats:
        """Move the weights on the readings, the lines of `table` from `start`, onto the ramps themselves."""
        if not len(self):
            return table
        own = slice(start, start + len(self))
        weights, rest = table[own] / self._spread[:, None], np.delete(table, own, axis=0)
        rest[self._lines] += weights
        rest[self._offset_line] -= self._mean @ weights
        return rest
