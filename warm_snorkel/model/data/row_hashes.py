"""Two hashes of each row, which stand in for its position so that the order of the rows cannot matter.

The *content* hash covers what the model sees of the row, and orders what it learns from. The *label* hash
covers the row's index label, and decides which of several equally good rows is asked about.
"""

import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from warm_snorkel.model.data.features.coders import as_numbers, as_strings
from warm_snorkel.rules import RuleTrace
from warm_snorkel.utils.arrays import Floats, Positions, Vote, Votes, chunks, count_votes
from warm_snorkel.utils.hashing import Hashes, mixed, row_keys, scatter

_COARSE = np.uint32(0xFFFFF800)  # a network's last bits depend on which rows it is run with
_LEADING_BITS = np.uint64(0xFFFFFFF0_00000000)
_VECTOR_HEAD = 16  # so many of a vector's numbers tell it from the others


@dataclass(frozen=True)
class RowHashes:
    content: Hashes
    label: Hashes

    @classmethod
    def of(cls, votes: Votes, traces: Sequence[RuleTrace], columns: pd.DataFrame, initial: Floats) -> Self:
        content = row_keys(votes, _factors(votes.shape[1]))
        for name, values in _quantities(traces, columns, initial):
            if values.dtype != np.uint64:
                values = np.where(np.isnan(values), 0, (values + 0).view(np.uint32) + np.uint32(1))
            content += values * (mixed(np.array([zlib.crc32(name.encode())], np.uint64)) | np.uint64(1))
        return cls(mixed(content), label_hashes(columns.index))

    @classmethod
    def joined(cls, partitions: Sequence[Self]) -> Self:
        return cls(
            np.hstack([each.content for each in partitions]), np.hstack([each.label for each in partitions])
        )

    def ordered_by(self, columns: pd.DataFrame) -> "RowHashes":
        """The same, but in an order that hardly depends on anything but these columns."""
        own = RowHashes.of(np.empty((len(columns), 0), Vote), (), columns, np.empty(0)).content
        return RowHashes(own & _LEADING_BITS | self.content & ~_LEADING_BITS, self.label)

    def take(self, rows: Positions | slice) -> "RowHashes":
        return RowHashes(self.content[rows], self.label[rows])

    def draws(self, seed: int) -> Floats:
        """A number in [0, 1) for each row, fixed by its label and the seed."""
        return scatter(self.label, seed)


def content_order(
    votes: Votes, traces: Sequence[RuleTrace], columns: pd.DataFrame, initial: Floats, row_hashes: RowHashes
) -> Positions:
    """Sort rows by their votes, then their margins and features. Unlike a hash, this ignores the units."""
    # In this order, so that a rule's copy or name changes nothing.
    rules = column_order(votes, int(votes.max(initial=0)) + 1)
    traces = [traces[rule] for rule in rules] if traces else traces
    ranks = np.zeros(len(votes), np.intp)
    if len(rules):
        patterns = np.ascontiguousarray(votes[:, rules]).view(f"V{len(rules) * votes.itemsize}").ravel()
        ranks = np.unique(patterns, return_inverse=True)[1]
    for _, values in _quantities(traces, columns, initial):
        if ranks.max() == len(ranks) - 1:
            break
        ranks = np.unique(
            ranks * len(ranks) + np.unique(values, return_inverse=True)[1], return_inverse=True
        )[1]
    return np.lexsort((row_hashes.label, ranks))


def column_order(votes: Votes, cardinality: int) -> Positions:
    """Sort a matrix's columns by their counts of votes, and equal ones by the company that they vote in."""
    counts = count_votes(votes, cardinality)
    ranks = np.unique(counts, axis=0, return_inverse=True)[1].ravel()
    while len(tied := np.flatnonzero((np.bincount(ranks)[ranks] > 1) & counts.any(axis=1))):
        factors, company = _factors(len(ranks))[ranks], np.zeros(len(ranks), np.uint64)
        for chunk in chunks(*votes.shape):
            company[tied] += mixed(row_keys(votes[chunk], factors)) @ votes[chunk][:, tied].astype("u8")
        keys = np.column_stack([ranks.astype(np.uint64), company])
        before, ranks = ranks.max(), np.unique(keys, axis=0, return_inverse=True)[1].ravel()
        if ranks.max() == before:
            break
    return np.argsort(ranks, kind="stable")


