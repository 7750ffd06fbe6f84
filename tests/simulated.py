"""A small survey for the tests that hold for every estimator, and their fits of it."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import bnpecon as bnp
from tests.estimators import CASES

POINTS = pd.DataFrame(
    {
        "y": [1.0, 2.0, 1.5],
        "x": [3.0, 6.5, 4.25],
        "z": [0.5, -0.25, 0.0],
        "a": 1.0,
        "g": list("uvu"),
    }
)


def survey(rows=300, seed=0):
    """Values are multiples of 1/1024, so that single precision and large offsets keep them."""
    rng = np.random.default_rng(seed)
    x, z = rng.uniform(1, 9, rows), rng.uniform(-1, 1, rows)
    a, g = rng.integers(0, 4, rows), rng.choice(["u", "v"], rows)
    y = 1 + np.sin(x) + z**2 + 0.3 * a + 0.4 * (g == "v") + rng.normal(0, 0.4, rows)
    return (
        pd.DataFrame({"y": y, "x": x, "z": z})
        .mul(1024)
        .round()
        .div(1024)
        .assign(
            a=a,
            g=g,
            count=rng.integers(1, 4, rows),
            weight=rng.uniform(0.5, 3, rows),
            school=np.arange(rows) % 30,
            area=np.arange(rows) % 3,
        )
    )


@cache
def fitted(case_number):
    return CASES[case_number].fit(survey())


def clean_fit(case):
    return fitted(CASES.index(case))


def every(keep=lambda case: True):
    """Run a test for each estimator that it applies to."""
    return pytest.mark.parametrize("case", list(filter(keep, CASES)), ids=str)


def assert_same(case, table, expected, tolerance=2e-3):
    """Two fits agree, in standard errors: to a search's tolerance, or to Monte Carlo error.

    A posterior mean from 400 effective draws errs by 0.05 standard deviations, the gap between
    two by 0.07, and the ratio of two standard deviations by 0.05. Five of those are allowed.
    """
    tolerance = 0.35 if case.is_bayesian else tolerance
    for column in ("estimate", "se"):
        gaps = (table[column].to_numpy() - expected[column].to_numpy()) / expected["se"].to_numpy()
        assert np.abs(gaps).max() < tolerance, column


def assert_same_fit(case, fit, expected=None, **options):
    expected = clean_fit(case) if expected is None else expected
    assert_same(case, bnp.predict(fit, POINTS), bnp.predict(expected, POINTS), **options)
