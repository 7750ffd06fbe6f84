"""Which components a step of the collapsed sampler changes, and how.

Each function edits the workspace and returns the log of the acceptance ratio but for the
likelihood, or minus infinity to refuse the step at once.
"""

import math

import numpy as np

from bnpecon.core.arrays import Floats
from bnpecon.core.jit import internal
from bnpecon.models.samplers.mixture import moves
from bnpecon.models.samplers.mixture.prior import (
    draw_component,
    log_component_prior,
    log_weight_prior,
)
from bnpecon.models.samplers.mixture.state import Axes, Hyperparameters, Mixture, copy_normal
from bnpecon.models.samplers.mixture.workspace import MOVED, REWEIGHTED, Workspace, appeal_of

MOVES = ("walk", "redraw", "transfer", "resplit", "swap", "split or merge", "glide", "end")
WALK, REDRAW, TRANSFER, RESPLIT, SWAP, SPLIT_OR_MERGE, GLIDE, END = range(len(MOVES))


@internal
def _pick(appeal: Floats, target: float, skip: int | np.int64) -> int:
    """The place at which the running sum of ``appeal``, without place ``skip``, passes target."""
    for k in range(len(appeal)):
        if k != skip:
            target -= appeal[k]
            if target < 0.0:
                return k
    return -1


@internal
def _pair_chance(first: float, second: float, rest: float) -> float:
    """The chance of picking components of these two weights, in this order."""
    one, other = appeal_of(first), appeal_of(second)
    return one * other / ((one + other + rest) * (other + rest))


@internal
def _change_one(
    axes: Axes,
    move: int,
    prior: Hyperparameters,
    k: int,
    normal: Floats,
    rows: float,
    inverse: Floats,
    rng: np.random.Generator,
) -> float:
    """Walk a component that expects this many rows; or, if they are few, draw it from the prior."""
    if move == REDRAW:
        if rows > 20.0:
            return -math.inf
        draw_component(axes, prior, k, normal, rng)
        return 0.0
    before = log_component_prior(axes, prior, k, normal, inverse)
    step = math.exp(1.5 * rng.random() - 0.2) / math.sqrt(1.0 + rows)
    log_jacobian = moves.walk(axes, normal, step, rng)
    return log_jacobian + log_component_prior(axes, prior, k, normal, inverse) - before


@internal
def _change_pair(
    axes: Axes,
    move: int,
    prior: Hyperparameters,
    state: Mixture,
    work: Workspace,
    one: int,
    other: int,
    rest: float,
    rows: float,
    rng: np.random.Generator,
) -> float:
    """Move weight between two components, divide them anew, or exchange their places."""
    old, weight, inverse = state.weight, work.weight, work.matrices[0]
    first, second, joint = work.normals[one], work.normals[other], old[one] + old[other]
    # No one step size suits both overlapping and distinct components, so draw it.
    step, log_ratio = (1.0 + joint * rows) ** (-0.5 * rng.random()), 0.0
    if move == SWAP:
        weight[one], weight[other] = old[other], old[one]
        copy_normal(axes, state.normals[one], second)
        copy_normal(axes, state.normals[other], first)
    else:
        log_ratio = moves.transfer(weight, one, other, 5.0 * step, rng)
    if move == RESPLIT:
        growth = weight[one] * weight[other] / (old[one] * old[other])
        step, stretch = 0.7 * step * rng.random() ** 2, growth ** (-0.25 * rng.random())
        shares = old[one] / joint, weight[one] / joint
        log_ratio += moves.resplit(axes, first, second, shares, step, stretch, work.matrices, rng)
    for k in (one, other):
        work.edits[k] = REWEIGHTED if move == TRANSFER else MOVED
        if move != TRANSFER:
            log_ratio += log_component_prior(axes, prior, k, work.normals[k], inverse)
            log_ratio -= log_component_prior(axes, prior, k, state.normals[k], inverse)
    back = _pair_chance(weight[one], weight[other], rest)
    return log_ratio + math.log(back / _pair_chance(old[one], old[other], rest))


@internal
def _pick_dormant(weight: Floats, low: float, high: float, uniform: float) -> tuple[int, int]:
    """One of the sticks but the last whose weight lies between the bounds, and their number."""
    chosen, count = -1, 0
    for k in range(len(weight) - 1):
        count += low < weight[k] < high
    target = int(uniform * count)
    for k in range(len(weight) - 1):
        if low < weight[k] < high:
            chosen, target = k if target == 0 else chosen, target - 1
    return chosen, count


