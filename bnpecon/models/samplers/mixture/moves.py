"""Proposals for the collapsed sampler.

Each edits a copy of the parameters, and returns the log of its Hastings ratio, Jacobian
included, for a target density on (weights, means, covariance matrices). Step sizes depend
only on what a move leaves unchanged.
"""

import math

import numpy as np

from bnpecon.core.arrays import Floats
from bnpecon.models.samplers.mixture.jit import internal
from bnpecon.models.samplers.mixture.likelihood import NEGLIGIBLE
from bnpecon.models.samplers.mixture.linear import cholesky, covariance
from bnpecon.models.samplers.mixture.state import Axes


@internal
def walk(axes: Axes, normal: Floats, step: float, rng: np.random.Generator) -> float:
    """Shift, stretch and shear a component along its own axes, in a random order."""
    size, log_jacobian = len(axes), 0.0
    for _ in range(size + 1):
        axis, target = int(rng.random() * size), int(rng.random() * (size + 1))
        amount = step * rng.standard_normal()
        if target == axis:
            log_jacobian += 2.0 * (size - axis) * amount
            amount = math.expm1(amount)
        elif axis < target < size:
            axis, target = target, axis
        for column in range(axis, size):
            normal[target, column] += amount * normal[axis, column]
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
    before: float,
    after: float,
    step: float,
    stretch: float,
    pooled: Floats,
    noise: Floats,
    rng: np.random.Generator,
) -> float:
    r"""Divide two components anew, keeping their joint mean m and covariance S.

    With p the first one's share of their weight (``before``, then ``after``) and q = 1 - p,

    .. math:: \mu_1 = m + q d, \quad \mu_2 = m - p d, \quad
              \Sigma_1 = S - p q d d' + q E, \quad \Sigma_2 = S - p q d d' - p E.

    The map from (m, d, S, E) has Jacobian one, and d and E take a random walk scaled by S.
    Before and after it, d is multiplied by ``stretch`` and E by its square. A component that
    gains weight can so come closer, and the pair keeps nearly the same third and fourth moments.
    """
    size = len(axes)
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
