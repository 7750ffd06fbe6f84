import json
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import make_smoothing_spline

import bnpecon as bnp
from bnpecon.classical import additive, series_regression, smoothing_spline
from bnpecon.core.errors import DataWarning, PredictionWarning
from tests.classical.test_series import AT, DATA, FIGURES, wages

MGCV = json.loads((Path(__file__).parents[1] / "reference" / "mgcv.json").read_text())
BOTH = pytest.mark.parametrize("estimator", [smoothing_spline, additive])


def scipy_spline(data, penalty, weight=None):
    data = data.sort_values("x")
    return make_smoothing_spline(data.x, data.y, weight and data[weight], penalty)


@pytest.mark.parametrize("penalty", [1e-3, 0.1, 100.0])
@pytest.mark.parametrize("weight", [None, "w"])
def test_a_given_penalty_gives_scipys_spline(penalty, weight):
    data = DATA.assign(x=np.linspace(1, 2, 300) ** 2)
    survey = {"weights": weight, "weight_type": weight and "frequency"}
    fit = smoothing_spline("y ~ x", data, penalty=penalty, **survey)
    curve = scipy_spline(data, penalty, weight)
    assert_allclose(bnp.predict(fit, AT).estimate, curve(AT["x"]), atol=1e-6)
    assert_allclose(bnp.predict(fit, AT, derivative="x").estimate, curve(AT["x"], 1), atol=1e-6)


def test_fewer_knots_than_values_make_no_visible_difference():
    data = wages(3000).assign(x=np.linspace(1, 2, 3000) ** 2)
    found = bnp.predict(smoothing_spline("y ~ x", data, penalty=0.05), AT)
    assert (np.abs(found.estimate - scipy_spline(data, 0.05)(AT["x"])) < 1e-3 * found.se).all()


def test_the_heaviest_penalty_gives_the_least_squares_line():
    found = bnp.predict(smoothing_spline("y ~ x", DATA, penalty=1e30), AT)
    assert_allclose(found.estimate, np.polyval(np.polyfit(DATA.x, DATA.y, 1), AT["x"]))


def test_the_restricted_likelihood_is_mgcvs():
    reference = MGCV["spline"]
    fit = smoothing_spline("accel ~ times", bnp.datasets.motorcycle(), se="classical")
    found = bnp.predict(fit, reference["at"])
    assert fit["estimate"]["edf"].item() == pytest.approx(reference["edf"], abs=1e-4)
    assert_allclose(found.estimate, reference["estimate"], atol=1e-4)
    assert_allclose(found.se, reference["se"], rtol=1e-5)


def test_the_additive_model_is_mgcvs():
    reference, data = MGCV["additive"], bnp.datasets.cps().iloc[::20]
    fit = additive("log_wage ~ gender + region | age + education", data, knots=50, se="classical")
    assert_allclose(fit["estimate"]["edf"], reference["edf"], atol=1e-3)
    assert_allclose(fit["estimate"]["coefficient"], reference["coefficient"], atol=1e-6)
    assert_allclose(fit["estimate"]["coefficient_se"], reference["se"], rtol=1e-5)
    for term in (None, "age", "education"):
        found = bnp.predict(fit, reference["at"], term=term).estimate
        assert_allclose(found, reference[term or "estimate"], atol=1e-5)


@pytest.mark.parametrize("cluster", [None, "school"])
def test_cross_validation_finds_the_least_error_of_refits(cluster):
    data = DATA.head(40).assign(x=np.linspace(1, 4, 40), y=lambda d: np.sin(2 * d.x) + d.z / 4)
    data.loc[[0, 39], "school"] = data.school[20]
    unit = data[cluster] if cluster else data.index

    def error(penalty):
        total = 0
        for out in (unit == each for each in set(unit)):
            curve, inside = scipy_spline(data[~out], penalty), data.x[~out]
            edge = data.x[out].clip(inside.min(), inside.max())
            total += (
                (data.y[out] - curve(edge) - (data.x[out] - edge) * curve(edge, 1)) ** 2
            ).sum()
        return total

    penalty = smoothing_spline("y ~ x", data, penalty="cv", cluster=cluster)["estimate"]["penalty"]
    errors = [error(penalty.item() * factor) for factor in (1, 0.95, 1.05, 0.1, 10)]
    assert np.argmin(errors) == 0


def test_components_are_centred_and_add_up():
    fit = additive("y ~ x + z + g", DATA, weights="w")
    at = DATA[["x", "z", "g"]]
    parts = np.array([bnp.predict(fit, at, term=term).estimate for term in at])
    assert_allclose(parts @ DATA.w, 0, atol=1e-9)
    level = np.average(DATA.y, weights=DATA.w)
    assert_allclose(level + parts.sum(axis=0), bnp.predict(fit, at).estimate, atol=1e-9)


def test_a_penalty_may_be_given_for_one_curve():
    estimate = additive("y ~ x + z", DATA, penalty={"x": 1e12})["estimate"]
    assert estimate["penalty"].sel(variable="x") == 1e12
    assert estimate["edf"].sel(variable="x") == pytest.approx(1)


@BOTH
def test_knots_grow_until_a_fast_wave_fits(estimator):
    data = wages(3000).assign(truth=lambda d: np.sin(40 * d.x))
    data["y"] = data.truth + 0.3 * np.random.default_rng(1).normal(size=3000)
    fitted = bnp.predict(estimator("y ~ x", data), data[["x"]]).estimate
    assert np.mean((fitted - data.truth) ** 2) < 0.01


