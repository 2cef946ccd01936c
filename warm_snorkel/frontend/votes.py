"""Columns of votes as people and language models write them: the classes in them, and their stray cells."""

import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from warm_snorkel.errors import WarmError
from warm_snorkel.files.answers.lines import is_unsure
from warm_snorkel.files.gold import UNKNOWN
from warm_snorkel.files.parsing.sheet import warn
from warm_snorkel.files.rules_file import RulesFile
from warm_snorkel.files.settings import Settings
from warm_snorkel.frontend.classes import OTHERS, as_setting, listed_classes, merges, vote_columns
from warm_snorkel.limits import MAX_CLASSES, check_limit
from warm_snorkel.utils.names import counted, did_you_mean, find_column, fold, listing, matching

WRAPPING = " \"'`*.!。“”‘’"  # noqa: RUF001
SENTENCE = re.compile(r"(\S+ ){2,}\S*[.!?]|(\S+ ){12,}.*")
FEW_CELLS, TIMES_RARER, TIMES_LONGER = 5, 20, 4  # than the usual class, for a value to be in doubt
MAX_SPELLED_OUT = 30


def with_found_classes(
    settings: Settings, table: pd.DataFrame, answered: Iterable[Any] = ()
) -> tuple[Settings, list[str]]:
    """Where the classes end in "...", add those that the votes or the `answered` labels name. With notes."""
    if OTHERS not in (listed := listed_classes(settings.classes)):
        return settings, []
    del listed[OTHERS]
    merged, columns = merges(settings.merge), vote_columns(settings)
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for name in columns:
        for cell, count in _counts(table[find_column(name, table.columns, "for --votes")]).items():
            spellings[_key(cell)][_text(cell)] += count
    known = {_key(name) for name in [*listed, *merged]}
    cells = {key: own.total() for key, own in spellings.items() if key in known or _may_be_class(own)}
    names = {key: spellings[key].most_common(1)[0][0].strip(WRAPPING) for key in cells}
    check_limit(f"different values in {listing(columns)}", len(cells), MAX_CLASSES, "Give --classes A,B.")
    known |= set(map(_key, merged.values()))
    if doubtful := [key for key in _doubtful(cells, names) if key not in known]:
        sure = [*listed, *sorted(names[key] for key in cells if key not in {*doubtful, *known})]
        example = shlex.quote(",".join(sure)) if 1 < len(sure) <= MAX_SPELLED_OUT else "A,B"
        raise WarmError(
            f"{listing(columns)} holds {listing(map(names.get, doubtful))}, which may not be classes. "
            f"Name the classes, as in --classes {example}. Any other cell is then no vote."
        )
    new = [names[key] for key in sorted(cells, key=lambda key: key.zfill(9) if key.isdecimal() else key)]
    classes = {_key(name): name for name in listed}
    for name in new:
        classes.setdefault(_key(name), name)
    for label in map(_text, answered):
        # A near miss is a slip, and a number among names an id. Both stop the command when they are read.
        is_like = label.isdecimal() == all(map(str.isdecimal, classes))
        is_new = _key(label) not in {*classes, *known} and _may_be_class([label]) and is_like
        if is_new and (label.isdecimal() or not did_you_mean(_key(label), classes)):
            classes[_key(label)] = label
    if len(classes) < 2:
        raise WarmError(
            f"The classes cannot be told from {listing(columns) or 'the table'}, which names "
            f"{listing(classes.values()) or 'none'}. Give --classes A,B."
        )
    notes = []
    if added := [name for name in classes.values() if name not in listed]:
        notes.append(f"Found the {'new ' if listed else ''}classes {listing(added)}.")
    if gaps := [key for key in spellings if key not in cells and re.fullmatch("[a-z]{4,}", key)]:
        notes.append(f"Taken for no vote: {listing(gaps)}. If it is a class, give --classes ...,{gaps[0]}.")
    return replace(settings, classes=as_setting(listed | dict.fromkeys([*added, OTHERS]))), notes


