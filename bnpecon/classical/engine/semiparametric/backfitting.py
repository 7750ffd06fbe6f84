r"""The fixed point of backfitting, $f_j = S_j (y - x'\beta - \sum_{k \ne j} f_k)$, centred.

Each variable is held at a few hundred points, so the rows enter only through one Gram matrix. The
equations are solved directly, which also gives the weights that standard errors need. The
coefficients are Robinson's, with the additive fit as the smoother.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy import linalg, sparse

from bnpecon.classical.engine.local.fit import LocalFit
from bnpecon.classical.engine.local.lattice import Lattice
from bnpecon.classical.engine.local.loadings import point_loadings
from bnpecon.classical.engine.local.table import Table
from bnpecon.classical.engine.quadratic import quadratic_forms
from bnpecon.classical.engine.semiparametric.partialling import partialled_root
from bnpecon.classical.engine.semiparametric.rounding import (
    membership,
    of_totals,
    point_of,
    steady_steps,
)
from bnpecon.classical.engine.sums import Cloud, Power, ProductKernel
from bnpecon.core.arrays import Floats, Ints
from bnpecon.core.errors import InputError
from bnpecon.core.gram import dense_gram

MOST_SWEEPS = 1000
_TOLERANCE = 1e-6
_EXACT_POINTS = 200
_USUAL_POINTS = 500
_MOST_POINTS = 5000
# Keeps the equations regular where two components can stand in for each other.
_RIDGE = 1e-10


class Component:
    """One variable's smoother, with many untied rows moved to the nodes of a lattice.

    The lattice suits a bandwidth of `resolution`. With no `powers`, the variable is left out.
    """

    def __init__(
        self, table: Table, kernel: ProductKernel, powers: tuple[Power, ...], resolution: float
    ) -> None:
        self.kernel, self.powers, self.table = kernel, powers, table
        self.offsets: Floats | None = None
        if len(table.cloud) > _EXACT_POINTS and (1,) in powers:
            reach = np.minimum(resolution, table.scales)
            for fineness in (8, 4, 2):
                self.table = table.rounded(steady_steps(table, reach / fineness))
                if len(self.table.cloud) <= _USUAL_POINTS:
                    break
            values, nodes = (t.at_units(t.cloud.coordinates[0]) for t in (table, self.table))
            self.offsets = values - nodes
        self.mass = self.table.columns[0]

    def fit(self, totals: Floats) -> LocalFit:
        """Return the local fit of a variable with these weighted totals at the points."""
        return LocalFit(of_totals(self.table, totals[None]), self.kernel, self.powers)

    @cached_property
    def weights(self) -> Floats:
        """The matrix that turns totals into fitted values at the points."""
        if not self.powers:
            return np.zeros((len(self.mass), len(self.mass)))
        return point_loadings(self.fit(self.mass), self.table.cloud, None)

    @cached_property
    def centring(self) -> Floats:
        """The weights of the totals in the mean of the fitted values."""
        return self.mass @ self.weights / self.mass.sum()

    def rounded(self, targets: Cloud) -> tuple[Cloud, Ints]:
        """Return nodes so close to the targets that an average cannot tell, and each one's node."""
        steps = (
            np.minimum(self.kernel.bandwidths, self.table.scales) * (self.offsets is not None) / 64
        )
        lattice = Lattice(targets, self.table.origins(steps), steps)
        return lattice.place(lattice.cells), lattice.cells.index

    def drift(self, totals: Floats) -> Floats | float:
        """Return how much the fit of these totals rises from each row's node to the row."""
        if self.offsets is None:
            return 0.0
        slopes = np.nan_to_num(self.fit(totals).read(self.table.cloud, 0).values[0])
        return slopes[point_of(self.table)] * self.offsets


