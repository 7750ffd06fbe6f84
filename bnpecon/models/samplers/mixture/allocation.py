"""The Gibbs sweep's allocation of rows to components (the paper's equation 4)."""

import math

import numpy as np

from bnpecon.core.arrays import Floats, Ints
from bnpecon.core.jit import internal
from bnpecon.models.samplers.mixture.likelihood import UNRELIABLE, log_density
from bnpecon.models.samplers.mixture.state import Mixture, WeightedCells

# Up to this many rows, one categorical draw each is quicker than a binomial per component.
_FEW = 12


def whole_counts(power: Floats) -> Ints:
    """Integers whose running total stays within a half of that of ``power``."""
    return np.diff(np.floor(np.cumsum(power) + 0.5), prepend=0).astype(np.int64)


@internal
def _beyond(limit: float, rng: np.random.Generator) -> float:
    """A standard normal draw above ``limit``; in the tail by Robert's (1995) rejection method."""
    rate = 0.5 * (limit + math.sqrt(limit * limit + 4.0))
    while True:
        if limit < 0.0:
            z = rng.standard_normal()
            if z > limit:
                return z
        else:
            z = limit - math.log(1.0 - rng.random()) / rate
            if math.log(rng.random()) < -0.5 * (z - rate) * (z - rate):
                return z


@internal
def _add(
    cells: WeightedCells,
    cell: int,
    count: int,
    normal: Floats,
    moments: Floats,
    rng: np.random.Generator,
) -> None:
    """Add rows to a component's moments, which are taken about its mean so as not to cancel."""
    size = len(cells.axes)
    moments[size, size] += count
    if cell >= cells.observed:
        for _ in range(count):
            gap = normal[0, 0] * _beyond((cells.points[0, cell] - normal[1, 0]) / normal[0, 0], rng)
            moments[0, 1] += gap
            moments[0, 0] += gap * gap
        return
    for row in range(size):
        gap = count * (cells.points[row, cell] - normal[size, row])
        moments[row, size] += gap
        for column in range(row, size):
            moments[row, column] += gap * (cells.points[column, cell] - normal[size, column])


@internal
def _odds(
    cells: WeightedCells, cell: int, state: Mixture, table: Floats, inverse: Floats, odds: Floats
) -> float:
    """Fill in the running total of each component's weight times density, and return its end."""
    total = 0.0
    for k in range(len(odds)):
        total += state.weight[k] * table[k, cell]
        odds[k] = total
    if total < UNRELIABLE:
        top, total = -math.inf, 0.0
        for k in range(len(odds)):
            odds[k] = math.log(state.weight[k]) + log_density(
                cells, cell, state.normals[k], inverse
            )
            top = max(top, odds[k])
        for k in range(len(odds)):
            total += math.exp(odds[k] - top)
            odds[k] = total
    return total


@internal
def allocate(
    cells: WeightedCells,
    counts: Ints,
    state: Mixture,
    table: Floats,
    odds: Floats,
    inverse: Floats,
    moments: Floats,
    rng: np.random.Generator,
) -> int:
    """Allocate the rows, sum their moments by component, and count the occupied components."""
    size, last = len(cells.axes), len(odds) - 1
    for k in range(last + 1):
        for row in range(size + 1):
            for column in range(size + 1):
                moments[k, row, column] = 0.0
    for cell in range(len(counts)):
        total, left = _odds(cells, cell, state, table, inverse, odds), counts[cell]
        first, passed = 0, 0.0
        while left > 0:
            k, taken = first, 1
            if left > _FEW and k < last:
                taken = rng.binomial(left, min((odds[k] - passed) / (total - passed), 1.0))
                first, passed = k + 1, odds[k]
            elif k == last:
                taken = left
            else:
                target = passed + rng.random() * (total - passed)
                while k < last and odds[k] <= target:
                    k += 1
            _add(cells, cell, taken, state.normals[k], moments[k], rng)
            left -= taken
    occupied = 0
    for k in range(last + 1):
        occupied += moments[k, size, size] > 0.0
    return occupied
