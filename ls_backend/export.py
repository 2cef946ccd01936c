"""`warm-studio export`: a project's refined labels as a file."""

import logging
from pathlib import Path

import numpy as np
import pandas as pd

from ls_backend.api.client import Studio
from ls_backend.api.task_data import task_frame
from ls_backend.sync.loop import Loop
from ls_backend.sync.project_model import Learner, Recipe
from warm_snorkel import WarmError
from warm_snorkel.files import write_labels
from warm_snorkel.files.names import find_column

log = logging.getLogger(__name__)

TASK_ID = "task_id"


def export_labels(studio: Studio, project: int, recipe: Recipe, out: Path, report: Path | None) -> None:
    """Write one line per task. This only reads from Label Studio, and needs no running backend."""
    loop = Loop(studio, project, recipe)
    learner = loop.learner
    if learner.model is None:
        raise WarmError(f"Project {project} has no tasks.")
    if report and not hasattr(learner.model, "changes"):
        raise WarmError(f"--report needs a method that refines the rules; {recipe.method!r} does not.")
    labels = _of_every_task(learner)
    if id_column := learner.id_column(learner.pool.columns):
        tasks = task_frame(loop.mirror.data)
        name = find_column(id_column, tasks.columns, "for --id")
        labels.insert(0, f"data_{name}" if name in (TASK_ID, *labels) else name, tasks[name].convert_dtypes())
    write_labels(labels, out, classes=recipe.rules.classes, id_name=TASK_ID)
    log.info(
        "Wrote %s. Tasks: %s. Answers: %s.", out, f"{len(labels):,}", f"{len(learner.verdicts.answers):,}"
    )
    if report:
        learner.model.report(report, classes=recipe.rules.classes)
        log.info("Wrote %s.", report)


def _of_every_task(learner: Learner) -> pd.DataFrame:
    """The model's labels, and lines for the tasks that break a rule, which keep their answers."""
    labels = learner.model.labels()
    if not learner.broken:
        return labels
    answers = pd.Series({task: learner.verdicts.answers.get(task, -1) for task in learner.broken})
    broken = pd.DataFrame({"label": answers, "source": np.where(answers < 0, "breaks a rule", "answer")})
    for class_id in range(len(learner.form.stored)):
        broken[f"p_{class_id}"] = (answers == class_id).astype(float).where(answers >= 0)
    return pd.concat([labels, broken]).sort_index()
