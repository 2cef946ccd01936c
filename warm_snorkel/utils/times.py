"""Dates, times of day and durations that are both the text in a file and the time that it spells.

A text file has no types, so one rule may write `x.day >= "2024-01-31"` and the next `(x.end - x.day).days`.
"""

import datetime
import operator
import re
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

DATE = r"\d{4}-\d\d-\d\d(?:[T ]\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?(?:Z|UTC|[-+]\d\d(?::?\d\d)?))?)?"
_CLOCK = re.compile(r"(-?)(\d{1,5}):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))?(?:\s?([aApP])\.?[mM]\.?)?")
_DAYS = r"-?\d+ days?,? \+?\d\d?:\d\d:\d\d(?:\.\d+)?|-?\d+ days?"
_ISO_DURATION = r"-?P(?:\d+D)?T(?:\d+H(?:\d+M)?(?:[\d.]+S)?|\d+M(?:[\d.]+S)?|[\d.]+S)"
_DATE = re.compile(DATE)
_DURATION = re.compile(f"{_CLOCK.pattern}|{_DAYS}|{_ISO_DURATION}")
_COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")
_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod")
_SAMPLE = 200


class Temporal:
    """A cell that lends its operators and missing attributes to the pandas value that it stands for."""

    __slots__ = ()

    def as_pandas(self) -> Any:
        raise NotImplementedError

    def _operand(self, other: Any) -> Any:
        """`other`, in the type that pandas can combine with this cell."""
        return other.as_pandas() if isinstance(other, Temporal) else other

    def _combine(self, name: str, other: Any, reflected: bool) -> Any:
        operands = (self.as_pandas(), self._operand(other))
        return getattr(operator, name)(*(operands[::-1] if reflected else operands))

    def __getattr__(self, name: str) -> Any:
        # NumPy and pandas probe any object for these, and must go on seeing text.
        if name.startswith("_") or name in ("dtype", "shape", "ndim"):
            raise AttributeError(name)
        return getattr(self.as_pandas(), name)


def _operator(name: str, reflected: bool) -> Callable[[Temporal, Any], Any]:
    return lambda self, other: self._combine(name, other, reflected)


for _name in (*_COMPARISONS, *_ARITHMETIC):
    setattr(Temporal, f"__{_name}__", _operator(_name, False))
for _name in _ARITHMETIC:
    setattr(Temporal, f"__r{_name}__", _operator(_name, True))


class TimeText(Temporal, str):
    """Text that also acts as a time. Against text that spells no time of its kind, it is plain text."""

    __slots__ = ()
    __hash__ = str.__hash__
    spelling: re.Pattern[str]

    def _combine(self, name: str, other: Any, reflected: bool) -> Any:
        if isinstance(other, str) and not (isinstance(other, type(self)) and name in _ARITHMETIC):
            if name in _COMPARISONS and self.spelling.fullmatch(other):
                with suppress(ValueError, TypeError):  # "2024-02-31", or a time zone on one side only
                    return super()._combine(name, type(self)(other), reflected)
            if not isinstance(other, TimeText) or name in _COMPARISONS:
                left, right = (other, self) if reflected else (self, other)
                return getattr(operator, name)(str(left), str(right))
        return super()._combine(name, other, reflected)


class DateText(TimeText):
    """A date, with or without a time, in ISO 8601.

    >>> day = DateText("2024-01-31")
    >>> day[:4], day.month, day > "2024-01", (day - DateText("2024-01-01")).days
    ('2024', 1, True, 30)
    """

    __slots__ = ()
    spelling = _DATE

    def as_pandas(self) -> pd.Timestamp:
        return _timestamp(str(self))

    def _combine(self, name: str, other: Any, reflected: bool) -> Any:
        if name in _COMPARISONS and isinstance(other, str) and len(self) == len(other) == len("2024-01-31"):
            return getattr(str, f"__{name}__")(self, other)  # whole days are in order as text
        return super()._combine(name, other, reflected)

    def _operand(self, other: Any) -> Any:
        return pd.Timestamp(other) if type(other) is datetime.date else super()._operand(other)

    def replace(self, *old_and_new: Any, **fields: Any) -> Any:
        return (
            str.replace(self, *old_and_new, **fields) if old_and_new else self.as_pandas().replace(**fields)
        )


