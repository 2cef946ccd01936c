"""From probabilities to labels."""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from warm_snorkel.errors import WarmError
from warm_snorkel.model.active.decisions import predicted
from warm_snorkel.model.active.interfaces import Predictor
from warm_snorkel.model.data.answers import Verdict
from warm_snorkel.model.data.encoding import Rows
from warm_snorkel.utils.arrays import Floats, Mask, top_two
from warm_snorkel.utils.frames import as_pandas

SOURCES = ("answer", "model", "no evidence", "dispute")
CONFIDENT, MOSTLY = 0.8, 0.7  # probabilities of the likeliest class


def gold_labels(Y: Any, index: pd.Index | None, n_rows: int) -> np.ndarray:
    """Line gold labels up with a frame's `index`, or with a matrix's rows if it is None."""
    if (converted := as_pandas(Y)) is not Y:
        return np.asarray(converted)
    if isinstance(Y, list) and any(isinstance(each, str) for each in Y):
        return np.array(Y, object)  # or a -1 among names would become text
    if isinstance(Y, pd.DataFrame) and Y.shape[1] == 1:
        Y = Y.iloc[:, 0]
    if isinstance(Y, Mapping):
        Y, index = pd.Series(Y), pd.RangeIndex(n_rows) if index is None else index
    if not isinstance(Y, pd.Series) or index is None or Y.index.equals(index):
        return np.asarray(Y)  # a matrix made from a shuffled frame follows that frame's order, as Y does
    is_numbered = [each.equals(pd.RangeIndex(n_rows)) for each in (index, Y.index)]
    is_named = index.isin(Y.index)
    if Y.index.is_unique and is_named.all() and (index.is_unique or len(Y) != n_rows):
        return np.asarray(Y.reindex(index))
    if len(Y) == n_rows and (is_named.all() or (is_named.any() and not any(is_numbered))):
        raise WarmError(
            "Y's index and the frame's name different rows. To go by position, pass `Y.to_numpy()`."
        )
    return np.asarray(Y)


def label_table(
    predictor: Predictor,
    costs: Floats,
    names: Sequence[str],
    verdicts: Mapping[int, Verdict],
    rows: Rows,
    start: int,
) -> pd.DataFrame:
    """The `labels()` of the rows from position `start` on."""
    probabilities = predictor.probabilities(rows)
    labels = predicted(costs, "abstain", probabilities)
    source = np.full(len(rows), SOURCES.index("model"), np.int8)
    if not predictor.uses_features:
        source[_lacks_evidence(predictor, rows, probabilities)] = SOURCES.index("no evidence")
    here = {at - start: verdict for at, verdict in verdicts.items() if start <= at < start + len(rows)}
    answered, classes = list(here), [verdict.label for verdict in here.values()]
    labels[answered], source[answered] = classes, SOURCES.index("answer")
    probabilities[answered] = np.eye(probabilities.shape[1])[classes]
    for at, (_, chances, is_disputed) in here.items():
        if chances:
            probabilities[at] = _completed(chances, probabilities.shape[1])
            source[at] = SOURCES.index("dispute" if is_disputed else "answer")
    return pd.DataFrame(
        {
            "label": labels,
            **({"name": pd.Categorical.from_codes(labels, pd.Index(names))} if names else {}),
            **{f"p_{each}": column for each, column in enumerate(probabilities.T)},
            "source": pd.Categorical.from_codes(source, pd.Index(SOURCES)),
        }
    )


def _completed(chances: Mapping[int, float], k: int) -> Floats:
    """The classes that nobody gave share what is left."""
    probabilities = np.full(k, max(1 - sum(chances.values()), 0) / max(k - len(chances), 1), float)
    probabilities[list(chances)] = list(chances.values())
    return probabilities / probabilities.sum()


def _lacks_evidence(predictor: Predictor, rows: Rows, probabilities: Floats) -> Mask:
    """No rule votes, and the rows' distances from the thresholds, if the model reads them, say little."""
    votes = rows.votes_at(predictor.parameter_values(rows.encoder.scales))
    is_silent = reduce(np.maximum, votes.T, np.full(len(rows), -1, votes.dtype)) < 0
    is_silent &= ~rows.opinions.any(axis=(1, 2))
    if len(rows.encoder.soft_pairs) and not predictor.takes_matrix:
        is_silent &= top_two(probabilities)[0] < CONFIDENT
    return np.asarray(is_silent)


def is_fit_to_train_on(has_answers: bool, table: pd.DataFrame) -> Mask:
    """Of a `label_table`. Answers can show that the rows on which no rule votes are mostly of one class."""
    confidence = top_two(table.filter(like="p_").to_numpy())[0]
    is_kept = np.where(
        table["source"] == "no evidence", has_answers & (confidence >= MOSTLY), confidence >= 0.5
    )
    return np.asarray(is_kept & (table["label"] >= 0) & (table["source"] != "dispute"))
