"""One answer per task, from annotations that may be skips or may disagree."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

from ls_backend.api.labeling_config import LabelingConfig, is_empty


class Consensus(NamedTuple):
    """`answers` maps tasks to classes, oldest first. `skipped` tasks are not to be asked again."""

    answers: dict[int, int]
    skipped: set[int]
    tied: set[int]
    unreadable: set[int]  # annotated, but with no known choice


def find_consensus(annotations: Mapping[int, list[dict[str, Any]]], config: LabelingConfig) -> Consensus:
    """Ground truth wins, then the majority. A skip is never a label, even with a choice in it."""
    consensus = Consensus({}, set(), set(), set())
    # An empty annotation is a slip of the hand: its task stays open.
    kept = {task: [each for each in found if not is_empty(each)] for task, found in annotations.items()}
    annotations = {task: found for task, found in kept.items() if found}
    for task in sorted(annotations, key=lambda task: min(each["id"] for each in annotations[task])):
        truth: Counter[int] = Counter()
        others: Counter[int] = Counter()
        for annotation in annotations[task]:
            choice = None if annotation["was_cancelled"] else config.class_in(annotation["result"])
            if choice is not None:
                (truth if annotation["ground_truth"] else others)[choice] += 1
        leaders = (truth or others).most_common(2)
        if len(leaders) == 2 and leaders[0][1] == leaders[1][1]:
            consensus.tied.add(task)
        if not leaders and not all(annotation["was_cancelled"] for annotation in annotations[task]):
            consensus.unreadable.add(task)
        if leaders and task not in consensus.tied:
            consensus.answers[task] = leaders[0][0]
        else:
            consensus.skipped.add(task)
    return consensus
