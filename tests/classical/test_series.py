import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import CubicSpline

import bnpecon as bnp
from bnpecon.classical import series_regression
from bnpecon.classical.series import SeriesRegression, choose_series
from bnpecon.core.errors import DataWarning, PredictionWarning
from bnpecon.core.query import Query
from bnpecon.intake import prepare

BASES = ["bspline", "natural", "truncated-power", "polynomial", "fractional"]
FIGURES = ["estimate", "se", "lower", "upper"]
AT = {"x": [1.2, 2.0, 3.7]}


def wages(rows=300, seed=0):
    rng = np.random.default_rng(seed)
    x, z = rng.uniform(1, 4, (2, rows))
    g = rng.choice(list("abc"), rows)
    y = np.sin(2 * x) + 0.2 * x * z + (g == "b") + 0.1 * x * rng.normal(size=rows)
    counts, school = rng.integers(1, 4, rows), rng.integers(12, size=rows)
    return pd.DataFrame({"y": y, "x": x, "z": z, "g": g, "w": counts, "school": school})


DATA = wages()


def ols(columns, y, weight=None):
    """Coefficients and their HC1 covariance, as printed."""
    weight = np.ones(len(y)) if weight is None else np.asarray(weight)
    solver = np.linalg.pinv(columns * np.sqrt(weight)[:, None]) * np.sqrt(weight)
    coefficient = solver @ y
    spread = solver * np.asarray(y - columns @ coefficient)
    return coefficient, spread @ spread.T * len(y) / (len(y) - columns.shape[1])


def truncated_powers(x, degree, knots):
    x = np.asarray(x)[:, None]
    return np.hstack([x ** np.arange(degree + 1), np.maximum(x - knots, 0) ** degree])


def form(fit):
    return json.loads(fit.attrs["options"])["form"]


WRITTEN_OUT = [
    ({"basis": "polynomial", "degree": 4}, lambda x: truncated_powers(x, 4, [])),
    ({"degree": 2, "knots": [1.5, 3]}, lambda x: truncated_powers(x, 2, [1.5, 3])),
    ({"degree": 1, "knots": [2.5]}, lambda x: truncated_powers(x, 1, [2.5])),
    ({"knots": 3}, lambda x: truncated_powers(x, 3, DATA.x.quantile([0.25, 0.5, 0.75]).values)),
    ({"basis": "truncated-power", "knots": [2, 3]}, lambda x: truncated_powers(x, 3, [2, 3])),
    (
        {"basis": "natural", "knots": [2, 3]},
        lambda x: CubicSpline([DATA.x.min(), 2, 3, DATA.x.max()], np.eye(4), bc_type="natural")(x),
    ),
    (
        {"basis": "fractional", "powers": [-1, -1, 0, 0]},
        lambda x: np.column_stack([x**0, 1 / x, np.log(x) / x, np.log(x), np.log(x) ** 2]),
    ),
]


@pytest.mark.parametrize(("options", "columns"), WRITTEN_OUT)
def test_each_basis_is_least_squares_on_its_columns(options, columns):
    fit, x = series_regression("y ~ x", DATA, draws=0, **options), np.array(AT["x"])
    coefficient, covariance = ols(columns(DATA.x.values), DATA.y)
    slopes = (columns(x + 1e-6) - columns(x - 1e-6)) / 2e-6
    for derivative, rows in [(None, columns(x)), ("x", slopes)]:
        found = bnp.predict(fit, AT, derivative=derivative)
        assert_allclose(found["estimate"], rows @ coefficient, rtol=1e-5)
        assert_allclose(found["se"], np.sqrt(np.diag(rows @ covariance @ rows.T)), rtol=1e-5)
        assert_allclose(found["upper"] - found["estimate"], 1.959964 * found["se"], rtol=1e-6)
    if options.get("basis") in ("polynomial", "truncated-power", "fractional"):
        assert_allclose(fit["estimate"]["coefficient"], coefficient, rtol=1e-6)
        assert_allclose(fit["estimate"]["coefficient_se"], np.sqrt(np.diag(covariance)), rtol=1e-6)


