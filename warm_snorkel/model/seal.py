"""Recognises the answered rows in another pool, from digests, without holding the rows."""

import hashlib
import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from warm_snorkel.errors import WarmError
from warm_snorkel.model.arrays import Positions, Votes, spread_positions
from warm_snorkel.model.pool import Pool

Codes = NDArray[np.uint64]  # one for each cell

MEND = "Fit on the same rows, or withdraw the answer with `forget`; `answers` can be taught to a new model."
_TRIAL_ROWS = 256
_EXACT_INTEGERS = 2**53


@dataclass(frozen=True)
class Seal:
    """There is no digest of a single cell, because trying the few likely values would give it away."""

    is_matrix: bool
    n_rows: int
    rows: dict[int, str]  # by position, over all the columns
    columns: dict[str, str]  # by name, over all the answered rows
    votes: dict[int, str]  # by position: all that a frame and a matrix have in common

    @classmethod
    def of(cls, pool: Pool, answered: Sequence[int]) -> Self:
        if not (positions := sorted(answered)):
            return cls(pool.is_matrix, pool.n_rows, {}, {}, {})
        cells = cell_codes(pool.source(np.array(positions)))
        return cls(
            pool.is_matrix,
            pool.n_rows,
            dict(zip(positions, _row_digests(cells, list(cells), len(positions)), strict=True)),
            {name: _digest(codes) for name, codes in cells.items()},
            dict(zip(positions, map(_digest, pool.take(np.array(positions)).votes), strict=True)),
        )

    def check(
        self,
        pool: Pool,
        moves: Mapping[int, int],
        names: Mapping[int, Hashable],
        vote: Callable[[pd.DataFrame], Votes],
    ) -> None:
        """Raise unless the row at each old position is the one at its new position.

        `vote` runs the rules, and raises if a column that they or the features need is missing.
        """
        if not (old := sorted(moves)):
            return
        new = np.array([moves[position] for position in old])
        cells = cell_codes(pool.source(new))
        shared = [name for name in self.columns if name in cells]
        if pool.is_matrix != self.is_matrix:
            expected, found = self.votes, [_digest(row) for row in pool.take(new).votes]
        else:
            expected, found = self.rows, _row_digests(cells, shared, len(new))
        differing = [names[was] for was, digest in zip(old, found, strict=True) if expected[was] != digest]
        if not differing:
            return
        why = ""
        # The digests of the columns are no use once some of their rows have been forgotten.
        if pool.is_matrix == self.is_matrix and shared and len(old) == len(self.rows):
            if not (changed := [name for name in shared if self.columns[name] != _digest(cells[name])]):
                return
            kept = [name for name in shared if name not in changed]
            why = f": the column {changed[0]!r} differs"
            if not pool.is_matrix and kept and _are_unread(pool, new, changed, vote):
                if pool.n_rows >= self.n_rows and _have_no_twins(pool, cells, kept, changed):
                    return
                why += (
                    ", and the other columns cannot show that no other row took its place. If the rows are "
                    f"the same, fit on `df.drop(columns={changed})`"
                )
        is_known = len(shared) == len(self.columns) or len(old) == 1
        row = f"Row {differing[0]!r} has an answer, but" if is_known else "An answered row"
        raise WarmError(f"{row} is no longer the same row{why}. {MEND}")


def _are_unread(pool: Pool, answered: Positions, columns: list[str], vote: Callable[..., Votes]) -> bool:
    """Try the rules without these columns. Other rows join in, to reach the other branches."""
    positions = np.union1d(answered, spread_positions(pool.n_rows, _TRIAL_ROWS))
    frame = pool.source(positions)
    try:
        votes = vote(frame.loc[:, [str(name) not in columns for name in frame.columns]])
    except WarmError:
        return False
    return np.array_equal(votes, pool.take(positions).votes)


def _have_no_twins(pool: Pool, cells: dict[str, Codes], kept: list[str], changed: list[str]) -> bool:
    """Whether all rows that equal an answered row in the kept columns equal it in the changed ones too."""
    answered = np.column_stack([cells[name] for name in kept + changed])
    alike = np.vstack(pool.scan(partial(_rows_alike, {name: cells[name] for name in kept}, changed)))
    known = {row.tobytes() for row in answered}
    starts = {row[: len(kept)].tobytes() for row in answered}
    return len(known) == len(starts) and all(
        row.tobytes() in known for row in alike if row[: len(kept)].tobytes() in starts
    )


def _rows_alike(wanted: dict[str, Codes], others: list[str], frame: pd.DataFrame) -> Codes:
    columns = {str(name): column for name, column in frame.items()}
    rows = np.arange(len(frame))
    for name in sorted(wanted, key=lambda name: columns[name].dtype.kind not in "iuf"):  # quickest first
        rows = rows[np.isin(_codes(columns[name].iloc[rows]), wanted[name])]
    return np.unique(
        np.column_stack([_codes(columns[name].iloc[rows]) for name in [*wanted, *others]]), axis=0
    )


def cell_codes(frame: pd.DataFrame) -> dict[str, Codes]:
    return {str(name): _codes(column) for name, column in frame.items()}


def _row_digests(cells: dict[str, Codes], columns: list[str], n_rows: int) -> list[str]:
    table = np.array([cells[name] for name in columns], np.uint64).reshape(len(columns), n_rows)
    return [_digest(row) for row in table.T]


def _digest(codes: np.ndarray) -> str:
    return hashlib.blake2b(codes.astype("<i8").tobytes(), digest_size=6).hexdigest()


def _codes(column: pd.Series) -> Codes:
    """Give a cell the same code after a trip through a file: 3 as 3.0, None as NaN, any precision alike."""
    if column.dtype.kind in "biuf":
        numbers = column.to_numpy(float, na_value=np.nan)
        if not (abs(numbers) >= _EXACT_INTEGERS).any():
            return _number_codes(numbers)
    values = column.tolist()
    numbers = np.array([value if _is_small_number(value) else np.nan for value in values], float)
    codes = _number_codes(numbers)
    for place in np.flatnonzero(np.isnan(numbers)).tolist():
        if text := _text(values[place]):
            digest = hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=8)
            codes[place] = int.from_bytes(digest.digest())
    return codes


def _is_small_number(value: Any) -> bool:
    is_number = type(value) is not str and isinstance(value, Real | np.bool_)
    return is_number and abs(value) < _EXACT_INTEGERS


def _number_codes(numbers: NDArray[np.float64]) -> Codes:
    # Parsers disagree on a fraction's last digits, so it is rounded to the bits of a float32.
    mantissa, exponent = np.frexp(numbers)
    fractions = np.ldexp(mantissa.astype(np.float32).astype(float), exponent)
    rounded = np.where(numbers == np.floor(numbers), numbers, fractions)
    return np.where(np.isnan(numbers), np.uint64(2**64 - 1), (rounded + 0.0).view(np.uint64))


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, np.ndarray | list | tuple):
        return _digest(_codes(pd.Series(value.ravel() if isinstance(value, np.ndarray) else value)))
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    if isinstance(value, Integral | float) and abs(value) < np.inf:  # type: ignore[operator]
        return str(int(value))
    if isinstance(value, set | frozenset):
        return repr(sorted(map(str, value)))
    return re.sub(r" at 0x[0-9a-fA-F]+", "", str(value))  # an address differs in every process
