"""A fit at new points: `predict` and `draws`."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bnpecon.analysis.evaluators import evaluator
from bnpecon.analysis.questions import Question, warn_of_points
from bnpecon.analysis.tables import beside, figures
from bnpecon.classical.smoother import Smoother
from bnpecon.core.arrays import Floats, Ints
from bnpecon.core.cells import Cells
from bnpecon.core.errors import check_memory
from bnpecon.core.progress import progress
from bnpecon.core.query import Query
from bnpecon.intake import Evaluator
from bnpecon.intake.storage import point_coordinates
from bnpecon.results import Result

_NODES = 4000


def predict(
    fit: Result,
    at: Any = None,
    *,
    derivative: str | None = None,
    term: str | None = None,
    band: str | None = "pointwise",
    ci_prob: float = 0.95,
) -> pd.DataFrame:
    """The density of a density fit, or the mean of a regression, with intervals.

    Parameters
    ----------
    fit
        A result of any model or estimator.
    at
        A data frame, or what ``pd.DataFrame`` takes. ``None`` is a grid over the data.
    derivative
        A continuous variable: give the slope in it.
    term
        One additive component or varying coefficient.
    band
        ``"pointwise"``, or ``"simultaneous"`` for a band that holds at all points at once.
        ``None`` leaves all but ``estimate`` NaN, which for many points is much faster.
    ci_prob
        The probability of the intervals. Bayesian ones are equal-tailed. Classical ones are
        corrected for bias, so they need not be centred on the estimate.

    Returns
    -------
    pandas.DataFrame
        The columns of ``at``, then ``estimate``, ``se``, ``lower`` and ``upper``.

    Examples
    --------
    >>> import bnpecon as bnp
    >>> men = bnp.datasets.cps().query("education == 16 and gender == 'male'")
    >>> fit = bnp.classical.kernel_regression("log_wage ~ age", men)
    >>> bnp.predict(fit, {"age": [25, 40]})["estimate"].round(1).tolist()
    [2.7, 3.2]
    """
    fitted = evaluator(fit)
    question = Question.of(fitted, at, derivative, term)
    if band == "simultaneous":
        question.check_joint("A simultaneous band")
    values, caveats = answer(fitted, question.query, ci_prob, band)
    warn_of_points(fitted, question.query.points, values[:, 0], caveats)
    return beside(question.labels, question.by_row(values))


def answer(
    fitted: Evaluator, query: Query, ci_prob: float, band: str | None
) -> tuple[Floats, list[dict[str, int]]]:
    """The four columns at each point, in blocks where the band allows, and the caveats."""
    if band is None:
        values = np.full((len(query), 4), np.nan)
        values[:, 0], counts = fitted.estimate_with_caveats(query)
        return values, [counts]
    curves = _long_curves(fitted, query)
    asked = query.take(np.concatenate([nodes for _, nodes in curves])) if curves else query
    quantities = [fitted.quantity(asked)] if band == "simultaneous" else fitted.pointwise(asked)
    parts, caveats = [], []
    with progress("Predicting", len(asked)) as advance:
        for quantity in quantities:
            parts.append(figures(quantity, ci_prob, band))
            caveats.append(quantity.caveats)
            advance(len(parts[-1]))
    values = np.concatenate(parts)
    return (_interpolated(fitted, query, curves, values) if curves else values), caveats


def _long_curves(fitted: Evaluator, query: Query) -> list[tuple[slice, Ints]]:
    """Where very many sorted points lie along one variable: each curve, and enough of them."""
    *groups, along = query.points.values()
    continuous = [name for name in query.points if fitted.sample.variables[name].is_continuous]
    if len(query) < 5 * _NODES or continuous != [list(query.points)[-1]]:
        return []
    stops = np.cumsum(np.bincount(Cells.of(groups, len(query)).index))
    curves = []
    for start, stop in zip([0, *stops[:-1]], stops, strict=True):
        x = along[start:stop]
        by_rank = np.linspace(0, len(x) - 1, _NODES).astype(np.int64)
        by_value = np.searchsorted(x, np.linspace(x[0], x[-1], _NODES)[:-1])
        curves.append((slice(start, stop), start + np.union1d(by_rank, by_value)))
    return curves


def _interpolated(
    fitted: Evaluator, query: Query, curves: list[tuple[slice, Ints]], at_nodes: Floats
) -> Floats:
    """Fill in between the nodes. A classical estimate, which may jump, is worked out in full."""
    along, values, done = list(query.points.values())[-1], np.empty((len(query), 4)), 0
    for curve, nodes in curves:
        for column, known in enumerate(at_nodes[done : done + len(nodes)].T):
            values[curve, column] = np.interp(along[curve], along[nodes], known)
        done += len(nodes)
    if isinstance(fitted, Smoother):
        values[:, [0, 2, 3]] += (fitted.estimate(query) - values[:, 0])[:, None]
    return values


def draws(
    fit: Result, at: Any = None, *, derivative: str | None = None, term: str | None = None
) -> xr.DataArray:
    """Posterior draws, or bootstrap replicates, of the fitted function: (chain, draw, point).

    The arguments are those of `predict`. Draw number s is one function: two calls on one fit
    give its values at different points.
    """
    fitted = evaluator(fit)
    question = Question.of(fitted, at, derivative, term)
    query = question.query
    check_memory(fitted.draw_count * len(question.labels), "The draws", "Give fewer points in at.")
    parts, caveats = [], []
    for quantity in map(fitted.quantity, query.blocks(fitted.points_per_block)):
        parts.append(quantity.draws().T)
        caveats.append(quantity.caveats)
    values = np.concatenate(parts)
    warn_of_points(fitted, query.points, values[:, 0], caveats)
    coordinates = {key: fit["posterior"][key].to_numpy() for key in ("chain", "draw")}
    shape = [len(labels) for labels in coordinates.values()]
    if question.complete.all():
        points = {name: x[question.cells.index] for name, x in query.points.items()}
        coordinates |= point_coordinates(fitted.sample, points)
    name = "slope" if derivative else "density" if fitted.sample.is_density else "curve"
    by_draw = question.by_row(values).T.reshape(*shape, -1)
    return xr.DataArray(by_draw, coordinates, ("chain", "draw", "point"), name)
