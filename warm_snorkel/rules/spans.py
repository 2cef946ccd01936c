"""A stand-in for a length of time that depends on parameters, such as `timedelta(days=grace)`."""

from datetime import datetime, timedelta
from typing import Any, NoReturn

import pandas as pd

from warm_snorkel.rules.operations import MIRRORED, OPERATORS, ORDERINGS
from warm_snorkel.rules.standins import Number, StandIn, is_stand_in


class Span(StandIn):
    """`origin + count * unit`. Comparing it compares `count`, so a cut comes out in the parameter's units."""

    __slots__ = ("count", "origin", "unit")
    rank = 3

    def __init__(self, count: Number, unit: timedelta, origin: Any = timedelta()) -> None:
        self.run = count.run
        self.count = count
        self.unit = unit
        self.origin = origin

    def refuse(self, why: str) -> NoReturn:
        self.run.refuse(why, slots=self.count.form.slots)

    def compute(self, op: str, operands: tuple[Any, ...], func: Any) -> Any:
        first = operands[0] is self
        other = operands[-1] if first else operands[0]
        if other is pd.NaT and op in OPERATORS:
            return OPERATORS[op](other, self.unit)
        if op == "neg":
            return Span(self.count, -self.unit, -self.origin)
        if is_stand_in(other) or not isinstance(other, datetime | timedelta):
            self.refuse("its length of time is used with something other than a time")
        if op in ORDERINGS:
            op = MIRRORED[op] if first == (self.unit > timedelta()) else op
            return OPERATORS[op]((other - self.origin) / self.unit, self.count)
        if op == "add":
            return Span(self.count, self.unit, self.origin + other)
        if op == "sub" and first:
            return Span(self.count, self.unit, self.origin - other)
        if op == "sub":
            return Span(self.count, -self.unit, other - self.origin)
        return self.refuse("its length of time is used other than to add, subtract or compare")

    def __bool__(self) -> bool:
        self.refuse("it is tested for being zero")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return self.refuse(f"the .{name} of its length of time is used")


def make_span(real: Any, *args: Any, **options: Any) -> Any:
    """Stand in for `timedelta` and its pandas kin, which are linear in each argument."""
    counts = [value for value in (*args, *options.values()) if is_stand_in(value)]
    if len(counts) != 1 or type(counts[0]) is not Number:
        return real(*args, **options)

    def at(count: int) -> Any:
        return real(
            *(count if value is counts[0] else value for value in args),
            **{name: count if value is counts[0] else value for name, value in options.items()},
        )

    return Span(counts[0], at(1) - at(0), at(0))
