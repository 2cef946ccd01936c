"""Digests of plain values: numbers, text, times, patterns, arrays, and collections of these."""

import re
from collections import Counter, OrderedDict
from collections.abc import Iterator
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import partial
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
        exact, unordered = (_spelt(value, iter(range(MAX_ITEMS)), in_order) for in_order in (True, False))
    except (_NotPlainError, RecursionError):
        return None
    return digest_of(exact), digest_of(unordered)


def _spelt(value: Any, budget: Iterator[int], in_order: bool) -> str:
    if next(budget, None) is None:
        raise _NotPlainError
    spell = partial(_spelt, budget=budget, in_order=in_order)
    match value:
        case Enum():
            return spell(value.value)
        case torch.Tensor() | np.ndarray() | np.generic() if np.prod(value.shape) < MAX_ITEMS:
            return spell(value.tolist())
        case re.Pattern():
            return spell({value.flags: value.pattern})
        case str():
            return ascii(value if in_order else "".join(sorted(value)))
        case float():
            return str(int(value)) if value.is_integer() else f"{value:.12g}"
        case None | bytes() | Real() | Decimal() | date() | time() | timedelta() | range():
            return str(value)
        case dict() if type(value) in PLAIN_DICTS:
            items = [f"{spell(key)}:{spell(item)}" for key, item in value.items()]
        case set() | frozenset():
            items = sorted(map(spell, value))
        case list() | tuple():
            items = list(map(spell, value))
            in_order |= all(isinstance(each, Real) for each in value)  # a set of numbers has only one order
        case _:
            raise _NotPlainError
    return f"[{','.join(items if in_order else sorted(items))}]"
