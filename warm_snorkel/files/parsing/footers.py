"""Leave out the footnotes and the totals under a table."""

from collections.abc import Callable

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from warm_snorkel.files.parsing.cells import Cells, UnclearValue, sample
from warm_snorkel.files.parsing.formats import format_of
from warm_snorkel.files.parsing.numbers import read_numbers
from warm_snorkel.files.parsing.sheet import Sheet, warn
from warm_snorkel.files.parsing.sniffing import MAX_NOTES, NOTE, NUMBER, is_note
from warm_snorkel.utils.names import fold, listing

TOTALS = frozenset({"total", "totals", "grand total"})
# These are also ordinary values, as in "good", "average" and "poor".
SUMMARIES: dict[str, Callable[[np.ndarray], float]] = {"sum": np.sum, "average": np.mean}


def without_footers(sheet: Sheet) -> Sheet:
    """The sheet's own rows."""
    has_layout = format_of(sheet.path) in ("text", "excel")
    return _without_totals(_without_notes(sheet) if has_layout else sheet)


def _without_notes(sheet: Sheet) -> Sheet:
    """Drop the last lines that fill one cell each, from the first that reads as a note."""
    columns = list(sheet.columns.values())
    tail = zip(*(cells[1:][-MAX_NOTES:].tolist() for cells in columns), strict=True)
    lone: list[tuple[int, int, str]] = []  # each one's row, column and text
    for row, cells in zip(range(len(sheet.lines) - 1, 0, -1), reversed(list(tail)), strict=False):
        filled = [at for at, cell in enumerate(cells) if cell]
        first = cells[filled[0]]
        is_titled = first.endswith(":") and NOTE.match(first)  # "Source:" beside its text
        if len(filled) > 1 and not is_titled:
            break
        lone.insert(0, (row, filled[0], " ".join(filter(None, cells))))
    for at, (row, column, text) in enumerate(lone):
        is_after_gap = sheet.lines[row] > sheet.lines[row - 1] + 1
        if len(columns) == 1 and not (is_after_gap or NOTE.match(text)):
            continue
        examples = sample(columns[column][:row])
        is_apart = is_after_gap and len(columns) > 1 and " " in text and " " not in "".join(examples)
        if is_apart or is_note(text, examples):
            notes = listing((text for _, _, text in lone[at:]), 3)
            warn(f"{sheet.place(row)} and below is left out as a note: {notes}.")
            return sheet.head(row)
    return sheet


def _without_totals(sheet: Sheet) -> Sheet:
    if len(sheet.lines) < 3:
        return sheet
    filled = [cells for cells in sheet.columns.values() if not isinstance(cells, pd.Series) and _last(cells)]
    if not filled or not all(NUMBER.fullmatch(_last(cells)) for cells in filled[1:]):
        return sheet
    if not (_is_named_total(filled) or _is_bare_total(filled, len(sheet.columns))):
        return sheet
    warn(f"{sheet.place(-1)} is left out: it sums up the other rows.")
    return sheet.head(len(sheet.lines) - 1)


def _is_named_total(filled: list[Cells]) -> bool:
    names, *numbers = filled
    word = fold(_last(names)).rstrip(":")
    if word not in {*TOTALS, *SUMMARIES} or pc.equal(names, names[-1]).true_count > 1:
        return False
    return word in TOTALS or (bool(numbers) and all(_ends_with(SUMMARIES[word], cells) for cells in numbers))


def _is_bare_total(filled: list[Cells], width: int) -> bool:
    """A row of sums alone. Zeros, and sums of one or two values, match by chance."""

    def telling_sum(values: np.ndarray) -> float:
        return values.sum() if np.count_nonzero(values) > 2 and values.sum() else np.nan

    return (
        width > 1
        and bool(NUMBER.fullmatch(_last(filled[0])))
        and all(_ends_with(np.sum, cells) for cells in filled)
        and any(_ends_with(telling_sum, cells) for cells in filled)
    )


def _ends_with(summary: Callable[[np.ndarray], float], cells: Cells) -> bool:
    """Whether the last cell is the `summary` of those above it, as far as its digits go."""
    try:
        parsed = read_numbers(cells, points_may_group=True)
    except UnclearValue:
        return False
    for mark, values in parsed.by_mark.items() if parsed else ():
        above = values[:-1][np.isfinite(values[:-1])]
        rounding = 0.5 * 0.1 ** len(_last(cells).partition(mark)[2])
        if len(above) and np.isclose(values[-1], summary(above), atol=rounding):
            return True
    return False


def _last(cells: Cells) -> str:
    return cells[-1].as_py()
