"""The loop for one project: learn from what Label Studio holds, then put the best tasks next."""

import logging
import secrets
import threading
import time
from dataclasses import replace
from typing import Any

from ls_backend.api.client import Studio, unless_gone
from ls_backend.api.labeling_config import LabelingConfig, is_empty, read_config
from ls_backend.api.project_setup import TITLE
from ls_backend.api.task_queries import DATA, TaskQueries
from ls_backend.api.users import Users
from ls_backend.sync.earlier_runs import (
    HOLD_SECONDS,
    recent_predictions,
    remove_saved_explanations,
    replace_predictions,
)
from ls_backend.sync.job_settings import JobSettings
from ls_backend.sync.predictions import SHOWN_VERSION, Display, check_blind, marker_results, predictions
from ls_backend.sync.project_model import ProjectModel, name_tasks
from ls_backend.sync.rules_watch import RulesWatch
from ls_backend.sync.task_cache import TaskCache
from ls_backend.sync.task_queue import MAX_FRONT, RESERVE, TaskQueue
from warm_snorkel import WarmError
from warm_snorkel.files import RulesFile
from warm_snorkel.files.answers.merging import AUDIT
from warm_snorkel.report.formatting import audit_in_words

log = logging.getLogger(__name__)

FREE_TASKS = 4  # at the front beyond those that annotators hold, for whoever arrives next
MIN_RESERVE = 110  # free tasks; the reserve is refilled in one go, so that few submits wait for it
MAX_REOPENED = 50  # at the front at once
MAX_PRESUMED = 12  # holds that we only infer; labeling from a filtered table passes over free tasks too
IDLE_SECONDS = 60
SPOT_CHECK_SECONDS = 20
# Up to this size, each annotation can afford a look at all the tasks and a whole new front.
SMALL_PROJECT = 5_000


