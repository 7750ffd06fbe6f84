"""Additive models."""

from collections.abc import Mapping
from typing import Any, Unpack

from bnpecon.classical.backfitting import fit_backfitting
from bnpecon.classical.bandwidths import Bandwidth
from bnpecon.classical.penalised import PenalisedSmoother, Penalty, fit_penalised
from bnpecon.classical.semiparametric import refuse_unused
from bnpecon.classical.smoother import DRAWS, check_inference
from bnpecon.core.errors import check_choice
from bnpecon.core.seeds import Seed, resolve_seed
from bnpecon.core.threads import serial_blas
from bnpecon.intake import Survey, prepare
from bnpecon.results import Result


class AdditiveSplines(PenalisedSmoother):
    """A penalised spline in each smooth variable, beside any linear terms."""

    estimator = "additive"


def additive(
    formula: str,
    data: Any,
    *,
    method: str = "spline",
    penalty: Penalty | None = None,
    knots: int | Mapping[str, int] | None = None,
    bandwidth: Bandwidth = None,
    kernel: str | None = None,
    folds: int | None = None,
    se: str = "robust",
    draws: int = DRAWS,
    random_seed: Seed = None,
    **survey: Unpack[Survey],
) -> Result:
    r"""The model $y = \alpha + a'\beta + f_1(x_1) + \dots + f_d(x_d) + e$.

    Each $f_j$ has mean zero over the rows; the verbs' ``term`` picks one. Splines minimise
    $\sum_i w_i e_i^2 + \sum_j \lambda_j \int f_j''(x)^2 dx$, and their intervals come from
    splines with more degrees of freedom and next to no penalty, whose bias is smaller.

    Parameters
    ----------
    formula
        ``"y ~ x + z"``, or ``"y ~ a + b | x + z"`` with linear terms left of the bar.
    data
        A table with those columns.
    method
        ``"spline"``: penalised cubic splines. ``"backfitting"``: each $f_j$ is the local line
        through what the rest of the fit leaves.
    penalty
        ``"reml"`` (restricted maximum likelihood, the default), ``"cv"``, $\lambda$ in the units
        of the variables, or a mapping from variable to $\lambda$, with the others by REML.
    knots
        The most interior knots of each spline, or a mapping from variable to that. By default
        they start at $2 n^{1/4}$ (at least 8) and double for as long as they limit a curve.
    bandwidth, kernel
        For backfitting, as in `kernel_regression`; by default cross-validated, and Gaussian.
    folds
        The number of random folds in cross-validation; by default one observation, or one cluster,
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
    >>> fit = additive("log_wage ~ gender + region | age + education", bnp.datasets.cps())
    >>> fit["estimate"]["edf"].round().values
    array([11., 10.])
    """
    sample = prepare(formula, data, family="any regression", **survey)
    seed = resolve_seed(random_seed)
    check_inference(sample, draws, se)
    check_choice("method", method, ["spline", "backfitting"])
    if method == "backfitting":
        refuse_unused(method, penalty=penalty, knots=knots)
        with serial_blas():
            return fit_backfitting(sample, bandwidth, kernel, folds, se).result(draws, seed)
    refuse_unused(method, bandwidth=bandwidth, kernel=kernel)
    with serial_blas():
        smoother = fit_penalised(
            AdditiveSplines,
            sample,
            {"method": method, "se": se},
            penalty="reml" if penalty is None else penalty,
            knots=knots,
            first_knots=max(8, round(2 * sample.design.observations**0.25)),
            folds=folds,
            seed=seed,
        )
        return smoother.result(draws, seed)
