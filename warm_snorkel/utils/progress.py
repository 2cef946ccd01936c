"""Progress bars that appear only once the work has taken a second."""

from collections.abc import Iterable
from typing import Any, TypeVar

from tqdm import tqdm

T = TypeVar("T")

BAR_OPTIONS: dict[str, Any] = {"delay": 1, "leave": False}


def bar(items: Iterable[T], title: str, unit: str, shown: bool, total: int | None = None) -> Iterable[T]:
    return tqdm(items, desc=title, unit=unit, total=total, disable=not shown, **BAR_OPTIONS)
