"""A rule's conditions, and the vote at the end of each way through them, for putting it in words.

A `RuleTrace` keeps a condition without a parameter only as a mask over rows. So the column tracer runs
once more, naming each condition and taking it both ways, even where no row does.
"""

from collections.abc import Callable, Mapping
from itertools import product
from numbers import Real
from typing import Any, NoReturn

import numpy as np
from snorkel.labeling import LabelingFunction

from warm_snorkel.rules.expressions.operations import COMPARISONS, MIRRORED
from warm_snorkel.rules.expressions.printing import UNNAMED, exact_text
from warm_snorkel.rules.frames.cells import Table
from warm_snorkel.rules.graph.clauses import Condition, Logic, Name, Outcomes
from warm_snorkel.rules.graph.comparisons import Threshold
from warm_snorkel.rules.graph.errors import GraphBreak
from warm_snorkel.rules.graph.trace import RuleTrace
from warm_snorkel.rules.lf.batch_field import BatchField
from warm_snorkel.rules.lf.param import map_leaves
from warm_snorkel.rules.proxies.patching import Rebound
from warm_snorkel.rules.proxies.paths import both_ways
from warm_snorkel.rules.tracing.batches import after_batches
from warm_snorkel.rules.tracing.body import Body
from warm_snorkel.rules.tracing.column_proxy import ColumnProxy, ColumnRun
from warm_snorkel.utils.arrays import Floats, Mask, Positions, Vote

MAX_PATHS = 64
MAX_LEVELS, MAX_LENGTH = 12, 30  # of the values of a column that is looked up in a set or dict
_WORDS = ", split at spaces,"


def trace_conditions(lf: LabelingFunction, table: Table, values: Mapping[str, float]) -> Logic | None:
    """Follow a rule with these values for its parameters; None if proxies cannot."""
    body = Body(lf)
    if body.opaque or not all(isinstance(step, BatchField) for step in body.pre):
        return None
    with after_batches([body], table, progress_bar=False) as ((body,), (table,)):
        return None if body.pre else _followed(body, table, values)


def _followed(body: Body, table: Table, values: Mapping[str, float]) -> Logic | None:
    rebound = _Rebound(body.lf._f, body.lf._resources, subscripts=False, remembers=False)
    by_level: set[Any] = set()
    while True:
        run = _NamingRun(table, by_level)
        try:
            return run.follow(body, rebound, values)
        except GraphBreak as graph_break:
            if not graph_break.columns - by_level:
                return None
            by_level |= graph_break.columns
        except Exception:  # code that needs a real cell
            return None
        finally:
            run.release()


def thresholds_alone(trace: RuleTrace, flat: Floats, values: Mapping[str, float]) -> Logic | None:
    """Read a rule from its trace, if nothing but plain thresholds decides its vote on any row."""
    tests = [each for each in trace.comparisons if isinstance(each, Threshold)]
    terms = [(vote, term) for vote, own in trace.terms.items() for term in own]
    is_plain = len(tests) == len(trace.comparisons) and all(term.rows is None for _, term in terms)
    if not (is_plain and 1 < 2 ** len(tests) <= MAX_PATHS):
        return None
    names, conditions, flat = [], [], flat.copy()
    for at, test in enumerate(tests):
        names += [Name("quantity", test.cut.quantity), Name("parameter", test.name)]
        conditions.append(Condition(f"{{{2 * at}}}", test.op, f"{{{2 * at + 1}}}"))
        flat[test.cut.param_index] = values[test.name]
    paths = []
    for outcomes in product((True, False), repeat=len(tests)):
        met = (vote for vote, term in terms if set(term.literals) <= set(enumerate(outcomes)))
        paths.append((next(met, -1), dict(zip(conditions, outcomes, strict=True))))
    return Logic(names, paths, trace.votes(flat))


