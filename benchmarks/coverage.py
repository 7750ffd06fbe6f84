"""``python -m benchmarks.coverage [NAME ...]``: how often 95% intervals and bands hold the truth.

Each replication has 1,000 rows. A cell outside 93% to 97% is run again, once, with new seeds.
"""

import argparse
import multiprocessing
import warnings
from functools import cache, partial

import numpy as np
import pandas as pd
from scipy import stats

import bnpecon as bnp
from bnpecon import classical, models
from bnpecon.analysis.evaluators import evaluator
from bnpecon.core.query import Query
from bnpecon.core.threads import serial_blas

ROWS, CLUSTERS = 1000, 50
DESIGNS = ["heteroskedastic", "informative weights", "50 clusters"]
X = np.arange(2, 49, 2) / 50
LOG_WAGES = np.linspace(-1.2, 1.2, 19)
WAGE_SD, COEFFICIENT = 0.6, 0.5
# An eighth of the default draws. Their Monte Carlo error lowers the coverage a little.
SHORT_CHAIN = {"chains": 1, "draws": 500, "tune": 50}
SERIES = {"method": "series"}


def curve(x):
    return np.sin(5 * x) + x


def slope(x):
    return 5 * np.cos(5 * x) + 1


def simulate(design, rng):
    """Regressors, a standard normal ``error`` and the survey options that describe the draw."""
    size = 4 * ROWS
    cluster = np.arange(size) % CLUSTERS

    def normal(shared):
        share = shared if design == "50 clusters" else 0
        common = rng.normal(size=CLUSTERS)[cluster]
        return np.sqrt(1 - share) * rng.normal(size=size) + np.sqrt(share) * common

    # Like years of age, the regressors have about fifty values.
    x, z = np.round(50 * np.array([stats.norm.cdf(normal(0.2)), rng.random(size)])) / 50
    data = {"x": x, "z": z, "error": normal(0.1)}
    data |= {"a": normal(0.2) + data["x"], "cluster": cluster, "weight": np.ones(size)}
    rows, survey = np.arange(ROWS), {"cluster": "cluster"} if design == "50 clusters" else {}
    if design == "informative weights":
        chance = 0.1 + 0.5 / (1 + np.exp(data["error"]))
        rows, survey = np.flatnonzero(rng.random(size) < chance)[:ROWS], {"weights": "weight"}
        data["weight"] = 1 / chance
    return {name: values[rows] for name, values in data.items()}, survey


def fitted(name, formula, data, seed, **options):
    if name[0].isupper():
        fit = getattr(models, name)(formula, data, **options).fit
        length = SHORT_CHAIN if "Mixture" in name else {}
        return fit(random_seed=seed, log_likelihood=False, progressbar=False, **length)
    return getattr(classical, name)(formula, data, random_seed=seed, **options)


def curve_hits(fit, points, truth):
    """The share of pointwise intervals that hold, and whether the band holds everywhere."""
    quantity = evaluator(fit).quantity(Query(points))
    (lower, upper), (low, high) = (quantity.interval(0.95, joint) for joint in (False, True))
    return {
        "pointwise": np.mean((lower <= truth) & (truth <= upper)),
        "band": np.all((low <= truth) & (truth <= high)),
    }


def regression(name, formula, options, design, seed):
    data, survey = simulate(design, np.random.default_rng(seed))

    def coefficient(x):
        return COEFFICIENT + x**2 if name == "smooth_coefficient" else COEFFICIENT + 0 * x

    def mean(d):
        linear = coefficient(d["x"]) * d["a"] if "|" in formula else 0
        return curve(d["x"]) + linear + (np.cos(4 * d["z"]) if "z" in formula else 0)

    data["y"] = mean(data) + (0.3 + 0.4 * data["x"]) * data["error"]
    fit = fitted(name, formula, data, seed, **options, **survey)
    points = {"x": X, "z": np.full(len(X), 0.5), "a": np.ones(len(X))}
    hits = curve_hits(fit, {n: x for n, x in points.items() if n in formula}, mean(points))
    term, effect = ("a", coefficient) if "|" in formula else ("x", slope)
    lower, upper = bnp.effects(fit).loc[term, ["lower", "upper"]]
    return hits | {
        "effect": lower <= np.average(effect(data["x"]), weights=data["weight"]) <= upper
    }


