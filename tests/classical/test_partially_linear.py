import itertools
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bnpecon as bnp
from bnpecon.classical import partially_linear
from tests.classical.semiparametric_oracles import NP, design_se, simulated, smoother

AT = pd.DataFrame({"x": [0.1, 0.5, 0.8], "a": [1.0, -1.0, 0.0], "b": [0.0, 1.0, 1.0]})
LECTURE = "lnwage ~ educ + exper + tenure + female + married + divorced | age"


every_kernel_method = pytest.mark.parametrize(
    ("estimator", "options"),
    [
        ("partially_linear", {}),
        ("partially_linear", {"method": "yatchew"}),
        ("smooth_coefficient", {}),
        ("additive", {"method": "backfitting"}),
    ],
)


def coefficients(fit, part="coefficient"):
    return fit["estimate"][part].to_numpy()


@pytest.mark.parametrize("smooth", ["z", "z + u"])
@pytest.mark.parametrize(("degree", "name"), [(0, "lc"), (1, "ll")])
def test_robinson_agrees_with_np(smooth, degree, name):
    bandwidth = {each: NP["bandwidth"][each] for each in smooth.split(" + ")}
    fit = partially_linear(f"y ~ a + b | {smooth}", NP["data"], bandwidth=bandwidth, degree=degree)
    expected = NP["robinson"][smooth][name]
    assert_allclose(coefficients(fit), expected["coefficient"], rtol=1e-7)
    assert_allclose(bnp.predict(fit, NP["at"])["estimate"], np.ravel(expected["mean"]), rtol=1e-7)


def test_robinson_is_the_printed_formula_under_a_design():
    data = simulated(150)
    fit = partially_linear("y ~ a + b | x", data, bandwidth=0.1, weights="weight", cluster="school")
    linear, y, weight = data[["a", "b"]].to_numpy(), data["y"].to_numpy(), data["weight"].to_numpy()
    own = smoother(data["x"], data["x"], 0.1, weight)
    left = linear - own @ linear
    to_beta = np.linalg.solve(left.T * weight @ left, left.T * weight)
    beta = to_beta @ (y - own @ y)
    rest = y - linear @ beta
    residual = rest - own @ rest
    assert_allclose(coefficients(fit), beta)
    assert_allclose(
        coefficients(fit, "coefficient_se"), design_se(to_beta, residual, data["school"])
    )

    level, slope = (smoother(data["x"], AT["x"], 0.1, weight, power=k) for k in (0, 1))
    questions = [
        ({}, level, AT[["a", "b"]].to_numpy()),
        ({"derivative": "x"}, slope, np.zeros((3, 2))),
        ({"derivative": "a"}, 0 * level, np.tile([1.0, 0.0], (3, 1))),
        ({"term": "x"}, level - weight @ own / weight.sum(), np.zeros((3, 2))),
    ]
    for options, curve, rows in questions:
        found, weights = bnp.predict(fit, AT, **options), curve + (rows - curve @ linear) @ to_beta
        assert_allclose(found["estimate"], curve @ rest + rows @ beta, rtol=1e-6)
        assert_allclose(found["se"], design_se(weights, residual, data["school"]), rtol=1e-6)
    assert_allclose(bnp.effects(fit)["estimate"][:2], beta)


def test_infinite_bandwidth_is_least_squares():
    data, design = simulated(200), {"weights": "weight", "cluster": "school"}
    line = bnp.classical.series_regression("y ~ a + b + x", data, degree=1, **design)
    fit = partially_linear("y ~ a + b | x", data, bandwidth=np.inf, **design)
    assert_allclose(bnp.effects(fit).iloc[:, :2], bnp.effects(line).iloc[:, :2], rtol=1e-7)
    plain = bnp.classical.series_regression("y ~ a + b + x", data, degree=1)
    fit = partially_linear("y ~ a + b | x", data, bandwidth=np.inf)
    assert_allclose(bnp.cross_validate(fit), bnp.cross_validate(plain))


@pytest.mark.parametrize("method", ["robinson", "yatchew"])
def test_leave_one_out_is_close_to_refitting(method):
    fit = partially_linear("y ~ a + b | x", simulated(100), method=method, bandwidth=0.1)
    quick, refitted = bnp.cross_validate(fit), bnp.cross_validate(fit, folds=100)
    # Holding the coefficients fixed would err by 2 parts in 100.
    assert quick["rmse"] == pytest.approx(refitted["rmse"], rel=0.008)
    assert fit["estimate"]["cv_score"] == pytest.approx(quick["rmse"] ** 2)


