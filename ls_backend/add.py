"""`warm-studio add`: more rows for a project. Adding a table twice adds nothing."""

import json
import logging
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from ls_backend.api.client import Studio
from ls_backend.api.labeling_config import read_config
from ls_backend.api.task_data import task_data
from ls_backend.api.task_queries import TaskQueries
from ls_backend.create import import_rows, shown_columns, without_gold
from ls_backend.sync.job_settings import JobSettings
from ls_backend.sync.task_cache import TaskCache, check_size
from warm_snorkel import WarmError
from warm_snorkel.files.gold import GOLD_NAMES
from warm_snorkel.files.settings import Settings
from warm_snorkel.files.tables import table_sheet, typed_table
from warm_snorkel.utils.names import find_column, fold, listing, matching

log = logging.getLogger(__name__)


def add_rows(studio: Studio, project: int, path: Path, settings: JobSettings) -> None:
    """Create a task for each row that the project lacks, going by the ids or else by the values."""
    settings = settings.of_project(studio, project)
    rules, options = settings.rules, settings.options
    config = read_config(studio.field(project, "label_config"), rules, options.tag)
    cache = TaskCache(TaskQueries(studio, project))
    cache.load()
    id_column = options.id or config.id_column
    reading = Settings(id=id_column, features=options.features, encoding=options.encoding, votes=rules.votes)
    table = typed_table(table_sheet(path, rules, reading), rules, reading)
    named = filter(None, [options.gold, *config.left_out])
    gold = {column for name in named for column in matching(name, table.columns)}
    if known := list(dict.fromkeys(key for data in cache.data.values() for key in data)):
        # Which columns are gold was judged when the project got its first tasks.
        table = _as_the_project(table, path, known, [options.gold or "", *gold])
        hidden = [name for name in table.columns if fold(name) in GOLD_NAMES or matching(name, gold)]
    else:
        table, _, hidden = without_gold(table, rules, sorted(gold), [id_column])
    shown = shown_columns(table, rules, hidden, config.image_column)
    rows = list(task_data(table, shown, config.display_tag))

    ids = [find_column(id_column, table.columns, "for --id")] if id_column else matching("id", table.columns)
    new = _new_rows(rows, list(cache.data.values()), list(table.columns), ids[:1], path)
    check_size(len(cache.data) + len(new))
    if new:
        import_rows(studio, project, (rows[row] for row in new), new, config.image_column, path)
    log.info("Rows added: %s. Already in the project: %s.", f"{len(new):,}", f"{len(rows) - len(new):,}")


def _as_the_project(table: pd.DataFrame, path: Path, known: list[str], gold: list[str]) -> pd.DataFrame:
    """The table with the `known` columns, in their spelling. It may have or lack the `gold` ones."""
    names = {found[0]: name for name in known if (found := matching(name, table.columns))}
    if missing := [name for name in known if name not in names.values() and not matching(name, gold)]:
        raise WarmError(
            f"{path} lacks {listing(missing)}, which the project's tasks have. Add them, even if empty."
        )
    # A column that only some tasks have would be learned from as a difference between the files.
    if extra := [name for name in table.columns if name not in names and name not in gold]:
        log.warning("Left out, since the project's tasks lack them: %s.", ", ".join(extra))
    return table[[name for name in table.columns if name in names]].rename(columns=names)


def _new_rows(
    rows: list[dict[str, Any]], tasks: list[dict[str, Any]], columns: list[str], ids: list[str], path: Path
) -> list[int]:
    if not ids:
        # Equal rows count one by one, so a table that has grown adds only what it gained.
        unmatched = Counter(_key(data, columns) for data in tasks)
        new = []
        for row, data in enumerate(rows):
            key = _key(data, columns)
            unmatched[key] -= 1
            if unmatched[key] < 0:
                new.append(row)
        return new
    by_id = {_key(data, ids): data for data in tasks}
    present = {row: by_id[key] for row, data in enumerate(rows) if (key := _key(data, ids)) in by_id}
    differ = [rows[row][ids[0]] for row in present if _key(rows[row], columns) != _key(present[row], columns)]
    if differ:
        raise WarmError(
            f"{path} gives other values than the project for the {ids[0]} {listing(differ)}. "
            "Nothing was added. Give new rows new ids, or delete those tasks first."
        )
    return [row for row in range(len(rows)) if row not in present]


def _key(data: dict[str, Any], columns: Sequence[str]) -> str:
    """Equal for equal values, though a gap makes floats of whole numbers, and may be stored as ""."""
    values = (data.get(name) for name in columns)
    return json.dumps(
        [int(v) if isinstance(v, float) and v.is_integer() else None if v == "" else v for v in values],
        sort_keys=True,
    )
