"""Series, smoothing splines and additive models."""

import numpy as np
import pandas as pd

import bnpecon as bnp
from benchmarks.harness import Figure, job, peak_megabytes, python_peer, run_r, seconds
from bnpecon import classical

BAM = "mgcv bam(discrete=TRUE)"


def four_curves(rows, rng):
    """Gu and Wahba's design, the example of mgcv's manual; the last variable has no effect."""
    a, b, c, d = rng.random((4, rows))
    bumps = 0.2 * c**11 * (10 * (1 - c)) ** 6 + 10 * (10 * c) ** 3 * (1 - c) ** 10
    truth = 2 * np.sin(np.pi * a) + np.exp(2 * b) + bumps
    return pd.DataFrame({"a": a, "b": b, "c": c, "d": d, "truth": truth}).assign(
        y=truth + 2 * rng.normal(size=rows)
    )


def gentle_curves(rows, rng):
    """Correlated and skewed regressors, with effects that are close to straight."""
    a, b, c, d = rng.normal(size=(4, rows)) + 0.6 * rng.normal(size=rows)
    truth = np.sin(a) + 0.18 * b + 0.2 * c**2 + 0.3 * d
    return pd.DataFrame({"a": a, "b": np.exp(0.6 * b), "c": c, "d": d, "truth": truth}).assign(
        y=truth + rng.normal(size=rows)
    )


def bam_seconds(formula, data, repeats):
    code = f"""
    fit <- function() system.time(bam({formula}, data = d, discrete = TRUE))[["elapsed"]]
    fit()
    result <- list(seconds = median(replicate({repeats}, fit())))"""
    result = run_r("mgcv", code, data)
    return f"{BAM} {result['version']}", result["seconds"]


@job(quick=False)
def additive_million():
    data = four_curves(10**6, np.random.default_rng(1))
    ours = seconds(lambda: classical.additive("y ~ a + b + c + d", data), 3)
    yield Figure(
        "additive, four smooths, n = 1,000,000: memory", peak_megabytes(), "MB", target=1000
    )
    peer, theirs = bam_seconds("y ~ s(a) + s(b) + s(c) + s(d)", data, 3)
    yield Figure("additive, four smooths, n = 1,000,000", ours, "s", peer, theirs, target=5)


@job(quick=True)
def additive_cps():
    data = bnp.datasets.cps()
    ours = seconds(lambda: classical.additive("log_wage ~ gender + region | age + education", data))
    peer, theirs = bam_seconds("log_wage ~ gender + region + s(age) + s(education)", data, 5)
    yield Figure("additive, bundled CPS", ours, "s", peer, theirs, target=2)


@job(quick=False)
def additive_errors():
    code = """
    error <- function(part, fit) mean((fitted(fit(
        y ~ s(a) + s(b) + s(c) + s(d), data = part)) - part$truth)^2)
    parts <- split(d, d$sample)
    result <- list(gam = mean(sapply(parts, error, gam)), bam = mean(sapply(parts, error, bam)))"""
    for design in (four_curves, gentle_curves):
        for rows in (300, 3000):
            rng = np.random.default_rng(rows)
            samples = [design(rows, rng).assign(sample=k) for k in range(40)]
            errors = []
            for data in samples:
                fit = classical.additive("y ~ a + b + c + d", data, draws=0)
                fitted = bnp.predict(fit, data[["a", "b", "c", "d"]])["estimate"]
                errors.append(np.mean((fitted - data["truth"]) ** 2))
            result = run_r("mgcv", code, pd.concat(samples))
            name = f"additive, {design.__name__.replace('_', ' ')}, n = {rows:,}"
            for function, rule in (("gam", "GCV"), ("bam", "REML")):
                peer = f"mgcv {function} ({rule}) {result['version']}"
                yield Figure(name, float(np.mean(errors)), "MSE", peer, result[function], target=1)


@job(quick=True)
def smoothing_spline():
    interpolate = python_peer("scipy.interpolate")
    data = four_curves(10**6, np.random.default_rng(1))
    small = data.head(2000).sort_values("c")
    ours = seconds(lambda: classical.smoothing_spline("y ~ c", small, draws=0))
    theirs = seconds(lambda: interpolate.make_smoothing_spline(small["c"], small["y"]), 1)
    yield Figure("smoothing spline, n = 2,000", ours, "s", "SciPy make_smoothing_spline", theirs)
    tenth = seconds(lambda: classical.smoothing_spline("y ~ c", data.head(10**5)), 3)
    whole = seconds(lambda: classical.smoothing_spline("y ~ c", data), 3)
    yield Figure("smoothing spline, n = 1,000,000", whole)
    yield Figure("smoothing spline, time for ten times the rows", whole / tenth, "×", target=15)


@job(quick=True)
def series():
    data = bnp.datasets.cps()
    formula = "log_wage ~ age + education + gender + region"
    yield Figure(
        "series, cross-validated B-splines, bundled CPS",
        seconds(lambda: classical.series_regression(formula, data)),
    )
    ols = python_peer("statsmodels.formula.api").ols
    yield Figure(
        "least squares with robust errors, bundled CPS",
        seconds(lambda: classical.series_regression(formula, data, degree=1, draws=0)),
        peer="statsmodels ols",
        theirs=seconds(lambda: ols(formula, data).fit(cov_type="HC1")),
    )
