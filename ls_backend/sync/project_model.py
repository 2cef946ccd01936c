"""The model that a project's tasks and annotations give."""

import logging
from collections.abc import Iterable
from copy import deepcopy
from dataclasses import replace
from typing import Any

import pandas as pd

from ls_backend.api.labeling_config import LabelingConfig
from ls_backend.api.task_data import task_frame
from ls_backend.sync.answers import Author, read_answers
from ls_backend.sync.job_settings import JobSettings
from ls_backend.sync.task_cache import TaskCache
from warm_snorkel import ColumnarLFApplier, RuleError, WarmError
from warm_snorkel.files import Answers
from warm_snorkel.frontend.features import FeatureChoice
from warm_snorkel.frontend.settings import fit_options, new_model
from warm_snorkel.frontend.votes import with_tidy_votes
from warm_snorkel.utils.names import find_column, fold, listing, matching

log = logging.getLogger(__name__)

MAX_NAMED = 10


class ProjectModel:
    """`model` is None while there are no tasks. Tasks in `broken` break a rule and are not in its pool.

    It is not taught an audit's answers, so that they keep measuring it. It asks for `audit` of them.
    """

    def __init__(self, settings: JobSettings, config: LabelingConfig, author: Author, audit: int = 0) -> None:
        self.settings, self.config, self.author, self.audit = settings, config, author, audit
        self.model: Any = None
        self.pool = pd.DataFrame()
        self.broken: set[int] = set()
        self.answers = self._in_pool = Answers()
        self.unreadable: set[int] = set()  # annotated, but with no known choice
        self.conflicting: set[int] = set()  # with ground truths that disagree
        self.refits = 0
        self._choice: FeatureChoice | None = None
        self._revision: int | None = None
        self._taught: list[Any] | None = None
        self._rankings: dict[int, list[Any]] = {}  # of `model`, by length
        # Settings that are unknown, or at odds with each other, are refused before the tasks are read.
        self._fit_options = fit_options(settings.options, settings.rules, len(config.stored))
        named = [each for each in (settings.options.features, settings.options.embed) if each]
        self._new_model(None if all(fold(each) == "none" for each in named) else ["any"])
        if audit:
            settings.options.require_refining("--audit")

    @property
    def is_auditing(self) -> bool:
        return len(self._in_pool.audit) < self.audit

    def final_model(self) -> Any:
        """The one that gives the labels: a copy that the audit has measured, and then taught."""
        if (model := deepcopy(self.model)) is not None:
            self._in_pool.teach_all(model)
        return model

    def id_column(self, columns: Iterable[str]) -> str | None:
        """The key of the tasks' data that holds the user's own ids."""
        named_id = next((name for name in columns if name.casefold() == "id"), None)
        return self.settings.options.id or self.config.id_column or named_id

    def follow(self, cache: TaskCache) -> None:
        """Become the model that a fresh start on `cache` would give."""
        self._read_answers(cache)
        # A server starts before the answers that show a feature to be gold labels.
        is_outdated = cache.data and self._choice and not self._choice.holds_for(self.answers.known)
        try:
            if cache.revision != self._revision or is_outdated:
                # Tasks that cannot be fitted are tried once; the last good pool keeps learning meanwhile.
                self._revision = cache.revision
                self._fit(cache.data)
        finally:
            self._teach()

    def about(self, project: int, title: str) -> dict[str, Any]:
        """What made the labels, as keywords for the report."""
        rules = self.settings.rules
        return {
            "classes": self.config.visible,
            "table": f"Label Studio project {project}, {title}",
            "rules_file": rules.path,
            "names": rules.names,
        }

    def best(self, count: int) -> list[int]:
        """The tasks to ask about next, unlike each other, best first."""
        if self.model is not None and count not in self._rankings:
            self._rankings[count] = self.model.query(count)
        return [int(task) for task in self._rankings.get(count, ())]

    def worth_rechecking(self, cache: TaskCache) -> list[int]:
        """Disputes, then the lone answers that the labels lean on most. Ground truth is final."""
        if self.model is None:
            return []
        disputed = self.model.disputes().index
        return [
            int(task)
            for task in self.model.answers_to_recheck(len(self.model.answers)).index
            if (task in disputed or cache.opinions(task) == 1)
            and not any(each["ground_truth"] for each in cache.annotations[task])
        ]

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
        self._rankings, self._taught, self._in_pool = {}, None, Answers()
        self.refits += 1

    def _frame(self, data: dict[int, dict[str, Any]]) -> pd.DataFrame:
        rules = self.settings.rules
        frame = task_frame(data, self.config.dates, rules.text_columns, rules.words_beside)
        return with_tidy_votes(rules.match_columns(frame), rules)

    def _new_model(self, features: list[Any] | None) -> Any:
        return new_model(self.settings.options, self.settings.rules, len(self.config.stored), features)

    def _fitted(self, pool: pd.DataFrame) -> Any:
        rules, options = self.settings.rules, self.settings.options
        # A mistyped name would let `all` take the very column that it was meant to keep out.
        for name, option in [(options.id, "--id"), (options.gold, "--gold")]:
            if fold(options.features) == "all" and name is not None:
                find_column(name, [*pool.columns, *self.config.left_out], f"for {option}")
        options = replace(options, id=self.id_column(pool.columns))
        classes = rules.classes or self.config.visible
        choice = FeatureChoice(pool, options, classes, rules.own_lfs, rules.votes)
        notes = choice.update(self.answers.known)
        model = self._new_model(choice.features)
        model.fit(pool, **self._fit_options)
        if not self._choice or choice.features != self._choice.features:
            for note in notes:
                log.info("%s", note)
            self._warn_of_gold(matching(options.gold or "", pool.columns), choice.likely_gold)
        self._choice = choice
        return model

    def _warn_of_gold(self, named: list[str], likely: list[str]) -> None:
        for name in dict.fromkeys(name for name in (*named, *likely) if name in self.config.shown):
            log.warning("The labeling config shows %r, which may hold gold labels. If so, remove it.", name)
        if named and self.config.display_tag:
            log.warning(
                "The tasks hold %r. Only a project made with init --gold keeps it from annotators.", named[0]
            )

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

    def _read_answers(self, cache: TaskCache) -> None:
        self.answers, unreadable, conflicting = read_answers(
            cache, self.config, self.author, self.settings.asked_until
        )
        if new := conflicting - self.conflicting:
            log.warning(
                "The ground truths of %s disagree, so they are weighed like other answers. Keep one.",
                name_tasks(new),
            )
        if new := unreadable - self.unreadable:
            log.warning(
                "No answer is taken from %s: an annotation must pick %s of %s in the tag %r. "
                "For a class that was renamed or merged, give --merge OLD=KEPT.",
                name_tasks(new),
                "either none or some" if self.config.has_tags else "one",
                listing(self.config.visible),
                self.config.tag,
            )
        self.unreadable, self.conflicting = unreadable, conflicting

    def _teach(self) -> None:
        # The order counts too: the paper's method depends on it.
        if self.model is None or self.answers.annotations == self._taught:
            return
        own = self.answers.without({task for task in self.answers.asked if task not in self.pool.index})
        self.model.set_answers(own.to_teach(with_audit=False), [t for t in own.asked if t not in own.taught])
        self._in_pool = own
        self._rankings, self._taught = {}, self.answers.annotations
        self.refits += 1


def name_tasks(tasks: Iterable[int]) -> str:
    """Task ids for a message, cut short if there are many."""
    ids = sorted(tasks)
    more = f" and {len(ids) - MAX_NAMED:,} more" if len(ids) > MAX_NAMED else ""
    return f"{'tasks' if len(ids) > 1 else 'task'} {', '.join(map(str, ids[:MAX_NAMED]))}{more}"
