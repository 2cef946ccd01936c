"""`warm-studio export`: a project's refined labels as a file."""

import logging
from pathlib import Path

from ls_backend.api.client import Studio
from ls_backend.sync.job_settings import JobSettings
from ls_backend.sync.labels import write_project_labels
from ls_backend.sync.loop import Loop
from warm_snorkel import WarmError
from warm_snorkel.cli.terminal.summary import show_annotators
from warm_snorkel.files.settings import DEFAULTS
from warm_snorkel.report import Inspectable, write_report

log = logging.getLogger(__name__)


def export_labels(
    studio: Studio,
    project: int,
    settings: JobSettings,
    out: Path,
    report: Path | None,
    *,
    quotes: bool = True,
) -> None:
    """Write one line per task. This only reads from Label Studio, and needs no running backend."""
    settings = settings.of_project(studio, project)
    if settings.options == DEFAULTS and "method" not in settings.earlier:
        log.info("No options are recorded with the project, so the defaults are used.")
    loop = Loop(studio, project, settings)
    model, answers = loop.project_model.model, loop.project_model.answers.known
    if model is None:
        raise WarmError(f"Project {project} has no tasks.")
    if report and not isinstance(model, Inspectable):
        method = settings.options.method
        raise WarmError(f"--report needs a method that refines the rules; {method!r} does not.")
    write_project_labels(loop.project_model, loop.cache, out)
    log.info("Wrote %s. Tasks: %s. Answers: %s.", out, f"{len(loop.cache.data):,}", f"{len(answers):,}")
    show_annotators(model, "task")
    if report:
        about = loop.project_model.about(project, studio.project(project, ["title"])["title"])
        write_report(model, report, quotes=quotes, **about)
        log.info("Wrote %s.", report)
