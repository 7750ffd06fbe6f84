"""From a column as the user has it to numbers or categories."""

import re
from typing import Any

import numpy as np
import pandas as pd

from bnpecon.core.arrays import Floats
from bnpecon.core.errors import InputError
from bnpecon.core.threads import parallel_map
from bnpecon.intake.expression import Expression
from bnpecon.intake.frame import Frame
from bnpecon.intake.variable import Level, Variable

_NUMBERS = {"integer", "floating", "mixed-integer-float", "decimal", "empty"}
_TIMES = {"datetime64", "datetime", "date", "timedelta64", "timedelta", "time", "period"}
_NUMBER_AS_TEXT = re.compile(r"\s*[-+]?[$€£]?\s*[.,]?\d[\d.,' ]*([eE][-+]?\d+)?\s*[%€]?\s*")
_BLOCK = 2**17


def _content(column: pd.Series | pd.Index) -> str:
    """What pandas takes the values for: "floating", "string", "boolean" and so on."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return _content(column.dtype.categories)
    if column.dtype.kind in "iuf":
        return "floating"
    if isinstance(column.dtype, pd.ArrowDtype):
        column = column.astype(object)
    return str(pd.api.types.infer_dtype(column, skipna=True))


def numbers(column: pd.Series, name: str) -> Floats:
    """The column as float64, with NaN where it is missing. It may share the user's memory."""
    content = _content(column)
    if content in _TIMES:
        raise InputError(f"{name!r} holds dates or times. Convert it to a number, such as years.")
    if content not in _NUMBERS and content != "boolean":
        values = column.dropna().astype(object)
        texts = values[[isinstance(value, str) for value in values]]
        odd = texts[pd.to_numeric(texts, errors="coerce").isna()]
        example = next((part.iloc[0] for part in (odd, texts, values) if len(part)), None)
        raise InputError(
            f"{name!r} must hold numbers, but has values such as {example!r}. Convert it with "
            f"pd.to_numeric, or write an indicator such as I({name} == {example!r})."
        )
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return column.to_numpy(np.float64)
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object)
    return column.to_numpy(np.float64, na_value=np.nan)


def _own_copy(values: Floats) -> tuple[Floats, tuple[float, float]]:
    """A copy, so that later edits of the frame cannot reach a fit, and its limits (NaN if any
    value is missing). Each block is scanned while it is in the cache."""
    copy = np.empty(len(values))

    def scan(start: int) -> tuple[float, float]:
        limits = []
        for first in range(start, min(start + 8 * _BLOCK, len(copy)), _BLOCK):
            block = copy[first : first + _BLOCK]
            block[:] = values[first : first + _BLOCK]
            limits += [block.min(), block.max()]
        return np.min(limits), np.max(limits)

    limits = np.array(parallel_map(scan, range(0, len(copy), 8 * _BLOCK)) or [(np.nan, np.nan)])
    return copy, (float(limits.min()), float(limits.max()))


def plain_level(level: Any) -> Level:
    """A level that JSON can hold. Whole numbers are ints, however they were stored."""
    if isinstance(level, bool | np.bool_):
        return bool(level)
    if pd.api.types.is_number(level) and not isinstance(level, complex):
        return int(level) if float(level).is_integer() else float(level)
    return str(level)


def categories(column: pd.Series, name: str, kind: str) -> Variable:
    """The column as codes, with -1 where it is missing."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes, found = column.array.codes, column.dtype.categories  # type: ignore[attr-defined]
    else:
        try:
            codes, found = pd.factorize(column, sort=True)
        except TypeError as error:
            raise InputError(f"{name!r} holds neither numbers nor labels: {error}") from error
    return Variable(name, kind, codes.astype(np.int64), tuple(map(plain_level, found)))


def evaluate(expression: Expression, frame: Frame) -> pd.Series:
    """The expression's values in a frame."""
    if expression.is_column:
        return frame[expression.name]

    def matches(name: str, text: str) -> Floats:
        column = frame[name].astype(object)
        return np.where(column.isna(), np.nan, column.astype(str) == text)

    values = expression.evaluate(lambda name: numbers(frame[name], name), matches)
    # Where no column is missing, NaN comes from arithmetic, such as the log of a negative wage.
    if (undefined := np.isnan(values)).any():
        for name in expression.columns:
            undefined &= frame[name].notna().to_numpy()
        values = np.where(undefined, np.inf, values)
    return pd.Series(values, copy=False)


def read_variable(expression: Expression, frame: Frame, numeric: bool, rows: float) -> Variable:
    """A variable of the kind that the formula or the dtype says, with missing values still in."""
    column, name = evaluate(expression, frame), expression.name
    if isinstance(column.dtype, pd.ArrowDtype) and "dictionary" in str(column.dtype):
        column = pd.Series(column.array.__arrow_array__().to_pandas())  # type: ignore[attr-defined]
    content, declared = _content(column), expression.declared
    labelled = isinstance(column.dtype, pd.CategoricalDtype)
    if numeric and declared:
        raise InputError(f"The outcome {name!r} must be a number, so it cannot be categorical.")
    if numeric or not (declared or labelled or content not in _NUMBERS | _TIMES):
        values, limits = _own_copy(numbers(column, name))
        return Variable(name, "continuous", values, known_limits=limits)
    if declared == "ordered" and not labelled and content not in _NUMBERS | {"boolean"}:
        raise InputError(
            f"{name!r} is text, so its order is unknown. "
            "Make it a pd.Categorical with its categories in order."
        )
    kind = declared or ("ordered" if labelled and column.cat.ordered else "unordered")
    variable = categories(column, name, kind)
    if not (declared or labelled):
        _check_text(variable, rows)
    return variable


def _check_text(variable: Variable, rows: float) -> None:
    """Refuse text that is more likely numbers or identifiers than categories."""
    name, levels = variable.name, variable.levels
    remedy = f"Convert it with pd.to_numeric, or write C({name}) if these are categories."
    numeric = [
        level
        for level in levels
        if not isinstance(level, bool) and _NUMBER_AS_TEXT.fullmatch(str(level))
    ]
    if 2 * len(numeric) > len(levels):
        texts = (level for level in reversed(levels) if isinstance(level, str))
        example = next(texts, numeric[0])
        raise InputError(f"{name!r} is text that looks numeric, such as {example!r}. {remedy}")
    if len(levels) > max(rows / 2, 10):
        raise InputError(
            f"{name!r} is text with {len(levels):,} different values in {rows:,.0f} rows, "
            f"such as {levels[0]!r}. {remedy}"
        )
