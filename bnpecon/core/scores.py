r"""The sampling variance of every estimator, under every design.

To first order an estimate errs by $L \sum_i w_i e_i f_i$, with loadings $L$, weights $w$,
residuals $e$ and a sparse row of features $f_i$: a cell, a few bins or a few basis functions.
Only the covariance of that sum depends on the design.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from bnpecon.core.arrays import Floats
from bnpecon.core.cells import Cells, indicator
from bnpecon.core.design import Design
from bnpecon.core.errors import check_memory
from bnpecon.core.gram import (
    Matrix,
    covariance_root,
    dense,
    scale_rows,
    uncorrelated_variances,
    weighted_gram,
)

_FEW_UNITS = 256
_MOST_SHARES = 2**23
_PER_SKEW, _MOST_SKEW = 0.3, 3


class Scores:
    """The rows' scores, and the variance and bootstrap of their weighted sum.

    Keep one object for all queries, since it remembers what it has worked out.

    Parameters
    ----------
    design
        The design of the rows.
    features
        Rows by p, sparse or dense; or a function that builds it, called only if it is needed.
    residual
        One for each row; ``None`` stands for ones.
    gram
        Optionally a faster way to ``featuresᵀ diag(v) features`` for a row-wise ``v``
        (``None`` stands for ones).
    """

    def __init__(
        self,
        design: Design,
        features: Matrix | Callable[[], Matrix],
        residual: Floats | None = None,
        gram: Callable[[Floats | None], Matrix] | None = None,
    ) -> None:
        self.design, self.residual = design, residual
        self._features, self._gram = features, gram

    @cached_property
    def features(self) -> Matrix:
        return self._features() if callable(self._features) else self._features

    def rows(self, weight: Floats) -> Matrix:
        """The scores, each times its row's ``weight``."""
        return scale_rows(self.features, self._times_residual(weight))

    def variance(self, loadings: Matrix) -> Floats:
        """The variance of ``loadings @ sum``, for each row of the loadings."""
        loadings = self._centred(loadings)
        if self._unit_totals is not None:
            return np.asarray((dense(loadings @ self._unit_totals.T) ** 2).sum(axis=1))
        if self.independent_variances is not None and not sparse.issparse(loadings):
            return np.einsum("ij,ij,j->i", loadings, loadings, self.independent_variances)
        spread = loadings @ self._covariance
        products = loadings.multiply(spread) if sparse.issparse(loadings) else loadings * spread
        return np.maximum(products.sum(axis=1), 0)

    @cached_property
    def independent_variances(self) -> Floats | None:
        """The variances of the sum's elements, if those are uncorrelated."""
        if self._totals is not None or self._strata is not None:
            return None
        return uncorrelated_variances(self._covariance)

    def degrees_of_freedom(self, loadings: Matrix) -> Floats | float:
        """Satterthwaite's, for each output: few where a few rows or clusters make its variance."""
        design = self.design
        if design.cluster is not None and self._unit_totals is not None:
            totals = self._unit_totals @ self._centred(loadings).T
            count = np.ones(totals.shape[0])
        elif self.residual is not None and design.rows * loadings.shape[0] <= _MOST_SHARES:
            totals, count = self.rows(design.weight / design.count) @ loadings.T, design.count
        else:
            return np.inf
        squares = dense(totals) ** 2
        with np.errstate(invalid="ignore"):
            shares = squares / (count @ squares)
        freedom = (3 / (count @ shares**2) - 2) / self._skew_factor
        # One large total among many is often chance, so no output gets fewer than four.
        return np.asarray(np.fmax(freedom, 4))

    @cached_property
    def _skew_factor(self) -> float:
        """How many times fewer degrees of freedom a t law needs for the tails of skewed scores.

        Weights that rise with the outcome skew the scores, and a skewness γ fattens the tails of a
        t ratio in proportion to γ². The constant was calibrated on simulated bands under
        informative weights. γ is taken from all rows, since a window misses those that matter.
        """
        design = self.design
        if design.weight_type != "sampling" or design.cluster is not None or self.residual is None:
            return 1.0
        scores = design.weight / design.count * self.residual
        scores = scores / (np.abs(scores).max() or 1)
        second, third = (np.average(scores**power, weights=design.count) for power in (2, 3))
        return 1 + _PER_SKEW * min(third**2 / second**3, _MOST_SKEW**2) if second else 1.0

    def errors(self, loadings: Matrix, draws: int, seed: int) -> Floats:
        """Multiplier-bootstrap errors, draws by outputs. One seed gives one set of functions."""
        directions = self._centred(loadings) @ self._root
        width = directions.shape[1]
        check_memory(draws * directions.shape[0], "The bootstrap replicates", "Lower draws.")
        rng, errors = np.random.default_rng(seed), np.empty((draws, directions.shape[0]))
        step = max(1, 2**22 // width)
        for start in range(0, draws, step):
            multipliers = rng.standard_normal((min(step, draws - start), width))
            errors[start : start + step] = multipliers @ directions.T
        return errors

    def _times_residual(self, weight: Floats) -> Floats:
        return weight if self.residual is None else weight * self.residual

    @cached_property
    def _strata(self) -> tuple[Cells, Floats] | None:
        """The strata in use, and the number of sampling units in each."""
        if self.design.stratum_labels is None:
            return None
        strata = Cells.of([self.design.stratum_labels])
        return strata, np.array([self.design.units[label] for label in strata.columns[0]], float)

    @cached_property
    def _inflation(self) -> Floats | float:
        """n / (n - 1), for the n units in each row's stratum."""
        if not self.design.is_survey:
            return 1.0
        units = self._strata[1][self._strata[0].index] if self._strata else self.design.units[0]
        return units / (units - 1)

    @cached_property
    def _stratum_means(self) -> Matrix:
        """Strata by p: the mean total of a stratum's units."""
        assert self._strata is not None
        strata, units = self._strata
        members = strata.indicator().T
        return sparse.csr_array(scale_rows(members @ self.rows(self.design.weight), 1 / units))

    def _centred(self, loadings: Matrix) -> Matrix:
        """With strata, each unit also scores a one in its stratum's column, and loadings on
        those columns take off the stratum's mean. That keeps the covariance sparse."""
        if self._strata is None:
            return loadings
        offsets = -(loadings @ self._stratum_means.T)
        if sparse.issparse(loadings):
            return sparse.hstack([loadings, offsets], format="csr")
        return np.hstack([loadings, offsets])

    @cached_property
    def _totals(self) -> Matrix | None:
        """Independent totals whose cross-product is the covariance; None if rows are the units."""
        design = self.design
        if design.replicates is not None:
            changes = (design.replicates - design.weight[:, None]).T
            scales = np.sqrt(design.replicate_scales)
            return scale_rows(changes @ self.rows(np.ones(design.rows)), scales)
        if design.cluster is None:
            return None
        clusters = Cells.of([design.cluster])
        weight = self._times_residual(design.weight * np.sqrt(self._inflation))
        totals = indicator(clusters.index, len(clusters), weight).T.tocsr() @ self.features
        if self._strata is None:
            return totals
        strata, units = self._strata
        home, scale = strata.index[clusters.example], np.sqrt(units / (units - 1))
        empty = sparse.diags_array(scale * np.sqrt(units - np.bincount(home)))
        members = indicator(home, len(strata), scale[home])
        return sparse.block_array([[sparse.csr_array(totals), members], [None, empty]]).tocsr()

    @cached_property
    def _unit_totals(self) -> Matrix | None:
        """The totals, where they are a smaller root than the covariance would give."""
        totals = self._totals
        few = totals is not None and totals.shape[0] <= max(totals.shape[1], _FEW_UNITS)
        return totals if few else None

    @cached_property
    def _covariance(self) -> Matrix:
        design = self.design
        if self._totals is not None:
            return weighted_gram(self._totals, np.ones(self._totals.shape[0]))
        if self._gram and self.residual is None and not (design.is_weighted or design.is_survey):
            return self._gram(None)
        squares = self._times_residual(self._times_residual(design.square * self._inflation))
        gram = self._gram(squares) if self._gram else weighted_gram(self.features, squares)
        if self._strata is None:
            return gram
        units = self._strata[1]
        sizes = units**2 / (units - 1)
        cross = scale_rows(self._stratum_means, sizes)
        parts = [[sparse.csr_array(gram), cross.T], [cross, sparse.diags_array(sizes)]]
        return sparse.block_array(parts, format="csr")

    @cached_property
    def _root(self) -> Matrix:
        totals = self._unit_totals
        return covariance_root(self._covariance) if totals is None else totals.T


@dataclass(frozen=True, eq=False)
class Linear:
    """Estimates, and how their errors depend on the scores."""

    estimate: Floats
    """One for each output; NaN where there is none."""
    loadings: Matrix
    """Outputs by p, dense or sparse, and finite."""
    scores: Scores
    caveats: dict[str, int] = field(default_factory=dict)
    """Counts of points by what to warn of: "had a singular local fit and use a lower degree"."""

    @classmethod
    def apart(cls, estimate: Floats, variance: Floats, caveats: dict[str, int]) -> "Linear":
        """Estimates of which only the variances are known. They serve pointwise intervals alone."""
        size = len(estimate)
        scores = Scores(Design(size), sparse.eye_array(size, format="csr"))
        return cls(estimate, sparse.diags_array(np.sqrt(variance), format="csr"), scores, caveats)

    def combined(self, combine: Matrix | None) -> "Linear":
        """Linear combinations of the outputs."""
        if combine is None:
            return self
        return replace(self, estimate=combine @ self.estimate, loadings=combine @ self.loadings)