class ClockText(TimeText):
    """A duration or a time of day, which a spreadsheet spells alike.

    >>> clock = ClockText("1:30 PM")
    >>> clock.hour, clock > datetime.time(9), clock > "9:00", clock.total_seconds()
    (13, True, True, 48600.0)
    """

    __slots__ = ()
    spelling = _DURATION

    def as_pandas(self) -> pd.Timedelta:
        return _timedelta(str(self))

    def _operand(self, other: Any) -> Any:
        return _timedelta(str(other)) if isinstance(other, datetime.time) else super()._operand(other)

    def __getattr__(self, name: str) -> Any:
        if name in ("hour", "minute", "second", "microsecond", "strftime"):
            return getattr((pd.Timestamp(0) + self.as_pandas()).time(), name)
        return super().__getattr__(name)


class MissingTime(Temporal, float):
    """The NaN of a column of times. Like `pd.NaT`, it is neither before nor after anything."""

    __slots__ = ()
    __hash__ = float.__hash__

    def as_pandas(self) -> Any:
        return pd.NaT

    def _combine(self, name: str, other: Any, reflected: bool) -> Any:
        if name in _COMPARISONS and (isinstance(other, str | datetime.date | datetime.time | float | int)):
            return name == "ne"
        return super()._combine(name, other, reflected)


MISSING_TIME = MissingTime("nan")


@lru_cache(maxsize=2**14)
def _timestamp(text: str) -> pd.Timestamp:
    return pd.Timestamp(text)


@lru_cache(maxsize=2**14)
def _timedelta(text: str) -> pd.Timedelta:
    if not (clock := _CLOCK.fullmatch(text)):
        return pd.Timedelta(text.replace(",", "").replace(" day ", " days "))
    sign, hours, minutes, seconds, half = clock.groups()
    hour = int(hours) % 12 + 12 * (half in "pP") if half else int(hours)
    length = datetime.timedelta(
        hours=hour, minutes=int(minutes), seconds=float((seconds or "0").replace(",", "."))
    )
    return pd.Timedelta(-length if sign else length)


def time_type(column: pd.Series) -> type[TimeText] | None:
    """The kind of time that a sample of the column's cells hold or spell, if they all do."""
    if column.dtype.kind not in "OmM" or isinstance(column.dtype, pd.CategoricalDtype):
        return None
    some = column.iloc[:: max(1, len(column) // _SAMPLE)].dropna()
    cells = (some if len(some) else column.dropna().iloc[:_SAMPLE]).tolist()
    for kind in (DateText, ClockText):
        if cells and all(kind.spelling.fullmatch(_spelled(cell)) for cell in cells):
            return kind
    return None


def as_time_text(column: pd.Series) -> pd.Series:
    """A column of times, or of their ISO text, as `DateText` or `ClockText`; any other is given back."""
    if (kind := time_type(column)) is None:
        return column
    codes, texts = _distinct_texts(column)
    if not texts.str.fullmatch(kind.spelling.pattern).all():
        return column
    cells = np.fromiter((*map(kind, texts.tolist()), MISSING_TIME), object, len(texts) + 1)
    return pd.Series(cells[codes], column.index, object, column.name)


def as_times(column: pd.Series) -> pd.Series:
    """A column of times, or of their ISO text, as datetime64 or timedelta64; any other is given back.

    >>> as_times(pd.Series(["2024-01-31", None])).dt.month.tolist()
    [1.0, nan]
    """
    if column.dtype.kind in "mM" or (kind := time_type(column)) is None:
        return column
    codes, texts = _distinct_texts(column)
    try:
        if kind is DateText:
            times: Any = pd.to_datetime(
                texts.str.removesuffix(" UTC"), format="ISO8601", utc=True
            ).tz_localize(None)
        else:
            times = pd.TimedeltaIndex([*map(_timedelta, texts.tolist())])
    except ValueError:
        return column
    return pd.Series(times.array.take(codes, allow_fill=True), column.index, name=column.name)


def _distinct_texts(column: pd.Series) -> tuple[np.ndarray, pd.Index]:
    codes, distinct = pd.factorize(column)
    is_text = isinstance(distinct.dtype, pd.StringDtype)
    return codes, distinct if is_text else pd.Index([*map(_spelled, distinct)], dtype="string")


def _spelled(cell: Any) -> str:
    if isinstance(cell, datetime.datetime):
        return cell.isoformat().removesuffix("T00:00:00")
    return str(cell) if isinstance(cell, str | datetime.date | datetime.time | datetime.timedelta) else ""
