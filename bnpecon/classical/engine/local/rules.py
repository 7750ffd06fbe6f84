"""Bandwidths from asymptotic formulas: the rule of thumb, the plug-in rule and that for slopes.

With r the order of the bias, a fit's mean squared error over a region of volume V is about

    b² Σⱼ θⱼ hⱼ^(2r) + R σ² V / (n Πⱼ hⱼ),

where θⱼ is the mean square of the r-th derivative in variable j, and b and R are constants of the
kernel. The rules differ in how they estimate θ and σ².
"""

import math
from typing import NamedTuple

import numpy as np

from bnpecon.classical.engine.kernels import KERNELS
from bnpecon.classical.engine.local.model import LocalModel
from bnpecon.classical.engine.local.system import monomials
from bnpecon.classical.engine.local.table import Table
from bnpecon.classical.engine.sums import CONTINUOUS, Cloud
from bnpecon.core.arrays import Bools, Floats
from bnpecon.core.cells import Cells
from bnpecon.core.errors import InputError
from bnpecon.core.location import weighted_quantiles

_MARGIN = 0.05
_FAR = 30
_MOST_BLOCKS = 5


class _Pilot(NamedTuple):
    """An additive piecewise polynomial.

    `derivatives` holds, as (variables x points), each variable's part and its derivatives of
    orders r and r + 2.
    """

    squares: float
    freedom: float
    derivatives: Floats
    residuals: Floats


