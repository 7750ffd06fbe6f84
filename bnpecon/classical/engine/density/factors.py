"""The factors of a product kernel: one for each continuous or categorical variable."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from bnpecon.classical.engine.kernels import GAUSSIAN, Kernel
from bnpecon.core.arrays import Bools, Floats, Ints, blocks

CATEGORY_KERNELS = {
    "li-racine": ("unordered", "ordered"),
    "aitchison-aitken": ("unordered",),
    "wang-van-ryzin": ("ordered",),
}
PROFILE_NODES = 8192


class Categories(NamedTuple):
    """A kernel on the levels of an unordered or ordered variable."""

    kernel: str
    ordered: bool
    levels: int

    @property
    def flattest(self) -> float:
        """The bandwidth that smooths most."""
        return 1 - 1 / self.levels if self.kernel == "aitchison-aitken" else 1.0

    def matrix(self, bandwidth: float) -> Floats:
        """Return the share that an observation at each level (column) gives to each level (row)."""
        ranks = np.arange(self.levels)
        distance = np.abs(ranks[:, None] - ranks)
        if self.kernel == "aitchison-aitken":
            weights = np.where(distance, bandwidth / (self.levels - 1), 1 - bandwidth)
        elif self.kernel == "wang-van-ryzin":
            weights = np.where(distance, bandwidth**distance / 2, 1.0)
        else:
            weights = bandwidth ** (distance if self.ordered else np.sign(distance))
        return weights / weights.sum(axis=0)


class Line(NamedTuple):
    """A continuous kernel on the interval from `low` to `high`.

    An observation a weighs ``k(u) p(u) / h`` at x, with ``u = (a - x) / h``. The polynomial p has
    the given `degree`, and gives the kernel's part inside the interval the moments 1, 0, ..., 0.
    Degree one is the plain kernel away from the bounds and the linear boundary kernel of
    Jones (1993) near them. Degree two removes the leading bias everywhere. A positive `width`
    averages the weight over an interval of that width around x.
    """

    kernel: Kernel
    bandwidth: float
    low: float = -math.inf
    high: float = math.inf
    degree: int = 1
    width: float = 0.0

    @property
    def bounded(self) -> bool:
        """Whether the interval has an end."""
        return math.isfinite(self.low) or math.isfinite(self.high)

    @property
    def reach(self) -> float:
        """The distance beyond which an observation has no weight to speak of."""
        return self.kernel.reach * self.bandwidth

    def weights(
        self, at: Floats, owner: np.ndarray, sources: Floats, slope: bool = False
    ) -> Floats:
        """Return the weight of each of `sources` at ``at[owner]``, or its derivative there."""
        if self.width:
            return self._averaged(at, owner, sources)
        u = (sources - at[owner]) / self.bandwidth
        height = self.kernel.value(u) / self.bandwidth
        rise = self.kernel.derivative(u) / -(self.bandwidth**2) if slope else height
        if self.degree == 1 and not self.bounded:
            return rise
        terms, drift = self._polynomials(at)
        if not slope:
            return height * _horner(terms, owner, u)
        drift[:-1] -= terms[1:] * np.arange(1, self.degree + 1)[:, None] / self.bandwidth
        return rise * _horner(terms, owner, u) + height * _horner(drift, owner, u)

    def mass(self, low: Floats, high: Floats, sources: Floats) -> Floats:
        """Return the plain kernel's integral from `low` to `high` around each of `sources`."""
        start, stop = (low - sources) / self.bandwidth, (high - sources) / self.bandwidth
        # Differences of lower tails keep their digits far from the centre.
        side = np.where(start > 0, -1.0, 1.0)
        return side * (
            _cumulative(self.kernel, side * stop) - _cumulative(self.kernel, side * start)
        )

    def totals(self, sources: Floats) -> Floats:
        """Return the integral over the interval of each observation's weight, at degree one."""
        zone = min(self.reach, (self.high - self.low) / 2)
        inner = (self.low + zone, self.high - zone)
        totals = self.mass(np.array(inner[0]), np.array(inner[1]), sources)
        for edge, end in zip((self.low, self.high), inner, strict=True):
            if not math.isfinite(edge):
                continue
            at, width = quadrature(np.linspace(min(edge, end), max(edge, end), 41), 4)
            near = np.flatnonzero(np.abs(sources - edge) < 2 * self.reach)
            owner = np.arange(len(at))[:, None]
            for block in blocks(len(near), 8 * len(at)):
                totals[near[block]] += width @ self.weights(at, owner, sources[near[block]])
        return totals

    def roughness(self, at: Floats) -> Floats:
        """Return the integral of the squared weight at each point, over the observations' place."""
        near, _, u, width = self._inside(at)
        terms = self._polynomials(np.append(at[near], at[~near][:1]).clip(self.low, self.high))[0]
        owner = np.minimum(np.arange(len(u)), terms.shape[1] - 1)[:, None]
        squares = np.sum(width * (self.kernel.value(u) * _horner(terms, owner, u)) ** 2, axis=1)
        return squares[np.where(near, np.cumsum(near) - 1, -1)] / self.bandwidth

    def _averaged(self, at: Floats, owner: np.ndarray, sources: Floats) -> Floats:
        low, high = at - self.width / 2, at + self.width / 2
        if not self.bounded or (
            low.min() > self.low + self.reach and high.max() < self.high - self.reach
        ):
            return self.mass(low[owner], high[owner], sources) / self.width
        panels = min(math.ceil(self.width / self.bandwidth), 100)
        cuts = np.linspace(np.maximum(low, self.low), np.minimum(high, self.high), panels + 1).T
        plain, (nodes, shares) = self._replace(width=0.0), quadrature(cuts, 5)
        pairs = zip(nodes.T, shares.T / self.width, strict=True)
        return np.asarray(
            sum(share[owner] * plain.weights(x, owner, sources) for x, share in pairs)
        )

    def _inside(self, at: Floats) -> tuple[Bools, Floats, Floats, Floats]:
        """Mark the points that a bound reaches. For those, and once more for all the others,
        return the ends of the interval in u, and a quadrature rule between them."""
        reach = self.kernel.reach
        near = (at < self.low + self.reach) | (at > self.high - self.reach)
        ends = (
            np.array([self.low, self.high]) - at[near, None].clip(self.low, self.high)
        ) / self.bandwidth
        ends = np.vstack([np.clip(ends, -reach, reach), [-reach, reach]])
        cuts = np.clip(np.linspace(-reach, reach, 5), ends[:, :1], ends[:, 1:])
        return near, ends, *quadrature(cuts, 14)

    def _polynomials(self, at: Floats) -> tuple[Floats, Floats]:
        """Return the coefficients of p at each point, by power, and their derivatives in x."""
        inside = (at >= self.low) & (at <= self.high)
        near, ends, u, width = self._inside(at)
        amounts, moments = width * self.kernel.value(u), []
        for _ in range(2 * self.degree + 1):
            moments.append(amounts.sum(axis=1))
            amounts *= u
        powers = np.add.outer(*2 * [np.arange(self.degree + 1)])
        inverse = np.linalg.inv(np.transpose(moments)[:, powers])
        at_ends = (
            self.kernel.value(ends) * (np.abs(ends) < self.kernel.reach) * [1, -1] / self.bandwidth
        )
        change = np.einsum("pe,pejk->pjk", at_ends, ends[..., None, None] ** powers)
        terms = inverse[:, :, :1]
        place = np.where(near, np.cumsum(near) - 1, -1)
        return terms[place, :, 0].T * inside, -(inverse @ change @ terms)[place, :, 0].T * inside


