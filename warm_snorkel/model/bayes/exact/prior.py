"""The exact model's prior, as a map from standard normal coordinates to parameters and weights.

The coordinates are: one for each parameter; two that scale the rules' votes and their mean; and one for each
cell of the table of weights, which has a column for each class.
"""

from dataclasses import replace

import numpy as np

from warm_snorkel.model.bayes.hyperparameters import Hyperparameters
from warm_snorkel.model.bayes.logits import RuleTerm
from warm_snorkel.model.bayes.rule_weights import RuleWeights
from warm_snorkel.model.bayes.vote.moments import Agreement
from warm_snorkel.model.data.encoding import Rows
from warm_snorkel.utils.arrays import Floats

FAR, PULL = 1.0, 0.23  # a threshold further out in a tail than this is pulled back, and trusted less
OTHER_CLASS_SD = 0.35  # of a rule's weight on the classes that it does not vote, relative
GAIN_SD = 0.5


class ExactPrior:
    def __init__(
        self, rows: Rows, bounds: tuple[Floats, Floats], agreement: Agreement, tuned: Hyperparameters
    ) -> None:
        start, k = rows.encoder.scales.start, rows.encoder.cardinality
        excess = np.maximum(abs(start) - FAR, 0)
        self.bounds, self.slip_rate = bounds, tuned.exact.slip_rate
        self.parameter_mean = np.clip(start - PULL * np.sign(start) * excess, *bounds)
        self.parameter_sd = tuned.threshold_sd + PULL * excess
        self.rules = rules = RuleWeights(rows, self.parameter_mean, agreement, tuned.exact, is_exact=True)
        self.mean = rules.votes + rules.recentring
        self.directions = np.stack([GAIN_SD * self.mean, rules.recentring], axis=2)
        self.mean[rules.offset_row] += np.log(agreement.prior)
        is_own = (rules.voted[:, None] == np.arange(k)) | (rules.voted[:, None] < 0)
        self.table_sd = rules.sd[:, None] * np.where(is_own, 1.0, OTHER_CLASS_SD * (k > 2))
        self.size = len(start) + self.directions.shape[2] + self.table_sd.size

    def unbounded(self, x: Floats) -> Floats:
        return self.parameter_mean + self.parameter_sd * x[: len(self.parameter_mean)]

    def standardised(self, x: Floats) -> Floats:
        return np.clip(self.unbounded(x), *self.bounds)

    def table(self, x: Floats) -> Floats:
        first = self.size - self.table_sd.size
        own = self.table_sd * x[first:].reshape(self.table_sd.shape)
        return own + self.mean + self.directions @ x[len(self.parameter_mean) : first]

    def term(self, x: Floats) -> RuleTerm:
        return replace(self.rules.term(self.table(x)), standardised=self.standardised(x))
