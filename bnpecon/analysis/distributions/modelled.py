"""Distributions that a model gives: a normal one, or draws of a mixture.

Normal tails are no guide beyond the data. They put mass on negative incomes, and on the log scale
a wide, nearly empty component would decide the mean. So `mass` is kept near the sample's range.
"""

import math
from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import special

from bnpecon.analysis.distributions.base import Distribution, Statistic, linearised
from bnpecon.classical.normal_density import NormalDensity
from bnpecon.core.arrays import Floats
from bnpecon.core.errors import check_memory
from bnpecon.core.intervals import ShapedQuantity, share_limits, skewed_limits
from bnpecon.core.quantity import Quantity
from bnpecon.models.posterior import Posterior

_TAIL_CELLS = 48
# The lower tail takes the sample's shape up to this multiple of the mass below the least value.
_LEAK_MULTIPLE = 5
# If the model expects more rows than this above the largest, the population ends there.
_MOST_MISSED = 10


class Modelled(Distribution):
    """A smooth distribution function, cut into fine cells over the range of the sample.

    Mass below the least value has leaked from the lowest rows, and goes back to them. At the top,
    a sample misses some of the rich, so the range goes on for one interquartile range, unless the
    data plainly end. Above a top code, it ends where the model expects the sample's largest value.
    Mass beyond the range stands at its end.
    """

    unseen_tail = "They rest on the model's extrapolation."

    @abstractmethod
    def curve(self, at: Floats) -> Floats:
        """The model's distribution function, by draws and points."""

    @property
    def values(self) -> Floats:
        return self._cells[0]

    @cached_property
    def mass(self) -> Floats:
        return np.diff(self._cumulative, axis=1)

    def below(self, at: Floats) -> Floats:
        edges, draws = self._cells[1], np.arange(len(at))
        cell = np.clip(np.searchsorted(edges, at), 1, len(edges) - 1) - 1
        width = edges[cell + 1] - edges[cell]
        part = np.divide(at - edges[cell], width, out=1.0 * (at > edges[cell]), where=width > 0)
        return self._cumulative[draws, cell] + np.clip(part, 0, 1) * self.mass[draws, cell]

    def quantile(self, prob: float) -> Floats:
        return _crossing(self._cells[1], self._cumulative, prob)

    def gathered(self, curves: Floats, total: float) -> Floats:
        """Turn curves at `nodes`, whose limit is `total`, into the mass below each cell's edge."""
        tail = curves[:, :1] * self._cells[2]
        return np.hstack([tail, curves, np.full((len(curves), 1), total)])

    @property
    def nodes(self) -> Floats:
        """The edges at which the model is evaluated."""
        return self._cells[1][len(self._cells[2]) : -1]

    def steps(self, low: float, high: float) -> Floats:
        """Points from `low` to `high`, ever further apart in the tails, so outliers cost little."""
        centre, spread = self._location
        ends = np.arcsinh((np.array([low, high]) - centre) / spread)
        # The error falls as the step's square, which keeps it far below the sampling error.
        size = math.ceil(
            max(np.ptp(ends), 5) * max(2.5 * self.sample.design.effective_size**0.25, 20)
        )
        return np.r_[
            low, centre + spread * np.sinh(np.linspace(ends[0], ends[1], size)[1:-1]), high
        ]

    def reaching(self, prob: float, share: float) -> float:
        """A value beyond the data, past which at most `share` of the draws have the quantile."""
        spread, limit = self._location[1], self.variable.limits[int(prob > 0.5)]
        for value in limit + math.copysign(spread, prob - 0.5) * np.sinh(np.arange(0, 12, 0.1)):
            curve = self.curve(np.array([value]))
            if np.mean(curve < prob if prob > 0.5 else curve > prob) <= share:
                break
        return float(value)

    @cached_property
    def _location(self) -> tuple[float, float]:
        values, below = self.table.columns[0], np.cumsum(self.table.distribution.mass)
        for tail in (0.25, 0.1, 0.01, 0.0):
            low, centre, high = values[
                np.searchsorted(below[:-1], np.array([tail, 0.5, 1 - tail]) - 1e-11)
            ]
            if low < high:
                break
        return float(centre), float(high - low) / 2

    @property
    def _top(self) -> float:
        """Where the support ends."""
        size, largest = self.sample.design.effective_size, self.variable.limits[1]
        if math.isfinite(self.unseen_from):
            return self.reaching(1 - 0.5 / size, 0.5)
        missed = size * (1 - np.median(self.curve(np.array([largest]))))
        return largest + 2 * self._location[1] * bool(missed < _MOST_MISSED)

    @cached_property
    def _cells(self) -> tuple[Floats, Floats, Floats]:
        """Each cell's value, the cells' edges, and the lower tail's share below its own edges."""
        low, high = self.variable.limits[0], self._top
        values, mass = self.table.columns[0], self.table.distribution.mass
        leak = float(self.curve(np.array([low])).mean())
        below = np.cumsum(mass)
        count = int(
            np.clip(np.searchsorted(below, min(_LEAK_MULTIPLE * leak, 0.9)) + 1, 1, len(mass) - 1)
        )
        ends = np.unique(np.rint(np.geomspace(1, count, _TAIL_CELLS)).astype(np.int64))
        starts = np.append(0, ends[:-1])
        shares = np.add.reduceat(mass[:count], starts)
        tail = (
            np.add.reduceat((mass * (values - low))[:count], starts) / np.maximum(shares, 1e-300)
            + low
        )
        tail = np.maximum.accumulate(tail)
        nodes = self.steps((values[count - 1] + values[count]) / 2, high)
        # Each value of the lower tail is a cell of no width, followed by an empty one.
        cells = np.r_[np.repeat(tail, 2), (nodes[1:] + nodes[:-1]) / 2, high]
        reached = np.r_[0, np.repeat(np.cumsum(shares) / shares.sum(), 2)[:-1]]
        return cells, np.r_[np.repeat(tail, 2), nodes, high], reached

    @cached_property
    def _cumulative(self) -> Floats:
        return self.gathered(self.curve(self.nodes), 1.0)


