"""A start for gradient steps where a band, a window or a filter must move together with its threshold."""

import numpy as np

from warm_snorkel.model.data.encoding import Rows
from warm_snorkel.model.data.soft.rules import stepwise_parameters
from warm_snorkel.rules.grid.search import Bounds, best_settings
from warm_snorkel.utils.arrays import Floats, Positions


def joint_start(rows: Rows, classes: Positions, bounds: tuple[Floats, Floats]) -> Floats | None:
    """Give the standardised parameters whose votes best match the answers; None for ordinary rules.

    `bounds` are standardised too.
    """
    soft, scales, k = rows.soft, rows.encoder.scales, rows.encoder.cardinality
    comparisons = (each for trace in soft.traces for each in trace.comparisons)
    if not soft.grids and not any(map(stepwise_parameters, comparisons)):
        return None
    gains = np.eye(k)[:, classes] - 0.5
    limits = Bounds(*map(scales.values, bounds))
    return scales.standardised(best_settings(rows.traces or (), gains, scales.initial, limits))
