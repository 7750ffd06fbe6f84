"""What the summary of a kernel regression says."""

from typing import Any

import numpy as np
import pandas as pd

from bnpecon.core.arrays import Floats
from bnpecon.core.location import weighted_deviation
from bnpecon.intake import Sample

_DEGREES = ("local constant", "local linear", "local quadratic", "local cubic")
_LARGE = 3
_POOLED = 0.99


def facts(
    sample: Sample, options: dict[str, Any], r_squared: float, cv_score: float
) -> dict[str, Any]:
    """Return the lines of the summary's head."""
    degree, rule, folds = options["degree"], options["rule"], options["folds"]
    left_out = "one" if sample.design.cluster is None else "cluster"
    return {
        "Fit": _DEGREES[degree] if degree < len(_DEGREES) else f"local polynomial, degree {degree}",
        "Kernel": options["kernel"],
        "Bandwidth rule": (rule or "given") + (f", {folds} folds" if folds else ""),
        "R²": r_squared,
        f"Leave-{left_out}-out MSE": cv_score,
    }


def _deviations(sample: Sample) -> Floats:
    weight = sample.design.weight
    return np.array(
        [weighted_deviation(v.values, weight) if v.is_continuous else np.nan for v in sample.smooth]
    )


def bandwidth_table(sample: Sample, options: dict[str, Any]) -> pd.DataFrame:
    """Return each variable's bandwidth, also in standard deviations."""
    columns = {"bandwidth": options["bandwidth"]}
    ratios = options["bandwidth"] / _deviations(sample)
    columns["in std. deviations"] = ["" if np.isnan(ratio) else f"{ratio:.3g}" for ratio in ratios]
    if options["derivative_bandwidth"] is not None:
        columns["for slopes"] = options["derivative_bandwidth"]
    return pd.DataFrame(columns, pd.Index([each.name for each in sample.smooth], name="variable"))


def notes(sample: Sample, options: dict[str, Any], least: Floats) -> list[str]:
    """Return what extreme bandwidths mean; `least` holds the smallest that a search tries."""
    degree, lines = options["degree"], []
    shapes = {0: "is irrelevant", 1: "enters linearly"}
    meaning = shapes.get(degree, f"enters as a polynomial of degree {degree}")
    for axis, (variable, deviation) in enumerate(
        zip(sample.smooth, _deviations(sample), strict=True)
    ):
        name, bandwidth, chosen = variable.name, options["bandwidth"][axis], options["chosen"][axis]
        if axis in options["collinear"]:
            lines.append(f"{name} is collinear with earlier regressors, and has no slope.")
        elif not variable.is_continuous:
            if bandwidth > _POOLED:
                lines.append(f"The categories of {name} are pooled: it is irrelevant.")
        elif bandwidth > _LARGE * deviation:
            lines.append(
                f"The bandwidth of {name} is past three standard deviations: it {meaning}."
            )
        elif bandwidth == 0:
            lines.append(f"The bandwidth of {name} is zero: the fit is the mean at each value.")
        elif chosen and bandwidth <= 1.001 * least[axis]:
            lines.append(
                f"The bandwidth of {name} is the least tried: its values are not smoothed."
            )
    if options["search_share"] < 1:
        lines.append(
            f"The bandwidths were chosen on {options['search_share']:.1%} of the observations and "
            "rescaled to all. search_rows=None uses them all."
        )
    return lines
