"""The bandwidth rules of kernel regression: their criteria, and that the search finds the best."""

import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.polynomial import Polynomial

import bnpecon as bnp
from bnpecon.analysis.evaluators import evaluator
from bnpecon.classical import kernel_regression
from bnpecon.classical.engine.kernels import KERNELS
from bnpecon.classical.engine.local.criteria import corrected_aic, cross_validation, with_folds
from bnpecon.classical.engine.local.fit import LocalFit
from bnpecon.classical.engine.local.model import LocalModel
from bnpecon.classical.engine.local.rules import slope_correction
from bnpecon.classical.engine.sums import CONTINUOUS
from tests.classical.regression_oracles import Oracle, simulate
from tests.classical.test_kernel_regression import NP, fit_at, np_frame


def smoother(formula, data, **options):
    return evaluator(kernel_regression(formula, data, draws=0, **options))


def chosen(formula, data, **options):
    return np.array(smoother(formula, data, **options).options["bandwidth"])


def least_on_grid(fitted, *axes):
    model, table = fitted.model(np.ones(len(axes))), fitted.table.merged()
    scores = np.array([cross_validation(model.fit(table, h)) for h in itertools.product(*axes)])
    return scores.reshape([len(axis) for axis in axes])


def test_graduates_score_no_worse_than_np(graduates):
    fitted = smoother("log_wage ~ age + gender", graduates)
    theirs = fit_at(graduates, {"age": 2.392722, "gender": 0.005864815}, "log_wage")
    assert fitted.cv_score <= float(theirs["estimate"]["cv_score"])
    np.testing.assert_allclose(fitted.options["bandwidth"], [2.392722, 0.005864815], rtol=0.01)


def test_finds_the_lectures_better_optimum(oaxaca):
    fitted = smoother("lnwage ~ age + exper", oaxaca, kernel="epanechnikov")
    np.testing.assert_allclose(fitted.options["bandwidth"], [2.286937, 3.428643], rtol=1e-3)
    assert round(np.log(fitted.cv_score), 6) == -1.592927


@pytest.mark.parametrize("case", NP["searched"], ids=lambda c: "-".join([c["rule"], *c["columns"]]))
def test_criteria_equal_those_of_np_and_reach_as_low(case):
    data, options = np_frame("data"), {"degree": case["degree"], "kernel": case["kernel"]}
    score = corrected_aic if case["rule"] == "aic" else cross_validation
    theirs = fit_at(data, dict(zip(case["columns"], case["bandwidths"], strict=True)), **options)
    assert score(evaluator(theirs).level) == pytest.approx(case["score"], rel=1e-7)
    ours = smoother(f"y ~ {' + '.join(case['columns'])}", data, bandwidth=case["rule"], **options)
    # Bandwidths are settled to a thousandth, and the criterion is flat at its least.
    assert score(ours.level) <= case["score"] + 1e-6 * abs(case["score"])


@pytest.mark.parametrize(
    ("kernel", "ripple"), [("gaussian", 0.2), ("gaussian", 0.24), ("biweight", 0.2)]
)
def test_the_deeper_of_two_valleys_is_found(kernel, ripple):
    data = simulate(400).eval(
        f"y = y - z**2 / 4 - 0.2 * rank.cat.codes + {ripple} * sin(30 * x)", engine="python"
    )
    fitted = smoother("y ~ x", data, kernel=kernel)
    scores = least_on_grid(fitted, np.geomspace(0.015, 5, 200))
    assert np.sum((scores[1:-1] < scores[:-2]) & (scores[1:-1] < scores[2:])) >= 2
    assert fitted.cv_score <= scores.min() * (1 + 1e-6)


@pytest.mark.parametrize(
    ("kernel", "spread"), [("gaussian", "normal"), ("epanechnikov", "uniform")]
)
def test_no_point_of_a_dense_grid_beats_the_search(kernel, spread):
    fitted = smoother("y ~ x + z", simulate(200, spread=spread), kernel=kernel)
    grid = np.geomspace(0.08, 10, 25)
    assert fitted.cv_score <= least_on_grid(fitted, grid, grid).min() * (1 + 1e-6)


@pytest.mark.parametrize("ties", [None, 0.25])
def test_whole_clusters_are_left_out(ties):
    data, bandwidths = simulate(100, ties=ties), {"x": 0.4, "rank": 0.5}
    fit = fit_at(data, bandwidths, weights="weight", cluster="cluster")
    expected = Oracle(data, bandwidths, weights="weight").score(data["cluster"])
    assert float(fit["estimate"]["cv_score"]) == pytest.approx(expected, rel=1e-9)


