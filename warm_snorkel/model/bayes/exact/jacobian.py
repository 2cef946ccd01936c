"""The exact model's logits on some rows, and their Jacobian, as functions of the prior's coordinates."""

from collections.abc import Callable

import numpy as np

from warm_snorkel.model.bayes.exact.laplace import Jacobian
from warm_snorkel.model.bayes.exact.prior import ExactPrior
from warm_snorkel.model.bayes.logits import WIDTHS, soft_basis
from warm_snorkel.model.data.encoding import Rows
from warm_snorkel.utils.arrays import Floats


class Design:
    def __init__(self, prior: ExactPrior, rows: Rows) -> None:
        self._prior, self._rows = prior, rows
        pairs = prior.rules.fixed_pairs
        self._fixed = rows.fixed[:, pairs].toarray() if len(pairs) else np.empty((len(rows), 0))

    def at(self, x: Floats, blur: float = 1.0) -> tuple[Floats, Callable[[], Jacobian]]:
        """The (n, classes) logits, and a function for their derivative, which is not always wanted."""
        prior, rows = self._prior, self._rows
        standardised, table = prior.standardised(x), prior.table(x)
        soft = soft_basis(rows.soft.margins(standardised) / blur, rows.lacks_fixed_votes, table)
        basis = np.hstack([soft.T, self._fixed], dtype=float)

        def jacobian() -> Jacobian:
            n, k, n_pairs = len(rows), table.shape[1], len(rows.encoder.soft_pairs)
            votes = soft[:-2].reshape(len(WIDTHS), n_pairs, n)
            steepness = votes * (1 - votes) / (blur * WIDTHS[:, None, None])
            weights = table[: len(soft) - 2].reshape(len(WIDTHS), n_pairs, k)
            by_margin = steepness.transpose(1, 2, 0) @ weights.transpose(1, 0, 2)
            # Silence falls as the loudest vote rises.
            loudest, every = (votes[0] * weights[0].any(axis=1)[:, None]).argmax(axis=0), np.arange(n)
            by_margin[loudest, every] -= np.outer(
                steepness[0, loudest, every] * rows.lacks_fixed_votes, table[len(soft) - 2]
            )
            is_free = standardised == prior.unbounded(x)  # not held by a bound
            by_parameter = rows.soft.pull_back(standardised, by_margin) * (prior.parameter_sd * is_free)
            by_direction = (basis @ prior.directions.reshape(len(table), -1)).reshape(n, k, -1)
            return Jacobian(np.concatenate([by_parameter, by_direction], axis=2), basis, prior.table_sd)

        return basis @ table, jacobian
