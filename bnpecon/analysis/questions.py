"""From a verb's arguments to a checked query, and the warnings that its answer deserves."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bnpecon.core.arrays import Bools, Floats, Points
from bnpecon.core.cells import Cells
from bnpecon.core.errors import InputError, PredictionWarning, check_choice, warn
from bnpecon.core.query import Query
from bnpecon.intake import Evaluator
from bnpecon.intake.new_points import as_frame, labelled, read_points

MOST_JOINT_POINTS = 5000


def check_function(fitted: Evaluator, derivative: str | None, term: str | None) -> None:
    """Refuse a term that the fit lacks, or a derivative that it cannot have."""
    if term is not None:
        check_choice("term", term, fitted.terms)
    if derivative is not None:
        variables = {variable.name: variable for variable in fitted.arguments(term)}
        check_choice("derivative", derivative, variables)
        if not variables[derivative].is_continuous:
            raise InputError(
                f"{derivative!r} is categorical, so it has no derivative. "
                "effects and difference give contrasts of categories."
            )


@dataclass(frozen=True, eq=False)
class Question:
    """The rows of ``at``, and the query about their distinct complete points."""

    labels: pd.DataFrame
    query: Query
    complete: Bools
    cells: Cells

    @classmethod
    def of(cls, fitted: Evaluator, at: Any, derivative: str | None, term: str | None) -> "Question":
        check_function(fitted, derivative, term)
        # Categories first, so that the points of each curve follow one another.
        variables = sorted(fitted.arguments(term), key=lambda variable: variable.is_continuous)
        if at is None:
            points = fitted.grid(term)
            labels = labelled(fitted.sample, points)
            complete = np.ones(len(labels), bool)
        else:
            labels = as_frame(at, variables)
            points, complete = read_points(fitted.sample, labels, variables)
        if not complete.any():
            raise InputError("at has no row without missing values. Give at least one point.")
        names = [variable.name for variable in variables]
        cells = Cells.of([points[name] for name in names])
        query = Query(dict(zip(names, cells.columns, strict=True)), derivative, term)
        return cls(labels, query, complete, cells)

    def by_row(self, values: Floats) -> Floats:
        """Answers by distinct point, as answers by row of ``at``; NaN for an incomplete row."""
        answers = np.full((len(self.complete), *values.shape[1:]), np.nan)
        answers[self.complete] = values[self.cells.index]
        return answers

    def check_joint(self, what: str) -> None:
        """Refuse too many points for an answer that treats them all at once."""
        if len(self.query) > MOST_JOINT_POINTS:
            raise InputError(
                f"{what} takes at most {MOST_JOINT_POINTS:,} distinct points, and at has "
                f"{len(self.query):,}. Use a coarser grid."
            )


def warn_of_points(
    fitted: Evaluator, points: Points, estimate: Floats, caveats: Iterable[dict[str, int]]
) -> None:
    """One warning for each way in which the data say little at some of the points."""
    counts: Counter[str] = Counter()
    for each in caveats:
        counts.update(each)
    counts["have no data near them, so their estimate is NaN"] = int(np.isnan(estimate).sum())
    if fitted.extrapolation:
        outside = np.zeros(len(next(iter(points.values()))), bool)
        for variable in fitted.sample.smooth:
            if variable.is_continuous and variable.name in points:
                values, (low, high) = points[variable.name], variable.limits
                outside |= (values < low) | (values > high)
        counts[f"lie outside the data, where the fit goes on {fitted.extrapolation}"] = (
            outside.sum()
        )
    for caveat, count in counts.items():
        if count:
            warn(f"{count:,} of the points {caveat}.", PredictionWarning)
