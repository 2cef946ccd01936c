"""Runs the rules and the embedding models over a frame. Nothing else in the model does."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from warm_snorkel.errors import RuleError, WarmError
from warm_snorkel.model.data.encoding import Traced, embedding_columns, stack_votes
from warm_snorkel.model.data.features.deferred import with_vectors
from warm_snorkel.model.data.features.embedding import Embed, check_rows_to_embed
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
        self,
        frame: pd.DataFrame,
        before: Traced | None = None,
        progress_bar: bool = False,
        defers: bool = False,
    ) -> Traced:
        """`before` is a run of other rules on the same rows, whose features are not embedded again.

        If it `defers`, texts are left to be embedded later.
        """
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
        votes = stack_votes(traces, self.parameters.initial, len(frame))
        if before is not None:
            return Traced(votes, traces, before.columns, deferred=before.deferred)
        columns, deferred = self._feature_columns(frame, progress_bar, defers)
        return Traced(votes, traces, columns, deferred=deferred)

    def _feature_columns(
        self, frame: pd.DataFrame, progress_bar: bool, defers: bool
    ) -> tuple[pd.DataFrame, dict[str, Embed]]:
        """An `Embed` gives a column of vectors, last, and keeps the cells that are text for their words."""
        given = frame[list(dict.fromkeys(map(column_of, self.features)))]
        embeds, deferred = embedding_columns(self.features), {}
        columns = given.copy(deep=False) if embeds else given
        for name, embed in embeds.items():
            cells = given[embed.column]
            check_rows_to_embed(len(cells))
            is_text = np.array([isinstance(cell, str) for cell in cells.tolist()], bool)
            is_text &= is_text.any() and not embed.reads_images  # the words of a path may name its class
            if embed.column not in self.features and not is_text.all():
                columns[embed.column] = cells.astype(object).where(is_text)
            # Other cells are told apart by their vectors, which the choice of the sample then needs.
            if defers and (is_text | cells.isna()).all():
                columns[name] = None
                deferred[name] = (
                    embed if embed._known else embed.remembering()
                )  # it may be retrained meanwhile
            else:
                columns[name] = with_vectors(given, {name: embed}, progress_bar)[name].to_numpy()
        return columns, deferred


def _check_columns(frame: pd.DataFrame, features: Sequence[Hashable]) -> None:
    repeated = set(frame.columns[frame.columns.duplicated()])
    for name in map(column_of, features):
        if name in repeated:
            raise WarmError(f"The frame has several columns named {name!r}. Rename or drop all but one.")
        if name not in frame.columns:
            fix = did_you_mean(name, frame.columns) or "Add the column or take it out of the features."
            raise WarmError(f"The feature {name!r} is not a column of the frame. {fix}")
