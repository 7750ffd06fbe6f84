"""Kernel sums one variable at a time, by matrix products, for points with many ties.

A product kernel separates. Laid out on the lattice of the variables' levels, the sums cost the
lattice's size times the length of its sides, where all pairs would cost its size squared.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from bnpecon.classical.engine.sums.cloud import Cloud
from bnpecon.classical.engine.sums.product import Moments, ProductKernel
from bnpecon.core.arrays import Floats

_MOST_NODES = 2**23


class Separable:
    """A kernel sum taken on the lattice; `effort` is the nanoseconds that it should take."""

    def __init__(
        self, kernel: ProductKernel, sources: Cloud, targets: Cloud, moments: Moments
    ) -> None:
        self.kernel, self.sources, self.targets, self.moments = kernel, sources, targets, moments
        self.effort = math.inf
        if len(kernel.kinds) == 1 or math.prod(sources.varieties) > _MOST_NODES:
            return
        before, after = (list(map(len, each.levels)) for each in (sources, targets))
        if math.prod(map(max, before, after)) <= _MOST_NODES:
            size, count = math.prod(before), len(moments.pairs)
            self.effort = 2.0 * count * len(targets)
            for inner, outer in zip(before, after, strict=True):
                size = size // inner * outer
                self.effort += 1e4 + 8 * inner * outer + count * (2e3 + size * (0.5 + 0.08 * inner))

    def tasks(self, columns: Floats, sums: Floats) -> list[Callable[[], None]]:
        """Return the job that writes the sums to `sums`."""
        return [partial(self._fill, columns, sums)]

    def _matrices(self, axis: int) -> list[Floats]:
        """One variable's (source levels x target levels) factors, times each power of the gap."""
        inner, outer = (each.levels[axis].columns[0] for each in (self.sources, self.targets))
        weights, gaps = self.kernel.factor(axis, inner, outer)
        matrices = [weights]
        for _ in range(max(power[axis] for power, _ in self.moments.pairs)):
            matrices.append(matrices[-1] * gaps)
        return matrices

    def _fill(self, columns: Floats, sums: Floats) -> None:
        matrices = [self._matrices(axis) for axis in range(len(self.kernel.kinds))]
        size = math.prod(len(each[0]) for each in matrices)
        # In sorted order, each sum starts from the stages that it shares with the one before.
        pairs = enumerate(self.moments.pairs)
        stages: list[tuple[int, np.ndarray]] = []
        for path, k in sorted(((column, *power), k) for k, (power, column) in pairs):
            for depth, step in enumerate(path):
                if depth < len(stages) and stages[depth][0] == step:
                    continue
                del stages[depth:]
                if depth == 0:
                    stage = np.bincount(self.sources.nodes, columns[step], size)
                else:
                    # Summing over the first axis puts its targets last, and the next axis first.
                    matrix = matrices[depth - 1][step]
                    stage = stages[-1][1].reshape(len(matrix), -1).T @ matrix
                stages.append((step, stage))
            sums[:, k] = stages[-1][1].take(self.targets.nodes)
