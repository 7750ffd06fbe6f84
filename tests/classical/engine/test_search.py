import numpy as np
import pytest

from bnpecon.classical.engine.search import Categorical, Continuous, minimise, refine


def test_finds_a_narrow_deep_valley_beside_a_wide_shallow_one():
    def criterion(h):
        t = np.log(h[0])
        return -np.exp(-(t**2)) - 1.2 * np.exp(-(((t + 3) / 0.2) ** 2))

    found = minimise(criterion, [Continuous(1.0, 1e-3)])
    assert np.log(found.bandwidths[0]) == pytest.approx(-3, abs=2e-3)


def test_reaches_infinity_zero_and_one_exactly():
    def criterion(h):
        return h[0] ** -2 + np.log(min(h[1], 1e9) / 0.2) ** 2 + h[2] - h[3]

    dimensions = [Continuous(1.0, 1e-3), Continuous(1.0, 1e-3), Categorical(), Categorical()]
    found = minimise(criterion, dimensions).bandwidths
    assert (found[0], found[2], found[3]) == (np.inf, 0, 1)
    assert found[1] == pytest.approx(0.2, rel=1e-3)


def test_units_do_not_matter_and_undefined_values_are_avoided():
    def search(unit):
        def criterion(h):
            a, b = np.log(h / [unit, 1])
            return np.nan if a < -2.5 else (a + 2) ** 2 + (a + 2) * (b + 1) + np.cosh(b + 1)

        return minimise(criterion, [Continuous(unit, unit / 100, 9 * unit), Continuous(1, 0.01, 9)])

    np.testing.assert_allclose(search(1.0).bandwidths, np.exp([-2, -1]), rtol=2e-3)
    np.testing.assert_allclose(search(1e9).bandwidths / [1e9, 1], search(1.0).bandwidths)


def test_refining_a_good_start_takes_few_evaluations():
    tried = []

    def criterion(h):
        tried.append(h)
        return (h**4 + 1e-3 / h).sum()

    best = (1e-3 / 4) ** 0.2
    start = best * np.array([1.02, 0.99])
    found = refine(criterion, [Continuous(1.0, 1e-3)] * 2, start, step=0.03)
    np.testing.assert_allclose(found.bandwidths, best, rtol=1e-3)
    assert len(tried) <= 7
