"""Kernel sums one variable at a time, by matrix products, for points with many ties.

A product kernel separates. Laid out on the lattice of the variables' levels, the sums cost the
lattice's size times the length of its sides, where all pairs would cost its size squared.
"""

import math

import numpy as np

from bnpecon.classical.engine.sums.cloud import Cloud
from bnpecon.classical.engine.sums.product import Moments, ProductKernel
from bnpecon.core.arrays import Floats

_MOST_NODES = 2**23


def lattice_effort(sources: Cloud, targets: Cloud, moments: Moments) -> float:
    """Return the nanoseconds that the sums should take; infinite if they would not fit."""
    if sources.scattered or targets.scattered or len(sources.coordinates) == 1:
        return math.inf
    before, after = (list(map(len, each.levels)) for each in (sources, targets))
    if math.prod(map(max, before, after)) > _MOST_NODES:
        return math.inf
    size, count, work = math.prod(before), len(moments.pairs), 0.0
    for inner, outer in zip(before, after, strict=True):
        size = size // inner * outer
        work += 1e4 + 5 * inner * outer + count * (2e3 + size * (0.5 + 0.06 * inner))
    return work + 2 * count * len(targets)


def add_lattice_sums(
    kernel: ProductKernel,
    sources: Cloud,
    columns: Floats,
    targets: Cloud,
    moments: Moments,
    sums: Floats,
) -> None:
    """Add the sums to `sums`."""
    size = math.prod(map(len, sources.levels))
    matrices = []
    for axis, (inner, outer) in enumerate(zip(sources.levels, targets.levels, strict=True)):
        weights, gaps = kernel.factor(axis, inner.columns[0], outer.columns[0])
        matrices.append([weights])
        for _ in range(max(power[axis] for power, _ in moments.pairs)):
            matrices[axis].append(matrices[axis][-1] * gaps)

    # In sorted order, each sum starts from the stages that it shares with the one before.
    paths = sorted(((column, *power), k) for k, (power, column) in enumerate(moments.pairs))
    stages: list[tuple[int, Floats]] = []
    for path, k in paths:
        for depth, step in enumerate(path):
            if depth < len(stages) and stages[depth][0] == step:
                continue
            del stages[depth:]
            if depth == 0:
                stage = np.bincount(sources.nodes, columns[step], size)
            else:
                # Summing over the first axis puts its targets last, so the next axis comes first.
                matrix = matrices[depth - 1][step]
                stage = stages[-1][1].reshape(len(matrix), -1).T @ matrix
            stages.append((step, stage))
        sums[:, k] += stages[-1][1].take(targets.nodes)
