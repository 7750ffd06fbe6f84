"""The Kalman filter and backward sampler of one curve, in O(knots).

The state at a knot is (value, slope of the arriving chord), and noise enters the slope alone. The
covariance's determinant is carried beside it, so that no variance is ever the difference of two
large numbers, however wide or narrow a gap is.
"""

import math

import numpy as np

from bnpecon.core.arrays import Floats
from bnpecon.core.jit import compiled

# Columns of a curve's table: the gap to the previous knot and the variance per unit of eta of the
# change in slope before it; the information matrix of the rows in that gap; their partial moments.
GAP, STEP, VALUE_VALUE, VALUE_SLOPE, SLOPE_SLOPE, VALUE_MOMENT, SLOPE_MOMENT = range(7)
# Columns that the filter leaves for the backward pass: the means and covariance.
VALUE, SLOPE, VARIANCE, COVARIANCE, DETERMINANT = range(7, 12)
COLUMNS = 12


@compiled
def filter_curve(table: Floats, start: Floats, eta: float, variance: float) -> float:
    """log E exp(-(s'Gs - 2 m's) / 2 variance) under the prior of the states s.

    That is the marginal likelihood, but for terms free of the curve. ``start`` has the first
    state's two means, two variances and covariance.
    """
    value, slope, vv, ss, vs = start[0], start[1], start[2], start[3], start[4]
    determinant = vv * ss - vs * vs
    precision = 1.0 / variance
    deviance, product = 0.0, 1.0
    for k in range(len(table)):
        gap, noise = table[k, GAP], eta * table[k, STEP]
        determinant += noise * vv
        ss += noise
        value += gap * slope
        vv += gap * (2.0 * vs + gap * ss)
        vs += gap * ss

        a, b = precision * table[k, VALUE_VALUE], precision * table[k, VALUE_SLOPE]
        c = precision * table[k, SLOPE_SLOPE]
        h, g = precision * table[k, VALUE_MOMENT], precision * table[k, SLOPE_MOMENT]
        ratio = 1.0 + a * vv + 2.0 * b * vs + c * ss + determinant * max(a * c - b * b, 0.0)
        shrink = 1.0 / ratio
        # The score at the predicted state, and what is left of it at the updated state.
        first, second = h - a * value - b * slope, g - b * value - c * slope
        left_first = ((1.0 + b * vs + c * ss) * first - (a * vs + b * ss) * second) * shrink
        left_second = ((1.0 + a * vv + b * vs) * second - (b * vv + c * vs) * first) * shrink
        rise, turn = vv * left_first + vs * left_second, vs * left_first + ss * left_second
        value += rise
        slope += turn
        deviance += rise * left_first + turn * left_second
        deviance += value * (a * value + 2.0 * (b * slope - h)) + slope * (c * slope - 2.0 * g)
        vv = (vv + determinant * c) * shrink
        vs = (vs - determinant * b) * shrink
        ss = (ss + determinant * a) * shrink
        determinant *= shrink

        product *= ratio
        if product > 1e100:  # one logarithm serves many knots
            deviance += math.log(product)
            product = 1.0
        table[k, VALUE], table[k, SLOPE] = value, slope
        table[k, VARIANCE], table[k, COVARIANCE], table[k, DETERMINANT] = vv, vs, determinant
    return -0.5 * (deviance + math.log(product))


@compiled
def draw_curve(table: Floats, eta: float, state: Floats, rng: np.random.Generator) -> None:
    """Fill ``state`` with (value, slope) pairs from the posterior that was filtered last."""
    last = len(table) - 1
    value = table[last, VALUE] + math.sqrt(table[last, VARIANCE]) * rng.standard_normal()
    slope = 0.0
    for k in range(last, -1, -1):
        inverse = 1.0 / table[k, VARIANCE]
        mean = table[k, SLOPE] + table[k, COVARIANCE] * inverse * (value - table[k, VALUE])
        spread = table[k, DETERMINANT] * inverse
        keep = 0.0 if k == last else spread / (spread + eta * table[k + 1, STEP])
        share = 1.0 if k == last else eta * table[k + 1, STEP] * keep / spread
        slope = share * mean + keep * slope + math.sqrt(share * spread) * rng.standard_normal()
        state[2 * k], state[2 * k + 1] = value, slope
        value -= table[k, GAP] * slope
