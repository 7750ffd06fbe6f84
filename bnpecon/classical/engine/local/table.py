"""Observations gathered at their points: what local fits and their criteria work on."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bnpecon.classical.engine.binning import pilot_rows
from bnpecon.classical.engine.sums import Cloud
from bnpecon.core.arrays import Floats, Ints
from bnpecon.core.cells import Cells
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
            return Cloud(variables, scattered=True), None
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
    def unit_columns(self) -> Floats:
        """The weight, and the weight times each outcome."""
        columns = np.empty((1 + len(self.means), len(self.weight)))
        columns[0] = self.weight
        np.multiply(self.means, self.weight, out=columns[1:])
        return columns

    @cached_property
    def columns(self) -> Floats:
        """The same, summed at each point."""
        if self.cell is None:
            return self.unit_columns
        return np.array([np.bincount(self.cell, x, len(self.cloud)) for x in self.unit_columns])

    @cached_property
    def observations(self) -> float:
        return float((self.weight / self.single).sum())

    @cached_property
    def typical(self) -> float:
        """The mean weight of an observation."""
        return float(self.weight.sum()) / self.observations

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
        weight, scales = self.columns[0, points], []
        for values, (low, high) in zip(self.cloud.coordinates[:, points], self.limits, strict=True):
            distances = np.abs(values - weighted_quantiles(values, weight, 0.5))
            apart = distances > 0
            spread = weighted_quantiles(distances[apart], weight[apart], 0.68) if apart.any() else 0
            span = high - low
            scales.append(span / 2 ** np.round(np.log2(span / spread)) if spread else span or 1.0)
        return np.array(scales)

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
            units = Cells.of([self.cell, self.group])
            index, size, (cell, group) = units.index, len(units), units.columns
        weight, *totals = (np.bincount(index, column, size) for column in self.unit_columns)
        means = np.array(totals) / weight
        squares = self.weight * ((self.means - means.take(index, axis=1)) ** 2).sum(axis=0)
        scatter = np.bincount(index, squares if self.scatter is None else squares + self.scatter)
        single = np.bincount(index, self.weight * self.single) / weight
        return Table(self.cloud, cell, weight, single, means, scatter, group)

    def origins(self, steps: Floats) -> Floats:
        """Where a lattice with these steps starts."""
        return self.limits[:, 0] - _LATTICE_SHIFT * steps

    def rounded(self, steps: Floats) -> "Table":
        """Return the same units at the nearest nodes of a lattice; a step of zero rounds nothing."""
        lattice = Lattice(self.cloud, self.origins(steps), steps)
        cell = self.at_units(lattice.cells.index)
        return replace(self, cloud=lattice.place(lattice.cells), cell=cell)

    def take(self, units: Ints) -> "Table":
        """Return some of the units."""
        cloud = Cloud(self.at_units(self.cloud.coordinates)[:, units])
        scatter, group = (None if x is None else x[units] for x in (self.scatter, self.group))
        parts = self.weight[units], self.single[units], self.means[:, units]
        return Table(cloud, None, *parts, scatter, group)


class Lattice:
    """Points grouped by their nearest node. Variables with a step of zero keep their values.

    `offsets` holds, for each variable with a step, the way from the node to the point in steps.
    """

    def __init__(self, cloud: Cloud, origins: Floats, steps: Floats) -> None:
        self.origins, self.steps = origins, steps
        keys, self.offsets = list(cloud.coordinates), []
        for axis in np.flatnonzero(steps):
            position = keys[axis] - origins[axis]
            position /= steps[axis]
            keys[axis] = np.rint(position)
            position -= keys[axis]
            self.offsets.append(position)
        self.cells = Cells.of(keys)

    def place(self, nodes: Cells) -> Cloud:
        """Return where some nodes lie."""
        parts = zip(nodes.columns, self.origins, self.steps, strict=True)
        return Cloud([origin + step * keys if step else keys for keys, origin, step in parts])
