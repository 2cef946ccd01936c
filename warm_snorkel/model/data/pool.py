"""The rows that a model was fitted on.

Methods see a pool only through a sample chosen by content, the answered rows, and functions mapped over
its partitions. So a pool that is spread over machines gives the same model as one in memory.
"""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from warm_snorkel.errors import WarmError
from warm_snorkel.model.data.cell_codes import object_checksums
from warm_snorkel.model.data.encoding import Encoder, Rows, Traced
from warm_snorkel.model.data.features.deferred import DeferredFeatures
from warm_snorkel.model.data.row_hashes import RowHashes
from warm_snorkel.model.data.sampling import draw_sample
from warm_snorkel.model.data.tag_name import TagName
from warm_snorkel.model.data.tracer import Tracer
from warm_snorkel.rules import ParameterSet, check_refinable
from warm_snorkel.utils.arrays import Positions, Votes, count_votes
from warm_snorkel.utils.hashing import systematic_sample

T = TypeVar("T")

SAMPLE_ROWS = 20_000
REFERENCE_ROWS = 4_000
VALIDATION_ROWS = 16


class Pool(ABC):
    n_rows: int
    is_matrix: bool
    counts: np.ndarray  # (rules, classes): votes in the whole pool, at the user's own values
    encoder: Encoder
    levels: tuple[Hashable, ...]  # the names of the index's levels
    sample_positions: Positions  # in the order of their content
    order: Positions  # where each of the caller's rules is among the pool's
    rule_names: tuple[str, ...] | None  # in the pool's order
    data: Any  # the frame or matrix, as a frame
    partitions: Sequence[Any] = ()  # of a Dask frame, as they were at `fit`
    tracer: Tracer  # unless the pool is a matrix
    traced: Any  # what it gave; for a Dask frame, by partition
    earlier: Any = None  # a frame of rows that have left the pool, but can still be answered

    @abstractmethod
    def map(self, function: Callable[[Rows, int], T]) -> list[T]:
        """Call `function(rows, position of the first)` on each partition, in order."""

    def skim(self, function: Callable[[Rows, int], T]) -> list[T]:
        """Like `map`, for a function that needs neither `traces` nor `votes_at`: less is read from disk."""
        return self.map(function)

    @abstractmethod
    def scan(self, function: Callable[[pd.DataFrame], T]) -> list[T]:
        """Like `map`, but on the partitions as the user gave them."""

    @abstractmethod
    def stack(self, function: Callable[[Rows], np.ndarray]) -> Any:
        """Call `function(rows)` on each partition, and join the results into one array, in the same order."""

    @abstractmethod
    def tabulate(self, function: Callable[[Rows, int], pd.DataFrame]) -> Any:
        """Like `map`, but join the partitions' frames into one with the pool's index."""

    @abstractmethod
    def holds(self, data: Any) -> bool:
        """Whether `data` is surely this pool's own frame, so that the rules need not run again."""

    @abstractmethod
    def traced_at(self, positions: Positions) -> Traced:
        """Fetch a few rows before they are encoded."""

    @abstractmethod
    def take(self, positions: Positions) -> Rows:
        """Fetch a few rows."""

    @abstractmethod
    def source(self, positions: Positions) -> pd.DataFrame:
        """Fetch a few rows as the user gave them."""

    @abstractmethod
    def names(self, positions: Positions) -> pd.Index:
        """Like `index_at`, but raises if a label would not name one row alone."""

    @abstractmethod
    def find(self, names: Sequence[Hashable]) -> Positions:
        """The positions of some index labels, with -1 for unknown ones. Raises if they are not unique."""

    def index_at(self, positions: Positions) -> pd.Index:
        """The index labels of some rows, whether or not they are unique."""
        return self.traced_at(positions).columns.index

    def hashes_at(self, positions: Positions) -> RowHashes:
        return self.take(positions).row_hashes

    @cached_property
    def validation_rows(self) -> Positions:
        """A few rows whose labels show, in another frame, whether it was renumbered."""
        return self.sample_positions[systematic_sample(len(self.sample_positions), VALIDATION_ROWS)]

    @cached_property
    def sample(self) -> Rows:
        """The rows that stand for the pool in what is learned once."""
        return self.take(self.sample_positions).confined()

    @cached_property
    def reference(self) -> Rows:
        """Fewer rows, that stand for the pool in what is worked out again after each answer."""
        return self.sample.take(systematic_sample(len(self.sample), REFERENCE_ROWS))

    @cached_property
    def reference_positions(self) -> Positions:
        return self.sample_positions[systematic_sample(len(self.sample_positions), REFERENCE_ROWS)]

    def locate(self, names: Sequence[Hashable]) -> Positions:
        """Like `find`, but an unknown label is an error."""
        if wrong := [name for name in names if not pd.api.types.is_hashable(name)]:
            raise WarmError(f"A {type(wrong[0]).__name__} is not a row. Name rows as `query` returns them.")
        positions = self.find(names)
        if (positions < 0).any():
            expected = (
                f"positions from 0 to {self.n_rows - 1}" if self.is_matrix else "the frame's index labels"
            )
            raise WarmError(
                f"Row {names[int(positions.argmin())]!r} is not in the pool. Rows are named by {expected}, "
                "as `query` returns them."
            )
        return positions


