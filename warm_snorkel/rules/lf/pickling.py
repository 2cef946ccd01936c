"""Pickle decorated rules.

`pickle` saves a function by its name, which a decorator has given to the rule. cloudpickle saves its code.
"""

import copy
from contextvars import ContextVar
from typing import Any

import cloudpickle
from snorkel.labeling import LabelingFunction

_IN_CLOUDPICKLE = ContextVar("in_cloudpickle", default=False)


class ByValue:
    """Comes out of a pickle, or a deep copy, as the value that it holds."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return copy.deepcopy(self.value, memo)

    def __reduce__(self) -> tuple[Any, ...]:
        if _IN_CLOUDPICKLE.get():  # a body may refer to its own rule, and a second pickle would never end
            return _itself, (self.value,)
        token = _IN_CLOUDPICKLE.set(True)
        try:
            return cloudpickle.loads, (cloudpickle.dumps(self.value),)
        finally:
            _IN_CLOUDPICKLE.reset(token)


def _itself(value: Any) -> Any:
    return value


class RuleList(list[LabelingFunction]):
    """Rules that `pickle` and joblib can save, Snorkel's own decorated ones included."""

    def __copy__(self) -> "RuleList":
        return RuleList(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return RuleList, (ByValue(list(self)),)
