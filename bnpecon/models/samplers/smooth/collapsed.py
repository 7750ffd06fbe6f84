"""The collapsed sampler: each eta is drawn with its curve integrated out, and then the curve."""

import math

import numpy as np
from scipy import sparse

from bnpecon.core.arrays import Floats, Ints
from bnpecon.core.jit import compiled
from bnpecon.models.samplers.chains import Draws
from bnpecon.models.samplers.smooth import kalman
from bnpecon.models.samplers.smooth.joint import JointMove
from bnpecon.models.samplers.smooth.kalman import VALUE_MOMENT, draw_curve, filter_curve
from bnpecon.models.samplers.smooth.problem import Problem

# On the log scale. Wider than any posterior, so that the slice needs only shrinking.
_SLICE_WIDTH = 8.0
# A prior at odds with the data gives eta two modes, far apart. A few slices span both.
_LEAP_WIDTH, _LEAP_SHARE = 50.0, 0.05
# Given the curve, the noise variance mixes well unless the curve all but interpolates. A costlier
# update with the curve integrated out covers that case, in this share of the sweeps.
_COLLAPSED_VARIANCE_SHARE = 0.2


class CollapsedChain:
    """One chain. ``joint`` is needed unless there is one curve and nothing else."""

    def __init__(self, problem: Problem, joint: JointMove | None, rng: np.random.Generator) -> None:
        self.problem, self.joint, self.rng = problem, joint, rng
        self.variances = problem.dispersed_start(rng)
        self.state = np.zeros(len(problem.moments))
        self._table = _table(problem)
        self._beginnings = np.array(
            [
                [*walk.start_mean, *np.diag(walk.start_covariance), walk.start_covariance[0, 1]]
                for walk in problem.walks
            ]
        )
        self._priors = np.array(
            [(walk.eta_shape, walk.eta_scale) for walk in problem.walks]
            + [(problem.variance_shape + problem.count / 2, problem.variance_scale)]
        )
        self._cross = _between_terms(problem)
        nanoseconds = 150 * len(self._table) + 2 * problem.gram.nnz
        nanoseconds += 0 if joint is None else joint.nanoseconds
        self.chunk = max(1, int(1e8 / nanoseconds))

    def advance(self, draws: int, tuning: bool) -> Draws:
        problem, knots = self.problem, len(self._table)
        coefficients = np.empty((draws, knots + problem.linear))
        variances = np.empty((draws, len(self.variances)))
        together = draws if self.joint is None else 1
        for first in range(0, draws, together):
            if self.joint is not None:
                self.joint.apply(self.state, self.variances, self.rng)
            _sweeps(
                self._table, problem.starts, self._beginnings, self._priors, *self._cross,
                problem.moments, problem.squares, self.state, self.variances, self.rng,
                coefficients[first : first + together], variances[first : first + together],
            )  # fmt: skip
        return {"coefficients": coefficients, "variances": variances}


