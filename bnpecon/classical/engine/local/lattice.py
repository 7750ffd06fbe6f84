"""Rounding points to an even lattice, of which only the nodes in use exist."""

import numpy as np

from bnpecon.classical.engine.sums import Cloud
from bnpecon.core.arrays import Floats, Ints
from bnpecon.core.cells import Cells
from bnpecon.core.jit import compiled

_FARTHEST = 2.0**61


class Lattice:
    """Points grouped by their nearest node. Variables with a step of zero keep their values.

    `offsets` holds, for each variable with a step, the way from the node to the point in steps.
    """

    def __init__(self, cloud: Cloud, origins: Floats, steps: Floats) -> None:
        self.origins, self.steps = origins, steps
        keys: list[np.ndarray] = list(cloud.coordinates)
        self.offsets = []
        for axis in np.flatnonzero(steps):
            self.offsets.append(np.empty(len(cloud)))
            values, keys[axis] = keys[axis], np.empty(len(cloud), np.int64)
            low, high = _round(values, origins[axis], steps[axis], keys[axis], self.offsets[-1])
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


@compiled
def _round(
    values: Floats, origin: float, step: float, keys: Ints, offsets: Floats
) -> tuple[int, int]:
    low, high, density = _FARTHEST, -_FARTHEST, 1 / step
    for point in range(len(values)):
        position = min(max((values[point] - origin) * density, -_FARTHEST), _FARTHEST)
        node = np.rint(position)
        keys[point], offsets[point] = node, position - node
        low, high = min(low, node), max(high, node)
    return int(low), int(high)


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
