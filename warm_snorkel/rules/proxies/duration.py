"""A proxy for a length of time that depends on parameters, such as `timedelta(days=grace)`."""

import numbers
from datetime import date, datetime, timedelta
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from warm_snorkel.rules.expressions.operations import MIRRORED, OPERATORS, ORDERINGS
from warm_snorkel.rules.proxies.base import Proxy, combine, is_proxy
from warm_snorkel.rules.proxies.scalar import Number
from warm_snorkel.utils.times import Temporal, as_times

_DAY = timedelta(days=1)


class Duration(Proxy):
    """`origin + count * unit`. Comparing it compares `count`, which keeps the parameter's units."""

    __slots__ = ("count", "origin", "unit")
    rank = 3
    __pandas_priority__ = 5_000

    def __init__(self, count: Number, unit: timedelta, origin: Any = timedelta()) -> None:
        self.run = count.run
        self.count = count
        self.unit = unit
        self.origin = origin

    def refuse(self, why: str) -> NoReturn:
        self.run.refuse(why, param_indices=self.count.expr.param_indices)

    def compute(self, op: str, operands: tuple[Any, ...], func: Any) -> Any:
        first = operands[0] is self
        other = operands[-1] if first else operands[0]
        other = other.as_pandas() if issubclass(type(other), Temporal) else other
        if isinstance(other, np.ndarray | pd.Series | pd.Index):
            return self._with_times(op, other, first)
        other = _in_pandas(other)
        if other is pd.NaT and op in OPERATORS:
            return OPERATORS[op](other, self.unit)
        if op == "neg":
            return Duration(self.count, -self.unit, -self.origin)
        is_length = isinstance(self.origin, timedelta)
        if (op == "mul" or (op == "truediv" and first)) and is_length and isinstance(other, numbers.Real):
            return Duration(OPERATORS[op](self._count_from_zero(self.unit), other), self.unit)
        if is_proxy(other) or not isinstance(other, date | timedelta):
            self.refuse("its length of time is used with something other than a time")
        if op in ORDERINGS:
            op = MIRRORED[op] if first == (self.unit > timedelta()) else op
            steps = (other - self.origin) / self.unit
            if _is_day(self.origin) and op in ("lt", "ge"):
                # A date moves by whole days only, and n < floor(t) is n + 1 <= t.
                op, steps = "le" if op == "lt" else "gt", steps + 1
            return OPERATORS[op](steps, self.count)
        if _is_day(other) and is_length and (op == "add" or (op == "sub" and not first)):
            return Duration(self._count_from_zero(_DAY), _DAY if op == "add" else -_DAY, other)
        if _is_day(self.origin):
            self.refuse("a date that it gives is used other than to compare")
        if op == "add":
            return Duration(self.count, self.unit, self.origin + other)
        if op == "sub" and first:
            return Duration(self.count, self.unit, self.origin - other)
        if op == "sub":
            return Duration(self.count, -self.unit, other - self.origin)
        return self.refuse("its length of time is used other than to add, subtract or compare")

    def _with_times(self, op: str, times: Any, first: bool) -> Any:
        """Compare with an array of times, as the array of the counts that reach them."""
        if op not in ORDERINGS or _is_day(self.origin) or times.ndim != 1:
            self.refuse("its length of time is used with an array other than to compare")
        steps = ((as_times(pd.Series(times)) - self.origin) / self.unit).astype(float)
        op = MIRRORED[op] if first == (self.unit > timedelta()) else op
        return OPERATORS[op](steps if isinstance(times, pd.Series) else steps.to_numpy(), self.count)

    def _count_from_zero(self, unit: timedelta) -> Any:
        """Give this length of time as so many of `unit`."""
        count: Any = self.count
        if unit != self.unit:
            count /= unit / self.unit
        return count + self.origin / unit if self.origin else count

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return self.refuse(f"the .{name} of its length of time is used")


def _in_pandas(time: Any) -> Any:
    if type(time) is np.datetime64:
        return pd.Timestamp(time)
    return pd.Timedelta(time) if type(time) is np.timedelta64 else time


@combine.register(timedelta | np.timedelta64)
def _with_timedelta(other: timedelta, leader: Any, op: str, *rest: Any) -> Any:
    if op == "mul" and type(leader) is Number:
        return Duration(leader, _in_pandas(other))
    return combine.dispatch(object)(other, leader, op, *rest)


def _is_day(time: Any) -> bool:
    return isinstance(time, date) and not isinstance(time, datetime)


def make_duration(real: Any, *args: Any, **options: Any) -> Any:
    """Replace `timedelta` and its pandas kin, which are linear in each argument."""
    counts = [value for value in (*args, *options.values()) if is_proxy(value)]
    if len(counts) != 1 or type(counts[0]) is not Number:
        return real(*args, **options)

    def at(count: int) -> Any:
        return real(
            *(count if value is counts[0] else value for value in args),
            **{name: count if value is counts[0] else value for name, value in options.items()},
        )

    return Duration(counts[0], at(1) - at(0), at(0))
