"""The joint distribution of a small mixture and its data, written with NumPy alone."""

import inspect
import sys
import types
from dataclasses import dataclass
from unittest import mock

import numba
import numpy as np

from bnpecon.models.samplers.mixture import collapsed, gibbs
from bnpecon.models.samplers.mixture.chains import CollapsedChain, schedule
from bnpecon.models.samplers.mixture.forces import GlideMemory
from bnpecon.models.samplers.mixture.proposals import MOVES
from bnpecon.models.samplers.mixture.state import Hyperparameters, Mixture, WeightedCells
from bnpecon.models.samplers.mixture.workspace import Workspace


def hyperparameters(components=3, size=1, sticks=False, learned=False):
    """A prior that differs by component unless it has sticks, so that labels matter."""
    vary = np.zeros(components) if sticks else np.linspace(-1, 1, components)
    wide = np.ones((components, size)) * (1 + 0.5 * np.arange(size))
    return Hyperparameters(
        0.5 * vary[:, None] * wide,
        wide,
        3 + 0.5 * vary,
        (2 + 0.5 * vary[:, None]) * wide,
        2 + 0.7 * vary,
        sticks,
        3.0 if learned else 0.0,
        4.0,
    )


@dataclass
class Joint:
    prior: Hyperparameters
    rows: int = 4
    limit: float = np.inf

    def draw_prior(self, rng):
        prior = self.prior
        components, size = prior.mean.shape
        concentration = 0.7
        if prior.concentration_shape:
            concentration = rng.gamma(prior.concentration_shape, 1 / prior.concentration_rate)
        if prior.sticks:
            kept = rng.random(components - 1) ** (1 / concentration)
            weight = np.append(1 - kept, 1) * np.append(1, kept.cumprod())
        else:
            weight = rng.dirichlet(prior.dirichlet)
        # Bartlett's decomposition of the precision, whose scale matrix is diagonal.
        root = np.tril(rng.standard_normal((components, size, size)), -1)
        freedom = 2 * prior.shape[:, None] + size - 1 - np.arange(size)
        root += np.sqrt(rng.chisquare(freedom))[:, None] * np.eye(size)
        root /= np.sqrt(2 * prior.scale)[..., None]
        mean = prior.mean + np.sqrt(prior.mean_variance) * rng.standard_normal(prior.mean.shape)
        covariance = np.linalg.inv(root @ root.swapaxes(1, 2))
        return Mixture.from_moments(weight, mean, covariance, concentration)

    def simulate(self, state, rng):
        size = state.mean.shape[1]
        labels = np.searchsorted(state.weight.cumsum()[:-1], rng.random(self.rows))
        noise = rng.standard_normal((self.rows, 1, size)) @ state.normals[labels, :-1]
        values = np.minimum(state.mean[labels] + noise[:, 0], self.limit)
        values = values[np.argsort(values[:, 0])]
        observed = int((values[:, 0] < self.limit).sum())
        return WeightedCells(values.T.copy(), np.ones(self.rows), observed, tuple(range(size)))

    def summarise(self, state, cells):
        """Parameters, and quantities that tie them to the data."""
        residual = np.abs(cells.points[0].mean() - state.weight @ state.mean[:, 0])
        ends = state.normals[[0, -1]][:, np.triu_indices(len(cells.axes))[0], -1]
        return np.concatenate(
            [
                state.weight[[0, 1, -1]],
                ends.ravel(),
                state.mean[[0, -1], -1],
                [residual, state.concentration[0], np.abs(state.mean[0, 0] - state.mean[1, 0])],
                [state.weight @ state.normals[:, 0, 0], state.weight.max()],
            ]
        )

    def functions(self, step):
        return self.draw_prior, self.simulate, step, self.summarise

    def collapsed_step(self, moves=None, advance=collapsed.advance, draws=1):
        steps = schedule(self.prior)
        if moves is not None:
            steps = np.array([MOVES.index(move) for move in moves])

        def step(state, cells, rng):
            state, trace = state.copy(), state.empty_trace(draws)
            spaces = Workspace.allocate(cells, self.prior), GlideMemory.allocate(cells)
            advance(cells, self.prior, state, *spaces, steps, 1.0, rng, trace)
            return state

        return step

    def gibbs_step(self, sweeps=3, advance=gibbs.advance, split=False):
        """With ``split``, each row enters three times, with powers that add up to one."""

        def step(state, cells, rng):
            if split:
                power = rng.dirichlet(np.ones(3), self.rows).T.ravel()
                order = np.argsort(
                    np.tile(np.arange(self.rows) >= cells.observed, 3), kind="stable"
                )
                points = np.tile(cells.points, 3)[:, order].copy()
                cells = WeightedCells(points, power[order], 3 * cells.observed, cells.axes)
            state, work = state.copy(), gibbs.Workspace.allocate(cells, state)
            advance(cells, self.prior, state, work, rng, state.empty_trace(sweeps))
            return state

        return step

    def surrogate_step(self, widen=1.3, tested=True, draws=3):
        """Draws are proposed on rows that are spread too wide, and tested on the true ones."""

        def step(state, cells, rng):
            rough, finer = cells._replace(points=widen * cells.points), cells if tested else None
            chain = CollapsedChain(rough, self.prior, [state.copy()], np.ones(1), rng, finer=finer)
            last = {name: values[-1] for name, values in chain.advance(draws, False).items()}
            return Mixture(last["weight"], last["normals"], last["concentration"][None])

        return step

    def tempered_step(self):
        """Hot replicas start as exact draws would: at heat zero, from the prior."""

        def step(state, cells, rng):
            replicas, heats = [state.copy(), self.draw_prior(rng)], np.array([1.0, 1e-9])
            CollapsedChain(cells, self.prior, replicas, heats, rng).advance(2, False)
            return replicas[0]

        return step


def planted(module, right, wrong):
    """A sampler's ``advance``, compiled from its source with one piece of text replaced."""
    package = "bnpecon.models.samplers.mixture"
    callers = ["moves", "proposals", "glide", "collapsed"] if module != "gibbs" else ["gibbs"]
    with mock.patch.dict(sys.modules), mock.patch.dict(vars(sys.modules[package])):
        for name in callers:
            source = inspect.getsource(sys.modules[f"{package}.{name}"])
            if name == module:
                assert source.count(right) == 1
                source = source.replace(right, wrong)
            copy = types.ModuleType(f"{package}.{name}")
            # The faulty sampler must not be cached on disk.
            vars(copy)["uncached"] = numba.njit(error_model="numpy")
            exec(source.replace("@entry", "@uncached"), vars(copy))
            sys.modules[copy.__name__] = copy
            setattr(sys.modules[package], name, copy)
    return copy.advance
