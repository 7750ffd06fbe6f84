"""Sets of points that remember what kernel sums need to know about them."""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from bnpecon.classical.engine.binning import pilot_rows
from bnpecon.core.arrays import Floats, Ints
from bnpecon.core.cells import Cells


class Cloud:
    """Points as a (variables x points) array; categories are coded by their rank.

    Keep a cloud for as long as it is summed over, since sorting is done once. A `scattered` one
    is known to have few ties, and is not searched for any.
    """

    def __init__(self, coordinates: ArrayLike, scattered: bool = False) -> None:
        self.coordinates: Floats = np.require(coordinates, np.float64, ("C", "W"))
        self.scattered = scattered
        self._sorted: dict[int, tuple[Ints, Floats]] = {}

    def __len__(self) -> int:
        return self.coordinates.shape[1]

    @cached_property
    def levels(self) -> list[Cells]:
        """The distinct values of each variable."""
        return [Cells.of([values]) for values in self.coordinates]

    @cached_property
    def nodes(self) -> Ints:
        """Each point's place in the flattened lattice of the levels."""
        nodes = np.zeros(len(self), dtype=np.int64)
        for levels in self.levels:
            nodes = nodes * len(levels) + levels.index
        return nodes

    @cached_property
    def pilot(self) -> Floats:
        """Each variable's sorted values at a few thousand of the points."""
        return np.sort(self.coordinates[:, pilot_rows(len(self))], axis=1)

    @cached_property
    def spreads(self) -> list[float]:
        """The width of each variable's central 90%, roughly."""
        margin = self.pilot.shape[1] // 20
        return (self.pilot[:, -1 - margin] - self.pilot[:, margin]).tolist()

    @cached_property
    def varieties(self) -> list[int]:
        """How many distinct values each variable has, at least."""
        return (1 + np.count_nonzero(np.diff(self.pilot, axis=1), axis=1)).tolist()

    def sorted_along(self, axis: int) -> tuple[Ints, Floats]:
        """Return the order that sorts one variable, and the coordinates in that order."""
        if axis not in self._sorted:
            order = np.argsort(self.coordinates[axis], kind="stable")
            self._sorted[axis] = order, self.coordinates.take(order, axis=1)
        return self._sorted[axis]

    def take(self, points: Ints) -> "Cloud":
        """Return the cloud of some of the points."""
        return Cloud(self.coordinates.take(points, axis=1), self.scattered)

    def joined(self, labels: Ints) -> "Cloud":
        """Return the same points with one more variable."""
        return Cloud(np.vstack([self.coordinates, labels]), self.scattered)
