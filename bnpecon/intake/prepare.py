"""The one way in: a formula, a table and the survey options give a `Sample`."""

import numbers as number_types
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from bnpecon.core.arrays import Bools, Floats
from bnpecon.core.errors import DataWarning, InputError, warn
from bnpecon.intake import lazy
from bnpecon.intake import survey as options
from bnpecon.intake.columns import numbers, read_variable
from bnpecon.intake.formula import Formula, read_formula
from bnpecon.intake.frame import Frame
from bnpecon.intake.sample import Sample
from bnpecon.intake.variable import Variable

_LARGEST = 1e100


def prepare(formula: str, data: Any, *, family: str, **survey: Unpack[options.Survey]) -> Sample:
    """Check the input of a fit, and drop the rows that it cannot use.

    ``family`` says what the formula looks like: ``"density"`` (no outcome), ``"regression"``
    (no ``|``), ``"semiparametric"`` (with one) or ``"any regression"``.
    """
    parsed = read_formula(formula, family)
    given: dict[str, Any] = {name: value for name, value in survey.items() if value is not None}
    options.check_options(given, is_density=parsed.outcome is None)
    if (table := lazy.as_lazy(data)) is None:
        sample = _read_rows(parsed, Frame(data), given, None)
    else:
        columns, frame, tally = lazy.collapse(parsed, table, given)
        sample = _read_rows(columns, frame, given, tally)
        sample = replace(sample, formula=parsed, row_labels=None, is_collapsed=True)
    for variable in sample.variables.values():
        _check_values(variable)
    if sample.dropped:
        counts = ", ".join(f"{count:,} in {name!r}" for name, count in sample.dropped.items())
        warn(f"Rows with missing values were dropped: {counts}.", DataWarning)
    variables = {name: v.without_unused_levels() for name, v in sample.variables.items()}
    return replace(sample, variables=variables, survey=_recorded(given))


def _read_rows(
    formula: Formula, frame: Frame, survey: dict[str, Any], tally: options.Tally | None
) -> Sample:
    rows = len(frame) if tally is None else tally.count.sum()
    variables = {
        name: read_variable(expression, frame, name == formula.outcome, rows)
        for name, expression in formula.expressions.items()
    }
    kept = options.read_subset(frame, survey["subset"]) if "subset" in survey else None
    weights = None if tally is None else tally.weight
    if weights is None and "weights" in survey:
        weights = options.read_weights(frame, survey, kept)
    if weights is not None:
        kept = _both(kept, weights > 0)
    counts = weights if survey.get("weight_type") == "frequency" else None
    counts = counts if tally is None else tally.count
    missing = {name: _missing(variable) for name, variable in variables.items()}
    chosen, dropped = kept, {}
    for name, absent in missing.items():
        if absent is not None and (lost := _both(chosen, absent)).any():
            count = lost.sum() if counts is None else counts[lost].sum()
            kept, dropped[name] = _both(kept, ~absent), round(float(count))
    if len(frame) == 0 or (kept is not None and not kept.any()):
        cause = f", since {' or '.join(map(repr, dropped))} is missing in all" if dropped else ""
        raise InputError(f"There are no rows to fit{cause}. Check the data and any subset.")
    if kept is not None and kept.all():
        kept = None
    censored, labels = None, frame.row_labels()
    if "top_code" in survey:
        first = variables[formula.smooth[0]]
        limits = _limits(frame, survey["top_code"], formula, first)
        censored = first.values >= limits
        variables[first.name] = Variable(first.name, first.kind, np.fmin(first.values, limits))
    if kept is not None:
        variables = {name: variable.take(kept) for name, variable in variables.items()}
        censored = None if censored is None else censored[kept]
        labels = np.flatnonzero(kept) if labels is None else labels[kept]
    design = options.read_design(frame, survey, weights, kept, tally)
    return Sample(formula, variables, design, censored, labels, dropped)


def _both(first: Bools | None, second: Bools) -> Bools:
    return second if first is None else first & second


def _missing(variable: Variable) -> Bools | None:
    if not variable.is_continuous:
        return variable.values < 0
    return np.isnan(variable.values) if np.isnan(variable.limits[0]) else None


def _limits(frame: Frame, top_code: Any, formula: Formula, variable: Variable) -> Floats:
    """Each row's top code; a missing one means none."""
    if len(formula.smooth) > 1 or not variable.is_continuous:
        raise InputError("top_code needs a density of one continuous variable.")
    if isinstance(top_code, str):
        limits = numbers(frame[top_code], top_code)
    elif isinstance(top_code, number_types.Real) and np.isfinite(float(top_code)):
        limits = np.full(len(frame), float(top_code))
    else:
        raise InputError(f"top_code must be a number or the name of a column, not {top_code!r}.")
    # A value stored in single precision, or the log of one, may fall just short of its limit.
    spread = np.nanmax(variable.values) - np.nanmin(variable.values)
    allowance = np.minimum(2e-7 * np.abs(limits), 1e-6 * spread)
    return np.where(variable.values >= limits - allowance, np.fmin(limits, variable.values), limits)


def _check_values(variable: Variable) -> None:
    name, (low, high) = variable.name, variable.limits
    if np.isinf([low, high]).any():
        raise InputError(
            f"{name!r} is infinite or undefined in {np.isinf(variable.values).sum():,} rows, as "
            "the log of a zero wage would be. Leave them out with subset, or recode them."
        )
    if max(-low, high) > _LARGEST:
        raise InputError(f"{name!r} has values beyond {_LARGEST:.0e}. Recode or rescale them.")
    if low == high:
        value = low if variable.is_continuous else variable.levels[int(low)]
        raise InputError(
            f"{name!r} is constant: it is {value!r} in every row in use. "
            "Drop it from the formula, or use more rows."
        )


def _recorded(survey: dict[str, Any]) -> dict[str, Any]:
    """The options in a form that JSON can hold."""

    def plain(option: str, value: Any) -> Any:
        if isinstance(value, str):
            return value
        return "a mask" if option == "subset" else np.asarray(value).tolist()

    return {option: plain(option, value) for option, value in survey.items()}
