"""Many draws of a mixture at many points. Points are (D, point), and results (draw, point)."""

import math

import numpy as np
from numpy.polynomial import chebyshev
from scipy.special import erfcx, log_ndtr, logsumexp, softmax

from bnpecon.core.arrays import Floats, Ints, blocks
from bnpecon.core.fastmath import exp
from bnpecon.core.jit import vectorised
from bnpecon.core.threads import parallel_map
from bnpecon.models.samplers.mixture.allocation import whole_counts
from bnpecon.models.samplers.mixture.state import Mixture, WeightedCells

_UNDERFLOW = 1e-280
_DRAWS_PER_TASK = 250


def _scaled_tail(t: Floats) -> Floats:
    """P(Z > z) exp(z² / 2) / t, which is smooth in t = 4 / (4 + z) from 0 to 1."""
    return np.asarray(0.5 * erfcx((4 / t - 4) / math.sqrt(2)) / t)


# In powers of 2t - 1, highest first; good to a relative 1e-12.
_NODES = chebyshev.chebpts1(19)
_TAIL_SERIES = np.array(
    chebyshev.cheb2poly(chebyshev.chebfit(_NODES, _scaled_tail((_NODES + 1) / 2), 18))[::-1]
)


@vectorised
def _sum_normals(
    height: Floats, mean: Floats, inverse: Floats, at: Floats, along: int, out: Floats
) -> None:
    size, count = at.shape
    exponent, z, slope = np.empty(count), np.empty(count), np.empty(count)
    for draw in range(height.shape[0]):
        faint = -np.inf
        for k in range(height.shape[1]):
            # Many of a Dirichlet mixture's sticks would change no value's thirteenth digit.
            if along < 0 and faint == -np.inf and height[draw, k] < height[draw, 0] - 30.0:
                faint = np.inf
                for point in range(count):
                    faint = min(faint, out[draw, point])
                faint = math.log(faint) - 30.0
            if height[draw, k] < faint:
                continue
            exponent.fill(height[draw, k])
            slope.fill(1.0 if along < 0 else 0.0)
            for axis in range(size):
                z.fill(0.0)
                for other in range(axis + 1):
                    centre, entry = mean[draw, k, other], inverse[draw, k, axis, other]
                    for point in range(count):
                        z[point] += (at[other, point] - centre) * entry
                pull = 0.0 if along < 0 else inverse[draw, k, axis, along]
                for point in range(count):
                    exponent[point] -= 0.5 * z[point] * z[point]
                    slope[point] -= pull * z[point]
            for point in range(count):
                out[draw, point] += slope[point] * exp(exponent[point])


@vectorised
def _sum_tails(weight: Floats, mean: Floats, inverse: Floats, at: Floats, out: Floats) -> None:
    for draw in range(weight.shape[0]):
        for k in range(weight.shape[1]):
            share, centre, reciprocal = weight[draw, k], mean[draw, k], inverse[draw, k]
            # Half of a Dirichlet mixture's sticks weigh less than the series' own error.
            for point in range(len(at) if share > 1e-13 else 0):
                z = (at[point] - centre) * reciprocal
                t = 4.0 / (4.0 + abs(z))
                u, even, odd = 2.0 * t - 1.0, _TAIL_SERIES[0], 0.0
                # A loop of fixed length over an array is unrolled, so the one around it vectorises.
                for pair in range(9):
                    odd = odd * (u * u) + _TAIL_SERIES[2 * pair + 1]
                    even = even * (u * u) + _TAIL_SERIES[2 * pair + 2]
                tail = t * (even + u * odd) * exp(-0.5 * z * z)
                out[draw, point] += share * (tail if z > 0.0 else 1.0 - tail)


def _inverse(draws: Mixture) -> Floats:
    """The lower triangular matrices that turn each component into a standard normal."""
    factor = draws.normals[..., :-1, :]
    inverse = 1 / factor if factor.shape[-1] == 1 else np.linalg.inv(factor)
    return np.ascontiguousarray(inverse.swapaxes(-1, -2))


def _log_height(draws: Mixture) -> Floats:
    spread = np.diagonal(draws.normals, axis1=-2, axis2=-1) * math.sqrt(2 * math.pi)
    with np.errstate(divide="ignore"):
        return np.ascontiguousarray(np.log(draws.weight) - np.log(spread).sum(axis=-1))


def _tasks(draws: Mixture) -> list[slice]:
    return [slice(i, i + _DRAWS_PER_TASK) for i in range(0, len(draws.weight), _DRAWS_PER_TASK)]


