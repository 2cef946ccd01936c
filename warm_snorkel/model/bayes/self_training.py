"""What the features say before any answer: a linear model that learns from the rules, then from itself."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import lsqr

from warm_snorkel.model.data.encoding import Rows
from warm_snorkel.utils.arrays import Floats, contrast_spread, softmax

RIDGE, WORD_RIDGE = 0.2, 0.006  # for each row
ROUNDS = 5
SHARPNESS = 5.0  # the spread of the log-odds that the student's own labels are drawn from
WHITENING_FLOOR = 0.3


def teach_student(rows: Rows, dense: Floats, logits: Floats) -> tuple[Floats, Floats]:
    """Give (width, classes) weights and (classes,) offsets, whose logits have a mean of 0 on these rows.

    `dense` holds the rules' readings, then the numeric features. Self-training moves the boundary towards
    the gaps between the pool's clusters.
    """
    features, is_word = replace(rows.features, dense=dense), rows.encoder.features.is_word
    # Stretching a column lowers its penalty, and a word is far rarer than a number. Given readings beside
    # words, the student would copy the rules and learn no words.
    n_readings = features.width - len(is_word)
    stretch = np.r_[np.full(n_readings, not is_word.any()), np.where(is_word, np.sqrt(RIDGE / WORD_RIDGE), 1)]
    matrix = (features.matrix() if features.tokens.shape[1] else features.dense) * stretch
    regress = _ridge(matrix, len(logits) * RIDGE)
    weights = regress(logits - logits.mean(axis=0))
    spread = contrast_spread(own := matrix @ weights)
    for _ in range(ROUNDS):
        labels = softmax((own - own.mean(axis=0)) * SHARPNESS / contrast_spread(own))
        for _ in range(3):  # even out the classes, or one would swallow the others
            labels /= labels.sum(axis=0)
            labels /= labels.sum(axis=1, keepdims=True)
        weights = regress(labels - labels.mean(axis=0))
        own = matrix @ weights
    gain = spread / contrast_spread(own)
    return weights * stretch[:, None] * gain, -own.mean(axis=0) * gain


def _ridge(matrix: Any, penalty: float) -> Callable[[Floats], Floats]:
    if not isinstance(matrix, np.ndarray):
        matrix = matrix.tocsr()
        return lambda targets: np.column_stack(
            [lsqr(matrix, target, damp=np.sqrt(penalty), iter_lim=30)[0] for target in targets.T]
        )
    factor = linalg.cho_factor(matrix.T @ matrix + penalty * np.eye(matrix.shape[1]))
    return lambda targets: linalg.cho_solve(factor, matrix.T @ targets)


def whitening(dense: Floats) -> Floats:
    """A symmetric matrix that evens out the directions, so that many like columns do not drown an odd one."""
    variances, directions = np.linalg.eigh(dense.T.astype(float) @ dense / len(dense))
    gains = 1 / np.sqrt(np.maximum(variances, 0) + WHITENING_FLOOR)
    gains *= np.sqrt((variances.sum() + 1e-9) / (gains**2 @ variances + 1e-9))
    return (directions * gains) @ directions.T
