"""Parameter values: `Param`, and the numbers inside lists, arrays, tensors and modules."""

import copy
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from warm_snorkel.errors import RuleError


@dataclass(frozen=True, eq=False)
class Param:
    """A guessed value with bounds. One object used in several rules is refined as one value.

    Parameters
    ----------
    value
        A number, or a list, dict, array, tensor or `torch.nn.Module` of numbers
    bounds
        The lowest and highest value that refinement may give each number; None leaves a side open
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
    guess: Any = field(default=None, kw_only=True)
    answers: str | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        low, high = self.limits
        if not low < high:
            raise RuleError(f"bounds={self.bounds!r} leave no room. Give (low, high) with low below high.")
        for _, part in parts(self.value):
            numbers = numbers_in(part)
            if numbers is not None and ((numbers < low) | (numbers > high)).any():
                raise RuleError(
                    f"The value {self.value!r} is outside bounds={self.bounds!r}. Move it or widen them."
                )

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


def map_parts(value: Any, change: Callable[[str, Any], Any], path: str = "") -> Any:
    """Rebuild `value` with each number, array or tensor replaced by `change(path, part)`.

    A module comes back as a view in evaluation mode, so the original's state is never touched.
    """
    if isinstance(value, torch.nn.Module):
        view = object.__new__(type(value))
        vars(view).update(
            vars(value),
            training=False,
            _parameters={
                name: change(f"{path}.{name}", weight)
                if weight is not None and weight.requires_grad
                else weight
                for name, weight in value._parameters.items()
            },
            _modules={
                name: child if child is None else map_parts(child, change, f"{path}.{name}")
                for name, child in value._modules.items()
            },
        )
        return view
    if isinstance(value, Mapping):
        mapping = copy.copy(value) if isinstance(value, dict) else {}  # a defaultdict keeps its default
        for key, item in value.items():
            mapping[key] = map_parts(item, change, f"{path}[{key!r}]")
        return mapping
    if isinstance(value, list | tuple):
        items = [map_parts(item, change, f"{path}[{at}]") for at, item in enumerate(value)]
        return getattr(value, "_make", type(value))(items)
    return change(path, value)


def parts(value: Any) -> list[tuple[str, Any]]:
    """List the numbers, arrays and tensors in `value`, each with its path, such as "[0]"."""
    found: list[tuple[str, Any]] = []
    map_parts(value, lambda path, part: found.append((path, part)))
    return found


def numbers_in(part: Any) -> np.ndarray | None:
    """Give a part as a float64 array of its own shape, or None if it is not made of real numbers."""
    if isinstance(part, torch.Tensor):
        return None if part.dtype == torch.bool or part.is_complex() else part.detach().cpu().double().numpy()
    if isinstance(part, np.ndarray | np.generic):
        return np.asarray(part, dtype=float) if part.dtype.kind in "iuf" else None
    return np.array(float(part)) if isinstance(part, int | float) and not isinstance(part, bool) else None


def element_names(name: str, shape: tuple[int, ...]) -> Iterator[str]:
    """Name each number of an array, as in "w[1, 2]"."""
    return (f"{name}{list(at)}" if at else name for at in np.ndindex(shape))


def moved_to(part: Any, numbers: np.ndarray, widen: bool) -> Any:
    """Give a part of the same kind that holds `numbers`. Integers become float64; with `widen`, all do."""
    if isinstance(part, torch.Tensor):
        dtype = part.dtype if part.is_floating_point() and not widen else torch.float64
        return torch.tensor(numbers, dtype=dtype).reshape(part.shape)
    if isinstance(part, np.ndarray | np.generic):
        array = numbers.astype(part.dtype if part.dtype.kind == "f" and not widen else float).reshape(
            part.shape
        )
        return array if isinstance(part, np.ndarray) else array[()]
    return float(numbers[0])


def copied(value: Any, memo: dict[int, Any] | None = None) -> Any:
    """Copy a value deeply, even a tensor that is part of a gradient graph."""
    if isinstance(value, torch.Tensor) and not value.is_leaf:
        return value.detach().clone()
    return copy.deepcopy(value, memo)
