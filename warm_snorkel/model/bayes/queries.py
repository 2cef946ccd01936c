"""The default method's questions: expected error reduction, and now and then a look elsewhere.

Each row is reduced to the *gap* between the logits of its best class and its runner-up. An answer moves the
gaps that covary with its own, and gains wherever that may turn one round. That trusts the model, which can be
sure and wrong where it has never asked. So some questions go to regions and classes that have no answer.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd

from warm_snorkel.model.active.acquisition import MAX_DIVERSE, SHORT_BATCH
from warm_snorkel.model.active.decisions import cost_weighted, decide
from warm_snorkel.model.active.interfaces import Estimate
from warm_snorkel.model.bayes.priors import Fold
from warm_snorkel.model.bayes.process.kernels import squared_distances
from warm_snorkel.utils.arrays import Floats, Mask, Positions, scatter, sigmoid, softmax, systematic_sample

TARGETS = 256  # rows that stand for the pool
UNCERTAIN_ROWS, EXPLORATION_ROWS = 96, 128  # candidates
REGION_TURN, CLASS_TURN = 3, 2  # every so many questions may explore
REGION_RATE = 14.0  # of the radial kernel that says which rows an answer speaks for
MAX_REMEMBERED = 400  # answers, in judging what is far from them


class Gaps(Protocol):
    """The posterior of some rows' gaps."""

    @property
    def variance(self) -> Floats: ...

    def covariance(self, other: Any) -> Floats: ...


class Contrasts(NamedTuple):
    weights: Floats  # (n, classes): 1 on the best class and -1 on the runner-up
    gaps: Floats  # the log-odds by which the decision is clear of changing
    stakes: Floats  # what an error there costs


def contrasts_of(probabilities: Floats, costs: Floats) -> Contrasts:
    best, runner_up, _ = decide(probabilities, costs)
    eye, every = np.eye(len(costs), dtype=np.float32), np.arange(len(best))
    scores = cost_weighted(probabilities, costs)
    gaps = np.log((scores[every, best] + 1e-30) / (scores[every, runner_up] + 1e-30))
    one, other = costs[best, runner_up], costs[runner_up, best]
    return Contrasts(eye[best] - eye[runner_up], gaps, 2 * one * other / (one + other + 1e-30))


class _Rated(NamedTuple):
    rows: Positions
    contrasts: Contrasts
    posterior: Gaps
    moderation: Floats  # of each gap, by its variance


