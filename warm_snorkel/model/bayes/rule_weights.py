"""The prior on the rules' weights, which the exact model and the Gaussian process share."""

import numpy as np

from warm_snorkel.model.bayes.hyperparameters import RulePrior
from warm_snorkel.model.bayes.logits import RuleTerm, soft_basis
from warm_snorkel.model.bayes.vote.moments import Agreement
from warm_snorkel.model.data.encoding import Rows
from warm_snorkel.model.data.soft.rules import CERTAIN
from warm_snorkel.utils.arrays import Floats, contrast_spread, correlations, firsts, pair_table

MAX_FIXED_SPREAD = 5.0  # of the plain rules' summed log-odds
MIN_WEIGHT_SD = 0.2  # relative to `weight_sd`
SILENCE = 1.2  # how far silence speaks against the classes that the rules vote for, in votes


class RuleWeights:
    """Means and deviations for the rows of `soft_basis`, then for each class that a plain rule votes."""

    def __init__(
        self, rows: Rows, standardised: Floats, agreement: Agreement, prior: RulePrior, is_exact: bool
    ) -> None:
        (rules, classes), k = rows.encoder.soft_pairs.T, rows.encoder.cardinality
        margins, n_pairs = rows.soft.margins(standardised), len(rules)
        self.basis = basis = soft_basis(margins, rows.lacks_fixed_votes)
        can_vote = (margins.max(axis=1) > -CERTAIN / 2) | (agreement.rate[rules, classes] > 0)
        redundancy = _redundancy_weights(basis[n_pairs:-2], classes) * can_vote
        guess = np.clip(agreement.precision[rules], 0.05, 0.95)
        weight = redundancy * np.log(guess / (1 - guess) * (k - 1))
        # A wide sigmoid covers less of its range than a narrow one does, hence the 2.
        soft = np.kron([[1 - prior.wide_share], [2 * prior.wide_share]], weight[:, None] * np.eye(k)[classes])
        gain = min(prior.spread / contrast_spread(basis[:-2].T @ soft), prior.max_gain)
        soft *= gain
        soft_sd = prior.weight_sd * (gain * abs(weight) + MIN_WEIGHT_SD * np.sqrt(redundancy))

        is_fixed = agreement.rate > 0
        is_fixed[rules] = False
        self.fixed_pairs = pairs = np.flatnonzero(is_fixed)
        self._n_rules = len(is_fixed)
        fixed = agreement.weight.take(pairs)[:, None] * np.eye(k)[pairs % k]
        fixed *= min(prior.fixed_gain, MAX_FIXED_SPREAD / contrast_spread(rows.fixed[:, pairs] @ fixed))
        copies, unproven = agreement.copies.take(pairs), 0
        # A rule that votes often may well be too broad. Only features can tell on which of its rows.
        if rows.features.width:
            breadth = (agreement.rate / agreement.prior).clip(max=4).take(pairs)
            unproven = prior.breadth_sd * abs(fixed.sum(axis=1)) * copies * np.sqrt(breadth)
        fixed_sd = (prior.fixed_sd + unproven) / np.sqrt(copies)

        # Where no rule votes some class, the silent rows are the only ones that can belong to it.
        crisp = np.vstack([soft[:n_pairs] / (1 - prior.wide_share), fixed])
        silence = np.zeros(k)
        self.is_voted = np.count_nonzero(crisp, axis=0) > 0
        if (is_exact or not self.is_voted.all()) and not rows.encoder.tag_name:  # a name is there for those
            loudness = np.r_[basis[:n_pairs].mean(axis=1), agreement.rate.take(pairs)] @ crisp
            typical = abs(crisp).sum() / max(np.count_nonzero(crisp), 1)
            silence = SILENCE * typical * (loudness.mean() - loudness) / (abs(loudness).sum() + 1e-9)

        self.standardised = standardised
        self.votes = np.vstack([soft, silence, np.zeros(k), fixed])
        self.offset_row = len(basis) - 1
        self.recentring = np.zeros_like(self.votes)
        if n_pairs:
            self.recentring[self.offset_row] = (
                -prior.recentring * basis.mean(axis=1) @ self.votes[: len(basis)]
            )
        self.sd = np.r_[soft_sd, prior.wide_sd * soft_sd, prior.silence_sd, prior.offset_sd, fixed_sd]
        self.voted = np.r_[classes, classes, -1, -1, pairs % k]  # -1 is no class in particular

    def term(self, table: Floats) -> RuleTerm:
        cells = pair_table(self.fixed_pairs, table[self.offset_row + 1 :], self._n_rules)
        return RuleTerm(self.standardised, table[: self.offset_row + 1], cells)


def _redundancy_weights(wide: Floats, classes: np.ndarray) -> Floats:
    """Pairs that rise and fall together share one weight, whatever their thresholds. A copy has none."""
    alike = np.maximum(correlations(wide), 0) ** 2 * (classes[:, None] == classes)
    np.fill_diagonal(alike, 1)
    is_first = firsts(alike)
    return is_first / np.maximum(alike @ is_first, 1)
