"""Find the columns that hold gold labels, which must reach neither the features nor the expert.

A column with few values gets log odds of being gold from three sources: its name, how it goes with the
rules' votes, and how it goes with the answers. The answers outweigh the other two as they come in.
"""

import re
import warnings
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from warm_snorkel.errors import WarmError
from warm_snorkel.utils.names import fold

GOLD_NAMES = frozenset({"label", "gold", "gold_label", "true_label", "ground_truth"})
TELLING_WORDS = frozenset(
    {"label", "labels", "gold", "truth", "target", "outcome", "diagnosis", "gt", "annotation", "y", "class"}
)
HINTING_WORDS = frozenset(
    {"actual", "result", "response", "answer", "category", "dx", "classification", "decision", "verdict"}
)
FILLER_WORDS = frozenset(
    {"is", "has", "was", "flag", "true", "actual", "final", "ground", "id", "name", "code"}
)
UNKNOWN = frozenset({"", "-1", "?", "-", "na", "n/a", "nan", "none", "null", "unknown", "unlabeled"})
SAMPLE_ROWS = 3000
EXTRA_VALUES = 4  # gold labels may be finer than the classes, such as the grades of a disease

# Log odds.
TELLING_NAME, HINTING_NAME = 6.0, 3.5
VOTES_UNRELATED, VOTES_RELATED, NO_VOTES, VOTES_EXPLAINED = -4.5, -3.0, -2.5, 0.5
FLAWLESS, MIN_FLAWLESS_ANSWERS = 2.5, 20  # for matching every answer, even if few are of a rare class

MIN_CORRELATION = 0.28
MIN_EXPLAINED_SHARE = 0.55
# How often an answer copies the column, rather than being drawn blindly. Experts make mistakes too.
GOLD_COPY_RATES, GOLD_WEIGHTS = np.array([0.99, 0.9, 0.8, 0.6]), np.array([0.6, 0.27, 0.1, 0.03])
FEATURE_COPY_RATES = np.linspace(0, 0.8, 9)


def gold_columns(
    table: pd.DataFrame,
    classes: Sequence[str] | None,
    *,
    lfs: Sequence[Any] = (),
    answers: Mapping[Hashable, int] | None = None,
) -> list[str]:
    """The columns that seem to hold gold labels. `answers` gives class ids by the table's index."""
    return GoldFinder(table, classes, lfs=lfs).columns(answers)


