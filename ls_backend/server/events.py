"""Decide what each event calls for, and poll for the changes that no event announced."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn

from ls_backend.api.client import Studio, describe
from ls_backend.api.project_record import options_line, write_record
from ls_backend.api.project_setup import (
    SETTINGS,
    Endpoint,
    attach,
    check_not_served,
    is_connected,
    replaced_by,
)
from ls_backend.server.owner_page import OwnerPage
from ls_backend.sync.loop import Loop
from warm_snorkel import WarmError

log = logging.getLogger(__name__)

WATCH_SECONDS, POLL_SECONDS = 1, 5  # between looks at the rules file, and at Label Studio
# Polls of a large project are spaced out, to take at most this share of the time, up to a limit.
POLL_SHARE = 0.1
MAX_POLL_SECONDS = 30


class Backend:
    """`loop` is None until the project is configured and the first questions are in place."""

    def __init__(self, studio: Studio, project: int, endpoint: Endpoint) -> None:
        self.loop: Loop | None = None
        self.page: OwnerPage | None = None
        self.page_secret = studio.secret(f"owner's page of project {project}")
        self.endpoint = endpoint
        self._studio = studio
        self._project = project
        self._event_expected = False
        self._successor: str | None = None
        self._repairing = threading.Lock()
        self._trouble: dict[str, str] = {}

    def start(self, loop: Loop) -> None:
        # Again, since another may have started while the tasks were read.
        check_not_served(self._studio, self._project)
        self._attach(loop)
        self._record(loop)
        loop.resume()
        loop.remove_explanations()
        loop.requeue_empty()
        loop.catch_up()
        self.page = OwnerPage(self._studio, self._project, loop)
        self.loop = loop

    def handle(self, action: str) -> None:
        """Act on an event. Only its name is used, so it does no harm if it is late, repeated or false."""
        if (loop := self.loop) is None or (action == "ANNOTATIONS_DELETED" and loop.deleting):
            return
        if action == "PROJECT_UPDATED":
            self._repair(loop)
            return
        with self._surviving("tasks"):
            if action == "START_TRAINING":
                self._event_expected = loop.after_annotation()
                return
            if action in ("ANNOTATION_CREATED", "ANNOTATION_UPDATED") and self._event_expected:
                # It follows the training request for the same annotation. Ground truth comes without one.
                self._event_expected = False
            else:
                loop.catch_up(annotations_deleted=action == "ANNOTATIONS_DELETED")
            loop.requeue_empty()

    def work_ahead(self, job: Callable[[], None]) -> None:
        """Do in advance what a later request could do for itself."""
        with self._surviving("ahead"):
            job()

    def poll(self, loop: Loop) -> NoReturn:
        """Look for unannounced changes, until interrupted or replaced by another backend."""
        pause = 0.0
        while True:
            for _ in range(round(max(pause, POLL_SECONDS) / WATCH_SECONDS)):
                time.sleep(WATCH_SECONDS)
                with self._surviving("rules"):
                    loop.reread_rules()
            began = time.monotonic()
            self._repair(loop)
            if self._successor:
                raise WarmError(
                    f"The warm-studio at {self._successor} has taken over project {self._project}, "
                    "so this one stops. Label Studio holds every answer."
                )
            with self._surviving("tasks"):
                self._record(loop)
                loop.remove_explanations()
                loop.requeue_empty()
                loop.spot_check()
                loop.catch_up()
            pause = min((time.monotonic() - began) / POLL_SHARE, MAX_POLL_SECONDS)

    def _repair(self, loop: Loop) -> None:
        with self._surviving("settings"):
            self._successor = replaced_by(self._studio, self._project, self.endpoint)
            if not self._successor and self._settings_differ():
                # Our own change raises an event too; by then nothing differs, so it never waits here.
                with self._repairing:
                    if self._settings_differ():
                        self._attach(loop)
            loop.reread_config()

    def _attach(self, loop: Loop) -> None:
        attach(self._studio, self._project, self.endpoint, options_line(loop.project_model.settings.record()))

    def _record(self, loop: Loop) -> None:
        write_record(self._studio, self._project, loop.project_model.settings.record())

    def _settings_differ(self) -> bool:
        current = self._studio.project(self._project, list(SETTINGS))
        return current != SETTINGS or not is_connected(self._studio, self._project)

    @contextmanager
    def _surviving(self, job: str) -> Iterator[None]:
        """Report a failure once, however long it lasts. The next poll tries again."""
        try:
            yield
        except Exception as error:
            if (message := describe(error)) not in self._trouble.values():
                log.warning("%s", message)
            self._trouble[job] = message
        else:
            if self._trouble.pop(job, None) and not self._trouble:
                log.info("In step with Label Studio again.")
