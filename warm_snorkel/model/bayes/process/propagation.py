"""Expectation propagation (Minka, 2001) for the softmax, with one site precision for each answer.

Between sweeps, the kernels' variances and the coordinates' relevance move towards a higher evidence. So the
radial kernel takes over from the linear ones, and columns drop out, only as far as the answers support it.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from warm_snorkel.model.bayes.likelihood import Likelihood
from warm_snorkel.model.bayes.process.kernels import RATES, RadialKernel, radial_kernels
from warm_snorkel.model.bayes.process.prior import Inputs, ProcessPrior
from warm_snorkel.utils.arrays import Floats, softmax

SWEEPS = 6
RELEVANCE_SWEEPS = (1, 2, 3)
DAMPING = 0.8


@dataclass(frozen=True)
class Sites:
    """The answers as Gaussian pseudo-observations, and the kernel that suits them."""

    variances: Floats  # of each column of the linear kernels
    radial: RadialKernel
    gains: Floats  # on the means
    dual_weights: Floats  # (n, classes)
    inverse: Floats  # of the kernel matrix plus the sites' variances
    site_variances: Floats
    left_out: Floats  # (n, classes): each answered row's logits, given the other answers
    log_evidence: float


def moderation(variance: Floats, rate: float) -> Floats:
    """The factor by which a variance of each logit flattens the probabilities (MacKay, 1992)."""
    return 1 / np.sqrt(1 + rate * variance)


def propagate(prior: ProcessPrior, inputs: Inputs, likelihood: Likelihood) -> Sites:
    tuned, (m, n, k) = prior.tuned, inputs.means.shape
    means, n_linear = inputs.means.astype(float), len(prior.variances)
    has_radial, relevance = inputs.points.shape[1] > 0, prior.radial.relevance
    start = np.r_[prior.variances, prior.radial.variances * has_radial]
    if not n:
        empty = np.empty((0, k))
        radial = RadialKernel(prior.radial.relevance, start[n_linear:])
        return Sites(
            prior.variances[prior.groups], radial, np.ones(m), empty, np.eye(0), np.empty(0), empty, 0.0
        )

    kernels = np.empty((len(start), n, n), np.float32)
    for group in range(n_linear):
        kernels[group] = inputs.linear_kernel(inputs, prior.groups == group)
    kernels[n_linear:] = radial_kernels(*[inputs.points * relevance] * 2)
    flat, variances = kernels.reshape(len(kernels), -1), start
    cavity_mean = base = means.sum(axis=0) + prior.offsets
    cavity_variance = variances @ flat[:, :: n + 1] / np.sqrt(1 + n / 10)
    precision, shift, excess = np.zeros(n), np.zeros((n, k)), np.zeros(m)
    for sweep in range(SWEEPS):
        new_precision, new_shift = _match_moments(cavity_mean, cavity_variance, likelihood, tuned.moderation)
        precision += (DAMPING if sweep else 1) * (new_precision - precision)
        shift += (DAMPING if sweep else 1) * (new_shift - shift)
        targets = shift / precision[:, None]
        inverse, log_determinant = _invert((variances.astype(np.float32) @ flat).astype(float), 1 / precision)
        # The gains are fitted by generalised least squares.
        solved = (inverse @ means).reshape(m, -1)
        normal, pull = solved @ means.reshape(m, -1).T, solved @ (targets - base).ravel()
        for _ in range(2):
            gain_precision = np.where(excess < 0, tuned.loss_sd, tuned.gain_sd) ** -2.0
            excess = np.linalg.solve(normal + np.diag(gain_precision), pull)
        residuals = targets - base - (excess @ means.reshape(m, -1)).reshape(n, k)
        dual, diagonal = inverse @ residuals, inverse.diagonal()
        cavity_mean = targets - dual / diagonal[:, None]
        cavity_variance = np.maximum(1 / diagonal - 1 / precision, 1e-6)
        if sweep == SWEEPS - 1:
            break
        # MacKay's fixed point, under an inverse-gamma prior.
        fit_by_pair, complexity_by_pair = (dual @ dual.T).astype(np.float32), inverse.astype(np.float32)
        fit, complexity = flat @ fit_by_pair.ravel(), flat @ complexity_by_pair.ravel()
        if has_radial and sweep in RELEVANCE_SWEEPS:
            slopes = ((variances[n_linear:] * RATES).astype(np.float32) @ flat[n_linear:]).reshape(n, n)
            relevance = _step_relevance(
                prior, inputs.points, relevance, slopes * fit_by_pair, slopes * complexity_by_pair
            )
            kernels[n_linear:] = radial_kernels(*[inputs.points * relevance] * 2)
        strength = tuned.variance_strength
        variances = (fit * variances**2 + strength * start) / (complexity * variances + strength)

    left_out = cavity_mean * moderation(cavity_variance, tuned.moderation)[:, None]
    # The determinants count once, not for each class: an answer tells mostly of one contrast.
    overlap = (dual * (residuals - dual / diagonal[:, None])).sum() + log_determinant + np.log(diagonal).sum()
    gain_cost = excess**2 @ gain_precision
    return Sites(
        variances[prior.groups],
        RadialKernel(relevance, variances[n_linear:]),
        1 + excess,
        dual,
        inverse,
        1 / precision,
        cavity_mean,
        float(likelihood.log(softmax(left_out)).sum() - (overlap + gain_cost) / 2),
    )


def _match_moments(
    mean: Floats, variance: Floats, likelihood: Likelihood, rate: float
) -> tuple[Floats, Floats]:
    """Each site's precision, and its precision times its mean, given the cavity."""
    factor = moderation(variance, rate)
    p = softmax(mean * factor[:, None])
    gradient, meant = likelihood.gradient(p)
    # A surprising answer has little curvature; the floor keeps its site from flying off.
    curvature = np.maximum((1 - (p * p).sum(axis=1)) * meant, 0.66 * gradient.max(axis=1))
    curvature = np.minimum(0.8 * factor**2 * curvature + 1e-4, 0.9 / variance)
    precision = curvature / (1 - variance * curvature)
    return precision, precision[:, None] * (mean + gradient * (factor / curvature)[:, None])


def _invert(flat_kernel: Floats, noise: Floats) -> tuple[Floats, float]:
    n = len(noise)
    flat_kernel[:: n + 1] *= 1 + 1e-5  # above the rounding of single precision
    flat_kernel[:: n + 1] += noise
    factor = lapack.dpotrf(flat_kernel.reshape(n, n).T, lower=True, overwrite_a=True)[0]
    log_determinant = 2 * float(np.log(factor.diagonal()).sum())
    root = lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
    return root.T @ root, log_determinant


def _step_relevance(
    prior: ProcessPrior, points: Floats, relevance: Floats, fit: Floats, complexity: Floats
) -> Floats:
    """A damped Newton step on each coordinate's log relevance, which keeps typical distances as they are."""
    scaled, strength = points * relevance, prior.tuned.relevance_strength

    def by_coordinate(pairs: Floats) -> Floats:
        return 2 * (pairs.sum(axis=1) @ scaled**2 - ((pairs @ scaled) * scaled).sum(axis=0))

    ratios, of_complexity = (relevance / prior.radial.relevance) ** 2, by_coordinate(complexity)
    slope = of_complexity - by_coordinate(fit)
    slope -= slope.sum() * prior.distance_shares * ratios + strength * np.log(ratios)
    ratios *= np.exp(0.6 * np.clip(slope / (0.7 * abs(of_complexity) + strength), -2, 2))
    return prior.radial.relevance * np.sqrt(
        ratios / max(prior.distance_shares @ ratios, 1e-9), dtype=np.float32
    )
