"""Weighted points that stand in for the rows: distinct values, or the nodes of fine bins."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from bnpecon.classical.engine.binning import (
    Axis,
    binning_matrix,
    bulk_range,
    linear_bin,
    pilot_rows,
)
from bnpecon.core.arrays import Floats, Ints
from bnpecon.core.cells import Cells, indicator

MOST_EXACT = 2**13
"""The number of distinct points beyond which bins take their place."""

_ROUNDING = 1e-10

Columns = Sequence[np.ndarray]
"""The values of the continuous variables, then the codes of the categorical ones."""


def tie_groups(values: Floats) -> Ints:
    """Number the values in ascending order, with one number for those that only rounding parts."""
    order = np.argsort(values)
    ranked = values[order]
    spread = ranked[-1 - len(values) // 20] - ranked[len(values) // 20]
    groups = np.empty(len(values), np.int64)
    groups[order] = np.cumsum(np.diff(ranked, prepend=ranked[0]) > _ROUNDING * spread)
    return groups


def looks_untied(columns: Columns) -> bool:
    """Whether there are many rows and next to no ties, so that grouping them would not pay."""
    if len(columns[0]) <= 4 * MOST_EXACT:
        return False
    rows = pilot_rows(len(columns[0]))
    pilot = [column[rows] for column in columns]
    keys = [tie_groups(values) if values.dtype.kind == "f" else values for values in pilot]
    return len(Cells.of(keys)) > 0.97 * len(rows)


def covering_axis(values: Floats, limits: tuple[float, float], step: float, most: int) -> Axis:
    """Return an axis with at most this step and size, over as much of the data as that allows."""
    low, high = limits
    if high - low > step * min(most, 2**16):
        low, high = bulk_range(values)
    if high - low > step * most:
        middle = float(np.median(values[pilot_rows(len(values))]))
        low = min(max(middle - step * most / 2, low), high - step * most)
        high = low + step * most
    return Axis.spanning(low, max(high, low + step), math.ceil((high - low) / step) + 2)


def covering_axes(
    rows: Columns, limits: Sequence[tuple[float, float]], steps: Floats, nodes: float
) -> list[Axis]:
    """Return an axis for each of `limits`; the longer gets the nodes that the shorter leaves."""
    axes: dict[int, Axis] = {}
    for number in sorted(range(len(limits)), key=lambda k: np.ptp(limits[k]) / steps[k]):
        most = int(nodes ** (1 / (len(limits) - len(axes))))
        axes[number] = covering_axis(rows[number], limits[number], steps[number], most)
        nodes /= axes[number].size
    return [axes[number] for number in sorted(axes)]


class Atoms:
    """The distinct points of some rows, sorted by their first column."""

    steps: Sequence[float] = ()
    """The widths of the bins, if there are any."""

    def __init__(self, cells: Cells) -> None:
        self.cells, self.columns = cells, cells.columns

    def total(self, values: Floats | None) -> Floats:
        """Return each atom's sum of a row-wise quantity; ``None`` stands for ones."""
        return np.bincount(self.cells.index, values, len(self.cells)).astype(np.float64)

    def shares(self) -> sparse.csr_array:
        """Return the rows by atoms matrix of what each row gives to each atom."""
        return self.cells.indicator()


class BinnedAtoms(Atoms):
    """The occupied nodes of a lattice, and the rows beyond it as they are."""

    def __init__(self, rows: Columns, axes: Sequence[Axis], levels: Sequence[int]) -> None:
        self.position, self.axes = rows[: len(axes)], axes
        self.steps, self.groups = [axis.step for axis in axes], math.prod(levels)
        self.group = np.ravel_multi_index(tuple(rows[len(axes) :]), levels) if levels else None
        binned = linear_bin(self.position, axes, [None], self.group, self.groups)
        self.nodes, self.outside = np.flatnonzero(binned.sums), binned.outside
        index = np.unravel_index(self.nodes, (*levels, *(axis.size for axis in axes)))
        nodes = [axis.nodes[each] for axis, each in zip(axes, index[len(levels) :], strict=True)]
        pairs = zip([*nodes, *index[: len(levels)]], rows, strict=True)
        columns = [np.concatenate([inside, row[self.outside]]) for inside, row in pairs]
        # Rounding must not carry the last node past a bound at the largest value.
        for column, axis in zip(columns, axes, strict=False):
            column[: len(self.nodes)] -= 4e-14 * (column[: len(self.nodes)] - axis.start)
        self.order = np.argsort(columns[0], kind="stable")
        self.columns = tuple(column[self.order] for column in columns)
        self._counts = self._gathered(binned.sums, np.ones(len(self.outside)))

    def total(self, values: Floats | None) -> Floats:
        if values is None:
            return self._counts
        binned = linear_bin(self.position, self.axes, [values], self.group, self.groups)
        return self._gathered(binned.sums, values[self.outside])

    def shares(self) -> sparse.csr_array:
        lattice = binning_matrix(self.position, self.axes, self.group, self.groups)
        rank = np.empty(len(self.order), np.int64)
        rank[self.order] = np.arange(len(rank))
        atom = np.zeros(lattice.shape[1], np.int64)
        atom[self.nodes] = rank[: len(self.nodes)]
        atoms, first = atom[lattice.indices], lattice.indptr[self.outside]
        atoms[first], lattice.data[first] = rank[len(self.nodes) :], 1.0
        return sparse.csr_array(
            (lattice.data, atoms, lattice.indptr), (lattice.shape[0], len(rank))
        )

    def _gathered(self, sums: Floats, outside: Floats) -> Floats:
        return np.concatenate([sums.ravel()[self.nodes], outside])[self.order]


class Pooled(NamedTuple):
    """Neighbouring atoms merged at their centre of mass, which is precise enough for a variance."""

    columns: Columns
    pool: Ints

    @classmethod
    def of(cls, columns: Columns, mass: Floats, keys: Columns) -> "Pooled":
        """Merge the atoms that have equal `keys`, and sort the pools by their first column."""
        pools = Cells.of(keys)
        merged = [
            pools.moments(column, mass)[1] if column.dtype.kind == "f" else column[pools.example]
            for column in columns
        ]
        order = np.argsort(merged[0], kind="stable")
        return cls([column[order] for column in merged], np.argsort(order)[pools.index])

    def total(self, values: Floats) -> Floats:
        """Return each pool's sum of a quantity of the atoms."""
        return np.bincount(self.pool, values, len(self.columns[0])).astype(np.float64)

    def shares(self) -> sparse.csr_array:
        """Return the atoms by pools matrix of ones."""
        return indicator(self.pool, len(self.columns[0]))
