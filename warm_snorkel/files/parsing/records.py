"""Read JSON, whose strings, numbers and lists are taken as they are."""

import io
import json
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from warm_snorkel.errors import WarmError
from warm_snorkel.files.parsing.cells import MISSING, Cells, as_cells
from warm_snorkel.files.parsing.sheet import Sheet, check_rows, column_names, unmistakable
from warm_snorkel.files.parsing.sniffing import NUMBER

Records = list[tuple[int, dict[str, Any]]]  # each with the number of its row


def read_records(path: Path, text: str) -> Records:
    """The objects of a JSON list, or of JSON Lines."""
    is_list = text.lstrip().startswith("[")
    records: Records = []
    for number, line in enumerate([text] if is_list else io.StringIO(text, newline=""), 1):
        try:
            if line.strip():
                value = json.loads(line.rstrip())
                records += enumerate(value, 1) if is_list else [(number, value)]
        except json.JSONDecodeError as error:
            raise WarmError(f"{path}, line {number + error.lineno - 1} is not JSON: {error.msg}.") from None
    check_rows(len(records))
    for number, record in records:
        if not isinstance(record, dict):
            raise WarmError(f'{path}, row {number} is not an object such as {{"age": 63}}.')
    return records


def sheet_of_records(path: Path, records: Records) -> Sheet:
    keys = list(dict.fromkeys(chain.from_iterable(record for _, record in records)))
    columns = {
        name: _column([record.get(key) for _, record in records])
        for key, name in zip(keys, column_names(path, keys), strict=True)
    }
    return Sheet(path, columns, np.array([number for number, _ in records]))


def _column(values: list[Any]) -> Cells | pd.Series:
    kinds = set(map(type, values)) - {type(None)}
    if kinds & {list, dict}:
        return pd.Series(values)
    # Numbers among which some are quoted, or stand for a gap, have no one type. They are read as in CSV.
    texts = (value.strip().lower() for value in values if type(value) is str)
    if str in kinds and len(kinds) > 1 and all(text in MISSING or NUMBER.fullmatch(text) for text in texts):
        return as_cells(map(unmistakable, values))
    is_long = kinds == {int} and None in values and max(map(abs, filter(None, values)), default=0) > 2**53
    return pd.Series(
        [np.nan if value is None else value for value in values], dtype=object if is_long else None
    )
