"""The mixtures: effective draws of the density per CPU second, warm-up included, and scaling."""

import statistics
import time

import arviz as az
import numpy as np
import xarray as xr
from scipy import stats

import bnpecon as bnp
from benchmarks.harness import Figure, job, peak_megabytes, run_r, seconds
from bnpecon.models import DirichletMixture, FiniteMixture

UNIT = "ESS/s"
SEEDS = (1, 2, 3)
BAYESM = """
result <- list(runs = lapply(c(%s), function(seed) {
  set.seed(seed)
  invisible(capture.output(spent <- system.time(fit <- rnmixGibbs(
    list(y = matrix(d$log_wage)), list(ncomp = 5), list(R = 6000, nprint = 0))$nmix)))
  kept <- 1001:6000
  part <- function(name) t(sapply(fit$compdraw[kept], function(draw) sapply(draw, `[[`, name)))
  list(seconds = spent[["user.self"]] + spent[["sys.self"]],
       weight = fit$probdraw[kept, ], mu = part("mu"), sigma = 1 / part("rooti"))
}))
"""


def men():
    return bnp.datasets.cps().query("education == 16 and gender == 'male'")[["log_wage"]]


def effective_draws(draws, values):
    """The smallest bulk ESS of the density at the 19 twentieth-quantiles."""
    at = np.quantile(values, np.arange(1, 20) / 20)
    weight, mu, sigma = (
        np.array(draws[name], ndmin=3)[..., None] for name in ("weight", "mu", "sigma")
    )
    density = (weight * stats.norm.pdf(at, mu, sigma)).sum(axis=2)
    return float(az.ess(xr.Dataset({"f": (("chain", "draw", "point"), density)}))["f"].min())


def rate(sample, data, seeds):
    """The median over seeds, for a function from a seed to a result."""
    rates = []
    for seed in seeds:
        start = time.process_time()
        posterior = sample(seed)["posterior"]
        spent = time.process_time() - start
        rates.append(effective_draws(posterior, data.log_wage) / spent)
    return statistics.median(rates)


def ours(model, data, **options):
    return lambda seed: model("log_wage", data).fit(random_seed=seed, progressbar=False, **options)


@job(quick=False)
def bayesm():
    data = men()
    peer = run_r("bayesm", BAYESM % ", ".join(map(str, SEEDS)), data)
    theirs = statistics.median(
        effective_draws(run, data.log_wage) / run["seconds"] for run in peer["runs"]
    )
    name = f"bayesm {peer['version']}, K = 5"
    ours(FiniteMixture, data)(0)  # compiles
    for label, model, target in (("K = 5", FiniteMixture, 50), ("DP", DirichletMixture, 25)):
        figure = rate(ours(model, data), data, SEEDS)
        yield Figure(f"mixture, {label}, bundled men", figure, UNIT, name, theirs, target, True)


@job(quick=False)
def nuts():
    import pymc as pm

    data = men()
    prior = FiniteMixture("log_wage", data).prior

    def plain(seed):
        with pm.Model():
            weight = pm.Dirichlet("weight", np.full(5, prior.dirichlet))
            mu = pm.Normal("mu", prior.mean, prior.mean_sd, shape=5)
            variance = pm.InverseGamma("v", prior.variance_shape, prior.variance_scale, shape=5)
            sigma = pm.Deterministic("sigma", variance**0.5)
            pm.NormalMixture("y", w=weight, mu=mu, sigma=sigma, observed=data.log_wage)
            return pm.sample(chains=1, random_seed=seed, progressbar=False)

    figure = rate(ours(FiniteMixture, data, sampler="nuts"), data, [1])
    yield Figure(
        "mixture, K = 5, NUTS", figure, UNIT, "plain PyMC", rate(plain, data, [1]), 5, True
    )


def million_rows(model):
    """On two normals, which a mixture fits exactly; on a skewed density; and on heavy tails."""

    def two_normals(rng, rows):
        return np.where(rng.random(rows) < 0.3, rng.normal(-2, 0.6, rows), rng.normal(1, 1, rows))

    def log_gamma(rng, rows):
        return np.log(rng.gamma(4, size=rows))

    def student_t(rng, rows):
        return rng.standard_t(3, rows)

    def fit(draw, rows):
        data = {"y": draw(np.random.default_rng(0), rows)}
        return lambda: model("y", data).fit(random_seed=1, progressbar=False)

    name = f"{model.__name__}, 10^6 untied rows"
    for draw in (two_normals, log_gamma, student_t):
        small, large = seconds(fit(draw, 10**4), 1), seconds(fit(draw, 10**6), 1)
        label = f"{name}, {draw.__name__.replace('_', ' ')}: time over that of 10^4"
        yield Figure(
            label, large / small, "times", target=5, note=f"{large:.1f} s and {small:.1f} s"
        )
    bnp.loo(fit(two_normals, 10**6)())
    yield Figure(f"{name}: fit and loo", peak_megabytes(), "MB", target=1000)


@job(quick=False)
def finite_million_rows():
    yield from million_rows(FiniteMixture)


@job(quick=False)
def dirichlet_million_rows():
    yield from million_rows(DirichletMixture)


@job(quick=False)
def two_variables():
    data = bnp.datasets.cps().query("education == 16 and gender == 'male'")
    for model in (FiniteMixture, DirichletMixture):
        model("log_wage + age", data[:50]).fit(random_seed=1, progressbar=False)  # compiles
        start = time.perf_counter()
        fit = model("log_wage + age", data).fit(random_seed=1, progressbar=False)
        spent, note = time.perf_counter() - start, f"R-hat {fit.attrs['r_hat']:.3f}"
        yield Figure(f"{model.__name__}, the men's wage and age", spent, "s", note=note)
