"""A Gibbs step that moves all terms of a regression together.

Drawn one at a time, terms that can stand in for each other (two levels, correlated regressors, a
group's curve and the baseline) barely move. They compete only in their smooth directions, so this
step draws the linear coefficients jointly with a few cubic splines added to each curve.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from bnpecon.core.arrays import Floats, Ints
from bnpecon.core.errors import check_memory
from bnpecon.core.jit import vectorised
from bnpecon.models.samplers.smooth.problem import Problem, Walk, inner

_MOST_DIRECTIONS, _FEWEST_DIRECTIONS, _DIRECTIONS_IN_ALL = 30, 8, 150


class JointMove(NamedTuple):
    """What the step needs that does not change; chains share it.

    The log posterior is quadratic in the state. Along the directions, each of its three parts
    (data, starts and bends) has a ``curvature`` and the slope ``push - pull @ state``, before
    division by that part's variance. The linear terms are *rotated* to the eigenvectors of their
    Gram matrix, where they are independent for any noise variance and need no factorisation.
    """

    directions: Floats
    owner: Ints
    spans: Ints
    curvature: Floats
    push: Floats
    pull: Floats
    rotation: Floats
    eigenvalues: Floats
    overlap: Floats
    rotated_push: Floats
    rotated_pull: Floats

    @classmethod
    def of(cls, problem: Problem) -> "JointMove":
        walks, width, end = problem.walks, len(problem.moments), 2 * int(problem.starts[-1])
        each = max(min(_DIRECTIONS_IN_ALL // len(walks), _MOST_DIRECTIONS), _FEWEST_DIRECTIONS)
        elements = width * (5 * each * len(walks) + 4 * problem.linear)
        check_memory(elements, "The sampler's matrices", "Use fewer knots, curves or categories.")
        splines = [_splines(walk, each) for walk in walks]
        directions = linalg.block_diag(*splines, np.zeros((0, problem.linear)))
        owner = np.repeat(np.arange(len(walks)), [len(part) for part in splines])
        pull, push = np.zeros((3, *directions.shape)), np.zeros((3, len(owner)))
        pull[0], push[0] = directions @ problem.gram, directions @ problem.moments
        for curve, (walk, part) in enumerate(zip(walks, splines, strict=True)):
            rows, first = owner == curve, 2 * problem.starts[curve]
            start = part[:, :2] @ np.linalg.inv(walk.start_covariance)
            pull[1, rows, first : first + 2], push[1, rows] = start, start @ walk.start_mean
            bends = np.pad(np.diff(part[:, 3::2]) / walk.steps, ((0, 0), (1, 1)))
            pull[2, rows, first + 3 : first + 2 * walk.size : 2] = -np.diff(bends)

        values, rotation = np.linalg.eigh(problem.gram[end:, end:].toarray())
        arrays: tuple[Any, ...] = (
            directions, owner, 2 * problem.starts, pull @ directions.T, push, pull,
            rotation, values.clip(0), pull[0, :, end:] @ rotation,
            problem.moments[end:] @ rotation, rotation.T @ problem.gram[end:, :end],
        )  # fmt: skip
        return cls._make(map(np.ascontiguousarray, arrays))

    @property
    def nanoseconds(self) -> float:
        """Roughly what one step costs."""
        size, linear = self.overlap.shape
        return 4e4 + size**2 * (size + linear) / 8 + (size + linear) * self.pull.shape[2]

    def apply(self, state: Floats, variances: Floats, rng: np.random.Generator) -> None:
        """Move ``state`` in place, given each curve's eta and then the noise variance."""
        size, linear = self.overlap.shape
        shocks = rng.standard_normal(size + linear)
        _move(*self, state, variances, shocks, np.empty((size + 1, size)), np.empty((3, linear)))


def _splines(walk: Walk, count: int) -> Floats:
    """As rows, the states of the natural cubic splines that are one at one of ``count`` knots."""
    if walk.size <= count:
        return walk.to_state().toarray().T
    from scipy.interpolate import CubicSpline

    knots = np.r_[0, walk.gaps.cumsum()]
    chosen = np.linspace(0, walk.size - 1, count).round().astype(int)
    splines = CubicSpline(knots[chosen], np.eye(count), bc_type="natural")(knots)
    return (walk.to_state() @ splines).T


@vectorised
def _move(
    directions: Floats, owner: Ints, spans: Ints, curvature: Floats, push: Floats, pull: Floats,
    rotation: Floats, eigenvalues: Floats, overlap: Floats, rotated_push: Floats,
    rotated_pull: Floats, state: Floats, variances: Floats, shocks: Floats,
    system: Floats, work: Floats,
) -> None:  # fmt: skip
    size, linear = overlap.shape
    end, noise = spans[-1], variances[-1]
    step, mean, spread, weighted = system[size], work[0], work[1], work[2]
    for k in range(linear):  # their conditional posterior if the curves stayed as they are
        spread[k] = 1.0 / (1.0 + eigenvalues[k] / noise)
        mean[k] = spread[k] * (rotated_push[k] - inner(rotated_pull[k], state, 0, end)) / noise

    # The step's precision with the linear terms integrated out, factorised row by row.
    for i in range(size):
        eta, low, high = variances[owner[i]], spans[owner[i]], spans[owner[i] + 1]
        slope = push[0, i] - inner(pull[0, i], state, 0, end) - inner(overlap[i], mean, 0, linear)
        slope = slope / noise + push[1, i] - inner(pull[1, i], state, low, low + 2)
        slope -= inner(pull[2, i], state, low, high) / eta
        for k in range(linear):
            weighted[k] = overlap[i, k] * spread[k] / noise
        row = system[i]
        for j in range(i + 1):
            entry = (curvature[0, i, j] - inner(weighted, overlap[j], 0, linear)) / noise
            entry += curvature[1, i, j] + curvature[2, i, j] / eta - inner(row, system[j], 0, j)
            row[j] = entry / system[j, j] if j < i else math.sqrt(entry)
        step[i] = (slope - inner(row, step, 0, i)) / row[i]

    for i in range(size):
        step[i] += shocks[i]
    for i in range(size - 1, -1, -1):
        length = step[i] / system[i, i]
        for j in range(i):
            step[j] -= system[i, j] * length
        for k in range(np.uint64(spans[owner[i]]), np.uint64(spans[owner[i] + 1])):
            state[k] += directions[i, k] * length
        for k in range(linear):
            mean[k] -= spread[k] * overlap[i, k] * length / noise
    for k in range(linear):
        mean[k] += math.sqrt(spread[k]) * shocks[size + k]
    for k in range(linear):
        state[end + k] = inner(rotation[k], mean, 0, linear)
