"""One rule, ready to be run for real or with proxies for its parameters."""

import copy
from collections.abc import Callable, Iterable, Mapping
from datetime import date, timedelta
from enum import Enum, auto
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from snorkel.labeling import LabelingFunction

from warm_snorkel.limits import MAX_GRID_VALUES, check_limit
from warm_snorkel.rules.expressions.expression import Kind
from warm_snorkel.rules.graph.errors import Unrefinable, unrefinable
from warm_snorkel.rules.graph.grid import Grid
from warm_snorkel.rules.lf.function import SoftLabelingFunction, call_first, rectangular
from warm_snorkel.rules.lf.param import map_leaves
from warm_snorkel.rules.lf.parameter_set import ParameterLeaf, ParameterSet
from warm_snorkel.rules.lf.votes import BadResult, as_class, as_score
from warm_snorkel.rules.proxies.array import Array
from warm_snorkel.rules.proxies.base import Lifted, is_proxy, undeferred
from warm_snorkel.rules.proxies.patching import Rebound
from warm_snorkel.rules.proxies.paths import FAULT, Run
from warm_snorkel.rules.proxies.scalar import Number, input_expression, kind_of
from warm_snorkel.rules.proxies.tensor import Tensor, parameter_tensor

_OWN_CALLS = (LabelingFunction.__call__, SoftLabelingFunction.__call__)


class ArrayMode(Enum):
    """How an array meets a parameter, from the first way that is tried to the last."""

    WHOLE = auto()
    SUBSCRIPTS = auto()  # and the body is rewritten so that `array[mask]` works
    ELEMENTS = auto()


class Body:
    """A rule's function, apart from its preprocessors.

    Without a `ParameterSet`, its parameters are taken as constants.
    """

    def __init__(
        self, lf: LabelingFunction, parameters: ParameterSet | None = None, position: int = 0
    ) -> None:
        self.lf = lf
        self.name: str = lf.name
        self.soft = isinstance(lf, SoftLabelingFunction)
        self.label: int | None = lf.label if self.soft else None
        self.leaves: list[ParameterLeaf] = parameters.all_leaves(position) if parameters else []
        self.names = {at: name for name, at in parameters.named(position)} if parameters else {}
        self._values = parameters.snapshots[position].params if parameters and self.soft else {}
        self.initial = parameters.initial if parameters else np.empty(0)
        # A subclass may do anything in a call of its own, so it gets the real, untouched row.
        self.opaque = (
            type(lf).__call__ not in _OWN_CALLS
            or type(lf)._preprocess_data_point is not LabelingFunction._preprocess_data_point
        )
        self.pre: list[Any] = [] if self.opaque else lf._pre
        self.symbolic = parameters is not None and (bool(self.leaves) or self.label is not None)
        self._parameters, self._position = parameters, position
        self._indices = parameters.indices(position) if parameters else {}
        # The parameters that reach the body as real values, at each point of a grid.
        self.on_grid = frozenset(name for name in self._indices if lf._has_choices(name))
        self.arrays = ArrayMode.WHOLE
        self.first_error: Exception | None = None  # why whole arrays did not work

    def changed(self, **attributes: Any) -> "Body":
        body = copy.copy(self)
        for cached in ("call", "rebound"):
            vars(body).pop(cached, None)
        vars(body).update(attributes)
        return body

    @property
    def grid_indices(self) -> set[int]:
        return {param_index for name in self.on_grid for param_index in self._indices[name]}

    @property
    def grid_text(self) -> str:
        names = [name for name in self._indices if name in self.on_grid]
        return ", ".join(f"{name} = {self.lf.params[name]!r}" for name in names)

    def at_points(self, grid: Grid) -> list["Body"]:
        """Give this body at each point of its grid."""
        assert self._parameters is not None
        rebound, values, bodies = self.rebound, self.initial.copy(), []
        for point in grid.points:
            values[list(grid.param_indices)] = point
            (lf,) = self._parameters.refined(values, self._position)
            bodies.append(self.changed(lf=lf, rebound=rebound))
        return bodies

    def bounded(self, param_indices: Iterable[int]) -> frozenset[str]:
        """Name those of some parameters (by default, all) that could still be put on a grid."""
        wanted = set(param_indices or self.names)
        return frozenset(
            name
            for name, own in self._indices.items()
            if name not in self.on_grid and wanted.intersection(own) and self.lf._has_bounds(name)
        )

    @cached_property
    def call(self) -> Callable[[Any], Any]:
        """The real function of a row that has been through `pre`."""
        if self.opaque:
            return self.lf
        if self.soft:
            return self.lf._vote
        return partial(self.lf._f, **self.lf._resources) if self.lf._resources else self.lf._f

    def rebound_call(self) -> Callable[[Any], Any]:
        """Like `call`, for a soft rule, but sharing its helpers' results with the runs on proxies."""
        rule = copy.copy(self.lf)
        rule._f, rule._resources = self.rebound.function, self.rebound.resources
        return rule if self.opaque else rule._vote

    @cached_property
    def rebound(self) -> Rebound:
        subscripts = self.arrays is ArrayMode.SUBSCRIPTS
        return Rebound(self.lf._f, self.lf._resources, subscripts, remembers=bool(self.on_grid))

    @property
    def row_name(self) -> str:
        return next(iter(getattr(getattr(self.lf._f, "__code__", None), "co_varnames", ())), "x")

    def unrefinable(self, why: str, param_indices: Iterable[int] = ()) -> Unrefinable:
        wanted = sorted(param_indices or self.names.keys() - self.grid_indices)
        fix = "Make the vote depend on nothing but the row, the parameters and the resources"
        if names := [name for name, own in self._indices.items() if set(own).intersection(wanted)]:
            fix = _grid_advice(names[0], self._values[names[0]])
        error = unrefinable(self.name, (self.names[param_index] for param_index in wanted), why, fix)
        error.param_indices = frozenset(param_indices)
        return error

    def check_parameters(self) -> None:
        for name in self.on_grid:
            what = f"choices for {name!r} of rule {self.name!r}"
            check_limit(what, len(self.lf.declared[name].choices), MAX_GRID_VALUES, "Give fewer, or bounds.")
        for name, value, param_indices in self.leaves:
            if param_indices is None:
                shown = "a Series" if isinstance(value, pd.Series) else repr(value)
                raise unrefinable(self.name, [name], f"{shown} is not a finite number", _number_advice(value))

    def with_proxies(self, run: Run) -> Callable[[Any], Any]:
        """Give the rebound function of a row, with parameters that report to `run`."""
        function, proxies = partial(self.rebound.function, **self.rebound.resources), {}
        if not self.soft:
            return function
        if self.symbolic:
            assert self._parameters is not None
            for name, leaves in self._parameters.leaves(self._position).items():
                if name not in self.on_grid:
                    proxies[name] = self._proxy(run, self._values[name], leaves[::-1])
        if self.opaque and self.label is None:  # its own call may read the parameters, or change the vote
            rule = copy.copy(self.lf)
            rule._f, rule._resources, rule.params = function, {}, rule.params | proxies
            rule._unrefined, rule._uses_torch = None, False
            return rule
        functions = [partial(function, **(each | proxies)) for each in self.lf._argument_sets()]
        are_alike = len(functions) == 1 or len(proxies) == len(self.lf.params)
        return functions[0] if are_alike else partial(call_first, functions)

    def _proxy(self, run: Run, value: Any, remaining: list[ParameterLeaf]) -> Any:
        """Mirror what `SoftLabelingFunction` passes to the body."""
        if self.label is None or isinstance(value, torch.nn.Module):
            return map_leaves(value, lambda *_: _leaf_proxy(run, remaining.pop()))
        if isinstance(value, Mapping):
            return {key: self._proxy(run, item, remaining) for key, item in value.items()}
        numbers = rectangular(value)
        if numbers is None:
            return [self._proxy(run, item, remaining) for item in value]
        param_indices: list[int] = []
        map_leaves(value, lambda *_: param_indices.extend(remaining.pop().param_indices or ()))
        if not param_indices:
            return torch.tensor(numbers)
        span = range(param_indices[0], param_indices[-1] + 1)
        return parameter_tensor(run, span, numbers.shape, torch.float64)

    def outcome(self, run: Run, result: Any) -> tuple[int, Lifted | None]:
        """Read a branch's result as a vote, and for a score, the comparison that the vote also needs."""
        try:
            if self.label is not None:
                return self._scored(run, result, self.label)
            if is_proxy(result):
                result.refuse("it is returned as the vote; for a score, add label=")
            return as_class(self.name, result), None
        except BadResult:
            return FAULT, None

    def _scored(self, run: Run, score: Any, label: int) -> tuple[int, Lifted | None]:
        score = undeferred(score)
        if isinstance(score, np.ndarray) and score.size == 1:
            score = score.item()
        if type(score) is Array or (type(score) is Tensor and score.example().numel() != 1):
            return FAULT, None
        if is_proxy(score):
            expr, inputs = score.lifted("ge")
        else:
            score = as_score(self.name, score, bounded=self.lf._bounded)
            if score != score:
                return -1, None
            expr, inputs = input_expression(run, score, "ge"), (score,)
        half = input_expression(run, 0.5, "ge")
        return label, (run.graph.combine("ge", (expr, half), Kind.PYTHON, "score"), (*inputs, 0.5))


