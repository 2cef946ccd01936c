"""Each class's centre among the embeddings: a blend of its name, its answers and the rows nearest to it.

The rows are first averaged with their neighbours, which draws each cluster together.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from warm_snorkel.model.bayes.hyperparameters import Hyperparameters
from warm_snorkel.utils.arrays import Floats, Positions, chunks, softmax

NEIGHBOURS, SMOOTHINGS = 5, 2
ROUNDS = 4


class CentreMean(NamedTuple):
    """Logits that are linear in the dense features."""

    linear: Floats  # (features, classes)
    offsets: Floats
    left_out: Floats  # (answers, classes): each answered row's, had its answer not moved its class's centre

    def logits(self, points: Floats) -> Floats:
        """The features are the last columns of `points`."""
        return points[:, points.shape[1] - len(self.linear) :] @ self.linear + self.offsets


class Centres:
    def __init__(self, points: Floats, names: Floats, tuned: Hyperparameters) -> None:
        """`names` is (classes, features), and 0 in the features that are no embedding of text."""
        self._tuned, self._width, self._own = tuned, points.shape[1], np.flatnonzero(names.any(axis=0))
        vectors = points[:, self._own]
        self._length = np.linalg.norm(vectors, axis=1).mean() + 1e-9
        self._names = _unit((names - names.mean(axis=0))[:, self._own])
        self._rows = rows = _unit(vectors)
        self.closeness = float((rows @ self._names.T).max(axis=1).mean())  # of a row to its nearest name
        graph = _neighbour_graph(rows)
        for _ in range(SMOOTHINGS):
            self._rows = _unit(self._rows + graph @ self._rows)

    def directions(self, points: Floats) -> Floats:
        """Unit vectors of the embeddings. The features are the last columns of `points`."""
        return _unit(points[:, points.shape[1] - self._width + self._own])

    def fit(
        self, others: Floats, answers: tuple[Floats, Positions] | None = None, gain: float = 1
    ) -> CentreMean:
        """By expectation maximisation, given the rows' logits from `others` and the answers' features."""
        tuned, k = self._tuned, len(self._names)
        points, classes = answers or (np.empty((0, self._width), np.float32), np.empty(0, np.intp))
        points, sharpness = points[:, points.shape[1] - self._width :], gain * tuned.centre_sharpness
        answered = self.directions(points)
        known = tuned.name_weight * self._names
        np.add.at(known, classes, answered)
        centres, offsets = known, np.zeros(k, np.float32)
        for _ in range(ROUNDS):
            logits = self._rows @ (tuned.member_sharpness * _unit(centres)).T + others
            members = softmax(logits + offsets).astype(np.float32)
            sizes = members.sum(axis=0)
            centres = known + tuned.member_weight * members.T @ self._rows / (sizes[:, None] + 1e-6)
            # A name that is near everything would swallow its neighbours.
            offsets = tuned.evenness_share * (offsets - np.log(sizes * k / len(members) + 0.02))
        linear = np.zeros((self._width, k), np.float32)
        linear[self._own] = sharpness * _unit(centres).T / self._length
        offsets = offsets * sharpness / tuned.member_sharpness
        left_out = points @ linear
        without = sharpness * _unit(centres[classes] - answered) / self._length
        left_out[np.arange(len(classes)), classes] = (points[:, self._own] * without).sum(axis=1)
        return CentreMean(linear, offsets, left_out + offsets)


def _unit(vectors: Floats) -> Floats:
    return (vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9)).astype(np.float32)


def _neighbour_graph(rows: Floats) -> sparse.csr_array:
    """Each row's weights on itself, its nearest rows and those to which it is near. They sum to 1."""
    n, count = len(rows), min(NEIGHBOURS + 1, len(rows))
    nearest = np.vstack(
        [np.argpartition(-rows[some] @ rows.T, count - 1)[:, :count] for some in chunks(n, n)]
    )
    links = sparse.csr_array((np.ones(nearest.size, "f4"), nearest.ravel(), np.arange(n + 1) * count), (n, n))
    links = links + links.T
    return sparse.csr_array(sparse.diags_array(1 / links.sum(axis=1)) @ links)
