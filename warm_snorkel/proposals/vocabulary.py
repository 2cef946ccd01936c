"""The tests that rules can be made of: thresholds on numbers, and the common categories and words."""

from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from warm_snorkel.errors import WarmError
from warm_snorkel.model.data.features.coders import MAX_CATEGORIES, MAX_WORDS, NUMERIC_KINDS, FeatureCoder
from warm_snorkel.proposals.candidate import Candidate
from warm_snorkel.proposals.words import words_in

MIN_ROWS = 20  # that hold a word or category; fewer in a pool of under a thousand rows
MAX_LIST_WORDS = 30_000
MAX_SHARE = 0.9  # of the rows, for a word


@dataclass(frozen=True)
class Vocabulary:
    """A test is a `Candidate` that does not vote yet."""

    numbers: list[Candidate]  # one for each numeric column; the method picks the value
    tokens: list[Candidate]
    for_lists: bool = False

    @classmethod
    def learn(cls, sample: pd.DataFrame, coder: FeatureCoder, *, for_lists: bool = False) -> Self:
        """`coder` has already told numbers from categories and text. Dates and durations are left out.

        An item of a list may be rarer than a rule's only word, and may be a stop word or a pair of words.
        """
        min_rows = 2 if for_lists else int(np.clip(len(sample) // 50, 2, MIN_ROWS))
        is_text = {each.column: each.is_text for each in coder.tokens}
        numbers, tokens = [], []
        for name in coder.columns:
            column, kind = sample[name], pd.api.types.infer_dtype(sample[name])
            if is_text.get(name):
                words = _common_words(column, min_rows, for_lists)
                tokens += [Candidate("word", _plain(name), word) for word in words]
            elif name in is_text or kind == "boolean":
                tokens += [Candidate("category", _plain(name), each) for each in _common(column, min_rows)]
            elif kind in NUMERIC_KINDS and column.nunique() > 1:
                is_plain = isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf"
                numbers.append(Candidate("threshold", _plain(name), 0.0, checks_missing=not is_plain))
        if not numbers and not tokens:
            raise WarmError(
                f"No rule can be made from the features {coder.columns}. Name columns of numbers that vary, "
                f"or with categories or words that occur in at least {min_rows} rows."
            )
        return cls(numbers, tokens, for_lists)

    def occurrences(self, frame: pd.DataFrame) -> sparse.csr_array:
        """(tokens, rows): where each of the `tokens` holds."""
        places: dict[tuple[Hashable, str], dict[Any, int]] = {}
        for place, test in enumerate(self.tokens):
            places.setdefault((test.column, test.kind), {})[test.value] = place
        found = [
            (place_of[token], row)
            for (column, kind), place_of in places.items()
            for row, cell in enumerate(frame[column].tolist())
            for token in (words_in(cell, with_pairs=self.for_lists) if kind == "word" else _as_category(cell))
            if token in place_of
        ]
        cells = np.array(found, np.intp).reshape(-1, 2).T
        ones = np.ones(len(found), np.float32)
        return sparse.csr_array((ones, cells), shape=(len(self.tokens), len(frame)))


def _common_words(column: pd.Series, min_rows: int, for_lists: bool) -> list[str]:
    """The commonest first, and of those the shortest."""
    counts = Counter(word for text in column.tolist() for word in words_in(text, with_pairs=for_lists))
    words = [word for word, count in counts.items() if min_rows <= count <= MAX_SHARE * len(column)]
    if not for_lists:
        words = [word for word in words if len(word) > 1 and word not in ENGLISH_STOP_WORDS]
    words.sort(key=lambda word: (-counts[word], word.count(" "), word))
    return words[: MAX_LIST_WORDS if for_lists else MAX_WORDS]


def _common(column: pd.Series, min_rows: int) -> list[Any]:
    counts = Counter(each for cell in column.tolist() for each in _as_category(cell))
    return [each for each, count in counts.most_common(MAX_CATEGORIES) if min_rows <= count < len(column)]


def _as_category(cell: Any) -> Iterable[Any]:
    """The cell, if a literal can spell it."""
    cell = _plain(cell)
    return [cell] if type(cell) in (str, int, bool) or (type(cell) is float and np.isfinite(cell)) else []


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value
