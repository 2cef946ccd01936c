"""Check that the answers in an export of Label Studio are about the table's rows."""

from pathlib import Path

import pandas as pd

from warm_snorkel.errors import WarmError
from warm_snorkel.files.answers.lines import OWN_COLUMNS, Line
from warm_snorkel.files.parsing.label_studio import ANNOTATION_ID
from warm_snorkel.files.parsing.sheet import Sheet
from warm_snorkel.utils.names import fold, matching


def check_task_ids(path: Path, header: list[str], lines: list[Line], table: Sheet, id_column: str) -> None:
    """A task's number may pass for one of the table's ids. The task's data shows whether it is that row."""
    if ANNOTATION_ID not in header:
        return
    key, ids = id_column if matching(id_column, header) else "id", table.text(id_column).tolist()
    copies = []
    for name in table.columns:
        if name != id_column and fold(name) not in (*OWN_COLUMNS, "id") and matching(name, header):
            saved = pd.Series(table.text(name).tolist(), ids)
            given = pd.Series({line[key]: line[name] for line in lines}, name=name, dtype=object)
            copies.append((given[given.isin(saved)], saved[~saved.index.duplicated()]))
    if not copies:
        return
    # An upload respells some columns, so go by the one in which the most values are found again.
    given, saved = max(copies, key=lambda pair: pair[0].nunique())
    differs = given != saved.reindex(given.index)
    if differs.mean() > 1 / 4:
        raise WarmError(
            f"{path}: the task with {key} {differs.idxmax()!r} has the {given.name!r} of another row of "
            "the table, so its id may be Label Studio's own. Export as JSON, not JSON-MIN or CSV, and "
            "give as --id a column that the tasks' data has too. Or give the export as the table."
        )