class Normal(Modelled):
    """A fitted normal distribution."""

    fitted: NormalDensity

    def curve(self, at: Floats) -> Floats:
        mean, deviation = self.fitted.parameters
        return special.ndtr((at - mean) / deviation)[None]

    def sparsity(self, prob: float) -> float:
        return (
            self.fitted.parameters[1] * math.sqrt(math.tau) * math.exp(special.ndtri(prob) ** 2 / 2)
        )

    def quantify(self, statistics: Sequence[Statistic]) -> Quantity:
        values, influences, low, high = zip(*statistics, strict=True)
        # The average at many points of each cell resolves the steps in a quantile's influence.
        edges, parts = self._cells[1], (np.arange(32) + 0.5) / 32
        inside = (edges[:-1, None] + np.diff(edges)[:, None] * parts).ravel()
        means = [influence(inside).reshape(-1, len(parts)).mean(axis=1) for influence in influences]
        moves = np.diff(self.gathered(self._slopes(self.nodes), 0.0), axis=1)
        linear = self.fitted.linear(np.concatenate(values), np.nan_to_num(means) @ moves.T)
        limits = skewed_limits(linear, np.array(low), np.array(high))
        return ShapedQuantity.of(linearised(self.fitted, linear), limits)

    def cdf(self, at: Floats) -> Quantity:
        linear = self.fitted.linear(self.curve(at)[0], self._slopes(at).T)
        return ShapedQuantity.of(linearised(self.fitted, linear), share_limits(math.inf))

    def quantiles(self, probs: Floats) -> Quantity:
        gradient = np.column_stack([np.ones(len(probs)), special.ndtri(probs)])
        return linearised(
            self.fitted, self.fitted.linear(gradient @ self.fitted.parameters, gradient)
        )

    def _slopes(self, at: Floats) -> Floats:
        """The curve's derivatives in the mean and in the standard deviation."""
        mean, deviation = self.fitted.parameters
        z = (at - mean) / deviation
        return -np.exp(-z * z / 2) / (math.sqrt(math.tau) * deviation) * [np.ones(len(z)), z]


class Mixed(Modelled):
    """Posterior draws of a mixture. Where no value is negative, no quantile is."""

    fitted: Posterior

    def curve(self, at: Floats) -> Floats:
        check_memory(4 * self.fitted.draw_count * len(at), "The draws", "Ask for fewer points.")
        return self.fitted.cdf(np.ascontiguousarray(at))

    def quantify(self, statistics: Sequence[Statistic]) -> Quantity:
        values, _, low, high = zip(*statistics, strict=True)
        return self._within(np.column_stack(values), np.array(low), np.array(high), median=True)

    def cdf(self, at: Floats) -> Quantity:
        return self._within(self.curve(at) * (at >= self._floor), 0.0, 1.0)

    def quantiles(self, probs: Floats) -> Quantity:
        low = max(self.reaching(min(probs.min(), 0.49), 0.001), self._floor)
        edges = self.steps(low, self.reaching(max(probs.max(), 0.51), 0.001))
        curves = self.curve(edges)
        draws = np.column_stack([_crossing(edges, curves, prob) for prob in probs])
        return self._within(draws, self._floor, math.inf)

    @property
    def _floor(self) -> float:
        return 0.0 if self.variable.limits[0] >= 0 else -math.inf

    def _within(
        self, draws: Floats, low: Floats | float, high: Floats | float, median: bool = False
    ) -> Quantity:
        """The correction for the design may stretch draws out of their range."""
        quantity = self.fitted.quantify(draws, median, summary=median)
        quantity.values = np.clip(quantity.values, low, high)
        return quantity


def _crossing(edges: Floats, curves: Floats, prob: float) -> Floats:
    """Where each rising curve, straight between the edges, reaches `prob`."""
    cell = np.clip(np.count_nonzero(curves < prob, axis=1), 1, len(edges) - 1) - 1
    start, stop = curves[np.arange(len(curves)), [cell, cell + 1]]
    part = np.divide(prob - start, stop - start, out=1.0 * (prob > start), where=stop > start)
    return edges[cell] + np.clip(part, 0, 1) * (edges[cell + 1] - edges[cell])
