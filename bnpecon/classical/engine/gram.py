"""Products of a tall sparse matrix with itself, which SciPy's general product makes slowly."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from bnpecon.core.arrays import Floats
from bnpecon.core.jit import compiled, vectorised
from bnpecon.core.threads import parallel_map

Indices = NDArray[np.uint32]

_BLOCK_PRODUCTS = 2**24


def gram(features: sparse.csr_array, weight: Floats) -> Floats:
    """The dense matrix ``features.T @ diag(weight) @ features``."""
    size = features.shape[1]
    layout, weight = _layout(features), np.require(weight, np.float64, "CW")

    def part(rows: tuple[int, int]) -> Floats:
        half = np.zeros((size, size))
        _add_products(*layout, *rows, weight, half)
        return half

    half, spans = np.zeros((size, size)), _spans(features)
    # A few blocks at a time, so that the parts of a large matrix do not pile up.
    for start in range(0, len(spans), 8):
        half += sum(parallel_map(part, spans[start : start + 8]))
    return half + half.T


def quadratic_forms(features: sparse.csr_array, matrix: Floats) -> Floats:
    """The diagonal of ``features @ matrix @ features.T``, for a symmetric matrix."""
    forms = np.empty(features.shape[0])
    layout, matrix = _layout(features), np.require(matrix, np.float64, "CW")
    parallel_map(lambda rows: _fill_forms(*layout, *rows, matrix, forms), _spans(features))
    return forms


def _layout(features: sparse.csr_array) -> tuple[Indices, Indices, Floats]:
    # Unsigned indices spare the compiled loops their tests for negative positions.
    starts = np.require(features.indptr, np.int32, "CW").view(np.uint32)
    columns = np.require(features.indices, np.int32, "CW").view(np.uint32)
    return starts, columns, np.require(features.data, np.float64, "CW")


def _spans(features: sparse.csr_array) -> list[tuple[int, int]]:
    rows, size = features.shape
    width = 1 + features.nnz // max(rows, 1)
    step = max(1, max(_BLOCK_PRODUCTS, 8 * size**2) // width**2)
    return [(start, min(start + step, rows)) for start in range(0, rows, step)]


@compiled
def _add_products(
    starts: Indices,
    columns: Indices,
    values: Floats,
    first: int,
    last: int,
    weight: Floats,
    half: Floats,
) -> None:
    for row in range(first, last):
        for a in range(starts[row], starts[row + 1]):
            scaled, target = weight[row] * values[a], half[columns[a]]
            for b in range(starts[row], a):
                target[columns[b]] += scaled * values[b]
            target[columns[a]] += 0.5 * scaled * values[a]


@vectorised
def _fill_forms(
    starts: Indices,
    columns: Indices,
    values: Floats,
    first: int,
    last: int,
    matrix: Floats,
    forms: Floats,
) -> None:
    for row in range(first, last):
        total = 0.0
        for a in range(starts[row], starts[row + 1]):
            source = matrix[columns[a]]
            inner = 0.5 * source[columns[a]] * values[a]
            for b in range(starts[row], a):
                inner += source[columns[b]] * values[b]
            total += inner * values[a]
        forms[row] = 2.0 * total
