"""Metropolis steps on the mixture's likelihood, with the allocations summed out.

A step changes one or two components, so the densities of the others are kept in a table.
"""

import math
from typing import NamedTuple

import numpy as np

from bnpecon.core.arrays import Floats, Ints
from bnpecon.core.jit import compiled
from bnpecon.models.samplers.mixture.jit import internal
from bnpecon.models.samplers.mixture.likelihood import NEGLIGIBLE, log_likelihood, mix, tabulate
from bnpecon.models.samplers.mixture.moves import resplit, transfer, walk
from bnpecon.models.samplers.mixture.prior import (
    draw_component,
    draw_concentration,
    log_component_prior,
    log_weight_ratio,
)
from bnpecon.models.samplers.mixture.state import (
    Axes,
    Cells,
    Hyperparameters,
    Mixture,
    copy_normal,
    record,
)

MOVES = ("walk", "redraw", "transfer", "resplit", "swap", "tail")
_WALK, _REDRAW, _TRANSFER, _RESPLIT, _SWAP, _TAIL = range(len(MOVES))


class Workspace(NamedTuple):
    """Memory for one chain. Between steps ``weight`` and ``normals`` equal the chain's state."""

    weight: Floats
    normals: Floats
    table: Floats  # two rows per component: its density, and that of its proposal
    rows: Ints
    edited: Ints
    appeal: Floats
    total: Floats
    matrices: Floats

    @classmethod
    def allocate(cls, cells: Cells, state: Mixture) -> "Workspace":
        """Room for a state of this size on these cells."""
        components, size = len(state.weight), len(cells.power)
        return cls(
            np.zeros(components),
            np.zeros_like(state.normals),
            np.zeros((2 * components, size)),
            np.zeros(components, np.int64),
            np.zeros(components, np.int64),
            np.zeros(components),
            np.zeros(size),
            np.zeros((2, *state.normals.shape[1:])),
        )


@internal
def _appeal(weight: float) -> float:
    """How often a component is picked: small ones less, but often enough to grow."""
    return weight**0.35 if weight > NEGLIGIBLE else 0.0


@internal
def _pick(appeal: Floats, target: float, skip: int) -> int:
    """The place at which the running sum of ``appeal``, without place ``skip``, passes target."""
    for k in range(len(appeal)):
        if k != skip:
            target -= appeal[k]
            if target < 0.0:
                return k
    return -1


@internal
def _pair_chance(first: float, second: float, rest: float) -> float:
    return first * second / ((first + second + rest) * (second + rest))


@internal
def _propose(
    axes: Axes,
    move: int,
    prior: Hyperparameters,
    state: Mixture,
    work: Workspace,
    rows: float,
    rng: np.random.Generator,
) -> float:
    """Edit one or two components; return the log acceptance ratio without the likelihood."""
    weight, normals, appeal, inverse = work.weight, work.normals, work.appeal, work.matrices[0]
    rest = 0.0
    for k in range(len(weight)):
        rest += appeal[k]
    one = _pick(appeal, rng.random() * rest, np.int64(-1))
    if one < 0:
        return -math.inf
    if move == _REDRAW:
        work.edited[one] = 1
        draw_component(axes, prior, one, normals[one], rng)
        return 0.0 if weight[one] * rows < 20.0 else -math.inf
    other, log_ratio = one, 0.0
    if move == _WALK:
        step = math.exp(1.5 * rng.random() - 0.2) / math.sqrt(1.0 + weight[one] * rows)
        log_ratio = walk(axes, normals[one], step, rng)
    else:
        other = _pick(appeal, rng.random() * (rest - appeal[one]), one)
        if other < 0:
            return -math.inf
        joint = weight[one] + weight[other]
        # No one step size suits both overlapping and distinct components, so draw it.
        step = math.exp(-0.5 * rng.random() * math.log(1.0 + joint * rows))
        if move == _SWAP:
            weight[one], weight[other] = weight[other], weight[one]
            copy_normal(axes, state.normals[one], normals[other])
            copy_normal(axes, state.normals[other], normals[one])
        else:
            log_ratio = transfer(weight, one, other, 5.0 * step, rng)
        if move == _RESPLIT:
            before, after = state.weight[one] / joint, weight[one] / joint
            step *= 0.7 * rng.random() ** 2
            stretch = (before * (1 - before) / (after * (1 - after))) ** (0.25 * rng.random())
            log_ratio += resplit(
                axes,
                normals[one],
                normals[other],
                before,
                after,
                step,
                stretch,
                inverse,
                work.matrices[1],
                rng,
            )
        rest = max(rest - appeal[one] - appeal[other], 0.0)
        back = _pair_chance(_appeal(weight[one]), _appeal(weight[other]), rest)
        log_ratio += math.log(back / _pair_chance(appeal[one], appeal[other], rest))
        alpha = state.concentration[0]
        log_ratio += log_weight_ratio(prior, alpha, state.weight, weight, one, other)
    for k in (one, other):
        if move != _TRANSFER and not work.edited[k]:
            work.edited[k] = 1
            log_ratio += log_component_prior(axes, prior, k, normals[k], inverse)
            log_ratio -= log_component_prior(axes, prior, k, state.normals[k], inverse)
    return log_ratio


