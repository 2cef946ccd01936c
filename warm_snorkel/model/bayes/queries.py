"""The default method's questions: expected error reduction, with a turn now and then for exploration.

Each row is reduced to the *gap* between the logits of its best class and its runner-up. An answer moves the
gaps that covary with its own, and gains wherever that may turn one round.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from warm_snorkel.model.active.acquisition import MAX_DIVERSE, SHORT_BATCH
from warm_snorkel.model.active.decisions import cost_weighted, decide
from warm_snorkel.model.active.interfaces import Estimate
from warm_snorkel.model.bayes.exact.model import ExactPosterior
from warm_snorkel.model.bayes.exploration import Explorer, weighted_sample
from warm_snorkel.model.bayes.priors import Fold
from warm_snorkel.model.bayes.process.model import ProcessPosterior
from warm_snorkel.model.bayes.process.propagation import moderation
from warm_snorkel.utils.arrays import Floats, Mask, Positions, sigmoid, softmax
from warm_snorkel.utils.hashing import systematic_sample

UNCERTAIN_ROWS, EXPLORATION_ROWS = 96, 128  # candidates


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
    posterior: Any  # of the gaps: `ProcessGaps` or `ExactGaps`
    moderation: Floats  # of each gap, by its variance


class LookAhead:
    """On one fold of the pool, whose `logits` are the `posterior`'s."""

    def __init__(
        self,
        estimate: Estimate,
        fold: Fold,
        answered: Fold,
        classes: Positions,
        posterior: ProcessPosterior | ExactPosterior,
        logits: Floats,
        relevance: Floats,
    ) -> None:
        self._fold, self._answered, self._classes, self._posterior = fold, answered, classes, posterior
        self._logits, self._sharpness = logits, posterior.sharpness
        self._costs, self._tuned = estimate.costs, fold.priors.tuned
        self._n_rows, self._seed = estimate.learner.pool.n_rows, estimate.learner.options.seed
        self._probabilities = softmax(logits * self._sharpness)
        self._explorer = Explorer(fold, answered, classes, self._probabilities, relevance)
        # The posterior's own doubt reaches further from the boundary than the calibrated one, and finds more.
        scores = cost_weighted(self._probabilities, self._costs).T + 1e-30
        scores **= posterior.moderation / posterior.sharpness
        self._doubt = 1.001 - scores.max(axis=0) / scores.sum(axis=0)

    def query(self, closed: Positions, n: int) -> Positions:
        """Up to `n` positions, best first, no two of which the model sees as the same row."""
        is_open, diverse = self._distinct_open(closed), min(max(n, SHORT_BATCH), MAX_DIVERSE)
        if not is_open.any():
            return np.empty(0, np.intp)
        picked = self._pick(is_open, [], min(n, SHORT_BATCH), 1)
        if n > SHORT_BATCH:
            picked = self._pick(is_open, picked[:1], diverse, -(-diverse // (2 * SHORT_BATCH)))
        return self._fold.positions[picked]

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
        for _ in range(min(n, len(rows))):
            row = first.pop() if first else self._explorer.pick(picked, rows, is_open)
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
        if isinstance(self._posterior, ExactPosterior):
            posterior: Any = self._posterior.gaps(self._fold.rows.take(rows), contrasts.weights)
        else:
            posterior = self._posterior.gaps(self._fold.inputs.take(rows), contrasts.weights)
        factors = moderation(posterior.variance, self._tuned.moderation / 2)
        return _Rated(rows, contrasts, posterior, factors)

    @cached_property
    def _targets(self) -> tuple[_Rated, Floats]:
        """Rows to stand for the pool, the doubtful ones more often, and each one's share of the pool."""
        rows, shares = weighted_sample(self._doubt)
        return self._rate(rows), shares / self._doubt[rows] * self._doubt.mean()

    def _gains(self, candidates: _Rated) -> Floats:
        """For each candidate, the expected fall in the mean cost over the pool from its answer."""
        targets, shares = self._targets
        gaps = (self._logits[candidates.rows] * candidates.contrasts.weights).sum(axis=1)
        p = sigmoid(gaps * candidates.moderation)
        information = self._tuned.answer_information * np.sqrt(p * (1 - p)) * candidates.moderation
        shift = np.abs(candidates.posterior.covariance(targets.posterior), dtype=np.float32)
        shift *= information.astype(np.float32)[:, None]
        shift += 1e-6
        z = np.minimum((targets.contrasts.gaps / self._sharpness).astype(np.float32) / shift, 8)
        shift *= np.exp(-z * (1.25 + 0.33 * z))  # close to E[max(0, Z - z)] / 0.4, and much faster
        return shift @ (0.2 * shares * targets.moderation * targets.contrasts.stakes).astype(np.float32)

    def _novelty(self, candidates: _Rated) -> Floats:
        """The log of the share of each candidate's worth that is left after each other one's answer."""
        covariance = candidates.posterior.covariance(candidates.posterior)
        variance = candidates.posterior.variance
        return 2 * np.log(np.clip(1 - covariance**2 / np.outer(variance, variance), 1e-3, 1))
