"""The model that a project's tasks and annotations give."""

import logging
from collections.abc import Iterable
from itertools import takewhile
from operator import eq
from typing import Any

import pandas as pd

from ls_backend.api.labeling_config import LabelingConfig
from ls_backend.api.task_data import nested_columns, task_frame
from ls_backend.sync.consensus import Consensus, find_consensus
from ls_backend.sync.job_settings import DEFAULTS, JobSettings
from ls_backend.sync.task_cache import TaskCache
from warm_snorkel import ColumnarLFApplier, RuleError, WarmError
from warm_snorkel.files import choose_features
from warm_snorkel.files.gold import GoldFinder
from warm_snorkel.methods import querying_model
from warm_snorkel.utils.names import find_column, fold, listing

log = logging.getLogger(__name__)

MAX_NAMED = 10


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
        self._gold_finder: GoldFinder | None = None
        self._likely_gold: list[str] = []
        self._revision: int | None = None
        self._rankings: dict[int, list[Any]] = {}  # of `model`, by length
        # A method that is unknown, or at odds with the features, is refused before the tasks are read.
        self._new_model(None if settings.features in (None, "none") else [str(settings.features)])

    def id_column(self, columns: Iterable[str]) -> str | None:
        """The key of the tasks' data that holds the user's own ids."""
        named_id = next((name for name in columns if name.casefold() == "id"), None)
        return self.settings.id_column or self.config.id_column or named_id

    def follow(self, cache: TaskCache) -> None:
        """Become the model that a fresh start on `cache` would give."""
        consensus = find_consensus(cache.annotations, self.config)
        try:
            if cache.revision != self._revision or self._gold_changed(consensus.answers):
                # Tasks that cannot be fitted are tried once; the last good pool keeps learning meanwhile.
                self._revision = cache.revision
                self._fit(cache.data, consensus.answers)
        finally:
            self._teach(consensus)

    def best(self, count: int) -> list[int]:
        """The tasks to ask about next, unlike each other, best first."""
        if self.model is not None and count not in self._rankings:
            self._rankings[count] = self.model.query(count)
        return [int(task) for task in self._rankings.get(count, ())]

    def _fit(self, data: dict[int, dict[str, Any]], answers: dict[Any, int]) -> None:
        model, pool, broken = None, pd.DataFrame(), set()
        if data:
            pool = self._frame(data)
            try:
                model = self._fitted(pool, answers)
            except RuleError:
                broken = self._find_broken(pool)
                if not broken:
                    raise
                # Built anew, since one stray word turns a whole column of numbers into objects.
                pool = self._frame({task: row for task, row in data.items() if task not in broken})
                model = self._fitted(pool, answers)
        self.model, self.pool, self.broken = model, pool, broken
        self._rankings = {}
        self.refits += 1

    def _frame(self, data: dict[int, dict[str, Any]]) -> pd.DataFrame:
        rules = self.settings.rules
        return rules.match_columns(task_frame(data, self.config.dates, rules.text_columns))

    def _new_model(self, features: list[str] | None) -> Any:
        method, lfs = self.settings.method or DEFAULTS["method"], self.settings.rules.lfs
        return querying_model(method, len(self.config.stored), lfs=lfs, features=features)

    def _fitted(self, pool: pd.DataFrame, answers: dict[Any, int]) -> Any:
        model = self._new_model(self._choose_features(pool, answers))
        model.fit(pool)
        return model

    def _gold_changed(self, answers: dict[Any, int]) -> bool:
        """Whether the answers have unmasked a feature as gold labels, or cleared a column of that."""
        finder = self._gold_finder
        return (
            finder is not None and self._features is not None and finder.columns(answers) != self._likely_gold
        )

    def _choose_features(self, pool: pd.DataFrame, answers: dict[Any, int]) -> list[str] | None:
        settings = self.settings
        takes_all = fold(settings.features) == "all"
        # A mistyped name would let `all` take the very column that it was meant to keep out.
        for name, option in [(settings.id_column, "--id"), (settings.gold, "--gold")]:
            if takes_all and name is not None:
                find_column(name, [*pool.columns, *self.config.left_out], f"for {option}")
        self._gold_finder = GoldFinder(
            pool, settings.rules.classes or self.config.visible, lfs=settings.rules.lfs
        )
        before, self._likely_gold = self._likely_gold, self._gold_finder.columns(answers)
        unfit = [*self._likely_gold, *nested_columns(pool)] if takes_all else []
        barred = [self.id_column(pool.columns), settings.gold, *unfit]
        features = choose_features(settings.features, pool.columns, exclude=barred)
        if takes_all and features != self._features:
            log.info("Features: %s.", ", ".join(features or ()))
            if self._likely_gold:
                log.info("Left out of the features as likely gold labels: %s.", listing(self._likely_gold))
        for name in (name for name in self._likely_gold if name not in before):
            if name in (features or ()):
                log.warning("--features names %r, which may hold gold labels. If so, leave it out.", name)
            if name in self.config.shown:
                log.warning(
                    "The labeling config shows %r, which may hold gold labels. If so, remove it.", name
                )
        self._features = features
        return features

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
