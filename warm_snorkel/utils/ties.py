"""From scores to labels, with Snorkel's policies for ties."""

import hashlib

import numpy as np
import pandas as pd

from warm_snorkel.errors import WarmError
from warm_snorkel.utils.arrays import Floats, top_two

TIE = 1e-5


TIE_POLICIES = ("abstain", "random", "true-random")


def probs_to_preds(
    probabilities: Floats, tie_break_policy: str = "abstain", index: pd.Index | None = None
) -> np.ndarray:
    """Give what Snorkel's `probs_to_preds` gives, without its loop. "random" hashes the labels in `index`."""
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
        names = (
            str(name).encode(errors="replace") for name in (tied if index is None else index[tied]).tolist()
        )
        hashes = (int.from_bytes(hashlib.sha1(name).digest()) for name in names)
        picks = np.array([each % count for each, count in zip(hashes, counts.tolist(), strict=True)])
    else:
        picks = np.random.randint(counts)  # the global generator is what this policy asks for
    labels[tied] = (leading.cumsum(axis=1) > picks[:, None]).argmax(axis=1)
    return labels
