"""Partially linear models."""

from typing import Any, Unpack

import numpy as np

from bnpecon.classical.bandwidths import Bandwidth
from bnpecon.classical.engine.local.choice import choose
from bnpecon.classical.engine.local.selection import pilot_bandwidths
from bnpecon.classical.engine.semiparametric.rounding import coarsened
from bnpecon.classical.linear_part import pilot_fit
from bnpecon.classical.local import grouped_table, local_table
from bnpecon.classical.partially_linear_fit import PartiallyLinear
from bnpecon.classical.semiparametric import (
    fit_series,
    read_local_options,
    refuse_unused,
    unless_interpolating,
    warn_of_dropped,
)
from bnpecon.classical.series import Degree, Knots, SeriesRegression
from bnpecon.classical.smoother import DRAWS, check_inference
from bnpecon.core.arrays import Floats
from bnpecon.core.errors import InputError, check_choice, check_count
from bnpecon.core.location import weighted_deviation
from bnpecon.core.seeds import Seed, resolve_seed
from bnpecon.core.threads import serial_blas
from bnpecon.intake import Sample, Survey, prepare
from bnpecon.results import Result

_HIGHEST_ORDER = 100


class PartiallyLinearSeries(SeriesRegression):
    """Basis functions of the smooth variables, beside the linear terms."""

    estimator = "partially_linear"


def partially_linear(
    formula: str,
    data: Any,
    *,
    method: str = "robinson",
    bandwidth: Bandwidth = None,
    kernel: str | None = None,
    degree: Degree = None,
    order: int | None = None,
    basis: str | None = None,
    knots: Knots = None,
    interactions: bool | str | None = None,
    folds: int | None = None,
    se: str = "robust",
    draws: int = DRAWS,
    random_seed: Seed = None,
    **survey: Unpack[Survey],
) -> Result:
    r"""The model $y = x'\beta + g(z) + e$.

    Robinson's $\hat\beta$ regresses $y - \hat E[y \mid z]$ on $x - \hat E[x \mid z]$, and Yatchew's
    the differences of $y$ between neighbours in $z$ on those of $x$. Both then smooth
    $y - x'\hat\beta$ to find $g$.

    Parameters
    ----------
    formula
        ``"y ~ a + b | z"``, with the linear terms left of the bar.
    data
        A table with those columns.
    method
        ``"robinson"``, ``"yatchew"`` (for one z) or ``"series"``.
    bandwidth, kernel
        As in `kernel_regression`; by default cross-validated, and Gaussian. Robinson's
        coefficients use a smaller bandwidth than $g$ if cross-validation of $E[x \mid z]$ asks
        for it.
    degree
        Of the local polynomial, 1 by default; or of the series, as in `series_regression`.
    order
        Of Yatchew's differences, 1 by default. The variance is $1 + 1 / (2 \times$ order$)$ times
        Robinson's.
    basis, knots, interactions
        Of the series, as in `series_regression`.
    folds
        Cross-validate in this many folds, in place of leaving out one observation or cluster.
    se
        ``"robust"``, ``"classical"`` or ``"bootstrap"``.
    draws, random_seed
        The number of bootstrap replicates, and their seed.
    **survey
        ``weights``, ``weight_type``, ``cluster``, ``strata``, ``replicate_weights``, ``subset``.

    Examples
    --------
    >>> import bnpecon as bnp
    >>> fit = partially_linear("log_wage ~ education + gender | age", bnp.datasets.cps())
    >>> fit["estimate"]["coefficient"].round(3).values
    array([0.092, 0.232])
    """
    check_choice("method", method, ["robinson", "yatchew", "series"])
    sample = prepare(formula, data, family="semiparametric", **survey)
    seed = resolve_seed(random_seed)
    check_inference(sample, draws, se)
    series = {"basis": basis, "knots": knots, "interactions": interactions}
    if method != "yatchew":
        refuse_unused(method, order=order)
    if method == "series":
        refuse_unused(method, bandwidth=bandwidth, kernel=kernel)
        series |= {"degree": degree, "folds": folds}
        return fit_series(PartiallyLinearSeries, sample, se, seed, **series).result(draws, seed)

    refuse_unused(method, **series)
    given, options = read_local_options(sample, bandwidth, kernel, degree, folds)
    if method == "yatchew":
        options["order"] = _read_order(sample, order)
    with serial_blas():
        dropped, pilot = pilot_fit(sample)
        options |= {"method": method, "se": se, "dropped": dropped}
        smoother = PartiallyLinear(sample, options)
        options |= _bandwidths(smoother, given, pilot)
        warn_of_dropped(smoother)
        return smoother.result(draws, seed)


def _read_order(sample: Sample, order: int | None) -> int:
    if len(sample.smooth) > 1 or sample.smooth[0].kind == "unordered":
        raise InputError(
            "method='yatchew' sorts the rows, so it needs one smooth variable that has an order. "
            "Use method='robinson'."
        )
    if (order := check_count("order", 1 if order is None else order, 1)) > _HIGHEST_ORDER:
        raise InputError(f"order must be at most {_HIGHEST_ORDER}. Use method='robinson'.")
    return order


def _bandwidths(smoother: PartiallyLinear, given: Floats, pilot: Floats) -> dict[str, Any]:
    """Choose the curve's bandwidths and, for Robinson's method, the coefficients'.

    The coefficients' bias is the product of those of the smooths of the outcome and of the
    regressors. The smaller of the two bandwidths keeps both small, even where one curve looks
    straight.
    """
    sample, options, plain = smoother.sample, smoother.options, smoother.unadjusted
    model, rule, found, share = plain.model(given), options["rule"], given, 1.0
    widest = np.where(np.isnan(given), np.inf, given)
    if rule is not None:
        if options["method"] == "robinson" and len(parts := _contributions(smoother, pilot)):
            # This bandwidth matters little, so a coarse search will do.
            table = grouped_table(
                local_table(sample, sample.smooth, parts), sample, options["folds"]
            )
            widest = choose(model, coarsened(model, table)[0], "cv-ls", given).bandwidths
            widest = unless_interpolating(sample, model, plain.table, widest, given)
        usual = np.where(np.isnan(given), pilot_bandwidths(model, plain.table), given)
        coefficient = smoother.partial_out(np.minimum(usual, widest)).coefficient
        table = smoother.regression_of_rest(coefficient).table
        table = table if rule == "aic" else grouped_table(table, sample, options["folds"])
        found, share = choose(model, table, rule, given)
        found = unless_interpolating(sample, model, plain.table, found, given)
    chosen = {"bandwidth": found.tolist(), "search_share": share}
    if options["method"] == "robinson":
        chosen["coefficient_bandwidth"] = np.minimum(found, widest).tolist()
    return chosen


def _contributions(smoother: PartiallyLinear, coefficient: Floats) -> Floats:
    """(terms x rows): each linear term's part of the fit, standardised. A factor is one of them,
    however many levels it has."""
    linear, weight, parts = smoother.linear, smoother.sample.design.weight, []
    for span in linear.spans:
        values = linear.columns[:, span] @ coefficient[span]
        if (deviation := weighted_deviation(values, weight)) > 0:
            parts.append((values - np.average(values, weights=weight)) / deviation)
    return np.array(parts)
