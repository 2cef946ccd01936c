"""Count how many values pass one threshold, without a branch for each value.

`sum(v > t for v in values) >= 2` is the single comparison "the second largest value > t".
"""

import dis
import math
import operator
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from types import CodeType, GeneratorType
from typing import Any

import numpy as np

from warm_snorkel.rules.expressions.expression import Kind, Vector
from warm_snorkel.rules.expressions.operations import COMPARISONS, OPERATORS, UFUNC_NAMES
from warm_snorkel.rules.proxies.base import Deferred, is_proxy
from warm_snorkel.rules.proxies.paths import Counting, counting
from warm_snorkel.rules.proxies.scalar import DIVISIONS, Number

_LAZY = ("add", "sub", "mul", "truediv", "floordiv")

# How a generator ends in `v > t for ...`, and in `1 for ... if v > t` (Python 3.11, then later ones).
# Any other ending is traced branch by branch, which is slower and as exact.
_ENDINGS: tuple[list[Any], ...] = (
    ["YIELD_VALUE"],
    ["POP_JUMP_BACKWARD_IF_FALSE", 1, "YIELD_VALUE"],
    ["POP_JUMP_IF_TRUE", "JUMP_BACKWARD", 1, "YIELD_VALUE"],
)


@dataclass(eq=False, repr=False, slots=True)
class Count(Deferred):
    """Acts as a number, held as its value for each count. It forks only where that value changes.

    `number` builds its proxy, which meets other parameters without forking.
    """

    _outcomes: np.ndarray
    _at_least: Callable[[int], bool]
    _number: Callable[[], Any] | None
    _in_python: bool = False

    def _outcome(self, count: int) -> Any:
        return self._outcomes[count].item() if self._in_python else self._outcomes[count]

    def value(self) -> Any:
        steps = (np.flatnonzero(self._outcomes[1:] != self._outcomes[:-1]) + 1).tolist()
        passed = bisect_left(steps, True, key=lambda count: not self._at_least(count))
        return self._outcome(steps[passed - 1] if passed else 0)

    def symbolic(self) -> Any:
        return self.value() if self._number is None else self._number()

    def mapped(self, function: Callable[[Any], Any], in_python: bool) -> "Count":
        number = self._number and (lambda: function(self.symbolic()))
        return Count(function(self._outcomes), self._at_least, number, in_python)

    def converted(self, op: str) -> "Count":
        """Give `float` or `int` of this."""
        count = self.mapped((lambda own: own * 1.0) if op == "float" else np.trunc, in_python=True)
        count._outcomes = count._outcomes.astype(float if op == "float" else int)
        return count

    def _combined(self, op: str, other: Any, reflected: bool = False) -> Any:
        def function(own: Any, other: Any = other) -> Any:
            return OPERATORS[op](other, own) if reflected else OPERATORS[op](own, other)

        if type(other) is Count and self._number and other._number and op not in ("eq", "ne"):
            return function(self.symbolic(), other.symbolic())
        is_plain = type(other) in (int, float, np.int64, np.float64)
        if not is_plain or (op in DIVISIONS and (reflected or not other)):
            return function(self.symbolic() if is_proxy(other) or op == "truediv" else self.value())
        result = self.mapped(function, self._in_python and type(other) in (int, float))
        return result.value() if op in COMPARISONS else result

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._outcome(0))

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Any:
        op, reflected = UFUNC_NAMES.get(ufunc), operands[0] is not self
        other = operands[0] if reflected else operands[-1]
        other = other[()] if type(other) is np.ndarray and not other.ndim else other
        is_plain = method == "__call__" and not options and op is not None
        if is_plain and op in (*COMPARISONS, *_LAZY) and type(other) in (np.int64, np.float64):
            return self._combined(op, other, reflected)
        resolve = Count.symbolic if is_plain and op not in ("eq", "ne") else Count.value
        resolved = [resolve(each) if type(each) is Count else each for each in operands]
        return getattr(ufunc, method)(*resolved, **options)

    def __round__(self, digits: int | None = None) -> Any:
        return round(self.symbolic() if digits else self.value(), digits)

    def item(self) -> "Count":
        return self.mapped(operator.pos, in_python=True)

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.value(), name)


