"""Leave out the footnotes and the totals under a table, where it is proven that they are no rows."""

import numpy as np
import pyarrow.compute as pc

from warm_snorkel.errors import WarmError
from warm_snorkel.files.parsing.cells import Cells, UnclearValue, sample
from warm_snorkel.files.parsing.formats import format_of
from warm_snorkel.files.parsing.numbers import read_numbers
from warm_snorkel.files.parsing.sheet import Sheet, cell_text, warn
from warm_snorkel.files.parsing.sniffing import MAX_NOTES, NOTE, NUMBER, is_note
from warm_snorkel.utils.names import fold, listing

TOTALS = frozenset({"total", "totals", "grand total"})
SUMMARIES = frozenset({"sum", "average"})  # also ordinary values, as in "good", "average" and "poor"
FIX = "If so, delete it. If it is a row like the others, move it up."


def without_footers(sheet: Sheet) -> Sheet:
    """The sheet's own rows."""
    kind = format_of(sheet.path)
    sheet = _without_notes(sheet) if kind in ("text", "excel") else sheet
    if kind == "parquet" or len(sheet.lines) < 3 or not _ends_with_totals(sheet):
        return sheet
    warn(f"{sheet.place(-1)} is left out: it sums up the other rows.")
    return sheet.head(len(sheet.lines) - 1)


def _without_notes(sheet: Sheet) -> Sheet:
    """Drop the last lines that fill one cell each, from the first that reads as a note."""
    columns = list(sheet.columns.values())
    lone: list[tuple[int, int, str]] = []  # each one's row, column and text
    for row in range(len(sheet.lines) - 1, 0, -1)[:MAX_NOTES]:
        filled = {at: text for at, cells in enumerate(columns) if (text := cells[row].as_py())}
        first = filled[min(filled)]
        is_headed = first.endswith(":") and NOTE.match(first) and len(filled) < len(columns)
        if len(filled) > 1 and not is_headed:
            break
        lone.insert(0, (row, min(filled), " ".join(filled.values())))
    if not lone:
        return sheet
    # Where the other rows may fill one cell too, that says nothing.
    n_filled = np.sum([np.asarray(pc.not_equal(cells[: lone[0][0]], "")) for cells in columns], axis=0)
    is_unusual = bool(n_filled.min() > 1)
    for at, (row, column, text) in enumerate(lone):
        above, steps = sample(columns[column][:row]), np.diff(sheet.lines[: row + 1])
        follows_gap = bool(steps[-1] > steps[:-1].max(initial=1))
        is_among_numbers = not any(map(str.isalpha, "".join(above)))
        signs = sum([is_unusual, follows_gap, is_among_numbers, bool(NOTE.match(text) and ":" in text)])
        if is_note(text, above) and (is_unusual or follows_gap or signs > 1):
            # Any one sign may be chance, and among sentences a real row may start with "Note:".
            is_proven = signs > (2 if np.median([len(cell.split()) for cell in above]) > 2 else 1)
        elif is_unusual and follows_gap:
            is_proven = False
        else:
            continue
        if not is_proven:
            raise WarmError(f"{sheet.place(row)}: {text[:60]!r} may be a note under the table. {FIX}")
        notes = listing((text for _, _, text in lone[at:]), 3)
        warn(f"{sheet.place(row)} and below is left out as a note: {notes}.")
        return sheet.head(row)
    return sheet


def _ends_with_totals(sheet: Sheet) -> bool:
    """Whether the last row holds the sums of the others, or their means, and at most a name."""
    row = {name: cell_text(cells[-1:].tolist()[0]) for name, cells in sheet.columns.items()}
    last = {name: text for name, text in row.items() if text}
    words = [name for name, text in last.items() if not any(map(str.isdigit, text))]
    numeric = [name for name in last if name not in words]
    if not numeric or len(words) > 1 or len(sheet.columns) == 1:
        return False
    word = fold(last[words[0]]).rstrip(":") if words else ""
    is_named = word in TOTALS | SUMMARIES and pc.equal(sheet.text(words[0]), last[words[0]]).true_count == 1
    telling = 0
    for name in numeric:
        above = _summed(sheet.text(name), or_averaged=is_named) if NUMBER.fullmatch(last[name]) else None
        if above is None:
            if is_named and word in TOTALS:
                raise WarmError(f"{sheet.place(-1)} may hold totals, though {name!r} does not add up. {FIX}")
            return False
        # Zeros, and sums of one or two values, match by chance.
        telling += bool(np.count_nonzero(above) > 2 and above.sum())
    if is_named:
        return word in TOTALS or telling > 0
    return telling > (0 if len(last) < len(sheet.columns) and not words else 1)


def _summed(cells: Cells, *, or_averaged: bool) -> np.ndarray | None:
    """The numbers above the last cell, if it is their sum as far as its digits go."""
    try:
        parsed = read_numbers(cells, points_may_group=True)
    except UnclearValue:
        return None
    if parsed is None:
        return None
    for mark, values in parsed.by_mark.items():
        if len(above := values[:-1][np.isfinite(values[:-1])]):
            summaries = [above.sum(), above.mean()] if or_averaged else [above.sum()]
            rounding = 0.5 * 0.1 ** len(cells[-1].as_py().partition(mark)[2])
            if np.isclose(values[-1], summaries, rtol=1e-9, atol=rounding).any():
                return above
    return None