def measures(fit):
    quantiles = bnp.quantiles(fit, [0.1, 0.5, 0.9]).rename("quantile {}".format)
    return pd.concat([bnp.inequality(fit, scale="log", poverty_line="60%"), quantiles])


@cache
def true_measures():
    population = WAGE_SD * stats.norm.ppf((np.arange(10**6) + 0.5) / 10**6)
    return measures(classical.histogram("y", {"y": population}, draws=0))["estimate"]


def density(name, options, with_measures, design, seed):
    data, survey = simulate(design, np.random.default_rng(seed))
    fit = fitted(name, "y", data | {"y": WAGE_SD * data["error"]}, seed, **options, **survey)
    hits = curve_hits(fit, {"y": LOG_WAGES}, stats.norm.pdf(LOG_WAGES, 0, WAGE_SD))
    if with_measures:
        table = measures(fit)
        hits |= true_measures().between(table["lower"], table["upper"]).to_dict()
    return hits


STUDIES = {
    "kernel_density": partial(density, "kernel_density", {}, True),
    "histogram": partial(density, "histogram", {}, False),
    "kernel_regression": partial(regression, "kernel_regression", "y ~ x", {}),
    "series_regression": partial(regression, "series_regression", "y ~ x", {}),
    "smoothing_spline": partial(regression, "smoothing_spline", "y ~ x", {}),
    "additive": partial(regression, "additive", "y ~ x + z", {}),
    "backfitting": partial(regression, "additive", "y ~ x + z", {"method": "backfitting"}),
    "robinson": partial(regression, "partially_linear", "y ~ a | x", {}),
    "yatchew": partial(regression, "partially_linear", "y ~ a | x", {"method": "yatchew"}),
    "partially_linear_series": partial(regression, "partially_linear", "y ~ a | x", SERIES),
    "smooth_coefficient": partial(regression, "smooth_coefficient", "y ~ a | x", {}),
    "smooth_coefficient_series": partial(regression, "smooth_coefficient", "y ~ a | x", SERIES),
    "SmoothRegression": partial(regression, "SmoothRegression", "y ~ x", {}),
    "FiniteMixture": partial(density, "FiniteMixture", {}, True),
    "DirichletMixture": partial(density, "DirichletMixture", {}, True),
}


def coverage(name, design, seeds, mapper=map):
    """The share of replications in which each quantity's interval holds."""
    return pd.DataFrame(list(mapper(partial(STUDIES[name], design), seeds))).astype(float).mean()


def _start_worker():
    warnings.simplefilter("ignore", bnp.BnpeconWarning)
    bnp.set_threads(1)
    serial_blas()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(STUDIES)}; by default all")
    parser.add_argument("--replications", type=int, default=1000)
    parser.add_argument("--again", type=int, default=10_000, help="replications of a rerun, or 0")
    parser.add_argument("--processes", type=int)
    arguments = parser.parse_args()
    first = range(arguments.replications)
    second = range(len(first), len(first) + arguments.again)
    print(f"| estimator | quantity | {' | '.join(DESIGNS)} |\n{'| --- ' * 5}|")
    with multiprocessing.Pool(arguments.processes, _start_worker) as pool:
        for name in arguments.names or STUDIES:
            columns = []
            for design in DESIGNS:
                shares = coverage(name, design, first, pool.map)
                texts, outside = shares.map("{:.1%}".format), ~shares.between(0.93, 0.97)
                # A Bayesian band claims no frequency, so only its pointwise intervals are judged.
                outside["band"] &= name[0].islower()
                if second and outside.any():
                    again = coverage(name, design, second, pool.map).map(", then {:.1%}".format)
                    texts += again.where(outside, "")
                columns.append(texts)
            for quantity, row in pd.concat(columns, axis=1).iterrows():
                print(f"| {name} | {quantity} | {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
