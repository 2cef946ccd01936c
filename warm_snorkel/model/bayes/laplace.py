"""The mode of a softmax model under a standard normal prior, and the Gaussian that approximates it there."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import LinearOperator, cg

from warm_snorkel.utils.arrays import Floats, Positions, softmax, systematic_sample

MAX_DIRECT = 400  # answers times classes; past it, steps use conjugate gradients
MAX_CURVATURE = 1_600  # answers times classes; past it, uncertainty is judged from some of the answers
MAX_STEPS = 40
TOLERANCE = 1e-2  # nats


@dataclass(frozen=True)
class Tangent:
    """The derivative of (n, classes) logits by the coordinates, kept in factors.

    Each block is an (n, width) matrix, dense or sparse, with the (width, classes) deviations of its
    coefficients; (width, 1) if they are the same for every class. The `shared` coordinates come first.
    """

    shared: Floats  # (n, classes, coordinates)
    blocks: tuple[tuple[Any, Floats], ...]

    @property
    def size(self) -> int:
        return self.shared.shape[2] + self.shared.shape[1] * sum(len(scale) for _, scale in self.blocks)

    def take(self, rows: Positions) -> "Tangent":
        return Tangent(self.shared[rows], tuple((matrix[rows], scale) for matrix, scale in self.blocks))

    def forward(self, x: Floats) -> Floats:
        """(coordinates, m) changes to (n, classes, m) changes of the logits."""
        n, k, start = self.shared.shape
        change = (self.shared.reshape(n * k, start) @ x[:start]).reshape(n, k, -1)
        for matrix, scale in self.blocks:
            own = x[start : (start := start + len(scale) * k)].reshape(len(scale), k, -1) * scale[:, :, None]
            change += (matrix @ own.reshape(len(scale), -1)).reshape(change.shape)
        return change

    def backward(self, residuals: Floats) -> Floats:
        """The transpose of `forward`."""
        n, k, m = residuals.shape
        pieces = [self.shared.reshape(n * k, -1).T @ residuals.reshape(n * k, m)]
        for matrix, scale in self.blocks:
            sums = (matrix.T @ residuals.reshape(n, k * m)).reshape(-1, k, m)
            pieces.append((sums * scale[:, :, None]).reshape(-1, m))
        return np.concatenate(pieces)

    def mixed(self, mix: Floats, dtype: type = np.float64) -> "Mixed":
        """The derivative of some mixtures of each row's logits, given as (n, classes, mixtures)."""
        n, _, r = mix.shape
        mix = mix.transpose(0, 2, 1).astype(dtype)
        flat, factors = [(mix @ self.shared.astype(dtype, copy=False)).reshape(n * r, -1)], []
        for matrix, scale in self.blocks:
            # A rule's weights vary alike on all classes but its own, so only that one needs a column.
            common = scale.min(axis=1)
            factors.append((matrix * common).astype(dtype))
            if scale.shape[1] > 1:
                extra = np.sqrt(scale**2 - common[:, None] ** 2)
                lines, classes = np.nonzero(extra)
                own = (matrix[:, lines] * extra[lines, classes]).astype(dtype, copy=False)
                flat.append((mix[:, :, classes] * own[:, None]).reshape(n * r, -1))
        return Mixed(np.hstack(flat), mix, tuple(factors))


@dataclass(frozen=True)
class Mixed:
    """The derivative of mixtures of logits. What treats all classes alike stays in factors."""

    flat: Floats  # (n * mixtures, coordinates)
    mix: Floats  # (n, mixtures, classes)
    factors: tuple[Any, ...]  # each (n, width)

    def covariance(self, other: "Mixed") -> Floats:
        """Under the prior."""
        covariance = self.flat @ other.flat.T
        if self.factors:
            products = [ours @ theirs.T for ours, theirs in zip(self.factors, other.factors, strict=True)]
            rows = reduce(
                np.add, (each if isinstance(each, np.ndarray) else each.toarray() for each in products)
            )
            k = self.mix.shape[2]
            classes = (self.mix.reshape(-1, k) @ other.mix.reshape(-1, k).T).reshape(
                *self.mix.shape[:2], *other.mix.shape[:2]
            )
            classes *= rows[:, None, :, None]
            covariance += classes.reshape(covariance.shape)
        return covariance

    def variance(self) -> Floats:
        rows = sum(((factor**2).sum(axis=1) for factor in self.factors), np.zeros(len(self.mix)))
        return (
            np.einsum("ij,ij->i", self.flat, self.flat) + (rows[:, None] * (self.mix**2).sum(axis=2)).ravel()
        )


