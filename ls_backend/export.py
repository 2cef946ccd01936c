"""`warm-studio export`: a project's refined labels as a file."""

import logging
from pathlib import Path

import numpy as np
import pandas as pd
from warm_snorkel.files.names import find_column

from ls_backend.api.client import Studio
from ls_backend.api.task_data import task_frame
from ls_backend.sync.loop import Loop
from ls_backend.sync.project_model import JobSettings, ProjectModel
from warm_snorkel import WarmError
from warm_snorkel.files import write_labels

log = logging.getLogger(__name__)

TASK_ID = "task_id"


def export_labels(
    studio: Studio, project: int, settings: JobSettings, out: Path, report: Path | None
) -> None:
    """Write one line per task. This only reads from Label Studio, and needs no running backend."""
    loop = Loop(studio, project, settings)
    project_model = loop.project_model
    if project_model.model is None:
        raise WarmError(f"Project {project} has no tasks.")
    if report and not hasattr(project_model.model, "changes"):
        raise WarmError(f"--report needs a method that refines the rules; {settings.method!r} does not.")
    labels = _of_every_task(project_model)
    if id_column := project_model.id_column(project_model.pool.columns):
        tasks = task_frame(loop.cache.data)
        name = find_column(id_column, tasks.columns, "for --id")
        labels.insert(0, f"data_{name}" if name in (TASK_ID, *labels) else name, tasks[name].convert_dtypes())
    write_labels(labels, out, classes=settings.rules.classes, id_name=TASK_ID)
    log.info(
        "Wrote %s. Tasks: %s. Answers: %s.",
        out,
        f"{len(labels):,}",
        f"{len(project_model.consensus.answers):,}",
    )
    if report:
        project_model.model.report(report, classes=settings.rules.classes)
        log.info("Wrote %s.", report)


def _of_every_task(project_model: ProjectModel) -> pd.DataFrame:
    """The model's labels, and lines for the tasks that break a rule, which keep their answers."""
    labels = project_model.model.labels()
    if not project_model.broken:
        return labels
    answers = pd.Series(
        {task: project_model.consensus.answers.get(task, -1) for task in project_model.broken}
    )
    broken = pd.DataFrame({"label": answers, "source": np.where(answers < 0, "breaks a rule", "answer")})
    for class_id in range(len(project_model.config.stored)):
        broken[f"p_{class_id}"] = (answers == class_id).astype(float).where(answers >= 0)
    return pd.concat([labels, broken]).sort_index()
