"""What a rule may return, and the errors for a rule that fails on a row."""

import math
import numbers
import traceback
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import torch

from warm_snorkel.errors import RuleError
from warm_snorkel.limits import MAX_CLASSES
from warm_snorkel.utils.names import did_you_mean, listing, matching

ABSTAIN = -1
VECTORS = (list, tuple, np.ndarray, torch.Tensor, pd.Series)
_SUM_TOLERANCE = 0.1  # probabilities are often rounded, or given for the likeliest classes only
_ROUNDING = 1e-6  # as in 1 - p - q


class BadResult(RuleError):
    """A body returned something that is neither a vote nor a score."""

    def __init__(self, rule: str, problem: str) -> None:
        super().__init__(rule, problem)
        self.problem = problem

    def __str__(self) -> str:
        return f"Rule {self.args[0]!r} {self.problem}"


class Likeliest(int):
    """The vote of a soft rule that returned a probability for each class."""

    probabilities: list[float]


def as_number(result: Any) -> Any:
    """Unwrap a NumPy scalar, or an array or tensor of one element."""
    if isinstance(result, np.generic | np.ndarray | torch.Tensor) and all(n == 1 for n in result.shape):
        return result.item()
    return result


def as_vote(rule: str, result: Any) -> int:
    """Read a body's result as a class id or -1. A missing value (NaN) abstains, as in Snorkel."""
    result = as_number(result)
    if result is None:
        raise BadResult(rule, "returned None. End every branch with a class id, or -1 to abstain.")
    if not issubclass(result.__class__, numbers.Real):
        raise BadResult(rule, f"returned a {type(result).__name__}. Return a class id, or -1 to abstain.")
    if result != result:
        return ABSTAIN
    if result % 1:
        raise BadResult(
            rule,
            f"returned {result!r}, which is not a class id. Return an integer; for a probability, "
            "use @soft_labeling_function(label=...).",
        )
    return int(result // 1)


def as_likeliest(rule: str, vector: Any) -> int:
    """Read a probability for each class as a vote. A tie abstains, as does a vector of NaN."""
    try:
        array = np.asarray(vector.tolist() if isinstance(vector, torch.Tensor) else vector, float).squeeze()
    except (TypeError, ValueError):
        if all(each is pd.NA for each in vector):
            return ABSTAIN
        array = np.empty(0)
    if array.ndim != 1 or not 2 <= len(array) <= MAX_CLASSES:
        raise BadResult(
            rule,
            f"returned a {type(vector).__name__} that is not one probability for each class. "
            "Return that, a class id, or -1 to abstain.",
        )
    shares = array.tolist()
    if not abs(sum(shares) - 1) <= _SUM_TOLERANCE or min(shares) < -_ROUNDING:
        if all(map(math.isnan, shares)):
            return ABSTAIN
        raise BadResult(
            rule,
            f"returned numbers that sum to {sum(shares):.3g}, of which the least is {min(shares):.3g}. "
            "Return probabilities, from 0 up and summing to 1: take the softmax of logits, or divide "
            "scores by their sum.",
        )
    highest = max(shares)
    vote = Likeliest(shares.index(highest) if shares.count(highest) == 1 else ABSTAIN)
    vote.probabilities = shares
    return vote


def as_class(rule: str, result: Any) -> int:
    """Read a result as a vote that the label model can hold."""
    vote = result if type(result) is int else as_vote(rule, result)
    if not ABSTAIN <= vote < MAX_CLASSES:
        raise BadResult(
            rule, f"returned {vote}. Return a class id from 0 to {MAX_CLASSES - 1}, or -1 to abstain."
        )
    return vote


def as_score(rule: str, result: Any, *, bounded: bool) -> float:
    """Read the result of a `label=` body. NaN passes, and abstains."""
    score = as_number(result)
    if not isinstance(score, numbers.Real):
        found = "None" if score is None else f"a {type(score).__name__}"
        found += f" of shape {tuple(score.shape)}" if hasattr(score, "shape") else ""
        raise BadResult(rule, f"returned {found}. With label=, return one score from 0 to 1.")
    if bounded and (float(score) < 0 or float(score) > 1):
        raise BadResult(
            rule,
            f"returned the score {score!r}. With label=, return a score from 0 to 1, such as "
            "torch.sigmoid(...); a score under 0.5 abstains.",
        )
    return float(score)


def row_error(rule: str, row: Any, error: Exception, columns: Iterable[Any]) -> RuleError:
    """Explain why a rule failed on the row with this index label."""
    row = as_number(row)
    if isinstance(error, BadResult):
        return RuleError(f"On row {row!r}, rule {rule!r} {error.problem}")
    names = [str(column) for column in columns]
    wanted = _column_wanted(error)
    if wanted is None or wanted in names:
        cause = f"Rule {rule!r} raised {type(error).__name__} on row {row!r}: {str(error).rstrip('.')}."
        if isinstance(error, ConnectionError | TimeoutError):
            return RuleError(f"{cause} Try again. In a batch_preprocessor, the results so far would be kept.")
        return RuleError(f"{cause} Make the rule handle that row (return -1 to abstain), or correct the row.")
    spelling = next(iter(matching(wanted, names)), wanted)
    fix = did_you_mean(spelling, names) or f"Add it, or use one of: {listing(names)}."
    return RuleError(f"Rule {rule!r} reads the column {wanted!r} on row {row!r}, but there is none. {fix}")


def _column_wanted(error: Exception) -> str | None:
    if isinstance(error, AttributeError) and str(error).startswith("'Series' object has no attribute"):
        return error.name
    if isinstance(error, KeyError) and error.args and error.__traceback__:
        *_, (frame, _) = traceback.walk_tb(error.__traceback__)
        # A failed look-up in the body's own dict is not a missing column.
        if frame.f_globals.get("__name__", "").startswith("pandas.core.indexes"):
            return str(error.args[0])
    return None
