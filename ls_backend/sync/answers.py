"""Who gave which answer, from annotations that may be skips or may disagree. The model weighs them."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from ls_backend.api.labeling_config import LabelingConfig, is_empty
from ls_backend.sync.task_cache import TaskCache
from warm_snorkel.files.answers.merging import AUDIT, Annotation, Answers
from warm_snorkel.model.data.answers import ASKED, AUDITED, VOLUNTEERED
from warm_snorkel.utils.names import Label

Author = Callable[[dict[str, Any]], str]  # of one of Label Studio's annotations


def read_answers(
    cache: TaskCache, config: LabelingConfig, author: Author, asked_until: int
) -> tuple[Answers, set[int], set[int]]:
    """The answers, oldest task first; the tasks with no known choice; and those whose ground truths differ.

    Ground truth has no annotator. A skip is never a label, even with a choice in it.
    """
    lines, unreadable, conflicting = [], set(), set()
    # An empty annotation is a slip of the hand: its task stays open.
    kept = {
        task: sorted((each for each in found if not is_empty(each)), key=lambda each: each["id"])
        for task, found in cache.annotations.items()
    }
    for task in sorted(filter(kept.get, kept), key=lambda task: kept[task][0]["id"]):
        kind, origin = "", VOLUNTEERED
        if cache.served_as(task) == AUDIT:
            kind, origin = AUDIT, AUDITED
        elif cache.served_as(task) or kept[task][0]["id"] <= asked_until:
            origin = ASKED
        submitted = [each for each in kept[task] if not each["was_cancelled"]]
        truths: list[tuple[str, Label]] = []
        others: list[tuple[str, Label]] = []
        for each in submitted:
            if (choice := config.class_in(each["result"])) is not None:
                (truths if each["ground_truth"] else others).append((author(each), choice))
        if len({choice for _, choice in truths}) > 1:
            conflicting.add(task)
            given = _by_annotator(truths)
        else:
            given = _by_annotator(others) + [("", choice) for _, choice in truths[:1]]
        if submitted and not given:
            unreadable.add(task)
        lines += [Annotation(task, name, choice, kind, origin) for name, choice in given or [("", None)]]
    return Answers.of(lines), unreadable, conflicting


def _by_annotator(choices: list[tuple[str, Label]]) -> list[tuple[str, Label | None]]:
    """Answers of one account that differ count as several people's, since an import puts all under one."""
    by_account = defaultdict(list)
    for name, choice in choices:
        by_account[name].append(choice)
    return [
        (f"{name} #{number}" if number > 1 else name, choice)
        for name, own in by_account.items()
        for number, choice in enumerate(own if len(set(own)) > 1 else own[:1], 1)
    ]
