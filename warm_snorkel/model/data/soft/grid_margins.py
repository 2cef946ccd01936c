"""The margins of comparisons on a grid: a table over its points, interpolated between them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from warm_snorkel.rules.graph.grid import Grid
from warm_snorkel.utils.arrays import Floats, Mask, Positions, chunks

DECIDED = 4.0  # the margin, at one point, of an outcome that only other points change


@dataclass(frozen=True)
class GridTable:
    """Some rows of a `SoftRules` table, at each point of one grid."""

    grid: Grid
    rows: Positions
    table: NDArray[np.float32]  # (points, rows, n)

    def take(self, rows: Positions | slice) -> Self:
        return replace(self, table=self.table[:, :, rows])

    def at(self, settings: Floats) -> Floats:
        """Give (m, rows, n) margins at (m, the grid's parameters) values."""
        return self._weighted(self.grid.weights(settings))

    def slopes(self, setting: Floats) -> Floats:
        """Give the (the grid's parameters, rows, n) derivatives by their values."""
        return self._weighted(self.grid.slopes(setting))

    def _weighted(self, weights: Floats) -> Floats:
        points = np.flatnonzero(weights.any(axis=0))
        flat = weights[:, points].astype(np.float32) @ self.table[points].reshape(
            len(points), self.table[0].size
        )
        return flat.reshape(len(weights), *self.table.shape[1:])


def distances_to_change(grid: Grid, outcomes: Mask) -> Floats:
    """Turn (points, n) outcomes into margins: about the distance along the grid to where each one changes.

    The distance is a soft minimum, which is two matrix products.
    """
    softness = grid.spacing.min() / 6
    distances = grid.distances(grid.points)
    closeness = np.exp(-np.minimum(distances / softness, 600))
    np.fill_diagonal(closeness, 0)
    margins = np.empty(outcomes.shape, np.float32)
    for chunk in chunks(*outcomes.shape[::-1]):
        holds = outcomes[:, chunk]
        other = np.where(holds, closeness @ ~holds, closeness @ holds)
        with np.errstate(divide="ignore"):
            distance = np.clip(-softness * np.log(other) - 3 * softness, softness, DECIDED)
        margins[:, chunk] = np.where(holds, distance, -distance)
    return margins
