"""A second start for the mode of exact rules: each threshold in turn is tried over its whole range.

A threshold that is far off has no slope towards the answers, which then pass for slips.
"""

import numpy as np

from warm_snorkel.model.bayes.exact.prior import ExactPrior
from warm_snorkel.model.bayes.likelihood import Likelihood
from warm_snorkel.model.bayes.logits import soft_basis
from warm_snorkel.model.data.encoding import Rows
from warm_snorkel.utils.arrays import Floats, softmax
from warm_snorkel.utils.hashing import systematic_sample

MAX_PARAMETERS = 8  # more are seldom all exact
MAX_ANSWERS = 300
COORDINATES = np.linspace(-2.5, 2.5, 41)  # in prior deviations


def scan(prior: ExactPrior, rows: Rows, likelihood: Likelihood) -> Floats | None:
    """Coordinates to climb from, with the weights at their means; None where a scan cannot help."""
    n_parameters = len(prior.parameter_mean)
    if n_parameters > MAX_PARAMETERS or not (param_indices := rows.soft.separable_parameters()):
        return None
    param_indices.sort(key=lambda each: prior.parameter_mean[each])  # so that the rules' names cannot matter
    some = systematic_sample(len(rows), MAX_ANSWERS)
    rows, x, n_tried = rows.take(some), np.zeros(prior.size), len(COORDINATES)
    term = prior.term(x)
    fixed = np.tile(term.fixed_logits(rows), (n_tried, 1))
    lacks_fixed_votes = np.tile(rows.lacks_fixed_votes, n_tried)
    likelihood = likelihood.take(np.tile(some, n_tried))
    rounds = 1 if len(param_indices) == 1 else 2
    for param_index in param_indices * rounds:
        candidates = prior.parameter_mean[param_index] + prior.parameter_sd[param_index] * COORDINATES
        candidates = np.clip(candidates, *(end[param_index] for end in prior.bounds))
        margins = rows.soft.margins_along(prior.standardised(x), param_index, candidates)
        logits = soft_basis(margins, lacks_fixed_votes, term.soft).T @ term.soft + fixed
        fit = likelihood.log(softmax(logits)).reshape(n_tried, -1).sum(axis=1)
        x[param_index] = COORDINATES[np.argmax(fit - COORDINATES**2 / 2)]
    return x
