"""Average slopes and contrasts, as Stata's ``margins, dydx(*)`` gives them."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bnpecon.analysis.evaluators import evaluator
from bnpecon.analysis.questions import warn_of_points
from bnpecon.analysis.tables import beside, figures
from bnpecon.core.cells import Cells
from bnpecon.core.errors import InputError, check_choice, check_memory, suggest
from bnpecon.core.query import Query
from bnpecon.intake import Evaluator, Variable
from bnpecon.intake.new_points import as_frame, is_given, labelled, read_points
from bnpecon.results import Result

_MOST_GROUPS = 200


def effects(
    fit: Result, *, at: Any = None, by: str | list[str] | None = None, ci_prob: float = 0.95
) -> pd.DataFrame:
    """Average marginal effects of a regression, with standard errors and intervals.

    A continuous variable gets its slope, and each category its contrast with the first, averaged
    over the rows with their weights. For a linear term that is its coefficient. Standard errors
    take the regressors as given.

    Parameters
    ----------
    fit
        A result of any regression.
    at
        Values for some of the variables, one set in each row; the others stay as observed.
    by
        Variables of the formula: average within each of their groups.
    ci_prob
        The probability of the intervals.

    Returns
    -------
    pandas.DataFrame
        Indexed by ``term``: any columns of ``at`` and ``by``, then ``estimate``, ``se``,
        ``lower`` and ``upper``.

    Examples
    --------
    >>> import bnpecon as bnp
    >>> graduates = bnp.datasets.cps().query("education == 16")
    >>> fit = bnp.classical.kernel_regression("log_wage ~ age + gender", graduates)
    >>> bnp.effects(fit)["estimate"].round(2).to_dict()
    {'age': 0.01, 'gender[male]': 0.19}
    """
    fitted = evaluator(fit)
    sample = fitted.sample
    if sample.is_density:
        raise InputError("effects needs a regression. For a density's slope, use predict.")
    grouping = [by] if isinstance(by, str) else list(by or [])
    for name in grouping:
        check_choice("by", name, sample.points)
    groups = sample.cells([sample.variables[name] for name in grouping])
    if len(groups) > _MOST_GROUPS:
        raise InputError(
            f"by={by!r} makes {len(groups):,} groups; the limit is {_MOST_GROUPS}. "
            "Choose values with at instead."
        )
    settings, tables = _settings(fitted, at), []
    for variable in dict.fromkeys(sample.linear + sample.smooth):
        names = [f"{variable.name}[{level}]" for level in variable.levels[1:]] or [variable.name]
        for setting in settings:
            query = _average(fitted, variable, setting, grouping, groups)
            quantity = fitted.quantity(query)
            values = figures(quantity, ci_prob)
            warn_of_points(fitted, query.points, values[:, 0], [quantity.caveats])
            # Nothing is exactly zero with no error but the effect of a term that was dropped.
            if variable not in sample.smooth:
                values[(values[:, 0] == 0) & (values[:, 1] == 0)] = np.nan
            columns = {name: np.full(len(values), value) for name, value in setting.items()}
            columns |= {
                n: np.tile(x, len(names)) for n, x in zip(grouping, groups.columns, strict=True)
            }
            labels = labelled(sample, columns).reindex(range(len(values)))
            labels.index = pd.Index(np.repeat(names, len(groups)), name="term")
            tables.append(beside(labels, values))
    return pd.concat(tables)


def _settings(fitted: Evaluator, at: Any) -> list[dict[str, Any]]:
    """The values that each row of ``at`` fixes."""
    if at is None:
        return [{}]
    sample = fitted.sample
    frame = as_frame(at, sample.arguments)
    given = [variable for variable in sample.arguments if is_given(sample, variable, frame)]
    used = {c for v in given for c in (v.name, *sample.formula.expressions[v.name].columns)}
    for name in set(frame.columns) - used:
        raise InputError(
            f"at has {name!r}, which fixes no regressor. {suggest(name, sample.points)}"
        )
    points, complete = read_points(sample, frame, given)
    if not complete.all() or not complete.size:
        raise InputError("at needs at least one row, and no missing values.")
    return [{name: values[row] for name, values in points.items()} for row in range(len(frame))]


def _average(
    fitted: Evaluator, variable: Variable, setting: dict[str, Any], by: list[str], groups: Cells
) -> Query:
    """The query for a variable's average slope or contrasts, in each group."""
    sample = fitted.sample
    fixed = set(setting) | (set() if variable.is_continuous else {variable.name})
    varying = [name for name in fitted.effect_depends_on(variable.name) if name not in fixed]
    cells = sample.cells([sample.variables[name] for name in dict.fromkeys(by + varying)])
    mass, group = cells.total(sample.design.weight), groups.index[cells.example]
    shares = mass / np.bincount(group, mass)[group]
    average = sparse.csr_array((shares, (group, np.arange(len(cells)))))
    points = {name: values[cells.example] for name, values in sample.points.items()}
    points |= {name: np.full(len(cells), value) for name, value in setting.items()}
    if variable.is_continuous:
        return Query(points, derivative=variable.name, combine=average)
    levels = len(variable.levels)
    check_memory(
        levels * len(cells) * (len(points) + 4),
        f"The contrasts of {variable.name!r}",
        "Fix the other variables with at, or make it a linear term.",
    )
    points = {name: np.tile(values, levels) for name, values in points.items()}
    points[variable.name] = np.repeat(np.arange(levels), len(cells))
    contrasts = sparse.hstack([-np.ones((levels - 1, 1)), sparse.eye_array(levels - 1)])
    return Query(points, combine=sparse.csr_array(sparse.kron(contrasts, average, format="csr")))