class GoldFinder:
    """`gold_columns` for one table, which is quick to ask again after each answer."""

    def __init__(
        self, table: pd.DataFrame, classes: Sequence[str] | None, *, lfs: Sequence[Any] = ()
    ) -> None:
        self._table, self._classes, self._lfs = table, [fold(name) for name in classes or ()], list(lfs)
        self._sample = table
        if len(table) > SAMPLE_ROWS:
            order = pd.util.hash_pandas_object(table.index).to_numpy()
            self._sample = table.iloc[np.argpartition(order, SAMPLE_ROWS)[:SAMPLE_ROWS]]
        self._is_read: dict[str, bool] = {}

    def columns(self, answers: Mapping[Hashable, int] | None = None) -> list[str]:
        """The likely gold labels, in the table's order. A column that a rule reads is taken for an input."""
        answers = answers or {}
        rows, given = self._table.index.get_indexer(pd.Index(list(answers))), np.array([*answers.values()])
        rows, given = rows[rows >= 0], given[rows >= 0]
        likely = {
            name
            for name, odds in self._prior_odds.items()
            if odds + _answer_evidence(self._codes[name].iloc[rows].to_numpy(), given) > 0
        }
        return [
            name
            for name in self._table.columns
            if fold(name) in GOLD_NAMES or (name in likely and not self._rules_read(name))
        ]

    @cached_property
    def _votes(self) -> np.ndarray:
        return self._vote(self._sample)

    @cached_property
    def _cardinality(self) -> int:
        return len(self._classes) or max(2, int(self._votes.max(initial=0)) + 1)

    @cached_property
    def _spellings(self) -> dict[str, tuple[np.ndarray, list[str]]]:
        """For each column with few values: every row's place in their list, or -1 for an empty cell."""
        found, most = {}, 3 * (self._cardinality + EXTRA_VALUES)  # a value may be spelled in several ways
        for name in self._table.columns:
            try:
                if self._sample[name].nunique() <= most:
                    codes, values = self._table[name].factorize()
                    if len(values) <= most:
                        found[name] = codes.astype(np.int16), [fold(v).removesuffix(".0") for v in values]
            except TypeError:  # cells that are lists
                continue
        return found

    @cached_property
    def _codes(self) -> dict[str, pd.Series]:
        """The columns that could be labels, with their values numbered and -1 for unknown."""
        coded = {}
        for name, (codes, spellings) in self._spellings.items():
            values = sorted(set(spellings))
            if len(values) > self._cardinality:
                values = [value for value in values if value not in UNKNOWN or value in self._classes]
            if 0 < len(values) <= self._cardinality + EXTRA_VALUES:
                numbers = [values.index(value) if value in values else -1 for value in spellings]
                coded[name] = pd.Series(np.array([*numbers, -1], np.int16)[codes], self._table.index)
        return coded

    @cached_property
    def _prior_odds(self) -> dict[str, float]:
        from_votes = self._odds_from_votes()
        return {
            name: np.inf if self._holds_class_names(name) else from_votes[name] + self._odds_from_name(name)
            for name in self._codes
            if self._codes[name].max() > 0 or self._codes[name].min() < 0 or self._holds_class_names(name)
        }

    @cached_property
    def _distinctive_classes(self) -> set[str]:
        # Many ordinary columns hold yes and no, or small numbers.
        return {each for each in self._classes if not each.isdigit()} - {"yes", "no", "true", "false"}

    def _holds_class_names(self, name: str) -> bool:
        names = self._distinctive_classes
        values = set(self._spellings[name][1])
        return bool(values & names) and values <= names | UNKNOWN

    def _odds_from_name(self, name: str) -> float:
        """`outcome` and `is_spam` tell; `earlier_outcome` and `spam_reports` only hint."""
        words = set(_words(name)) - FILLER_WORDS or set(_words(name))
        classes = [set(_words(each)) - FILLER_WORDS for each in self._distinctive_classes]
        if words and (words <= TELLING_WORDS or words in classes):
            return TELLING_NAME
        hints = words & (TELLING_WORDS | HINTING_WORDS) or any(each and each <= words for each in classes)
        return HINTING_NAME if hints and self._codes[name].max() < self._cardinality else 0.0

    def _odds_from_votes(self) -> dict[str, float]:
        """Gold labels go with the votes better than any other column, and explain why rules agree."""
        positions = (
            self._table.index.get_indexer(self._sample.index) if self._sample is not self._table else ...
        )
        codes = {name: column.to_numpy()[positions] for name, column in self._codes.items()}
        odds, strengths = {}, {}
        for name, values in codes.items():
            known = values >= 0
            values, votes = np.unique(values[known], return_inverse=True)[1], self._votes[known]
            if known.sum() < 20 or not values.max() or not (votes != votes[0]).any():
                odds[name] = NO_VOTES
                continue
            strength, share = _association(values, votes, self._cardinality)
            noise = np.sqrt(values.max() / len(values))
            odds[name] = VOTES_RELATED if strength > 2.5 * noise else VOTES_UNRELATED
            could_be_gold = values.max() < self._cardinality and strength > 3.5 * noise
            if could_be_gold and (
                strength >= MIN_CORRELATION if share is None else share >= MIN_EXPLAINED_SHARE
            ):
                strengths[name] = strength
        best = 0.0
        for name in sorted(strengths, key=lambda name: -strengths[name]):
            if strengths[name] >= 0.9 * best and not self._rules_read(name):
                best, odds[name] = max(best, strengths[name]), VOTES_EXPLAINED
        return odds

    def _rules_read(self, name: str) -> bool:
        """Whether the rules vote otherwise without the column; their source may not be at hand."""
        if name not in self._is_read:
            self._is_read[name] = not np.array_equal(self._vote(self._sample.drop(columns=name)), self._votes)
        return self._is_read[name]

    def _vote(self, rows: pd.DataFrame) -> np.ndarray:
        if self._lfs:
            from warm_snorkel import ColumnarLFApplier

            # Faults in the rules are for `fit` to report.
            with warnings.catch_warnings(action="ignore"):
                try:
                    return ColumnarLFApplier(self._lfs).apply(rows, progress_bar=False, fault_tolerant=True)
                except WarmError:
                    pass
        return np.full((len(rows), len(self._lfs)), -1)


