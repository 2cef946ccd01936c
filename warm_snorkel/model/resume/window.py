"""A rolling window: answered rows that have left the pool, and that the model still learns from."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from warm_snorkel.errors import WarmError
from warm_snorkel.limits import MAX_ANSWERS, check_limit
from warm_snorkel.model.data.encoding import Rows, Traced
from warm_snorkel.model.data.pool import Pool, find_labels, repeated_label
from warm_snorkel.model.resume.answer_log import AnswerLog
from warm_snorkel.model.resume.fingerprints import RowFingerprints
from warm_snorkel.utils.arrays import Positions
from warm_snorkel.utils.validation import column_of

T = TypeVar("T")


class WindowPool(Pool):
    """A pool with earlier rows at the positions from `n_rows` on. No pass over the pool meets them."""

    def __init__(self, inner: Pool, earlier: pd.DataFrame) -> None:
        check_limit("earlier rows", len(earlier), MAX_ANSWERS, "Pass only the answered ones.")
        if not earlier.index.is_unique:
            label = earlier.index[earlier.index.duplicated()].tolist()[0]
            raise repeated_label(label, "Give each row of `earlier` once.")
        vars(self).update({name: getattr(inner, name) for name in Pool.__annotations__})
        # A feature that is newer than these rows is missing in them.
        newer = [name for name in map(column_of, inner.tracer.features) if name not in earlier.columns]
        self.inner, self.earlier = inner, earlier.copy()
        self.earlier[list(dict.fromkeys(newer))] = None
        try:
            self._traced = inner.tracer(self.earlier).hashed(self.encoder.scales.initial)
            self.encoder.encode(self._traced)
        except WarmError as error:
            raise type(error)(
                f"{error} It happened on an answered row that has left the pool.",
                in_python="Pass a mended copy as `fit(df, earlier=rows)`, or `forget` its answer.",
            ) from error

    def map(self, function: Callable[[Rows, int], T]) -> list[T]:
        return self.inner.map(function)

    def skim(self, function: Callable[[Rows, int], T]) -> list[T]:
        return self.inner.skim(function)

    def scan(self, function: Callable[[pd.DataFrame], T]) -> list[T]:
        return self.inner.scan(function)

    def stack(self, function: Callable[[Rows], np.ndarray]) -> Any:
        return self.inner.stack(function)

    def tabulate(self, function: Callable[[Rows, int], pd.DataFrame]) -> Any:
        return self.inner.tabulate(function)

    def holds(self, data: Any) -> bool:
        return self.inner.holds(data)

    def traced_at(self, positions: Positions) -> Traced:
        return self._both(positions, self.inner.traced_at, self._traced, Traced.joined)

    def take(self, positions: Positions) -> Rows:
        if (positions < self.n_rows).all():
            return self.inner.take(positions)
        return self.encoder.encode(self.traced_at(positions))

    def source(self, positions: Positions) -> pd.DataFrame:
        earlier = self.earlier
        if not earlier.columns.equals(self.data.columns):
            earlier = earlier.reindex(columns=self.data.columns)
        return self._both(positions, self.inner.source, earlier, pd.concat)

    def names(self, positions: Positions) -> pd.Index:
        return self._both(
            positions, self.inner.names, self.earlier.index, lambda parts: parts[0].append(parts[1:])
        )

    def find(self, names: Sequence[Hashable]) -> Positions:
        places = find_labels(self.earlier.index, names)
        found = places + self.n_rows
        found[places < 0] = self.inner.find([names[at] for at in np.flatnonzero(places < 0).tolist()])
        return found

    def _both(self, positions: Positions, inside: Callable[[Positions], T], earlier: Any, join: Any) -> T:
        if not (is_earlier := positions >= self.n_rows).any():
            return inside(positions)
        parts = [inside(positions[~is_earlier])] if not is_earlier.all() else []
        joined = join([*parts, earlier.take(positions[is_earlier] - self.n_rows)])
        result: T = joined.take(np.argsort(np.argsort(is_earlier, kind="stable")))
        return result


def with_earlier_rows(
    pool: Pool, given: Any, old: Pool | None, answer_log: AnswerLog, fingerprints: RowFingerprints | None
) -> Pool:
    """Add the `given` rows that `pool` lacks, and those of the answered rows that only `old` has."""
    frames = []
    if given is not None:
        if pool.is_matrix or not isinstance(given, pd.DataFrame):
            raise WarmError("earlier is a pandas frame of rows that have left the frame that is fitted.")
        if len(given) > MAX_ANSWERS and answer_log.classes:
            given = given[given.index.isin(list(answer_log.names.values()))]
        frames.append(given[pool.find(given.index.tolist()) < 0])
    if old is not None and fingerprints is not None and not (old.is_matrix or pool.is_matrix):
        names = {position: answer_log.names[position] for position in answer_log.classes}
        is_gone = fingerprints.find(pool, names) < 0
        if frames:
            is_gone &= ~answer_log.index(names).isin(frames[0].index)
        if is_gone.any():
            rows = old.source(np.array(list(names))[is_gone])
            frames += [] if _were_relabelled(rows, old, pool, fingerprints) else [rows]
    frames = [frame for frame in frames if len(frame)]
    return WindowPool(pool, pd.concat(frames)) if frames else pool


def _were_relabelled(rows: pd.DataFrame, old: Pool, pool: Pool, fingerprints: RowFingerprints) -> bool:
    """Whether these rows have not left, but stand under other labels, where they would count twice."""
    if (is_renumbered := fingerprints.is_renumbered(pool)) is not None:
        return is_renumbered
    shared = set(map(str, pool.data.columns))
    fingerprints = replace(
        fingerprints, columns={k: v for k, v in fingerprints.columns.items() if k in shared}
    )
    digests = set(fingerprints.digests_of(rows))
    places = fingerprints.search(pool, digests)
    is_same_pool = len(places) == len(digests) and np.array_equal(old.counts, pool.counts)
    return is_same_pool or 2 * sum(len(each) == 1 for each in places.values()) > max(len(digests), len(rows))
