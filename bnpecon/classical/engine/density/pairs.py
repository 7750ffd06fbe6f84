"""Cross-validation criteria from all pairs of observations, for any number of variables."""

import math
from collections.abc import Sequence

import numpy as np

from bnpecon.classical.engine.density.factors import PROFILE_NODES, Categories, convolution
from bnpecon.classical.engine.density.observations import Observations
from bnpecon.classical.engine.kernels import GAUSSIAN, Kernel
from bnpecon.core.arrays import Floats, Ints
from bnpecon.core.fastmath import exp
from bnpecon.core.jit import vectorised
from bnpecon.core.threads import parallel_map

_BLOCK_PAIRS = 2**20


class PairSums:
    """Exact kernel sums at every real observation, in quadratic time and linear memory."""

    def __init__(
        self, data: Observations, kernel: Kernel, categories: Sequence[Categories]
    ) -> None:
        self.data, self.kernel, self.categories = data, kernel, categories
        self.targets = np.flatnonzero(data.real)

    def square_integral(self, bandwidths: Floats) -> float:
        """Return the integral of the squared density."""
        return float(self.data.real @ self._sums(bandwidths, convolved=True))

    def others(self, bandwidths: Floats) -> Floats:
        """Return the weighted kernel sum at each observation, over those of other units."""
        return self._sums(bandwidths, convolved=False)

    def cross_total(self, bandwidths: Floats) -> float:
        """Return the weighted total of `others`."""
        return float(self.data.real @ self.others(bandwidths))

    def _sums(self, bandwidths: Floats, convolved: bool) -> Floats:
        data, kernel = self.data, self.kernel
        widths, lambdas = np.split(bandwidths, [len(data.position)])
        if kernel.code == GAUSSIAN:
            widths = widths * (math.sqrt(2) if convolved else 1)
            profile, unit, height = np.empty(0), math.sqrt(2), kernel.height
        else:
            unit, height = kernel.reach * (2 if convolved else 1) / PROFILE_NODES, 1.0
            u = unit * np.arange(PROFILE_NODES + 2)
            profile = convolution(kernel, u) if convolved else kernel.value(u)
        levels = max((each.levels for each in self.categories), default=0)
        tables = np.zeros((len(lambdas), levels, levels))
        for table, each, value in zip(tables, self.categories, lambdas, strict=True):
            matrix = each.matrix(value)
            table[: each.levels, : each.levels] = matrix.T @ matrix if convolved else matrix
        position = np.ascontiguousarray(data.position / (unit * widths[:, None]))
        codes, sums = np.ascontiguousarray(data.codes), np.zeros(data.size)

        def fill(targets: Ints) -> None:
            arrays = (position, codes, data.weight, data.unit)
            _add_pairs(*arrays, not convolved, profile, tables, targets, sums)

        pieces = min(len(self.targets) * data.size // _BLOCK_PAIRS + 1, len(self.targets))
        parallel_map(fill, np.array_split(self.targets, pieces))
        return sums * np.prod(height / widths)


@vectorised
def _add_pairs(
    position: Floats,
    codes: Ints,
    weight: Floats,
    unit: Ints,
    leave_out: bool,
    profile: Floats,
    tables: Floats,
    targets: Ints,
    sums: Floats,
) -> None:
    """Sum over all sources for each target; an empty `profile` stands for exp(-gap²)."""
    size, last = len(weight), len(profile) - 2.0
    terms, distance = np.empty(size), np.empty(size)
    for target in targets:
        own = unit[target] if leave_out else -1
        for j in range(size):
            terms[j] = weight[j] if unit[j] != own else 0.0
            distance[j] = 0.0
        for variable in range(len(codes)):
            shares, levels = tables[variable, codes[variable, target]], codes[variable]
            for j in range(size):
                terms[j] *= shares[np.uint64(levels[j])]
        for variable in range(len(position)):
            values, centre = position[variable], position[variable, target]
            if len(profile):
                for j in range(size):
                    gap = min(abs(values[j] - centre), last)
                    node = np.int32(gap)
                    left = profile[np.uint64(node)]
                    terms[j] *= left + (gap - node) * (profile[np.uint64(node + 1)] - left)
            else:
                for j in range(size):
                    distance[j] -= (values[j] - centre) ** 2
        total = 0.0
        for j in range(size):
            total += terms[j] * exp(distance[j])
        sums[target] = total
