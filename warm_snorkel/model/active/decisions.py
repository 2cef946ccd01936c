"""The one decision rule: predict the class with the lowest expected cost."""

from collections.abc import Collection, Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from warm_snorkel.errors import WarmError
from warm_snorkel.model.active.classes import as_ids, by_id
from warm_snorkel.utils.arrays import Floats, Positions
from warm_snorkel.utils.ties import probs_to_preds

Costs = Mapping[Any, float] | Sequence[Sequence[float]] | np.ndarray | str | None

MIN_SHARE = 1e-4  # "balanced" takes no class for rarer than this
_FORMS = (
    "Use a mapping from class to the cost of missing it, such as {1: 10}; 'balanced'; "
    "or a matrix with a row for each true class and a column for each predicted one."
)


class Decision(NamedTuple):
    """For each row."""

    best: Positions
    runner_up: Positions
    gap: Floats  # between their `cost_weighted` probabilities: 0 at a tie, and at most 1


def decide(probabilities: Floats, costs: Floats) -> Decision:
    scores, rows = np.array(cost_weighted(probabilities, costs)), np.arange(len(probabilities))
    best = scores.argmax(axis=1)
    highest, scores[rows, best] = scores[rows, best], -1
    runner_up = scores.argmax(axis=1)
    return Decision(best, runner_up, highest - scores[rows, runner_up])


def predicted(
    costs: Floats, tie_break_policy: str, probabilities: Floats, index: pd.Index | None = None
) -> np.ndarray:
    """`decide`'s best classes, with ties broken as in Snorkel."""
    return probs_to_preds(cost_weighted(probabilities, costs), tie_break_policy, index)


def cost_weighted(probabilities: Floats, costs: Floats) -> Floats:
    """(n, classes) shares that rank the classes by expected cost; the probabilities, if costs are equal."""
    savings = costs.max(axis=1, keepdims=True) - costs
    if np.array_equal(savings, savings[0, 0] * np.eye(len(costs))):
        return probabilities
    scores = savings.T @ probabilities.T
    return (scores / np.maximum(scores.sum(axis=0), 1e-300)).T


def cost_matrix(costs: Costs, class_balance: Floats) -> Floats:
    """Checked `costs` as a (true class, predicted class) matrix with a zero diagonal."""
    k = len(class_balance)
    if isinstance(costs, np.ndarray):
        return costs - np.diag(costs)[:, None]
    if isinstance(costs, Mapping):
        of_missing = np.array([costs.get(each, 1.0) for each in range(k)])
    else:
        of_missing = np.ones(k) if costs is None else 1 / (k * np.maximum(class_balance, MIN_SHARE))
    return of_missing[:, None] * (1 - np.eye(k))


def checked_costs(costs: Any, cardinality: int, names: Collection[str] = ()) -> Costs:
    """None, "balanced", a dict or an array."""
    if costs is None or (isinstance(costs, str) and costs == "balanced"):
        return costs
    if isinstance(costs, Mapping | pd.Series):
        return _checked_mapping(by_id(costs, names, "costs"), cardinality)
    if isinstance(costs, pd.DataFrame):
        true, labelled = (as_ids(axis, names, "costs") for axis in costs.axes)
        costs = costs.set_axis(true).set_axis(labelled, axis=1)
    if isinstance(costs, pd.DataFrame) and set(costs.index) == set(costs.columns) == set(range(cardinality)):
        costs = costs.sort_index().sort_index(axis=1)
    elif isinstance(costs, pd.DataFrame):
        raise WarmError(
            f"A frame of costs needs the classes 0 to {cardinality - 1} as its index and columns."
        )
    try:
        matrix = np.array(costs, float)
    except (TypeError, ValueError):
        raise WarmError(f"costs={costs!r} is not understood. {_FORMS}") from None
    if matrix.shape != (cardinality, cardinality):
        raise WarmError(f"costs has the shape {matrix.shape}, but there are {cardinality} classes. {_FORMS}")
    if not (np.isfinite(matrix) & (matrix >= 0)).all():
        raise WarmError(f"costs must hold finite numbers of at least 0, not {matrix.tolist()}.")
    extra = matrix - np.diag(matrix)[:, None]
    if (extra < 0).any() or not extra.any():
        raise WarmError(
            "In costs, a right label must cost no more than a wrong one, and some error must cost more. "
            "costs[i][j] is the cost of predicting j for a row of class i, so the diagonal is usually 0."
        )
    return matrix


def _checked_mapping(costs: dict[Any, Any], cardinality: int) -> dict[int, float]:
    for each, cost in costs.items():
        if each not in range(cardinality):
            raise WarmError(f"costs names {each!r}, but a class is a number from 0 to {cardinality - 1}.")
        if not (isinstance(cost, Real) and 0 < float(cost) < np.inf):
            raise WarmError(f"In costs, missing class {each} must cost a positive number, not {cost!r}.")
    return {int(each): float(cost) for each, cost in costs.items()}
