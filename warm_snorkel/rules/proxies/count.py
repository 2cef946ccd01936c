"""Count how many values pass one threshold, without a branch for each value.

`sum(v > t for v in values) >= 2` is the single comparison "the second largest value > t".
"""

import dis
import math
import operator
from bisect import bisect_left
from collections.abc import Callable
from functools import lru_cache
from itertools import pairwise
from types import CodeType, GeneratorType
from typing import Any

import numpy as np

from warm_snorkel.rules.graph.operations import COMPARISONS, OPERATORS
from warm_snorkel.rules.proxies.base import Deferred, is_proxy
from warm_snorkel.rules.proxies.paths import Counting, counting

# How a generator ends in `v > t for ...`, and in `1 for ... if v > t` (Python 3.11, then later ones).
# Any other ending is traced branch by branch, which is slower and as exact.
_ENDINGS: tuple[list[Any], ...] = (
    ["YIELD_VALUE"],
    ["POP_JUMP_BACKWARD_IF_FALSE", 1, "YIELD_VALUE"],
    ["POP_JUMP_IF_TRUE", "JUMP_BACKWARD", 1, "YIELD_VALUE"],
)


class Count(Deferred):
    """Acts as a number, held as its value for each count. It forks only where that value changes."""

    __slots__ = ("_at_least", "_outcomes")

    def __init__(self, outcomes: list[Any], at_least: Callable[[int], bool]) -> None:
        self._outcomes = outcomes
        self._at_least = at_least

    def value(self) -> Any:
        steps = [at for at, (before, after) in enumerate(pairwise(self._outcomes), 1) if before != after]
        passed = bisect_left(steps, True, key=lambda count: not self._at_least(count))
        return self._outcomes[steps[passed - 1] if passed else 0]

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._outcomes[0])

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.value(), name)


def _define_operators() -> None:
    def lazy(op: str) -> Any:
        def method(self: Count, other: Any) -> Any:
            if type(other) not in (int, float, np.float64):
                return OPERATORS[op](self.value(), other)
            result = Count([OPERATORS[op](outcome, other) for outcome in self._outcomes], self._at_least)
            return result.value() if op in COMPARISONS else result

        return method

    def eager(func: Any, reflected: bool = False) -> Any:
        if reflected:
            return lambda self, other: func(other, self.value())
        return lambda self, *others: func(self.value(), *others)

    for op in (*COMPARISONS, "add", "sub", "mul", "truediv"):
        setattr(Count, f"__{op}__", lazy(op))
    for op in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor"):
        setattr(Count, f"__r{op}__", eager(getattr(operator, f"__{op}__"), reflected=True))
    for op in ("floordiv", "mod", "pow", "and", "or", "xor", "neg", "pos", "abs", "invert", "index"):
        setattr(Count, f"__{op}__", eager(getattr(operator, f"__{op}__")))
    for func in (int, float, hash, str, repr, format, round, divmod, math.floor, math.ceil, math.trunc):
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
    totals = [total + count for count in range(len(tests) + 1)]
    return Count(totals, lambda count: run.test(expr, (ranked(count - 1), *limit), site))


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
