"""A pool that stays on a Dask cluster. Only a sample, a few other rows and summaries reach the client."""

from collections import Counter, deque
from collections.abc import Callable, Hashable, Sequence
from itertools import pairwise
from typing import Any, TypeVar

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.delayed import Delayed, delayed

from warm_snorkel.model.data.dask import tasks
from warm_snorkel.model.data.dask.graphs import compute, constant, joined, persist, stacked
from warm_snorkel.model.data.encoding import Encoder, Rows, Traced
from warm_snorkel.model.data.pool import SAMPLE_ROWS, Pool, names_of, no_rows, repeated_label
from warm_snorkel.model.data.row_hashes import RowHashes
from warm_snorkel.model.data.sampling import draw_sample
from warm_snorkel.model.data.tracer import Tracer
from warm_snorkel.rules import check_refinable
from warm_snorkel.rules.graph.concat import grouped
from warm_snorkel.utils.arrays import Positions

T = TypeVar("T")
Held = tuple[Positions, Traced]  # some rows on the client, by rising position

_RECENT_TAKES = 8
_MAX_SAMPLE_BYTES = 2**28  # of the sample as given; a larger one stays on the cluster
_MEND_INDEX = (
    "Parquet files without an index each count their rows from 0. Make an id column the index, with "
    "`read_parquet(path, index='id')` or `set_index`, or number the rows: "
    "`df.assign(row=1).assign(row=lambda df: df.row.cumsum() - 1).set_index('row', sorted=True)`."
)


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
        surveys: list[tasks.Survey] = compute(looks)
        self.partitions, self.traced = frames, traced
        self._name, self._sizes = frame._name, [each.n_rows for each in surveys]
        if not (full := np.flatnonzero(self._sizes).tolist()):
            raise no_rows()
        self._frames, self._traced = [frames[i] for i in full], [traced[i] for i in full]
        self._surveys = [surveys[i] for i in full]
        *self._starts, self.n_rows = np.cumsum([0, *(each.n_rows for each in self._surveys)]).tolist()
        self.counts = np.sum([each.counts for each in surveys], axis=0)

        (row_hashes,) = dask.persist(self._on_each(tasks.hashes_of, self._traced))

        def on_hashes(function: Callable[..., T]) -> list[T]:
            task = constant(function)
            return compute(task(*each) for each in zip(row_hashes, self._starts, strict=True))

        drawn = draw_sample(on_hashes, self.n_rows, SAMPLE_ROWS)
        # Even a partition with no row in the sample tells which branches of the rules it met.
        nothing = np.empty(0, np.intp)
        wanted = dict.fromkeys(range(len(full)), nothing) | self._split(drawn)
        sample = Traced.joined(self._fetch(self._traced, wanted))
        check_refinable(parameters, sample.traces or ())
        by_content = sample.content_order(parameters.initial)
        self.sample_positions = drawn[by_content]
        self.encoder = Encoder.learn(sample.take(by_content), self.counts, parameters)
        self._indexes, self._rows = persist(
            "Encoding rows",
            progress_bar,
            self._on_each(tasks.index_of, self._traced),
            self._on_each(tasks.encode, self._traced, [constant(self.encoder)] * len(full)),
        )

        self._no_rows = sample.columns.index[:0]
        self.levels = tuple(self._no_rows.names)
        self._repeated, self._is_unique = _repeated_labels(surveys), _index_is_surely_unique(self._surveys)
        self._positions: dict[Hashable, int] = {}  # of the labels that were looked up
        self._ambiguous: set[Hashable] = set()
        if self._is_unique:
            self._positions = dict(zip(sample.columns.index.tolist(), drawn.tolist(), strict=True))
        self._sample: Held = drawn, sample
        self._sample_rows = self.encoder.encode(sample)
        self._recent: deque[Held] = deque(maxlen=_RECENT_TAKES)
        # Named rows stay on the client, as given and as traced, so that answers outlive the cluster.
        self._sources: dict[int, tuple[pd.DataFrame, int]] = {}
        self._named: Held = nothing, sample.take(nothing)
        self._sample_source: pd.DataFrame | None = None
        if (
            self.source(self.validation_rows).memory_usage(deep=True).sum()
            / len(self.validation_rows)
            * len(drawn)
            < _MAX_SAMPLE_BYTES
        ):
            self._sample_source = pd.concat(self._fetch(self._frames, self._split(drawn)))

    def map(self, function: Callable[[Rows, int], T]) -> list[T]:
        return compute(self._on_rows(tasks.on_whole, function, self._starts))

    def skim(self, function: Callable[[Rows, int], T]) -> list[T]:
        shared = constant(function)
        return compute(shared(rows, start) for rows, start in zip(self._rows, self._starts, strict=True))

    def scan(self, function: Callable[[pd.DataFrame], T]) -> list[T]:
        return compute(self._on_each(constant(function), self._frames))

    def stack(self, function: Callable[[Rows], np.ndarray]) -> da.Array:
        empty = function(self.sample.take(slice(1)))[:0]
        return stacked(self._padded(self._on_rows(tasks.on_whole, function), empty), self._sizes, empty)

    def tabulate(self, function: Callable[[Rows, int], pd.DataFrame]) -> dd.DataFrame:
        empty = function(self.sample.take(slice(1)), 0).iloc[:0].set_axis(self._no_rows)
        tables = self._padded(self._on_rows(tasks.indexed, function, self._starts), empty)
        return joined(tables, empty)

    def holds(self, data: Any) -> bool:
        return isinstance(data, dd.DataFrame) and data._name == self._name

    def take(self, positions: Positions) -> Rows:
        if ((places := self._in_sample(positions)) >= 0).all():
            return self._sample_rows.take(places)
        return self.encoder.encode(self.traced_at(positions))

    def hashes_at(self, positions: Positions) -> RowHashes:
        if ((places := self._in_sample(positions)) >= 0).all():
            return self._sample_rows.row_hashes.take(places)
        return super().hashes_at(positions)

    def traced_at(self, positions: Positions) -> Traced:
        """Most rows are in the sample, named, or were taken just now. The cluster is asked for the rest."""
        distinct, order = np.unique(positions, return_inverse=True)
        traced = self._gathered(distinct, [self._named, self._sample, *reversed(self._recent)])
        self._recent.append((distinct, traced))
        named = np.union1d(self._named[0], distinct[np.isin(distinct, list(self._sources))])
        if len(named) > len(self._named[0]):
            self._named = named, self._gathered(named, [self._named, (distinct, traced)])
        return traced if np.array_equal(distinct, positions) else traced.take(order)

    def source(self, positions: Positions) -> pd.DataFrame:
        if self._sample_source is not None:
            if ((places := self._in_sample(positions)) >= 0).all():
                return self._sample_source.iloc[places]
            sampled = zip(positions[places >= 0].tolist(), places[places >= 0].tolist(), strict=True)
            self._sources |= {position: (self._sample_source, row) for position, row in sampled}
        if not len(positions):
            return self.source(self.validation_rows[:1]).iloc[:0]
        if len(lacking := np.setdiff1d(positions, np.fromiter(self._sources, np.intp))):
            fetched: pd.DataFrame = pd.concat(self._fetch(self._frames, self._split(lacking)))
            self._sources |= {position: (fetched, row) for row, position in enumerate(lacking.tolist())}
        owners = [self._sources[position] for position in positions.tolist()]
        frames = {id(frame): frame for frame, _ in owners}
        starts = dict(zip(frames, np.cumsum([0, *map(len, frames.values())]), strict=False))
        return pd.concat(frames.values()).iloc[[starts[id(frame)] + row for frame, row in owners]]

    def index_at(self, positions: Positions) -> pd.Index:
        if ((places := self._in_sample(positions)) >= 0).all():
            return self._sample[1].columns.index[places]
        distinct, order = np.unique(positions, return_inverse=True)
        partitions = (delayed(tasks.take)(self._indexes[i], at) for i, at in self._split(distinct).items())
        return self._no_rows.append(compute(partitions))[order]

    def names(self, positions: Positions) -> pd.Index:
        names = self.source(positions).index
        if self._is_unique:
            self._positions |= dict(zip(names.tolist(), positions.tolist(), strict=True))
        else:
            self.find(names.tolist())
        return names

    def find(self, names: Sequence[Hashable]) -> Positions:
        if self._repeated and len(names):
            raise repeated_label(self._repeated[0], _MEND_INDEX)
        if new := [name for name in dict.fromkeys(names) if name not in self._positions]:
            # The first pass looks up the whole sample, so that questions about it need no other.
            sampled = [] if self._positions else self._sample[1].columns.index.tolist()
            self._look_up(list(dict.fromkeys([*new, *sampled])))
        if self._ambiguous and (ambiguous := [name for name in names if name in self._ambiguous]):
            raise repeated_label(ambiguous[0], _MEND_INDEX)
        return np.array([self._positions.get(name, -1) for name in names], np.intp)

    def _look_up(self, names: list[Hashable]) -> None:
        shared = constant(names)
        hits = compute(delayed(tasks.matches)(index, shared) for index in self._indexes)
        for start, (rows, which) in zip(self._starts, hits, strict=True):
            for position, name in zip((start + rows).tolist(), (names[i] for i in which), strict=True):
                if self._positions.setdefault(name, position) != position:
                    self._ambiguous.add(name)

    def _in_sample(self, positions: Positions) -> Positions:
        """Each row's place among the sample's rising positions, or -1."""
        drawn = self._sample[0]
        places = np.searchsorted(drawn, positions).clip(max=len(drawn) - 1)
        return np.where(drawn[places] == positions, places, -1)

    def _gathered(self, rising: Positions, held: list[Held]) -> Traced:
        partitions, found, lacking = [], [], rising
        for positions, traced in held:
            common, rows, _ = np.intersect1d(positions, lacking, assume_unique=True, return_indices=True)
            if len(common) or not len(rising):
                partitions.append(traced.take(rows))
                found.append(common)
                lacking = np.setdiff1d(lacking, common, assume_unique=True)
        partitions += self._fetch(self._traced, self._split(lacking))
        return Traced.joined(partitions).take(np.argsort(np.concatenate([*found, lacking])))

    def _split(self, rising: Positions) -> dict[int, Positions]:
        """For each partition that has some of these rows, their positions inside it."""
        owners = grouped(np.searchsorted(self._starts, rising, side="right") - 1)
        return {number: rising[places] - self._starts[number] for number, places in owners.items()}

    def _fetch(self, partitions: list[Delayed], wanted: dict[int, Positions]) -> list[Any]:
        return compute(
            delayed(tasks.checked)(tasks.take, partitions[i], self._surveys[i].fingerprint, at)
            for i, at in wanted.items()
        )

    def _on_each(self, task: Any, partitions: list[Delayed], *arguments: Sequence[Any]) -> list[Delayed]:
        prints = [each.fingerprint for each in self._surveys]
        return [
            delayed(tasks.checked)(task, *each) for each in zip(partitions, prints, *arguments, strict=True)
        ]

    def _on_rows(self, task: Any, function: Callable[..., Any], *arguments: Sequence[Any]) -> list[Delayed]:
        return self._on_each(
            task, self._traced, self._rows, [constant(function)] * len(self._rows), *arguments
        )

    def _padded(self, results: list[Delayed], empty: Any) -> list[Delayed]:
        """Put the empty partitions back, so that results line up with the user's frame."""
        remaining = iter(results)
        return [next(remaining) if size else constant(empty) for size in self._sizes]


def _repeated_labels(surveys: list[tasks.Survey]) -> list[Hashable]:
    """Those that show at a glance, as when each Parquet file counts its rows from 0. `find` meets others."""
    lowest = Counter(label for each in surveys for label in each.lowest)
    across = [label for label, count in lowest.items() if count > 1]
    return [*across, *(label for each in surveys for label in each.repeated)]


def _index_is_surely_unique(surveys: list[tasks.Survey]) -> bool:
    if not all(each.lowest and not each.repeated for each in surveys):
        return False
    spans: list[Any] = sorted((each.lowest[0], each.highest) for each in surveys)
    return all(highest < lowest for (_, highest), (lowest, _) in pairwise(spans))