class MemoryPool(Pool):
    """A pandas frame or a vote matrix."""

    def __init__(
        self,
        traced: Traced,
        source: pd.DataFrame | Votes,
        parameters: ParameterSet | None,
        order: Positions,
        k: int,
        progress_bar: bool = False,
    ) -> None:
        self.n_rows, self.is_matrix = len(traced.votes), not isinstance(source, pd.DataFrame)
        self.order, self.rule_names = order, names_of(parameters)
        if parameters is not None and traced.traces is not None:
            check_refinable(parameters, traced.traces)
        # A snapshot, so that later edits cannot change what an answer was about. pandas 3 copies lazily.
        if isinstance(source, pd.DataFrame):
            self.data = source.copy(deep=pd.__version__ < "3")
        else:
            self.data = pd.DataFrame(source, copy=False)
        self.levels = tuple(self.data.index.names)
        self.counts = count_votes(traced.votes, k)
        initial = np.empty(0) if parameters is None else parameters.initial
        traced = traced.hashed(initial)
        row_hashes: Any = traced.row_hashes
        drawn = draw_sample(lambda function: [function(row_hashes, 0)], self.n_rows, SAMPLE_ROWS)
        self.sample_positions = drawn[traced.take(drawn).content_order(initial)]
        sample = traced.take(self.sample_positions).embedded(progress_bar)
        self.encoder = Encoder.learn(sample, self.counts, parameters)
        features: Any = None
        if traced.deferred:
            features = DeferredFeatures(self.encoder.features, traced.columns, traced.deferred, progress_bar)
        self.traced, self._rows = traced, self.encoder.encode(traced, features)
        self._checksums = object_checksums(self.data)

    def with_rules(
        self, traced: Traced, tracer: Tracer, parameters: ParameterSet, order: Positions, name: TagName | None
    ) -> "MemoryPool":
        """The pool of another tag. It shares the rows, their sample and their encoded features."""
        check_refinable(parameters, traced.traces or ())
        pool, traced = copy.copy(self), traced.hashed(parameters.initial)
        pool.order, pool.rule_names, pool.tracer = order, names_of(parameters), tracer
        pool.counts = count_votes(traced.votes, self.encoder.cardinality)
        encoder = Encoder.learn(
            traced.take(self.sample_positions), pool.counts, parameters, self.encoder.features
        )
        pool.encoder = replace(encoder, tag_name=name)
        pool.traced, pool._rows = traced, pool.encoder.encode(traced, self._rows.features)
        for part, positions in (("sample", self.sample_positions), ("reference", self.reference_positions)):
            vars(pool)[part] = pool._rows.take(positions, getattr(self, part).features).confined()
        return pool

    def map(self, function: Callable[[Rows, int], T]) -> list[T]:
        return [function(self._rows, 0)]

    def scan(self, function: Callable[[pd.DataFrame], T]) -> list[T]:
        return [function(self.data)]

    def stack(self, function: Callable[[Rows], np.ndarray]) -> np.ndarray:
        return function(self._rows)

    def tabulate(self, function: Callable[[Rows, int], pd.DataFrame]) -> pd.DataFrame:
        return function(self._rows, 0).set_axis(self.data.index)

    def holds(self, data: Any) -> bool:
        if self.is_matrix or not isinstance(data, pd.DataFrame) or data.shape != self.data.shape:
            return False
        if self._checksums is None or not (
            data.columns.equals(self.data.columns) and data.index.equals(self.data.index)
        ):
            return False
        # A list in a cell is shared with the snapshot, so only a checksum shows an edit to it.
        others = [place for place in range(data.shape[1]) if place not in self._checksums]
        ours, theirs = (
            (self.data.iloc[:, others], data.iloc[:, others]) if self._checksums else (self.data, data)
        )
        return ours.equals(theirs) and object_checksums(data) == self._checksums

    def traced_at(self, positions: Positions) -> Traced:
        return self.traced.take(positions).embedded()

    def index_at(self, positions: Positions) -> pd.Index:
        return self.data.index[positions]

    def hashes_at(self, positions: Positions) -> RowHashes:
        return self._rows.row_hashes.take(positions)

    def take(self, positions: Positions) -> Rows:
        return self._rows.take(positions)

    def source(self, positions: Positions) -> pd.DataFrame:
        return self.data.iloc[positions]

    def names(self, positions: Positions) -> pd.Index:
        return self._unique_index[positions]

    def find(self, names: Sequence[Hashable]) -> Positions:
        return find_labels(self._unique_index, names) if len(names) else np.empty(0, np.intp)

    @cached_property
    def _unique_index(self) -> pd.Index:
        index = self.data.index
        if not index.is_unique:
            label = index[index.duplicated()].tolist()[0]
            raise repeated_label(label, "Fit on `df.reset_index(drop=True)` instead.")
        return index


def names_of(parameters: ParameterSet | None) -> tuple[str, ...] | None:
    return None if parameters is None else tuple(lf.name for lf in parameters.lfs)


def find_labels(index: pd.Index, names: Sequence[Hashable]) -> Positions:
    """Look up whole labels; unlike `loc`, never a date range or one level of several."""
    return np.array([_position(index, name) for name in names], np.intp)


def _position(index: pd.Index, name: Hashable) -> int:
    if index.nlevels > 1 and not (isinstance(name, tuple) and len(name) == index.nlevels):
        return -1
    # One at a time, since `get_indexer` converts the whole index if the labels' dtype is another.
    try:
        found = index.get_loc(name)
    except (LookupError, TypeError, ValueError, OverflowError, pd.errors.InvalidIndexError):
        return -1
    return int(found) if isinstance(found, int | np.integer) else -1


def repeated_label(label: Hashable, fix: str) -> WarmError:
    return WarmError(
        f"Several rows have the index label {label!r}, so it is ambiguous; naming rows needs a unique index. "
        + fix
    )


def no_rows() -> WarmError:
    return WarmError("The data is empty: there are no rows to fit on.")