class _Region:
    """The table without far outliers, with its numbers rescaled to run from zero to one."""

    def __init__(self, model: LocalModel, table: Table, trim: float) -> None:
        self.model, self.axes = model, np.flatnonzero(model.continuous)
        kept = np.ones(len(table.weight), dtype=np.bool_)
        coordinates = table.at_units(table.cloud.coordinates)
        for axis in self.axes:
            values = coordinates[axis]
            low, middle, high = weighted_quantiles(values, table.weight, [trim, 0.5, 1 - trim])
            kept &= np.abs(values - middle) <= _FAR * table.scales[axis]
            kept &= (values >= low) & (values <= high) | (low == high)
        self.table = table = table.take(np.flatnonzero(kept))
        low, high = table.limits[self.axes].T
        self.widths = high - low
        self.x = (table.cloud.coordinates[self.axes] - low[:, None]) / self.widths[:, None]
        self.inner: Bools = (np.abs(self.x - 0.5) <= 0.5 - _MARGIN + 1e-9) | self._few()
        self.size = table.weight.sum() ** 2 / (table.weight @ table.single)
        self.categories = Cells.of(
            list(table.cloud.coordinates[~model.continuous]), int(kept.sum())
        )

    def _few(self) -> Bools:
        """Variables with no value away from their ends have no margins."""
        return (np.abs(self.x - 0.5) > 0.5 - _MARGIN).all(axis=1, keepdims=True)

    def mean(self, values: Floats) -> Floats:
        """Return the weighted mean of each row, with the margins counted as zero."""
        return values @ (self.table.weight * self.inner.all(axis=0)) / self.table.weight.sum()

    def squares(self, residuals: Floats) -> float:
        scatter = 0 if self.table.scatter is None else self.table.scatter.sum()
        return float((residuals**2 @ self.table.weight + scatter) / self.table.typical)

    def pilot(self, blocks: int) -> _Pilot:
        """Fit polynomials of degree r + 2 to blocks of each number, and means to categories."""
        weight, degree = self.table.weight, self.model.order + 2
        pieces = []
        for x in self.x:
            # A heap counts for no more than its share of a block, so that none is left empty.
            values = Cells.of([x])
            mass = np.minimum(values.total(weight), weight.sum() / (8 * blocks))
            edges = weighted_quantiles(values.columns[0], mass, np.arange(1, blocks) / blocks)
            place = edges.searchsorted(x)
            for block in range(blocks):
                within = place == block
                gaps = (x - (x[within].mean() if within.any() else 0)) * within
                pieces.append(np.vander(gaps, degree + 1, increasing=True) * within[:, None])
        raw = np.column_stack([*pieces, self.table.means[0]])
        members = self.categories.indicator()
        levels = (members.T @ (raw * weight[:, None])) / (members.T @ weight)[:, None]
        centred = raw - members @ levels
        scaled = centred * np.sqrt(weight)[:, None]
        norms = np.sqrt(weight @ raw[:, :-1] ** 2) + 1e-300
        solved, _, rank, _ = np.linalg.lstsq(scaled[:, :-1] / norms, scaled[:, -1], rcond=1e-9)
        solved /= norms
        derivatives, polynomials = np.zeros((3, *self.x.shape)), solved.reshape(-1, degree + 1)
        for k, (piece, terms) in enumerate(zip(pieces, polynomials, strict=True)):
            for row, order in enumerate((0, degree - 2, degree)):
                derived = np.polynomial.polynomial.polyder(terms, order)
                derivatives[row, k // blocks] += piece[:, : len(derived)] @ derived
        residuals = centred[:, -1] - centred[:, :-1] @ solved
        freedom = self.table.observations - rank - len(self.categories)
        return _Pilot(self.squares(residuals), freedom, derivatives, residuals)

    def optimum(self, curvatures: Floats, variance: float) -> Floats:
        """Return the bandwidths, in the data's units, that minimise the asymptotic error."""
        order, count = self.model.order, len(self.axes)
        plain, squared = self.model.kernel_moments()
        sums = np.add.outer(np.arange(order), np.arange(order))
        row = np.linalg.inv(plain[sums])[0]
        bias = row @ plain[order : 2 * order] / math.factorial(order)
        roughness = row @ squared[sums] @ row * squared[0] ** (count - 1)
        volume = (1 - 2 * _MARGIN) ** np.count_nonzero(~self._few())
        # A variable without curvature is smoothed over its whole range, and no further.
        noise = roughness * variance * volume / (2 * order * self.size)
        rates = np.maximum(bias**2 * curvatures, noise + 1e-300) ** (1 / (2 * order))
        return self.widths * (noise * rates.prod()) ** (1 / (2 * order + count)) / rates


def _checked(pilot: _Pilot) -> _Pilot:
    if pilot.freedom < 1:
        raise InputError("There are too few rows for this bandwidth rule. Use bandwidth='cv-ls'.")
    return pilot


def rule_of_thumb(model: LocalModel, table: Table) -> Floats:
    """Return the bandwidths of the numbers from a global polynomial (Fan and Gijbels)."""
    region = _Region(model, table, 0.0)
    pilot = _checked(region.pilot(1))
    return region.optimum(region.mean(pilot.derivatives[1] ** 2), pilot.squares / pilot.freedom)


def lpoly(model: LocalModel, table: Table) -> Floats:
    """Return the bandwidth that Stata's ``lpoly`` reports, for one number and an odd degree.

    It integrates the squared derivative against dx where the rule of thumb has f(x) dx. That
    changes θ by a factor in the regressor's units, so this rule is not free of them.
    """
    region = _Region(model, table, 0.0)
    pilot, x = _checked(region.pilot(1)), region.x[0]
    square = np.polynomial.Polynomial.fit(x, pilot.derivatives[1, 0], 2) ** 2
    integral = np.diff(square.integ()(np.array([_MARGIN, 1 - _MARGIN]))) * region.widths
    return region.optimum(integral, pilot.squares / region.table.observations)


def plug_in(model: LocalModel, table: Table) -> Floats:
    """Return the bandwidths of the numbers by Ruppert, Sheather and Wand's direct plug-in.

    Blockwise polynomials, as many as Mallows' Cp allows, give the bandwidth of a local polynomial
    of degree r + 1, and that gives θ and σ². Both pilots take the regressors as additive.
    """
    region = _Region(model, table, 0.01)
    table, count = region.table, len(region.axes)
    most = min(table.observations / (20 * count), min(map(len, map(np.unique, region.x))) / 8)
    pilots = [region.pilot(k + 1) for k in range(int(np.clip(most, 1, _MOST_BLOCKS)))]
    variance = _checked(pilots[-1]).squares / pilots[-1].freedom + 1e-300
    pilot = min(pilots, key=lambda each: each.squares / variance - 2 * each.freedom)

    curvatures, variances = zip(*(_curvature(region, pilot, k) for k in range(count)), strict=True)
    return region.optimum(region.mean(np.array(curvatures) ** 2), float(np.mean(variances)))


def _curvature(region: _Region, pilot: _Pilot, k: int) -> tuple[Floats, float]:
    """Smooth one variable's part of the pilot: return its r-th derivative, and the variance."""
    table, order, variance = region.table, region.model.order, pilot.squares / pilot.freedom
    # At this width, the smoothing of the derivative offsets the noise in its square.
    cross = float(
        np.average(pilot.derivatives[1, k] * pilot.derivatives[2, k], weights=table.weight)
    )
    noise = math.gamma(order + 0.5) / math.tau * variance / region.size
    noise *= 1 if cross < 0 else order + 0.5
    width = (noise / (abs(cross) + noise + 1e-300)) ** (1 / (2 * order + 3))

    values, outcome = Cells.of([region.x[k]]), pilot.derivatives[0, k] + pilot.residuals
    part = Table(Cloud(values.columns), values.index, table.weight, table.single, outcome[None])
    model = LocalModel(KERNELS["gaussian"], (CONTINUOUS,), order + 1, (order + 1,))
    fit = model.fit(part, np.maximum(width, model.least_bandwidths(part)))
    solution = fit.system.solve(fit.sums(part.cloud), fit.least_mass, [0])
    terms = part.at_units(solution.coefficients[:, 0].T)
    # 2 tr H - tr H'H, which the residuals lose, is about 1.25 tr H.
    spent = 1.25 * float(solution.inverse[:, 0, 0] @ part.columns[0])
    spent += (table.observations - pilot.freedom) * (1 - 1 / len(region.x))
    if spent < table.observations / 2:
        variance = region.squares(outcome - terms[0]) / (table.observations - spent)
    return math.factorial(order) * terms[order], variance


def slope_correction(model: LocalModel, reference: LocalModel) -> float:
    """Return the factor from the bandwidths at which two fits' slopes agree best to the best ones.

    The difference of the two has the first one's bias, but a variance of its own (Henderson, Li,
    Parmeter and Yao).
    """
    plain, squared = model.kernel_moments()
    ceilings = tuple(reference.degree * bool(ceiling) for ceiling in model.ceilings)
    model, powers = model._replace(ceilings=ceilings), monomials(ceilings, reference.degree)
    sums = np.array(powers)[:, None] + np.array(powers)
    gram, meat = plain[sums].prod(axis=2), squared[sums].prod(axis=2)
    size = len(model.powers)
    first = np.zeros(len(powers))
    first[:size] = np.linalg.inv(gram[:size, :size])[1]
    gap = np.linalg.inv(gram)[1] - first
    ratio = (first @ meat @ first) / (gap @ meat @ gap)
    return float(ratio ** (1 / (2 * model.order + 2 + np.count_nonzero(model.ceilings))))
