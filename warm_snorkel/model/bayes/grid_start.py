"""A second start for the mode of exact rules: each threshold in turn is tried over its whole range.

A threshold that is far off has no slope towards the answers, which then pass for slips.
"""

import numpy as np

from warm_snorkel.model.bayes.laplace import Likelihood
from warm_snorkel.model.bayes.logits import basis_of
from warm_snorkel.model.bayes.prior import Prior
from warm_snorkel.model.data.encoding import Rows
from warm_snorkel.utils.arrays import Floats, Positions, softmax, spread_positions

MOST_PARAMETERS = 8  # more are seldom all exact
MOST_ANSWERS = 300
COORDINATES = np.linspace(-2.5, 2.5, 41)  # in prior deviations


def scan(prior: Prior, rows: Rows, classes: Positions) -> Floats | None:
    """Coordinates to climb from, with the weights at their means; None where a scan cannot help."""
    n_slots = len(prior.unit_mean)
    if n_slots > MOST_PARAMETERS or not (slots := rows.soft.separable_slots()):
        return None
    some = spread_positions(len(rows), MOST_ANSWERS)
    rows, x, n_tried = rows.take(some), np.zeros(prior.size), len(COORDINATES)
    scorer = prior.scorer(x)
    fixed = np.tile(rows.fixed @ scorer.fixed, (n_tried, 1))
    lacks_fixed_votes = np.tile(rows.lacks_fixed_votes, n_tried)
    likelihood = Likelihood(np.tile(classes[some], n_tried), prior.belief.slip_rate)
    for slot in slots * min(len(slots), 2):
        candidates = prior.unit_mean[slot] + prior.unit_sd[slot] * COORDINATES
        candidates = np.clip(candidates, *(end[slot] for end in prior.bounds))
        margins = rows.soft.margins_along(prior.units(x), slot, candidates)
        logits = basis_of(margins, lacks_fixed_votes, scorer.soft).T @ scorer.soft + fixed
        fit = np.log(likelihood.of_answers(softmax(logits))).reshape(n_tried, -1).sum(axis=1)
        x[slot] = COORDINATES[np.argmax(fit - COORDINATES**2 / 2)]
    return x
