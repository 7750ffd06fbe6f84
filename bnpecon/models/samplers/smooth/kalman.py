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
    # The covariance and its determinant are these numbers over ``common``, the product of all the
    # updates' denominators. So no knot waits for a division, and one logarithm serves many.
    determinant, common = vv * ss - vs * vs, 1.0
    precision, deviance = 1.0 / variance, 0.0
    for k in range(len(table)):
        row = table[k]
        gap, noise = row[GAP], eta * row[STEP]
        determinant += noise * vv
        ss += noise * common
        value += gap * slope
        vv = vv + 2.0 * gap * vs + gap * gap * ss
        vs += gap * ss

        a, h = precision * row[VALUE_VALUE], precision * row[VALUE_MOMENT]
        if row[SLOPE_SLOPE] == 0.0:  # all rows lie on the knot: the other branch with b = c = g = 0
            before, common = common, common + a * vv
            inverse = 1.0 / common
            score = inverse * (h - a * value)
            value += vv * score
            slope += vs * score
            ss += determinant * a
            deviance += vv * score * before * score + value * (a * value - 2.0 * h)
        else:
            b, c = precision * row[VALUE_SLOPE], precision * row[SLOPE_SLOPE]
            g = precision * row[SLOPE_MOMENT]
            but_value, but_slope = common + b * vs + c * ss, common + b * vs + a * vv
            common = (but_value + b * vs) + (determinant * max(a * c - b * b, 0.0) + a * vv)
            inverse = 1.0 / common
            # The score at the predicted state, and what is left of it at the updated state.
            first, second = h - b * slope - a * value, g - c * slope - b * value
            left_first = but_value * first - (a * vs + b * ss) * second
            left_second = but_slope * second - (b * vv + c * vs) * first
            vv, vs, ss = vv + determinant * c, vs - determinant * b, ss + determinant * a
            rise, turn = inverse * (vv * first + vs * second), inverse * (vs * first + ss * second)
            value += rise
            slope += turn
            deviance += inverse * (rise * left_first + turn * left_second) + (
                value * (a * value + 2.0 * (b * slope - h)) + slope * (c * slope - 2.0 * g)
            )
        row[VALUE], row[SLOPE], row[DETERMINANT] = value, slope, inverse * determinant
        row[VARIANCE], row[COVARIANCE] = inverse * vv, inverse * vs
        if common > 1e60:
            deviance += math.log(common)
            vv, vs, ss = inverse * vv, inverse * vs, inverse * ss
            determinant, common = inverse * determinant, 1.0
    return -0.5 * (deviance + math.log(common))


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
        share = 1.0  # of the filter's mean, against the slope of the next chord
        if k < last:
            noise = eta * table[k + 1, STEP]
            share = noise / (noise + spread)
        slope += share * (mean - slope) + math.sqrt(share * spread) * rng.standard_normal()
        state[2 * k], state[2 * k + 1] = value, slope
        value -= table[k, GAP] * slope