def test_degree_one_is_least_squares_with_its_table():
    estimate = series_regression("y ~ x + z + g", DATA, degree=1)["estimate"]
    columns = np.column_stack([np.ones(300), DATA.x, DATA.z, DATA.g == "b", DATA.g == "c"])
    coefficient, covariance = ols(columns, DATA.y)
    assert list(estimate["term"].values) == ["Intercept", "x", "z", "g[b]", "g[c]"]
    assert_allclose(estimate["coefficient"], coefficient)
    assert_allclose(estimate["coefficient_se"], np.sqrt(np.diag(covariance)))


def test_total_degree_has_the_cross_products():
    fit = series_regression("y ~ x + z", DATA, basis="polynomial", degree=2, interactions="total")
    x, z = DATA.x, DATA.z
    columns = {"Intercept": x**0, "x": x, "x^2": x**2, "z": z, "z^2": z**2, "x:z": x * z}
    coefficient, _ = ols(pd.DataFrame(columns).values, DATA.y)
    assert_allclose(fit["estimate"]["coefficient"].sel(term=list(columns)), coefficient)


def test_a_tensor_with_a_category_fits_each_group_apart():
    fit = series_regression("y ~ x + g", DATA, knots=[2.5], interactions="tensor")
    alone = series_regression("y ~ x", DATA.query("g == 'c'"), knots=[2.5])
    assert_allclose(bnp.predict(fit, AT | {"g": "c"}).estimate, bnp.predict(alone, AT).estimate)


def test_bootstrap_errors_agree_with_robust_ones():
    robust = bnp.predict(series_regression("y ~ x", DATA, knots=2), AT)
    fit = series_regression("y ~ x", DATA, knots=2, se="bootstrap", draws=2000, random_seed=1)
    ratio = bnp.predict(fit, AT)["se"] / robust["se"]
    assert 0 < np.abs(ratio - 1).max() < 4 / np.sqrt(2 * 2000)


@pytest.mark.parametrize(("degree", "rmse"), [(1, 0.45840), (2, 0.42509)])
def test_the_lectures_lower_degrees(oaxaca, degree, rmse):
    formula = "lnwage ~ educ + exper + tenure + female + age"
    fit = series_regression(
        formula, oaxaca, basis="polynomial", degree=degree, interactions="total"
    )
    assert bnp.cross_validate(fit)["rmse"] == pytest.approx(rmse, abs=5e-6)


def test_the_lectures_cubic(oaxaca):
    formula = "lnwage ~ educ + exper + tenure + female + age"
    fit = series_regression(formula, oaxaca, basis="polynomial", degree=3, interactions="total")
    scores = bnp.cross_validate(fit)
    assert fit["estimate"]["rank"] == 50
    assert_allclose(scores[["rmse", "log_mse", "mae"]], [0.4244, -1.7144, 0.2895], atol=5e-5)
    assert scores["pseudo_r2"] == pytest.approx(0.36344, abs=5e-6)


@pytest.mark.parametrize(
    ("se", "errors"), [("classical", [0.003391, 0.00501]), ("robust", [0.003544, 0.006699])]
)
def test_the_lectures_tensor_of_splines(oaxaca, se, errors):
    knots = {"age": [40], "exper": [float(oaxaca.exper.max()) / 2]}
    options = {"basis": "truncated-power", "knots": knots, "interactions": "tensor", "se": se}
    with pytest.warns(DataWarning, match="rank 24 of 25"):
        fit = series_regression("lnwage ~ age + exper", oaxaca, **options)
    effects = bnp.effects(fit)
    assert_allclose(effects["estimate"], [0.0360234, 0.0082594], rtol=0, atol=5e-8)
    assert (np.abs(effects["se"] - errors) < [5e-7, 5e-6 if se == "classical" else 5e-7]).all()


