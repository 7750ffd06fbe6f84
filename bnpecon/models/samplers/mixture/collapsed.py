"""Metropolis steps on the mixture's likelihood, with the allocations summed out."""

import math

import numpy as np

from bnpecon.core.arrays import Floats, Ints
from bnpecon.core.jit import entry
from bnpecon.models.samplers.mixture.forces import GlideMemory
from bnpecon.models.samplers.mixture.glide import adapt, glide
from bnpecon.models.samplers.mixture.proposals import END, GLIDE, propose
from bnpecon.models.samplers.mixture.state import (
    Hyperparameters,
    Mixture,
    WeightedCells,
    copy_normal,
    record,
)
from bnpecon.models.samplers.mixture.sticks import draw_finish, draw_order, redraw_end
from bnpecon.models.samplers.mixture.workspace import (
    MOVED,
    Workspace,
    occupied,
    rearrange,
    score,
    settle,
)

_NONE = -1


@entry
def advance(
    cells: WeightedCells,
    prior: Hyperparameters,
    state: Mixture,
    work: Workspace,
    memory: GlideMemory,
    schedule: Ints,
    heat: float,
    rng: np.random.Generator,
    trace: Floats,
) -> None:
    """Make the moves of ``schedule`` on ``state``, in place, once for each row of ``trace``.

    The target is the prior times the likelihood to the power ``heat``. Each move is reversible,
    and so is a schedule that reads the same backwards.
    """
    axes, weight, appeal, rows = cells.axes, work.weight, work.appeal, 0.0
    for cell in range(len(cells.power)):
        rows += heat * cells.power[cell]
    for draw in range(len(trace)):
        # Each draw starts from the state alone: its first step proposes it, and accepts.
        for k in range(len(weight)):
            weight[k], work.edits[k] = state.weight[k], MOVED
            copy_normal(axes, state.normals[k], work.normals[k])
        current, finish, ordered = -math.inf, 1.0, True
        for step in range(-1, len(schedule) + 1):
            move = schedule[step] if 0 <= step < len(schedule) else _NONE
            log_ratio, concentration = 0.0, state.concentration[0]
            if prior.sticks and ordered and move != _NONE:
                finish, ordered = draw_finish(weight, rng), False
            if not ordered and move in (END, _NONE):
                draw_order(weight, finish, appeal, work.edits, rng)
                rearrange(axes, state, work, work.edits)
                ordered = True
            if step == len(schedule):
                break
            if move == END:
                least = 0.3 * 100.0 ** rng.random() / rows
                concentration = redraw_end(axes, prior, work, concentration, least, rng)
            elif move == GLIDE:
                log_ratio = glide(cells, prior, state, work, memory, heat, rows, finish, rng)
            elif move != _NONE:
                log_ratio = propose(axes, move, prior, state, work, rows, finish, rng)
            scored = log_ratio > -math.inf
            proposed = score(cells, state, work, step < 0 or move == END) if scored else -math.inf
            gain = log_ratio + heat * (proposed - current)
            accepted = step < 0 or math.log(rng.random()) < gain
            if accepted:
                current, state.concentration[0] = proposed, concentration
            if move == GLIDE:
                adapt(memory.stride, accepted)
            settle(axes, state, work, accepted, scored)
        record(state, current, occupied(cells.power, work, rng), trace[draw])
