"""A large pool's features, whose texts are embedded when their rows are first needed."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from warm_snorkel.model.data.features.coders import FeatureCoder, Features
from warm_snorkel.model.data.features.embedding import Embed
from warm_snorkel.utils.arrays import Positions


class DeferredFeatures:
    """Stands in for `Features`. `embeds` has the `Embed` of each of the `columns` that is still empty."""

    def __init__(
        self, coder: FeatureCoder, columns: pd.DataFrame, embeds: Mapping[str, Embed], progress_bar: bool
    ) -> None:
        self._coder, self._columns, self._embeds, self._progress_bar = coder, columns, embeds, progress_bar
        self._features, self._is_pending = coder.encode(columns), np.ones(len(columns), bool)
        self.tokens, self.width = self._features.tokens, self._features.width

    @property
    def dense(self) -> NDArray[np.float32]:
        self._embed(np.flatnonzero(self._is_pending))
        return self._features.dense

    def take(self, rows: Positions | slice) -> Features:
        """A slice is one step of a pass over all the rows, so they are embedded under one progress bar."""
        if isinstance(rows, slice):
            self._embed(np.flatnonzero(self._is_pending))
        else:
            self._embed(np.unique(rows[self._is_pending[rows]]))
        return self._features.take(rows)

    def _embed(self, rows: Positions) -> None:
        if len(rows) and self._coder.vectors:
            columns = with_vectors(self._columns.iloc[rows], self._embeds, self._progress_bar)
            self._features.dense[rows, len(self._coder.numbers) :] = self._coder.encode_vectors(columns)
            self._is_pending[rows] = False


def with_vectors(columns: pd.DataFrame, embeds: Mapping[str, Embed], progress_bar: bool) -> pd.DataFrame:
    """With a column of vectors under each name in `embeds`, and None where there is nothing to embed."""
    if embeds:
        columns = columns.copy(deep=False)
    for name, embed in embeds.items():
        vectors, cells = (
            embed.vectors(columns[embed.column], progress_bar),
            np.full(len(columns), None, object),
        )
        for row in np.flatnonzero(~np.isnan(vectors).all(axis=1)).tolist():
            cells[row] = vectors[row]
        columns[name] = cells
    return columns
