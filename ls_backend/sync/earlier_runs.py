"""The predictions that earlier runs showed. They tell who holds which task, and may say too much now."""

import threading
import time
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from tqdm import tqdm

from ls_backend.api.client import Studio, unless_gone
from ls_backend.api.task_queries import PREDICTIONS, TaskQueries, predicted_by, unanswered, updated_after
from ls_backend.sync.task_cache import TaskCache
from warm_snorkel.files.parsing.label_studio import WHY_TAG

HOLD_SECONDS = 24 * 3_600  # as in Label Studio, even if the annotator has closed the tab
MAX_RECENT = 90


class Shown(NamedTuple):
    at: float
    id: int
    task: int
    version: str
    is_marked: bool  # its task has a marker


def recent_predictions(queries: TaskQueries, versions: Sequence[str], marker: str) -> list[Shown]:
    """The latest predictions of these versions on unanswered tasks, which annotators may still hold."""
    if not versions:
        return []
    oldest = time.time() - HOLD_SECONDS
    since, ours = updated_after(datetime.fromtimestamp(oldest, UTC)), predicted_by(*versions[:MAX_RECENT])
    tasks, _ = queries.latest(PREDICTIONS, MAX_RECENT, ours, unanswered(), since)
    recent = []
    for task in tasks:
        is_marked = any(each.model_version == marker for each in task.predictions or ())
        for each in task.predictions or ():
            at = each.created_at.timestamp() if each.model_version in versions else 0
            if at > oldest:
                recent.append(Shown(at, each.id, task.id, each.model_version, is_marked))
    return recent


def replace_predictions(
    studio: Studio, project: int, versions: Sequence[str], kept: Mapping[int, dict[str, Any]]
) -> None:
    """Delete the predictions of these versions, except that those in `kept` get new content.

    An open form names its prediction, and Label Studio would refuse the answer if that were gone.
    """
    before = studio.field(project, "model_version")
    with studio.calling():
        for prediction, content in kept.items():
            with unless_gone():
                studio.request("PATCH", f"predictions/{prediction}/", {"score": None} | content)
        for version in versions:
            studio.request("DELETE", f"projects/{project}/model-versions/", {"model_version": version})
    # Deleting any version clears this setting.
    studio.update(project, model_version=before or "")


def remove_saved_explanations(queries: TaskQueries, cache: TaskCache, lock: threading.RLock) -> None:
    """Label Studio copies a prediction's text into each annotation and draft. The choices stay as they are.

    Each write raises an event that waits for the cache's `lock`, so it is held only for reading.
    """

    def is_explained(record: dict[str, Any]) -> bool:
        return any(part.get("from_name") == WHY_TAG for part in record["result"] or ())

    def strip(kind: str, record: dict[str, Any]) -> None:
        rest = [part for part in record["result"] if part.get("from_name") != WHY_TAG]
        queries.update(kind, record["id"], result=rest)

    with lock:
        tasks = [task for task, own in cache.annotations.items() if any(map(is_explained, own))]
    for task in tqdm(tasks, "Removing saved explanations", unit=" tasks", delay=2):
        with lock:
            cache.reread([task])  # so that no edit is written over
            annotations = cache.annotations.get(task, [])
        for annotation in filter(is_explained, annotations):
            strip("annotations", annotation)
    for draft in filter(is_explained, queries.drafts()):
        strip("drafts", draft)
