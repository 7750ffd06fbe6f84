r"""The conjugate Gibbs sweep of Chan, Henderson, Parmeter and Tobias (2017), on cells.

With sticks it is the blocked sampler of Ishwaran and James (2001). Tied rows are allocated by
one multinomial draw, and censored ones are imputed.

A fractional power has no allocation. So the sweep allocates whole counts, and each conditional
draw becomes a proposal, accepted by the ratio of $\prod_j f(y_j)^{power_j - count_j}$.
Rounding the running total of the powers makes neighbours' remainders cancel.
"""

import math
from typing import NamedTuple

import numpy as np

from bnpecon.core.arrays import Floats, Ints
from bnpecon.core.jit import entry, internal
from bnpecon.models.samplers.mixture.allocation import allocate, whole_counts
from bnpecon.models.samplers.mixture.likelihood import log_likelihood, mix, tabulate
from bnpecon.models.samplers.mixture.linear import cholesky, inverse_wishart, invert
from bnpecon.models.samplers.mixture.state import (
    Axes,
    Hyperparameters,
    Mixture,
    WeightedCells,
    copy_normal,
    record,
)


class Workspace(NamedTuple):
    """Memory for one chain."""

    counts: Ints
    remainders: WeightedCells
    fractional: bool
    moments: Floats  # of (y - mean, 1), by component
    table: Floats
    rows: Ints
    total: Floats
    weight: Floats
    matrices: Floats
    log_last: Floats  # the last stick's weight, which can underflow

    @classmethod
    def allocate(cls, cells: WeightedCells, state: Mixture) -> "Workspace":
        """Room for a state of this size on these cells."""
        components, size = len(state.weight), len(cells.axes)
        counts = whole_counts(cells.power)
        return cls(
            counts,
            cells._replace(power=cells.power - counts),
            not np.allclose(cells.power, counts, rtol=0, atol=1e-9),
            np.zeros((components, size + 1, size + 1)),
            np.zeros((components, len(counts))),
            np.arange(components),
            np.zeros(len(counts)),
            np.zeros(components),
            np.zeros((3, size + 1, size)),
            np.log(np.maximum(state.weight[-1:], 1e-300)),
        )


@internal
def _draw_mean(
    axes: Axes,
    prior: Hyperparameters,
    k: int,
    normal: Floats,
    work: Workspace,
    rng: np.random.Generator,
) -> None:
    """Equation 2: the mean given the covariance."""
    size, moments = len(axes), work.moments[k]
    centre, inverse, precision = work.matrices[0, size], work.matrices[1], work.matrices[2]
    invert(axes, normal, inverse)
    for row in range(size):
        pull = (prior.mean[k, row] - centre[row]) / prior.mean_variance[k, row]
        for column in range(size):
            entry = 0.0
            for inner in range(max(row, column), size):
                entry += inverse[row, inner] * inverse[column, inner]
            pull += entry * moments[column, size]
            precision[row, column] = entry * moments[size, size]
        precision[row, row] += 1.0 / prior.mean_variance[k, row]
        precision[size, row] = pull
    cholesky(axes, precision)
    invert(axes, precision, inverse)
    for column in range(size):
        normal[size, column] = centre[column]
        score = rng.standard_normal()
        for row in range(column + 1):
            score += inverse[row, column] * precision[size, row]
        for row in range(column + 1):
            normal[size, row] += inverse[row, column] * score


@internal
def _draw_covariance(
    axes: Axes,
    prior: Hyperparameters,
    k: int,
    normal: Floats,
    work: Workspace,
    rng: np.random.Generator,
) -> None:
    """Equation 3: the covariance given the mean."""
    size, moments = len(axes), work.moments[k]
    centre, count = work.matrices[0, size], moments[size, size]
    for row in range(size):
        for column in range(row, size):
            one, other = normal[size, row] - centre[row], normal[size, column] - centre[column]
            crossed = one * moments[column, size] + other * moments[row, size]
            normal[row, column] = moments[row, column] - crossed + count * one * other
        normal[row, row] += 2.0 * prior.scale[k, row]
    cholesky(axes, normal)
    inverse_wishart(axes, normal, prior.shape[k] + 0.5 * count, rng)


@internal
def _log_gamma(shape: float, rng: np.random.Generator) -> float:
    """The log of a gamma draw, which for a small shape would underflow."""
    return math.log(rng.standard_gamma(shape + 1.0)) + math.log(1.0 - rng.random()) / shape


