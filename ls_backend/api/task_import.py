"""Upload tasks, in batches as large as the server and any proxy in front of it will take."""

import json
import time
from collections.abc import Iterable, Iterator
from typing import Any

from tqdm import tqdm

from ls_backend.api.client import ONCE, Studio, StudioError, TooLargeError

BATCH_BYTES = 16 * 2**20
BATCH_SECONDS = 5  # to make a batch, which is slow with images, so that the progress shows
MAX_IMPORT_SECONDS = 3_600


def import_tasks(studio: Studio, project: int, tasks: Iterable[dict[str, Any]], count: int) -> None:
    """Create `count` tasks in their order, showing progress."""
    max_tasks = count
    with studio.calling(), tqdm(desc="Creating tasks", total=count, unit=" tasks") as progress:
        for batch in _batches(tasks):
            while batch:
                part = batch[:max_tasks]
                try:
                    made = studio.client.projects.import_tasks(project, request=part, request_options=ONCE)
                except TooLargeError:
                    if len(part) == 1:
                        raise
                    max_tasks = max(1, len(part) // 4)
                else:
                    if made.import_:
                        finished_import(studio, project, made.import_)
                    del batch[: len(part)]
                    progress.update(len(part))


def finished_import(studio: Studio, project: int, job: int) -> dict[str, Any]:
    """Wait for an import that the server runs in the background, as all but the open-source edition do."""
    began = time.monotonic()
    while (waited := time.monotonic() - began) < MAX_IMPORT_SECONDS:
        state: dict[str, Any] = studio.request("GET", f"projects/{project}/imports/{job}/")
        if state["status"] == "completed":
            return state
        if state["status"] == "failed":  # its error would quote the tasks
            raise StudioError(f"Label Studio's import {job} failed. Its log has the cause.")
        time.sleep(min(0.2 + waited / 4, 10))
    raise StudioError(f"Label Studio has not finished import {job} in an hour. Are its workers running?")


def _batches(tasks: Iterable[dict[str, Any]]) -> Iterator[list[Any]]:
    batch: list[Any] = []
    size, began = 0, time.monotonic()
    for task in tasks:
        batch.append(task)
        size += len(json.dumps(task))
        if size >= BATCH_BYTES or time.monotonic() - began > BATCH_SECONDS:
            yield batch
            batch, size, began = [], 0, time.monotonic()
    if batch:
        yield batch
