"""The posterior's mode for more answers than expectation propagation can take, in time linear in them."""

from functools import partial
from typing import Any

import numpy as np
from scipy import linalg, optimize

from warm_snorkel.model.bayes.likelihood import Likelihood
from warm_snorkel.model.bayes.process.prior import Inputs
from warm_snorkel.model.bayes.process.propagation import Sites
from warm_snorkel.utils.arrays import Floats, chunks, softmax
from warm_snorkel.utils.hashing import systematic_sample

MAX_STEPS = 40
CURVATURE_ROWS = 1_000
TYPICAL_CURVATURE = 0.25
SHRINKAGE = 0.3  # of the kernel: a mode's logits are sharper than a posterior's, which its variance flattens


def find_weights(
    inputs: Inputs, base: Floats, likelihood: Likelihood, sites: Sites, centres: Floats
) -> tuple[Floats, Floats, Floats, float]:
    """The weights on the linear columns and on the radial kernel at `centres`; the logits; the log evidence.

    `base` is the prior's (n, classes) mean. The kernel is that of `sites`, fitted to some of the answers.
    """
    (n, k), width, m = base.shape, inputs.dense.shape[1], len(centres)
    design = np.empty((n, m + width), np.float32)
    design[:, m:] = inputs.dense
    for chunk in chunks(n, m):
        design[chunk, :m] = sites.radial(inputs.points[chunk], centres)
    penalty = np.diag(np.r_[np.full(m, 1e-3 * sites.radial.variances.sum()), 1 / sites.variances[:width]])
    penalty[:m, :m] += sites.radial(centres, centres)
    penalty /= SHRINKAGE
    # L-BFGS works in coordinates in which the curvature is about even.
    some = design[systematic_sample(n, CURVATURE_ROWS)]
    curvature = np.multiply(some.T @ some, TYPICAL_CURVATURE * n / len(some), dtype=float)
    curvature += penalty
    curvature.flat[:: len(curvature) + 1] *= 1 + 1e-5
    factor = linalg.cholesky(curvature.T, lower=True, overwrite_a=True, check_finite=False)
    solve = partial(linalg.lapack.dtrtrs, factor, lower=True)
    sparse_penalty = 1 / sites.variances[width:, None] / SHRINKAGE
    counts = 0 if inputs.sparse is None else inputs.sparse.power(2).sum(axis=0)[:, None]
    sparse_root = 1 / np.sqrt(TYPICAL_CURVATURE * counts + sparse_penalty)

    def weights(x: Floats) -> tuple[Floats, Floats]:
        x = x.reshape(-1, k)
        return solve(x[: m + width], trans=1)[0], sparse_root * x[m + width :]

    def logits(dense: Floats, rest: Floats) -> Floats:
        own = base + _times(design, dense.astype(np.float32))
        return own if inputs.sparse is None else own + inputs.sparse @ rest

    def loss_and_gradient(x: Floats) -> tuple[float, Floats]:
        dense, rest = weights(x)
        p = softmax(logits(dense, rest))
        slopes = likelihood.gradient(p)[0].astype(np.float32)
        pull, sparse_pull = _times(penalty, dense), sparse_penalty * rest
        loss = ((dense * pull).sum() + (rest * sparse_pull).sum()) / 2 - likelihood.log(p).sum()
        if inputs.sparse is not None:
            sparse_pull -= inputs.sparse.T @ slopes
        return loss, np.vstack([solve(pull - _times(design.T, slopes))[0], sparse_root * sparse_pull]).ravel()

    start = np.zeros((m + len(sites.variances)) * k)
    options: Any = {"maxiter": MAX_STEPS, "ftol": 3e-4, "maxcor": 5}
    found = optimize.minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options=options)
    dense, rest = weights(found.x)
    # Occam's factor, from how many numbers the subset's answers determine.
    determined = len(sites.inverse) - sites.inverse.diagonal() @ sites.site_variances
    complexity = determined * (1 + np.log(n / len(sites.inverse))) / 2
    return np.vstack([dense[m:], rest]), dense[:m], logits(dense, rest), float(-found.fun - complexity)


def _times(matrix: Floats, columns: Floats) -> Floats:
    """BLAS multiplies two columns twice as quickly one at a time."""
    return (
        matrix @ columns if columns.shape[1] > 2 else np.array([matrix @ each for each in columns.T.copy()]).T
    )
