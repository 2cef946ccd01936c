"""What the page says about the labels, the answers and the experts as a whole."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from warm_snorkel.model.inspection.calls import InspectableModel

MAX_DOUBTFUL = 20
MAX_LEANED_ON = 3
MAX_PAIRS = MAX_DISPUTES = 10
MAX_COSTS = 6
UNSURE = 0.35  # the reach of a recall's interval below it
WEAK_MARGIN = 0.15  # below the accuracy, from which a class's precision or recall belongs beside it


class LabelCounts(NamedTuple):
    """Each row is counted once: in its class, as undecided, or as having no evidence."""

    rows: int
    answered: int  # among them, whatever their class
    by_class: list[int]
    undecided: int
    no_evidence: int
    defaults: list[int]  # the classes that rows with no evidence were given


class AnswerChecks(NamedTuple):
    total: int
    n_doubtful: int
    doubtful: list[Any]  # the first of those rows of `surprises()`
    uncheckable: int
    leaned_on: list[Any]  # rows of `answers_to_recheck()`


class WeakClass(NamedTuple):
    class_id: int
    measure: str  # "precision" or "recall"
    value: float
    low: float
    high: float


class Experts(NamedTuple):
    annotators: list[Any]
    pairs: list[Any]  # rows of `disagreements()`, those with the most first
    n_disputes: int
    disputes: list[Any]  # the first rows of `disputes()`


def label_counts(model: InspectableModel) -> LabelCounts:
    sizes: Any = model.labels().groupby(["label", "source"], observed=True).size()
    sizes = sizes if isinstance(sizes, pd.Series) else sizes.compute()
    sources = sizes.index.get_level_values("source")
    is_blind = sources == "no evidence"
    blind, rest = (sizes[mask].groupby(level="label").sum() for mask in (is_blind, ~is_blind))
    return LabelCounts(
        int(sizes.sum()),
        int(sizes[sources.isin(["answer", "dispute"])].sum()),
        [int(rest.get(class_id, 0)) for class_id in range(model.cardinality)],
        int(rest.get(-1, 0)),
        int(blind.sum()),
        [int(label) for label, size in blind.items() if size and label >= 0],
    )


def answer_checks(model: InspectableModel) -> AnswerChecks:
    if not len(model.answers):
        return AnswerChecks(0, 0, [], 0, [])
    surprises = model.surprises()
    doubtful = surprises[surprises["doubtful"]]
    recheck = model.answers_to_recheck(MAX_LEANED_ON + len(doubtful))
    recheck = recheck[~recheck.index.isin(doubtful.index)]
    return AnswerChecks(
        len(surprises),
        len(doubtful),
        list(doubtful.head(MAX_DOUBTFUL).itertuples()),
        int((~surprises["checkable"] & ~surprises["doubtful"]).sum()),
        list(recheck.head(MAX_LEANED_ON).itertuples()),
    )


def weakest_class(audit: Any) -> WeakClass | None:
    """The precision or recall that the accuracy would hide, if there is one."""
    measures = [
        WeakClass(class_id, measure, *(row[measure + end] for end in ("", "_low", "_high")))
        for class_id, row in audit.by_class.iterrows()
        for measure in ("recall", "precision")
    ]
    weak = [each for each in measures if each.value < audit.accuracy - WEAK_MARGIN]
    if weak:
        return min(weak, key=lambda each: each.value)
    # A rare class's recall may look perfect only because the audit met none of its missed rows.
    unsure = [each for each in measures if each.measure == "recall" and each.low < each.value - UNSURE]
    return min(unsure, key=lambda each: each.low, default=None)


def mildest_cost(model: InspectableModel) -> float:
    matrix = model.cost_matrix
    return float(matrix[matrix > 0].min())


def costs(model: InspectableModel) -> list[tuple[int, int | None, float]] | str | None:
    """The word "balanced", or the dearest errors: true class, label (None for any), and times the mildest."""
    if model.costs is None or isinstance(model.costs, str):
        return model.costs
    matrix = model.cost_matrix / mildest_cost(model)
    errors: list[tuple[int, int | None, float]] = []
    for true, row in enumerate(matrix):
        if len(set(np.delete(row, true))) == 1:
            errors.append((true, None, row.max()))
        else:
            errors += [(true, label, cost) for label, cost in enumerate(row)]
    return sorted((error for error in errors if error[2] > 1), key=lambda error: -error[2])[:MAX_COSTS]


def experts(model: InspectableModel) -> Experts | None:
    """None unless there are several."""
    if len(annotators := model.annotators()) < 2:
        return None
    pairs = model.disagreements().query("disagreed > 0")
    disputes = model.disputes()
    return Experts(
        list(annotators.itertuples()),
        list(pairs.head(MAX_PAIRS).itertuples()),
        len(disputes),
        list(disputes.head(MAX_DISPUTES).itertuples()),
    )
