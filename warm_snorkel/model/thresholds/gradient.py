"""Moves all the numbers of a long hyperplane or a network together, towards the model's own labels.

The aim is the search's, made linear in the votes, which are soft so that it has a gradient.
"""

import numpy as np
from scipy.optimize import Bounds, minimize

from warm_snorkel.model.data.encoding import Rows
from warm_snorkel.model.data.soft.rules import WIDTH
from warm_snorkel.utils.arrays import Floats, sigmoid
from warm_snorkel.utils.hashing import systematic_sample

MAX_ROWS, MIN_ROWS = 1_000, 200
MAX_SLOPES = 2_000_000  # rows times parameters, in one step
MAX_STEPS = 15
RIDGE = 0.005  # the score lost for each squared unit away from the written values


def fit_jointly(
    rows: Rows, vote_gains: Floats, penalty: float, values: Floats, indices: list[int], bounds: Floats
) -> Floats:
    """New values for `indices`. `vote_gains` is what a (class, row) vote adds to the score."""
    scales, (rules, classes) = rows.encoder.scales, rows.encoder.soft_pairs.T
    if MAX_SLOPES // len(values) < MIN_ROWS:
        return values[indices]
    some = systematic_sample(len(rows), min(MAX_ROWS, MAX_SLOPES // len(values)))
    soft, standardised = rows.soft.take(some), scales.standardised(values)
    gains = vote_gains[classes][:, some] * len(rows) / len(some)
    written_coverage = (rows.votes[some][:, rules] == classes).mean(axis=0)

    def loss_and_slope(own: Floats) -> tuple[float, Floats]:
        standardised[indices], away = own, own - scales.start[indices]
        votes = sigmoid(soft.margins(standardised).astype(float) / WIDTH)
        widened = np.maximum(votes.mean(axis=1) - written_coverage, 0)
        by_vote = gains - penalty / len(some) * (widened > 0)[:, None]
        slopes = soft.pull_back(standardised, (by_vote * votes * (1 - votes) / WIDTH)[:, :, None]).sum(
            axis=(0, 1)
        )
        score = (gains * votes).sum() - penalty * widened.sum()
        return RIDGE * away @ away - score, 2 * RIDGE * away - slopes[indices]

    lower, upper = (scales.standardised(end)[indices] for end in bounds)
    standardised[indices] = minimize(
        loss_and_slope,
        standardised[indices],
        method="L-BFGS-B",
        jac=True,
        bounds=Bounds(lower, upper),
        options={"maxiter": MAX_STEPS, "maxfun": 2 * MAX_STEPS},
    ).x
    return np.clip(scales.values(standardised), *bounds)[indices]
