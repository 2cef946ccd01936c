"""The loop for one project: learn from what Label Studio holds, then put the best tasks next."""

import logging
import secrets
import threading
import time
from collections.abc import Mapping
from typing import Any

from ls_backend.api.client import Studio
from ls_backend.api.labeling_config import LabelingConfig, read_config
from ls_backend.api.project_setup import TITLE
from ls_backend.api.task_queries import TaskQueries
from ls_backend.sync.predictions import predictions
from ls_backend.sync.project_model import JobSettings, ProjectModel
from ls_backend.sync.task_cache import TaskCache
from ls_backend.sync.task_queue import MAX_MARKERS, TaskQueue
from warm_snorkel import WarmError

log = logging.getLogger(__name__)

FREE_TASKS = 4  # marked beyond those that annotators hold, for whoever arrives next
HOLD_SECONDS = 1_800
IDLE_SECONDS = 60
# Up to this size, each annotation can afford a look at all the tasks and a whole new queue.
SMALL_PROJECT = 5_000


class Loop:
    """Every method may be called from any thread, and any number of times.

    On SQLite, a write of ours can fail an annotator's request that is running at that moment. So markers
    move while the annotator's request waits for us, and otherwise only after a change or a long quiet.
    """

    def __init__(
        self, studio: Studio, project: int, settings: JobSettings, *, blind: bool = False, title: str = TITLE
    ) -> None:
        """Read the project and fit the model. This changes nothing in Label Studio."""
        self._studio, self._project, self._settings, self._blind = studio, project, settings, blind
        queries = TaskQueries(studio, project)
        self.project_model = ProjectModel(settings, self._read_config())
        self.cache = TaskCache(queries)
        self._queue = TaskQueue(studio, queries, title)
        self._run = secrets.token_hex(3)
        self._held: dict[int, float] = {}
        self._queued_version = ""
        self._queued_at = 0.0
        self._lock = threading.RLock()
        self._next: int | None = None
        self._prepared: dict[tuple[str, int], dict[int, Any]] = {}
        self.cache.load()
        self.project_model.follow(self.cache)

    @property
    def version(self) -> str:
        """Changes with the model, so that Label Studio never shows a prediction of an earlier one."""
        return f"warm-{self._run}-r{self.project_model.refits}"

    def after_annotation(self) -> bool:
        """The least that makes the next task right, as an annotator is waiting. False if nothing was new."""
        with self._lock:
            before = self.version
            if not self._find_annotation():
                self.cache.read_new_annotations()
                self.cache.catch_up()
            self._learn()
            self._offer(self._renewed)
            return self.version != before

    def prepare(self) -> None:
        """Work out the next task's prediction while Label Studio finishes the submit. Explaining is slow."""
        with self._lock:
            if (task := self._next) is not None and (self.version, task) not in self._prepared:
                self._prepared = {
                    (self.version, task): predictions(self.project_model, [task], blind=self._blind)
                }

    def study(self) -> None:
        """Take in every change, without writing to Label Studio."""
        with self._lock:
            self.cache.catch_up()
            self._learn()

    def catch_up(self, *, annotations_deleted: bool = False) -> None:
        """Take in every change, and put the queue in order."""
        with self._lock:
            if annotations_deleted:
                # A bulk deletion is announced before its tasks are stamped.
                self.cache.reread(list(self.cache.annotations))
            self.study()
            idle = time.monotonic() - self._queued_at > IDLE_SECONDS
            if not self._queue.intact() or self.version != self._queued_version or idle:
                self._offer(FREE_TASKS)

    def reread_config(self) -> None:
        """Follow an edit of the labeling config."""
        config = self._read_config()
        with self._lock:
            if config != self.project_model.config:
                project_model = ProjectModel(self._settings, config)
                project_model.follow(self.cache)
                project_model.refits += self.project_model.refits
                self.project_model = project_model

    def predict(self, tasks: Mapping[int, dict[str, Any]]) -> dict[int, Any]:
        """A prediction for each task. The data that comes with one only tells whether our copy is stale."""
        with self._lock:
            stale = [task for task, data in tasks.items() if not self.cache.holds(task, data)]
            if self.cache.reread(stale):
                self._learn()
            if len(tasks) == 1 and tasks.keys() <= self._queue.tasks:
                self._held.update(dict.fromkeys(tasks, time.monotonic()))
                # With every marked task taken, Label Studio would tell a newcomer that nothing is left.
                free = self._queue.tasks - self._held.keys() - self.cache.annotations.keys()
                if len(free) < 2:
                    self._offer(FREE_TASKS)
            if len(tasks) == 1 and (prepared := self._prepared.get((self.version, min(tasks)))):
                return prepared
            return predictions(self.project_model, list(tasks), blind=self._blind)

    @property
    def _is_small(self) -> bool:
        return len(self.cache.data) <= SMALL_PROJECT

    @property
    def _renewed(self) -> int:
        """How many free tasks a submit puts in order."""
        return FREE_TASKS if self._is_small else 1

    def _find_annotation(self) -> bool:
        """Look where a new annotation most likely is, by the cheapest request first."""
        if self._is_small:
            return self.cache.read_latest()
        if len(self._held) == 1 and self.cache.read_first_annotations(*self._held):
            return True
        return self.cache.reread(self._queue.tasks | self._held.keys())

    def _read_config(self) -> LabelingConfig:
        xml = self._studio.project(self._project, ["label_config"])["label_config"]
        return read_config(xml, self._settings.rules, self._settings.tag)

    def _learn(self) -> None:
        try:
            self.project_model.follow(self.cache)
        except WarmError as error:
            log.warning("%s Meanwhile the model keeps the tasks that it had.", error)

    def _offer(self, free: int) -> None:
        """Mark the best tasks, down to the `free`-th that no annotator holds."""
        oldest = time.monotonic() - HOLD_SECONDS
        self._held = {
            task: since
            for task, since in self._held.items()
            if since > oldest and task in self.cache.data and task not in self.cache.annotations
        }
        queue: list[int] = []
        for task in self.project_model.best(min(len(self._held) + free, MAX_MARKERS)):
            # The pool holds deleted tasks only while the newest tasks cannot be fitted.
            if free and task in self.cache.data:
                queue.append(task)
                free -= task not in self._held
        # Markers further back stay as a reserve, since who took a task before a restart is unknown.
        self._queue.place(queue, drop_rest=free > 0)
        self._next = next((task for task in queue if task not in self._held), None)
        self._queued_version, self._queued_at = self.version, time.monotonic()
