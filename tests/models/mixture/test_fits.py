"""The mixtures through the public interface."""

import arviz as az
import numpy as np
import pytest
from scipy import stats

import bnpecon as bnp
from bnpecon.core.errors import ConvergenceWarning, DataWarning
from bnpecon.models import DirichletMixture, FiniteMixture, FiniteMixturePrior
from bnpecon.models.samplers.diagnostics import monte_carlo_error
from bnpecon.models.samplers.mixture import collapsed
from tests.models.samplers.mixture.joint import planted

slow = pytest.mark.slow
MODELS = [FiniteMixture, DirichletMixture]
HAND_WRITTEN = ("collapsed", "gibbs")
# The bundled men's density at 2, 2.5, 3, 3.5 and 4 under the paper's prior: means and deviations.
# The values come from an independent prototype, but for the Dirichlet mixture's deviation at 3.5.
# That gave .0190; 40,000 draws give .01806 ± .00009, and 12,000 tempered ones .0181 ± .0002.
REFERENCE = {
    FiniteMixture: [[0.0722, 0.3327, 0.7562, 0.6520, 0.1325], [47, 105, 152, 179, 71]],
    DirichletMixture: [[0.0707, 0.3335, 0.7569, 0.6527, 0.1324], [47, 108, 154, 181, 71]],
}


def two_normals(rows, seed=1):
    rng = np.random.default_rng(seed)
    return np.where(rng.random(rows) < 0.3, rng.normal(-2, 0.6, rows), rng.normal(1, 1, rows))


def two_normals_density(at):
    return 0.3 * stats.norm.pdf(at, -2, 0.6) + 0.7 * stats.norm.pdf(at, 1, 1)


def claw(rows):
    rng = np.random.default_rng(1)
    part, noise = rng.integers(10, size=rows), rng.standard_normal(rows)
    return np.where(part < 5, noise, part / 2 - 3.5 + noise / 10)


def modes(fit, low, high):
    curve = bnp.predict(fit, {"y": np.linspace(low, high, 200)})["estimate"].to_numpy()
    return np.count_nonzero((curve[1:-1] > curve[2:]) & (curve[1:-1] > curve[:-2]))


def assert_near(fit, at, truth):
    table = bnp.predict(fit, at)
    assert (np.abs(table["estimate"] - truth) < 3.5 * table["se"]).all()


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("sampler", ["collapsed", pytest.param("gibbs", marks=slow)])
def test_reference_values(model, sampler, men):
    fit = model("log_wage", men, prior="paper").fit(sampler=sampler, random_seed=1)
    draws = bnp.draws(fit, {"log_wage": [2, 2.5, 3, 3.5, 4]}).to_numpy().transpose(2, 0, 1)
    mean, deviation = REFERENCE[model][0], np.array(REFERENCE[model][1]) / 1e4
    # The reference is a Monte Carlo estimate too, taken to be as good as ours, and is rounded.
    squares = (draws - draws.mean(axis=(1, 2), keepdims=True)) ** 2
    errors = monte_carlo_error(draws), monte_carlo_error(squares) / (2 * deviation)
    ours = draws.mean(axis=(1, 2)), draws.std(axis=(1, 2))
    for value, reference, error in zip(ours, (mean, deviation), errors, strict=True):
        assert (np.abs(value - reference) < 3.5 * np.sqrt(2) * error + 5e-5).all()
    if model is DirichletMixture:
        assert "concentration" not in fit["posterior"]
        assert float(fit["posterior"]["occupied"].mean()) == pytest.approx(4.5, abs=0.3)


def test_one_component_matches_quadrature():
    y = two_normals(30)
    prior = FiniteMixturePrior(mean=1, mean_sd=0.5, variance_shape=3, variance_scale=2)
    posterior = FiniteMixture("y", {"y": y}, components=1, prior=prior).fit(random_seed=1)[
        "posterior"
    ]
    mu, variance = np.meshgrid(np.linspace(-2, 3, 200), np.linspace(0.3, 12, 300))
    mass = stats.norm.pdf(y, mu[..., None], np.sqrt(variance[..., None])).prod(axis=2)
    mass *= stats.norm.pdf(mu, 1, 0.5) * stats.invgamma.pdf(variance, 3, scale=2)
    for name, grid in (("mu", mu), ("sigma", np.sqrt(variance))):
        draws = posterior[name].to_numpy().transpose(2, 0, 1)
        assert abs(draws.mean() - np.average(grid, weights=mass)) < 4 * monte_carlo_error(draws)


