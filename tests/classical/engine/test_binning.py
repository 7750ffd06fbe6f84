import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bnpecon.classical.engine.binning import Axis, binning_matrix, bulk_range, linear_bin
from bnpecon.core.threads import set_threads


def tents(values, axis):
    return np.maximum(0, 1 - np.abs(values[:, None] - axis.nodes) / axis.step)


@pytest.mark.parametrize("dimensions", [1, 2])
def test_bins_are_sums_of_tent_functions_over_the_rows_inside(dimensions):
    rng = np.random.default_rng(0)
    coordinates = list(rng.normal(size=(dimensions, 300)))
    axes = [Axis.spanning(-2, 2, 9), Axis.spanning(-1.5, 3, 6)][:dimensions]
    column, group = rng.normal(size=300), rng.integers(3, size=300)
    shares, inside = np.eye(3)[group], np.ones(300, dtype=bool)
    for values, axis in zip(coordinates, axes, strict=True):
        shares = (shares[:, :, None] * tents(values, axis)[:, None]).reshape(300, -1)
        inside &= (values >= axis.nodes[0]) & (values <= axis.nodes[-1])
    shares[~inside] = 0

    binned = linear_bin(coordinates, axes, [None, column], group, 3)

    assert_allclose(binned.sums.reshape(2, -1), [shares.sum(0), column @ shares], atol=1e-12)
    assert_array_equal(binned.outside, np.flatnonzero(~inside))
    assert_allclose(binning_matrix(coordinates, axes, group, 3).toarray(), shares, atol=1e-12)


def test_the_ends_of_a_spanning_axis_are_inside():
    for low, high in np.sort(np.random.default_rng(1).normal(1e9, 1, size=(200, 2))):
        assert not len(linear_bin([np.array([low, high])], [Axis.spanning(low, high, 401)]).outside)


def test_a_far_outlier_does_not_stretch_the_range():
    values = np.random.default_rng(2).normal(size=20_000)
    assert bulk_range(np.append(values, [1e6, -1e6])) == (values.min(), values.max())


def test_threads_change_no_bit():
    values = np.random.default_rng(3).normal(size=1_000_000)
    axes = [Axis.spanning(-3, 3, 500)]
    try:
        set_threads(1)
        one = linear_bin([values], axes)
        set_threads(3)
        three = linear_bin([values], axes)
    finally:
        set_threads(None)
    assert_array_equal(one.sums, three.sums)
    assert_array_equal(three.outside, np.flatnonzero(np.abs(values) > 3))
