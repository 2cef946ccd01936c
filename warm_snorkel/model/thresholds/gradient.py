"""Moves all the numbers of a long hyperplane or a network together, towards the model's own labels.

The aim is re-centring's, Youden's J less the price of widening, but on soft votes so that it has a gradient.
"""

import numpy as np
from scipy.optimize import Bounds, minimize

from warm_snorkel.model.data.encoding import Rows
from warm_snorkel.model.data.soft_rules import WIDTH
from warm_snorkel.utils.arrays import Floats, sigmoid, spread_positions

MOST_ROWS, LEAST_ROWS = 1_000, 200
MOST_SLOPES = 2_000_000  # rows times parameters, in one step
MOST_STEPS = 15
RESTRAINT = 0.005  # in J, for each squared unit away from the written values


def distil(
    rows: Rows, worth: Floats, price: float, values: Floats, slots: list[int], bounds: Floats
) -> Floats:
    """New values for `slots`. `worth` is what a (class, row) vote adds to J; `bounds` is (2, all slots)."""
    scales, (rules, classes) = rows.encoder.scales, rows.encoder.soft_parts.T
    if MOST_SLOPES // len(values) < LEAST_ROWS:
        return values[slots]
    some = spread_positions(len(rows), min(MOST_ROWS, MOST_SLOPES // len(values)))
    soft, units = rows.soft.take(some), scales.units(values)
    gains = worth[classes][:, some] * len(rows) / len(some)
    written_coverage = (rows.votes[some][:, rules] == classes).mean(axis=0)

    def loss_and_slope(own: Floats) -> tuple[float, Floats]:
        units[slots], away = own, own - scales.start[slots]
        votes = sigmoid(soft.margins(units).astype(float) / WIDTH)
        widened = np.maximum(votes.mean(axis=1) - written_coverage, 0)
        by_vote = gains - price / len(some) * (widened > 0)[:, None]
        slopes = soft.pull_back(units, (by_vote * votes * (1 - votes) / WIDTH)[:, :, None]).sum(axis=(0, 1))
        merit = (gains * votes).sum() - price * widened.sum()
        return RESTRAINT * away @ away - merit, 2 * RESTRAINT * away - slopes[slots]

    lower, upper = (scales.units(end)[slots] for end in bounds)
    units[slots] = minimize(
        loss_and_slope,
        units[slots],
        method="L-BFGS-B",
        jac=True,
        bounds=Bounds(lower, upper),
        options={"maxiter": MOST_STEPS, "maxfun": 2 * MOST_STEPS},
    ).x
    return np.clip(scales.values(units), *bounds)[slots]
