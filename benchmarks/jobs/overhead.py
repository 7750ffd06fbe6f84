"""What a user waits for besides the fit: imports, compilation, small calls; and threads."""

import os
import resource
import subprocess
import sys
import tempfile
import time

import bnpecon as bnp
from benchmarks.harness import Figure, job, python_peer, seconds
from benchmarks.matrix import ESTIMATORS, simulate
from bnpecon import classical, models


def _python(*arguments, **environment):
    command = [sys.executable, *arguments]
    return subprocess.run(command, env=os.environ | environment, check=True, capture_output=True)


@job(quick=False)
def main_job():
    with tempfile.TemporaryDirectory() as folder:
        for name, target in (("first run, compiling", 60), ("second run", None)):
            start = time.perf_counter()
            _python("-m", "bnpecon", "--out", folder, NUMBA_CACHE_DIR=folder)
            yield Figure(f"python -m bnpecon, {name}", time.perf_counter() - start, target=target)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
    yield Figure("python -m bnpecon, peak memory", peak, "MB", target=1000)


@job(quick=False)
def first_calls():
    code = (
        "import time; from benchmarks.matrix import *; d = simulate(500, 'untied');"
        "t = time.perf_counter(); ESTIMATORS[{!r}](d); print(time.perf_counter() - t)"
    )
    times = {}
    for name in ESTIMATORS:
        with tempfile.TemporaryDirectory() as folder:
            times[name] = float(_python("-c", code.format(name), NUMBA_CACHE_DIR=folder).stdout)
    slowest = max(times, key=times.get)
    yield Figure("slowest first-ever call, 500 rows", times[slowest], target=15, note=slowest)


@job(quick=True)
def start_up():
    fit = (
        "from bnpecon import *; classical.kernel_regression('accel ~ times', datasets.motorcycle())"
    )
    theirs = seconds(lambda: _python("-c", "import arviz, numba, pandas, xarray"), 3)
    ours, peer = seconds(lambda: _python("-c", fit), 3), "importing arviz, numba, pandas, xarray"
    yield Figure("import and first fit, cache warm", ours, "s", peer, theirs, 1 / 1.25)


@job(quick=True)
def hundred_rows():
    data, ols = simulate(100, "untied"), python_peer("statsmodels.formula.api").ols
    theirs = 1e3 * seconds(lambda: ols("y ~ x", data).fit().summary(), 51)
    for estimator, formula in (
        (classical.kernel_density, "y"),
        (classical.kernel_regression, "y ~ x"),
    ):
        ours = 1e3 * seconds(lambda f=estimator, x=formula: f(x, data, bandwidth=0.3, draws=0), 51)
        name = f"{estimator.__name__}, 100 rows, given bandwidth"
        yield Figure(name, ours, "ms", "statsmodels OLS with summary", theirs, 1)


@job(quick=True)
def two_threads():
    data = simulate(8000, "untied")
    mixture = models.FiniteMixture("log_wage", bnp.datasets.cps().query("education == 16"))
    calls = {
        "all-pairs sums": lambda: classical.kernel_regression(
            "y ~ x + z + a", data, bandwidth=1, draws=0
        ),
        "mixture chains": lambda: mixture.fit(draws=3000, random_seed=1),
    }
    for name, call in calls.items():
        times = []
        for threads in (2, 1):
            bnp.set_threads(threads)
            times.append(seconds(call, 3))
        yield Figure(f"{name}, two threads", times[0], "s", "one thread", times[1], 1.7)