@dataclass(frozen=True)
class Likelihood:
    """Answers that follow the softmax, except for a share of slips that are uniform over the classes."""

    classes: Positions
    slip_rate: float

    def of_answers(self, probabilities: Floats) -> Floats:
        own = probabilities[np.arange(len(self.classes)), self.classes]
        return (1 - self.slip_rate) * own + self.slip_rate / probabilities.shape[1]

    def expand(self, logits: Floats) -> tuple[Floats, Floats]:
        """The (n, classes) gradient by the logits, and (n, classes, classes - 1) roots of the curvature."""
        p = softmax(logits)
        n, k = p.shape
        meant = 1 - self.slip_rate / k / self.of_answers(p)  # the chance that the answer is no slip
        gradient = -p * meant[:, None]
        gradient[np.arange(n), self.classes] += meant
        # Cholesky's factor of diag(p) - p p^T, in closed form.
        tail = np.cumsum(p[:, ::-1], axis=1)[:, ::-1] + 1e-300
        diagonal = np.sqrt(p[:, :-1] * tail[:, 1:] / tail[:, :-1])
        roots = -np.tri(k, k - 1, -1) * p[:, :, None] * (diagonal / tail[:, 1:])[:, None, :]
        roots[:, np.arange(k - 1), np.arange(k - 1)] = diagonal
        return gradient, roots * np.sqrt(meant)[:, None, None]


class Posterior:
    """A Gaussian around `mode`, whose precision is I + J^T R R^T J for the tangent J and the roots R."""

    def __init__(
        self, mode: Floats, log_joint: float, logits: Floats, tangent: Tangent, roots: Floats
    ) -> None:
        self.mode, self.log_joint, self.logits = mode, log_joint, logits
        self.rows = systematic_sample(len(roots), MAX_CURVATURE // roots.shape[1])
        whole = len(self.rows) == len(roots)
        self.tangent, self.roots = (tangent, roots) if whole else (tangent.take(self.rows), roots[self.rows])

    @cached_property
    def _seen(self) -> Mixed:
        return self.tangent.mixed(self.roots)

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
        seen = (self.roots.transpose(0, 2, 1) @ self.tangent.forward(x)).reshape(-1, x.shape[1]) + noise
        solved = linalg.cho_solve((self.factor, True), seen, check_finite=False)
        return x - self.tangent.backward(self.roots @ solved.reshape(len(self.roots), -1, x.shape[1]))

    def deviations(self, count: int, random: np.random.Generator) -> Floats:
        """(coordinates, count) draws less the mode."""
        noise = random.standard_normal((len(self.factor), count))
        return self.shrink(random.standard_normal((len(self.mode), count)), noise)

    def explained(self, mixed: Mixed) -> Floats:
        """E such that the covariance of two mixtures is their prior covariance less E^T E'."""
        across = self._seen.covariance(mixed)
        return linalg.solve_triangular(self.factor, across, lower=True, check_finite=False).astype(
            mixed.flat.dtype
        )


def find_mode(
    model: Callable[[Floats], tuple[Floats, Callable[[], Tangent]]], likelihood: Likelihood, start: Floats
) -> Posterior:
    """Climb by Gauss-Newton steps, halved until they gain."""

    def visit(x: Floats) -> tuple[Floats, float, Floats, Callable[[], Tangent]]:
        logits, tangent = model(x)
        return x, float(np.log(likelihood.of_answers(softmax(logits))).sum() - x @ x / 2), logits, tangent

    x, height, logits, tangent_here = visit(start)
    for _ in range(MAX_STEPS):
        tangent, (residuals, roots) = tangent_here(), likelihood.expand(logits)
        posterior = Posterior(x, height, logits, tangent, roots)
        gradient = tangent.backward(residuals[:, :, None]) - x[:, None]
        step = posterior.shrink(gradient) if logits.size <= MAX_DIRECT else _solve(tangent, roots, gradient)
        if (promise := float(gradient[:, 0] @ step[:, 0])) < TOLERANCE:
            break
        for length in 0.5 ** np.arange(8):
            if (tried := visit(x + length * step[:, 0]))[1] > height + 0.1 * length * promise:
                x, height, logits, tangent_here = tried
                break
        else:
            break
        if height - posterior.log_joint < TOLERANCE / 3:  # at a corner of a min or max, steps only crawl
            break
    return posterior


def _solve(tangent: Tangent, roots: Floats, gradient: Floats) -> Floats:
    curvature = roots @ roots.transpose(0, 2, 1)

    def times_precision(x: Floats) -> Floats:
        return x + tangent.backward(curvature @ tangent.forward(x[:, None]))[:, 0]

    precision = LinearOperator((len(gradient),) * 2, times_precision, dtype=float)
    return cg(precision, gradient[:, 0], rtol=0.02, maxiter=60)[0][:, None]
