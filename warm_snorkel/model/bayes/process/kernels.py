"""The radial kernel, and the term of the logits that reads a row's coordinates and words."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from warm_snorkel.model.bayes.process.coordinates import Coordinates
from warm_snorkel.model.data.encoding import Rows
from warm_snorkel.utils.arrays import Floats, chunks
from warm_snorkel.utils.serialization import saved_as

RATES = np.array([1.0, 4.0, 16.0])  # exp(-rate * squared distance), where two typical rows are 1 apart
FLOOR = np.float32(1e-9)  # the fourth power of less would be a subnormal number, which is slow
PATH_STEPS = 32


def squared_distances(a: Floats, b: Floats) -> Floats:
    """By one product, in which two more columns add the squared lengths."""
    of_a, of_b = (np.einsum("ij,ij->i", each, each)[:, None] for each in (a, b))
    left = np.concatenate([a, of_a, np.ones_like(of_a)], axis=1)
    distances = left @ np.concatenate([-2 * b, np.ones_like(of_b), of_b], axis=1).T
    return np.abs(distances, out=distances)  # rounding can leave one just below 0


def radial_kernels(a: Floats, b: Floats) -> list[Floats]:
    """One for each of `RATES`, from a single exponential."""
    distances = squared_distances(a, b)
    kernels = [np.exp(np.negative(distances, out=distances), out=distances)]
    for _ in RATES[1:]:
        narrower = kernels[-1] + FLOOR
        narrower *= narrower
        kernels.append(np.multiply(narrower, narrower, out=narrower))
    return kernels


@saved_as("RadialKernel")
@dataclass(frozen=True)
class RadialKernel:
    relevance: Floats  # the factor on each coordinate
    variances: Floats  # one for each of `RATES`

    def __call__(self, a: Floats, b: Floats) -> Floats:
        kernels = radial_kernels(a * self.relevance, b * self.relevance)
        for kernel, variance in zip(kernels, self.variances.tolist(), strict=True):
            kernel *= variance
        return np.add(np.add(kernels[0], kernels[1], out=kernels[0]), kernels[2], out=kernels[0])

    def draw(self, count: int, random: np.random.Generator) -> tuple[Floats, Floats]:
        """The frequencies and phases of `count` random Fourier features (Rahimi and Recht, 2007)."""
        rates = random.choice(RATES, count, p=self.variances / self.variances.sum())
        frequencies = random.standard_normal((len(self.relevance), count)) * np.sqrt(2 * rates)
        return frequencies * self.relevance[:, None], random.uniform(0, 2 * np.pi, count)


@saved_as("RadialFunction")
@dataclass(frozen=True)
class RadialFunction:
    kernel: RadialKernel
    centres: Floats  # (centres, coordinates)
    weights: Floats  # (centres, classes)

    def __call__(self, points: Floats) -> Floats:
        values = np.empty((len(points), self.weights.shape[1]), np.float32)
        for chunk in chunks(len(points), 2 * len(self.centres)):
            values[chunk] = self.kernel(points[chunk], self.centres) @ self.weights
        return values

    def attributions(self, point: Floats) -> Floats:
        """(coordinates, classes): integrated gradients from the pool's middle (Sundararajan et al., 2017)."""
        relevance = self.kernel.relevance
        path = np.outer((np.arange(PATH_STEPS) + 0.5) / PATH_STEPS, point * relevance)
        centres = self.centres * relevance
        slopes = np.tensordot(2 * RATES * self.kernel.variances, radial_kernels(path, centres), 1)
        pull = centres * slopes.mean(axis=0)[:, None] - slopes.T @ path / PATH_STEPS
        return (pull * point * relevance).T @ self.weights


@saved_as("FeatureTerm")
@dataclass(frozen=True)
class FeatureTerm:
    """Linear in the coordinates and the tokens, plus a radial function and other models' logits."""

    coordinates: Coordinates
    linear: Floats  # (coordinates, classes)
    tokens: Floats  # (tokens, classes)
    offsets: Floats
    radial: RadialFunction | None
    uses_features: bool
    opinions: Floats = field(default_factory=lambda: np.empty(0))  # a factor on each of `Rows.opinions`

    def scaled(self, gain: float) -> Self:
        return replace(
            self, linear=gain * self.linear, tokens=gain * self.tokens, offsets=gain * self.offsets
        )

    def logits(self, rows: Rows) -> Floats:
        logits = np.empty((len(self.offsets), len(rows)), np.float32).T
        for chunk in chunks(len(rows), len(self.linear) // 4):
            points = self.coordinates.of(rows.take(chunk))
            logits[chunk] = points @ self.linear + self.offsets
            if self.radial is not None:
                logits[chunk] += self.radial(points)
        if len(self.opinions):
            logits += self.opinions @ rows.opinions
        return logits + rows.features.tokens @ self.tokens if len(self.tokens) else logits

    def shares(self, row: Rows) -> Floats:
        """A margin feature counts towards its rule."""
        (point,) = self.coordinates.of(row)
        own = point[:, None] * self.linear + (0 if self.radial is None else self.radial.attributions(point))
        owners = np.full(len(point), -1)
        owners[: len(self.coordinates.pairs)] = row.encoder.soft_pairs[self.coordinates.pairs, 0]
        shares = np.zeros((row.votes.shape[1] + 1, len(self.offsets)))
        np.add.at(shares, owners, own)
        shares[-1] += (row.features.tokens @ self.tokens)[0]
        whose = np.r_[row.encoder.opinion_rules, -1][: len(self.opinions)]  # a tag's name counts as a feature
        shares[whose] += self.opinions[:, None] * row.opinions[0]
        return shares
