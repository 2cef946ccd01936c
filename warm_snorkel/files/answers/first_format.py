"""The fingerprints that start with `r`, which the first answers files hold."""

import zlib
from collections.abc import Iterable, Iterator
from itertools import islice, product
from typing import Any

import numpy as np
import pandas as pd

from warm_snorkel.files.parsing.sheet import Sheet, cell_text
from warm_snorkel.utils.names import fold, matching

MAX_SPELLINGS = 1024


def first_fingerprints(table: pd.DataFrame, sheet: Sheet | None, position: int) -> Iterator[str]:
    """What the row's fingerprint could have been, the likeliest first."""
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