class _NamingRun(ColumnRun):
    """Parameters are columns of one value here, so that every test comes to `decide`."""

    def __init__(self, table: Table, by_level: set[Any]) -> None:
        super().__init__(table, by_level, keeps_nan=True)
        self.max_runs = MAX_PATHS
        self.known: dict[Any, Any] = {}  # what `_Cell` has worked out, since each path asks again
        self._names: dict[Name, int] = {}
        self._path: Outcomes = {}

    def follow(self, body: Body, rebound: Rebound, values: Mapping[str, float]) -> Logic | None:
        def parameter(name: str, leaf: Any) -> Any:
            if name not in values or not isinstance(leaf, Real):
                return leaf
            return self.column(np.full(self.table.size, values[name]), self.named("parameter", name))

        given = body.lf.params if body.soft else {}
        parameters = {name: map_leaves(value, parameter, name) for name, value in given.items()}
        paths, votes = [], np.full(self.table.size, -1, Vote)
        for _ in self.branches():
            if rebound.needs_real_cells:
                return None
            self._path = {}
            try:
                result = rebound.function(self.start(), **rebound.resources, **parameters)
            except KeyError:  # a value that the rule's own dict lacks, or that the table lacks
                result = -1
            vote = max(body.outcome(self, result)[0], -1)
            votes[self.rows] = vote
            paths.append((vote, self._path))
        return None if rebound.needs_real_cells else Logic(list(self._names), paths, votes)

    def named(self, kind: str, value: Any) -> str:
        return f"{{{self._names.setdefault(Name(kind, value), len(self._names))}}}"

    def constant(self, value: Any) -> str:
        return self.named("string", str(value)) if isinstance(value, str) else exact_text(value)

    def column(self, values: Any, text: str, *sources: Any, cell_type: type = float) -> ColumnProxy:
        return ColumnProxy(self, self.key(text), np.asarray(values), cell_type, text, frozenset(sources))

    def decide(self, condition: Condition, holds: Mask) -> bool:
        if condition not in self._path:
            self._path[condition] = self.fork(both_ways)
            self.rows = self.rows & (holds == self._path[condition])
        return self._path[condition]

    def fork_on(self, mask: Mask, op: str, operands: tuple[Any, ...]) -> bool:
        varies = [type(each) is ColumnProxy and bool(each.sources) for each in operands]
        if not any(varies):
            return bool(mask[0])
        sides = [each.text if type(each) is ColumnProxy else exact_text(each) for each in operands]
        if UNNAMED in sides or op not in ("isnan", *COMPARISONS):
            self.refuse("a test has no words")
        if op == "eq" and sides[0] == sides[1]:
            return not self.decide(Condition(sides[0], "missing"), ~mask)
        if op == "ne":
            return not self.fork_on(~mask, "eq", operands)
        if op == "isnan":
            return self.decide(Condition(sides[0], "missing"), mask)
        left, right = sides if varies[0] else sides[::-1]
        if op == "eq" and "{" not in right:
            return self.decide(Condition(left, "is", right), mask)
        return self.decide(Condition(left, op if varies[0] else MIRRORED[op], right), mask)

    def _read(self, name: Any) -> Any:
        text, numbers = self.named("column", name), self.table.numbers(name)
        missing = self.table.missing(name)
        if missing is not None:
            (gap,) = self.table.cells(name, np.flatnonzero(missing)[:1])
            is_nan = numbers is not None and type(gap) is numbers.cell_type and name not in self.by_level
            if not is_nan and self.decide(Condition(text, "missing"), missing):
                return gap
        if name in self.by_level:
            return self._level(name, text)
        if numbers is not None:
            return self.column(numbers.values, text, name, cell_type=numbers.cell_type)
        cell = _Cell(self, name, *self.table.present(name), text)
        return cell.__class__(cell._test("true", bool)) if isinstance(cell, bool | np.bool_) else cell

    def _level(self, name: Any, text: str) -> Any:
        levels = self.table.levels(name)
        if levels is None or len(levels) > MAX_LEVELS or any(len(str(v)) > MAX_LENGTH for _, v in levels):
            self.refuse("it is no category")
        missing = self.table.missing(name)
        for rows, value in levels:
            is_gap = missing is not None and missing[rows].all()
            if not is_gap and self.decide(Condition(text, "is", self.constant(value)), rows):
                return value
        raise KeyError(name)


class _Cell:
    """Stands for a cell that is no number, such as a category or a text, on the rows that have one."""

    def __init__(self, run: _NamingRun, column: Any, rows: Positions, cells: list[Any], text: str) -> None:
        self._run, self._column, self._rows, self._cells, self._text = run, column, rows, cells, text

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._cells[0])

    def _mapped(self, key: Any, function: Callable[[Any], Any], blank: Any) -> np.ndarray:
        if key not in self._run.known:
            self._run.known[key] = np.full(self._run.table.size, blank)
            self._run.known[key][self._rows] = list(map(function, self._cells))
        return self._run.known[key]

    def _changed(self, function: Callable[[Any], Any], how: str) -> "_Cell":
        if (text := self._text + how) not in self._run.known:
            self._run.known[text] = list(map(function, self._cells))
        return _Cell(self._run, self._column, self._rows, self._run.known[text], text)

    def _test(self, op: str, function: Callable[[Any], Any], right: str = "") -> bool:
        condition = Condition(self._text, op, right)
        return self._run.decide(condition, self._mapped(condition, function, False))

    def _length(self) -> ColumnProxy:
        whole = self._text.removesuffix(_WORDS)
        text = f"the length of {whole}" if whole == self._text else f"the number of words in {whole}"
        return self._run.column(self._mapped(text, len, np.nan), text, text)

    def lower(self) -> "_Cell":
        return self._changed(str.lower, " in lower case")

    def upper(self) -> "_Cell":
        return self._changed(str.upper, " in upper case")

    def strip(self) -> "_Cell":
        return self._changed(str.strip, " without outer spaces")

    def split(self) -> "_Cell":
        return self._changed(str.split, _WORDS)

    def startswith(self, starts: Any) -> bool:
        if type(starts) is tuple:
            return any(map(self.startswith, starts))
        return self._test("starts", lambda cell: cell.startswith(starts), self._run.constant(starts))

    def __contains__(self, part: Any) -> bool:
        op = "contains" if isinstance(self, str) else "includes"
        return self._test(op, lambda cell: part in cell, self._run.constant(part))

    def __eq__(self, other: Any) -> bool:
        return self._test("is", lambda cell: cell == other, self._run.constant(other))

    def __bool__(self) -> bool:
        return not self._test("empty", lambda cell: not len(cell))

    def __hash__(self) -> NoReturn:
        self._run.refuse("it is looked up", columns=[self._column])

    def __repr__(self) -> NoReturn:
        self._run.refuse("it is turned into text")


class _Rebound(Rebound):
    def _swap(self, value: Any) -> Any:
        if value is len:  # the real one gives only integers
            return lambda sized: sized._length() if type(sized) is _Cell else len(sized)
        return super()._swap(value)
