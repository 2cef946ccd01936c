"""The Gaussian process after some answers."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg

from warm_snorkel.model.bayes.likelihood import Likelihood
from warm_snorkel.model.bayes.logits import LogitTerm
from warm_snorkel.model.bayes.process.kernels import RadialFunction
from warm_snorkel.model.bayes.process.many_answers import find_weights
from warm_snorkel.model.bayes.process.prior import Inputs, ProcessPrior
from warm_snorkel.model.bayes.process.propagation import moderation, propagate
from warm_snorkel.model.data.answers import AnswerArrays
from warm_snorkel.utils.arrays import Floats, softmax
from warm_snorkel.utils.hashing import systematic_sample

MAX_PROPAGATED = 400  # answers; with more, a subset gives the kernel and the uncertainty
SUBSET, MAX_CENTRES = 200, 400
GRID = 0.25  # in deviations. The centres are saved, so they are rounded, and are not the answered rows.
FOURIER_FEATURES = 192
LOG_FACTORS, LOG_FACTOR_SD = np.linspace(-1, 1, 7), 0.4  # on the inverse temperature


class ProcessPosterior:
    def __init__(self, prior: ProcessPrior, inputs: Inputs, answers: AnswerArrays) -> None:
        self.prior, n = prior, len(answers)
        self._centres = prior.centres((inputs.points, answers.classes))
        if self._centres is not None:  # an answer must not vouch for the centre that it has moved
            inputs = replace(inputs, means=np.concatenate([inputs.means, self._centres.left_out[None]]))
        self._likelihood = likelihood = Likelihood.of(answers, prior.tuned.hints.slip_rate)
        self.subset = systematic_sample(n, n if n <= MAX_PROPAGATED else SUBSET)
        self.is_whole = len(self.subset) == n
        self._seen = seen = inputs if self.is_whole else inputs.take(self.subset)
        self.sites = sites = propagate(prior, seen, likelihood.take(self.subset))
        # The other answers leave less doubt than the subset alone does.
        self._shrinkage = np.float32(np.sqrt(len(self.subset) / n) if n else 1)
        step = (GRID * prior.spreads + 1e-9).astype(np.float32)
        centres = np.round(inputs.points[systematic_sample(n, MAX_CENTRES)] / step) * step
        self._has_radial = bool(centres.size)
        if self.is_whole:
            self._weights = sites.variances[:, None] * seen.transposed_times(sites.dual_weights)
            on_centres, self.log_evidence = self._projected(centres), sites.log_evidence
            self.left_out = sites.left_out  # the answered rows' logits, each given the other answers
        else:
            centres = centres if self._has_radial else centres[:0]
            # Of very many answers, one changes little.
            self._weights, on_centres, self.left_out, self.log_evidence = find_weights(
                inputs, self._mean(inputs), likelihood, sites, centres
            )
        self._radial = (
            RadialFunction(sites.radial, centres, on_centres.astype(np.float32)) if self._has_radial else None
        )

    def _projected(self, centres: Floats) -> Floats:
        """The weights on `centres` that come closest to the dual weights on the answered rows."""
        if not self._has_radial:
            return np.empty(0)
        n, kernel = len(centres), self.sites.radial
        both = kernel(centres, np.vstack([centres, self._seen.points])).astype(float)
        own = both[:, :n] + 1e-4 * kernel.variances.sum() * np.eye(n)
        return linalg.lapack.dposv(own, both[:, n:] @ self.sites.dual_weights)[1]

    def _mean(self, inputs: Inputs) -> Floats:
        gains = self.sites.gains.astype(np.float32)
        mean = np.tensordot(gains[: len(inputs.means)], inputs.means, 1)
        mean += self.prior.offsets.astype(np.float32)
        if self._centres is not None and len(inputs.means) < len(gains):
            mean += gains[-1] * self._centres.logits(inputs.points)
        return mean

    @cached_property
    def terms(self) -> tuple[LogitTerm, LogitTerm]:
        return self.prior.terms(self.sites.gains, self._weights, self._radial, self._centres)

    def logits(self, inputs: Inputs) -> Floats:
        """What `terms` give, for rows whose inputs are at hand."""
        logits = self._mean(inputs) + inputs.times(self._weights)
        return logits if self._radial is None else logits + self._radial(inputs.points)

    @cached_property
    def moderation(self) -> float:
        """The factor on the logits that their posterior variance calls for, on average."""
        variance = self.gaps(self.prior.typical, np.ones((1, 1), np.float32)).variance
        return float(moderation(variance, self.prior.tuned.moderation).mean())

    @cached_property
    def sharpness(self) -> float:
        """The inverse temperature: `moderation`, moved towards what best foretells the left-out answers."""
        if not self.is_whole:
            return 1.0
        tuned, k = self.prior.tuned, len(self.prior.offsets)
        tried = (softmax(self.sites.left_out * factor) for factor in self.moderation * np.exp(LOG_FACTORS))
        fit = np.array([self._likelihood.log(each).sum() for each in tried])
        of_answers = np.exp(softmax((fit - (LOG_FACTORS / LOG_FACTOR_SD) ** 2 / 2)[None])[0] @ LOG_FACTORS)
        scale = tuned.text_sharpness if self.prior.reads_text else tuned.sharpness
        # Flattening pulls towards even odds, which is the more wrong, the more one class dominates.
        shares = np.bincount(self.logits(self.prior.typical).argmax(axis=1)) / len(self.prior.typical)
        scale *= np.exp(tuned.imbalance_gain * (shares.max() * k - 1) / (k - 1))
        return float(scale * self.moderation * of_answers**tuned.left_out_share)

    def pulls(self, inputs: Inputs, contrasts: Floats) -> Floats:
        """(n, answers in `subset`): what each answer adds to each row's logits times its contrast."""
        own = self.sites.dual_weights / self.sites.inverse.diagonal()[:, None]
        return self._shrinkage * self.gaps(inputs, contrasts).solved * (contrasts @ own.T)

    def kernel(self, a: Inputs, b: Inputs) -> Floats:
        linear = a.linear_kernel(b, self.sites.variances)
        return linear + self.sites.radial(a.points, b.points) if a.points.shape[1] else linear

    def gaps(self, inputs: Inputs, contrasts: Floats) -> "ProcessGaps":
        """The posterior of each row's logits times its (n, classes) contrast."""
        across = self.kernel(inputs, self._seen)
        return ProcessGaps(self, inputs, contrasts, across, across @ self.sites.inverse.astype(np.float32))

    def deviations(self, inputs: Inputs, count: int, seed: int) -> Floats:
        """(n, classes, count) draws less the mean: prior draws, corrected by Matheron's rule."""
        random, sites, k = np.random.default_rng(seed), self.sites, len(self.prior.offsets)
        linear = np.sqrt(sites.variances)[:, None] * random.standard_normal(
            (len(sites.variances), k * count), np.float32
        )
        n_waves = FOURIER_FEATURES if inputs.points.shape[1] else 0
        frequencies, phases = (
            sites.radial.draw(n_waves, random) if n_waves else (np.empty((0, 0)), np.empty(0))
        )
        heights = random.standard_normal((n_waves, k * count), np.float32)
        heights *= np.sqrt(2 * sites.radial.variances.sum() / FOURIER_FEATURES)

        def from_prior(rows: Inputs) -> Floats:
            return rows.times(linear) + np.cos(rows.points @ frequencies + phases, dtype=np.float32) @ heights

        noise = np.sqrt(sites.site_variances)[:, None] * random.standard_normal((len(self._seen), k * count))
        correction = (sites.inverse @ (from_prior(self._seen) + noise)).astype(np.float32)
        draws = from_prior(inputs) - self.kernel(inputs, self._seen) @ correction
        return np.sqrt(self._shrinkage) * draws.reshape(len(inputs), k, count)


@dataclass(frozen=True)
class ProcessGaps:
    posterior: ProcessPosterior
    inputs: Inputs
    contrasts: Floats
    across: Floats  # (n, answers): the prior covariance with the answered rows
    solved: Floats  # the same, times the sites' inverse

    @cached_property
    def variance(self) -> Floats:
        sites = self.posterior.sites
        own = self.inputs.squared_norms(sites.variances) + sites.radial.variances.sum()
        own = np.maximum(own - np.einsum("ij,ij->i", self.across, self.solved), 1e-4)
        return self.posterior._shrinkage * own * (self.contrasts**2).sum(axis=1)

    def covariance(self, other: "ProcessGaps") -> Floats:
        covariance = self.posterior.kernel(self.inputs, other.inputs)
        covariance -= self.solved @ other.across.T
        covariance *= (self.posterior._shrinkage * self.contrasts) @ other.contrasts.T
        return covariance
