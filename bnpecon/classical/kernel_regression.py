"""Local polynomial regression on numbers and categories."""

from typing import Any, Unpack

import numpy as np

from bnpecon.classical.bandwidths import Bandwidth, check_folds_used, read_bandwidth
from bnpecon.classical.engine.kernels import get_kernel
from bnpecon.classical.engine.local.choice import RULES, SEARCH_ROWS, Choice, choose
from bnpecon.classical.kernel_regression_fit import KernelRegression
from bnpecon.classical.local import collinear_axes, grouped_table
from bnpecon.classical.smoother import DRAWS, check_inference
from bnpecon.core.arrays import Floats
from bnpecon.core.errors import DataWarning, InputError, check_count, warn
from bnpecon.core.seeds import Seed
from bnpecon.core.threads import serial_blas
from bnpecon.intake import Sample, Survey, prepare
from bnpecon.results import Result

_MOST_TERMS = 130
_HIGHEST_DEGREE = 10


def kernel_regression(
    formula: str,
    data: Any,
    *,
    degree: int = 1,
    bandwidth: Bandwidth = "cv-ls",
    derivative_bandwidth: Bandwidth = None,
    kernel: str = "gaussian",
    folds: int | None = None,
    search_rows: int | None = SEARCH_ROWS,
    se: str = "robust",
    draws: int = DRAWS,
    random_seed: Seed = None,
    **survey: Unpack[Survey],
) -> Result:
    r"""Fit a local polynomial with a product kernel.

    At each point $x$ the fit is the constant, and the slopes are the linear coefficients, of

    $$\min_\beta \sum_i w_i K_i(x) \left(y_i - \beta' p(x_i - x)\right)^2,$$

    where $p$ holds the monomials of the numbers up to ``degree``. $K_i$ multiplies
    $k((x_{ij} - x_j) / h_j)$ for each number, $\lambda_j$ for each unordered category that
    differs, and $\lambda_j^{|\text{difference in rank}|}$ for each ordered one.

    Parameters
    ----------
    formula
        Such as ``"y ~ x + z + group"``.
    data
        A data frame.
    degree
        0 for a local constant, 1 for a local line, and so on.
    bandwidth
        A rule: ``"cv-ls"``, ``"cv-gradient"``, ``"aic"``, ``"rule-of-thumb"`` or ``"plug-in"``;
        ``"lpoly"`` repeats Stata's number, which depends on the regressor's units.
        Or a number for all continuous regressors, or a mapping from regressor to $h$ or
        $\lambda$; what these leave open is cross-validated. Zero gives cell means, and infinity a
        global polynomial.
    derivative_bandwidth
        The same, for slopes alone. What it leaves open is taken from ``bandwidth``.
    kernel
        ``"gaussian"``, ``"epanechnikov"``, ``"uniform"``, ``"triangular"``, ``"biweight"``,
        ``"triweight"``, ``"cosine"`` or ``"parzen"``, each with unit variance.
    folds
        Cross-validate in this many folds, in place of leaving out one observation or cluster.
    search_rows
        With three or more untied numbers, time grows with the square of the rows. Bandwidths are
        then chosen on this many, and rescaled; ``None`` uses all.
    se
        ``"robust"``, ``"classical"`` or ``"bootstrap"``.
    draws, random_seed
        The number of bootstrap replicates, and their seed. The bandwidths depend on neither.
    **survey
        ``weights``, ``weight_type``, ``cluster``, ``strata``, ``replicate_weights``, ``subset``.

    Returns
    -------
    Result
        Its ``estimate`` group has ``bandwidth``, ``cv_score`` and ``r_squared``.

    Examples
    --------
    >>> import bnpecon as bnp
    >>> graduates = bnp.datasets.cps().query("education == 16")
    >>> fit = kernel_regression("log_wage ~ age + gender", graduates, draws=0)
    >>> round(float(fit["estimate"]["bandwidth"].sel(variable="age")), 1)
    2.4
    """
    get_kernel(kernel)
    if check_count("degree", degree) > _HIGHEST_DEGREE:
        raise InputError(f"degree is {degree}; past {_HIGHEST_DEGREE} a local fit is all rounding.")
    if search_rows is not None:
        check_count("search_rows", search_rows, 100)
    sample = prepare(formula, data, family="regression", **survey)
    check_inference(sample, draws, se)
    given, rule = _read(bandwidth, sample, "bandwidth")
    for_slopes, slope_rule = None, None
    if derivative_bandwidth is not None:
        for_slopes, slope_rule = _read(derivative_bandwidth, sample, "derivative_bandwidth")
        slope_rule = slope_rule if isinstance(derivative_bandwidth, str) else None
    if "lpoly" in (rule, slope_rule) and (len(sample.smooth) > 1 or degree % 2 == 0):
        raise InputError("The rule 'lpoly' needs one regressor and an odd degree. Use 'plug-in'.")
    check_folds_used(folds, rule, slope_rule)

    options: dict[str, Any] = {
        "degree": int(degree),
        "kernel": kernel,
        "rule": rule,
        "chosen": np.isnan(given).tolist(),
        "folds": folds,
        "search_rows": search_rows,
        "collinear": [],
        "se": se,
    }
    smoother = KernelRegression(sample, options)
    with serial_blas():
        options["collinear"] = _check_terms(smoother, given)
        found, options["search_share"] = _choose(smoother, rule, given)
        if for_slopes is not None:
            for_slopes = _choose(smoother, slope_rule, for_slopes).bandwidths
            for_slopes = np.where(np.isnan(for_slopes), found, for_slopes).tolist()
        options |= {"bandwidth": found.tolist(), "derivative_bandwidth": for_slopes}
    return smoother.result(draws, random_seed)


def _read(bandwidth: Bandwidth, sample: Sample, option: str) -> tuple[Floats, str | None]:
    values, rule = read_bandwidth(
        bandwidth, sample.smooth, rules=RULES, default="cv-ls", regression=True, option=option
    )
    if rule is not None and sample.design.observations < 4:
        raise InputError(f"There are too few rows to choose a {option}. Give one, or more data.")
    return values, rule


def _check_terms(smoother: KernelRegression, given: Floats) -> list[int]:
    """Refuse a huge local polynomial, and return the regressors that can have no terms."""
    model = smoother.model(given)
    if model.size > _MOST_TERMS:
        raise InputError(
            f"degree={model.degree} makes a local polynomial of {model.size:,} terms in these "
            f"regressors; the limit is {_MOST_TERMS}. Lower degree, or use additive."
        )
    if axes := collinear_axes(model, smoother.table):
        names = ", ".join(repr(smoother.sample.smooth[axis].name) for axis in axes)
        warn(f"Dropped the slope of {names}: collinear with earlier regressors.", DataWarning)
    return axes


def _choose(smoother: KernelRegression, rule: str | None, given: Floats) -> Choice:
    if rule is None:
        return Choice(given, 1.0)
    options, table = smoother.options, smoother.table
    if rule != "aic":
        table = grouped_table(table, smoother.sample, options["folds"])
    return choose(smoother.model(given), table, rule, given, options["search_rows"])
