"""Many draws of a smooth function at crowded points, from its values at a few."""

from collections.abc import Callable

import numpy as np
from numpy.polynomial import chebyshev

from bnpecon.core.arrays import Floats

_NODES = chebyshev.chebpts1(16)
_TO_SERIES = np.linalg.inv(chebyshev.chebvander(_NODES, len(_NODES) - 1)).T
_TOLERANCE = 1e-8


def interpolated(function: Callable[[Floats], Floats], at: Floats, width: float) -> Floats:
    """``function(at)``, as (draw, point), to about 1e-8. It has no feature narrower than ``width``.

    Each stretch of that width that holds many points gets a Chebyshev series. The function itself
    serves the other points, and those of a stretch whose series has not died away.
    """
    stretch = np.floor(at / width)
    starts, counts = np.unique(stretch, return_counts=True)
    if not len(starts := starts[counts > 2 * len(_NODES)]):
        return function(at)
    nodes = (starts[:, None] + 0.5 + 0.5 * _NODES) * width
    series = function(nodes.ravel()).reshape(-1, *nodes.shape).swapaxes(0, 1) @ _TO_SERIES
    values, left = np.empty((series.shape[1], len(at))), np.ones(len(at), np.bool_)
    for start, terms in zip(starts, series, strict=True):
        if np.abs(terms[:, -2:]).max() < _TOLERANCE:
            inside = np.flatnonzero(stretch == start)
            places = 2 * (at[inside] / width - start) - 1
            values[:, inside] = terms @ chebyshev.chebvander(places, len(_NODES) - 1).T
            left[inside] = False
    if left.any():
        values[:, left] = function(at[left])
    return values
