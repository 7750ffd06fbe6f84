"""Weighted cross-products of sparse matrices, and their roots."""

from typing import Any

import numpy as np
from scipy import linalg, sparse

from bnpecon.core.arrays import Bools, Floats, Ints
from bnpecon.core.fastmath import add_four
from bnpecon.core.jit import inlined, vectorised
from bnpecon.core.threads import parallel_map

Matrix = Any
"""A dense array or a SciPy sparse array."""

_DENSE_WIDTH = 1024
_COMPILED_PRODUCTS = 5e6
_CALL_PRODUCTS = 1e8
_PARTS = 4
# A combination of unit columns whose mean square is below this is rounding error.
_COLLINEAR = 1e-13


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


@vectorised
def _add_products(
    starts: Any, columns: Any, entries: Floats, weight: Floats, group: Ints, half: Floats
) -> None:
    """Add half of each row's outer product. Four neighbouring columns, as of a cubic spline, go
    as one block: the loop's cost lies in fetching positions, not in arithmetic."""
    one, two, three, four = np.uint64(1), np.uint64(2), np.uint64(3), np.uint64(4)
    width = np.uint64(half.shape[1])
    for row in range(len(weight)):
        a, stop, own = np.uint64(starts[row]), np.uint64(starts[row + 1]), np.uint64(group[row])
        while a < stop:
            i, b, scale = np.uint64(columns[a]), a, 0.5 * weight[row]
            if not is_block(columns, a, stop):
                while b < stop:
                    half[own, i, np.uint64(columns[b])] += scale * entries[a] * entries[b]
                    b, scale = b + one, weight[row]
                a += one
                continue
            block = entries[a], entries[a + one], entries[a + two], entries[a + three]
            corner = own * width * width + i
            while b < stop:
                at = corner + np.uint64(columns[b]) * width
                add_four(half, at, block, scale * entries[b])
                if is_block(columns, b, stop):
                    add_four(half, at + width, block, scale * entries[b + one])
                    add_four(half, at + two * width, block, scale * entries[b + two])
                    add_four(half, at + three * width, block, scale * entries[b + three])
                    b += three
                b, scale = b + one, weight[row]
            a += four


@inlined
def is_block(columns: Any, at: Any, stop: Any) -> bool:
    """Whether four entries of a row, from ``at`` on, lie in neighbouring columns."""
    if at + np.uint64(3) >= stop:
        return False
    first = columns[at]
    return bool(
        (columns[at + np.uint64(3)] == first + 3)
        & (columns[at + np.uint64(2)] == first + 2)
        & (columns[at + np.uint64(1)] == first + 1)
    )


def group_grams(matrix: Matrix, weight: Floats, group: Ints, groups: int) -> Floats:
    """A dense stack with matrixᵀ diag(weight) matrix over each group's rows of a CSR matrix."""
    rows, width = matrix.shape
    starts, columns = (np.asarray(each, np.int32) for each in (matrix.indptr, matrix.indices))
    weight = np.require(weight, np.float64, ["C", "W"])
    products = matrix.nnz**2 / max(rows, 1)
    parts = int(np.clip(products // (_COMPILED_PRODUCTS + 20 * groups * width**2), 1, _PARTS))

    def part(number: int) -> Floats:
        half = np.zeros((groups, width, width))
        last, step = rows * (number + 1) // parts, 1 + int(_CALL_PRODUCTS * rows / (products + 1))
        for start in range(rows * number // parts, last, step):
            block = slice(start, min(start + step, last))
            _add_products(starts[start:], columns, matrix.data, weight[block], group[block], half)
        return half

    half = np.sum(parallel_map(part, range(parts)), axis=0)
    return half + half.transpose(0, 2, 1)


def dense_gram(matrix: Matrix, weight: Floats) -> Floats:
    """matrixᵀ diag(weight) matrix as a dense array, for a CSR matrix."""
    return group_grams(matrix, weight, np.zeros(len(weight), np.int64), 1)[0]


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
    return dense_gram(matrix, weight)


def whiten(matrix: Floats) -> tuple[Floats, Bools]:
    """A root R with ``R.T @ matrix @ R`` the identity, and the columns that it uses.

    A column is left out when those before it explain it, so the order of terms decides.
    """
    kept = np.diag(matrix) > 0
    scale = np.where(kept, np.diag(matrix), np.inf) ** -0.5
    unit = matrix * scale * scale[:, None]
    factor, failure = linalg.lapack.dpotrf(unit)
    if not failure and len(unit):
        root = linalg.lapack.dtrtri(factor)[0]
        if (root**2).sum(axis=0).max(initial=0.0) < 1 / _COLLINEAR:
            return root * scale[:, None], kept
    directions, rank = np.zeros_like(unit), 0
    for j in np.flatnonzero(kept):
        earlier = directions[:rank, :j]
        overlap = earlier @ unit[j, :j]
        slopes, remainder = overlap @ earlier, 1 - overlap @ overlap
        kept[j] = remainder > _COLLINEAR * (1 + slopes @ slopes)
        if kept[j]:
            directions[rank, : j + 1] = np.append(-slopes, 1.0) / np.sqrt(remainder)
            rank += 1
    return directions[:rank].T * scale[:, None], kept


def uncorrelated_variances(covariance: Matrix) -> Floats | None:
    """The diagonal of a sparse covariance matrix that has nothing else."""
    variances = np.maximum(covariance.diagonal(), 0)
    alone = sparse.issparse(covariance) and covariance.count_nonzero() == np.count_nonzero(
        variances
    )
    return variances if alone else None


def covariance_root(covariance: Matrix) -> Matrix:
    """A matrix R with R Rᵀ = covariance, which may be singular. A sparse one stays sparse."""
    deviations, width = np.sqrt(np.maximum(covariance.diagonal(), 0)), covariance.shape[0]
    if uncorrelated_variances(covariance) is not None:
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
