"""The cubic smoothing spline."""

from typing import Any, Unpack

from bnpecon.classical.penalised import PenalisedSmoother, fit_penalised
from bnpecon.classical.smoother import DRAWS, check_inference
from bnpecon.core.errors import InputError
from bnpecon.core.seeds import Seed, resolve_seed
from bnpecon.core.threads import serial_blas
from bnpecon.intake import Survey, prepare
from bnpecon.results import Result

_FIRST_KNOTS = 300


class SmoothingSpline(PenalisedSmoother):
    """A penalised spline in one variable, with a knot at every value or as good as."""

    estimator = "smoothing_spline"
    fullness = 0.25


def smoothing_spline(
    formula: str,
    data: Any,
    *,
    penalty: float | str = "reml",
    folds: int | None = None,
    se: str = "robust",
    draws: int = DRAWS,
    random_seed: Seed = None,
    **survey: Unpack[Survey],
) -> Result:
    r"""The curve that minimises $\sum_i w_i (y_i - m(x_i))^2 + \lambda \int m''(x)^2 dx$.

    It is a natural cubic spline with a knot at each distinct value. Of more than 300 values, 300
    serve as knots, or more if the curve needs them, so the time is linear in the rows. Intervals
    come from a spline with more degrees of freedom and next to no penalty, whose bias is smaller.

    Parameters
    ----------
    formula
        ``"y ~ x"``, with a continuous x.
    data
        A table with those columns.
    penalty
        $\lambda$, in the units of x and as in SciPy's ``make_smoothing_spline``; ``"reml"``,
        restricted maximum likelihood; or ``"cv"``, cross-validation.
    folds
        With ``"cv"``, the number of random folds; by default one observation, or one cluster,
        leaves at a time.
    se
        ``"robust"``, ``"classical"`` or ``"bootstrap"``.
    draws
        The number of bootstrap replicates; 0 skips them.
    random_seed
        For the folds and the replicates.
    **survey
        ``weights``, ``weight_type``, ``cluster``, ``strata``, ``replicate_weights``, ``subset``.

    Examples
    --------
    >>> import bnpecon as bnp
    >>> fit = smoothing_spline("accel ~ times", bnp.datasets.motorcycle(), penalty="cv")
    >>> fit["estimate"]["edf"].round(1).item()
    11.8
    """
    sample, seed = prepare(formula, data, family="regression", **survey), resolve_seed(random_seed)
    check_inference(sample, draws, se)
    if len(sample.smooth) > 1:
        raise InputError("smoothing_spline takes one regressor. For several, use additive.")
    sample.require_continuous("smoothing_spline")
    sample.require_distinct(sample.smooth[0], 3, "a smoothing spline")
    with serial_blas():
        smoother = fit_penalised(
            SmoothingSpline,
            sample,
            {"se": se},
            penalty=penalty,
            knots=None,
            first_knots=_FIRST_KNOTS,
            folds=folds,
            seed=seed,
        )
        return smoother.result(draws, seed)
