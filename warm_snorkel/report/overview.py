"""What the page says about the labels, the answers and the experts as a whole."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from warm_snorkel.model.inspection.calls import InspectableModel
from warm_snorkel.report.formatting import is_known

MAX_DOUBTFUL = 20
MAX_LEANED_ON = 3
MAX_PAIRS = MAX_DISPUTES = 10
MAX_COSTS = 6
MAX_CLASSES_NAMED, MAX_IDS = 5, 300
RARE = 0.4  # of an even share of the rows
MOSTLY_SILENT = 0.25
SETTLED_BY_REPAIR = ("moved far", "no better than chance")
WEAK_MARGIN = 0.15  # below the accuracy, from which a class's precision or recall belongs beside it


class LabelCounts(NamedTuple):
    """As in the labels file: each row is in a class, or undecided. Some of either have no evidence."""

    rows: int
    answered: int
    by_class: list[int]
    undecided: int
    no_evidence: dict[int, int]  # by label, with -1 for none

    @property
    def empty(self) -> list[int]:
        return [class_id for class_id, size in enumerate(self.by_class) if not size]


class AnswerChecks(NamedTuple):
    total: int
    n_doubtful: int
    doubtful: list[Any]  # the first of those rows of `surprises()`
    uncheckable: int
    leaned_on: list[Any]  # rows of `answers_to_recheck()`


class Silence(NamedTuple):
    """The rows on which no rule votes."""

    share: float
    by_class: list[tuple[int, float]]  # the classes that the rules reach least, with their silent shares


class Experts(NamedTuple):
    annotators: list[Any]
    pairs: list[Any]  # rows of `disagreements()`, those with the most first
    n_disputes: int
    disputes: list[Any]  # the first rows of `disputes()`
    other_disputes: list[Any]  # the names of the next ones


def label_counts(model: InspectableModel) -> LabelCounts:
    sizes: Any = model.labels().groupby(["label", "source"], observed=True).size()
    sizes = sizes if isinstance(sizes, pd.Series) else sizes.compute()
    sources = sizes.index.get_level_values("source")
    every, blind = (each.groupby(level="label").sum() for each in (sizes, sizes[sources == "no evidence"]))
    return LabelCounts(
        int(sizes.sum()),
        int(sizes[sources.isin(["answer", "dispute"])].sum()),
        [int(every.get(class_id, 0)) for class_id in range(model.cardinality)],
        int(every.get(-1, 0)),
        {int(label): int(size) for label, size in blind.items() if size},
    )


def silence(model: InspectableModel) -> Silence:
    """On the pool's reference rows. Without features, the model cannot tell which classes they are of."""
    estimate = model._estimate()
    rows = estimate.learner.pool.reference
    is_silent: Any = (rows.votes_at(estimate.refinement.values) < 0).all(axis=1)
    labels = estimate.reference_probabilities.argmax(axis=1) if model.features else np.empty(0, int)
    shares = [(int(label), float(is_silent[labels == label].mean())) for label in np.unique(labels)]
    worst = sorted((each for each in shares if each[1] > MOSTLY_SILENT), key=lambda each: -each[1])
    return Silence(float(is_silent.mean()), worst[:MAX_CLASSES_NAMED])


def repairs(model: InspectableModel) -> list[Any]:
    """The rows of `rule_summary()` for rules that the answers clearly put right, the largest change first.

    A threshold as written lies outside its interval, and the rule now beats chance and has lost no accuracy.
    """
    summary = model.rule_summary().sort_values("votes_changed", ascending=False, kind="stable")
    changes: list[Any] = list(model.changes().itertuples()) if len(model.answers) else []
    bounded = [each for each in changes if is_known(each.interval)]
    refuted = {each.rule for each in bounded if not each.interval[0] <= each.before <= each.interval[1]}
    is_sound = (summary.weight_low > summary.chance) & (summary.weight_high > summary.weight_before)
    return list(summary[summary.rule.isin(refuted) & is_sound & (summary.votes_changed > 0)].itertuples())


def open_findings(findings: pd.DataFrame, repaired: list[Any]) -> pd.DataFrame:
    """Without those that only say that a repair was needed."""
    is_settled = findings["kind"].isin(SETTLED_BY_REPAIR) & findings["rule"].isin([r.rule for r in repaired])
    return findings[~is_settled]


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


def leading_class(audit: Any, model: InspectableModel) -> int | None:
    """The class whose misses matter more than the accuracy: the dearest, or else a rare one among few."""
    shares, dearness = audit.by_class["predicted"], model.cost_matrix.max(axis=1)
    are_few = len(shares) <= MAX_CLASSES_NAMED
    if dearness.max() > dearness.min() and (are_few or not isinstance(model.costs, str)):
        return int(dearness.argmax())
    return int(shares.idxmin()) if are_few and shares.min() < RARE / len(shares) else None


def classes_at_stake(audit: Any, leading: int | None) -> list[Any]:
    """The rows of `by_class` that the accuracy would hide: the `leading` class, then the weakest."""
    lines = list(audit.by_class.itertuples())
    weakness = audit.by_class[["precision", "recall"]].min(axis=1).dropna()
    weak = weakness[weakness < audit.accuracy - WEAK_MARGIN].nsmallest(1).index
    return [lines[each] for each in dict.fromkeys([leading, *weak]) if each is not None]


def costs(model: InspectableModel) -> list[tuple[int, int | None, float]] | str | None:
    """The word "balanced", or the dearest errors: true class, label (None for any), and times the mildest."""
    if model.costs is None or isinstance(model.costs, str):
        return model.costs
    matrix = model.cost_matrix
    matrix = matrix / matrix[matrix > 0].min()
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
        list(disputes.index[MAX_DISPUTES:MAX_IDS]),
    )
