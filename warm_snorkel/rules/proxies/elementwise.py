"""Combine an array with proxies one element at a time. Any function takes the result, but each test forks."""

from bisect import bisect_left
from typing import Any

import numpy as np
import pandas as pd

from warm_snorkel.rules.expressions.operations import MIRRORED, OPERATORS, ORDERINGS
from warm_snorkel.rules.proxies.base import apply, is_proxy
from warm_snorkel.rules.proxies.paths import counting
from warm_snorkel.rules.proxies.scalar import Number


def elementwise(array: Any, op: str, operands: tuple[Any, ...], func: Any) -> Any:
    """Apply `op` to each element of `array`, which is one of the operands."""
    if isinstance(array, pd.Series | pd.Index):
        values = array.to_numpy()
        result = elementwise(values, op, tuple(values if item is array else item for item in operands), func)
        return pd.Series(result, array.index, name=array.name) if isinstance(array, pd.Series) else result
    with counting(None):
        return _elementwise(op, operands, func)


def _elementwise(op: str, operands: tuple[Any, ...], func: Any) -> Any:
    if op in ORDERINGS and (outcomes := _by_bisection(op, *operands)) is not None:
        return outcomes
    cells = np.broadcast(*(np.asarray(operand) for operand in operands))
    result = np.empty(cells.shape, dtype=object)
    for at, items in zip(np.ndindex(cells.shape), cells, strict=True):
        result[at] = apply(op, items, func) if any(map(is_proxy, items)) else (func or OPERATORS[op])(*items)
    return result[()] if any(map(is_proxy, result.flat)) else np.array(result.tolist())[()]


def _by_bisection(op: str, left: Any, right: Any) -> np.ndarray | None:
    """Compare a numeric array with one threshold by finding where the threshold falls among its values."""
    if type(left) is Number:
        op, left, right = MIRRORED[op], right, left
    if type(right) is not Number or type(left) is not np.ndarray or left.dtype.kind not in "iuf":
        return None
    distinct = np.unique(left[left == left])
    if op in ("lt", "le"):
        distinct = distinct[::-1]
    first = bisect_left(distinct, True, key=lambda value: bool(right.against(op, value)))
    if first == len(distinct):
        return np.zeros(left.shape, bool)
    return left >= distinct[first] if op in ("gt", "ge") else left <= distinct[first]
