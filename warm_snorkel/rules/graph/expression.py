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
class Form:
    """A node: "slot" (a parameter), "block" (a tensor of them), "leaf" (an input), "torch" or arithmetic."""

    op: str
    args: tuple["Form", ...]
    detail: Any
    kind: Kind
    param_indices: frozenset[int]
    width: int  # the leaves below it, repeats included
    exotic: bool  # whether float64 would get it wrong, as with huge integers or decimals
    sample: Any = None  # for a tensor, one of the same shape and dtype


class Forms(dict[Any, Form]):
    """Builds each distinct form once, so that forms compare by identity."""

    def source(self, op: str, detail: Any, kind: Kind, param_indices: Any = (), exotic: bool = False) -> Form:
        key = (op, detail, kind, exotic)
        if key not in self:
            self[key] = Form(op, (), detail, kind, frozenset(param_indices), int(op == "leaf"), exotic)
        return self[key]

    def combine(self, op: str, args: tuple[Form, ...], kind: Kind | None = None, detail: Any = None) -> Form:
        key = (op, args, kind, detail)
        form = self.get(key)
        if form is None:
            sets = [arg.param_indices for arg in args if arg.param_indices]
            form = self[key] = Form(
                op,
                args,
                detail,
                max(arg.kind for arg in args) if kind is None else kind,
                sets[0] if len(sets) == 1 else frozenset().union(*sets),
                sum(arg.width for arg in args),
                any(arg.exotic for arg in args),
            )
        return form


class Leaf(NamedTuple):
    """What fills a leaf: an array with one entry for each row, or one number or tensor for all."""

    values: Any
    text: str | None = None

    @property
    def per_row(self) -> bool:
        return isinstance(self.values, np.ndarray)


class Step(NamedTuple):
    """One line of a flattened form. `args` are earlier steps; a leaf's `detail` is its position."""

    op: str
    args: tuple[int, ...]
    detail: Any
    single: bool  # whether it is computed in float32
    varies: bool  # whether a parameter affects it


def flatten(root: Form, leaves: list[Leaf]) -> tuple[list[Step], list[Leaf]]:
    """Order a form's nodes so that arguments come first, dropping repeated nodes and leaves."""
    steps: dict[Step, int] = {}
    kept: dict[int, tuple[int, Leaf]] = {}
    done: dict[tuple[Form, int], int] = {}
    pending = [(root, 0)]
    while pending:  # no recursion: a long sum is a deep tree
        form, offset = pending[-1]
        children, start = [], offset
        for arg in form.args:
            children.append((arg, start if arg.width else 0))
            start += arg.width
        if waiting := [child for child in children if child not in done]:
            pending.extend(reversed(waiting))
            continue
        detail = form.detail
        if form.op == "leaf":
            detail, _ = kept.setdefault(id(leaves[offset].values), (len(kept), leaves[offset]))
        elif form.op == "torch":
            detail = (*detail, getattr(form.sample, "dtype", None))
        args = tuple(done[child] for child in children)
        step = Step(form.op, args, detail, form.kind is Kind.FLOAT32, bool(form.param_indices))
        done[pending.pop()] = steps.setdefault(step, len(steps))
    return list(steps), [leaf for _, leaf in kept.values()]
