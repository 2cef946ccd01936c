"""The conditions that pick out the rows with the most weight, where a row's weight may be negative."""

from collections import defaultdict
from collections.abc import Container, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from warm_snorkel.proposals.conditions import Condition
from warm_snorkel.proposals.vocabulary import Vocabulary
from warm_snorkel.utils.arrays import Floats, Mask
from warm_snorkel.utils.rounding import round_between

MAX_LISTED, MAX_LETTERS = 16, 190  # of a list of words or categories, with its quotes and commas
PRICE, PRICE_SHARE = 0.8, 0.01  # what each item must add: in rows, and as a share of what the list has
SECOND_TEST = 1.15  # times the gain that a rule of two tests must have
BINS, FIRST_TESTS = 48, 8


class Match(NamedTuple):
    """`gain` is the weight of its rows, less the price of its items."""

    conditions: tuple[Condition, ...]
    rows: Mask
    gain: float


class Matcher:
    def __init__(self, sample: pd.DataFrame, vocabulary: Vocabulary) -> None:
        self._numbers = vocabulary.numbers
        self._values = [sample[each.column].to_numpy(float, na_value=np.nan) for each in self._numbers]
        self._cuts = [_cuts(values) for values in self._values]
        self._bins = _in_bins(self._values, self._cuts, len(sample))
        places, occurrences = defaultdict(list), vocabulary.occurrences(sample)
        for place, token in enumerate(vocabulary.tokens):
            places[token.kind, token.column].append(place)
        self._lists = [
            _List(kind, column, [vocabulary.tokens[at].value for at in own], occurrences[own], sample[column])
            for (kind, column), own in places.items()
        ]

    def single(self, weights: Floats, barred: Container[Any] = ()) -> Match | None:
        return max(self._singles(weights, barred), key=lambda match: match.gain, default=None)

    def best(self, weights: Floats, barred: Container[Any]) -> Match | None:
        """One condition, or two that must both hold."""
        best = self.single(weights, barred)
        # The first of two need not gain by itself; it must only stand out from the other rows.
        starts = sorted(self._singles(weights - weights.mean(), barred), key=lambda match: -match.gain)
        for start in starts[:FIRST_TESTS]:
            second = self.single(weights * start.rows, barred)
            first = second and self.single(weights * second.rows, barred)
            if not first or not second or first.conditions == second.conditions:
                continue
            rows = first.rows & second.rows
            gain = (first.gain - _price(second, weights * start.rows) - PRICE) / SECOND_TEST
            if best is None or gain > max(best.gain, 0):
                conditions = sorted(first.conditions + second.conditions, key=lambda each: not each.holds)
                best = Match(tuple(conditions), rows, gain)
        return best

    def _singles(self, weights: Floats, barred: Container[Any]) -> Iterator[Match]:
        """The best of each list, and of the few best columns of numbers that are not `barred`."""
        for each in self._lists:
            yield from each.matches(weights)
        if not self._numbers:
            return
        below = (self._bins @ weights).reshape(-1, BINS + 1).cumsum(axis=1)
        gains = np.stack([below[:, :-1], below[:, -1:] - below[:, :-1]], axis=1)  # (columns, sides, cuts)
        gains = np.where(np.arange(BINS) < np.array([*map(len, self._cuts)])[:, None, None], gains, -np.inf)
        gains[[each.column in barred for each in self._numbers]] = -np.inf
        for column in np.argsort(-gains.max(axis=(1, 2)), kind="stable")[:FIRST_TESTS]:
            if gains[column].max() == -np.inf:
                break
            is_above, cut = np.unravel_index(gains[column].argmax(), gains.shape[1:])
            test, values, limit = self._numbers[column], self._values[column], float(self._cuts[column][cut])
            condition = Condition("threshold", test.column, (limit,), bool(is_above), test.checks_missing)
            rows = values > limit if is_above else values <= limit
            yield Match((condition,), rows, gains[column].max() - PRICE)


class _List:
    """The words or categories of one column."""

    def __init__(self, kind: Any, column: Any, items: list[Any], rows: Any, cells: pd.Series) -> None:
        self._kind, self._column, self._items, self._rows = kind, column, items, rows
        self._by_row, self._is_known = rows.T.tocsr(), cells.notna().to_numpy()
        self._letters = np.array([len(repr(item)) + 2 for item in items])

    def matches(self, weights: Floats) -> Iterator[Match]:
        for holds in (True, False):
            items, rows, gain = self._greedy(weights if holds else -weights)
            if items:
                condition = Condition(self._kind, self._column, tuple(items), holds)
                if not holds:
                    rows, gain = self._is_known & ~rows, gain + weights @ self._is_known
                yield Match((condition,), rows, gain)

    def _greedy(self, weights: Floats) -> tuple[list[Any], Mask, float]:
        gains, total, room = self._rows @ weights, 0.0, MAX_LETTERS
        items: list[Any] = []
        covered = np.zeros(len(weights), bool)
        while len(items) < MAX_LISTED:
            net = np.where(self._letters <= room, gains - PRICE, -np.inf)
            best = int(net.argmax())
            if net[best] <= PRICE_SHARE * total:
                break
            rows = self._rows.indices[self._rows.indptr[best] : self._rows.indptr[best + 1]]
            rows = rows[~covered[rows]]
            gains = gains - weights[rows] @ self._by_row[rows]
            covered[rows], total, room = True, total + net[best], room - self._letters[best]
            items.append(self._items[best])
        return items, covered, total


def _price(match: Match, weights: Floats) -> float:
    return float(weights @ match.rows) - match.gain


def _cuts(values: Floats) -> Floats:
    """Round numbers between the values: at even quantiles, and closer together in the tails."""
    known = np.sort(values[np.isfinite(values)])
    distinct = np.unique(known)
    if len(distinct) <= BINS:
        return np.unique([round_between(*pair) for pair in pairwise(distinct)])
    levels = np.sin(np.linspace(0, np.pi / 2, 2 * BINS + 3)[1:-1]) ** 2
    ends = np.searchsorted(distinct, np.quantile(known, levels, method="lower"))
    lows = np.minimum(ends[:-1:2], len(distinct) - 2)
    highs = np.maximum(ends[1::2], lows + 1)
    return np.unique([round_between(*pair) for pair in zip(distinct[lows], distinct[highs], strict=True)])


def _in_bins(columns: list[Floats], cuts: list[Floats], n_rows: int) -> Any:
    """(columns times bins, rows). A missing value is in no bin."""
    known = [np.flatnonzero(~np.isnan(values)) for values in columns]
    bins = [at * (BINS + 1) + np.searchsorted(cuts[at], columns[at][rows]) for at, rows in enumerate(known)]
    cells = np.concatenate([[], *bins]).astype(int), np.concatenate([[], *known]).astype(int)
    return sparse.csr_array((np.ones(len(cells[0])), cells), shape=(len(columns) * (BINS + 1), n_rows))
