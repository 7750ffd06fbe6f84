"""Where a variable's knots and polynomial nodes go.

All depend on its distinct values alone, so neither weights nor heaps move them, and no two
knots fall on one value.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from bnpecon.classical.engine.binning import bulk_range, pilot_rows
from bnpecon.core.arrays import Floats, Points
from bnpecon.core.threads import parallel_map

# Closer than this share of the bulk's range, two values count as one.
_RESOLUTION = 1e-9
# The penalty grows with the cube of a gap's reciprocal, so its knots must keep further apart.
_CLOSEST_KNOTS = 0.02


class Support:
    """The distinct values of a continuous variable, in order."""

    def __init__(self, x: Floats) -> None:
        values = np.sort(x)
        values = values[np.append(True, values[1:] > values[:-1])]
        self.ends = float(values[0]), float(values[-1])
        self.bulk = bulk_range(values)
        apart = np.diff(values) > _RESOLUTION * (self.bulk[1] - self.bulk[0])
        self.values = values if apart.all() else values[np.append(True, apart)]
        self.values[-1] = self.ends[1]

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def middle(self) -> float:
        return float(self.values[len(self) // 2])

    def breaks(self, knots: int) -> Floats:
        """The ends, and this many knots at evenly spaced quantiles between them."""
        position = np.linspace(0, len(self) - 1, knots + 2)
        below = np.minimum(position.astype(np.int64), len(self) - 2)
        breaks = self.values[below] + (position - below) * (
            self.values[below + 1] - self.values[below]
        )
        breaks[-1] = self.ends[1]
        return breaks

    def dense_breaks(self, knots: int) -> Floats:
        """Breaks for a penalised spline: every value if there are few, else about this many.

        They are values of the variable, spaced halfway between quantiles and an even grid, so
        that a long tail has some too.
        """
        low, high = self.bulk
        if len(self) <= knots + 2:
            chosen = self.values
        else:
            ranks = np.unique(np.linspace(0, len(self) - 1, 64 * knots).astype(np.int64))
            values = self.values[ranks]
            pace = 2 * ranks / len(self) + (np.clip(values, low, high) - low) / (high - low)
            # A stretch without values can take one knot at most, so it gets no more.
            pace = np.append(0, np.minimum(np.diff(pace), 3 / (knots + 1)).cumsum())
            # Evenly spaced values meet their marks exactly, where rounding must not decide.
            picks = np.searchsorted(pace, np.linspace(0, pace[-1], knots + 2) - 1e-6)
            chosen = np.union1d(values[picks], self.bulk)
        gaps = np.diff(chosen)
        kept, closest = [chosen[0]], _CLOSEST_KNOTS * np.median(gaps)
        for value in chosen[1:-1]:
            if min(value - kept[-1], chosen[-1] - value) >= closest:
                kept.append(value)
        return np.array([*kept, chosen[-1]])

    def nodes(self, degree: int) -> Floats:
        """Leja's nodes: the middle value, then each where the last polynomial is largest.

        A far outlier becomes a node, so higher degrees vanish there and resolve the bulk.
        """
        pool = np.append(self.values[pilot_rows(len(self))], self.ends)
        nodes, size = [self.middle], np.ones(len(pool))
        while len(nodes) < degree:
            size *= np.abs(pool - nodes[-1])
            size /= size.max()
            # Rounded, so that a change of units cannot break a tie the other way.
            nodes.append(pool[np.argmax(size.round(6))])
        return np.array(nodes[:degree])


def find_supports(points: Points, names: Sequence[str]) -> dict[str, Support]:
    """The support of each of these variables."""
    return dict(zip(names, parallel_map(lambda name: Support(points[name]), names), strict=True))
