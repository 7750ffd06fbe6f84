import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bnpecon as bnp
from bnpecon.analysis.evaluators import evaluator
from tests.classical.semiparametric_oracles import design_se, simulated, smoother
from tests.simulated import survey

BANDWIDTH = {"x": 0.08, "z": 0.2}
AT = pd.DataFrame({"x": [0.1, 0.5, 0.8], "z": [0.7, 0.4, 0.95], "a": [1.0, 0.0, -1.0]})


def backfit(formula, data, **options):
    return bnp.classical.additive(formula, data, method="backfitting", **options)


def curved(rows, seed=0):
    data = simulated(rows, seed)
    return data.assign(y=data["y"] + 0.5 * data["b"] + 2 * data["z"] ** 2)


def swept(data, outcomes, weight):
    """The textbook's loop on each column: the smoothers, and what each last smoothed."""
    own = {name: smoother(data[name], data[name], h, weight) for name, h in BANDWIDTH.items()}
    shares, rests = weight / weight.sum(), {}
    curves = dict.fromkeys(own, 0 * outcomes)
    for _ in range(40):
        for name, other in ("xz", "zx"):
            rests[name] = outcomes - shares @ outcomes - curves[other]
            fitted = own[name] @ rests[name]
            curves[name] = fitted - shares @ fitted
    return own, rests, curves


def test_fit_is_where_the_textbook_loop_ends():
    data = curved(150)
    fit = backfit("y ~ a | x + z", data, bandwidth=BANDWIDTH, weights="weight", cluster="school")
    a, y, weight = data[["a", "y", "weight"]].to_numpy().T
    shares, identity = weight / weight.sum(), np.eye(len(y))
    own, rests, curves = swept(data, identity, weight)
    remove = identity - shares - curves["x"] - curves["z"]
    to_beta = (remove @ a * weight) @ remove / (weight @ (remove @ a) ** 2)
    to_rest = identity - np.outer(a, to_beta)
    residual = remove @ to_rest @ y

    def check(table, weights):
        assert_allclose(table["estimate"], weights @ y, rtol=1e-6)
        # Centring's shift, a few thousandths here, is left out of the residuals of sparse rows.
        assert_allclose(table["se"], design_se(weights, residual, data["school"]), rtol=2e-3)

    whole = shares @ to_rest + np.outer(AT["a"], to_beta)
    for number, (name, h) in enumerate(BANDWIDTH.items()):
        level, slope = (smoother(data[name], AT[name], h, weight, power=k) for k in (0, 1))
        component = (level - shares @ own[name]) @ rests[name] @ to_rest
        check(bnp.predict(fit, AT, term=name), component)
        check(bnp.predict(fit, AT, derivative=name), slope @ rests[name] @ to_rest)
        slopes = smoother(data[name], data[name], h, weight, power=1)
        check(bnp.effects(fit).loc[[name]], (shares @ slopes @ rests[name] @ to_rest)[None])
        assert fit["estimate"]["edf"][number] == pytest.approx(np.trace(curves[name] @ to_rest))
        assert abs(shares @ bnp.predict(fit, data, term=name)["estimate"]) < 1e-8
        whole = whole + component
    check(bnp.predict(fit, AT), whole)
    check(bnp.effects(fit).loc[["a"]], to_beta[None])
    assert fit["estimate"]["converged"] == 1


def test_rounding_many_rows_costs_a_sliver_of_a_standard_error():
    data = curved(1500).assign(y=lambda d: d["y"] - d["a"] + 30 * d["x"])
    fit = backfit("y ~ x + z", data, bandwidth=BANDWIDTH)
    curves = swept(data, data["y"].to_numpy(), np.ones(len(data)))[2]
    table = bnp.predict(fit, data[:200], term="x")
    # Steps of h / 8 disturb each weight, and so the fit, by 1 / (8 √24) = 0.026 of its size.
    assert (np.abs(table["estimate"] - curves["x"][:200]) < 4 * 0.026 * table["se"]).all()