@internal
def _split_or_merge(
    axes: Axes,
    splitting: bool,
    prior: Hyperparameters,
    state: Mixture,
    work: Workspace,
    one: int,
    other: int,
    rest: float,
    rows: float,
    dormancy: tuple[float, float, int],
    rng: np.random.Generator,
) -> float:
    """Wake a dormant stick as the offspring of another, or merge two and let one fall dormant.

    The pair keeps the parent's mean and covariance. A dormant stick is a draw from the prior,
    with a weight between the bounds of ``dormancy``, which also counts such sticks.
    """
    low, high, dormant = dormancy
    weight, inverse = work.weight, work.matrices[0]
    parent, child, joint = work.normals[one], work.normals[other], weight[one] + weight[other]
    if other == len(weight) - 1 or joint <= 2.0 * high or low >= high:
        return -math.inf
    work.edits[one] = work.edits[other] = MOVED
    weight[other] = high * ((joint if splitting else low) / high) ** rng.random()
    weight[one] = joint - weight[other]
    apart, together = (weight, state.weight) if splitting else (state.weight, weight)
    if min(apart[one], apart[other]) <= high:
        return -math.inf
    share = apart[other] / joint
    # Further off, the pair's third moment would differ visibly from the parent's.
    spread = min(1.7 * (share * math.sqrt(joint * rows)) ** (-1 / 3), 1.8)
    log_ratio = -log_component_prior(axes, prior, one, parent, inverse)
    if splitting:
        moves.draw_offspring(axes, parent, child, spread, rng)
    else:
        moves.blend(axes, parent, child, share)
    for_split = log_component_prior(axes, prior, other, child, inverse) + work.log_constant
    for_split -= moves.log_offspring_density(axes, parent, child, spread, inverse)
    for_split -= 0.5 * len(axes) * (len(axes) + 3) * math.log(1.0 - share)
    if not splitting:
        draw_component(axes, prior, other, child, rng)
        dormant += 1
    elif not moves.blend(axes, parent, child, -share / (1.0 - share)):
        return -math.inf
    appeal = appeal_of(together[one])
    to_split = appeal / (appeal + appeal_of(together[other]) + rest) / dormant
    to_split /= apart[other] * math.log(joint / high)
    to_merge = _pair_chance(apart[one], apart[other], rest)
    to_merge /= together[other] * math.log(high / low)
    for_split += math.log(to_merge / to_split)
    log_ratio += log_component_prior(axes, prior, one, parent, inverse)
    return log_ratio + (for_split if splitting else -for_split)


@internal
def propose(
    axes: Axes,
    move: int,
    prior: Hyperparameters,
    state: Mixture,
    work: Workspace,
    rows: float,
    finish: float,
    rng: np.random.Generator,
) -> float:
    """Pick components for a move of one or two, and make it; ``finish`` is the sticks' time t."""
    weight, appeal, total = work.weight, work.appeal, 0.0
    for k in range(len(weight)):
        total += appeal[k]
    # A literal -1 would be a type of its own, and compile _pick twice.
    one = max(_pick(appeal, rng.random() * total, np.int64(-1)), 0)
    if move <= REDRAW:
        work.edits[one], own = MOVED, weight[one] * rows
        return _change_one(axes, move, prior, one, work.normals[one], own, work.matrices[0], rng)
    other = _pick(appeal, rng.random() * (total - appeal[one]), one)
    low, high, dormant, splitting = max(0.3 / finish, 1e-100), 1.0 / (rows + 4.0), 0, False
    if move == SPLIT_OR_MERGE:
        sleeper, dormant = _pick_dormant(weight, low, high, rng.random())
        splitting = rng.random() < 0.5
        other = sleeper if splitting else other
    if other < 0 or other == one:
        return -math.inf
    rest, dormancy = max(total - appeal[one] - appeal[other], 0.0), (low, high, dormant)
    if move == SPLIT_OR_MERGE:
        log_ratio = _split_or_merge(
            axes, splitting, prior, state, work, one, other, rest, rows, dormancy, rng
        )
    else:
        log_ratio = _change_pair(axes, move, prior, state, work, one, other, rest, rows, rng)
    concentration = state.concentration[0]
    for k in (one, other):
        log_ratio += log_weight_prior(prior, k, weight[k], state.weight[k], concentration, finish)
    return log_ratio
