"""The collapsed sampler's memory: a proposal, and each component's density at each cell."""

import math
from typing import NamedTuple

import numpy as np

from bnpecon.core.arrays import Floats, Ints
from bnpecon.core.jit import internal
from bnpecon.models.samplers.mixture.likelihood import NEGLIGIBLE, log_likelihood, mix, tabulate
from bnpecon.models.samplers.mixture.prior import log_constant
from bnpecon.models.samplers.mixture.state import (
    Axes,
    Hyperparameters,
    Mixture,
    WeightedCells,
    copy_normal,
)

# What a proposal did to a component.
KEPT, REWEIGHTED, MOVED = range(3)


class Workspace(NamedTuple):
    """Between steps, ``weight`` and ``normals`` equal the chain's state."""

    weight: Floats
    normals: Floats
    edits: Ints
    appeal: Floats
    table: Floats  # two rows per component, for the state and for the proposal
    rows: Ints
    totals: Floats  # the mixture's density, under the state and under the proposal
    matrices: Floats
    log_constant: float

    @classmethod
    def allocate(cls, cells: WeightedCells, prior: Hyperparameters) -> "Workspace":
        """Room for this prior's components on these cells."""
        (components, size), count = prior.mean.shape, len(cells.power)
        return cls(
            np.zeros(components),
            np.zeros((components, size + 1, size)),
            np.zeros(components, np.int64),
            np.zeros(components),
            np.zeros((2 * components, count)),
            2 * np.arange(components),
            np.zeros((2, count)),
            np.zeros((2, size + 1, size)),
            log_constant(prior),
        )


@internal
def appeal_of(weight: float) -> float:
    """How often a component is picked: small ones less, but often enough to grow."""
    return math.sqrt(math.sqrt(weight)) if weight > NEGLIGIBLE else 0.0


@internal
def score(cells: WeightedCells, state: Mixture, work: Workspace, afresh: bool) -> float:
    """The proposal's log likelihood. A component that moved takes its other row of the table."""
    current, total, inverse = work.totals[0], work.totals[1], work.matrices[0]
    for k in range(len(work.weight)):
        if work.edits[k] == MOVED:
            work.rows[k] ^= 1
            tabulate(cells, work.normals[k], inverse, total, work.table[work.rows[k]])
    cancelled = int(afresh)
    if not afresh:
        for cell in range(len(total)):
            total[cell] = current[cell]
        for k in range(len(work.weight)):
            if work.edits[k] != KEPT:
                new, old = work.table[work.rows[k]], work.table[work.rows[k] ^ work.edits[k] // 2]
                gained, lost = work.weight[k], state.weight[k]
                for cell in range(len(total)):
                    total[cell] += gained * new[cell] - lost * old[cell]
        for cell in range(len(total)):
            cancelled += total[cell] < 1e-3 * current[cell]
    if cancelled:
        mix(work.weight, work.table, work.rows, total)
    return log_likelihood(cells, total, work.weight, work.normals, inverse)


@internal
def settle(axes: Axes, state: Mixture, work: Workspace, accepted: bool, scored: bool) -> None:
    """Make the state and the proposal agree again."""
    for k in range(len(work.weight)):
        if work.edits[k] == KEPT:
            continue
        if accepted:
            state.weight[k], work.appeal[k] = work.weight[k], appeal_of(work.weight[k])
            copy_normal(axes, work.normals[k], state.normals[k])
        else:
            work.weight[k] = state.weight[k]
            copy_normal(axes, state.normals[k], work.normals[k])
            work.rows[k] ^= scored and work.edits[k] == MOVED
        work.edits[k] = KEPT
    for cell in range(work.totals.shape[1] if accepted else 0):
        work.totals[0, cell] = work.totals[1, cell]


@internal
def rearrange(axes: Axes, state: Mixture, work: Workspace, order: Ints) -> None:
    """Put component ``order[k]`` in place k, and clear ``order``."""
    for k in range(len(order)):
        work.weight[k] = state.weight[order[k]]
        copy_normal(axes, state.normals[order[k]], work.normals[k])
        order[k] = work.rows[order[k]]
    for k in range(len(order)):
        state.weight[k], work.appeal[k] = work.weight[k], appeal_of(work.weight[k])
        copy_normal(axes, work.normals[k], state.normals[k])
        work.rows[k], order[k] = order[k], KEPT


@internal
def occupied(power: Floats, work: Workspace, rng: np.random.Generator) -> int:
    """The number of components that get a row when the rows are allocated.

    Those that expect more than 30 rows count at once. An exponential clock then skips from one
    row of the other components to the next.
    """
    weight, table, rows, total, filled = (
        work.weight,
        work.table,
        work.rows,
        work.totals[0],
        work.edits,
    )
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
        count, filled[k] = count + filled[k], KEPT
    return count
