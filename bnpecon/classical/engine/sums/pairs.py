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


def _narrowest(kernel: ProductKernel, sources: Cloud) -> tuple[float, int]:
    """Return the share of sources in a window along the best variable, and that variable."""
    shares = [
        2.2 * radius / (spread + 2.2 * radius) if 0 < radius < math.inf else 1.0
        for radius, spread in zip(kernel.radii, sources.spreads, strict=True)
    ]
    for axis, radius in enumerate(kernel.radii):
        if radius == 0:
            shares[axis] = 1 / sources.varieties[axis]
    return min(zip(shares, range(len(shares)), strict=True))


def pair_effort(kernel: ProductKernel, sources: Cloud, targets: int, moments: Moments) -> float:
    """Return the nanoseconds that the sums should take."""
    passes = len(kernel.kinds) + len(moments.parents) + len(moments.pairs)
    window = _narrowest(kernel, sources)[0] * len(sources)
    return targets * (window * (0.8 + 0.12 * passes) + 8 * passes)


def pair_tasks(
    kernel: ProductKernel,
    sources: Cloud,
    columns: Floats,
    targets: Cloud,
    moments: Moments,
    sums: Floats,
) -> list[Callable[[], None]]:
    """Return jobs that add the sums to `sums`, each for targets of its own."""
    axis = _narrowest(kernel, sources)[1]
    order, points = sources.sorted_along(axis)
    # The margin leaves it to the kernel, and not to rounding here, who is inside.
    radius, centres = kernel.radii[axis] * (1 + 1e-9), targets.coordinates[axis]
    first = np.searchsorted(points[axis], centres - radius, "left")
    last = np.searchsorted(points[axis], centres + radius, "right")
    shared = (*kernel.packed, points, columns.take(order, axis=1), targets.coordinates, first, last)
    work = pair_effort(kernel, sources, len(targets), moments)
    tasks = max(min(work / _LEAST_TASK, 4), work / _MOST_TASK, 1)
    step = math.ceil(len(targets) / int(tasks))
    return [
        partial(_add_sums, *shared, *moments[1:], start, min(start + step, len(targets)), sums)
        for start in range(0, len(targets), step)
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
    factors, step = np.require(factors, np.float64, "CW"), max(1, 2**21 // len(sources))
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
