"""What the default method expects before the answers, as a map from standard normal coordinates to scorers.

The coordinates are: one for each parameter; three that scale the rules' vote, its mean and the student; and
one for each cell of the *table* of weights, whose lines are the soft terms, the fixed parts and the features.
`Readings` have coordinates as the first features do, but their weights end up on the lines of their ramps.
"""

import numpy as np

from warm_snorkel.model.active.interfaces import Learner
from warm_snorkel.model.bayes.hyperparameters import Belief
from warm_snorkel.model.bayes.logits import Scorer, soft_basis
from warm_snorkel.model.bayes.margin_features import Readings, distinct_ramps
from warm_snorkel.model.bayes.moments import Agreement
from warm_snorkel.model.bayes.self_training import teach_student, whitening
from warm_snorkel.model.data.encoding import Rows
from warm_snorkel.model.data.soft_rules import CERTAIN
from warm_snorkel.utils.arrays import Floats, by_class, contrast_spread, correlations, firsts

FAR = 1.0  # in units; a threshold further out in a tail is pulled back and trusted less
PULL = 0.23
FITTED_SHARE = 0.2  # of a soft part's weight: overlaps at guessed thresholds say little
FIXED_SPREAD, FIXED_SD = 5.0, 0.6
MIN_WEIGHT_SD = 0.16
OTHER_CLASS_SD = 0.35  # of a part's weight on the classes that it does not vote, relative
GAIN_SD, STUDENT_SD = 0.5, 0.65
TOKEN_SD = 0.75  # relative to a numeric column's
BESIDE_WORDS = 0.5  # of a reading's deviation
RELEVANCE = 0.3  # how far the student's weights say which features may matter
MORE_CLASSES = 0.3  # the power of their number by which features count for more


class Prior:
    def __init__(self, learner: Learner, agreement: Agreement, belief: Belief) -> None:
        rows, k = learner.pool.reference, learner.cardinality
        self.belief, self.bounds = belief, learner.standardised_bounds
        start = rows.encoder.scales.start
        excess = np.maximum(abs(start) - FAR, 0)
        self.unit_mean = np.clip(start - PULL * np.sign(start) * excess, *self.bounds)
        self.unit_sd = belief.threshold_sd + PULL * excess

        margins = rows.soft.margins(self.unit_mean)
        basis = soft_basis(margins, rows)
        soft, soft_sd = _soft_weights(rows, margins, basis, agreement, learner.options.precision, belief)
        is_fixed = agreement.rate > 0
        is_fixed[rows.encoder.soft_parts[:, 0]] = False
        self.fixed_parts, self.n_cells = np.flatnonzero(is_fixed), is_fixed.size
        fixed = by_class(agreement.weight * is_fixed)
        fixed *= min(1.0, FIXED_SPREAD / contrast_spread(rows.fixed @ fixed))
        fixed_sd = FIXED_SD * np.sqrt(k / 2 / agreement.copies.ravel()[self.fixed_parts, None])

        silence = np.zeros(k)
        if len(margins):
            loudness = (
                basis[: len(margins)].mean(axis=1) @ soft[: len(margins)] + agreement.rate.ravel() @ fixed
            )
            typical = abs(soft[: len(margins)]).sum() / max(np.count_nonzero(soft[: len(margins)]), 1)
            silence = (loudness.mean() - loudness) / (abs(loudness).sum() + 1e-9) * typical
        soft = np.vstack([soft, silence * belief.silence / (1 - belief.ramp_share), np.zeros(k)])
        soft_logits = basis.T @ soft
        self._offset_line = len(soft) - 1
        self.ends = np.cumsum([len(soft), len(self.fixed_parts), rows.features.dense.shape[1]])
        rule_sd = np.vstack(
            [
                soft_sd,
                np.full(k, belief.silence_sd * (k / 2) ** 0.25),
                np.full(k, belief.offset_sd),
                fixed_sd * _own_class(self.fixed_parts % k, k),
            ]
        )

        ramps = distinct_ramps(basis, rows.features.dense) if belief.feature_sd else np.empty(0, np.intp)
        self.readings = Readings(basis, ramps)
        dense = np.hstack([self.readings.of(basis), rows.features.dense])
        self._dense = slice(self.ends[1], self.ends[1] + dense.shape[1])
        width = len(ramps) + rows.features.width

        vote, level, student = np.zeros((3, len(rule_sd) + width, k))
        vote[: self.ends[1]] = np.vstack([soft, fixed[self.fixed_parts]])
        level[self._offset_line] = -belief.recentred * soft_logits.mean(axis=0)
        feature_sd = np.zeros((width, 1))
        self.whitening = np.eye(dense.shape[1])
        if width and belief.feature_sd:
            taught = teach_student(rows, dense, soft_logits + rows.fixed @ fixed)
            student[self.ends[1] :], student[self._offset_line] = taught
            student *= (k / 2) ** MORE_CLASSES
            feature_sd = belief.feature_sd * _feature_sd(rows, student[self._dense])
            self.whitening = whitening(dense)

        mean = vote + level + student
        mean[self._offset_line] += np.log(agreement.prior)
        self.mean = self._folded(mean)
        directions = GAIN_SD * (vote + level), level, STUDENT_SD * student
        self.directions = np.stack([self._folded(each) for each in directions], axis=2)
        self.block_sds = rule_sd, *np.split(feature_sd, [len(self.whitening)])
        self._sd = np.vstack([rule_sd, feature_sd * np.ones(k)])
        self.size = len(start) + self.directions.shape[2] + self._sd.size

    def standardised(self, x: Floats) -> Floats:
        return np.clip(self.unit_mean + self.unit_sd * x[: len(self.unit_mean)], *self.bounds)

    def table(self, x: Floats) -> Floats:
        first = self.size - self._sd.size
        table = self._sd * x[first:].reshape(self._sd.shape)
        table[self._dense] = self.whitening @ table[self._dense]
        return self._folded(table) + self.mean + self.directions @ x[len(self.unit_mean) : first]

    def _folded(self, table: Floats) -> Floats:
        return self.readings.folded(table, self.ends[1])

    def scorer(self, x: Floats) -> Scorer:
        soft, fixed, dense, tokens = np.split(self.table(x), self.ends)
        cells = np.zeros((self.n_cells, soft.shape[1]))
        cells[self.fixed_parts] = fixed
        return Scorer(self.standardised(x), soft, cells, dense, tokens)


