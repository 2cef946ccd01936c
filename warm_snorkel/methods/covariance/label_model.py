"""The label model of Biegel et al. (2021), which Active WeaSuL and Nashaat's method share.

Rules that are independent given the class leave zeros in the inverse covariance of (psi, y). So `z`, which
stands for psi's covariance with the unseen class, is fitted to make `pinv(Sigma) + z z'` vanish there.
With k classes `z` has k - 1 columns; with two, all of this is the published model.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import minimize

from warm_snorkel.methods.covariance.indicators import Indicators
from warm_snorkel.model.active.fit_options import FitOptions
from warm_snorkel.model.active.interfaces import Predictor
from warm_snorkel.model.active.vote_patterns import distinct_patterns
from warm_snorkel.model.data.encoding import Rows
from warm_snorkel.utils.arrays import Floats, Positions, Votes, chunks, softmax
from warm_snorkel.utils.serialization import saved_as

FLOOR = 0.02  # where an estimate of P(class | vote) starts to bend away from zero
MAX_STEPS = 100


@saved_as("PatternShares")
@dataclass(frozen=True)
class PatternFrequencies:
    """How often each vote pattern occurs, for the published posterior's denominator."""

    patterns: Votes
    counts: Positions

    def agreeing(self, votes: Votes) -> Floats:
        """The share of the pool that agrees with each row wherever that row votes; at least one row's."""
        counts = np.empty(len(votes))
        for chunk in chunks(len(votes), self._members.shape[2]):
            agree = self._members[0, votes[chunk, 0]]
            for rule in range(1, votes.shape[1]):
                agree &= self._members[rule, votes[chunk, rule]]
            counts[chunk] = np.bitwise_count(agree).sum(axis=1)
        return np.maximum(counts, 1) / self.counts.sum()

    @cached_property
    def _members(self) -> np.ndarray:
        """(rules, 3, words): one bit for each row with the vote 0, with 1, and last, for -1, with any."""
        votes = np.repeat(self.patterns, self.counts, axis=0).T
        bits = np.stack([votes == 0, votes == 1, np.ones(votes.shape, bool)], axis=1)
        padded = np.pad(bits, ((0, 0), (0, 0), (0, -votes.shape[1] % 64)))
        return np.ascontiguousarray(np.packbits(padded, axis=2)).view(np.uint64)


@saved_as("Posterior", evidence="shares")
@dataclass(frozen=True)
class ClassPosterior(Predictor):
    """The product, over the cliques that vote, of P(vote | class), times the prior."""

    indicators: Indicators
    prior: Floats  # (classes,)
    likelihood: Floats  # (indicators, classes): log P(psi = 1 | class)
    evidence: PatternFrequencies | None  # the published formula's P(votes); None to normalise instead

    @property
    def takes_matrix(self) -> bool:
        return True

    def probabilities(self, rows: Rows) -> Floats:
        return self.of_votes(rows.votes)

    def of_votes(self, votes: Votes) -> Floats:
        patterns, which = distinct_patterns(votes)
        logits = np.log(self.prior) + self.indicators.factors(patterns) @ self.likelihood
        return _posterior(logits, None if self.evidence is None else self.evidence.agreeing(patterns))[which]


def _posterior(logits: Floats, evidence: Floats | None) -> Floats:
    if evidence is None:
        return softmax(logits)
    positive = np.exp(np.minimum(logits[:, 1] - np.log(evidence), 0))
    return np.column_stack([1 - positive, positive])


@dataclass(frozen=True)
class Penalty:
    """The answered rows, whose summed squared error joins the loss."""

    weight: float
    factors: sparse.csr_array
    evidence: Floats | None
    targets: Floats  # (answers, classes), one-hot

    def __call__(self, prior: Floats, likelihood: Floats) -> tuple[float, Floats]:
        """The loss and its gradient with respect to `likelihood`."""
        p = _posterior(np.log(prior) + self.factors @ likelihood, self.evidence)
        errors = p - self.targets
        if self.evidence is None:
            gradient = p * (errors - (errors * p).sum(axis=1, keepdims=True))
        else:
            gradient = np.array([0, 2]) * errors * p * (p < 1)
        # Halved, so that two classes give the published (y - p)^2.
        return self.weight * (errors**2).sum() / 2, self.weight * (self._transposed @ gradient)

    @cached_property
    def _transposed(self) -> sparse.csc_array:
        return self.factors.T