def test_schema_and_order():
    data = {"y": two_normals(400)}
    finite = FiniteMixture("y", data, components=2).fit(random_seed=1)
    assert set(finite["posterior"].data_vars) == {"weight", "mu", "sigma", "density", "occupied"}
    assert (finite["posterior"]["mu"].diff("component") > 0).all()
    assert az.summary(finite, var_names=["mu"])["r_hat"].astype(float).max() <= 1.01
    process = DirichletMixture("y", data).fit(random_seed=1)["posterior"]
    assert (process["weight"].diff("component") <= 0).all()
    np.testing.assert_allclose(process["weight"].sum("component"), 1)
    assert process["concentration"].std() > 0 and process["occupied"].min() >= 2


def test_a_prior_by_component_keeps_its_labels():
    prior = FiniteMixturePrior(mean=[1, -2], mean_sd=0.5)
    fit = FiniteMixture("y", {"y": two_normals(400)}, components=2, prior=prior).fit(random_seed=1)
    assert (fit["posterior"]["mu"].diff("component") < 0).all()


@slow
def test_truncation_grows():
    data = {"y": (10 * np.arange(12)).repeat(10) + np.random.default_rng(1).normal(size=120)}
    prior = bnp.models.DirichletMixturePrior(variance_scale=2, concentration_rate=10)
    model = DirichletMixture("y", data, prior=prior)
    fit = model.fit(random_seed=1)
    assert fit["posterior"].sizes["component"] > model.options["truncation"]
    assert fit["posterior"]["occupied"].min() >= 12


def test_a_short_truncation_warns():
    with pytest.warns(ConvergenceWarning, match="truncation of 2 is too short"):
        DirichletMixture("y", {"y": two_normals(200)}, truncation=2).fit(random_seed=1)


@pytest.mark.parametrize("model", [pytest.param(FiniteMixture, marks=slow), DirichletMixture])
def test_a_far_outlier_does_not_hurt(model):
    fit = model("y", {"y": np.append(two_normals(500), 1e6)}).fit(random_seed=1)
    at = np.linspace(-3, 3, 7)
    assert_near(fit, {"y": at}, two_normals_density(at))
    assert fit["posterior"]["at_y"].max() < 10
    assert np.isfinite(fit["log_likelihood"]["y"]).all()


def test_rounded_values_give_no_comb():
    y = np.round(2 * np.random.default_rng(1).standard_normal(3000)) / 2
    assert modes(DirichletMixture("y", {"y": y}).fit(random_seed=1), -2.5, 2.5) == 1


def test_a_point_mass_is_reported():
    rng = np.random.default_rng(1)
    y = np.where(rng.random(600) < 0.3, 0, rng.normal(10, 2, 600))
    with pytest.warns(DataWarning, match="point mass"):
        fit = FiniteMixture("y", {"y": y}, components=2).fit(random_seed=1)
    assert "point mass" in str(bnp.summary(fit))
    assert float(fit["posterior"]["weight"][..., 0].mean()) == pytest.approx(
        (y == 0).mean(), abs=0.01
    )


def test_top_coded_rows_are_censored():
    y = np.minimum(two_normals(3000), 1.5)
    fit = FiniteMixture("y", {"y": y}, components=2, top_code=1.5).fit(random_seed=1)
    at = np.array([-2, 0, 1.4, 2.5])
    assert_near(fit, {"y": at}, two_normals_density(at))


@slow
def test_two_variables_have_full_covariances():
    rng = np.random.default_rng(1)
    parts = [
        stats.multivariate_normal([0, 100], [[1, 8], [8, 100]]),
        stats.multivariate_normal([4, 100], [[1, -5], [-5, 100]]),
    ]
    rows = np.vstack([part.rvs(250, rng) for part in parts])
    model = FiniteMixture("a + b", {"a": rows[:, 0], "b": rows[:, 1]}, components=2)
    fit, at = model.fit(random_seed=1), np.array([[0, 100], [1, 110], [4, 95]])
    assert_near(fit, {"a": at[:, 0], "b": at[:, 1]}, (parts[0].pdf(at) + parts[1].pdf(at)) / 2)
    correlation = fit["posterior"]["correlation"].sel(variable="a", other_variable="b")
    gaps = np.abs(correlation.mean(("chain", "draw")) - [0.8, -0.5])
    assert (gaps < 3.5 * correlation.std(("chain", "draw"))).all()


def test_samplers_agree_under_weights_and_top_codes():
    rng = np.random.default_rng(1)
    data = {"y": two_normals(150), "w": rng.uniform(0.3, 3, 150), "cap": rng.uniform(1, 3, 150)}
    model = FiniteMixture("y", data, components=2, weights="w", top_code="cap")
    assert model.verify(samplers=HAND_WRITTEN, random_seed=1).passed


