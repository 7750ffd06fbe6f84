"""The Gibbs sampler of Chan, Henderson, Parmeter and Tobias (2017), equations 11 to 13.

Equation 11 draws gamma = H theta. Here the same normal is drawn as theta, whose precision
X'WX / sigma^2 + H' V^-1 H is sparse, so that its Cholesky factor need only fill each row from its
first entry on. The sampler shares no algebra with the collapsed one, which it is there to check.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bnpecon.core.arrays import Floats, Ints
from bnpecon.core.errors import InputError
from bnpecon.core.jit import compiled
from bnpecon.models.samplers.chains import Draws
from bnpecon.models.samplers.smooth.problem import Problem, inner


@dataclass(frozen=True)
class Equations:
    """The normal equations and the rows of H, with the coefficients in a cheap order.

    Row ``r`` of H has up to three ``entries`` in ``columns``. Less its ``centre``, it is a priori
    N(0, eta) for the curve ``owner[r]``, or N(0, 1) where the owner is -1.
    """

    gram: Floats
    moments: Floats
    first: Ints
    columns: Ints
    entries: Floats
    centre: Floats
    owner: Ints
    position: Ints

    @classmethod
    def of(cls, problem: Problem) -> "Equations":
        gram, moments = problem.normal_equations()
        size = len(moments)
        columns = np.repeat(np.arange(size)[:, None], 3, axis=1)
        entries = np.tile([1.0, 0.0, 0.0], (size, 1))
        centre, owner = np.zeros(size), np.full(size, -1)
        for curve, (walk, start) in enumerate(zip(problem.walks, problem.starts, strict=False)):
            head, tail = slice(start, start + 2), slice(start + 2, start + walk.size)
            inverse = 1 / walk.gaps
            matrix = np.linalg.inv(np.linalg.cholesky(walk.start_covariance))
            centre[head] = matrix @ walk.start_mean
            columns[head] = start + np.array([0, 1, 1])
            entries[head, :2] = matrix @ [[1, 0], [-inverse[0], inverse[0]]]
            columns[tail] -= [2, 1, 0]
            second_difference = [inverse[:-1], -inverse[:-1] - inverse[1:], inverse[1:]]
            entries[tail] = (second_difference / np.sqrt(walk.steps)).T
            owner[tail] = curve

        pattern = gram != 0
        pattern[columns[:, :, None], columns[:, None, :]] = True
        order, first = _cheapest_order(pattern, int(problem.starts[-1]))
        position = np.argsort(order)
        gram, columns = gram[np.ix_(order, order)], position[columns]
        return cls(gram, moments[order], first, columns, entries, centre, owner, position)


def _cheapest_order(pattern: np.ndarray, knots: int) -> tuple[Ints, Ints]:
    """An order of the coefficients with short rows, and each row's first column in that order."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    natural = np.arange(len(pattern))
    sparsest_linear = knots + pattern[knots:].sum(axis=1).argsort(kind="stable")
    orders = [
        natural,
        np.concatenate([sparsest_linear, natural[:knots]]),
        reverse_cuthill_mckee(sparse.csr_array(pattern), symmetric_mode=True).astype(np.int64),
    ]
    profiles = [(order, pattern[np.ix_(order, order)].argmax(axis=1)) for order in orders]
    return min(profiles, key=lambda profile: ((natural - profile[1]) ** 2).sum())


class GibbsChain:
    """One chain."""

    def __init__(self, problem: Problem, equations: Equations, rng: np.random.Generator) -> None:
        self.problem, self.equations, self.rng = problem, equations, rng
        self.variances = problem.dispersed_start(rng)
        self._priors = np.array(
            [(walk.eta_shape + (walk.size - 2) / 2, walk.eta_scale) for walk in problem.walks]
            + [(problem.variance_shape + problem.count / 2, problem.variance_scale)]
        )
        self._factor = np.zeros_like(equations.gram)
        widths = np.arange(len(equations.first)) - equations.first
        self.chunk = max(1, int(1e8 / (100 + 15 * widths + widths**2 / 4).sum()))

    def advance(self, draws: int, tuning: bool) -> Draws:
        given = self.equations
        coefficients = np.empty((draws, len(given.moments)))
        variances = np.empty((draws, len(self.variances)))
        _sweeps(
            given.gram, given.moments, self.problem.squares, given.first, given.columns,
            given.entries, given.centre, given.owner, self._priors, self._factor,
            self.variances, self.rng, coefficients, variances,
        )  # fmt: skip
        if not np.isfinite(self.variances).all():
            raise InputError(
                "sampler='gibbs' cannot factorise its matrix: some knots are too close for so "
                "stiff a curve. Use sampler='collapsed', or fewer knots."
            )
        return {"coefficients": coefficients[:, given.position], "variances": variances}


@compiled
def _sweeps(
    gram: Floats, moments: Floats, squares: float, first: Ints, columns: Ints, entries: Floats,
    centre: Floats, owner: Ints, priors: Floats, factor: Floats, variances: Floats,
    rng: np.random.Generator, coefficients_out: Floats, variances_out: Floats,
) -> None:  # fmt: skip
    size = len(moments)
    for sweep in range(len(coefficients_out)):
        theta, sums = coefficients_out[sweep], variances_out[sweep]

        # Equation 11: the precision, its product with the mean, and a draw.
        for i in range(size):
            theta[i] = moments[i] / variances[-1]
            for j in range(first[i], i + 1):
                factor[i, j] = gram[i, j] / variances[-1]
        for row in range(size):
            weight = 1.0 if owner[row] < 0 else 1.0 / variances[owner[row]]
            for a in range(3):
                i = columns[row, a]
                theta[i] += weight * entries[row, a] * centre[row]
                for b in range(3):
                    if columns[row, b] <= i:
                        factor[i, columns[row, b]] += weight * entries[row, a] * entries[row, b]
        _draw_normal(factor, first, theta, rng)

        # Equations 12 and 13: inverse gammas, given the squared residuals and changes in slope.
        for index in range(len(sums)):
            sums[index] = 0.0
        for i in range(size):
            fitted = 2.0 * inner(gram[i], theta, first[i], i) + gram[i, i] * theta[i]
            sums[-1] += theta[i] * (fitted - 2.0 * moments[i])
            if owner[i] >= 0:
                gamma = 0.0
                for a in range(3):
                    gamma += entries[i, a] * theta[columns[i, a]]
                sums[owner[i]] += gamma * gamma
        sums[-1] = max(sums[-1] + squares, 0.0)
        for index in range(len(sums)):
            scale = priors[index, 1] + sums[index] / 2.0
            variances[index] = variances_out[sweep, index] = scale / rng.standard_gamma(
                priors[index, 0]
            )


@compiled
def _draw_normal(matrix: Floats, first: Ints, vector: Floats, rng: np.random.Generator) -> None:
    """Overwrite ``vector`` with a draw from N(matrix^-1 vector, matrix^-1); ``matrix`` is spent."""
    for i in range(len(vector)):
        row = matrix[i]
        for j in range(first[i], i):
            row[j] = (row[j] - inner(row, matrix[j], max(first[i], first[j]), j)) / matrix[j, j]
        row[i] = math.sqrt(row[i] - inner(row, row, first[i], i))
        vector[i] = (vector[i] - inner(row, vector, first[i], i)) / row[i]
    for i in range(len(vector)):
        vector[i] += rng.standard_normal()
    for i in range(len(vector) - 1, -1, -1):
        vector[i] /= matrix[i, i]
        for j in range(first[i], i):
            vector[j] -= matrix[i, j] * vector[i]
