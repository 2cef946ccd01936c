"""A weighted vote of the rules as the user wrote them, in which the features settle what it leaves open."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from warm_snorkel.model.active.interfaces import Predictor
from warm_snorkel.model.bayes.logits import LogitTerm
from warm_snorkel.model.bayes.vote.moments import Agreement
from warm_snorkel.model.data.encoding import Rows
from warm_snorkel.model.data.soft.rules import WIDTH
from warm_snorkel.utils.arrays import Floats, chunks, class_sums, one_hot, sigmoid, softmax
from warm_snorkel.utils.serialization import saved_as

CONSENSUS_LEAD = 0.5  # the least log-odds by which a class that the rules agree on leads
MAX_EROSION = 0.8  # the share of a standing vote's lead that the features may take


@saved_as("WeightedVote", duplicate_weight="heads", conflict_prior="tilt")
@dataclass(frozen=True)
class WeightedVote(Predictor):
    prior: Floats  # (classes,)
    prior_is_stated: bool
    weight: Floats  # (rules, classes)
    duplicate_weight: Floats  # (rules, classes): 1, shared between copies
    conflict_prior: Floats  # (classes,)
    features: LogitTerm | None = None
    min_standing: int = 1  # how many agreeing votes, with no dissent, the features cannot overturn

    @classmethod
    def of(cls, agreement: Agreement, prior_is_stated: bool) -> Self:
        prior, rate = agreement.prior, agreement.rate
        # A one-sided rule that fires about as seldom as its class occurs outweighs the prior by itself.
        is_precise = (np.count_nonzero(rate, axis=1) == 1) & (agreement.precision > 0.5)
        is_precise = is_precise[:, None] & (rate > 0) & (rate < 2 * prior) & (prior < prior.max())
        least = (np.log(prior.max() / prior) + CONSENSUS_LEAD) / agreement.copies
        weight = np.where(
            is_precise & (agreement.weight > 0), np.maximum(agreement.weight, least), agreement.weight
        )
        conflict_prior = agreement.conflict_prior * (np.ptp(prior) == 0)
        return cls(prior, prior_is_stated, weight, (rate > 0) / agreement.copies, conflict_prior)

    @property
    def takes_matrix(self) -> bool:
        return True

    @property
    def uses_features(self) -> bool:
        return self.features is not None

    def probabilities(self, rows: Rows) -> Floats:
        return softmax(self.logits(rows))

    def logits(self, rows: Rows) -> Floats:
        return sum(self._votes_and_features(rows)).T  # type: ignore[union-attr]

    def shares(self, row: Rows) -> Floats:
        shares = self.weight * (row.votes[0][:, None] == np.arange(len(self.prior)))
        for (rule, voted), doubt in zip(*self._doubts(row), strict=True):
            shares[rule, voted] *= 1 - doubt[0]
        return np.vstack([shares, self._votes_and_features(row)[1][:, 0]])

    def _votes_and_features(self, rows: Rows) -> tuple[Floats, Floats]:
        """The two parts of the logits, each (classes, n)."""
        k = len(self.prior)
        logits, tally = np.empty((2, k, len(rows)))
        for chunk in chunks(*rows.votes.shape):
            fired = one_hot(rows.votes[chunk], k)
            logits[:, chunk] = class_sums(fired, self.weight).T
            tally[:, chunk] = class_sums(fired, self.duplicate_weight).T
        logits += np.log(self.prior)[:, None]
        for (rule, voted), doubt in zip(*self._doubts(rows), strict=True):
            logits[voted] -= self.weight[rule, voted] * doubt
        classes_voted = np.count_nonzero(tally, axis=0)
        if not self.prior_is_stated:
            logits += self.conflict_prior[:, None] * ((tally > 0) & (classes_voted > 1))
            agreed = (tally > 1.999) & (classes_voted == 1)
            np.maximum(logits, np.log(self.prior.max()) + CONSENSUS_LEAD, out=logits, where=agreed)
        if self.features is None or not rows.features.width:  # a vote matrix has none
            return logits, np.zeros((k, 1))
        features, every = self.features.logits(rows).T, np.arange(len(rows))
        stands = (classes_voted == 1) & (tally.max(axis=0) > self.min_standing - 0.001)
        best = logits.argmax(axis=0)
        lead, against = logits[best, every] - logits, features - features[best, every]
        erosion = (against / np.maximum(lead, 1e-9)).max(axis=0)
        return logits, features * np.where(stands, MAX_EROSION / np.maximum(erosion, MAX_EROSION), 1)

    def _doubts(self, rows: Rows) -> tuple[np.ndarray, Floats]:
        """A `label=` rule's vote counts by its score. Gives those pairs, and what each vote lacks of 1."""
        scored = rows.encoder.scored
        if not len(scored):
            return scored, np.empty(0)
        pairs = rows.encoder.soft_pairs[scored]
        margins = rows.soft.as_scores().margins(rows.encoder.scales.start)[scored]
        return pairs, sigmoid(-margins / WIDTH) * (rows.votes[:, pairs[:, 0]] >= 0).T
