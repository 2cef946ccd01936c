"""Parameter values: `Param`, and the numbers inside lists, arrays, tensors and modules."""

import copy
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set, Sized
from dataclasses import dataclass, field
from itertools import islice
from numbers import Real
from typing import Any

import numpy as np
import torch

from warm_snorkel.errors import RuleError
from warm_snorkel.limits import MAX_GRID_VALUES


@dataclass(frozen=True, eq=False)
class Param:
    """A guessed value with bounds or choices. One object used in several rules is refined as one value.

    Parameters
    ----------
    value
        A number, or a list, dict, array, tensor or `torch.nn.Module` of numbers
    bounds
        The lowest and highest value that refinement may give each number; None leaves a side open.
        With both, the parameter may also go into code that cannot be traced, such as SciPy or a slice.
    choices
        The only values that refinement may give: numbers, or anything else, such as strings or pairs
    guess, answers
        Written beside a refined value: the guess that it came from, and a digest of the answered rows.
        Taught those answers again, a model starts from `guess`, so that they count once.

    Examples
    --------
    >>> Param(1.0, bounds=(0, None)).limits
    (0.0, inf)
    """

    value: Any
    bounds: tuple[float | None, float | None] | None = None
    choices: Sequence[Any] | None = field(default=None, kw_only=True)
    guess: Any = field(default=None, kw_only=True)
    answers: str | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if self.choices is not None:
            self._check_choices(self.choices)
            return
        low, high = self.limits
        if not low < high:
            raise RuleError(f"bounds={self.bounds!r} leave no room. Give (low, high) with low below high.")
        for _, leaf in leaves_of(self.value):
            numbers = numbers_in(leaf)
            if numbers is not None and ((numbers < low) | (numbers > high)).any():
                raise RuleError(
                    f"The value {self.value!r} is outside bounds={self.bounds!r}. Move it or widen them."
                )

    def _check_choices(self, choices: Any) -> None:
        if self.bounds is not None:
            raise RuleError("A Param has both bounds and choices. Keep one of them.")
        if isinstance(choices, str | bytes | Mapping) or not isinstance(choices, Iterable):
            raise RuleError(
                f"choices={choices!r} is not a list. Give the values to try, such as [8, 16, 48]."
            )
        if isinstance(choices, Sized) and len(choices) > MAX_GRID_VALUES:
            return  # `fit` refuses these, and names the rule
        if isinstance(choices, Set):
            choices = sorted(choices, key=repr)
        elif isinstance(choices, np.ndarray):
            choices = choices.tolist()
        listed = list(islice(choices, MAX_GRID_VALUES + 1))
        object.__setattr__(self, "choices", tuple(listed))
        if not len(self.numbers(self.value)):
            raise RuleError(f"The value {self.value!r} is not among choices={listed!r}. Add it to them.")

    @property
    def by_position(self) -> bool:
        """Whether a value is known by its position among the choices, as these are not all numbers."""
        return any(
            not isinstance(choice, Real) or isinstance(choice, bool) or not math.isfinite(choice)
            for choice in islice(() if self.choices is None else self.choices, MAX_GRID_VALUES)
        )

    def numbers(self, value: Any) -> np.ndarray:
        """Give the numbers that stand for a value of this parameter; none if it is not among the choices."""
        if self.by_position:
            return np.flatnonzero([_equal(choice, value) for choice in self.choices or ()])[:1].astype(float)
        arrays = (numbers_in(leaf) for _, leaf in leaves_of(value))
        found = np.hstack([[], *(a.ravel() for a in arrays if a is not None and np.isfinite(a).all())])
        if self.choices is None or len(self.choices) > MAX_GRID_VALUES:
            return found
        is_choice = np.isclose(found[:, None], np.array(self.choices, float), rtol=1e-7, atol=1e-12)
        return found if is_choice.any(axis=1).all() else found[:0]

    @property
    def limits(self) -> tuple[float, float]:
        """The bounds as two floats, infinite where open."""
        try:
            low, high = (None, None) if self.bounds is None else self.bounds
            return -np.inf if low is None else float(low), np.inf if high is None else float(high)
        except (TypeError, ValueError):
            raise RuleError(
                f"bounds={self.bounds!r} is not a pair. Give (low, high), such as (0, 6)."
            ) from None


