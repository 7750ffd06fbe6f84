"""What a verb asks of a fit."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from bnpecon.core.arrays import Ints, Points


@dataclass(frozen=True, eq=False)
class Query:
    """A fitted function, or its derivative, at some points."""

    points: Points
    """Every variable that the function (or the term) depends on, with no missing values."""
    derivative: str | None = None
    """A continuous variable, smooth or linear."""
    term: str | None = None
    """One additive component or varying coefficient."""
    combine: sparse.csr_array | None = None
    """Outputs by points: averages or contrasts, of perhaps a million points."""

    def __len__(self) -> int:
        """The number of points."""
        return len(next(iter(self.points.values())))

    def take(self, chosen: slice | Ints) -> "Query":
        """The same question about some of the points, with no combination."""
        points = {name: np.ascontiguousarray(x[chosen]) for name, x in self.points.items()}
        return replace(self, points=points, combine=None)

    def blocks(self, size: int) -> Iterator["Query"]:
        """The same question about one block of points after another; a combination stays whole."""
        if self.combine is not None:
            return iter([self])
        return (self.take(slice(start, start + size)) for start in range(0, len(self), size))
