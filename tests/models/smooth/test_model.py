"""Fits against published values and the model written out row by row."""

import numpy as np
import pandas as pd
import pytest

import bnpecon as bnp
from bnpecon.models import SmoothPrior, SmoothRegression
from bnpecon.models.samplers.diagnostics import diagnose
from tests.models.smooth.support import assert_mean, assert_same_fit, simulated

NUTS = pytest.param("nuts", marks=pytest.mark.slow)
# Posterior means by quadrature: eta, sigma squared, the curve at 25, 40 and 55, and its peak.
REFERENCE = {
    "men": (9.105e-5, 0.23703, [2.7219, 3.1739, 3.1552], 45),
    "women": (7.374e-5, 0.23762, [2.6588, 2.9796, 2.9265], 44),
    "married men": (8.949e-5, 0.42042, [2.9535, 3.4751, 3.4565], 48),
    "married women": (6.423e-5, 0.30106, [2.7773, 3.1261, 3.1026], 46),
}


def workers(request, name):
    if not name.startswith("married"):
        return request.getfixturevalue(name)
    rows = request.getfixturevalue("cps09mar").query(
        "education == 16 and race == 1 and marital in (1, 2) and 18 <= age <= 64 "
        f"and female == {int(name.endswith('women'))}"
    )
    return rows.assign(log_wage=np.log(rows.earnings / (rows.hours.astype(float) * rows.week)))


@pytest.mark.parametrize("sampler", ["collapsed", "gibbs", NUTS])
@pytest.mark.parametrize("name", REFERENCE)
def test_the_papers_prior_gives_the_values_found_by_quadrature(request, name, sampler):
    eta, variance, curve, peak = REFERENCE[name]
    model = SmoothRegression("log_wage ~ age", workers(request, name), prior="paper")
    draws = 1000 if sampler == "nuts" else 5000
    posterior = model.fit(sampler=sampler, draws=draws, random_seed=1)["posterior"]
    assert_mean(posterior["eta"], eta, 5e-9)
    assert_mean(posterior["sigma"] ** 2, variance, 5e-6)
    assert_mean(posterior["curve"].sel(point=[25, 40, 55]), curve, 5e-5)
    # The top is flat, so Monte Carlo error may move the peak to an age that is as high.
    highest = posterior["curve"].mean(("chain", "draw")).idxmax("point")
    if highest != peak:
        assert_mean(posterior["curve"].sel(point=highest) - posterior["curve"].sel(point=peak), 0)


def curve_covariance(x, eta, level_sd, slope_sd):
    points = np.unique(x)
    gaps = np.diff(points)
    steps = eta * (gaps[:-1] + gaps[1:]) / (2 * gaps.mean())
    bends, run = (x[:, None] - points[1:-1]).clip(0), x - points[0]
    return level_sd**2 + slope_sd**2 * np.outer(run, run) + bends * steps @ bends.T


@pytest.mark.parametrize("sampler", ["collapsed", "gibbs", NUTS])
def test_every_kind_of_term_gives_the_gaussian_process_posterior(sampler):
    data = simulated(60, distinct=15).assign(b=lambda d: d.z * d.a, h=lambda d: d.y > 0)
    # So sharp a prior fixes both variances, which leaves a closed form.
    prior = SmoothPrior(
        eta_shape=1e8, eta_scale=1e8 * 0.5, variance_shape=1e8, variance_scale=1e8 * 0.1,
        level_mean=1, level_sd=2, slope_sd=3, coefficient_sd=0.4,
    )  # fmt: skip
    model = SmoothRegression(
        "w ~ a + g + b + h | x + z", data, prior=prior, varying={"a": "x", "g": "z"}
    )
    drawn = bnp.draws(model.fit(sampler=sampler, random_seed=1), data).to_numpy()

    def outer(column, standardise=False):
        values = (column - column.mean()) / column.std(ddof=0) if standardise else 1.0 * column
        return np.outer(values, values)

    in_x, in_z = (curve_covariance(data[name].to_numpy(), 0.5, 2, 3) for name in "xz")
    covariance = in_x * (1 + outer(data.a, True)) + 0.4**2 * (outer(data.b, True) + outer(data.h))
    covariance += in_z * (1 + outer(data.g == "q") + outer(data.g == "r"))
    gain = np.linalg.solve(covariance + 0.1 * np.eye(60), covariance)
    mean = 1 + (data.w.to_numpy() - 1) @ gain
    assert_mean(drawn, mean)
    assert_mean((drawn - mean) ** 2, 0.1 * np.diag(gain))


def real_data(request, name):
    if name == "motorcycle":
        return "accel ~ times", bnp.datasets.motorcycle()
    if name == "earnings":
        return "earnings ~ age", request.getfixturevalue("graduates")
    formulas = {"oaxaca": "lnwage ~ exper", "cps09mar": "earnings ~ age"}
    return formulas.get(name, "log_wage ~ age"), request.getfixturevalue(name)


