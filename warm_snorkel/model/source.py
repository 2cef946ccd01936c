"""Takes whatever the user passes as rows, and runs the model's rules on it."""

import sys
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from snorkel.labeling import LabelingFunction

from warm_snorkel.errors import WarmError
from warm_snorkel.model.arrays import Positions
from warm_snorkel.model.pool import MemoryPool, Pool, no_rows
from warm_snorkel.model.rows import Encoder, Rows, Traced, as_matrix
from warm_snorkel.rules import ParameterSet


def is_dask_frame(data: Any) -> bool:
    # Whoever holds such a frame has imported Dask, so we need not.
    return "dask.dataframe" in sys.modules and isinstance(data, sys.modules["dask.dataframe"].DataFrame)


@dataclass(frozen=True)
class Reader:
    given: ParameterSet | None  # the caller's rules
    parameters: ParameterSet | None  # the same, but a loaded model has the file's order and starting values
    order: Positions | None = None  # where each of the caller's rules is in the file's order
    progress_bar: bool = True

    def __deepcopy__(self, _: Any) -> Self:
        return self  # it never changes, and the rules' resources may be huge or impossible to copy

    @classmethod
    def of(cls, lfs: Sequence[LabelingFunction] | None) -> Self:
        parameters = None if lfs is None else ParameterSet(lfs)
        if parameters is not None and not parameters.lfs:
            raise WarmError("lfs must be a list of at least one labeling function.")
        return cls(parameters, parameters)

    def reordered(self, parameters: ParameterSet | None) -> Self:
        if parameters is None or self.given is None:
            return self
        place = {lf.name: rule for rule, lf in enumerate(parameters.lfs)}
        return replace(self, parameters=parameters, order=np.array([place[lf.name] for lf in self.given.lfs]))

    def outward(self, by_rule: np.ndarray) -> np.ndarray:
        """Put an array's first axis in the caller's order of rules."""
        return by_rule if self.order is None else by_rule[self.order]

    def inward(self, by_rule: np.ndarray) -> np.ndarray:
        return by_rule if self.order is None else by_rule[np.argsort(self.order)]

    def is_frame(self, data: Any) -> bool:
        return isinstance(data, pd.DataFrame) or is_dask_frame(data)

    def count_rules(self, data: Any) -> int:
        if self.parameters is None and not self.is_frame(data):
            return data.shape[1]
        return len(self._rules().lfs)

    def checked(self, data: Any) -> Any:
        """A frame as it is, and anything else as a matrix."""
        return data if self.is_frame(data) else as_matrix(data)

    def tracer(self, features: Sequence[Hashable], cardinality: int) -> Callable[..., Traced]:
        return partial(Traced.of_frame, parameters=self._rules(), features=features, cardinality=cardinality)

    def pool(self, data: Any, features: Sequence[Hashable], cardinality: int) -> Pool:
        if is_dask_frame(data):
            from warm_snorkel.model.dask_pool import DaskPool

            return DaskPool(
                data, self.tracer(features, cardinality), self._rules(), cardinality, self.progress_bar
            )
        if not len(data):
            raise no_rows()
        if self.is_frame(data):
            traced = self.tracer(features, cardinality)(data, progress_bar=self.progress_bar)
            return MemoryPool(traced, data, self.parameters, cardinality)
        traced = self._of_matrix(data, cardinality, self.count_rules(data))
        return MemoryPool(traced, None, self.parameters, cardinality)

    def apply(self, function: Callable[[Rows], np.ndarray], data: Any, encoder: Encoder, n_rules: int) -> Any:
        """Encode new rows as the pool's were, and give `function`'s line for each."""
        if not self.is_frame(data):
            return function(encoder.encode(self._of_matrix(data, encoder.cardinality, n_rules)))
        tracer = self.tracer(encoder.features.columns, encoder.cardinality)
        if is_dask_frame(data):
            from warm_snorkel.model.dask_graphs import apply_lazily

            return apply_lazily(lambda frame: function(encoder.encode(tracer(frame))), data)
        return function(encoder.encode(tracer(data, progress_bar=self.progress_bar)))

    def _of_matrix(self, L: Any, cardinality: int, n_rules: int) -> Traced:
        traced = Traced.of_matrix(L, cardinality, n_rules)
        return traced if self.order is None else replace(traced, votes=self.inward(traced.votes.T).T.copy())

    def _rules(self) -> ParameterSet:
        if self.parameters is None:
            raise WarmError(
                "This model has no rules to apply to a frame. Build it with `lfs=[...]`; "
                "if the frame holds votes, pass `df.to_numpy()`."
            )
        return self.parameters
