import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import bnpecon as bnp
from bnpecon import classical
from bnpecon.analysis.evaluators import evaluator
from bnpecon.analysis.specification.bootstrap import Residuals
from bnpecon.analysis.specification.directions import Direction
from bnpecon.analysis.specification.nulls import Model, read_null
from tests.classical.semiparametric_oracles import simulated

SURVEY = {"weights": "weight", "cluster": "school"}
# The estimator, its formula, the null, a mean under the null, and a departure from it.
HYPOTHESES = {
    "parametric": ("kernel_regression", "y ~ x", "y ~ x", "1 + x", "0.4 * sin(9 * x)"),
    "irrelevant": ("kernel_regression", "y ~ x + z", "y ~ x", "sin(6 * x)", "4 * (z - 0.5) ** 2"),
    "constant": ("smooth_coefficient", "y ~ a | x", "constant", "sin(6 * x) + a", "0.7 * a * x"),
}


def rejections(hypothesis, replications, design, departs=False):
    estimator, formula, null, mean, departure = HYPOTHESES[hypothesis]
    count = 0
    for seed in range(replications):
        data = simulated(400, seed, shared=0.5 * bool(design))
        data["y"] = data.eval(f"{mean} + {int(departs)} * {departure} + e")
        fit = getattr(classical, estimator)(formula, data, bandwidth=0.2, draws=0, **design)
        count += bnp.specification_test(fit, null, draws=199, random_seed=seed)["p_value"] <= 0.05
    return count / replications


@pytest.mark.slow
@pytest.mark.parametrize("design", [{}, SURVEY], ids=["plain", "survey"])
@pytest.mark.parametrize("hypothesis", HYPOTHESES)
def test_true_nulls_are_rejected_at_the_stated_level(hypothesis, design):
    # The rate errs by 0.007, so this is the level give or take three of those.
    assert 0.03 <= rejections(hypothesis, 1000, design) <= 0.07


@pytest.mark.parametrize("hypothesis", HYPOTHESES)
def test_false_nulls_are_rejected_and_true_ones_are_not(hypothesis):
    assert rejections(hypothesis, 4, SURVEY, departs=True) >= 0.75
    assert rejections(hypothesis, 8, SURVEY) <= 0.25


def test_sums_are_those_of_refitting_to_flipped_residuals():
    data = simulated(200).sort_values("x")
    fit = Model.of(evaluator(classical.kernel_regression("y ~ x", data, bandwidth=1, **SURVEY)))
    residuals = Residuals(fit, read_null(fit, "y ~ x"))
    x, y, cluster = data["x"].to_numpy(), data["y"].to_numpy(), fit.sample.design.cluster
    weight, line = fit.sample.design.weight, np.column_stack([np.ones(len(x)), x])
    kernel = np.exp(-0.5 * ((x[:, None] - x) / 0.1) ** 2)

    def errors(outcome, weight):
        return outcome - line @ np.linalg.solve(line.T * weight @ line, line.T * weight @ outcome)

    def total(outcome):
        return (weight * errors(outcome, weight)) @ kernel @ (weight * errors(outcome, weight))

    jackknife = sum(errors(y, weight * (cluster != k)) * (cluster == k) for k in range(50))
    flipped = (errors(y, weight) + jackknife) / 2
    unit = np.abs(residuals.by_unit.toarray()).argmax(axis=0)
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (4000, len(set(cluster))))
    scores = residuals.score(Direction([sparse.eye_array(len(x), format="csr")], kernel), signs)
    sums = np.array([total(y), *(total(flipped * row[unit]) for row in signs[:5])])
    assert len(set(zip(unit, cluster, strict=True))) == signs.shape[1]
    assert_allclose(np.polyval(np.polyfit(sums, scores[:6], 1), sums), scores[:6], atol=1e-6)
    assert abs(scores[1:].mean()) < 4 / np.sqrt(len(signs))
    assert scores[1:].std() == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(
    ("estimator", "formula", "null", "name"),
    [
        ("kernel_regression", "y ~ x + z", "y ~ x", "y ~ f(x)"),
        ("kernel_regression", "y ~ x + z", "y ~ x | 1", "y ~ x"),
        ("kernel_regression", "y ~ x + z", "y ~ z | x", "y ~ z + f(x)"),
        ("kernel_regression", "y ~ x + z", "y ~ x * z", "y ~ x + z + x:z"),
        ("kernel_regression", "y ~ x + z + C(b)", "y ~ x + b", "y ~ f(x, b)"),
        ("series_regression", "y ~ x", "y ~ x + log(x)", "y ~ x + log(x)"),
        ("smoothing_spline", "y ~ x", "y ~ 1", "y ~ 1"),
        ("additive", "y ~ a | x + z", "y ~ x + z", "y ~ f(x) + f(z)"),
        ("partially_linear", "y ~ a | x", "constant", "y ~ a"),
        ("smooth_coefficient", "y ~ a + b | x", "constant", "y ~ a + b + f(x)"),
        ("smooth_coefficient", "y ~ a + b | x", "y ~ a + x", "y ~ f(x) a + f(x)"),
    ],
)
def test_null_is_read_as_documented(estimator, formula, null, name):
    fit = getattr(classical, estimator)(formula, simulated(200), draws=0)
    result = bnp.specification_test(fit, null, draws=19)
    assert result.name == name
    assert list(result.index) == ["statistic", "p_value"]


def test_units_row_order_and_counted_rows_change_nothing():
    data = simulated(300).assign(count=np.arange(300) % 3 + 1)

    def result(data, **design):
        fit = classical.smooth_coefficient("y ~ a + b | x", data, bandwidth=np.inf, **design)
        return bnp.specification_test(fit, "constant", random_seed=1)

    repeated = data.loc[data.index.repeat(data["count"])].sample(frac=1, random_state=0)
    converted = repeated.assign(
        y=repeated["y"] * 1e3, a=repeated["a"] * 1e-4, x=repeated["x"] + 1e3
    )
    expected = result(data, weights="count", weight_type="frequency")
    assert_allclose(result(converted), expected, rtol=1e-4)


def test_quadratic_wage_profile_is_rejected_in_the_lecture_data(oaxaca):
    fit = classical.kernel_regression("lnwage ~ age", oaxaca, draws=0)
    assert bnp.specification_test(fit, "lnwage ~ age + I(age**2)", random_seed=1)["p_value"] < 0.01


@pytest.mark.parametrize(
    ("null", "message"),
    [
        ("linear", "'constant' or a formula"),
        ("x ~ a", "outcome 'x'"),
        ("y ~ a + z", "'z', which is no regressor"),
        ("y ~ a + log(a)", "infinite"),
        ("y ~ x^2", r"'y ~ x\^2' has a power"),
        ("y ~ ", "nothing after"),
        ("y ~ a | x", "leaves nothing"),
    ],
)
def test_bad_nulls_are_named(null, message):
    fit = classical.partially_linear("y ~ a | x", simulated(60), draws=0)
    with pytest.raises(bnp.InputError, match=message):
        bnp.specification_test(fit, null)


def test_fits_that_cannot_be_tested_are_refused():
    data = simulated(60).assign(half1=lambda d: 2 * d["b"], half2=lambda d: 2 - 2 * d["b"])
    with pytest.raises(bnp.InputError, match="needs a regression"):
        bnp.specification_test(classical.kernel_density("y", data), "constant")
    fit = classical.kernel_regression("y ~ x", data, replicate_weights="half", draws=0)
    with pytest.raises(bnp.InputError, match="replicate_weights"):
        bnp.specification_test(fit, "y ~ x")
