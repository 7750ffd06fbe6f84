"""Kernel regression at given bandwidths: against the oracle, np, Stata and awkward points."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import bnpecon as bnp
from bnpecon.analysis.evaluators import evaluator
from bnpecon.classical import kernel_regression
from bnpecon.core.query import Query
from tests.classical.regression_oracles import SHAPES, Oracle, simulate
from tests.simulated import survey

NP = json.loads((Path(__file__).parents[1] / "reference" / "kernel_regression.json").read_text())


def np_frame(name):
    frame = pd.DataFrame(NP[name])
    ranks = pd.Categorical(frame["rank"], range(4), ordered=True)
    return frame.assign(group=pd.Categorical(frame["group"], range(3)), rank=ranks)


def fit_at(data, bandwidths, outcome="y", **options):
    formula = f"{outcome} ~ {' + '.join(bandwidths)}"
    return kernel_regression(formula, data, bandwidth=bandwidths, draws=0, **options)


def assert_close_where_known(ours, theirs, tolerance=1e-9):
    known = ~np.isnan(theirs)
    assert known.mean() > 0.5
    np.testing.assert_allclose(np.asarray(ours)[known], theirs[known], tolerance, tolerance)


@settings(max_examples=40)
@given(
    kernel=st.sampled_from(sorted(SHAPES)),
    degree=st.integers(0, 3),
    names=st.sampled_from(
        ["x", "x group", "rank x", "x z", "z rank x group", "x z v", "group rank"]
    ),
    ties=st.sampled_from([None, 0.05, 0.25]),
    weights=st.sampled_from([None, "weight"]),
    seed=st.integers(0, 99),
)
def test_equals_the_oracle(kernel, degree, names, ties, weights, seed):
    data, rng = simulate(90, seed, ties), np.random.default_rng(seed)
    names = names.split()
    numbers = [name for name in names if len(name) == 1]
    width = 0.22 * len(numbers) * (1 + degree / 2)
    bandwidths = {n: width * rng.uniform(1, 2) if n in numbers else rng.random() for n in names}
    oracle = Oracle(data, bandwidths, degree, kernel, weights)
    smoother = evaluator(fit_at(data, bandwidths, degree=degree, kernel=kernel, weights=weights))
    at = simulate(25, seed + 1).astype(data.dtypes)
    points = dict(zip(names, oracle.numbers(at).T, strict=True))

    assert_close_where_known(smoother.estimate(Query(points)), oracle.rows(at) @ oracle.y)
    assert_close_where_known(smoother.leave_one_out(), oracle.left_out())
    if degree and numbers:
        slopes = smoother.estimate(Query(points, numbers[-1]))
        assert_close_where_known(slopes, oracle.rows(at, len(numbers)) @ oracle.y)


@pytest.mark.parametrize("ties", [None, 0.25])
def test_standard_errors_are_the_sandwich(ties):
    data, bandwidths = simulate(150, 1, ties), {"x": 0.5, "z": 0.8, "group": 0.3}
    oracle, fit = Oracle(data, bandwidths), fit_at(data, bandwidths)
    hat = oracle.rows(data)
    variances = (oracle.y - hat @ oracle.y) ** 2 / (1 - hat.diagonal())
    for term, derivative in enumerate([None, "x", "z"]):
        expected = np.sqrt(oracle.rows(data[:9], term) ** 2 @ variances)
        table = bnp.predict(fit, data[:9][list(bandwidths)], derivative=derivative)
        np.testing.assert_allclose(table["se"], expected, rtol=1e-9)


@pytest.mark.parametrize("degree", [0, 1, 2])
def test_average_effects_weigh_the_rows_as_their_estimates_do(degree):
    # Enough rows that the weights are summed by a transposed kernel sum.
    data, bandwidths = simulate(1500, 2), {"x": 0.5, "rank": 0.4, "group": 0.3}
    smoother = evaluator(fit_at(data, bandwidths, degree=degree))
    shares = np.random.default_rng(0).normal(size=(2, len(data)))
    for derivative in (None, "x"):
        query = Query(smoother.sample.points, derivative)
        each = smoother.linearise(query)
        both = smoother.linearise(Query(query.points, derivative, None, sparse.csr_array(shares)))
        np.testing.assert_allclose(both.loadings, shares @ each.loadings, atol=1e-10)
        outcomes = smoother.table.columns[1] + smoother.centre * smoother.table.columns[0]
        np.testing.assert_allclose(both.loadings @ outcomes, both.estimate, atol=1e-9)


@pytest.mark.parametrize("kernel", ["gaussian", "biweight", "parzen"])
def test_slope_of_a_local_constant_is_that_of_its_curve(kernel):
    fit, x = fit_at(simulate(200), {"x": 0.3}, degree=0, kernel=kernel), np.linspace(-2, 2, 9)
    above, below = (bnp.predict(fit, {"x": x + step})["estimate"] for step in (1e-6, -1e-6))
    slopes = bnp.predict(fit, {"x": x}, derivative="x")["estimate"]
    np.testing.assert_allclose(slopes, (above - below) / 2e-6, atol=1e-6)


@pytest.mark.parametrize("case", NP["fixed"], ids=lambda case: "-".join(case["columns"]))
def test_agrees_with_np(case):
    bandwidths = dict(zip(case["columns"], case["bandwidths"], strict=True))
    fit = fit_at(np_frame("data"), bandwidths, degree=case["degree"], kernel=case["kernel"])
    at = np_frame("at")[case["columns"]]
    np.testing.assert_allclose(bnp.predict(fit, at)["estimate"], case["mean"], rtol=1e-8)
    np.testing.assert_allclose(
        bnp.predict(fit, at, derivative="x")["estimate"], case["slope"], 1e-7
    )
    assert float(fit["estimate"]["r_squared"]) == pytest.approx(case["r_squared"], rel=1e-8)


def test_graduates_at_the_bandwidths_of_np(graduates):
    fit = fit_at(graduates, {"age": 2.392722, "gender": 0.005864815}, "log_wage")
    at = {"age": [25, 40, 55] * 2, "gender": ["male"] * 3 + ["female"] * 3}
    means = [2.712245, 3.168925, 3.156382, 2.655235, 2.976320, 2.931351]
    slopes = [0.068162, 0.009698, -0.001228, 0.050256, 0.005219, 0.001082]
    assert bnp.predict(fit, at)["estimate"].round(6).tolist() == means
    assert bnp.predict(fit, at, derivative="age")["estimate"].round(6).tolist() == slopes
    assert round(float(fit["estimate"]["cv_score"]), 7) == 0.2371864


def test_the_lectures_npregress(oaxaca):
    bandwidths, options = {"age": 2.843778, "exper": 3.113587}, {"kernel": "epanechnikov"}
    fit = fit_at(oaxaca, bandwidths, "lnwage", **options)
    smoother = evaluator(fit)
    assert round(smoother.estimate(Query(smoother.sample.points)).mean(), 6) == 3.339269
    assert np.log(float(fit["estimate"]["cv_score"])) == pytest.approx(-1.5912075, abs=5e-8)
    assert round(float(fit["estimate"]["r_squared"]), 4) == 0.3099
    assert bnp.effects(fit)["estimate"].round(6).tolist() == [0.032449, -0.002976]
    wider = {"age": 15.10978, "exper": 16.54335}
    fit = fit_at(oaxaca, bandwidths, "lnwage", derivative_bandwidth=wider, **options)
    assert bnp.effects(fit)["estimate"].round(7).tolist() == [0.0169326, -0.0010196]


def test_zero_bandwidth_gives_cell_means():
    data = simulate(300, ties=1.0)
    fit, cells = fit_at(data, {"x": 0}), data.groupby("x")["y"]
    table = bnp.predict(fit, {"x": cells.mean().index})
    np.testing.assert_allclose(table[["estimate", "se"]], np.c_[cells.mean(), cells.sem()])
    with pytest.warns(bnp.BnpeconWarning, match="no data near"):
        assert bnp.predict(fit, {"x": [0.5]})["estimate"].isna().all()


@pytest.mark.parametrize("degree", [0, 1, 2])
def test_infinite_bandwidth_gives_the_global_polynomial(degree):
    data, x = simulate(100), np.array([-9.0, 0.3, 50.0])
    fit = fit_at(data, {"x": np.inf}, degree=degree)
    table = bnp.predict(fit, {"x": x})
    np.testing.assert_allclose(table["estimate"], np.polyval(np.polyfit(data.x, data.y, degree), x))
    np.testing.assert_allclose(table["lower"] + table["upper"], 2 * table["estimate"])
    meaning = ["is irrelevant", "enters linearly", "a polynomial"][degree]
    assert meaning in " ".join(str(bnp.summary(fit)).split())


@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov"])
def test_a_point_far_from_the_data_is_nan_alone(kernel):
    fit = fit_at(simulate(100), {"x": 0.3}, kernel=kernel)
    with pytest.warns(bnp.BnpeconWarning, match="no data near"):
        table = bnp.predict(fit, {"x": [0.0, 5.0, 1e200]})
    assert table.iloc[0].notna().all()
    assert table.iloc[1:, 1:].isna().all(axis=None)


def test_a_singular_fit_drops_to_a_lower_degree():
    data = pd.DataFrame({"x": [0, 0, 5, 5, 5.5, 6], "y": [1, 3, 4, 5, 6, 8]})
    fit = fit_at(data, {"x": 0.5}, kernel="epanechnikov")
    with pytest.warns(bnp.BnpeconWarning, match="lower degree"):
        assert bnp.predict(fit, {"x": [0.3]})["estimate"].item() == pytest.approx(2)
    with pytest.warns(bnp.BnpeconWarning, match="NaN"):
        assert bnp.predict(fit, {"x": [0.3]}, derivative="x")["estimate"].isna().all()


def test_a_collinear_regressor_is_named_and_changes_only_the_window():
    data = simulate(200).eval("twice = 2 * x + 1")
    with pytest.warns(bnp.BnpeconWarning, match="'twice'"):
        fit = fit_at(data, {"x": 0.4, "twice": 0.8})
    alone, at = fit_at(data, {"x": 0.4 / 2**0.5}), data[:5]
    np.testing.assert_allclose(
        bnp.predict(fit, at[["x", "twice"]])["estimate"], bnp.predict(alone, at[["x"]])["estimate"]
    )


def test_an_isolated_row_is_left_out_of_average_slopes():
    data = simulate(200)
    plain = bnp.effects(fit_at(data, {"x": 0.3}))
    fit = fit_at(pd.concat([data, data[:1].assign(x=1e6)]), {"x": 0.3})
    with pytest.warns(bnp.BnpeconWarning, match="left out of the average"):
        np.testing.assert_allclose(bnp.effects(fit)[["estimate", "se"]], plain[["estimate", "se"]])


def test_intervals_are_centred_on_the_next_degree_with_unpooled_groups():
    data = simulate(300)
    at = data[:6][["x"]]
    table = bnp.predict(fit_at(data, {"x": 0.4}), at)
    quadratic = Oracle(data, {"x": 0.8 * 0.4}, degree=2)
    np.testing.assert_allclose((table.lower + table.upper) / 2, quadratic.rows(at) @ quadratic.y)
    means = data.groupby("group", observed=True)["y"].mean()
    table = bnp.predict(fit_at(data, {"group": 0.5}), {"group": means.index})
    np.testing.assert_allclose((table.lower + table.upper) / 2, means)


def test_the_interval_of_an_average_slope_is_free_of_the_smoothing_bias():
    x = np.random.default_rng(0).normal(size=3000).round(2)
    truth, data = np.mean(2 * np.cos(2 * x)), pd.DataFrame({"x": x, "y": np.sin(2 * x)})
    (effect,) = bnp.effects(fit_at(data, {"x": 0.15})).itertuples()
    assert abs((effect.lower + effect.upper) / 2 - truth) < abs(effect.estimate - truth) / 3


def test_threads_do_not_change_the_result():
    data, results = simulate(1500), []
    for threads in (1, 3):
        bnp.set_threads(threads)
        try:
            results.append(fit_at(data, {"x": 0.3, "z": 0.5, "v": 1.0})["estimate"]["curve"].values)
        finally:
            bnp.set_threads(None)
    np.testing.assert_array_equal(*results)


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"degree": -1}, "degree"),
        ({"degree": 1.5}, "degree"),
        ({"degree": 9}, "degree"),
        ({"kernel": "epan2"}, "kernel"),
        ({"bandwidth": "silverman"}, "bandwidth"),
        ({"bandwidth": -1.0}, "'x'"),
        ({"bandwidth": "lpoly"}, "one regressor"),
        ({"derivative_bandwidth": {"w": 1.0}}, "derivative_bandwidth"),
        ({"bandwidth": "aic", "folds": 5}, "folds"),
        ({"folds": 1}, "folds"),
        ({"folds": 13, "cluster": "cluster"}, "12 clusters"),
        ({"search_rows": 5}, "search_rows"),
    ],
)
def test_bad_options_are_refused_by_name(options, named):
    with pytest.raises(bnp.InputError, match=named):
        kernel_regression("y ~ x + z + v", simulate(100), **options)


@pytest.mark.parametrize("derivative", [None, "x"])
@pytest.mark.parametrize("options", [{}, {"weights": "weight"}, {"se": "classical"}], ids=str)
def test_intervals_at_many_points_are_those_at_few(options, derivative):
    data = survey(3000).astype({"a": pd.CategoricalDtype(ordered=True)})
    fit = fit_at(data, {"x": 0.3, "z": 0.2, "g": 0.3, "a": 0.4}, **options)
    many = bnp.predict(fit, data, derivative=derivative)
    assert len(data) > evaluator(fit).points_per_block
    pd.testing.assert_frame_equal(many[:50], bnp.predict(fit, data[:50], derivative=derivative))


def test_many_clusters_in_batches_choose_nearly_the_best_bandwidth():
    data = survey(6000).round({"x": 0}).assign(family=np.arange(6000) // 2)
    data["y"] = np.sin(data["x"] / 3) + np.random.default_rng(0).normal(size=3000).repeat(2)

    def score(bandwidth):
        fit = kernel_regression("y ~ x", data, bandwidth=bandwidth, cluster="family", draws=0)
        return float(fit["estimate"]["cv_score"])

    # One degree of freedom more or less moves the score by 1 / n.
    assert score("cv-ls") < min(map(score, np.geomspace(0.3, 10, 12))) * (1 + 1 / len(data))
