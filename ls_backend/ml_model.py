"""The loop as a model class for the `label-studio-ml` server, in its 1.0.9 and 2.x forms."""

import os
import threading
from functools import cache
from pathlib import Path
from typing import Any

from filelock import FileLock
from label_studio_ml.model import LabelStudioMLBase

from ls_backend.api.client import Studio
from ls_backend.api.project_setup import SETTINGS, apply_settings
from ls_backend.sync.loop import Loop
from ls_backend.sync.project_model import JobSettings
from warm_snorkel import WarmError
from warm_snorkel.files import load_rules

_opening = threading.Lock()


class WarmModel(LabelStudioMLBase):
    """Serves predictions, and refines the rules and reorders the tasks on each webhook.

    The server builds this object again and again, in several processes, so the settings come from the
    environment: `LABEL_STUDIO_URL`, `LABEL_STUDIO_API_KEY`, `WARM_PROJECT`, `WARM_RULES` and, optionally,
    `WARM_FEATURES`, `WARM_METHOD`, `WARM_TAG` and `WARM_BLIND=1`.
    """

    TRAIN_EVENTS = (
        "START_TRAINING",
        "PROJECT_UPDATED",
        "ANNOTATION_CREATED",
        "ANNOTATIONS_CREATED",
        "ANNOTATION_UPDATED",
        "ANNOTATIONS_DELETED",
        "TASKS_CREATED",
        "TASKS_DELETED",
    )

    def predict(
        self, tasks: list[dict[str, Any]], context: Any = None, **kwargs: Any
    ) -> list[dict[str, Any]]:
        with _opening:
            _, _, _, loop = _opened()
        loop.study()
        made = loop.predict({task["id"]: task["data"] for task in tasks})
        return [made[task["id"]] for task in tasks]

    def fit(self, *args: Any, **kwargs: Any) -> dict[str, int]:
        """`fit(tasks, workdir)` in 1.0.9, `fit(event, data)` in 2.x. Either way, Label Studio is asked."""
        with _opening:
            studio, project, title, loop = _opened()
        # 1.0.9 fits in a process per event, and an earlier one must not overwrite a later one's order.
        with FileLock(Path(os.environ.get("MODEL_DIR", "."), f".warm-{project}.lock")):
            loop.catch_up()
            wanted = {"sampling": SETTINGS["sampling"], "model_version": title}
            apply_settings(studio, project, wanted, studio.project(project, list(wanted)))
        if hasattr(self, "set"):
            self.set("model_version", loop.version)
        return {"answers": len(loop.project_model.consensus.answers)}


@cache
def _opened() -> tuple[Studio, int, str, Loop]:
    setting = os.environ.get
    if not setting("WARM_PROJECT", "").isdecimal() or not setting("WARM_RULES"):
        raise WarmError("Set WARM_PROJECT to the project's id, and WARM_RULES to the rules file.")
    studio, project = Studio.from_environment(), int(os.environ["WARM_PROJECT"])
    with studio.calling():
        backends = sorted(studio.client.ml.list(project=project), key=lambda backend: backend.id)
    if not backends or not (title := backends[0].title):
        raise WarmError(f"Connect this server to project {project}, with a name, under Settings > Model.")
    settings = JobSettings(
        load_rules(os.environ["WARM_RULES"]),
        features=setting("WARM_FEATURES") or None,
        method=setting("WARM_METHOD") or "bayes",
        tag=setting("WARM_TAG") or None,
    )
    return (
        studio,
        project,
        title,
        Loop(studio, project, settings, blind=setting("WARM_BLIND") == "1", title=title),
    )
