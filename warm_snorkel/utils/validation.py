"""Checks of the arguments that several classes take."""

from collections.abc import Hashable, Iterable
from numbers import Integral, Real
from typing import Any

import pandas as pd

from warm_snorkel.errors import WarmError
from warm_snorkel.limits import MAX_CLASSES, check_limit


def checked_whole(name: str, value: Any, *, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or value < least:
        raise WarmError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def checked_number(name: str, value: Any, low: float, high: float = float("inf")) -> float:
    """A finite number from `low` to `high`, both included."""
    if not (isinstance(value, Real) and low <= float(value) <= high and float(value) < float("inf")):
        span = f"from {low:g} to {high:g}" if high < float("inf") else f"of at least {low:g}"
        raise WarmError(f"{name} must be a number {span}, not {value!r}.")
    return float(value)


def checked_cardinality(cardinality: Any) -> int:
    cardinality = checked_whole("cardinality", cardinality, least=2)
    check_limit("classes", cardinality, MAX_CLASSES, "Merge some, or label in two stages.")
    return cardinality


def checked_features(features: Any) -> tuple[Hashable, ...]:
    if features is None:
        return ()
    if isinstance(features, str) or hasattr(features, "vectors"):  # a name, or an `Embed`
        raise WarmError(f"features is a list of columns. Did you mean features=[{features!r}]?")
    names = list(features) if isinstance(features, Iterable) else [[]]
    if not all(map(pd.api.types.is_hashable, names)):
        raise WarmError("features must list the names of columns, such as features=['age', 'text'].")
    return tuple(dict.fromkeys(names))


def column_of(feature: Any) -> Any:
    """The column that a name or an `Embed` stands for."""
    return getattr(feature, "column", feature)
