"""Trace a rule one row at a time, with real cells and proxy parameters."""

import math
from collections import defaultdict
from itertools import compress, cycle
from typing import Any

import numpy as np

from warm_snorkel.errors import LimitError
from warm_snorkel.limits import MAX_ARRAY_CELLS, MAX_BRANCHES, check_limit
from warm_snorkel.rules.expressions.expression import Expression, Input, Vector
from warm_snorkel.rules.expressions.printing import Site
from warm_snorkel.rules.frames.cells import Table
from warm_snorkel.rules.graph.comparisons import Formula, near_ties
from warm_snorkel.rules.graph.dnf import Literals
from warm_snorkel.rules.graph.errors import GraphBreak, NeedsSeries, TooManyBranches
from warm_snorkel.rules.graph.trace import RuleTrace, Term, as_certain
from warm_snorkel.rules.lf.votes import BadResult, Likeliest, as_class, as_number
from warm_snorkel.rules.proxies.base import PROXY
from warm_snorkel.rules.proxies.paths import FAULT, Run, both_ways
from warm_snorkel.rules.proxies.tensor import Held
from warm_snorkel.rules.tracing.body import ArrayMode, Body
from warm_snorkel.rules.tracing.build import (
    Observations,
    Test,
    build_comparison,
    build_trace,
    merged,
    missing_rows,
)
from warm_snorkel.utils.arrays import Mask, Positions, Vote

# A place in the code that compares numbers with one same expression: (site, expr, the other inputs).
Axis = tuple[Any, Expression, tuple[Any, ...]]
# For each axis, the highest rank known to fail and the lowest known to hold.
Path = dict[Axis, tuple[float, float]]

_OPEN = (-math.inf, math.inf)
_UNRANKED = 0.0
_VALIDATE_EVERY = 32
_UNKNOWN = -2  # the real vote on a row that was not validated


class RowRun(Run):
    """Forks only where the outcomes so far leave a choice: once 5 > t holds, so does 7 > t.

    A loop over k values then has k + 1 branches, not 2 ** k.
    """

    def __init__(self) -> None:
        super().__init__()
        self.path: Path = {}

    def test(self, expr: Expression, inputs: tuple[Any, ...], site: Site) -> bool:
        rank, others = _UNRANKED, inputs
        if expr.args[0].op == "input" and not expr.exotic and math.isfinite(inputs[0]):
            rank, others = float(inputs[0]) if expr.op[0] == "g" else -float(inputs[0]), inputs[1:]
        axis = (site, expr, others)
        fails, holds = self.path.get(axis, _OPEN)
        if not fails < rank < holds:
            return rank >= holds
        self.reached.add(expr)
        outcome = self.fork(both_ways)
        self.path[axis] = (fails, rank) if outcome else (rank, holds)
        return outcome


def _coalesced(paths: list[tuple[int, Path]]) -> list[tuple[int, Path]]:
    """Join neighbouring stretches with the same vote, so that a count is left with one comparison."""
    ranks: dict[Axis, set[float]] = defaultdict(set)
    for _, path in paths:
        for axis, bounds in path.items():
            ranks[axis].update(bounds)
    for axis in reversed([axis for axis, found in ranks.items() if len(found) > 3]):
        stretches: dict[Any, list[tuple[float, float]]] = defaultdict(list)
        rests: dict[Any, Path] = {}
        for vote, path in paths:
            rest = {other: bounds for other, bounds in path.items() if other != axis}
            key = (vote, frozenset(rest.items()))
            rests[key] = rest
            stretches[key].append(path.get(axis, _OPEN))
        paths = []
        for key, found in stretches.items():
            joined: list[tuple[float, float]] = []
            for low, high in sorted(found):
                if joined and joined[-1][1] == low:
                    low, _ = joined.pop()
                joined.append((low, high))
            paths += [(key[0], {**rests[key], axis: bounds}) for bounds in joined]
    return paths


