"""Linear algebra on small matrices, in loops that allocate nothing."""

import math

import numpy as np

from bnpecon.core.arrays import Floats
from bnpecon.core.jit import internal
from bnpecon.models.samplers.mixture.state import Axes


@internal
def invert(axes: Axes, factor: Floats, inverse: Floats) -> float:
    """Invert the upper triangle of ``factor``, and return the log of its determinant."""
    size, determinant = len(axes), 1.0
    for column in range(size):
        determinant *= factor[column, column]
        inverse[column, column] = 1.0 / factor[column, column]
        for row in range(column):
            total = 0.0
            for k in range(row, column):
                total += inverse[row, k] * factor[k, column]
            inverse[row, column] = -total * inverse[column, column]
    return math.log(determinant)


@internal
def cholesky(axes: Axes, matrix: Floats) -> bool:
    """Replace the upper triangle of ``matrix`` by its Cholesky factor, if it has one."""
    size = len(axes)
    for row in range(size):
        for column in range(row, size):
            total = matrix[row, column]
            for k in range(row):
                total -= matrix[k, row] * matrix[k, column]
            if column > row:
                matrix[row, column] = total / matrix[row, row]
            elif total > 0.0:
                matrix[row, row] = math.sqrt(total)
            else:
                return False
    return True


@internal
def cross_products(scores: np.ndarray, count: int, factor: float, out: Floats) -> None:
    """The upper triangle of ``factor`` S S', in blocks of nine sums that stay in registers."""
    for i in range(0, count, 3):
        for j in range(i, count, 3):
            ax = ay = az = bx = by = bz = cx = cy = cz = np.float32(0.0)
            for cell in range(scores.shape[1]):
                a, b, c = scores[i, cell], scores[i + 1, cell], scores[i + 2, cell]
                x, y, z = scores[j, cell], scores[j + 1, cell], scores[j + 2, cell]
                ax, ay, az = ax + a * x, ay + a * y, az + a * z
                bx, by, bz = bx + b * x, by + b * y, bz + b * z
                cx, cy, cz = cx + c * x, cy + c * y, cz + c * z
            sums = ax, ay, az, bx, by, bz, cx, cy, cz
            for place in range(9):
                out[i + place // 3, j + place % 3] = factor * sums[place]


@internal
def solve(size: int, matrix: Floats, vector: Floats) -> bool:
    """Replace ``vector`` by the solution of a positive definite system, if this is one.

    Elimination reads and overwrites the upper triangle, a row at a time, which suits systems of
    dozens of unknowns better than `cholesky` does.
    """
    for pivot in range(size):
        if not matrix[pivot, pivot] > 0.0:
            return False
        matrix[pivot, pivot] = reciprocal = 1.0 / matrix[pivot, pivot]
        for row in range(pivot + 1, size):
            source, target = matrix[pivot, row:size], matrix[row, row:size]
            factor = source[0] * reciprocal
            vector[row] -= factor * vector[pivot]
            for column in range(len(target)):
                target[column] -= factor * source[column]
    for row in range(size - 1, -1, -1):
        total = vector[row]
        for column in range(row + 1, size):
            total -= matrix[row, column] * vector[column]
        vector[row] = total * matrix[row, row]
    return True


@internal
def covariance(factor: Floats, row: int, column: int) -> float:
    """One entry of U'U, for row <= column."""
    total = 0.0
    for k in range(row + 1):
        total += factor[k, row] * factor[k, column]
    return total


@internal
def inverse_wishart(axes: Axes, factor: Floats, shape: float, rng: np.random.Generator) -> None:
    """Turn the Cholesky factor of a scale matrix into that of an inverse-Wishart draw.

    The draw has 2 ``shape`` + D - 1 degrees of freedom. With Bartlett's decomposition of the
    standard Wishart as A A', A upper triangular, the new factor solves A U = ``factor``.
    """
    size = len(axes)
    for row in range(size - 1, -1, -1):
        for k in range(row + 1, size):
            entry = rng.standard_normal()
            for column in range(k, size):
                factor[row, column] -= entry * factor[k, column]
        root = math.sqrt(2.0 * rng.standard_gamma(shape + 0.5 * row))
        for column in range(row, size):
            factor[row, column] /= root
