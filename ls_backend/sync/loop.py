"""The loop for one project: learn from what Label Studio holds, then put the best tasks next."""

import logging
import secrets
import threading
import time
from collections.abc import Mapping
from typing import Any

from ls_backend.api.client import Studio
from ls_backend.api.labeling_config import Form, read_form
from ls_backend.api.project_setup import TITLE
from ls_backend.api.task_queries import Listing
from ls_backend.sync.predictions import predictions
from ls_backend.sync.project_model import Learner, Recipe
from ls_backend.sync.task_cache import Mirror
from ls_backend.sync.task_queue import MAX_MARKERS, Markers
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
        self, studio: Studio, project: int, recipe: Recipe, *, blind: bool = False, title: str = TITLE
    ) -> None:
        """Read the project and fit the model. This changes nothing in Label Studio."""
        self._studio, self._project, self._recipe, self._blind = studio, project, recipe, blind
        listing = Listing(studio, project)
        self.learner = Learner(recipe, self._read_form())
        self.mirror = Mirror(listing)
        self._markers = Markers(studio, listing, title)
        self._run = secrets.token_hex(3)
        self._held: dict[int, float] = {}
        self._queued_version = ""
        self._queued_at = 0.0
        self._lock = threading.RLock()
        self._submitted = threading.Event()
        self._next: int | None = None
        self._prepared: dict[tuple[str, int], dict[int, Any]] = {}
        self.mirror.load()
        self.learner.follow(self.mirror)

    @property
    def version(self) -> str:
        """Changes with the model, so that Label Studio never shows a prediction of an earlier one."""
        return f"warm-{self._run}-r{self.learner.refits}"

    def after_annotation(self) -> bool:
        """The least that makes the next task right, as an annotator is waiting. False if nothing was new."""
        self._submitted.set()
        with self._lock:
            before = self.version
            if not self._find_annotation():
                self.mirror.read_new_annotations()
                self.mirror.catch_up()
            self._learn()
            self._offer(self._renewed)
            return self.version != before

    def prepare(self) -> None:
        """Work out the next task's prediction while Label Studio finishes the submit. Explaining is slow."""
        with self._lock:
            if (task := self._next) is not None and (self.version, task) not in self._prepared:
                self._prepared = {(self.version, task): predictions(self.learner, [task], blind=self._blind)}

    def think_ahead(self, task: int) -> None:
        """Refit for the likeliest answers while an annotator reads `task`, until someone submits."""
        self._submitted.clear()
        with self._lock:
            for answer in self.learner.likeliest(task) if task in self._held else ():
                if not self._submitted.is_set():
                    self.learner.foresee(task, answer, min(len(self._held) - 1 + self._renewed, MAX_MARKERS))

    def study(self) -> None:
        """Take in every change, without writing to Label Studio."""
        with self._lock:
            self.mirror.catch_up()
            self._learn()

    def catch_up(self, *, annotations_deleted: bool = False) -> None:
        """Take in every change, and put the queue in order."""
        with self._lock:
            if annotations_deleted:
                # A bulk deletion is announced before its tasks are stamped.
                self.mirror.reread(list(self.mirror.annotations))
            self.study()
            idle = time.monotonic() - self._queued_at > IDLE_SECONDS
            if not self._markers.intact() or self.version != self._queued_version or idle:
                self._offer(FREE_TASKS)

    def reread_form(self) -> None:
        """Follow an edit of the labeling config."""
        form = self._read_form()
        with self._lock:
            if form != self.learner.form:
                learner = Learner(self._recipe, form)
                learner.follow(self.mirror)
                learner.refits += self.learner.refits
                self.learner = learner

    def predict(self, tasks: Mapping[int, dict[str, Any]]) -> dict[int, Any]:
        """A prediction for each task. The data that comes with one only tells whether our copy is stale."""
        with self._lock:
            stale = [task for task, data in tasks.items() if not self.mirror.holds(task, data)]
            if self.mirror.reread(stale):
                self._learn()
            if len(tasks) == 1 and tasks.keys() <= self._markers.tasks:
                self._held.update(dict.fromkeys(tasks, time.monotonic()))
                # With every marked task taken, Label Studio would tell a newcomer that nothing is left.
                free = self._markers.tasks - self._held.keys() - self.mirror.annotations.keys()
                if len(free) < 2:
                    self._offer(FREE_TASKS)
            if len(tasks) == 1 and (prepared := self._prepared.get((self.version, min(tasks)))):
                return prepared
            return predictions(self.learner, list(tasks), blind=self._blind)

    @property
    def _is_small(self) -> bool:
        return len(self.mirror.data) <= SMALL_PROJECT

    @property
    def _renewed(self) -> int:
        """How many free tasks a submit puts in order."""
        return FREE_TASKS if self._is_small else 1

    def _find_annotation(self) -> bool:
        """Look where a new annotation most likely is, by the cheapest request first."""
        if self._is_small:
            return self.mirror.glance()
        if len(self._held) == 1 and self.mirror.read_first_annotations(*self._held):
            return True
        return self.mirror.reread(self._markers.tasks | self._held.keys())

    def _read_form(self) -> Form:
        config = self._studio.project(self._project, ["label_config"])["label_config"]
        return read_form(config, self._recipe.rules, self._recipe.tag)

    def _learn(self) -> None:
        try:
            self.learner.follow(self.mirror)
        except WarmError as error:
            log.warning("%s Meanwhile the model keeps the tasks that it had.", error)

    def _offer(self, free: int) -> None:
        """Mark the best tasks, down to the `free`-th that no annotator holds."""
        oldest = time.monotonic() - HOLD_SECONDS
        self._held = {
            task: since
            for task, since in self._held.items()
            if since > oldest and task in self.mirror.data and task not in self.mirror.annotations
        }
        queue: list[int] = []
        for task in self.learner.best(min(len(self._held) + free, MAX_MARKERS)):
            # The pool holds deleted tasks only while the newest tasks cannot be fitted.
            if free and task in self.mirror.data:
                queue.append(task)
                free -= task not in self._held
        # Markers further back stay as a reserve, since who took a task before a restart is unknown.
        self._markers.place(queue, drop_rest=free > 0)
        self._next = next((task for task in queue if task not in self._held), None)
        self._queued_version, self._queued_at = self.version, time.monotonic()