def _define_operators() -> None:
    def lazy(op: str, reflected: bool = False) -> Any:
        return lambda self, other: self._combined(op, other, reflected)

    def eager(func: Any, reflected: bool = False) -> Any:
        if reflected:
            return lambda self, other: func(other, self.value())
        return lambda self, *others: func(self.value(), *others)

    for op in (*COMPARISONS, *_LAZY):
        setattr(Count, f"__{op}__", lazy(op))
    for op in _LAZY:
        setattr(Count, f"__r{op}__", lazy(op, reflected=True))
    for op in ("mod", "pow", "and", "or", "xor"):
        setattr(Count, f"__r{op}__", eager(getattr(operator, f"__{op}__"), reflected=True))
    for op in ("mod", "pow", "and", "or", "xor", "neg", "pos", "abs", "invert", "index"):
        setattr(Count, f"__{op}__", eager(getattr(operator, f"__{op}__")))
    for func in (int, float, hash, str, repr, format, divmod, math.floor, math.ceil, math.trunc):
        setattr(Count, f"__{func.__name__}__", eager(func))
    Count.__array__ = lambda self, dtype=None, copy=None: np.array(self.value(), dtype)  # type: ignore[attr-defined]


_define_operators()


@lru_cache(maxsize=256)
def _counted_offset(code: CodeType) -> int | None:
    """Find the comparison whose outcome, and nothing else, adds one to a generator's sum."""
    steps = [step for step in dis.get_instructions(code) if step.opname not in ("NOT_TAKEN", "EXTENDED_ARG")]
    last = max((at for at, step in enumerate(steps) if step.opname == "COMPARE_OP"), default=None)
    if last is None:
        return None
    ending = [
        s.argval if s.opname in ("LOAD_CONST", "LOAD_SMALL_INT") else s.opname for s in steps[last + 1 :]
    ]
    return steps[last].offset if any(ending[: len(end)] == end for end in _ENDINGS) else None


def counting_sum(items: Any, /, start: Any = 0) -> Any:
    """Replace `sum`."""
    offset = _counted_offset(items.gi_code) if type(items) is GeneratorType else None
    if offset is None:
        return sum(items, start)
    site, tests = postponed = Counting((items.gi_code, offset), [])
    with counting(postponed):
        total = sum(items, start)  # the postponed comparisons add nothing yet
    if not tests:
        return total
    run, expr, (_, *limit) = tests[0]
    alike = all(other is expr and not any(map(_differ, inputs[1:], limit)) for _, other, inputs in tests)
    values = [inputs[0] for _, _, inputs in tests]
    ranked = _ranked(values, expr.op in ("gt", "ge")) if alike and not is_proxy(total) else None
    if ranked is None:
        return sum((int(run.test(expr, inputs, site)) for _, expr, inputs in tests), total)
    counts, in_python = total + np.arange(len(tests) + 1), type(total) in (int, float)

    def number() -> Any:
        vector = run.graph.source("input", "vector", expr.args[0].kind)
        mask = run.graph.combine(expr.op, (vector, run.graph.combine("expand", expr.args[1:])))
        length = run.graph.source("input", None, Kind.PYTHON)
        count = run.graph.combine("count", (mask, length), Kind.PYTHON)
        return total + Number(run, count, (Vector.of(np.array(values, float)), *limit, float(len(values))))

    def at_least(count: int) -> bool:
        return run.test(expr, (ranked(count - 1), *limit), site)

    if not run.whole_arrays:
        return Count(counts, at_least, None, in_python)
    run.longest_array = max(run.longest_array, len(values))
    return Count(counts, at_least, number, in_python)


def _ranked(values: list[Any], descending: bool) -> Callable[[int], Any] | None:
    """Give a way to pick values by rank, or None for a mix of columns and constants."""
    columns = [value for value in values if is_proxy(value)]
    if not columns:
        return sorted(values, reverse=descending).__getitem__
    if len(columns) < len(values):
        return None
    return lambda rank: columns[0].run.ranked(columns, rank, descending)


def _differ(a: Any, b: Any) -> bool:
    if is_proxy(a) and is_proxy(b):
        return a.key != b.key
    return is_proxy(a) or is_proxy(b) or a != b
