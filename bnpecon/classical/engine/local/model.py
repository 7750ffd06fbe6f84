"""What is fitted, apart from the data and the bandwidths."""

import math
from typing import NamedTuple

import numpy as np

from bnpecon.classical.engine.kernels import Kernel
from bnpecon.classical.engine.local.fit import LocalFit
from bnpecon.classical.engine.local.system import local_system, monomials
from bnpecon.classical.engine.local.table import Table
from bnpecon.classical.engine.sums import CONTINUOUS, ORDERED, Power, ProductKernel, effort
from bnpecon.core.arrays import Bools, Floats


class LocalModel(NamedTuple):
    """A local polynomial's kernel, kinds of variables, and degree.

    `ceilings` holds the highest power of each variable: zero for categories, and less than the
    number of its distinct values for a number.
    """

    shape: Kernel
    kinds: tuple[int, ...]
    degree: int
    ceilings: tuple[int, ...]

    @property
    def continuous(self) -> Bools:
        return np.array(self.kinds) == CONTINUOUS

    @property
    def order(self) -> int:
        """The power of the bandwidth in the bias, away from the edges."""
        return 2 * (self.degree // 2 + 1)

    @property
    def powers(self) -> tuple[Power, ...]:
        return monomials(self.ceilings, self.degree)

    @property
    def size(self) -> int:
        """The number of terms, at most."""
        return math.comb(np.count_nonzero(self.ceilings) + self.degree, self.degree)

    def corrected_powers(self, unbiased: Bools, for_slopes: bool) -> tuple[Power, ...]:
        """Return the terms of a fit that is free of this one's leading bias.

        Numbers get powers up to the bias's order, or one more `for_slopes`. Each category gets a
        shift, so that its neighbours lend it their shape but not their level. The variables that
        are marked `unbiased` get nothing new.
        """
        shapes = np.array(monomials(self.ceilings, min(self.degree, 1)))
        shifts = []
        for axis in np.flatnonzero(~self.continuous & ~unbiased):
            step = np.eye(len(self.kinds), dtype=np.int64)[axis]
            shifts += [*(shapes + step), *[2 * step] * (self.kinds[axis] == ORDERED)]
        higher = np.array(monomials(self.ceilings, self.order + for_slopes))
        higher = higher[higher[:, unbiased].sum(axis=1) <= self.degree]
        added = (tuple(power.tolist()) for power in (*shifts, *higher))
        return tuple(dict.fromkeys((*self.powers, *added)))

    def kernel(self, bandwidths: Floats) -> ProductKernel:
        return ProductKernel(self.shape, self.kinds, bandwidths)

    def fit(self, table: Table, bandwidths: Floats) -> LocalFit:
        """Return the exact fit."""
        return LocalFit(table, self.kernel(bandwidths), self.powers)

    def cost(self, table: Table, bandwidths: Floats) -> float:
        """Return about how many nanoseconds an exact cross-validation score takes."""
        kernel, moments = self.kernel(bandwidths), local_system(self.powers).moments
        work = effort(kernel, table.cloud, table.cloud, moments)
        solving = 7 * len(moments.pairs)
        per_unit = 10 if table.group is None else 200 + 2 * solving
        return work + solving * len(table.cloud) + per_unit * len(table.weight)

    def least_bandwidths(self, table: Table) -> Floats:
        """Return the bandwidths at which a typical value just keeps the neighbours it needs."""
        cloud, gaps = table.cloud, []
        for values, variety in zip(cloud.pilot, cloud.varieties, strict=True):
            steps = np.diff(values)
            thinned = len(values) / len(cloud) if variety > len(values) / 2 else 1
            gaps.append(np.median(steps[steps > 0]) * thinned if variety > 1 else 1.0)
        if math.isinf(self.shape.support):
            return np.array(gaps) * max(self.degree, 1) / 6
        return np.array(gaps) * (1.001 * self.degree or 0.999) / self.shape.reach

    def kernel_moments(self) -> tuple[Floats, Floats]:
        """Return the kernel's moments ∫uᵏk and ∫uᵏk², for k up to twice the degree plus eight."""
        nodes, weights = np.polynomial.legendre.leggauss(48)
        # Quarters of the support, since the corners of some kernels lie between them.
        u = self.shape.reach * (nodes[:, None] + [-3, -1, 1, 3]).ravel() / 4
        mass, k = self.shape.reach * np.repeat(weights, 4) / 4, self.shape.value(u)
        powers = np.vander(u, 2 * self.degree + 9, increasing=True)
        return (mass * k) @ powers, (mass * k * k) @ powers