def log_terms(draws: Mixture, points: Floats) -> Floats:
    """The log of each component's weight times density, as (..., component, point)."""
    z = _inverse(draws) @ (points - draws.mean[..., None])
    return np.asarray(_log_height(draws)[..., None] - 0.5 * np.square(z).sum(axis=-2))


def density(draws: Mixture, points: Floats, along: int | None = None) -> Floats:
    """The density, or its derivative along one axis."""
    out, at = np.zeros((len(draws.weight), points.shape[1])), np.array(points, float, order="C")

    def fill(task: slice) -> None:
        part, axis = draws.take(task), -1 if along is None else along
        _sum_normals(_log_height(part), part.mean.copy(), _inverse(part), at, axis, out[task])

    parallel_map(fill, _tasks(draws))
    return out


def log_density(draws: Mixture, points: Floats) -> Floats:
    """The log of `density`, finite also where that underflows."""
    values = density(draws, points)
    far = np.flatnonzero(values.min(axis=0) < _UNDERFLOW)
    np.log(np.maximum(values, _UNDERFLOW), out=values)
    for block in blocks(len(far), draws.mean.size):
        values[:, far[block]] = logsumexp(log_terms(draws, points[:, far[block]]), axis=1)
    return values


def tail(draws: Mixture, values: Floats, upper: bool) -> Floats:
    """The probability that the first variable lies above, or else below, each value."""
    out, at = np.zeros((len(draws.weight), len(values))), np.array(values, float)

    def fill(task: slice) -> None:
        part = draws.take(task).copy()
        inverse = (1 if upper else -1) / part.normals[..., 0, 0]
        _sum_tails(part.weight, part.mean[..., 0].copy(), inverse, at, out[task])

    parallel_map(fill, _tasks(draws))
    return np.minimum(out, 1, out=out)


def log_interval_density(draws: Mixture, points: Floats, widths: Floats) -> Floats:
    """The log of the density's average over a box of these widths about each point.

    That is the density of y plus uniform noise. For one variable it comes from the distribution
    function. For several, and where that would cancel, the noise is normal of equal variance.
    """
    if not widths.any():
        return log_density(draws, points)
    values = np.zeros((len(draws.weight), points.shape[1]))
    if len(points) == 1:
        below, above = (tail(draws, points[0] + side * widths[0], False) for side in (-0.5, 0.5))
        values = above - below
    rough = np.flatnonzero(values.min(axis=0) < 1e-9)
    values = np.log(np.maximum(values, _UNDERFLOW) / widths.max())
    if len(rough):
        factor = np.linalg.cholesky(draws.covariance + np.diag(widths**2 / 12)).swapaxes(-1, -2)
        blurred = draws._replace(normals=np.concatenate([factor, draws.normals[:, :, -1:]], axis=2))
        values[:, rough] = log_density(blurred, points[:, rough])
    return values


def log_survival(draws: Mixture, limits: Floats) -> Floats:
    """The log probability that a mixture of one variable exceeds each limit."""
    out = np.zeros((len(draws.weight), len(limits)))
    for block in blocks(len(limits), draws.weight.size):
        tails = log_ndtr((draws.mean - limits[block]) / draws.normals[..., 0, :])
        out[:, block] = logsumexp(tails, b=draws.weight[..., None], axis=1)
    return out


def cell_log_likelihood(draws: Mixture, cells: WeightedCells) -> Floats:
    """The log likelihood of one row in each cell."""
    values = log_density(draws, cells.points[:, : cells.observed])
    return np.hstack([values, log_survival(draws, cells.points[0, cells.observed :])])


def total_log_likelihood(draws: Mixture, cells: WeightedCells) -> Floats:
    """The log likelihood of all rows, for each draw."""
    return cell_log_likelihood(draws, cells) @ cells.power


def occupied(draws: Mixture, cells: WeightedCells, rng: np.random.Generator) -> Ints:
    """For each draw, how many components get a row when all rows are allocated."""
    counts, out = whole_counts(cells.power), np.zeros(len(draws.weight), np.int64)
    limits = cells.points[0, cells.observed :]
    for block in blocks(len(out), draws.mean[0].size * len(counts)):
        part = draws.take(block)
        terms = log_terms(part, cells.points)
        tails = log_ndtr((part.mean[..., :1] - limits) / part.normals[..., 0, :1])
        terms[..., cells.observed :] = tails + np.log(part.weight + 1e-300)[..., None]
        rows = rng.multinomial(counts, softmax(terms, axis=1).swapaxes(1, 2))
        out[block] = rows.any(axis=1).sum(axis=1)
    return out
