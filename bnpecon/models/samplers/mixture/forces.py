"""The log posterior's gradient and curvature in the coordinates of a glide.

A component's coordinates are the amounts of its `moves.nudge`s, each over its `speed`, and then
its log weight. Its scores in them are the Hermite polynomials z and z z' - I. Neither result
need be exact: an error costs only rejections.
"""

import math

import numpy as np

from bnpecon.core.arrays import Floats, Ints
from bnpecon.core.fastmath import exp
from bnpecon.core.jit import internal
from bnpecon.models.samplers.mixture.likelihood import standardise, tabulate
from bnpecon.models.samplers.mixture.linear import invert
from bnpecon.models.samplers.mixture.state import Axes, Hyperparameters, WeightedCells
from bnpecon.models.samplers.mixture.workspace import Workspace

# Smaller shares count as zero, since their products would be subnormal in single precision.
_FAINT = 1e-12


@internal
def speed(axes: Axes, axis: int, target: int) -> float:
    """How fast a nudge goes beside a log weight, whose path bends least."""
    return 0.45 if target == len(axes) else 0.18 if target == axis else 0.25


@internal
def _cross_products(scores: np.ndarray, count: int, factor: float, out: Floats) -> None:
    """The upper triangle of ``factor`` S S', in blocks of nine sums that stay in registers."""
    for i in range(0, count, 3):
        for j in range(i, count, 3):
            left, right = scores[i : i + 3], scores[j : j + 3]
            ax = ay = az = bx = by = bz = cx = cy = cz = np.float32(0.0)
            for cell in range(scores.shape[1]):
                a, b, c = left[0, cell], left[1, cell], left[2, cell]
                x, y, z = right[0, cell], right[1, cell], right[2, cell]
                ax, ay, az = ax + a * x, ay + a * y, az + a * z
                bx, by, bz = bx + b * x, by + b * y, bz + b * z
                cx, cy, cz = cx + c * x, cy + c * y, cz + c * z
            sums = ax, ay, az, bx, by, bz, cx, cy, cz
            for place in range(9):
                out[i + place // 3, j + place % 3] = factor * sums[place]


@internal
def _prior_pull(
    axes: Axes,
    prior: Hyperparameters,
    k: int,
    normal: Floats,
    inverse: Floats,
    axis: int,
    target: int,
) -> tuple[float, float]:
    """The slope and the curvature of the log prior, with the nudges' Jacobian, along one nudge."""
    size, slope, curvature = len(axes), 0.0, 0.0
    if target == size:
        for column in range(axis, size):
            lever = normal[axis, column] / prior.mean_variance[k, column]
            slope += lever * (prior.mean[k, column] - normal[size, column])
            curvature += lever * normal[axis, column]
        return slope, curvature
    for row in range(axis + 1):
        lever = 2.0 * prior.scale[k, row] * inverse[row, axis]
        slope += lever * inverse[row, target]
        curvature += lever * inverse[row, axis]
    if target == axis:
        return slope - 2.0 * (prior.shape[k] + axis), 2.0 * curvature
    return slope, curvature


@internal
def survey(
    cells: WeightedCells,
    prior: Hyperparameters,
    work: Workspace,
    moving: Ints,
    heat: float,
    least: float,
) -> None:
    """Fill in the gradient at the proposal, and the upper triangle of the curvature.

    The likelihood's curvature is taken to be the sum of its scores' outer products.
    """
    axes, memory, inverse = cells.axes, work.glide, work.matrices[0]
    size, z, root, scores = len(axes), memory.z, memory.root_power, memory.scores
    together, scale, share = memory.lines[0], memory.lines[1], memory.lines[2]
    joint, pulls, place = 0.0, 0.0, 0
    for cell in range(len(root)):
        together[cell] = 0.0
    for k in moving:
        weight, density = work.weight[k], work.table[work.rows[k] ^ 1]
        tabulate(cells, work.normals[k], inverse, share, density)
        for cell in range(len(root)):
            together[cell] += weight * density[cell]
        joint += weight
        pulls += least / (least + weight) + (0.0 if prior.sticks else prior.dirichlet[k])
    for cell in range(len(root)):
        scale[cell] = root[cell] / (together[cell] + memory.still[cell])
        together[cell] *= scale[cell] / joint

    for k in moving:
        weight, normal, density = work.weight[k], work.normals[k], work.table[work.rows[k] ^ 1]
        invert(axes, normal, inverse)
        for axis in range(size):
            standardise(cells, normal, inverse, axis, z[axis])
        for cell in range(len(root)):
            own = weight * density[cell] * scale[cell]
            share[cell] = own if own > _FAINT else 0.0
        for axis in range(size):
            for target in range(axis, size + 1):
                one, other, score = z[axis], z[target], scores[place]
                rate, unit, total = speed(axes, axis, target), 1.0 * (axis == target), 0.0
                for cell in range(cells.observed):
                    value = rate * share[cell] * (one[cell] * other[cell] - unit)
                    score[cell], total = value, total + value * root[cell]
                for cell in range(cells.observed, len(root)):
                    edge = (
                        weight * scale[cell] * exp(-0.5 * one[cell] ** 2) / math.sqrt(2 * math.pi)
                    )
                    value = rate * edge * other[cell] if edge > _FAINT else 0.0
                    score[cell], total = value, total + value * root[cell]
                slope, curvature = _prior_pull(axes, prior, k, normal, inverse, axis, target)
                memory.gradient[place] = heat * total + rate * slope
                memory.stiffness[place] = rate * rate * curvature
                place += 1
        score, total = scores[place], 0.0
        for cell in range(len(root)):
            value = share[cell] - weight * together[cell]
            score[cell], total = value, total + value * root[cell]
        pull = least / (least + weight) + (0.0 if prior.sticks else prior.dirichlet[k])
        memory.gradient[place] = heat * total + pull - pulls * weight / joint
        memory.stiffness[place] = 0.0
        place += 1
    _cross_products(scores, place, heat, memory.curvature)
    for row in range(place):
        memory.curvature[row, row] += memory.stiffness[row]
