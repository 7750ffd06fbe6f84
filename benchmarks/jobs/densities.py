"""Kernel densities against np, KDEpy and R's own."""

import numpy as np
import pandas as pd

import bnpecon as bnp
from benchmarks.harness import Figure, job, python_peer, run_r, seconds
from bnpecon.classical import kernel_density


def _gaussian(gaps, bandwidth):
    return np.exp(-0.5 * (gaps / bandwidth) ** 2) / (np.sqrt(2 * np.pi) * bandwidth)


def _least_squares(values, bandwidths):
    """The criterion from all pairs, by which both sides' bandwidths are judged."""
    gaps, rows = values[:, None] - values, len(values)
    squared, pairs = (_gaussian(gaps, k * np.array(bandwidths)).prod(axis=2) for k in (2**0.5, 1))
    return squared.mean() - 2 * (pairs.sum() - np.trace(pairs)) / (rows * (rows - 1))


def _large_sample():
    return pd.DataFrame({"y": np.random.default_rng(0).normal(size=10**7)})


@job(quick=False)
def cross_validated_in_two_dimensions():
    x, noise = np.random.default_rng(0).normal(size=(2, 2000))
    data = pd.DataFrame({"x": x, "z": 0.5 * x + noise})

    def fit(**options):
        return kernel_density("x + z", data, bandwidth="cv-ls", **options)

    code = (
        "options(np.messages = FALSE)\n"
        "time <- system.time(bw <- npudensbw(~ x + z, data = d, bwmethod = 'cv.ls'))\n"
        "result <- list(seconds = sum(time[1:2]), bandwidths = bw$bw)"
    )
    peer, ours = run_r("np", code, data), seconds(lambda: fit(draws=0))
    chosen = fit(draws=0)["estimate"]["bandwidth"].values, peer["bandwidths"]
    scores = [_least_squares(data.to_numpy(), each) for each in chosen]
    yield Figure(
        "two-dimensional density, least-squares cross-validation, n = 2,000",
        ours,
        peer=f"np {peer['version']}",
        theirs=peer["seconds"],
        target=100,
        note=f"score {scores[0]:.8f} against {scores[1]:.8f}",
    )
    yield Figure("the same with the default bootstrap", seconds(fit) / ours, "times", target=3)


@job(quick=True)
def given_bandwidth():
    peer, data, bandwidth = python_peer("KDEpy"), _large_sample(), 0.05
    values = data["y"].to_numpy(copy=True)

    def theirs():
        return peer.FFTKDE(bw=bandwidth).fit(values).evaluate(2**13)

    fit, (grid, density) = kernel_density("y", data, bandwidth=bandwidth, draws=0), theirs()
    chosen = np.searchsorted(grid, np.linspace(-3, 3, 7))
    exact = np.array([_gaussian(values - at, bandwidth).mean() for at in grid[chosen]])
    estimates = bnp.predict(fit, {"y": grid[chosen]})["estimate"], density[chosen]
    errors = [np.abs(each - exact).max() for each in estimates]
    yield Figure(
        "density at a given bandwidth, n = 10⁷",
        seconds(lambda: kernel_density("y", data, bandwidth=bandwidth, draws=0)),
        peer=f"KDEpy {peer.__version__}",
        theirs=seconds(theirs),
        target=2,
        note=f"largest error {errors[0]:.0e} against {errors[1]:.0e}; ours has standard errors",
    )


@job(quick=True)
def automatic_bandwidth():
    peer, data = python_peer("KDEpy"), _large_sample()
    values = data["y"].to_numpy(copy=True)
    code = (
        "set.seed(1); y <- rnorm(1e7)\n"
        "times <- replicate(3, system.time(density(y, bw = 'SJ'))[['elapsed']])\n"
        "result <- list(seconds = median(times))"
    )
    r = run_r("stats", code, data[:1])
    times = {
        f"R {r['version']} density(bw='SJ')": r["seconds"],
        f"KDEpy {peer.__version__} ISJ": seconds(
            lambda: peer.FFTKDE(bw="ISJ").fit(values).evaluate(2**13), 3
        ),
    }
    quicker, slower = sorted(times, key=times.get)
    yield Figure(
        "density with a Sheather-Jones bandwidth, n = 10⁷",
        seconds(lambda: kernel_density("y", data, draws=0)),
        peer=quicker,
        theirs=times[quicker],
        target=5,
        note=f"{slower}: {times[slower]:.2f} s",
    )
