"""Observations gathered at their points: what local fits and their criteria work on."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bnpecon.classical.engine.binning import pilot_rows
from bnpecon.classical.engine.local.lattice import Lattice
from bnpecon.classical.engine.sums import Cloud
from bnpecon.core.arrays import Floats, Ints
from bnpecon.core.cells import Cells
from bnpecon.core.jit import compiled
from bnpecon.core.location import weighted_quantiles

_ALWAYS_GROUPED = 2**16
# A lattice starts off the smallest value, so that round numbers fall on no boundary.
_LATTICE_SHIFT = 0.2360679775


def gather(
    variables: list[np.ndarray], cells: Callable[[], Cells] | None = None
) -> tuple[Cloud, Ints | None]:
    """Return the distinct points and each row's; or many untied rows as they are, and None."""
    rows = len(variables[0])
    if rows > _ALWAYS_GROUPED:
        pilot = pilot_rows(rows)
        if len(Cells.of([values[pilot] for values in variables])) > 0.9 * len(pilot):
            stacked = variables[0][None] if len(variables) == 1 else variables
            return Cloud(stacked, scattered=True), None
    found = cells() if cells else Cells.of(variables)
    return Cloud(found.columns), found.index


@dataclass(frozen=True, eq=False)
class Table:
    """Units, each of one or more observations that share a point (and a group, if there are any).

    Attributes
    ----------
    cloud, cell
        The points, and each unit's; None if each unit has its own.
    weight, single
        Each unit's total weight, and that of one of its observations.
    means
        (outcomes x units), centred on each outcome's overall mean.
    scatter
        Each unit's weighted sum of squares about its means.
    group
        Codes of the clusters or folds, which cross-validation leaves out whole.
    """

    cloud: Cloud
    cell: Ints | None
    weight: Floats
    single: Floats
    means: Floats
    scatter: Floats | None = None
    group: Ints | None = None

    @cached_property
    def unweighted(self) -> bool:
        """Whether every unit is one observation of weight one, which saves passes over them."""
        return self.weight is self.single and self.evenly_weighted and self.weight[0] == 1

    @cached_property
    def totals(self) -> list[Floats]:
        """The units' weight, and their weight times each outcome."""
        return [self.weight, *(self.means if self.unweighted else self.means * self.weight)]

    @cached_property
    def point_totals(self) -> list[Floats]:
        """The same, summed at each point."""
        if self.cell is None:
            return self.totals
        return [np.bincount(self.cell, column, len(self.cloud)) for column in self.totals]

    @cached_property
    def unit_columns(self) -> Floats:
        """The totals as one array, for kernel sums."""
        return np.array(self.totals)

    @cached_property
    def columns(self) -> Floats:
        """The points' totals as one array."""
        return np.array(self.point_totals)

    @cached_property
    def evenly_weighted(self) -> bool:
        """Whether all observations weigh the same."""
        return bool(np.ptp(self.single) <= 1e-12 * self.single[0])

    @cached_property
    def observations(self) -> float:
        if self.evenly_weighted:
            return float(self.weight.sum() / self.single[0])
        return float((self.weight / self.single).sum())

    @cached_property
    def typical(self) -> float:
        """The mean weight of an observation."""
        return float(self.weight.sum()) / self.observations

    @cached_property
    def variance(self) -> float:
        """The outcomes' mean squares, summed."""
        within = 0 if self.scatter is None else self.scatter.sum()
        return float(((self.means**2 @ self.weight).sum() + within) / self.weight.sum())

    @cached_property
    def numbered(self) -> Cloud:
        """The points, with their numbers as a last variable."""
        return self.cloud.joined(np.arange(len(self.cloud)))

    @cached_property
    def grouped(self) -> Cloud:
        """The units, with their groups as a last variable."""
        assert self.group is not None
        return Cloud(self.at_units(self.cloud.coordinates)).joined(self.group)

    @cached_property
    def limits(self) -> Floats:
        """The least and greatest value of each variable, as (variables x 2)."""
        values = self.cloud.coordinates
        return np.column_stack([values.min(axis=1), values.max(axis=1)])

    @cached_property
    def scales(self) -> Floats:
        """Each variable's spread: near its standard deviation, but blind to far outliers.

        It is the range over a power of two, so that it does not depend on the rows looked at.
        """
        points = pilot_rows(len(self.cloud)) if self.cloud.scattered else slice(None)
        weight, scales = self.point_totals[0][points], []
        for values, (low, high) in zip(self.cloud.coordinates[:, points], self.limits, strict=True):
            distances = np.abs(values - weighted_quantiles(values, weight, 0.5))
            apart = distances > 0
            spread = weighted_quantiles(distances[apart], weight[apart], 0.68) if apart.any() else 0
            span = high - low
            scales.append(span / 2 ** np.round(np.log2(span / spread)) if spread else span or 1.0)
        return np.array(scales)

    def leverages(self, per_weight: Floats) -> Floats:
        """Return each observation's weight in its own fit, from that of a unit of weight."""
        values = self.at_units(per_weight)
        return values if self.unweighted else values * self.single

    def at_units(self, values: np.ndarray) -> np.ndarray:
        """Repeat each point's values, in the last axis, for its units."""
        return values if self.cell is None else values.take(self.cell, axis=-1)

    def merged(self) -> "Table":
        """Return one unit for each point and group.

        Leaving one out stays exact if a point's observations weigh the same.
        """
        if self.cell is None:
            return self
        if self.group is None:
            index, size, cell, group = self.cell, len(self.cloud), None, None
        else:
            units = Cells.of([self.group, self.cell])
            index, size, (group, cell) = units.index, len(units), units.columns
        index = np.require(index, np.int64, ("C", "W"))
        weights = np.require(self.weight, np.float64, ("C", "W"))
        moments = np.zeros((len(self.means), size, 4))
        for values, into in zip(self.means, moments, strict=True):
            _add_moments(index, weights, np.require(values, np.float64, ("C", "W")), into)
        weights, shifts, first, second = moments.transpose(2, 0, 1)
        weight, means = weights[0].copy(), shifts + first / weights
        scatter = np.maximum(second - first * first / weights, 0).sum(axis=0)
        if self.scatter is not None:
            scatter += np.bincount(index, self.scatter, size)
        single = np.full(size, self.single[0])
        if not self.evenly_weighted:
            single = np.bincount(index, self.weight * self.single, size) / weight
        return Table(self.cloud, cell, weight, single, means, scatter, group)

    def origins(self, steps: Floats) -> Floats:
        """Where a lattice with these steps starts."""
        return self.limits[:, 0] - _LATTICE_SHIFT * steps

    def rounded(self, steps: Floats) -> "Table":
        """Return the same units at the nearest nodes of a lattice; a zero step rounds nothing."""
        lattice = Lattice(self.cloud, self.origins(steps), steps)
        return self.moved(lattice.place(lattice.cells), lattice.cells.index)

    def moved(self, cloud: Cloud, places: Ints) -> "Table":
        """Return the same units, with each point moved to its place in another cloud."""
        table = replace(self, cloud=cloud, cell=self.at_units(places))
        shared = ("unweighted", "totals", "evenly_weighted", "observations", "typical")
        vars(table).update({name: getattr(self, name) for name in shared})
        return table

    def take(self, units: Ints) -> "Table":
        """Return some of the units."""
        cloud = self.cloud.take(units if self.cell is None else self.cell[units])
        scatter = None if self.scatter is None else self.scatter[units]
        group = None if self.group is None else self.group[units]
        parts = self.weight[units], self.single[units], self.means[:, units]
        return Table(cloud, None, *parts, scatter, group)


@compiled
def _add_moments(index: Ints, weight: Floats, values: Floats, moments: Floats) -> None:
    """Sum each cell's weight, and two moments about its first value, so that little cancels."""
    for unit in range(len(index)):
        cell = np.uint64(index[unit])
        if moments[cell, 0] == 0:
            moments[cell, 1] = values[unit]
        gap = values[unit] - moments[cell, 1]
        moments[cell, 0] += weight[unit]
        moments[cell, 2] += weight[unit] * gap
        moments[cell, 3] += weight[unit] * gap * gap