def with_tidy_votes(table: pd.DataFrame, rules: RulesFile) -> pd.DataFrame:
    """`table`, with the name of its class, or a gap, in each cell that its column's rule would misread."""
    for name, lf in zip(rules.votes, rules.lfs[len(rules.own_lfs) :], strict=True):
        table = table.rename(columns={find_column(name, table.columns, "for --votes"): name})
        counts = _counts(table[name])
        votes = _votes_in(counts, rules)
        strays = {cell: n for cell, n in counts.items() if votes[cell] < 0 and not _is_gap(cell)}
        found = f"Column {name!r} names no class in {counted(sum(strays.values()), 'cell')}, "
        found += f"such as {listing(strays, 3)}."
        if sum(strays.values()) > sum(n for cell, n in counts.items() if votes[cell] >= 0):
            raise WarmError(f"{found} Name the classes with --classes A,B, or give --merge VALUE=CLASS.")
        if strays:
            warn(f"{found} Those are no votes. To count one, give --merge VALUE=CLASS or --classes ...,NEW.")
        names = [*rules.class_names(MAX_CLASSES), None]
        mended = {cell: names[vote] for cell, vote in votes.items() if not _reads_as(lf, name, cell, vote)}
        if mended:
            table[name] = pd.Series([mended.get(cell, cell) for cell in table[name]], table.index, object)
    return table


def check_votes(settings: Settings) -> None:
    for name in vote_columns(settings):
        if matching(name, filter(None, [settings.id, settings.gold])):
            raise WarmError(f"Column {name!r} holds the ids or the gold labels, so it cannot be --votes.")


def _counts(column: pd.Series) -> dict[Any, int]:
    if column.dtype == object and not all(map(pd.api.types.is_scalar, column)):
        raise WarmError(f"Column {column.name!r} holds lists or records, but --votes takes one class a cell.")
    return {cell: count for cell, count in column.value_counts().items() if count}


def _votes_in(cells: Iterable[Any], rules: RulesFile) -> dict[Any, int]:
    """The class that each cell names, or -1."""
    ids, votes = {_key(name): at for name, at in rules.class_ids.items()}, {}
    for cell in cells:
        try:
            votes[cell] = rules.class_id(cell)
        except WarmError:
            votes[cell] = ids.get(_key(cell), -1)
    return votes


def _reads_as(lf: Any, column: str, cell: Any, vote: int) -> bool:
    with suppress(WarmError):
        return bool(lf({column: cell}) == vote)
    return False


def _text(cell: Any) -> str:
    return re.sub(r"^(-?\d+)\.0+$", r"\1", " ".join(str(cell).split()))


def _key(cell: Any) -> str:
    """The form in which `Card_arrival` and `"card arrival".` are equal."""
    return re.sub(r"(?<=\w)[-_](?=\w)", " ", fold(_text(cell)).strip(WRAPPING))


def _is_gap(cell: Any) -> bool:
    return _key(cell) in UNKNOWN or is_unsure(_text(cell))


def _may_be_class(spellings: Iterable[str]) -> bool:
    return any(not _is_gap(text) and not SENTENCE.fullmatch(text) for text in spellings)


def _doubtful(cells: dict[str, int], names: dict[str, str]) -> list[str]:
    """The values that are far rarer or longer than the usual cell's, and numbers that cannot be classes."""
    if not cells:
        return []
    words = {key: len(names[key].split()) for key in cells}
    usual_cells, usual_words = (
        np.median(np.repeat([*each.values()], [*cells.values()])) for each in (cells, words)
    )
    are_ids = all(map(str.isdecimal, cells))
    return [
        key
        for key, count in cells.items()
        if count <= min(FEW_CELLS, usual_cells / TIMES_RARER)
        or words[key] >= TIMES_LONGER * usual_words
        or (not are_ids and re.fullmatch(r"-?[\d.]+", key))
    ]
