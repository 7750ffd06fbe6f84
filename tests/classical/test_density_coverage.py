"""How often the intervals and bands of densities and their measures hold the truth."""

import numpy as np
import pytest
from scipy import stats

import bnpecon as bnp
from bnpecon.analysis.evaluators import evaluator
from bnpecon.classical import histogram, kernel_density
from bnpecon.core.query import Query

DESIGNS = ["plain", "informative weights", "50 clusters"]
AT = np.linspace(-2.5, 2.5, 21)


def normal_sample(rng, design):
    """About 1,000 standard normal values, and the survey options that describe them."""
    if design == "informative weights":
        z = rng.normal(size=3000)
        chance = 0.1 + 0.5 / (1 + np.exp(z))
        drawn = rng.random(3000) < chance
        return {"y": z[drawn], "w": 1 / chance[drawn]}, {"weights": "w"}
    if design == "50 clusters":
        cluster = np.arange(1000) % 50
        y = np.sqrt(0.9) * rng.normal(size=1000) + np.sqrt(0.1) * rng.normal(size=50)[cluster]
        return {"y": y, "c": cluster}, {"cluster": "c"}
    return {"y": rng.normal(size=1000)}, {}


def density_hits(estimator, design, replications):
    """Replications by points: whether the interval holds; and whether the whole band does."""
    rng, points, bands = np.random.default_rng(0), [], []
    for seed in range(replications):
        data, survey = normal_sample(rng, design)
        quantity = evaluator(estimator("y", data, random_seed=seed, **survey)).quantity(
            Query({"y": AT})
        )
        for hits, simultaneous in ((points, False), (bands, True)):
            lower, upper = quantity.interval(0.95, simultaneous)
            hits.append((lower <= stats.norm.pdf(AT)) & (stats.norm.pdf(AT) <= upper))
    return np.array(points), np.all(bands, axis=1)


def assert_nominal(hits):
    """Coverage is 93% to 97%, give or take three Monte Carlo errors."""
    allowance = 0.02 + 3 * np.sqrt(0.95 * 0.05 / len(hits))
    assert np.abs(np.mean(hits, axis=0) - 0.95).max() <= allowance


def test_kernel_intervals_cover_under_informative_weights():
    points, bands = density_hits(kernel_density, "informative weights", 80)
    assert_nominal(points.mean(axis=1))
    assert_nominal(bands)


@pytest.mark.slow
@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("estimator", [kernel_density, histogram])
def test_density_intervals_and_bands_cover(estimator, design):
    for hits in density_hits(estimator, design, 2000):
        assert_nominal(hits)


@pytest.mark.slow
@pytest.mark.parametrize("design", DESIGNS)
def test_intervals_of_measures_cover(design):
    def measures(data, **survey):
        fit = histogram("y", data | {"y": 0.6 * data["y"]}, draws=0, **survey)
        tables = (
            bnp.inequality(fit, scale="log", poverty_line="60%"),
            bnp.quantiles(fit, [0.1, 0.5]),
        )
        return np.vstack([*tables, bnp.cdf(fit, [-1, 0])]).T

    truth = measures({"y": stats.norm.ppf((np.arange(10**6) + 0.5) / 10**6)})[0]
    rng, hits = np.random.default_rng(1), []
    for _ in range(2000):
        data, survey = normal_sample(rng, design)
        _, _, lower, upper = measures(data, **survey)
        hits.append((lower <= truth) & (truth <= upper))
    assert_nominal(hits)
