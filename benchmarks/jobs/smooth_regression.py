"""The smooth regression: effective draws of eta per CPU second, warm-up included, and scaling."""

import statistics
import time

import arviz as az
import numpy as np
import pandas as pd
import xarray as xr
from scipy import linalg

import bnpecon as bnp
from benchmarks.harness import Figure, job, peak_megabytes, seconds
from bnpecon.models import SmoothRegression

UNIT = "ESS/s"


def men():
    return bnp.datasets.cps().query("education == 16 and gender == 'male'")


def men_by_finer_age():
    """The same men, with a random part of a year added to their ages, in 500 equal groups."""
    rows = men()
    exact = rows.age + np.random.default_rng(0).random(len(rows))
    return rows.assign(age=exact.groupby(pd.qcut(exact, 500, labels=False)).transform("mean"))


def rate(sample, seeds=(1, 2, 3)):
    """The median over seeds, for a function from a seed to eta's draws (chain, draw)."""
    rates = []
    for seed in seeds:
        start = time.process_time()
        eta = np.asarray(sample(seed))
        spent = time.process_time() - start
        rates.append(float(az.ess(xr.Dataset({"eta": (("chain", "draw"), eta)}))["eta"]) / spent)
    return statistics.median(rates)


def ours(data, sampler):
    def sample(seed):
        model = SmoothRegression("log_wage ~ age", data, prior="paper")
        return model.fit(sampler=sampler, random_seed=seed, progressbar=False)["posterior"]["eta"]

    sample(0)  # compiles
    return sample


def papers_design(data):
    """H^-1 and each row's point, in the paper's notation."""
    points, index = np.unique(data.age, return_inverse=True)
    slopes = np.diff(np.eye(len(points)), axis=0) / np.diff(points)[:, None]
    return np.linalg.inv(np.vstack([np.eye(2, len(points)), np.diff(slopes, axis=0)])), index


def dense_gibbs(data, sweeps):
    """Equations 11 to 13 in NumPy, with the cross-products formed once."""

    def sample(seed):
        rng, y = np.random.default_rng(seed), data.log_wage.to_numpy()
        inverse, index = papers_design(data)
        gram = inverse.T * np.bincount(index) @ inverse
        moments, squares, size = np.bincount(index, y) @ inverse, y @ y, len(inverse)
        eta, variance, etas = 1e-4, y.var(), []
        for _ in range(sweeps):
            prior = np.r_[0.01, 0.01, np.full(size - 2, 1 / eta)]
            root = linalg.cholesky(gram / variance + np.diag(prior), check_finite=False)
            half = linalg.solve_triangular(root, moments / variance, trans=1, check_finite=False)
            gamma = linalg.solve_triangular(root, half + rng.normal(size=size), check_finite=False)
            residual = squares - 2 * gamma @ moments + gamma @ gram @ gamma
            variance = (2 + residual / 2) / rng.gamma(3 + len(y) / 2)
            eta = (2e-4 + gamma[2:] @ gamma[2:] / 2) / rng.gamma(3 + (size - 2) / 2)
            etas.append(eta)
        return [etas[sweeps // 10 :]]

    return sample


def against_dense_gibbs(data, sweeps, target):
    name = f"smooth regression, {data.age.nunique()} distinct x"
    theirs = rate(dense_gibbs(data, sweeps))
    peer = "dense Gibbs in NumPy"
    return Figure(name, rate(ours(data, "collapsed")), UNIT, peer, theirs, target, True)


@job(quick=True)
def few_points():
    yield against_dense_gibbs(men(), 10_000, 20)


@job(quick=False)
def many_points():
    yield against_dense_gibbs(men_by_finer_age(), 4_000, 1000)


@job(quick=False)
def nuts():
    import pymc as pm

    data = men()
    inverse, index = papers_design(data)

    def plain(seed):
        with pm.Model():
            eta = pm.InverseGamma("eta", 3, 2e-4)
            start = pm.Normal("start", 0, 10, shape=2)
            bends = pm.Normal("bends", 0, eta**0.5, shape=len(inverse) - 2)
            curve = pm.math.dot(inverse, pm.math.concatenate([start, bends]))
            sigma = pm.InverseGamma("variance", 3, 2) ** 0.5
            pm.Normal("y", curve[index], sigma, observed=data.log_wage)
            trace = pm.sample(chains=1, random_seed=seed, progressbar=False)
        return trace["posterior"]["eta"]

    yield Figure(
        "smooth regression, NUTS",
        rate(ours(data, "nuts"), [1]), UNIT, "plain PyMC", rate(plain, [1]), 5, True,
    )  # fmt: skip


@job(quick=True)
def million_rows():
    def fit(rows):
        rng = np.random.default_rng(0)
        x = rng.random(rows)
        data = pd.DataFrame({"x": x, "y": np.sin(6 * x) + rng.normal(0, 0.3, rows)})
        return lambda: SmoothRegression("y ~ x", data).fit(random_seed=1, progressbar=False)

    small, large = seconds(fit(10**4), 3), seconds(fit(10**6), 3)
    name, note = "smooth regression, 10^6 untied rows", f"{large:.2f} s and {small:.2f} s"
    yield Figure(f"{name}: time over that of 10^4", large / small, "times", target=5, note=note)
    bnp.loo(fit(10**6)())
    yield Figure(f"{name}: fit and loo", peak_megabytes(), "MB", target=1000)
