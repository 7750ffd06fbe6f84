"""What the verbs need of a distribution."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import special

from bnpecon.classical.engine.density.atoms import Columns
from bnpecon.classical.smoother import Smoother
from bnpecon.classical.tabulation import Tabulation, distinct_atoms
from bnpecon.core.arrays import Floats
from bnpecon.core.quantity import Quantity, SamplingQuantity
from bnpecon.core.scores import Linear
from bnpecon.intake import Sample, Variable

_POOLS_PER_LOGIT = 256


class Statistic(NamedTuple):
    """A value for each draw of a distribution, and the range that it can have."""

    value: Floats
    influence: Callable[[Floats], Floats]
    """Of a classical fit: the derivative in the mass at each of some values, up to a constant."""
    low: float = -math.inf
    high: float = math.inf


class Distribution(ABC):
    """Ascending `values`, and `mass` by draws and values. A classical fit has one draw."""

    unseen_tail: ClassVar[str]
    """A sentence on what becomes of the mass above a top code."""

    def __init__(self, fitted: Any, variable: Variable) -> None:
        self.fitted, self.variable, self.sample = fitted, variable, fitted.sample

    @property
    @abstractmethod
    def values(self) -> Floats: ...

    @property
    @abstractmethod
    def mass(self) -> Floats: ...

    @property
    def support(self) -> tuple[float, float]:
        """The interval in which all of `mass` lies."""
        return float(self.values[0]), float(self.values[-1])

    @abstractmethod
    def below(self, at: Floats) -> Floats:
        """The mass below one value for each draw."""

    @abstractmethod
    def quantile(self, prob: float) -> Floats:
        """The quantile of `mass`, for each draw."""

    @abstractmethod
    def quantify(self, statistics: Sequence[Statistic]) -> Quantity:
        """Some statistics of `mass`, with their uncertainty."""

    @abstractmethod
    def cdf(self, at: Floats) -> Quantity:
        """The fit's distribution function."""

    @abstractmethod
    def quantiles(self, probs: Floats) -> Quantity:
        """The fit's quantile function."""

    def sparsity(self, prob: float) -> float:
        """The slope of a classical fit's quantile function.

        It is taken against normal scores, on which the quantiles of incomes lie nearly straight.
        """
        score, seen = special.ndtri(prob), 1 - self.table.distribution.unseen
        reach = 1.2 * self.sample.design.effective_size**-0.2
        top = min(score + reach, special.ndtri(seen))
        bottom = min(score, top) - reach
        rise = self.quantile(special.ndtr(top))[0] - self.quantile(special.ndtr(bottom))[0]
        return float(rise / (top - bottom) * math.sqrt(math.tau) * np.exp(score**2 / 2))

    @cached_property
    def table(self) -> Tabulation:
        """The weighted sample's own distribution."""
        return tabulated(self.sample, self.variable)

    @property
    def unseen_from(self) -> float:
        """The top code above which the data show no value, or infinity."""
        return float(self.table.columns[0][-1]) if self.table.distribution.unseen else math.inf


def tabulated(sample: Sample, variable: Variable) -> Tabulation:
    """A variable's weighted distribution, with pools that get finer towards the tails."""

    def pool_keys(weight: Floats) -> Columns:
        ranks = (np.cumsum(weight) - weight / 2) / weight.sum()
        return [np.floor(_POOLS_PER_LOGIT * special.logit(np.clip(ranks, 1e-15, 1 - 1e-15)) + 0.37)]

    return Tabulation(sample, distinct_atoms(sample, [variable]), pool_keys)


def linearised(fitted: Smoother, linear: Linear) -> SamplingQuantity:
    """The quantity whose replicates, too, follow the linearisation.

    Refitted quantiles jump from one heap to the next, and their jackknife is inconsistent.
    """

    def replicate(fit: Smoother) -> Floats:
        change = fit.sample.design.weight - fitted.sample.design.weight
        return linear.estimate + linear.loadings @ (change @ linear.scores.features)

    return fitted.quantify(lambda _: linear, replicate, corrected=False)
