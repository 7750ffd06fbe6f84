"""A local polynomial fit at fixed bandwidths: values, slopes, and how they weigh the data."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bnpecon.classical.engine.local.system import LocalSystem, local_system
from bnpecon.classical.engine.local.table import Table
from bnpecon.classical.engine.sums import (
    APART,
    UNORDERED,
    Cloud,
    Power,
    ProductKernel,
    kernel_sums,
)
from bnpecon.core.arrays import Bools, Floats, Ints

NEAR = math.exp(-18)
"""Data are near where they weigh more than one observation does six Gaussian bandwidths away."""

# Subtracting a part that leaves less than this share loses too many digits; the rest is summed.
_LEAST_REMAINDER = 1e-3


class Reading(NamedTuple):
    """Fitted values or slopes at some targets.

    Attributes
    ----------
    values
        (outcomes x targets); NaN where no data are near, or they give no slope.
    leverage
        The weight in a fitted value of a unit of weight at the target itself.
    lowered
        Where a term had to be dropped.
    """

    values: Floats
    leverage: Floats
    lowered: Bools


class LeftOut(NamedTuple):
    """How each unit is predicted without one of its observations, or without its group.

    Attributes
    ----------
    errors
        (outcomes x units): the errors in the units' means.
    inflation
        An observation errs by that, plus this times its distance from its unit's mean.
    stranded
        The weight of the units with nothing near them left, whose prediction is the overall mean.
    """

    errors: Floats
    inflation: Floats
    stranded: float


class Weighting(NamedTuple):
    """A part of the weights of the data: the kernel times a polynomial for each target."""

    kernel: ProductKernel
    factors: Floats


class LocalFit:
    """Kernel-weighted least squares of each of a table's outcomes on monomials of the gaps."""

    def __init__(self, table: Table, kernel: ProductKernel, powers: tuple[Power, ...]) -> None:
        self.table, self.kernel = table, kernel
        self.system: LocalSystem = local_system(powers, len(table.means))
        self.least_mass = NEAR * table.typical

    def varied(self, kernel: ProductKernel, powers: tuple[Power, ...]) -> "LocalFit":
        """Return the fit of another polynomial, in windows of about the same size."""
        return LocalFit(self.table, kernel, powers)

    @property
    def sources(self) -> tuple[Cloud, Floats]:
        """The points that are summed over, and their columns."""
        return self.table.cloud, self.table.columns

    def sums(self, targets: Cloud) -> Floats:
        """Return the sums of the normal equations at each target."""
        return kernel_sums(self.kernel, *self.sources, targets, self.system.moments)

    def read(self, targets: Cloud, axis: int | None = None) -> Reading:
        """Return the fit, or its slope in the variable `axis`.

        A slope is the local coefficient; a local constant has none, and is differentiated.
        """
        return self._read(targets, self.sums(targets), axis)

    def weightings(self, targets: Cloud, axis: int | None = None) -> list[Weighting]:
        """Return the parts of the weight that `read` gives to a unit of weight at any point."""
        sums, term = self.sums(targets), self._term(axis)
        solution = self.system.solve(sums, self.least_mass, [term or 0])
        factors = solution.inverse[:, 0]
        if term is not None:
            return [Weighting(self.kernel, factors)]
        sloped, changes = self._changes(targets, axis)
        return [Weighting(sloped, factors), Weighting(self.kernel, -changes[:, :1] * factors**2)]

    @cached_property
    def own(self) -> Reading:
        """The fit at the table's own points."""
        return self.read(self.table.cloud)

    def left_out(self) -> LeftOut:
        """Return the errors of cross-validation: by observation, or by group if there are any."""
        table = self.table
        if table.group is None:
            remainder = 1 - table.leverages(self.own.leverage)
            errors = table.means - table.at_units(self.own.values)
            units = np.flatnonzero((remainder < _LEAST_REMAINDER) | np.isnan(errors[0]))
            remainder[units] = 1.0
            inflation = np.reciprocal(remainder, out=remainder)
            errors *= inflation
            if not len(units):
                return LeftOut(errors, inflation, 0.0)
            sums = self._without_observations(units)
        else:
            errors, inflation = np.empty_like(table.means), np.ones(len(table.weight))
            units, sums = np.arange(len(table.weight)), self._without_groups()
        solution = self.system.solve(sums, self.least_mass)
        errors[:, units] = table.means[:, units] - solution.coefficients[:, :, 0].T
        return LeftOut(errors, inflation, float(table.weight[units] @ ~solution.kept[:, 0]))

    def _without_observations(self, units: Ints) -> Floats:
        table, system = self.table, self.system
        points = units if table.cell is None else table.cell[units]
        sums = self._apart(table.numbered, table.columns, points)
        leaving = table.unit_columns[:, units] * (table.single[units] / table.weight[units])
        sums[:, [0, *system.right[:, 0]]] += (table.columns[:, points] - leaving).T
        return sums

    def _without_groups(self) -> Floats:
        table, units, moments = self.table, self.table.grouped, self.system.moments
        sums = self.sums(table.cloud)
        sums = sums if table.cell is None else sums[table.cell]
        floor = _LEAST_REMAINDER * sums[:, 0]
        within = self.kernel.joined(UNORDERED)
        sums -= kernel_sums(within, units, table.unit_columns, units, moments.joined())
        if len(lonely := np.flatnonzero(sums[:, 0] < floor)):
            sums[lonely] = self._apart(units, table.unit_columns, lonely)
        return sums

    def _apart(self, labelled: Cloud, columns: Floats, chosen: Ints) -> Floats:
        """Sum, at the chosen points, over those whose last variable differs."""
        kernel, moments = self.kernel.joined(APART), self.system.moments.joined()
        targets = Cloud(labelled.coordinates.take(chosen, axis=1), scattered=True)
        return kernel_sums(kernel, labelled, columns, targets, moments)

    def _term(self, axis: int | None) -> int | None:
        """Which coefficient is asked for; None for the slope of a local constant."""
        power = tuple(int(each == axis) for each in range(len(self.kernel.kinds)))
        return self.system.powers.index(power) if power in self.system.powers else None

    def _changes(self, targets: Cloud, axis: int | None) -> tuple[ProductKernel, Floats]:
        """The derivatives of a local constant's sums, and the kernel that gives them."""
        assert axis is not None
        kernel = ProductKernel(self.kernel.shape, self.kernel.kinds, self.kernel.bandwidths, axis)
        return kernel, kernel_sums(kernel, *self.sources, targets, self.system.moments)

    def _read(self, targets: Cloud, sums: Floats, axis: int | None) -> Reading:
        term = self._term(axis)
        coefficients, inverse, kept = self.system.solve(sums, self.least_mass, [0])
        values, leverage = coefficients[:, :, term or 0].T, inverse[:, 0, 0]
        if term is None:
            changes = self._changes(targets, axis)[1].T
            values = (changes[1:] - values * changes[0]) * leverage
        known = kept[:, term or 0]
        return Reading(np.where(known, values, np.nan), leverage, known & ~kept.all(axis=1))
