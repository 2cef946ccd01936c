"""The columns named in `features`, as numbers. Words and categories are kept as hashes, never as text."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.feature_extraction import FeatureHasher
from sklearn.utils.extmath import randomized_svd

from warm_snorkel.errors import WarmError
from warm_snorkel.model.data.features.words import hashed_words, mean_gaps
from warm_snorkel.model.data.quantiles import QuantileScale
from warm_snorkel.utils.arrays import Floats, Mask, Positions
from warm_snorkel.utils.hashing import systematic_sample
from warm_snorkel.utils.serialization import saved_as
from warm_snorkel.utils.times import as_times

MAX_WORDS = 4_000
MAX_CATEGORIES = 200
MAX_COMPONENTS, COMPONENT_ROWS = 96, 4_000
HASHES = 2**22
RANK_SHARE = 0.5
NUMERIC_KINDS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}
TIME_KINDS = {"datetime64", "datetime", "date"}


@dataclass(frozen=True)
class Features:
    """Encoded rows. Each source column has a variance of about one."""

    dense: NDArray[np.float32]  # (n, numeric columns, then each vector's components)
    tokens: sparse.csr_array  # (n, categories, words and marks of missing numbers)

    @property
    def width(self) -> int:
        return self.dense.shape[1] + self.tokens.shape[1]

    def take(self, rows: Positions | slice) -> "Features":
        dense = self.dense[rows]
        return Features(dense, self.tokens[rows] if self.tokens.shape[1] else _no_tokens(len(dense)))


@lru_cache(maxsize=64)  # SciPy takes longer to build one than an answer can spare
def _no_tokens(n_rows: int) -> Any:
    return sparse.csr_array((n_rows, 0), dtype=np.float32)


@saved_as("NumberCoder", has_missing="has_gaps")
@dataclass(frozen=True)
class NumberCoder:
    column: Any
    scale: QuantileScale
    has_missing: bool

    @classmethod
    def learn(cls, name: Any, numbers: Floats) -> Self:
        known = numbers[np.isfinite(numbers)]
        ranks = QuantileScale.learn(known if len(known) else np.zeros(1))
        if len(ranks.values) <= 3:
            return cls(name, QuantileScale(ranks.values, np.zeros(3)), len(known) < len(numbers))
        # Ranks tame outliers; raw values keep the gaps between clusters.
        unit = abs(known).max()  # so that squares neither overflow nor vanish
        standard = (ranks.values / unit - (known / unit).mean()) / ((known / unit).std() or 1.0)
        mixed = QuantileScale(ranks.values, RANK_SHARE * ranks.scores + (1 - RANK_SHARE) * standard)
        scores = mixed.score(known)
        scale = QuantileScale(ranks.values, np.clip((mixed.scores - scores.mean()) / scores.std(), -6, 6))
        return cls(name, scale, len(known) < len(numbers))


@saved_as("VectorCoder")
@dataclass(frozen=True)
class VectorCoder:
    """A column of vectors is one block: its principal components, which are scaled as a whole."""

    column: Any
    mean: Floats
    components: Floats  # (length, components)

    @classmethod
    def learn(cls, name: Any, vectors: Floats) -> Self:
        vectors = vectors[systematic_sample(len(vectors), COMPONENT_ROWS)]
        mean = np.ma.masked_invalid(vectors).mean(axis=0).filled(0)
        centred = np.where(np.isfinite(vectors), vectors - mean, 0)
        centred /= (unit := abs(centred).max(initial=0) or 1.0)  # so that squares neither overflow nor vanish
        if len(mean) <= MAX_COMPONENTS:
            components = np.eye(len(mean))
        else:
            components = randomized_svd(centred, MAX_COMPONENTS, n_iter=2, random_state=0)[2].T
        spread = np.sqrt(((centred @ components) ** 2).sum(axis=1).mean()) or 1.0
        return cls(name, mean, components / (spread * unit))

    def encode(self, column: pd.Series) -> NDArray[np.float32]:
        """A missing vector, or a missing number in one, is taken to be the mean."""
        encoded = np.zeros((len(column), self.components.shape[1]), np.float32)
        for start in range(0, len(column), COMPONENT_ROWS):
            cells = column.iloc[start : start + COMPONENT_ROWS]
            if not any(np.size(cell) for cell in cells.dropna()):
                continue
            vectors = as_numbers(cells)
            if vectors is None or vectors.shape[1:] != self.mean.shape:
                raise WarmError(
                    f"The feature {self.column!r} held vectors of {len(self.mean)} numbers at fit, but holds "
                    "other values here. Make them all in the same way."
                )
            centred = np.where(np.isfinite(vectors), vectors - self.mean, 0)
            encoded[start : start + len(cells)] = centred @ self.components
        return encoded


@saved_as("TokenCoder")
@dataclass(frozen=True)
class TokenCoder:
    column: Any
    is_text: bool
    hashes: Positions
    weights: Floats
    any_script: bool = False  # earlier files have only the words that spaces set apart

    @classmethod
    def learn(cls, name: Any, column: pd.Series) -> Self:
        words = as_strings(column)
        distinct = pd.Series(words.unique()[:1_000])
        # Two words make a category if it recurs ("New York"), and text if there are too many (titles).
        fewest_spaces = 0.5 if len(distinct) > MAX_CATEGORIES else 1.5
        is_text = not isinstance(column.dtype, pd.CategoricalDtype) and mean_gaps(distinct) >= fewest_spaces
        hashes, counts = np.unique(_hashed(words, is_text, any_script=True).indices, return_counts=True)
        common = np.argsort(-counts, kind="stable")[: MAX_WORDS if is_text else MAX_CATEGORIES]
        kept = np.sort(common[counts[common] >= 2])
        weights = np.log1p(len(column) / counts[kept]) ** 0.5 if is_text else np.ones(len(kept))
        return cls(name, is_text, hashes[kept].astype(np.intp), weights, any_script=True)

    def encode(self, column: pd.Series) -> Any:
        if column.empty:
            return sparse.csr_array((0, len(self.hashes)), dtype=np.float32)
        codes, distinct = pd.factorize(as_strings(column))
        hashed = _hashed(pd.Series(distinct), self.is_text, self.any_script)
        tokens: Any = hashed[:, self.hashes] @ sparse.diags_array(self.weights)
        lengths = np.sqrt(tokens.power(2).sum(axis=1))
        return (sparse.diags_array(1 / np.maximum(lengths, 1e-9)) @ tokens).tocsr()[codes].astype(np.float32)


@saved_as("FeatureCoder")
@dataclass(frozen=True)
class FeatureCoder:
    """Learned from a sample of the pool, then applied to any frame with the same columns."""

    numbers: tuple[NumberCoder, ...] = ()
    tokens: tuple[TokenCoder, ...] = ()
    vectors: tuple[VectorCoder, ...] = ()

    @classmethod
    def learn(cls, frame: pd.DataFrame) -> Self:
        numbers, tokens, vectors = [], [], []
        for name, column in frame.items():
            if (values := as_numbers(column)) is None:
                tokens.append(TokenCoder.learn(name, column))
            elif values.ndim == 2:
                vectors.append(VectorCoder.learn(name, values))
            else:
                numbers.append(NumberCoder.learn(name, values))
        return cls(tuple(numbers), tuple(tokens), tuple(vectors))

    @property
    def columns(self) -> list[Any]:
        coders: list[Any] = [*self.numbers, *self.vectors, *self.tokens]
        return [coder.column for coder in coders]

    @property
    def n_dense(self) -> int:
        return len(self.numbers) + sum(coder.components.shape[1] for coder in self.vectors)

    @property
    def is_word(self) -> Mask:
        """For each dense column of `Features`, and then each token."""
        tokens = [coder.is_text for coder in self.tokens for _ in coder.hashes]
        flags = [False for coder in self.numbers if coder.has_missing]
        return np.array([False] * self.n_dense + tokens + flags, bool)

    def encode(self, frame: pd.DataFrame) -> Features:
        dense = np.empty((len(frame), len(self.numbers)), np.float32, order="F")
        blocks: list[Any] = [coder.encode(frame[coder.column]) for coder in self.tokens]
        for place, coder in enumerate(self.numbers):
            if (numbers := as_numbers(frame[coder.column])) is None or numbers.ndim > 1:
                raise WarmError(
                    f"The feature {coder.column!r} held numbers or times at fit, but holds other values "
                    "here. Mend or empty those cells.",
                    in_python="Convert it with pandas.to_numeric, to_datetime or to_timedelta.",
                )
            is_missing = np.isnan(numbers)
            dense[:, place] = np.where(is_missing, 0, coder.scale.score(numbers))
            if coder.has_missing:
                blocks.append(sparse.csr_array(is_missing[:, None], dtype=np.float32))
        if self.vectors:
            dense = np.hstack([dense, self.encode_vectors(frame)])
        return Features(dense, sparse.hstack(blocks, format="csr") if blocks else _no_tokens(len(frame)))

    def encode_vectors(self, frame: pd.DataFrame) -> NDArray[np.float32]:
        """The last of the dense columns."""
        return np.hstack([coder.encode(frame[coder.column]) for coder in self.vectors])


def as_numbers(column: pd.Series) -> Floats | None:
    """(n,) numbers, with times in seconds, or (n, length) for vectors. None for categories and text."""
    if (vectors := _vectors(column)) is not None:
        return vectors
    column = _as_times(column)
    kind = pd.api.types.infer_dtype(column)
    if kind in TIME_KINDS:
        column = pd.to_datetime(column, utc=True) - pd.Timestamp(0, tz="UTC")
    if kind in TIME_KINDS or kind.startswith("timedelta"):
        return pd.to_timedelta(column).dt.total_seconds().to_numpy(float, na_value=np.nan)
    if kind in NUMERIC_KINDS or (kind != "categorical" and column.isna().all()):
        return column.to_numpy(float, na_value=np.nan)
    return None


def _as_times(column: pd.Series) -> pd.Series:
    if isinstance(column.dtype, pd.PeriodDtype):
        return column.dt.to_timestamp()
    if isinstance(column.dtype, pd.CategoricalDtype):
        times = _as_times(column.cat.categories.to_series())
        if times.dtype.kind in "mM":
            return pd.Series(times.array.take(column.cat.codes.to_numpy(), allow_fill=True))
        return column
    return as_times(column)


def _vectors(column: pd.Series) -> Floats | None:
    if column.dtype.kind != "O" or isinstance(column.dtype, pd.StringDtype | pd.CategoricalDtype):
        return None
    is_known = column.notna().to_numpy()
    if not is_known.any() or not _is_vector(column.iloc[int(is_known.argmax())]):
        return None
    try:
        cells = [np.asarray(cell).ravel() for cell in column[is_known].tolist()]
        if any(pd.api.types.infer_dtype(cell) in ("string", "bytes") for cell in cells):
            return None  # lists of words, which may be digits
        cells = [cell if cell.dtype.kind == "f" else cell.astype(float) for cell in cells]
    except (TypeError, ValueError):
        return None
    if not (lengths := sorted({len(cell) for cell in cells} - {0})):
        return None
    if len(lengths) > 1:
        raise WarmError(
            f"The feature {column.name!r} holds vectors of {lengths[0]} and of {lengths[-1]} numbers. "
            "Give every row as many, or None where there is no vector."
        )
    vectors = np.full((len(column), lengths[0]), np.nan)
    vectors[np.flatnonzero(is_known)[[len(cell) > 0 for cell in cells]]] = [
        cell for cell in cells if len(cell)
    ]
    return vectors


def _is_vector(cell: Any) -> bool:
    return isinstance(cell, list | tuple) or getattr(cell, "ndim", 0) > 0


def as_strings(column: pd.Series) -> pd.Series:
    cells = column.astype(object).where(column.notna(), "")
    if pd.api.types.infer_dtype(cells) == "string":
        return cells.astype(str)
    return cells.astype(str).str.removesuffix(".0")  # one missing cell in a file turns the code 3 into 3.0


def _hashed(strings: pd.Series, is_text: bool, any_script: bool) -> sparse.csr_array:
    if is_text:
        return hashed_words(strings, HASHES, any_script=any_script)
    hasher = FeatureHasher(HASHES, input_type="string", alternate_sign=False)
    return sparse.csr_array(hasher.transform([value] for value in strings))
