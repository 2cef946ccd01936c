"""Proxies for every row at once, and the run that splits the rows wherever they differ."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn

import numpy as np

from warm_snorkel.rules.expressions.expression import Expression, Input
from warm_snorkel.rules.expressions.operations import COMPARISONS, OPERATIONS, OPERATORS
from warm_snorkel.rules.expressions.printing import Site, exact_text, operation_text, ordinal
from warm_snorkel.rules.frames.cells import EXACT_INTEGERS, Level, Table
from warm_snorkel.rules.frames.fast_rows import RowProxy
from warm_snorkel.rules.graph.comparisons import near_ties
from warm_snorkel.rules.graph.errors import TooManyBranches
from warm_snorkel.rules.proxies.base import Lifted
from warm_snorkel.rules.proxies.paths import Run
from warm_snorkel.rules.proxies.scalar import DIVISIONS, Scalar, input_expression, kind_of
from warm_snorkel.rules.proxies.tensor import Held
from warm_snorkel.rules.tracing.build import Observations, Test
from warm_snorkel.utils.arrays import Mask

_MAX_ELEMENTS = 256  # with a longer array, going row by row is quicker
_CACHED_BYTES = 200_000_000
_MAX_SPLIT_COLUMNS = 5  # columns with NaN, each of which doubles the branches
_VECTORISED: dict[Any, Any] = {
    math.isnan: np.isnan,
    math.isinf: np.isinf,
    math.isfinite: np.isfinite,
    math.sqrt: np.sqrt,
    math.fabs: np.abs,
    math.floor: np.floor,
    math.ceil: np.ceil,
    int: np.trunc,
    float: np.positive,
    min: OPERATIONS["min"].on_arrays,
    max: OPERATIONS["max"].on_arrays,
}


@dataclass(eq=False, repr=False)
class ColumnProxy(Scalar):
    """A number that differs from row to row, and depends on no parameter."""

    run: "ColumnRun"
    key: int  # the same calculation has the same key on every run
    values: np.ndarray
    cell_type: type
    text: str
    sources: frozenset[Any]
    odd: Mask | None = None  # rows where Python might raise, or leave float64 behind

    def example(self) -> Any:
        return self.cell_type(1)

    def refuse(self, why: str) -> NoReturn:
        self.run.refuse(why, columns=self.sources)

    def __bool__(self) -> bool:
        return bool(self != 0)

    def require_nonzero(self) -> None:
        if (self.run.rows & (self.values == 0)).any():
            self.refuse("a division by zero")

    def lifted(self, op: str) -> Lifted:
        huge = self.values.dtype.kind in "iu" and (np.abs(self.values.astype(float)) >= EXACT_INTEGERS).any()
        if huge or kind_of(self.example(), op)[1]:
            self.refuse("integers that float64 cannot imitate")
        return input_expression(self.run, self.example(), op), (self,)

    def compute(self, op: str, operands: tuple[Any, ...], func: Any) -> Any:
        run = self.run
        key = run.key(op, func, *[i.key if type(i) is ColumnProxy else (type(i), i) for i in operands])
        result = run.results.get(key)
        if result is None:
            with np.errstate(all="ignore"):
                result = self._calculate(key, op, operands, func)
            run.remember(result)
        if result.odd is not None and (run.rows & result.odd).any():
            result.refuse("a calculation that may raise")
        if result.values.dtype != bool:
            return result
        return result.cell_type(run.fork_on(result.values, op, operands))

    def _calculate(self, key: int, op: str, operands: tuple[Any, ...], func: Any) -> "ColumnProxy":
        columns = [item for item in operands if type(item) is ColumnProxy]
        if any(kind_of(item, "ge")[1] for item in operands if type(item) is not ColumnProxy):
            self.refuse("numbers that float64 cannot imitate")
        examples = [item.example() if type(item) is ColumnProxy else item for item in operands]
        cell_type = self._result_type(op, func, examples)
        in_python = cell_type in (bool, int, float)
        if func is None or type(func) is np.ufunc or func in _VECTORISED:
            dtype = None if in_python else np.result_type(*examples)
            arrays = [item._as(dtype) if type(item) is ColumnProxy else item for item in operands]
            on_arrays = _VECTORISED.get(func, func) or OPERATORS[op]
            if func is None and op == "pow" and cell_type in (int, float, np.float64):
                on_arrays = np.float_power  # rounds as a scalar does; np.power takes short cuts
            elif op == "pow":
                self.run.inexact = True
            values = on_arrays(*arrays)
            if op in COMPARISONS and self.run.inexact:
                left, right = (np.asarray(array, dtype=float) for array in arrays)
                self.run.doubt(near_ties(left, right, 1e-6))
            if func in (min, max) and cell_type is np.float64:
                self._doubt_python_winners(values, operands)
        else:
            values = _mapped(func, operands, cell_type)
        if cell_type in (int, float):
            values = values.astype(float, copy=False)
        elif values.dtype != np.dtype(cell_type):
            self.refuse("a type that differs between a scalar and an array")
        texts = [item.text if type(item) is ColumnProxy else exact_text(item) for item in operands]
        text = "" if values.dtype == bool else operation_text(op, *texts)
        sources = frozenset().union(*(column.sources for column in columns))
        result = ColumnProxy(self.run, key, values, cell_type, text, sources)
        if cell_type is int:
            result.odd = ~(np.abs(values) < EXACT_INTEGERS)
        elif cell_type is float and (op in (*DIVISIONS, "pow") or func not in (None, float, min, max)):
            result.odd = ~np.isfinite(values)
            if self.run.keeps_nan and op not in DIVISIONS:
                result.odd &= ~np.isnan(sum(column.values for column in columns))
            elif op in DIVISIONS:
                divisor = operands[1].values if type(operands[1]) is ColumnProxy else operands[1]
                result.odd &= divisor == 0
        return result

    def _result_type(self, op: str, func: Any, examples: list[Any]) -> type:
        if func not in (min, max):
            return type((func or OPERATORS[op])(*examples))
        # The result is one of the arguments, so its type may differ by row.
        types = set(map(type, examples))
        if len(types) > 1 and not types <= {int, float, np.float64}:
            self.refuse("the least or greatest of unlike types")
        if len(types) == 1:
            return types.pop()
        return np.float64 if np.float64 in types else float

    def _doubt_python_winners(self, values: np.ndarray, operands: tuple[Any, ...]) -> None:
        """Have a few rows checked where `max(x.a, 0)` gives the 0, which unlike NumPy's cannot divide."""
        for item in operands:
            if type(item) in (int, float):
                rows = np.flatnonzero((values == item) & self.run.rows)
                doubtful = np.zeros(len(values), dtype=bool)
                doubtful[rows[:: 1 + len(rows) // 16]] = True
                self.run.doubt(doubtful)

    def _as(self, dtype: np.dtype | None) -> np.ndarray:
        """Give the values as NumPy would take them: a Python number adopts the other operand's type."""
        if dtype is None:
            return self.values.astype(float, copy=False)
        if self.cell_type not in (int, float):
            return self.values
        return self.values.astype(np.int64 if dtype.kind in "iub" else dtype, copy=False)


def _mapped(func: Callable[..., Any], operands: tuple[Any, ...], cell_type: type) -> np.ndarray:
    """Call the real function on each row, since NumPy's own rounds differently. Failures give NaN."""

    def guarded(*args: Any) -> Any:
        try:
            return func(*args)
        except (ArithmeticError, ValueError):
            return math.nan

    size = next(len(item.values) for item in operands if type(item) is ColumnProxy)
    cells = [_cells(item) if type(item) is ColumnProxy else [item] * size for item in operands]
    return np.fromiter(map(guarded, *cells), float if cell_type is int else cell_type, size)


def _cells(column: ColumnProxy) -> list[Any]:
    return column.values.tolist() if column.cell_type in (int, float) else list(column.values)


class ColumnRun(Run):
    """Follows one branch at a time, with the rows that can take it."""

    def __init__(self, table: Table, by_level: set[Any], keeps_nan: bool) -> None:
        super().__init__()
        self.table = table
        self.max_elements = _MAX_ELEMENTS
        self.by_level = by_level  # numeric columns that the body must see as real values
        self.keeps_nan = keeps_nan
        self.observed = Observations()
        self.results: dict[int, ColumnProxy] = {}
        self.doubtful: Mask | None = None  # rows where rounding may have decided a comparison
        self.rows = table.all_rows
        self.literals: dict[int, bool] = {}
        self._cells: dict[Any, Any] = {}
        self._keys: dict[Any, int] = {}
        self._tests: dict[Any, int] = {}
        self._with_missing: set[Any] = set()
        self._bytes = 0

    def start(self) -> Any:
        """Begin a run, and give the proxy for the row."""
        self.rows, self.literals, self._cells = self.table.all_rows, {}, {}
        return RowGroup(self)

    def key(self, *description: Any) -> int:
        return self._keys.setdefault(description, len(self._keys))

    def remember(self, column: ColumnProxy) -> None:
        if self._bytes < _CACHED_BYTES:
            self._bytes += column.values.nbytes
            self.results[column.key] = column

    def ranked(self, columns: list[ColumnProxy], rank: int, descending: bool) -> ColumnProxy:
        """Give each row's value at this rank among some columns. NaN comes last."""
        key = self.key("ranked", rank, descending, *[column.key for column in columns])
        if key in self.results:
            return self.results[key]
        sign = -1.0 if descending else 1.0
        stacked = np.stack([sign * column.values for column in columns], axis=1, dtype=float)
        stacked.partition(rank)
        name = ordinal(rank + 1) + ("largest" if descending else "smallest")
        text = operation_text(name, *(column.text for column in columns))
        sources = frozenset().union(*(column.sources for column in columns))
        result = ColumnProxy(self, key, sign * stacked[:, rank], columns[0].cell_type, text, sources)
        self.remember(result)
        return result

    def release(self) -> None:
        """Free the arrays now; proxies point back at the run, so they would wait for the collector."""
        self.results, self._cells, self._forks, self.observed = {}, {}, [], Observations()

    def hidden_nan(self) -> list[Mask]:
        """Mark the missing values that the body has not seen as real NaN."""
        return self.table.gaps(self.observed.columns) if self.keeps_nan else []

    def doubt(self, rows: Mask) -> None:
        self.doubtful = rows if self.doubtful is None else self.doubtful | rows

    def fork_on(self, mask: Mask, op: str, operands: tuple[Any, ...]) -> bool:
        """Decide a test that involves no parameter, and holds on the rows of `mask`."""
        return self._split(lambda: [(~mask, False), (mask, True)])

    def _split(self, levels: Callable[[], list[Level]]) -> Any:
        def options() -> list[Level]:
            whole = self.rows is self.table.all_rows
            found = [(mask if whole else mask & self.rows, value) for mask, value in levels()]
            found = [level for level in found if level[0].any()]
            return found if len(found) > 1 else [(self.rows, found[0][1])]

        self.rows, value = self.fork(options)
        return value

    def cell(self, name: Any) -> Any:
        """Read a column: a proxy for numbers, and real values for missing cells, text and flags."""
        if name not in self._cells:
            self.observed.columns.add(name)
            self._cells[name] = self._read(name)
        return self._cells[name]

    def _read(self, name: Any) -> Any:
        numbers = None if name in self.by_level else self.table.numbers(name)
        if numbers is None:
            return self._split(lambda: self.table.levels(name) or self.refuse("too many distinct values"))
        values, cell_type, missing_levels = numbers
        column = ColumnProxy(self, self.key(name), values, cell_type, str(name), frozenset([name]))
        missing = self.table.missing(name)
        if missing is None:
            return column
        if all(type(cell) is cell_type for _, cell in missing_levels):
            if self.keeps_nan:
                return column
            self._with_missing.add(name)
            if len(self._with_missing) > _MAX_SPLIT_COLUMNS:
                self._stop(TooManyBranches())
        return self._split(lambda: [*missing_levels, (~missing, column)])

    def test(self, expr: Expression, inputs: tuple[Any, ...], site: Site) -> bool:
        position = self.note(expr, inputs, site)
        if position not in self.literals:
            self.literals[position] = self.fork(lambda: self._reach(position))
        return self.literals[position]

    def note(self, expr: Expression, inputs: tuple[Any, ...], site: Site | None) -> int:
        """Give a test's position in the observed, adding it if it is new."""
        if expr.exotic:
            self.refuse("numbers that float64 cannot imitate")
        key = (expr, *[(entry.key,) if type(entry) is ColumnProxy else entry for entry in inputs])
        if key not in self._tests:
            self._tests[key] = len(self.observed.tests)
            filled: dict[Any, Input] = {}
            for name, entry in zip(key[1:], inputs, strict=True):
                filled[name] = filled.get(name) or self._input(entry)
            self.observed.tests.append(Test(expr, site, [filled[name] for name in key[1:]], self.rows))
        return self._tests[key]

    def _reach(self, position: int) -> tuple[bool, bool]:
        test = self.observed.tests[position]
        test.rows = test.rows if test.rows is self.rows else test.rows | self.rows
        return False, True

    def require(self, expr: Expression, inputs: tuple[Any, ...]) -> None:
        """End the branch with a comparison that must hold."""
        position = self.note(expr, inputs, None)
        self._reach(position)
        self.literals[position] = True

    def _input(self, entry: Any) -> Input:
        if type(entry) is Held:
            return Input(entry.tensor.detach().clone())
        if type(entry) is not ColumnProxy:
            return Input(np.float64(entry))
        name = next(iter(entry.sources))
        raw = entry.key == self.key(name)
        return Input(self.table.owned(name) if raw else entry.values.astype(float, copy=False), entry.text)


class RowGroup(RowProxy):
    """The proxy for `x`."""

    def __init__(self, run: ColumnRun) -> None:
        refuse = partial(run.refuse, "the row is used as a Series")
        vars(self).update(_source_table=run.table, _read_cell=run.cell, _refuse=refuse)
