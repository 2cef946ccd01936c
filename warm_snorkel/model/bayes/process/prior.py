"""The Gaussian process before the answers. All classes share one kernel, so a fit inverts one small matrix.

Its mean is the rules' logits, the self-trained ones, and any from outside. Its kernel is a radial one on the
coordinates, plus a linear one on each *group* of columns: the offset, votes, table, vectors and words.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from warm_snorkel.model.bayes.centres import CentreMean
from warm_snorkel.model.bayes.hyperparameters import Hyperparameters
from warm_snorkel.model.bayes.logits import LogitTerm, soft_basis
from warm_snorkel.model.bayes.outside import Outside
from warm_snorkel.model.bayes.process.coordinates import Coordinates
from warm_snorkel.model.bayes.process.kernels import FeatureTerm, RadialFunction, RadialKernel
from warm_snorkel.model.bayes.process.self_training import Ridge, self_train
from warm_snorkel.model.bayes.rule_weights import RuleWeights
from warm_snorkel.model.bayes.vote.moments import Agreement
from warm_snorkel.model.data.encoding import Rows
from warm_snorkel.utils.arrays import Floats, Positions
from warm_snorkel.utils.hashing import systematic_sample

OFFSET, RULES, TABLE, VECTORS, WORDS = range(5)
MAX_DENSE = 300  # sparse columns; past it, sparse products are the faster
TYPICAL_ROWS = 64


@dataclass(frozen=True)
class Inputs:
    """All that the process reads of some rows."""

    means: Floats  # (means, n, classes): the rules' logits, the self-trained ones, and each other model's
    dense: Floats  # (n, columns) of the linear kernels
    sparse: Any  # the columns that follow, or None
    points: Floats  # (n, coordinates)

    def __len__(self) -> int:
        return len(self.dense)

    def take(self, rows: Positions) -> "Inputs":
        rest = None if self.sparse is None else self.sparse[rows]
        return Inputs(self.means[:, rows], self.dense[rows], rest, self.points[rows])

    def times(self, weights: Floats) -> Floats:
        """The columns times (columns, outputs) weights."""
        weights, width = weights.astype(np.float32), self.dense.shape[1]
        product = self.dense @ weights[:width]
        return product if self.sparse is None else product + self.sparse @ weights[width:]

    def transposed_times(self, values: Floats) -> Floats:
        product = self.dense.T @ (values := values.astype(np.float32))
        return product if self.sparse is None else np.vstack([product, self.sparse.T @ values])

    def linear_kernel(self, other: "Inputs", variances: Floats) -> Floats:
        """Given each column's variance."""
        variances, width = variances.astype(np.float32), self.dense.shape[1]
        kernel = (self.dense * variances[:width]) @ other.dense.T
        if self.sparse is not None and variances[width:].any():
            scaled = self.sparse.copy()
            scaled.data *= variances[width:][scaled.indices]
            kernel += (scaled @ other.sparse.T).toarray()
        return kernel

    def squared_norms(self, variances: Floats) -> Floats:
        norms = self.dense**2 @ variances[: self.dense.shape[1]]
        return (
            norms if self.sparse is None else norms + self.sparse.power(2) @ variances[self.dense.shape[1] :]
        )


