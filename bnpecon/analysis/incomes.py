"""Measures of inequality and poverty of a discrete distribution, with their influence functions."""

import math
from functools import cached_property

import numpy as np
from scipy import special

from bnpecon.analysis.distributions import Distribution, Statistic
from bnpecon.core.arrays import Floats
from bnpecon.core.errors import InputError, check_choice

_WIDEST_LOGS = 100.0


class Incomes:
    """A distribution in levels, in a unit near its mean. Measures have a value by draw."""

    def __init__(self, distribution: Distribution, scale: str) -> None:
        check_choice("scale", scale, ["level", "log"])
        self.distribution, self.mass, self.is_log = distribution, distribution.mass, scale == "log"
        name, values = distribution.variable.name, distribution.values
        if self.is_log and values[-1] - values[0] > _WIDEST_LOGS:
            raise InputError(
                f"{name!r} runs from {values[0]:.6g} to {values[-1]:.6g}, too far for the log of "
                "an income. Use scale='level', or leave the outliers out."
            )
        self._typical = float(self.mass.mean(axis=0) @ values)
        if not self.is_log and self._typical <= 0:
            raise InputError(
                f"The mean of {name!r} is not positive, so it has no inequality. "
                "If it is a logarithm, use scale='log'."
            )
        self.income = self.levels(values)
        self.mean = self.mass @ self.income

    def levels(self, values: Floats) -> Floats:
        """The incomes that values of the variable stand for."""
        return np.exp(values - self._typical) if self.is_log else values / self._typical

    def gini(self) -> Statistic:
        """Half the mean absolute difference, over the mean."""
        below, amounts = np.cumsum(self.mass, axis=1), self.mass * self.income
        value = np.sum(amounts * (2 * below - self.mass - 1), axis=1) / self.mean

        def influence(at: Floats) -> Floats:
            income, place = self.levels(at), np.searchsorted(self.distribution.values, at)
            share, amount = (np.append(0, sums)[place] for sums in (below, np.cumsum(amounts)))
            return (income * (2 * share - 1 - value) - 2 * amount) / self.mean

        return Statistic(value, influence, 0.0, 1.0 if self.income[0] >= 0 else math.inf)

    def theil(self) -> Statistic:
        """The mean of r log r, where r is income over its mean."""
        if self.income[0] < 0:
            return self._undefined
        value = self.mass @ special.xlogy(self.income, self.income) / self.mean - np.log(self.mean)

        def influence(at: Floats) -> Floats:
            ratio = self._ratio(at)
            return special.xlogy(ratio, ratio) - (1 + value) * ratio

        return Statistic(value, influence, 0.0)

    def mean_log_deviation(self) -> Statistic:
        """The mean of -log r."""
        if self.income[0] <= 0:
            return self._undefined
        value = np.log(self.mean) - self.mass @ np.log(self.income)
        return Statistic(value, lambda at: self._ratio(at) - np.log(self._ratio(at)), 0.0)

    def atkinson(self, aversion: float) -> Statistic:
        """One less the mean of r of order 1 - `aversion`."""
        order = 1 - aversion
        if self.income[0] < 0 or (self.income[0] == 0 and order <= 0):
            return self._undefined
        if order == 0:
            deviation = self.mean_log_deviation()
            equal = np.exp(-deviation.value)
            return Statistic(1 - equal, lambda at: equal * deviation.influence(at), 0.0, 1.0)
        moment = self.mass @ self.income**order
        equal = moment ** (1 / order) / self.mean

        def influence(at: Floats) -> Floats:
            return equal * (self._ratio(at) - self.levels(at) ** order / (order * moment))

        return Statistic(1 - equal, influence, 0.0, 1.0)

    def percentile_ratio(self, upper: float, lower: float) -> Statistic:
        """One quantile over another."""
        top, bottom = self._quantile(upper), self._quantile(lower)
        if np.mean(bottom.value <= 0) > 0.5:
            return self._undefined
        value = top.value / np.maximum(bottom.value, self.income[self.income > 0][0])

        def influence(at: Floats) -> Floats:
            return (top.influence(at) - value * bottom.influence(at)) / bottom.value

        return Statistic(value, influence, 1.0)

    def lorenz(self, share: float) -> Statistic:
        """The part of all income that the poorest `share` has."""
        if share in (0, 1):
            return Statistic(np.full(len(self.mean), float(share)), np.zeros_like, share, share)
        cut = self.levels(self.distribution.quantile(share))
        capped = np.einsum("dv,dv->d", self.mass, np.minimum(self.income, cut[:, None]))
        value = (capped - cut * (1 - share)) / self.mean

        def influence(at: Floats) -> Floats:
            return np.minimum(self.levels(at), cut) / self.mean - value * self._ratio(at)

        return Statistic(value, influence, 0.0 if self.income[0] >= 0 else -math.inf, share)

    def top_share(self, share: float) -> Statistic:
        """The part of all income that the richest `share` has."""
        rest = self.lorenz(1 - share)
        return Statistic(1 - rest.value, lambda at: -rest.influence(at), share, 1 - rest.low)

    def poverty(self, amount: float, relative: bool) -> list[Statistic]:
        """The mean of (1 - income / line) to the powers 0, 1 and 2, over incomes below the line.

        The line is `amount`, or that share of the median if it is `relative`.
        """
        if relative:
            median = self._quantile(0.5)
            edge = self.distribution.quantile(0.5)
            edge = edge + math.log(amount) if self.is_log else edge * amount
            if np.mean(median.value <= 0) > 0.5:
                return [self._undefined] * 3
        else:
            edge = np.full(len(self.mean), math.log(amount) if self.is_log else amount)
        line = np.maximum(self.levels(edge), 1e-300)
        # An income on the line is not poor, whatever logarithms and single precision did to it.
        edge = edge - (3e-7 if self.is_log else 3e-7 * edge)
        gaps = np.maximum(1 - self.income / line[:, None], 0)
        values = [
            self.distribution.below(edge),
            *(np.sum(self.mass * gaps**k, axis=1) for k in (1, 2)),
        ]

        def statistic(power: int) -> Statistic:
            def influence(at: Floats) -> Floats:
                direct = (at < edge) * np.maximum(1 - self.levels(at) / line, 0) ** power
                if not relative:
                    return direct
                if power:
                    slope = power * (values[power - 1] - values[power]) / line
                else:
                    slope = self._density(float(values[0][0]), line)
                return direct + slope * amount * median.influence(at)

            return Statistic(
                values[power], influence, 0.0, 1.0 if self.income[0] >= 0 else math.inf
            )

        return [statistic(power) for power in range(3)]

    def _ratio(self, at: Floats) -> Floats:
        return self.levels(at) / self.mean

    def _quantile(self, prob: float) -> Statistic:
        value = self.distribution.quantile(prob)
        income = self.levels(value)

        def influence(at: Floats) -> Floats:
            return -self.distribution.sparsity(prob) * self._stretch(income) * (at <= value)

        return Statistic(income, influence)

    def _density(self, prob: float, income: Floats) -> Floats:
        sparsity = self.distribution.sparsity(prob) if 0 < prob < 1 else 0.0
        return 1 / (sparsity * self._stretch(income)) if sparsity else np.zeros(1)

    def _stretch(self, income: Floats) -> Floats:
        """The derivative of income in the variable."""
        return income if self.is_log else np.full(len(income), 1 / self._typical)

    @cached_property
    def _undefined(self) -> Statistic:
        return Statistic(np.full(len(self.mean), np.nan), np.zeros_like)
