"""A pool that stays on a Dask cluster. Only a sample, a few other rows and summaries reach the client."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from functools import partial
from operator import attrgetter, methodcaller
from typing import Any, NamedTuple, TypeVar

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.delayed import Delayed, delayed

from warm_snorkel.errors import WarmError
from warm_snorkel.model.data.dask import tasks
from warm_snorkel.model.data.dask.graphs import compute, constant, joined, mapped, persist, stacked
from warm_snorkel.model.data.encoding import Encoder, Rows, Traced
from warm_snorkel.model.data.pool import SAMPLE_ROWS, Pool, names_of, no_rows, repeated_label
from warm_snorkel.model.data.sampling import draw_sample
from warm_snorkel.model.data.tracer import Tracer
from warm_snorkel.rules import check_refinable
from warm_snorkel.rules.graph.concat import grouped
from warm_snorkel.utils.arrays import Positions

T = TypeVar("T")

_MAX_SAMPLE_BYTES = 2**28  # of the sample as given; a larger one stays on the cluster
_MEND_INDEX = (
    "Parquet files without an index each count their rows from 0. Make an id column the index, with "
    "`read_parquet(path, index='id')` or `set_index`, or number the rows: "
    "`df.assign(row=1).assign(row=lambda df: df.row.cumsum() - 1).set_index('row', sorted=True)`."
)


class Held(NamedTuple):
    """Some rows on the client."""

    positions: pd.Index
    rows: Any  # a frame, or `Traced`

    def places(self, positions: Positions) -> Positions:
        """Where each of the pool's rows is among these, or -1."""
        return self.positions.get_indexer(pd.Index(positions))

    def take(self, positions: Positions) -> Any:
        return self.rows.take(self.places(positions))