@internal
def _propose_tail(
    axes: Axes,
    prior: Hyperparameters,
    state: Mixture,
    work: Workspace,
    rows: float,
    rng: np.random.Generator,
) -> float:
    """Draw the end of the stick from the prior, with a concentration, which is returned.

    The end starts where less than half a row's weight is left. That place depends only on
    the earlier breaks, which stay.
    """
    weight, last = work.weight, len(work.weight) - 1
    start, rest = last, weight[last]
    if prior.concentration_shape > 0.0 and rest > NEGLIGIBLE:
        state.concentration[0] = draw_concentration(prior, last, math.log(rest), rng)
    while start > 1 and (rest + weight[start - 1]) * rows < 0.5:
        start -= 1
        rest += weight[start]
    concentration = state.concentration[0]
    if prior.concentration_shape > 0.0 and rest > NEGLIGIBLE:
        concentration = draw_concentration(prior, start, math.log(rest), rng)
    for k in range(start, last + 1):
        log_kept = math.log(1.0 - rng.random()) / concentration if k < last else -math.inf
        weight[k] = -rest * math.expm1(log_kept)
        rest *= math.exp(log_kept)
        draw_component(axes, prior, k, work.normals[k], rng)
        work.edited[k] = 1
    return concentration


@internal
def _score(cells: Cells, work: Workspace) -> float:
    """The proposal's log likelihood. Edited components move to their other row of the table."""
    inverse = work.matrices[0]
    for k in range(len(work.weight)):
        if work.edited[k]:
            work.rows[k] ^= 1
            tabulate(cells, work.normals[k], inverse, work.total, work.table[work.rows[k]])
    mix(work.weight, work.table, work.rows, work.total)
    return log_likelihood(cells, work.total, work.weight, work.normals, inverse)


@internal
def _settle(axes: Axes, state: Mixture, work: Workspace, accepted: bool, scored: bool) -> None:
    """Make the state and the proposal agree again."""
    for k in range(len(work.weight)):
        if accepted and (work.edited[k] or state.weight[k] != work.weight[k]):
            state.weight[k] = work.weight[k]
            work.appeal[k] = _appeal(work.weight[k])
        else:
            work.weight[k] = state.weight[k]
        if work.edited[k] and accepted:
            copy_normal(axes, work.normals[k], state.normals[k])
        elif work.edited[k]:
            copy_normal(axes, state.normals[k], work.normals[k])
            work.rows[k] ^= scored
        work.edited[k] = 0


@internal
def _occupied(power: Floats, work: Workspace, rng: np.random.Generator) -> int:
    """The number of components that get a row when the rows are allocated.

    Those that expect more than 30 rows count at once. An exponential clock then skips from one
    row of the other components to the next.
    """
    weight, table, rows, total, filled = work.weight, work.table, work.rows, work.total, work.edited
    mix(weight, table, rows, total)
    for k in range(len(weight)):
        expected, density = 0.0, table[rows[k]]
        for cell in range(len(power)):
            expected += power[cell] * density[cell] / total[cell]
        filled[k] = weight[k] * expected > 30.0
    clock, running = -math.log(rng.random()), 0.5
    for cell in range(len(power)):
        left = math.floor(running + power[cell]) - math.floor(running)
        running += power[cell]
        while left > 0:
            chance = 0.0
            for k in range(len(weight)):
                chance += 0.0 if filled[k] else weight[k] * table[rows[k], cell]
            hazard = -math.log1p(-min(chance / total[cell], 1.0 - 1e-16))
            if left * hazard <= clock:
                clock -= left * hazard
                break
            left -= math.floor(clock / hazard) + 1
            clock, chance = -math.log(rng.random()), chance * rng.random()
            for k in range(len(weight)):
                chance -= 0.0 if filled[k] else weight[k] * table[rows[k], cell]
                if chance < 0.0:
                    filled[k] = 1
                    break
    count = 0
    for k in range(len(weight)):
        count, filled[k] = count + filled[k], 0
    return count


@compiled
def advance(
    cells: Cells,
    prior: Hyperparameters,
    state: Mixture,
    work: Workspace,
    schedule: Ints,
    heat: float,
    rng: np.random.Generator,
    trace: Floats,
) -> None:
    """Make the moves of ``schedule`` on ``state``, in place, once for each row of ``trace``.

    The target is the prior times the likelihood to the power ``heat``.
    """
    axes, rows = cells.axes, 0.0
    for cell in range(len(cells.power)):
        rows += heat * cells.power[cell]
    for k in range(len(state.weight)):
        work.weight[k], work.rows[k], work.edited[k] = state.weight[k], 2 * k, 1
        copy_normal(axes, state.normals[k], work.normals[k])
    current = -math.inf
    # The first pass scores the state itself, and accepts it.
    for step in range(-1, len(trace) * len(schedule)):
        draw, place = divmod(step, len(schedule))
        log_ratio, concentration, threshold = 0.0, state.concentration[0], 0.0
        if step >= 0:
            threshold = math.log(rng.random())
            if schedule[place] == _TAIL:
                concentration = _propose_tail(axes, prior, state, work, rows, rng)
            else:
                log_ratio = _propose(axes, schedule[place], prior, state, work, rows, rng)
        # A swap leaves the likelihood as it is, so the prior alone can refuse it.
        scored = log_ratio > (threshold if step >= 0 and schedule[place] == _SWAP else -math.inf)
        proposed = _score(cells, work) if scored else -math.inf
        accepted = step < 0 or threshold < log_ratio + heat * (proposed - current)
        if accepted:
            current, state.concentration[0] = proposed, concentration
        _settle(axes, state, work, accepted, scored)
        if step >= 0 and place == len(schedule) - 1:
            record(state, current, _occupied(cells.power, work, rng), trace[draw])
