"""Lazy tables: Dask, Polars or DuckDB reduces the rows to cells, and only those come back."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from bnpecon.core.arrays import Floats
from bnpecon.core.errors import InputError
from bnpecon.intake.columns import numbers, read_variable
from bnpecon.intake.expression import FUNCTIONS, Expression
from bnpecon.intake.formula import Formula
from bnpecon.intake.frame import Frame, check_column
from bnpecon.intake.stand_ins import stand_ins
from bnpecon.intake.survey import Tally, check_weights

MOST_CELLS = 2**21
_PILOT_ROWS = 2**16
_MOST_EXACT_VALUES = 2**14
_BINS_PER_SPREAD = {1: 4096, 2: 128}
_COLUMN_OPTIONS = ("cluster", "strata", "subset", "top_code")


def _asinh(x: Any) -> Any:
    size = (x.abs() + (x * x + 1).sqrt()).log()
    return nw.when(x < 0).then(size * -1).otherwise(size)


_IN_ENGINE: dict[str, Callable[[Any], Any]] = {
    "I": lambda x: x.cast(nw.Float64),
    "abs": lambda x: x.abs(),
    "arcsinh": _asinh,
    "asinh": _asinh,
    "exp": lambda x: x.exp(),
    "floor": lambda x: x.floor(),
    "log": lambda x: x.log(),
    "log10": lambda x: x.log(10),
    "log1p": lambda x: (x + 1).log(),
    "log2": lambda x: x.log(2),
    "sqrt": lambda x: x.sqrt(),
}


def as_lazy(data: Any) -> nw.LazyFrame[Any] | None:
    """The table, if it is a lazy one."""
    table = nw.from_native(data, pass_through=True)
    return table if isinstance(table, nw.LazyFrame) else None


def collapse(
    formula: Formula, table: nw.LazyFrame[Any], survey: dict[str, Any]
) -> tuple[Formula, Frame, Tally]:
    """Weighted rows that stand in for the table's, and the formula by which to read them."""
    if "replicate_weights" in survey:
        raise InputError("replicate_weights need the rows, so collect a lazy table first.")
    if not isinstance(survey.get("subset", ""), str):
        raise InputError("With a lazy table, subset must be the name of a boolean column.")
    named = [survey[key] for key in _COLUMN_OPTIONS if isinstance(survey.get(key), str)]
    needed = [*formula.columns, *named, *([survey["weights"]] if "weights" in survey else [])]
    for name in needed:
        check_column(name, table.collect_schema().names(), "the data")
    table = table.select(*dict.fromkeys(needed))
    pilot = Frame(table.head(_PILOT_ROWS).collect())
    if "weights" in survey:
        numbers(pilot[survey["weights"]], survey["weights"])
    seen = {}
    for name, expression in formula.expressions.items():
        variable = read_variable(expression, pilot, name == formula.outcome, len(pilot))
        if variable.is_continuous:
            seen[name] = variable.values[np.isfinite(variable.values)]
    plan = _Plan(formula, survey, named, seen)
    cells = plan.cells(table)
    if len(cells) > MOST_CELLS:
        # The first rows were not typical, as in a sorted file; these cells are a better guide.
        plan = _Plan(formula, survey, named, seen | plan.locations(cells))
        cells = plan.cells(table)
    if len(cells) > MOST_CELLS:
        raise InputError(
            f"The variables and the design make more than {MOST_CELLS:,} cells, so a lazy table "
            "saves nothing. Round or drop a variable, or collect the table."
        )
    columns = {name: replace(each, is_column=True) for name, each in formula.expressions.items()}
    return replace(formula, expressions=columns), *plan.rows(cells)


def _number(name: str) -> Any:
    return nw.col(name).cast(nw.Float64)


def _absent(values: Any) -> Any:
    return values.is_null() | values.is_nan().fill_null(True)


def _in_engine(expression: Expression) -> Any:
    """The expression's numbers; as in memory, infinite where its arithmetic is undefined."""
    if expression.is_column:
        return _number(expression.name)
    complete: list[Any] = []

    def number(name: str) -> Any:
        complete.append(~_absent(_number(name)))
        return _number(name)

    def matches(name: str, text: str) -> Any:
        complete.append(~nw.col(name).is_null())
        return (nw.col(name).cast(nw.String) == text).cast(nw.Float64)

    functions = {
        name: lambda x, name=name: (_IN_ENGINE if isinstance(x, nw.Expr) else FUNCTIONS)[name](x)
        for name in FUNCTIONS
    }
    values = expression.evaluate(number, matches, functions)  # type: ignore[arg-type]
    defined = nw.when(_absent(values)).then(np.inf).otherwise(values)
    return nw.when(nw.all_horizontal(*complete, ignore_nulls=False)).then(defined)


