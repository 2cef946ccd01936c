"""Volunteered answers may have been chosen for their class, or because their labels were wrong.

An answer's *kind* is its class, and whether the label shown for its row was right. A fair sample, be it
random or an active learner's, holds all kinds. One that lacks some would misstate the class balance or turn
the labels round. So it is completed with the rows that the expert must have passed over, as in EM for a
truncated sample.
"""

import numpy as np
import pandas as pd
from scipy.special import betaln, gammaln

from warm_snorkel.model.active.decisions import decide
from warm_snorkel.model.active.interfaces import Estimate
from warm_snorkel.model.data.answers import AnswerArrays
from warm_snorkel.utils.arrays import Floats, Mask, Positions, correlations

FAIR_ERROR = 0.45  # the share of a fair sample's labels that are wrong, typically
RANDOM_STRENGTH, QUERY_STRENGTH = 3, 16  # in answers: how closely such samples keep to their typical shares
STRICT = 0.7  # the share of experts who keep to their choice of kinds
STRAY_SHARE, STRAY_STRENGTH = 0.3, 8  # how often the others stray from it, relative to a fair sample
CHOICE_ODDS = 0.3
TILTS = np.array([3, 10, 30, 100])  # Dirichlet strengths, for rows that are not spread as the pool's are
USUAL_CORRELATION, SUSPICION = 0.7, 8  # of the logits before and after; log-odds for each unit less
MIN_MOVED = 0.1  # of every label's rows, when they are turned round
TELLING_ANSWERS = 60  # in which a tilt would show
MOSTLY, PLAINLY = 0.6, -2.5  # a share of right labels, and the log-odds of a choice
MIN_COMPLETED, MAX_GROWTH = 200, 4  # a sample may be completed to so many rows, or so many times its size