@internal
def _draw_weights(
    prior: Hyperparameters, state: Mixture, counts: Floats, rng: np.random.Generator
) -> float:
    """Equation 5, or its twin for sticks, as a sequence of beta draws. Returns the last log."""
    last, log_rest = len(counts) - 1, 0.0
    for k in range(last):
        own = counts[k] + (1.0 if prior.sticks else prior.dirichlet[k])
        later = state.concentration[0] if prior.sticks else 0.0
        for other in range(k + 1, last + 1):
            later += counts[other] + (0.0 if prior.sticks else prior.dirichlet[other])
        taken, kept = _log_gamma(own, rng), _log_gamma(later, rng)
        both = max(taken, kept) + math.log1p(math.exp(-abs(taken - kept)))
        state.weight[k] = math.exp(log_rest + taken - both)
        log_rest += kept - both
    state.weight[last] = math.exp(log_rest)
    return log_rest


@internal
def _swap_neighbours(axes: Axes, state: Mixture, spare: Floats, rng: np.random.Generator) -> None:
    """Offer to exchange each two neighbouring sticks, whose order the sweep alone never changes."""
    weight, normals = state.weight, state.normals
    rest = weight[len(weight) - 1]
    for k in range(len(weight) - 3, -1, -1):
        if rng.random() * (weight[k] + rest) < weight[k + 1] + rest:
            weight[k], weight[k + 1] = weight[k + 1], weight[k]
            copy_normal(axes, normals[k], spare)
            copy_normal(axes, normals[k + 1], normals[k])
            copy_normal(axes, spare, normals[k + 1])
        rest += weight[k + 1]


@internal
def _remainder(state: Mixture, work: Workspace, edited: int) -> float:
    """The log likelihood that the whole counts leave out, after a component's change."""
    if not work.fractional:
        return 0.0
    cells, inverse = work.remainders, work.matrices[1]
    tabulate(cells, state.normals[edited], inverse, work.total, work.table[edited])
    mix(state.weight, work.table, work.rows, work.total)
    return log_likelihood(cells, work.total, state.weight, state.normals, inverse)


@entry
def advance(
    cells: WeightedCells,
    prior: Hyperparameters,
    state: Mixture,
    work: Workspace,
    rng: np.random.Generator,
    trace: Floats,
) -> None:
    """Sweep ``state`` in place, once for each row of ``trace``."""
    axes, before, inverse = cells.axes, work.matrices[0], work.matrices[1]
    components, last = len(state.weight), len(state.weight) - 1
    counts = work.moments[:, len(axes), len(axes)]
    for sweep in range(len(trace)):
        if prior.sticks:
            _swap_neighbours(axes, state, before, rng)
        if prior.concentration_shape > 0.0:
            rate = prior.concentration_rate - work.log_last[0]
            state.concentration[0] = rng.standard_gamma(prior.concentration_shape + last) / rate
        for k in range(components):
            tabulate(cells, state.normals[k], inverse, work.total, work.table[k])
        mix(state.weight, work.table, work.rows, work.total)
        occupied = allocate(
            cells, work.counts, state, work.table, work.weight, inverse, work.moments, rng
        )
        fit = log_likelihood(cells, work.total, state.weight, state.normals, inverse)
        record(state, fit, occupied, trace[sweep])
        current = _remainder(state, work, last)
        for k in range(components):
            normal = state.normals[k]
            copy_normal(axes, normal, before)
            work.weight[k] = state.weight[k]
            # A proposal must be reversible, which the two draws are only in a random order.
            first = rng.random() < 0.5 if work.fractional else True
            for turn in range(2):
                if first == (turn == 0):
                    _draw_mean(axes, prior, k, normal, work, rng)
                else:
                    _draw_covariance(axes, prior, k, normal, work, rng)
            proposed = _remainder(state, work, k)
            if math.log(rng.random()) < proposed - current:
                current = proposed
            else:
                copy_normal(axes, before, normal)
                _remainder(state, work, k)
        log_last = _draw_weights(prior, state, counts, rng)
        if math.log(rng.random()) < _remainder(state, work, last) - current:
            work.log_last[0] = log_last
        else:
            for k in range(components):
                state.weight[k] = work.weight[k]
