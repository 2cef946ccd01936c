"""Weighs several experts' answers by their accuracy: Dawid and Skene (1979), with one accuracy for each.

A row's class follows the model's held-out probabilities, under a calibration that is unknown too. Few
answers cannot tell a poor expert from a poor model, so the joint posterior is sampled, and not maximised.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse

from warm_snorkel.utils.arrays import Floats, Mask, Positions, class_sums, softmax

Annotator = str | int
Annotations = Mapping[Annotator | None, int]  # one row's classes; None's is ground truth
Rating = tuple[float, ...]  # an accuracy, and the ends of its 90% interval

RIGHT, WRONG = 4, 1  # the Beta prior of an accuracy, in answers
USUAL_ACCURACY = 0.9  # a method allows for such an expert's slips by itself
# Each pair is an equally likely calibration: an exponent, and a share that is then spread evenly.
SHARPNESS, DOUBT = (0, 0.25, 0.5, 0.7, 1, 1.4, 2, 3), (0, 0.05, 0.15, 0.3)
MODEL_ODDS = 3  # the most that the model counts for in a row's class: less than an unknown expert
SWEEPS, BURN_IN = 80, 30
CHAINS, DRAWS_PER_SWEEP = (4, 64), 50_000  # many answers get fewer chains


class Consensus(NamedTuple):
    classes: Positions  # for each row, the likeliest of the classes that somebody gave
    probabilities: Floats  # (rows, classes)
    noise: Floats  # as in `AnswerArrays`
    ratings: dict[Annotator, Rating]


@dataclass(frozen=True)
class Panel:
    """The named experts' answers about some rows."""

    annotators: list[Annotator]
    given: sparse.csr_array  # (rows, annotators * classes) indicators
    truth: Positions  # (rows,), -1 where there is no ground truth
    cardinality: int

    @classmethod
    def of(cls, rows: Sequence[Annotations], cardinality: int) -> Self:
        annotators = sorted({name for row in rows for name in row if name is not None}, key=repr)
        first = {name: number * cardinality for number, name in enumerate(annotators)}
        cells = [
            (number, first[name] + answer)
            for number, row in enumerate(rows)
            for name, answer in row.items()
            if name is not None
        ]
        row, column = np.array(cells, np.intp).reshape(-1, 2).T
        given: Any = sparse.csr_array(
            (np.ones(len(row)), (row, column)), shape=(len(rows), len(first) * cardinality)
        )
        return cls(annotators, given, np.array([row.get(None, -1) for row in rows], np.intp), cardinality)

    def consensus(self, modelled: Floats | None = None) -> Consensus:
        """`modelled` is (rows, classes), each row as if it had no answer."""
        n, k, is_known = len(self.truth), self.cardinality, self.truth >= 0
        logits = np.zeros((n, k)) if modelled is None else np.log(np.maximum(modelled, 1e-3 / k)).round(2)
        was_given = class_sums(self.given, np.ones((len(self.annotators), k))) > 0
        accuracies, of_experts, of_model = self._sampled(logits, was_given & ~is_known[:, None])
        say = np.maximum(of_model / of_model.max(axis=1, keepdims=True), 1 / MODEL_ODDS)
        probabilities = (of_experts * say / (of_experts * say).sum(axis=1, keepdims=True)).round(6)
        classes = np.where(is_known, self.truth, np.where(was_given, probabilities, -1).argmax(axis=1))
        # The model is left out here: it must not hear its own opinion back.
        certainty = np.where(is_known, 1, of_experts[np.arange(n), classes] / of_experts.sum(axis=1))
        noise = np.clip((USUAL_ACCURACY - certainty) / (USUAL_ACCURACY - 1 / k), 0, 1).round(3)
        rated = np.c_[accuracies.mean(axis=1), np.quantile(accuracies, [0.05, 0.95], axis=1).T].round(3)
        ratings = dict(zip(self.annotators, map(tuple, rated.tolist()), strict=True))
        return Consensus(classes, probabilities, noise, ratings)

    def _sampled(self, logits: Floats, is_candidate: Mask) -> tuple[Floats, Floats, Floats]:
        """(annotators, draws) accuracies; and, for each class of each row, the experts' and the model's odds.

        Gibbs sampling, in chains that start from the prior. A row's cells are its candidates and "any other".
        """
        (n, k), given, random = logits.shape, self.given.tocoo(), np.random.default_rng(0)
        is_cell = np.c_[is_candidate, ~is_candidate.all(axis=1)]
        rows, numbers = np.nonzero(is_cell)[0], is_cell.cumsum().reshape(n, -1) - 1
        cells, starts = np.where(is_candidate, numbers[:, :k], numbers[:, k:]), rows.searchsorted(range(n))
        is_possible = (self.truth[:, None] < 0) | (self.truth[:, None] == np.arange(k))
        by, answer = np.divmod(given.col, k)
        entries = given.data * is_possible[given.row, answer], (cells[given.row, answer], by)
        votes: Any = sparse.csr_array(entries, shape=(len(rows), len(self.annotators)))
        answered, sizes = np.bincount(by)[:, None], np.bincount(cells.ravel(), is_possible.ravel())
        sharp = [np.bincount(cells.ravel(), (softmax(s * logits) * is_possible).ravel()) for s in SHARPNESS]
        priors = np.column_stack([(1 - d) * each + d * sizes / k for each in sharp for d in DOUBT])
        # Random numbers go to the rows by their content, so that their order cannot matter.
        content = self.given @ random.random(given.shape[1])
        content += np.c_[logits, self.truth] @ random.random(k + 1)
        ranks, chains = content.argsort().argsort(), int(np.clip(DRAWS_PER_SWEEP // len(rows), *CHAINS))

        accuracy = 1 / k + (1 - 1 / k) * random.beta(RIGHT, WRONG, (len(self.annotators), chains))
        prior = priors[:, random.integers(priors.shape[1], size=chains)]
        draws, odds = [], np.zeros((2, len(rows)))
        for sweep in range(SWEEPS):
            likelihood = votes @ np.log((k - 1) * accuracy / (1 - accuracy + 1e-9))
            likelihood = np.exp(likelihood - np.maximum.reduceat(likelihood, starts)[rows])
            # A Metropolis step on the calibration, with the classes summed out.
            other = priors[:, random.integers(priors.shape[1], size=chains)]
            now, then = (np.add.reduceat(likelihood * each, starts) for each in (prior, other))
            moves = np.log(then / now).sum(axis=0) > -random.exponential(size=chains)
            prior, total = np.where(moves, other, prior), np.where(moves, then, now)[rows]
            ends = (prior * likelihood / total).cumsum(axis=0) + random.random((n, chains))[ranks[rows]]
            right = votes.T @ ((ends % 1) < prior * likelihood / total)
            accuracy = random.beta(RIGHT + right, WRONG + answered - right)
            if sweep >= BURN_IN:  # dividing by `total` takes the row's own answers out of the posterior
                draws.append(accuracy)
                odds += (likelihood / total).sum(axis=1), prior.sum(axis=1) / sizes
        return np.hstack(draws), odds[0, cells], odds[1, cells]

    def summary(self, ratings: Mapping[Annotator, Rating]) -> pd.DataFrame:
        shared, agreed = self._pairs()
        answers = np.diag(shared)
        others, agreeing = shared.sum(axis=1) - answers, agreed.sum(axis=1) - answers
        table = pd.DataFrame({"annotator": self.annotators, "answers": answers})
        rated = np.reshape([ratings[name] for name in self.annotators], (-1, 3))
        table[["accuracy", "accuracy_low", "accuracy_high"]] = rated
        return table.assign(agreement=agreeing / np.where(others > 0, others, np.nan))

    def disagreements(self) -> pd.DataFrame:
        shared, agreed = self._pairs()
        pairs, names = np.nonzero(np.triu(shared, 1)), np.array(self.annotators, object)
        table = pd.DataFrame(
            {"annotator": names[pairs[0]], "other": names[pairs[1]], "shared": shared[pairs]}
        )
        table["disagreed"] = (shared - agreed)[pairs]
        return table.sort_values("disagreed", ascending=False, kind="stable", ignore_index=True)

    def _pairs(self) -> tuple[Positions, Positions]:
        """For each two annotators: on how many rows both answered, and on how many they agreed."""
        n, k = len(self.annotators), self.cardinality
        together = (self.given.T @ self.given).tocoo()
        (one, ours), (other, theirs) = np.divmod(together.row, k), np.divmod(together.col, k)
        shared, agreed = np.zeros((2, n, n), np.intp)
        np.add.at(shared, (one, other), together.data.astype(np.intp))
        np.add.at(agreed, (one, other), together.data.astype(np.intp) * (ours == theirs))
        return shared, agreed
