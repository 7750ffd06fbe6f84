"""Quadratic forms in the rows of a sparse matrix, of which leverages are made."""

from typing import Any

import numpy as np
from scipy import sparse

from bnpecon.core.arrays import Floats, blocks
from bnpecon.core.gram import is_block
from bnpecon.core.jit import vectorised
from bnpecon.core.threads import parallel_map


def quadratic_forms(rows: sparse.csr_array, matrix: Floats) -> Floats:
    """Return the diagonal of ``rows @ matrix @ rows.T``, for a symmetric matrix."""
    forms, matrix = np.empty(rows.shape[0]), np.ascontiguousarray(matrix)
    starts, columns = (np.asarray(x, np.int32).view(np.uint32) for x in (rows.indptr, rows.indices))
    parallel_map(
        lambda block: _fill(starts[block.start :], columns, rows.data, matrix, forms[block]),
        blocks(len(forms), (rows.nnz // len(forms) + 1) ** 2),
    )
    return forms


@vectorised
def _fill(starts: Any, columns: Any, entries: Floats, matrix: Floats, forms: Floats) -> None:
    """Sum one triangle. Four neighbouring columns, as of a cubic spline, go as one block."""
    one, two, three, four = np.uint64(1), np.uint64(2), np.uint64(3), np.uint64(4)
    for row in range(len(forms)):
        total, a, stop = 0.0, np.uint64(starts[row]), np.uint64(starts[row + 1])
        while a < stop:
            i, b = np.uint64(columns[a]), a
            if not is_block(columns, a, stop):
                inner = -0.5 * matrix[i, i] * entries[a]
                while b < stop:
                    inner += matrix[i, columns[b]] * entries[b]
                    b += one
                total += inner * entries[a]
                a += one
                continue
            s0 = s1 = s2 = s3 = 0.0
            while b < stop:
                j, value = columns[b], entries[b] * (0.5 if b < a + four else 1.0)
                s0 += matrix[j, i] * value
                s1 += matrix[j, i + one] * value
                s2 += matrix[j, i + two] * value
                s3 += matrix[j, i + three] * value
                b += one
            total += s0 * entries[a] + s1 * entries[a + one]
            total += s2 * entries[a + two] + s3 * entries[a + three]
            a += four
        forms[row] = 2.0 * total
