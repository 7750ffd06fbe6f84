import numpy as np
import pytest
from scipy import sparse

from bnpecon.core.gram import group_grams, whiten


@pytest.mark.parametrize("density", [0.1, 0.7, 1.0])
def test_group_grams_equal_dense_products(density):
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(200, 13)) * (rng.random((200, 13)) < density)
    weight, group = rng.random(200), rng.integers(3, size=200)
    expected = [matrix.T * (weight * (group == k)) @ matrix for k in range(3)]
    found = group_grams(sparse.csr_array(matrix), weight, group, 3)
    np.testing.assert_allclose(found, expected, atol=1e-12)


def test_whitening_leaves_out_the_later_of_collinear_columns():
    a, b, c = np.random.default_rng(0).normal(size=(3, 50))
    columns = np.column_stack([a, 1e8 * b, a - 3 * b, 0 * a, 1e-8 * c, c + 1e-4 * a**2])
    root, kept = whiten(columns.T @ columns)
    assert kept.tolist() == [True, True, False, False, True, True]
    np.testing.assert_allclose((columns @ root).T @ (columns @ root), np.eye(4), atol=1e-6)
