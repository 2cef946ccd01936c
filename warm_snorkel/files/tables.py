"""Read a table as people save it, and give each column its type."""

import os
import unicodedata
import warnings
from collections.abc import Callable
from dataclasses import replace
from itertools import filterfalse
from pathlib import Path

import numpy as np
import pandas as pd

from warm_snorkel.errors import WarmError, WarmWarning
from warm_snorkel.files.dates import respell_dates
from warm_snorkel.files.features import named_features
from warm_snorkel.files.layout import NUMBER
from warm_snorkel.files.names import find_column, fold, listing, matching
from warm_snorkel.files.numbers import (
    GAPS,
    SAMPLE,
    Readings,
    UnclearValue,
    is_digit_code,
    marks_in_use,
    read_numbers,
    resembles_numbers,
    sample,
)
from warm_snorkel.files.rules_file import RulesFile
from warm_snorkel.files.sheets import TEXT, Sheet, read_sheet

TOTALS = frozenset({"total", "totals", "grand total"})
# These are also ordinary values, as in "good", "average" and "poor".
SUMMARIES: dict[str, Callable[[np.ndarray], float]] = {"sum": np.sum, "average": np.mean}
MOST_CATEGORIES = 50


def read_table(
    path: str | os.PathLike[str],
    *,
    id_column: str | None = None,
    rules: RulesFile | None = None,
    features: str | None = None,
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel, Parquet or JSON Lines file.

    Parameters
    ----------
    id_column
        A column with a different value in every row. It stays in the frame, as text, and is also the
        index. Without it the index counts the rows from 0.
    rules
        The rules that will read the table. Columns take the letter case that the rules use, their
        `text_columns` stay text, and an unclear value stops the reading only if its column is in use.
    features
        The `--features` option, whose columns are in use too.
    """
    sheet = read_sheet(Path(path), [*([id_column] if id_column else []), *(rules.reads if rules else ())])
    return typed_table(sheet, id_column=id_column, rules=rules, features=features)


def typed_table(
    sheet: Sheet, *, id_column: str | None, rules: RulesFile | None, features: str | None
) -> pd.DataFrame:
    """`read_table`, for a sheet that is already in memory."""
    if not len(sheet.lines):
        raise WarmError(f"{sheet.path} has no rows{' below its header' if sheet.columns else ''}.")
    sheet = _without_totals(sheet)
    named = {fold(name) for name in named_features(features)}

    def in_use(name: str) -> bool:
        return rules is None or rules.mentions(name) or fold(name) in named or named == {"all"}

    columns = dict(sheet.columns)
    if id_column is not None:
        id_column = find_column(id_column, columns, "for the ids")
        columns[id_column] = _ids(sheet, id_column)
    for declared in rules.text_columns if rules else ():
        columns.update({name: _as_text(sheet.text(name)) for name in matching(declared, sheet.columns)})
    for name, stored in sheet.columns.items():
        if isinstance(stored, pd.Series) and stored is columns[name] and in_use(name):
            _warn_of_stored_text(sheet, name, stored)
    untyped = {name: cells for name, cells in columns.items() if isinstance(cells, np.ndarray)}
    table = pd.DataFrame(columns | _typed(sheet, untyped, in_use), copy=False)
    if id_column is not None:
        table.index = pd.Index(table[id_column]).rename(None)
    return rules.match_columns(table) if rules else table


def _typed(
    sheet: Sheet, columns: dict[str, np.ndarray], in_use: Callable[[str], bool]
) -> dict[str, pd.Series]:
    typed: dict[str, pd.Series] = {}
    numeric: dict[str, Readings] = {}
    unclear: dict[str, UnclearValue] = {}
    for name, cells in columns.items():
        try:
            if fold(name) == "id" and not (np.strings.isdigit(cells) | (cells == "")).all():
                typed[name] = _as_text(cells)  # 3.1 and 3.10 are two ids
            elif is_digit_code(cells):
                typed[name] = _as_text(cells)
                if in_use(name) and not typed[name].is_unique:
                    _warn(
                        f"{sheet.path}: column {name!r} is read as text, to keep its leading zeros or digits."
                    )
            elif readings := read_numbers(cells, points_may_group=sheet.separator != ","):
                numeric[name] = readings
            elif (flags := _as_flags(cells)) is not None:
                typed[name] = flags
            else:
                cells = respell_dates(cells)
                typed[name] = _as_text(cells)
                if in_use(name) and resembles_numbers(cells):
                    _warn(f"{sheet.path}: column {name!r} is read as text, since it holds more than numbers.")
                elif in_use(name):
                    _warn_of_respellings(sheet, name, typed[name])
        except UnclearValue as error:
            unclear[name] = error

    doubtful = any(readings.example for readings in numeric.values())
    marks = marks_in_use(numeric.values()) if doubtful else set()
    for name, readings in numeric.items():
        try:
            # Without semicolons, nothing suggests a decimal comma until a comma shows up.
            usual = {"."} if sheet.separator != ";" and "," not in readings.example else set()
            values = readings.settle(marks or usual)
            whole = (np.abs(values) < 2**53).all() and (values == np.rint(values)).all()
            typed[name] = pd.Series(values.astype(np.int64) if whole else values)
        except UnclearValue as error:
            unclear[name] = error

    for name, problem in sorted(unclear.items(), key=lambda item: not in_use(item[0])):
        place = sheet.place(int(np.argmax(columns[name] == problem.cell)))
        found = f"{place}: column {name!r} holds {problem.cell[:60]!r}, {problem}."
        if in_use(name):
            raise WarmError(
                f"{found} If the column is text, add text_columns = [{name!r}] to the rules file."
            )
        _warn(f"{found} No rule names this column, so it is read as text.")
        typed[name] = _as_text(columns[name])
    return typed


def _as_text(cells: np.ndarray) -> pd.Series:
    listed = cells.tolist()
    # Only these can differ from how a rule would spell them.
    tidy: dict[str, object] = {
        cell: unicodedata.normalize("NFC", cell).replace("\xa0", " ")
        for cell in set(filterfalse(str.isascii, listed))
    }
    if not all(listed):
        tidy[""] = np.nan
    return pd.Series(list(map(tidy.get, listed, listed)) if tidy else listed)


def _as_flags(cells: np.ndarray) -> pd.Series | None:
    allowed = GAPS | {"true", "false"}
    if not allowed.issuperset(map(str.lower, sample(cells))):
        return None
    lowered = pd.Series([cell.lower() for cell in cells.tolist()])
    return lowered.map({"true": True, "false": False}) if allowed.issuperset(lowered.unique()) else None


def _ids(sheet: Sheet, name: str) -> pd.Series:
    ids = _as_text(sheet.text(name))
    if ids.hasnans:
        place = sheet.place(int(ids.isna().argmax()))
        raise WarmError(f"{place}: the id column {name!r} is empty. Give every row an id.")
    if not ids.is_unique:
        second = int(ids.duplicated().argmax())
        first = int((ids == ids[second]).argmax())
        raise WarmError(
            f"{sheet.place(second)}: the id {ids[second]!r} is repeated from {sheet.place(first)}. "
            f"Column {name!r} needs a different value in every row."
        )
    return ids


def _without_totals(sheet: Sheet) -> Sheet:
    filled = [cells for cells in sheet.columns.values() if isinstance(cells, np.ndarray) and cells[-1]]
    if len(sheet.lines) < 3 or not filled or not all(NUMBER.fullmatch(cells[-1]) for cells in filled[1:]):
        return sheet
    if not (_is_named_total(filled) or _is_bare_total(filled, len(sheet.columns))):
        return sheet
    _warn(f"{sheet.place(-1)} is left out: it sums up the other rows.")
    return replace(sheet, columns={name: c[:-1] for name, c in sheet.columns.items()}, lines=sheet.lines[:-1])


def _is_named_total(filled: list[np.ndarray]) -> bool:
    names, *numbers = filled
    word = fold(names[-1]).rstrip(":")
    if word not in {*TOTALS, *SUMMARIES} or (names == names[-1]).sum() > 1:
        return False
    return word in TOTALS or (bool(numbers) and all(_ends_with(SUMMARIES[word], cells) for cells in numbers))


def _is_bare_total(filled: list[np.ndarray], width: int) -> bool:
    """A row of sums alone. Zeros, and sums of one or two values, match by chance."""

    def telling_sum(values: np.ndarray) -> float:
        return values.sum() if np.count_nonzero(values) > 2 and values.sum() else np.nan

    return (
        width > 1
        and bool(NUMBER.fullmatch(filled[0][-1]))
        and all(_ends_with(np.sum, cells) for cells in filled)
        and any(_ends_with(telling_sum, cells) for cells in filled)
    )


def _ends_with(summary: Callable[[np.ndarray], float], cells: np.ndarray) -> bool:
    """Whether the last cell is the `summary` of those above it, as far as its digits go."""
    try:
        readings = read_numbers(cells, points_may_group=True)
    except UnclearValue:
        return False
    for mark, values in readings.by_mark.items() if readings else ():
        above = values[:-1][np.isfinite(values[:-1])]
        rounding = 0.5 * 0.1 ** len(cells[-1].partition(mark)[2])
        if len(above) and np.isclose(values[-1], summary(above), atol=rounding):
            return True
    return False


def _warn_of_stored_text(sheet: Sheet, name: str, column: pd.Series) -> None:
    values = column.dropna()
    some = values.iloc[:: max(1, len(values) // SAMPLE)].tolist()
    if some and all(isinstance(value, str) for value in some):
        cells = np.array(some, dtype=TEXT)
        if resembles_numbers(cells) and not is_digit_code(cells):
            _warn(
                f"{sheet.path}: column {name!r} is stored as text, so rules cannot compare it with numbers. "
                f"Store it as numbers, or add text_columns = [{name!r}] to the rules file."
            )


def _warn_of_respellings(sheet: Sheet, name: str, column: pd.Series) -> None:
    # "Male" and "MALE" may be one category, but "Aa" and "AA" are two, so they are never merged.
    categories = column.dropna().unique()
    if len(categories) > MOST_CATEGORIES:
        return
    first: dict[str, str] = {}
    for category in categories:
        if (other := first.setdefault(fold(category).rstrip("."), category)) != category:
            _warn(
                f"{sheet.path}: column {name!r} holds both {listing([other, category])}, which rules see as "
                "different values. If they mean the same, spell them alike."
            )
            return


def _warn(message: str) -> None:
    warnings.warn(message, WarmWarning, stacklevel=2)
