"""A checked variable."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

Level = str | bool | int | float


@dataclass(frozen=True, eq=False)
class Variable:
    """Finite numbers, or codes into the levels that occur."""

    name: str
    kind: str
    """``"continuous"``, ``"unordered"`` or ``"ordered"``."""
    values: NDArray[Any]
    """C-contiguous float64 if continuous, else int64. Never change them."""
    levels: tuple[Level, ...] = ()
    known_limits: tuple[float, float] | None = None

    @property
    def is_continuous(self) -> bool:
        return self.kind == "continuous"

    @cached_property
    def limits(self) -> tuple[float, float]:
        """The smallest and largest value."""
        return self.known_limits or (float(self.values.min()), float(self.values.max()))

    def take(self, rows: Any) -> "Variable":
        """Some of the rows, with the same levels."""
        return replace(self, values=np.ascontiguousarray(self.values[rows]), known_limits=None)

    def without_unused_levels(self) -> "Variable":
        if self.is_continuous:
            return self
        used = np.bincount(self.values, minlength=len(self.levels)) > 0
        if used.all():
            return self
        levels = tuple(level for level, kept in zip(self.levels, used, strict=True) if kept)
        return Variable(self.name, self.kind, (np.cumsum(used) - 1)[self.values], levels)

    def labels(self, values: NDArray[Any]) -> NDArray[Any]:
        """Values of this variable as the user knows them."""
        return values if self.is_continuous else np.array(self.levels, object)[values]
