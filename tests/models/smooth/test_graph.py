"""The PyMC model has the prior and the posterior that it claims, in whatever coordinates."""

import numpy as np
import pymc as pm
import pytensor
import pytest
from scipy import stats

import bnpecon as bnp
from bnpecon.models import SmoothPrior, SmoothRegression, smooth_curve
from bnpecon.models.samplers.diagnostics import diagnose
from tests.models.smooth.support import assert_mean, simulated

POINTS = np.array([0, 1, 1.5, 4, 5.0])


@pytest.fixture
def uncompiled():
    """For graphs that are evaluated only a few times."""
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        yield


def assert_standard_normal(columns):
    """Independent draws, by rows, of independent N(0, 1) columns."""
    size = columns.shape[1]
    products = (columns[:, :, None] * columns[:, None, :]).reshape(4, -1, size**2)
    assert_mean(columns.reshape(4, -1, size), 0)
    assert_mean(products, np.eye(size).ravel())


@pytest.mark.usefixtures("uncompiled")
@pytest.mark.parametrize(
    ("spacing", "hints"),
    [("points", {}), ("gaps", {"guess": POINTS**2, "precision": [9, 0, 50, 1, 400]})],
)
def test_the_curve_has_its_prior_whatever_the_hints(spacing, hints):
    gaps = np.diff(POINTS)
    slope = {"slope_sd": 3} if spacing == "gaps" else {}
    with pm.Model():
        eta = pm.InverseGamma("eta", 3, 1)
        options = {"level_mean": 1, "level_sd": 2, "spacing": spacing} | slope | hints
        curve = smooth_curve("curve", POINTS, eta=eta, **options)
    eta, curve = pm.draw([eta, curve], 400, random_seed=1, mode="FAST_COMPILE")
    slopes = np.diff(curve) / gaps
    steps = (gaps[:-1] + gaps[1:]) / (2 * gaps.mean()) if spacing == "gaps" else 1
    second = slopes[:, 0] / 3 if spacing == "gaps" else (curve[:, 1] - 1) / 2
    bends = np.diff(slopes) / np.sqrt(eta[:, None] * steps)
    assert_standard_normal(np.column_stack([(curve[:, 0] - 1) / 2, second, bends]))


@pytest.mark.usefixtures("uncompiled")
@pytest.mark.parametrize(("rows", "distinct"), [(60, 6), (400, None), (12, None)])
def test_sufficient_statistics_give_the_likelihood_of_the_rows(rows, distinct):
    data = simulated(rows, distinct=distinct).assign(n=lambda d: 1 + d.a.round())
    model = SmoothRegression("w ~ g | x", data, knots=8, weights="n")
    graph, power = model.pymc_model(), model.sample.design.power
    outputs = graph.replace_rvs_by_values([graph[n] for n in ("curve", "coefficient", "sigma")])
    evaluate = graph.compile_fn(
        [graph.datalogp, *outputs], inputs=graph.value_vars, mode="FAST_COMPILE"
    )
    rng, gaps = np.random.default_rng(0), []
    for _ in range(3):
        point = {
            value.name: rng.normal(size=[len(graph.coords[d]) for d in dims])
            for free, value in zip(graph.free_RVs, graph.value_vars, strict=True)
            for dims in [graph.named_vars_to_dims.get(free.name, ())]
        }
        likelihood, curve, coefficient, sigma = evaluate(point)
        mean = np.interp(data.x, graph.coords["point"], curve)
        mean += coefficient @ np.array([data.g == "q", data.g == "r"])
        gaps.append(likelihood - power @ stats.norm.logpdf(data.w, mean, sigma))
    assert np.ptp(gaps) < 1e-7


@pytest.mark.usefixtures("uncompiled")
def test_prior_and_posterior_predictive_sampling():
    prior = SmoothPrior(level_mean=7, level_sd=0.5)
    graph = SmoothRegression("y ~ x", simulated(100, distinct=8), prior=prior).pymc_model()
    uncompiled = {"compile_kwargs": {"mode": "FAST_COMPILE"}, "random_seed": 1}
    with graph:
        before = pm.sample_prior_predictive(400, **uncompiled)
        assert_mean(before["prior"]["curve"][..., 0], 7)
        assert before["prior_predictive"]["cell_mean"].dims == ("chain", "draw", "cell")
        draws = bnp.results.container.all_groups(before)["prior"].isel(draw=slice(20))
        after = pm.sample_posterior_predictive(draws, progressbar=False, **uncompiled)
    errors = after["posterior_predictive"]["cell_mean"].to_numpy() - draws["curve"].to_numpy()
    assert (np.abs(errors) < 3 * draws["sigma"].to_numpy()[..., None]).all()


@pytest.mark.slow
def test_plain_sampling_of_the_factory_converges_without_divergences(men):
    with SmoothRegression("log_wage ~ age", men).pymc_model():
        trace = pm.sample(chains=4, cores=1, random_seed=1, progressbar=False)
    assert trace["sample_stats"]["diverging"].mean() < 0.01
    assert diagnose(trace["posterior"]["curve"].transpose("point", ...).to_numpy()).converged


def student_t_regression():
    """The model and the true curve. The outliers would lift a normal regression by 1.2."""
    data = simulated(300, distinct=15)
    y = data.y.to_numpy() + 30 * (data.index % 25 == 0)
    points, index, counts = np.unique(data.x, return_inverse=True, return_counts=True)
    with pm.Model(coords={"x": points}) as model:
        eta = pm.InverseGamma("eta", 1, 0.1)
        means = np.bincount(index, y) / counts  # a poor guess, which must do no harm
        curve = smooth_curve("curve", points, eta=eta, guess=means, precision=10 * counts, dims="x")
        pm.StudentT("y", nu=3, mu=curve[index], sigma=pm.HalfNormal("sigma", 1), observed=y)
    return model, np.sin(6 * points)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.usefixtures("uncompiled")
def test_the_mode_of_a_student_t_regression_resists_outliers():
    model, truth = student_t_regression()
    mode = pm.find_MAP(model=model, progressbar=False)
    # Four standard errors of the mean of the 20 rows at a point.
    np.testing.assert_allclose(mode["curve"], truth, atol=4 * 0.3 / np.sqrt(20))


@pytest.mark.slow
def test_nuts_samples_a_student_t_regression():
    model, truth = student_t_regression()
    trace = pm.sample(model=model, chains=2, cores=1, random_seed=1, progressbar=False)
    drawn = trace["posterior"]["curve"]
    assert trace["sample_stats"]["diverging"].mean() < 0.01
    assert (np.abs(drawn.mean(("chain", "draw")) - truth) < 4 * drawn.std(("chain", "draw"))).all()


@pytest.mark.parametrize(
    "options", [{"points": [1, 2]}, {"points": [1, 3, 2]}, {"guess": [1, 2]}, {"precision": -1}]
)
def test_bad_arguments_of_the_curve_are_refused_by_name(options):
    with pm.Model(), pytest.raises(bnp.InputError, match=next(iter(options))):
        smooth_curve("curve", **{"points": POINTS, "eta": 1.0} | options)
