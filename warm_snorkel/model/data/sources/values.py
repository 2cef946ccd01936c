"""Digests of plain values: numbers, text, times, patterns, arrays, and collections of these."""

import re
from collections import Counter, OrderedDict
from collections.abc import Iterator
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from numbers import Real
from typing import Any

import numpy as np
import torch

from warm_snorkel.model.data.sources.text import digest_of

MAX_ITEMS = 100_000
PLAIN_DICTS = (dict, Counter, OrderedDict)  # not `defaultdict`, which grows as it is read


class _NotPlainError(Exception):
    pass


def plain_digests(value: Any) -> tuple[str, str] | None:
    """One digest as it stands, and one that ignores order. None for other objects, and for very large ones.

    A list or a string that was made from a set has another order in each process.
    """
    try:
        exact, unordered = _spelt(value, iter(range(MAX_ITEMS)))
    except (_NotPlainError, RecursionError):
        return None
    return digest_of(exact), digest_of(unordered)


def _spelt(value: Any, budget: Iterator[int]) -> tuple[str, str]:
    if next(budget, None) is None:
        raise _NotPlainError
    match value:
        case Enum():
            return _spelt(value.value, budget)
        case torch.Tensor() | np.ndarray() | np.generic() if np.prod(value.shape) < MAX_ITEMS:
            return _spelt(value.tolist(), budget)
        case re.Pattern():
            return _spelt({value.flags: value.pattern}, budget)
        case str():
            return ascii(value), ascii("".join(sorted(value)))
        case float() if not value.is_integer():
            return (f"{value:.12g}",) * 2
        case float():
            return (str(int(value)),) * 2
        case None | bytes() | Real() | Decimal() | date() | time() | timedelta() | range():
            return (str(value),) * 2
        case dict() if type(value) in PLAIN_DICTS:
            pairs = (
                zip(_spelt(key, budget), _spelt(item, budget), strict=True) for key, item in value.items()
            )
            items = [tuple(map(":".join, pair)) for pair in pairs]
        case set() | frozenset():
            items = sorted(_spelt(each, budget) for each in value)
        case list() | tuple():
            items = [_spelt(each, budget) for each in value]
            if all(isinstance(each, Real) for each in value):  # a set of numbers always has the same order
                return (f"[{','.join(exact for exact, _ in items)}]",) * 2
        case _:
            raise _NotPlainError
    return f"[{','.join(exact for exact, _ in items)}]", f"[{','.join(sorted(each for _, each in items))}]"
