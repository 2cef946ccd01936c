"""Expressions over parameters, with the rows' numbers taken out so that rows can share them."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np


class Kind(IntEnum):
    """Whose arithmetic applies. An operation takes the highest kind among its arguments."""

    PYTHON = 0
    FLOAT32 = 1
    NUMPY = 2
    TORCH = 3


@dataclass(eq=False, slots=True)
class Expression:
    """A node: a "parameter", a "block" (tensor) of them, an "input", a "torch" call or arithmetic."""

    op: str
    args: tuple["Expression", ...]
    detail: Any
    kind: Kind
    param_indices: frozenset[int]
    width: int  # the inputs below it, repeats included
    exotic: bool  # whether float64 would get it wrong, as with huge integers or decimals
    sample: Any = None  # for a tensor, one of the same shape and dtype


class Graph(dict[Any, Expression]):
    """Builds each distinct expression once, so that they compare by identity."""

    def source(
        self, op: str, detail: Any, kind: Kind, param_indices: Any = (), exotic: bool = False
    ) -> Expression:
        key = (op, detail, kind, exotic)
        if key not in self:
            self[key] = Expression(op, (), detail, kind, frozenset(param_indices), int(op == "input"), exotic)
        return self[key]

    def combine(
        self, op: str, args: tuple[Expression, ...], kind: Kind | None = None, detail: Any = None
    ) -> Expression:
        key = (op, args, kind, detail)
        expr = self.get(key)
        if expr is None:
            sets = [arg.param_indices for arg in args if arg.param_indices]
            expr = self[key] = Expression(
                op,
                args,
                detail,
                max(arg.kind for arg in args) if kind is None else kind,
                sets[0] if len(sets) == 1 else frozenset().union(*sets),
                sum(arg.width for arg in args),
                any(arg.exotic for arg in args),
            )
        return expr


class Vector(NamedTuple):
    """One row's array, in a form that can be a key."""

    data: bytes
    dtype: np.dtype

    @classmethod
    def of(cls, array: np.ndarray) -> "Vector":
        return cls(array.tobytes(), array.dtype)

    @property
    def array(self) -> np.ndarray:
        return np.frombuffer(self.data, self.dtype).astype(float, copy=False)


class Input(NamedTuple):
    """What fills an input: an array with one entry for each row, or one number or tensor for all."""

    values: Any
    text: str | None = None

    @property
    def per_row(self) -> bool:
        return isinstance(self.values, np.ndarray)


class Step(NamedTuple):
    """One line of a flattened expression. `args` are earlier steps; an input's `detail` is its position."""

    op: str
    args: tuple[int, ...]
    detail: Any
    single: bool  # whether it is computed in float32
    varies: bool  # whether a parameter affects it


def flatten(root: Expression, inputs: list[Input]) -> tuple[list[Step], list[Input]]:
    """Order an expression's nodes so that arguments come first, dropping repeated nodes and inputs."""
    steps: dict[Step, int] = {}
    kept: dict[int, tuple[int, Input]] = {}
    done: dict[tuple[Expression, int], int] = {}
    pending = [(root, 0)]
    while pending:  # no recursion: a long sum is a deep tree
        expr, offset = pending[-1]
        children, start = [], offset
        for arg in expr.args:
            children.append((arg, start if arg.width else 0))
            start += arg.width
        if waiting := [child for child in children if child not in done]:
            pending.extend(reversed(waiting))
            continue
        detail = expr.detail
        if expr.op == "input":
            detail, _ = kept.setdefault(id(inputs[offset].values), (len(kept), inputs[offset]))
        elif expr.op == "torch":
            detail = (*detail, getattr(expr.sample, "dtype", None))
        args = tuple(done[child] for child in children)
        step = Step(expr.op, args, detail, expr.kind is Kind.FLOAT32, bool(expr.param_indices))
        done[pending.pop()] = steps.setdefault(step, len(steps))
    return list(steps), [entry for _, entry in kept.values()]
