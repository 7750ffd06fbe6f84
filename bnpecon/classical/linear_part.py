"""The linear terms of a model whose other part is a kernel smoother."""

from functools import cached_property

import numpy as np
from scipy import sparse

from bnpecon.classical.basis_smoother import regressors
from bnpecon.classical.engine.expansion import Expansion, Term
from bnpecon.classical.engine.forms import polynomial_curve
from bnpecon.classical.engine.placement import Support
from bnpecon.classical.series import SeriesRegression
from bnpecon.core.arrays import Bools, Floats, Points
from bnpecon.core.errors import listed
from bnpecon.intake import Sample


class LinearPart:
    """A constant and the linear terms as sparse columns, with numbers taken from their means.

    ``dropped`` lists the columns, counted from the constant, that are left as zeros.
    """

    def __init__(self, sample: Sample, dropped: list[int]) -> None:
        self.sample = sample
        self.expansion = Expansion([Term({}), *regressors(sample).linear])
        self.names = ["Intercept", *sample.linear_terms.names]
        self.used: Bools = ~np.isin(np.arange(len(self.names)), dropped)
        self._reduction = sparse.csr_array(self.expansion.reduction * self.used)
        self._last: tuple[Points, str | None, sparse.csr_array] | None = None

    @cached_property
    def columns(self) -> sparse.csr_array:
        """Rows by columns."""
        return self._build(self.sample.points, None)

    def matrix(self, points: Points, derivative: str | None = None) -> sparse.csr_array:
        """Points by columns, or the derivative of that.

        The last one is kept, since every replicate asks for the same.
        """
        if self._last is None or self._last[0] is not points or self._last[1] != derivative:
            self._last = points, derivative, self._build(points, derivative)
        return self._last[2]

    def _build(self, points: Points, derivative: str | None) -> sparse.csr_array:
        matrix = self.expansion.matrix(points, derivative) @ self._reduction
        matrix.sort_indices()
        return matrix

    @cached_property
    def conversion(self) -> sparse.csr_array:
        """Turns the columns' multiples into the coefficients that `names` lists."""
        names, matrix = self.expansion.textbook()
        places = {frozenset(name.split(":")): place for place, name in enumerate(names)}
        return matrix[[places[frozenset(name.split(":"))] for name in self.names]] @ self._reduction

    def standardised(self, matrix: sparse.csr_array) -> Floats:
        """The columns in use, dense, in units of their root mean squares."""
        return np.asarray(matrix.toarray()[:, self.used] / self._sizes[self.used])

    @cached_property
    def _sizes(self) -> Floats:
        sizes = np.sqrt(self.columns.multiply(self.columns).mean(axis=0))
        return np.where(sizes > 0, sizes, 1)

    def reported(self, multiples: Floats, kept: Bools) -> Floats:
        """The linear terms' coefficients, NaN where they are not `kept`."""
        return np.where(kept, self.conversion @ multiples, np.nan)[1:]

    @cached_property
    def spans(self) -> list[slice]:
        """The columns of each linear term."""
        return [span for _, span in self.expansion.spans(1)][1:]

    def unseen(self, matrix: sparse.csr_array) -> Bools:
        """Mark the rows of `matrix` with a category that a fold of the data lacks."""
        return (
            abs(matrix) @ self._empty > 0 if self._empty.any() else np.zeros(matrix.shape[0], bool)
        )

    @cached_property
    def _empty(self) -> Floats:
        return ((abs(self.columns).sum(axis=0) == 0) & self.used) * 1.0

    def partners(self, name: str) -> set[str]:
        """A variable, and those that it shares a linear term with."""
        terms = self.sample.formula.terms
        return {name, *(each for term in terms if name in term for each in term)}

    def notes(self, kept: Bools) -> list[str]:
        """Name the columns that are not `kept`."""
        lost = [name for name, stays in zip(self.names, kept, strict=True) if not stays]
        return [f"Dropped as collinear or without data: {listed(lost)}."] if lost else []


def pilot_fit(sample: Sample, degree: int = 3) -> tuple[list[int], Floats]:
    """Return the columns of `LinearPart` to drop, and rough multiples of all.

    Both come from least squares beside a polynomial in each smooth variable. A kernel's bias
    alone would set a column such as z² apart from the curve, and give it a wild coefficient.
    """
    curves = {
        variable.name: polynomial_curve(Support(variable.values), degree)
        for variable in sample.smooth
        if variable.is_continuous
    }
    form = {"curves": curves, "interactions": False, "degree": degree}
    fit, width = SeriesRegression(sample, {"form": form}).fit, len(sample.linear_terms.names)
    start = len(fit.kept) - width
    dropped = 1 + np.flatnonzero(~fit.kept[start:])
    return dropped.tolist(), np.append(0.0, fit.coefficient[start:])
