"""Intervals for estimates whose standard error moves with the estimate."""

from collections.abc import Callable
from dataclasses import dataclass, fields

import numpy as np
from scipy import sparse, special

from bnpecon.core.arrays import Floats, blocks
from bnpecon.core.cells import indicator
from bnpecon.core.gram import dense
from bnpecon.core.quantity import SamplingQuantity
from bnpecon.core.scores import Linear

Limits = Callable[[Floats, Floats, Floats], tuple[Floats, Floats]]
"""From centres, standard errors and critical values to lower and upper limits."""


@dataclass(eq=False, kw_only=True)
class ShapedQuantity(SamplingQuantity):
    """A classical estimate whose `limits` need not be symmetric."""

    limits: Limits

    @classmethod
    def of(cls, quantity: SamplingQuantity, limits: Limits) -> "ShapedQuantity":
        """Return the same estimate with other limits."""
        parts = {field.name: getattr(quantity, field.name) for field in fields(quantity)}
        parts["limits"] = limits
        return cls(**parts)

    def _limits(self, centre: Floats, se: Floats, critical: Floats) -> tuple[Floats, Floats]:
        return self.limits(centre, se, critical)


def count_limits(dispersion: Floats) -> Limits:
    """For a density, which is skewed like a count where few rows are near.

    Its variance grows with each unit of height by `dispersion`, or by what the standard error
    implies where there are rows enough. The shift is the Cornish-Fisher term of a Poisson count,
    and the limits stay apart where there is no row at all.
    """

    def limits(centre: Floats, se: Floats, critical: Floats) -> tuple[Floats, Floats]:
        local = (se**2 + dispersion**2) / (np.abs(centre) + dispersion + np.finfo(float).tiny)
        shift = (2 * critical**2 + 1) / 6 * local
        reach = np.hypot(critical * se, shift)
        return np.maximum(centre + shift - reach, 0), np.maximum(centre + shift + reach, 0)

    return limits


def share_limits(size: float) -> Limits:
    """Wilson's limits for a share, at the sample size that its variance implies, or else `size`."""

    def limits(share: Floats, se: Floats, critical: Floats) -> tuple[Floats, Floats]:
        spread = np.maximum(share * (1 - share), 0)
        inverse = np.divide(se**2, spread, out=np.full(len(se), 1 / size), where=spread > 1e-12)
        pull = critical**2 * inverse
        centre, reach = share + pull / 2, np.sqrt(pull * spread + pull**2 / 4)
        lower, upper = np.clip(np.array([centre - reach, centre + reach]) / (1 + pull), 0, 1)
        return lower, upper

    return limits


def skewed_limits(linear: Linear, low: Floats | float, high: Floats | float) -> Limits:
    """For a statistic from `low` to `high` that a few large rows may dominate.

    A sample that misses those rows has a low estimate and a low standard error too. The cubic
    transformation of Hall (1992) removes that skew from the t statistic, and Satterthwaite's
    degrees of freedom allow for a standard error that rests on few rows.
    """

    def limits(centre: Floats, se: Floats, critical: Floats) -> tuple[Floats, Floats]:
        skewness, freedom = sampling_shape(linear)
        wider = -special.stdtrit(freedom, special.ndtr(-critical))
        pivots = np.array([wider, -wider]) - skewness / 6
        roots = np.cbrt(1 + skewness * pivots)
        lower, upper = np.clip(centre - se * 3 * pivots / (roots**2 + roots + 1), low, high)
        return lower, upper

    return limits


def sampling_shape(linear: Linear) -> tuple[Floats, Floats]:
    """Return the skewness of each statistic of a density, and its variance's degrees of freedom."""
    design, features, loadings = (
        linear.scores.design,
        linear.scores.features,
        dense(linear.loadings),
    )
    if design.cluster is not None:
        members = indicator(design.cluster, int(design.cluster.max()) + 1, design.weight).T
        totals, units = dense(members @ features @ loadings.T), members.shape[0]
        sums = _power_sums(np.ones(units), totals)
    else:
        own, units = design.weight / design.count, design.observations
        if sparse.issparse(features):
            sums = np.array([loadings**k @ (design.count * own**k @ features) for k in (2, 3, 4)])
        else:
            parts = [
                _power_sums(design.count[rows], features[rows] @ loadings.T * own[rows, None])
                for rows in blocks(len(own), 32 * len(loadings))
            ]
            sums = np.sum(parts, axis=0)
    second, third, fourth = sums
    second = np.where(second > 0, second, np.inf)
    return third / second**1.5, 2 / np.maximum(fourth / second**2 - 3 / units, 1e-9)


def _power_sums(count: Floats, totals: Floats) -> Floats:
    """Sum each column's second, third and fourth powers; products are far faster than ``**``."""
    squares = totals * totals
    return np.array([count @ squares, count @ (squares * totals), count @ (squares * squares)])
