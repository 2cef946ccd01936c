"""`warm-studio export`: a project's refined labels as a file."""

import logging
from pathlib import Path

from ls_backend.api.client import Studio
from ls_backend.sync.job_settings import JobSettings
from ls_backend.sync.labels import write_project_labels
from ls_backend.sync.loop import Loop
from warm_snorkel import WarmError
from warm_snorkel.cli.terminal.summary import show_annotators, show_audit
from warm_snorkel.files.settings import DEFAULTS
from warm_snorkel.report import write_report

log = logging.getLogger(__name__)


def export_labels(
    studio: Studio, project: int, settings: JobSettings, out: Path, report: Path | None, quotes: bool = True
) -> None:
    """Write one line per task. This only reads from Label Studio, and needs no running backend."""
    settings = settings.of_project(studio, project)
    if settings.options == DEFAULTS and "method" not in settings.earlier:
        log.info("No options are recorded with the project, so the defaults are used.")
    loop = Loop(studio, project, settings)
    project_model = loop.project_model
    if project_model.model is None:
        raise WarmError(f"Project {project} has no tasks.")
    if report:
        settings.options.require_refining("--report")
    model, answers = project_model.final_model(), project_model.answers.known
    write_project_labels(project_model, model, loop.cache, out)
    log.info("Wrote %s. Tasks: %s. Answers: %s.", out, f"{len(loop.cache.data):,}", f"{len(answers):,}")
    if audit := getattr(model, "last_audit", None):
        show_audit(audit, project_model.config.visible)
    show_annotators(model, "task")
    if report:
        about = project_model.about(project, studio.field(project, "title"))
        write_report(model, report, quotes=quotes, **about)
        log.info("Wrote %s.", report)
