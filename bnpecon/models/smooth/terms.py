"""The curves and linear terms of a smooth regression, as sparse matrices at any points.

The mean is a sum of curves, each perhaps times a regressor, plus linear terms. Numeric regressors
are measured from their means, so that neither the prior nor rounding depends on their origin.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from bnpecon.core.arrays import Floats, Points, blocks
from bnpecon.core.gram import scale_rows
from bnpecon.intake import Sample
from bnpecon.intake.linear_terms import LinearTerms
from bnpecon.models.smooth.knots import chord_matrix, hat_matrix, slope_matrix


class Regressors:
    """The columns of the linear terms. A categorical variable right of the bar is one too."""

    def __init__(self, sample: Sample) -> None:
        self.sample = sample
        factors = tuple((v.name,) for v in sample.smooth if not v.is_continuous)
        terms = tuple(dict.fromkeys(sample.formula.terms + factors))
        self._terms = LinearTerms(terms, sample.variables)
        self.names = self._terms.names
        self.spans = {":".join(term): span for term, span in self._terms.spans.items()}
        self.variables = {":".join(term): term for term in terms}
        self.centre, self.scale = np.zeros(len(self.names)), np.ones(len(self.names))
        weight = sample.design.weight / sample.design.observations
        for term, span in self._terms.spans.items():
            numeric = [
                sample.variables[name] for name in term if sample.variables[name].is_continuous
            ]
            if numeric:
                values = np.prod([variable.values for variable in numeric], axis=0)
                mean = weight @ values
                self.scale[span] = np.sqrt(weight @ (values - mean) ** 2) if np.ptp(values) else 1
                self.centre[span] = mean * (len(numeric) == len(term))

    def matrix(self, points: Points, derivative: str | None = None) -> sparse.csr_array:
        """Points by centred columns, or the derivative of that."""
        matrix = self._terms.matrix(points, derivative)
        if derivative is not None or not self.centre.any():
            return matrix
        ones = sparse.csr_array(np.ones((matrix.shape[0], 1)))
        return matrix - ones @ sparse.csr_array(self.centre[None])


@dataclass(frozen=True)
class Curve:
    """A function of ``variable``; with a ``column``, it is the coefficient of that regressor."""

    name: str
    variable: str
    knots: Floats
    span: slice
    column: int | None


class Terms:
    """The layout of the coefficients: each curve's values at its knots, then the linear ones."""

    def __init__(
        self,
        regressors: Regressors,
        knots: Mapping[str, Floats],
        varying: Mapping[str, str],
        dropped: Sequence[str],
    ) -> None:
        self.regressors, self.sample, self.knots = regressors, regressors.sample, knots
        names = regressors.names
        along = {
            column: variable
            for term, variable in varying.items()
            for column in range(len(names))[regressors.spans[term]]
        }
        plan: list[tuple[str, str, int | None]] = [(name, name, None) for name in knots]
        plan += [
            (names[i], variable, i) for i, variable in along.items() if names[i] not in dropped
        ]
        self.curves: list[Curve] = []
        self.points = 0
        for name, variable, column in plan:
            span = slice(self.points, self.points + len(knots[variable]))
            self.curves.append(Curve(name, variable, knots[variable], span, column))
            self.points = span.stop
        self.constant = [column for column in range(len(names)) if column not in along]
        self.linear = [column for column in self.constant if names[column] not in dropped]

    def matrix(self, points: Points, derivative: str | None = None) -> sparse.csr_array:
        """The map from the coefficients to the mean at some points, or to its derivative."""
        hats = {name: hat_matrix(knots, points[name]) for name, knots in self.knots.items()}
        columns = self.regressors.matrix(points)
        if derivative is None:
            return self._stack(hats, columns, columns)
        slopes = {name: sparse.csr_array(hat.shape) for name, hat in hats.items()}
        if derivative in slopes:
            slopes[derivative] = slope_matrix(self.knots[derivative], points[derivative])
        changes = self.regressors.matrix(points, derivative)
        # The product rule: the curves change, and so do the regressors that multiply them.
        matrix = self._stack(slopes, columns, changes)
        return matrix + self._stack(hats, changes, sparse.csr_array(changes.shape), plain=0.0)

    def state_matrix(self, points: Points) -> sparse.csr_array:
        """The map to the mean from each knot's value and chord slope, and the linear terms."""
        chords = {name: chord_matrix(knots, points[name]) for name, knots in self.knots.items()}
        columns = self.regressors.matrix(points)
        return self._stack(chords, columns, columns)

    def _stack(
        self,
        bases: Mapping[str, sparse.csr_array],
        multipliers: sparse.csr_array,
        linear: sparse.csr_array,
        plain: float = 1.0,
    ) -> sparse.csr_array:
        parts = []
        for curve in self.curves:
            part = bases[curve.variable]
            if curve.column is not None:
                part = scale_rows(part, multipliers[:, [curve.column]].toarray()[:, 0]).copy()
                part.eliminate_zeros()
            parts.append(part * plain if curve.column is None and plain != 1 else part)
        if self.linear:
            parts.append(linear[:, self.linear])
        return parts[0] if len(parts) == 1 else sparse.hstack(parts, format="csr")

    def row_blocks(self) -> list[tuple[slice, Points]]:
        """The rows, in blocks whose matrices are small."""
        width = 8 * (len(self.curves) + len(self.regressors.spans))
        points = self.sample.points
        return [
            (rows, {name: values[rows] for name, values in points.items()})
            for rows in blocks(len(self.sample), width)
        ]

    @cached_property
    def shares(self) -> dict[str, Floats]:
        """For each smooth variable, the weights on its knots that average a curve over the rows."""
        weight = self.sample.design.weight / self.sample.design.observations
        return {
            name: weight @ hat_matrix(knots, self.sample.variables[name].values)
            for name, knots in self.knots.items()
        }

    def centring(self) -> list[tuple[Floats, Floats]]:
        """Pairs for ``curves += direction * (share @ curves)``, which leaves the mean as it is.

        The data cannot tell the levels of additive curves apart, so each after the first hands its
        average over the rows to the first.
        """
        moves = []
        for curve in self.curves[1 : len(self.knots)]:
            direction, share = np.zeros((2, self.points))
            direction[self.curves[0].span], direction[curve.span] = 1, -1
            share[curve.span] = self.shares[curve.variable]
            moves.append((direction, share))
        return moves
