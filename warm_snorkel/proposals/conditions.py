"""One test on a row: which rows pass it, and how it is written."""

from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from warm_snorkel.proposals.words import has_word
from warm_snorkel.utils.arrays import Mask

Kind = Literal["threshold", "category", "word", "rule"]


class Condition(NamedTuple):
    """That a column is above a threshold, is one of some categories, or has one of some words.

    If not `holds`, it is the opposite. A missing value passes neither. The kind "rule" is that the rule
    which `column` names votes at all; only its source can tell where.
    """

    kind: Kind
    column: Any
    values: tuple[Any, ...]
    holds: bool = True
    may_be_missing: bool = True  # in a way that a comparison would trip over, unlike a float's NaN

    def rows(self, df: pd.DataFrame) -> Mask:
        column = df[self.column]
        if self.kind == "threshold":
            passes = column.to_numpy(float, na_value=np.nan) > self.values[0]
        elif self.kind == "category":
            passes = column.isin(self.values).to_numpy(bool)
        else:
            passes = np.array([has_word(text, *self.values) for text in column.tolist()], bool)
        return passes if self.holds else ~passes & column.notna().to_numpy()


class Branch(NamedTuple):
    """A vote for the rows that pass all the conditions."""

    conditions: tuple[Condition, ...]
    vote: int

    def shortened(self) -> "Branch | None":
        """Without the last item of its longest list, which added least. None if no list has two."""
        longest = max(self.conditions, key=lambda each: len(each.values))
        if len(longest.values) < 2:
            return None
        shorter = longest._replace(values=longest.values[:-1])
        return Branch(tuple(shorter if each is longest else each for each in self.conditions), self.vote)
