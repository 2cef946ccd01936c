"""Answers that list a row's tags, as one 0/1 answer for each tag, and back."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from warm_snorkel.errors import WarmError
from warm_snorkel.model.active.classes import tag_ids


def split_answers(answers: Any, tags: Sequence[str]) -> dict[str, Any]:
    """For each tag, a Series or frame like the `answers`, with 1 where they list it."""
    is_frame = isinstance(answers, pd.DataFrame) and {"annotator", "label"} <= set(answers.columns)
    if not (is_frame or isinstance(answers, Mapping | pd.Series)):
        raise WarmError(
            f"Answers are a mapping or Series of row to a list of tags, not a {type(answers).__name__}; "
            "or a pandas frame with the columns `annotator` and `label`, indexed by row."
        )
    given = list((answers["label"] if is_frame else answers).items())
    has = np.zeros((len(tags), len(given)), np.int64)
    for at, (row, listed) in enumerate(given):
        has[tag_ids(listed, tags, row), at] = 1
    if is_frame:
        return {tag: answers.assign(label=own) for tag, own in zip(tags, has, strict=True)}
    rows = pd.Index([row for row, _ in given], dtype=object, tupleize_cols=False)
    return {tag: pd.Series(own, rows) for tag, own in zip(tags, has, strict=True)}


def joined_answers(by_tag: Sequence[pd.Series], tags: Sequence[str]) -> pd.Series:
    """Undo `split_answers`, for Series whose rows are in one order."""
    has = np.array([each.to_numpy() for each in by_tag], bool).T
    lists = [[tag for tag, is_given in zip(tags, row, strict=True) if is_given] for row in has]
    return pd.Series(lists, by_tag[0].index, object, name="label")