def label_hashes(index: pd.Index) -> Hashes:
    """The same for a label in any dtype that holds it."""
    hashes = np.zeros(len(index), np.uint64)
    for level in range(index.nlevels):
        hashes = mixed(hashes + _level_codes(index.get_level_values(level)))
    return hashes


def _level_codes(labels: pd.Index) -> Hashes:
    if isinstance(labels, pd.CategoricalIndex):
        labels = pd.Index(np.asarray(labels), tupleize_cols=False)
    labels = labels.infer_objects()
    if isinstance(labels, pd.DatetimeIndex | pd.TimedeltaIndex):
        kind = labels.dtype.kind
        return labels.to_numpy(f"{kind}8[{labels.unit}]").astype(f"{kind}8[us]").view(np.uint64)
    if labels.dtype.kind in "iub" and not labels.hasnans:
        return np.asarray(labels).astype(np.uint64)
    if labels.dtype.kind == "f":
        numbers = labels.to_numpy(float, na_value=np.nan)
        is_whole = (numbers == np.floor(numbers)) & (abs(numbers) < 2**63)
        return np.where(is_whole, np.where(is_whole, numbers, 0).astype("i8"), numbers.view("i8")).view("u8")
    if isinstance(labels.dtype, pd.StringDtype) and not labels.hasnans:
        with suppress(UnicodeEncodeError):  # the same hashes, without a loop in Python
            return pd.util.hash_array(labels.to_numpy(object), categorize=False)
    return _text_hashes(labels.tolist())


def _text_hashes(cells: list[object]) -> Hashes:
    encoded = np.array([str(cell).encode(errors="surrogatepass") for cell in cells], object)
    return pd.util.hash_array(encoded, categorize=False)


def _quantities(
    traces: Sequence[RuleTrace], columns: pd.DataFrame, initial: Floats
) -> Iterator[tuple[str, np.ndarray]]:
    """All that the model sees beside the votes, by name: float32 numbers, or hashes of text."""
    for rule, trace in enumerate(traces):
        for key, margins in sorted(_swaying_margins(trace, initial).items()):
            yield f"{rule} {key}", margins
        if trace.probabilities is not None:
            weighted = trace.probabilities @ np.sqrt(np.arange(trace.probabilities.shape[1]) + 2)
            yield f"{rule}", _single(weighted.round(5))
    for place, (_, column) in enumerate(columns.items()):
        if (numbers := as_numbers(column)) is None:
            codes, distinct = pd.factorize(as_strings(column))
            yield f"{place}", np.where(column.isna(), np.uint64(0), _text_hashes(distinct.tolist())[codes])
        else:
            for at, values in enumerate(np.atleast_2d(numbers.T)[:_VECTOR_HEAD]):
                yield f"{place} {at}", _single(values)


def _swaying_margins(trace: RuleTrace, initial: Floats) -> dict[tuple[object, ...], NDArray[np.float32]]:
    """NaN where a comparison cannot sway the vote. How a trace lists them depends on the rows that it met."""
    margins = []
    for comparison in trace.comparisons:
        if comparison.cut is not None:
            margins.append(_single(comparison.cut.critical))
        else:
            margins.append((_single(comparison.margin(initial)).view(np.uint32) & _COARSE).view(np.float32))
    found: dict[tuple[object, ...], list[NDArray[np.float32]]] = defaultdict(list)
    for voted, terms in trace.terms.items():
        for term in terms:
            for place, outcome in term.literals:
                own = margins[place] if term.rows is None else np.where(term.rows, margins[place], np.nan)
                found[
                    int(voted), tuple(map(int, trace.comparisons[place].param_indices)), bool(outcome)
                ].append(own)
    extremes = {}
    for key, several in found.items():
        extremes[*key, "highest"] = highest = reduce(np.fmax, several)
        if len(several) > 1:
            lowest = reduce(np.fmin, several)
            extremes[*key, "lowest"] = np.where(lowest < highest, lowest, np.nan)
    return extremes


def _single(numbers: Floats) -> NDArray[np.float32]:
    """Parsers disagree on a fraction's last digits, which single precision drops."""
    with np.errstate(over="ignore"):
        return numbers.astype(np.float32)


def _factors(count: int) -> Hashes:
    return mixed(np.arange(1, count + 1, dtype=np.uint64))
