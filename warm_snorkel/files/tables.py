"""Read a table as people save it, and give each column its type."""

import os
import re
from collections.abc import Callable, Collection, Set
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from warm_snorkel.errors import WarmError
from warm_snorkel.files.parsing.cells import SAMPLE, Cells, UnclearValue, as_cells
from warm_snorkel.files.parsing.columns import as_booleans, as_dates, as_text, as_text_or_times, as_vectors
from warm_snorkel.files.parsing.dates import ISO, respell_dates, stray_among_dates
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
from warm_snorkel.files.parsing.workbook import without_uncalculated
from warm_snorkel.files.rules_file import RulesFile
from warm_snorkel.files.settings import Settings, named_features
from warm_snorkel.rules import ColumnarLFApplier
from warm_snorkel.utils.names import find_column, fold, listing, matching
from warm_snorkel.utils.times import Temporal, as_time_text

MAX_CATEGORIES = 50
TRIAL_ROWS = 50
TIME_AS_TEXT = re.compile(r"(19|20)\d\d(-.*)?|-\d\d.*|\d\d?:\d\d.*|\[:\]|(strptime|fromisoformat)\(\)")
# The calls that make what a stored type cannot be compared with.
OTHER_TIMES = {"datetime64": {"date()"}, "date": {"datetime()", "Timestamp()", "to_datetime()"}}
DATE_FORMAT = re.compile(r"%[dmbB].*%[Yy]|%Y[/.]|^dayfirst=$")


