"""``python -m benchmarks.matrix [NAME ...]``: every estimator and verb, by size and kind of data.

A cell gives the fit's seconds and the most memory allocated during it. The last columns give the
steepest growth in either for ten times the rows, and the slowest verb on the largest fit.
"""

import argparse
import tempfile
import time
import tracemalloc
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import bnpecon as bnp
from bnpecon import classical, models


def _bayesian(model, formula, data, **survey):
    return model(formula, data, **survey).fit(random_seed=1, progressbar=False)


ESTIMATORS = {
    "normal_density": partial(classical.normal_density, "y"),
    "histogram": partial(classical.histogram, "y"),
    "kernel_density": partial(classical.kernel_density, "y"),
    "kernel_density, 2-D": partial(classical.kernel_density, "y + x"),
    "kernel_regression": partial(classical.kernel_regression, "y ~ x + g"),
    "kernel_regression, 2-D": partial(classical.kernel_regression, "y ~ x + z"),
    "series_regression": partial(classical.series_regression, "y ~ x + z + g"),
    "smoothing_spline": partial(classical.smoothing_spline, "y ~ x"),
    "additive": partial(classical.additive, "y ~ a + g | x + z"),
    "backfitting": partial(classical.additive, "y ~ x + z", method="backfitting"),
    "partially_linear": partial(classical.partially_linear, "y ~ a + g | x"),
    "smooth_coefficient": partial(classical.smooth_coefficient, "y ~ a | x"),
    "FiniteMixture": partial(_bayesian, models.FiniteMixture, "y"),
    "DirichletMixture": partial(_bayesian, models.DirichletMixture, "y"),
    "SmoothRegression": partial(_bayesian, models.SmoothRegression, "y ~ x"),
}
KINDS = ["tied", "untied", "skewed, weighted"]


def simulate(rows, kind):
    rng = np.random.default_rng(0)
    x, z, a, noise = rng.normal(size=(4, rows))
    if kind == "skewed, weighted":
        x, noise = np.exp(0.6 * x), rng.standard_t(3, rows)
    g = pd.Categorical.from_codes(rng.integers(0, 3, rows), ["north", "south", "west"])
    y = np.sin(2 * x) + np.tanh(z) + 0.3 * a + 0.2 * g.codes + 0.5 * noise
    data = pd.DataFrame({"y": y, "x": x, "z": z, "a": a, "g": g, "weight": rng.uniform(1, 5, rows)})
    return data.round({"y": 2, "x": 1, "z": 1, "a": 0}) if kind == "tied" else data


def verbs(fit, data, folder):
    calls = {
        "predict": partial(bnp.predict, fit, band="simultaneous"),
        "predict at 10⁴ rows": partial(bnp.predict, fit, data[:10_000]),
        "summary": partial(bnp.summary, fit),
        "plot": lambda: np.ravel(bnp.plot(fit))[0].figure.clear(),
        "loo": partial(bnp.loo, fit),
        "save and load": lambda: (bnp.save(fit, folder / "fit.nc"), bnp.load(folder / "fit.nc")),
    }
    if "~" in fit.attrs["formula"]:
        return calls | {"effects": partial(bnp.effects, fit)}
    return calls | {"inequality": partial(bnp.inequality, fit, scale="log")}


def timed(call):
    start = time.perf_counter()
    return call(), time.perf_counter() - start


def line(name, kind, sizes, folder):
    estimator = partial(ESTIMATORS[name], **{"weights": "weight"} if "weighted" in kind else {})
    small = simulate(200, kind)
    for call in verbs(estimator(small), small, folder).values():
        call()
    costs = []
    for rows in sizes:
        data = simulate(rows, kind)
        tracemalloc.start()
        estimator(data)
        peak = tracemalloc.get_traced_memory()[1] / 2**20
        tracemalloc.stop()
        fit, seconds = timed(partial(estimator, data))
        costs.append((seconds, peak))
    growth = 10 ** (np.diff(np.log10(costs), axis=0).T / np.diff(np.log10(sizes))).max()
    times = {verb: timed(call)[1] for verb, call in verbs(fit, data, folder).items()}
    slowest = max(times, key=times.get)
    cells = [f"{seconds:.3g} s, {peak:,.0f} MB" for seconds, peak in costs]
    return [name, kind, *cells, f"{growth:.1f}", f"{slowest}: {times[slowest]:.2g} s"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="run the estimators whose names contain one")
    parser.add_argument("--sizes", type=int, nargs="+", default=[10**2, 10**4, 10**6])
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    header = [
        "estimator",
        "data",
        *(f"{n:,} rows" for n in arguments.sizes),
        "growth",
        "slowest verb",
    ]
    print(f"| {' | '.join(header)} |\n{'| --- ' * len(header)}|")
    with tempfile.TemporaryDirectory() as folder:
        for name in (n for n in ESTIMATORS if any(x in n for x in arguments.names or [""])):
            for kind in arguments.kinds:
                print(
                    f"| {' | '.join(line(name, kind, arguments.sizes, Path(folder)))} |", flush=True
                )


if __name__ == "__main__":
    main()
