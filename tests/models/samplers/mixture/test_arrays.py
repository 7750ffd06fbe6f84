"""The samplers' arithmetic against SciPy, and their bins against the rows."""

import numpy as np
import pytest
from scipy import special, stats

from bnpecon.core.fastmath import log
from bnpecon.models.samplers.mixture import evaluate
from bnpecon.models.samplers.mixture.bins import Bins
from bnpecon.models.samplers.mixture.chains import CollapsedChain, GibbsChain, ladder
from bnpecon.models.samplers.mixture.start import lengthened
from bnpecon.models.samplers.mixture.state import Mixture, WeightedCells
from tests.models.samplers.mixture.joint import Joint, hyperparameters


def prior_draws(count=5, **options):
    joint, rng = Joint(hyperparameters(**options)), np.random.default_rng(1)
    states = [joint.draw_prior(rng) for _ in range(count)]
    return Mixture(*map(np.array, zip(*states, strict=True)))


def slow_log_density(draws, points):
    normal = stats.multivariate_normal
    terms = [
        [np.log(w) + normal(m, c).logpdf(points.T) for w, m, c in zip(*each, strict=True)]
        for each in zip(draws.weight, draws.mean, draws.covariance, strict=True)
    ]
    return special.logsumexp(terms, axis=1)


def normal_cells(rows, size=1):
    points = np.random.default_rng(1).standard_normal((size, rows))
    return WeightedCells(
        points[:, points[0].argsort()].copy(), np.ones(rows), rows, tuple(range(size))
    )


def test_log():
    values = np.exp(np.linspace(-600, 600, 2001))
    np.testing.assert_allclose([log(x) for x in values], np.log(values), rtol=1e-13, atol=1e-13)


@pytest.mark.parametrize("size", [1, 3])
def test_density_and_slope(size):
    draws, points = prior_draws(size=size), normal_cells(20, size).points
    points[:, -1] = 1e4
    expected = slow_log_density(draws, points)
    np.testing.assert_allclose(evaluate.log_density(draws, points), expected, rtol=1e-10)
    step = 1e-5 * np.eye(size)[:, -1:]
    above, below = (np.exp(slow_log_density(draws, points + s)) for s in (step, -step))
    slope = evaluate.density(draws, points, size - 1)
    np.testing.assert_allclose(slope, (above - below) / 2e-5, atol=1e-8)


def test_tails_and_intervals():
    draws, values = prior_draws(), np.linspace(-25, 25, 101)
    each = stats.norm(draws.mean, draws.normals[..., 0, :])

    def mixed(parts):
        return (draws.weight[..., None] * parts).sum(axis=1)

    np.testing.assert_allclose(evaluate.tail(draws, values, False), mixed(each.cdf(values)), 1e-10)
    np.testing.assert_allclose(np.exp(evaluate.log_survival(draws, values)), mixed(each.sf(values)))
    near = values[44:57]
    expected = np.log(mixed(each.cdf(near + 0.3) - each.cdf(near - 0.3)) / 0.6)
    scores = evaluate.log_interval_density(draws, near[None], np.array([0.6]))
    np.testing.assert_allclose(scores, expected, atol=1e-5)


def test_intervals_of_two_variables():
    draws, point = prior_draws(size=2), np.array([[0.3], [-0.5]])
    offsets = (np.arange(40) + 0.5) / 40 - 0.5
    box = point + np.array([0.3 * offsets.repeat(40), 0.2 * np.tile(offsets, 40)])
    expected = special.logsumexp(slow_log_density(draws, box), b=1 / 1600, axis=1)
    scores = evaluate.log_interval_density(draws, point, np.array([0.3, 0.2]))
    np.testing.assert_allclose(scores[:, 0], expected, atol=1e-4)


@pytest.mark.parametrize("chain", ["collapsed", "gibbs"])
def test_recorded_likelihood_is_exact_where_densities_underflow(chain):
    cells, rng = normal_cells(6000), np.random.default_rng(1)
    cells.points[0, -1] = 1e4
    prior, start = hyperparameters(components=1), prior_draws(components=1).take(0)
    if chain == "gibbs":
        drawn = GibbsChain(cells, prior, start, rng).advance(5, False)
    else:
        drawn = CollapsedChain(cells, prior, [start], np.ones(1), rng).advance(5, False)
    draws = Mixture(drawn["weight"], drawn["normals"], drawn["concentration"])
    expected = slow_log_density(draws, cells.points).sum(axis=1)
    np.testing.assert_allclose(drawn["log_likelihood"], expected, rtol=1e-10)


def test_occupied_agrees_with_allocating_every_row():
    cells, rng = normal_cells(60)._replace(power=np.full(60, 3.0)), np.random.default_rng(1)
    options = {"sticks": True, "components": 12}
    start = prior_draws(**options).take(0)
    chain = CollapsedChain(cells, hyperparameters(**options), [start], np.ones(1), rng)
    drawn = chain.advance(1000, False)
    draws = Mixture(drawn["weight"], drawn["normals"], drawn["concentration"])
    gaps = drawn["occupied"] - evaluate.occupied(draws, cells, rng)
    assert abs(gaps.mean()) < 4 * gaps.std() / np.sqrt(len(gaps))


@pytest.mark.parametrize("tempered", [False, True])
def test_draws_do_not_depend_on_chunks(tempered):
    cells = normal_cells(20)._replace(power=np.full(20, 1000.0))
    heats = ladder(cells)[:3] if tempered else np.ones(1)
    options = {"sticks": True, "learned": True, "components": 6}

    def run(chunks):
        replicas = [prior_draws(**options).take(0) for _ in heats]
        rng = np.random.default_rng(1)
        chain = CollapsedChain(cells, hyperparameters(**options), replicas, heats, rng)
        return np.concatenate([chain.advance(size, True)["weight"] for size in chunks])

    np.testing.assert_array_equal(run([12]), run([5, 1, 6]))


@pytest.mark.parametrize("size", [1, 2])
def test_nodes_keep_moments(size):
    cells = normal_cells(20_000, size)
    nodes = Bins.uniform(cells, 0).nodes
    assert len(nodes.power) < 60 * 20 ** (size - 1)
    for power in range(5 - size):
        moments = [each.power @ each.points[0] ** power for each in (nodes, cells)]
        np.testing.assert_allclose(*moments, rtol=1e-9)


def test_values_and_limits_are_binned_apart():
    values = normal_cells(2000).points
    cells = WeightedCells(np.hstack([values, values[:, 1500:]]), np.ones(2500), 2000, (0,))
    nodes = Bins.uniform(cells, 0).nodes
    assert nodes.power[nodes.observed :].sum() == pytest.approx(500)


def test_refining_meets_the_tolerance():
    draws, coarse = prior_draws(20), Bins.uniform(normal_cells(20_000), -2)
    fine = coarse.refined(draws, 0.001)
    exact = slow_log_density(draws, coarse.cells.points).sum(axis=1)
    errors = slow_log_density(draws, fine.nodes.points) @ fine.nodes.power - exact
    assert errors.std() <= 0.001 < coarse.error(draws)
    assert len(fine.nodes.power) < 1000


def test_more_sticks_keep_the_density():
    state, points = prior_draws(sticks=True).take(0), normal_cells(5).points
    before, after = (each.take(None) for each in (state, lengthened(state, 9)))
    np.testing.assert_allclose(
        slow_log_density(after, points), slow_log_density(before, points), 1e-6
    )
