"""`Embed`: a feature whose cells are turned into vectors, each distinct cell once."""

import hashlib
import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import cloudpickle
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from tqdm import tqdm

from warm_snorkel.errors import WarmError
from warm_snorkel.limits import check_limit
from warm_snorkel.model.data.features.known_vectors import (
    KnownVectors,
    agree,
    form_of,
    made_up_cells,
    sketches,
)
from warm_snorkel.model.data.features.sentence_encoder import load_encoder, model_key
from warm_snorkel.model.data.sources.digests import Likeness, digests_of
from warm_snorkel.utils.progress import BAR_OPTIONS
from warm_snorkel.utils.serialization import saved_as

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
UNSAVED_FUNCTION = "<function>"
FUNCTION_BATCH = 256
MAX_EMBEDDED_ROWS = 5_000_000
MAX_CACHE_BYTES = 2**30
_ENTRY_BYTES = 350  # of an entry's key and its array's header

Vectors = NDArray[np.float32]


@saved_as("Embed", _known="known")
@dataclass(frozen=True)
class Embed:
    """A feature that is the embedding of a column's cells.

    Parameters
    ----------
    column
        The column to embed.
    model
        The hub name or folder of a sentence-transformers model, or a function from a list of cells to an
        (n, dimensions) array. Its results are cached, so it must always give a cell the same vector.

    Examples
    --------
    >>> peaks = Embed("wave", lambda waves: [[min(wave), max(wave)] for wave in waves])
    >>> peaks.vectors(pd.Series([[1, 5, 2], None])).tolist()
    [[1.0, 5.0], [nan, nan]]
    """

    column: Hashable
    model: str | os.PathLike[str] | Callable[[list[Any]], Any] = DEFAULT_MODEL
    _known: KnownVectors | None = field(default=None, compare=False, kw_only=True)

    def __post_init__(self) -> None:
        if isinstance(self.column, pd.Series | pd.DataFrame) or not pd.api.types.is_hashable(self.column):
            raise WarmError(f"Embed takes the name of one column, not a {type(self.column).__name__}.")
        if isinstance(self.model, os.PathLike):
            object.__setattr__(self, "model", os.path.abspath(os.path.expanduser(self.model)))
        if not (callable(self.model) or (isinstance(self.model, str) and self.model.strip())):
            raise WarmError(
                f"Embed's model is {self.model!r}. Give a hub name, a folder, or a function from a list "
                "of cells to an array."
            )

    def __repr__(self) -> str:
        if callable(self.model):  # its own repr may hold a key to a service
            return f"Embed({self.column!r}, {getattr(self.model, '__name__', type(self.model).__name__)})"
        return f"Embed({self.column!r}{'' if self.model == DEFAULT_MODEL else f', {self.model!r}'})"

    def __hash__(self) -> int:
        return hash(self.column)  # a callable object need not be hashable

    def __deepcopy__(self, _: Any) -> Self:
        return self  # so a copied model keeps the cached vectors

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (self.column, cloudpickle.dumps(self.model), self._known)  # lambdas too

    @property
    def reads_names(self) -> bool:
        """Whether it is a named text model, which can embed the classes' names too."""
        return isinstance(self.model, str) and self.model != UNSAVED_FUNCTION

    def vectors(self, cells: pd.Series, progress_bar: bool = True) -> Vectors:
        """(n, dimensions), with NaN for a missing or blank cell; (n, 0) if all of them are."""
        check_limit(
            "rows to embed", len(cells), MAX_EMBEDDED_ROWS, "Use a sample, or a Dask frame in Python."
        )
        known = self._known or KnownVectors()
        if known.made_up is not None and cells.notna().any():
            self._check(agree(known.made_up, self._vectors(made_up_cells(known.form), False)[0]))
        vectors, digests = self._vectors(cells, progress_bar)
        if met := {digest: row for row, digest in enumerate(digests) if digest in known.by_digest}:
            self._check(agree(np.array([known.by_digest[each] for each in met]), vectors[list(met.values())]))
        return vectors

    def remembering(self, cells: Sequence[Any] = ()) -> Self:
        """One that refuses to give other vectors than it does now. `cells` are a few of the pool's."""
        known = KnownVectors(form_of(cells[0]) if len(cells) else None)
        with suppress(WarmError):
            vectors, digests = self._vectors(pd.Series(cells, dtype=object), False)
            pairs = zip(digests, sketches(vectors), strict=True)
            known = replace(known, by_digest={digest: each for digest, each in pairs if digest})
        with suppress(WarmError):  # a function may take only paths, or images
            made_up = sketches(self._vectors(made_up_cells(known.form), False)[0])
            if np.ptp(made_up, axis=0).any():
                return replace(self, _known=replace(known, made_up=made_up))
        return replace(self, _known=replace(known, code=digests_of([self.model])[0]))

    def forgetting(self) -> Self:
        return replace(self, _known=None) if self._known else self

    def for_saving(self) -> Self:
        """Without its function, since a model file holds no code."""
        return replace(self, model=UNSAVED_FUNCTION) if callable(self.model) else self

    def restored(self, features: Iterable[Hashable]) -> "Embed":
        """A loaded feature with its function again, which is taken from the caller's `features`."""
        if self.model != UNSAVED_FUNCTION:
            return self
        given = [each for each in features if isinstance(each, Embed) and each.column == self.column]
        if not (functions := [each for each in given if callable(each.model)]):
            raise self._needs_function()
        if self._known and self._known.code:
            functions[0]._check(
                self._known.code.likeness(digests_of([functions[0].model])[0]) != Likeness.EDITED
            )
        return replace(functions[0], _known=self._known) if self._known else functions[0].forgetting()

    def _check(self, is_same: bool) -> None:
        if not is_same:
            raise WarmError(
                f"{self!r} is not the embedding that the model was fitted with, so the model cannot read its "
                "vectors. Use the earlier one, or fit and save a new model.",
                in_python="To keep the answers, call `load(path, check_rules=False)` and then `fit(df)`.",
            )

    def _vectors(self, cells: pd.Series, progress_bar: bool) -> tuple[Vectors, list[Any]]:
        """With the digest of each cell."""
        listed = self._readable(cells)
        digests = [None if cell is None else _digest(cell) for cell in listed]
        which, distinct = pd.factorize(np.array(digests, object))
        if not len(distinct):
            return np.empty((len(listed), 0), np.float32), digests
        source = model_key(self.model) if isinstance(self.model, str) else self._function_key
        found = _CACHE.get(source, distinct)
        if new := [digest for digest in distinct if digest not in found]:
            cell_of = dict(zip(digests, listed, strict=True))
            batches = self._batches([cell_of[digest] for digest in new], progress_bar)
            title = f"Embedding {self.column}"
            with tqdm(
                total=len(new), desc=title, unit="cell", disable=not progress_bar, **BAR_OPTIONS
            ) as bar:
                for rows, vectors in batches:
                    batch = {new[row]: vector.copy() for row, vector in zip(rows, vectors, strict=True)}
                    self._check_widths(batch, found)
                    _CACHE.put(source, batch)  # at once, so that an interrupted run loses nothing
                    found |= batch
                    bar.update(len(batch))
        table = [found[digest] for digest in distinct]
        return np.stack([*table, np.full_like(table[0], np.nan)])[which], digests

    @cached_property
    def _function_key(self) -> Hashable:
        return self.model if pd.api.types.is_hashable(self.model) else object()

    def _readable(self, cells: pd.Series) -> list[Any]:
        """The cells as the model gets them, with None for those that it does not get."""
        listed = [
            None if is_missing or (isinstance(cell, str) and not cell.strip()) else cell
            for cell, is_missing in zip(cells.tolist(), cells.isna().tolist(), strict=True)
        ]
        return (
            listed
            if callable(self.model)
            else [cell if cell is None else self._text(cell) for cell in listed]
        )

    def _text(self, cell: Any) -> str:
        if not isinstance(cell, str) and (isinstance(cell, bytes) or not pd.api.types.is_scalar(cell)):
            raise WarmError(
                f"{self!r} reads text, but the column holds a {type(cell).__name__}. Name a column of "
                "vectors as it is in `features`; for images or signals, give Embed a function."
            )
        return str(cell).encode(errors="replace").decode()  # the tokenizer refuses half a surrogate pair

    def _batches(self, cells: list[Any], progress_bar: bool) -> Iterable[tuple[Iterable[int], Vectors]]:
        if self.model == UNSAVED_FUNCTION:
            raise self._needs_function()
        if isinstance(self.model, str):
            return load_encoder(self.model, progress_bar).batches(cells)
        batches = (range(len(cells))[at : at + FUNCTION_BATCH] for at in range(0, len(cells), FUNCTION_BATCH))
        return ((rows, self._called(cells[rows.start : rows.stop])) for rows in batches)

    def _called(self, cells: list[Any]) -> Vectors:
        function: Any = getattr(self.model, "encode", self.model)  # a loaded SentenceTransformer
        try:
            result = function(cells)
        except Exception as error:
            raise WarmError(f"The function of {self!r} failed: {type(error).__name__}: {error}") from error
        if hasattr(result, "toarray"):
            result = result.toarray()
        elif hasattr(result, "detach"):
            result = result.detach().cpu().float().numpy()
        needed = f"The function of {self!r} must return one vector of numbers for each cell in its list"
        try:
            vectors = np.asarray(result, np.float32)
        except (TypeError, ValueError) as error:
            raise WarmError(f"{needed}, all of one length: {error}") from error
        if vectors.ndim != 2 or len(vectors) != len(cells) or not vectors.size:
            raise WarmError(f"{needed}, but for {len(cells)} cells it gave the shape {vectors.shape}.")
        return vectors

    def _check_widths(self, *groups: dict[bytes, Vectors]) -> None:
        if len(widths := {len(next(iter(group.values()))) for group in groups if group}) > 1:
            raise WarmError(
                f"The function of {self!r} gave vectors of {min(widths)} and of {max(widths)} numbers. "
                "A cell's vector must not depend on the other cells in the list."
            )

    def _needs_function(self) -> WarmError:
        return WarmError(
            f"The saved model embedded {self.column!r} with a function, which a file cannot hold. "
            f"Give it again, as in features=[Embed({self.column!r}, function)].",
            in_python="Build the model with those `features` before `load`.",
        )