def test_shocks_shared_by_clusters_do_not_pass_for_a_curve():
    rng, freedom = np.random.default_rng(0), []
    school = np.repeat(np.arange(50), 40)
    for _ in range(10):
        x, shock = rng.normal(size=(2, 50))[:, school]
        data = pd.DataFrame({"x": x, "y": x + shock + rng.normal(size=2000), "school": school})
        freedom.append(additive("y ~ x", data, cluster="school", draws=0)["estimate"]["edf"].item())
    assert np.mean(freedom) < 3


@BOTH
@pytest.mark.parametrize("penalty", ["reml", "cv"])
def test_frequency_weights_are_repeated_rows(estimator, penalty):
    weighted = estimator("y ~ x", DATA, penalty=penalty, weights="w", weight_type="frequency")
    repeated = estimator("y ~ x", DATA.loc[DATA.index.repeat(DATA.w)], penalty=penalty)
    assert_allclose(bnp.predict(weighted, AT), bnp.predict(repeated, AT), rtol=1e-6)


@BOTH
def test_units_change_nothing(estimator):
    fit = estimator("y ~ x", 1000 * DATA[["y", "x"]] + 1e9)
    found = bnp.predict(fit, 1000 * pd.DataFrame(AT) + 1e9)[FIGURES] - [1e9, 0, 1e9, 1e9]
    assert_allclose(found / 1000, bnp.predict(estimator("y ~ x", DATA), AT)[FIGURES], atol=1e-6)


@BOTH
@pytest.mark.parametrize("far", [-1e6, 1e6])
def test_a_far_outlier_leaves_the_bulk_resolved(estimator, far):
    plain = bnp.predict(estimator("y ~ x", DATA), AT)
    found = bnp.predict(estimator("y ~ x", DATA.assign(x=np.append(DATA.x[:-1], far))), AT)
    assert (np.abs(found.estimate - plain.estimate) < plain.se).all()
    assert_allclose(found.se, plain.se, rtol=0.2)


@BOTH
def test_values_that_nearly_coincide_count_as_one(estimator):
    data = DATA.assign(x=DATA.x.round(1))
    fits = [estimator("y ~ x", data.assign(x=data.x + gap * (DATA.w == 1))) for gap in (0, 1e-12)]
    assert_allclose(*(bnp.predict(fit, AT) for fit in fits), rtol=1e-6)


@BOTH
def test_a_line_without_noise_is_recovered(estimator):
    found = bnp.predict(estimator("y ~ x", DATA.assign(y=2 * DATA.x)), AT)
    assert_allclose(found.estimate, 2 * found.x, atol=1e-6)


@BOTH
def test_the_curve_goes_on_straight(estimator):
    with pytest.warns(PredictionWarning, match="tangent"):
        found = bnp.predict(estimator("y ~ x", DATA), {"x": [DATA.x.min(), 0, -9]}, derivative="x")
    assert_allclose(found.estimate, found.estimate[0])


def test_a_linear_term_that_the_curves_explain_is_named():
    with pytest.warns(DataWarning, match="both"):
        fit = additive("y ~ both | x + z", DATA.assign(both=DATA.x - DATA.z))
    assert np.isnan(fit["estimate"]["coefficient"].item())
    assert_allclose(fit["estimate"]["edf"], additive("y ~ x + z", DATA)["estimate"]["edf"])


def test_a_large_factor_needs_no_dense_matrix():
    rng, rows, levels = np.random.default_rng(0), 100_000, 400
    data, premium = wages(rows).assign(job=rng.integers(levels, size=rows)), rng.normal(size=levels)
    data["y"] += premium[data.job]
    additive("y ~ g | x", DATA)
    tracemalloc.start()
    estimate = additive("y ~ C(job) + g | x + z", data)["estimate"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows * levels * 8 / 3
    errors = estimate["coefficient"][: levels - 1] - (premium[1:] - premium[0])
    assert np.abs(errors / estimate["coefficient_se"][: levels - 1]).max() < 5


@pytest.mark.parametrize(
    ("estimator", "formula", "options", "message"),
    [
        (smoothing_spline, "y ~ x + z", {}, "use additive"),
        (smoothing_spline, "y ~ g", {}, "categories"),
        (smoothing_spline, "y ~ I(x > 2)", {}, "x > 2"),
        (smoothing_spline, "y ~ x", {"penalty": -1}, "positive"),
        (smoothing_spline, "y ~ x", {"penalty": "relm"}, "Did you mean 'reml'"),
        (smoothing_spline, "y ~ x", {"folds": 5}, "penalty='cv'"),
        (additive, "y ~ x", {"method": "splin"}, "Did you mean 'spline'"),
        (additive, "y ~ x", {"knots": 0}, "knots"),
        (additive, "y ~ z | x", {"penalty": {"z": 1}}, "no continuous smooth variable"),
    ],
)
def test_bad_options_are_refused(estimator, formula, options, message):
    with pytest.raises(bnp.InputError, match=message):
        estimator(formula, DATA, **options)


@pytest.mark.slow
@pytest.mark.parametrize("estimator", [smoothing_spline, additive, series_regression])
def test_intervals_cover_a_sharply_bent_curve_and_its_slope(estimator):
    rng, x, covered = np.random.default_rng(0), np.linspace(0.02, 0.98, 25), []
    truths = {None: np.log(x + 0.05) / 2, "x": 0.5 / (x + 0.05)}
    for _ in range(300):
        data = pd.DataFrame({"x": rng.random(1000)})
        data["y"] = np.log(data.x + 0.05) / 2 + (0.3 + 0.5 * data.x) * rng.normal(size=1000)
        fit = estimator("y ~ x", data, draws=0)
        tables = {d: bnp.predict(fit, {"x": x}, derivative=d) for d in truths}
        covered.append(
            [((t.lower < truths[d]) & (truths[d] < t.upper)).mean() for d, t in tables.items()]
        )
    assert_allclose(np.mean(covered, axis=0), 0.95, atol=0.02)