def _table(problem: Problem) -> Floats:
    """The rows of every curve's Kalman table, one curve after another."""
    end = 2 * problem.starts[-1]
    table = np.zeros((end // 2, kalman.COLUMNS))
    table[:, kalman.GAP] = np.concatenate([np.r_[0, walk.gaps] for walk in problem.walks])
    table[:, kalman.STEP] = np.concatenate([np.r_[0, 0, walk.steps] for walk in problem.walks])
    diagonal = problem.gram.diagonal()
    table[:, kalman.VALUE_VALUE], table[:, kalman.SLOPE_SLOPE] = diagonal[:end:2], diagonal[1:end:2]
    table[:, kalman.VALUE_SLOPE] = problem.gram.diagonal(1)[:end:2]
    return table


def _between_terms(problem: Problem) -> tuple[Ints, Ints, Floats]:
    """The Gram matrix, in compressed rows, without the blocks that the Kalman tables hold."""
    entries = problem.gram.tocoo()
    own = (entries.row // 2 == entries.col // 2) & (entries.row < 2 * problem.starts[-1])
    rest = sparse.csr_array(
        (entries.data[~own], (entries.row[~own], entries.col[~own])), entries.shape
    )
    return rest.indptr.astype(np.int64), rest.indices.astype(np.int64), rest.data


@compiled
def _sweeps(
    table: Floats, starts: Ints, beginnings: Floats, priors: Floats,
    pointers: Ints, columns: Ints, entries: Floats, moments: Floats, squares: float,
    state: Floats, variances: Floats, rng: np.random.Generator,
    coefficients_out: Floats, variances_out: Floats,
) -> None:  # fmt: skip
    curves, knots = len(starts) - 1, starts[-1]
    for sweep in range(len(coefficients_out)):
        residual = squares
        for row in range(len(state)):
            fitted = _row_product(pointers, columns, entries, state, row)
            residual += state[row] * (fitted - 2.0 * moments[row])
        residual += _own_squares(table, state, 0.0)

        for curve in range(curves):
            own = table[starts[curve] : starts[curve + 1]]
            pairs = state[2 * starts[curve] : 2 * starts[curve + 1]]
            for index in range(len(pairs)):
                row = 2 * starts[curve] + index
                others = _row_product(pointers, columns, entries, state, row)
                own[index // 2, VALUE_MOMENT + index % 2] = moments[row] - others
            residual -= _own_squares(own, pairs, 2.0)
            start = beginnings[curve]
            if rng.random() < _COLLAPSED_VARIANCE_SHARE:
                scale = priors[curves, 1] + residual / 2.0
                _slice(own, start, variances, curve, curves, priors[curves, 0], scale, rng)
            _slice(own, start, variances, curve, curve, priors[curve, 0], priors[curve, 1], rng)
            draw_curve(own, variances[curve], pairs, rng)
            residual += _own_squares(own, pairs, 2.0)

        scale = priors[curves, 1] + max(residual, 0.0) / 2.0
        variances[curves] = scale / rng.standard_gamma(priors[curves, 0])
        for index in range(coefficients_out.shape[1]):
            coefficients_out[sweep, index] = state[index + min(index, knots)]
        for index in range(curves + 1):
            variances_out[sweep, index] = variances[index]


@compiled
def _row_product(pointers: Ints, columns: Ints, entries: Floats, state: Floats, row: int) -> float:
    total = 0.0
    for index in range(pointers[row], pointers[row + 1]):
        total += entries[index] * state[columns[index]]
    return total


@compiled
def _own_squares(table: Floats, state: Floats, linear: float) -> float:
    """s'Gs - linear * m's over the table's knots."""
    total = 0.0
    for k in range(len(table)):
        value, slope = state[2 * k], state[2 * k + 1]
        total += value * (table[k, kalman.VALUE_VALUE] * value - linear * table[k, VALUE_MOMENT])
        total += slope * (
            table[k, kalman.SLOPE_SLOPE] * slope - linear * table[k, VALUE_MOMENT + 1]
        )
        total += 2.0 * table[k, kalman.VALUE_SLOPE] * value * slope
    return total


@compiled
def _slice(
    table: Floats, start: Floats, variances: Floats, curve: int, moved: int,
    shape: float, scale: float, rng: np.random.Generator,
) -> None:  # fmt: skip
    """Slice-sample (Neal 2003) the log of ``variances[moved]``, whose prior is IG(shape, scale).

    The table is left filtered at the new value.
    """
    current = variances[moved]
    width = _LEAP_WIDTH if rng.random() < _LEAP_SHARE else _SLICE_WIDTH
    low = -width * rng.random()
    high = low + width
    level = filter_curve(table, start, variances[curve], variances[-1]) - scale / current
    level += math.log(1.0 - rng.random())
    while True:
        shift = low + (high - low) * rng.random()
        variances[moved] = current * math.exp(shift)
        height = filter_curve(table, start, variances[curve], variances[-1])
        # The Jacobian of the logarithm turns the density's -(shape + 1) into -shape.
        if height - shape * shift - scale / variances[moved] >= level or high - low < 1e-12:
            return
        if shift < 0.0:
            low = shift
        else:
            high = shift