def test_repeated_rows_mislead_the_search_unless_they_are_clustered():
    data = simulate(150).assign(cluster=range(150))
    doubled = pd.concat([data, data])
    np.testing.assert_allclose(
        chosen("y ~ x", doubled, cluster="cluster"), chosen("y ~ x", data), 2e-3
    )
    assert chosen("y ~ x", doubled) < chosen("y ~ x", data) / 5


def test_folds_are_even_and_scored_as_the_oracle_scores_them():
    data = simulate(100).sort_values("x")
    fitted = evaluator(fit_at(data, {"x": 0.4}))
    table = with_folds(fitted.table, 5)
    assert np.bincount(table.group).tolist() == [20] * 5
    score = cross_validation(fitted.model(np.ones(1)).fit(table, [0.4]))
    assert score == pytest.approx(Oracle(data, {"x": 0.4}).score(table.group), rel=1e-9)
    clustered = with_folds(replace(fitted.table, group=data["cluster"].to_numpy()), 3)
    assert data.assign(fold=clustered.group).groupby("cluster")["fold"].nunique().max() == 1
    np.testing.assert_allclose(chosen("y ~ x", data, folds=100), chosen("y ~ x", data), rtol=1e-6)


RULES = [{"bandwidth": rule} for rule in ("aic", "rule-of-thumb", "plug-in", "cv-gradient")]


@pytest.mark.parametrize("options", [*RULES, {"folds": 5}], ids=str)
def test_rules_heed_neither_units_nor_an_outlier_nor_how_rows_are_listed(options):
    data = simulate(200).assign(times=lambda frame: 1 + frame["cluster"] % 2)
    plain = chosen("y ~ x + group", data, **options)
    moved = data.assign(x=1e9 + 1e3 * data["x"], y=data["y"] / 1e4).iloc[::-1]
    np.testing.assert_allclose(chosen("y ~ x + group", moved, **options), plain * [1e3, 1], 1e-5)
    outlying = pd.concat([data, data[:1].assign(x=1e6)])
    assert chosen("y ~ x + group", outlying, **options)[0] == pytest.approx(plain[0], rel=0.25)
    counted = chosen("y ~ x", data, weights="times", weight_type="frequency", **options)
    np.testing.assert_allclose(
        counted, chosen("y ~ x", data.loc[data.index.repeat(data.times)], **options)
    )


def test_rule_of_thumb_is_fan_and_gijbels_formula_and_lpoly_is_statas_number():
    data = bnp.datasets.motorcycle()
    x, y = data["times"].to_numpy(), data["accel"].to_numpy()
    quartic, width = Polynomial.fit(x, y, 4), np.ptp(x)
    inner = np.abs(x - x.min() - width / 2) <= 0.45 * width
    variance = ((y - quartic(x)) ** 2).sum() / (len(x) - 5)
    half_width = (15 * variance * 0.9 * width / (quartic.deriv(2)(x)[inner] ** 2).sum()) ** 0.2
    rules = {
        rule: 5**0.5 * chosen("accel ~ times", data, bandwidth=rule, kernel="epanechnikov").item()
        for rule in ("rule-of-thumb", "lpoly")
    }
    assert rules["rule-of-thumb"] == pytest.approx(half_width)
    assert round(rules["lpoly"], 2) == 3.42


def test_plug_in_is_near_kernsmooths():
    # The two differ in their binning, their trimming and their second estimate of the variance.
    ours = [
        chosen("y ~ x", np_frame("data"), bandwidth="plug-in").item(),
        chosen("accel ~ times", bnp.datasets.motorcycle(), bandwidth="plug-in").item(),
    ]
    np.testing.assert_allclose(ours, list(NP["plug_in"].values()), rtol=0.1)


@pytest.mark.parametrize("degree", [1, 3])
def test_plug_in_nears_the_asymptotic_optimum(degree):
    rows, rng = 100_000, np.random.default_rng(0)
    x = rng.uniform(0, 2 * np.pi, rows)
    data = {"x": x, "y": np.sin(2 * x) + 0.5 * rng.standard_normal(rows)}
    order = degree + 1
    bias, roughness = {1: (1 / 2, 1), 3: (3 / 24, 27 / 16)}[degree]
    noise = roughness / (2 * np.pi**0.5) * 0.25 * 2 * np.pi / rows
    best = (noise / (2 * order * bias**2 * 4**order / 2)) ** (1 / (2 * order + 1))
    ours = chosen("y ~ x", data, bandwidth="plug-in", degree=degree).item()
    assert ours == pytest.approx(best, rel=0.05)


