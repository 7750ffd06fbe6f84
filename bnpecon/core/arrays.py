"""Names for array types, and blocks that keep work arrays small."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Points = Mapping[str, NDArray[Any]]
"""Equally long columns by variable name: numbers if continuous, else codes into the levels."""

_BLOCK_ELEMENTS = 2**22


def blocks(length: int, width: int) -> Iterator[slice]:
    """Cut ``range(length)`` so that a block times ``width`` numbers takes about 32 MB."""
    step = max(1, _BLOCK_ELEMENTS // max(width, 1))
    for start in range(0, length, step):
        yield slice(start, min(start + step, length))
