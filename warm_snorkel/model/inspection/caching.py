"""Results that several calls need, and that the report would work out again and again."""

from collections.abc import Callable
from functools import wraps
from typing import TypeVar
from weakref import WeakKeyDictionary

from warm_snorkel.model.active.interfaces import Estimate
from warm_snorkel.model.data.answers import AnswerArrays

T = TypeVar("T")


def once_per_estimate(
    function: Callable[[Estimate, AnswerArrays], T],
) -> Callable[[Estimate, AnswerArrays], T]:
    """An estimate has one set of answers. The result goes when the estimate does, and is never pickled."""
    results: WeakKeyDictionary[Estimate, T] = WeakKeyDictionary()

    @wraps(function)
    def cached(estimate: Estimate, answers: AnswerArrays) -> T:
        if estimate not in results:
            results[estimate] = function(estimate, answers)
        return results[estimate]

    return cached
