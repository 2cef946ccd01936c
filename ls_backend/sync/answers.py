"""Who gave which answer, from annotations that may be skips or may disagree. The model weighs them."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

import pandas as pd

from ls_backend.api.labeling_config import LabelingConfig, is_empty
from ls_backend.sync.task_cache import TaskCache
from warm_snorkel.model.data.answers import ASKED, VOLUNTEERED

Annotation = dict[str, Any]


class ProjectAnswers(NamedTuple):
    """`given` has each answered task's classes by annotator, oldest task first. None's is ground truth."""

    given: dict[int, dict[str | None, int]]
    skipped: set[int]  # not to be asked again
    unreadable: set[int]  # annotated, but with no known choice
    conflicting: set[int]  # with ground truths that disagree
    origins: dict[int, str]

    def unweighed(self) -> dict[Any, int]:
        """Each task's ground truth or else its first answer, for where there is no model to ask."""
        return {task: by.get(None, next(iter(by.values()))) for task, by in self.given.items()}

    def frame(self, tasks: pd.Index) -> pd.DataFrame:
        """The answers about `tasks`, as a model takes them."""
        lines = [(task, *each) for task, by in self.given.items() if task in tasks for each in by.items()]
        frame = pd.DataFrame(lines, columns=["task", "annotator", "label"]).set_index("task")
        return frame.assign(origin=frame.index.map(self.origins))


def read_answers(
    cache: TaskCache, config: LabelingConfig, author: Callable[[Annotation], str], asked_until: int
) -> ProjectAnswers:
    """A skip is never a label, even with a choice in it."""
    answers = ProjectAnswers({}, set(), set(), set(), {})
    # An empty annotation is a slip of the hand: its task stays open.
    kept = {
        task: sorted((each for each in found if not is_empty(each)), key=lambda each: each["id"])
        for task, found in cache.annotations.items()
    }
    for task in sorted(filter(kept.get, kept), key=lambda task: kept[task][0]["id"]):
        is_asked = task in cache.asked or kept[task][0]["id"] <= asked_until
        answers.origins[task] = ASKED if is_asked else VOLUNTEERED
        submitted = [each for each in kept[task] if not each["was_cancelled"]]
        truths: list[tuple[str, int]] = []
        others: list[tuple[str, int]] = []
        for each in submitted:
            if (choice := config.class_in(each["result"])) is not None:
                (truths if each["ground_truth"] else others).append((author(each), choice))
        if len({choice for _, choice in truths}) > 1:
            answers.conflicting.add(task)
            answers.given[task] = _by_annotator(truths)
        elif truths or others:
            answers.given[task] = _by_annotator(others) | ({None: truths[0][1]} if truths else {})
        else:
            answers.skipped.add(task)
            if submitted:
                answers.unreadable.add(task)
    return answers


def _by_annotator(choices: list[tuple[str, int]]) -> dict[str | None, int]:
    """Answers of one account that differ count as several people's, since an import puts all under one."""
    by_account = defaultdict(list)
    for name, choice in choices:
        by_account[name].append(choice)
    return {
        f"{name} #{number}" if number > 1 else name: choice
        for name, own in by_account.items()
        for number, choice in enumerate(own if len(set(own)) > 1 else own[:1], 1)
    }
