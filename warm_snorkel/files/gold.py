"""Find the columns that hold gold labels, which must reach neither the features nor the expert."""

import re
from collections.abc import Collection, Hashable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from warm_snorkel.rules import ColumnarLFApplier
from warm_snorkel.utils.names import did_you_mean, find_column, fold, matching

GOLD_NAMES = frozenset({"label", "gold", "gold_label", "true_label", "ground_truth"})
LISTS_OF_TAGS = ("tags", "labels")
TELLING_WORDS = frozenset(
    {"label", "labels", "gold", "truth", "target", "outcome", "diagnosis", "gt", "annotation", "y", "class"}
)
FILLER_WORDS = frozenset(
    {"is", "has", "was", "flag", "id", "name", "code", "value", "ground", "standard"}
    | {"true", "actual", "real", "correct", "final", "confirmed", "reference", "expert", "human", "manual"}
)
UNKNOWN = frozenset({"", "-1", "?", "-", "na", "n/a", "nan", "none", "null", "unknown", "unlabeled"})
SAMPLE_ROWS = 3000
EXTRA_VALUES = 4  # gold labels may be finer than the classes, such as the grades of a disease


def named_gold(columns: Collection[str], flag: str | None, written: str | None) -> str | None:
    """The column of `--gold`. One that the rules file names may have left the table, but not be misspelt."""
    if flag:
        return find_column(flag, columns, "for --gold")
    if written and (matching(written, columns) or did_you_mean(written, columns)):
        return find_column(written, columns, "for the setting 'gold'")
    return None


class GoldFinder:
    """Judges the columns of one table. One that a rule reads is an input, unless it is in `GOLD_NAMES`."""

    def __init__(
        self,
        table: pd.DataFrame,
        classes: Sequence[str] | None,
        lfs: Sequence[Any] = (),
        votes: Sequence[str] = (),
    ) -> None:
        """The columns of `votes` are never gold."""
        self._table, self._lfs = table, list(lfs)
        self._classes, self._spared = {fold(name) for name in classes or ()}, set(map(fold, votes))
        self._sample = table.sample(min(len(table), SAMPLE_ROWS), random_state=0)
        self._is_read: dict[str, bool] = {}

    @cached_property
    def evident(self) -> list[str]:
        """The columns with a telling name, or whose cells are class names."""
        # Many ordinary columns hold yes and no, or small numbers.
        classes = {each for each in self._classes if not each.isdigit()} - {"yes", "no", "true", "false"}

        def tells(name: str, values: set[str]) -> bool:
            # `outcome` and `is_spam` tell; `earlier_outcome` and `spam_reports` do not.
            words = _words(name)
            if words and (words <= TELLING_WORDS or words in map(_words, classes)):
                return True
            return bool(values & classes) and values <= classes | UNKNOWN

        told = [name for name, column in self._coded.items() if tells(name, {*column.categories})]
        told += filter(self._lists_classes, self._table.columns)
        return [
            name
            for name in self._table.columns
            if fold(name) in GOLD_NAMES - self._spared or (name in told and not self.is_read(name))
        ]

    def giving(self, answers: Mapping[Hashable, Any]) -> list[str]:
        """The other columns that give these answers, which are labels by row, under any coding."""
        rows = self._table.index.get_indexer(pd.Index(list(answers)))
        labels = pd.Series([*answers.values()], dtype=object).factorize()[0]
        return [
            name
            for name, column in self._coded.items()
            if _gives(column.codes[rows[rows >= 0]], labels[rows >= 0])
            and name not in self.evident
            and not self.is_read(name)
        ]

    def _lists_classes(self, name: str) -> bool:
        if fold(name) not in LISTS_OF_TAGS:
            return False
        cells = " ".join(map(fold, self._sample[name].head(100)))
        return sum(each in cells for each in self._classes) > 1

    def is_read(self, name: str) -> bool:
        """Whether the rules vote otherwise without the column. Unlike a trace, it sees past preprocessors."""
        if name not in self._is_read:
            self._is_read[name] = not np.array_equal(self._vote(self._sample.drop(columns=name)), self._votes)
        return self._is_read[name]

    @cached_property
    def _coded(self) -> dict[str, pd.Categorical]:
        """The columns with few values, however those are spelled. Cells such as "n/a" are gaps."""
        most = (len(self._classes) or max(2, self._votes.max(initial=0) + 1)) + EXTRA_VALUES
        found: dict[Any, Any] = {}
        for name, column in self._table.items():
            with suppress(TypeError):  # cells that are lists
                if fold(name) not in self._spared and self._sample[name].nunique() <= 3 * most:
                    codes, cells = column.factorize()
                    spellings = [fold(cell).removesuffix(".0") for cell in cells]
                    values = set(spellings)
                    if len(values) > most - EXTRA_VALUES:  # otherwise -1, say, may be a class
                        values -= UNKNOWN - self._classes
                    if 0 < len(values) <= most:
                        known = pd.Categorical(spellings).set_categories(sorted(values))
                        found[name] = known.take(codes, allow_fill=True)
        return found

    @cached_property
    def _votes(self) -> np.ndarray:
        return self._vote(self._sample)

    def _vote(self, rows: pd.DataFrame) -> np.ndarray:
        if not self._lfs:
            return np.empty(0, int)
        # One by one, since the rules of two tags may share a name.
        appliers = (ColumnarLFApplier([lf]) for lf in self._lfs)
        return np.hstack([each.apply(rows, progress_bar=False, fault_tolerant=True) for each in appliers])


def _words(name: object) -> set[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name))
    return set(re.findall(r"[^\W\d_]+|\d+", fold(spaced))) - FILLER_WORDS


def _gives(codes: np.ndarray, labels: np.ndarray) -> bool:
    """Whether each value goes with one class: on 20 answers, and on 20 more for each exception."""
    codes, labels = codes[codes >= 0], labels[codes >= 0]
    if not len(codes):
        return False
    counts = np.zeros((codes.max() + 1, labels.max() + 1), int)
    np.add.at(counts, (codes, labels), 1)
    exceptions = len(codes) - counts.max(axis=1).sum()
    # A value's first answer proves nothing, and where one class is rare, any column gets most answers right.
    repeats, rare = len(codes) - counts.any(axis=1).sum(), len(codes) - counts.sum(axis=0).max()
    return bool(repeats >= 18 + 20 * exceptions and rare >= 3 + 10 * exceptions)
