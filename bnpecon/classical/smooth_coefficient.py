"""Models whose coefficients vary smoothly."""

from typing import Any, Unpack

from bnpecon.classical.bandwidths import Bandwidth
from bnpecon.classical.engine.semiparametric.varying_search import choose_varying
from bnpecon.classical.linear_part import pilot_fit
from bnpecon.classical.local import grouped_table
from bnpecon.classical.semiparametric import (
    fit_series,
    read_local_options,
    refuse_unused,
    unless_interpolating,
    warn_of_dropped,
)
from bnpecon.classical.series import Degree, Knots, SeriesRegression
from bnpecon.classical.smooth_coefficient_fit import SmoothCoefficient
from bnpecon.classical.smoother import DRAWS, check_inference
from bnpecon.core.errors import InputError, check_choice, check_memory
from bnpecon.core.seeds import Seed, resolve_seed
from bnpecon.core.threads import serial_blas
from bnpecon.intake import Survey, prepare
from bnpecon.results import Result

_MOST_TERMS = 130


class SmoothCoefficientSeries(SeriesRegression):
    """Each linear term times the basis functions of the smooth variables."""

    estimator = "smooth_coefficient"
    varying = True


def smooth_coefficient(
    formula: str,
    data: Any,
    *,
    method: str = "kernel",
    degree: Degree = None,
    bandwidth: Bandwidth = None,
    kernel: str | None = None,
    basis: str | None = None,
    knots: Knots = None,
    interactions: bool | str | None = None,
    folds: int | None = None,
    se: str = "robust",
    draws: int = DRAWS,
    random_seed: Seed = None,
    **survey: Unpack[Survey],
) -> Result:
    r"""The model $y = \beta_0(z) + \beta_1(z) x_1 + \dots + \beta_q(z) x_q + e$.

    The kernel method solves, at each $z$,

    $$\min_B \sum_i w_i K_i(z) \left(y_i - (1, x_i') B\, p(z_i - z)\right)^2,$$

    with the kernel $K$ and the monomials $p$ of `kernel_regression`. The verbs' ``term`` picks
    ``"Intercept"`` or one coefficient, and `effects` averages them.

    Parameters
    ----------
    formula
        ``"y ~ a + b | z"``: the coefficients of a and b vary with the variables right of the bar.
    data
        A table with those columns.
    method
        ``"kernel"`` or ``"series"``.
    degree
        Of the local polynomial, 1 by default; or of the series, as in `series_regression`.
    bandwidth
        ``"cv-ls"`` (the default), a number, or a mapping from variable to number; what these leave
        open is cross-validated.
    kernel
        As in `kernel_regression`; Gaussian by default.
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
    >>> fit = smooth_coefficient("log_wage ~ education + gender | age", bnp.datasets.cps())
    >>> gap = bnp.predict(fit, {"age": [25, 45]}, term="gender[male]")
    >>> gap["estimate"].round(2).tolist()
    [0.13, 0.27]
    """
    check_choice("method", method, ["kernel", "series"])
    sample = prepare(formula, data, family="semiparametric", **survey)
    seed = resolve_seed(random_seed)
    check_inference(sample, draws, se)
    for variable in set(sample.linear) & set(sample.smooth):
        raise InputError(
            f"{variable.name!r} stands on both sides of '|', so the intercept's curve holds "
            "its effect. Drop it on the left."
        )
    series = {"basis": basis, "knots": knots, "interactions": interactions}
    if method == "series":
        refuse_unused(method, bandwidth=bandwidth, kernel=kernel)
        series |= {"degree": degree, "folds": folds}
        return fit_series(SmoothCoefficientSeries, sample, se, seed, **series).result(draws, seed)

    refuse_unused(method, **series)
    given, options = read_local_options(sample, bandwidth, kernel, degree, folds, ["cv-ls"])
    smoother = SmoothCoefficient(sample, options)
    model, width = smoother.model(given), 1 + len(sample.linear_terms.names)
    if model.size * width > _MOST_TERMS:
        raise InputError(
            f"Each local fit would have {model.size * width:,} terms; the limit is {_MOST_TERMS}. "
            "Lower degree, merge categories, or use partially_linear or method='series'."
        )
    check_memory(4 * len(sample) * width, "The linear terms", "Drop some, or use fewer rows.")
    with serial_blas():
        options |= {"method": method, "se": se, "dropped": pilot_fit(sample)[0]}
        if options["rule"] is not None:
            table = grouped_table(smoother.table, sample, folds)
            found, options["search_share"] = choose_varying(model, table, given)
            given = unless_interpolating(sample, model, table, found, given, width)
        options["bandwidth"] = given.tolist()
        warn_of_dropped(smoother)
        return smoother.result(draws, seed)
