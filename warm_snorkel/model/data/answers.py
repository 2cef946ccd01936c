"""The answers that a method learns from, as arrays."""

from dataclasses import dataclass, field

import numpy as np

from warm_snorkel.model.data.pool import Pool
from warm_snorkel.utils.arrays import Floats, Positions


@dataclass(frozen=True)
class AnswerArrays:
    """The answers so far, in the order taught."""

    positions: Positions
    classes: Positions
    # The chance that each answer is at random, beyond an expert's usual slips. Left out, it is 0.
    noise: Floats = field(default_factory=lambda: np.empty(0))

    def __post_init__(self) -> None:
        if not len(self.noise):
            object.__setattr__(self, "noise", np.zeros(len(self.positions)))

    def __len__(self) -> int:
        return len(self.positions)

    def take(self, which: Positions | slice) -> "AnswerArrays":
        return AnswerArrays(self.positions[which], self.classes[which], self.noise[which])

    def cover(self, pool: Pool) -> bool:
        """Whether every row has an answer. Those of rows that have left the pool do not count."""
        return np.count_nonzero(self.positions < pool.n_rows) == pool.n_rows

    def order(self, pool: Pool) -> Positions:
        """By the rows' content, so that neither the order of teaching nor that of the pool can matter."""
        row_hashes = pool.hashes_at(self.positions)
        return np.lexsort((row_hashes.label, self.classes, row_hashes.content))

    def in_order(self, pool: Pool) -> "AnswerArrays":
        return self.take(self.order(pool))
