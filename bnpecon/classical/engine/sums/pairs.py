"""Kernel sums pair by pair, in tiles that stay in the cache and loops that vectorise.

Gaps are taken from each target, so nothing cancels, whatever the bandwidth or the offset.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from bnpecon.classical.engine.kernels import (
    GAUSSIAN,
    GAUSSIAN_REACH,
    multiply_by_shape,
    multiply_by_slope,
)
from bnpecon.classical.engine.sums.cloud import Cloud
from bnpecon.classical.engine.sums.product import (
    APART,
    CONTINUOUS,
    ORDERED,
    Moments,
    Power,
    ProductKernel,
    moments_of,
)
from bnpecon.core.arrays import Floats, Ints
from bnpecon.core.fastmath import exp
from bnpecon.core.jit import vectorised
from bnpecon.core.threads import parallel_map

_TILE = 256
# Rows a power of two apart would compete for the same lines of the cache.
_ROW = _TILE + 8
# Nanoseconds of work: a task is worth a thread's wake-up, and short enough for Ctrl-C.
_LEAST_TASK, _MOST_TASK = 4e5, 1e8
_LEAST_WINDOWED = 6e4
# From this many sources, sorting them costs enough to count, at so many nanoseconds each.
_LONG_SORT, _SORTING = 2**14, 100


class Pairs:
    """A kernel sum taken pair by pair, within windows along the variable that makes them narrowest.

    `effort` is the nanoseconds that it should take.
    """

    def __init__(
        self, kernel: ProductKernel, sources: Cloud, targets: Cloud, moments: Moments
    ) -> None:
        self.kernel, self.sources, self.targets, self.moments = kernel, sources, targets, moments
        passes = len(kernel.kinds) + len(moments.parents)
        passes += 5 if len(moments.plane) else len(moments.pairs)
        everything = len(targets) * len(sources) * (1.5 + 0.2 * passes)
        self.axis, self.effort = -1, everything
        for axis, radius in enumerate(kernel.radii if everything > _LEAST_WINDOWED else ()):
            if radius < math.inf:
                width = 2.2 * radius
                share = width / (sources.spreads[axis] + width) if width else 0.0
                effort = everything * max(share, 1 / sources.varieties[axis])
                effort += 0 if len(sources) < _LONG_SORT else _SORTING * len(sources)
                if effort < self.effort:
                    self.axis, self.effort = axis, effort
        self.effort += 10 * passes * len(targets)

    def tasks(self, columns: Floats, sums: Floats) -> list[Callable[[], None]]:
        """Return jobs that add the sums to `sums`, each for targets of its own."""
        points, centres, axis = self.sources.coordinates, self.targets.coordinates, self.axis
        count = centres.shape[1]
        if axis < 0:
            first, last = np.zeros(count, np.int64), np.full(count, points.shape[1])
        else:
            order, points = self.sources.sorted_along(axis)
            # The margin leaves it to the kernel, and not to rounding here, who is inside.
            columns, radius = columns.take(order, axis=1), self.kernel.radii[axis] * (1 + 1e-9)
            first = points[axis].searchsorted(centres[axis] - radius, "left")
            last = points[axis].searchsorted(centres[axis] + radius, "right")
        shared = (*self.kernel.packed, points, columns, centres, first, last, *self.moments[1:])
        tasks = max(min(self.effort / _LEAST_TASK, 4), self.effort / _MOST_TASK, 1)
        step = math.ceil(count / int(tasks))
        return [
            partial(_add_sums, *shared, start, min(start + step, count), sums)
            for start in range(0, count, step)
        ]


def polynomial_weights(
    kernel: ProductKernel, sources: Cloud, targets: Cloud, powers: Sequence[Power], factors: Floats
) -> Floats:
    """Return (targets x sources) kernel weights, each times its target's polynomial in the gaps.

    `factors` holds the polynomials' coefficients, as (targets x powers).
    """
    plan = moments_of(tuple((power, 0) for power in powers))
    weights = np.zeros((len(targets), len(sources)))
    shared = (*kernel.packed, sources.coordinates, targets.coordinates, *plan[1:4])
    factors, step = np.require(factors, np.float64, ("C", "W")), max(1, 2**21 // len(sources))
    parallel_map(
        lambda start: _add_weights(
            *shared, factors, start, min(start + step, len(targets)), weights
        ),
        range(0, len(targets), step),
    )
    return weights


@vectorised
def _fill_table(
    code: int,
    kinds: Ints,
    parameters: Floats,
    sloped: int,
    sources: Floats,
    start: int,
    size: int,
    targets: Floats,
    target: int,
    parents: Ints,
    variables: Ints,
    gaps: Floats,
    table: Floats,
) -> None:
    """Put in each row of `table` the kernel times a monomial, for a tile of sources."""
    # Exponential factors add up in the spare last row of the gaps, to share one exp.
    weights, exponents, exponential = table[0], gaps[len(kinds)], False
    for j in range(size):
        weights[j], exponents[j] = 1.0, 0.0
    for axis in range(len(kinds)):
        values, gap = sources[axis, start:], gaps[axis]
        kind, parameter, centre = kinds[axis], parameters[axis], targets[axis, target]
        if kind == CONTINUOUS and code == GAUSSIAN and axis != sloped:
            exponential = True
            for j in range(size):
                gap[j] = difference = values[j] - centre
                square = (difference * parameter) ** 2
                exponents[j] -= 0.5 * GAUSSIAN_REACH**2 * square if square <= 1.0 else 1000.0
        elif kind == CONTINUOUS:
            for j in range(size):
                gap[j] = values[j] - centre
            if axis == sloped:
                multiply_by_slope(code, gap, parameter, weights, size)
                for j in range(size):
                    weights[j] *= -parameter
            else:
                multiply_by_shape(code, gap, parameter, weights, size)
        elif kind == ORDERED:
            exponential, rate = True, math.log(parameter)
            for j in range(size):
                gap[j] = difference = values[j] - centre
                exponents[j] += rate * abs(difference)
        else:
            same, other = (0.0, 1.0) if kind == APART else (1.0, parameter)
            for j in range(size):
                differs = values[j] != centre
                gap[j] = 1.0 if differs else 0.0
                weights[j] *= other if differs else same
    if exponential:
        for j in range(size):
            weights[j] *= exp(exponents[j])
    for k in range(1, len(parents)):
        parent, axis = parents[k], variables[k]
        for j in range(size):
            table[k, j] = table[parent, j] * gaps[axis, j]


@vectorised
def _plane_sums(
    weights: Floats, across: Floats, along: Floats, columns: Floats, start: int, size: int
) -> tuple[float, ...]:
    masses, outcomes = columns[0, start:], columns[1, start:]
    s = sa = sb = saa = sab = sbb = t = ta = tb = 0.0
    for j in range(size):
        a, b, mass, outcome = across[j], along[j], weights[j] * masses[j], weights[j] * outcomes[j]
        s, sa, sb = s + mass, sa + mass * a, sb + mass * b
        saa, sab, sbb = saa + mass * a * a, sab + mass * a * b, sbb + mass * b * b
        t, ta, tb = t + outcome, ta + outcome * a, tb + outcome * b
    return s, sa, sb, saa, sab, sbb, t, ta, tb


@vectorised
def _add_sums(
    code: int,
    kinds: Ints,
    parameters: Floats,
    sloped: int,
    sources: Floats,
    columns: Floats,
    targets: Floats,
    first: Ints,
    last: Ints,
    parents: Ints,
    variables: Ints,
    monomials: Ints,
    which: Ints,
    plane: Ints,
    begin: int,
    end: int,
    sums: Floats,
) -> None:
    gaps, table = np.empty((len(kinds) + 1, _ROW)), np.empty((len(parents), _ROW))
    for target in range(begin, end):
        for start in range(first[target], last[target], _TILE):
            size = min(_TILE, last[target] - start)
            _fill_table(
                code, kinds, parameters, sloped, sources, start, size,
                targets, target, parents, variables, gaps, table,
            )  # fmt: skip
            if len(plane):
                totals = _plane_sums(table[0], gaps[plane[0]], gaps[plane[1]], columns, start, size)
                for k in range(len(monomials)):
                    sums[target, k] += totals[monomials[k]]
                continue
            for k in range(len(monomials)):
                row, column, total = table[monomials[k]], columns[which[k], start:], 0.0
                for j in range(size):
                    total += row[j] * column[j]
                sums[target, k] += total


@vectorised
def _add_weights(
    code: int,
    kinds: Ints,
    parameters: Floats,
    sloped: int,
    sources: Floats,
    targets: Floats,
    parents: Ints,
    variables: Ints,
    monomials: Ints,
    factors: Floats,
    begin: int,
    end: int,
    weights: Floats,
) -> None:
    gaps, table = np.empty((len(kinds) + 1, _ROW)), np.empty((len(parents), _ROW))
    for target in range(begin, end):
        for start in range(0, sources.shape[1], _TILE):
            size = min(_TILE, sources.shape[1] - start)
            _fill_table(
                code, kinds, parameters, sloped, sources, start, size,
                targets, target, parents, variables, gaps, table,
            )  # fmt: skip
            for k in range(len(monomials)):
                row, into, factor = table[monomials[k]], weights[target, start:], factors[target, k]
                for j in range(size):
                    into[j] += factor * row[j]
