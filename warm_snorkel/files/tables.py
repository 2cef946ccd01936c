"""Read a table as people save it, and give each column its type."""

import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from warm_snorkel.errors import WarmError
from warm_snorkel.files.feature_columns import named_features
from warm_snorkel.files.parsing.cells import SAMPLE, Cells, UnclearValue, as_cells
from warm_snorkel.files.parsing.columns import (
    as_booleans,
    as_text,
    as_text_or_times,
    as_vectors,
    lists_as_vectors,
)
from warm_snorkel.files.parsing.dates import respell_dates, stray_among_dates
from warm_snorkel.files.parsing.footers import without_footers
from warm_snorkel.files.parsing.numbers import (
    ParsedNumbers,
    is_digit_code,
    marks_in_use,
    read_numbers,
    resembles_numbers,
)
from warm_snorkel.files.parsing.readers import read_sheet
from warm_snorkel.files.parsing.sheet import Sheet, warn
from warm_snorkel.files.rules_file import RulesFile
from warm_snorkel.utils.names import find_column, fold, listing, matching
from warm_snorkel.utils.times import Temporal, as_time_text

MAX_CATEGORIES = 50


def read_table(
    path: str | os.PathLike[str],
    *,
    id_column: str | None = None,
    rules: RulesFile | None = None,
    features: str | list[str] | None = None,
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
    sheet: Sheet, *, id_column: str | None, rules: RulesFile | None, features: str | list[str] | None
) -> pd.DataFrame:
    """`read_table`, for a sheet that is already in memory."""
    if not len(sheet.lines):
        raise WarmError(f"{sheet.path} has no rows{' below its header' if sheet.columns else ''}.")
    sheet = without_footers(sheet)
    named = {fold(name) for name in named_features(features)}

    def in_use(name: str) -> bool:
        return rules is None or rules.mentions(name) or fold(name) in named or named == {"all"}

    columns = dict(sheet.columns)
    if id_column is not None:
        id_column = find_column(id_column, columns, "for the ids")
        columns[id_column] = _ids(sheet, id_column)
    for declared in rules.text_columns if rules else ():
        columns.update({name: as_text(sheet.text(name)) for name in matching(declared, sheet.columns)})
    for name, stored in sheet.columns.items():
        if isinstance(stored, pd.Series) and stored is columns[name]:
            columns[name] = _stored(name, stored, rules)
            if in_use(name):
                _warn_of_stored_text(sheet, name, stored)
    untyped = {name: cells for name, cells in columns.items() if not isinstance(cells, pd.Series)}
    table = pd.DataFrame(columns | _typed(sheet, untyped, in_use, rules), copy=False)
    if id_column is not None:
        table.index = pd.Index(table[id_column]).rename(None)
    return rules.match_columns(table) if rules else table


def _typed(
    sheet: Sheet, columns: dict[str, Cells], in_use: Callable[[str], bool], rules: RulesFile | None
) -> dict[str, pd.Series]:
    typed: dict[str, pd.Series] = {}
    numeric: dict[str, ParsedNumbers] = {}
    unclear: dict[str, UnclearValue] = {}
    for name, cells in columns.items():
        words = rules.words if rules and rules.mentions(name) else frozenset()
        try:
            if fold(name) == "id" and pc.match_substring_regex(cells, r"\D").true_count:
                typed[name] = as_text(cells)  # 3.1 and 3.10 are two ids
            elif is_digit_code(cells):
                typed[name] = as_text(cells)
                if in_use(name) and not typed[name].is_unique:
                    warn(
                        f"{sheet.path}: column {name!r} is read as text, to keep its leading zeros or digits."
                    )
            elif parsed := read_numbers(cells, points_may_group=sheet.separator != ","):
                numeric[name] = parsed
            elif (flags := as_booleans(cells, words)) is not None:
                typed[name] = flags
            elif (vectors := as_vectors(cells, words)) is not None:
                typed[name] = vectors
            else:
                cells = respell_dates(cells)
                typed[name] = as_text_or_times(cells)
                if isinstance(typed[name].iloc[0], Temporal) or not in_use(name):
                    continue
                if stray := stray_among_dates(cells):
                    place = sheet.place(pc.index(cells, stray).as_py())
                    warn(f"{place}: {stray[:60]!r} is not a date, so column {name!r} is read as text.")
                elif resembles_numbers(cells):
                    warn(f"{sheet.path}: column {name!r} is read as text, since it holds more than numbers.")
                else:
                    _warn_of_respellings(sheet, name, typed[name])
        except UnclearValue as error:
            unclear[name] = error

    doubtful = any(parsed.example for parsed in numeric.values())
    marks = marks_in_use(numeric.values()) if doubtful else set()
    for name, parsed in numeric.items():
        try:
            # Without semicolons, nothing suggests a decimal comma until a comma shows up.
            usual = {"."} if sheet.separator != ";" and "," not in parsed.example else set()
            values = parsed.settle(marks or usual)
            whole = (np.abs(values) < 2**53).all() and (values == np.rint(values)).all()
            typed[name] = pd.Series(values.astype(np.int64) if whole else values)
        except UnclearValue as error:
            unclear[name] = error

    for name, problem in sorted(unclear.items(), key=lambda item: not in_use(item[0])):
        place = sheet.place(pc.index(columns[name], problem.cell).as_py())
        found = f"{place}: column {name!r} holds {problem.cell[:60]!r}, {problem}."
        if in_use(name):
            raise WarmError(
                f"{found} If the column is text, add text_columns = [{name!r}] to the rules file."
            )
        warn(f"{found} No rule names this column, so it is read as text.")
        typed[name] = as_text(columns[name])
    return typed


def _stored(name: str, column: pd.Series, rules: RulesFile | None) -> pd.Series:
    """A column that its format gave a type, as it would be from any other source."""
    stored_type = pd.api.types.infer_dtype(column)
    if stored_type == "string" or (rules and rules.mentions(name) and rules.time_types - {stored_type}):
        column = as_time_text(column)
    return lists_as_vectors(column)


def _ids(sheet: Sheet, name: str) -> pd.Series:
    ids = as_text(sheet.text(name))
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


def _warn_of_stored_text(sheet: Sheet, name: str, column: pd.Series) -> None:
    values = column.dropna()
    some = values.iloc[:: max(1, len(values) // SAMPLE)].tolist()
    if some and all(isinstance(value, str) for value in some):
        cells = as_cells(some)
        if resembles_numbers(cells) and not is_digit_code(cells):
            warn(
                f"{sheet.path}: column {name!r} is stored as text, so rules cannot compare it with numbers. "
                f"Store it as numbers, or add text_columns = [{name!r}] to the rules file."
            )


def _warn_of_respellings(sheet: Sheet, name: str, column: pd.Series) -> None:
    # "Male" and "MALE" may be one category, but "Aa" and "AA" are two, so they are never merged.
    categories = column.dropna().unique() if column.iloc[:SAMPLE].nunique() <= MAX_CATEGORIES else []
    if len(categories) > MAX_CATEGORIES:
        return
    first: dict[str, str] = {}
    for category in categories:
        if (other := first.setdefault(fold(category).rstrip("."), category)) != category:
            warn(
                f"{sheet.path}: column {name!r} holds both {listing([other, category])}, which rules see as "
                "different values. If they mean the same, spell them alike."
            )
            return
