"""The owner's page: who has answered, whether more answers help, the report and the labels. It only reads."""

import tempfile
import threading
from collections import Counter, defaultdict
from copy import copy, deepcopy
from pathlib import Path
from typing import Any

import jinja2

from ls_backend.api.client import Studio
from ls_backend.sync.labels import write_project_labels
from ls_backend.sync.loop import Loop
from ls_backend.sync.project_model import ProjectModel, name_tasks
from ls_backend.sync.task_cache import TaskCache
from warm_snorkel.report import Inspectable, report_html
from warm_snorkel.report.formatting import advice, after, audit_in_words, before, expert_accuracy, percent

MAX_LINES = MAX_CLASSES = 10
TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("ls_backend.server"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.filters.update(percent=percent, before=before, after=after, expert_accuracy=expert_accuracy)


class OwnerPage:
    """Each part is drawn from a copy of the loop's state, so that no submit waits for it."""

    def __init__(self, studio: Studio, project: int, loop: Loop) -> None:
        self._studio, self._project, self._loop = studio, project, loop
        self._title = studio.field(project, "title")
        self._report = ("", "")  # with the version of the model that it is about
        self._final: tuple[str, Any] = ("", None)  # likewise
        self._drawing, self._writing = threading.Lock(), threading.Lock()

    def page(self, nonce: str) -> str:
        address = f"{self._studio.url}/projects/{self._project}"
        template = TEMPLATES.get_template("owner.html")
        return template.render(title=self._title, address=address, nonce=nonce, status=self.status())

    def status(self) -> str:
        """The part of the page that follows each answer."""
        version, project_model, cache = self._snapshot(with_data=False)
        model = self._final_model(version, project_model)
        refines, classes = isinstance(model, Inspectable), project_model.config.visible
        disputed = () if model is None else model.disputes().index
        return TEMPLATES.get_template("status.html").render(
            version=version,
            tasks=len(project_model.pool) + len(project_model.broken),
            answered=len(project_model.answers.known),
            conflicting=len(project_model.conflicting),
            unreadable=len(project_model.unreadable),
            broken=len(project_model.broken),
            classes=classes if len(classes) <= MAX_CLASSES else [],
            rules_error=self._loop.watch.error,
            audit=audit_in_words(model.last_audit) if refines and model.last_audit else "",
            audit_goal=project_model.audit if project_model.is_auditing else 0,
            audited=len(project_model.answers.audit),
            reopened=len(cache.reopened()),
            refines=refines,
            annotators=_annotators(project_model, model, cache),
            pairs=_disagreements(model) if model is not None else [],
            disputes=name_tasks(disputed) if len(disputed) else "",
            advice=advice(model, classes) if refines and len(model.answers) else "",
            changes=_largest_changes(model) if refines else [],
        )

    def report(self) -> str:
        version, project_model, _ = self._snapshot(with_data=False)
        about = project_model.about(self._project, self._title)
        if not isinstance(project_model.model, Inspectable):
            return "<p>There is no report without tasks, or for a method that does not refine the rules.</p>"
        with self._drawing:
            if self._report[0] != version:
                # The link needs no login, so the report quotes no text.
                model = self._final_model(version, project_model)
                self._report = version, report_html(model, quotes=False, **about)
            return self._report[1]

    def labels(self) -> bytes:
        """The CSV file that `warm-studio export` would write; empty without tasks."""
        version, project_model, cache = self._snapshot(with_data=True)
        if project_model.model is None:
            return b""
        with self._writing, tempfile.TemporaryDirectory() as folder:
            out = Path(folder, "labels.csv")
            write_project_labels(project_model, self._final_model(version, project_model), cache, out)
            return out.read_bytes()

    def _final_model(self, version: str, project_model: ProjectModel) -> Any:
        final = self._final  # which another thread may replace
        if final[0] != version:
            final = self._final = version, project_model.final_model()
        return final[1]

    def _snapshot(self, *, with_data: bool) -> tuple[str, ProjectModel, TaskCache]:
        with self._loop.lock:
            project_model, cache = copy(self._loop.project_model), copy(self._loop.cache)
            project_model.model = deepcopy(project_model.model)  # which shares its state, and costs nothing
            cache.annotations, cache.marks = dict(cache.annotations), dict(cache.marks)
            if with_data:
                cache.data, cache.origins = dict(cache.data), dict(cache.origins)
            return self._loop.version, project_model, cache


def _annotators(project_model: ProjectModel, model: Any, cache: TaskCache) -> list[dict[str, Any]]:
    counts: dict[str, Counter[Any]] = defaultdict(Counter)
    for annotations in cache.annotations.values():
        for each in annotations:
            choice = "skip" if each["was_cancelled"] else project_model.config.class_in(each["result"])
            own = counts[project_model.author(each)]
            if isinstance(choice, tuple):
                own.update(map(project_model.config.classes.index, choice))
            else:
                own[choice] += 1
            if choice not in ("skip", None):
                own["answers"] += 1
    classes = range(len(project_model.config.visible))
    experts = {} if model is None else {each.annotator: each for each in model.annotators().itertuples()}
    lines: list[dict[str, Any]] = [
        {
            "name": name,
            "answers": count["answers"],
            "by_class": [count[class_id] for class_id in classes],
            "skips": count["skip"],
            "expert": experts.get(name),
        }
        for name, count in counts.items()
    ]
    return sorted(lines, key=lambda line: (-line["answers"], line["name"]))


def _disagreements(model: Any) -> list[Any]:
    return list(model.disagreements().query("disagreed > 0").head(MAX_LINES).itertuples())


def _largest_changes(model: Any) -> list[Any]:
    moved = model.changes().query("before != after")
    return sorted(moved.itertuples(), key=lambda each: -each.votes_changed)[:MAX_LINES]
