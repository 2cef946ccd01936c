"""Put a table's images where an annotator's browser can load them: among the project's uploads."""

import io
import json
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import httpx

from ls_backend.api.client import ONCE, Studio, TooLargeError
from ls_backend.api.task_import import finished_import
from warm_snorkel.files.parsing.label_studio import IMAGE_KEY
from warm_snorkel.utils.images import image_path, shown_picture

BATCH = 50  # Label Studio takes 100 files in a request
ADDRESS = re.compile(r"[a-z][a-z0-9+.-]+://|data:|/data/(upload|local-files)/")

Upload = tuple[str, bytes]  # a file's name and content


def with_images(
    studio: Studio, project: int, rows: Iterator[dict[str, Any]], column: str | None, folder: Path
) -> Iterator[dict[str, Any]]:
    """The tasks' data, with the address of the image in `column`. Paths, from `folder`, are uploaded."""
    if column is None:
        yield from rows
        return
    while batch := list(islice(rows, BATCH)):
        cells = [str(data[column] or "").strip() for data in batch]
        paths = list(dict.fromkeys(cell for cell in cells if cell and not ADDRESS.match(cell)))
        files = [_upload(image_path(path, folder)) for path in paths]
        uploaded = dict(zip(paths, _send(studio, project, files) if files else (), strict=True))
        for data, cell in zip(batch, cells, strict=True):
            yield data | {IMAGE_KEY: uploaded.get(cell, cell)}


def _upload(path: Path) -> Upload:
    """Under a name that tells nothing, since cat_17.png would give the answer away."""
    kind = "jpeg" if path.suffix.lower() in (".jpg", ".jpeg") else "png"
    content = io.BytesIO()
    shown_picture(path).save(content, kind, quality=92, exif=b"")
    return f"image.{kind}", content.getvalue()


def _send(studio: Studio, project: int, files: list[Upload]) -> Iterable[str]:
    try:
        made = studio.request(
            "POST",
            f"projects/{project}/import",
            params={"commit_to_project": "false"},
            files={f"file{at}": file for at, file in enumerate(files)},
            request_options=ONCE,
        )
    except TooLargeError:
        if len(files) == 1:
            raise
        half = len(files) // 2
        return [*_send(studio, project, files[:half]), *_send(studio, project, files[half:])]
    ids = (finished_import(studio, project, made["import"]) if "import" in made else made)["file_upload_ids"]
    stored = studio.request("GET", f"projects/{project}/file-uploads", params={"ids": json.dumps(ids)})
    names = {each["id"]: each["file"] for each in stored}
    return [f"{httpx.URL(studio.url).path.rstrip('/')}/data/{names[each]}" for each in ids]
