"""Array types and small array functions that the methods share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Floats = NDArray[Any]  # float32 where an array is as long as the pool, else float64
Vote = np.int16
Votes = NDArray[Vote]
Positions = NDArray[np.intp]
Mask = NDArray[np.bool_]


def one_hot(votes: Votes, cardinality: int) -> sparse.csr_array:
    """Turn (n, rules) votes into (n, rules * classes) indicators."""
    n, n_rules = votes.shape
    voted = votes >= 0
    cells = votes + np.arange(n_rules, dtype=np.int32) * cardinality
    columns = np.compress(voted.ravel(), cells.ravel())
    starts = np.zeros(n + 1, np.int32)
    np.cumsum(voted.sum(axis=1, dtype=np.int32), out=starts[1:])
    ones = np.ones(len(columns), np.float32)
    return sparse.csr_array((ones, columns, starts), shape=(n, n_rules * cardinality))


def softmax(logits: Floats) -> Floats:
    """Turn (n, classes) logits into float64 probabilities."""
    # Class-major, because NumPy reduces a short last axis slowly.
    shares = np.array(logits.T, dtype=np.float64, order="C")
    shares -= shares.max(axis=0)
    np.exp(shares, out=shares)
    shares /= shares.sum(axis=0)
    return shares.T


def count_votes(votes: Votes, cardinality: int) -> NDArray[np.int64]:
    """Count each rule's votes for each class, as (rules, classes)."""
    size = votes.shape[1] * (cardinality + 1)
    first_cell = np.arange(1, size, cardinality + 1)
    counts = np.zeros(size, np.int64)
    for chunk in chunks(len(votes), votes.shape[1]):
        counts += np.bincount((votes[chunk] + first_cell).ravel(), minlength=size)
    return counts.reshape(-1, cardinality + 1)[:, 1:]


def chunks(n_rows: int, width: int) -> list[slice]:
    """Cut the rows into stretches whose working arrays stay in the processor's cache."""
    step = max(2**17 // max(width, 1), 512)
    return [slice(start, start + step) for start in range(0, n_rows, step)]


def sigmoid(logits: Floats) -> Floats:
    """The logistic function through `tanh`, which NumPy vectorises and which cannot overflow."""
    return 0.5 + 0.5 * np.tanh(0.5 * logits)


def top_two(scores: Floats) -> tuple[Floats, Floats]:
    """The largest and the second largest entry of each row."""
    first, second = scores[:, 0], np.full(len(scores), -np.inf)
    for column in scores.T[1:]:
        first, second = np.maximum(first, column), np.maximum(second, np.minimum(first, column))
    return first, second


def closeness(scores: Floats) -> Floats:
    """Each row's second largest entry less its largest: 0 at a tie, and lower the clearer the lead."""
    first, second = top_two(scores)
    return second - first


def contrast_spread(logits: Floats) -> float:
    """The deviation, over the rows, of the log-odds between two typical classes; never quite 0."""
    variance = (logits - logits.mean(axis=1, keepdims=True)).var(axis=0).sum()
    return float(np.sqrt(2 * variance / (logits.shape[1] - 1))) + 1e-9


def correlations(lines: Floats) -> Floats:
    """Between the rows of a matrix; 0 for a constant one."""
    centred = lines - lines.mean(axis=1, keepdims=True, dtype=float)
    centred /= np.linalg.norm(centred, axis=1, keepdims=True) + 1e-12
    return centred @ centred.T


def firsts(correlations: Floats) -> Mask:
    """Which rows are no copy of an earlier one."""
    return np.asarray(~np.tril(correlations > 1 - 1e-9, -1).any(axis=1))


def class_sums(fired: sparse.csr_array, table: Floats) -> Floats:
    """(n, classes): each of the `one_hot` votes adds its entry in a (rules, classes) table to its class."""
    classes = np.tile(np.arange(table.shape[1], dtype=np.int32), len(table))
    entries = table.take(fired.indices), classes.take(fired.indices), fired.indptr
    return sparse.csr_array(entries, shape=(fired.shape[0], table.shape[1])).toarray()


def pair_table(pairs: Positions, rows: Floats, n_rules: int) -> sparse.csr_array:
    """(rules * classes, classes), with these rows at the rising `pairs`. Most pairs never vote."""
    k = rows.shape[1]
    starts = k * np.searchsorted(pairs, np.arange(n_rules * k + 1))
    return sparse.csr_array((rows.ravel(), np.tile(np.arange(k), len(pairs)), starts), shape=(n_rules * k, k))
