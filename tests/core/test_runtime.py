"""Threads, forks and the compiled exponential."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import bnpecon as bnp
from bnpecon.core.fastmath import exp
from tests.estimators import Case
from tests.simulated import POINTS, survey

THREADED = [
    (Case("kernel_regression", "y ~ x + z + a", {"bandwidth": 0.5}), 3000),
    (Case("additive", "y ~ x + z"), 70_000),
    (Case("FiniteMixture", "y", {"components": 2}), 300),
    (Case("SmoothRegression", "y ~ x"), 300),
]


def fit_draws(job):
    case, rows = job
    return bnp.draws(case.fit(survey(rows)), POINTS).to_numpy()


def test_exponential():
    x = np.linspace(-700, 700, 2001)
    np.testing.assert_allclose([exp(each) for each in x], np.exp(x), rtol=1e-13)
    assert exp(-np.inf) == exp(-800.0) == 0


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_same_draws_on_any_threads_from_threads_and_after_a_fork():
    try:
        bnp.set_threads(1)
        expected = list(map(fit_draws, THREADED))
        bnp.set_threads(3)
        with ThreadPoolExecutor(4) as pool:
            from_threads = list(pool.map(fit_draws, THREADED))
        with multiprocessing.get_context("fork").Pool(1) as pool:
            forked = pool.map_async(fit_draws, THREADED).get(timeout=300)
    finally:
        bnp.set_threads(None)
    np.testing.assert_equal(from_threads, expected)
    np.testing.assert_equal(forked, expected)
