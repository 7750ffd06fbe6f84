"""Robust summaries of where a variable lies. Whole weights act as repeated rows."""

import numpy as np
from numpy.typing import ArrayLike

from bnpecon.core.arrays import Floats


def weighted_quantiles(values: Floats, weight: Floats | None, probs: ArrayLike) -> Floats:
    """The smallest values at which the weighted distribution function reaches ``probs``."""
    # The allowance keeps rounding from deciding a quantile that falls exactly on a step.
    shares = np.asarray(probs) * (1 - 1e-11)
    if weight is None:
        return np.sort(values)[(shares * len(values)).astype(np.int64)]
    order = np.argsort(values)
    cumulative = np.cumsum(weight[order])
    return values[order[np.searchsorted(cumulative, shares * cumulative[-1])]]


def weighted_deviation(values: Floats, weight: Floats) -> float:
    """The weighted standard deviation, with no correction for degrees of freedom."""
    centred = values - np.average(values, weights=weight)
    return float(np.sqrt(np.average(centred**2, weights=weight)))