class Loop:
    """Every method may be called from any thread, and any number of times.

    On SQLite, a write of ours can fail an annotator's request that is running at that moment. So markers
    move while the annotator's request waits for us, and otherwise only after a change or a long quiet.
    """

    def __init__(
        self,
        studio: Studio,
        project: int,
        settings: JobSettings,
        *,
        display: Display | None = None,
        title: str = TITLE,
        audit: int = 0,
    ) -> None:
        """Read the project and fit the model. This changes nothing in Label Studio."""
        self._studio, self._project, self._title = studio, project, title
        self._display = display or Display()
        self._queries = TaskQueries(studio, project)
        self.project_model = ProjectModel(settings, self._read_config(settings), Users(studio).author, audit)
        self.watch = RulesWatch(settings.rules.path)
        self.cache = TaskCache(self._queries)
        self.lock = threading.RLock()
        self.deleting = False  # annotations, so the event that says so is our own
        self._queue = TaskQueue(studio, project, title, self._explain_markers)
        self._run = secrets.token_hex(3)
        self._held: dict[int, float] = {}
        self._presumed: set[int] = set()
        self._drawn: set[int] = set()  # for the audit
        self._queued_version = ""
        self._queued_at = self._checked_at = time.monotonic()
        self._next: int | None = None
        self._prepared: dict[tuple[str, int], dict[int, Any]] = {}
        self._check_blind(self.project_model, self._display)
        self.cache.load()
        self.project_model.follow(self.cache)
        self._has_empty = bool(self._empty_annotations())

    @property
    def version(self) -> str:
        """Changes with the model. No prediction has it, so Label Studio asks anew for each task it serves."""
        return f"warm-{self._run}-r{self.project_model.refits}"

    def resume(self) -> None:
        """Take over from earlier runs: the tasks that annotators hold, and what those runs showed them."""
        with self.lock:
            versions = [name for name in self._queries.prediction_counts() if SHOWN_VERSION.fullmatch(name)]
            recent = recent_predictions(self._queries, versions, self._title)
            # A task without a marker was opened from the table, which holds nothing.
            self._held = {shown.task: shown.at for shown in recent if shown.is_marked}
            if outdated := [name for name in versions if name != self._display.version]:
                fresh = self._predictions([shown.task for shown in recent])
                kept = {shown.id: fresh[shown.task] for shown in recent if shown.version in outdated}
                replace_predictions(self._studio, self._project, outdated, kept)
            self._queue.rewrite(explained=self._explains_markers)

    def recheck(self, count: int) -> None:
        """Have `count` answered tasks wait for another annotator, those of earlier runs included."""
        with self.lock:
            waiting = self.cache.reopened()
            others = [task for task in self.project_model.worth_rechecking(self.cache) if task not in waiting]
            self.cache.reopen(others[: max(count - len(waiting), 0)])
            self._offer(FREE_TASKS)
            if waiting := self.cache.reopened():
                log.info("Next for any annotator who has not answered them: %s.", name_tasks(waiting))
            else:
                log.info("No answer is left to recheck.")

    def after_annotation(self) -> bool:
        """The least that makes the next task right, as an annotator is waiting. False if nothing was new."""
        with self.lock:
            before = self.version
            if not self._find_annotation():
                self.cache.read_new_annotations()
                self.cache.catch_up()
            self._learn()
            self._offer(FREE_TASKS if self._is_small else 1)
            return self.version != before or self._has_empty

    def prepare(self) -> None:
        """Work out the next task's prediction while Label Studio finishes the submit. Explaining is slow."""
        with self.lock:
            if (task := self._next) is not None and (self.version, task) not in self._prepared:
                self._prepared = {(self.version, task): self._predictions([task])}

    def catch_up(self, *, annotations_deleted: bool = False) -> None:
        """Take in every change, and put the queue in order."""
        with self.lock:
            if annotations_deleted:
                # A bulk deletion is announced before its tasks are stamped.
                self.cache.reread(list(self.cache.annotations))
            self.cache.catch_up()
            self._learn()
            idle = time.monotonic() - self._queued_at > IDLE_SECONDS
            if not self._queue.intact() or self.version != self._queued_version or idle:
                self._offer(FREE_TASKS)

    def spot_check(self) -> None:
        """Now and then, look for the changes that leave no stamp. The next `catch_up` acts on them."""
        with self.lock:
            if time.monotonic() - self._checked_at > SPOT_CHECK_SECONDS:
                self.cache.spot_check()
                self._checked_at = time.monotonic()

    def requeue_empty(self) -> None:
        """Delete empty annotations, since Label Studio never again serves a task that has one.

        Not for a training request, during which Label Studio is still saving the annotation.
        """
        if not self._has_empty:
            return
        with self.lock:
            tasks = set(self._empty_annotations().values())
            # One of them may have been filled in since it was read.
            self.cache.reread(tasks)
            empty = self._empty_annotations()
            self.deleting = True
            try:
                for annotation in empty:
                    with self._studio.calling(), unless_gone():
                        self._studio.client.annotations.delete(annotation)
            finally:
                self.deleting = False
            if empty:
                log.warning("Back in the queue after an empty annotation: %s.", name_tasks({*empty.values()}))
            self.cache.reread(tasks)
            self._learn()
            self._offer(FREE_TASKS)

    def reread_config(self) -> None:
        """Follow an edit of the labeling config."""
        config = self._read_config(self.project_model.settings)
        with self.lock:
            if config != self.project_model.config:
                settings = self.project_model.settings  # the rules may have been edited meanwhile
                self._rebuild(settings, self._read_config(settings), self._display)
                self._queue.rewrite(explained=self._explains_markers)

    def reread_rules(self) -> None:
        """Follow an edit of the rules file. If that fails, the earlier rules go on."""
        if self.watch.follow(self._take_rules, self._xml):
            self.resume()
            self.catch_up()

    def remove_explanations(self) -> None:
        """If blind, take our view out of what annotators have saved."""
        if self._display.blind:
            remove_saved_explanations(self._queries, self.cache, self.lock)

    def predict(self, sent: list[dict[str, Any]]) -> dict[int, Any]:
        """A prediction for each task. The data that comes with one only tells whether our copy is stale."""
        tasks = {task["id"]: task["data"] for task in sent}
        with self.lock:
            stale = [task for task, data in tasks.items() if not self.cache.holds(task, data)]
            if self.cache.reread(stale):
                self._learn()
            if len(tasks) == 1:
                (task,) = tasks
                self._note_served(task, sent[0].get("meta") or {})
                if prepared := self._prepared.get((self.version, task)):
                    return prepared
            return self._predictions(list(tasks))

    @property
    def _is_small(self) -> bool:
        return len(self.cache.data) <= SMALL_PROJECT

    @property
    def _explains_markers(self) -> bool:
        """In a large project few tasks have a marker, and no submit can spare the time."""
        is_blind = self._display.blind or self.project_model.is_auditing
        return self._is_small and not is_blind and self.project_model.config.why_target is not None

    def _unbiased(self, tasks: list[int]) -> set[int]:
        """Those on which our view would pull an annotator towards the very labels that are being tested."""
        audited = (t for t in tasks if self.project_model.is_auditing or self.cache.served_as(t) == AUDIT)
        return {*audited, *self.cache.reopened()}

    def _predictions(self, tasks: list[int]) -> dict[int, Any]:
        return predictions(self.project_model, tasks, self._display, self._unbiased(tasks))

    def _check_blind(self, project_model: ProjectModel, display: Display) -> None:
        if display.blind:
            for task in self._queries.latest(DATA, 1)[0]:
                check_blind(project_model, task.data)

    def _explain_markers(self, tasks: list[int]) -> dict[int, Any]:
        if not self._explains_markers:
            return {}
        return marker_results(self.project_model, sorted({*tasks} - self._unbiased(tasks)))

    def _is_open(self, task: int) -> bool:
        return task in self.cache.data and all(map(is_empty, self.cache.annotations.get(task, ())))

    def _is_free(self, task: int) -> bool:
        return self._is_open(task) and task not in self._held

    def _empty_annotations(self) -> dict[int, int]:
        found = self.cache.annotations
        return {each["id"]: task for task in found for each in found[task] if is_empty(each)}

    def _note_served(self, task: int, meta: dict[str, Any]) -> None:
        """Label Studio asks about a marked task only as it hands it to an annotator, who then holds it."""
        front = self._queue.front
        if task not in front and task not in self._queue.reserve:
            return
        if self._is_free(task):
            # The tasks that were passed over are held too, perhaps since a time when the backend was down.
            self._presumed &= self._held.keys()
            for passed in filter(self._is_free, front[: front.index(task)] if task in front else front):
                if len(self._presumed) < MAX_PRESUMED:
                    self._presumed.add(passed)
                    self._held[passed] = time.time()
        self._held[task] = time.time()
        # While we run, a task of the reserve comes up only if someone picked it from the table.
        if task in front and self._is_open(task):
            self.cache.mark_served(task, meta, AUDIT if task in self._drawn else True)
        if sum(map(self._is_free, set(front))) < 2:
            self._offer(FREE_TASKS)

    def _find_annotation(self) -> bool:
        """Look where a new annotation most likely is, by the cheapest request first."""
        if self._is_small:
            return self.cache.read_latest()
        if len(self._held) == 1 and self.cache.read_first_annotations(*self._held):
            return True
        return self.cache.reread({*self._queue.front, *self._held})

    def _read_config(self, settings: JobSettings) -> LabelingConfig:
        self._xml: str = self._studio.field(self._project, "label_config")
        return read_config(self._xml, settings.rules, settings.options.tag)

    def _take_rules(self, rules: RulesFile) -> None:
        flags = self.project_model.settings.flags
        settings = JobSettings(rules, flags).of_project(self._studio, self._project)
        display = replace(self._display, blind=bool(settings.options.blind))
        with self.lock:
            self._rebuild(settings, self._read_config(settings), display)

    def _rebuild(self, settings: JobSettings, config: LabelingConfig, display: Display) -> None:
        """Fit anew. If that fails, nothing has changed."""
        earlier = self.project_model
        project_model = ProjectModel(settings, config, earlier.author, earlier.audit)
        self._check_blind(project_model, display)
        # Renaming a label rewrites the annotations, and stamps none.
        self.cache.reread(list(self.cache.annotations) if config != earlier.config else ())
        project_model.follow(self.cache)
        project_model.refits += earlier.refits
        self.project_model, self._display = project_model, display

    def _learn(self) -> None:
        self._has_empty = bool(self._empty_annotations())
        was_auditing = self.project_model.is_auditing
        try:
            self.project_model.follow(self.cache)
        except WarmError as error:
            log.warning("%s Meanwhile the model keeps the tasks that it had.", error)
        if was_auditing and not self.project_model.is_auditing:
            self._drawn = set()
            log.info("%s The questions go on.", audit_in_words(self.project_model.final_model().last_audit))

    def _offer(self, free: int) -> None:
        """Mark the best tasks, down to the `free`-th that no annotator holds."""
        oldest = time.time() - HOLD_SECONDS
        self._held = {
            task: since
            for task, since in self._held.items()
            if since > oldest and task in self.cache.data and task not in self.cache.annotations
        }
        front = self.cache.reopened()[:MAX_REOPENED]
        count = min(len(self._held) + free, MAX_FRONT - len(front))
        if self.project_model.is_auditing and self.project_model.model is not None:
            ranking = [*map(int, self.project_model.model.audit_sample(count))]
            self._drawn.update(ranking)
        else:
            ranking = self.project_model.best(count)
        for task in ranking:
            # The pool holds deleted tasks only while the newest tasks cannot be fitted.
            if free and task in self.cache.data:
                front.append(task)
                if task not in self._held:
                    free -= 1
        self._queue.place(front)
        self._refill_reserve(front)
        self._next = next(filter(self._is_free, front), None)
        self._queued_version, self._queued_at = self.version, time.monotonic()

    def _refill_reserve(self, front: list[int]) -> None:
        reserve = set(filter(self._is_free, self._queue.reserve))
        if len(reserve) >= MIN_RESERVE:
            return
        marked = {*reserve, *front, *self._held}
        if all(task in marked or not self._is_open(task) for task in self.cache.data):
            return
        # Tasks that break a rule come last, but they too must be served before the queue is called complete.
        ranking = [*self.project_model.best(RESERVE + len(marked)), *sorted(self.project_model.broken)]
        # The front's tasks come first, so that none is left unmarked when the front moves on.
        wanted = [task for task in ranking if task not in reserve and self._is_free(task)]
        self._queue.refill(wanted, keep=reserve)
