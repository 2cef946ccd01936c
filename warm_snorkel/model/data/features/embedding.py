"""`Embed`: a feature whose cells are turned into vectors, each distinct cell once."""

import mimetypes
import os
from collections import ChainMap
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import cloudpickle
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from tqdm import tqdm

from warm_snorkel.errors import WarmError
from warm_snorkel.limits import check_limit
from warm_snorkel.model.data.features.known_vectors import (
    IMAGE,
    KnownVectors,
    agree,
    form_of,
    made_up_cells,
    sketches,
)
from warm_snorkel.model.data.features.named_models import DEFAULT_MODEL, NamedModel, suits_quantized
from warm_snorkel.model.data.features.stored_vectors import ByDigest, StoredVectors
from warm_snorkel.model.data.sources.digests import Digest, Likeness, digests_of
from warm_snorkel.utils.progress import BAR_OPTIONS
from warm_snorkel.utils.serialization import saved_as
from warm_snorkel.utils.store import cell_digest

UNSAVED_FUNCTION = "<function>"
FUNCTION_BATCH = 256
MAX_EMBEDDED_ROWS = 5_000_000

Vectors = NDArray[np.float32]
Batches = Callable[[list[Any]], Iterable[tuple[Any, Any]]]  # from cells to each batch's positions and vectors


