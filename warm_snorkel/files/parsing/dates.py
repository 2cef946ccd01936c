"""Respell columns of dates as ISO 8601 text, which sorts and compares in the order of time."""

import re

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from warm_snorkel.files.parsing.cells import GAPS, Cells, UnclearValue, as_cells, distinct, sample

ISO = re.compile(r"\d{4}-\d\d-\d\d([T ].*)?")
SPELLED = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d"
    r"|\d\d?[- ][a-z]{3,9}[- ]\d\d(\d\d)?|[a-z]{3,9} \d\d?, \d{4})"
    r"(?P<time> \d\d?:\d\d(?P<seconds>:\d\d)?(?P<half> [ap]m)?)?",
    re.IGNORECASE,
)
DAYS = [
    *(
        mark.join(order)
        for mark in "/.-"
        for order in [("%d", "%m", "%Y"), ("%m", "%d", "%Y"), ("%Y", "%m", "%d")]
    ),
    *("%d/%m/%y", "%m/%d/%y", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%B %d, %Y"),
]
DAYS.remove("%m.%d.%Y")  # with points, the day comes first


def respell_dates(cells: Cells) -> Cells:
    """`cells` with its dates in ISO 8601, or unchanged if it is not a column of dates."""
    some = [cell for cell in sample(cells) if cell.casefold() not in GAPS]
    if not some or not all(ISO.fullmatch(cell) or SPELLED.fullmatch(cell) for cell in some):
        return cells
    if pc.all(pc.match_substring_regex(cells, f"^({ISO.pattern})?$")).as_py():
        return cells
    listed, codes = distinct(cells)
    spelled = {
        cell: found for cell in listed if not ISO.fullmatch(cell) and (found := SPELLED.fullmatch(cell))
    }
    if not spelled:
        return cells

    days = pd.Index([cell.removesuffix(found["time"] or "") for cell, found in spelled.items()])
    readings = [pd.to_datetime(days, format=spelling, errors="coerce") for spelling in DAYS]
    whole = [reading for reading in readings if not reading.hasnans]
    fix = "Write dates as 2024-01-31"
    if not whole:
        unread = min((reading.isna() for reading in readings), key=np.sum)
        if unread.all():
            return cells
        raise UnclearValue(list(spelled)[unread.argmax()], f"which is not a date like the others. {fix}")
    if (differs := whole[0] != whole[-1]).any():
        raise UnclearValue(
            list(spelled)[differs.argmax()], f"where the day or the month could be first. {fix}"
        )
    iso = {
        cell: day + _time(found)
        for (cell, found), day in zip(spelled.items(), whole[0].strftime("%Y-%m-%d"), strict=True)
    }
    return as_cells(iso.get(cell, cell) for cell in listed).take(codes)


def stray_among_dates(cells: Cells) -> str | None:
    """The first cell that is no date, in a column that mostly holds dates."""
    some = [cell for cell in sample(cells) if cell.casefold() not in GAPS]
    if 2 * sum(bool(ISO.fullmatch(cell) or SPELLED.fullmatch(cell)) for cell in some) <= len(some):
        return None
    others = (cell for cell in distinct(cells)[0] if not ISO.fullmatch(cell) and not SPELLED.fullmatch(cell))
    return next((cell for cell in others if cell.casefold() not in GAPS), None)


def _time(found: re.Match[str]) -> str:
    if not found["time"]:
        return ""
    hour, minute = map(int, found["time"].split()[0].split(":")[:2])
    if found["half"]:
        hour = hour % 12 + 12 * (found["half"].lower() == " pm")
    return f"T{hour:02}:{minute:02}{found['seconds'] or ':00'}"