class _InputStore:
    """One input's values, held as a constant until two rows differ."""

    def __init__(self, first: Any, size: int, exotic: bool) -> None:
        self._first, self._size = first, size
        self._array: np.ndarray | None = np.full(size, np.nan, dtype=object) if exotic else None

    def add(self, rows: list[int], items: tuple[Any, ...]) -> None:
        if self._array is None and items.count(self._first) == len(items):
            return
        held = type(self._first) is Held
        if self._array is None:
            first: Any = self._first.tensor.numpy(force=True) if held else np.float64(self._first)
            self._array = np.repeat(first[None], self._size, axis=0)
        if self._array.dtype == object:
            self._array[rows] = np.fromiter(items, object)
        else:
            self._array[rows] = [item.tensor.numpy(force=True) for item in items] if held else items

    def input(self) -> Input:
        if self._array is not None:
            return Input(self._array)
        held = type(self._first) is Held
        return Input(self._first.tensor.detach().clone() if held else np.float64(self._first))


class _VectorStore:
    """One input's arrays: one for all rows if they are equal, else a matrix padded with NaN."""

    def __init__(self, first: Vector, size: int) -> None:
        self._first, self._size, self._width = first, size, 0
        self._others: dict[int, Vector] = {}

    def add(self, rows: list[int], items: tuple[Vector, ...]) -> None:
        self._others.update((row, item) for row, item in zip(rows, items, strict=True) if item != self._first)
        self._width = max(self._width, *(len(each.data) // each.dtype.itemsize for each in items))
        if self._others:
            what = "numbers in the arrays that a rule compares (rows times the longest)"
            check_limit(what, self._size * self._width, MAX_ARRAY_CELLS, "Use a Dask frame, or a sample.")

    def input(self) -> Input:
        if not self._others:
            return Input(self._first)
        matrix = np.full((self._size, self._width), np.nan)
        for row, own in enumerate(matrix):
            array = self._others.pop(row, self._first).array
            own[: len(array)] = array
        return Input(matrix)


class PlainTracer:
    """Collects the votes of a rule that has nothing to refine."""

    longest_array = 0

    def __init__(self, body: Body, table: Table) -> None:
        self.body, self.table = body, table
        self.votes = np.empty(table.size, dtype=Vote)
        self._call = body.call
        self._classes = 0  # the length of the rule's vectors
        self._vectors: list[tuple[Positions, np.ndarray]] = []

    def run(self, x: Any) -> Any:
        vote = self._call(x)
        if type(vote) is not Likeliest or not self.body.soft:
            return as_class(self.body.name, vote)
        if self.body.leaves:
            raise BadResult(
                self.body.name,
                "returned probabilities, which cannot be refined by parameters. Move its params to "
                "resources, since the model learns how far to trust probabilities, or return a class id.",
            )
        self._classes = self._classes or len(vote.probabilities)
        if len(vote.probabilities) != self._classes:
            raise BadResult(
                self.body.name,
                f"returned {len(vote.probabilities)} probabilities, but {self._classes} on an earlier row. "
                "Return one for each class.",
            )
        return vote

    def store(self, rows: Positions, results: list[Any]) -> None:
        self.votes[rows] = results
        if self._classes:
            given = [type(vote) is Likeliest and vote >= 0 for vote in results]
            vectors = np.array([vote.probabilities for vote in compress(results, given)]).clip(0)
            vectors = vectors.reshape(-1, self._classes)
            self._vectors.append((rows[given], (vectors / vectors.sum(axis=1)[:, None]).astype(np.float32)))

    def trace(self, columns: set[Any]) -> RuleTrace:
        labels = np.flatnonzero(np.bincount(self.votes + 1)[1:]).tolist()
        masks = {label: self.votes == label for label in labels}
        terms = {label: (Term(None if mask.all() else mask, ()),) for label, mask in masks.items()}
        missing = missing_rows(self.table, columns)
        shares = as_certain(self.votes, self._classes) if self._classes else None
        for rows, vectors in self._vectors:
            shares[rows] = vectors  # type: ignore[index]
        return RuleTrace(self.table.size, (), dict(terms), False, missing, frozenset(), probabilities=shares)


class RowTracer(PlainTracer):
    """Explores each row's branches, and gathers the rows that branch alike."""

    def __init__(self, body: Body, table: Table, point: int = 0) -> None:
        """`point` numbers the grid's points. Away from the guess, only some rows are validated."""
        super().__init__(body, table)
        self._run = RowRun()
        self._run.whole_arrays = body.arrays is not ArrayMode.ELEMENTS
        every = _VALIDATE_EVERY if point else 1
        self._validates = cycle([(at + point) % every == 0 for at in range(every)])
        self._function = body.with_proxies(self._run)
        self._shared_call = body.rebound_call()
        self._tests: dict[Any, tuple[int, Mask, list[Any]]] = {}
        self._paths: dict[tuple[int, Literals], Mask] = defaultdict(lambda: np.zeros(table.size, bool))
        self._shapes: dict[Any, int] = {}
        self._last_error: Exception | None = None
        self._errors: set[type] = set()  # the kinds that this row's branches have raised
        self._lasting: set[type] = set()  # those that came again on a second try

    def run(self, x: Any) -> Any:
        if self.body.rebound.helper_results:
            self.body.rebound.helper_results.clear()
            self._call = self._shared_call
        vote = super().run(x) if next(self._validates) else _UNKNOWN
        try:
            paths = self._explore(x)
            if first := self._errors - self._lasting:  # a model may have failed, whatever the parameters
                super().run(x)
                paths = self._explore(x)
                self._lasting |= first & self._errors
        except NeedsSeries:
            raise
        except TooManyBranches:
            raise _too_many_branches(self.body.name) from None
        except GraphBreak as graph_break:
            raise self.body.unrefinable(graph_break.why, graph_break.param_indices) from None
        shape, inputs = _shape(_coalesced(paths) if len(paths) > 2 else paths)
        # Plain numbers only: keeping each row's own shape would keep the garbage collector busy.
        return vote, self._shapes.setdefault(shape, len(self._shapes)), tuple(inputs)

    @property
    def longest_array(self) -> int:  # type: ignore[override]
        return self._run.longest_array

    def _explore(self, x: Any) -> list[tuple[int, Path]]:
        run, paths, self._errors = self._run, [], set()
        for _ in run.branches():
            path = run.path = {}
            try:
                vote, score = self.body.outcome(run, self._function(x))
            except (ConnectionError, TimeoutError):
                raise
            except Exception as error:
                self._errors.add(type(error))
                if PROXY in str(error) or (type(error) is TypeError and "Array." in str(error)):
                    run.refuse(f"it is passed to code that needs a plain number ({error})")
                vote, score, self._last_error = FAULT, None, error.with_traceback(None)
            if score:
                path[None, *score] = (-math.inf, _UNRANKED)
            paths.append((max(vote, -1), path))
        return paths

    def store(self, rows: Positions, results: list[Any]) -> None:
        self.votes[rows] = [vote for vote, _, _ in results]
        alike: dict[Any, tuple[list[int], list[Any]]] = defaultdict(lambda: ([], []))
        for row, (_, shape, inputs) in zip(rows.tolist(), results, strict=True):
            group = alike[shape]
            group[0].append(row)
            group[1].append(inputs)
        shapes, self._shapes = list(self._shapes), {}
        for shape, (positions, inputs) in alike.items():
            tests, paths = shapes[shape]
            columns = zip(*inputs, strict=True)
            seen: dict[Any, int] = defaultdict(int)
            numbers = []
            for site, expr in tests:
                seen[site, expr] += 1
                own = [next(columns) for _ in range(expr.width)]
                numbers.append(self._add_test((site, expr, seen[site, expr]), positions, own))
            for vote, literals in paths:
                numbered = frozenset((numbers[at], outcome) for at, outcome in literals)
                self._paths[vote, numbered][positions] = True
            if len(self._tests) > MAX_BRANCHES or len(self._paths) > 4 * MAX_BRANCHES:
                raise _too_many_branches(self.body.name)

    def _add_test(
        self, key: tuple[Any, Expression, int], rows: list[int], inputs: list[tuple[Any, ...]]
    ) -> int:
        if key not in self._tests:
            size, exotic = self.table.size, key[1].exotic
            stores = [
                _VectorStore(first, size) if type(first) is Vector else _InputStore(first, size, exotic)
                for first in (items[0] for items in inputs)
            ]
            self._tests[key] = len(self._tests), np.zeros(size, dtype=bool), stores
        number, reached, stores = self._tests[key]
        reached[rows] = True
        for store, items in zip(stores, inputs, strict=True):
            store.add(rows, items)
        return number

    def trace(self, columns: set[Any]) -> RuleTrace:
        body, table = self.body, self.table
        tests = [
            Test(expr, site, [store.input() for store in stores], reached)
            for (site, expr, _), (_, reached, stores) in self._tests.items()
        ]
        observed = merged(Observations(tests, self._paths, columns))
        comparisons = [build_comparison(body, table, test, columns) for test in observed.tests]
        try:
            trace = build_trace(body, table, observed, comparisons, self._run.reached)
            wrong = _settle_ties(trace, self.votes, body.initial)
        except TooManyBranches:
            raise _too_many_branches(body.name) from None
        except RuntimeError as error:
            raise body.unrefinable(f"torch cannot run the body on many rows at once ({error})") from error
        if wrong.any():
            row = as_number(table.df.index[int(wrong.argmax())])
            cause = f" ({type(self._last_error).__name__}: {self._last_error})" if self._last_error else ""
            raise body.unrefinable(
                f"on row {row!r}, the body is random or uses a value in a way that cannot be followed{cause}"
            )
        return trace


def _shape(paths: list[tuple[int, Path]]) -> tuple[Any, list[Any]]:
    """Separate what rows can share, their tests and paths, from this row's numbers."""
    numbers: dict[tuple[Axis, float], int] = {}
    shapes = []
    for vote, path in paths:
        if vote < 0:
            continue
        literals = []
        for axis, (fails, holds) in path.items():
            if fails != -math.inf:
                literals.append((numbers.setdefault((axis, fails), len(numbers)), False))
            if holds != math.inf:
                literals.append((numbers.setdefault((axis, holds), len(numbers)), True))
        shapes.append((vote, tuple(literals)))
    tests, inputs = [], []
    for (site, expr, others), rank in numbers:
        tests.append((site, expr))
        if len(others) < expr.width:
            inputs.append(rank if expr.op[0] == "g" else -rank)
        inputs += others
    return (tuple(tests), tuple(shapes)), inputs


def _settle_ties(trace: RuleTrace, real: np.ndarray, values: np.ndarray) -> Mask:
    """Side with the real body where only rounding parts us from it. Give the rows that still differ."""
    wrong = (trace.votes(values) != real) & (real != _UNKNOWN)
    for comparison in trace.comparisons:
        if wrong.any() and isinstance(comparison, Formula):
            at = values[list(comparison.param_indices)]
            left, right = comparison.sides(values).T
            flipped = wrong & near_ties(left, right, comparison.evaluator.rounding)
            comparison.settled = (at, flipped)
            mended = flipped & (trace.votes(values) == real)
            comparison.settled = (at, mended) if mended.any() else None
            wrong &= ~mended
    return wrong


def _too_many_branches(rule: str) -> LimitError:
    return LimitError(
        f"Rule {rule!r} has more branches than the limit of {MAX_BRANCHES:,}. "
        "Split it into smaller rules, return a score with label=, or give its parameters bounds or choices."
    )