def differenced(data, order):
    """The normal equations of differences between all rows at most ``order`` apart."""
    values = data[["a", "b", "y"]].to_numpy()
    gaps = np.vstack([values[k:] - values[:-k] for k in range(1, order + 1)])
    return gaps.T @ gaps


def solved(products):
    return np.linalg.solve(products[:-1, :-1], products[:-1, -1])


@pytest.mark.parametrize("order", [1, 4])
def test_yatchew_differences_sorted_rows(order):
    data = simulated(200)
    fit = partially_linear("y ~ a + b | x", data, method="yatchew", order=order)
    assert_allclose(coefficients(fit), solved(differenced(data.sort_values("x"), order)))


def test_yatchew_uses_the_optimal_differences():
    data = simulated(4000).sort_values("x")
    optimal = [(1 + 5**0.5) / 4, -0.5, (1 - 5**0.5) / 4]
    gaps = np.column_stack([np.convolve(data[name], optimal, "valid") for name in "aby"])
    fit = partially_linear("y ~ a + b | x", data, method="yatchew", order=2, draws=0)
    # The two differ in the first and last two rows alone.
    assert_allclose(coefficients(fit), solved(gaps.T @ gaps), atol=10 / len(data))


def test_yatchew_averages_over_the_orders_of_ties():
    data = simulated(14).assign(x=[0, 1, 1, 2, 3, 3, 3, 4, 4, 5, 6, 6, 7, 8])
    tied = (itertools.permutations(rows) for rows in data.groupby("x").indices.values())
    products = sum(differenced(data.iloc[np.concatenate(x)], 3) for x in itertools.product(*tied))
    fit = partially_linear("y ~ a + b | x", data, method="yatchew", order=3, bandwidth=2)
    assert_allclose(coefficients(fit), solved(products))


def test_yatchew_on_heavy_ties_is_the_within_estimator():
    data = simulated(400).assign(x=lambda d: (8 * d["x"]).round())
    data["y"] += 50 * (data["x"] % 2)
    fit = partially_linear("y ~ a + b | x", data, method="yatchew", weights="weight")
    fixed = bnp.classical.series_regression("y ~ a + b + C(x)", data, degree=1, weights="weight")
    assert_allclose(coefficients(fit), fixed["estimate"]["coefficient"].sel(term=["a", "b"]))


@pytest.mark.parametrize("method", ["robinson", "yatchew", "series"])
def test_collinear_terms_are_named_and_change_nothing(method):
    data = simulated(200).assign(twice=lambda d: 2 * d["a"] + 1e6)
    with pytest.warns(bnp.DataWarning, match=r"twice, I\(x \*\* 2\)"):
        fit = partially_linear("y ~ a + twice + I(x**2) + b | x", data, method=method)
    clean = partially_linear("y ~ a + b | x", data, method=method)
    assert np.isnan(coefficients(fit)[1:3]).all()
    assert_allclose(coefficients(fit)[[0, 3]], coefficients(clean), rtol=1e-6)
    assert "twice" in str(bnp.summary(fit).notes)


