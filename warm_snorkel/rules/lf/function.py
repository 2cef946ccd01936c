"""Labeling functions with named, refinable numbers."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from snorkel.labeling import LabelingFunction, labeling_function
from snorkel.preprocess import BasePreprocessor
from snorkel.types import DataPoint

from warm_snorkel.errors import RuleError
from warm_snorkel.limits import MAX_CLASSES
from warm_snorkel.rules.expressions.dtype_promotion import PromotingTensor
from warm_snorkel.rules.lf.param import Param, leaves_of, map_leaves, numbers_in
from warm_snorkel.rules.lf.pickling import ByValue
from warm_snorkel.rules.lf.votes import ABSTAIN, VECTORS, as_likeliest, as_number, as_score, as_vote

_PLAIN = frozenset({int, float})


class SoftLabelingFunction(LabelingFunction):
    """A Snorkel labeling function whose named numbers can be refined.

    Parameters
    ----------
    name, f, resources, pre
        As in Snorkel's `LabelingFunction`
    params
        The guessed values, passed to `f` by keyword. A `Param` adds bounds or choices, or shares one.
    label
        If given, `f` returns a score in [0, 1], and the rule votes this class from 0.5 up.
        `f` then receives its parameters as float64 tensors. Otherwise it returns a class id, -1 to
        abstain, or a vector with a probability for each class, whose likeliest class is the vote.

    Attributes
    ----------
    params
        The current values, by name
    declared
        The `Param` of each name that was given one, with its bounds or choices

    Examples
    --------
    >>> from types import SimpleNamespace
    >>> old = SoftLabelingFunction("old", lambda x, age: 1 if x.age > age else -1, params={"age": 60})
    >>> old(SimpleNamespace(age=71)), old.params
    (1, {'age': 60})
    """

    def __init__(
        self,
        name: str,
        f: Callable[..., Any],
        resources: Mapping[str, Any] | None = None,
        pre: list[BasePreprocessor] | None = None,
        *,
        params: Mapping[str, Any] | None = None,
        label: int | None = None,
    ) -> None:
        super().__init__(name, f, resources, pre)
        params = {} if params is None else params
        _check_arguments(name, f, self._resources, params)
        if label is not None and not (isinstance(label, int | np.integer) and 0 <= label < MAX_CLASSES):
            raise RuleError(
                f"Rule {name!r} has label={label!r}. Give a class id from 0 to {MAX_CLASSES - 1}."
            )
        self.label = None if label is None else int(label)
        self.params = {key: item.value if isinstance(item, Param) else item for key, item in params.items()}
        self.declared = {key: item for key, item in params.items() if isinstance(item, Param)}
        self._unrefined: SoftLabelingFunction | None = None  # this rule before its values were moved
        self._uses_torch = label is not None or any(
            isinstance(leaf, torch.Tensor) for _, leaf in leaves_of(self.params)
        )

    def __call__(self, x: DataPoint) -> int:
        """Give the class id for a data point, or -1 to abstain."""
        if self._pre:
            x = self._preprocess_data_point(x)
        if self._uses_torch or self._resources or self._unrefined:
            return self._vote(x)
        result = self._f(x, **self.params)
        return result if type(result) is int else self._checked(result)

    def __repr__(self) -> str:
        return f"{super().__repr__()}, Params: {self.params}"

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {name: ByValue(vars(self)[name]) for name in ("_f", "_pre", "_resources")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A shallow copy hands the wrappers straight back.
        for name, item in state.items():
            self.__dict__[name] = item.value if type(item) is ByValue else item

    def _vote(self, x: DataPoint) -> int:
        """Run the body on a data point that has been through `pre`."""
        try:
            if self._uses_torch:
                return self._torch_vote(x)
            result = self._f(x, **self._resources, **self.params)
            return result if type(result) is int else self._checked(result)
        except Exception:
            if self._unrefined is None:
                raise
        # A branch that fails only at refined values abstains, as it does in the model.
        self._unrefined._vote(x)
        return ABSTAIN

    @property
    def _bounded(self) -> bool:
        """Refinement may carry an unsquashed score past 0 or 1, which is no fault of the author's."""
        return self._unrefined is None

    def _torch_vote(self, x: DataPoint) -> int:
        with torch.no_grad():
            body = partial(self._f, **self._resources)
            result = call_first((partial(body, **each) for each in self._argument_sets()), x)
        if self.label is None:
            return self._checked(as_number(result))
        return self.label if as_score(self.name, result, bounded=self._bounded) >= 0.5 else ABSTAIN

    def _checked(self, result: Any) -> Any:
        if isinstance(result, VECTORS) and isinstance(as_number(result), VECTORS):
            return as_likeliest(self.name, result)
        return result if isinstance(result, bool | np.bool_ | np.integer) else as_vote(self.name, result)

    def _argument_sets(self) -> Iterator[dict[str, Any]]:
        """Give the ways to pass the parameters. A score's body gets tensors, as far as it can take them."""
        if self.label is not None:
            given = self.params.items()
            first = {name: value if self._has_choices(name) else as_tensors(value) for name, value in given}
            yield first
            if bounded := {name: value for name, value in given if self._has_bounds(name)}:
                yield first | bounded
        yield map_leaves(self.params, lambda _, leaf: leaf)

    def _has_choices(self, name: str) -> bool:
        return name in self.declared and self.declared[name].choices is not None

    def _has_bounds(self, name: str) -> bool:
        return name in self.declared and bool(np.isfinite(self.declared[name].limits).all())