def _soft_weights(
    rows: Rows, margins: Floats, basis: Floats, agreement: Agreement, precision: Floats, belief: Belief
) -> tuple[Floats, Floats]:
    """The means and deviations of the weights on each soft part's step, then on its ramp."""
    rules, classes = rows.encoder.soft_parts.T
    k, own = rows.encoder.cardinality, np.eye(rows.encoder.cardinality)[classes]
    can_vote = (margins.max(axis=1) > -CERTAIN / 2) | (agreement.rate[rules, classes] > 0)
    voice = _voices(basis[len(rules) : 2 * len(rules)], classes) * can_vote
    guess = np.clip(precision[rules], 0.05, 0.95)
    fitted = (agreement.weight * agreement.copies)[rules, classes] * (voice > 0)
    weight = (1 - FITTED_SHARE) * voice * np.log(guess / (1 - guess) * (k - 1)) + FITTED_SHARE * fitted
    # A ramp covers less of its range than a step does, hence the 2.
    shares = 1 - belief.ramp_share, 2 * belief.ramp_share
    mean = np.vstack([share * weight[:, None] * own for share in shares])
    gain = min(belief.spread / contrast_spread(basis[: len(mean)].T @ mean), belief.most_gain)
    sd = (belief.weight_sd * gain * abs(weight) + MIN_WEIGHT_SD * np.sqrt(voice))[:, None] * _own_class(
        classes, k
    )
    return gain * mean, np.vstack([sd, belief.ramp_sd * sd])


def _voices(ramps: Floats, classes: np.ndarray) -> Floats:
    """Parts that rise and fall together share one voice, whatever their thresholds. A copy has none."""
    alike = np.maximum(correlations(ramps), 0) ** 2 * (classes[:, None] == classes)
    np.fill_diagonal(alike, 1)
    is_first = firsts(alike)
    return is_first / np.maximum(alike @ is_first, 1)


def _own_class(classes: np.ndarray, k: int) -> Floats:
    return np.where(np.eye(k, dtype=bool)[classes], 1.0, OTHER_CLASS_SD * (k > 2))


def _feature_sd(rows: Rows, student: Floats) -> Floats:
    """(width, 1) deviations. Together, the named features move the log-odds by about 1."""
    coder, k = rows.encoder.features, rows.encoder.cardinality
    n_readings = len(student) - coder.n_dense
    sizes = np.linalg.norm(student, axis=1) + 1e-12
    relevance = 1 - RELEVANCE + RELEVANCE * sizes * len(sizes) / max(sizes.sum(), 1e-12)
    each = np.r_[relevance, np.full(rows.features.tokens.shape[1], TOKEN_SD)]
    each[:n_readings] *= (BESIDE_WORDS if coder.is_word.any() else 1) / np.sqrt(
        len(coder.columns) + n_readings
    )
    each[n_readings:] /= np.sqrt(max(len(coder.columns), 1))
    return each[:, None] * (k / 2) ** MORE_CLASSES / np.sqrt(2)
