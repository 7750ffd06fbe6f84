import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bnpecon as bnp
from bnpecon.analysis.evaluators import evaluator
from bnpecon.classical import smooth_coefficient
from tests.classical.semiparametric_oracles import NP, design_se, local_weights, simulated

TERMS = ["Intercept", "a", "b"]
POINTS = [0.1, 0.5, 0.8]


def varied(rows, seed=0):
    data = simulated(rows, seed)
    return data.assign(y=data["y"] + np.cos(4 * data["x"]) * data["a"])


def with_constant(data, names):
    return np.column_stack([np.ones(len(data)), data[names]]).astype(float)


def held_out_score(z, covariates, y, bandwidth, weight, group):
    errors = np.empty(len(y))
    for row in range(len(y)):
        weights = local_weights(z, z[row], bandwidth, weight * (group != group[row]), covariates)
        errors[row] = y[row] - covariates[row] @ (weights @ y)[: covariates.shape[1]]
    return np.average(errors**2, weights=weight)


@pytest.mark.parametrize("smooth", ["z", "z + u"])
def test_local_constant_agrees_with_np(smooth):
    bandwidth = {each: NP["bandwidth"][each] for each in smooth.split(" + ")}
    fit = smooth_coefficient(f"y ~ a + b | {smooth}", NP["data"], bandwidth=bandwidth, degree=0)
    found = [bnp.predict(fit, NP["at"], term=term)["estimate"] for term in TERMS]
    assert_allclose(np.transpose(found), NP["varying"][smooth]["coefficient"], rtol=1e-7)
    assert_allclose(bnp.predict(fit, NP["at"])["estimate"], NP["varying"][smooth]["mean"])


def test_search_finds_the_bandwidth_of_np():
    estimate = smooth_coefficient("y ~ a + b | z", NP["data"], degree=0)["estimate"]
    assert estimate["bandwidth"].item() == pytest.approx(NP["searched"]["bandwidth"], rel=0.01)
    assert estimate["cv_score"].item() == pytest.approx(NP["searched"]["score"], rel=1e-5)


def test_curves_slopes_and_effects_are_the_printed_formula():
    data = varied(150)
    fit = smooth_coefficient(
        "y ~ a + C(b) | x", data, bandwidth=0.15, weights="weight", cluster="school"
    )
    covariates, y, weight = with_constant(data, ["a", "b"]), data["y"].to_numpy(), data["weight"]
    own, at = (
        np.array([local_weights(data["x"], p, 0.15, weight, covariates) for p in points])
        for points in (data["x"], POINTS)
    )
    residual = y - np.einsum("ia,ia->i", covariates, own[:, :3] @ y)

    def check(table, weights):
        assert_allclose(table["estimate"], weights @ y, rtol=1e-6)
        assert_allclose(table["se"], design_se(weights, residual, data["school"]), rtol=1e-6)

    for k, term in enumerate(evaluator(fit).terms):
        check(bnp.predict(fit, {"x": POINTS}, term=term), at[:, k])
        check(bnp.predict(fit, {"x": POINTS}, term=term, derivative="x"), at[:, 3 + k])
    check(bnp.predict(fit, {"x": POINTS, "a": 2, "b": 1}), at[:, 0] + 2 * at[:, 1] + at[:, 2])
    slopes = np.einsum("ia,iaj->ij", covariates, own[:, 3:])
    each = np.array([own[:, 1], own[:, 2], slopes])
    check(bnp.effects(fit), np.average(each, axis=1, weights=weight))


def test_intervals_are_centred_on_a_narrower_local_parabola():
    data = varied(200)
    fit = smooth_coefficient("y ~ a | x", data, bandwidth=0.15)
    table = bnp.predict(fit, {"x": POINTS}, term="a")
    covariates = with_constant(data, ["a"])
    expected = [local_weights(data["x"], p, 0.12, 1, covariates, 2)[1] @ data["y"] for p in POINTS]
    assert_allclose((table["lower"] + table["upper"]) / 2, expected)


@pytest.mark.parametrize("clustered", [False, True])
def test_bandwidth_minimises_the_held_out_score(clustered):
    data = varied(120)
    design = {"weights": "weight"} | ({"cluster": "school"} if clustered else {})
    fit = smooth_coefficient("y ~ a | x", data, **design)
    group = data["school"].to_numpy() if clustered else np.arange(len(data))
    x, y, weight = data[["x", "y", "weight"]].to_numpy().T
    scores = [
        held_out_score(x, with_constant(data, ["a"]), y, h, weight, group)
        for h in fit["estimate"]["bandwidth"].item() * np.array([1, 0.5, 0.95, 1.05, 2])
    ]
    assert fit["estimate"]["cv_score"] == pytest.approx(scores[0])
    assert bnp.cross_validate(fit)["rmse"] ** 2 == pytest.approx(scores[0])
    assert np.argmin(scores) == 0
    assert evaluator(fit).criterion()["criterion"].min() == pytest.approx(scores[0])


