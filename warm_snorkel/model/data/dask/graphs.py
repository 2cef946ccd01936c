"""Building Dask's task graphs, and waiting for them."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from typing import Any

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.delayed import Delayed, delayed
from distributed import as_completed, futures_of
from tqdm.dask import TqdmCallback

from warm_snorkel.utils.progress import BAR_OPTIONS, bar


def constant(value: Any) -> Delayed:
    """One node for all the tasks to share, so that the value is sent once and Dask does not look inside."""
    return delayed(lambda: value, pure=False)()


def mapped(function: Callable[..., Any], *arguments: Iterable[Any]) -> list[Delayed]:
    """Like `map`, with a task for each call."""
    shared = constant(function)
    return [shared(*each) for each in zip(*arguments, strict=True)]


def compute(results: Iterable[Delayed]) -> list[Any]:
    return list(dask.compute(*results))


def persist(title: str, progress_bar: bool, *results: list[Delayed]) -> tuple[list[Delayed], ...]:
    """Keep these on the workers, and wait for the last list. The first error ends the wait."""
    # The callback hears from Dask's local schedulers, and the futures are a cluster's.
    with TqdmCallback(desc=title, unit="task", **BAR_OPTIONS) if progress_bar else nullcontext():
        kept = dask.persist(*results)
    if futures := futures_of(kept[-1]):
        for done in bar(as_completed(futures), title, "partition", progress_bar, len(futures)):
            if done.status in ("error", "cancelled"):
                done.result()
    return kept


def stacked(blocks: Sequence[Delayed], sizes: Sequence[float], example: np.ndarray) -> da.Array:
    arrays = [
        da.from_delayed(block, (size, *example.shape[1:]), meta=example[:0])
        for block, size in zip(blocks, sizes, strict=True)
    ]
    return da.concatenate(arrays, allow_unknown_chunksizes=True)


def apply_lazily(function: Callable[[pd.DataFrame], np.ndarray], frame: dd.DataFrame) -> da.Array:
    """`function` of a frame that is not the pool. Its length is unknown until it is computed."""
    blocks = mapped(function, frame.to_delayed())
    return stacked(blocks, [np.nan] * len(blocks), function(frame._meta))


def joined(partitions: Sequence[Delayed], example: pd.DataFrame) -> dd.DataFrame:
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_delayed(partitions, meta=example, verify_meta=False)


def tabulate_lazily(function: Callable[[pd.DataFrame], pd.DataFrame], frame: dd.DataFrame) -> dd.DataFrame:
    return joined(mapped(function, frame.to_delayed()), function(frame._meta))


def map_frame(function: Callable[[pd.DataFrame], Any], frame: dd.DataFrame) -> list[Any]:
    return compute(mapped(function, frame.to_delayed()))


def rows_where(
    keeps: Callable[[pd.DataFrame], np.ndarray],
    table: dd.DataFrame,
    partitions: Sequence[Delayed],
    example: pd.DataFrame,
) -> dd.DataFrame:
    """The rows of `partitions` that `keeps` marks in the matching partitions of `table`."""
    return joined(mapped(lambda frame, own: frame[keeps(own)], partitions, table.to_delayed()), example)


def decide_lazily(
    decide: Callable[..., np.ndarray], probabilities: da.Array, frame: dd.DataFrame | None
) -> da.Array:
    """Call `decide(probabilities, index)` on each partition. Without `frame`, the index is None."""
    example = decide(np.empty((0, probabilities.shape[1])), None)
    blocks = probabilities.to_delayed().ravel()
    indexes = [None] * len(blocks) if frame is None else [each.index for each in frame.to_delayed()]
    return stacked(mapped(decide, blocks, indexes), probabilities.chunks[0], example)
