"""Where a curve may bend. It is a straight line between its knots and beyond the outer ones."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from bnpecon.core.arrays import Floats, Ints

Spacing = Literal["gaps", "points"]

# Values closer than this many spreads are not both knots. With variance in proportion to the gaps
# the curve is straight over so short a stretch; with variance per point, only roundings are merged.
_RESOLUTION = {"gaps": 1e-4, "points": 1e-6}
# The prior takes a wider gap to be this many spreads. Curves that run on for a million would swamp
# the data in rounding error.
_WIDEST_GAP = 1e3


@dataclass(frozen=True)
class Knots:
    """A variable's knots, and what the prior needs to know of all its distinct values.

    ``steps`` is the variance of the change in slope at each inner knot, in units of eta. A knot
    takes over the variance of the values that it stands in for, so eta keeps its meaning.
    """

    locations: Floats
    gaps: Floats
    steps: Floats
    mean_gap: float
    spread: float

    @classmethod
    def of(cls, values: Floats, spacing: Spacing, most: int | None) -> "Knots":
        """Knots at no more than ``most`` of the distinct values; ``None`` keeps them all."""
        distinct = np.unique(values)
        count = len(distinct)
        quartile = (count + 2) // 4 if count > 3 else 0
        spread = float(distinct[-1 - quartile] - distinct[quartile])
        locations = distinct
        if most is not None:
            if count > most:
                locations = _spread_out(distinct, most, spread)
            locations = _kept_apart(locations, _RESOLUTION[spacing] * spread)
        gaps = np.diff(locations).clip(max=_WIDEST_GAP * spread)
        mean_gap = float(gaps.sum()) / (count - 1)
        if spacing == "gaps":
            steps = (gaps[:-1] + gaps[1:]) / (2 * mean_gap)
        else:
            steps = hat_matrix(locations, distinct).sum(axis=0)[1:-1]
        return cls(locations, gaps, steps, mean_gap, spread)

    @property
    def slope_units(self) -> Floats:
        """At each knot, the arriving chord's slope in x, per unit of the slope in the prior."""
        units = self.gaps / np.diff(self.locations) / self.spread
        return np.r_[units[0], units]


def hat_matrix(knots: Floats, values: Floats) -> sparse.csr_array:
    """The map from a curve's values at its knots to those at other points."""
    left = np.searchsorted(knots[1:-1], values)
    share = (values - knots[left]) / np.diff(knots)[left]
    return _pairs(left, 1 - share, left + 1, share, len(knots))


def slope_matrix(knots: Floats, values: Floats) -> sparse.csr_array:
    """The map to a curve's slope: the chord's, and at a knot the gap-weighted mean of the two."""
    gaps = np.diff(knots)
    near = 1e-6 * np.minimum(gaps[:-1], gaps[1:])
    left = np.searchsorted(knots[1:-1] + near, values)
    right = np.searchsorted(knots[1:-1] - near, values, side="right") + 1
    inverse = 1 / (knots[right] - knots[left])
    return _pairs(left, -inverse, right, inverse, len(knots))


def chord_matrix(knots: Floats, values: Floats) -> sparse.csr_array:
    """The map to a curve's values from each knot's value and the slope that arrives there."""
    right = np.searchsorted(knots[:-1], values)
    return _pairs(2 * right, 1.0, 2 * right + 1, values - knots[right], 2 * len(knots))


def _pairs(
    first: Ints, first_entry: ArrayLike, second: Ints, second_entry: ArrayLike, width: int
) -> sparse.csr_array:
    rows = len(first)
    entries, columns = np.empty((rows, 2)), np.empty((rows, 2), np.int64)
    entries[:, 0], entries[:, 1] = first_entry, second_entry
    columns[:, 0], columns[:, 1] = first, second
    parts = entries.ravel(), columns.ravel(), np.arange(0, 2 * rows + 1, 2)
    return sparse.csr_array(parts, (rows, width))


def _spread_out(distinct: Floats, most: int, spread: float) -> Floats:
    """Values spaced half by rank and half by distance, with both ends of the widest gaps.

    A gap counts for one knot's share at most, so an outlier cannot draw knots from the bulk.
    """
    gaps = np.diff(distinct)
    widest = max(spread, float(gaps.clip(max=spread / 4).sum())) * 4 / most
    wide = np.flatnonzero(gaps > widest)
    wide = wide[np.argsort(-gaps[wide], kind="stable")[: most // 8]]
    gaps = gaps.clip(max=widest)
    position = np.r_[0, (gaps / gaps.sum() + 1 / len(gaps)).cumsum()]
    # The shift keeps evenly spaced values off the targets, where rounding would choose for them.
    targets = np.linspace(0, 2, most - 2 * len(wide))[:-1] - 1e-9
    chosen = np.r_[np.searchsorted(position, targets), wide, wide + 1, len(gaps)]
    return distinct[np.unique(chosen)]


def _kept_apart(locations: Floats, resolution: float) -> Floats:
    """Of values that crowd together, the last: the Kalman filter is exact just left of a knot."""
    kept = [locations[-1]]
    for location in locations[-2::-1]:
        if kept[-1] - location > resolution * (1 + 1e-6):
            kept.append(location)
    return np.array(kept[::-1])
