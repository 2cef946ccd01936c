"""The default method's predictor: class logits as a weighted sum of terms."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy import sparse

from warm_snorkel.model.active.interfaces import Predictor
from warm_snorkel.model.data.encoding import Rows
from warm_snorkel.model.data.soft.scales import Scales
from warm_snorkel.utils.arrays import Floats, Mask, chunks, softmax
from warm_snorkel.utils.serialization import saved_as

# A soft rule votes twice: by a narrow sigmoid at its threshold, and by a wide one that grows with the margin.
WIDTHS = np.array([0.1, 1.6], np.float32)


class LogitTerm(Protocol):
    """A dataclass of plain data, marked with `saved_as`."""

    def logits(self, rows: Rows) -> Floats:
        """(n, classes)."""

    def shares(self, row: Rows) -> Floats:
        """(rules + 1, classes): what each rule, then the features, add to one row's logits."""


@saved_as("Mixture", terms="scorers")
@dataclass(frozen=True)
class Logits(Predictor):
    terms: tuple[LogitTerm, ...]
    weights: Floats
    sharpness: float = 1.0  # the inverse temperature
    reads_votes_alone: bool = False  # whether a vote matrix is enough
    doubt: Floats | None = None  # for each class, the chance that a row is of it whatever the terms say
    cost_weight: float = 1.0

    @property
    def takes_matrix(self) -> bool:
        return self.reads_votes_alone

    @property
    def uses_features(self) -> bool:
        return any(getattr(term, "uses_features", False) for term in self.terms)

    def parameter_values(self, scales: Scales) -> Floats:
        moved = [
            (weight, term.standardised)
            for weight, term in zip(self.weights.tolist(), self.terms, strict=True)
            if isinstance(term, RuleTerm) and weight > 0.5 * self.weights.max()
        ]
        return scales.values(max(moved, key=lambda each: each[0])[1]) if moved else scales.initial

    def logits(self, rows: Rows) -> Floats:
        weights = (self.sharpness * self.weights).tolist()
        first, *others = (w * term.logits(rows) for w, term in zip(weights, self.terms, strict=True))
        return sum(others, first)

    def probabilities(self, rows: Rows) -> Floats:
        return self.of_logits(self.logits(rows))

    def of_logits(self, logits: Floats) -> Floats:
        probabilities = softmax(logits)
        if self.doubt is not None and self.doubt.any():
            probabilities *= 1 - self.doubt.sum()
            probabilities += self.doubt
        return probabilities

    def shares(self, row: Rows) -> Floats:
        return np.tensordot(self.sharpness * self.weights, [term.shares(row) for term in self.terms], 1)


@saved_as("Scorer", standardised="units")
@dataclass(frozen=True)
class RuleTerm:
    """The rules' soft and plain votes, at some parameter values. Each table has a column for each class."""

    standardised: Floats
    soft: Floats  # on `soft_basis`
    fixed: sparse.csr_array  # on `Rows.fixed`
    # Files of format 1 keep their features' weights here.
    dense: Floats = field(default_factory=lambda: np.empty((0, 0)))
    tokens: Floats = field(default_factory=lambda: np.empty((0, 0)))

    def __post_init__(self) -> None:
        if isinstance(self.fixed, np.ndarray):  # in files before format 4
            object.__setattr__(self, "fixed", sparse.csr_array(self.fixed))

    @property
    def uses_features(self) -> bool:
        return bool(self.dense.size or self.tokens.size)

    def logits(self, rows: Rows) -> Floats:
        logits, weights = np.empty((self.soft.shape[1], len(rows))), self.soft.T.astype(np.float32)
        pieces = chunks(len(rows), len(self.soft) // 2) if len(rows.encoder.soft_pairs) else [slice(None)]
        for chunk in pieces:
            margins = (rows.soft.take(chunk) if len(pieces) > 1 else rows.soft).margins(self.standardised)
            logits[:, chunk] = weights @ soft_basis(margins, rows.lacks_fixed_votes[chunk], self.soft)
        if rows.fixed.nnz:
            logits += self.fixed_logits(rows).T
        if self.uses_features:
            logits += self._feature_logits(rows).T
        return logits.T

    def fixed_logits(self, rows: Rows) -> Floats:
        """`rows.fixed @ self.fixed`, through a dense table of the pairs in use, which is quicker."""
        places, table = self._fixed_in_use
        entries = rows.fixed.data, places.take(rows.fixed.indices), rows.fixed.indptr
        return sparse.csr_array(entries, shape=(len(rows), len(table))) @ table

    @cached_property
    def _fixed_in_use(self) -> tuple[np.ndarray, Floats]:
        """Each pair's place in a table whose first row, of zeros, is for those with no weights."""
        is_used = np.diff(self.fixed.indptr) > 0
        table = np.vstack([np.zeros(self.fixed.shape[1]), self.fixed[np.flatnonzero(is_used)].toarray()])
        return is_used.cumsum(dtype=np.int32) * is_used, table

    def shares(self, row: Rows) -> Floats:
        k = row.encoder.cardinality
        shares = np.zeros((row.votes.shape[1] + 1, k))
        basis = soft_basis(row.soft.margins(self.standardised), row.lacks_fixed_votes, self.soft)
        np.add.at(shares, np.tile(row.encoder.soft_pairs[:, 0], len(WIDTHS)), (basis * self.soft)[:-2])
        np.add.at(shares, row.fixed.indices // k, self.fixed[row.fixed.indices].toarray())
        if self.uses_features:
            shares[-1] = self._feature_logits(row)[0]
        return shares

    def _feature_logits(self, rows: Rows) -> Floats:
        return rows.features.dense @ self.dense.astype(np.float32) + rows.features.tokens @ self.tokens


def soft_basis(margins: Floats, lacks_fixed_votes: Mask, weights: Floats | None = None) -> Floats:
    """From (pairs, n) margins of LF-class pairs: their narrow sigmoids, their wide ones, silence, and 1."""
    n_pairs, n = margins.shape
    basis = np.empty((len(WIDTHS) * n_pairs + 2, n), np.float32)
    votes = basis[:-2]
    np.multiply(margins, 0.5 / WIDTHS[:, None, None], out=votes.reshape(len(WIDTHS), n_pairs, n))
    np.tanh(votes, out=votes)
    votes += 1
    votes *= 0.5
    # A copy has no weight, so nothing moves its threshold; it must not break the silence either.
    is_heard = None if weights is None else weights[:n_pairs].any(axis=1)
    narrow = votes[:n_pairs] if is_heard is None or is_heard.all() else votes[:n_pairs][is_heard]
    basis[-2] = (1 - narrow.max(axis=0, initial=0)) * lacks_fixed_votes
    basis[-1] = 1
    return basis
