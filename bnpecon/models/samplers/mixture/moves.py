"""Proposals for the collapsed sampler.

Each edits a copy of the parameters, and returns the log of its Hastings ratio, Jacobian
included, for a target density on (weights, means, covariance matrices). Step sizes depend
only on what a move leaves unchanged.
"""

import math

import numpy as np

from bnpecon.core.arrays import Floats
from bnpecon.core.jit import internal
from bnpecon.models.samplers.mixture.likelihood import NEGLIGIBLE
from bnpecon.models.samplers.mixture.linear import cholesky, covariance, invert
from bnpecon.models.samplers.mixture.state import Axes


@internal
def nudge(axes: Axes, normal: Floats, axis: int, target: int, amount: float) -> float:
    """Stretch a component along one of its own axes, shear that towards a later one, or shift it.

    Which of them is up to ``target``: the same axis, a later one, or D. The opposite amount
    undoes it.
    """
    size, log_jacobian = len(axes), 0.0
    if target == axis:
        log_jacobian, amount = 2.0 * (size - axis) * amount, math.expm1(amount)
    elif target < size:
        axis, target = target, axis
    for column in range(axis, size):
        normal[target, column] += amount * normal[axis, column]
    return log_jacobian


@internal
def walk(axes: Axes, normal: Floats, step: float, rng: np.random.Generator) -> float:
    """Nudge a component a few times, at random."""
    size, log_jacobian = len(axes), 0.0
    for _ in range(size + 1):
        one, other = int(rng.random() * size), int(rng.random() * (size + 1))
        amount = step * rng.standard_normal()
        log_jacobian += nudge(axes, normal, min(one, other), max(one, other), amount)
    return log_jacobian


@internal
def transfer(weight: Floats, one: int, other: int, step: float, rng: np.random.Generator) -> float:
    """Move weight between two components, by a random walk on the log of their ratio."""
    joint, before = weight[one] + weight[other], weight[one] * weight[other]
    ratio = weight[one] / weight[other] * math.exp(step * rng.standard_normal())
    weight[other] = joint / (1.0 + ratio)
    weight[one] = ratio * weight[other]
    if not (weight[one] > NEGLIGIBLE and weight[other] > NEGLIGIBLE):
        return -math.inf
    return math.log(weight[one] * weight[other] / before)


@internal
def resplit(
    axes: Axes,
    one: Floats,
    other: Floats,
    shares: tuple[float, float],
    step: float,
    stretch: float,
    matrices: Floats,
    rng: np.random.Generator,
) -> float:
    r"""Divide two components anew, keeping their joint mean m and covariance S.

    With p the first one's share of their weight (``shares``: before and after) and q = 1 - p,

    $$\mu_1 = m + q d, \quad \mu_2 = m - p d, \quad
    \Sigma_1 = S - p q d d' + q E, \quad \Sigma_2 = S - p q d d' - p E.$$

    The map from (m, d, S, E) has Jacobian one, and d and E take a random walk scaled by S.
    Before and after it, d is multiplied by ``stretch`` and E by its square. A component that
    gains weight can so come closer, and the pair keeps nearly the same third and fourth moments.
    """
    size, (before, after), pooled, noise = len(axes), shares, matrices[0], matrices[1]
    for row in range(size):
        gap = one[size, row] - other[size, row]
        pooled[size, row] = other[size, row] + before * gap
        for column in range(size - 1, row - 1, -1):
            between = (1.0 - before) * gap * (one[size, column] - other[size, column])
            first, second = covariance(one, row, column), covariance(other, row, column)
            pooled[row, column] = (1.0 - before) * second + before * (first + between)
            noise[row, column] = (first - second) * stretch * stretch
    for row in range(size):
        noise[size, row] = (one[size, row] - other[size, row]) * stretch
        for column in range(row, size):
            one[row, column] = other[row, column] = pooled[row, column]
    if not cholesky(axes, pooled):
        return -math.inf
    for axis in range(size):
        amount = step * rng.standard_normal()
        for column in range(axis, size):
            noise[size, column] += amount * pooled[axis, column]
        for partner in range(axis, size):
            amount = 0.5 * step * rng.standard_normal()
            for row in range(axis, size):
                for column in range(row, size):
                    noise[row, column] += amount * (
                        pooled[axis, row] * pooled[partner, column]
                        + pooled[partner, row] * pooled[axis, column]
                    )
    for row in range(size):
        noise[size, row] *= stretch
    for row in range(size):
        one[size, row] = pooled[size, row] + (1.0 - after) * noise[size, row]
        other[size, row] = pooled[size, row] - after * noise[size, row]
        for column in range(row, size):
            between = after * (1.0 - after) * noise[size, row] * noise[size, column]
            difference = noise[row, column] * stretch * stretch
            one[row, column] += (1.0 - after) * difference - between
            other[row, column] -= after * difference + between
    valid = cholesky(axes, one) and cholesky(axes, other)
    return 2.0 * size * (size + 2) * math.log(stretch) if valid else -math.inf


@internal
def blend(axes: Axes, one: Floats, other: Floats, share: float) -> bool:
    """Give ``one`` the moments of a mixture in which ``other`` has this share.

    A share of -p / (1 - p) undoes one of p, if that leaves a covariance matrix.
    """
    size = len(axes)
    # Backwards, since an entry needs the rows above it, and the diagonal for its whole row.
    for row in range(size - 1, -1, -1):
        gap = other[size, row] - one[size, row]
        for column in range(size - 1, row - 1, -1):
            own = covariance(one, row, column)
            own += share * gap * (other[size, column] - one[size, column])
            one[row, column] = (1.0 - share) * own + share * covariance(other, row, column)
    for row in range(size):
        one[size, row] += share * (other[size, row] - one[size, row])
    return cholesky(axes, one)


@internal
def draw_offspring(
    axes: Axes, parent: Floats, child: Floats, spread: float, rng: np.random.Generator
) -> None:
    """A component like its parent: each axis is stretched and sheared, and the mean shifted."""
    size = len(axes)
    for row in range(size + 1):
        for column in range(size):
            child[row, column] = parent[row, column] if row == size else 0.0
        for axis in range(0 if row == size else row, size):
            amount = spread * rng.standard_normal() * (1.0 if row == size else 0.5)
            amount = math.exp(amount) if axis == row else amount
            for column in range(axis, size):
                child[row, column] += amount * parent[axis, column]


@internal
def log_offspring_density(
    axes: Axes, parent: Floats, child: Floats, spread: float, inverse: Floats
) -> float:
    """The density of `draw_offspring`, over means and covariance matrices."""
    size = len(axes)
    total = -(size + 1) * invert(axes, parent, inverse) - size * math.log(2.0)
    for row in range(size + 1):
        deviation = spread * (1.0 if row == size else 0.5)
        for axis in range(0 if row == size else row, size):
            amount = 0.0
            for column in range(0 if row == size else row, axis + 1):
                start = parent[row, column] if row == size else 0.0
                amount += (child[row, column] - start) * inverse[column, axis]
            if axis == row:
                amount = math.log(amount)
                total -= (size - row + 1) * amount + math.log(parent[row, row])
            total -= 0.5 * (amount / deviation) ** 2 + math.log(deviation * math.sqrt(2 * math.pi))
    return total
