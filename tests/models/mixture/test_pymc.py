"""The PyMC models and their pieces."""

from itertools import permutations

import numpy as np
import pymc as pm
import pytest
from scipy import integrate, special, stats

import bnpecon as bnp
from bnpecon.models import DirichletMixture, FiniteMixture, normal_mixture, stick_breaking
from bnpecon.models.mixture.graph import shuffle_sticks
from tests.models.mixture.test_fits import two_normals

slow = pytest.mark.slow
# PyTensor's Python mode compiles nothing.
QUICKLY = {"mode": "FAST_COMPILE"}
RNG = np.random.default_rng(1)
DATA = {"y": 5 + np.round(two_normals(40), 1), "x": RNG.normal(size=40), "w": RNG.uniform(1, 3, 40)}


@pytest.mark.parametrize(
    ("model", "formula", "options"),
    [
        (FiniteMixture, "y", {"components": 3, "weights": "w", "top_code": 6.5}),
        (FiniteMixture, "y", {"components": 1}),
        (DirichletMixture, "y + x", {"truncation": 3}),
    ],
)
def test_likelihood_and_prior_predictive(model, formula, options):
    model = model(formula, DATA, **options)
    graph, sample = model.pymc_model(), model.sample
    (observed,) = graph.observed_RVs
    point = pm.initial_point.make_initial_point_fn(
        model=graph, jitter_rvs=set(graph.free_RVs), return_transformed=True
    )(1)
    names = [name for name in ("weight", "mu", "sigma", "correlation") if name in graph.named_vars]
    outputs = [*graph.replace_rvs_by_values([graph[name] for name in names]), graph.logp(observed)]
    *values, logp = graph.compile_fn(
        outputs, inputs=graph.value_vars, on_unused_input="ignore", **QUICKLY
    )(point)
    weight, mu, sigma = values[:3]
    rows = np.column_stack([variable.values for variable in sample.smooth])
    if formula == "y":
        terms = stats.norm.logpdf(rows, mu, sigma)
        if sample.censored is not None:
            terms[sample.censored] = stats.norm.logsf(6.5, mu, sigma)
    else:
        covariance = values[3] * sigma[:, None] * sigma[..., None]
        terms = np.transpose(
            [
                stats.multivariate_normal(*each).logpdf(rows)
                for each in zip(mu, covariance, strict=True)
            ]
        )
    assert logp == pytest.approx(special.logsumexp(terms, b=weight, axis=1) @ sample.design.power)
    prior = pm.sample_prior_predictive(20, graph, random_seed=1, compile_kwargs=dict(QUICKLY))
    assert prior["prior_predictive"][observed.name].shape[2:] == rows.squeeze().shape


def test_sticks_are_beta_and_do_not_underflow():
    with pm.Model(coords={"stick": range(30)}):
        usual, tiny = stick_breaking("a", 2.0, "stick"), stick_breaking("b", 0.001, "stick")
    usual, tiny = pm.draw([usual, tiny], 1000, random_seed=1, **QUICKLY)
    np.testing.assert_allclose(special.logsumexp([usual, tiny], axis=2), 0, atol=1e-12)
    assert np.isfinite(tiny).all()
    second = np.exp(usual[:, 1]) / -np.expm1(usual[:, 0])
    assert stats.kstest(second, stats.beta(1, 2).cdf).pvalue > 0.001


def test_shuffled_sticks_have_the_density_of_all_their_orders():
    weight = np.array([0.1, 0.5, 0.15, 0.2, 0.05])

    def density(first):
        ordered = np.r_[first, weight[3:]]
        return 1 / np.cumsum(ordered[::-1]).prod()

    with pm.Model() as model:
        shuffle_sticks(pm.math.log(weight), 3, 5)
    logp = model.compile_logp(**QUICKLY)
    factor = integrate.quad(lambda time: np.exp(logp({"clock_log__": time})), -15, 5)[0]
    assert factor * density(weight[:3]) == pytest.approx(
        sum(map(density, permutations(weight[:3])))
    )


def test_simulated_rows_follow_the_mixture():
    with pm.Model():
        y = normal_mixture(
            "y", np.log([0.3, 0.7]), [-2.0, 1.0], [0.6, 1.0], observed=np.zeros(3000)
        )
    simulated = pm.draw(y, random_seed=1, **QUICKLY)
    assert stats.ks_2samp(simulated, two_normals(3000)).pvalue > 0.001


def test_pieces_refuse_bad_input():
    with pm.Model(coords={"stick": [0]}):
        with pytest.raises(bnp.InputError, match="dims"):
            stick_breaking("weight", 1, "stick")
        with pytest.raises(bnp.InputError, match="precision_root"):
            normal_mixture("y", [0.0], [0.0], [1.0], observed=np.zeros((3, 2)))


@slow
def test_two_groups_share_components():
    rng, shares = np.random.default_rng(1), {"a": 0.2, "b": 0.7}
    with pm.Model(coords={"group": list(shares), "component": range(4)}):
        concentration = pm.Gamma("concentration", 2, 4)
        log_weight = stick_breaking("weight", concentration, ("group", "component"))
        mu = pm.Normal("mu", [-2, 2, 0, 0], 1, dims="component")
        sigma = pm.LogNormal("sigma", -0.5, 0.3, dims="component")
        for place, (name, share) in enumerate(shares.items()):
            rows = rng.normal(np.where(np.arange(300) < 300 * share, -2, 2), 0.6).round(1)
            normal_mixture(name, log_weight[place], mu, sigma, observed=rows)
        fit = pm.sample(400, tune=400, chains=2, cores=1, random_seed=1, progressbar=False)
        predictive = pm.sample_posterior_predictive(fit, random_seed=1, progressbar=False)
    for name, share in shares.items():
        below = (predictive["posterior_predictive"][name] < 0).mean()
        assert float(below) == pytest.approx(share, abs=np.sqrt(share * (1 - share) / 300))


@slow
@pytest.mark.parametrize("model", [FiniteMixture, DirichletMixture])
def test_nuts_on_the_men_seldom_diverges(model, men):
    fit = model("log_wage", men).fit(sampler="nuts", random_seed=1)
    assert fit["sample_stats"]["diverging"].mean() < 0.01
    usual = model("log_wage", men).fit(random_seed=1)
    assert dict(fit["posterior"].sizes) == dict(usual["posterior"].sizes)
    assert set(fit["posterior"].data_vars) == set(usual["posterior"].data_vars)