@saved_as("Embed", _known="known", _cuts="cuts")
@dataclass(frozen=True)
class Embed:
    """A feature that is the embedding of a column's cells.

    Parameters
    ----------
    column
        The column to embed.
    model
        The hub name or folder of a sentence-transformers model, or of a vision model for the paths of images.
        Or a function from a list of cells to an (n, dimensions) array. Its results are stored.
    prefix
        Goes before each text, for a model that was trained so, as E5 was with "query: ".

    Examples
    --------
    >>> peaks = Embed("wave", lambda waves: [[min(wave), max(wave)] for wave in waves])
    >>> peaks.vectors(pd.Series([[1, 5, 2], None])).tolist()
    [[1.0, 5.0], [nan, nan]]
    """

    column: Hashable
    model: str | os.PathLike[str] | Callable[[list[Any]], Any] = DEFAULT_MODEL
    prefix: str = field(default="", kw_only=True)
    _known: KnownVectors | None = field(default=None, compare=False, kw_only=True)
    # Whether a long text is cut off, as it was for the files that do not say.
    _cuts: bool | None = field(default=None, compare=False, kw_only=True)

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
        if not isinstance(self.prefix, str):
            raise WarmError(f"Embed's prefix is {self.prefix!r}. Give text, such as 'query: '.")

    def __repr__(self) -> str:
        arguments = [repr(self.column)]
        if callable(self.model):  # its own repr may hold a key to a service
            arguments.append(getattr(self.model, "__name__", type(self.model).__name__))
        elif self.model != DEFAULT_MODEL:
            arguments.append(repr(self.model))
        if self.prefix:
            arguments.append(f"prefix={self.prefix!r}")
        return f"Embed({', '.join(arguments)})"

    def __hash__(self) -> int:
        return hash(self.column)  # a callable object need not be hashable

    def __deepcopy__(self, _: Any) -> Self:
        return self  # so a copied model shares the function, which may hold a network

    def __reduce__(self) -> tuple[Any, ...]:
        model = cloudpickle.dumps(self.model)  # lambdas too
        return _unpickled, (self.column, model, self._known, self.prefix, self._cuts)

    @property
    def reads_names(self) -> bool:
        """Whether it is a named text model, which can embed the classes' names too."""
        return self._is_named and not self._named.reads_images

    @property
    def reads_images(self) -> bool:
        """Whether it is a named vision model, whose cells are not text to learn from."""
        return self._is_named and self._named.reads_images

    @property
    def _is_named(self) -> bool:
        return isinstance(self.model, str) and self.model != UNSAVED_FUNCTION

    @property
    def _named(self) -> NamedModel:
        return NamedModel.of(str(self.model), self._is_quantized)

    @property
    def _is_quantized(self) -> bool:
        """A fitted model goes on as it was, on any machine."""
        return self._known.is_quantized if self._known else not self._cuts and suits_quantized(self.model)

    def vectors(self, cells: pd.Series, progress_bar: bool = True) -> Vectors:
        """(n, dimensions), with NaN for a missing or blank cell; (n, 0) if all of them are."""
        check_rows_to_embed(len(cells))
        if not (self._known or self._cuts):  # a fitted model goes on as it was
            self._check_not_images(cells)
        known = self._known or KnownVectors()
        if known.made_up is not None and cells.notna().any():
            self._check(agree(known.made_up, self._vectors(made_up_cells(known.form), False)[0]))
        vectors, digests = self._vectors(cells, progress_bar)
        if met := {digest: row for row, digest in enumerate(digests) if digest in known.by_digest}:
            self._check(agree(np.array([known.by_digest[each] for each in met]), vectors[list(met.values())]))
        return vectors

    def remembering(self, cells: Sequence[Any] = ()) -> Self:
        """One that refuses to give other vectors than it does now. `cells` are a few of the pool's."""
        known = KnownVectors(form_of(cells[0]) if len(cells) else None, is_quantized=self._is_quantized)
        with suppress(WarmError):
            known = KnownVectors(IMAGE) if self.reads_images else known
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
        return replace(
            self, model=UNSAVED_FUNCTION if callable(self.model) else self.model, _cuts=bool(self._cuts)
        )

    def restored(self, features: Iterable[Hashable]) -> "Embed":
        """A loaded feature with its function again, which is taken from the caller's `features`."""
        if self.model != UNSAVED_FUNCTION:
            return replace(self, _cuts=True) if self._cuts is None else self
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
        is_blank = [
            is_missing or (isinstance(cell, str) and not cell.strip())
            for cell, is_missing in zip(cells.tolist(), cells.isna().tolist(), strict=True)
        ]
        if all(is_blank):
            return np.empty((len(cells), 0), np.float32), [None] * len(cells)
        read, batches, stored = self._embedder(progress_bar)
        listed = [None if blank else read(cell) for cell, blank in zip(cells.tolist(), is_blank, strict=True)]
        digests = [None if cell is None else cell_digest(cell) for cell in listed]
        which, distinct = pd.factorize(np.array(digests, object))
        cell_of = dict(zip(digests, listed, strict=True))

        def computed(some: list[bytes]) -> Iterator[ByDigest]:
            for rows, vectors in batches([cell_of[digest] for digest in some]):
                yield {some[row]: vector.copy() for row, vector in zip(rows, vectors, strict=True)}

        found = stored.get(distinct, lambda some: dict(ChainMap(*computed(some))))
        if new := [digest for digest in distinct if digest not in found]:
            title = f"Embedding {self.column}"
            bar = tqdm(total=len(new), desc=title, unit="cell", disable=not progress_bar, **BAR_OPTIONS)
            with bar, closing(stored):  # so that an interrupted run loses nothing
                for batch in computed(new):
                    self._check_widths(batch, found)
                    stored.put(batch)
                    found |= batch
                    bar.update(len(batch))
        table = [found[digest] for digest in distinct]
        return np.stack([*table, np.full_like(table[0], np.nan)])[which], digests

    def _embedder(self, progress_bar: bool) -> tuple[Callable[[Any], Any], Batches, StoredVectors]:
        """How a cell is read, how the cells are embedded, and where their vectors are kept."""
        if self.model == UNSAVED_FUNCTION:
            raise self._needs_function()
        if not isinstance(self.model, str):  # a function may be retrained at any time, so no run is trusted
            return self._prefixed, self._function_batches, StoredVectors(self._code, is_fixed=False)
        model, cuts = self._named, bool(self._cuts)
        stored = StoredVectors(model, self.prefix, cuts, is_fixed=model.folder is not None)
        if model.reads_images and self.prefix:
            raise WarmError(f"{self!r} reads images, so it takes no prefix.")

        def batches(cells: list[Any]) -> Any:
            encoder: Any = model.encoder(progress_bar)
            return encoder.batches(cells) if model.reads_images else encoder.batches(cells, self.prefix, cuts)

        return _image if model.reads_images else self._text, batches, stored

    @cached_property
    def _code(self) -> Digest:
        return digests_of([self.model])[0]

    def _prefixed(self, cell: Any) -> Any:
        return self.prefix + self._text(cell) if self.prefix else cell

    def _text(self, cell: Any) -> str:
        if not isinstance(cell, str) and (isinstance(cell, bytes) or not pd.api.types.is_scalar(cell)):
            raise WarmError(
                f"{self!r} reads text, but the column holds a {type(cell).__name__}. Name a column of "
                "vectors as it is in `features`; for images, name a vision model; for signals, give Embed "
                "a function."
            )
        return str(cell).encode(errors="replace").decode()  # the tokenizer refuses half a surrogate pair

    def _check_not_images(self, cells: pd.Series) -> None:
        """A text model would learn from the names of the files and of their folders."""
        first = cells.dropna().iloc[:10].tolist()
        if (
            first
            and all(isinstance(cell, str) and _is_image_file(cell) for cell in first)
            and self.reads_names
        ):
            raise WarmError(
                f"{self!r} reads text, but the column holds the paths of images. Name a vision model for "
                "it, such as facebook/dinov2-small."
            )

    def _function_batches(self, cells: list[Any]) -> Iterator[tuple[range, Vectors]]:
        for start in range(0, len(cells), FUNCTION_BATCH):
            vectors = self._called(cells[start : start + FUNCTION_BATCH])
            yield range(start, start + len(vectors)), vectors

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


def check_rows_to_embed(count: int) -> None:
    check_limit("rows to embed", count, MAX_EMBEDDED_ROWS, "Use a sample, or a Dask frame in Python.")


def _image(cell: Any) -> Any:
    return Path(os.path.expanduser(cell)) if isinstance(cell, str | os.PathLike) else cell


def _is_image_file(text: str) -> bool:
    kind = mimetypes.types_map.get(os.path.splitext(text)[1].lower(), "")
    return kind.startswith("image/") and os.path.isfile(text)


def _unpickled(
    column: Hashable,
    model: bytes,
    known: KnownVectors | None = None,
    prefix: str = "",
    cuts: bool | None = True,
) -> Embed:
    return Embed(column, cloudpickle.loads(model), prefix=prefix, _known=known, _cuts=cuts)
