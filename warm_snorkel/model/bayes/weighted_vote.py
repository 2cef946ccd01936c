"""The default method before any answer: a weighted vote of the rules as the user wrote them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from warm_snorkel.model.active.interfaces import Estimate, Learner, Predictor
from warm_snorkel.model.bayes.moments import Agreement
from warm_snorkel.model.data.encoding import Rows
from warm_snorkel.model.data.soft_rules import WIDTH
from warm_snorkel.utils.arrays import Floats, by_class, chunks, one_hot, sigmoid, softmax
from warm_snorkel.utils.serialization import saved_as

CONSENSUS_LEAD = 0.5  # the least log-odds by which a class that the rules agree on leads


@saved_as("WeightedVote")
@dataclass(frozen=True)
class WeightedVote(Predictor):
    prior: Floats  # (classes,)
    prior_is_stated: bool
    weight: Floats  # (rules, classes)
    heads: Floats  # (rules, classes): 1 for a part, shared between its copies
    tilt: Floats  # (classes,)

    @classmethod
    def of(cls, agreement: Agreement, prior_is_stated: bool) -> "WeightedVote":
        heads = (agreement.rate > 0) / agreement.copies
        return cls(agreement.prior, prior_is_stated, agreement.weight, heads, agreement.tilt)

    @property
    def takes_matrix(self) -> bool:
        return True

    def probabilities(self, rows: Rows) -> Floats:
        return softmax(self.logits(rows))

    def logits(self, rows: Rows) -> Floats:
        k = len(self.prior)
        table = np.hstack([by_class(self.weight), by_class(self.heads)])
        sums = np.empty((2 * k, len(rows)))
        for chunk in chunks(*rows.votes.shape):
            sums[:, chunk] = (one_hot(rows.votes[chunk], k) @ table).T
        logits, tally = sums[:k], sums[k:]
        logits += np.log(self.prior)[:, None]
        for (rule, voted), doubt in zip(*self._doubts(rows), strict=True):
            logits[voted] -= self.weight[rule, voted] * doubt
        if not self.prior_is_stated:
            classes_voted = np.count_nonzero(tally, axis=0)
            logits += self.tilt[:, None] * ((tally > 0) & (classes_voted > 1))
            agreed = (tally > 1.999) & (classes_voted == 1)
            np.maximum(logits, np.log(self.prior)[:, None] + CONSENSUS_LEAD, out=logits, where=agreed)
        return logits.T

    def shares(self, row: Rows) -> Floats:
        """What each rule adds to each class's logit on one row, as (rules, classes)."""
        shares = self.weight * (row.votes[0][:, None] == np.arange(len(self.prior)))
        for (rule, voted), doubt in zip(*self._doubts(row), strict=True):
            shares[rule, voted] *= 1 - doubt[0]
        return shares

    def _doubts(self, rows: Rows) -> tuple[np.ndarray, Floats]:
        """A `label=` rule's vote counts by its score. Gives those parts, and what each vote lacks of 1."""
        scored = rows.encoder.scored
        if not len(scored):
            return scored, np.empty(0)
        parts = rows.encoder.soft_parts[scored]
        margins = rows.soft.as_scores().margins(rows.encoder.scales.start)[scored]
        return parts, sigmoid(-margins / WIDTH) * (rows.votes[:, parts[:, 0]] >= 0).T


class Unanswered(Estimate):
    def __init__(self, learner: Learner, agreement: Agreement) -> None:
        super().__init__(learner, WeightedVote.of(agreement, learner.options.prior_is_stated))
        self._agreement = agreement

    @cached_property
    def joint_probs(self) -> Floats:
        return self._agreement.joint_probs()

    @cached_property
    def class_balance(self) -> Floats:
        return self._agreement.prior
