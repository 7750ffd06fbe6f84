"""Scores that are summed at points, as those of a local fit are."""

from functools import cached_property

import numpy as np
from scipy import sparse

from bnpecon.core.arrays import Floats, Ints
from bnpecon.core.cells import indicator
from bnpecon.core.design import Design
from bnpecon.core.gram import Matrix, dense
from bnpecon.core.scores import Scores

_LEAST_FREEDOM = 4
_PER_SKEW, _MOST_SKEW = 0.3, 3


class PointScores(Scores):
    """Each row's feature is a one at its place among `size` points."""

    def __init__(self, design: Design, places: Ints, size: int, residual: Floats | None) -> None:
        def gram(squares: Floats | None) -> Matrix:
            return sparse.diags_array(np.bincount(places, squares, size), format="csr")

        super().__init__(design, lambda: indicator(places, size), residual, gram)
        self.places, self.size = places, size

    @cached_property
    def _moments(self) -> tuple[Floats, Floats]:
        """Each point's sum of squared scores, and an estimate of that of their fourth powers."""
        design = self.design
        scores = design.square if self.residual is None else design.square * self.residual**2
        weight, square, second = (
            np.bincount(self.places, values, self.size)
            for values in (design.weight, design.square, scores)
        )
        # Exact for one observation, unbiased for several normal ones, and in need of no rows.
        observations = weight**2 / np.maximum(square, 1e-300)
        second /= second.max(initial=0) or 1
        return second, 3 * second**2 / (observations + 2)

    @cached_property
    def _skew_factor(self) -> float:
        """How many times fewer degrees of freedom a t law needs for the tails of skewed scores.

        Weights that rise with the outcome skew the scores, and a skewness γ fattens the tails of a
        t ratio in proportion to γ². The constant comes from simulated bands under informative
        weights. γ is taken from all rows, since a window misses just those that matter.
        """
        design = self.design
        if design.weight_type != "sampling" or self.residual is None:
            return 1.0
        scores = design.weight / design.count * self.residual
        scores = scores / (np.abs(scores).max() or 1)
        second, third = (np.average(scores**power, weights=design.count) for power in (2, 3))
        return 1 + _PER_SKEW * min(third**2 / second**3, _MOST_SKEW**2) if second else 1.0

    def degrees_of_freedom(self, loadings: Matrix) -> Floats | float:
        """Satterthwaite's. A window holds few rows, so its variance is itself uncertain."""
        (second, fourth), squares = self._moments, dense(loadings) ** 2
        with np.errstate(invalid="ignore", divide="ignore"):
            squares /= (squares @ second)[:, None]
            squares *= squares
            freedom = (3 / (squares @ fourth) - 2) / self._skew_factor
        return np.minimum(np.fmax(freedom, _LEAST_FREEDOM), super().degrees_of_freedom(loadings))
