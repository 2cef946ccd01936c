"""How earlier releases saw a table, which the fingerprints in their answers files depend on."""

import warnings
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice, product
from typing import Any

import numpy as np
import pandas as pd

from warm_snorkel.errors import WarmError
from warm_snorkel.files.parsing.cells import as_cells
from warm_snorkel.files.parsing.formats import format_of
from warm_snorkel.files.parsing.sheet import Sheet, cell_text, unmistakable
from warm_snorkel.files.rules_file import RulesFile
from warm_snorkel.files.settings import Settings
from warm_snorkel.files.tables import typed_table
from warm_snorkel.utils.names import fold, matching

MAX_SPELLINGS = 1024


def needed_part(sheet: Sheet, table: pd.DataFrame) -> Sheet:
    """What this module needs of `table`'s sheet. The text of numbers takes twice their memory."""
    if format_of(sheet.path) == "json":
        return sheet
    columns = zip(sheet.columns.items(), table.dtypes, strict=True)
    return replace(sheet, columns={name: cells for (name, cells), dtype in columns if dtype.kind not in "if"})


def json_read_as_csv(sheet: Sheet, rules: RulesFile, id_name: str | None) -> pd.DataFrame | None:
    """A JSON table with its plain cells typed by their spelling. None for any other table."""
    if format_of(sheet.path) != "json":
        return None
    texts = {
        name: as_cells(map(unmistakable, cells.tolist()))
        for name, cells in sheet.columns.items()
        if isinstance(cells, pd.Series) and not any(isinstance(cell, list | dict) for cell in cells)
    }
    try:
        with warnings.catch_warnings(action="ignore"):
            return typed_table(replace(sheet, columns=sheet.columns | texts), rules, Settings(id=id_name))
    except WarmError:
        return None


def first_fingerprints(table: pd.DataFrame, sheet: Sheet | None, position: int) -> Iterator[str]:
    """What the row's fingerprint that starts with `r` could have been, the likeliest first."""
    values = table.iloc[[position]].astype(object).iloc[0].to_dict()
    yield _fingerprint(values.values())
    # That format saw some cells as text that now have a type: vectors, WAHR, or #N/A among words.
    spellings = []
    for name, value in values.items():
        is_gap = pd.isna(value) is True and table[name].dtype.kind != "f"
        text = ""
        if sheet is not None and (is_gap or isinstance(value, bool | np.ndarray)):
            saved = sheet.columns[matching(str(name), sheet.columns)[0]]
            text = "".join(map(cell_text, saved[position : position + 1].tolist()))
        spellings.append([text, value] if fold(text) not in ("", "true", "false") else [value])
    yield from map(_fingerprint, islice(product(*spellings), MAX_SPELLINGS))


def _fingerprint(values: Iterable[Any]) -> str:
    kept = [value for value in values if pd.isna(value) is not True]
    cells = sorted(f"{v:.12g}" if isinstance(v, int | float) else cell_text(v) for v in kept)
    return f"r{zlib.crc32(chr(31).join(cells).encode()):08x}"
