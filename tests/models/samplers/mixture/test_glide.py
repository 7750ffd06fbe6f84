"""A glide is exact whatever its forces are, so the tests of invariance cannot see wrong ones."""

from dataclasses import replace

import numba
import numpy as np
import pytest
from scipy import stats

from bnpecon.models.samplers.mixture import collapsed, forces
from bnpecon.models.samplers.mixture.proposals import GLIDE
from bnpecon.models.samplers.mixture.workspace import Workspace
from tests.models.samplers.mixture.test_invariance import MODELS

HEAT, LEAST = 0.7, 0.05


@numba.njit
def survey(cells, prior, weight, normals, inverse, memory):
    forces.survey(cells, prior, weight, normals, inverse, memory, len(weight), HEAT, LEAST)


def log_target(cells, prior, weight, normals):
    """Over log weights and nudges, with each component's chance of taking part."""
    size, total, density = len(cells.axes), np.log(weight / (weight + LEAST)).sum(), 0
    for k, (*factor, mean) in enumerate(normals):
        covariance = np.transpose(factor) @ factor
        own = stats.multivariate_normal.pdf(cells.points.T, mean, covariance)
        own[cells.observed :] = stats.norm.sf(cells.points[0], mean[0], factor[0][0])[
            cells.observed :
        ]
        density += weight[k] * own
        total += stats.norm.logpdf(mean, prior.mean[k], np.sqrt(prior.mean_variance[k])).sum()
        freedom, scale = 2 * prior.shape[k] + size - 1, np.diag(2 * prior.scale[k])
        total += stats.invwishart.logpdf(covariance, freedom, scale)
        total += 2 * np.arange(size, 0, -1) @ np.log(np.diag(factor))
        total += 0 if prior.sticks else prior.dirichlet[k] * np.log(weight[k])
    return total + HEAT * cells.power @ np.log(density)


def displaced(state, amount):
    """The weights and normals after this much along each coordinate in turn."""
    components, size = state.mean.shape
    for k in range(components):
        for axis in range(size):
            for target in range(axis, size + 1):
                normals, (row, source) = state.normals.copy(), (axis, target)
                if target == size:
                    row, source = size, axis
                normals[k, row] += (
                    amount * forces.speed.py_func(range(size), axis, target) * normals[k, source]
                )
                yield state.weight, normals
        weight = state.weight * np.exp(amount * (np.arange(components) == k))
        yield weight / weight.sum(), state.normals


@pytest.mark.parametrize(
    "model",
    [pytest.param(name, marks=pytest.mark.slow) if "plane" in name else name for name in MODELS],
)
def test_the_gradient_is_that_of_the_target(model):
    joint, rng = replace(MODELS[model], rows=30), np.random.default_rng(1)
    state = joint.draw_prior(rng)
    cells = joint.simulate(state, rng)._replace(power=rng.uniform(0.5, 3, 30))
    memory, inverse = forces.GlideMemory.allocate(cells), np.zeros_like(state.normals[0])
    memory.moving[: len(state.weight)] = range(len(state.weight))
    survey(cells, joint.prior, state.weight, state.normals, inverse, memory)
    below, above = (
        np.array([log_target(cells, joint.prior, *each) for each in displaced(state, amount)])
        for amount in (-1e-5, 1e-5)
    )
    np.testing.assert_allclose(memory.gradient[: len(above)], (above - below) / 2e-5, atol=1e-6)


def test_steps_too_long_for_leapfrog_are_accepted():
    """On this many rows a step is several posterior deviations; leapfrog fails beyond two."""
    joint, rng, accepted = replace(MODELS["finite"], rows=100_000), np.random.default_rng(1), 0
    for _ in range(12):
        state = joint.draw_prior(rng)
        cells, before, trace = joint.simulate(state, rng), state.mean.copy(), state.empty_trace(1)
        spaces = Workspace.allocate(cells, joint.prior), forces.GlideMemory.allocate(cells)
        collapsed.advance(cells, joint.prior, state, *spaces, np.array([GLIDE]), 1.0, rng, trace)
        accepted += (state.mean != before).all()
    assert accepted >= 4
