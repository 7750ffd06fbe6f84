r"""A Hamiltonian move of all sizeable components at once.

With many rows, overlapping components can go far only in concert, along a thin and curved ridge.
Leapfrog steps would have to be as short as the ridge is thin. Here the velocity changes by

$$h \, (I + h^2 H / 4)^{-1} g,$$

with the gradient g and the curvature H, the sum of the scores' outer products, taken halfway
through a step of length h. That is the implicit midpoint rule, linearised, which keeps the energy
of a normal posterior at any h; so only the ridge's bends limit the step. Since the change depends
on the position alone, the map is reversible and keeps volume whatever H is, and a Metropolis test
at the end makes it exact.

A component of weight w takes part with probability w / (w + least). That factor joins the target
for the length of the move, and turns back a weight that dwindles.
"""

import math

import numpy as np

from bnpecon.core.arrays import Floats, Ints
from bnpecon.core.jit import internal
from bnpecon.models.samplers.mixture.forces import GlideMemory, speed, survey
from bnpecon.models.samplers.mixture.likelihood import NEGLIGIBLE, mix
from bnpecon.models.samplers.mixture.linear import cross_products, solve
from bnpecon.models.samplers.mixture.moves import nudge
from bnpecon.models.samplers.mixture.prior import log_component_prior, log_weight_prior
from bnpecon.models.samplers.mixture.state import Axes, Hyperparameters, Mixture, WeightedCells
from bnpecon.models.samplers.mixture.workspace import MOVED, Workspace

_STEPS = 16
# Components with fewer rows than this are loosely held, and the other moves serve them.
_FEW_ROWS = 20.0
_ACCEPTANCE = 0.6


@internal
def _choose(weight: Floats, least: float, room: Ints, rng: np.random.Generator) -> int:
    """List and count the components that take part; of more than fit, a random few."""
    count = 0
    for k in range(len(weight)):
        if rng.random() * (weight[k] + least) < weight[k]:
            place = count if count < len(room) else int(rng.random() * (count + 1))
            count += 1
            if place < len(room):
                room[place] = k
    return min(count, len(room))


@internal
def _drift(
    axes: Axes,
    weight: Floats,
    normals: Floats,
    moving: Ints,
    velocity: Floats,
    time: float,
    backwards: bool,
) -> float:
    """Follow the velocity, and return the log Jacobian of the normals' change.

    Nudges do not commute, so that a reversible step makes them in one order and then the other.
    """
    size, each = len(axes), len(velocity) // len(moving)
    before, after, log_jacobian = 0.0, 0.0, 0.0
    for number in range(len(moving)):
        k, first = moving[number], number * each
        for turn in range(each - 1):
            place = each - 2 - turn if backwards else turn
            axis, target = 0, place
            while target > size:
                axis, target = axis + 1, target - size + axis
            amount = time * speed(axes, axis, target) * velocity[first + place]
            log_jacobian += nudge(axes, normals[k], axis, target, amount)
        before += weight[k]
        weight[k] *= math.exp(time * velocity[first + each - 1])
        after += weight[k]
    for k in moving:
        weight[k] *= before / after
    return log_jacobian


@internal
def glide(
    cells: WeightedCells,
    prior: Hyperparameters,
    state: Mixture,
    work: Workspace,
    memory: GlideMemory,
    heat: float,
    rows: float,
    finish: float,
    rng: np.random.Generator,
) -> float:
    """Edit the workspace, and return the log of the acceptance ratio but for the likelihood."""
    axes, weight, normals, inverse = cells.axes, work.weight, work.normals, work.matrices[0]
    least = _FEW_ROWS / (rows + 10.0 * _FEW_ROWS)
    chosen = _choose(weight[: len(weight) - prior.sticks], least, memory.moving, rng)
    if chosen == 0:
        return -math.inf
    count = chosen * (len(axes) + 1) * (len(axes) + 2) // 2
    moving, velocity, system = memory.moving[:chosen], memory.velocity[:count], memory.curvature
    for k in moving:
        weight[k], work.edits[k] = 0.0, MOVED
    mix(weight, work.table, work.rows, memory.lines[1])
    for k in moving:
        weight[k] = state.weight[k]

    step = memory.stride[0] * (rows + 100.0) ** -0.15 * (0.6 + 0.8 * rng.random())
    log_ratio, energy = 0.0, 0.0
    for place in range(count):
        velocity[place] = shock = rng.standard_normal()
        log_ratio += 0.5 * shock * shock
    for half in range(2 * _STEPS):
        log_ratio += _drift(axes, weight, normals, moving, velocity, 0.5 * step, half % 2 == 1)
        if half % 2 == 1:
            continue
        survey(cells, prior, weight, normals, inverse, memory, chosen, heat, least)
        cross_products(memory.scores, count, heat, system)
        for place in range(count):
            system[place, place] += memory.stiffness[place] + 4.0 / (step * step)
        energy = 0.0 if solve(count, system, memory.gradient) else math.inf
        for place in range(count):
            velocity[place] += 4.0 / step * memory.gradient[place]
            energy += 0.5 * velocity[place] * velocity[place]
        # A fresh velocity all but never has this much, so the way back would end here too.
        if not energy < 2.0 * count + 50.0:
            return -math.inf

    for k in moving:
        new, old = weight[k], state.weight[k]
        if not new > NEGLIGIBLE:
            return -math.inf
        log_ratio += log_component_prior(axes, prior, k, normals[k], inverse)
        log_ratio -= log_component_prior(axes, prior, k, state.normals[k], inverse)
        log_ratio += log_weight_prior(prior, k, new, old, state.concentration[0], finish)
        # One power of the weights is the Jacobian of their logs, and one is from the choice.
        log_ratio += math.log(new * new * (old + least) / (old * old * (new + least)))
    return log_ratio - energy


@internal
def adapt(stride: Floats, accepted: bool) -> None:
    """Lengthen or shorten the steps, at the rate ``stride[1]``, which is zero after tuning."""
    stride[0] = min(stride[0] * math.exp(stride[1] * (accepted - _ACCEPTANCE)), 2.0)
