"""How sure the default method should sound.

Answers near the boundary are half wrong whether the classes overlap much or little, so they cannot tell.
Two things do: the posterior's variance, and whether the rules rise and fall together, as they do when each
sees a clear signal. The coefficients minimise the log loss over the benchmark's tuning sets.
"""

import numpy as np

from warm_snorkel.model.bayes.logits import soft_basis
from warm_snorkel.model.data.encoding import Rows
from warm_snorkel.utils.arrays import correlations, firsts

NEAR_COPY = 0.97
HALVED_AT = 300  # answers for each class, by when the mode needs less correcting


def coherence(rows: Rows) -> float | None:
    """The mean correlation of different soft rules' evidence for a class; None if there are no two."""
    rules, classes = rows.encoder.soft_parts.T
    basis = soft_basis(rows.soft.margins(rows.encoder.scales.start), rows)
    together = correlations(basis[len(rules) : 2 * len(rules)])
    expected = np.where(classes[:, None] == classes, 1, -1 / (rows.encoder.cardinality - 1))
    is_first = firsts(together * (classes[:, None] == classes))
    expected *= np.outer(is_first, is_first)
    expected *= (rules[:, None] != rules) & (abs(together) < NEAR_COPY) & (together != 0)
    return float((together * expected).sum() / (expected**2).sum()) if expected.any() else None


def sharpness(variance: float, coherence: float | None, n_answers: int, cardinality: int) -> float:
    """The factor on the logits, given the mean posterior variance of the rows' leads."""
    # With more classes, few pairs of rules speak of the same one, and the mode spreads its doubt too widely.
    binary = 2 / cardinality
    from_rules = 0.0 if coherence is None else 1.5 * binary * (np.clip(coherence, 0, 1) - 0.5)
    from_answers = 0.1 * np.log(n_answers / 30) - 0.08 * np.log(max(variance, 0.5))
    correction = 0.07 + 0.2 * (1 - binary) + from_rules + from_answers
    return float(np.exp(correction / (1 + n_answers / (HALVED_AT * cardinality))))
