"""A slow or paid function of a column, run in batches whose results are stored."""

import math
import threading
import uuid
import weakref
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
import pandas as pd
import torch

from warm_snorkel.errors import WarmError
from warm_snorkel.model.data.sources.identity import Identity
from warm_snorkel.rules.lf.batch_field import RUN, BatchError, BatchField
from warm_snorkel.rules.lf.pickling import ByValue
from warm_snorkel.utils.names import counted
from warm_snorkel.utils.progress import bar
from warm_snorkel.utils.store import Store, cell_digest, store_path

CHECKED_CELLS = 5  # computed again, to notice another model behind the same code
CELLS_IN_DOUBT = 20  # if just one of those differs, as a language model's answer may by chance
# Hardware and padding move the last digits: by this share of a result's largest number, plus this much.
TOLERANCE, NOISE = 0.02, 0.002


@dataclass
class _Memory:
    """What one process knows of one preprocessor. Its pickled copies share this, as on a Dask worker."""

    lock: Any = field(default_factory=threading.RLock)
    trusted: set[bytes] = field(default_factory=set)  # computed or checked with the model as it is now
    checked: int = 0
    state: Any = None  # the digest and the weights, as the function last left them
    digest: str = ""  # what its results are stored under


_MEMORIES: dict[str, _Memory] = defaultdict(_Memory)


class batch_preprocessor:
    """Turn a function of a list of cells into a Snorkel preprocessor, which adds a field of its name.

    The function runs once for each distinct cell, and its results are kept on disk. It returns a list or
    an array with one result for each cell: plain data, such as numbers, text, arrays or dicts. A missing cell
    is not passed to it, and gives NaN.

    Parameters
    ----------
    column
        The column whose cells it takes
    batch_size
        The most cells in one call
    version
        Any other value starts afresh, as does an edit to the function or to a constant that it names
    check
        Whether to compute a few stored cells again, and stop if their results have clearly changed

    Examples
    --------
    >>> @batch_preprocessor("text", batch_size=100)
    ... def length(texts):
    ...     return [len(text) for text in texts]
    >>> length(pd.Series({"text": "nice song"})).length
    9
    """

    def __init__(
        self, column: Hashable, batch_size: int = 32, *, version: object = None, check: bool = True
    ) -> None:
        if callable(column):
            raise WarmError('A batch preprocessor needs its column, as in @batch_preprocessor("text").')
        if not isinstance(batch_size, Integral) or batch_size < 1:
            raise WarmError(f"batch_size is {batch_size!r}. Give a whole number from 1 up.")
        self.column, self.batch_size, self.version, self.check = column, batch_size, version, check

    def __call__(self, f: Callable[[list[Any]], Any]) -> "BatchPreprocessor":
        """Wrap the function."""
        return BatchPreprocessor(f, **vars(self))


