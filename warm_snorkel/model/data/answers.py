"""The answers that a method learns from, as arrays."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from warm_snorkel.model.data.pool import Pool
from warm_snorkel.utils.arrays import Floats, Mask, Positions

# How a row came to be answered. Only a volunteered one can have been chosen for its class or its label.
ASKED, AUDITED, VOLUNTEERED = ORIGINS = ("asked", "audited", "volunteered")


class Verdict(NamedTuple):
    """What the answers make of one row."""

    label: int
    chances: Mapping[int, float] | None  # if experts disagree: of the classes that they gave
    is_disputed: bool


@dataclass(frozen=True)
class AnswerArrays:
    """The answers so far, in the order taught."""

    positions: Positions
    classes: Positions
    # The chance that each answer is at random, beyond an expert's usual slips. Left out, it is 0.
    noise: Floats = field(default_factory=lambda: np.empty(0))
    is_volunteered: Mask = field(default_factory=lambda: np.empty(0, bool))  # left out, none is

    def __post_init__(self) -> None:
        if not len(self.noise):
            object.__setattr__(self, "noise", np.zeros(len(self.positions)))
        if not len(self.is_volunteered):
            object.__setattr__(self, "is_volunteered", np.zeros(len(self.positions), bool))

    def __len__(self) -> int:
        return len(self.positions)

    def take(self, which: Positions | Mask | slice) -> "AnswerArrays":
        return AnswerArrays(*(each[which] for each in vars(self).values()))

    def order(self, pool: Pool) -> Positions:
        """By the rows' content, so that neither the order of teaching nor that of the pool can matter."""
        row_hashes = pool.hashes_at(self.positions)
        return np.lexsort((row_hashes.label, self.classes, row_hashes.content))

    def in_order(self, pool: Pool) -> "AnswerArrays":
        return self.take(self.order(pool))