def _words(name: object) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+", fold(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name))))


def _association(values: np.ndarray, votes: np.ndarray, k: int) -> tuple[float, float | None]:
    """A column's correlation with the votes, and the share of two rules' covariance that it explains.

    Rules that err independently covary only through the class, so the share is near 1 for gold labels.
    Rules that err together lower it, so it is taken from the pairs at the upper quartile. It is None if no
    pair of rules can tell.
    """
    from scipy.sparse import csr_array

    n = len(values)
    groups = csr_array((np.ones(n), (values, np.arange(n))))
    sizes = np.bincount(values)[:, None]
    covariance = explained = np.zeros((votes.shape[1],) * 2)
    for class_id in np.intersect1d(votes, np.arange(k)):
        voted = (votes == class_id) - (votes >= 0) / k
        voted -= voted.mean(axis=0)
        between = (groups @ voted) / np.sqrt(sizes)
        covariance, explained = covariance + voted.T @ voted, explained + between.T @ between
    spread = np.sqrt(np.maximum(np.diag(covariance), 1e-12))
    strength = max(
        np.sqrt(np.max(np.diag(explained) / spread**2)),
        np.sqrt(abs(explained.sum()) / max(covariance.sum(), 1e-6)),
    )
    correlation = np.triu(np.abs(covariance) / np.outer(spread, spread), 1)
    pairs = (correlation > max(0.05, 3 / np.sqrt(n))) & (correlation < 0.5)
    if not pairs.any():
        return float(strength), None
    return float(strength), float(np.quantile(explained[pairs] / covariance[pairs], 0.75))


def _answer_evidence(values: np.ndarray, answers: np.ndarray) -> float:
    """The log likelihood ratio of a column being gold labels rather than a feature, under its best coding."""
    values, answers = values[values >= 0], answers[values >= 0]
    if len(values) < 2:
        return 0.0
    counts = np.zeros((values.max() + 1, answers.max() + 1))
    np.add.at(counts, (values, answers), 1)
    counts = counts[counts.any(axis=1)][:, counts.any(axis=0)]
    if 1 < len(counts) < counts.shape[1]:  # the column may flag one class among several
        counts = counts.T
    chance = (counts.sum(axis=0) + 0.5) / (counts.sum() + 1)
    is_match = np.eye(counts.shape[1])[counts.argmax(axis=1)]
    counts = counts - is_match  # one answer for each value went into choosing the coding

    def log_likelihoods(rates: np.ndarray) -> np.ndarray:
        rates = rates[:, None, None]
        return (counts * np.log(rates * is_match + (1 - rates) * chance)).sum(axis=(1, 2))

    as_gold = np.logaddexp.reduce(log_likelihoods(GOLD_COPY_RATES) + np.log(GOLD_WEIGHTS))
    as_feature = np.logaddexp.reduce(log_likelihoods(FEATURE_COPY_RATES)) - np.log(len(FEATURE_COPY_RATES))
    is_flawless = (
        len(values) >= MIN_FLAWLESS_ANSWERS
        and counts.any(axis=0).sum() > 1
        and not counts[is_match == 0].any()
    )
    return float(as_gold - as_feature) + FLAWLESS * is_flawless
