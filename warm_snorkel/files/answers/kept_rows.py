"""A copy of the answered rows, beside the answers. It vouches for typed answers, and outlives the table."""

import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pyarrow as pa

from warm_snorkel.errors import WarmError
from warm_snorkel.files.parsing.readers import read_parquet
from warm_snorkel.files.parsing.sheet import cell_text
from warm_snorkel.utils.atomic import replacing
from warm_snorkel.utils.names import matching
from warm_snorkel.utils.times import Temporal, as_time_text

ID = "__id__"


def kept_rows_path(answers: Path) -> Path:
    return answers.with_suffix(".rows.parquet")


def read_kept_rows(answers: Iterable[Path]) -> pd.DataFrame:
    """The rows kept beside these files, by id or row number. Of several copies of a row, the last counts."""
    copies = []
    for path in filter(Path.exists, map(kept_rows_path, answers)):
        kept = pd.DataFrame(read_parquet(path).columns)
        if ID not in kept:
            raise WarmError(f"{path} should hold the answered rows, but is another file. Rename it.")
        copies.append(kept.set_index(ID).rename_axis(None))
    rows = pd.concat(copies) if copies else pd.DataFrame()
    return rows[~rows.index.duplicated(keep="last")]


def write_kept_rows(answers: Path, rows: pd.DataFrame, table: Path) -> None:
    """Keep these rows and no others, for those who can read both the answers and the table."""
    path = kept_rows_path(answers)
    if not len(rows):
        path.unlink(missing_ok=True)
        return
    with replacing(path, private=True) as draft:
        rows.apply(_storable).reset_index(names=ID).to_parquet(draft, index=False)
        group = draft.stat().st_gid
        draft.chmod(stat.S_IRUSR | stat.S_IWUSR | (_readers(answers, group) & _readers(table, group)))


def in_columns_of(table: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """`rows` with those of the table's columns that they have, in its spelling and types."""
    columns = {}
    for name, current in table.items():
        if found := matching(str(name), rows.columns):
            with suppress(TypeError, ValueError):
                columns[name] = _typed_like(rows[found[0]], current)
    return pd.DataFrame(columns, rows.index)


def _readers(path: Path, group: int) -> int:
    """The permission bits with which `group`, and others, may read a file."""
    own = path.stat()
    bits = own.st_mode & (stat.S_IRGRP | stat.S_IROTH)
    for folder in (each.stat() for each in path.resolve().parents):
        if not folder.st_mode & stat.S_IXOTH:
            bits &= stat.S_IRGRP if folder.st_mode & stat.S_IXGRP and folder.st_gid == group else 0
    return bits if own.st_gid == group or bits & stat.S_IROTH else 0


def _typed_like(column: pd.Series, current: pd.Series) -> pd.Series:
    if current.dtype.kind in "iuf":
        return pd.to_numeric(column)
    if current.dtype.kind in "mM":
        return column.astype(current.dtype)
    example = next(iter(current.iloc[:1000].dropna()), None)
    if not isinstance(example, str):
        return column
    text = _as_text(column)
    return as_time_text(text) if isinstance(example, Temporal) else text.astype(current.dtype)


def _storable(column: pd.Series) -> pd.Series:
    """Parquet takes no column of mixed types."""
    try:
        pa.array(column)
    except pa.ArrowException:
        return _as_text(column)
    return column


def _as_text(column: pd.Series) -> pd.Series:
    return column.map(lambda cell: cell if isinstance(cell, str) else cell_text(cell), na_action="ignore")
