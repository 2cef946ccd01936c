"""A prior's logits on some rows, and their derivative, as functions of its coordinates."""

from collections.abc import Callable
from typing import Any

import numpy as np

from warm_snorkel.model.bayes.laplace import Tangent
from warm_snorkel.model.bayes.logits import WIDTHS, soft_basis
from warm_snorkel.model.bayes.prior import Prior
from warm_snorkel.model.data.encoding import Rows
from warm_snorkel.utils.arrays import Floats

MAX_DENSE_TOKENS = 300  # past it, sparse products are the faster


class Design:
    def __init__(self, prior: Prior, rows: Rows) -> None:
        self._prior, self._rows = prior, rows
        self._fixed = np.empty((len(rows), 0))
        if len(prior.fixed_parts):
            self._fixed = rows.fixed[:, prior.fixed_parts].toarray()
        self._dense = rows.features.dense.astype(float)
        self._whitened = self._dense @ prior.whitening[len(prior.readings) :]
        tokens = rows.features.tokens
        self._tokens: Any = tokens.toarray() if tokens.shape[1] <= MAX_DENSE_TOKENS else tokens

    def at(self, x: Floats, blur: float = 1.0) -> tuple[Floats, Callable[[], Tangent]]:
        """The (n, classes) logits, and a function for their derivative, which is not always wanted."""
        prior, n = self._prior, len(self._rows)
        standardised, table = prior.standardised(x), prior.table(x)
        soft = soft_basis(self._rows.soft.margins(standardised) / blur, self._rows, table)
        basis = np.hstack([soft.T, self._fixed], dtype=float)

        def times(lines: Floats) -> Floats:
            rules, dense = prior.ends[1:]
            return basis @ lines[:rules] + self._dense @ lines[rules:dense] + self._tokens @ lines[dense:]

        def tangent() -> Tangent:
            k, n_parts = table.shape[1], len(self._rows.encoder.soft_parts)
            votes = soft[:-2].reshape(len(WIDTHS), n_parts, n)
            steepness = votes * (1 - votes) / (blur * WIDTHS[:, None, None])
            weights = table[: len(soft) - 2].reshape(len(WIDTHS), n_parts, k)
            by_unit = self._rows.soft.pull_back(
                standardised, steepness.transpose(1, 2, 0) @ weights.transpose(1, 0, 2)
            )
            is_free = (
                standardised == prior.unit_mean + prior.unit_sd * x[: len(standardised)]
            )  # not held by a bound
            by_direction = times(prior.directions.reshape(len(table), -1)).reshape(n, k, -1)
            whitened = self._whitened + prior.readings.of(soft) @ prior.whitening[: len(prior.readings)]
            blocks = zip((basis, whitened, self._tokens), prior.block_sds, strict=True)
            return Tangent(
                np.concatenate([by_unit * (prior.unit_sd * is_free), by_direction], axis=2),
                tuple((matrix, sd) for matrix, sd in blocks if len(sd)),
            )

        return times(table), tangent