@pytest.mark.parametrize("clustered", [False, True])
@pytest.mark.parametrize("tied", [False, True])
def test_candidates_are_scored_by_refitting_without_each_unit(clustered, tied):
    data = DATA.head(120).assign(x=DATA.x.round(0 if tied else 9) + DATA.w * tied / 4)
    survey = {"weights": "w", "cluster": "school" if clustered else None}
    fit = series_regression("y ~ x", data, basis="polynomial", draws=0, **survey)
    unit, expected = data.school if clustered else data.index, []
    for degree in (1, 2, 3):
        columns, errors = truncated_powers(data.x, degree, []), np.empty(len(data))
        for out in (unit == each for each in set(unit)):
            coefficient, _ = ols(columns[~out], data.y[~out], data.w[~out])
            errors[out] = data.y[out] - columns[out] @ coefficient
        expected.append(np.average(errors**2, weights=data.w))
    assert_allclose(fit["estimate"]["candidate_score"][:3], expected, rtol=1e-6)
    assert fit["estimate"]["cv_score"] == fit["estimate"]["candidate_score"].min()


def test_as_many_folds_as_rows_leave_one_out():
    scores = [
        series_regression("y ~ x", DATA, knots=2, folds=folds)["estimate"]["cv_score"].item()
        for folds in (None, 300, 5)
    ]
    assert scores[1] == pytest.approx(scores[0], rel=1e-7)
    assert scores[2] != pytest.approx(scores[0], rel=1e-7)


def test_the_search_finds_fractional_powers():
    noise = np.random.default_rng(1).normal(size=300)
    data = DATA.assign(y=DATA.x**-2 + 0.01 * DATA.x**3 + np.log(DATA.z) + 1e-6 * noise)
    curves = form(series_regression("y ~ x + z", data, basis="fractional"))["curves"]
    assert curves["x"]["powers"] == [-2, 3]
    assert 0 in curves["z"]["powers"]


def test_the_search_finds_a_fast_wave():
    data = wages(2000).assign(truth=lambda d: np.sin(15 * d.x))
    data["y"] = data.truth + 0.3 * np.random.default_rng(1).normal(size=2000)
    fitted = bnp.predict(series_regression("y ~ x", data), data[["x"]])["estimate"]
    assert np.mean((fitted - data.truth) ** 2) < 0.01


@pytest.mark.parametrize("basis", BASES)
def test_frequency_weights_are_repeated_rows(basis):
    weighted = series_regression("y ~ x", DATA, basis=basis, weights="w", weight_type="frequency")
    repeated = series_regression("y ~ x", DATA.loc[DATA.index.repeat(DATA.w)], basis=basis)
    assert_allclose(bnp.predict(weighted, AT), bnp.predict(repeated, AT), rtol=1e-7)


@pytest.mark.parametrize("interactions", [False, "total", "tensor"])
@pytest.mark.parametrize("basis", BASES[:4])
def test_units_change_nothing(basis, interactions):
    def moved(frame):
        return frame.assign(x=1000 * frame.x + 1e9, z=frame.z / 1e6)

    at, options = pd.DataFrame(AT | {"z": 2.0}), {"basis": basis, "interactions": interactions}
    plain = bnp.predict(series_regression("y ~ x + z", DATA, **options), at)
    fit = series_regression("y ~ x + z", moved(DATA).assign(y=1000 * DATA.y + 1e9), **options)
    found = (bnp.predict(fit, moved(at))[FIGURES] - [1e9, 0, 1e9, 1e9]) / 1000
    assert_allclose(found, plain[FIGURES], atol=1e-6)


@pytest.mark.parametrize("far", [-1e6, 1e6])
@pytest.mark.parametrize("basis", BASES[:4])
def test_a_far_outlier_leaves_the_bulk_resolved(basis, far):
    plain = bnp.predict(series_regression("y ~ x", DATA, basis=basis), AT)
    data = DATA.assign(x=np.append(DATA.x[:-1], far))
    found = bnp.predict(series_regression("y ~ x", data, basis=basis), AT)
    assert (np.abs(found["estimate"] - plain["estimate"]) < 2 * plain["se"]).all()


def test_a_collinear_term_is_named_and_changes_nothing():
    data = DATA.assign(both=DATA.x - 2 * DATA.z)
    with pytest.warns(DataWarning, match=r"rank 3 of 4\): both"):
        fit = series_regression("y ~ x + z + both", data, degree=1)
    without = series_regression("y ~ x + z", data, degree=1)["estimate"]
    assert_allclose(fit["estimate"]["coefficient"], [*without["coefficient"], np.nan])
    assert_allclose(fit["estimate"]["coefficient_se"], [*without["coefficient_se"], np.nan])