def _number_advice(value: Any) -> str:
    if isinstance(value, date | timedelta | np.datetime64 | np.timedelta64):
        return "Name a count instead, and write timedelta(days=n) in the body"
    if isinstance(value, pd.Series):
        return "Give the Series' to_dict()"
    return f"List the values to try, as in Param({value!r}, choices=[{value!r}, ...])"


def _grid_advice(name: str, value: Any) -> str:
    """Say how to have the body run at a grid of values, with an example made from the guess."""
    if type(value) not in (int, float):
        return f"Give {name!r} finite bounds or choices to try, as in Param(..., bounds=(low, high))"
    low, high = sorted([type(value)(value / 2), value * 2]) if value else (value - 1, value + 1)
    return (
        f"Give it finite bounds or choices to try, as in {name!r}: Param({value}, bounds=({low}, {high})) "
        f"or Param({value}, choices={sorted({low, value, high})})"
    )


def _leaf_proxy(run: Run, leaf: ParameterLeaf) -> Any:
    _, value, param_indices = leaf
    if not param_indices:
        return value
    if isinstance(value, torch.Tensor):
        dtype = value.dtype if value.is_floating_point() else torch.float64
        return parameter_tensor(run, param_indices, tuple(value.shape), dtype)
    cells = np.empty(len(param_indices), dtype=object)
    for at, (param_index, number) in enumerate(zip(param_indices, given_numbers(value), strict=True)):
        kind, exotic = kind_of(number, "ge")
        expr = run.graph.source("parameter", param_index, kind, (param_index,), exotic)
        expr.sample = number
        cells[at] = Number(run, expr)
    if isinstance(value, np.ndarray):
        run.inexact = True
        return cells.reshape(value.shape)
    return cells[0]


def given_numbers(value: Any) -> list[Any]:
    """List a leaf's numbers with the types that the user gave them."""
    if isinstance(value, torch.Tensor):
        return value.flatten().tolist()
    return list(value.flat) if isinstance(value, np.ndarray) else [value]
