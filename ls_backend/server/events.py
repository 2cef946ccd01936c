"""Decide what each event calls for, and poll for the changes that no event announced."""

import logging
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn

from ls_backend.api.client import Studio
from ls_backend.api.project_record import ProjectRecord
from ls_backend.api.project_setup import SETTINGS, Endpoint, attach, check_not_served, replaced_by
from ls_backend.server.owner_page import OwnerPage
from ls_backend.sync.loop import Loop
from warm_snorkel import WarmError

log = logging.getLogger(__name__)

POLL_SECONDS = 5
# Polls of a large project are spaced out, to take at most this share of the time, up to a limit.
POLL_SHARE = 0.1
MAX_POLL_SECONDS = 30


class Backend:
    """`loop` is None until the project is configured and the first questions are in place."""

    def __init__(self, studio: Studio, project: int, endpoint: Endpoint, record: ProjectRecord) -> None:
        self.loop: Loop | None = None
        self.page: OwnerPage | None = None
        self.record = record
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
        self._attach()
        self.record.write(self._studio, self._project)
        loop.resume()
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
            time.sleep(max(pause, POLL_SECONDS))
            began = time.monotonic()
            self._repair(loop)
            if self._successor:
                raise WarmError(
                    f"The warm-studio at {self._successor} has taken over project {self._project}, "
                    "so this one stops. Label Studio holds every answer."
                )
            with self._surviving("tasks"):
                self.record.write(self._studio, self._project)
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
                        self._attach()
            loop.reread_config()

    def _attach(self) -> None:
        attach(self._studio, self._project, self.endpoint, self.record.options_line)

    def _settings_differ(self) -> bool:
        return self._studio.project(self._project, list(SETTINGS)) != SETTINGS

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


def describe(error: Exception) -> str:
    """An error for the log. The text of an unexpected one could quote a task, so only its place is given."""
    if isinstance(error, WarmError):
        return str(error)
    return f"Unexpected {type(error).__name__} at:\n{''.join(traceback.format_tb(error.__traceback__))}"
