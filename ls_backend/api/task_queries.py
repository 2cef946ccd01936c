"""Queries for a project's tasks, each asking Label Studio for as little as it can."""

import json
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import Any

from ls_backend.api.client import Studio, unless_gone

PAGE_SIZE = 2_000
IDS_PER_REQUEST = 300  # they travel in the address, which proxies cap at 4 kB

# The server applies these names to the nested records too.
STAMP = "id,updated_at"
DATA = "id,updated_at,data,inner_id,meta"
CONTENT = f"{DATA},annotations,result,was_cancelled,ground_truth,completed_by"
PREDICTIONS = "id,predictions,model_version,score,created_at,result"

Condition = dict[str, Any]


def ids_within(low: int, high: int | None) -> list[Condition]:
    """Ids above `low`, up to and including `high`."""
    above = _condition("id", "greater", "Number", low)
    return [above] if high is None else [above, _condition("id", "less_or_equal", "Number", high)]


def updated_after(moment: datetime) -> Condition:
    return _condition("updated_at", "greater", "Datetime", f"{moment.astimezone(UTC):%Y-%m-%dT%H:%M:%S.%fZ}")


def unanswered() -> Condition:
    return _condition("total_annotations", "equal", "Number", 0)


def annotated_after(annotation: int) -> Condition:
    return _condition("annotations_ids", "greater", "Number", annotation)


def predicted_by(*versions: str) -> Condition:
    return _condition("predictions_model_versions", "contains", "List", list(versions))


def _condition(field: str, operator: str, kind: str, value: object) -> Condition:
    return {"filter": f"filter:tasks:{field}", "operator": operator, "type": kind, "value": value}


def _all_of(conditions: Iterable[Condition]) -> dict[str, Any]:
    return {"filters": {"conjunction": "and", "items": list(conditions)}}


class TaskQueries:
    """Lists the tasks of one project, as the SDK's records."""

    def __init__(self, studio: Studio, project: int) -> None:
        self._studio = studio
        self._project = project

    def latest(self, fields: str, count: int, *conditions: Condition) -> tuple[list[Any], int]:
        """The tasks that changed last, or whose annotations did, newest first; and the number of all."""
        return self._page({"ordering": ["tasks:-updated_at"]} | _all_of(conditions), fields, count)

    def count(self, *conditions: Condition) -> int:
        return self._page(_all_of(conditions), STAMP, 1)[1]

    def where(self, fields: str, *conditions: Condition) -> Iterator[Any]:
        """The tasks that meet `conditions`, by rising id."""
        return self._pages({}, fields, conditions)

    def with_ids(self, fields: str, ids: Iterable[int]) -> Iterator[Any]:
        """Those of the tasks that exist. The cost does not depend on the size of the project."""
        wanted = sorted(ids)
        for start in range(0, len(wanted), IDS_PER_REQUEST):
            chosen = {"all": False, "included": wanted[start : start + IDS_PER_REQUEST]}
            yield from self._pages({"selectedItems": chosen}, fields, ())

    def annotations(self, task: int) -> list[dict[str, Any]]:
        """A task's annotations without its skips, in half the time of a listing."""
        found = []
        with self._studio.calling(), unless_gone():
            found = self._studio.client.annotations.list(task)
        return [each.model_dump(include=set(CONTENT.split(","))) for each in found]

    def drafts(self) -> Iterator[dict[str, Any]]:
        for task in self.where(STAMP, _condition("draft_exists", "equal", "Boolean", True)):
            with self._studio.calling(), unless_gone():
                yield from self._studio.request("GET", f"tasks/{task.id}/drafts")

    def update(self, kind: str, record: int, **changes: Any) -> None:
        """Change one of the `tasks`, `annotations` or `drafts`, unless it is gone."""
        with self._studio.calling(), unless_gone():
            self._studio.request("PATCH", f"{kind}/{record}/", changes)

    def prediction_counts(self) -> dict[str, int]:
        """The number of stored predictions of each model version."""
        with self._studio.calling():
            counts: dict[str, int] = self._studio.request("GET", f"projects/{self._project}/model-versions/")
        return counts

    def _pages(self, query: dict[str, Any], fields: str, conditions: tuple[Condition, ...]) -> Iterator[Any]:
        # Paging by id, unlike paging by number, misses nothing when a task is deleted meanwhile.
        rest: list[Condition] = []
        while True:
            tasks, total = self._page(query | _all_of([*conditions, *rest]), fields, PAGE_SIZE)
            yield from tasks
            if not tasks or len(tasks) >= total:
                return
            rest = ids_within(tasks[-1].id, None)

    def _page(self, query: dict[str, Any], fields: str, size: int) -> tuple[list[Any], int]:
        with self._studio.calling():
            page: Any = self._studio.client.tasks.list(
                project=self._project,
                query=json.dumps(query, separators=(",", ":")),
                fields="task_only" if fields in (STAMP, DATA) else "all",
                include=fields,
                page_size=size,
                resolve_uri=False,
                # Without this, a listing can make the server ask the backend to predict every task in it.
                review=True,
            )
        return page.items or [], page.response.total
