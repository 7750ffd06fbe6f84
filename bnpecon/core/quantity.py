"""Estimates with their uncertainty: what every table, band and gap is made from."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import special

from bnpecon.core.arrays import Floats
from bnpecon.core.errors import InputError
from bnpecon.core.scores import Linear


def critical_value(tail: float, degrees_of_freedom: float) -> float:
    """The value that Student's t exceeds with probability ``tail``."""
    if np.isinf(degrees_of_freedom):
        return float(-special.ndtri(tail))
    return float(-special.stdtrit(degrees_of_freedom, tail))


def _largest_ratio(errors: Floats, scale: Floats, ci_prob: float) -> float:
    """The quantile, over draws, of the largest standardised error."""
    usable = np.isfinite(scale) & (scale > 0)
    ratios = np.abs(errors[:, usable]) / scale[usable]
    return float(np.quantile(ratios.max(axis=1, initial=0), ci_prob))


class Quantity(ABC):
    """A vector of estimates, Bayesian or classical."""

    @property
    @abstractmethod
    def estimate(self) -> Floats: ...

    @property
    @abstractmethod
    def se(self) -> Floats: ...

    @property
    def caveats(self) -> dict[str, int]:
        """Counts of points by what a user should be warned of."""
        return {}

    @abstractmethod
    def draws(self, corrected: bool = False) -> Floats:
        """Draws by outputs; ``corrected`` asks for those that intervals are made from."""

    @abstractmethod
    def interval(self, ci_prob: float, simultaneous: bool = False) -> tuple[Floats, Floats]:
        """Lower and upper limits."""


@dataclass(eq=False)
class PosteriorQuantity(Quantity):
    """Posterior draws, with equal-tailed intervals."""

    values: Floats
    """Draws by outputs."""
    median: bool = False
    """Report the median, for a quantity whose mean may not exist."""
    influence: Callable[[], Linear] | None = None
    """How the posterior mean depends on the rows, for a gap between fits that share some."""

    @cached_property
    def estimate(self) -> Floats:
        return np.asarray((np.median if self.median else np.mean)(self.values, axis=0))

    @cached_property
    def se(self) -> Floats:
        return np.asarray(self.values.std(axis=0, ddof=1))

    def draws(self, corrected: bool = False) -> Floats:
        return self.values

    def interval(self, ci_prob: float, simultaneous: bool = False) -> tuple[Floats, Floats]:
        tails = [(1 - ci_prob) / 2, (1 + ci_prob) / 2]
        lower, upper = np.quantile(self.values, tails, axis=0)
        if not simultaneous:
            return lower, upper
        # Stretch the pointwise band about the median, which keeps its skew, until it holds
        # whole curves.
        middle = np.median(self.values, axis=0)
        errors = self.values - middle
        reach = np.where(errors > 0, upper - middle, middle - lower)
        relative = np.divide(errors, reach, out=np.zeros_like(errors), where=reach > 0)
        stretch = max(_largest_ratio(relative, np.ones(len(middle)), ci_prob), 1.0)
        return middle - stretch * (middle - lower), middle + stretch * (upper - middle)


@dataclass(eq=False)
class Sampled:
    """A classical estimate with its sampling error."""

    linear: Linear
    replicates: Floats | None = None
    """With replicate weights: the scaled changes of the refitted estimates, one row each."""

    @cached_property
    def se(self) -> Floats:
        if self.replicates is None:
            variance = self.linear.scores.variance(self.linear.loadings)
        else:
            variance = (self.replicates**2).sum(axis=0)
        return np.where(np.isnan(self.linear.estimate), np.nan, np.sqrt(variance))

    def errors(self, draws: int, seed: int) -> Floats:
        """Bootstrap errors, draws by outputs."""
        if self.replicates is None:
            return self.linear.scores.errors(self.linear.loadings, draws, seed)
        multipliers = np.random.default_rng(seed).standard_normal((draws, len(self.replicates)))
        return multipliers @ self.replicates


@dataclass(eq=False)
class SamplingQuantity(Quantity):
    """A classical estimate. Its intervals come from a bias-corrected twin."""

    plain: Sampled
    make_corrected: Callable[[], Sampled]
    draw_count: int
    seed: int
    degrees_of_freedom: float
    bootstrap_se: bool = False
    floor: float = field(default=-np.inf, kw_only=True)
    """No limit falls below it: zero for a density."""

    @cached_property
    def corrected(self) -> Sampled:
        return self.make_corrected()

    @property
    def estimate(self) -> Floats:
        return self.plain.linear.estimate

    @cached_property
    def se(self) -> Floats:
        return self._se(corrected=False)

    @property
    def caveats(self) -> dict[str, int]:
        return self.plain.linear.caveats

    def _se(self, corrected: bool) -> Floats:
        if self.bootstrap_se:
            return np.asarray(self.draws(corrected).std(axis=0, ddof=1))
        return (self.corrected if corrected else self.plain).se

    def draws(self, corrected: bool = False) -> Floats:
        if self.draw_count == 0:
            raise InputError(
                "This needs bootstrap replicates, and the fit was made with draws=0. "
                "Fit again without that option."
            )
        source = self.corrected if corrected else self.plain
        return source.linear.estimate + source.errors(self.draw_count, self.seed)

    def critical(self, ci_prob: float, simultaneous: bool) -> Floats:
        """How many standard errors an interval reaches from its centre, for each output."""
        linear = self.corrected.linear
        pointwise = critical_value((1 - ci_prob) / 2, self.degrees_of_freedom)
        if not simultaneous:
            return np.full(len(linear.estimate), pointwise)
        errors = self.draws(corrected=True) - linear.estimate
        tail = special.ndtr(-_largest_ratio(errors, self._se(corrected=True), ci_prob))
        # A band fails first where the standard error is least sure, as at the data's edge.
        freedom = np.full(len(linear.estimate), min(self.degrees_of_freedom, 1e12))
        freedom = np.minimum(freedom, linear.scores.degrees_of_freedom(linear.loadings))
        return np.asarray(np.maximum(-special.stdtrit(freedom, tail), pointwise))

    def interval(self, ci_prob: float, simultaneous: bool = False) -> tuple[Floats, Floats]:
        centre = np.where(np.isnan(self.estimate), np.nan, self.corrected.linear.estimate)
        return self._limits(centre, self._se(corrected=True), self.critical(ci_prob, simultaneous))

    def _limits(self, centre: Floats, se: Floats, critical: Floats) -> tuple[Floats, Floats]:
        """Symmetric limits, cut off at the floor."""
        lower, upper = np.maximum([centre - critical * se, centre + critical * se], self.floor)
        return lower, upper
