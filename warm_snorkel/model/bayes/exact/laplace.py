"""The mode of a softmax model under a standard normal prior, and the Gaussian that approximates it there."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import LinearOperator, cg

from warm_snorkel.model.bayes.likelihood import Likelihood
from warm_snorkel.utils.arrays import Floats, Positions, softmax
from warm_snorkel.utils.hashing import systematic_sample

MAX_DIRECT = 400  # answers times classes; past it, steps use conjugate gradients
MAX_CURVATURE = 1_600  # answers times classes; past it, uncertainty is judged from some of the answers
MAX_STEPS = 40
TOLERANCE = 1e-2  # nats


@dataclass(frozen=True)
class Jacobian:
    """The derivative of (n, classes) logits by the coordinates, kept in factors.

    The `shared` coordinates come first. The others are the cells of a table of weights on `basis`.
    """

    shared: Floats  # (n, classes, coordinates)
    basis: Floats  # (n, width)
    scale: Floats  # (width, classes): the weights' prior deviations

    def take(self, rows: Positions) -> "Jacobian":
        return Jacobian(self.shared[rows], self.basis[rows], self.scale)

    def forward(self, x: Floats) -> Floats:
        """(coordinates, m) changes to (n, classes, m) changes of the logits."""
        n, k, start = self.shared.shape
        table = x[start:].reshape(*self.scale.shape, -1) * self.scale[:, :, None]
        change = (self.shared.reshape(n * k, start) @ x[:start]).reshape(n, k, -1)
        return change + (self.basis @ table.reshape(len(table), -1)).reshape(change.shape)

    def backward(self, residuals: Floats) -> Floats:
        """The transpose of `forward`."""
        n, k, m = residuals.shape
        table = (self.basis.T @ residuals.reshape(n, k * m)).reshape(-1, k, m) * self.scale[:, :, None]
        shared = self.shared.reshape(n * k, -1).T @ residuals.reshape(n * k, m)
        return np.concatenate([shared, table.reshape(-1, m)])

    def of_contrasts(self, contrasts: Floats, dtype: type = np.float64) -> "ContrastJacobian":
        """The derivative of some weighted sums of each row's logits, given as (n, classes, contrasts)."""
        n, _, r = contrasts.shape
        contrasts = contrasts.transpose(0, 2, 1).astype(dtype)
        # A rule's weights vary alike on all classes but its own, so only that one needs a column.
        common = self.scale.min(axis=1)
        extra = np.sqrt(self.scale**2 - common[:, None] ** 2)
        rules, classes = np.nonzero(extra)
        own = (self.basis[:, rules] * extra[rules, classes]).astype(dtype, copy=False)
        flat = [contrasts @ self.shared.astype(dtype, copy=False), contrasts[:, :, classes] * own[:, None]]
        return ContrastJacobian(
            np.concatenate(flat, axis=2).reshape(n * r, -1), contrasts, (self.basis * common).astype(dtype)
        )


@dataclass(frozen=True)
class ContrastJacobian:
    """What treats all classes alike stays in factors."""

    flat: Floats  # (n * contrasts, coordinates)
    contrasts: Floats  # (n, contrasts, classes)
    basis: Floats  # (n, width)

    def covariance(self, other: "ContrastJacobian") -> Floats:
        """Under the prior."""
        covariance, k = self.flat @ other.flat.T, self.contrasts.shape[2]
        classes = self.contrasts.reshape(-1, k) @ other.contrasts.reshape(-1, k).T
        classes = classes.reshape(*self.contrasts.shape[:2], *other.contrasts.shape[:2])
        classes *= (self.basis @ other.basis.T)[:, None, :, None]
        return covariance + classes.reshape(covariance.shape)

    def variance(self) -> Floats:
        common = (self.basis**2).sum(axis=1)[:, None] * (self.contrasts**2).sum(axis=2)
        return np.einsum("ij,ij->i", self.flat, self.flat) + common.ravel()


def _curvature_roots(p: Floats, meant: Floats) -> Floats:
    """(n, classes, classes - 1): Cholesky's factor of diag(p) - p p^T, in closed form."""
    k = p.shape[1]
    tail = np.cumsum(p[:, ::-1], axis=1)[:, ::-1] + 1e-300
    diagonal = np.sqrt(p[:, :-1] * tail[:, 1:] / tail[:, :-1])
    roots = -np.tri(k, k - 1, -1) * p[:, :, None] * (diagonal / tail[:, 1:])[:, None, :]
    roots[:, np.arange(k - 1), np.arange(k - 1)] = diagonal
    return roots * np.sqrt(meant)[:, None, None]


