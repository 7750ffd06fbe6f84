"""The log posterior's gradient, and the makings of its curvature, in the coordinates of a glide.

A component's coordinates are the amounts of its `moves.nudge`s, each over its `speed`, and then
its log weight. Its scores in them are the Hermite polynomials z and z z' - I. Nothing here
need be exact: an error costs only rejections.
"""

import math
from typing import NamedTuple

import numpy as np

from bnpecon.core.arrays import Floats, Ints
from bnpecon.core.jit import internal
from bnpecon.models.samplers.mixture.likelihood import standardise, tabulate
from bnpecon.models.samplers.mixture.linear import invert
from bnpecon.models.samplers.mixture.state import Axes, Hyperparameters, WeightedCells

# Smaller shares count as zero, since their products would be subnormal in single precision.
_FAINT = 1e-12
_PEAK = 1 / math.sqrt(2 * math.pi)
# A glide's cost grows with the cube of its coordinates.
_MOST_COORDINATES = 128
_VECTOR = 16


class GlideMemory(NamedTuple):
    """What a glide needs beyond the other moves' workspace."""

    stride: Floats  # the length of a step, and the rate at which it adapts
    moving: Ints
    velocity: Floats
    gradient: Floats
    stiffness: Floats  # the prior's curvature along each coordinate
    curvature: Floats
    scores: np.ndarray  # (coordinate, cell), padded with zeros to whole blocks and vectors
    densities: Floats
    z: Floats  # a component's standard scores at each cell, and a row of ones
    lines: Floats  # at each cell: the root of its power, the components left behind, and spares

    @classmethod
    def allocate(cls, cells: WeightedCells) -> "GlideMemory":
        """Room for as many components as it pays to move at once."""
        size, count = cells.points.shape
        each = (size + 1) * (size + 2) // 2
        most = max(_MOST_COORDINATES // each, 1)
        side = most * each + 2
        return cls(
            np.array([0.5, 0.0]),
            np.zeros(most, np.int64),
            np.zeros(side),
            np.zeros(side),
            np.zeros(side),
            np.zeros((side, side)),
            np.zeros((side, math.ceil(count / _VECTOR) * _VECTOR), np.float32),
            np.zeros((most, count)),
            np.ones((size + 1, count)),
            np.vstack([np.sqrt(cells.power), np.zeros((4, count))]),
        )


@internal
def speed(axes: Axes, axis: int, target: int) -> float:
    """How fast a nudge goes beside a log weight, whose path bends least."""
    return 0.45 if target == len(axes) else 0.18 if target == axis else 0.25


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
    weights: Floats,
    normals: Floats,
    inverse: Floats,
    memory: GlideMemory,
    chosen: int,
    heat: float,
    least: float,
) -> None:
    """Fill in the gradient, the scores and the stiffness of the first ``chosen`` that move."""
    axes, z, scores, lines = cells.axes, memory.z, memory.scores, memory.lines
    root, still, together, scale, share = lines[0], lines[1], lines[2], lines[3], lines[4]
    size, count, joint, pulls = len(axes), len(root), 0.0, 0.0
    for cell in range(count):
        together[cell] = 0.0
    for number in range(chosen):
        k = memory.moving[number]
        weight, density = weights[k], memory.densities[number]
        tabulate(cells, normals[k], inverse, share, density)
        for cell in range(count):
            together[cell] += weight * density[cell]
        joint += weight
        pulls += least / (least + weight) + (0.0 if prior.sticks else prior.dirichlet[k])
    for cell in range(count):
        scale[cell] = root[cell] / (together[cell] + still[cell])
        together[cell] *= scale[cell] / joint

    place = 0
    for number in range(chosen):
        k = memory.moving[number]
        weight, normal, density = weights[k], normals[k], memory.densities[number]
        invert(axes, normal, inverse)
        for axis in range(size):
            standardise(cells, normal, inverse, axis, z[axis])
        for cell in range(count):
            own = weight * density[cell] * scale[cell]
            share[cell] = own if own > _FAINT else 0.0
        for axis in range(size):
            for target in range(axis, size + 1):
                one, other, score = z[axis], z[target], scores[place]
                rate, unit, total = speed(axes, axis, target), 1.0 * (axis == target), 0.0
                for cell in range(cells.observed):
                    value = rate * share[cell] * (one[cell] * other[cell] - unit)
                    score[cell], total = value, total + value * root[cell]
                for cell in range(cells.observed, count):
                    edge = weight * scale[cell] * math.exp(-0.5 * one[cell] * one[cell]) * _PEAK
                    value = rate * edge * other[cell] if edge > _FAINT else 0.0
                    score[cell], total = value, total + value * root[cell]
                slope, curvature = _prior_pull(axes, prior, k, normal, inverse, axis, target)
                memory.gradient[place] = heat * total + rate * slope
                memory.stiffness[place] = rate * rate * curvature
                place += 1
        score, total = scores[place], 0.0
        for cell in range(count):
            value = share[cell] - weight * together[cell]
            score[cell], total = value, total + value * root[cell]
        pull = least / (least + weight) + (0.0 if prior.sticks else prior.dirichlet[k])
        memory.gradient[place] = heat * total + pull - pulls * weight / joint
        memory.stiffness[place] = 0.0
        place += 1
