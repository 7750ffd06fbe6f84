"""The mixture's likelihood on cells, from a table of each component's density at each cell."""

import math

from bnpecon.core.arrays import Floats, Ints
from bnpecon.core.fastmath import exp, log
from bnpecon.core.jit import internal
from bnpecon.models.samplers.mixture.linear import invert
from bnpecon.models.samplers.mixture.state import WeightedCells

_HALF_LOG_TWO_PI = 0.9189385332046727
# Products of a weight and a density stay clear of subnormal numbers, which are slow.
_LOG_FLOOR = -345.0
NEGLIGIBLE = 1e-150
# Below this a cell's total is mostly floor, and is worked out again in logs.
UNRELIABLE = 1e-130


@internal
def _log_tail(z: float) -> float:
    """log P(Z > z), by the asymptotic series where erfc would underflow."""
    if z < 30.0:
        return math.log(0.5 * math.erfc(z * math.sqrt(0.5)))
    small = 1.0 / (z * z)
    return -0.5 * z * z - _HALF_LOG_TWO_PI + math.log((1.0 - small * (1.0 - 3.0 * small)) / z)


@internal
def log_density(cells: WeightedCells, cell: int, normal: Floats, inverse: Floats) -> float:
    """One component's log density at a cell, or its log probability beyond a limit."""
    size = len(cells.axes)
    if cell >= cells.observed:
        return _log_tail((cells.points[0, cell] - normal[1, 0]) / normal[0, 0])
    total = -invert(cells.axes, normal, inverse)
    for column in range(size):
        z = 0.0
        for row in range(column + 1):
            z += (cells.points[row, cell] - normal[size, row]) * inverse[row, column]
        total -= 0.5 * z * z + _HALF_LOG_TWO_PI
    return total


@internal
def standardise(
    cells: WeightedCells, normal: Floats, inverse: Floats, axis: int, out: Floats
) -> None:
    """Each cell's standard score along one axis of a component, given its factor's inverse."""
    for cell in range(len(out)):
        out[cell] = 0.0
    for row in range(axis + 1):
        centre, entry = normal[len(cells.axes), row], inverse[row, axis]
        for cell in range(len(out)):
            out[cell] += (cells.points[row, cell] - centre) * entry


@internal
def tabulate(
    cells: WeightedCells, normal: Floats, inverse: Floats, spare: Floats, out: Floats
) -> None:
    """One component's density at every cell."""
    size, points = len(cells.axes), cells.points
    constant = -invert(cells.axes, normal, inverse) - size * _HALF_LOG_TWO_PI
    first, reciprocal = normal[size, 0], inverse[0, 0]
    for cell in range(cells.observed):
        z = (points[0, cell] - first) * reciprocal
        out[cell] = constant - 0.5 * z * z
    for column in range(1, size):
        standardise(cells, normal, inverse, column, spare)
        for cell in range(cells.observed):
            out[cell] -= 0.5 * spare[cell] * spare[cell]
    for cell in range(cells.observed, len(out)):
        out[cell] = _log_tail((points[0, cell] - first) * reciprocal)
    for cell in range(len(out)):
        out[cell] = exp(max(out[cell], _LOG_FLOOR))


@internal
def mix(weight: Floats, table: Floats, rows: Ints, total: Floats) -> None:
    """The mixture's density at every cell; component k is in row ``rows[k]`` of the table."""
    for cell in range(len(total)):
        total[cell] = NEGLIGIBLE
    for k in range(len(weight)):
        share, density = weight[k], table[rows[k]]
        if share > NEGLIGIBLE:
            for cell in range(len(total)):
                total[cell] += share * density[cell]


@internal
def log_likelihood(
    cells: WeightedCells, total: Floats, weight: Floats, normals: Floats, inverse: Floats
) -> float:
    """The sum of each power times the log of ``total``, exact also where densities underflow."""
    power, result, doubtful = cells.power, 0.0, 0
    for cell in range(len(total)):
        result += power[cell] * log(total[cell])
        doubtful += total[cell] < UNRELIABLE
    for cell in range(len(total) if doubtful else 0):
        if total[cell] < UNRELIABLE:
            top, below = -math.inf, 0.0
            for k in range(len(weight)):
                term = math.log(weight[k]) + log_density(cells, cell, normals[k], inverse)
                if term > top:
                    top, below = term, below * math.exp(top - term) + 1.0
                elif term > -math.inf:
                    below += math.exp(term - top)
            result += power[cell] * (top + math.log(below / total[cell]))
    return result
