"""What the verbs need of any fit: a function of the sample's variables, with uncertainty."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar

import pandas as pd

from bnpecon.core.arrays import Floats, Points
from bnpecon.core.quantity import Quantity
from bnpecon.core.query import Query
from bnpecon.intake.grids import default_grid
from bnpecon.intake.sample import Sample
from bnpecon.intake.variable import Variable


class Evaluator(ABC):
    """A fitted density or regression. It is rebuilt from a result for each verb."""

    estimator: ClassVar[str]
    """The public name of the function or class, which results carry as ``estimator``."""
    extrapolation: str | None = None
    """How the fit goes on past the data, such as "linearly". If set, the verbs warn there."""
    drawstyle: str = "default"
    """How Matplotlib joins the points of its curve."""
    draw_count: int = 0
    """Posterior draws in all, or bootstrap replicates."""
    points_per_block: int = 2048
    """How many points the verbs ask about at once (but for a query with ``combine``)."""

    def __init__(self, sample: Sample, options: dict[str, Any]) -> None:
        self.sample, self.options = sample, options

    @abstractmethod
    def quantity(self, query: Query) -> Quantity:
        """The answer to a query, with its uncertainty."""

    @abstractmethod
    def estimate(self, query: Query) -> Floats:
        """The estimates alone, at any number of points. Replicates and folds call it often."""

    def estimate_with_caveats(self, query: Query) -> tuple[Floats, dict[str, int]]:
        """`estimate`, with the counts of doubtful points that `quantity` would give."""
        return self.estimate(query), {}

    def pointwise(self, query: Query) -> Iterator[Quantity]:
        """The answers to successive blocks of points, fit for pointwise intervals alone."""
        return map(self.quantity, query.blocks(self.points_per_block))

    @abstractmethod
    def coefficients(self) -> tuple[list[str], Quantity] | None:
        """The constant coefficients, if there are any. A dropped one is NaN."""

    @property
    def terms(self) -> dict[str, tuple[str, ...]]:
        """The additive components or varying coefficients, with the variables of each."""
        return {}

    def effect_depends_on(self, name: str) -> tuple[str, ...]:
        """The variables that a variable's slope or contrast changes with.

        Average effects run over the distinct values of these alone, so a model that is additive
        in a variable should say so.
        """
        return tuple(self.sample.points)

    def arguments(self, term: str | None = None) -> tuple[Variable, ...]:
        """The variables that the fit, or one term, is a function of."""
        if term is None:
            return self.sample.arguments
        return tuple(self.sample.variables[name] for name in self.terms[term])

    def grid(self, term: str | None = None) -> Points:
        """The points that stand for ``at=None``."""
        return default_grid(self.sample, self.arguments(term))

    def facts(self) -> dict[str, Any]:
        """Labelled numbers and words for the head of a summary, such as the kernel."""
        return {}

    def tables(self) -> dict[str, pd.DataFrame]:
        """Titled tables for a summary, such as the bandwidths."""
        return {}

    def notes(self) -> list[str]:
        """Sentences for the foot of a summary."""
        return []
