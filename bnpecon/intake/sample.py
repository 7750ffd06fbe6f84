"""The checked rows that an estimator works on."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from bnpecon.core.arrays import Bools, Floats, Ints, Points
from bnpecon.core.cells import Cells
from bnpecon.core.design import Design
from bnpecon.core.errors import InputError
from bnpecon.core.heaps import score_width
from bnpecon.intake.formula import Formula
from bnpecon.intake.linear_terms import LinearTerms
from bnpecon.intake.variable import Variable


@dataclass(frozen=True, eq=False)
class Sample:
    """Complete rows of positive weight, with their design. No variable is constant."""

    formula: Formula
    variables: dict[str, Variable]
    design: Design
    censored: Bools | None = None
    """With ``top_code``: the rows at or above their limit. Their value is the limit."""
    row_labels: Ints | None = None
    """The rows' labels in the user's frame; None if they are 0, 1, 2 and so on."""
    dropped: dict[str, int] = field(default_factory=dict)
    """Rows with a missing value, by variable."""
    survey: dict[str, Any] = field(default_factory=dict)
    """The survey options, as a result records them."""
    is_collapsed: bool = False
    """Whether the rows only stand in for the cells that a data-frame engine returned."""
    _cells: dict[tuple[str, ...], Cells] = field(default_factory=dict, repr=False)

    def __len__(self) -> int:
        return self.design.rows

    @property
    def is_density(self) -> bool:
        return self.formula.outcome is None

    @property
    def outcome(self) -> Variable:
        """The variable left of ``~``, or a density's first."""
        return self.variables[self.formula.outcome or self.formula.smooth[0]]

    @property
    def smooth(self) -> tuple[Variable, ...]:
        """The variables right of ``|``, or all regressors without one, or a density's."""
        return tuple(self.variables[name] for name in self.formula.smooth)

    @property
    def linear(self) -> tuple[Variable, ...]:
        """The variables of the terms left of ``|``."""
        names = dict.fromkeys(name for term in self.formula.terms for name in term)
        return tuple(self.variables[name] for name in names)

    @property
    def arguments(self) -> tuple[Variable, ...]:
        """What the fitted function depends on: the smooth variables, then the linear ones."""
        return tuple(dict.fromkeys(self.smooth + self.linear))

    @property
    def points(self) -> Points:
        """The rows, as points at which to evaluate the fit."""
        return {variable.name: variable.values for variable in self.arguments}

    @cached_property
    def linear_terms(self) -> LinearTerms:
        """The columns of the terms left of ``|``, with no intercept."""
        return LinearTerms(self.formula.terms, self.variables)

    def cells(self, variables: Sequence[Variable]) -> Cells:
        """The distinct points of some variables."""
        key = tuple(variable.name for variable in variables)
        if key not in self._cells:
            self._cells[key] = Cells.of([variable.values for variable in variables], len(self))
        return self._cells[key]

    @cached_property
    def score_widths(self) -> Floats:
        """For each variable of a density, the width of the interval by which a row is scored.

        It is zero for categories, and where ties are few enough to use the density itself.
        """
        seen = slice(None) if self.censored is None else ~self.censored
        count = self.design.count[seen]
        widths = [score_width(v.values[seen], count) if v.is_continuous else 0 for v in self.smooth]
        return np.array(widths, float)

    def take(self, rows: Any, counts: Floats | None = None) -> "Sample":
        """Some of the rows, with the same levels; ``counts`` says how many observations of
        each to keep."""
        design = self.design.take(rows)
        if counts is not None:
            weights, kind = design.weight * counts / design.count, design.weight_type or "frequency"
            design = replace(design, weight_type=kind, weights=weights, counts=counts, squares=None)
        return replace(
            self,
            variables={name: variable.take(rows) for name, variable in self.variables.items()},
            design=design.normalised(),
            censored=None if self.censored is None else self.censored[rows],
            row_labels=self.labels[rows],
            _cells={},
        )

    def with_outcome(self, values: Floats) -> "Sample":
        """The same regressors, and their cells, with another outcome."""
        outcome = Variable(self.outcome.name, "continuous", np.ascontiguousarray(values))
        return replace(self, variables=self.variables | {outcome.name: outcome})

    @property
    def labels(self) -> Ints:
        return np.arange(len(self)) if self.row_labels is None else self.row_labels

    def require_continuous(self, what: str, variables: Sequence[Variable] | None = None) -> None:
        """Refuse categories among some variables, by default the smooth ones."""
        for variable in self.smooth if variables is None else variables:
            if not variable.is_continuous:
                elsewhere = "fit each group" if self.is_density else "put it left of a '|'"
                raise InputError(
                    f"{what} needs {variable.name!r} to be numbers, but it has categories such as "
                    f"{variable.levels[0]!r}. Convert it with pd.to_numeric, or {elsewhere}."
                )

    def require_distinct(self, variable: Variable, minimum: int, what: str) -> None:
        """Refuse a variable with too few distinct values."""
        if len(np.unique(variable.values[:1000])) >= minimum:
            return
        if (distinct := len(self.cells([variable]))) < minimum:
            raise InputError(
                f"{variable.name!r} has {distinct} distinct values, and {what} needs {minimum}. "
                f"Use more data, or treat it as categories with C({variable.name})."
            )

    def require_rows(self, what: str) -> None:
        """Refuse what cannot be worked out from the cells of lazy input."""
        if self.is_collapsed:
            raise InputError(
                f"{what} needs the rows, and lazy input gives only cells. "
                "Collect the data, or a sample of them, into memory and fit that."
            )