def call_first(functions: Iterable[Callable[[Any], Any]], x: Any) -> Any:
    """Give the result of the first function that does not raise, or else raise the first error."""
    errors = []
    for function in functions:
        try:
            return function(x)
        except Exception as error:
            errors.append(error)
    raise errors[0]


def as_tensors(value: Any) -> Any:
    """Give a parameter as a `label=` body receives it."""
    if type(value) in _PLAIN:
        return torch.scalar_tensor(float(value), dtype=torch.float64)
    if isinstance(value, Mapping):
        return {key: as_tensors(item) for key, item in value.items()}
    if isinstance(value, torch.nn.Module):
        return map_leaves(value, lambda _, weight: weight)
    numbers = rectangular(value)
    if numbers is None:
        return [as_tensors(item) for item in value] if isinstance(value, list | tuple) else value
    tensor = torch.tensor(numbers)
    return tensor.as_subclass(PromotingTensor) if tensor.ndim else tensor


def rectangular(value: Any) -> np.ndarray | None:
    """Give a number or evenly nested numbers as one float64 array; None for anything else."""
    if not isinstance(value, list | tuple):
        return numbers_in(value)
    if all(type(item) in _PLAIN for item in value):
        return np.array(value, dtype=float)
    items = [item for item in map(rectangular, value) if item is not None]
    return np.stack(items) if len(items) == len(value) and len({i.shape for i in items}) == 1 else None


def _check_arguments(name: str, f: Any, resources: Mapping[str, Any], params: Any) -> None:
    if not isinstance(params, Mapping) or not all(isinstance(key, str) for key in params):
        raise RuleError(f"Rule {name!r} has params={params!r}. Give names and values, such as {{'low': 3}}.")
    for key, value in params.items():
        if any(path and isinstance(leaf, Param) for path, leaf in leaves_of(value)):
            raise RuleError(
                f"Rule {name!r} has a Param inside {key!r}. Wrap the whole value, as in Param([1, 2], "
                "bounds=(0, 5)), or give each number its own name."
            )
        if key in resources:
            raise RuleError(f"Rule {name!r} has {key!r} in both params and resources. Keep one of them.")
    try:
        signature = inspect.signature(f, follow_wrapped=False)
    except ValueError:  # some built-in functions have none
        return
    try:
        signature.bind_partial(None, **resources, **params)
        signature.bind(None, **resources, **params)
    except TypeError as error:
        raise RuleError(
            f"The function of rule {name!r} does not fit its params and resources: {error}. "
            "It must take the row, then one argument for each of their names."
        ) from None


class soft_labeling_function(labeling_function):
    """Turn a function into a `SoftLabelingFunction`, which describes the arguments.

    Examples
    --------
    >>> from types import SimpleNamespace
    >>> @soft_labeling_function(params={"shortest": 5})
    ... def short(x, shortest):
    ...     return 0 if len(x.text.split()) < shortest else -1
    >>> short(SimpleNamespace(text="nice song"))
    0
    """

    def __init__(
        self,
        name: str | None = None,
        resources: Mapping[str, Any] | None = None,
        pre: list[BasePreprocessor] | None = None,
        *,
        params: Mapping[str, Any] | None = None,
        label: int | None = None,
    ) -> None:
        super().__init__(name, resources, pre)
        self.params = params
        self.label = label

    def __call__(self, f: Callable[..., Any]) -> SoftLabelingFunction:
        """Wrap the function, taking its name unless one was given."""
        return SoftLabelingFunction(
            self.name or f.__name__, f, self.resources, self.pre, params=self.params, label=self.label
        )