class _Plan:
    """What the engine groups by and sums, given some values of each continuous variable."""

    def __init__(
        self, formula: Formula, survey: dict[str, Any], named: list[str], seen: dict[str, Floats]
    ) -> None:
        self.formula, self.survey, self.seen = formula, survey, seen
        self.centres = {name: float(np.median(x)) if len(x) else 0.0 for name, x in seen.items()}
        keyed = [name for name in formula.expressions if name != formula.outcome]
        self.binned = [n for n in keyed if len(np.unique(seen.get(n, []))) > _MOST_EXACT_VALUES]
        self.exact = [name for name in dict.fromkeys(keyed + named) if name not in self.binned]
        if len(self.binned) not in (0, *_BINS_PER_SPREAD):
            raise InputError(
                f"{', '.join(map(repr, self.binned))} have few ties, and cells can stand in for "
                "at most two such variables. Round the others, or collect the table."
            )

    def _values(self, name: str) -> Any:
        return _in_engine(self.formula.expressions[name])

    def _bin(self, name: str) -> Any:
        """Bins widen with the distance from the centre, so that outliers add few of them."""
        low, high = np.quantile(np.unique(self.seen[name]), [0.1, 0.9])
        distance = (nw.col(f"value {name}") - self.centres[name]) / float(high - low)
        rank = ((distance.abs() + 1).log() * _BINS_PER_SPREAD[len(self.binned)]).floor()
        return nw.when(distance < 0).then(rank * -1 - 1).otherwise(rank)

    def cells(self, table: nw.LazyFrame[Any]) -> Frame:
        survey, outcome = self.survey, self.formula.outcome
        summed = self.binned + ([outcome] if outcome else [])
        for name in summed:
            table = table.with_columns(self._values(name).alias(f"value {name}"))
        keys = {}
        for name in self.exact:
            expression = self.formula.expressions.get(name, Expression(name, True))
            keys[f"key {name}"] = nw.col(name) if expression.is_column else self._values(name)
        keys |= {f"bin {name}": self._bin(name) for name in self.binned}
        if "top_code" in survey and self.binned:
            limit = survey["top_code"]
            limit = _number(limit) if isinstance(limit, str) else float(limit)
            keys["censored"] = nw.col(f"value {self.binned[0]}") >= limit
        centred = {name: nw.col(f"value {name}") - self.centres[name] for name in summed}
        sums = {f"sum {name}": values for name, values in centred.items()}
        if outcome:
            keys["has outcome"] = ~_absent(nw.col(f"value {outcome}"))
            sums["squares"] = centred[outcome] * centred[outcome]
        if "weights" in survey:
            weight = _number(survey["weights"])
            sums = {name: weight * x for name, x in sums.items()} | {"weight": weight}
            keys["missing"] = _absent(weight) | (weight == np.inf).fill_null(True)
            keys["sign"] = (weight > 0).cast(nw.Float64) - (weight < 0).cast(nw.Float64)
            if survey.get("weight_type") == "frequency":
                keys["fractional"] = weight.floor() < weight
            else:
                sums |= {f"weighted {name}": weight * x for name, x in sums.items()}
        # Engines differ in the column names that they allow, so these go by number.
        names = {f"c{number}": name for number, name in enumerate([*keys, *sums, "count"])}
        codes = list(names)
        grouped = table.select(**dict(zip(codes, (keys | sums).values(), strict=False))).group_by(
            codes[: len(keys)]
        )
        totals = grouped.agg(
            *(nw.col(c).sum() for c in codes[len(keys) : -1]), **{codes[-1]: nw.len()}
        )
        return Frame(totals.head(MOST_CELLS + 1).collect().rename(names))

    def locations(self, cells: Frame) -> dict[str, Floats]:
        """The finite values of each continuous key in the cells."""
        values = {n: numbers(x, n) for n, x in self._columns(cells).items() if n in self.seen}
        return {name: x[np.isfinite(x)] for name, x in values.items()}

    def _columns(self, cells: Frame) -> dict[str, pd.Series]:
        """Each key's value in each cell; that of a bin is its mean."""
        columns = {name: cells[f"key {name}"].reset_index(drop=True) for name in self.exact}
        mass = _column(cells, "weight" if "weight" in cells.names else "count")
        for name in self.binned:
            rank = _column(cells, f"bin {name}")
            with np.errstate(divide="ignore", invalid="ignore"):
                mean = self.centres[name] + np.nan_to_num(_column(cells, f"sum {name}") / mass)
            columns[name] = pd.Series(np.where(np.isfinite(rank), mean, rank))
        return columns

    def rows(self, cells: Frame) -> tuple[Frame, Tally]:
        survey, outcome, columns = self.survey, self.formula.outcome, self._columns(cells)
        weight = count = _column(cells, "count")
        if "weights" in survey:
            used = count * (
                _column(cells, f"key {survey['subset']}") == 1 if "subset" in survey else 1
            )
            sign, missing = _column(cells, "sign"), _column(cells, "missing") == 1
            fractional = (
                used @ (_column(cells, "fractional") == 1) if "fractional" in cells.names else 0
            )
            check_weights(
                survey["weights"], used @ missing, used @ (sign < 0), fractional, used @ (sign > 0)
            )
            weight = np.where(missing, 0, _column(cells, "weight"))
        is_sampling = "weighted weight" in cells.names
        count, square = (
            (count, _column(cells, "weighted weight")) if is_sampling else (weight, weight)
        )
        frame, tally = pd.DataFrame(columns), Tally(weight, count, square)
        if outcome is None:
            return Frame(frame), tally
        sums = [f"sum {outcome}", "squares"]
        sums += [f"weighted {name}" for name in sums] if is_sampling else sums
        cell, values, tally = stand_ins(tally, *(_column(cells, name) for name in sums))
        values = np.where(
            _column(cells, "has outcome")[cell] == 1, values + self.centres[outcome], np.nan
        )
        return Frame(frame.iloc[cell].reset_index(drop=True).assign(**{outcome: values})), tally


def _column(cells: Frame, name: str) -> Floats:
    return numbers(cells[name], name)