def test_lecture_example(oaxaca):
    names = ["educ", "exper", "tenure", "female", "married", "divorced"]
    fit = smooth_coefficient(f"lnwage ~ {' + '.join(names)} | age", oaxaca)
    age, y = oaxaca[["age", "lnwage"]].to_numpy(float).T
    covariates, bandwidth = with_constant(oaxaca, names), fit["estimate"]["bandwidth"].item()

    def score(h):
        local = {x: local_weights(age, x, h, 1, covariates)[:7] for x in np.unique(age)}
        hat = np.array([row @ local[x] for x, row in zip(age, covariates, strict=True)])
        return np.mean(((y - hat @ y) / (1 - np.diag(hat))) ** 2)

    assert fit["estimate"]["cv_score"] == pytest.approx(score(bandwidth))
    assert score(bandwidth) < min(score(0.97 * bandwidth), score(1.03 * bandwidth))
    points = np.linspace(*np.percentile(age, [1, 99]), 20)
    expected = [local_weights(age, x, bandwidth, 1, covariates)[1] @ y for x in points]
    assert_allclose(bnp.predict(fit, {"age": points}, term="educ")["estimate"], expected)


def test_rounding_many_rows_costs_a_sliver_of_a_standard_error():
    data = varied(20_000)
    fit = smooth_coefficient("y ~ a + b | x", data, bandwidth=0.04, draws=0)
    covariates = with_constant(data, ["a", "b"])
    weights = np.array([local_weights(data["x"], p, 0.04, 1, covariates)[1] for p in POINTS])
    table = bnp.predict(fit, {"x": POINTS}, term="a")
    assert (np.abs(table["estimate"] - weights @ data["y"]) < 0.05 * table["se"]).all()
    assert_allclose(table["se"], np.sqrt(weights**2 @ data["e"] ** 2), rtol=0.03)
    effect = bnp.effects(fit).loc["a"]
    assert effect["lower"] - effect["se"] < 1 + np.cos(4 * data["x"]).mean()
    assert effect["upper"] + effect["se"] > 1 + np.cos(4 * data["x"]).mean()


@pytest.mark.parametrize("method", ["kernel", "series"])
def test_coefficient_that_varies_with_two_variables(method):
    data = simulated(2000).assign(y=lambda d: d["y"] + d["a"] * (d["x"] - d["z"] ** 2))
    at = pd.DataFrame({"x": [0.2, 0.5, 0.7], "z": [0.4, 0.3, 0.8]})
    table = bnp.predict(smooth_coefficient("y ~ a + b | x + z", data, method=method), at, term="a")
    assert (np.abs(table["estimate"] - 1 - at["x"] + at["z"] ** 2) < 4 * table["se"]).all()
    assert (table["se"] < 0.1).all()


def test_coefficient_without_local_variation_is_nan_and_spoils_no_other():
    data = varied(400).assign(b=lambda d: d["b"] * (d["x"] > 0.5))
    fit = smooth_coefficient("y ~ b + a | x", data, bandwidth=0.06, kernel="epanechnikov")
    alone = smooth_coefficient("y ~ a | x", data, bandwidth=0.06, kernel="epanechnikov")
    at = pd.DataFrame({"x": 0.2, "a": 1.0, "b": [0.0, 1.0]})
    with pytest.warns(bnp.PredictionWarning):
        whole, of_a, of_b = (
            bnp.predict(fit, at, term=term)["estimate"] for term in (None, "a", "b")
        )
    assert np.isnan([whole[1], of_b[0]]).all()
    assert whole[0] == pytest.approx(bnp.predict(alone, at)["estimate"][0])
    assert of_a[0] == pytest.approx(bnp.predict(alone, at, term="a")["estimate"][0])


@pytest.mark.parametrize("method", ["kernel", "series"])
def test_collinear_term_is_named_and_changes_nothing(method):
    data = varied(200).assign(twice=lambda d: 2 * d["a"])
    with pytest.warns(bnp.DataWarning, match="twice"):
        fit = smooth_coefficient("y ~ a + twice | x", data, method=method)
    clean = smooth_coefficient("y ~ a | x", data, method=method)
    assert_allclose(*(bnp.predict(each, data[:5])["estimate"] for each in (fit, clean)), rtol=1e-5)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ a + x | x", {}, "'x' stands on both sides"),
        ("y ~ a | x", {"bandwidth": "plug-in"}, "Unknown bandwidth rule"),
        ("y ~ a | x", {"basis": "natural"}, "no use for basis"),
        ("y ~ a | x", {"method": "series", "kernel": "uniform"}, "no use for kernel"),
        ("y ~ C(school) | x + z", {}, "150 terms"),
    ],
)
def test_bad_options_are_named(formula, options, message):
    with pytest.raises(bnp.InputError, match=message):
        smooth_coefficient(formula, simulated(500), **options)