def quadrature(cuts: Floats, order: int) -> tuple[Floats, Floats]:
    """Return Gauss-Legendre nodes and weights for the panels between `cuts` (the last axis)."""
    nodes, weights = _legendre(order)
    half = np.diff(cuts)[..., None] / 2
    shape = (*cuts.shape[:-1], -1)
    return (cuts[..., :-1, None] + half * (1 + nodes)).reshape(shape), (half * weights).reshape(
        shape
    )


def convolution(kernel: Kernel, u: np.ndarray) -> Floats:
    """Return the kernel's convolution with itself."""
    if kernel.code == GAUSSIAN:
        return kernel.value(u / math.sqrt(2)) / math.sqrt(2)
    return np.interp(np.abs(u), *_convolution_table(kernel))


@cache
def _convolution_table(kernel: Kernel) -> tuple[np.ndarray, Floats]:
    step = 2 * kernel.reach / PROFILE_NODES
    heights = kernel.value(step * (np.arange(PROFILE_NODES) + 0.5) - kernel.reach)
    products = np.fft.irfft(np.abs(np.fft.rfft(heights, 2 * PROFILE_NODES)) ** 2)
    return step * np.arange(PROFILE_NODES + 1), np.append(step * products[:PROFILE_NODES], 0.0)


def _cumulative(kernel: Kernel, u: Floats) -> Floats:
    if kernel.code == GAUSSIAN:
        from scipy.special import ndtr

        return ndtr(u)
    # The midpoint rule completes the integral from the nearest node of the table.
    nodes, below = _cumulative_table(kernel)
    u = np.clip(u, nodes[0], nodes[-1])
    node = np.rint((u - nodes[0]) / (nodes[1] - nodes[0])).astype(np.int64)
    return below[node] + (u - nodes[node]) * kernel.value((u + nodes[node]) / 2)


@cache
def _cumulative_table(kernel: Kernel) -> tuple[Floats, Floats]:
    nodes = np.linspace(-kernel.reach, kernel.reach, PROFILE_NODES + 1)
    u, width = quadrature(nodes, 3)
    return nodes, np.append(0.0, np.cumsum(width * kernel.value(u))[2::3])


@cache
def _legendre(order: int) -> tuple[Floats, Floats]:
    return np.polynomial.legendre.leggauss(order)


def _horner(terms: Floats, owner: np.ndarray, u: Floats) -> Floats:
    total = terms[-1][owner]
    for term in terms[-2::-1]:
        total = total * u + term[owner]
    return total


def ragged(starts: Ints, lengths: Ints) -> tuple[Ints, Ints]:
    """Lay ranges end to end: return the range that each place belongs to, and its member."""
    owner = np.repeat(np.arange(len(starts)), lengths)
    return owner, np.arange(len(owner)) + (starts + lengths - np.cumsum(lengths))[owner]
