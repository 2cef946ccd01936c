"""The vectors that the durable store holds for an embedding, as far as it would still give the same.

Two functions may share a name and a digest, as a network does before and after training. So each vector
carries the tag of the run that made it, and a few of each run's are computed again.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable

import numpy as np

from warm_snorkel.utils.arrays import Floats
from warm_snorkel.utils.store import Store

WRITTEN_AT_ONCE = 256  # since each write waits for the disk
TOLERANCE = 0.01  # of a vector's length; the rounding of another batch or a hosted model stays within it

ByDigest = dict[bytes, Floats]


class StoredVectors:
    def __init__(self, *names: object, is_fixed: bool) -> None:
        """If `is_fixed`, the `names` stand for the very files of a model, so all its runs are one."""
        self._store, self._checked = Store("Embed", *names, is_paid=False), {""} if is_fixed else set()
        self._unwritten: ByDigest = {}

    def get(self, digests: Iterable[bytes], compute: Callable[[list[bytes]], ByDigest]) -> ByDigest:
        runs: dict[str, ByDigest] = defaultdict(dict)
        for digest, (run, vector) in self._store.get(digests).items():
            runs[run][digest] = vector
        probes = {run: _probes(vectors) for run, vectors in runs.items() if run not in self._checked}
        fresh = compute([digest for digests in probes.values() for digest in digests]) if probes else {}
        for run, digests in probes.items():
            if all(_is_close(runs[run][digest], fresh[digest]) for digest in digests):
                self._checked.add(run)
        found = {
            digest: vector for run in runs.keys() & self._checked for digest, vector in runs[run].items()
        }
        if not self._checked:
            self._checked.add(os.urandom(8).hex())
        self.put(fresh | {digest: found[digest] for digest in fresh if digest in found})
        self.close()
        return fresh | found

    def put(self, vectors: ByDigest) -> None:
        self._unwritten |= vectors
        if len(self._unwritten) >= WRITTEN_AT_ONCE:
            self.close()

    def close(self) -> None:
        """Write what is left. It joins a run that agrees with it, so that there are few to check."""
        vectors, self._unwritten, run = self._unwritten, {}, min(self._checked)
        if vectors:
            self._store.put({digest: [run, vector] for digest, vector in vectors.items()})


def _probes(vectors: ByDigest) -> list[bytes]:
    """Three at most. One is the longest, since vectors of zeros would agree with most."""
    digests, longest = list(vectors), max(vectors, key=lambda digest: vectors[digest] @ vectors[digest])
    return list(dict.fromkeys([longest, digests[0], digests[-1]]))


def _is_close(stored: Floats, fresh: Floats) -> bool:
    stored, fresh = (np.nan_to_num(each).astype(float) for each in (stored, fresh))
    return stored.shape == fresh.shape and bool(
        np.linalg.norm(stored - fresh) <= TOLERANCE * np.linalg.norm(stored)
    )
