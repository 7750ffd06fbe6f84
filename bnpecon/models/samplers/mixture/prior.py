"""Densities of the prior, and draws from it."""

import math

import numpy as np

from bnpecon.core.arrays import Floats
from bnpecon.models.samplers.mixture.jit import internal
from bnpecon.models.samplers.mixture.linear import inverse_wishart, invert
from bnpecon.models.samplers.mixture.state import Axes, Hyperparameters


@internal
def log_component_prior(
    axes: Axes, prior: Hyperparameters, k: int, normal: Floats, inverse: Floats
) -> float:
    """The log prior density of a mean and covariance in place k, up to a constant."""
    size = len(axes)
    total = -2.0 * (prior.shape[k] + size) * invert(axes, normal, inverse)
    for row in range(size):
        gap = normal[size, row] - prior.mean[k, row]
        total -= 0.5 * gap * gap / prior.mean_variance[k, row]
        for column in range(row, size):
            total -= prior.scale[k, row] * inverse[row, column] * inverse[row, column]
    return total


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
def log_weight_ratio(
    prior: Hyperparameters, concentration: float, old: Floats, new: Floats, one: int, other: int
) -> float:
    r"""The log ratio of prior densities, where weight has moved between two places.

    Truncated stick-breaking has density :math:`\alpha^{K-1} w_K^\alpha / \prod_k R_k`, where
    :math:`R_k` is the weight of place k and all later ones.
    """
    if not prior.sticks:
        first = (prior.dirichlet[one] - 1.0) * math.log(new[one] / old[one])
        return first + (prior.dirichlet[other] - 1.0) * math.log(new[other] / old[other])
    last, later = len(old) - 1, max(one, other)
    old_rest, new_rest, ratio = 0.0, 0.0, 1.0
    for k in range(last, min(one, other), -1):
        old_rest += old[k]
        new_rest += new[k]
        if k <= later:
            ratio *= old_rest / new_rest
    end = concentration * math.log(new[last] / old[last]) if later == last else 0.0
    return math.log(ratio) + end


@internal
def draw_concentration(
    prior: Hyperparameters, breaks: int, log_rest: float, rng: np.random.Generator
) -> float:
    """The concentration, given the log of what the first ``breaks`` breaks left of the stick."""
    shape = prior.concentration_shape + breaks
    return rng.standard_gamma(shape) / (prior.concentration_rate - log_rest)
