"""A preprocessor whose field can be computed for many rows at once."""

import copy
from collections.abc import Hashable, Mapping, Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np
import pandas as pd
from snorkel.preprocess import Preprocessor
from snorkel.types import DataPoint

from warm_snorkel.errors import RuleError

# While one of our appliers runs: what each preprocessor has given in it so far.
RUN: ContextVar[dict["BatchField", Any] | None] = ContextVar("run", default=None)


class BatchError(RuleError):
    """A batch failed. That is no fault of a row, so no applier of ours tolerates it."""


class BatchField(Preprocessor):
    """Adds the field `name`, which a subclass computes from the cells of `column`."""

    def __init__(self, name: str, column: Hashable, function: Any, version: object) -> None:
        super().__init__(name, field_names={})
        self.column, self.function, self.version = column, function, version

    def results(self, cells: Sequence[Any], progress_bar: bool = False) -> list[Any]:
        """Give the field for each cell, or raise `BatchError`."""
        raise NotImplementedError

    def cell(self, x: DataPoint) -> Any:
        """The cell that the field is made from. An earlier preprocessor may have added it."""
        added = _added(x)
        return added[self.column] if self.column in added else cell_of(x, self.column)

    def __call__(self, x: DataPoint) -> DataPoint:
        """Give a copy of the data point, with the field."""
        (result,) = self.results([self.cell(x)])
        return self._update_fields(x, {self.name: result})

    def _update_fields(self, x: DataPoint, mapped_fields: Mapping[str, Any]) -> DataPoint:
        if isinstance(x, Mapping):
            return {**x, **mapped_fields}
        if not isinstance(x, pd.Series):
            return super()._update_fields(copy.copy(x), mapped_fields)
        # As an attribute, the field would be lost when the next preprocessor copies the row.
        own = pd.Series(x)  # past the guards on columns with names such as `index`
        cells = {**dict(zip(own.index, own.array, strict=True)), **_added(x), **mapped_fields}
        return pd.Series(np.fromiter(cells.values(), object), list(cells), object, own.name)


def _added(x: DataPoint) -> dict[Any, Any]:
    """The fields that Snorkel's preprocessors have set on a Series, as attributes."""
    attributes = vars(x) if isinstance(x, pd.Series) else {}
    return {
        name: each for name, each in attributes.items() if name[0] != "_" and not hasattr(pd.Series, name)
    }


def cell_of(x: DataPoint, column: Any) -> Any:
    """Ask by key where that works, since a Series has attributes of its own, such as `name`."""
    return x[column] if hasattr(type(x), "get") else getattr(x, column)