def _equal(a: Any, b: Any) -> bool:
    if isinstance(a, list | tuple | np.ndarray) or isinstance(b, list | tuple | np.ndarray):
        return np.array_equal(np.array(a, object), np.array(b, object))
    return a is b or (isinstance(a, bool) == isinstance(b, bool) and bool(a == b))


def map_leaves(value: Any, change: Callable[[str, Any], Any], path: str = "") -> Any:
    """Rebuild `value` with each number, array or tensor replaced by `change(path, leaf)`.

    A module comes back as a view in evaluation mode, so the original's state is never touched.
    """
    if isinstance(value, torch.nn.Module):
        weights, modules = dict(value._parameters), dict(value._modules)
        for name, weight in weights.items():
            if weight is not None and weight.requires_grad:
                weights[name] = change(f"{path}.{name}", weight)
        for name, child in modules.items():
            if child is not None:
                modules[name] = map_leaves(child, change, f"{path}.{name}")
        view = object.__new__(type(value))
        vars(view).update(vars(value), training=False, _parameters=weights, _modules=modules)
        return view
    if isinstance(value, Mapping):
        mapping = copy.copy(value) if isinstance(value, dict) else {}  # a defaultdict keeps its default
        for key, item in value.items():
            mapping[key] = map_leaves(item, change, f"{path}[{key!r}]")
        return mapping
    if isinstance(value, list | tuple):
        items = [map_leaves(item, change, f"{path}[{at}]") for at, item in enumerate(value)]
        return getattr(value, "_make", type(value))(items)
    return change(path, value)


def leaves_of(value: Any) -> list[tuple[str, Any]]:
    """List the numbers, arrays and tensors in `value`, each with its path, such as "[0]"."""
    found: list[tuple[str, Any]] = []
    map_leaves(value, lambda path, leaf: found.append((path, leaf)))
    return found


def numbers_in(leaf: Any) -> np.ndarray | None:
    """Give a leaf as a float64 array of its own shape, or None if it is not made of real numbers."""
    if isinstance(leaf, torch.Tensor):
        return None if leaf.dtype == torch.bool or leaf.is_complex() else leaf.detach().cpu().double().numpy()
    if isinstance(leaf, np.ndarray | np.generic):
        return np.asarray(leaf, dtype=float) if leaf.dtype.kind in "iuf" else None
    return np.array(float(leaf)) if isinstance(leaf, int | float) and not isinstance(leaf, bool) else None


def element_names(name: str, shape: tuple[int, ...]) -> Iterator[str]:
    """Name each number of an array, as in "w[1, 2]"."""
    return (f"{name}{list(at)}" if at else name for at in np.ndindex(shape))


def on_grid(leaf: Any, numbers: np.ndarray, param: Param | None) -> Any:
    """Give a leaf that holds `numbers` as a choice or as whole numbers; None if it need not."""
    if param is None or isinstance(leaf, torch.Tensor):
        return None
    if param.choices is not None and not isinstance(leaf, np.ndarray):
        return next((choice for choice in param.choices if choice == numbers[0]), None)
    is_limited = param.choices is not None or np.isfinite(param.limits).all()
    if not is_limited or not is_whole(leaf) or (numbers % 1).any():
        return None
    return numbers.astype(int).reshape(leaf.shape) if isinstance(leaf, np.ndarray) else int(numbers[0])


def is_whole(leaf: Any) -> bool:
    return isinstance(leaf, int) or (isinstance(leaf, np.ndarray | np.generic) and leaf.dtype.kind in "iu")


def moved_to(leaf: Any, numbers: np.ndarray, widen: bool) -> Any:
    """Give a leaf of the same kind that holds `numbers`. Integers become float64; with `widen`, all do."""
    if isinstance(leaf, torch.Tensor):
        dtype = leaf.dtype if leaf.is_floating_point() and not widen else torch.float64
        return torch.tensor(numbers, dtype=dtype).reshape(leaf.shape)
    if isinstance(leaf, np.ndarray | np.generic):
        keeps_dtype = leaf.dtype.kind == "f" and not widen
        array = numbers.astype(leaf.dtype if keeps_dtype else float).reshape(leaf.shape)
        return array if isinstance(leaf, np.ndarray) else array[()]
    return float(numbers[0])


def copied(value: Any, memo: dict[int, Any]) -> Any:
    """Copy a value deeply, even a tensor that is part of a gradient graph."""
    if isinstance(value, torch.Tensor) and not value.is_leaf:
        return value.detach().clone()
    return copy.deepcopy(value, memo)
