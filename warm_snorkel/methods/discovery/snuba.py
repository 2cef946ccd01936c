"""Snuba (Varma and Ré 2018), with stumps as its heuristics. `docs/methods.md` lists our departures."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from snorkel.labeling import LabelingFunction

from warm_snorkel.errors import WarmError
from warm_snorkel.methods.discovery.base import RuleDiscovery, SampledPool
from warm_snorkel.methods.discovery.stumps import Stumps
from warm_snorkel.model.active.vote_patterns import bucket_keys, distinct_patterns
from warm_snorkel.model.data.answers import AnswerArrays
from warm_snorkel.model.resume.answer_log import AnswerLog
from warm_snorkel.model.resume.fingerprints import RowFingerprints
from warm_snorkel.model.resume.window import with_earlier_rows
from warm_snorkel.proposals.candidate import Candidate
from warm_snorkel.rules.lf.votes import ABSTAIN
from warm_snorkel.utils.arrays import Floats, Mask, Positions, Vote, Votes, class_sums, one_hot, softmax
from warm_snorkel.utils.concurrency.locking import synchronized
from warm_snorkel.utils.frames import as_pandas
from warm_snorkel.utils.ties import probs_to_preds
from warm_snorkel.utils.validation import checked_whole

FIRST_ROUND = 3  # rules kept in it; later rounds keep one
VERIFIER_STEPS, VERIFIER_RATE = 25, 0.04  # as far as the published 1,000 steps at 0.001 get


class CommittedSet(NamedTuple):
    """The rules kept, in order, and the verifier's weights for them."""

    notes: dict[Candidate, str]
    weights: Floats


@synchronized
class Snuba(RuleDiscovery):
    """Builds new rules from the answers so far, each one aimed at the rows that the last ones leave in doubt.

    Parameters
    ----------
    cardinality, seed
        As in `WARMLabelModel`. The seed breaks ties between equally good rules.
    lfs
        The rules that you already have, if any. New rules are drawn to the rows that these leave out.
    features
        The columns (numeric, categorical or text) that new rules may read.
    most
        The largest number of new rules.

    Examples
    --------
    >>> df = pd.DataFrame({"temperature": [36 + tenths / 10 for tenths in range(50)]})
    >>> snuba = Snuba(features=["temperature"])
    >>> snuba.fit(df)
    >>> snuba.teach({3: 0, 15: 0, 25: 1, 40: 1})
    >>> [(lf.name, lf.params) for lf in snuba.suggest()]
    [('temperature_split', {'threshold': 38.0})]
    """

    def __init__(
        self,
        cardinality: int = 2,
        *,
        lfs: Sequence[LabelingFunction] | None = None,
        features: Iterable[Hashable] | None = None,
        most: int = 25,
        seed: int = 0,
    ) -> None:
        super().__init__(cardinality, lfs, features, seed)
        self.most = checked_whole("most", most, least=1)
        self._answer_log = AnswerLog()
        self._committed: CommittedSet | None = None

    def fit(
        self, df: Any, answers: Mapping[Any, int] | pd.Series | None = None, *, earlier: Any = None
    ) -> None:
        """Take the pool, and some `answers` with it. Old answers and `earlier` are as in the model."""
        data, log, fingerprints = self._read(df), self._answer_log, self._fingerprints()
        old = self._data.pool if self._data else None
        pool = with_earlier_rows(data.pool, as_pandas(earlier), old, log, fingerprints)
        if fingerprints:
            log = log.moved_to(pool, fingerprints)
        else:
            log = AnswerLog(levels=pool.levels, n_rows=pool.n_rows)
        log = log if answers is None else log.with_answers(pool, answers, None, {})
        self._data, self._answer_log, self._committed = replace(data, pool=pool), log, None

    def teach(self, answers: Mapping[Any, int] | pd.Series) -> None:
        """Add a mapping or Series of row to class, such as another model's `answers`."""
        self._answer_log = self._answer_log.with_answers(self._fitted().pool, answers, None, {})
        self._committed = None

    def forget(self, rows: Any) -> None:
        """Withdraw the answers of these rows."""
        self._answer_log, self._committed = self._answer_log.without(self._fitted().pool, rows), None

    @property
    def answers(self) -> pd.Series:
        return self._answer_log.series(self._fingerprints())

    def predict_proba(self, df: pd.DataFrame) -> np.ndarray:
        """(n, classes) probabilities by Snuba's own verifier, from the new rules alone, unrefined."""
        committed, df = self._built(), as_pandas(df)
        if not isinstance(df, pd.DataFrame):
            raise WarmError(f"New rules read columns, so pass a pandas frame, not a {type(df).__name__}.")
        if missing := [rule.column for rule in committed.notes if rule.column not in df.columns]:
            raise WarmError(f"The feature {missing[0]!r} is not a column of the frame.")
        return _posterior(_vote_matrix(committed.notes, df), committed.weights, self.cardinality)

    def predict(self, df: pd.DataFrame) -> np.ndarray:
        """(n,) labels by `predict_proba`, with -1 on a tie."""
        return probs_to_preds(self.predict_proba(df))

    def _fingerprints(self) -> RowFingerprints | None:
        answered = list(self._answer_log.classes)
        return RowFingerprints.of(self._fitted().pool, answered) if answered else None

    def _found(self) -> dict[Candidate, str]:
        return self._built().notes

    def _built(self) -> CommittedSet:
        data = self._fitted()
        answers = self._answer_log.answers.in_order(data.pool)
        if len(set(answers.classes)) < 2:
            found = f"all {len(answers)} are of one class" if len(answers) else "there are none"
            raise WarmError(
                f"Snuba needs answers of at least two classes, but {found}. Answer more rows first."
            )
        if self._committed is None:
            self._committed = _synthesise_prune_verify(data, answers, self.most, self.seed)
        return self._committed


