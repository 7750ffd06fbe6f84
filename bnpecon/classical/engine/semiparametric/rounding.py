"""Moving rows to few points, where each point has to carry many columns."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from bnpecon.classical.engine.local.binned import mesh_steps
from bnpecon.classical.engine.local.model import LocalModel
from bnpecon.classical.engine.local.selection import coarse_steps
from bnpecon.classical.engine.local.table import Table
from bnpecon.classical.engine.sums import ProductKernel
from bnpecon.core.arrays import Floats, Ints
from bnpecon.core.cells import indicator

_FEW_GROUPS = 10


def point_of(table: Table) -> Ints:
    """Return each unit's point."""
    return table.at_units(np.arange(len(table.cloud)))


def membership(table: Table, values: Floats | None = None) -> sparse.csr_array:
    """Return (units x points), with a one, or the unit's value, at its point."""
    return indicator(point_of(table), len(table.cloud), values)


def of_totals(table: Table, totals: Floats) -> Table:
    """Return the points as units, with outcomes of these (outcomes x points) weighted totals."""
    mass = table.columns[0]
    means = np.ascontiguousarray(totals / mass)
    return Table(table.cloud, None, mass, np.full(len(mass), table.typical), means)


def coarsened(model: LocalModel, table: Table) -> tuple[Table, Floats]:
    """Return a stand-in for a rough search, with few points and few groups, and its steps."""
    if (steps := coarse_steps(model, table)).any():
        table = table.rounded(steps)
    if table.group is not None and table.group.max() >= _FEW_GROUPS:
        table = replace(table, group=table.group % _FEW_GROUPS)
    return table, steps


def steady_steps(table: Table, longest: Floats) -> Floats:
    """Return steps between half of `longest` and all of it; zeros stay.

    They halve the variable's range, so the last digits of a bandwidth do not move the lattice.
    """
    with np.errstate(divide="ignore"):
        return table.scales * 2 ** np.floor(np.log2(longest / table.scales) + 1e-9)


def thinned(
    table: Table, kernel: ProductKernel, fineness: tuple[float, float], affordable: float
) -> Table:
    """Return the table itself if its points are `affordable`, and else on a lattice.

    `fineness` gives the least steps to a bandwidth with one untied number, and with two.
    """
    if len(table.cloud) <= affordable or not (steps := mesh_steps(table, kernel, fineness)).any():
        return table
    rounded = table.rounded(steady_steps(table, steps))
    return rounded if len(rounded.cloud) < 0.8 * len(table.cloud) else table
