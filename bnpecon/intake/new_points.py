"""Points at which a user asks about a fit."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bnpecon.core.arrays import Bools, Points
from bnpecon.core.errors import InputError, suggest
from bnpecon.intake.columns import categories, evaluate, numbers
from bnpecon.intake.frame import Frame
from bnpecon.intake.sample import Sample
from bnpecon.intake.variable import Variable


def as_frame(at: Any, variables: Sequence[Variable]) -> pd.DataFrame:
    """A table of any library, or what ``pd.DataFrame`` takes; bare values serve one variable."""
    if hasattr(at, "columns") and not isinstance(at, pd.DataFrame):
        table = Frame(at, "at")
        return pd.DataFrame({name: table[name] for name in table.names})
    if np.isscalar(at) or (isinstance(at, Mapping) and all(map(np.isscalar, at.values()))):
        at = [at]
    try:
        frame = pd.DataFrame(at)
    except (ValueError, TypeError) as error:
        raise InputError(f"at must be a data frame or a dict of equal columns: {error}") from error
    if list(frame.columns) == [0] and len(variables) == 1:
        return frame.set_axis([variables[0].name], axis=1)
    return frame


def is_given(sample: Sample, variable: Variable, frame: pd.DataFrame) -> bool:
    """Whether the frame has the variable, or the columns that it is computed from."""
    columns = sample.formula.expressions[variable.name].columns
    return variable.name in frame or all(name in frame for name in columns)


def read_points(
    sample: Sample, frame: pd.DataFrame, variables: Sequence[Variable]
) -> tuple[Points, Bools]:
    """The variables' values in the frame's complete rows, and which rows those are."""
    table, complete, points = Frame(frame, "at"), np.ones(len(frame), bool), {}
    for variable in variables:
        name = variable.name
        column = table[name] if name in frame else evaluate(sample.formula.expressions[name], table)
        complete &= column.notna().to_numpy()
        points[name] = (
            _numbers(column, name) if variable.is_continuous else _codes(column, variable)
        )
        if variable.is_continuous:
            complete &= ~np.isnan(points[name])
    return {name: values[complete] for name, values in points.items()}, complete


def _numbers(column: pd.Series, name: str) -> NDArray[Any]:
    values = numbers(column, name)
    if np.isinf(values).any():
        raise InputError(f"{name!r} is infinite or undefined at some points of at. Drop those.")
    return values


def _codes(column: pd.Series, variable: Variable) -> NDArray[Any]:
    known = {level: code for code, level in enumerate(variable.levels)}
    found = categories(column, variable.name, variable.kind)
    for level in (found.levels[code] for code in np.unique(found.values) if code >= 0):
        if level not in known:
            raise InputError(
                f"The fit has not seen the category {level!r} of {variable.name!r}. "
                + suggest(level, variable.levels)
            )
    return np.array([known.get(level, -1) for level in found.levels] + [-1])[found.values]


def labelled(sample: Sample, points: Points) -> pd.DataFrame:
    """Points as the user would write them."""
    columns = {name: sample.variables[name].labels(values) for name, values in points.items()}
    return pd.DataFrame(columns).infer_objects()
