"""Every estimator serves every verb, before and after it is saved."""

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import bnpecon as bnp
from bnpecon import classical, models
from bnpecon.analysis.evaluators import evaluator
from bnpecon.results import groups_of
from bnpecon.results.container import USES_DATA_TREE
from tests.estimators import CASES
from tests.simulated import POINTS, clean_fit, every, survey

FOUR = ["estimate", "se", "lower", "upper"]


def assert_sound(table):
    assert list(table.columns[-4:]) == FOUR
    assert np.isfinite(table[FOUR]).all(axis=None)
    assert (table["se"] >= 0).all()
    assert (table["lower"] <= table["upper"]).all()


def test_every_public_estimator_has_a_case():
    public = {
        *classical.__all__,
        *(n for n in models.__all__ if hasattr(getattr(models, n), "fit")),
    }
    assert public == {case.estimator for case in CASES}


@every()
def test_result_is_arviz_own_container(case):
    fit = clean_fit(case)
    assert type(fit) is (xr.DataTree if USES_DATA_TREE else az.InferenceData)
    assert fit.attrs["estimator"] == case.estimator
    assert fit.attrs["formula"] == case.formula
    assert {"options", "random_seed", "bnpecon_version", "schema_version"} <= set(fit.attrs)
    assert ("estimate" in groups_of(fit)) != case.is_bayesian
    name = "density" if case.is_density else "curve"
    few = fit["posterior"][name].isel({fit["posterior"][name].dims[-1]: slice(40, 43)})
    assert np.isfinite(az.summary(few.to_dataset(), kind="stats")["mean"].astype(float)).all()


@every()
def test_predict_and_draws_agree(case):
    fit = clean_fit(case)
    table, draws = bnp.predict(fit, POINTS), bnp.draws(fit, POINTS)
    assert_sound(table)
    pd.testing.assert_frame_equal(table[POINTS.columns], POINTS)
    assert draws.dims == ("chain", "draw", "point")
    # From 500 replicates, a mean errs by 0.045 standard errors and a deviation by 3.2%.
    assert (np.abs(draws.mean(["chain", "draw"]) - table["estimate"]) < 0.2 * table["se"]).all()
    np.testing.assert_allclose(draws.std(["chain", "draw"]), table["se"], rtol=0.14)
    np.testing.assert_allclose(bnp.draws(fit, POINTS[1:2])[..., 0], draws[..., 1], atol=1e-9)
    wide = bnp.predict(fit, POINTS, band="simultaneous")
    assert ((wide["lower"] <= table["lower"] + 1e-12) & (wide["upper"] >= table["upper"])).all()
    assert_sound(bnp.predict(fit))


@every(lambda case: case.estimator != "histogram")
def test_derivative_has_the_sign_and_size_of_a_chord(case):
    fit, name = clean_fit(case), "y" if case.is_density else "x"
    steps = np.linspace(2.0, 3.0, 41)
    line = POINTS.iloc[[0] * len(steps)].assign(**{name: steps})
    rise = np.diff(bnp.predict(fit, line)["estimate"].iloc[[0, -1]])[0]
    slopes = bnp.predict(fit, line, derivative=name)
    assert_sound(slopes)
    # A local polynomial's slope is a coefficient, and not quite the slope of its curve.
    assert np.trapezoid(slopes["estimate"], steps) == pytest.approx(
        rise, abs=2 * slopes["se"].mean()
    )


@every()
def test_saved_result_serves_every_verb(case, tmp_path):
    original = clean_fit(case)
    bnp.save(original, tmp_path / "fit.nc")
    fit = bnp.load(tmp_path / "fit.nc")
    for name, group in groups_of(original).items():
        xr.testing.assert_equal(groups_of(fit)[name], group)
    pd.testing.assert_frame_equal(bnp.predict(fit, POINTS), bnp.predict(original, POINTS))
    report = bnp.summary(fit)
    assert str(report) == str(bnp.summary(original))
    assert case.estimator in report._repr_html_()
    for ax in np.ravel(bnp.plot(fit, data="rug")):
        assert ax.lines and ax.get_xlabel() and ax.get_ylabel()
    plt.close("all")
    for term in evaluator(fit).terms:
        assert_sound(bnp.predict(fit, POINTS, term=term))
    assert_sound(bnp.peak(fit, along="y" if case.is_density else "x"))
    if not case.is_density:
        assert_sound(bnp.effects(fit))
    elif case.formula == "y":
        assert_sound(bnp.quantiles(fit, [0.25, 0.5]))
        assert_sound(bnp.cdf(fit, [1.0, 2.0]))
        assert_sound(bnp.inequality(fit, scale="log"))
        assert_sound(bnp.lorenz(fit, scale="log"))


@pytest.mark.filterwarnings("ignore:.*(so influential|no chance)")
@every()
def test_scores(case):
    fit = clean_fit(case)
    record = bnp.loo(fit)
    scores = np.asarray(record.elpd_i if USES_DATA_TREE else record.loo_i)
    assert scores.shape == (300,)
    assert -4 < np.median(scores) < 0
    if not case.is_density:
        assert 0.3 < bnp.cross_validate(fit)["rmse"] < survey()["y"].std()
    if case.is_bayesian:
        theirs = az.loo(bnp.with_log_likelihood(fit), pointwise=True)
        np.testing.assert_allclose(
            scores, theirs.elpd_i if USES_DATA_TREE else theirs.loo_i, atol=0.02
        )
        simulated = bnp.with_predictive(fit, draws=20)["posterior_predictive"]["y"]
        assert simulated.shape == (4, 20, 300)
        assert float(simulated.std()) == pytest.approx(survey()["y"].std(), rel=0.1)


@every(lambda case: not case.is_bayesian)
def test_no_draws_leaves_intervals_as_they_were(case):
    fit = case.fit(survey(), draws=0)
    pd.testing.assert_frame_equal(bnp.predict(fit, POINTS), bnp.predict(clean_fit(case), POINTS))
    with pytest.raises(bnp.InputError, match="draws=0"):
        bnp.draws(fit)


@every(lambda case: case.is_bayesian)
def test_arviz_diagnoses_a_posterior(case, tmp_path):
    fit, name = clean_fit(case), "occupied" if case.is_density else "sigma"
    watched = "density" if case.is_density else "curve"
    assert float(az.rhat(fit, var_names=[watched])[watched].median()) < 1.01
    assert len(az.summary(fit, var_names=[name])) == 1
    az.plot_trace(fit, var_names=[name])
    assert any(ax.lines for ax in plt.gcf().axes)
    plt.close("all")
    fit.to_netcdf(tmp_path / "fit.nc", engine="h5netcdf")
    pd.testing.assert_frame_equal(
        bnp.predict(bnp.load(tmp_path / "fit.nc"), POINTS), bnp.predict(fit, POINTS)
    )


@every()
def test_no_band_gives_the_estimates_alone(case):
    bare, full = (bnp.predict(clean_fit(case), POINTS, band=band) for band in (None, "pointwise"))
    np.testing.assert_allclose(bare["estimate"], full["estimate"], rtol=1e-9)
    assert bare[["se", "lower", "upper"]].isna().all(axis=None)
