"""What is summed: a product kernel, times powers of the gaps between points, times columns."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from bnpecon.classical.engine.kernels import Kernel, multiply_by_shape, multiply_by_slope
from bnpecon.core.arrays import Floats, Ints

CONTINUOUS, UNORDERED, ORDERED, APART = range(4)
KINDS = {"continuous": CONTINUOUS, "unordered": UNORDERED, "ordered": ORDERED}

Power = tuple[int, ...]
"""A monomial, as the exponent of each variable."""

# The two powers and the column of each sum that a local plane needs.
_PLANE = (
    (0, 0, 0), (1, 0, 0), (0, 1, 0), (2, 0, 0), (1, 1, 0), (0, 2, 0),
    (0, 0, 1), (1, 0, 1), (0, 1, 1)
)  # fmt: skip


class ProductKernel:
    """The weight of a source point at a target: a product over variables, one where they coincide.

    ==============  ==========================  ==============================
    kind            factor                      gap, of which powers are taken
    ==============  ==========================  ==============================
    ``CONTINUOUS``  k(gap / h) / k(0)           source - target
    ``UNORDERED``   lambda if they differ       1 if they differ, else 0
    ``ORDERED``     lambda to the power |gap|   difference in rank
    ``APART``       0 if they are the same      1 if they differ, else 0
    ==============  ==========================  ==============================

    A bandwidth of zero keeps exact matches only. The factor of the variable `sloped` is replaced
    by its derivative in the target's position.
    """

    def __init__(
        self,
        shape: Kernel,
        kinds: Sequence[int],
        bandwidths: Sequence[float] | Floats,
        sloped: int = -1,
    ) -> None:
        self.shape, self.sloped = shape, sloped
        self.bandwidths = [float(h) for h in bandwidths]
        self.kinds, self.radii, parameters = [], [], []
        for kind, h in zip(kinds, self.bandwidths, strict=True):
            kind = UNORDERED if h == 0 and kind != APART else kind
            exact = kind == UNORDERED and h == 0
            self.kinds.append(kind)
            self.radii.append(h * shape.reach if kind == CONTINUOUS else 0.0 if exact else np.inf)
            parameters.append(1 / self.radii[-1] if kind == CONTINUOUS else h)
        self.packed = (shape.code, np.array(self.kinds, np.int64), np.array(parameters), sloped)

    def joined(self, kind: int) -> "ProductKernel":
        """Add a last variable that keeps only its matches (``UNORDERED``) or non-matches."""
        return ProductKernel(self.shape, [*self.kinds, kind], [*self.bandwidths, 0], self.sloped)

    def factor(self, axis: int, sources: Floats, targets: Floats) -> tuple[Floats, Floats]:
        """Return one variable's factors and gaps, as (sources x targets) matrices."""
        kind, parameter = self.kinds[axis], self.packed[2][axis]
        gaps = sources[:, None] - targets
        if kind == CONTINUOUS:
            weights = (np.abs(gaps) <= self.radii[axis]).astype(np.float64)
            multiply = multiply_by_slope if axis == self.sloped else multiply_by_shape
            multiply(self.shape.code, gaps.ravel(), parameter, weights.ravel(), gaps.size)
            return (-parameter * weights if axis == self.sloped else weights), gaps
        if kind == ORDERED:
            return parameter ** np.abs(gaps), gaps
        differ = (gaps != 0).astype(np.float64)
        return (differ if kind == APART else np.where(differ, parameter, 1.0)), differ


class Moments(NamedTuple):
    """The (monomial, column) pairs to sum, and how to build each monomial from an earlier one.

    Monomial k is monomial ``parents[k]`` times the gap of ``variables[k]``; the first is one.
    The sums of a local line or plane are so common that they have a loop of their own: `plane`
    then holds its two variables, and `monomials` each sum's place among that loop's nine.
    """

    pairs: tuple[tuple[Power, int], ...]
    parents: Ints
    variables: Ints
    monomials: Ints
    columns: Ints
    plane: Ints

    def joined(self) -> "Moments":
        """The same sums, when there is one more variable."""
        return moments_of(tuple(((*power, 0), column) for power, column in self.pairs))


@lru_cache(maxsize=256)
def moments_of(pairs: tuple[tuple[Power, int], ...]) -> Moments:
    """Plan the sums of these (monomial, column) pairs."""
    axes = sorted({axis for power, _ in pairs for axis, exponent in enumerate(power) if exponent})
    if len(axes) <= 2 and len(pairs) >= 5:
        keys = [(power[axes[0]], sum(power) - power[axes[0]], c) for power, c in pairs if axes]
        if keys and set(keys) <= set(_PLANE) and any(column for _, column in pairs):
            parts = [0], [0], list(map(_PLANE.index, keys)), [0], [axes[0], axes[-1]]
            return Moments(pairs, *(np.array(each, dtype=np.int64) for each in parts))

    places = {(0,) * len(pairs[0][0]): 0}
    steps = [(0, 0)]

    def place(power: Power) -> int:
        if power not in places:
            axis = max(k for k, exponent in enumerate(power) if exponent)
            steps.append((place((*power[:axis], power[axis] - 1, *power[axis + 1 :])), axis))
            places[power] = len(steps) - 1
        return places[power]

    wanted = [(place(power), column) for power, column in pairs]
    lists = (*zip(*steps, strict=True), *zip(*wanted, strict=True), ())
    return Moments(pairs, *(np.array(each, dtype=np.int64) for each in lists))
