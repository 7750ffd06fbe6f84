"""Estimates without intervals come with the warnings of those with them."""

import numpy as np
import pandas as pd
import pytest

import bnpecon as bnp
from bnpecon import classical

LOCAL = {"bandwidth": {"x": 0.5}, "kernel": "epanechnikov"}
FITS = {
    "kernel": lambda data: classical.kernel_regression("y ~ x", data, **LOCAL),
    "partially linear": lambda data: classical.partially_linear("y ~ a | x", data, **LOCAL),
    "smooth coefficient": lambda data: classical.smooth_coefficient("y ~ a | x", data, **LOCAL),
    "backfitting": lambda data: classical.additive("y ~ x", data, method="backfitting", **LOCAL),
}


@pytest.fixture(scope="module")
def data():
    """Near zero, a narrow window holds one value of x, through which no line is determined."""
    rng = np.random.default_rng(0)
    x, a = np.r_[np.zeros(20), rng.uniform(5, 8, 80)], rng.normal(size=100)
    return pd.DataFrame({"x": x, "a": a, "y": x + a + rng.normal(size=100)})


def warned(fit, at, band, match):
    with pytest.warns(bnp.BnpeconWarning) as caught:
        table = bnp.predict(fit, at, band=band)
    messages = sorted(str(each.message) for each in caught)
    assert any(match in message for message in messages)
    return table["estimate"], messages


def assert_same_warnings(fit, at, match):
    alone, banded = (warned(fit, at, band, match) for band in (None, "pointwise"))
    np.testing.assert_allclose(alone[0], banded[0])
    assert alone[1] == banded[1]


@pytest.mark.parametrize("name", FITS)
def test_singular_local_fits_are_counted(name, data):
    fit = FITS[name](data)
    at = pd.DataFrame({"x": [0.3, 6], "a": 1.0})
    at = at if "a" in fit.attrs["formula"] else at[["x"]]
    assert_same_warnings(fit, at, "1 of the points had a singular local fit")


@pytest.mark.parametrize("estimator", [classical.kernel_density, classical.histogram])
def test_points_above_a_top_code_are_counted(estimator, data):
    fit = estimator("a", data.assign(a=data.a.clip(upper=1)), top_code=1)
    assert_same_warnings(fit, {"a": [0, 2]}, "1 of the points lie above the top code")
