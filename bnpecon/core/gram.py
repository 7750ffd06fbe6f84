"""Weighted cross-products of sparse matrices, and their roots."""

from typing import Any

import numpy as np
from scipy import sparse

from bnpecon.core.arrays import Floats
from bnpecon.core.jit import compiled
from bnpecon.core.threads import parallel_map

Matrix = Any
"""A dense array or a SciPy sparse array."""

_DENSE_WIDTH = 1024
_COMPILED_PRODUCTS = 5e6
_PARTS = 4


def dense(matrix: Matrix) -> Floats:
    """The matrix as a NumPy array."""
    return np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix)


def scale_rows(matrix: Matrix, factors: Floats) -> Matrix:
    """diag(factors) @ matrix."""
    if not sparse.issparse(matrix):
        return matrix * factors[:, None]
    rows = matrix.tocsr()
    entries = rows.data * np.repeat(factors, np.diff(rows.indptr))
    return sparse.csr_array((entries, rows.indices, rows.indptr), rows.shape)


@compiled
def _add_products(starts: Any, columns: Any, entries: Floats, weight: Floats, half: Floats) -> None:
    for row in range(len(weight)):
        stop = np.uint64(starts[row + 1])
        for first in range(np.uint64(starts[row]), stop):
            target = half[np.uint64(columns[first])]
            scaled = weight[row] * entries[np.uint64(first)]
            target[np.uint64(columns[first])] += 0.5 * scaled * entries[np.uint64(first)]
            for second in range(np.uint64(first + 1), stop):
                target[np.uint64(columns[np.uint64(second)])] += scaled * entries[np.uint64(second)]


def weighted_gram(matrix: Matrix, weight: Floats) -> Matrix:
    """matrixᵀ diag(weight) matrix; it may be dense when it has few columns."""
    if not sparse.issparse(matrix):
        return matrix.T @ scale_rows(matrix, weight)
    matrix = matrix.tocsr()
    rows, width = matrix.shape
    if matrix.nnz == rows and np.all(np.diff(matrix.indptr) == 1):
        diagonal = np.bincount(matrix.indices, weight * matrix.data**2, width)
        return sparse.diags_array(diagonal, format="csr")
    if width > _DENSE_WIDTH or matrix.nnz**2 < _COMPILED_PRODUCTS * rows:
        return (matrix.T @ scale_rows(matrix, weight)).tocsr()

    def part(number: int) -> Floats:
        start, stop = rows * number // _PARTS, rows * (number + 1) // _PARTS
        half, starts = np.zeros((width, width)), matrix.indptr[start : stop + 1]
        _add_products(starts, matrix.indices, matrix.data, weight[start:stop], half)
        return half

    half = np.sum(parallel_map(part, range(_PARTS)), axis=0)
    return half + half.T


def covariance_root(covariance: Matrix) -> Matrix:
    """A matrix R with R Rᵀ = covariance, which may be singular. A sparse one stays sparse."""
    variances = np.maximum(covariance.diagonal(), 0)
    deviations, width = np.sqrt(variances), len(variances)
    if sparse.issparse(covariance) and covariance.count_nonzero() == np.count_nonzero(variances):
        return sparse.diags_array(deviations, format="csr")
    inverse = sparse.diags_array(1 / np.where(deviations > 0, deviations, np.inf))
    # Cholesky's root, unlike an eigenvector's sign, moves smoothly with the data.
    correlation = inverse @ covariance @ inverse + 1e-9 * sparse.eye_array(width)
    if not sparse.issparse(correlation) or width <= _DENSE_WIDTH // 4:
        return scale_rows(np.linalg.cholesky(dense(correlation)), deviations)
    from scipy.sparse.linalg import splu

    factor = splu(
        sparse.csc_array(correlation),
        permc_spec="MMD_AT_PLUS_A",
        diag_pivot_thresh=0,
        options={"SymmetricMode": True},
    )
    root = sparse.csr_array(factor.L @ sparse.diags_array(np.sqrt(np.abs(factor.U.diagonal()))))
    return scale_rows(root[factor.perm_r], deviations)
