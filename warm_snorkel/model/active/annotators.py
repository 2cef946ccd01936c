"""Weighs several experts' answers by their estimated accuracy (Dawid and Skene, 1979).

Each expert has a confusion matrix, shrunk towards one that has a single accuracy, and that towards
`USUAL_ACCURACY`. Where experts do not overlap, the model's leave-one-out probabilities are the only check.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse

from warm_snorkel.utils.arrays import Floats, Positions, softmax

Annotator = str | int
Annotations = Mapping[Annotator | None, int]  # one row's classes; None's is ground truth

USUAL_ACCURACY = 0.9
ACCURACY_PRIOR = 4  # in answers
CONFUSION_PRIOR = 30  # in answers, for each true class
SHARPNESS_PRIOR = 0.5  # the precision of the model's inverse temperature, around 1
# In the choice of a label, the model's probabilities are flattened so that it never outweighs a usual expert.
MODEL_DOUBT, MODEL_SAY = 0.1, 0.5  # the share that is spread evenly, and then their exponent
MAX_ITERATIONS = 100


class Consensus(NamedTuple):
    classes: Positions  # for each row, the likeliest of the classes that somebody gave
    noise: Floats  # as in `AnswerArrays`
    accuracies: dict[Annotator, float]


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
        """By expectation maximisation. `modelled` is (rows, classes), each row as if it had no answer."""
        k, is_known = self.cardinality, self.truth >= 0
        logits = np.log(np.maximum(np.ones((len(self.truth), k)) if modelled is None else modelled, 1e-3))
        sharpness = 1.0
        accuracies = np.full(len(self.annotators), USUAL_ACCURACY)
        confusions = _symmetric(accuracies, k)
        for _ in range(MAX_ITERATIONS):
            posterior = softmax(sharpness * logits + self._log_likelihood(confusions))
            posterior[is_known] = np.eye(k)[self.truth[is_known]]
            sharpness = _recalibrated(sharpness, logits, posterior)
            counts = (self.given.T @ posterior).reshape(-1, k, k)  # (annotators, answered, true)
            right, total = np.trace(counts, axis1=1, axis2=2), counts.sum(axis=(1, 2))
            before = accuracies
            accuracies = (right + ACCURACY_PRIOR * USUAL_ACCURACY) / (total + ACCURACY_PRIOR)
            counts += CONFUSION_PRIOR * _symmetric(np.maximum(accuracies, 1 / k), k)
            confusions = counts / counts.sum(axis=1, keepdims=True)
            if abs(accuracies - before).max() < 1e-4:
                break
        likelihood = self._log_likelihood(confusions)
        was_given = self.given @ np.tile(np.eye(k), (len(self.annotators), 1)) > 0
        prior = np.log((1 - MODEL_DOUBT) * softmax(sharpness * logits) + MODEL_DOUBT / k)
        # Rounded, so that the order of the sums cannot matter.
        scores = np.where(was_given, likelihood + MODEL_SAY * prior, -np.inf).round(8)
        classes = np.where(is_known, self.truth, scores.argmax(axis=1))
        # The model is left out here: it must not hear its own opinion back.
        certainty = softmax(likelihood)[np.arange(len(classes)), classes]
        noise = np.clip((USUAL_ACCURACY - certainty) / (USUAL_ACCURACY - 1 / k), 0, 1).round(3)
        by_name = dict(zip(self.annotators, accuracies.round(6).tolist(), strict=True))
        return Consensus(classes, np.where(is_known, 0, noise), by_name)

    def summary(self, accuracies: Mapping[Annotator, float]) -> pd.DataFrame:
        shared, agreed = self._pairs()
        answers = np.diag(shared)
        others, agreeing = shared.sum(axis=1) - answers, agreed.sum(axis=1) - answers
        table = {
            "annotator": self.annotators,
            "answers": answers,
            "accuracy": np.array([accuracies[name] for name in self.annotators], float),
            "agreement": agreeing / np.where(others > 0, others, np.nan),
        }
        return pd.DataFrame(table)

    def disagreements(self) -> pd.DataFrame:
        shared, agreed = self._pairs()
        pairs, names = np.nonzero(np.triu(shared, 1)), np.array(self.annotators, object)
        table = pd.DataFrame(
            {"annotator": names[pairs[0]], "other": names[pairs[1]], "shared": shared[pairs]}
        )
        table["disagreed"] = (shared - agreed)[pairs]
        return table.sort_values("disagreed", ascending=False, kind="stable", ignore_index=True)

    def _log_likelihood(self, confusions: Floats) -> Floats:
        return self.given @ np.log(confusions).reshape(-1, self.cardinality)

    def _pairs(self) -> tuple[Positions, Positions]:
        """For each two annotators: on how many rows both answered, and on how many they agreed."""
        n, k = len(self.annotators), self.cardinality
        together = (self.given.T @ self.given).tocoo()
        (one, ours), (other, theirs) = np.divmod(together.row, k), np.divmod(together.col, k)
        shared, agreed = np.zeros((2, n, n), np.intp)
        np.add.at(shared, (one, other), together.data.astype(np.intp))
        np.add.at(agreed, (one, other), together.data.astype(np.intp) * (ours == theirs))
        return shared, agreed


def _recalibrated(sharpness: float, logits: Floats, posterior: Floats) -> float:
    """A Newton step on the model's inverse temperature. An underconfident one flatters every expert."""
    modelled = softmax(sharpness * logits)
    slope = ((posterior - modelled) * logits).sum() - SHARPNESS_PRIOR * (sharpness - 1)
    curvature = (modelled * (logits - (modelled * logits).sum(axis=1, keepdims=True)) ** 2).sum()
    return float(np.clip(sharpness + slope / (curvature + SHARPNESS_PRIOR), sharpness / 2, sharpness + 1))


def _symmetric(accuracies: Floats, k: int) -> Floats:
    right = accuracies[:, None, None]
    return np.where(np.eye(k, dtype=bool), right, (1 - right) / (k - 1))
