"""IWS's family of candidate rules, each embedded by an SVD of the rows that it votes on, and by its class."""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.linalg import helmert
from sklearn.utils.extmath import randomized_svd

from warm_snorkel.errors import WarmError
from warm_snorkel.methods.discovery.base import SampledPool
from warm_snorkel.proposals.candidate import Candidate
from warm_snorkel.rules.lf.votes import ABSTAIN
from warm_snorkel.utils.arrays import Floats, Votes, one_hot
from warm_snorkel.utils.hashing import mixed
from warm_snorkel.utils.rounding import round_between

DIMENSIONS = 150
MAX_CANDIDATES = 20_000
QUANTILES = (0.1, 0.25, 0.5, 0.75, 0.9)
LENGTH = 4.0  # of a typical embedding, whatever the size of the pool


class CandidateFamily:
    """A *pattern* is a set of rows. Each gives one candidate for each class, in that order."""

    def __init__(self, data: SampledPool) -> None:
        k, sample = data.pool.encoder.cardinality, data.sample
        thresholds = _thresholds(data)
        patterns = [*thresholds, *(test.voting(0) for test in data.vocabulary.tokens)]
        by_threshold = [_voted_on(each.votes(sample)[None]) for each in thresholds]
        rows = sparse.vstack([*by_threshold, data.vocabulary.occurrences(sample)], format="csr")
        counts, given = np.diff(rows.indptr), one_hot(data.votes, k).T.tocsr()
        # Of patterns with the same rows, one is enough.
        factors = mixed(np.arange(1, len(sample) + 1, dtype=np.uint64))
        keys = rows.astype(np.uint64) @ factors
        _, kept = np.unique(keys, return_index=True)
        kept = np.sort(kept[(counts[kept] > 0) & (counts[kept] < len(sample))])
        kept = kept[np.sort(np.argsort(-counts[kept], kind="stable")[: MAX_CANDIDATES // k])]
        if not len(kept):
            raise WarmError("No test on the features tells some rows from the others. Name other columns.")
        rows = rows[kept]

        self.cardinality = k
        self.candidates = [with_class(patterns[at], voted) for at in kept for voted in range(k)]
        self.place = {candidate: place for place, candidate in enumerate(self.candidates)}
        self.coverage = np.repeat(counts[kept] / len(sample), k)
        voting = np.flatnonzero(np.diff(given.indptr))
        self.is_given = np.zeros(len(self.candidates), bool)
        for key, voted in zip(given[voting].astype(np.uint64) @ factors, voting % k, strict=True):
            self.is_given[voted::k] |= keys[kept] == key

        # The votes are patterns times class codes (1 and -1 for two classes), and so is their truncated SVD.
        self._codes = helmert(k).T * (k / (k - 1)) ** 0.5
        rank = min(max(DIMENSIONS // (k - 1), 2), *rows.shape)
        self._axes = randomized_svd(rows, rank, n_iter=2, random_state=0)[2].T
        self._axes *= LENGTH / np.median(np.linalg.norm(rows @ self._axes, axis=1)).clip(1e-6)
        self.embeddings = self._embedded(rows)
        self.given = self._embedded(given[voting]), voting % k

    def embed(self, votes: Votes) -> Floats:
        """Like `embeddings`, for every class, of the patterns in (n, sampled rows) `votes`."""
        return self._embedded(_voted_on(votes))

    def _embedded(self, rows: sparse.csr_array) -> Floats:
        """(patterns * classes, dimensions)."""
        return np.kron(rows @ self._axes, self._codes).astype(np.float32)


def _voted_on(votes: Votes) -> sparse.csr_array:
    return sparse.csr_array(votes != ABSTAIN, dtype=np.float32)


def class_of(candidate: Candidate) -> int:
    return max(candidate.then, candidate.otherwise)


def with_class(candidate: Candidate, voted: int) -> Candidate:
    """The same rows, given to another class."""
    return candidate.voting(ABSTAIN, voted) if candidate.then == ABSTAIN else candidate.voting(voted)


def _thresholds(data: SampledPool) -> list[Candidate]:
    """Both sides of some quantiles of each numeric column, as rules that vote 0."""
    found = []
    for test in data.vocabulary.numbers:
        numbers = data.sample[test.column].to_numpy(float, na_value=np.nan)
        numbers = numbers[np.isfinite(numbers)]
        distinct = np.unique(numbers)
        if len(distinct) < 2:
            continue
        for quantile in QUANTILES:
            low, high = np.quantile(numbers, [quantile - 0.03, quantile + 0.03], method="lower")
            if low == high:  # a run of one value: cut just above it, or below the highest
                at = min(int(np.searchsorted(distinct, low)), len(distinct) - 2)
                low, high = distinct[at : at + 2]
            cut = replace(test, value=round_between(low, high))
            found += [cut.voting(0), cut.voting(ABSTAIN, 0)]
    return found
