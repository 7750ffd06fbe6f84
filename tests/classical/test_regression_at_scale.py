"""Kernel regression on many untied rows: bins and subsamples."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

import bnpecon as bnp
from bnpecon.analysis.evaluators import evaluator
from bnpecon.classical import kernel_regression
from bnpecon.classical.engine.local.binned import BinnedFit
from bnpecon.classical.engine.local.criteria import cross_validation
from bnpecon.classical.engine.local.fit import LocalFit
from bnpecon.classical.engine.sums import Cloud
from bnpecon.classical.local import grouped_table
from tests.classical.regression_oracles import Oracle, simulate
from tests.classical.test_kernel_regression import fit_at


def assert_within_range(ours, exact, share=1e-4):
    np.testing.assert_allclose(ours, exact, rtol=0, atol=share * np.ptp(exact[~np.isnan(exact)]))


@pytest.mark.parametrize(
    ("bandwidths", "degree", "kernel", "spread"),
    [
        ({"x": 0.1}, 0, "gaussian", "normal"),
        ({"x": 0.2, "rank": 0.3}, 3, "gaussian", "uniform"),
        ({"x": 0.3}, 1, "epanechnikov", "normal"),
        ({"x": 0.2, "z": 0.3}, 1, "gaussian", "normal"),
        ({"x": 0.3, "z": np.inf, "group": 0.2}, 2, "gaussian", "uniform"),
        ({"x": 0.3, "z": 0.4}, 1, "triweight", "uniform"),
    ],
)
def test_bins_agree_with_exact_sums(bandwidths, degree, kernel, spread):
    data = simulate(12_000, spread=spread)
    fitted = evaluator(fit_at(data, bandwidths, degree=degree, kernel=kernel, weights="weight"))
    binned = fitted.level
    assert isinstance(binned, BinnedFit)
    exact, grid = LocalFit(fitted.table, binned.kernel, binned.system.powers), fitted.grid()
    for axis in (None, 0):
        values = (fit.read(Cloud(list(grid.values())), axis).values for fit in (binned, exact))
        assert_within_range(*values)
    some = np.arange(0, len(data), 40)
    assert_within_range(
        binned.own.values[:, some], exact.read(fitted.table.cloud.take(some)).values
    )


def test_binned_standard_errors_are_near_the_sandwich():
    data, bandwidths = simulate(12_000, spread="normal"), {"x": 0.25, "z": 0.4}
    fit, at = fit_at(data, bandwidths), data[["x", "z"]][:20]
    fitted = evaluator(fit)
    variances = fitted._scores.residual**2
    expected = np.sqrt(Oracle(data, bandwidths).rows(at) ** 2 @ variances)
    np.testing.assert_allclose(bnp.predict(fit, at)["se"], expected, rtol=0.03)


def test_an_outlier_among_many_rows_changes_nothing_in_the_bulk():
    data, at = simulate(70_000), {"x": np.linspace(-2, 2, 21)}
    outlying = pd.concat([data, data[:1].assign(x=-1e6)])
    fits = [kernel_regression("y ~ x", frame, draws=0) for frame in (data, outlying)]
    widths = [fit["estimate"]["bandwidth"].item() for fit in fits]
    assert widths[1] == pytest.approx(widths[0], rel=0.01)
    assert_within_range(*(bnp.predict(fit, at)["estimate"].to_numpy() for fit in fits), 1e-3)
    assert evaluator(fits[1]).leave_one_out()[-1] == pytest.approx(outlying["y"].mean())


@pytest.mark.parametrize(
    ("formula", "options"), [("y ~ x", {}), ("y ~ x + z", {}), ("y ~ x", {"cluster": "cluster"})]
)
def test_a_search_on_bins_ends_at_the_exact_minimum(formula, options):
    data = simulate(2500, spread="normal")
    fitted = evaluator(kernel_regression(formula, data, draws=0, **options))
    found = np.array(fitted.options["bandwidth"])
    table, model = grouped_table(fitted.table, fitted.sample), fitted.model(found)
    nearby = found * (1 + 0.03 * np.vstack([np.eye(len(found)), -np.eye(len(found))]))
    assert cross_validation(model.fit(table, found)) == pytest.approx(fitted.cv_score, rel=1e-5)
    assert all(cross_validation(model.fit(table, h)) > fitted.cv_score for h in nearby)


def test_a_subsamples_bandwidths_are_rescaled_and_reported():
    data = simulate(3000).eval("y = y + cos(2 * v)")
    options = {"bandwidth": "rule-of-thumb", "draws": 0}
    part, whole = (
        evaluator(kernel_regression("y ~ x + z + v", data, search_rows=rows, **options))
        for rows in (600, None)
    )
    # Left as they were, they would be 5 ** (1 / 7) = 1.26 times too wide.
    ratios = np.divide(part.options["bandwidth"], whole.options["bandwidth"])
    assert ratios.prod() ** (1 / 3) == pytest.approx(1, abs=0.08)
    assert "20.0% of the observations" in part.notes()[-1]
    assert not whole.notes()


@pytest.mark.slow
@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x + z"])
def test_a_million_rows_take_little_memory(formula):
    data = simulate(10**6, spread="normal")
    tracemalloc.start()
    fit = kernel_regression(formula, data, random_seed=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 700e6
    at = data[list(fit["estimate"]["variable"].values)][:10]
    bandwidths = dict(zip(at.columns, fit["estimate"]["bandwidth"].values, strict=True))
    oracle = Oracle(data, bandwidths)
    assert_within_range(bnp.predict(fit, at)["estimate"], oracle.rows(at) @ oracle.y)
