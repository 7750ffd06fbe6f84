"""Single values that hold so much of the weight that no density describes them."""

import numpy as np

from bnpecon.core.arrays import Bools, Floats

_LEAST_SHARE = 0.1
_LEAST_COUNT = 8
_TOWERING = 4
_MOST = 3


def mark_point_masses(weight: Floats, count: Floats) -> Bools:
    """Mark the few distinct values that hold a tenth of the weight and tower over the rest."""
    ranked = np.sort(weight)[::-1][: _MOST + 1]
    apart = (ranked[:-1] >= _LEAST_SHARE * weight.sum()) & (ranked[:-1] >= _TOWERING * ranked[1:])
    if not apart.any():
        return np.zeros(len(weight), dtype=bool)
    return (weight >= ranked[:-1][apart].min()) & (count >= _LEAST_COUNT)


def describe_point_mass(name: str, value: float, share: float) -> str:
    """The sentence that reports one."""
    return (
        f"{name!r} has a point mass: {share:.1%} of the weight is at {value:.10g}. "
        "The density shows it as a peak; use subset to fit the other rows alone."
    )
