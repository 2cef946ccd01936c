"""Normal scores: a column's ranks on a bell curve, so that its units and its skew do not matter."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import ndtri

from warm_snorkel.utils.arrays import Floats, chunks
from warm_snorkel.utils.serialization import saved_as

KNOT_SCORES = np.linspace(-3.5, 3.5, 57)
BEYOND = 0.4  # how far past the data's last score any value can lie
MIN_SORTED = 2_000  # fewer values are not worth sorting


@saved_as("RankScale")
@dataclass(frozen=True)
class QuantileScale:
    """A rising, piecewise linear map from values to normal scores."""

    values: Floats
    scores: Floats

    @classmethod
    def learn(cls, sample: Floats) -> Self:
        """Fit to finite values; there must be at least one."""
        distinct, counts = np.unique(sample, return_counts=True)
        scores = ndtri((np.cumsum(counts) - counts / 2) / len(sample))
        if len(distinct) > len(KNOT_SCORES):
            # A value that many rows share keeps its knot and its neighbours, or the step there is lost.
            shared = np.flatnonzero(counts > 0.02 * len(sample))
            kept = np.r_[0, np.searchsorted(scores, KNOT_SCORES), shared - 1, shared, shared + 1, len(scores)]
            kept = np.unique(np.clip(kept, 0, len(scores) - 1))
            distinct, scores = distinct[kept], scores[kept]
        reach = 0.25 * (distinct[-1] - distinct[0]) or abs(distinct[0]) or 1.0
        return cls(
            np.r_[distinct[0] - reach, distinct, distinct[-1] + reach],
            np.r_[scores[0] - BEYOND, scores, scores[-1] + BEYOND],
        )

    def score(self, values: Floats | float) -> Any:
        if not isinstance(values, np.ndarray) or values.ndim != 1 or len(values) < MIN_SORTED:
            return np.interp(values, self.values, self.scores)
        # `interp` searches from its last knot, so it is three times as quick on values roughly in order.
        # The top 16 bits of a value's distance from the middle order them, by a radix sort.
        scores, middle = np.empty(len(values)), self.values[len(self.values) // 2]
        for chunk in chunks(len(values), 8):
            with np.errstate(over="ignore"):
                bits = (values[chunk] - middle).astype(np.float32).view(np.uint32)
            order = np.argsort((bits >> 16).astype(np.uint16), kind="stable")
            scores[chunk][order] = np.interp(values[chunk][order], self.values, self.scores)
        return scores

    def value(self, scores: Floats | float) -> Any:
        return np.interp(scores, self.scores, self.values)

    def half_gap(self, value: float) -> float:
        """Half the distance, in scores, from `value` to the nearest other knot."""
        gaps = np.abs(self.scores - self.score(value))
        return float(gaps[gaps > 0].min() / 2)
