"""A second start for the mode of exact rules: each threshold in turn is tried over its whole range.

A threshold that is far off has no slope towards the answers, which then pass for slips.
"""

import numpy as np

from warm_snorkel.model.bayes.laplace import Likelihood
from warm_snorkel.model.bayes.logits import basis_of
from warm_snorkel.model.bayes.prior import Prior
from warm_snorkel.model.data.encoding import Rows
from warm_snorkel.utils.arrays import Floats, Positions, softmax, systematic_sample

MAX_PARAMETERS = 8  # more are seldom all exact
MAX_ANSWERS = 300
COORDINATES = np.linspace(-2.5, 2.5, 41)  # in prior deviations


def scan(prior: Prior, rows: Rows, classes: Positions) -> Floats | None:
    """Coordinates to climb from, with the weights at their means; None where a scan cannot help."""
    n_parameters = len(prior.unit_mean)
    if n_parameters > MAX_PARAMETERS or not (param_indices := rows.soft.separable_parameters()):
        return None
    some = systematic_sample(len(rows), MAX_ANSWERS)
    rows, x, n_tried = rows.take(some), np.zeros(prior.size), len(COORDINATES)
    scorer = prior.scorer(x)
    fixed = np.tile(rows.fixed @ scorer.fixed, (n_tried, 1))
    lacks_fixed_votes = np.tile(rows.lacks_fixed_votes, n_tried)
    likelihood = Likelihood(np.tile(classes[some], n_tried), prior.belief.slip_rate)
    for param_index in param_indices * min(len(param_indices), 2):
        candidates = prior.unit_mean[param_index] + prior.unit_sd[param_index] * COORDINATES
        candidates = np.clip(candidates, *(end[param_index] for end in prior.bounds))
        margins = rows.soft.margins_along(prior.standardised(x), param_index, candidates)
        logits = basis_of(margins, lacks_fixed_votes, scorer.soft).T @ scorer.soft + fixed
        fit = np.log(likelihood.of_answers(softmax(logits))).reshape(n_tried, -1).sum(axis=1)
        x[param_index] = COORDINATES[np.argmax(fit - COORDINATES**2 / 2)]
    return x
