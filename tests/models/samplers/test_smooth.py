"""The regression samplers against dense algebra, and against their own priors."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse, stats

from bnpecon.models.samplers.smooth import collapsed, gibbs, kalman
from bnpecon.models.samplers.smooth.joint import JointMove
from bnpecon.models.samplers.smooth.problem import Problem, Walk
from tests.models.calibration import geweke, sbc


class Toy:
    """A regression on a few rows, some between knots, with everything written out densely."""

    def __init__(self, knots, linear=0, rows=9):
        rng = np.random.default_rng(0)
        self.walks, features = [], []
        for locations in map(np.array, knots):
            steps = rng.uniform(0.5, 1.5, len(locations) - 2)
            covariance = np.array([[0.3, -0.1], [-0.1, 0.2]])
            self.walks.append(Walk(np.diff(locations), steps, np.r_[0.5, -0.2], covariance, 3, 0.4))
            x = np.r_[locations[[0, 2]], rng.uniform(locations[0], locations[-1], rows - 2)]
            right = np.searchsorted(locations, x)
            block = np.zeros((rows, len(locations), 2))
            block[np.arange(rows), right] = np.column_stack([np.ones(rows), x - locations[right]])
            features.append(block.reshape(rows, -1))
        self.features = np.hstack([*features, rng.normal(0.3, 0.3, (rows, linear))])
        self.blank = Problem(
            tuple(self.walks), sparse.csr_array(self.features.T @ self.features),
            np.zeros(self.features.shape[1]), 0.0, rows, 3, 4,
        )  # fmt: skip
        self.to_state = self.blank.to_state.toarray()
        self.design = self.features @ self.to_state

    def problem(self, y):
        return replace(self.blank, moments=y @ self.features, squares=y @ y)

    def draw_prior(self, rng):
        etas = [walk.eta_scale / rng.gamma(walk.eta_shape) for walk in self.walks]
        parts = []
        for walk, eta in zip(self.walks, etas, strict=True):
            root = np.linalg.cholesky(walk.start_covariance)
            level, slope = walk.start_mean + root @ rng.normal(size=2)
            slopes = np.r_[slope, rng.normal(0, np.sqrt(eta * walk.steps))].cumsum()
            parts.append(np.r_[level, slopes * walk.gaps].cumsum())
        parts.append(rng.normal(size=self.blank.linear))
        return np.concatenate(parts), np.array([*etas, 4 / rng.gamma(3)])

    def simulate(self, state, rng):
        return rng.normal(self.design @ state[0], np.sqrt(state[1][-1]))

    def summarise(self, state, y):
        residual = y - self.design @ state[0]
        bend = np.diff((self.to_state @ state[0])[3:6:2]) ** 2 / state[1][0]
        return np.concatenate([*state, bend, [residual @ residual / state[1][-1]]])

    def transition(self, move, sweeps):
        """One of the samplers or moves, as the calibration tests call it."""
        joint, equations = JointMove.of(self.blank), gibbs.Equations.of(self.blank)
        rng, end = np.random.default_rng(0), joint.spans[-1]
        if move == "gibbs":
            chain = gibbs.GibbsChain(self.blank, equations, rng)
        else:
            used = joint if move == "joint" or self.blank.linear else None
            chain = collapsed.CollapsedChain(self.blank, used, rng)

        def step(state, y, rng):
            chain.problem = problem = self.problem(y)
            problem.__dict__["starts"] = self.blank.starts
            chain.rng, chain.variances = rng, state[1].copy()
            chain.state = self.to_state @ state[0]
            if getattr(chain, "joint", None) is not None:
                push = joint.push.copy()
                push[0] = joint.directions @ problem.moments
                rotated = problem.moments[end:] @ joint.rotation
                chain.joint = joint._replace(push=push, rotated_push=rotated)
            if move == "joint":
                chain.joint.apply(chain.state, chain.variances, rng)
                return np.r_[chain.state[:end:2], chain.state[end:]], state[1]
            if move == "gibbs":
                moments = (y @ self.design)[np.argsort(equations.position)]
                chain.equations = replace(equations, moments=moments)
            drawn = chain.advance(sweeps, False)
            return drawn["coefficients"][-1], drawn["variances"][-1]

        return self.draw_prior, self.simulate, step, self.summarise


ONE = Toy([[0, 0.3, 0.4, 1, 1.5]])
TWO = Toy([[0, 0.3, 0.4, 1, 1.5], [0, 0.5, 0.7, 1.2]])
MANY = Toy([[0, 0.3, 0.4, 1, 1.5], [0, 0.5, 0.7, 1.2]], linear=2)
CASES = [(ONE, "collapsed"), (ONE, "gibbs"), (MANY, "collapsed"), (MANY, "gibbs")]
NAMES = ["one-collapsed", "one-gibbs", "many-collapsed", "many-gibbs"]


@pytest.mark.parametrize(
    "knots", [[0, 0.3, 0.4, 1, 1.5], [0, 1e-12, 0.4, 0.4 + 1e-12, 1.5], [0, 1, 2]]
)
def test_filter_gives_the_dense_marginal_likelihood(knots):
    toy, eta, variance = Toy([knots]), 0.7, 0.2
    (walk,), y = toy.walks, np.random.default_rng(1).normal(size=9)
    x = toy.features[:, ::2] @ knots + toy.features[:, 1::2].sum(axis=1)
    line, bends = np.column_stack([x**0, x]), (x[:, None] - knots[1:-1]).clip(0)
    covariance = line @ walk.start_covariance @ line.T + eta * bends * walk.steps @ bends.T
    marginal = stats.multivariate_normal(line @ walk.start_mean, covariance + variance * np.eye(9))
    expected = marginal.logpdf(y) - stats.norm.logpdf(y, scale=variance**0.5).sum()

    table = collapsed._table(toy.blank)
    table[:, kalman.VALUE_MOMENT : kalman.SLOPE_MOMENT + 1] = (y @ toy.features).reshape(-1, 2)
    start = np.array([0.5, -0.2, 0.3, 0.2, -0.1])
    assert kalman.filter_curve(table, start, eta, variance) == pytest.approx(expected, abs=1e-10)


@pytest.mark.parametrize("draws", [1_600, pytest.param(60_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("toy", "move"), [*CASES, (TWO, "one curve at a time")], ids=[*NAMES, "two-unjoined"]
)
def test_geweke(toy, move, draws):
    assert geweke(*toy.transition(move, 1), draws=draws, seed=1) < 1


@pytest.mark.parametrize("replications", [100, pytest.param(2_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize(("toy", "move"), CASES, ids=NAMES)
def test_simulation_based_calibration(toy, move, replications):
    assert sbc(*toy.transition(move, 5), replications=replications, seed=2, draws=9) < 1


@pytest.mark.parametrize("knots", [9, 40])
def test_joint_move_alone_keeps_the_posterior(knots):
    # Forty knots are more than the move has directions, so it must keep the others' share too.
    toy = Toy([np.linspace(0, 1, knots), [0, 0.5, 0.7, 1.2]], linear=2)
    draw_prior, simulate, step, summarise = toy.transition("joint", 1)
    rng, before, after = np.random.default_rng(3), [], []
    for _ in range(800):
        state = draw_prior(rng)
        y = simulate(state, rng)
        before.append(summarise(state, y))
        after.append(summarise(step(state, y, rng), y))
    before, after = np.array(before), np.array(after)
    assert np.corrcoef(before[:, 0], after[:, 0])[0, 1] < 0.6
    assert stats.ks_2samp(before, after).pvalue.min() > 0.001 / before.shape[1]


def missing_jacobian(chain):
    chain._priors[0, 0] += 1  # the density of eta in place of that of its logarithm


def rate_for_scale(chain):
    chain._priors[:, 1] = 1 / chain._priors[:, 1]


def rows_for_bends(chain):
    chain._priors[0, 0] = chain.problem.walks[0].eta_shape + chain.problem.count / 2


PLANTED = [
    ("collapsed", missing_jacobian),
    ("collapsed", rate_for_scale),
    ("gibbs", rate_for_scale),
    ("gibbs", rows_for_bends),
]


def plant(monkeypatch, sampler, error):
    kind = gibbs.GibbsChain if sampler == "gibbs" else collapsed.CollapsedChain
    build = kind.__init__

    def build_wrongly(chain, *arguments):
        build(chain, *arguments)
        error(chain)

    monkeypatch.setattr(kind, "__init__", build_wrongly)


@pytest.mark.parametrize(("sampler", "error"), PLANTED)
def test_planted_errors_are_caught(monkeypatch, sampler, error):
    plant(monkeypatch, sampler, error)
    assert geweke(*ONE.transition(sampler, 1), draws=1_200, seed=1) > 1
    assert sbc(*ONE.transition(sampler, 5), replications=250, seed=2, draws=4) > 1
