"""Quadratic forms in the rows of a sparse matrix, of which leverages are made."""

from typing import Any

import numpy as np
from scipy import sparse

from bnpecon.core.arrays import Floats, blocks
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
    for row in range(len(forms)):
        total = 0.0
        for a in range(starts[row], starts[row + 1]):
            column = columns[a]
            inner = 0.5 * matrix[column, column] * entries[a]
            for b in range(starts[row], a):
                inner += matrix[column, columns[b]] * entries[b]
            total += inner * entries[a]
        forms[row] = 2.0 * total
