"""Hashes of cells that survive a trip through a file."""

import hashlib
import pickle
import re
import zlib
from collections.abc import Hashable
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Codes = NDArray[np.uint64]  # one for each cell


_EXACT_INTEGERS = 2**53


def spelt(label: Hashable) -> Hashable:
    return tuple(map(spelt, label)) if isinstance(label, tuple) else str(label)


def cell_codes(frame: pd.DataFrame) -> dict[str, Codes]:
    return {str(name): column_codes(column) for name, column in frame.items()}


def short_digest(codes: np.ndarray) -> str:
    return hashlib.blake2b(codes.astype("<i8").tobytes(), digest_size=6).hexdigest()


def column_codes(column: pd.Series) -> Codes:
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


def object_checksums(frame: pd.DataFrame) -> dict[int, bytes] | None:
    """Of the columns, by position, whose cells can be edited in place. None if a cell cannot be read."""
    checksums = {}
    for place in np.flatnonzero(frame.dtypes == np.dtype(object)).tolist():
        if pd.api.types.infer_dtype(column := frame.iloc[:, place]).startswith(("mixed", "unknown")):
            try:
                checksums[place] = np.array([zlib.crc32(_bytes(cell)) for cell in column.tolist()]).tobytes()
            except (TypeError, AttributeError, pickle.PicklingError):
                return None
    return checksums


def _bytes(cell: Any) -> Any:
    if isinstance(cell, np.ndarray) and cell.dtype.kind in "biuf":
        return np.ascontiguousarray(cell)
    if isinstance(cell, list | tuple | dict | set | np.ndarray) or pd.api.types.is_scalar(cell):
        return pickle.dumps(cell)
    raise TypeError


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
        return short_digest(
            column_codes(pd.Series(value.ravel() if isinstance(value, np.ndarray) else value))
        )
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    if isinstance(value, Integral | float) and abs(value) < np.inf:  # type: ignore[operator]
        return str(int(value))
    if isinstance(value, set | frozenset):
        return repr(sorted(map(str, value)))
    return re.sub(r" at 0x[0-9a-fA-F]+", "", str(value))  # an address differs in every process
