"""Checks of the arguments that several classes take."""

from collections.abc import Hashable, Iterable
from numbers import Integral
from typing import Any

import pandas as pd

from warm_snorkel.errors import WarmError


def checked_whole(name: str, value: Any, *, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or value < least:
        raise WarmError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def checked_features(features: Any) -> tuple[Hashable, ...]:
    if features is None:
        return ()
    if isinstance(features, str):
        raise WarmError(f"features is a list of columns. Did you mean features=[{features!r}]?")
    names = list(features) if isinstance(features, Iterable) else [[]]
    if not all(map(pd.api.types.is_hashable, names)):
        raise WarmError("features must list the names of columns, such as features=['age', 'text'].")
    return tuple(dict.fromkeys(names))
