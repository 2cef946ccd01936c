"""A copy of a project's tasks and annotations, brought up to date by asking Label Studio what changed."""

import random
import time
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from tqdm import tqdm

from ls_backend.api.task_data import OPINIONS_KEY, origin
from ls_backend.api.task_queries import (
    CONTENT,
    DATA,
    STAMP,
    TaskQueries,
    annotated_after,
    ids_within,
    updated_after,
)
from warm_snorkel.files.parsing.label_studio import ASKED_KEY, DISPLAY_KEY, IMAGE_KEY
from warm_snorkel.limits import check_limit

MAX_TASKS = 1_000_000
# A change is stamped a moment before others can read it, so recent stamps are looked at again.
COMMIT_SECONDS = 3
SHORT_RANGE = 500
LATEST_TASKS = 10  # tasks; more than a round of marker moves and predictions stamps
SPOT_CHECK = 40  # tasks, and as many annotated ones
BEGINNING = datetime(2000, 1, 1, tzinfo=UTC)


class TaskCache:
    """`data` and `annotations` by task id. `revision` rises when a task comes, goes or is edited."""

    def __init__(self, queries: TaskQueries) -> None:
        self._queries = queries
        self.data: dict[int, dict[str, Any]] = {}
        self.annotations: dict[int, list[dict[str, Any]]] = {}
        self.origins: dict[int, tuple[str | None, int | None]] = {}  # the owner's file, and the row in it
        self.marks: dict[int, dict[str, Any]] = {}  # our notes in the tasks' `meta`
        self.revision = 0
        self._stamps: dict[int, datetime] = {}
        self._known_until = self._newest = BEGINNING
        self._newest_seen_at = 0.0
        self._dropped = self._edited_unstamped = False
        self._random = random.Random(0)

    def load(self) -> None:
        """Read the whole project, showing progress."""
        total, newest = self._summary()
        for task in tqdm(self._queries.where(DATA), "Loading tasks", total, unit=" tasks", smoothing=0):
            self._keep(task)
        self.read_new_annotations()
        self._known_until = self._newest = newest

    def reread(self, ids: Iterable[int]) -> bool:
        """Read these tasks again, and say whether any had changed."""
        missing = set(ids)
        changed = False
        for task in self._queries.with_ids(CONTENT, missing):
            missing.discard(task.id)
            changed |= self._keep(task)
        gone = missing & self.data.keys()
        self._drop(gone)
        return changed or bool(gone)

    def read_latest(self) -> bool:
        """Read the tasks that changed last. True if they held a new annotation, and nothing else is amiss."""
        tasks, total = self._queries.latest(CONTENT, LATEST_TASKS)
        last, reaches_back = self._last_annotation(), not all(map(self._is_stale, tasks[-1:]))
        for task in tasks:
            self._keep(task)
        return self._last_annotation() > last and reaches_back and total == len(self.data)

    def read_first_annotations(self, task: int) -> bool:
        """Read those of a task that had none, and say whether there are any. Skips go unseen."""
        if task in self.annotations or not (found := self._queries.annotations(task)):
            return False
        self.annotations[task] = found
        return True

    def read_new_annotations(self) -> None:
        """Find new annotations by id, since a task is stamped only after its training request."""
        for task in self._queries.where(CONTENT, annotated_after(self._last_annotation())):
            self._keep(task)

    def catch_up(self) -> None:
        """Find every change, whether or not an event announced it."""
        began = time.monotonic()
        total, newest = self._summary()
        if newest > self._known_until:
            self._reread_stale(self._queries.where(STAMP, updated_after(self._known_until)))
        if total != len(self.data):
            self._recount(sorted(self.data), 0, None)
        if began - self._newest_seen_at > COMMIT_SECONDS:
            self._known_until, self._newest, self._newest_seen_at = self._newest, newest, began
        if self._dropped:
            # "Remove Duplicated Tasks" moves the annotations of those it deletes, and stamps nothing.
            self.reread(list(self.annotations))
            self.read_new_annotations()
            self._dropped = False
        if self._edited_unstamped:
            # An action that edits data without a stamp, such as "Add Or Modify Data Field", edits many.
            for task in self._queries.where(DATA):
                self._keep_data(task)
            self._edited_unstamped = False

    def spot_check(self) -> None:
        """Look for the changes that leave no stamp: in new annotations, and in a random few tasks."""
        self.read_new_annotations()
        groups = (list(self.data), list(self.annotations))
        self.reread(task for ids in groups for task in self._random.sample(ids, min(len(ids), SPOT_CHECK)))

    def served_as(self, task: int) -> bool | str:
        """True for a question, "audit" for a row of an audit, and False if we never served it."""
        return self.marks.get(task, {}).get(ASKED_KEY, False)

    def mark_served(self, task: int, meta: dict[str, Any], how: bool | str) -> None:
        """Note it in the task itself, where a restart and an export will find it."""
        if self.served_as(task) != how:
            meta = meta | {ASKED_KEY: how}
            self._queries.update("tasks", task, meta=meta)
            self._keep_marks(task, meta)

    def opinions(self, task: int) -> int:
        """How many accounts have answered it."""
        return len({str(a["completed_by"]) for a in self.annotations.get(task, ()) if not a["was_cancelled"]})

    def reopened(self) -> list[int]:
        """The answered tasks that wait for one more opinion."""
        wanted = ((task, marks[OPINIONS_KEY]) for task, marks in self.marks.items() if OPINIONS_KEY in marks)
        return sorted(task for task, opinions in wanted if 0 < self.opinions(task) < opinions)

    def reopen(self, ids: Iterable[int]) -> None:
        """Have Label Studio serve these tasks once more. It never serves one to the same annotator twice."""
        for task in self._queries.with_ids("id,meta,overlap", ids):
            wanted = self.opinions(task.id) + 1
            meta = (task.meta or {}) | {OPINIONS_KEY: wanted}
            self._queries.update(
                "tasks", task.id, meta=meta, overlap=max(task.overlap, wanted), is_labeled=False
            )
            self._keep_marks(task.id, meta)

    def holds(self, task: int, data: dict[str, Any]) -> bool:
        """Whether the copy of a task has this data."""
        return self.data.get(task) == _without_display(data)

    def _summary(self) -> tuple[int, datetime]:
        tasks, total = self._queries.latest(STAMP, 1)
        check_size(total)
        return total, tasks[0].updated_at if tasks else BEGINNING

    def _last_annotation(self) -> int:
        return max((each["id"] for found in self.annotations.values() for each in found), default=0)

    def _is_stale(self, task: Any) -> bool:
        return self._stamps.get(task.id) != task.updated_at

    def _recount(self, known: list[int], low: int, high: int | None) -> None:
        """Deletions leave no stamp, so they are found by halving the ranges of ids whose counts differ."""
        if len(known) <= SHORT_RANGE:
            listed = list(self._queries.where(STAMP, *ids_within(low, high)))
            self._drop(set(known) - {task.id for task in listed})
            self._reread_stale(listed)
        elif self._queries.count(*ids_within(low, high)) != len(known):
            half = len(known) // 2
            self._recount(known[:half], low, known[half - 1])
            self._recount(known[half:], known[half - 1], high)

    def _reread_stale(self, stamped: Iterable[Any]) -> None:
        self.reread([task.id for task in stamped if self._is_stale(task)])

    def _keep(self, task: Any) -> bool:
        annotations = task.annotations or []
        changed = annotations != self.annotations.pop(task.id, [])
        if annotations:
            self.annotations[task.id] = annotations
        changed |= self._keep_data(task)
        self._stamps[task.id] = task.updated_at
        self._keep_marks(task.id, task.meta)
        return changed

    def _keep_marks(self, task: int, meta: Any) -> None:
        self.marks.pop(task, None)
        if isinstance(meta, dict) and (ours := meta.keys() & {ASKED_KEY, OPINIONS_KEY}):
            self.marks[task] = {key: meta[key] for key in ours}

    def _keep_data(self, task: Any) -> bool:
        data = _without_display(task.data)
        if data == self.data.get(task.id):
            return False
        self._edited_unstamped |= not self._is_stale(task)
        self.data[task.id], self.origins[task.id] = data, origin(task.meta, task.inner_id)
        self.revision += 1
        return True

    def _drop(self, ids: set[int]) -> None:
        for task in ids:
            del self.data[task], self.origins[task]
            self._stamps.pop(task, None)
            self.marks.pop(task, None)
            self.annotations.pop(task, None)
            self.revision += 1
            self._dropped = True


def check_size(tasks: int) -> None:
    check_limit("tasks", tasks, MAX_TASKS, "Split them among several projects.")


def _without_display(data: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in data.items() if key not in (DISPLAY_KEY, IMAGE_KEY)}