class DaskPool(Pool):
    """Each partition's frame, traces, encoded rows and index are persisted apart, and spill apart.

    They are results of tasks, never scattered, so the scheduler can rebuild them if a worker dies.
    """

    is_matrix = False

    def __init__(
        self,
        frame: dd.DataFrame,
        tracer: Tracer,
        order: Positions,
        progress_bar: bool,
        before: Pool | None = None,
    ) -> None:
        parameters, cardinality = tracer.parameters, tracer.cardinality
        self.data, self.tracer = frame, tracer
        self.order, self.rule_names = order, names_of(parameters)
        shared, frames = constant(tracer), frame.to_delayed() if before is None else list(before.partitions)
        earlier = [None] * len(frames) if before is None else before.traced
        traced = [
            delayed(tasks.trace)(shared, each, number, earlier[number]) for number, each in enumerate(frames)
        ]
        looks = [delayed(tasks.survey)(each, cardinality) for each in traced]
        frames, traced, looks = persist("Applying rules", progress_bar, frames, traced, looks)
        self._sizes, counts, fingerprints = zip(*compute(looks), strict=True)
        self.partitions, self.traced, self._name = frames, traced, frame._name
        if not (full := np.flatnonzero(self._sizes).tolist()):
            raise no_rows()
        self._frames, self._traced = [frames[i] for i in full], [traced[i] for i in full]
        self._fingerprints = [fingerprints[i] for i in full]
        *self._starts, self.n_rows = np.cumsum([0, *filter(None, self._sizes)]).tolist()
        self.counts = np.sum(counts, axis=0)

        (row_hashes,) = dask.persist(self._on_each(attrgetter("row_hashes"), self._traced))
        drawn = draw_sample(
            lambda task: compute(mapped(task, row_hashes, self._starts)), self.n_rows, SAMPLE_ROWS
        )
        # Even a partition with no row in the sample tells which branches of the rules it met.
        wanted = dict.fromkeys(range(len(full)), drawn[:0]) | self._split(drawn)
        sample = Traced.joined(self._fetch(self._traced, wanted))
        check_refinable(parameters, sample.traces or ())
        by_content = sample.content_order(parameters.initial)
        self.sample_positions = drawn[by_content]
        self.encoder = Encoder.learn(sample.take(by_content), self.counts, parameters)
        self._indexes, self._rows = persist(
            "Encoding rows",
            progress_bar,
            self._on_each(attrgetter("columns.index"), self._traced),
            self._on_each(tasks.encode, self._traced, [constant(self.encoder)] * len(full)),
        )

        self._sample_index, self._sample_rows = sample.columns.index, self.encoder.encode(sample)
        self.levels = tuple(self._sample_index.names)
        self._positions: dict[Hashable, int] = {}  # of the labels that were looked up
        # The sample and the named rows stay on the client, so that answers outlive the cluster.
        self._held_traced = Held(pd.Index(drawn), sample)
        few = np.sort(self.validation_rows)
        self._held_source = Held(pd.Index(few), pd.concat(self._fetch(self._frames, self._split(few))))
        if self.source(few).memory_usage(deep=True).sum() / len(few) * len(drawn) < _MAX_SAMPLE_BYTES:
            self.source(drawn)
        with suppress(WarmError):  # a repeated label matters only once a row is named
            self.find(self._sample_index.tolist())  # now, so that the first question need not wait

    def map(self, function: Callable[[Rows, int], T]) -> list[T]:
        return compute(self._on_rows(tasks.on_whole, function, self._starts))

    def skim(self, function: Callable[[Rows, int], T]) -> list[T]:
        return compute(mapped(function, self._rows, self._starts))

    def scan(self, function: Callable[[pd.DataFrame], T]) -> list[T]:
        return compute(self._on_each(constant(function), self._frames))

    def stack(self, function: Callable[[Rows], np.ndarray]) -> da.Array:
        empty = function(self.sample.take(slice(1)))[:0]
        return stacked(self._padded(self._on_rows(tasks.on_whole, function), empty), self._sizes, empty)

    def tabulate(self, function: Callable[[Rows, int], pd.DataFrame]) -> dd.DataFrame:
        empty = function(self.sample.take(slice(1)), 0).iloc[:0].set_axis(self._sample_index[:0])
        tables = self._padded(self._on_rows(tasks.indexed, function, self._starts), empty)
        return joined(tables, empty)

    def holds(self, data: Any) -> bool:
        return isinstance(data, dd.DataFrame) and data._name == self._name

    def take(self, positions: Positions) -> Rows:
        places = self._held_traced.places(positions)  # the sample comes first
        if ((places >= 0) & (places < len(self._sample_rows))).all():
            return self._sample_rows.take(places)
        return self.encoder.encode(self.traced_at(positions))

    def traced_at(self, positions: Positions) -> Traced:
        named = positions[self._held_source.places(positions) >= 0]
        self._held_traced = self._extended(self._held_traced, named, self._traced, Traced.joined)
        return self._extended(self._held_traced, positions, self._traced, Traced.joined).take(positions)

    def source(self, positions: Positions) -> pd.DataFrame:
        self._held_source = held = self._extended(self._held_source, positions, self._frames, pd.concat)
        return held.take(positions)

    def names(self, positions: Positions) -> pd.Index:
        names = self.source(positions).index
        self.find(names.tolist())
        return names

    def find(self, names: Sequence[Hashable]) -> Positions:
        if new := [name for name in names if name not in self._positions]:
            sampled = [] if self._positions else self._sample_index.tolist()  # one of them is repeated
            self._positions |= self._look_up(list(dict.fromkeys([*new, *sampled])))
        return np.array([self._positions.get(name, -1) for name in names], np.intp)

    def _look_up(self, names: list[Hashable]) -> dict[Hashable, int]:
        hits = compute(mapped(partial(tasks.matches, names), self._indexes, self._starts))
        positions, which = np.hstack(hits)
        if (counts := np.bincount(which, minlength=1)).max() > 1:
            raise repeated_label(names[counts.argmax()], _MEND_INDEX)
        return {names[at]: position for at, position in zip(which.tolist(), positions.tolist(), strict=True)}

    def _extended(self, held: Held, positions: Positions, partitions: list[Delayed], join: Any) -> Held:
        """The cluster is asked for the rows that are not held."""
        if not len(lacking := np.unique(positions[held.places(positions) < 0])):
            return held
        rows = join([held.rows, *self._fetch(partitions, self._split(lacking))])
        return Held(held.positions.append(pd.Index(lacking)), rows)

    def _split(self, rising: Positions) -> dict[int, Positions]:
        """For each partition that has some of these rows, their positions inside it."""
        owners = grouped(np.searchsorted(self._starts, rising, side="right") - 1)
        return {number: rising[places] - self._starts[number] for number, places in owners.items()}

    def _fetch(self, partitions: list[Delayed], wanted: dict[int, Positions]) -> list[Any]:
        return compute(
            delayed(tasks.checked)(methodcaller("take", at), partitions[i], self._fingerprints[i])
            for i, at in wanted.items()
        )

    def _on_each(self, task: Any, partitions: list[Delayed], *arguments: Sequence[Any]) -> list[Delayed]:
        return [
            delayed(tasks.checked)(task, *each)
            for each in zip(partitions, self._fingerprints, *arguments, strict=True)
        ]

    def _on_rows(self, task: Any, function: Callable[..., Any], *arguments: Sequence[Any]) -> list[Delayed]:
        return self._on_each(
            task, self._traced, self._rows, [constant(function)] * len(self._rows), *arguments
        )

    def _padded(self, results: list[Delayed], empty: Any) -> list[Delayed]:
        """Put the empty partitions back, so that results line up with the user's frame."""
        remaining = iter(results)
        return [next(remaining) if size else constant(empty) for size in self._sizes]
