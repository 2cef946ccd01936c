"""The labels that the thresholds are fitted to."""

import numpy as np
import pandas as pd

from warm_snorkel.model.data.answers import AnswerArrays
from warm_snorkel.utils.arrays import Floats, Positions

SLIP_RATE = 0.05


def centred_draws(
    draws: Floats, probabilities: Floats, positions: Positions, answers: AnswerArrays
) -> Floats:
    """Scale (n, classes, draws) probabilities to their calibrated mean; answered rows follow their answers.

    The plain mean of the draws leans towards even odds, which makes a rare class look common.
    """
    k, mean = draws.shape[1], np.full(draws.shape[2], 1 / draws.shape[2], np.float32)
    draws = draws + np.float32(1e-9)
    for _ in range(2):
        draws *= (probabilities / (draws @ mean) + 1e-12).astype(np.float32)[:, :, None]
        draws /= draws.sum(axis=1, keepdims=True)
    at = pd.Index(positions).get_indexer(pd.Index(answers.positions))
    likelihood = (1 - SLIP_RATE) * np.eye(k)[answers.classes[at >= 0]] + SLIP_RATE / k
    answered = draws[at[at >= 0]] * likelihood[:, :, None]
    draws[at[at >= 0]] = answered / answered.sum(axis=1, keepdims=True)
    return draws
