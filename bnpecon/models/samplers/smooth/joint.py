"""A Gibbs step that moves all terms of a regression together.

Drawn one at a time, terms that can stand in for each other (two levels, correlated regressors, a
group's curve and the baseline) barely move. They compete only in their smooth directions, so this
step draws the linear coefficients jointly with a few cubic splines added to each curve.
"""

import numpy as np
from scipy import linalg, sparse

from bnpecon.core.arrays import Floats
from bnpecon.models.samplers.smooth.problem import Problem, Walk

_MOST_DIRECTIONS, _FEWEST_DIRECTIONS, _DIRECTIONS_IN_ALL = 30, 8, 200


class JointMove:
    """What the step needs that does not change; chains share it."""

    def __init__(self, problem: Problem) -> None:
        self.problem, walks = problem, problem.walks
        self.end = end = 2 * int(problem.starts[-1])
        each = np.clip(_DIRECTIONS_IN_ALL // len(walks), _FEWEST_DIRECTIONS, _MOST_DIRECTIONS)
        splines = [_splines(walk, int(each)) for walk in walks]
        self.directions = linalg.block_diag(*splines)
        self.owner = np.repeat(np.arange(len(walks)), [part.shape[1] for part in splines])

        # Rows that are standard normal a priori: the starts as they are, the bends given eta.
        whitened = [walk.whitened_start() for walk in walks]
        starts = np.zeros((2 * len(walks), end))
        for curve, (matrix, _) in enumerate(whitened):
            first = 2 * problem.starts[curve]
            starts[2 * curve : 2 * curve + 2, first : first + 2] = matrix
        self.bends = sparse.block_diag([_bends(walk) for walk in walks], format="csr")
        self.bent, started = self.bends @ self.directions, starts @ self.directions
        self.bend_precision, self.start_precision = self.bent.T @ self.bent, started.T @ started
        self.starts, self.started = starts, started
        self.start_centre = np.concatenate([centre for _, centre in whitened])

        # In the eigenvectors of their Gram matrix the linear terms are independent for any noise
        # variance, so hundreds of them cost no factorisation.
        reach = problem.gram[:, :end] @ self.directions
        self.gram = self.directions.T @ reach[:end]
        values, self.rotation = np.linalg.eigh(problem.gram[end:, end:].toarray())
        self.eigenvalues, self.overlap = values.clip(0), self.rotation.T @ reach[end:]
        size = len(self.owner)
        self.cost = 2e5 + size**2 * (size + problem.linear) / 10 + end * size + problem.linear**2

    def apply(self, state: Floats, variances: Floats, rng: np.random.Generator) -> None:
        """Move ``state`` in place, given each curve's eta and then the noise variance."""
        curves, linear = state[: self.end], state[self.end :]
        etas, noise = variances[self.owner], variances[-1]
        score = (self.problem.moments - self.problem.gram @ state) / noise
        linear_score = (score[self.end :] - linear) @ self.rotation
        linear_sd = (1 + self.eigenvalues / noise) ** -0.5
        overlap = self.overlap * (linear_sd / noise)[:, None]

        precision = self.gram / noise + self.bend_precision / etas + self.start_precision
        precision -= overlap.T @ overlap
        gradient = (
            score[: self.end] @ self.directions
            - (self.bends @ curves) @ self.bent / etas
            - (self.starts @ curves - self.start_centre) @ self.started
            - (linear_sd * linear_score) @ overlap
        )
        factor = np.linalg.cholesky(precision).T
        half = linalg.blas.dtrsv(factor, gradient, trans=1)
        step = linalg.blas.dtrsv(factor, half + rng.standard_normal(len(half)))
        curves += self.directions @ step
        shock = linear_sd * linear_score - overlap @ step + rng.standard_normal(len(linear))
        linear += self.rotation @ (linear_sd * shock)


def _splines(walk: Walk, count: int) -> Floats:
    """States of the natural cubic splines that are one at a chosen knot and zero at the others."""
    if walk.size <= count:
        return walk.to_state().toarray()
    from scipy.interpolate import CubicSpline

    knots = np.r_[0, walk.gaps.cumsum()]
    chosen = np.linspace(0, walk.size - 1, count).round().astype(int)
    return walk.to_state() @ CubicSpline(knots[chosen], np.eye(count), bc_type="natural")(knots)


def _bends(walk: Walk) -> sparse.csr_array:
    """The map from a curve's state to its changes in slope, over their sd per unit of eta."""
    slopes = sparse.eye_array(2 * walk.size, format="csr")[3::2]
    return sparse.diags_array(walk.steps**-0.5) @ (slopes[1:] - slopes[:-1])
