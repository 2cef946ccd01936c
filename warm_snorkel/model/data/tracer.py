"""Runs the rules and the embedding models over a frame. Nothing else in the model does."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from warm_snorkel.errors import RuleError, WarmError
from warm_snorkel.model.data.encoding import Traced, embedding_columns, stack_votes
from warm_snorkel.model.data.renumbering import Renumbering, renumbered_trace
from warm_snorkel.rules import ParameterSet, trace_rules
from warm_snorkel.utils.names import did_you_mean
from warm_snorkel.utils.validation import column_of


@dataclass(frozen=True)
class Tracer:
    parameters: ParameterSet
    features: Sequence[Hashable]
    cardinality: int
    renumberings: Mapping[str, Renumbering]

    def __call__(
        self, frame: pd.DataFrame, before: Traced | None = None, progress_bar: bool = False
    ) -> Traced:
        """`before` is a run of other rules on the same rows, whose features are not embedded again."""
        _check_columns(frame, self.features)
        traces = trace_rules(self.parameters, frame, progress_bar=progress_bar)
        for at, (lf, trace) in enumerate(zip(self.parameters.lfs, traces, strict=True)):
            if renumbering := self.renumberings.get(lf.name):
                trace = traces[at] = renumbered_trace(lf.name, trace, renumbering, self.cardinality)
            if trace.probabilities is not None and trace.probabilities.shape[1] != self.cardinality:
                raise RuleError(
                    f"Rule {lf.name!r} gives {trace.probabilities.shape[1]} probabilities, but there are "
                    f"{self.cardinality} classes. Give one for each, in the classes' order."
                )
            if (highest := max(trace.terms, default=0)) >= self.cardinality:
                raise RuleError(
                    f"Rule {lf.name!r} votes {highest}, but cardinality={self.cardinality} allows only the "
                    f"classes 0 to {self.cardinality - 1}. "
                    "Mend the rule, or add the class: to `cardinality`, or to `classes` in a rules file."
                )
        columns = _feature_columns(frame, self.features, progress_bar) if before is None else before.columns
        return Traced(stack_votes(traces, self.parameters.initial, len(frame)), traces, columns)


def _feature_columns(frame: pd.DataFrame, features: Sequence[Hashable], progress_bar: bool) -> pd.DataFrame:
    """An `Embed` gives a column of vectors, last, and keeps the cells that are text for their words."""
    columns = frame[list(dict.fromkeys(map(column_of, features)))]
    if embeds := embedding_columns(features):
        columns = columns.copy(deep=False)
    for name, embed in embeds.items():
        cells = frame[embed.column]
        vectors, holder = embed.vectors(cells, progress_bar), np.full(len(cells), None, object)
        if embed.column not in features:
            is_text = np.array([isinstance(cell, str) for cell in cells.tolist()], bool)
            is_text &= not embed.reads_images  # the words of a path may name its class
            columns[embed.column] = cells if is_text.all() else cells.astype(object).where(is_text)
        for row in np.flatnonzero(~np.isnan(vectors).all(axis=1)).tolist():
            holder[row] = vectors[row]
        columns[name] = holder
    return columns


def _check_columns(frame: pd.DataFrame, features: Sequence[Hashable]) -> None:
    repeated = set(frame.columns[frame.columns.duplicated()])
    for name in map(column_of, features):
        if name in repeated:
            raise WarmError(f"The frame has several columns named {name!r}. Rename or drop all but one.")
        if name not in frame.columns:
            fix = did_you_mean(name, frame.columns) or "Add the column or take it out of the features."
            raise WarmError(f"The feature {name!r} is not a column of the frame. {fix}")
