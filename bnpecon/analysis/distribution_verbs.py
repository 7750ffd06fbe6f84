"""Quantiles, the distribution function, inequality and the Lorenz curve of any density fit."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bnpecon.analysis.distributions import Distribution, distribution_of, within
from bnpecon.analysis.evaluators import evaluator
from bnpecon.analysis.incomes import Incomes
from bnpecon.analysis.tables import table
from bnpecon.core.arrays import Floats
from bnpecon.core.errors import DataWarning, InputError, check_positive, listed, warn
from bnpecon.core.quantity import Quantity
from bnpecon.intake import Evaluator
from bnpecon.intake.new_points import as_frame, read_points
from bnpecon.results import Result

Answer = tuple[pd.DataFrame, Quantity]
"""Labels, as an empty frame with an index and attributes, and the numbers."""

_AVERSIONS = (0.5, 1.0, 2.0)
_TOP_SHARES = (0.1, 0.05)
_RATIOS = ((90, 10), (90, 50), (50, 10))
_POVERTY = ("poverty_headcount", "poverty_gap", "poverty_severity")


def quantiles(
    fit: Result,
    probs: ArrayLike,
    *,
    given: Mapping[str, Any] | None = None,
    band: str = "pointwise",
    ci_prob: float = 0.95,
) -> pd.DataFrame:
    """The quantiles of a density fit's first continuous variable, a row for each of ``probs``.

    A kernel density or a histogram gives those of the weighted sample, with Woodruff's intervals.
    ``given`` picks a group of a kernel density with categories, such as ``{"gender": "female"}``.

    Examples
    --------
    >>> import bnpecon as bnp
    >>> fit = bnp.classical.kernel_density("earnings", bnp.datasets.cps())
    >>> bnp.quantiles(fit, [0.1, 0.5, 0.9])["estimate"].round(1).tolist()
    [7.7, 16.2, 32.7]
    """
    return table(*ask_quantiles(within(evaluator(fit), given), probs), ci_prob, band)


def cdf(
    fit: Result,
    at: Any,
    *,
    given: Mapping[str, Any] | None = None,
    band: str = "pointwise",
    ci_prob: float = 0.95,
) -> pd.DataFrame:
    """The share at or below each value in ``at``, which is a list or a frame as for `predict`.

    A kernel density or a histogram gives that of the weighted sample, with Wilson's intervals.
    ``given`` is as in `quantiles`.

    Examples
    --------
    >>> import bnpecon as bnp
    >>> fit = bnp.classical.histogram("y", {"y": [1, 2, 2, 5]})
    >>> bnp.cdf(fit, [2, 4.5, 5])["estimate"].tolist()
    [0.75, 0.75, 1.0]
    """
    return table(*ask_cdf(within(evaluator(fit), given), at), ci_prob, band)


def inequality(
    fit: Result,
    *,
    scale: str,
    poverty_line: float | str | None = None,
    aversion: ArrayLike = _AVERSIONS,
    top_shares: ArrayLike = _TOP_SHARES,
    given: Mapping[str, Any] | None = None,
    band: str = "pointwise",
    ci_prob: float = 0.95,
) -> pd.DataFrame:
    """Measures of inequality and poverty, a row for each.

    The rows are ``gini``, ``theil``, ``mean_log_deviation``, ``atkinson_0.5`` and so on,
    ``p90/p10``, ``p90/p50``, ``p50/p10``, ``top_10_share`` and so on, and with a line
    ``poverty_headcount``, ``poverty_gap`` and ``poverty_severity``. ``attrs["support"]`` of the
    table is the interval on which they were computed.

    Parameters
    ----------
    fit
        A density of incomes or of their logarithms.
    scale
        ``"level"`` or ``"log"``: what the variable is. The measures are always those of levels.
    poverty_line
        An income in levels, whatever the scale; or a share of the median, such as ``"60%"``.
    aversion
        The parameters of the Atkinson indices.
    top_shares
        The richest parts of the population whose share of income is wanted.
    given, band, ci_prob
        As in `quantiles`.

    Examples
    --------
    >>> import bnpecon as bnp
    >>> fit = bnp.classical.kernel_density("log_wage", bnp.datasets.cps())
    >>> bnp.inequality(fit, scale="log").loc["gini"].round(3).tolist()
    [0.295, 0.001, 0.294, 0.297]
    """
    fitted = within(evaluator(fit), given)
    return table(*ask_inequality(fitted, scale, poverty_line, aversion, top_shares), ci_prob, band)


def lorenz(
    fit: Result,
    *,
    scale: str,
    shares: ArrayLike | None = None,
    given: Mapping[str, Any] | None = None,
    band: str = "pointwise",
    ci_prob: float = 0.95,
) -> pd.DataFrame:
    """The part of all income that the poorest have, for each of ``shares`` of the population.

    The shares are 0, 0.05, ..., 1 by default. The other options are as in `inequality`.

    Examples
    --------
    >>> import bnpecon as bnp
    >>> fit = bnp.classical.histogram("y", {"y": [1, 2, 2, 5]})
    >>> bnp.lorenz(fit, scale="level", shares=[0.25, 0.75])["estimate"].round(2).tolist()
    [0.1, 0.5]
    """
    return table(*ask_lorenz(within(evaluator(fit), given), scale, shares), ci_prob, band)


def ask_quantiles(fitted: Evaluator, probs: ArrayLike) -> Answer:
    """The labels and numbers of `quantiles`."""
    distribution, shares = distribution_of(fitted, "quantiles"), _shares("probs", probs)
    unseen = shares > 1 - distribution.table.distribution.unseen + 1e-12
    labels = _labels(distribution, pd.Index(shares, name="prob"), shares[unseen].tolist())
    return labels, distribution.quantiles(shares)


def ask_cdf(fitted: Evaluator, at: Any) -> Answer:
    """The labels and numbers of `cdf`."""
    distribution = distribution_of(fitted, "cdf")
    variable = distribution.variable
    frame = as_frame(at, [variable])
    if others := [v.name for v in fitted.sample.smooth if v is not variable and v.name in frame]:
        raise InputError(
            f"cdf is that of {variable.name!r} alone. Drop {others[0]!r} from at, or use given."
        )
    points, complete = read_points(fitted.sample, frame, [variable])
    if not len(complete) or not complete.all():
        raise InputError("at is empty or has missing values. Give one number for each point.")
    values = points[variable.name]
    unseen = values[values >= distribution.unseen_from].tolist()
    return _labels(distribution, pd.Index(values, name=variable.name), unseen), distribution.cdf(
        values
    )


def ask_inequality(
    fitted: Evaluator,
    scale: str,
    poverty_line: float | str | None = None,
    aversion: ArrayLike = _AVERSIONS,
    top_shares: ArrayLike = _TOP_SHARES,
) -> Answer:
    """The labels and numbers of `inequality`."""
    distribution = distribution_of(fitted, "inequality")
    incomes, seen = Incomes(distribution, scale), 1 - distribution.table.distribution.unseen
    measures = {"gini": incomes.gini(), "theil": incomes.theil()}
    measures["mean_log_deviation"] = incomes.mean_log_deviation()
    for each in np.ravel(aversion).tolist():
        measures[f"atkinson_{check_positive('aversion', each):g}"] = incomes.atkinson(each)
    ranks = {}
    for upper, lower in _RATIOS:
        measures[f"p{upper}/p{lower}"] = incomes.percentile_ratio(upper / 100, lower / 100)
        ranks[f"p{upper}/p{lower}"] = upper / 100
    for each in _shares("top_shares", top_shares).tolist():
        measures[f"top_{100 * each:g}_share"] = incomes.top_share(each)
    if poverty_line is not None:
        amount, relative = _poverty_line(poverty_line, distribution, scale)
        measures |= zip(_POVERTY, incomes.poverty(amount, relative), strict=True)
        poor = float(np.median(measures[_POVERTY[0]].value))
        ranks |= dict.fromkeys(_POVERTY, max(poor, 0.5 * relative))
    if undefined := [name for name, each in measures.items() if np.isnan(each.value).all()]:
        warn(
            f"{distribution.variable.name!r} has values of zero or less, so these are NaN: "
            f"{', '.join(undefined)}. Use subset to keep the positive ones.",
            DataWarning,
        )
    unseen = [name for name in measures if ranks.get(name, 1) > seen]
    labels = _labels(distribution, pd.Index(list(measures), name="measure"), unseen)
    labels.attrs |= {"scale": scale, "support": distribution.support}
    return labels, distribution.quantify(list(measures.values()))


def ask_lorenz(fitted: Evaluator, scale: str, shares: ArrayLike | None = None) -> Answer:
    """The labels and numbers of `lorenz`."""
    distribution = distribution_of(fitted, "lorenz")
    incomes = Incomes(distribution, scale)
    points = np.arange(21) / 20 if shares is None else _shares("shares", shares, closed=True)
    unseen = ["the Lorenz curve"] if distribution.table.distribution.unseen else []
    labels = _labels(distribution, pd.Index(points, name="share"), unseen)
    labels.attrs |= {"scale": scale, "support": distribution.support}
    return labels, distribution.quantify([incomes.lorenz(share) for share in points.tolist()])


def _shares(option: str, values: ArrayLike, closed: bool = False) -> Floats:
    shares = np.ravel(values)
    if len(shares) and shares.dtype.kind in "iuf":
        inside = (shares >= 0) & (shares <= 1) if closed else (shares > 0) & (shares < 1)
        if inside.all():
            return shares.astype(np.float64)
    raise InputError(
        f"{option} must be numbers between 0 and 1, such as [0.1, 0.5], not {values!r}."
    )


def _poverty_line(line: float | str, distribution: Distribution, scale: str) -> tuple[float, bool]:
    """The amount, and whether it is a share of the median."""
    if isinstance(line, str):
        match = re.fullmatch(r"(\d+\.?\d*) ?%( of( the)? median)?", line.strip())
        if match is None:
            raise InputError(
                f"poverty_line must be an income or a share of the median ('60%'), not {line!r}."
            )
        return check_positive("poverty_line", float(match[1])) / 100, True
    amount, least = check_positive("poverty_line", line), distribution.variable.limits[0]
    if (math.log(amount) if scale == "log" else amount) <= least:
        warn(
            f"No income is below poverty_line={amount:g}. A number is an income in levels, even "
            "with scale='log'; a share of the median is written like '60%'.",
            DataWarning,
        )
    return amount, False


def _labels(distribution: Distribution, index: pd.Index, unseen: Sequence[Any]) -> pd.DataFrame:
    """The frame of labels, with a warning if some of the rows depend on a top-coded tail."""
    if unseen:
        names = listed([f"{each:g}" if isinstance(each, float) else each for each in unseen], 12)
        warn(
            f"These depend on the tail above the top code {distribution.unseen_from:.6g}, which "
            f"holds {distribution.table.distribution.unseen:.2%} of the weight unseen: {names}. "
            + distribution.unseen_tail,
            DataWarning,
        )
    labels = pd.DataFrame(index=index)
    labels.attrs = {"variable": distribution.variable.name, "depends_on_top_code": list(unseen)}
    return labels
