"""A project's refined labels as a table that names the owner's rows."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ls_backend.api.task_data import task_frame
from ls_backend.sync.project_model import ProjectModel
from ls_backend.sync.task_cache import TaskCache
from warm_snorkel.files import write_labels
from warm_snorkel.utils.names import find_column

TASK_ID = "task_id"
MAX_CELL_LENGTH = 32_767  # Excel's


def write_project_labels(project_model: ProjectModel, model: Any, cache: TaskCache, out: Path) -> None:
    """Write one line for each task, from the `final_model`."""
    labels = _of_every_task(project_model, model)
    for place, (name, column) in enumerate(_row_names(project_model, cache).items()):
        labels.insert(place, f"data_{name}" if name in (TASK_ID, *labels) else str(name), column)
    write_labels(labels, out, classes=project_model.settings.rules.classes, id_name=TASK_ID)


def _row_names(project_model: ProjectModel, cache: TaskCache) -> dict[str, pd.Series]:
    """The owner's ids; failing those, each row's place in its file, and what annotators saw of it."""
    tasks = task_frame(cache.data)
    names: dict[str, pd.Series] = {}
    if id_column := project_model.id_column(tasks.columns):
        name = find_column(id_column, tasks.columns, "for --id")
        names[name] = tasks[name].convert_dtypes()
        if tasks[name].notna().all() and tasks[name].astype(str).is_unique:
            return names
    origins = pd.DataFrame.from_dict(cache.origins, orient="index", columns=["file", "row"])
    if origins["file"].nunique(dropna=False) > 1:
        names["file"] = origins["file"]
    names["row_number" if "row" in tasks else "row"] = origins["row"].astype("Int64")
    shown = [name for name in project_model.config.shown if name in tasks and name not in names]
    return names | {name: tasks[name] for name in shown if all(map(_fits_a_cell, tasks[name]))}


def _fits_a_cell(value: object) -> bool:
    return len(value) <= MAX_CELL_LENGTH if isinstance(value, str) else pd.api.types.is_scalar(value)


def _of_every_task(project_model: ProjectModel, model: Any) -> pd.DataFrame:
    """The model's labels, and lines for the tasks that break a rule, which keep their answers."""
    labels = model.labels()
    if not project_model.broken:
        return labels
    given: dict[Any, Any] = project_model.answers.known
    if project_model.config.has_tags:
        lines = {
            task: {f"{prefix}{tag}": int(tag in given[task]) for tag in model.tags for prefix in ("", "p_")}
            for task in project_model.broken & given.keys()
        }
        broken = (
            pd.DataFrame.from_dict(lines, "index").assign(source="answer").reindex([*project_model.broken])
        )
        every = pd.concat([labels, broken.fillna({"source": "breaks a rule"})])
        return every.astype(dict.fromkeys(model.tags, "Int64")).sort_index()
    answers = pd.Series({task: given.get(task, -1) for task in project_model.broken})
    broken = pd.DataFrame({"label": answers, "source": np.where(answers < 0, "breaks a rule", "answer")})
    for class_id in range(len(project_model.config.stored)):
        broken[f"p_{class_id}"] = (answers == class_id).astype(float).where(answers >= 0)
    return pd.concat([labels, broken]).sort_index()
