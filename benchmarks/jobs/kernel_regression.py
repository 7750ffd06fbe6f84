"""Kernel regression beside R's np and KernSmooth, and how its time grows with the rows."""

from functools import partial

import numpy as np
import pandas as pd

import bnpecon as bnp
from benchmarks.harness import Figure, job, oaxaca, peak_megabytes, run_r, seconds
from bnpecon.classical import kernel_regression


def simulate(rows, numbers, categories=0):
    """Normal regressors that enter as a wave, a bowl, a line and not at all; then categories."""
    rng = np.random.default_rng(1)
    x = rng.standard_normal((numbers, rows))
    shapes = [lambda v: np.sin(2 * v), lambda v: v**2 / 2, lambda v: v, np.zeros_like]
    codes = rng.integers(0, 3, (categories, rows))
    y = sum(shape(v) for shape, v in zip(shapes, x, strict=False)) + 0.3 * codes.sum(axis=0)
    columns = {f"x{k}": v for k, v in enumerate(x)}
    columns |= {f"g{k}": np.array(list("abc"))[v] for k, v in enumerate(codes)}
    data = pd.DataFrame(columns).assign(y=y + 0.5 * rng.standard_normal(rows))
    return "y ~ " + " + ".join(columns), data


def against_np(name, formula, data, target, kernel="gaussian", starts=None, repeats=5):
    """Time the whole public call beside np's bandwidth search alone, and compare the scores."""
    fit = partial(kernel_regression, formula, data, kernel=kernel, draws=0)
    ours, score = seconds(fit, repeats), float(fit()["estimate"]["cv_score"])
    capped = f", nmulti = {starts}, remin = FALSE" if starts else ""
    peer = run_r(
        "np",
        "options(np.messages = FALSE); set.seed(1)\n"
        f"time <- system.time(chosen <- npregbw({formula}, data = d, regtype = 'll', "
        f"ckertype = '{kernel}', ukertype = 'liracine'{capped}))\n"
        "result <- list(seconds = sum(time[1:2]), score = chosen$fval)",
        data,
    )
    label, note = f"np {peer['version']}", f"score {score:.8f}; np's {peer['score']:.8f}"
    if starts:
        note += (
            f"; np was held to {starts} of its 5 starts and no restart, which understates its time"
        )
    yield Figure(name, ours, peer=label, theirs=peer["seconds"], target=target, note=note)
    yield Figure(f"{name}: score over np's", score / peer["score"], "×", target=1 + 1e-6)


@job(quick=False)
def all_graduates():
    data = bnp.datasets.cps().query("education == 16")[["log_wage", "age", "gender"]]
    name = "local linear, age + gender, n = 12,777"
    yield from against_np(name, "log_wage ~ age + gender", data, 8000)


@job(quick=True)
def some_graduates():
    data = bnp.datasets.cps().query("education == 16")[["log_wage", "age", "gender"]]
    name = "local linear, age + gender, n = 2,000"
    yield from against_np(name, "log_wage ~ age + gender", data.sample(2000, random_state=1), None)


@job(quick=False)
def two_untied():
    yield from against_np("local linear, two untied variables, n = 2,000", *simulate(2000, 2), 50)


@job(quick=False)
def six_mixed():
    name = "local linear, four untied and two categorical variables, n = 2,000"
    yield from against_np(name, *simulate(2000, 4, 2), 20, starts=1, repeats=1)


@job(quick=True)
def lecture():
    data = oaxaca(["lnwage", "age", "exper"])
    name = "local linear, Epanechnikov, age + exper, n = 1,434"
    yield from against_np(name, "lnwage ~ age + exper", data, 50, "epanechnikov")


@job(quick=True)
def plug_in():
    formula, data = simulate(10**6, 1)
    fit = partial(kernel_regression, formula, data, bandwidth="plug-in", draws=0)
    ours, bandwidth = seconds(fit), fit()["estimate"]["bandwidth"].item()
    peer = run_r(
        "KernSmooth",
        "times <- numeric(3)\n"
        "for (k in 1:3) times[k] <- system.time({\n"
        "  h <- dpill(d$x0, d$y); locpoly(d$x0, d$y, bandwidth = h)})[['elapsed']]\n"
        "result <- list(seconds = median(times), bandwidth = h)",
        data,
    )
    yield Figure(
        "plug-in local linear, n = 1,000,000",
        ours,
        peer=f"KernSmooth {peer['version']}",
        theirs=peer["seconds"],
        target=5,
        note=f"bandwidth {bandwidth:.4f}; KernSmooth's {peer['bandwidth']:.4f}",
    )


@job(quick=False)
def growth():
    for numbers, words in ((1, "one untied variable"), (2, "two untied variables")):
        times = [
            seconds(partial(kernel_regression, *simulate(10**power, numbers), draws=0), 1)
            for power in (4, 5, 6)
        ]
        note = "seconds at 10⁴, 10⁵ and 10⁶ rows: " + ", ".join(f"{each:.2f}" for each in times)
        growth = max(times[1] / times[0], times[2] / times[1])
        name = f"cross-validation, {words}: time for ten times the rows"
        yield Figure(name, growth, "×", target=15, note=note)
    yield Figure("cross-validation, n = 1,000,000: memory", peak_megabytes(), "MB", target=1000)


@job(quick=True)
def bootstrap():
    data = bnp.datasets.cps().query("education == 16")
    fit = partial(kernel_regression, "log_wage ~ age + gender", data)
    ratio = seconds(fit) / seconds(partial(fit, draws=0))
    yield Figure("local linear with the default bootstrap, over none", ratio, "×", target=3)