class Backfit:
    """An additive fit of a centred `outcome`, beside sparse `columns` that begin with a one.

    The features are each component's points, and then the columns. `operator` turns their
    weighted sums with the outcome, the `moments`, into their `multiples` in the fit.
    """

    def __init__(
        self, components: Sequence[Component], columns: sparse.csr_array, outcome: Floats
    ) -> None:
        self.components, self.weight = components, components[0].table.weight
        edges = np.cumsum([0, *(len(each.mass) for each in components)]).tolist()
        if edges[-1] > _MOST_POINTS:
            raise InputError(
                f"Backfitting would hold the curves at {edges[-1]:,} points; the limit is "
                f"{_MOST_POINTS:,}. Use a wider bandwidth, fewer variables, or method='spline'."
            )
        self.spans = [slice(*pair) for pair in pairwise(edges)]
        self.curves, self.linear = slice(edges[-1]), slice(edges[-1], None)
        members = [membership(each.table) for each in components]
        self.features = sparse.hstack([*members, columns], format="csr")
        self.gram = dense_gram(self.features, self.weight)
        self._solve()
        self._set(outcome)
        if any(each.offsets is not None for each in components):
            # A row that was moved to a node takes its outcome along the curve.
            self._set(outcome - sum(self.drifts()))

    def _solve(self) -> None:
        gram, start = self.gram, self.curves.stop
        centred = [each.weights - each.centring for each in self.components]
        self._smooth, self._others = linalg.block_diag(*centred), np.empty((start, start))
        for weights, span in zip(centred, self.spans, strict=True):
            self._others[span] = weights @ gram[span, :start]
            self._others[span, span] = 0
        smooth = np.zeros_like(gram)
        equations = (1 + _RIDGE) * np.eye(start) + self._others
        smooth[:start, :start] = np.linalg.solve(equations, self._smooth)
        smooth[start, start] = 1 / gram[start, start]
        # The columns less their additive fits, as multiples of the features.
        residuals = np.eye(len(gram))[:, start:] - smooth @ gram[:, start:]
        crossed = residuals.T @ gram
        root, self.kept = partialled_root(crossed @ residuals, np.diag(gram)[start:])
        self.operator = smooth + residuals @ root @ (root.T @ (residuals.T - crossed @ smooth))

    def _set(self, outcome: Floats) -> None:
        self.moments = self.features.T @ (self.weight * outcome)
        self.multiples = self.operator @ self.moments
        self.residual = outcome - self.features @ self.multiples

    def _rest(self, number: int) -> Floats:
        """The Gram matrix of one component's points with all other features."""
        span = self.spans[number]
        rest = self.gram[span].copy()
        rest[:, span] = 0
        return rest

    def totals(self, number: int) -> Floats:
        """Return the totals, at a component's points, of what the rest of the fit leaves."""
        return self.moments[self.spans[number]] - self._rest(number) @ self.multiples

    def drifts(self) -> list[Floats | float]:
        """Return each component's `Component.drift`."""
        return [each.drift(self.totals(k)) for k, each in enumerate(self.components)]

    def through_totals(self, number: int, weights: Floats) -> Floats:
        """Turn weights on a component's `totals` into weights on the moments."""
        loadings = -np.linalg.multi_dot([weights, self._rest(number), self.operator])
        loadings[:, self.spans[number]] += weights
        return loadings

    def partial_table(self, number: int) -> Table:
        """Return a component's table, with what the rest of the fit leaves as the outcome."""
        table = self.components[number].table
        rest = self.residual + table.at_units(self.multiples[self.spans[number]])
        return replace(table, means=rest[None])

    @cached_property
    def own(self) -> tuple[Floats, Floats]:
        """Each row's residual, and the weight of one of its observations in its own fit.

        A curve passes through an isolated row, but centring then moves it off. That shift says
        nothing of the row, and is taken out of both.
        """
        single, total = self.components[0].table.single, 1.0
        shifts, pulls = np.zeros((2, len(single)))
        for number, each in enumerate(self.components):
            share = each.table.at_units(np.diag(each.weights)) * single
            odds = share / np.maximum(1 - share, 1e-12)
            shift = self.through_totals(number, each.centring[None])[0]
            shifts += odds * (shift @ self.moments)
            pulls += odds * (self.features @ shift)
            total += odds
        forms = quadratic_forms(self.features, (self.operator + self.operator.T) / 2)
        return self.residual - shifts / total, (forms + pulls / total) * single

    @cached_property
    def freedom(self) -> Floats:
        """Each feature's share of the trace of the smoother."""
        return np.einsum("ij,ij->i", self.operator, self.gram)

    @cached_property
    def sweeps(self) -> int | None:
        """How many sweeps over the components settle them from zero; None if too many."""
        linear = self.gram[self.curves, self.linear] @ self.multiples[self.linear]
        start = self._smooth @ (self.moments[self.curves] - linear)
        mass, curves = np.diag(self.gram)[self.curves], np.zeros(len(start))
        enough = _TOLERANCE**2 * (mass @ start**2)
        for sweep in range(1, MOST_SWEEPS + 1):
            before = curves.copy()
            for span in self.spans:
                curves[span] = start[span] - self._others[span] @ curves
            change = mass @ (curves - before) ** 2
            if change <= enough or change > 1e50 * enough:
                return sweep if change <= enough else None
        return None
