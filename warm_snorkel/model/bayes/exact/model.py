"""The exact model after some answers."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from warm_snorkel.model.bayes.exact.grid_start import scan
from warm_snorkel.model.bayes.exact.jacobian import Design
from warm_snorkel.model.bayes.exact.laplace import ContrastJacobian, find_mode
from warm_snorkel.model.bayes.exact.prior import ExactPrior
from warm_snorkel.model.bayes.likelihood import Likelihood
from warm_snorkel.model.data.answers import AnswerArrays
from warm_snorkel.model.data.encoding import Rows
from warm_snorkel.model.data.joint_start import joint_start
from warm_snorkel.utils.arrays import Floats, chunks

BLUR = 5.0  # widens the sigmoids for a first search, in which thresholds feel answers from afar


class ExactPosterior:
    sharpness = moderation = 1.0  # unlike the process's, its logits need no factor

    def __init__(self, prior: ExactPrior, rows: Rows, answers: AnswerArrays) -> None:
        design, likelihood = Design(prior, rows), Likelihood.of(answers, prior.slip_rate)
        starts = [find_mode(partial(design.at, blur=BLUR), likelihood, np.zeros(prior.size)).mode]
        if (scanned := scan(prior, rows, likelihood)) is not None:
            starts.append(scanned)
        if (joint := joint_start(rows, answers.classes, prior.bounds)) is not None:
            starts.append(
                np.pad((joint - prior.parameter_mean) / prior.parameter_sd, (0, prior.size - len(joint)))
            )
        modes = (find_mode(design.at, likelihood, start) for start in starts)
        self._prior, self.laplace = prior, max(modes, key=lambda each: each.log_joint)
        self.term = prior.term(self.laplace.mode)

    def gaps(self, rows: Rows, contrasts: Floats) -> "ExactGaps":
        """The posterior of each row's logits times its (n, classes) contrast."""
        jacobian = Design(self._prior, rows).at(self.laplace.mode)[1]()
        own = jacobian.of_contrasts(contrasts[:, :, None], np.float32)
        return ExactGaps(own, self.laplace.explained(own))

    def parameter_draws(self, count: int, seed: int) -> Floats:
        """(count, parameters), standardised."""
        deviations = self.laplace.deviations(count, np.random.default_rng(seed))
        return np.array([self._prior.standardised(self.laplace.mode + each) for each in deviations.T])

    def logit_draws(self, rows: Rows, count: int, seed: int) -> Floats:
        """(n, classes, count). Linearised, as the posterior is: exact logits would stray from the answers."""
        deviations = self.laplace.deviations(count, np.random.default_rng(seed))
        logits = np.empty((len(rows), rows.encoder.cardinality, count), np.float32)
        for chunk in chunks(len(rows), len(self._prior.parameter_mean) * rows.encoder.cardinality):
            at_mode, jacobian = Design(self._prior, rows.take(chunk)).at(self.laplace.mode)
            logits[chunk] = at_mode[..., None] + jacobian().forward(deviations)
        return logits


@dataclass(frozen=True)
class ExactGaps:
    jacobian: ContrastJacobian
    explained: Floats

    @property
    def variance(self) -> Floats:
        return np.maximum(self.jacobian.variance() - (self.explained**2).sum(axis=0), 1e-12)

    def covariance(self, other: "ExactGaps") -> Floats:
        return self.jacobian.covariance(other.jacobian) - self.explained.T @ other.explained