def read_table(
    path: str | os.PathLike[str],
    *,
    id_column: str | None = None,
    rules: RulesFile | None = None,
    features: str | list[str] | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel, Parquet or JSON file, or Label Studio's export of its tasks.

    Parameters
    ----------
    id_column
        A column with a different value in every row. It stays in the frame, as text, and is also the
        index. Without it the index counts the rows from 0.
    rules
        The rules that will read the table. Columns take the letter case that the rules use, their
        `text_columns` stay text, and an unclear value stops the reading only if its column is named.
    features
        The `--features` option, which may name columns too.
    encoding
        That of a text file that is not Unicode, such as "cp1251". By default, the one in the rules' settings.
    """
    settings = Settings(id=id_column, features=features, encoding=encoding)
    known = rules or RulesFile(None, [])
    sheet = table_sheet(Path(path), known, settings)
    if rules is None:  # any column may be needed
        settings = replace(settings, features=list(sheet.columns))
    return typed_table(sheet, known, settings)


def table_sheet(path: Path, rules: RulesFile, settings: Settings) -> Sheet:
    """The table's own rows, as they were saved."""
    expected = [*filter(None, [settings.id, settings.gold]), *named_features(settings.votes), *rules.reads]
    sheet = read_sheet(path, expected, settings.encoding or rules.settings.encoding)
    if not len(sheet.lines):
        raise WarmError(f"{path} has no rows{' below its header' if sheet.columns else ''}.")
    return without_footers(sheet)


def typed_table(sheet: Sheet, rules: RulesFile, settings: Settings) -> pd.DataFrame:
    """`read_table`, for a sheet that is already in memory."""
    features = set(map(fold, named_features(settings.features)))

    def in_use(name: str) -> bool:
        return rules.mentions(name) or fold(name) in features

    votes = named_features(settings.votes)
    needed = [settings.id or "", settings.gold or "", *named_features(settings.embed), *votes]
    sheet = without_uncalculated(sheet, lambda name: in_use(name) or bool(matching(name, needed)))
    fixed = {
        name: _declared_text(sheet, name)
        for declared in rules.text_columns
        for name in matching(declared, sheet.columns)
    }
    if (id_column := settings.id) is not None:
        id_column = find_column(id_column, sheet.columns, "for the ids")
        ids = _ids(sheet, id_column)
        fixed[id_column] = pd.Series(ids)
    typed, respelled = _typed(sheet, [n for n in sheet.columns if n not in fixed], in_use, rules, votes)
    table = pd.DataFrame(sheet.columns | typed | fixed, copy=False)
    if dates := {name: sheet.columns[name] for name in respelled if rules.mentions(name)}:
        _check_respelled(sheet.path, table, dates, rules)
    if id_column is not None:
        table.index = ids
    return rules.match_columns(table)


def _typed(
    sheet: Sheet, names: Collection[str], in_use: Callable[[str], bool], rules: RulesFile, votes: list[str]
) -> tuple[dict[str, pd.Series], list[str]]:
    """The columns with their types, and those whose dates are now spelled otherwise."""
    typed: dict[str, pd.Series] = {}
    numeric: dict[str, ParsedNumbers] = {}
    unclear: dict[str, UnclearValue] = {}
    respelled = []
    for name in names:
        cells, words = sheet.columns[name], rules.words_beside(name)
        try:
            if isinstance(cells, pd.Series):
                typed[name] = _stored(cells, words)
                if in_use(name):
                    _warn_of_stored_text(sheet, name, cells)
            elif fold(name) == "id" and pc.match_substring_regex(cells, r"\D").true_count:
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
                in_iso = respell_dates(cells)
                typed[name] = as_text_or_times(in_iso)
                if not in_iso.equals(cells):
                    respelled.append(name)
                if in_use(name) and not isinstance(typed[name].iloc[0], Temporal):
                    _warn_of_text(sheet, name, in_iso, typed[name])
        except UnclearValue as error:
            unclear[name] = error

    doubtful = any(parsed.example for parsed in numeric.values())
    marks = marks_in_use(numeric.values()) if doubtful else set()
    for name, parsed in numeric.items():
        try:
            # Without semicolons, nothing suggests a decimal comma until a comma shows up.
            usual = {"."} if sheet.separator != ";" and "," not in parsed.example else set()
            typed[name] = pd.Series(_whole_if_possible(parsed.settle(marks or usual)), copy=False)
        except UnclearValue as error:
            unclear[name] = error

    for name, problem in sorted(unclear.items(), key=lambda item: not in_use(item[0])):
        place = sheet.place(pc.index(sheet.columns[name], problem.cell).as_py())
        found = f"{place}: column {name!r} holds {problem.cell[:60]!r}, {problem}."
        if in_use(name):
            raise WarmError(f"{found} If the column is text, {_text_advice(name)}")
        if not matching(name, votes):  # whose stray cells get a warning of their own
            warn(f"{found} No rule names this column, so it is read as text.")
        typed[name] = as_text(sheet.columns[name])
    return typed, respelled


def _whole_if_possible(values: np.ndarray) -> np.ndarray:
    for some in (values[:SAMPLE], values):  # the first few nearly always tell
        if not ((some == np.rint(some)).all() and (np.abs(some) < 2**53).all()):
            return values
    return values.astype(np.int64)


def _stored(column: pd.Series, words: Set[str]) -> pd.Series:
    """A column that its format gave a type. Times are text too, if the `words` of its own rules need that."""
    kind = pd.api.types.infer_dtype(column)
    if kind == "string":
        return as_dates(column) if any(map(ISO.fullmatch, words)) else as_time_text(column)
    is_needed = any(map(TIME_AS_TEXT.fullmatch, words)) or not words.isdisjoint(OTHER_TIMES.get(kind, ()))
    return as_time_text(column) if is_needed else column


def _declared_text(sheet: Sheet, name: str) -> pd.Series:
    column = sheet.columns[name]
    is_text = isinstance(column, pd.Series) and pd.api.types.infer_dtype(column) == "string"
    return column if is_text else as_text(sheet.text(name))


def _check_respelled(path: Path, table: pd.DataFrame, saved: dict[str, Cells], rules: RulesFile) -> None:
    """Raise if a rule expects dates as the file spells them: its words say so, or it fails on ours."""

    def quotes(name: str) -> bool:
        words = rules.words_beside(name)
        theirs, ours = "\n".join(saved[name].unique().tolist()), "\n".join(table[name].dropna().unique())
        if "strftime()" not in words and any(map(DATE_FORMAT.search, words)):
            return True
        return any(re.search(r"\d|^/$", word) and word in theirs and word not in ours for word in words)

    def failing(rows: pd.DataFrame) -> set[str]:
        return set(ColumnarLFApplier(rules.lfs).faults(rules.match_columns(rows))["rule"])

    if not (names := [*filter(quotes, saved)]):
        some = table.dropna(subset=list(saved))
        some = some.iloc[:: max(1, len(some) // TRIAL_ROWS)]
        as_saved = some.assign(**{name: as_text(cells) for name, cells in saved.items()})
        failed = failing(some)
        names = list(saved) if failed and failed - failing(as_saved) else []
    if names:
        row = int(table[names[0]].notna().argmax())
        raise WarmError(
            f"{path}: rules get {saved[names[0]][row].as_py()!r} as the date {table[names[0]][row]!r}, "
            f"but one expects the file's own spelling. To keep that, {_text_advice(*names)}"
        )


def _text_advice(*names: str) -> str:
    return f"add text_columns = {list(names)} to the rules file."


def _ids(sheet: Sheet, name: str) -> pd.Index:
    ids = pd.Index(as_text(sheet.text(name)))  # which keeps what it learns here for the later look-ups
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
                f"Store it as numbers, or {_text_advice(name)}"
            )


def _warn_of_text(sheet: Sheet, name: str, cells: Cells, column: pd.Series) -> None:
    if stray := stray_among_dates(cells):
        place = sheet.place(pc.index(cells, stray).as_py())
        warn(f"{place}: {stray[:60]!r} is not a date, so column {name!r} is read as text.")
    elif resembles_numbers(cells):
        warn(f"{sheet.path}: column {name!r} is read as text, since it holds more than numbers.")
    elif column.iloc[:SAMPLE].nunique() <= MAX_CATEGORIES and column.nunique() <= MAX_CATEGORIES:
        # "Male" and "MALE" may be one category, but "Aa" and "AA" are two, so they are never merged.
        first: dict[str, str] = {}
        for category in column.dropna().unique():
            if (other := first.setdefault(fold(category).rstrip("."), category)) != category:
                warn(
                    f"{sheet.path}: column {name!r} holds both {listing([other, category])}, which rules see "
                    "as different values. If they mean the same, spell them alike."
                )
                return
