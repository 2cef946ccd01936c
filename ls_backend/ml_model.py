"""The loop as a model class for the `label-studio-ml` server, in its 1.0.9 and 2.x forms."""

import os
import secrets
import threading
from contextlib import suppress
from functools import cache
from ipaddress import ip_address
from pathlib import Path
from typing import Any

from filelock import FileLock
from label_studio_ml.model import LabelStudioMLBase

from ls_backend.api.client import Studio
from ls_backend.api.project_record import write_record
from ls_backend.api.project_setup import SETTINGS, apply_settings, authorize_webhooks, basic_login
from ls_backend.sync.job_settings import JobSettings
from ls_backend.sync.loop import Loop
from ls_backend.sync.predictions import Display
from warm_snorkel import WarmError
from warm_snorkel.files import load_rules
from warm_snorkel.files.settings import RECORDED, Settings

_opening = threading.Lock()


class WarmModel(LabelStudioMLBase):
    """Serves predictions, and on every call refines the rules and reorders the tasks.

    The server builds this object again and again, in several processes, so the settings come from the
    environment: `LABEL_STUDIO_URL`, `LABEL_STUDIO_API_KEY`, `WARM_PROJECT`, `WARM_RULES` and, optionally,
    `BASIC_AUTH_USER`, `BASIC_AUTH_PASS`, and `WARM_FEATURES` and its like for the options of `serve`.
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
        made = self._reconcile().predict(tasks)
        return [made[task["id"]] for task in tasks]

    def fit(self, *args: Any, **kwargs: Any) -> dict[str, int]:
        """`fit(tasks, workdir)` in 1.0.9, `fit(event, data)` in 2.x. Either way, Label Studio is asked."""
        event = kwargs.get("event", args[0] if args else None)
        loop = self._reconcile(is_saving=event == "START_TRAINING")
        return {"answers": len(loop.project_model.answers.known)}

    def _reconcile(self, *, is_saving: bool = False) -> Loop:
        """Take in every change. 2.x passes on no event for deletions, new tasks or an edited config."""
        with _opening:
            studio, project, title, loop = _opened()
        # 1.0.9 fits in a process per event, and an earlier one must not overwrite a later one's order.
        with _project_lock(project):
            loop.reread_rules()
            loop.reread_config()
            loop.spot_check()
            loop.catch_up()
            if not is_saving:
                loop.requeue_empty()
            wanted = {"sampling": SETTINGS["sampling"], "model_version": title}
            apply_settings(studio, project, wanted, studio.project(project, list(wanted)))
        if hasattr(self, "set"):
            self.set("model_version", loop.version)
        return loop


def _project_lock(project: int) -> FileLock:
    return FileLock(Path(os.environ.get("MODEL_DIR", "."), f".warm-{project}.lock"))


@cache
def _opened() -> tuple[Studio, int, str, Loop]:
    def setting(name: str) -> str | None:
        return os.environ.get(f"WARM_{name}") or None

    if not (setting("PROJECT") or "").isdecimal() or not any(map(setting, ("RULES", "VOTES", "CLASSES"))):
        raise WarmError(
            "Set WARM_PROJECT to the project's id, and WARM_RULES to the rules file, "
            "or else WARM_VOTES or WARM_CLASSES."
        )
    rules = load_rules(setting("RULES"))
    given: dict[str, Any] = {name: setting(name.upper()) for name in RECORDED}
    if (given["seed"] or "").isdecimal():
        given["seed"] = int(given["seed"])
    flags = Settings.checked(given | {"blind": setting("BLIND") and setting("BLIND") == "1"})
    blind, preselect = bool(flags.over(rules.settings).blind), setting("PRESELECT")
    try:
        display = Display(blind, float(preselect) if preselect else None)
    except ValueError:
        raise WarmError("WARM_PRESELECT is a probability such as 0.9, and excludes WARM_BLIND.") from None
    studio, project = Studio.from_environment(), int(os.environ["WARM_PROJECT"])
    studio.project(project, ["id"])
    backends = studio.backends(project)
    title = backends[0].title if backends else None
    if not title:
        raise WarmError(f"Connect this server to project {project}, with a name, under Settings > Model.")
    if login := _login():
        authorize_webhooks(studio, project, backends[0].url, login)
    settings = JobSettings(rules, flags).of_project(studio, project)
    loop = Loop(studio, project, settings, display=display, title=title)
    with _project_lock(project):
        write_record(studio, project, settings.record())
        loop.resume()
        loop.remove_explanations()
    return studio, project, title, loop


def _login() -> str | None:
    """The `Authorization` header that callers must send. The variables are those of label-studio-ml 2.x."""
    user, password = os.environ.get("BASIC_AUTH_USER", ""), os.environ.get("BASIC_AUTH_PASS")
    return basic_login(f"{user}:{password}") if password else None


def _guard() -> tuple[dict[str, str], int] | None:
    """The server has no guard of its own by default. Without a password, only this machine may call it."""
    from flask import request

    if (request.method, request.path) == ("GET", "/health"):
        return {"status": "UP"}, 200  # before the guard of 2.x, which would ask for the login
    if login := _login():
        allowed = secrets.compare_digest(request.headers.get("Authorization", "").encode(), login.encode())
    else:
        proxied = any(name in request.headers for name in ("Forwarded", "X-Forwarded-For", "X-Real-IP"))
        caller = ip_address((request.remote_addr or "0.0.0.0").removeprefix("::ffff:"))
        allowed = caller.is_loopback and not proxied and "Origin" not in request.headers
    if not allowed:
        fix = "Set BASIC_AUTH_USER and BASIC_AUTH_PASS, and give them under Settings > Model."
        return {"detail": fix}, 401
    if request.path == "/webhook" and isinstance(event := request.get_json(silent=True), dict):
        # The server reads the project from an event, though a webhook may be set to send no payload.
        event.setdefault("project", {"id": os.environ.get("WARM_PROJECT"), "label_config": None})
    return None


with suppress(ImportError):
    from label_studio_ml.api import _server

    _server.before_request_funcs.setdefault(None, []).insert(0, _guard)