def test_values_that_nearly_coincide_count_as_one():
    data = DATA.assign(x=DATA.x.round(1))
    nudged = data.assign(x=data.x + 1e-12 * (DATA.w == 1))
    fits = [series_regression("y ~ x", each) for each in (data, nudged)]
    assert_allclose(*(bnp.predict(fit, AT) for fit in fits), rtol=1e-7)


@pytest.mark.parametrize("basis", ["bspline", "natural"])
def test_splines_go_on_along_their_tangent(basis):
    fit, end = series_regression("y ~ x", DATA, basis=basis, knots=3), {"x": [DATA.x.max()]}
    level, slope = (bnp.predict(fit, end, derivative=d).estimate[0] for d in (None, "x"))
    with pytest.warns(PredictionWarning, match="tangent"):
        beyond = bnp.predict(fit, {"x": [DATA.x.max() + 2]})
    assert beyond.estimate[0] == pytest.approx(level + 2 * slope)


def test_a_corner_without_data_is_nan():
    data = DATA.query("x < 2.5 or z < 2.5")
    with pytest.warns(DataWarning, match=r"B2\(x\):B2\(z\)"):
        fit = series_regression("y ~ x + z", data, degree=1, knots=[2.5], interactions="tensor")
    with pytest.warns(PredictionWarning, match="1 of the points"):
        found = bnp.predict(fit, {"x": [3.5, 3.5], "z": [2, 3.5]})
    assert found["estimate"].isna().tolist() == [False, True]


def test_linear_terms_with_products_keep_their_textbook_coefficients():
    sample = prepare("y ~ z * g + w:z | x", DATA, family="semiparametric")
    smoother = SeriesRegression(sample, choose_series(sample, knots=[2.5]))
    linear = sample.linear_terms.matrix(sample.points).toarray()
    coefficient, _ = ols(np.hstack([linear, truncated_powers(DATA.x, 3, [2.5])]), DATA.y)
    assert_allclose(smoother.linear_coefficients()[1].estimate, coefficient[: linear.shape[1]])


def test_varying_coefficients_are_the_basis_times_each_column():
    class Varying(SeriesRegression):
        varying = True

    sample = prepare("y ~ z + g | x", DATA, family="semiparametric")
    smoother = Varying(sample, choose_series(sample, knots=[2.5], varying=True))
    factors = [DATA.z**0, DATA.z, DATA.g == "b", DATA.g == "c"]
    basis, at = truncated_powers(DATA.x, 3, [2.5]), truncated_powers(AT["x"], 3, [2.5])
    coefficient, _ = ols(np.hstack([basis * f.values[:, None] for f in factors]), DATA.y)
    found = [smoother.estimate(Query({"x": np.array(AT["x"])}, term=t)) for t in smoother.terms]
    assert_allclose(found, coefficient.reshape(4, -1) @ at.T, rtol=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"basis": "bsplin"}, "Did you mean 'bspline'"),
        ({"degree": 0}, "degree"),
        ({"degree": 2.5}, "degree"),
        ({"degree": 99}, "at most"),
        ({"knots": -1}, "knots"),
        ({"knots": [0.5]}, "strictly between"),
        ({"knots": [2, 2]}, "must differ"),
        ({"knots": ["a"]}, "finite numbers"),
        ({"knots": {"g": 2}}, "no continuous smooth variable"),
        ({"basis": "polynomial", "knots": 2}, "no knots"),
        ({"basis": "natural", "degree": 2}, "cubic"),
        ({"powers": [1]}, "fractional"),
        ({"basis": "fractional", "powers": [1], "degree": 2}, "as many as degree"),
        ({"interactions": True}, "interactions"),
        ({"folds": 1}, "folds"),
        ({"folds": 20, "cluster": "school"}, "more than 12"),
        ({"knots": 200, "interactions": "tensor"}, "124,848 functions"),
        ({"knots": 200}, "as many coefficients as observations"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(bnp.InputError, match=message):
        series_regression("y ~ x + z + g", DATA, **options)