class Selection:
    """How the volunteered `answers` look beside the labels that an estimate has `shown`."""

    def __init__(self, shown: Estimate, answers: AnswerArrays) -> None:
        k, self._shown = shown.learner.cardinality, shown
        self._answered = shown.learner.pool.take(answers.positions)
        self._labels, _, gaps = decide(shown.reference_probabilities, shown.decision_costs)
        answered = shown.predictor.probabilities(self._answered)
        labels, _, own_gaps = decide(answered, shown.decision_costs)
        self._counts = np.bincount(k * (labels == answers.classes) + answers.classes, minlength=2 * k)
        self._share_right = float(np.mean(labels == answers.classes))
        thirds = np.quantile(gaps, [1 / 3, 2 / 3]) + 1e-4
        self._unlike_pool = _log_odds_of_tilt(
            np.bincount(3 * labels + np.searchsorted(thirds, own_gaps), minlength=3 * k),
            np.bincount(3 * self._labels + np.searchsorted(thirds, gaps), minlength=3 * k),
        )
        self._looks_random = self._unlike_pool < len(answers) / TELLING_ANSWERS - 0.75
        self.log_odds = self._log_odds_of_choice(self._counts.reshape(2, k))  # wrong, then right

    def _log_odds_of_choice(self, counts: Positions) -> float:
        """That the expert picks the answers' j commonest classes, the wrong labels, or both; at its best."""
        k, total = counts.shape[1], counts.sum()
        shares = (np.bincount(self._labels, minlength=k) / len(self._labels) + 1 / k) / 2
        # Where the model knows that most labels are wrong, any sample is mostly of wrong ones.
        error = max(FAIR_ERROR, 1 - self._shown.reference_probabilities.max(axis=1).mean())
        fair = np.array([error * (1 - shares) / (k - 1), (1 - error) * shares])
        rarest = np.argsort(counts.sum(axis=0), kind="stable")

        def left_out(kinds: Floats) -> Floats:
            """By each choice: of all classes but the 1, 2, ... rarest; without, then with, wrong labels."""
            return np.r_[kinds.sum(axis=0)[rarest[:-1]].cumsum(), kinds[1, rarest].cumsum()]

        strays, share, sizes = left_out(counts), left_out(fair), np.r_[1:k, 1 : k + 1]
        if_chosen = np.logaddexp(
            np.where(strays == 0, np.log(STRICT), -np.inf),
            np.log(1 - STRICT) + _log_beta_binomial(strays, total, STRAY_SHARE * share, STRAY_STRENGTH),
        )
        if_fair = np.logaddexp(
            _log_beta_binomial(strays, total, share, QUERY_STRENGTH),
            _log_beta_binomial(strays, total, share, RANDOM_STRENGTH) - self._unlike_pool,
        )
        log_ways = gammaln(k + 1) - gammaln(sizes + 1) - gammaln(k - sizes + 1)
        if self._looks_random:  # picking by both class and label would show
            log_ways[k - 1 : -1] += np.log(2)
        return float((if_chosen - if_fair - log_ways).max() + np.log(2 * CHOICE_ODDS))

    def is_plainly_fair(self, is_foretold: Mask) -> bool:
        """Whether they cannot correct later labels either, given which are foretold by the rest."""
        return self.log_odds < PLAINLY and min(self._share_right, is_foretold.mean()) >= MOSTLY

    def is_turned_round(self, taught: Estimate) -> bool:
        """The more that answers overturn, the less evidence of a choice it takes, unless they look random."""
        if self._looks_random or not np.ptp(self._labels):
            return False
        is_moved = decide(taught.reference_probabilities, taught.decision_costs).best != self._labels
        if pd.Series(is_moved).groupby(self._labels).mean().min() < MIN_MOVED:
            return False  # a boundary has only shifted
        logits = np.log([self._shown.reference_probabilities + 1e-3, taught.reference_probabilities + 1e-3])
        logits -= logits.mean(axis=2, keepdims=True)
        correlation = max(correlations(of_class)[0, 1] for of_class in logits.transpose(2, 0, 1))
        return bool(self.log_odds + SUSPICION * (USUAL_CORRELATION - correlation) > 0)

    def completed(self, answers: AnswerArrays, probabilities: Floats) -> AnswerArrays:
        """The `answers`, then rows of the reference sample that bring each kind up to its share."""
        (n, k), total = probabilities.shape, self._counts.sum()
        # Sharpened, for to overrate the errors is to impute too few of the right labels that hold them back.
        probabilities = probabilities**2 / (probabilities**2).sum(axis=1, keepdims=True)
        kinds = np.arange(k) + k * (self._labels[:, None] == np.arange(k))
        shares = np.bincount(kinds.ravel(), probabilities.ravel(), 2 * k) / n + 1e-9
        looked_at = min((self._counts**2 / shares).sum() / total, max(MIN_COMPLETED, MAX_GROWTH * total))
        lacking = np.maximum(looked_at - self._counts / shares, 0) / n
        # No error is made up for a class that the expert picks.
        lacking[:k] *= self._counts[:k] + self._counts[k:] == 0
        # By content, so that it cannot matter which of several equal rows was answered.
        content = pd.Series(self._shown.learner.pool.reference.row_hashes.content)
        taken = pd.Series(self._answered.row_hashes.content).value_counts().reindex(content, fill_value=0)
        is_open = content.groupby(content).cumcount().to_numpy() >= taken.to_numpy()
        ends = np.cumsum((probabilities * lacking[kinds] * is_open[:, None]).T)
        classes, rows = np.divmod(np.unique(np.searchsorted(ends, np.arange(0.5, ends[-1]))), n)
        positions = self._shown.learner.pool.reference_positions
        noise = np.pad(answers.noise, (0, len(rows)))
        return AnswerArrays(np.r_[answers.positions, positions[rows]], np.r_[answers.classes, classes], noise)


def _log_beta_binomial(count: Floats, total: int, mean: Floats, strength: float) -> Floats:
    """Without the binomial coefficient, which cancels, and is 1 for a count of 0."""
    a, b = mean * strength, (1 - mean) * strength
    return betaln(count + a, total - count + b) - betaln(a, b)


def _log_odds_of_tilt(counts: Positions, in_pool: Positions) -> float:
    """That a sample's counts of some groups of rows are not those of a random sample of the pool."""
    shares = (in_pool + 0.5) / (in_pool + 0.5).sum()
    prior = np.outer(TILTS, shares)
    tilted = (gammaln(counts + prior) - gammaln(prior)).sum(axis=1) - gammaln(TILTS + counts.sum())
    return float(np.logaddexp.reduce(tilted + gammaln(TILTS)) - np.log(len(TILTS)) - counts @ np.log(shares))
