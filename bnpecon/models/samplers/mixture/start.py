"""Starting points that are dispersed, yet each near a mode."""

import numpy as np
from scipy.special import softmax

from bnpecon.models.samplers.mixture.evaluate import log_terms
from bnpecon.models.samplers.mixture.state import Hyperparameters, Mixture, WeightedCells

_STICKS_IN_USE = 8


def starting_point(
    cells: WeightedCells, prior: Hyperparameters, concentration: float, rng: np.random.Generator
) -> Mixture:
    """Climb the posterior by EM, from clusters around rows that are drawn across the sample."""
    components, size = prior.mean.shape
    used = min(components, _STICKS_IN_USE * size) if prior.sticks else components
    running = np.cumsum(cells.power)
    seeds = np.searchsorted(running, (np.arange(used) + rng.random(used)) / used * running[-1])
    if not prior.sticks:
        seeds[np.argsort(prior.mean[:, 0], kind="stable")] = seeds.copy()
    mean, identity = cells.points.T[seeds], np.eye(size)
    distance = np.square(cells.points - mean[..., None]).sum(axis=1)
    shares = softmax(-10 * distance, axis=0)
    centre, variance, shape = prior.mean[:used], prior.mean_variance[:used], prior.shape[:used]
    floor = 2 * prior.scale[:used, None] * identity
    for _ in range(20):
        rows = shares * cells.power
        count, gaps = rows.sum(axis=1), cells.points - mean[..., None]
        squares = (rows[:, None] * gaps) @ gaps.swapaxes(1, 2) + floor
        covariance = squares / (count + 2 * shape)[:, None, None]
        # Beside a far outlier's variance, rounding could leave the matrix indefinite.
        covariance *= 1 + 1e-9 * identity
        precision = np.linalg.inv(covariance)
        pull = precision @ (rows @ cells.points.T)[..., None]
        mean = np.linalg.solve(
            count[:, None, None] * precision + identity / variance[:, None],
            pull + (centre / variance)[..., None],
        )[..., 0]
        weight = (count + 0.5) / (count + 0.5).sum()
        state = Mixture.from_moments(weight, mean, covariance, concentration)
        shares = softmax(log_terms(state, cells.points), axis=0)
    if not prior.sticks:
        return state
    order = np.argsort(-state.weight)
    return lengthened(Mixture(weight[order], state.normals[order], state.concentration), components)


def lengthened(state: Mixture, components: int) -> Mixture:
    """Nearly the same density, with light standard normals added at the end."""
    extra, size = components - len(state.weight), state.mean.shape[1]
    weight = np.r_[state.weight, 1e-7 * state.weight[-1] * 0.7 ** np.arange(extra)]
    normals = np.concatenate([state.normals, np.tile(np.eye(size + 1, size), (extra, 1, 1))])
    return Mixture(weight / weight.sum(), normals, state.concentration.copy())
