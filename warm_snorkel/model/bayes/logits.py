"""The default method's model: class logits from soft votes, fixed votes and features."""

from dataclasses import dataclass

import numpy as np

from warm_snorkel.model.active.interfaces import Predictor
from warm_snorkel.model.data.encoding import Rows
from warm_snorkel.utils.arrays import Floats, Mask, chunks, closeness, softmax
from warm_snorkel.utils.serialization import saved_as

# Each soft part votes twice: as a step at its threshold, and as a ramp that grows with the distance from it.
WIDTHS = np.array([0.1, 1.6], np.float32)


def soft_basis(margins: Floats, rows: Rows, weights: Floats | None = None) -> Floats:
    """(terms, n): each part's step, each part's ramp, how silent the rules are, and 1."""
    return basis_of(margins, rows.lacks_fixed_votes, weights)


def basis_of(margins: Floats, lacks_fixed_votes: Mask, weights: Floats | None) -> Floats:
    n_parts, n = margins.shape
    basis = np.empty((len(WIDTHS) * n_parts + 2, n), np.float32)
    votes = basis[:-2]
    np.multiply(margins, 0.5 / WIDTHS[:, None, None], out=votes.reshape(len(WIDTHS), n_parts, n))
    np.tanh(votes, out=votes)
    votes += 1
    votes *= 0.5
    # A copy has no weight, so nothing moves its threshold; it must not break the silence either.
    is_heard = None if weights is None else weights[:n_parts].any(axis=1)
    steps = votes[:n_parts] if is_heard is None or is_heard.all() else votes[:n_parts][is_heard]
    basis[-2] = (1 - steps.max(axis=0, initial=0)) * lacks_fixed_votes
    basis[-1] = 1
    return basis


@saved_as("Scorer", standardised="units")
@dataclass(frozen=True)
class Scorer:
    """One setting of all the unknowns. Every table has a column for each class."""

    standardised: Floats
    soft: Floats  # on `soft_basis`
    fixed: Floats  # on `Rows.fixed`
    dense: Floats  # on `Features.dense`
    tokens: Floats  # on `Features.tokens`

    def logits(self, rows: Rows) -> Floats:
        logits, weights = np.empty((self.soft.shape[1], len(rows))), self.soft.T.astype(np.float32)
        pieces = chunks(len(rows), len(self.soft) // 2) if len(rows.encoder.soft_parts) else [slice(None)]
        for chunk in pieces:
            margins = (rows.soft.take(chunk) if len(pieces) > 1 else rows.soft).margins(self.standardised)
            logits[:, chunk] = weights @ basis_of(margins, rows.lacks_fixed_votes[chunk], self.soft)
        if rows.fixed.nnz:
            logits += (rows.fixed @ self.fixed).T
        if rows.features.width:
            logits += self.feature_logits(rows).T
        return logits.T

    def feature_logits(self, rows: Rows) -> Floats:
        return rows.features.dense @ self.dense.astype(np.float32) + rows.features.tokens @ self.tokens


@saved_as("Mixture")
@dataclass(frozen=True)
class Mixture(Predictor):
    """Scorers, most believed first, whose logits are averaged."""

    scorers: tuple[Scorer, ...]
    weights: Floats
    sharpness: float = 1.0  # the factor on the logits that calibrates the probabilities

    @property
    def uses_features(self) -> bool:
        return bool(self.scorers[0].dense.size or self.scorers[0].tokens.size)

    def logits(self, rows: Rows) -> Floats:
        first, *others = (
            w * scorer.logits(rows) for w, scorer in zip(self.weights, self.scorers, strict=True)
        )
        return sum(others, first)

    def probabilities(self, rows: Rows) -> Floats:
        return softmax(self.sharpness * self.logits(rows))

    def uncertainty(self, rows: Rows) -> Floats:
        return closeness(self.scorers[0].logits(rows))

    def shares(self, row: Rows) -> Floats:
        """What each rule, then the features, add to each class's logit on one row."""
        n_rules, k = row.votes.shape[1], row.encoder.cardinality
        shares = np.zeros((n_rules + 1, k))
        for weight, scorer in zip(self.sharpness * self.weights, self.scorers, strict=True):
            terms = soft_basis(row.soft.margins(scorer.standardised), row, scorer.soft) * scorer.soft
            np.add.at(shares, np.tile(row.encoder.soft_parts[:, 0], len(WIDTHS)), weight * terms[:-2])
            np.add.at(shares, row.fixed.indices // k, weight * scorer.fixed[row.fixed.indices])
            shares[-1] += weight * scorer.feature_logits(row)[0]
        return shares
