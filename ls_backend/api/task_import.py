"""Upload tasks, in batches as large as the server and any proxy in front of it will take."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from tqdm import tqdm

from ls_backend.api.client import ONCE, Studio, TooLargeError

BATCH_BYTES = 16 * 2**20


def import_tasks(studio: Studio, project: int, tasks: Iterable[dict[str, Any]], count: int) -> None:
    """Create `count` tasks in their order, showing progress."""
    max_tasks = count
    with studio.calling(), tqdm(desc="Creating tasks", total=count, unit=" tasks") as progress:
        for batch in _batches(tasks):
            while batch:
                part = batch[:max_tasks]
                try:
                    studio.client.projects.import_tasks(project, request=part, request_options=ONCE)
                except TooLargeError:
                    if len(part) == 1:
                        raise
                    max_tasks = max(1, len(part) // 4)
                else:
                    del batch[: len(part)]
                    progress.update(len(part))


def _batches(tasks: Iterable[dict[str, Any]]) -> Iterator[list[Any]]:
    batch: list[Any] = []
    size = 0
    for task in tasks:
        batch.append(task)
        size += len(json.dumps(task))
        if size >= BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
