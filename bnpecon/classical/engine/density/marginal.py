"""One variable's weighted distribution, and the bandwidths that rules derive from it."""

import math
from functools import cached_property

import numpy as np
from numpy.polynomial.hermite_e import hermeval
from numpy.typing import ArrayLike
from scipy import fft

from bnpecon.classical.engine.binning import Axis, linear_bin
from bnpecon.core.arrays import Bools, Floats, Ints
from bnpecon.core.point_masses import mark_point_masses

_NORMAL_IQR = 1.349
_LAG_NODES = 2**14
# At this bandwidth, equal heaps one unit apart leave a ripple of 1e-4 in the density.
_BANDWIDTHS_PER_SPACING = 0.7
# A third of the normal reference rule, at the sample size whose noise uneven heaps resemble.
_UNEVEN_HEAPS = 0.35
_HEAP_COUNT = 4
_LARGEST_HEAPS = 50


class Marginal:
    """Sorted distinct values with their weights and numbers of observations.

    `size` is the effective number of observations, and `count` is ``None`` where the values are
    the nodes of fine bins over data without ties.
    """

    def __init__(self, values: Floats, weight: Floats, count: Floats | None, size: float) -> None:
        self.values, self.share, self.count, self.size = values, weight / weight.sum(), count, size

    def quantile(self, probs: ArrayLike) -> Floats:
        """Return the inverse of the distribution function, averaged where it is flat."""
        below, last = np.cumsum(self.share), len(self.values) - 1
        if self.count is None:
            return np.interp(np.asarray(probs), below - self.share / 2, self.values)
        sides = [np.searchsorted(below, np.add(probs, slack)) for slack in (-1e-11, 1e-11)]
        return np.mean([self.values[np.minimum(side, last)] for side in sides], axis=0)

    @cached_property
    def deviation(self) -> float:
        """The standard deviation, with divisor n - 1."""
        gaps = self.values - self.share @ self.values
        return math.sqrt(self.share @ gaps**2 * self.size / max(self.size - 1, 0.5))

    @cached_property
    def spread(self) -> float:
        """The lesser of the standard deviation and the interquartile range over 1.349.

        Where one value fills the middle half, the other values' quartiles stand in.
        """
        if self.quartile_range:
            return min(self.deviation, self.quartile_range / _NORMAL_IQR)
        others = self.without(self.values == self.quantile(0.5))
        return min(self.deviation, others.spread) if len(others.values) > 1 else self.deviation

    @cached_property
    def quartile_range(self) -> float:
        """The distance between the first and third quartile."""
        return float(np.ptp(self.quantile([0.25, 0.75])))

    @cached_property
    def rounding_unit(self) -> float:
        """The step of the lattice on which tied values lie; zero if there is none."""
        if self.tied_neighbours < 0.5:
            return 0.0
        gaps = np.diff(self.values)
        gaps = gaps[gaps < 50 * gaps.min()]
        steps = np.rint(gaps / gaps.min())
        is_even = np.abs(gaps / gaps.min() - steps).max() < 0.01 and np.median(steps) == 1
        return (
            float(gaps.sum() / steps.sum())
            if is_even and 2 * len(gaps) >= len(self.values)
            else 0.0
        )

    @cached_property
    def point_masses(self) -> Bools:
        """Marks the values that are point masses."""
        if self.count is None:
            return np.zeros(len(self.values), dtype=bool)
        return mark_point_masses(self.share, self.count)

    @cached_property
    def regular(self) -> "Marginal":
        """The distribution without its point masses, if enough is left to have a spread."""
        enough = np.count_nonzero(~self.point_masses) > 2
        return self.without(self.point_masses) if enough else self

    def without(self, dropped: Bools) -> "Marginal":
        """Return the distribution of the values that are not marked."""
        if not dropped.any():
            return self
        kept = ~dropped
        count = None if self.count is None else self.count[kept]
        size = max(self.size * self.share[kept].sum(), 1.0)
        return Marginal(self.values[kept], self.share[kept], count, size)

    @cached_property
    def tied_neighbours(self) -> float:
        """The number of other observations with the same value, on average."""
        return (
            0.0 if self.count is None else float(self.count @ (self.count - 1) / self.count.sum())
        )

    @cached_property
    def resolution(self) -> float:
        """The least bandwidth at which heaps merge into a smooth curve; zero without heaps.

        Even heaps, as from rounding, vanish at 0.7 times their spacing. Uneven ones act like the
        noise of a small sample, which does not fade as the real sample grows.
        """
        if self.count is None or len(self.values) < 2:
            return 0.0
        heaps = np.flatnonzero(self.count >= _HEAP_COUNT)
        held = self.count[heaps].sum() / self.count.sum()
        if held < 0.1 or len(heaps) < (2 if held > 0.9 else 5):
            return 0.0
        even = _BANDWIDTHS_PER_SPACING * _spacing(self.values, self.count, heaps)
        uneven = _UNEVEN_HEAPS * self.spread * _unevenness(self.values, self.count) ** 0.2
        widest = max(self.spread, float(np.min(np.diff(self.values))))
        return float(np.maximum(min(even, widest), uneven))


