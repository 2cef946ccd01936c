"""`warm-studio export`: a project's refined labels as a file."""

import logging
from pathlib import Path

from ls_backend.api.client import Studio
from ls_backend.api.project_record import recorded_options
from ls_backend.sync.job_settings import JobSettings
from ls_backend.sync.labels import write_project_labels
from ls_backend.sync.loop import Loop
from warm_snorkel import WarmError

log = logging.getLogger(__name__)


def export_labels(
    studio: Studio, project: int, settings: JobSettings, out: Path, report: Path | None
) -> None:
    """Write one line per task. This only reads from Label Studio, and needs no running backend."""
    recorded = recorded_options(studio, project)
    if not recorded and not settings.options():
        log.info("No options are recorded with the project, so the defaults are used.")
    settings = settings.over(recorded)
    loop = Loop(studio, project, settings)
    model, answers = loop.project_model.model, loop.project_model.consensus.answers
    if model is None:
        raise WarmError(f"Project {project} has no tasks.")
    if report and not hasattr(model, "changes"):
        raise WarmError(f"--report needs a method that refines the rules; {settings.method!r} does not.")
    write_project_labels(loop.project_model, loop.cache, out)
    log.info("Wrote %s. Tasks: %s. Answers: %s.", out, f"{len(loop.cache.data):,}", f"{len(answers):,}")
    if report:
        model.report(report, classes=settings.rules.classes)
        log.info("Wrote %s.", report)
