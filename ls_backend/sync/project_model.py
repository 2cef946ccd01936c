"""The model that a project's tasks and annotations give."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import takewhile
from operator import eq
from typing import Any

import pandas as pd
from warm_snorkel.files.names import find_column, listing

from ls_backend.api.labeling_config import LabelingConfig
from ls_backend.api.task_data import nested_columns, task_frame
from ls_backend.sync.consensus import Consensus, find_consensus
from ls_backend.sync.task_cache import TaskCache
from warm_snorkel import ColumnarLFApplier, RuleError, WarmError
from warm_snorkel.files import RulesFile, choose_features, gold_columns
from warm_snorkel.methods import querying_model

log = logging.getLogger(__name__)

MAX_NAMED = 10


@dataclass(frozen=True)
class JobSettings:
    """What the user asked for: the rules, and the options that shape the model."""

    rules: RulesFile
    features: str | None = None
    method: str = "bayes"
    id_column: str | None = None
    gold: str | None = None
    tag: str | None = None


class ProjectModel:
    """`model` is None while there are no tasks. Tasks in `broken` break a rule and are not in its pool."""

    def __init__(self, settings: JobSettings, config: LabelingConfig) -> None:
        self.settings = settings
        self.config = config
        self.model: Any = None
        self.pool = pd.DataFrame()
        self.broken: set[int] = set()
        self.consensus = Consensus({}, set(), set(), set())
        self.refits = 0
        self._features: list[str] | None = None
        self._revision: int | None = None
        self._rankings: dict[int, list[Any]] = {}  # of `model`, by length
        # A method that is unknown, or at odds with the features, is refused before the tasks are read.
        features = None if settings.features is None else [settings.features]
        querying_model(settings.method, len(config.stored), lfs=settings.rules.lfs, features=features)

    def id_column(self, columns: Iterable[str]) -> str | None:
        """The key of the tasks' data that holds the user's own ids."""
        named_id = next((name for name in columns if name.casefold() == "id"), None)
        return self.settings.id_column or self.config.id_column or named_id

    def follow(self, cache: TaskCache) -> None:
        """Become the model that a fresh start on `cache` would give."""
        try:
            if cache.revision != self._revision:
                # Tasks that cannot be fitted are tried once; the last good pool keeps learning meanwhile.
                self._revision = cache.revision
                self._fit(cache.data)
        finally:
            self._teach(find_consensus(cache.annotations, self.config))

    def best(self, count: int) -> list[int]:
        """The tasks to ask about next, unlike each other, best first."""
        if self.model is not None and count not in self._rankings:
            self._rankings[count] = self.model.query(count)
        return [int(task) for task in self._rankings.get(count, ())]

    def _fit(self, data: dict[int, dict[str, Any]]) -> None:
        model, pool, broken = None, pd.DataFrame(), set()
        if data:
            pool = self._frame(data)
            try:
                model = self._fitted(pool)
            except RuleError:
                broken = self._find_broken(pool)
                if not broken:
                    raise
                # Built anew, since one stray word turns a whole column of numbers into objects.
                pool = self._frame({task: row for task, row in data.items() if task not in broken})
                model = self._fitted(pool)
        self.model, self.pool, self.broken = model, pool, broken
        self._rankings = {}
        self.refits += 1

    def _frame(self, data: dict[int, dict[str, Any]]) -> pd.DataFrame:
        return self.settings.rules.match_columns(task_frame(data, self.config.dates))

    def _fitted(self, pool: pd.DataFrame) -> Any:
        settings = self.settings
        takes_all = (settings.features or "").strip().casefold() == "all"
        # A mistyped name would let `all` take the very column that it was meant to keep out.
        for name, option in [(settings.id_column, "--id"), (settings.gold, "--gold")]:
            if takes_all and name is not None:
                find_column(name, [*pool.columns, *self.config.left_out], f"for {option}")
        unfit = [*gold_columns(pool, self.config.visible), *nested_columns(pool)] if takes_all else []
        barred = [self.id_column(pool.columns), settings.gold, *unfit]
        features = choose_features(settings.features, pool.columns, exclude=barred)
        if takes_all and features != self._features:
            log.info("Features: %s.", ", ".join(features or ()))
        self._features = features
        model = querying_model(
            settings.method, len(self.config.stored), lfs=settings.rules.lfs, features=features
        )
        model.fit(pool)
        return model

    def _find_broken(self, pool: pd.DataFrame) -> set[int]:
        faults = ColumnarLFApplier(self.settings.rules.lfs).faults(pool)
        broken = {int(task) for task in faults["row"]}
        reports = [
            f"The rule {rule} raises {error} on {name_tasks(group['row'])}."
            for (rule, error), group in faults.groupby(["rule", "error"], sort=False)
        ]
        if len(broken) == len(pool):
            raise WarmError(
                f"Every task breaks a rule. {' '.join(reports[:MAX_NAMED])} "
                f"The keys of the tasks' data are: {', '.join(pool.columns)}."
            ) from None
        if broken != self.broken:
            for report in reports:
                log.warning("%s Such tasks are left out until their data or the rule is corrected.", report)
        return broken

    def _teach(self, consensus: Consensus) -> None:
        if new_ties := consensus.tied - self.consensus.tied:
            log.warning(
                "Annotators are tied on %s. Mark one annotation as ground truth.", name_tasks(new_ties)
            )
        if unreadable := consensus.unreadable - self.consensus.unreadable:
            log.warning(
                "No answer is taken from %s: an annotation must pick one of %s in the tag %r.",
                name_tasks(unreadable),
                listing(self.config.visible),
                self.config.tag,
            )
        self.consensus = consensus
        if self.model is None:
            return
        in_pool = self.pool.index
        answers = [(task, answer) for task, answer in consensus.answers.items() if task in in_pool]
        skips = {task for task in consensus.skipped if task in in_pool}
        taught, skipped = list(self.model.answers.to_dict().items()), set(self.model.skipped)
        if (answers, skips) == (taught, skipped):
            return
        self._rankings = {}
        # The paper's method depends on the order of answers, so all past a difference are retaught.
        same = sum(1 for _ in takewhile(bool, map(eq, answers, taught)))
        if withdrawn := {task for task, _ in taught[same:]} | (skipped - skips):
            self.model.forget(sorted(withdrawn))
        if new_skips := skips - skipped:
            self.model.skip(sorted(new_skips))
        self.model.teach(dict(answers[same:]))
        self.refits += 1


def name_tasks(tasks: Iterable[int]) -> str:
    """Task ids for a message, cut short if there are many."""
    ids = sorted(tasks)
    more = f" and {len(ids) - MAX_NAMED:,} more" if len(ids) > MAX_NAMED else ""
    return f"task{'s' * (len(ids) > 1)} {', '.join(map(str, ids[:MAX_NAMED]))}{more}"