class LaplacePosterior:
    """A Gaussian around `mode`, whose precision is I + J^T R R^T J for the jacobian J and the roots R."""

    def __init__(
        self, mode: Floats, log_joint: float, logits: Floats, jacobian: Jacobian, meant: Floats
    ) -> None:
        self.mode, self.log_joint, self.logits = mode, log_joint, logits
        self.rows = systematic_sample(len(logits), MAX_CURVATURE // logits.shape[1])
        self.jacobian = jacobian if len(self.rows) == len(logits) else jacobian.take(self.rows)
        self._meant = meant

    @cached_property
    def roots(self) -> Floats:
        return _curvature_roots(softmax(self.logits[self.rows]), self._meant[self.rows])

    @cached_property
    def _seen(self) -> ContrastJacobian:
        return self.jacobian.of_contrasts(self.roots)

    @cached_property
    def factor(self) -> Floats:
        inner = self._seen.covariance(self._seen)
        inner.flat[:: len(inner) + 1] += 1
        return linalg.cholesky(inner, lower=True, check_finite=False)

    @property
    def log_evidence(self) -> float:
        return self.log_joint - float(np.log(np.diag(self.factor)).sum()) * len(self.logits) / len(self.rows)

    def shrink(self, x: Floats, noise: Floats | float = 0.0) -> Floats:
        """Multiply (coordinates, m) columns by the covariance. With unit `noise`, prior draws become ours."""
        seen = (self.roots.transpose(0, 2, 1) @ self.jacobian.forward(x)).reshape(-1, x.shape[1]) + noise
        solved = linalg.cho_solve((self.factor, True), seen, check_finite=False)
        return x - self.jacobian.backward(self.roots @ solved.reshape(len(self.roots), -1, x.shape[1]))

    def deviations(self, count: int, random: np.random.Generator) -> Floats:
        """(coordinates, count) draws less the mode."""
        noise = random.standard_normal((len(self.factor), count))
        return self.shrink(random.standard_normal((len(self.mode), count)), noise)

    def explained(self, contrasts: ContrastJacobian) -> Floats:
        """E such that the covariance of two contrasts is their prior covariance less E^T E'."""
        across = self._seen.covariance(contrasts)
        return linalg.solve_triangular(self.factor, across, lower=True, check_finite=False).astype(
            contrasts.flat.dtype
        )


def find_mode(
    model: Callable[[Floats], tuple[Floats, Callable[[], Jacobian]]], likelihood: Likelihood, start: Floats
) -> LaplacePosterior:
    """Climb by Gauss-Newton steps, halved until they gain."""

    def visit(x: Floats) -> tuple[Floats, float, Floats, Callable[[], Jacobian]]:
        logits, jacobian = model(x)
        return x, float(likelihood.log(softmax(logits)).sum() - x @ x / 2), logits, jacobian

    x, height, logits, jacobian_here = visit(start)
    for _ in range(MAX_STEPS):
        residuals, meant = likelihood.gradient(p := softmax(logits))
        jacobian = jacobian_here()
        posterior = LaplacePosterior(x, height, logits, jacobian, meant)
        gradient = jacobian.backward(residuals[:, :, None]) - x[:, None]
        step = (
            posterior.shrink(gradient) if logits.size <= MAX_DIRECT else _solve(jacobian, p, meant, gradient)
        )
        if (promise := float(gradient[:, 0] @ step[:, 0])) < TOLERANCE:
            break
        for length in 0.5 ** np.arange(8):
            if (tried := visit(x + length * step[:, 0]))[1] > height + 0.1 * length * promise:
                x, height, logits, jacobian_here = tried
                break
        else:
            break
        if height - posterior.log_joint < TOLERANCE / 3:  # at a corner of a min or max, steps only crawl
            break
    return posterior


def _solve(jacobian: Jacobian, p: Floats, meant: Floats, gradient: Floats) -> Floats:
    def times_precision(x: Floats) -> Floats:
        change = jacobian.forward(x[:, None])[:, :, 0]
        curved = meant[:, None] * p * (change - np.einsum("nk,nk->n", p, change)[:, None])
        return x + jacobian.backward(curved[:, :, None])[:, 0]

    precision = LinearOperator((len(gradient),) * 2, times_precision, dtype=float)
    return cg(precision, gradient[:, 0], rtol=0.02, maxiter=60)[0][:, None]
