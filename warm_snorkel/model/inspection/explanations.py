"""Each rule's share, and the features', in the log-odds of a prediction."""

from collections.abc import Hashable
from typing import Any, Protocol, cast

import numpy as np
import pandas as pd

from warm_snorkel.errors import WarmError
from warm_snorkel.model.active.interfaces import Estimate, Predictor
from warm_snorkel.model.data.encoding import Rows, as_matrix
from warm_snorkel.model.data.inputs import Reader
from warm_snorkel.model.data.pool import find_labels, repeated_label
from warm_snorkel.model.inspection.names import named_rules
from warm_snorkel.utils.arrays import Floats
from warm_snorkel.utils.frames import is_dask_frame
from warm_snorkel.utils.hashing import systematic_sample

SHARE_ROWS = 32


class Explainable(Protocol):
    def shares(self, row: Rows) -> Floats:
        """What each rule, and then the features if there are any, adds to each class's logit on one row."""


def explain(reader: Reader, predictor: Predictor, values: Floats, row: Rows) -> pd.DataFrame:
    probabilities, values = predictor.probabilities(row)[0], values.astype(np.float64)
    shares, log_odds = _against_runner_up(predictor, row, probabilities)
    votes = row.votes_at(values)[0]
    records = [
        (name, int(votes[rule]), shares[rule], row.traces[rule].because(0, values) if row.traces else "")
        for rule, name in named_rules(reader, len(votes)).items()
    ]
    if predictor.uses_features:
        records.append(("(features)", -1, shares[-1], ""))
    records.append(("(class offsets)", -1, log_odds - sum(record[2] for record in records), ""))
    return pd.DataFrame(records, columns=["rule", "vote", "share", "because"])


def one_row(data: Any, row: Hashable) -> Any:
    """A frame or vote matrix that holds only this row."""
    if not pd.api.types.is_hashable(row):
        raise WarmError(f"A {type(row).__name__} is not a row. Pass its index label, and then the frame.")
    if is_dask_frame(data):
        data = data.map_partitions(lambda part: part[part.index.isin([row])]).compute()
    table = data if isinstance(data, pd.DataFrame) else pd.DataFrame(as_matrix(data))
    if not table.index.is_unique and len(table := table[table.index.isin([row])]) > 1:
        raise repeated_label(row, "Pass `df.reset_index(drop=True)` instead.")
    if (found := find_labels(table.index, [row]))[0] < 0:
        raise WarmError(f"Row {row!r} is not among these rows. They are named by their index labels.")
    return table.iloc[found] if isinstance(data, pd.DataFrame) else table.to_numpy()[found]


def feature_share(estimate: Estimate) -> float:
    if not estimate.predictor.uses_features:
        return 0.0
    rows, sizes = estimate.learner.pool.reference, []
    for at in systematic_sample(len(rows), SHARE_ROWS):
        row = rows.take(np.array([at]))
        shares, _ = _against_runner_up(estimate.predictor, row, estimate.reference_probabilities[at])
        sizes.append((abs(shares[:-1].sum()), abs(shares[-1])))
    of_rules, of_features = np.sum(sizes, axis=0)
    return float(of_features / (of_rules + of_features or 1.0))


def _against_runner_up(predictor: Predictor, row: Rows, probabilities: Floats) -> tuple[Floats, float]:
    """The shares in the log-odds of the likeliest class against the next, and those log-odds."""
    first, second = np.argsort(-probabilities, kind="stable")[:2]
    by_class = cast(Explainable, predictor).shares(row)
    log_odds = np.log(probabilities[first]) - np.log(max(probabilities[second], 1e-300))
    return by_class[:, first] - by_class[:, second], log_odds