@pytest.mark.parametrize("rows", [20_000, pytest.param(300_000, marks=slow)])
def test_bins_move_the_posterior_by_less_than_a_tenth_of_a_deviation(rows):
    """Importance weights turn the draws into those of the likelihood of every row."""
    y = np.log(np.random.default_rng(1).gamma(4, size=rows))
    model = FiniteMixture("y", {"y": y}, components=3)
    fit = model.fit(random_seed=1)
    weight, mu, sigma = (
        fit["posterior"][name][:, ::25].to_numpy().reshape(-1, 3, 1)
        for name in ("weight", "mu", "sigma")
    )

    def log_likelihood(values, power):
        terms = zip(weight, mu, sigma, strict=True)
        return np.array(
            [np.log((w * stats.norm.pdf(values, m, s)).sum(axis=0)) @ power for w, m, s in terms]
        )

    nodes, data = model._bins.nodes, model._data
    binned = log_likelihood(data.centre + data.unit * nodes.points[0], nodes.power)
    error = log_likelihood(y, np.ones(rows)) - binned
    density = fit["posterior"]["density"][:, ::25].to_numpy().reshape(len(error), -1)
    shift = np.average(density, axis=0, weights=np.exp(error - error.mean())) - density.mean(axis=0)
    assert len(nodes.power) < 400 and (np.abs(shift) < 0.1 * density.std(axis=0)).all()


def test_verify_catches_scale_for_rate(monkeypatch):
    right = FiniteMixture._chain

    def wrong(self, sampler, rng):
        chain = right(self, sampler, rng)
        if sampler == "gibbs":
            chain.prior = chain.prior._replace(scale=1 / chain.prior.scale)
        return chain

    monkeypatch.setattr(FiniteMixture, "_chain", wrong)
    model = FiniteMixture("y", {"y": two_normals(100)}, components=2)
    assert model.verify(samplers=HAND_WRITTEN, random_seed=1).status == "failed"


@slow
@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("return math.log(weight[one] * weight[other] / before)", "return 0.0"),
        ("2.0 * (size - axis) * amount", "0.0"),
    ],
)
def test_verify_catches_a_missing_jacobian(monkeypatch, right, wrong):
    monkeypatch.setattr(collapsed, "advance", planted("moves", right, wrong))
    model = FiniteMixture("y", {"y": two_normals(40)}, components=3)
    assert model.verify(samplers=HAND_WRITTEN, random_seed=1).status == "failed"


@slow
@pytest.mark.parametrize("model", MODELS)
def test_verify_passes_on_the_men(model, men):
    assert model("log_wage", men).verify(random_seed=1).passed


@slow
@pytest.mark.parametrize("model", MODELS)
def test_all_samplers_agree_on_two_variables(model):
    y = two_normals(80)
    data = {"a": y, "b": y + np.random.default_rng(2).normal(size=80)}
    options = {"components": 2} if model is FiniteMixture else {"concentration": 0.5}
    assert model("a + b", data, **options).verify(random_seed=1).passed


DATA = {
    "men": lambda get: get("men")["log_wage"],
    "women": lambda get: get("women")["log_wage"],
    "earnings": lambda get: bnp.datasets.cps()["earnings"],
    "galaxies": lambda get: bnp.datasets.galaxies()["velocity"],
    "motorcycle": lambda get: bnp.datasets.motorcycle()["accel"],
    "oaxaca": lambda get: get("oaxaca")["lnwage"],
    "cps09mar": lambda get: np.log(get("cps09mar").eval("earnings / hours / week")),
    "claw": lambda get: claw(10_000),
    "outlier": lambda get: (
        stats.norm.rvs(size=10_000, random_state=1) * np.repeat([1, 0.1], [1000, 9000])
    ),
}


@slow
@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("name", DATA)
def test_default_fits_converge(name, model, seed, request):
    y = np.asarray(DATA[name](request.getfixturevalue))
    fit = model("y", {"y": y}).fit(random_seed=seed, log_likelihood=False)
    assert az.rhat(fit, var_names=["density"])["density"].max() <= 1.01
    assert az.ess(fit, var_names=["density"])["density"].min() >= 400
    if name == "claw" and model is DirichletMixture:
        assert modes(fit, -1.3, 1.3) == 5
    if name in ("men", "women"):
        assert modes(fit, 1.5, 4.2) == 1


@slow
def test_enough_components_find_the_claw():
    fit = FiniteMixture("y", {"y": claw(10_000)}, components=7).fit(random_seed=1)
    assert modes(fit, -1.3, 1.3) == 5
