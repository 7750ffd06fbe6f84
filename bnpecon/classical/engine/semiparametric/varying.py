r"""Local least squares for $y = c'\beta(z) + e$, where the covariates $c$ begin with a one."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from bnpecon.classical.engine.local.fit import NEAR, LocalFit, Weighting
from bnpecon.classical.engine.local.loadings import combined_loadings, point_loadings
from bnpecon.classical.engine.local.system import Solution, local_system
from bnpecon.classical.engine.local.table import Table
from bnpecon.classical.engine.semiparametric.rounding import point_of
from bnpecon.classical.engine.sums import APART, Cloud, Power, ProductKernel, kernel_sums
from bnpecon.core.arrays import Bools, Floats, Ints, blocks
from bnpecon.core.cells import Cells
from bnpecon.core.jit import vectorised

# A row whose leverage is this close to one cannot be predicted from the others.
_LOST = 1e-6
_MOST_PAIRS = 2500
_FEWEST_GROUPS = 10


class Products:
    """Rows at their points, with the sums of their weighted cross-products there.

    The table's first outcome is y, and the others are the covariates.
    """

    def __init__(self, table: Table) -> None:
        self.table, self.width = table, len(table.means) - 1
        self.covariates = np.ascontiguousarray(table.means[1:].T)
        self.point = np.require(point_of(table), np.int64, ["C", "W"])

    def _summed(self, index: Ints, size: int) -> Floats:
        sums = np.zeros((size, self.width * (self.width + 3) // 2))
        weight = np.require(self.table.weight, np.float64, ["C", "W"])
        _add_products(index, weight, self.table.means[0], self.covariates, sums)
        return np.ascontiguousarray(sums.T)

    @cached_property
    def columns(self) -> Floats:
        """(products x points), in the order of `local_system`."""
        return self._summed(self.point, len(self.table.cloud))

    @cached_property
    def by_group(self) -> tuple[Cloud, Floats]:
        """The pairs of point and group, and the products at each.

        Where the pairs would be too many, groups leave in batches, each of them whole.
        """
        assert self.table.group is not None
        pairs = Cells.of([self.point, self.table.group])
        if len(pairs) > _MOST_PAIRS:
            batches = max(_MOST_PAIRS // len(self.table.cloud), _FEWEST_GROUPS)
            pairs = Cells.of([self.point, self.table.group % batches])
        index = np.require(pairs.index, np.int64, ["C", "W"])
        cloud = self.table.cloud.take(pairs.columns[0]).joined(pairs.columns[1])
        return cloud, self._summed(index, len(pairs))

    @cached_property
    def outcome_squares(self) -> float:
        return float(self.table.weight @ self.table.means[0] ** 2)


class Answer(NamedTuple):
    """Linear functions of the local coefficients.

    `values` are NaN where the data near do not determine them, and `lowered` marks those that rest
    on a singular fit. `factors` (questions x monomials x covariates) give the data's weights.
    """

    values: Floats
    lowered: Bools
    factors: Floats


class VaryingFit:
    """Kernel-weighted least squares on each covariate times each monomial of the gaps."""

    def __init__(self, rows: Products, kernel: ProductKernel, powers: tuple[Power, ...]) -> None:
        self.rows, self.kernel, self.powers = rows, kernel, powers
        self.system = local_system(powers, 1, rows.width)
        self.least_mass = NEAR * rows.table.typical

    def _sums(self, targets: Cloud) -> Floats:
        sources, columns = self.rows.table.cloud, self.rows.columns
        return kernel_sums(self.kernel, sources, columns, targets, self.system.moments)

    def _solve(self, sums: Floats, monomial: int = 0) -> Solution:
        width = self.rows.width
        return self.system.solve(
            sums, self.least_mass, range(monomial * width, (monomial + 1) * width)
        )

    def answer(self, targets: Cloud, place: Ints, contrasts: Floats, axis: int | None) -> Answer:
        """Return each row of `contrasts` times the coefficients, or their slopes along `axis`, at
        its `place` among the targets."""
        power = tuple(int(each == axis) for each in range(len(self.kernel.kinds)))
        count, width = contrasts.shape
        terms = len(self.powers) * width
        factors = np.zeros((count, terms))
        values, lowered = np.full(count, np.nan), np.zeros(count, np.bool_)
        by_monomial = factors.reshape(count, len(self.powers), width)
        if power not in self.powers:
            return Answer(values, lowered, by_monomial)
        monomial = self.powers.index(power)
        own = slice(monomial * width, (monomial + 1) * width)
        for block in blocks(len(targets), 2 * width * terms):
            sums = self._sums(targets.take(np.arange(len(targets))[block]))
            coefficients, inverse, kept = self._solve(sums, monomial)
            asked = np.flatnonzero((place >= block.start) & (place < block.stop))
            at, wanted = place[asked] - block.start, contrasts[asked]
            factors[asked] = spread_out(at, wanted, len(sums)) @ inverse.reshape(-1, terms)
            values[asked] = np.einsum("ij,ij->i", wanted, coefficients[at, 0, own])
            lowered[asked] = ~kept.all(axis=1)[at]
            # With a term dropped, an answer stands only if its weights still reproduce the rest.
            doubtful = ~kept[:, own].all(axis=1)[at]
            gram = sums[at[doubtful]][:, self.system.gram[own]]
            missed = np.einsum("ijk,ik->ij", gram, factors[asked[doubtful]]) - wanted[doubtful]
            sizes = np.abs(wanted[doubtful]).max(axis=1, keepdims=True)
            values[asked[doubtful][(np.abs(missed) > 1e-6 * sizes).any(axis=1)]] = np.nan
        return Answer(values, lowered & ~np.isnan(values), by_monomial)

    @cached_property
    def own(self) -> tuple[Floats, Floats]:
        """Each row's residual, and the leverage of one of its observations."""
        rows, table = self.rows, self.rows.table
        solved = self._solve(self._sums(table.cloud))[:2]
        beta, inverse = (np.ascontiguousarray(x[:, :, : rows.width]) for x in solved)
        fitted, forms = np.empty((2, len(rows.point)))
        _at_rows(rows.point, rows.covariates, beta, inverse, fitted, forms)
        return table.means[0] - fitted, forms * table.single

    def left_out(self) -> tuple[Floats, Bools]:
        """Return each row's error when one of its observations leaves, and where the others
        determine that. Elsewhere the prediction is the overall mean."""
        residual, leverage = self.own
        determined = leverage < 1 - _LOST
        inflated = residual / np.where(determined, 1 - leverage, 1.0)
        return np.where(determined, inflated, self.rows.table.means[0]), determined

    def _squares_without_groups(self) -> float:
        """The weighted squared errors when each group leaves, from the products alone."""
        rows, moments = self.rows, self.system.moments.joined()
        pairs, columns = rows.by_group
        sums = kernel_sums(self.kernel.joined(APART), pairs, columns, pairs, moments)
        beta = self.system.solve(sums, self.least_mass).coefficients[:, 0, : rows.width].T
        a, b = np.triu_indices(rows.width)
        multiples = np.vstack([beta[a] * beta[b] * (1 + (a != b))[:, None], -2 * beta])
        return rows.outcome_squares + float(np.vdot(multiples, columns))

    def cross_validation(self) -> float:
        """Return the weighted mean squared error in predicting what is left out."""
        table = self.rows.table
        if table.group is None:
            return float(self.left_out()[0] ** 2 @ table.weight / table.weight.sum())
        return self._squares_without_groups() / float(table.weight.sum())

    def loadings(self, targets: Cloud, factors: Floats, combine: sparse.csr_array | None) -> Floats:
        """Return (outputs x points * covariates): the weight of each covariate's score at each
        point, in the answers with these `factors`, or in their combinations."""
        outputs = len(targets) if combine is None else combine.shape[0]
        loadings = np.empty((outputs, len(self.rows.table.cloud), self.rows.width))
        for covariate in range(self.rows.width):
            fit = _Weighted(self, factors[:, :, covariate])
            if combine is None:
                loadings[:, :, covariate] = point_loadings(fit, targets, None)
            else:
                loadings[:, :, covariate] = combined_loadings(fit, targets, None, combine)
        return loadings.reshape(outputs, -1)


