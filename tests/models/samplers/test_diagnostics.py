import arviz as az
import numpy as np
import pytest
import xarray as xr
from scipy.signal import lfilter

from bnpecon.models.samplers.diagnostics import diagnose, monte_carlo_error


def autoregression(correlation, draws=1000):
    return lfilter([1], [1, -correlation], np.random.default_rng(0).normal(size=(4, draws)))


@pytest.mark.parametrize(
    "values",
    [
        autoregression(0),
        autoregression(0.9),
        autoregression(-0.4),
        autoregression(0.5, draws=333),
        autoregression(0.5).round(),
        np.exp(3 * autoregression(0.5)),
        autoregression(0.5) * [[1], [1], [1], [3]],
    ],
)
def test_figures_are_those_of_arviz(values):
    posterior = xr.Dataset({"x": (("chain", "draw"), values)})
    state = diagnose(values[None])
    assert state.r_hat == pytest.approx(float(az.rhat(posterior)["x"]), rel=1e-9)
    assert state.ess_bulk == pytest.approx(float(az.ess(posterior)["x"]), rel=1e-3)
    error = float(az.mcse(posterior)["x"])
    assert monte_carlo_error(values[None])[0] == pytest.approx(error, rel=1e-3)


@pytest.mark.parametrize(
    "values",
    [
        autoregression(0) + np.array([[0], [0], [0], [1]]),
        autoregression(0.99),
        autoregression(0, draws=3),
        np.ones((4, 1000)),
        np.ones((4, 1000)) * [[0], [1], [2], [3]],
        np.full((4, 1000), np.nan),
    ],
)
def test_stuck_short_or_broken_chains_have_not_converged(values):
    assert not diagnose(values[None]).converged