def test_gradient_rule_has_the_published_constants_and_better_slopes():
    for name, ratio in (("gaussian", 16 / 15), ("epanechnikov", 44 / 135)):
        linear = LocalModel(KERNELS[name], (CONTINUOUS,), 1, (9,))
        assert slope_correction(linear, linear._replace(degree=3)) == pytest.approx(
            ratio ** (1 / 7)
        )
    x, errors = np.linspace(-1.6, 1.6, 50), []
    for seed in range(6):
        data = simulate(2000, seed, ties=0.04)
        fits = (
            kernel_regression("y ~ x", data, derivative_bandwidth=rule, draws=0)
            for rule in (None, "cv-gradient")
        )
        slopes = [bnp.predict(fit, {"x": x}, derivative="x")["estimate"] for fit in fits]
        errors.append(np.mean((np.array(slopes) - 2 * np.cos(2 * x)) ** 2, axis=1))
    for_mean, for_slopes = np.mean(errors, axis=0)
    assert for_slopes < for_mean


def test_statas_derivative_criterion(oaxaca):
    bandwidths = {"age": 15.10978, "exper": 16.54335}
    linear = evaluator(fit_at(oaxaca, bandwidths, "lnwage", kernel="epanechnikov")).level
    table, pure = linear.table, ((0, 0), (1, 0), (0, 1), (2, 0), (0, 2), (3, 0), (0, 3))
    slopes = []
    for fit in (linear, LocalFit(table, linear.kernel, pure)):
        solution = fit.system.solve(fit.sums(table.cloud), fit.least_mass, [0])
        slopes.append(solution.coefficients[table.cell, 0, 1:3])
        if fit is linear:
            slopes[0] -= solution.inverse[table.cell, 0, 1:3] * fit.left_out()[0].T
    assert round(((slopes[0] - slopes[1]) ** 2).sum(axis=1).mean(), 8) == 0.00196371


def test_a_mapping_fixes_some_bandwidths_and_the_rest_are_chosen():
    data = simulate(200)
    h, lam = chosen("y ~ x + group", data, bandwidth={"x": 0.3})
    scores = [Oracle(data, {"x": 0.3, "group": lam * k}).score() for k in (0.9, 1, 1.1)]
    assert h == 0.3
    assert np.argmin(scores) == 1


def test_the_criterion_has_its_least_value_at_the_choice():
    fitted = smoother("y ~ x + group", simulate(200))
    profile = fitted.criterion()
    best = profile.loc[profile.groupby("variable", sort=False)["criterion"].idxmin()]
    np.testing.assert_allclose(best["value"], fitted.options["bandwidth"])
    np.testing.assert_allclose(best["criterion"], fitted.cv_score)


def test_a_straight_line_is_called_linear():
    data = simulate(300, ties=0.25).assign(y=lambda frame: frame.x + np.tile([-1.0, 1.0], 150))
    data = pd.concat([data, data.assign(y=2 * data.x - data.y)])
    fitted = smoother("y ~ x", data)
    assert fitted.options["bandwidth"] == [np.inf]
    assert "enters linearly" in fitted.notes()[0]


def test_noise_in_many_dimensions_does_not_choose_empty_windows():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 7)), columns=list("yabcdef"))
    fitted = smoother("y ~ a + b + c + d + e + f", data)
    assert fitted.level.left_out().stranded == 0


def test_plug_in_nears_the_asymptotic_optimum_in_two_dimensions():
    rows, rng = 100_000, np.random.default_rng(0)
    x, z = rng.uniform(0, 2 * np.pi, (2, rows))
    data = {"x": x, "z": z, "y": np.sin(2 * x) + np.cos(z) + 0.5 * rng.standard_normal(rows)}
    # The curvatures are 16 to 1, so z's bandwidth is twice x's, and the two biases are equal.
    noise = 0.25 * (2 * np.pi) ** 2 / (4 * np.pi * rows)
    best = (noise / 16) ** (1 / 6) * np.array([1, 2])
    np.testing.assert_allclose(chosen("y ~ x + z", data, bandwidth="plug-in"), best, rtol=0.05)
