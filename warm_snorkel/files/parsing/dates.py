"""Respell columns of dates as ISO 8601 text, which sorts and compares in the order of time."""

import re

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from warm_snorkel.files.parsing.cells import MISSING, Cells, UnclearValue, as_cells, distinct, sample_values

ISO = re.compile(r"\d{4}-\d\d-\d\d([T ].*)?")
SPELLED = re.compile(
    r"(?P<day>\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d"
    r"|\d\d?[- ][a-z]{3,9}[- ]\d\d(\d\d)?|[a-z]{3,9} \d\d?, \d{4})"
    r"( (?P<hour>\d\d?)(?P<minutes>:\d\d)(?P<seconds>:\d\d)?(?P<half> [ap]m)?)?",
    re.IGNORECASE,
)
is_date = re.compile(f"{ISO.pattern}|{SPELLED.pattern}", re.IGNORECASE).fullmatch
DAYS = [
    *("%d/%m/%Y", "%m/%d/%Y", "%Y/%m/%d", "%d.%m.%Y", "%Y.%m.%d", "%d-%m-%Y", "%m-%d-%Y", "%Y-%m-%d"),
    *("%d/%m/%y", "%m/%d/%y", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%B %d, %Y"),
]


def respell_dates(cells: Cells) -> Cells:
    """`cells` with its dates in ISO 8601, or unchanged if it is not a column of dates."""
    some = sample_values(cells)
    if not some or not all(map(is_date, some)):
        return cells
    if pc.all(pc.match_substring_regex(cells, f"^({ISO.pattern})?$")).as_py():
        return cells
    listed, codes = distinct(cells)
    spelled = {cell: found for cell in listed if (found := is_date(cell)) and found["day"]}
    days = pd.Series({cell: found["day"] for cell, found in spelled.items()}, dtype=object)
    candidates = [pd.to_datetime(days.tolist(), format=spelling, errors="coerce") for spelling in DAYS]
    whole = [candidate for candidate in candidates if not candidate.hasnans]
    fix = "Write dates as 2024-01-31"
    if not whole:
        unread = min((candidate.isna() for candidate in candidates), key=np.sum)
        if unread.all():
            return cells
        raise UnclearValue(days.index[unread][0], f"which is not a date like the others. {fix}")
    if len(differing := days.index[whole[0] != whole[-1]]):
        raise UnclearValue(differing[0], f"where the day or the month could be first. {fix}")
    in_iso = whole[0].strftime("%Y-%m-%d")
    iso = {cell: day + _time(found) for (cell, found), day in zip(spelled.items(), in_iso, strict=True)}
    return as_cells(iso.get(cell, cell) for cell in listed).take(codes)


def stray_among_dates(cells: Cells) -> str | None:
    """The first cell that is no date, in a column that mostly holds dates."""
    some = sample_values(cells)
    if 2 * sum(map(bool, map(is_date, some))) <= len(some):
        return None
    strays = (cell for cell in distinct(cells)[0] if not is_date(cell) and cell.lower() not in MISSING)
    return next(strays, None)


def _time(found: re.Match[str]) -> str:
    if not found["hour"]:
        return ""
    hour = int(found["hour"])
    if found["half"]:
        hour = hour % 12 + (12 if found["half"].lower() == " pm" else 0)
    return f"T{hour:02}{found['minutes']}{found['seconds'] or ':00'}"
