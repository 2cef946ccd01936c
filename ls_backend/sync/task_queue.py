"""The question queue: predictions with no class, called markers, that are moved onto the best tasks.

With uncertainty sampling, Label Studio serves the free task whose prediction of the project's model version
has the lowest score. Only the markers have that version, so reordering costs a few writes at any size.

If every marked task is held by someone, Label Studio says that no task is left. So behind the front markers,
which move after each answer, stands a deep reserve that annotators work through while the backend is down.
"""

from collections.abc import Callable, Container, Iterable, Sequence
from typing import Any, NamedTuple

from ls_backend.api.client import ONCE, Studio, unless_gone
from ls_backend.api.task_queries import PREDICTIONS, TaskQueries, predicted_by

MAX_FRONT = 100
RESERVE = 150
STEP = 1e-9  # between the scores of two ranks: so small that no score reads as a confidence

Result = list[dict[str, Any]]


class Marker(NamedTuple):
    prediction: int
    task: int
    is_explained: bool


class TaskQueue:
    """The markers of one project, by rank. Those below `MAX_FRONT` are the front, the rest the reserve."""

    def __init__(
        self, studio: Studio, project: int, version: str, explain: Callable[[list[int]], dict[int, Result]]
    ) -> None:
        """`explain` gives the results of the markers that are put on some tasks, or of none."""
        self._explain = explain
        self._studio, self._project, self._version = studio, project, version
        self._queries = TaskQueries(studio, project)
        self._ranks: dict[int, Marker] = {}
        self._in_doubt = True

    @property
    def front(self) -> list[int]:
        """The tasks under the front markers, best first."""
        return [marker.task for rank, marker in sorted(self._ranks.items()) if rank < MAX_FRONT]

    @property
    def reserve(self) -> set[int]:
        return {marker.task for rank, marker in self._ranks.items() if rank >= MAX_FRONT}

    def intact(self) -> bool:
        """False if a write failed, or someone else deleted a marker or moved one of the front."""
        if not self._in_doubt:
            found = {marker for _, marker in self._on(self._queries.with_ids(PREDICTIONS, set(self.front)))}
            front = {marker for rank, marker in self._ranks.items() if rank < MAX_FRONT}
            count = self._queries.prediction_counts().get(self._version, 0)
            self._in_doubt = not front <= found or count != len(self._ranks)
        return not self._in_doubt

    def place(self, tasks: Sequence[int]) -> None:
        """Put the first markers on `tasks`, best first. The others stay where they are."""
        self._write(dict(enumerate(tasks)))

    def rewrite(self, *, explained: bool) -> None:
        """Give every marker an explanation, or take it from every one."""
        self._restore()
        wrong = {rank: each.task for rank, each in self._ranks.items() if each.is_explained != explained}
        self._write(wrong, again=True)

    def refill(self, tasks: Sequence[int], keep: Container[int]) -> None:
        """Put on `tasks` the markers of the reserve that are missing, or are on none of `keep`."""
        self._restore()
        ranks = range(MAX_FRONT, MAX_FRONT + RESERVE)
        spare = [rank for rank in ranks if rank not in self._ranks or self._ranks[rank].task not in keep]
        placed = dict(zip(spare, tasks, strict=False))
        if self.reserve or not placed:
            self._write(placed)
            return
        # An import takes one request, but may recount the whole project, so it serves only the first time.
        self._in_doubt = True
        results = self._explain(list(placed.values()))
        markers: list[Any] = [
            self._marker(rank, task, results.get(task, [])) for rank, task in placed.items()
        ]
        with self._studio.calling():
            self._studio.client.projects.import_predictions(
                self._project, request=markers, request_options=ONCE
            )
        self._restore()

    def _write(self, placed: dict[int, int], *, again: bool = False) -> None:
        self._restore()
        now = {rank: marker.task for rank, marker in self._ranks.items()}
        placed = {rank: task for rank, task in placed.items() if again or now.get(rank) != task}
        results = self._explain(list(dict.fromkeys(placed.values()))) if placed else {}
        # A write whose answer is lost may still have happened.
        self._in_doubt = True
        with self._studio.calling():
            for rank, task in placed.items():
                self._put(rank, task, results.get(task, []))
        self._in_doubt = False

    def _restore(self) -> None:
        """If in doubt, learn from Label Studio where the markers are."""
        if not self._in_doubt:
            return
        self._ranks = {}
        for rank, marker in self._on(self._queries.where(PREDICTIONS, predicted_by(self._version))):
            # Earlier releases had other scores.
            if not 0 <= rank < MAX_FRONT + RESERVE or self._ranks.setdefault(rank, marker) != marker:
                with self._studio.calling(), unless_gone():
                    self._studio.client.predictions.delete(marker.prediction)
        self._in_doubt = False

    def _on(self, tasks: Iterable[Any]) -> list[tuple[int, Marker]]:
        return [
            (round((each.score or 0) / STEP) - 1, Marker(each.id, task.id, bool(each.result)))
            for task in tasks
            for each in task.predictions or ()
            if each.model_version == self._version
        ]

    def _marker(self, rank: int, task: int, result: Result) -> dict[str, Any]:
        return {"task": task, "result": result, "score": (rank + 1) * STEP, "model_version": self._version}

    def _put(self, rank: int, task: int, result: Result) -> None:
        predictions = self._studio.client.predictions
        if marker := self._ranks.get(rank):
            with unless_gone():
                predictions.update(marker.prediction, task=task, result=result)
                self._ranks[rank] = Marker(marker.prediction, task, bool(result))
                return
        made = predictions.create(**self._marker(rank, task, result), request_options=ONCE)
        self._ranks[rank] = Marker(made.id, task, bool(result))
