"""A deterministic global search for the bandwidths that minimise a criterion.

The search runs in coordinates free of units, in which a criterion is smooth up to and including
the limits h = infinity and lambda = 0. It scans the plausible region, descends from the best
separate points, and then scans each axis through the winner for a deeper valley. Descents fit a
quadratic to a stencil that shrinks, which steps over the ripples that compact kernels leave.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from bnpecon.core.arrays import Floats

Criterion = Callable[[Floats], float]

# Below this, lambda is searched on a linear scale, so that zero is within reach.
_SMALL_LAMBDA = 0.01
_STARTS = 3
_FEW = 3
_MOST_STEPS = 40


class Dimension(Protocol):
    """One bandwidth, and its search coordinate."""

    @property
    def limits(self) -> tuple[float, float]:
        """The coordinates that the search may not pass."""

    @property
    def scanned(self) -> tuple[float, float]:
        """The coordinates between which it looks for valleys, from smooth to rough."""

    def bandwidth(self, coordinate: float) -> float:
        """The bandwidth at a coordinate."""

    def coordinate(self, bandwidth: float) -> float:
        """The coordinate of a bandwidth."""


class Continuous(NamedTuple):
    """A bandwidth h between `lower` and `upper`, searched as log(1 + (scale / h)²) / 2.

    `scale` is the variable's spread. Scans go down to `smallest` (by default `lower`); only a
    descent goes further.
    """

    scale: float
    lower: float
    upper: float = math.inf
    smallest: float = 0.0

    @property
    def limits(self) -> tuple[float, float]:
        return self.coordinate(self.upper), self.coordinate(self.lower)

    @property
    def scanned(self) -> tuple[float, float]:
        smallest = min(max(self.smallest, self.lower), self.upper)
        return self.coordinate(self.upper), self.coordinate(smallest)

    def bandwidth(self, coordinate: float) -> float:
        if coordinate <= self.limits[0]:
            return self.upper
        return max(self.scale / math.sqrt(math.expm1(2 * coordinate)), self.lower)

    def coordinate(self, bandwidth: float) -> float:
        return 0.5 * math.log1p((self.scale / bandwidth) ** 2)


class Categorical(NamedTuple):
    """A weight lambda between zero and `upper`, searched as -log(1 + lambda / 0.01) / 2."""

    upper: float = 1.0

    @property
    def limits(self) -> tuple[float, float]:
        return self.coordinate(self.upper), 0.0

    @property
    def scanned(self) -> tuple[float, float]:
        return self.limits

    def bandwidth(self, coordinate: float) -> float:
        if coordinate <= self.limits[0]:
            return self.upper
        return _SMALL_LAMBDA * math.expm1(2 * abs(coordinate))

    def coordinate(self, bandwidth: float) -> float:
        return -0.5 * math.log1p(bandwidth / _SMALL_LAMBDA)


class Minimum(NamedTuple):
    """The best bandwidths found, and the criterion there."""

    bandwidths: Floats
    value: float


def minimise(
    criterion: Criterion,
    dimensions: Sequence[Dimension],
    *,
    rough: bool = False,
    thoroughness: int = 1,
    tolerance: float = 1e-3,
) -> Minimum:
    """Search all bandwidths for the least value of the criterion.

    Parameters
    ----------
    criterion
        Takes a bandwidth for each dimension. NaN and infinity mean "not here".
    rough
        Whether the criterion has kinks or steps, so that the winner's surroundings need combing.
    thoroughness
        Multiplies the points scanned, and the descents from them.
    tolerance
        The relative precision wanted in the bandwidths.
    """
    surface = _Surface(criterion, dimensions)
    for start in surface.scan(thoroughness):
        surface.descend(start, 0.25, 0.1)
    surface.escape()
    if rough:
        surface.comb(0.05)
    return surface.finish(0.0125 if rough else 0.05, rough, tolerance)


def refine(
    criterion: Criterion,
    dimensions: Sequence[Dimension],
    start: Floats,
    *,
    step: float = 0.05,
    escape: bool = False,
    trade: bool = False,
    rough: bool = False,
    comb: bool = True,
    tolerance: float = 1e-3,
) -> Minimum:
    """Descend from bandwidths that a cheaper criterion chose, with a relative error near `step`.

    With `escape`, each axis is also scanned for a deeper valley, and with `trade` the windows of
    the same area. Without `comb`, a rough criterion is followed into the nearest kink, and no
    further.
    """
    surface = _Surface(criterion, dimensions)
    point = np.array([each.coordinate(h) for each, h in zip(dimensions, start, strict=True)])
    surface(point)
    if escape:
        surface.descend(surface.best, max(step, 0.1), 0.1)
        surface.escape()
        step = 0.05
    if trade:
        surface.trade()
    if rough and comb:
        surface.comb(step)
        step /= 4
    return surface.finish(step, rough, tolerance)


class _Surface:
    """The criterion in search coordinates, with a memory of every point tried."""

    def __init__(self, criterion: Criterion, dimensions: Sequence[Dimension]) -> None:
        self.criterion, self.dimensions, self.size = criterion, dimensions, len(dimensions)
        self.low, self.high = np.array([each.limits for each in dimensions]).T
        self.smooth, self.rough = np.array([each.scanned for each in dimensions]).T
        self.seen: dict[bytes, float] = {}
        self.best, self.least = self.smooth, math.inf

    def __call__(self, point: Floats) -> float:
        point = self.inside(point)
        key = point.tobytes()
        if key not in self.seen:
            value = float(self.criterion(self.bandwidths(point)))
            self.seen[key] = value = math.inf if math.isnan(value) else value
            if value < self.least:
                self.best, self.least = point, value
        return self.seen[key]

    def inside(self, point: Floats) -> Floats:
        return np.minimum(np.maximum(point, self.low), self.high)

    def bandwidths(self, point: Floats) -> Floats:
        pairs = zip(self.dimensions, point.tolist(), strict=True)
        return np.array([each.bandwidth(coordinate) for each, coordinate in pairs])

    def scan(self, thoroughness: int) -> list[Floats]:
        """Try the diagonal and an even scatter of points; return the best that lie apart."""
        shares = np.linspace(0, 1, 7)[:, None] * np.ones(self.size)
        if self.size > 1:
            shares = np.vstack([shares, _scatter(10 * self.size * thoroughness, self.size)])
        points = self.smooth + shares * (self.rough - self.smooth)
        starts: list[Floats] = []
        order = np.argsort([self(point) for point in points], kind="stable")
        for row in order[: 2 * _STARTS * thoroughness]:
            if all(np.abs(points[row] - start).max() > thoroughness**-0.5 for start in starts):
                starts.append(points[row])
        return starts[: min(self.size, _STARTS) * thoroughness]

    def escape(self) -> None:
        """Scan each axis through the best point, and descend into every promising dip."""
        spacing = (0.12, 0.35, 0.5)[min(self.size, 3) - 1]
        for _ in range(3):
            centre = self.best
            for axis in range(self.size):
                ends = self.smooth[axis], self.rough[axis]
                line = np.tile(self.best, (int((ends[1] - ends[0]) / spacing) + 2, 1))
                line[:, axis], position = np.linspace(*ends, len(line)), self.best[axis]
                least, values = self.least, np.array([self(point) for point in line])
                walls = np.r_[np.inf, values, np.inf]
                dips = (values < walls[:-2]) & (values <= walls[2:])
                # With many bandwidths a descent is dear, and is kept for a sure gain.
                elsewhere = np.abs(line[:, axis] - position) > spacing
                dips &= (values < least) | (elsewhere & (self.size <= _FEW))
                for dip in np.flatnonzero(dips)[np.argsort(values[dips])][:_STARTS]:
                    self.descend(line[dip], spacing / 2, min(0.1, spacing / 3))
            if np.abs(self.best - centre).max() < spacing:
                return

    def trade(self) -> None:
        """Widen one of two bandwidths as the other narrows, and descend into any other dip.

        Windows of equal area score much alike, so that is where a rival valley lies.
        """
        pair = [k for k, each in enumerate(self.dimensions) if isinstance(each, Continuous)]
        if len(pair) != 2:
            return
        self.descend(self.best, 0.1, 0.1)
        line = np.tile(self.best, (7, 1))
        line[:, pair] += np.outer(np.linspace(-0.6, 0.6, 7), [1, -1])
        least, values = self.least, np.array([self(point) for point in line])
        walls = np.r_[-np.inf, values, -np.inf]
        dips = ((values < walls[:-2]) & (values <= walls[2:])) | (values == values.min())
        for dip in np.flatnonzero(dips & (values != least)):
            self.descend(self.inside(line[dip]), 0.1, 0.1)

    def comb(self, step: float) -> None:
        """Try scatters of points ever closer around the best, to find the deepest ripple."""
        shifts = 2 * _scatter(max(12 * self.size, 30), self.size) - 1
        for radius in (4 * step, 1.5 * step, 0.5 * step):
            for point in self.best + radius * shifts:
                self(point)

    def finish(self, step: float, rough: bool, tolerance: float) -> Minimum:
        """Settle the best point to the tolerance."""
        # A Newton step leaves an error near the square of the stencil's size.
        self.descend(self.best, step, tolerance if rough else math.sqrt(tolerance))
        return Minimum(self.bandwidths(self.best), self.least)

    def descend(self, point: Floats, step: float, finest: float) -> None:
        """Take Newton steps on ever smaller stencils, until both are smaller than `finest`."""
        for turn in range(_MOST_STEPS):
            # Cross terms are most of a large stencil, so they wait for the last approach. On the
            # smallest stencils only kinks are left, and those lie along the axes.
            crossed = step > 0.01 and (self.size <= _FEW or (turn > 0 and step < 0.05))
            tried = [point]
            move = self._newton(point, step, tried, crossed)
            for _ in range(3 if step > 0.01 else 1):
                tried.append(self.inside(point + move))
                if self(tried[-1]) <= self(point):
                    break
                move = move / 3
            better = min(tried, key=self)
            moved, point = float(np.abs(better - point).max()), better
            if step <= finest and moved < finest:
                return
            # Going on would only find the best point again.
            if self(point) > self.least and np.abs(point - self.best).max() < step:
                return
            step = min(step, max(moved, step / 4)) if moved >= step else max(step / 4, finest / 2)

    def _newton(self, point: Floats, step: float, tried: list[Floats], crossed: bool) -> Floats:
        """Return the move to the least point of a quadratic through a stencil around `point`."""
        centre = self(point)

        def rise(shift: Floats) -> float:
            tried.append(self.inside(point + shift))
            return self(tried[-1]) - centre

        # At a limit both probes go inwards, which leaves the limit itself a candidate.
        steps = np.minimum(step, (self.high - self.low) / 3)
        near = np.where(point + steps <= self.high, steps, -steps)
        far = np.where((point - near < self.low) | (point - near > self.high), 2 * near, -near)
        probes = np.diag(near)
        first, second = (np.array([rise(row) for row in rows]) for rows in (probes, np.diag(far)))
        with np.errstate(all="ignore"):
            curvature = 2 * (first / near - second / far) / (near - far)
            gradient = first / near - curvature * near / 2
        held = np.where(gradient > 0, point <= self.low, point >= self.high)
        free = np.flatnonzero(np.isfinite(gradient) & (gradient != 0) & ~held)
        hessian = np.diag(np.where(np.isfinite(curvature), curvature, 0.0))
        move = np.zeros(self.size)
        for i, j in itertools.combinations(free, 2) if crossed else ():
            both = rise(probes[i] + probes[j])
            cross = (both - first[i] - first[j]) / (near[i] * near[j])
            hessian[i, j] = hessian[j, i] = cross if math.isfinite(cross) else 0.0
        while len(free):
            curvatures, axes = np.linalg.eigh(hessian[np.ix_(free, free)])
            slopes = axes.T @ (gradient + hessian @ move)[free]
            # Along a flat or concave direction the move is held to a few stencils.
            floor = np.abs(slopes) / min(6 * step, 1.0) + np.finfo(float).tiny
            wanted = point[free] - axes @ (slopes / np.maximum(curvatures, floor))
            allowed = np.clip(wanted, self.low[free], self.high[free])
            stopped = allowed != wanted
            settled = stopped if stopped.any() else ~stopped
            move[free[settled]] = (allowed - point[free])[settled]
            free = free[~settled]
        return move


def _scatter(count: int, size: int) -> Floats:
    """Return points spread evenly over the unit cube: multiples of generalised golden ratios."""
    ratio = 2.0
    for _ in range(30):
        ratio = (1 + ratio) ** (1 / (size + 1))
    steps = ratio ** -np.arange(1.0, size + 1)
    return np.asarray((0.5 + np.arange(1, count + 1)[:, None] * steps) % 1, np.float64)
