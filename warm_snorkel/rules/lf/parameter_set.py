"""All the refinable numbers of a list of rules, as one flat vector."""

import copy
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from snorkel.labeling import LabelingFunction

from warm_snorkel.errors import RuleError
from warm_snorkel.limits import MAX_GRID_VALUES, MAX_PARAMETERS, MAX_RULES, check_limit
from warm_snorkel.rules.graph.grid import axis_between
from warm_snorkel.rules.lf.function import SoftLabelingFunction
from warm_snorkel.rules.lf.param import (
    Param,
    copied,
    element_names,
    is_whole,
    leaves_of,
    map_leaves,
    moved_to,
    numbers_in,
    on_grid,
)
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
        self.snapshots = _copies(self.lfs)
        self._leaves: list[dict[str, list[ParameterLeaf]]] = []
        self._declared: dict[int, tuple[Param, bool]] = {}  # by parameter index, and whether it is whole
        spans: dict[Any, range] = {}  # of the leaves so far, by what makes two of them one
        blocks, total = [np.empty((0, 3))], 0
        for at, (lf, snapshot) in enumerate(zip(self.lfs, self.snapshots, strict=True)):
            self._leaves.append({})
            for name, value in _params(lf).items():
                declared = lf.declared.get(name)
                leaves = self._leaves[at][name] = []
                own = zip(_leaves(value, declared), _leaves(snapshot.params[name], declared), strict=True)
                for (path, leaf), (_, kept) in own:
                    numbers = _numbers(lf, name, leaf)
                    if numbers is None:
                        leaves.append(ParameterLeaf(name + path, kept, None))
                        continue
                    # A value edited through `lf.params` no longer matches the Param that it came from.
                    key: Any = (id(declared) if declared else (at, name), path, numbers.tobytes())
                    if isinstance(leaf, torch.nn.Parameter):
                        key = id(leaf)
                    if key not in spans:
                        spans[key] = range(total, total + numbers.size)
                        total += numbers.size
                        what = f"numbers to refine, counting up to {name!r} of rule {lf.name!r}"
                        fix = "Freeze weights with requires_grad_(False), or move them to resources."
                        check_limit(what, total, MAX_PARAMETERS, fix)
                        blocks.append(_with_range(numbers.ravel(), declared))
                        if declared:
                            self._declared |= dict.fromkeys(spans[key], (declared, is_whole(leaf)))
                    leaves.append(ParameterLeaf(name + path, kept, spans[key]))
        self.initial, self.lower, self.upper = np.concatenate(blocks).T.copy()

    def leaves(self, rule: int) -> dict[str, list[ParameterLeaf]]:
        """Give each parameter's numbers, arrays and tensors, in the order that `map_leaves` visits them."""
        return self._leaves[rule]

    def all_leaves(self, rule: int) -> list[ParameterLeaf]:
        """List all the leaves of a rule."""
        return [leaf for leaves in self._leaves[rule].values() for leaf in leaves]

    def indices(self, rule: int) -> dict[str, list[int]]:
        """Give the parameter indices of each name in a rule's `params`."""
        return {
            name: [param_index for leaf in leaves for param_index in leaf.param_indices or ()]
            for name, leaves in self._leaves[rule].items()
        }

    def named(self, rule: int) -> list[tuple[str, int]]:
        """List the name and parameter index of each number of the rule at this position."""
        pairs: list[tuple[str, int]] = []
        for name, value, param_indices in self.all_leaves(rule):
            if param_indices:
                shape = () if self._choices_at(param_indices[0]) else getattr(value, "shape", ())
                pairs += zip(element_names(name, shape), param_indices, strict=True)
        return pairs

    def _choices_at(self, param_index: int) -> Sequence[Any]:
        """The choices that this parameter index counts through, if they are not numbers."""
        param, _ = self._declared.get(param_index, (None, False))
        return param.choices if param and param.choices and param.by_position else ()

    def shown(self, param_index: int, value: float) -> Any:
        """Give what a number of the flat vector means: itself, or the choice at that position."""
        choices = self._choices_at(param_index)
        return choices[round(value)] if choices and np.isfinite(value) else value

    def axis(self, param_index: int) -> np.ndarray:
        """Give the rising values at which to run a body, for a parameter with choices or finite bounds."""
        (param, whole), guess = self._declared[param_index], self.initial[param_index]
        if param.choices is None:
            return axis_between(*param.limits, guess, whole)
        if param.by_position:
            return np.arange(len(param.choices), dtype=float)
        choices = np.unique(np.array(param.choices, float))
        choices[np.abs(choices - guess).argmin()] = guess  # 0.3 stands for 0.30000000000000004
        return choices

    def refined(self, values: np.ndarray, only: int | None = None) -> list[LabelingFunction]:
        """Build new rules that hold `values`, of shape (parameters,); or only the rule at one position."""
        values = np.asarray(values, dtype=float)
        chosen = slice(None) if only is None else slice(only, only + 1)
        rules = _copies(self.snapshots[chosen])
        declared: dict[tuple[int, Any], Param] = {}
        for lf, snapshot, leaves in zip(rules, self.snapshots[chosen], self._leaves[chosen], strict=True):
            for name, value in _params(lf).items():
                own = [leaf.param_indices for leaf in leaves[name]]
                old = lf.declared.get(name)
                if any(span and (values[span] != self.initial[span]).any() for span in own):
                    lf.params[name] = self._moved(value, old, own, values, widen=lf.label is not None)
                    lf._unrefined = snapshot
                if old:
                    # Built without checks: rounding to float32 may step just past a bound.
                    new = lf.declared[name] = declared.setdefault((id(old), tuple(own)), copy.copy(old))
                    object.__setattr__(new, "value", lf.params[name])
        return rules

    def _moved(
        self, value: Any, param: Param | None, spans: list[Any], values: np.ndarray, widen: bool
    ) -> Any:
        if param and param.by_position:
            return self.shown(spans[0][0], values[spans[0][0]])
        remaining = iter(spans)

        def move(_: str, leaf: Any) -> Any:
            span = next(remaining)
            if not span or (values[span] == self.initial[span]).all():
                return leaf
            if (exact := on_grid(leaf, values[span], param)) is not None:
                return exact
            if not isinstance(leaf, torch.nn.Parameter):
                return moved_to(leaf, values[span], widen)
            leaf.data = moved_to(leaf, values[span], False)
            return leaf

        moved = map_leaves(value, move)
        return value if isinstance(value, torch.nn.Module) else moved


