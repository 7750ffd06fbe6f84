"""The gap between two fits, or between two groups of one."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bnpecon.analysis.dependence import Overlap
from bnpecon.analysis.distribution_verbs import ask_cdf, ask_inequality, ask_lorenz, ask_quantiles
from bnpecon.analysis.distributions import within
from bnpecon.analysis.evaluators import evaluator
from bnpecon.analysis.questions import Question, check_function, warn_of_points
from bnpecon.analysis.tables import table
from bnpecon.core.errors import InputError, check_choice
from bnpecon.core.quantity import Quantity
from bnpecon.intake import Evaluator, grids
from bnpecon.intake.new_points import as_frame, labelled
from bnpecon.results import Result

MEASURES: dict[str, Callable[..., tuple[pd.DataFrame, Quantity]]] = {
    "quantiles": ask_quantiles,
    "cdf": ask_cdf,
    "inequality": ask_inequality,
    "lorenz": ask_lorenz,
}


def difference(
    a: Result,
    b: Result | None = None,
    at: Any = None,
    *,
    between: Mapping[str, Sequence[Any]] | None = None,
    derivative: str | None = None,
    term: str | None = None,
    of: Callable[..., pd.DataFrame] | str | None = None,
    band: str = "pointwise",
    ci_prob: float = 0.95,
    **options: Any,
) -> pd.DataFrame:
    """The first fit less the second, in the columns of `predict`.

    Fits of separate rows are independent, whatever their seeds. Fits that share rows, clusters or
    replicate weights get the covariance that this brings.

    Parameters
    ----------
    a, b
        Two classical fits or two Bayesian ones; or one fit, with ``between``.
    at, derivative, term, band, ci_prob
        As in `predict`. By default the points are those where both fits have data.
    between
        Two values of one variable of a single fit, such as ``{"gender": ["male", "female"]}``.
    of
        `quantiles`, `cdf`, `inequality` or `lorenz`: take the gap in that. Its own arguments
        follow by name, such as ``probs`` or ``scale``.

    Examples
    --------
    >>> import bnpecon as bnp
    >>> graduates = bnp.datasets.cps().query("education == 16")
    >>> fit = bnp.classical.kernel_regression("log_wage ~ age + gender", graduates)
    >>> gap = bnp.difference(fit, at={"age": [25, 40]}, between={"gender": ["male", "female"]})
    >>> gap["estimate"].round(2).tolist()
    [0.06, 0.19]
    """
    if (b is None) == (between is None):
        raise InputError("difference needs two fits, or one fit and between={variable: [x, y]}.")
    if of is None and options:
        raise InputError(
            f"Unknown option {next(iter(options))!r}. It needs of=, a verb that takes it."
        )
    if of is not None and (derivative or term):
        raise InputError("With of=, difference takes no derivative or term.")
    first = evaluator(a)
    if between is None:
        second = evaluator(b)
    elif not isinstance(between, Mapping) or [np.size(x) for x in between.values()] != [2]:
        raise InputError("between names a variable and two values: {'gender': ['male', 'female']}.")
    elif of is None:
        return _between_groups(first, between, at, derivative, term, band, ci_prob)
    else:
        first, second = [within(first, {name: x}) for name in between for x in between[name]]
    if first.sample.is_density != second.sample.is_density:
        raise InputError("difference needs two densities or two regressions.")
    overlap = Overlap(first.sample, second.sample)
    if of is not None:
        name = str(getattr(of, "__name__", of))
        check_choice("of", name, MEASURES)
        options |= {} if at is None else {"at": at}
        try:
            inspect.signature(MEASURES[name]).bind(first, **options)
        except TypeError as error:
            raise InputError(f"The options do not suit of={name}: {error}.") from error
        (labels, one), (_, other) = (MEASURES[name](each, **options) for each in (first, second))
        return table(labels, overlap.gap(one, other), ci_prob, band)
    at = _common_grid(first, second, term) if at is None else at
    quantities = []
    for fitted in (first, second):
        question = _joint_question(fitted, at, derivative, term)
        quantities.append(fitted.quantity(question.query.take(question.cells.index)))
        estimate, caveats = quantities[-1].estimate, quantities[-1].caveats
        warn_of_points(fitted, question.query.points, estimate, [caveats])
    return table(question.labels, overlap.gap(*quantities), ci_prob, band)


def _joint_question(
    fitted: Evaluator, at: Any, derivative: str | None, term: str | None
) -> Question:
    """A question whose points are complete, and few enough to be treated all at once."""
    question = Question.of(fitted, at, derivative, term)
    question.check_joint("difference")
    if not question.complete.all():
        raise InputError("at has missing values. Drop those rows.")
    return question


def _common_grid(first: Evaluator, second: Evaluator, term: str | None) -> pd.DataFrame:
    """The grid of the fit with more variables, cut to where the other has data."""
    for fitted in (first, second):
        check_function(fitted, None, term)
    wider, other = sorted((first, second), key=lambda fitted: -len(fitted.arguments(term)))
    grid = labelled(wider.sample, wider.grid(term))
    for variable in other.arguments(term):
        if variable.name not in grid:
            raise InputError(
                f"Only one of the fits has {variable.name!r}. Give at, with all columns."
            )
        if not variable.is_continuous:
            grid = grid[grid[variable.name].isin(variable.levels)]
        elif not other.sample.is_density:
            grid = grid[grid[variable.name].between(*variable.limits)]
    if grid.empty:
        raise InputError("The data of the two fits do not overlap. Give the points in at.")
    return grid.reset_index(drop=True)


def _between_groups(
    fitted: Evaluator,
    between: Mapping[str, Sequence[Any]],
    at: Any,
    derivative: str | None,
    term: str | None,
    band: str,
    ci_prob: float,
) -> pd.DataFrame:
    check_function(fitted, derivative, term)
    ((name, values),) = between.items()
    check_choice("variable in between", name, [v.name for v in fitted.arguments(term)])
    others = [variable for variable in fitted.arguments(term) if variable.name != name]
    if at is not None:
        labels = as_frame(at, others)
    elif others:
        labels = labelled(fitted.sample, grids.default_grid(fitted.sample, others))
    else:
        labels = pd.DataFrame(index=[0])
    if name in labels:
        raise InputError(f"{name!r} is in both at and between. Drop it from at.")
    both = pd.concat([labels.assign(**{name: value}) for value in values])
    question = _joint_question(fitted, both, derivative, term)
    chosen = question.cells.indicator()
    combine = sparse.csr_array(chosen[: len(labels)] - chosen[len(labels) :])
    quantity = fitted.quantity(replace(question.query, combine=combine))
    warn_of_points(fitted, question.query.points, quantity.estimate, [quantity.caveats])
    return table(labels, quantity, ci_prob, band)