@pytest.mark.parametrize("seeds", [[0], pytest.param(range(1, 5), marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", ["men", "women", "earnings", "motorcycle", "oaxaca", "cps09mar"])
def test_default_fits_converge_at_every_point(request, name, seeds):
    model = SmoothRegression(*real_data(request, name))
    for seed in seeds:
        fit = model.fit(random_seed=seed, log_likelihood=False)
        assert fit.attrs["converged"] and fit.attrs["thin"] == 1
        assert diagnose(fit["posterior"]["curve"].transpose("point", ...).to_numpy()).converged


@pytest.mark.parametrize(
    ("prior", "rows", "distinct", "few"),
    [
        (None, 2_000, 300, 80),
        ("paper", 2_000, 300, 80),
        pytest.param(None, 10**6, 4_000, 500, marks=pytest.mark.slow),
        pytest.param("paper", 30_000, 950, 200, marks=pytest.mark.slow),
    ],
)
def test_knots_err_by_less_than_a_tenth_of_a_posterior_sd(prior, rows, distinct, few):
    data = simulated(rows, distinct=distinct).assign(x=lambda d: 40 * d.x)
    at = {"x": np.linspace(data.x.min(), data.x.max(), 41)}
    fits = [
        SmoothRegression("y ~ x", data, prior=prior, knots=knots).fit(draws=2500, random_seed=1)
        for knots in (few, distinct)
    ]
    assert fits[0]["posterior"].sizes["point"] <= few
    assert fits[1]["posterior"].sizes["point"] == data.x.nunique()
    coarse, exact = (
        np.dstack([bnp.draws(fit, at), np.log(fit["posterior"]["eta"]), fit["posterior"]["sigma"]])
        for fit in fits
    )
    for statistic in (np.mean, np.std):
        error = statistic(coarse, axis=(0, 1)) - statistic(exact, axis=(0, 1))
        assert (np.abs(error) < 0.1 * exact.std(axis=(0, 1))).all()


@pytest.mark.parametrize("prior", [None, "paper"])
@pytest.mark.parametrize("sampler", ["collapsed", "gibbs"])
def test_values_a_rounding_error_apart_give_the_limit_of_close_ones(prior, sampler):
    tied, at = simulated(200, distinct=12).assign(x=lambda d: 48 * d.x), {"x": [5, 24, 40]}
    close, closer = (tied.assign(x=tied.x + gap * (tied.index == 0)) for gap in (0.01, 1e-12))
    fits = [
        SmoothRegression("y ~ x", data, prior=prior).fit(sampler=sampler, random_seed=1)
        for data in (close, closer)
    ]
    assert [fit["posterior"].sizes["point"] for fit in fits] == [13, 12]
    assert_same_fit(*fits, at)
    assert np.abs(fits[1]["posterior"]["slope"]).max() < 1


@pytest.mark.parametrize("sampler", ["collapsed", "gibbs"])
@pytest.mark.parametrize(("outlier", "varying"), [(-3e5, None), (3e5, None), (3e9, "a")])
def test_a_far_outlier_leaves_the_bulk_resolved(outlier, varying, sampler):
    data, at = simulated(400), {"x": np.linspace(0.05, 0.95, 7), "a": np.full(7, 5)}
    spoilt, formula = (
        pd.concat([data, data[:1].assign(x=outlier)]),
        "y ~ a | x" if varying else "y ~ x",
    )
    models = [SmoothRegression(formula, rows, varying=varying, knots=40) for rows in (data, spoilt)]
    clean, fit = (bnp.predict(model.fit(sampler=sampler, random_seed=1), at) for model in models)
    assert (np.abs(fit.estimate - clean.estimate) < 0.25 * clean.se).all()


def test_units_and_origins_change_nothing():
    data = simulated(200, distinct=16).assign(
        a=lambda d: d.a.round(), w=lambda d: (64 * d.w).round()
    )
    moved = data.assign(w=1e9 + 1000 * data.w, x=1e9 + 12 * data.x, a=1e9 + 4 * data.a)
    first, second = (
        bnp.predict(
            SmoothRegression("w ~ a + g | x", rows, varying="a").fit(draws=300, random_seed=1),
            rows[:20],
        )
        for rows in (data, moved)
    )
    np.testing.assert_allclose((second.estimate - 1e9) / 1000, first.estimate, rtol=1e-5)
    np.testing.assert_allclose(second.se / 1000, first.se, rtol=1e-5)


def test_frequency_weights_are_repeated_rows():
    data = simulated(80).assign(n=lambda d: 1 + d.index % 3)
    weighted = SmoothRegression("y ~ x", data, weights="n", weight_type="frequency")
    repeated = SmoothRegression("y ~ x", data.loc[data.index.repeat(data.n)])
    first, second = (m.fit(random_seed=1)["posterior"]["curve"] for m in (weighted, repeated))
    np.testing.assert_allclose(first, second, atol=1e-7)


def test_clusters_of_copies_widen_the_bands_to_those_of_one_copy():
    data, at = simulated(600, distinct=20).rename_axis("id").reset_index(), {"x": [0.2, 0.5, 0.8]}
    prior = [SmoothPrior(eta_shape=1e6, eta_scale=1e6 / copies) for copies in (4, 1)]
    copies = SmoothRegression("y ~ x", pd.concat([data] * 4), cluster="id", prior=prior[0])
    fit, once = (
        copies.fit(random_seed=1),
        SmoothRegression("y ~ x", data, prior=prior[1]).fit(random_seed=1),
    )
    se = bnp.predict(fit, at).se
    np.testing.assert_allclose(se, bnp.predict(once, at).se, rtol=0.25)
    stored = fit["posterior"]["curve"].sel(point=at["x"]).std(("chain", "draw"))
    np.testing.assert_allclose(stored, se, rtol=1e-3)
    assert "pseudo-posterior" in fit.attrs["posterior_kind"]


def test_a_factor_with_hundreds_of_levels():
    data, rng = simulated(6000, distinct=30), np.random.default_rng(1)
    effect, state = np.r_[0, rng.normal(size=299)], rng.integers(300, size=6000)
    data = data.assign(state=state, y=data.y + effect[state])
    fit = SmoothRegression("y ~ C(state) | x", data).fit(draws=400, random_seed=1)
    drawn = fit["posterior"]["coefficient"].to_numpy()
    columns = np.hstack([np.eye(300)[state][:, 1:], pd.get_dummies(data.x)])
    least_squares = np.linalg.solve(columns.T @ columns, columns.T @ data.y)[:299]
    assert (np.abs(drawn.mean(axis=(0, 1)) - least_squares) < 0.4 * drawn.std(axis=(0, 1))).all()


def test_collinear_terms_are_dropped_by_name():
    data = simulated(100, distinct=10).assign(b=lambda d: 2 * d.a - d.x, u=lambda d: 3 * d.x)
    with pytest.warns(bnp.BnpeconWarning, match="Dropped as collinear: 'b'"):
        fit = SmoothRegression("w ~ a + b | x", data).fit(draws=300, random_seed=1)
    assert fit["posterior"]["term"].to_numpy().tolist() == ["a"]
    with pytest.warns(bnp.BnpeconWarning, match="'u' is collinear"):
        SmoothRegression("w ~ x + u", data)


def test_sensitivity_orders_the_curves_by_roughness(men):
    model = SmoothRegression("log_wage ~ age", men, prior="paper")
    fits = model.sensitivity(flexibility=[0.01, 1, 100], random_seed=1)
    assert list(fits) == ["flexibility=0.01", "flexibility=1", "flexibility=100"]
    curves = [fit["posterior"]["curve"].mean(("chain", "draw")) for fit in fits.values()]
    assert (np.diff([(np.diff(curve, 2) ** 2).sum() for curve in curves]) > 0).all()
    assert model.prior == SmoothPrior.paper()
    assert len(bnp.plot(fits).lines) >= 3
    with pytest.raises(bnp.InputError, match="Did you mean 'eta_scale'"):
        model.sensitivity(eta_scales=[1])


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ g", {}, "'g' to be numbers"),
        ("y ~ I(1 * (x > 0.5))", {}, "2 distinct values"),
        ("y ~ x", {"prior": "flat"}, "Unknown prior 'flat'"),
        ("y ~ x", {"knots": 2}, "knots"),
        ("y ~ x", {"top_code": 1}, "top_code"),
        ("y ~ x", {"varying": ["a"]}, "'a', which is not a linear term"),
        ("y ~ a | x", {"varying": 3}, "varying must be"),
        ("y ~ a | x + z", {"varying": ["a"]}, "several smooth variables"),
        ("y ~ a | x + z", {"varying": {"a": "g"}}, "'g', which is not a smooth"),
    ],
)
def test_bad_input_is_refused_by_name(formula, options, message):
    with pytest.raises(bnp.InputError, match=message):
        SmoothRegression(formula, simulated(30), **options)


@pytest.mark.parametrize(
    "fields",
    [
        {"eta_scale": 0},
        {"variance_shape": None},
        {"level_mean": np.inf},
        {"spacing": "even"},
        {"slope_sd": 1, "spacing": "points"},
    ],
)
def test_bad_hyperparameters_are_refused_by_name(fields):
    with pytest.raises(bnp.InputError, match=next(iter(fields))):
        SmoothPrior(**fields)
