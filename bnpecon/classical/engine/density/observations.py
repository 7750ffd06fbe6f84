"""What cross-validation sees: single observations, with ties spread and bounds mirrored."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bnpecon.classical.engine.density.atoms import tie_groups
from bnpecon.core.arrays import Floats, Ints


class Observations(NamedTuple):
    """Single observations, in an order that does not depend on the order of the data.

    Attributes
    ----------
    position, codes
        A row for each continuous and for each categorical variable.
    weight
        What each observation gives to the density; the real ones sum to one.
    real
        The weight of each observation as a point to be predicted: zero for mirror images.
    unit
        The cluster that leaves together; an observation and its images when there is none.
    """

    position: Floats
    codes: Ints
    weight: Floats
    real: Floats
    unit: Ints

    @classmethod
    def of_rows(
        cls,
        position: Floats,
        codes: Ints,
        weight: Floats,
        count: Floats,
        cluster: Ints | None,
        most: int,
    ) -> "Observations":
        """Repeat each row `count` times, or draw `most` of those repeats if there are more."""
        share = weight / count
        order = np.argsort(position[0]) if len(position) else np.arange(0)
        if not len(position) or not np.diff(position[0, order]).all():
            keys = [share, *([] if cluster is None else [cluster]), *codes, *position[::-1]]
            order = np.lexsort(keys)
        ends = np.cumsum(np.rint(count[order]).astype(np.int64))
        if ends[-1] > most:
            rows = order[np.searchsorted(ends, _subset(ends[-1], most), side="right")]
        else:
            rows = np.repeat(order, np.diff(ends, prepend=0))
        share = share[rows] / share[rows].sum()
        unit = np.arange(len(rows)) if cluster is None else cluster[rows]
        return cls(position[:, rows], codes[:, rows], share, share, unit)

    @property
    def size(self) -> int:
        """The number of rows."""
        return len(self.weight)

    def take(self, rows: np.ndarray) -> "Observations":
        """Return these rows, with their weights as they are."""
        fields: list[np.ndarray] = [np.ascontiguousarray(field[..., rows]) for field in self]
        return Observations(*fields)

    def thinned(self, most: int) -> "Observations":
        """Return a subsample of at most this size."""
        if self.size <= most:
            return self
        part = self.take(_subset(self.size, most))
        share = part.weight / part.weight.sum()
        return part._replace(weight=share, real=share)

    def spread(self, amounts: Floats, bounds: Sequence[tuple[float, float]]) -> "Observations":
        """Scatter tied values over normal quantiles with these deviations, within the bounds."""
        from scipy.special import ndtri

        position = self.position.copy()
        for axis in np.flatnonzero(amounts).tolist():
            group = tie_groups(position[axis])
            # Multiples of an irrational number cover the quantiles evenly, and add no noise.
            turn = math.sqrt(2 + 3 * axis + (math.isqrt(2 + 3 * axis) ** 2 == 2 + 3 * axis))
            shifts = amounts[axis] * ndtri((0.5 + turn * np.arange(self.size)) % 1)
            moved = position[axis] + shifts * (np.bincount(group)[group] > 1)
            low, high = bounds[axis]
            moved = np.where(moved < low, 2 * low - moved, moved)
            position[axis] = np.clip(np.where(moved > high, 2 * high - moved, moved), low, high)
        return self._replace(position=position)

    def mirrored(self, bounds: Sequence[tuple[float, float]], reach: Floats) -> "Observations":
        """Add the mirror image of each observation within `reach` of a bound."""
        result = self
        for axis, edges in enumerate(bounds):
            parts = [result]
            for edge in filter(math.isfinite, edges):
                image = result.take(np.abs(result.position[axis] - edge) < reach[axis])
                image.position[axis] = 2 * edge - image.position[axis]
                parts.append(image._replace(real=np.zeros(image.size)))
            if len(parts) > 1:
                fields = zip(*parts, strict=True)
                result = Observations(*(np.concatenate(field, axis=-1) for field in fields))
        return result

    def weight_elsewhere(self) -> Floats:
        """Return, for each row, the real weight outside its unit."""
        return 1 - np.bincount(self.unit, self.real)[self.unit]


def _subset(total: int, size: int) -> Ints:
    # A fixed seed keeps the search deterministic; an even stride would be smoother than a sample.
    return np.sort(np.random.default_rng(0).choice(total, size, replace=False))
