"""Where a row lies for the kernels: its margin features, numbers, common categories and vectors.

A margin feature is a soft rule's wide sigmoid, standardised. It tells how high the quantity is that the rule
compares, which can speak for any class, or correct another rule, as height corrects weight.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.stats import rankdata

from warm_snorkel.model.bayes.logits import WIDTHS
from warm_snorkel.model.data.encoding import Rows
from warm_snorkel.utils.arrays import Floats, Positions, correlations, sigmoid
from warm_snorkel.utils.hashing import systematic_sample
from warm_snorkel.utils.serialization import saved_as

SAME_QUANTITY = 0.995  # the rank correlation from which two columns hold one quantity
RANKED_ROWS = 500
MIN_SPREAD = 0.05  # so that a sigmoid that is flat on nearly all rows is not blown up
MAX_CATEGORIES = 256  # the rarer ones count as words do


@saved_as("Coordinates")
@dataclass(frozen=True)
class Coordinates:
    pairs: Positions  # the LF-class pairs that give margin features
    categories: Positions  # among the tokens
    mean: Floats  # of the margin features, then the categories
    spread: Floats

    @classmethod
    def learn(cls, rows: Rows) -> Self:
        coder, wide = rows.encoder.features, _wide_sigmoids(rows, slice(None))
        pairs = _distinct_quantities(wide, rows.features.dense[:, : len(coder.numbers)])
        tokens = rows.features.tokens
        shares = np.bincount(tokens.indices, minlength=tokens.shape[1]) / len(rows)
        variety = shares * (1 - shares) * ~coder.is_word[coder.n_dense :]
        common = np.argsort(-variety, kind="stable")[:MAX_CATEGORIES]
        categories = np.sort(common[variety[common] > 0])
        mean = np.r_[wide[pairs].mean(axis=1, dtype=float), shares[categories]]
        spread = np.r_[np.maximum(wide[pairs].std(axis=1, dtype=float), MIN_SPREAD), np.ones(len(categories))]
        return cls(pairs, categories, mean.astype(np.float32), spread.astype(np.float32))

    def of(self, rows: Rows) -> Floats:
        """(n, coordinates), with a mean of about 0. The vectors' come last."""
        own = np.empty((len(rows), len(self.mean) + rows.features.dense.shape[1]), np.float32)
        if len(self.pairs):
            own[:, : len(self.pairs)] = _wide_sigmoids(rows, self.pairs).T
        if len(self.categories):
            own[:, len(self.pairs) : len(self.mean)] = rows.features.tokens[:, self.categories].toarray()
        own[:, : len(self.mean)] -= self.mean
        own[:, : len(self.mean)] /= self.spread
        own[:, len(self.mean) :] = rows.features.dense
        return own


def _wide_sigmoids(rows: Rows, pairs: Positions | slice) -> Floats:
    return sigmoid(rows.soft.margins(rows.encoder.scales.start)[pairs] / WIDTHS[1])


def _distinct_quantities(wide: Floats, named: Floats) -> Positions:
    """One of the (pairs, n) sigmoids for each quantity that is not among the (n, width) `named` ones."""
    varying = np.flatnonzero(np.ptp(wide, axis=1) > 1e-3)
    if not len(varying):
        return varying
    some = systematic_sample(len(named), RANKED_ROWS)
    alike = abs(correlations(rankdata(np.vstack([wide[:, some][varying], named[some].T]), axis=1)))
    is_kept = np.arange(len(alike)) >= len(varying)
    for pair in range(len(varying)):
        is_kept[pair] = not (alike[pair, is_kept] > SAME_QUANTITY).any()
    return varying[is_kept[: len(varying)]]
