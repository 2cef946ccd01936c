"""A frame whose features are embedded and encoded once, for all the tags."""

from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from typing import Any, Self

import pandas as pd

from warm_snorkel.model.active.classes import name_in_words
from warm_snorkel.model.active.labels import label_table
from warm_snorkel.model.data.encoding import embedding_columns
from warm_snorkel.model.data.inputs import Reader
from warm_snorkel.model.data.pool import MemoryPool
from warm_snorkel.model.data.tag_name import tag_names
from warm_snorkel.model.prediction import label_new_rows


class SharedRows:
    def __init__(
        self,
        frame: pd.DataFrame,
        described: Mapping[str, str | None],
        features: Sequence[Hashable],
        reader: Reader,
    ) -> None:
        """`reader` is the first tag's."""
        first: Any = reader.pool(frame, features, 2)
        self._first, self._features = first, features
        texts = {tag: (text or "").strip() or name_in_words(tag) for tag, text in described.items()}
        rows = first.source(first.reference_positions)
        names = tag_names(
            texts, embedding_columns(features), first.encoder.features, rows, first.reference.features
        )
        self._names = dict(zip(texts, names or (), strict=False))

    def __deepcopy__(self, _: Any) -> Self:
        return self  # it never changes

    @property
    def data(self) -> pd.DataFrame:
        return self._first.data

    def pool(self, tag: str, reader: Reader) -> MemoryPool:
        tracer, order = reader.tracer(self._features, 2), reader.order
        traced = tracer(self._first.data, self._first.traced)
        return self._first.with_rules(traced, tracer, reader.parameters, order, self._names.get(tag))


def labels_by_tag(
    models: Sequence[Any], frame: pd.DataFrame | None, *, with_answers: bool
) -> list[pd.DataFrame]:
    """Each binary model's `labels()` of the pool, or of a frame whose features are encoded once."""
    first, tables = models[0], []
    if is_pool := first._own_pool(frame) is not None:
        shared = features = None
    else:
        shared = first._traced(frame, first._fitted().encoder)
        features = first._fitted().encoder.features.encode(shared.columns)
        if with_answers:
            first._warn_of_drift(shared)
    for model in models:
        state = model._fitted()
        table = partial(label_table, state.result.predictor, model._costs(), [])
        verdicts = state.answer_log.verdicts() if with_answers else {}
        if is_pool:
            tables.append(state.pool.tabulate(partial(table, verdicts)))
        else:
            rows = state.encoder.encode(model._tracer(state.encoder)(frame, shared), features)
            tables.append(
                label_new_rows(
                    table, verdicts, state.answer_log.names, state.current_fingerprints, rows, frame
                )
            )
    return tables
