"""`warm-studio init`: a new project, with one task per row of a table."""

import json
import logging
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, cast

import pandas as pd
from tqdm import tqdm
from warm_snorkel.files.names import find_column

from ls_backend.api.client import ONCE, Studio, StudioError
from ls_backend.api.labeling_config import write_config
from ls_backend.api.task_data import DISPLAY_KEY, task_data
from ls_backend.sync.task_cache import MAX_TASKS
from warm_snorkel import ColumnarLFApplier, WarmError
from warm_snorkel.files import RulesFile, gold_columns
from warm_snorkel.limits import check_limit

log = logging.getLogger(__name__)

BATCH_BYTES = 16 * 2**20
TITLE_LENGTHS = range(3, 51)


def create_project(
    studio: Studio,
    table: pd.DataFrame,
    rules: RulesFile,
    *,
    title: str,
    id_column: str | None = None,
    gold: str | None = None,
) -> int:
    """Create the project and return its id. Gold labels are not uploaded; a failure leaves no project."""
    check_limit("rows", len(table), MAX_TASKS, "Split them among several projects.")
    if len(title.strip()) not in TITLE_LENGTHS:
        raise WarmError(f"A project's title has {TITLE_LENGTHS[0]} to {TITLE_LENGTHS[-1]} characters.")
    if DISPLAY_KEY in table:
        raise WarmError(f"The column name {DISPLAY_KEY!r} is reserved. Rename that column.")
    if id_column is not None:
        id_column = find_column(id_column, table.columns, "for --id")
    suspects = [name for name in gold_columns(table, rules.classes) if name != id_column]
    left_out = {name for name in suspects if not rules.mentions(name)}
    if gold is not None:
        left_out.add(find_column(gold, table.columns, "for --gold"))
    if left_out:
        log.info("Left out as gold labels: %s.", ", ".join(sorted(left_out)))
    table = table.drop(columns=list(left_out))

    classes = _classes(table, rules)
    dates = [name for name in table.columns if pd.api.types.is_datetime64_any_dtype(table[name])]
    config = write_config(classes, id_column, dates, sorted(left_out))
    rows = task_data(table, shown=[name for name in table.columns if name not in suspects])
    projects = studio.client.projects
    with studio.calling():
        project = cast(int, projects.create(title=title, label_config=config, request_options=ONCE).id)
    try:
        with studio.calling(), tqdm(desc="Creating tasks", total=len(table), unit=" tasks") as progress:
            for batch in _batches(rows):
                projects.import_tasks(project, request=batch, request_options=ONCE)
                progress.update(len(batch))
    except BaseException:
        with suppress(StudioError), studio.calling():
            projects.delete(project)
        raise
    return project


def _classes(table: pd.DataFrame, rules: RulesFile) -> list[str]:
    broken = ColumnarLFApplier(rules.lfs).faults(table.reset_index(drop=True))["row"].unique()
    # If every row breaks a rule, applying the rules raises the error that says why.
    if len(broken) == len(table):
        ColumnarLFApplier(rules.lfs).apply(table, progress_bar=False)
    sound = table.reset_index(drop=True).drop(index=broken)
    return rules.classes or [str(number) for number in range(rules.cardinality(sound))]


def _batches(rows: Iterable[dict[str, Any]]) -> Iterator[list[Any]]:
    batch: list[Any] = []
    size = 0
    for data in rows:
        batch.append({"data": data})
        size += len(json.dumps(data))
        if size >= BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