class ProcessPrior:
    """The columns are: the soft basis, the table, the vectors, the plain rules' votes and the words."""

    def __init__(self, rows: Rows, agreement: Agreement, outside: Outside, tuned: Hyperparameters) -> None:
        coder, self.tuned, self._features = rows.encoder.features, tuned, rows.features
        self.offsets, half = np.log(agreement.prior * len(agreement.prior)), len(agreement.prior) / 2
        # Weights that were judged need no gain.
        hints = replace(tuned.hints, fixed_gain=tuned.hints.fixed_gain ** (1 - outside.trust))
        self.rules = rules = RuleWeights(rows, rows.encoder.scales.start, agreement, hints, False)
        self.outside, named = outside, outside.name_trust
        self.coordinates = Coordinates.learn(rows)
        points = self.coordinates.of(rows)
        self._n_table = n_table = len(self.coordinates.mean) + len(coder.numbers)
        tokens = rows.features.tokens
        varying = np.flatnonzero(np.bincount(tokens.indices, minlength=tokens.shape[1]) < len(rows))
        self._words = np.setdiff1d(varying, self.coordinates.categories)
        self._has_words = bool(coder.is_word.any())
        self.reads_text = self._has_words or bool(coder.vectors)

        variances = points.var(axis=0, dtype=float)
        table_variance, vector_variance = variances[:n_table].sum(), variances[n_table:].sum()
        # In a distance, the vectors count as much as the whole table.
        relevance = np.ones(len(variances))
        relevance[n_table:] = np.sqrt(max(table_variance, 4) / (vector_variance + 1e-9))
        relevance /= np.sqrt(2 * variances @ relevance**2) + 1e-9
        self.distance_shares = 2 * variances * relevance**2
        self.spreads = np.sqrt(variances)
        self.radial = RadialKernel(
            relevance.astype(np.float32),
            np.array([tuned.wide_variance, tuned.middle_variance, tuned.narrow_variance])
            * half ** (tuned.radial_growth * (1 - named))
            * tuned.named_radial**named,
        )

        self._vote_table = rules.votes + rules.recentring
        self._votes = rules.term(self._vote_table)
        self._voted = self._votes.logits(rows)
        self._beside_names = self._voted + outside.opinion_weights @ rows.opinions
        self.self_trained = self._self_trained(rows, points, table_variance, vector_variance).scaled(
            1 - named
        )

        n_soft, n_fixed = rules.offset_row + 1, len(rules.fixed_pairs)
        self._rule_sd = rules.sd.astype(np.float32)
        self._rule_sd[: n_soft - 2] *= half**-0.2  # with more classes, each rule speaks of fewer of them
        self._rule_sd[rules.offset_row] = 1
        sizes = n_soft - 1, 1, n_table, len(variances) - n_table, n_fixed, len(self._words)
        groups = np.repeat([RULES, OFFSET, TABLE, VECTORS, RULES, WORDS], sizes)
        self._ends = np.cumsum([n_soft, len(variances), n_fixed])
        used, self.groups = np.unique(groups, return_inverse=True)
        linear = np.array(
            [
                tuned.table_variance / max(table_variance, 0.1),
                tuned.vector_variance / max(vector_variance, 1e-3),
                tuned.word_variance
                * (1 if coder.vectors or not self._has_words else 3)
                / max(len(coder.tokens), 1),
            ]
        )
        self.typical = self.inputs(rows.take(systematic_sample(len(rows), TYPICAL_ROWS)))
        offset_sd = tuned.bias_sd if len(outside.opinion_weights) else tuned.hints.offset_sd
        self.variances = np.r_[
            offset_sd**2,
            1,
            linear * half ** (tuned.linear_growth * (1 - named)) * tuned.named_linear**named,
        ][used]

    def _self_trained(
        self, rows: Rows, points: Floats, table_variance: float, vector_variance: float
    ) -> FeatureTerm:
        tuned, coder, k = self.tuned, rows.encoder.features, len(self.offsets)
        # Stretching a column lowers its penalty.
        stretch = np.full(points.shape[1], (vector_variance + 1e-9) ** -0.5)
        stretch[: self._n_table] = 0.4 / max(table_variance, 1) ** 0.25
        if self.reads_text:  # given the margins, it would only copy the rules
            stretch[: len(self.coordinates.pairs)] = 0
        word_stretch = 0.5 if coder.vectors or not self._has_words else 1.7
        is_soft = len(rows.encoder.soft_pairs) > 0
        spread = tuned.word_spread if self._has_words else tuned.table_spread
        table, is_voted = (
            np.zeros((len(stretch) + 1 + len(self._words), k)),
            self.rules.is_voted | (self.outside.trust > 0),
        )
        if (rows.features.width or len(stretch)) and is_voted.any():
            table = self_train(
                Ridge(points * stretch, rows.features.tokens[:, self._words] * word_stretch, tuned.ridge),
                self._voted + self.outside.logits,
                ~rows.lacks_fixed_votes | is_soft | (not is_voted.all()) | (self.outside.trust > 0),
                is_voted,
                tuned.rebalancing * (is_soft and not self._has_words),
                tuned.vector_spread if coder.vectors else spread,
                tuned,
            )
        linear, offsets, words = np.split(table, [len(stretch), len(stretch) + 1])
        return self._feature_term(linear * stretch[:, None], words * word_stretch, offsets[0], None)

    def centres(self, answers: tuple[Floats, Positions] | None = None) -> CentreMean | None:
        """The one mean that answers move: they are the points and the classes."""
        centres, trust = self.outside.centres, self.outside.name_trust
        return centres.fit(self._beside_names, answers, trust) if centres and trust else None

    def inputs(self, rows: Rows) -> Inputs:
        rules, n_soft = self.rules, self.rules.offset_row + 1
        basis = soft_basis(rows.soft.margins(rules.standardised), rows.lacks_fixed_votes, self._vote_table).T
        points, trained = self.coordinates.of(rows), self.self_trained
        opinions = self.outside.opinion_weights[:, None, None] * rows.opinions.swapaxes(0, 1)
        means = np.array(
            [basis @ self._vote_table[:n_soft], points @ trained.linear + trained.offsets, *opinions]
        )
        dense = [basis * self._rule_sd[:n_soft], points]
        rest: list[Any] = []
        if len(rules.fixed_pairs):
            means[0] += self._votes.fixed_logits(rows)
            rest.append(rows.fixed[:, rules.fixed_pairs] * self._rule_sd[n_soft:])
        if len(self._words):
            means[1] += rows.features.tokens @ trained.tokens
            rest.append(rows.features.tokens[:, self._words])
        if sum(each.shape[1] for each in rest) <= MAX_DENSE:
            dense, rest = dense + [each.toarray() for each in rest], []
        joined = sparse.hstack(rest, format="csr", dtype=np.float32) if rest else None
        return Inputs(means.astype(np.float32), np.hstack(dense, dtype=np.float32), joined, points)

    def terms(
        self, gains: Floats, weights: Floats, radial: RadialFunction | None, centres: CentreMean | None
    ) -> tuple[LogitTerm, LogitTerm]:
        """The function that has these `gains` on the means and (columns, classes) `weights`, for any rows."""
        soft, linear, fixed, words = np.split(weights, self._ends)
        votes = gains[0] * self._vote_table + self._rule_sd[:, None] * np.vstack([soft, fixed])
        trained = self.self_trained
        features = self._feature_term(
            gains[1] * trained.linear + linear,
            gains[1] * trained.tokens[self._words] + words,
            gains[1] * trained.offsets + self.offsets,
            radial,
        )
        return self.rules.term(votes), self.with_outside(features, centres, gains[2:])

    def with_outside(self, term: FeatureTerm, centres: CentreMean | None, gains: Any = 1) -> FeatureTerm:
        """`gains` are those of the other models, and then that of the centres."""
        weights = self.outside.opinion_weights
        gains = np.broadcast_to(np.asarray(gains, np.float32), len(weights) + (centres is not None))
        if centres is not None:
            linear = np.pad(centres.linear, [(len(term.linear) - len(centres.linear), 0), (0, 0)])
            term = replace(
                term,
                linear=term.linear + gains[-1] * linear,
                offsets=term.offsets + gains[-1] * centres.offsets,
            )
        return replace(term, opinions=gains[: len(weights)] * weights)

    def _feature_term(
        self, linear: Floats, words: Floats, offsets: Floats, radial: RadialFunction | None
    ) -> FeatureTerm:
        tokens = np.zeros((self._features.tokens.shape[1], len(offsets)), np.float32)
        tokens[self._words] = words
        linear, offsets = linear.astype(np.float32), offsets.astype(np.float32)
        return FeatureTerm(self.coordinates, linear, tokens, offsets, radial, bool(self._features.width))
