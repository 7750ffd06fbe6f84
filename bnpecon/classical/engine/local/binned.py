"""Local fits to many untied rows: binned where the data are dense, and exact where they are not."""

from functools import cached_property

import numpy as np

from bnpecon.classical.engine.kernels import KERNELS
from bnpecon.classical.engine.local.fit import LocalFit, Reading
from bnpecon.classical.engine.local.lattice import Lattice
from bnpecon.classical.engine.local.mesh import Mesh
from bnpecon.classical.engine.local.table import Table
from bnpecon.classical.engine.sums import (
    CONTINUOUS,
    Cloud,
    Power,
    ProductKernel,
    effort,
    kernel_sums,
    moments_of,
)
from bnpecon.core.arrays import Floats, Ints

_FEW_TARGETS = 4096
_FEW_LEVELS = 200
_MANY_POINTS = 2**16
# Nanoseconds of exact sums: always affordable, and affordable for a kernel with corners.
_CHEAP, _BEARABLE = 1e8, 4e9


def mesh_steps(table: Table, kernel: ProductKernel, fineness: tuple[float, float]) -> Floats:
    """Return the steps of a mesh, all zero if it would need more than two variables.

    `fineness` gives the steps to a bandwidth when one variable is binned, and when two are.
    """
    bandwidths, cloud = np.array(kernel.bandwidths), table.cloud
    untied = (np.array(kernel.kinds) == CONTINUOUS) & (np.array(cloud.varieties) > _FEW_LEVELS)
    if not 1 <= untied.sum() <= 2:
        return np.zeros(len(untied))
    return untied * np.minimum(bandwidths, table.scales / 2) / fineness[untied.sum() - 1]


def local_fit(table: Table, kernel: ProductKernel, powers: tuple[Power, ...]) -> LocalFit:
    """Return the exact fit where that is quick, and else the binned one if it is quicker."""
    exact = LocalFit(table, kernel, powers)
    work = effort(kernel, table.cloud, table.cloud, exact.system.moments)
    fineness = (20 if kernel.shape.smoothness > 1 else 60, 6 if max(map(sum, powers)) < 2 else 12)
    if work < _CHEAP or not (steps := mesh_steps(table, kernel, fineness)).any():
        return exact
    mesh = Mesh(table.cloud, table.origins(steps), steps)
    # Nodes that far outnumber the points mean windows so narrow that exact sums are quick.
    if len(mesh.nodes) > max(2 * len(table.cloud), 2**18):
        return exact
    return BinnedFit(table, kernel, powers, mesh)


class BinnedFit(LocalFit):
    """A fit from the nodes of a mesh.

    Binning errs by a small share of a standard error. That matters only where few observations
    are near, so values that rest on fewer than `crowd` are worked out from the rows.
    """

    def __init__(
        self,
        table: Table,
        kernel: ProductKernel,
        powers: tuple[Power, ...],
        mesh: Mesh,
        crowd: float = 50,
        columns: Floats | None = None,
    ) -> None:
        super().__init__(table, kernel, powers)
        self.mesh, self.crowd, self.exact = mesh, crowd, LocalFit(table, kernel, powers)
        self.columns = mesh.spread(table.point_totals) if columns is None else columns

    def varied(self, kernel: ProductKernel, powers: tuple[Power, ...]) -> "BinnedFit":
        return BinnedFit(self.table, kernel, powers, self.mesh, self.crowd, self.columns)

    def rounded(self) -> tuple[Table, Floats]:
        """Return the table on a coarser lattice, which does for standard errors, and its steps.

        A point that weighs much in its own fit stays where it is.
        """
        mesh, table = self.mesh, self.table
        steps = mesh.steps * (3 if len(mesh.offsets) == 1 else 2)
        coarse = Lattice(mesh.place(mesh.cells), table.origins(steps), steps)
        places = coarse.cells.index[mesh.cells.index]
        stay = np.flatnonzero(self.own.leverage > 2 / (self.crowd * table.typical))
        spots = np.hstack(
            [coarse.place(coarse.cells).coordinates, table.cloud.coordinates[:, stay]]
        )
        places[stay] = len(coarse.cells) + np.arange(len(stay))
        return table.moved(Cloud(spots), places), steps

    @property
    def sources(self) -> tuple[Cloud, Floats]:
        return self.mesh.nodes, self.columns

    def read(self, targets: Cloud, axis: int | None = None) -> Reading:
        if self.kernel.shape.smoothness < np.inf and (
            effort(self.kernel, self.table.cloud, targets, self.system.moments) < _BEARABLE
        ):
            return self.exact.read(targets, axis)
        if len(targets) <= _FEW_TARGETS:
            return self._mended(self._where_dense(targets, axis), targets, axis)
        return self._through(Mesh(targets, self.mesh.origins, self.mesh.steps), targets, axis)

    @cached_property
    def own(self) -> Reading:
        return self._through(self.mesh, self.table.cloud, None)

    def _where_dense(self, targets: Cloud, axis: int | None) -> Reading:
        sums = self.sums(targets)
        reading, crowd = self._read(targets, sums, axis), self.crowd * self.table.typical
        reading.values[:, (sums[:, 0] < crowd) | (reading.leverage * crowd > 2)] = np.nan
        return reading

    def _through(self, mesh: Mesh, targets: Cloud, axis: int | None) -> Reading:
        values, leverage, lowered = self._where_dense(mesh.nodes, axis)
        carried = mesh.interpolate(np.vstack([leverage, values]))
        if lowered.any():
            lowered = mesh.interpolate(lowered[None].astype(np.float64))[0] > 0.5
        else:
            lowered = np.zeros(len(targets), dtype=np.bool_)
        return self._mended(Reading(carried[1:], carried[0], lowered), targets, axis)

    def _mended(self, reading: Reading, targets: Cloud, axis: int | None) -> Reading:
        if len(sparse := np.flatnonzero(np.isnan(reading.values[0]))):
            few = targets.take(sparse)
            for whole, part in zip(reading, self._around(few)[0].read(few, axis), strict=True):
                whole[..., sparse] = part
        return reading

    def _without_observations(self, units: Ints) -> Floats:
        table = self.table
        fit, kept = self._around(
            table.cloud.take(units if table.cell is None else table.cell[units])
        )
        return fit._without_observations(units if kept is None else kept.searchsorted(units))

    def _around(self, targets: Cloud) -> tuple[LocalFit, Ints | None]:
        """Return the exact fit to the units that may reach some targets, and which those are."""
        mesh, kernel = self.mesh, self.kernel
        if len(self.table.cloud) < _MANY_POINTS:
            return self.exact, None
        box, continuous = KERNELS["uniform"], np.array(kernel.kinds) == CONTINUOUS
        widths = np.where(continuous, (kernel.radii + mesh.steps) / box.reach, 1.0)
        reached = kernel_sums(
            ProductKernel(box, kernel.kinds, widths),
            targets,
            np.ones((1, len(targets))),
            mesh.place(mesh.cells),
            moments_of(self.system.moments.pairs[:1]),
        )
        kept = np.flatnonzero(self.table.at_units((reached[:, 0] > 0)[mesh.cells.index]))
        if not 0 < len(kept) < len(self.table.weight) / 2:
            return self.exact, None
        fit = LocalFit(self.table.take(kept), kernel, self.system.powers)
        fit.least_mass = self.least_mass
        return fit, kept
