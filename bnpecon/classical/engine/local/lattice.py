"""Rounding points to an even lattice, of which only the nodes in use exist."""

import numpy as np

from bnpecon.classical.engine.sums import Cloud
from bnpecon.core.arrays import Floats, Ints
from bnpecon.core.cells import Cells
from bnpecon.core.jit import compiled
from bnpecon.core.threads import parallel_map

_FARTHEST = 2.0**61
_BLOCK = 2**18


class Lattice:
    """Points grouped by their nearest node. Variables with a step of zero keep their values.

    `offsets` holds, for each variable with a step, the way from the node to the point in steps.
    """

    def __init__(self, cloud: Cloud, origins: Floats, steps: Floats) -> None:
        self.origins, self.steps = origins, steps
        keys: list[np.ndarray] = list(cloud.coordinates)
        self.offsets = []
        for axis in np.flatnonzero(steps):
            keys[axis], offsets, low, high = _rounded(keys[axis], origins[axis], steps[axis])
            self.offsets.append(offsets)
        if len(keys) == 1 and self.offsets and high - low < 4 * len(cloud):
            self.cells = _counted(keys[0], low, high)
        else:
            self.cells = Cells.of(keys)

    def place(self, nodes: Cells) -> Cloud:
        """Return where some nodes lie."""
        parts = zip(nodes.columns, self.origins, self.steps, strict=True)
        return Cloud([origin + step * keys if step else keys for keys, origin, step in parts])


def _counted(keys: Ints, low: int, high: int) -> Cells:
    """Group whole numbers of a short range without hashing them. The keys become the index."""
    examples = np.full(high - low + 1, -1)
    _renumber(keys, low, examples, np.empty_like(examples))
    used = np.flatnonzero(examples >= 0)
    return Cells((used + low,), keys, examples[used])


def _rounded(values: Floats, origin: float, step: float) -> tuple[Ints, Floats, int, int]:
    """Return each value's node and offset, and the first and last node."""
    keys, offsets = np.empty(len(values), np.int64), np.empty(len(values))
    parts = [slice(start, start + _BLOCK) for start in range(0, len(values), _BLOCK)]
    ends = parallel_map(lambda at: _round(values[at], origin, step, keys[at], offsets[at]), parts)
    return keys, offsets, min(low for low, _ in ends), max(high for _, high in ends)


@compiled
def _round(
    values: Floats, origin: float, step: float, keys: Ints, offsets: Floats
) -> tuple[int, int]:
    low, high, density = 2**62, -(2**62), 1 / step
    for point in range(len(values)):
        position = (values[point] - origin) * density
        position = position if abs(position) < _FARTHEST else _FARTHEST
        node = np.rint(position)
        key = int(node)
        keys[point], offsets[point] = key, position - node
        low, high = min(low, key), max(high, key)
    return low, high


@compiled
def _renumber(keys: Ints, low: int, examples: Ints, ranks: Ints) -> None:
    for point in range(len(keys)):
        examples[keys[point] - low] = point
    rank = 0
    for key in range(len(examples)):
        ranks[key] = rank
        rank += examples[key] >= 0
    for point in range(len(keys)):
        keys[point] = ranks[keys[point] - low]
