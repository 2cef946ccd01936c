"""From probabilities to labels."""

import hashlib

import numpy as np
import pandas as pd

from warm_snorkel.errors import WarmError
from warm_snorkel.model.arrays import Floats, top_two
from warm_snorkel.model.method import Answers, Predictor
from warm_snorkel.model.rows import Rows

TIE = 1e-5
TIE_POLICIES = ("abstain", "random", "true-random")
SOURCES = ("answer", "model", "no evidence")


def decide(probabilities: Floats, tie_break_policy: str = "abstain", start: int = 0) -> np.ndarray:
    """Give what Snorkel's `probs_to_preds` gives, without its loop. `start` is the first row's position."""
    if tie_break_policy not in TIE_POLICIES:
        raise WarmError(
            f"tie_break_policy={tie_break_policy} policy not recognized. Use one of {TIE_POLICIES}."
        )
    first, second = top_two(probabilities)
    labels = probabilities.argmax(axis=1).astype(np.int64)
    tied = np.flatnonzero(first - second < TIE)
    if tie_break_policy == "abstain":
        labels[tied] = -1
        return labels
    leading = first[tied, None] - probabilities[tied] < TIE
    counts = leading.sum(axis=1)
    if tie_break_policy == "random":
        hashes = (int.from_bytes(hashlib.sha1(b"%d" % row).digest()) for row in (start + tied).tolist())
        picks = np.array([each % count for each, count in zip(hashes, counts.tolist(), strict=True)])
    else:
        picks = np.random.randint(counts)  # the global generator is what this policy asks for
    labels[tied] = (leading.cumsum(axis=1) > picks[:, None]).argmax(axis=1)
    return labels


def label_table(
    predictor: Predictor, values: Floats | None, answers: Answers, rows: Rows, start: int
) -> pd.DataFrame:
    """The `labels()` of one piece of the pool. `values` is None if a row with no votes still has evidence."""
    probabilities = predictor.probabilities(rows)
    silent = np.zeros(len(rows), bool) if values is None else (rows.votes_at(values) < 0).all(axis=1)
    source = np.where(silent, SOURCES.index("no evidence"), SOURCES.index("model"))
    here = answers.take(
        np.flatnonzero((answers.positions >= start) & (answers.positions < start + len(rows)))
    )
    probabilities[here.positions - start] = np.eye(probabilities.shape[1])[here.classes]
    source[here.positions - start] = SOURCES.index("answer")
    return pd.DataFrame(
        {
            "label": decide(probabilities),
            **{f"p_{each}": column for each, column in enumerate(probabilities.T)},
            "source": pd.Categorical.from_codes(source, pd.Index(SOURCES)),
        }
    )
