"""All the refinable numbers of a list of rules, as one flat vector."""

import copy
from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import torch
from snorkel.labeling import LabelingFunction

from warm_snorkel.errors import RuleError
from warm_snorkel.limits import MAX_PARAMETERS, MAX_RULES, check_limit
from warm_snorkel.rules.lf.function import SoftLabelingFunction
from warm_snorkel.rules.lf.param import Param, copied, element_names, map_parts, moved_to, numbers_in, parts
from warm_snorkel.rules.lf.pickling import RuleList


class ParameterLeaf(NamedTuple):
    """One number, array or tensor of a rule, and its parameter indices (None if it cannot be refined)."""

    name: str
    value: Any
    param_indices: range | None


def checked_rules(lfs: Iterable[LabelingFunction]) -> list[LabelingFunction]:
    """Check that these are labeling functions with unique names, and not too many."""
    if isinstance(lfs, str) or not isinstance(lfs, Iterable):
        raise RuleError(f"lfs is a {type(lfs).__name__}. Give a list of labeling functions.")
    rules = RuleList(lfs)
    check_limit("rules", len(rules), MAX_RULES, "Merge rules that vote alike, or drop the weakest.")
    for at, lf in enumerate(rules):
        if not isinstance(lf, LabelingFunction):
            raise RuleError(
                f"lfs[{at}] ({getattr(lf, '__name__', type(lf).__name__)}) is not a labeling function. "
                "Decorate it with @labeling_function() or @soft_labeling_function(...)."
            )
    for name, count in Counter(lf.name for lf in rules).items():
        if count > 1:
            raise RuleError(f"Rule names must be unique, but {count} are named {name!r}. Rename with name=.")
    return rules


class ParameterSet:
    """A snapshot of the rules' parameters, with one parameter index for each number.

    Attributes
    ----------
    lfs
        The given rules
    initial, lower, upper
        Each parameter index's value and bounds, of shape (parameter indices,)
    snapshots
        Private copies of the rules, at the initial values
    """

    def __init__(self, lfs: Iterable[LabelingFunction]) -> None:
        self.lfs = checked_rules(lfs)
        self._indices: list[list[range | None]] = []
        starts: dict[Any, int] = {}
        blocks = [np.empty((0, 3))]
        total = 0
        for at, lf in enumerate(self.lfs):
            self._indices.append([])
            for name, value in _params(lf).items():
                declared = lf.declared.get(name)
                for path, part in parts(value):
                    numbers = numbers_in(part)
                    if numbers is None or not np.isfinite(numbers).all():
                        self._indices[at].append(None)
                        continue
                    # A value edited through `lf.params` no longer matches the Param that it came from.
                    key: Any = (id(declared) if declared else (at, name), path, numbers.tobytes())
                    if isinstance(part, torch.nn.Parameter):
                        key = id(part)
                    if key not in starts:
                        starts[key], total = total, total + numbers.size
                        check_limit(
                            f"numbers to refine, counting up to {name!r} of rule {lf.name!r}",
                            total,
                            MAX_PARAMETERS,
                            "Freeze weights with requires_grad_(False), or move them to resources.",
                        )
                        low, high = declared.limits if declared else (-np.inf, np.inf)
                        blocks.append(np.column_stack(np.broadcast_arrays(numbers.ravel(), low, high)))
                    self._indices[at].append(range(starts[key], starts[key] + numbers.size))
        self.initial, self.lower, self.upper = np.concatenate(blocks).T.copy()
        self.snapshots = _copies(self.lfs)

    def parts(self, rule: int) -> list[ParameterLeaf]:
        """List a rule's numbers, arrays and tensors, in the order that `map_parts` visits them."""
        found = [
            (name + path, part)
            for name, value in _params(self.snapshots[rule]).items()
            for path, part in parts(value)
        ]
        return [
            ParameterLeaf(*part, param_indices)
            for part, param_indices in zip(found, self._indices[rule], strict=True)
        ]

    def named(self, rule: int) -> list[tuple[str, int]]:
        """List the name and parameter index of each number of the rule at this position."""
        return [
            pair
            for name, value, param_indices in self.parts(rule)
            if param_indices is not None
            for pair in zip(element_names(name, getattr(value, "shape", ())), param_indices, strict=True)
        ]

    def refined(self, values: np.ndarray) -> list[LabelingFunction]:
        """Build new rules that hold `values`, of shape (parameter indices,)."""
        values = np.asarray(values, dtype=float)
        rules = _copies(self.snapshots)
        declared: dict[tuple[int, Any], Param] = {}
        for lf, snapshot, param_indices in zip(rules, self.snapshots, self._indices, strict=True):
            remaining = list(reversed(param_indices))
            for name, value in _params(lf).items():
                own = [remaining.pop() for _ in parts(value)]
                if any(span and (values[span] != self.initial[span]).any() for span in own):
                    lf.params[name] = self._moved(value, own, values, widen=lf.label is not None)
                    lf._unrefined = snapshot
                if old := lf.declared.get(name):
                    # Built without checks: rounding to float32 may step just past a bound.
                    new = lf.declared[name] = declared.setdefault((id(old), tuple(own)), copy.copy(old))
                    object.__setattr__(new, "value", lf.params[name])
        return rules

    def _moved(self, value: Any, param_indices: list[range | None], values: np.ndarray, widen: bool) -> Any:
        spans = iter(param_indices)
        in_module = isinstance(value, torch.nn.Module)

        def move(_: str, part: Any) -> Any:
            span = next(spans)
            if not span or (values[span] == self.initial[span]).all():
                return part
            if not isinstance(part, torch.nn.Parameter):
                return moved_to(part, values[span], widen)
            part.data = moved_to(part, values[span], False)
            return part

        moved = map_parts(value, move)
        return value if in_module else moved


def _params(lf: LabelingFunction) -> dict[str, Any]:
    return lf.params if isinstance(lf, SoftLabelingFunction) else {}


def _copies(lfs: list[LabelingFunction]) -> list[LabelingFunction]:
    """Copy rules and their parameters, but not their resources or preprocessors."""
    memo: dict[int, Any] = {}
    rules = RuleList(map(copy.copy, lfs))
    for lf in rules:
        lf._pre = list(lf._pre)
        if isinstance(lf, SoftLabelingFunction):
            lf.params = {name: copied(value, memo) for name, value in lf.params.items()}
            lf.declared = dict(lf.declared)
    return rules