class _Weighted(LocalFit):
    """A stand-in for a plain local fit, whose weights are those of one covariate's scores."""

    def __init__(self, fit: VaryingFit, factors: Floats) -> None:
        table = fit.rows.table
        super().__init__(replace(table, means=table.means[:1]), fit.kernel, fit.powers)
        self.factors = factors

    def weightings(self, targets: Cloud, axis: int | None = None) -> list[Weighting]:
        return [Weighting(self.kernel, self.factors)]


def spread_out(place: Ints, values: Floats, places: int) -> sparse.csr_array:
    """Return (rows x places * width), with each row's values in the columns of its place."""
    rows, width = values.shape
    columns = (place[:, None] * width + np.arange(width)).ravel()
    return sparse.csr_array(
        (values.ravel(), columns, np.arange(rows + 1) * width), (rows, places * width)
    )


@vectorised
def _add_products(index: Ints, weight: Floats, y: Floats, covariates: Floats, sums: Floats) -> None:
    width = covariates.shape[1]
    for row in range(len(index)):
        point, column = index[row], 0
        for a in range(width):
            scaled = weight[row] * covariates[row, a]
            for b in range(a, width):
                sums[point, column] += scaled * covariates[row, b]
                column += 1
            sums[point, sums.shape[1] - width + a] += scaled * y[row]


@vectorised
def _at_rows(
    index: Ints,
    covariates: Floats,
    coefficients: Floats,
    inverse: Floats,
    fitted: Floats,
    forms: Floats,
) -> None:
    for row in range(len(index)):
        point, value, form = index[row], 0.0, 0.0
        for a in range(covariates.shape[1]):
            inner = 0.5 * inverse[point, a, a] * covariates[row, a]
            for b in range(a):
                inner += inverse[point, a, b] * covariates[row, b]
            value += coefficients[point, 0, a] * covariates[row, a]
            form += inner * covariates[row, a]
        fitted[row], forms[row] = value, 2.0 * form
