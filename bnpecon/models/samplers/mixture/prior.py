"""Densities of the prior, and draws from it."""

import math

import numpy as np
from scipy.special import multigammaln

from bnpecon.core.arrays import Floats
from bnpecon.core.jit import internal
from bnpecon.models.samplers.mixture.linear import inverse_wishart, invert
from bnpecon.models.samplers.mixture.state import Axes, Hyperparameters


@internal
def log_component_prior(
    axes: Axes, prior: Hyperparameters, k: int, normal: Floats, inverse: Floats
) -> float:
    """The log prior density of a mean and covariance in place k, less `log_constant`."""
    size = len(axes)
    total = -2.0 * (prior.shape[k] + size) * invert(axes, normal, inverse)
    for row in range(size):
        gap = normal[size, row] - prior.mean[k, row]
        total -= 0.5 * gap * gap / prior.mean_variance[k, row]
        for column in range(row, size):
            total -= prior.scale[k, row] * inverse[row, column] * inverse[row, column]
    return total


def log_constant(prior: Hyperparameters) -> float:
    """What makes the first place's `log_component_prior` integrate to one."""
    half_freedom = prior.shape[0] + (prior.mean.shape[1] - 1) / 2
    each = half_freedom * np.log(prior.scale[0]) - np.log(2 * np.pi * prior.mean_variance[0]) / 2
    return float(each.sum() - multigammaln(half_freedom, len(each)))


@internal
def draw_component(
    axes: Axes, prior: Hyperparameters, k: int, normal: Floats, rng: np.random.Generator
) -> None:
    """Draw the mean and covariance of place k from the prior."""
    size = len(axes)
    for row in range(size):
        spread = math.sqrt(prior.mean_variance[k, row])
        normal[size, row] = prior.mean[k, row] + spread * rng.standard_normal()
        for column in range(row, size):
            normal[row, column] = math.sqrt(2.0 * prior.scale[k, row]) if column == row else 0.0
    inverse_wishart(axes, normal, prior.shape[k], rng)


@internal
def log_weight_prior(
    prior: Hyperparameters, k: int, new: float, old: float, concentration: float, finish: float
) -> float:
    """What one weight's change adds to the log prior; for sticks, in the form that has no order."""
    if not prior.sticks:
        return (prior.dirichlet[k] - 1.0) * math.log(new / old)
    if k == len(prior.shape) - 1:
        return concentration * math.log(new / old) - finish * (new - old)
    if finish * min(new, old) > 40.0:
        return math.log(old / new)
    return math.log(math.expm1(-finish * new) / math.expm1(-finish * old) * old / new)
