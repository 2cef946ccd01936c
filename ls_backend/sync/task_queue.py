"""The question queue: a few empty predictions, moved onto the best tasks.

With uncertainty sampling, Label Studio serves the free task whose prediction of the project's model version
has the lowest score. Only the markers have that version, so reordering costs a few writes at any size.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from label_studio_sdk.core.api_error import ApiError

from ls_backend.api.client import ONCE, Studio
from ls_backend.api.task_queries import PREDICTIONS, TaskQueries, predicted_by

MAX_MARKERS = 100


class Marker(NamedTuple):
    prediction: int
    task: int


class TaskQueue:
    """The markers of one project, by rank. A marker's score is its rank over `MAX_MARKERS`."""

    def __init__(self, studio: Studio, queries: TaskQueries, version: str) -> None:
        self._studio = studio
        self._queries = queries
        self._version = version
        self._ranks: dict[int, Marker] = {}
        self._in_doubt = True

    @property
    def tasks(self) -> set[int]:
        return {marker.task for marker in list(self._ranks.values())}

    def intact(self) -> bool:
        """False if a write failed, or someone else deleted or moved a marker."""
        if not self._in_doubt:
            found = {marker for _, marker in self._on(self._queries.with_ids(PREDICTIONS, self.tasks))}
            self._in_doubt = found != set(self._ranks.values())
        return not self._in_doubt

    def place(self, tasks: Sequence[int], *, drop_rest: bool) -> None:
        """Put the first markers on `tasks`, best first. The others stay where they are, or are deleted."""
        self._restore()
        # A write whose answer is lost may still have happened.
        self._in_doubt = True
        with self._studio.calling():
            for rank, task in enumerate(tasks):
                self._put(rank, task)
            for rank in [rank for rank in self._ranks if drop_rest and rank >= len(tasks)]:
                self._delete(self._ranks.pop(rank))
        self._in_doubt = False

    def _restore(self) -> None:
        """If in doubt, learn from Label Studio where the markers are."""
        if not self._in_doubt:
            return
        self._ranks = {}
        for rank, marker in self._on(self._queries.where(PREDICTIONS, predicted_by(self._version))):
            if rank in self._ranks:
                with self._studio.calling():
                    self._delete(marker)
            else:
                self._ranks[rank] = marker
        self._in_doubt = False

    def _on(self, tasks: Iterable[Any]) -> list[tuple[int, Marker]]:
        return [
            (round((prediction.score or 0) * MAX_MARKERS), Marker(prediction.id, task.id))
            for task in tasks
            for prediction in task.predictions or ()
            if prediction.model_version == self._version
        ]

    def _put(self, rank: int, task: int) -> None:
        predictions = self._studio.client.predictions
        if marker := self._ranks.get(rank):
            try:
                if marker.task != task:
                    predictions.update(marker.prediction, task=task)
                    self._ranks[rank] = marker._replace(task=task)
                return
            except ApiError as error:
                if error.status_code != 404:
                    raise
        made = predictions.create(
            task=task, result=[], score=rank / MAX_MARKERS, model_version=self._version, request_options=ONCE
        )
        self._ranks[rank] = Marker(made.id, task)

    def _delete(self, marker: Marker) -> None:
        try:
            self._studio.client.predictions.delete(marker.prediction)
        except ApiError as error:
            if error.status_code != 404:
                raise