def _synthesise_prune_verify(data: SampledPool, answers: AnswerArrays, most: int, seed: int) -> CommittedSet:
    """Synthesise, prune and verify, until the verifier is sure of every answered row."""
    k, answered = data.pool.encoder.cardinality, data.pool.source(answers.positions)
    stumps = Stumps(data, answered, answers.classes)
    kept: dict[Candidate, Votes] = {}
    seen = set(bucket_keys(data.votes.T).tolist())
    voters = (data.votes != ABSTAIN).sum(axis=1)
    weights: Floats = np.empty(0)
    focus = np.ones(len(answers), bool)
    while focus.any() and len(kept) < most:
        found = stumps.synthesise(_with_contrast(focus, answers.classes))
        overlaps = stumps.overlaps(found, voters)
        scores = (np.array([stump.share_right for stump in found]) + 1 - overlaps) / 2
        draws = np.random.default_rng(seed).random(len(found))
        before, wanted = len(kept), min(len(kept) + 1 if kept else FIRST_ROUND, most)
        for place in np.lexsort((draws, -scores.round(9))):
            if len(kept) == wanted:
                break
            candidate = found[place].candidate()
            if candidate in kept:
                continue
            votes = candidate.votes(data.sample)
            key = int(bucket_keys(votes[None])[0])
            if key not in seen:
                seen.add(key)
                kept[candidate], voters = votes, voters + (votes != ABSTAIN)
        if len(kept) == before:
            break
        weights = _verify(np.column_stack(list(kept.values())), k)
        surest = _posterior(_vote_matrix(kept, answered), weights, k).max(axis=1)
        focus = surest <= 1 / k + (1 - 1 / k) * max(1 - 2 * len(kept) ** -1.5, 0) + 1e-9
    return CommittedSet({rule: _note(rule.votes(answered), answers.classes) for rule in kept}, weights)


def _with_contrast(focus: Mask, classes: Positions) -> Mask:
    """A stump needs two classes, so doubtful rows of only one are set against the answers of the others."""
    return focus if len(set(classes[focus])) > 1 else focus | (classes != classes[focus][0])


def _vote_matrix(rules: Iterable[Candidate], frame: pd.DataFrame) -> Votes:
    return np.column_stack([np.empty((len(frame), 0), Vote), *(rule.votes(frame) for rule in rules)])


def _posterior(votes: Votes, weights: Floats, k: int) -> Floats:
    return softmax(class_sums(one_hot(votes, k), np.repeat(weights[:, None], k, axis=1)))


def _verify(votes: Votes, k: int) -> Floats:
    """Move each weight from 1 towards the log-odds of its rule's expected agreement with the posterior."""
    patterns, which = distinct_patterns(votes)
    counts, cast = np.bincount(which), patterns != ABSTAIN
    totals, weights = np.maximum(counts @ cast, 1), np.ones(votes.shape[1])
    for _ in range(VERIFIER_STEPS):
        posterior = _posterior(patterns, weights, k)
        agreeing = np.take_along_axis(posterior, patterns.astype(np.intp), axis=1) * cast
        accuracy = np.clip(counts @ agreeing / totals, 1e-9, 1 - 1e-9)
        log_odds = np.clip(np.log((k - 1) * accuracy / (1 - accuracy)), -10, 10)
        weights += VERIFIER_RATE * totals / totals.sum() * (log_odds - weights)
    return weights


def _note(votes: Votes, classes: Positions) -> str:
    right, cast = np.count_nonzero(votes == classes), np.count_nonzero(votes != ABSTAIN)
    return f"Right on {right} of {cast} answered rows, to which it was fitted."
