"""Quadratic binning in one or two variables, which makes kernel sums linear in the rows.

Each point is shared among the three nearest nodes of each variable with Lagrange's weights. These
keep first and second moments, so a local line is not flattened at the edge of the data as it is by
linear binning. Only nodes next to a point exist, so outliers and long tails stretch nothing.
"""

import itertools

import numpy as np

from bnpecon.classical.engine.local.table import Lattice
from bnpecon.classical.engine.sums import Cloud
from bnpecon.core.arrays import Floats, Ints
from bnpecon.core.cells import Cells
from bnpecon.core.jit import compiled, inlined


class Mesh(Lattice):
    """The nodes around some points, and the sharing of values between the two."""

    def __init__(self, cloud: Cloud, origins: Floats, steps: Floats) -> None:
        super().__init__(cloud, origins, steps)
        shifts = np.array(list(itertools.product(*([-1, 0, 1] if s else [0] for s in steps))))
        pairs = zip(self.cells.columns, shifts.T, strict=True)
        nodes = Cells.of([(keys[:, None] + shift).ravel() for keys, shift in pairs])
        self.nodes = self.place(nodes)
        around = np.require(nodes.index, np.int64, "CW").reshape(len(self.cells), 3, -1)
        index = np.require(self.cells.index, np.int64, "CW")
        self._layout = index, self.offsets[0], self.offsets[-1], around

    def spread(self, columns: Floats) -> Floats:
        """Share (columns x points) values among the nodes."""
        sums = np.zeros((len(columns), len(self.nodes)))
        for column, into in zip(columns, sums, strict=True):
            _spread(*self._layout, column, into)
        return sums

    def interpolate(self, columns: Floats) -> Floats:
        """Carry (columns x nodes) values to the points. NaN at a node spoils those around it."""
        values = np.empty((len(columns), len(self.cells.index)))
        for column, into in zip(np.ascontiguousarray(columns), values, strict=True):
            _interpolate(*self._layout, column, into)
        return values


@inlined
def _shares(offset: float) -> tuple[float, float, float]:
    return 0.5 * offset * (offset - 1), 1 - offset * offset, 0.5 * offset * (offset + 1)


@compiled
def _spread(
    cell: Ints, first: Floats, second: Floats, around: Ints, values: Floats, sums: Floats
) -> None:
    for point in range(len(cell)):
        home, (low, middle, high) = cell[point], _shares(first[point])
        across = _shares(second[point]) if around.shape[2] > 1 else (1.0, 0.0, 0.0)
        for side in range(around.shape[2]):
            value = values[point] * across[side]
            sums[around[home, 0, side]] += low * value
            sums[around[home, 1, side]] += middle * value
            sums[around[home, 2, side]] += high * value


@compiled
def _interpolate(
    cell: Ints, first: Floats, second: Floats, around: Ints, values: Floats, into: Floats
) -> None:
    for point in range(len(cell)):
        home, (low, middle, high) = cell[point], _shares(first[point])
        across = _shares(second[point]) if around.shape[2] > 1 else (1.0, 0.0, 0.0)
        total = 0.0
        for side in range(around.shape[2]):
            total += across[side] * (
                low * values[around[home, 0, side]]
                + middle * values[around[home, 1, side]]
                + high * values[around[home, 2, side]]
            )
        into[point] = total