def test_infinite_bandwidths_are_least_squares():
    data = curved(150)
    line = bnp.classical.series_regression("y ~ a + x + z", data, degree=1)
    fit = backfit("y ~ a | x + z", data, bandwidth=np.inf)
    assert_allclose(bnp.predict(fit, AT)["estimate"], bnp.predict(line, AT)["estimate"])
    assert_allclose(bnp.cross_validate(fit), bnp.cross_validate(line), rtol=1e-6)
    assert_allclose(fit["estimate"]["edf"], 1)


def test_leave_one_out_is_close_to_refitting_even_for_an_isolated_row():
    data = curved(100)
    data.loc[0, "x"] = 1.28
    fit = backfit("y ~ a | x + z", data, bandwidth=BANDWIDTH)
    quick, refitted = bnp.cross_validate(fit), bnp.cross_validate(fit, folds=100)
    assert quick["rmse"] == pytest.approx(refitted["rmse"], rel=0.02)


@pytest.mark.parametrize("rule", ["cv-ls", "aic", "plug-in"])
def test_chosen_bandwidths_recover_the_components(rule):
    data = curved(2000).assign(side=lambda d: d["b"].map({0: "left", 1: "right"}))
    fit = backfit("y ~ a | x + z + side", data.assign(y=data["y"] + data["b"]), bandwidth=rule)
    for name, truth in {"x": np.sin(6 * data["x"]), "z": 2 * data["z"] ** 2}.items():
        table = bnp.predict(fit, data[:300], term=name)
        errors = table["estimate"] - (truth - truth.mean())[:300]
        assert np.mean(errors**2) < 4 * np.mean(table["se"] ** 2) < 0.01
    effect = bnp.effects(fit).loc["side[right]"]
    assert effect["estimate"] == pytest.approx(1, abs=3.5 * effect["se"])
    assert set(evaluator(fit).criterion()["variable"]) == {"x", "z", "side"}


def test_failure_to_converge_is_reported():
    data = simulated(300).assign(z=lambda d: d["x"] + 1e-3 * d["z"])
    with pytest.warns(bnp.ConvergenceWarning, match="did not converge"):
        fit = backfit("y ~ a + b | x + z", data, bandwidth=0.1)
    assert fit["estimate"]["converged"] == 0
    assert "did not converge" in str(bnp.summary(fit))
    assert bnp.cross_validate(fit)["rmse"] < 1.15 * data["e"].std()


def test_collinear_terms_are_named_and_change_nothing():
    data = curved(150).assign(months=lambda d: 12 * d["x"], twice=lambda d: 2 * d["a"])
    with pytest.warns(bnp.DataWarning, match="twice.*months"):
        fit = backfit("y ~ a + twice | x + months", data, bandwidth=0.1)
    clean = backfit("y ~ a | x", data, bandwidth=0.1)
    assert_allclose(*(bnp.predict(each, data[:5])["estimate"] for each in (fit, clean)))


def test_options_of_the_other_method_are_refused():
    with pytest.raises(bnp.InputError, match="no use for penalty"):
        backfit("y ~ x + z", curved(50), penalty="cv")
    with pytest.raises(bnp.InputError, match="no use for bandwidth"):
        bnp.classical.additive("y ~ x + z", curved(50), bandwidth=0.1)


def test_an_average_of_many_slopes_is_the_mean_of_the_slopes():
    data = survey(5000)
    data["x"] += np.random.default_rng(0).random(len(data)) / 1024
    fit = bnp.classical.additive("y ~ x + z", data, method="backfitting", bandwidth=0.3)
    slopes, effect = bnp.predict(fit, data, derivative="x", band=None), bnp.effects(fit).loc["x"]
    assert abs(slopes["estimate"].mean() - effect["estimate"]) < 0.01 * effect["se"]