class CovarianceModel:
    """The moments of one vote matrix, and the fit of `z` to them."""

    def __init__(
        self, votes: Votes, cliques: Sequence[Positions], options: FitOptions, normalize: bool
    ) -> None:
        self.prior, self.precision = options.prior, options.precision
        self.indicators = Indicators.learn(votes, len(self.prior), cliques)
        patterns, which = distinct_patterns(votes)
        counts, psi = np.bincount(which), self.indicators.encode(patterns)
        self.evidence = None if normalize else PatternFrequencies(patterns, counts)
        weighted = sparse.diags_array(counts / len(votes)) @ psi
        self.mean = weighted.sum(axis=0)[:, None]
        self.covariance = (psi.T @ weighted).toarray() - self.mean * self.mean.T
        spread, axes = np.linalg.eigh(self.covariance)
        axes, spread = axes[:, spread > 1e-9], spread[spread > 1e-9]
        self.inverse = (axes / spread) @ axes.T
        self.unrelated = self.indicators.unrelated
        # root' root is the covariance of the one-hot class, whose rank is k - 1.
        spread, axes = np.linalg.eigh(np.diag(self.prior) - np.outer(self.prior, self.prior))
        self.root = (axes[:, 1:] * np.sqrt(np.maximum(spread[1:], 1e-300))).T

    @cached_property
    def unsupervised(self) -> ClassPosterior:
        """The model before any answer."""
        return self._predictor(self._unsupervised_z)

    def penalized(self, votes: Votes, classes: Positions, weight: float) -> ClassPosterior:
        """The model that also fits the answers `classes` to the rows with these `votes`."""
        evidence = None if self.evidence is None else self.evidence.agreeing(votes)
        penalty = Penalty(weight, self.indicators.factors(votes), evidence, np.eye(len(self.prior))[classes])
        # A fit that is sure and wrong gets no gradient from a squared error, so both starts are tried.
        fits = [self._oriented_fit(start, penalty) for start in (self._unsupervised_z, self._initial_z)]
        return self._predictor(min(fits, key=lambda z: self._loss(z, penalty)[0]))

    @cached_property
    def _voted(self) -> Floats:
        """(indicators, classes): the class that each single vote is for; zeros for joint votes."""
        voted, lf_classes = np.zeros((len(self.mean), len(self.prior))), self.indicators.lf_classes
        voted[np.arange(len(lf_classes)), lf_classes % len(self.prior)] = 1
        return voted

    @cached_property
    def _initial_z(self) -> Floats:
        """About the `z` of independent rules that are as accurate as `prec_init` says."""
        k, lf_classes = len(self.prior), self.indicators.lf_classes
        above_chance = np.zeros(self.mean.shape)
        above_chance[: len(lf_classes), 0] = (self.precision[lf_classes // k] - 1 / k) / (1 - 1 / k)
        return above_chance * self._voted @ np.linalg.pinv(self.root) * self.prior.min()

    @cached_property
    def _unsupervised_z(self) -> Floats:
        return self._oriented(self._minimize(self._initial_z, None))

    def _agreement(self, z: Floats) -> Floats:
        """A matrix whose trace grows with the covariance between each vote and the class that it is for."""
        return (self.covariance @ z).T @ self._voted @ self.root.T

    def _oriented(self, z: Floats) -> Floats:
        """The sign rule. The covariance cannot tell `z` from its rotations, so trust the rules as a whole."""
        left, _, right = np.linalg.svd(self._agreement(z))
        return z @ left @ right

    def _oriented_fit(self, start: Floats, penalty: Penalty) -> Floats:
        """Negating a fit that breaks the sign rule would contradict the answers, so the penalty is eased."""
        for share in (1, 0.1, 0.01, 0.001):
            z = self._minimize(start, replace(penalty, weight=share * penalty.weight))
            if np.trace(self._agreement(z)) >= 0:
                return z
        return self._unsupervised_z

    def _loss(self, z: Floats, penalty: Penalty | None) -> tuple[float, Floats]:
        z = z.reshape(len(self.mean), len(self.root))
        misfit = (self.inverse + z @ z.T) * self.unrelated
        value, gradient = float(np.vdot(misfit, misfit)), 4 * misfit @ z
        if penalty is not None:
            likelihood = VoteLikelihood(self, z)
            extra, by_table = penalty(self.prior, likelihood.table)
            value, gradient = value + extra, gradient + likelihood.backward(by_table)
        return value, gradient.ravel()

    def _minimize(self, start: Floats, penalty: Penalty | None) -> Floats:
        if not start.size:
            return start
        flat = start.ravel().astype(float)
        options: Any = {"maxiter": MAX_STEPS, "ftol": 1e-7}
        result = minimize(self._loss, flat, (penalty,), "L-BFGS-B", jac=True, options=options)
        return result.x.reshape(start.shape)

    def _predictor(self, z: Floats) -> ClassPosterior:
        return ClassPosterior(self.indicators, self.prior, VoteLikelihood(self, z).table, self.evidence)


class VoteLikelihood:
    """log P(psi = 1 | class) from `z`, by cov(psi, y) = Sigma z (I + z' Sigma z)^(-1/2) root."""

    def __init__(self, model: CovarianceModel, z: Floats) -> None:
        self.model, self.spread = model, model.covariance @ z
        squares, self.axes = np.linalg.eigh(np.eye(z.shape[1]) + z.T @ self.spread)
        self.roots = np.sqrt(np.maximum(squares, 1))
        self.shrink = (self.axes / self.roots) @ self.axes.T
        self.given_vote = model.prior + self.spread @ self.shrink @ model.root / model.mean
        # The estimate can be negative. This is its logarithm, bent so that it keeps a gradient there.
        self.table = np.arcsinh(self.given_vote / (2 * FLOOR)) + np.log(FLOOR * model.mean / model.prior)

    def backward(self, gradient: Floats) -> Floats:
        """Turn a gradient with respect to `table` into one with respect to `z`."""
        model, roots, axes = self.model, self.roots, self.axes
        gradient = gradient / (np.hypot(self.given_vote, 2 * FLOOR) * model.mean) @ model.root.T
        divided = -1 / (np.outer(roots, roots) * np.add.outer(roots, roots))  # differences of x^(-1/2)
        inner = axes @ (divided * (axes.T @ self.spread.T @ gradient @ axes)) @ axes.T
        return model.covariance @ gradient @ self.shrink + self.spread @ (inner + inner.T)
