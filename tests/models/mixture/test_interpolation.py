"""A mixture's log likelihood at crowded rows equals the formula at each of them."""

import numpy as np
from scipy import stats

from bnpecon.models import DirichletMixture
from bnpecon.models.mixture.interpolation import interpolated


def test_a_smooth_function_is_asked_at_few_points_and_a_kink_at_its_own():
    rng, asked = np.random.default_rng(1), []
    at = np.r_[rng.uniform(-2, 2, 5000), 40, -1e6]

    def function(points):
        asked.extend(points)
        return np.array([np.sin(points), np.abs(points - 0.1)])

    values = interpolated(function, at, 0.5)
    assert np.count_nonzero((at >= 0) & (at < 0.5)) < len(asked) < 1000
    np.testing.assert_allclose(values, function(at), rtol=0, atol=1e-8)


def test_the_stored_log_likelihood_is_that_of_each_row():
    rng = np.random.default_rng(1)
    y = np.r_[rng.standard_t(3, 1200), rng.normal(1, 0.05, 600)]
    fit = DirichletMixture("y", {"y": y}).fit(random_seed=1)
    weight, mu, sigma = (
        fit["posterior"][name][:, ::100].to_numpy()[..., None] for name in ("weight", "mu", "sigma")
    )
    direct = np.log((weight * stats.norm.pdf(y, mu, sigma)).sum(axis=2))
    np.testing.assert_allclose(fit["log_likelihood"]["y"][:, ::100], direct, rtol=0, atol=1e-8)
