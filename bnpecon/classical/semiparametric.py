"""The options that the semiparametric estimators share, and their checks."""

from collections.abc import Callable, Collection
from typing import Any, cast

import numpy as np
import pandas as pd

from bnpecon.classical.bandwidths import Bandwidth, check_folds_used, read_bandwidth
from bnpecon.classical.engine.kernels import get_kernel
from bnpecon.classical.engine.local.choice import SEARCH_ROWS
from bnpecon.classical.engine.local.model import LocalModel
from bnpecon.classical.engine.local.selection import pilot_bandwidths
from bnpecon.classical.engine.local.table import Table
from bnpecon.classical.engine.sums import Power, ProductKernel
from bnpecon.classical.kernel_regression_fit import KernelRegression
from bnpecon.classical.local import collinear_axes
from bnpecon.classical.series import SeriesRegression, choose_series
from bnpecon.classical.smoother import Smoother
from bnpecon.core.arrays import Floats
from bnpecon.core.errors import DataWarning, InputError, check_count, warn
from bnpecon.core.threads import serial_blas
from bnpecon.intake import Sample

RULES = ("cv-ls", "cv-gradient", "aic", "rule-of-thumb", "plug-in")
_HIGHEST_DEGREE = 3
_LEAST_IN_WINDOW = 4


def refuse_unused(method: str, **options: Any) -> None:
    """Refuse the options, of those that belong to other methods, that were given."""
    for name, value in options.items():
        if value is not None:
            raise InputError(f"method={method!r} has no use for {name}. Leave it out.")


def read_local_options(
    sample: Sample,
    bandwidth: Bandwidth,
    kernel: str | None,
    degree: Any,
    folds: int | None,
    rules: Collection[str] = RULES,
) -> tuple[Floats, dict[str, Any]]:
    """Return the bandwidths, NaN where open, and the other options of a `KernelRegression`."""
    kernel = get_kernel("gaussian" if kernel is None else kernel).name
    if (degree := check_count("degree", 1 if degree is None else degree)) > _HIGHEST_DEGREE:
        raise InputError(f"degree must be at most {_HIGHEST_DEGREE} with a kernel, not {degree}.")
    given, rule = read_bandwidth(
        bandwidth, sample.smooth, rules=rules, default="cv-ls", regression=True
    )
    check_folds_used(folds, rule)
    if sample.design.observations < (least := len(sample.linear_terms.names) + 4):
        raise InputError(f"These terms need at least {least:,} observations. Drop some of them.")
    options = {
        "degree": degree,
        "kernel": kernel,
        "rule": rule,
        "chosen": np.isnan(given).tolist(),
        "folds": folds,
        "search_rows": SEARCH_ROWS,
        "search_share": 1.0,
        "derivative_bandwidth": None,
        "collinear": [],
    }
    plain = KernelRegression(sample, options)
    return given, options | {"collinear": collinear_axes(plain.model(given), plain.table)}


def unless_interpolating(
    sample: Sample, model: LocalModel, table: Table, found: Floats, given: Floats, curves: int = 1
) -> Floats:
    """Return the bandwidths that were found, or usual ones if copies of rows have misled a search.

    Copies predict each other, so cross-validation would pass the curves through every row, and
    leave nothing from which to estimate coefficients or standard errors.
    """
    shares = np.clip(found / table.scales / 2, 1 / np.array(table.cloud.varieties), 1)
    needed = _LEAST_IN_WINDOW * curves / shares[model.continuous].prod()
    if len(table.cloud) >= needed:
        return found
    distinct = len(sample.cells([*sample.arguments, sample.outcome]))
    if distinct >= min(needed, 0.8 * sample.design.observations):
        return found
    usual = np.maximum(found, pilot_bandwidths(model, table) / 2)
    return np.where(np.isnan(given) & model.continuous, usual, found)


def warn_of_dropped(smoother: Smoother) -> None:
    """Repeat, as one warning, the notes on what was left out of the model."""
    if notes := [note for note in smoother.notes() if "collinear" in note]:
        warn(" ".join(notes), DataWarning)


def fit_series(
    kind: type[SeriesRegression], sample: Sample, se: str, seed: int, **options: Any
) -> SeriesRegression:
    """Return a series fit of this kind, with what the options leave open cross-validated."""
    given = {name: value for name, value in options.items() if value is not None}
    with serial_blas():
        chosen = choose_series(sample, **given, seed=seed, varying=kind.varying)
        smoother = kind(sample, chosen | {"method": "series", "se": se})
        smoother.check_rank()
    return smoother


def twin_window(regression: KernelRegression) -> tuple[ProductKernel, tuple[Power, ...]]:
    """Return the kernel and the terms with which this regression corrects its bias."""
    fit = cast(KernelRegression, regression.corrected()).level
    return fit.kernel, fit.system.powers


def bandwidth_profiles(
    sample: Sample, scales: Floats, bandwidths: Floats, score: Callable[[Floats], float]
) -> pd.DataFrame:
    """Return a score along each variable's bandwidth, with the others as they are."""
    lines = []
    for axis, variable in enumerate(sample.smooth):
        middle = np.clip(bandwidths[axis], scales[axis] / 1000, scales[axis])
        line = middle * 2 ** np.linspace(-2, 3, 26)
        for value in line if variable.is_continuous else np.linspace(0, 1, 26) ** 3:
            point = np.where(np.arange(len(scales)) == axis, value, bandwidths)
            lines.append((variable.name, value, score(point)))
    return pd.DataFrame(lines, columns=["variable", "value", "criterion"])