class BatchPreprocessor(BatchField):
    """What `batch_preprocessor` makes."""

    def __init__(self, f: Any, column: Hashable, batch_size: int, version: object, check: bool) -> None:
        super().__init__(getattr(f, "func", f).__name__, column, f, version)
        self.batch_size, self.check = batch_size, check
        self._token, self._identity = uuid.uuid4().hex, Identity(f)
        weakref.finalize(self, _MEMORIES.pop, self._token, None)

    def __getstate__(self) -> dict[str, Any]:
        """A copy may not find the source, so it takes the digest along."""
        return {"fields": ByValue(vars(self) | {"_identity": self._digest(_MEMORIES[self._token], False)})}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state["fields"])

    def __deepcopy__(self, memo: Any = None) -> Self:
        return self  # a copy would still share the function, and so must see its edits

    __copy__ = __deepcopy__

    def results(self, cells: Sequence[Any], progress_bar: bool = False) -> list[Any]:
        keys = [None if pd.isna(cell) is True else cell_digest(cell) for cell in cells]
        run = RUN.get()
        known = {} if run is None else run.setdefault(self, {})
        pairs = zip(keys, cells, strict=True)
        if wanted := {key: cell for key, cell in pairs if key and key not in known}:
            memory = _MEMORIES[self._token]
            with memory.lock:  # Dask's threads must not each pay for a cell that their partitions share
                known |= self._fetched(wanted, memory, run is None, progress_bar)
        return [known[key] if key else math.nan for key in keys]

    def _digest(self, memory: _Memory, quickly: bool) -> str:
        if isinstance(self._identity, str):
            return self._identity
        with memory.lock:
            state = self._identity.read(quickly)
            if state != memory.state:
                if not memory.state or state.digest != memory.state.digest:
                    memory.digest = state.digest
                memory.state, memory.trusted, memory.checked = state, set(), 0
            return memory.digest

    def _fetched(
        self, cells: dict[bytes, Any], memory: _Memory, by_row: bool, shown: bool
    ) -> dict[bytes, Any]:
        store = Store("batch", self.name, self._digest(memory, by_row), str(self.version))
        results = store.get(cells)
        old = sorted(results.keys() - memory.trusted) if self.check and memory.checked < CHECKED_CELLS else []
        new = [key for key in cells if key not in results]
        if not (old or new):
            return results
        try:
            self._check_stored(old, cells, results, memory)
            for start in bar(range(0, len(new), self.batch_size), self.name, "batch", shown):
                batch = self._computed(new[start : start + self.batch_size], cells)
                try:
                    store.put(batch)
                except TypeError as error:
                    raise BatchError(
                        f"Batch preprocessor {self.name!r} gave a result that cannot be stored: {error}. "
                        "Return numbers, text, NumPy arrays, or lists and dicts of them."
                    ) from None
                results |= batch | store.get(batch)  # as a later run will read them
                memory.trusted.update(batch)
        finally:
            if not isinstance(self._identity, str):  # what it changes itself, such as a count, is no edit
                memory.state = self._identity.read(by_row)
        return results

    def _computed(self, keys: list[bytes], cells: Mapping[bytes, Any]) -> dict[bytes, Any]:
        try:
            results = _as_list(self.function([cells[key] for key in keys]))
        except Exception as error:
            cause = f"{type(error).__name__}: {str(error).rstrip('.')}"
            kept = " Earlier batches are stored, so the next run goes on from here." if store_path() else ""
            raise BatchError(f"Batch preprocessor {self.name!r} raised {cause}.{kept}") from error
        if results is None or len(results) != len(keys):
            found = "no list" if results is None else counted(len(results), "result")
            raise BatchError(
                f"Batch preprocessor {self.name!r} returned {found} for {counted(len(keys), 'cell')}. "
                "Return a list with one result for each cell, in their order."
            )
        return dict(zip(keys, results, strict=True))

    def _check_stored(
        self, keys: list[bytes], cells: Mapping[bytes, Any], stored: Mapping[bytes, Any], memory: _Memory
    ) -> None:
        def differing(some: list[bytes]) -> int:
            batches = (some[at : at + self.batch_size] for at in range(0, len(some), self.batch_size))
            fresh = (pair for batch in batches for pair in self._computed(batch, cells).items())
            return sum(not _is_close(result, stored[key]) for key, result in fresh)

        some = keys[: CHECKED_CELLS - memory.checked]
        if (changed := differing(some)) == 1:
            changed += differing(keys[len(some) : CELLS_IN_DOUBT])
            some = keys[:CELLS_IN_DOUBT]
        if changed > len(some) // 10:
            raise BatchError(
                f"Batch preprocessor {self.name!r} now gives other results than the stored ones, for "
                f"{changed} of {counted(len(some), 'cell')} tried. If its model has changed, give it a new "
                "version= to drop them. To keep them, as for a model that answers at random, give it "
                "check=False."
            )
        memory.checked += len(some)
        memory.trusted.update(some)


def _as_list(results: Any) -> list[Any] | None:
    """One plain result for each cell; None if there is no sequence of them."""
    if isinstance(results, pd.DataFrame):
        return results.to_dict("records")
    if isinstance(results, str | Mapping | set) or not isinstance(results, Iterable):
        return None
    return [each.numpy(force=True)[()] if isinstance(each, torch.Tensor) else each for each in results]


def _is_close(new: Any, old: Any) -> bool:
    if isinstance(new, dict) and isinstance(old, dict):
        return new.keys() == old.keys() and all(_is_close(new[key], old[key]) for key in new)
    new, old = (each.tolist() if isinstance(each, np.ndarray | np.generic) else each for each in (new, old))
    news, olds = (list(each) if isinstance(each, list | tuple) else [each] for each in (new, old))
    if len(news) != len(olds):
        return False
    if all(isinstance(each, Real) for each in news + olds):
        largest = max((abs(each) for each in olds if math.isfinite(each)), default=0)
        return np.allclose(news, olds, rtol=0, atol=TOLERANCE * largest + NOISE, equal_nan=True)
    return all(map(_is_close, news, olds)) if isinstance(new, list | tuple) else new == old