@pytest.mark.parametrize("method", ["robinson", "yatchew"])
def test_hundreds_of_levels_need_no_dense_matrix(method):
    rng, rows, levels = np.random.default_rng(1), 60_000, 400
    data = simulated(rows).assign(job=rng.integers(0, levels, rows))
    premium = rng.normal(size=levels)
    data["y"] += premium[data["job"]]
    partially_linear("y ~ a + b | x", data[:300], method=method)
    tracemalloc.start()
    fit = partially_linear("y ~ a + b + C(job) | x", data, method=method, draws=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * rows * levels
    truth = np.r_[1, -0.5, premium[1:] - premium[0]]
    assert np.abs((coefficients(fit) - truth) / coefficients(fit, "coefficient_se")).max() < 4.5


def test_rounding_many_rows_costs_a_sliver_of_a_standard_error():
    data = simulated(2500)
    fit = partially_linear("y ~ a + b | x", data, bandwidth=0.05, draws=0)
    values = data[["a", "b", "y"]].to_numpy()
    left = values - smoother(data["x"], data["x"], 0.05) @ values
    errors = (coefficients(fit) - solved(left.T @ left)) / coefficients(fit, "coefficient_se")
    assert np.abs(errors).max() < 0.02


def test_coefficients_get_a_bandwidth_that_suits_the_regressors():
    data = simulated(500).assign(a=lambda d: d["a"] + 3 * np.sin(12 * d["x"]))
    data["y"] = data["x"] + data["a"] + data["e"]
    estimate = partially_linear("y ~ a | x", data)["estimate"]
    assert estimate["coefficient_bandwidth"] < 0.05 < estimate["bandwidth"]


def test_interactions_and_categories_among_the_smooth_variables():
    data = simulated(3000).assign(side=lambda d: np.where(d["z"] > 0.5, "high", "low"))
    data["y"] += 0.7 * data["a"] * data["b"] + np.cos(5 * data["x"]) * (data["side"] == "low")
    fit = partially_linear("y ~ a * b | x + side", data.assign(b=data["b"] + 10))
    errors = (coefficients(fit) - [1 - 7, -0.5, 0.7]) / coefficients(fit, "coefficient_se")
    assert np.abs(errors).max() < 3.5
    effect = bnp.effects(fit).loc["a"]
    assert effect["estimate"] == pytest.approx(1 + 0.7 * data["b"].mean(), abs=3.5 * effect["se"])


@every_kernel_method
def test_copies_of_rows_do_not_lead_to_interpolation(estimator, options):
    data, fit = simulated(200).assign(count=4), getattr(bnp.classical, estimator)
    once, copied = (
        bnp.effects(fit("y ~ a + b | x", data, **options, **design)).loc["a"]
        for design in ({}, {"weights": "count", "weight_type": "frequency"})
    )
    assert copied["estimate"] == pytest.approx(once["estimate"], abs=once["se"])
    assert copied["se"] == pytest.approx(once["se"] / 2, rel=0.3)


@every_kernel_method
def test_replicate_errors_are_those_of_refitting_the_rows(estimator, options):
    data = simulated(400).round({"x": 1, "a": 0})
    factors = np.random.default_rng(0).uniform(0.5, 1.5, (400, 3))
    data[["copy1", "copy2", "copy3"]] = data[["weight"]].to_numpy() * factors

    def table(**design):
        fit = getattr(bnp.classical, estimator)
        fit = fit("y ~ a + b | x", data, bandwidth=0.15, draws=0, **options, **design)
        return pd.concat([bnp.predict(fit, AT, derivative=name) for name in (None, "x", "a")])

    whole = table(weights="weight", replicate_weights="copy", replicate_scale=1.0)
    changes = [table(weights=f"copy{k}")["estimate"] - whole["estimate"] for k in (1, 2, 3)]
    assert_allclose(whole["se"], np.linalg.norm(changes, axis=0), rtol=1e-6)


def test_methods_agree_on_the_lecture_data(oaxaca):
    first, *others = (
        partially_linear(LECTURE, oaxaca, method=method)
        for method in ("robinson", "yatchew", "series")
    )
    for other in others:
        gaps = (coefficients(other) - coefficients(first)) / coefficients(first, "coefficient_se")
        assert np.abs(gaps).max() < 1


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ a + x", {}, "no linear terms"),
        ("y ~ a | x", {"method": "robinsen"}, "Did you mean 'robinson'"),
        ("y ~ a | x + z", {"method": "yatchew"}, "one smooth variable"),
        ("y ~ a | x", {"method": "yatchew", "order": 0}, "order must be"),
        ("y ~ a | x", {"order": 2}, "no use for order"),
        ("y ~ a | x", {"knots": 3}, "no use for knots"),
        ("y ~ a | x", {"method": "series", "bandwidth": 1}, "no use for bandwidth"),
        ("y ~ a | x", {"bandwidth": {"a": 1}}, "not smoothed"),
        ("y ~ a | x", {"bandwidth": 1, "folds": 5}, "folds has no use"),
        ("y ~ a | x", {"degree": 7}, "degree must be"),
    ],
)
def test_bad_options_are_named(formula, options, message):
    with pytest.raises(bnp.InputError, match=message):
        partially_linear(formula, simulated(50), **options)
