"""Take gold labels that `init` could not recognize off the tasks, before annotators get them."""

import logging
from collections.abc import Iterable

from ls_backend.api.client import Studio, unless_gone
from ls_backend.api.task_data import DISPLAY_KEY, without_lines
from ls_backend.api.task_queries import DATA, TaskQueries
from ls_backend.sync.project_model import ProjectModel
from warm_snorkel.utils.names import listing, matching

log = logging.getLogger(__name__)


class HiddenGold:
    """Only a task's readable copy is edited, and only as it comes up, since each takes a request."""

    def __init__(self, studio: Studio, queries: TaskQueries) -> None:
        self._studio, self._queries = studio, queries
        self._columns: list[str] = []
        self._done: set[int] = set()

    def hide(self, project_model: ProjectModel, tasks: Iterable[int]) -> None:
        config, named = project_model.config, project_model.settings.options.gold
        if config.display_tag != "Text":
            return
        columns = [name for name in project_model.likely_gold if name not in config.kept]
        columns = sorted({*columns, *matching(named or "", project_model.pool.columns)})
        if columns != self._columns:
            self._columns, self._done = columns, set()
            if columns:
                log.info("Hidden from the next tasks as likely gold labels: %s.", listing(columns))
        if not columns or not (new := set(tasks) - self._done):
            return
        for task in self._queries.with_ids(DATA, new):
            shown = task.data.get(DISPLAY_KEY, "")
            if (rest := without_lines(shown, columns)) != shown:
                with self._studio.calling(), unless_gone():
                    self._studio.request(
                        "PATCH", f"tasks/{task.id}/", {"data": task.data | {DISPLAY_KEY: rest}}
                    )
        self._done |= new
