"""Fitting and verifying, as every Bayesian model inherits them."""

import arviz as az
import numpy as np
import pytest

import bnpecon as bnp
from bnpecon.core.threads import set_threads
from bnpecon.models import SmoothRegression
from bnpecon.models import model as fitting
from bnpecon.models.samplers.diagnostics import Convergence, diagnose
from bnpecon.models.verification import compare_samplers
from tests.models.samplers.test_smooth import PLANTED, plant
from tests.models.smooth.support import assert_same_fit, simulated

HAND_WRITTEN = ["collapsed", "gibbs"]


@pytest.fixture(scope="module")
def model():
    return SmoothRegression("y ~ x", simulated(700, distinct=12))


@pytest.mark.parametrize("sampler", HAND_WRITTEN)
def test_a_seed_gives_the_same_draws_on_any_number_of_threads(model, sampler):
    fits = []
    try:
        for threads in (1, 3):
            set_threads(threads)
            fits.append(model.fit(sampler=sampler, random_seed=5)["posterior"]["curve"])
    finally:
        set_threads(None)
    np.testing.assert_array_equal(*fits)
    assert not np.allclose(fits[0][0], fits[0][1])


def test_a_slow_chain_runs_longer_and_returns_the_draws_asked_for():
    fit = SmoothRegression("y ~ x", simulated(150)).fit(sampler="gibbs", random_seed=1)
    assert fit.attrs["thin"] > 1 and fit.attrs["converged"]
    table = az.summary(fit, var_names=["eta", "sigma"], round_to=4)
    assert fit["posterior"]["eta"].shape == (4, 1000)
    assert table["r_hat"].max() <= 1.01 and table["ess_bulk"].min() >= 400


def test_a_fit_that_cannot_converge_warns_and_records_it(model, monkeypatch):
    with pytest.warns(bnp.BnpeconWarning, match="not converged.*more draws"):
        assert not model.fit(draws=20, random_seed=1).attrs["converged"]
    monkeypatch.setattr(SmoothRegression, "_longest", {"gibbs": 2})
    with pytest.warns(bnp.BnpeconWarning, match="2 times as long.*collapsed"):
        SmoothRegression("y ~ x", simulated(400)).fit(sampler="gibbs", random_seed=1)


def test_the_log_likelihood_is_stored_when_small_or_asked_for():
    small, large = (SmoothRegression("y ~ x", simulated(n, distinct=9)) for n in (2097, 2098))
    for fit, stored in [
        (small.fit(random_seed=1), True),
        (small.fit(random_seed=1, log_likelihood=False), False),
        (large.fit(random_seed=1), False),
        (large.fit(random_seed=1, log_likelihood=True), True),
    ]:
        assert ("log_likelihood" in bnp.results.groups_of(fit)) == stored


def test_nuts_has_the_schema_of_the_others_and_goes_on_where_it_stopped(model, monkeypatch):
    ours = model.fit(draws=250, chains=3, random_seed=1)
    # A first verdict of failure makes the chains resume, with no second warm-up.
    verdicts = iter([lambda values: Convergence(2, 1)])
    monkeypatch.setattr(fitting, "diagnose", lambda values: next(verdicts, diagnose)(values))
    theirs = model.fit(sampler="nuts", draws=250, tune=200, chains=3, random_seed=1)
    assert theirs.attrs["thin"] > 1 and theirs.attrs.keys() == ours.attrs.keys()
    assert theirs["sample_stats"]["diverging"].mean() < 0.01
    assert not np.ptp(theirs["sample_stats"]["step_size"].to_numpy(), axis=1).any()
    for name, variable in ours["posterior"].variables.items():
        assert theirs["posterior"][name].sizes == variable.sizes
    assert_same_fit(theirs, ours, {"x": [0.1, 0.5, 0.9]})


