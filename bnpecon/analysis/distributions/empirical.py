"""The weighted sample's own distribution, which stands for a kernel density or a histogram.

Smoothing adds the kernel's variance to the data's. That spreads the quantiles and inflates every
measure of inequality, and none of them needs smoothing to be estimated well.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from bnpecon.analysis.distributions.base import Distribution, Statistic, linearised
from bnpecon.classical.smoother import Smoother
from bnpecon.core.arrays import Floats
from bnpecon.core.errors import check_memory
from bnpecon.core.intervals import ShapedQuantity, share_limits, skewed_limits
from bnpecon.core.quantity import Quantity
from bnpecon.core.scores import Linear


class Empirical(Distribution):
    """The distinct values with their shares of the weight. An unseen tail stands at its code."""

    fitted: Smoother
    unseen_tail = (
        "Quantiles and shares there are NaN, and measures put it at the code, which understates "
        "inequality. A mixture extrapolates it."
    )

    @property
    def values(self) -> Floats:
        return self.table.columns[0]

    @property
    def mass(self) -> Floats:
        return self.table.distribution.mass[None]

    def below(self, at: Floats) -> Floats:
        return self._cumulative[np.searchsorted(self.values, at)]

    def quantile(self, prob: float) -> Floats:
        return self._inverse([prob])

    def quantify(self, statistics: Sequence[Statistic]) -> Quantity:
        values, influences, low, high = zip(*statistics, strict=True)
        gradient = np.array([influence(self._pooled(len(values))) for influence in influences])
        linear = self.table.linear(np.concatenate(values), np.nan_to_num(gradient))
        limits = skewed_limits(linear, np.array(low), np.array(high))
        return ShapedQuantity.of(linearised(self.fitted, linear), limits)

    def cdf(self, at: Floats) -> Quantity:
        places = np.searchsorted(self.values, at, side="right")
        known = np.where(at < self.unseen_from, 1.0, np.nan)

        def replicate(fit: Smoother) -> Floats:
            mass = self.table.reweighted(fit.sample).distribution.mass
            return np.append(0, np.cumsum(mass))[places] * known

        gradient = (self._pooled(len(at)) <= at[:, None]).astype(np.float64)
        linear = self.table.linear(self._cumulative[places] * known, gradient)
        quantity = self.fitted.quantify(lambda _: linear, replicate, corrected=False)
        return ShapedQuantity.of(quantity, share_limits(self.sample.design.effective_size))

    def quantiles(self, probs: Floats) -> Quantity:
        estimate = self._inverse(probs)
        estimate[probs > 1 - self.table.distribution.unseen + 1e-12] = np.nan
        below = (self._pooled(len(probs)) <= estimate[:, None]).astype(np.float64)
        shares = self.table.linear(probs, below)
        sparsity = np.array([self.sparsity(prob) for prob in probs])
        linear = Linear(estimate, -sparsity[:, None] * shares.loadings, shares.scores)

        # Woodruff (1952): the interval for the share below the quantile, carried back to values.
        def limits(centre: Floats, _: Floats, critical: Floats) -> tuple[Floats, Floats]:
            reach = critical * np.sqrt(shares.scores.variance(shares.loadings))
            lower, upper = self._inverse(probs - reach), self._inverse(probs + reach)
            upper[upper >= self.unseen_from] = np.inf
            return np.where(np.isnan(centre), np.nan, lower), np.where(
                np.isnan(centre), np.nan, upper
            )

        return ShapedQuantity.of(linearised(self.fitted, linear), limits)

    @cached_property
    def _cumulative(self) -> Floats:
        cumulative = np.append(0, np.cumsum(self.mass))
        return cumulative / cumulative[-1]

    def _inverse(self, probs: ArrayLike) -> Floats:
        # The allowance keeps rounding from deciding a quantile that falls exactly on a step.
        places = np.searchsorted(self._cumulative[1:-1], np.subtract(probs, 1e-11))
        return self.values[places]

    def _pooled(self, outputs: int) -> Floats:
        values = self.table.pooled[0][0]
        check_memory(4 * outputs * len(values), "The standard errors", "Ask for fewer points.")
        return values