class _VectorCache:
    """The vectors most recently used in this process, by their model and their cell's digest."""

    def __init__(self) -> None:
        self._vectors: OrderedDict[tuple[Hashable, bytes], Vectors] = OrderedDict()
        self._bytes, self._lock = 0, threading.Lock()

    def get(self, source: Hashable, digests: Iterable[bytes]) -> dict[bytes, Vectors]:
        found = {}
        with self._lock:
            for digest in digests:
                if (vector := self._vectors.get((source, digest))) is not None:
                    self._vectors.move_to_end((source, digest))
                    found[digest] = vector
        return found

    def put(self, source: Hashable, vectors: dict[bytes, Vectors]) -> None:
        with self._lock:
            for digest, vector in vectors.items():
                if self._vectors.setdefault((source, digest), vector) is vector:
                    self._bytes += vector.nbytes + _ENTRY_BYTES
            while self._bytes > MAX_CACHE_BYTES:
                self._bytes -= self._vectors.popitem(last=False)[1].nbytes + _ENTRY_BYTES


_CACHE = _VectorCache()


def _digest(cell: Any) -> bytes:
    try:
        content = cell.encode(errors="surrogatepass") if isinstance(cell, str) else cloudpickle.dumps(cell)
    except Exception:  # such as an open file, which is then embedded each time
        return os.urandom(16)
    return hashlib.blake2b(content, digest_size=16).digest()


def _unpickled(column: Hashable, model: bytes, known: KnownVectors | None = None) -> Embed:
    return Embed(column, cloudpickle.loads(model), _known=known)
