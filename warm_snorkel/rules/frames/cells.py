"""A frame's cells exactly as `PandasLFApplier` hands them to a body, without building its rows."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
import pandas as pd

from warm_snorkel.errors import WarmError
from warm_snorkel.limits import MAX_ROWS, MAX_VOTES, check_limit
from warm_snorkel.utils.arrays import Floats, Mask, Positions
from warm_snorkel.utils.times import ClockText, DateText

EXACT_INTEGERS = 2**53  # float64 holds every integer below this
_MAX_LEVELS = 128
_NUMBER_TYPES = {int, float, *(np.dtype(code).type for code in np.typecodes["AllInteger"] + "efd")}
SERIES_NAMES = frozenset(dir(pd.Series)) | frozenset(vars(pd.Series)["_internal_names_set"])

T = TypeVar("T")
Level = tuple[Mask, Any]  # some rows, and the value that they all hold


class Numbers(NamedTuple):
    """A numeric column. Python integers are held as float64, NumPy scalars in their own dtype."""

    values: np.ndarray
    cell_type: type
    missing_levels: list[Level]


def _per_column(method: Callable[["Table", Any], T]) -> Callable[["Table", Any], T]:
    """Work a result out once for each column of a table."""

    def cached(table: "Table", name: Any) -> T:
        if (method, name) not in table._cache:
            table._cache[method, name] = method(table, name)
        return table._cache[method, name]

    return cached


class Table:
    """One frame, for the length of one call.

    A row of `df.apply(axis=1)` has one dtype: integers become floats beside a float column, and
    everything becomes a Python object beside a text column.
    """

    def __init__(self, df: pd.DataFrame, rules: int) -> None:
        if not isinstance(df, pd.DataFrame):
            raise WarmError(f"Rules run on a pandas DataFrame, not a {type(df).__name__}. Pass a frame.")
        check_limit("rows", len(df), MAX_ROWS, "Use a Dask frame, or a sample.")
        check_limit("votes (rows times rules)", len(df) * rules, MAX_VOTES, "Use a Dask frame, or a sample.")
        self.df = df
        self.size = len(df)
        self.sources: dict[Any, Any] = {}  # for each added field, the frame's column that it came from
        self._cache: dict[Any, Any] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        vars(self).clear()  # proxies make cycles, which would keep the frame alive until a collection

    def takes_field(self, column: Any) -> bool:
        """Whether a field made from this column can be added without changing the type of any cell."""
        return bool(self.size) and column in self.names and self._row_dtype == np.dtype(object)

    def with_field(self, name: str, column: Any, cells: list[Any]) -> "Table":
        """Give a table with one more column, which was computed from `column`."""
        table = Table(self.df.copy(deep=False), 1)
        table.df[name] = pd.Series(np.fromiter(cells, object), self.df.index, object)
        table.sources = self.sources | {name: self.sources.get(column, column)}
        return table

    @cached_property
    def all_rows(self) -> Mask:
        return np.ones(self.size, dtype=bool)

    @cached_property
    def names(self) -> frozenset[Any]:
        """The columns that `x[name]` reads as one cell."""
        columns = self.df.columns
        return frozenset() if columns.nlevels > 1 else frozenset(columns[~columns.duplicated(keep=False)])

    @cached_property
    def attributes(self) -> frozenset[Any]:
        """The columns that `x.name` reads; `x.size`, say, belongs to pandas."""
        return self.names - SERIES_NAMES

    @cached_property
    def _row_dtype(self) -> Any:
        return self.df.iloc[0].dtype

    @_per_column
    def _array(self, name: Any) -> Any:
        column = self.df[name]
        plain = isinstance(column.dtype, np.dtype) and column.dtype.kind not in "mM"
        return column.to_numpy() if plain else column.array

    @_per_column
    def present(self, name: Any) -> tuple[Positions, list[Any]]:
        """The rows on which a column is not missing, and their cells."""
        missing = self.missing(name)
        rows = np.arange(self.size) if missing is None else np.flatnonzero(~missing)
        return rows, self.cells(name, rows)

    def cells(self, name: Any, rows: Positions | slice) -> list[Any]:
        """Give some cells of a column as a body sees them."""
        values = self._array(name)[rows]
        if isinstance(values, np.ndarray) and not isinstance(self._row_dtype, np.dtype):
            values = pd.Series(values).astype(self._row_dtype).array
        values = values.astype(self._row_dtype)
        if isinstance(values, np.ndarray) and values.dtype == object:
            return values.tolist()
        if isinstance(values, np.ndarray) and values.dtype.kind in "mM":
            return list(pd.array(values))
        is_masked = not isinstance(self._row_dtype, np.dtype) and self._row_dtype.kind in "iufb"
        return [values[at] for at in range(len(values))] if is_masked else list(values)

    @_per_column
    def missing(self, name: Any) -> Mask | None:
        """Mark the rows where a column has no value; None if there are none."""
        mask = np.asarray(pd.isna(self._array(name)))
        return mask if mask.any() else None

    def gaps(self, names: Iterable[Any]) -> list[Mask]:
        """Give `missing` for those of these columns that have a missing value."""
        return [mask for mask in map(self.missing, names) if mask is not None]

    @_per_column
    def numbers(self, name: Any) -> Numbers | None:
        """Give a column whose present cells are numbers of one type; None for any other."""
        array, missing = self._array(name), self.missing(name)
        if array.dtype.kind not in "iufO" or (array.dtype.kind == "O" and array.dtype != object):
            return None
        first = 0 if missing is None else int(missing.argmin())
        cell_type = type(self.cells(name, slice(first, first + 1))[0])
        if cell_type not in _NUMBER_TYPES:
            return None
        if array.dtype == object and set(map(type, self._present(name))) != {cell_type}:
            return None
        dtype = np.dtype(float if cell_type is int else cell_type)
        if missing is not None and not (isinstance(array, np.ndarray) and array.dtype.kind == "f"):
            values = np.full(self.size, np.nan if dtype.kind == "f" else 0, dtype=dtype)
            values[~missing] = np.asarray(self._present(name), dtype=dtype)
        else:
            values = np.ascontiguousarray(array, dtype=dtype)
        if cell_type is int and (np.abs(values) >= EXACT_INTEGERS).any():
            return None
        return Numbers(values, cell_type, self._missing_levels(name))

    def _present(self, name: Any) -> Any:
        missing = self.missing(name)
        return self._array(name) if missing is None else self._array(name)[~missing]

    def _missing_levels(self, name: Any) -> list[Level]:
        array, missing = self._array(name), self.missing(name)
        if missing is None:
            return []
        masks = [missing]
        if array.dtype == object:  # None, NaN and pd.NA behave differently
            types = np.array([id(type(cell)) for cell in array])
            masks = [missing & (types == kind) for kind in np.unique(types[missing])]
        return [self._level(name, mask) for mask in masks]

    def _level(self, name: Any, mask: Mask) -> Level:
        return mask, self.cells(name, np.array([mask.argmax()]))[0]

    @_per_column
    def levels(self, name: Any) -> list[Level] | None:
        """Group the rows by a column's value; None if it has many, or ones that cannot be told apart."""
        array = self._array(name)
        if array.dtype == object:
            types = set(map(type, self._present(name)))  # 1, 1.0 and True are equal, yet differ
            if len(types) > 1 or not types <= {str, bool, int, float, DateText, ClockText}:
                return None
        if len(pd.unique(array[: 4 * _MAX_LEVELS])) > _MAX_LEVELS:
            return None
        codes, distinct = pd.factorize(array)
        if len(distinct) > _MAX_LEVELS:
            return None
        present = [self._level(name, codes == code) for code in range(len(distinct))]
        return present + self._missing_levels(name)

    @_per_column
    def owned(self, name: Any) -> Floats:
        """Give a numeric column in memory of its own, to be shared by every trace that needs it."""
        numbers = self.numbers(name)
        assert numbers is not None
        values = numbers.values
        if values.dtype != float or np.may_share_memory(values, np.asarray(self._array(name))):
            values = values.astype(float)
        for rows, _ in numbers.missing_levels:
            values[rows] = np.nan
        return values