def _spacing(values: Floats, count: Floats, heaps: Ints) -> float:
    """Return the median distance from a large heap to the next that is at least a third of it."""
    largest = heaps[np.argsort(-count[heaps], kind="stable")[:_LARGEST_HEAPS]]
    spacings = np.full(len(largest), np.inf)
    for place, heap in enumerate(largest):
        peers = values[3 * count >= count[heap]]
        own = np.searchsorted(peers, values[heap])
        spacings[place] = np.diff(peers[max(own - 1, 0) : own + 2]).min(initial=np.inf)
    return float(np.quantile(spacings, 0.5, weights=count[largest], method="inverted_cdf"))


def _unevenness(values: Floats, count: Floats) -> float:
    """Return the sum of squared gaps between each value's share and what its neighbours imply.

    Sampling alone gives about 1 / n, and twice that is taken off.
    """
    width = np.gradient(values)
    around = count[:-2] + count[2:]
    implied = np.minimum(width[1:-1] * around / (width[:-2] + width[2:]), around)
    total = count.sum()
    return max(float(np.sum((count[1:-1] - implied) ** 2) / (1.5 * total**2) - 2 / total), 0.0)


def sheather_jones(marginal: Marginal, low: float = -np.inf, high: float = np.inf) -> float:
    """Return the solve-the-equation bandwidth of Sheather and Jones (1991), for a Gaussian kernel.

    It solves ``h = (2 sqrt(pi) n psi_4(g(h)))^(-1/5)``, where psi_r estimates the integral of
    f times its r-th derivative. The data are mirrored at the bounds, so that a jump there does
    not pass for roughness. Heaps give the equation small false roots: this is the largest root.
    """
    size, spread = marginal.size, marginal.spread
    lags, pairs = _lag_shares(marginal, (low, high))

    def functional(order: int, pilot: float) -> float:
        near = np.searchsorted(lags, 10 * pilot)
        u = lags[:near] / pilot
        total = float(pairs[:near] @ (hermeval(u, [0] * order + [1]) * np.exp(-0.5 * u * u)))
        return abs(total) * size / max(size - 1, 0.5) / math.sqrt(math.tau) / pilot ** (order + 1)

    ratio = functional(4, 1.24 * size ** (-1 / 7)) / functional(6, 1.23 * size ** (-1 / 9))

    def excess(log_bandwidth: float) -> float:
        pilot = 1.357 * ratio ** (1 / 7) * math.exp(5 / 7 * log_bandwidth)
        return log_bandwidth + math.log(2 * math.sqrt(math.pi) * size * functional(4, pilot)) / 5

    upper = math.log(2 * size**-0.2)
    while excess(upper) < 0 and upper < 1:
        upper += 0.5
    floor = math.log(max(marginal.resolution / spread, lags[1]))
    above = excess(upper)
    while upper > floor and above > 0:
        lower = max(upper - 0.4, floor)
        below = excess(lower)
        if below <= 0:
            # The equation is nearly linear in logs, so false position settles in a few steps.
            for _ in range(6):
                root = lower + (upper - lower) * below / (below - above)
                if abs(value := excess(root)) < 1e-12:
                    break
                if value < 0:
                    lower, below = root, value
                else:
                    upper, above = root, value
            return spread * math.exp(root)
        upper, above = lower, below
    return spread * math.exp(max(upper, floor))


def _lag_shares(marginal: Marginal, bounds: tuple[float, float]) -> tuple[Floats, Floats]:
    """Return distances, in units of the spread, and the share of all pairs at each."""
    centre = float(marginal.quantile(0.5))
    values = (marginal.values - centre) / marginal.spread
    edges = [(bound - centre) / marginal.spread for bound in bounds if math.isfinite(bound)]
    mirrored = np.concatenate([values, *(2 * edge - values for edge in edges)])
    shares = np.tile(marginal.share, len(edges) + 1)

    # Closing the gaps that no pilot kernel spans keeps far clusters and outliers on the lattice.
    order = np.argsort(mirrored, kind="stable")
    gaps = np.minimum(np.diff(mirrored[order]), 12 * marginal.size ** (-1 / 9))
    places = np.concatenate([[0.0], np.cumsum(gaps)])
    step = marginal.size**-0.2 / 100
    nodes = min(int(places[-1] / step) + 2, 16 * _LAG_NODES)
    axis = Axis.spanning(0.0, places[-1], nodes)
    columns = [shares[order], shares[order] * (order < len(values))]
    sources, targets = linear_bin([places], [axis], columns).sums[:, 0]
    length = fft.next_fast_len(2 * nodes, real=True)
    spectrum = fft.rfft(sources, length) * fft.rfft(targets, length).conj()
    pairs = 2 * fft.irfft(spectrum.real, length)[:nodes]
    pairs[0] /= 2
    return axis.nodes, pairs
