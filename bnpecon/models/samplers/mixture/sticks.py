r"""Truncated stick-breaking without the order of the sticks.

The weights have density $\alpha^{T-1} w_T^\alpha / \prod_k R_k$, where $R_k$ is the
weight of stick k and all later ones. That ties a weight to its place, so that a late component
can hardly grow. But let each stick finish a race after an exponential time of rate $w_k$:
$\prod_k w_k / R_k$ is the chance that they finish in order. Summed over the orders of all
but the last, which finishes at time t, the density is

$$p(w, t) \propto w_T^\alpha e^{-t w_T} \prod_{k<T} (1 - e^{-t w_k}) / w_k,$$

in which no weight depends on its place. The sampler draws t, makes its moves, and draws an order.
"""

import math

import numpy as np

from bnpecon.core.arrays import Floats, Ints
from bnpecon.core.jit import internal
from bnpecon.models.samplers.mixture.likelihood import NEGLIGIBLE
from bnpecon.models.samplers.mixture.prior import draw_component
from bnpecon.models.samplers.mixture.state import Axes, Hyperparameters
from bnpecon.models.samplers.mixture.workspace import MOVED, Workspace


@internal
def draw_finish(weight: Floats, rng: np.random.Generator) -> float:
    """The time t, given the order."""
    rest, finish = 0.0, 0.0
    for k in range(len(weight) - 1, -1, -1):
        rest += weight[k]
        finish -= math.log1p(-rng.random()) / rest
    return finish


@internal
def draw_order(
    weight: Floats, finish: float, times: Floats, order: Ints, rng: np.random.Generator
) -> None:
    """The order, given the time t: ``order[place]`` is the component that goes there."""
    last = len(weight) - 1
    order[last] = last
    for k in range(last):
        time = -math.log1p(rng.random() * math.expm1(-finish * weight[k])) / weight[k]
        place = k
        while place > 0 and (times[place - 1] > time or math.isnan(times[place - 1])):
            times[place], order[place] = times[place - 1], order[place - 1]
            place -= 1
        times[place], order[place] = time, k


@internal
def redraw_end(
    axes: Axes,
    prior: Hyperparameters,
    work: Workspace,
    concentration: float,
    least: float,
    rng: np.random.Generator,
) -> float:
    """Propose a concentration, which is returned, and the end of the stick from the prior.

    The end starts where less than ``least`` is left. That place depends only on the earlier
    breaks, which stay, and on which the concentration is conditioned.
    """
    weight, last = work.weight, len(work.weight) - 1
    start, rest = last, weight[last]
    while start > 1 and rest + weight[start - 1] < least:
        start -= 1
        rest += weight[start]
    if prior.concentration_shape > 0.0 and rest > NEGLIGIBLE:
        rate = prior.concentration_rate - math.log(rest)
        concentration = rng.standard_gamma(prior.concentration_shape + start) / rate
    if rest >= least:
        return concentration
    for k in range(start, last + 1):
        log_kept = math.log1p(-rng.random()) / concentration if k < last else -math.inf
        weight[k] = -rest * math.expm1(log_kept)
        rest *= math.exp(log_kept)
        draw_component(axes, prior, k, work.normals[k], rng)
        work.edits[k] = MOVED
    return concentration
