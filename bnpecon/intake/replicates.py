"""Replicate weights, and the factor that turns their spread into a variance."""

import re
from typing import Any

import numpy as np

from bnpecon.core.arrays import Bools, Floats
from bnpecon.core.errors import DataWarning, InputError, check_choice, check_positive, warn
from bnpecon.intake.columns import numbers
from bnpecon.intake.frame import Frame

_SCALES = {
    "successive-difference": lambda count: 4 / count,
    "brr": lambda count: 1 / count,
    "jackknife": lambda count: (count - 1) / count,
}
_MISMATCH = 1.35


def read_replicates(
    frame: Frame, survey: dict[str, Any], weights: Floats | None, kept: Bools | None
) -> dict[str, Any]:
    """The `Design` fields on replicates, for every row of the frame."""
    names = _names(frame, survey["replicate_weights"])
    replicates = np.array([numbers(frame[name], name) for name in names]).T
    main = np.ones(len(frame)) if weights is None else weights
    used = replicates if kept is None else replicates[kept]
    for name in np.array(names)[~np.isfinite(used.sum(axis=0))]:
        raise InputError(f"The replicate weights '{name}' have missing values. Fill them with 0.")
    if negative := int((used < 0).sum()):
        # The American Community Survey publishes a few.
        warn(f"{negative:,} replicate weights are negative and count as zero.", DataWarning)
    some = np.flatnonzero(main > 0 if kept is None else kept)
    some = some[:: len(some) // 2000 + 1]
    scales = _scales(survey, replicates[some] / main[some, None])
    return {"replicates": replicates, "replicate_scales": scales}


def _names(frame: Frame, given: Any) -> list[str]:
    """The columns listed, or those named by a stem and a number."""
    if isinstance(given, str):
        pattern = re.escape(given) + r"_?\d+"
        names = [name for name in frame.names if re.fullmatch(pattern, str(name))]
    else:
        names = list(given) if np.iterable(given) else []
    if len(names) < 2:
        raise InputError(
            "replicate_weights must list two or more columns, or be their common stem, "
            f"such as 'repwt' for repwt1, repwt2 and so on; {given!r} gives {len(names)}."
        )
    return names


def _scales(survey: dict[str, Any], factors: Floats) -> tuple[float, ...]:
    """Each replicate's share in the variance: given, or recognised from the weights."""
    count = factors.shape[1]
    if "replicate_scale" in survey:
        if "replicate_type" in survey:
            raise InputError("Give replicate_type or replicate_scale, not both.")
        given = survey["replicate_scale"]
        scales = list(given) if np.iterable(given) else [given] * count
        if len(scales) != count:
            raise InputError(f"replicate_scale must be one number, or {count}: one a replicate.")
        return tuple(check_positive("replicate_scale", scale) for scale in scales)
    if "replicate_type" in survey:
        check_choice("replicate_type", survey["replicate_type"], _SCALES)
        return (_SCALES[survey["replicate_type"]](count),) * count
    # Every scheme is scaled so that a row's factors f have scale * Σ(f - 1)² = 1.
    spread = float(np.median(((factors - 1) ** 2).sum(axis=1)))
    fitting = {
        round(scale(count), 12)
        for scale in _SCALES.values()
        if 1 / _MISMATCH < scale(count) * spread < _MISMATCH
    }
    if len(fitting) != 1:
        raise InputError(
            "The scheme of the replicate_weights cannot be told from their spread around the "
            f"weights. Give replicate_type ({', '.join(map(repr, _SCALES))}) or replicate_scale."
        )
    return (fitting.pop(),) * count