def _leaves(value: Any, param: Param | None) -> list[tuple[str, Any]]:
    return [("", value)] if param and param.by_position else leaves_of(value)


def _numbers(lf: SoftLabelingFunction, name: str, leaf: Any) -> np.ndarray | None:
    """Give the numbers that stand for a leaf of the parameter `name`; None if it cannot be refined."""
    param = lf.declared.get(name)
    if param and param.choices is not None and not len(param.numbers(leaf)):
        raise RuleError(f"Rule {lf.name!r} has {name}={lf.params[name]!r}, which is not among its choices.")
    numbers = param.numbers(leaf) if param and param.by_position else numbers_in(leaf)
    return numbers if numbers is not None and np.isfinite(numbers).all() else None


def _with_range(guess: np.ndarray, param: Param | None) -> np.ndarray:
    """Give each number beside the lowest and highest that may stand for its parameter, as (n, 3)."""
    low, high = param.limits if param else (-np.inf, np.inf)
    if param and param.choices is not None and len(param.choices) <= MAX_GRID_VALUES:
        numbers = np.r_[np.arange(len(param.choices)) if param.by_position else param.choices, guess]
        low, high = float(numbers.min()), float(numbers.max())
    return np.column_stack(np.broadcast_arrays(guess, low, high))


def _params(lf: LabelingFunction) -> dict[str, Any]:
    return lf.params if isinstance(lf, SoftLabelingFunction) else {}


def _copies(lfs: list[LabelingFunction]) -> list[LabelingFunction]:
    """Copy rules and their parameters, but not their resources or preprocessors."""
    memo: dict[int, Any] = {}
    rules = RuleList(map(copy.copy, lfs))
    for lf in rules:
        if "_pre" in vars(lf):  # a subclass need not run Snorkel's `__init__`
            vars(lf)["_pre"] = list(lf._pre)
        if isinstance(lf, SoftLabelingFunction):
            lf.params, lf.declared = dict(lf.params), dict(lf.declared)
            for name, value in lf.params.items():
                if not (lf._has_choices(name) and lf.declared[name].by_position):
                    lf.params[name] = copied(value, memo)
    return rules
