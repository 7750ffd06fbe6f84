"""Quadratic binning in one or two variables, which makes kernel sums linear in the rows.

Each point is shared among the three nearest nodes of each variable with Lagrange's weights. These
keep first and second moments, so a local line is not flattened at the edge of the data as it is by
linear binning. Only nodes next to a point exist, so outliers and long tails stretch nothing.
"""

import itertools
from collections.abc import Sequence
from functools import reduce

import numpy as np

from bnpecon.classical.engine.local.lattice import Lattice
from bnpecon.classical.engine.sums import Cloud
from bnpecon.core.arrays import Floats, Ints
from bnpecon.core.cells import Cells
from bnpecon.core.jit import compiled
from bnpecon.core.threads import parallel_map

# The shares of the nodes at -1, 0 and 1 (columns), as polynomials in the point's offset (rows).
_LAGRANGE = np.array([[0, 1, 0], [-0.5, 0, 0.5], [0.5, -1, 0.5]])
_THREADED_POINTS = 2**16


class Mesh(Lattice):
    """The nodes around some points, and the sharing of values between the two."""

    def __init__(self, cloud: Cloud, origins: Floats, steps: Floats) -> None:
        super().__init__(cloud, origins, steps)
        shifts = np.array(list(itertools.product(*([-1, 0, 1] if s else [0] for s in steps))))
        pairs = zip(self.cells.columns, shifts.T, strict=True)
        nodes = Cells.of([(keys[:, None] + shift).ravel() for keys, shift in pairs])
        self.nodes, self._around = self.place(nodes), nodes.index.reshape(len(self.cells), -1)
        self._shares = reduce(np.kron, [_LAGRANGE] * len(self.offsets))
        self._layout = (
            np.require(self.cells.index, np.int64, ("C", "W")),
            self.offsets[0],
            self.offsets[-1],
        )
        self._map = parallel_map if len(cloud) > _THREADED_POINTS else map

    def spread(self, columns: Sequence[Floats]) -> Floats:
        """Share each column of the points among the nodes."""

        def share(column: Floats) -> Floats:
            moments = np.zeros(self._around.shape)
            _add_moments(*self._layout, np.require(column, np.float64, ("C", "W")), moments)
            return np.bincount(self._around.ravel(), (moments @ self._shares).ravel())

        return np.array(list(self._map(share, columns)))

    def interpolate(self, columns: Floats) -> Floats:
        """Carry (columns x nodes) values to the points. NaN at a node spoils those around it."""
        values = np.empty((len(columns), len(self.cells.index)))

        def carry(k: int) -> None:
            _evaluate(*self._layout, columns[k][self._around] @ self._shares.T, values[k])

        list(self._map(carry, range(len(columns))))
        return values


@compiled
def _add_moments(
    cell: Ints, first: Floats, second: Floats, values: Floats, moments: Floats
) -> None:
    """Sum, in each cell, the values times the offsets' powers up to two."""
    for point in range(len(cell)):
        home, value, a, b = np.uint64(cell[point]), values[point], first[point], second[point]
        for k in range(0, moments.shape[1], 3):
            moments[home, k] += value
            moments[home, k + 1] += value * b
            moments[home, k + 2] += value * b * b
            value *= a


@compiled
def _evaluate(cell: Ints, first: Floats, second: Floats, terms: Floats, values: Floats) -> None:
    """Evaluate each cell's polynomial at the offsets of its points."""
    for point in range(len(cell)):
        home, a, b = np.uint64(cell[point]), first[point], second[point]
        value = terms[home, 0] + b * (terms[home, 1] + b * terms[home, 2])
        if terms.shape[1] > 3:
            value += a * (terms[home, 3] + b * (terms[home, 4] + b * terms[home, 5]))
            value += a * a * (terms[home, 6] + b * (terms[home, 7] + b * terms[home, 8]))
        values[point] = value
