"""Run a body once for each of its branches."""

import math
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple, NoReturn

from warm_snorkel.limits import MAX_BRANCHES
from warm_snorkel.rules.expressions.expression import Expression, Graph
from warm_snorkel.rules.expressions.printing import Site
from warm_snorkel.rules.graph.errors import GraphBreak, TooManyBranches

FAULT = -2  # the vote of a branch that raises or returns no vote


class Run:
    """What the proxies of one rule report to. It decides each fork, a different way on each run."""

    def __init__(self) -> None:
        self.graph = Graph()
        self.max_runs = MAX_BRANCHES
        self.inexact = False  # whether NumPy got hold of a proxy, and may round differently
        self.keeps_nan = False  # whether NaN stays inside a column's proxy, which saves branches
        self.whole_arrays = False  # whether an array meets a parameter as one proxy, or element by element
        self.max_elements = math.inf  # of an array that is followed element by element
        self.longest_array = 0  # of those proxies
        self.reached: set[Expression] = set()  # what was compared, even if only with a missing value
        self._graph_break: GraphBreak | None = None
        self._forks: list[list[Any]] = []  # for each fork on the current path, the options left
        self._depth = 0
        self._runs = 0

    def test(self, expr: Expression, inputs: tuple[Any, ...], site: Site) -> bool:
        """Decide a comparison that involves parameters."""
        raise NotImplementedError

    def refuse(self, why: str, *, param_indices: Iterable[int] = (), columns: Iterable[Any] = ()) -> NoReturn:
        self._stop(GraphBreak(why, param_indices, columns))

    def _stop(self, graph_break: GraphBreak) -> NoReturn:
        self._graph_break = self._graph_break or graph_break  # kept, in case a bare `except` swallows it
        raise graph_break

    def fork(self, options: Callable[[], Sequence[Any]]) -> Any:
        """Take this run's option. They are only listed the first time that the fork is met."""
        if self._depth == len(self._forks):
            self._forks.append(list(options()))
            self._runs += len(self._forks[-1]) - 1
            if self._runs > self.max_runs:
                self._stop(TooManyBranches())
        self._depth += 1
        return self._forks[self._depth - 1][-1]

    def branches(self) -> Iterator[None]:
        """Yield once for each branch; the caller runs the body each time."""
        forks = self._forks = []
        self._runs, self._graph_break = 1, None
        while True:
            self._depth = 0
            yield
            if self._graph_break:
                raise self._graph_break
            while forks and len(forks[-1]) == 1:
                forks.pop()
            if not forks:
                return
            forks[-1].pop()


class Counting(NamedTuple):
    """The comparison that a `sum` is counting, and its tests so far, which wait until the sum ends."""

    site: Site
    tests: list[tuple[Run, Expression, tuple[Any, ...]]]


COUNTING: ContextVar[Counting | None] = ContextVar("counting", default=None)


@contextmanager
def counting(postponed: Counting | None) -> Iterator[None]:
    """Postpone one comparison's tests; with None, none, since an array's tests are not a count's."""
    token = COUNTING.set(postponed)
    try:
        yield
    finally:
        COUNTING.reset(token)


def calling_site() -> Site:
    """Find the instruction, outside this package, that led here."""
    frame: Any = sys._getframe(2)
    while str(frame.f_globals.get("__package__")).startswith("warm_snorkel.rules") and frame.f_back:
        frame = frame.f_back
    return frame.f_code, frame.f_lasti


def both_ways() -> tuple[bool, bool]:
    return False, True