@pytest.mark.parametrize(
    "options",
    [{"sampler": "hmc"}, {"draws": 0}, {"tune": -1}, {"chains": 1.5}, {"log_likelihood": "yes"}],
)
def test_bad_options_of_fit_are_refused_by_name(model, options):
    with pytest.raises(bnp.InputError, match=next(iter(options))):
        model.fit(**options)


@pytest.mark.parametrize(
    "options", [{"samplers": "gibbs"}, {"samplers": ["gibbs"] * 2}, {"max_rows": 1}]
)
def test_bad_options_of_verify_are_refused_by_name(model, options):
    with pytest.raises(bnp.InputError, match=next(iter(options))):
        model.verify(**options)


def test_verify_passes_on_a_seeded_subsample_and_says_so(model):
    first, second = (model.verify(samplers=HAND_WRITTEN, random_seed=1) for _ in range(2))
    assert first.passed and first.table.equals(second.table)
    assert "subsample of 500 of the 700 rows" in str(first)
    assert not model.verify(samplers=HAND_WRITTEN, max_rows=None, random_seed=1).notes


def test_verify_subsamples_the_observations_behind_frequency_weights():
    data = simulated(50, distinct=12).assign(n=1000)
    model = SmoothRegression("y ~ x", data, weights="n", weight_type="frequency")
    report = model.verify(samplers=HAND_WRITTEN, random_seed=1)
    spread = report.table.query("quantity == 'log sigma' and statistic == 'spread'")["first"]
    # The sd of log sigma is about (2 n)^-1/2, and the mean absolute deviation 0.8 of that.
    assert report.passed and spread.item() == pytest.approx(0.8 / np.sqrt(2 * 500), rel=0.05)


@pytest.mark.parametrize(("sampler", "error"), PLANTED)
def test_verify_catches_planted_errors(model, monkeypatch, sampler, error):
    plant(monkeypatch, sampler, error)
    assert model.verify(samplers=HAND_WRITTEN, random_seed=1).status == "failed"


def test_reports_see_spreads_and_tails_and_are_inconclusive_without_convergence():
    rng = np.random.default_rng(0)
    normal, other = rng.normal(size=(2, 4, 5000))

    def report(second):
        return compare_samplers({"one": {"x": normal}, "two": {"x": second}})

    assert report(other).passed
    assert report(1.1 * other).status == "failed"
    lighter = report(rng.uniform(-1.596, 1.596, (4, 5000)))  # the same mean and spread
    beyond = lighter.table["z"].abs() > lighter.threshold
    assert lighter.table["statistic"][beyond].tolist() == ["5% quantile", "95% quantile"]
    stuck = report(other + np.array([[-1], [1], [-1], [1]]))
    assert stuck.status == "inconclusive" and not stuck.passed and "two sampler" in str(stuck)


def test_a_short_chain_with_few_draws_in_a_tail_is_not_taken_to_be_surer_of_it():
    rng = np.random.default_rng(0)
    long, short = rng.normal(size=(4, 5000)), rng.normal(size=(4, 250))
    thinned = np.flatnonzero(short > np.quantile(long, 0.95))[28:]
    short.flat[thinned] = 1.5
    table = compare_samplers({"one": {"x": long}, "two": {"x": short}}).table
    binomial = (0.05 - 28 / 1000) / np.sqrt(0.05 * 0.95 * (1 / 1000 + 1 / 20_000))
    assert table["z"].iloc[-1] == pytest.approx(binomial, rel=0.15)


@pytest.mark.parametrize(
    "samplers", [HAND_WRITTEN, pytest.param(["collapsed", "gibbs", "nuts"], marks=pytest.mark.slow)]
)
@pytest.mark.parametrize(
    ("formula", "varying"),
    [("y ~ x", None), ("w ~ a + g | x + z", None), ("w ~ a + g + z | x", ["a", "g"])],
)
def test_verify_passes_for_every_kind_of_regression(formula, varying, samplers):
    model = SmoothRegression(
        formula, simulated(600), varying=varying, knots=10 if len(samplers) == 2 else None
    )
    assert model.verify(samplers=samplers, random_seed=1).passed
