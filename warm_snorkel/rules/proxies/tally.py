"""A count of passing values that is worked out only as far as the body needs it."""

import math
import operator
from bisect import bisect_left
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from warm_snorkel.rules.graph.operations import COMPARISONS, OPERATORS


class Tally:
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
        def method(self: Tally, other: Any) -> Any:
            if type(other) not in (int, float, np.float64):
                return OPERATORS[op](self.value(), other)
            result = Tally([OPERATORS[op](outcome, other) for outcome in self._outcomes], self._at_least)
            return result.value() if op in COMPARISONS else result

        return method

    def eager(func: Any, reflected: bool = False) -> Any:
        if reflected:
            return lambda self, other: func(other, self.value())
        return lambda self, *others: func(self.value(), *others)

    for op in (*COMPARISONS, "add", "sub", "mul", "truediv"):
        setattr(Tally, f"__{op}__", lazy(op))
    for op in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor"):
        setattr(Tally, f"__r{op}__", eager(getattr(operator, f"__{op}__"), reflected=True))
    for op in ("floordiv", "mod", "pow", "and", "or", "xor", "neg", "pos", "abs", "invert", "index"):
        setattr(Tally, f"__{op}__", eager(getattr(operator, f"__{op}__")))
    for func in (int, float, hash, str, repr, format, round, divmod, math.floor, math.ceil, math.trunc):
        setattr(Tally, f"__{func.__name__}__", eager(func))
    Tally.__array__ = lambda self, dtype=None, copy=None: np.array(self.value(), dtype)  # type: ignore[attr-defined]


_define_operators()
