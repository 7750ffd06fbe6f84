"""Where a curve or a density is highest."""

import numpy as np
import pandas as pd

from bnpecon.analysis.evaluators import evaluator
from bnpecon.analysis.questions import check_function
from bnpecon.analysis.tables import beside, figures
from bnpecon.core.errors import InputError, check_choice
from bnpecon.core.quantity import PosteriorQuantity
from bnpecon.core.query import Query
from bnpecon.intake import grids
from bnpecon.intake.new_points import labelled
from bnpecon.results import Result

_POINTS = 501


def peak(
    fit: Result, *, along: str | None = None, term: str | None = None, ci_prob: float = 0.95
) -> pd.DataFrame:
    """The value of a variable at which the fit is highest, such as the age of peak earnings.

    ``estimate`` is where the fitted curve peaks. ``se`` and the interval describe where its
    posterior draws, or its bias-corrected bootstrap replicates, do. A smooth categorical variable
    with at most six levels gives a row for each; other variables stay at their median or
    commonest level. ``along`` names the variable where several are continuous, and ``term`` picks
    one component.
    """
    fitted = evaluator(fit)
    check_function(fitted, None, term)
    sample, variables = fitted.sample, fitted.arguments(term)
    choices = {v.name: v for v in sample.smooth if v.is_continuous and v in variables}
    if along is None and len(choices) != 1:
        raise InputError(f"peak needs one continuous variable. Give along, one of {list(choices)}.")
    along = along or next(iter(choices))
    check_choice("along", along, choices)
    # The coarse axis holds the whole ages, at which a piecewise linear curve has its corners.
    axis = grids.axis(sample, choices[along])
    axis = np.union1d(axis, np.linspace(axis[0], axis[-1], _POINTS))
    group = grids.grouping(sample, choices[along], variables)
    levels = {group.name: grids.axis(sample, group)} if group else {}
    points = grids.crossed(sample, levels | {along: axis}, variables)
    quantity = fitted.quantity(Query(points, term=term))

    def highest(curves: np.ndarray) -> np.ndarray:
        by_group = curves.reshape(*curves.shape[:-1], -1, len(axis))
        return np.asarray(axis[np.nan_to_num(by_group, nan=-np.inf).argmax(axis=-1)])

    values = figures(PosteriorQuantity(highest(quantity.draws(corrected=True))), ci_prob)
    values[:, 0] = highest(quantity.estimate)
    labels = labelled(sample, levels).reindex(range(len(values)))
    return beside(labels.set_axis(pd.Index([along] * len(values), name="variable")), values)
