"""Weighted least squares on an expansion, with or without penalties."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from bnpecon.classical.engine.expansion import Expansion
from bnpecon.classical.engine.splines import PenalisedSplines
from bnpecon.core.arrays import Bools, Floats, Ints, Points, blocks
from bnpecon.core.cells import Cells
from bnpecon.core.gram import dense_gram, whiten
from bnpecon.core.jit import compiled
from bnpecon.core.threads import parallel_map


@dataclass(frozen=True)
class Observations:
    """Rows of a regression. Row i lies at point ``cell[i]``, or at point i if that is None.

    A row stands for ``count`` observations of total ``weight``, and ``group`` numbers the
    clusters or folds.
    """

    points: Points
    cell: Ints | None
    outcome: Floats
    weight: Floats
    count: Floats
    group: Ints | None = None

    def by_point(self, values: Floats) -> Floats:
        """Sums of rows' values."""
        return values if self.cell is None else np.bincount(self.cell, values)

    def by_row(self, values: NDArray[Any]) -> NDArray[Any]:
        """Points' values, for each row."""
        return values if self.cell is None else values[self.cell]

    @cached_property
    def mean(self) -> float:
        return float(self.weight @ self.outcome / self.weight.sum())

    @cached_property
    def centred(self) -> Floats:
        return self.outcome - self.mean

    @cached_property
    def variance(self) -> float:
        return float(self.weight @ self.centred**2 / self.weight.sum())

    @cached_property
    def point_weight(self) -> Floats:
        return self.by_point(self.weight)

    @cached_property
    def point_sum(self) -> Floats:
        """The weighted sum of the centred outcome."""
        return self.by_point(self.weight * self.centred)

    @cached_property
    def by_group(self) -> "Observations":
        """The same rows, at pairs of a "point" and a "group", which are given by number."""
        assert self.group is not None
        if self.cell is None:
            return replace(self, points={"point": np.arange(len(self.group)), "group": self.group})
        pairs = Cells.of([self.cell, self.group])
        points = dict(zip(("point", "group"), pairs.columns, strict=True))
        return replace(self, points=points, cell=pairs.index)


class Penalty(NamedTuple):
    """A quadratic form in a span of the coefficients."""

    span: slice
    matrix: Floats


class NormalEquations:
    """All that least squares needs from the rows: one pass serves any penalty."""

    def __init__(
        self, expansion: Expansion, rows: Observations, features: sparse.csr_array | None = None
    ) -> None:
        self.expansion, self.rows = expansion, rows
        self.features = expansion.matrix(rows.points) if features is None else features
        products = dense_gram(self.features, rows.point_weight)
        self.gram = expansion.reduction.T @ (expansion.reduction.T @ products).T
        self.moment = self.project(rows.point_sum)

    def project(self, values: Floats) -> Floats:
        """The sums over points of a value times each coefficient's regressor."""
        columns = np.asarray(self.features.indices, np.int32).reshape(len(values), -1)
        entries, values = self.features.data.reshape(columns.shape), np.require(values, float, "W")

        def part(block: slice) -> Floats:
            sums = np.zeros(self.expansion.size)
            _add_rows(columns[block], entries[block], values[block], sums)
            return sums

        parts = parallel_map(part, blocks(*columns.shape))
        return self.expansion.reduction.T @ np.sum(parts, axis=0)

    @cached_property
    def penalties(self) -> list[Penalty]:
        """The roughness of each penalised term."""
        found = []
        for term, span in self.expansion.spans(1):
            for basis in term.bases.values():
                if isinstance(basis, PenalisedSplines):
                    found.append(Penalty(slice(span.start + 1, span.stop), basis.roughness))
        return found

    @cached_property
    def penalised(self) -> Bools:
        """Marks the coefficients that a penalty acts on."""
        marks = np.zeros(len(self.gram), bool)
        for span, _ in self.penalties:
            marks[span] = True
        return marks


@compiled
def _add_rows(columns: NDArray[np.int32], entries: Floats, factors: Floats, sums: Floats) -> None:
    for row in range(len(factors)):
        for slot in range(columns.shape[1]):
            sums[np.uint32(columns[row, slot])] += factors[row] * entries[row, slot]


class LeastSquares:
    """The coefficients that minimise the weighted squares plus ``strengths`` times the penalties.

    ``root @ root.T`` inverts the penalised normal equations; the coefficients that are not
    ``kept`` are zero.
    """

    def __init__(
        self, equations: NormalEquations, strengths: Sequence[float] | Floats = ()
    ) -> None:
        self.equations, self.rows = equations, equations.rows
        self.matrix = equations.gram.copy()
        for (span, roughness), strength in zip(equations.penalties, strengths, strict=True):
            self.matrix[span, span] += strength * roughness
        self.root, self.kept = whiten(self.matrix)
        self.function_root = equations.expansion.reduction @ self.root
        self.coefficient = self.root @ (self.root.T @ equations.moment)
        if not equations.penalties:
            # One step of refinement wins back the digits that the normal equations lose.
            missed = equations.project(self.rows.point_sum - self.rows.point_weight * self._fit())
            self.coefficient += self.root @ (self.root.T @ missed)

    @property
    def multiples(self) -> Floats:
        """The multiple of each function in the fit of the centred outcome."""
        return self.equations.expansion.reduction @ self.coefficient

    def _fit(self) -> Floats:
        return self.equations.features @ self.multiples

    @cached_property
    def fitted(self) -> Floats:
        """The fit of the centred outcome at each point."""
        return self._fit()

    @cached_property
    def residual(self) -> Floats:
        return self.rows.centred - self.rows.by_row(self.fitted)

    @cached_property
    def residual_moments(self) -> tuple[Floats, Floats]:
        """At each point, the sum of the observations' weighted residuals, and of their squares."""
        scores = self.rows.weight * self.residual
        return self.rows.by_point(scores), self.rows.by_point(scores**2 / self.rows.count)

    @cached_property
    def inverse(self) -> Floats:
        """The matrix that turns the functions' sums with the outcome into their multiples."""
        return self.function_root @ self.function_root.T

    @cached_property
    def freedom(self) -> Floats:
        """Each coefficient's share of the effective degrees of freedom, the smoother's trace."""
        if not self.equations.penalties:
            return self.kept.astype(float)
        return ((self.equations.gram @ self.root) * self.root).sum(axis=1)
