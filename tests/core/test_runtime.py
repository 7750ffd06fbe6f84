"""Threads, forks, Ctrl-C, a read-only package and the compiled exponential."""

import multiprocessing
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from inspect import CO_GENERATOR
from pathlib import Path

import numpy as np
import pytest

import bnpecon as bnp
from bnpecon.core.fastmath import exp
from tests.estimators import CASES, Case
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


@pytest.mark.parametrize("case", CASES, ids=str)
def test_ctrl_c_stops_a_fit_and_spoils_no_later_one(case):
    data, calls = survey(300), 0
    expected = bnp.draws(case.fit(data), POINTS)

    def interrupt_at(last):
        def watch(frame, event, argument):
            nonlocal calls
            calls += event == "call" and frame.f_globals.get("__name__", "").startswith("bnpecon.")
            if calls == last and event == "call" and not frame.f_code.co_flags & CO_GENERATOR:
                raise KeyboardInterrupt
            calls -= calls == last

        sys.setprofile(watch)
        try:
            case.fit(data)
        finally:
            sys.setprofile(None)

    interrupt_at(-1)
    for last in np.linspace(0.1, 0.7, 3) * calls // 1:
        calls = 0
        with pytest.raises(KeyboardInterrupt):
            interrupt_at(last)
    np.testing.assert_array_equal(bnp.draws(case.fit(data), POINTS), expected)


@pytest.mark.parametrize("cases", ["2:3", pytest.param(":", marks=pytest.mark.slow)])
def test_fits_work_where_the_package_cannot_hold_a_cache(cases, tmp_path):
    package = tmp_path / "bnpecon"
    shutil.copytree(Path(bnp.__file__).parent, package, ignore=lambda *_: ["__pycache__"])
    # A file in the cache's place stops root too, which permissions would not.
    for module in package.rglob("__init__.py"):
        module.with_name("__pycache__").touch()
    code = (
        "from tests.estimators import CASES; from tests.simulated import survey; import bnpecon\n"
        f"for case in CASES[{cases}]: case.fit(survey(300))\n"
        "print(bnpecon.__file__)"
    )
    environment = {key: value for key, value in os.environ.items() if key != "NUMBA_CACHE_DIR"}
    environment |= {"XDG_CACHE_HOME": str(tmp_path), "PYTHONPATH": str(Path(__file__).parents[2])}
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=environment)
    assert Path(printed.decode().strip()).parent.samefile(package)
