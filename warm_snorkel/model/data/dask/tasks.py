"""What Dask's workers run on one partition.

After a worker is lost, its partitions are rebuilt from whatever the source gives by then. So each use of one
checks it against the fingerprint that it had at `fit`.
"""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pickle import PickleBuffer
from typing import Any, TypeVar

import cloudpickle
import numpy as np
import pandas as pd
from dask.sizeof import sizeof

from warm_snorkel.errors import WarmError
from warm_snorkel.model.data.cell_codes import cell_codes
from warm_snorkel.model.data.encoding import Encoder, Rows, Traced
from warm_snorkel.model.data.row_hashes import RowHashes
from warm_snorkel.model.data.tracer import Tracer
from warm_snorkel.utils.arrays import Positions, count_votes
from warm_snorkel.utils.hashing import systematic_sample

T = TypeVar("T")

_FINGERPRINT_ROWS = 64


@dataclass(frozen=True)
class TracedPartition:
    """A traced partition, with the fingerprint of the frame that it came from."""

    traced: Traced
    fingerprint: bytes


@sizeof.register(Rows)
@sizeof.register(RowHashes)
@sizeof.register(TracedPartition)
def _bytes_held(partition: Any) -> int:
    """A worker spills to disk by these sizes. Out-of-band pickling finds every array and copies none."""
    buffers: list[PickleBuffer] = []
    rest = cloudpickle.dumps(partition, protocol=5, buffer_callback=buffers.append)
    return len(rest) + sum(buffer.raw().nbytes for buffer in buffers)


def trace(
    tracer: Tracer, frame: pd.DataFrame, number: int, before: TracedPartition | None
) -> TracedPartition:
    fingerprint = _fingerprint(frame)
    reusable = before.traced if before is not None and before.fingerprint == fingerprint else None
    try:
        return TracedPartition(tracer(frame, reusable).hashed(tracer.parameters.initial), fingerprint)
    except WarmError as error:
        error.add_note(f"It happened in partition {number}.")
        raise


def survey(partition: TracedPartition, cardinality: int) -> tuple[int, np.ndarray, bytes]:
    """What the client needs to know of a partition: its length, its counts of votes, and its fingerprint."""
    votes = partition.traced.votes
    return len(votes), count_votes(votes, cardinality), partition.fingerprint


def checked(
    function: Callable[..., T], partition: TracedPartition | pd.DataFrame, fingerprint: bytes, *others: Any
) -> T:
    """Call `function(frame or traced rows, *others)`, if they are still the rows that `fit` saw."""
    if fingerprint != (
        partition.fingerprint if isinstance(partition, TracedPartition) else _fingerprint(partition)
    ):
        raise WarmError(
            "A partition had to be read again, and no longer has the same rows in the same order. "
            "Call `fit` again; the answers are kept. If the frame is shuffled, write it to Parquet first."
        )
    return function(partition.traced if isinstance(partition, TracedPartition) else partition, *others)


def _fingerprint(frame: pd.DataFrame) -> bytes:
    digest = hashlib.sha256(pd.util.hash_pandas_object(frame.index).to_numpy().tobytes())
    for codes in cell_codes(frame.iloc[systematic_sample(len(frame), _FINGERPRINT_ROWS)]).values():
        digest.update(codes.tobytes())
    return digest.digest()


def encode(traced: Traced, encoder: Encoder) -> Rows:
    return encoder.encode(traced).with_traces(None)


def on_whole(traced: Traced, rows: Rows, function: Callable[..., T], *others: Any) -> T:
    return function(rows.with_traces(traced.traces), *others)


def indexed(traced: Traced, rows: Rows, function: Callable[..., pd.DataFrame], start: int) -> pd.DataFrame:
    return on_whole(traced, rows, function, start).set_axis(traced.columns.index)


def matches(names: list[Any], index: pd.Index, start: int) -> tuple[Positions, Positions]:
    """The positions of the rows that have one of these distinct labels, and which."""
    which = pd.Index(names, tupleize_cols=False).get_indexer(index.to_flat_index())
    rows = np.flatnonzero(which >= 0)
    return start + rows, which[rows]
