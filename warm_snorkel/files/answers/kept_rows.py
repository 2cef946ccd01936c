"""A copy of the answered rows, beside the answers, which still teach once the rows leave the table."""

from collections.abc import Collection, Hashable, Sequence
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pyarrow as pa

from warm_snorkel.errors import WarmError
from warm_snorkel.files.answers.lines import lock_beside
from warm_snorkel.files.outputs import write_table
from warm_snorkel.files.parsing.readers import read_parquet
from warm_snorkel.files.parsing.sheet import cell_text, warn
from warm_snorkel.files.rules_file import RulesFile
from warm_snorkel.utils.names import listing, matching
from warm_snorkel.utils.times import Temporal, as_time_text

ID = "__id__"


def kept_rows_path(answers: Path) -> Path:
    return answers.with_suffix(".rows.parquet")


def read_kept_rows(answers: Path) -> pd.DataFrame:
    """Indexed by id. It is empty if no row was kept."""
    path = kept_rows_path(answers)
    kept = pd.DataFrame(read_parquet(path).columns if path.exists() else {ID: []})
    if ID not in kept:
        raise WarmError(
            f"{path} should hold the rows that {answers} is about, but is another file. Rename it."
        )
    return kept.set_index(ID).rename_axis(None)


def keep_rows(answers: Path, table: pd.DataFrame, rows: Collection[Hashable]) -> bool:
    """Save these rows, from `table` or else as they were kept before. True if this makes the file."""
    path = kept_rows_path(answers)
    is_new = not path.exists()
    if not rows:
        return False
    with lock_beside(answers):
        earlier = read_kept_rows(answers)
        present = table.loc[[row for row in rows if row in table.index]]
        parts = [present, earlier.drop(index=present.index, errors="ignore")]
        kept = pd.concat([part for part in parts if len(part)] or parts[:1])
        write_table(kept.apply(_storable).reset_index(names=ID), path)
    return is_new


def departed_rows(kept: Sequence[pd.DataFrame], table: pd.DataFrame, rules: RulesFile) -> pd.DataFrame:
    """The `kept` rows, in `table`'s columns and types; none if they lack a column that the rules name."""
    rows = pd.concat(kept)
    rows = rows[~rows.index.duplicated(keep="last")]
    columns = {}
    for name, current in table.items():
        for found in matching(str(name), rows.columns)[:1]:
            with suppress(TypeError, ValueError):
                columns[name] = _typed_like(rows[found], current)
    if lacking := [name for name in table.columns if name not in columns and rules.mentions(name)]:
        warn(f"The rules read {listing(lacking)}, which the rows that have left the table lack.")
        return table.iloc[:0]
    return pd.DataFrame(columns, rows.index)


def _typed_like(column: pd.Series, current: pd.Series) -> pd.Series:
    if current.dtype.kind in "iuf":
        return pd.to_numeric(column)
    if current.dtype.kind in "mM":
        return column.astype(current.dtype)
    example = next(iter(current.iloc[:1000].dropna()), None)
    if not isinstance(example, str):
        return column
    text = column.map(cell_text, na_action="ignore")
    return as_time_text(text) if isinstance(example, Temporal) else text.astype(current.dtype)


def _storable(column: pd.Series) -> pd.Series:
    """Parquet takes no column of mixed types."""
    try:
        pa.array(column)
    except pa.ArrowException:
        return column.map(cell_text, na_action="ignore")
    return column