class LookAhead:
    """On one fold of the pool, whose `logits` and `gaps` are a posterior's, and `sharpness` calibrates."""

    def __init__(
        self,
        estimate: Estimate,
        fold: Fold,
        answered: Fold,
        classes: Positions,
        logits: Floats,
        sharpness: float,
        gaps: Callable[[Positions, Floats], Gaps],
        relevance: Floats,
    ) -> None:
        self._fold, self._answered, self._classes, self._gaps = fold, answered, classes, gaps
        self._logits, self._sharpness, self._relevance = logits, sharpness, relevance
        self._costs, self._tuned = estimate.costs, fold.priors.tuned
        self._n_rows, self._seed = estimate.learner.pool.n_rows, estimate.learner.options.seed
        self._probabilities = softmax(logits * sharpness)
        self._doubt = 1.001 - cost_weighted(self._probabilities, self._costs).T.max(axis=0)

    def query(self, closed: Positions, n: int) -> Positions:
        """Up to `n` positions, best first, no two of which the model sees as the same row."""
        is_open, diverse = self._distinct_open(closed), min(max(n, SHORT_BATCH), MAX_DIVERSE)
        if not is_open.any():
            return np.empty(0, np.intp)
        picked = self._pick(is_open, [], min(n, SHORT_BATCH), 1)
        if n > SHORT_BATCH:
            picked = self._pick(is_open, picked[:1], diverse, -(-diverse // (2 * SHORT_BATCH)))
        return self._fold.positions[picked]

    def gain_of(self, count: int) -> float:
        """The fall in the mean cost that so many more answers are expected to bring."""
        is_open = self._distinct_open(self._answered.positions)
        if not is_open.any():
            return 0.0
        candidates = self._rate(self._candidates(is_open, 1))
        gains, novelty = self._gains(candidates), self._novelty(candidates)
        total, own = 0.0, self._doubt[candidates.rows] * candidates.contrasts.stakes / self._n_rows
        for _ in range(count):
            best = int(gains.argmax())
            total += float(gains[best] + own[best])
            # Answers on one question are worth more than one, but less and less.
            gains = gains * np.maximum(np.exp(novelty[best] / 2), 0.5)
        return total

    def _distinct_open(self, closed: Positions) -> Mask:
        """Of open rows with the same content, that with the lowest draw."""
        is_open, (twins, contents) = ~pd.Index(self._fold.positions).isin(closed), self._fold.twins
        if (among := is_open[twins]).any():
            is_open[twins[among][pd.Index(contents[among]).duplicated()]] = False
        return is_open

    def _candidates(self, is_open: Mask, breadth: int) -> Positions:
        rows = np.flatnonzero(is_open)
        if len(rows) <= breadth * (UNCERTAIN_ROWS + EXPLORATION_ROWS):
            return rows
        uncertain = np.argpartition(-self._doubt[rows], breadth * UNCERTAIN_ROWS)[: breadth * UNCERTAIN_ROWS]
        spread = systematic_sample(len(rows), breadth * EXPLORATION_ROWS) + 7 * len(self._classes)
        return rows[np.union1d(uncertain, spread % len(rows))]

    def _pick(self, is_open: Mask, first: list[int], n: int, breadth: int) -> list[int]:
        rows = np.union1d(self._candidates(is_open, breadth), first).astype(np.intp)
        candidates, doubt = self._rate(rows), self._doubt[rows]
        own = self._tuned.own_row_weight * doubt * candidates.contrasts.stakes / self._n_rows
        utility = np.log(self._gains(candidates) + own + 1e-30) + self._tuned.doubt_power * np.log(doubt)
        novelty = self._novelty(candidates) if n > 1 else None
        picked: list[int] = []
        is_open = is_open.copy()
        for turn in range(len(self._classes), len(self._classes) + min(n, len(rows))):
            row = first.pop() if first else self._explore(turn, rows, picked, is_open)
            if row is None:
                left = np.where(is_open[rows], utility, -np.inf)
                tied = rows[left >= left.max() - 1e-4]
                row = int(tied[self._fold.rows.row_hashes.take(tied).draws(self._seed).argmin()])
            picked.append(row)
            is_open[row] = False
            if novelty is not None and row in rows:
                utility += novelty[np.searchsorted(rows, row)]
        return picked

    def _rate(self, rows: Positions) -> _Rated:
        contrasts = contrasts_of(self._probabilities[rows], self._costs)
        posterior = self._gaps(rows, contrasts.weights)
        return _Rated(
            rows, contrasts, posterior, 1 / np.sqrt(1 + self._tuned.moderation / 2 * posterior.variance)
        )

    @cached_property
    def _targets(self) -> tuple[_Rated, Floats]:
        """Rows to stand for the pool, the doubtful ones more often, and each one's share of the pool."""
        doubt = self._doubt
        counts = np.diff(np.floor(np.cumsum(doubt) / doubt.sum() * TARGETS + 0.5), prepend=0)
        rows = np.flatnonzero(counts)
        return self._rate(rows), counts[rows] / doubt[rows] * doubt.mean() / TARGETS

    def _gains(self, candidates: _Rated) -> Floats:
        """For each candidate, the expected fall in the mean cost over the pool from its answer."""
        targets, shares = self._targets
        p = sigmoid(
            (self._logits[candidates.rows] * candidates.contrasts.weights).sum(axis=1) * candidates.moderation
        )
        shift = np.abs(candidates.posterior.covariance(targets.posterior), dtype=np.float32)
        shift *= (self._tuned.answer_information * np.sqrt(p * (1 - p)) * candidates.moderation).astype(
            np.float32
        )[:, None]
        shift += 1e-6
        z = np.minimum((targets.contrasts.gaps / self._sharpness).astype(np.float32) / shift, 8)
        shift *= np.exp(-z * (1.25 + 0.33 * z))  # close to E[max(0, Z - z)] / 0.4, and much faster
        return shift @ (0.2 * shares * targets.moderation * targets.contrasts.stakes).astype(np.float32)

    def _novelty(self, candidates: _Rated) -> Floats:
        """The log of the share of each candidate's worth that is left after each other one's answer."""
        covariance, variance = (
            candidates.posterior.covariance(candidates.posterior),
            candidates.posterior.variance,
        )
        return 2 * np.log(np.clip(1 - covariance**2 / np.outer(variance, variance), 1e-3, 1))

    def _explore(self, turn: int, candidates: Positions, picked: list[int], is_open: Mask) -> int | None:
        """A row for a class or a region that has no answer, if it is their turn and there is one."""
        k, points = len(self._costs), self._fold.inputs.points
        unseen = np.bincount(self._classes, minlength=k) == 0
        period = CLASS_TURN + turn // (20 * k)  # a class may not occur at all
        seeks_class = len(self._classes) and unseen.any() and turn % period == period - 1
        if not seeks_class and not (points.shape[1] and turn % REGION_TURN == REGION_TURN - 1):
            return None
        known = self._answered.inputs.points[systematic_sample(len(self._classes), MAX_REMEMBERED)]
        known = np.vstack([known, points[picked]]) * self._relevance
        if seeks_class:
            chance = softmax(self._fold.inputs.means.sum(axis=0))[:, unseen].T.max(axis=0)
            if points.shape[1]:
                distances = squared_distances(known, points * self._relevance).min(axis=0)
                chance *= 1e-6 + np.minimum(distances, np.quantile(distances, 0.7))  # far, but no outlier
            chance *= scatter(np.arange(len(chance)), self._seed + turn) ** 0.3
            return int(np.where(is_open, chance, -1).argmax())
        pool, rows = (
            points[systematic_sample(len(points), TARGETS)] * self._relevance,
            candidates[is_open[candidates]],
        )
        spoken_for = np.exp(-REGION_RATE * np.minimum(squared_distances(known, pool).min(axis=0), 5))
        reach = np.exp(-REGION_RATE * np.minimum(squared_distances(points[rows] * self._relevance, pool), 5))
        coverage = np.maximum(reach - spoken_for, 0).mean(axis=1)
        # Where one class is nearly all, a region is seldom worth a look.
        variety = 2 * (1 - (self._probabilities.mean(axis=0) ** 2).sum())
        return int(rows[coverage.argmax()]) if coverage.max() * variety > self._tuned.min_coverage else None
