"""The strengths of penalties, by restricted likelihood or by cross-validation."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from bnpecon.classical.engine.least_squares import LeastSquares, NormalEquations
from bnpecon.core.arrays import Bools, Floats
from bnpecon.core.gram import dense_gram, whiten

_SWEEPS = 200
_SETTLED = 1e-5
# A search spans strengths from where the fit is all but unpenalised to where a curve keeps
# this few degrees of freedom beyond its line.
_STRAIGHT = 1e-5
_REACH = 24.0


class Profile(NamedTuple):
    """One penalty's problem, the others held fixed, in coordinates that make it diagonal.

    At ``exp(step)`` times the present strength, the penalised squares are
    ``squares - sum(signal / (1 - share + exp(step) * share))``.
    """

    share: Floats
    signal: Floats
    squares: float

    def pivots(self, step: Floats) -> Floats:
        return 1 - self.share + np.exp(step)[:, None] * self.share

    def freedom(self, step: Floats) -> Floats:
        """The curve's effective degrees of freedom, beyond its line."""
        return ((1 - self.share) / self.pivots(step)).sum(axis=1)


class Penalised:
    """The normal equations of the penalised coefficients, with all others solved out."""

    def __init__(self, equations: NormalEquations) -> None:
        self.equations = equations
        curved, whole, rows = equations.penalised, equations.gram, equations.rows
        root, _ = whiten(whole[np.ix_(~curved, ~curved)])
        cross, explained = whole[np.ix_(curved, ~curved)] @ root, equations.moment[~curved] @ root
        self.gram = whole[np.ix_(curved, curved)] - cross @ cross.T
        self.moment = equations.moment[curved] - cross @ explained
        total = rows.variance * rows.weight.sum()
        self.squares, self.floor = total - explained @ explained, 1e-13 * total + 1e-300
        self.fixed = root.shape[1]
        self.matrices = [penalty.matrix for penalty in equations.penalties]
        edges = np.cumsum([0] + [len(matrix) for matrix in self.matrices])
        self.spans = [slice(edges[k], edges[k + 1]) for k in range(len(self.matrices))]
        # Where data and penalty weigh about alike, whatever the units.
        self.balanced = np.array(
            [
                np.median(np.diag(whole)[span] / np.diag(rough))
                for span, rough in equations.penalties
            ]
        )
        self.lightest = 1e-4 * self.balanced

    def _matrix(self, strengths: Floats) -> Floats:
        matrix = self.gram.copy()
        for span, roughness, strength in zip(self.spans, self.matrices, strengths, strict=True):
            matrix[span, span] += strength * roughness
        return matrix

    def profile(self, strengths: Floats, which: int) -> Profile:
        """The problem of penalty ``which`` around these strengths."""
        matrix, own = self._matrix(strengths), self.spans[which]
        # With this curve last, the root's last columns are its part orthogonal to the rest.
        order = np.roll(np.arange(len(matrix)), -own.stop)
        root, kept = whiten(matrix[np.ix_(order, order)])
        size = own.stop - own.start
        rest = int(kept[:-size].sum())
        explained, corner = self.moment[order] @ root, root[-size:, rest:]
        share, turn = linalg.eigh(corner.T @ (strengths[which] * self.matrices[which]) @ corner)
        squares = self.squares - explained[:rest] @ explained[:rest]
        return Profile(np.clip(share, 1e-16, 1.0), (explained[rest:] @ turn) ** 2, float(squares))

    def steps(self, strengths: Floats, which: int, profile: Profile) -> Floats:
        """A grid over all logarithmic changes of one strength that make a difference."""
        steps = np.arange(-_REACH, _REACH, 0.5)
        lightest = np.log(self.lightest[which] / strengths[which])
        useful = (steps >= lightest) & (profile.freedom(steps - 0.5) > _STRAIGHT)
        return np.union1d(steps[useful], [0.0])

    def restricted_likelihood(
        self, start: Floats, free: Bools, sizes: Floats
    ) -> tuple[Floats, bool]:
        """The ``free`` strengths that maximise it, and whether they settled.

        ``sizes`` has the number of independent observations behind each curve. Each sweep takes
        the global optimum along each strength in turn.
        """
        strengths = start.copy()
        for _ in range(_SWEEPS):
            moved = 0.0
            for which in np.flatnonzero(free).tolist():
                profile = self.profile(strengths, which)
                steps = self.steps(strengths, which, profile)
                step = self._best_step(profile, steps, max(sizes[which] - self.fixed, 1.0))
                strengths[which] *= np.exp(step)
                moved = max(moved, np.ptp(profile.freedom(np.array([0.0, step]))))
            if moved < 100 * _SETTLED or free.sum() == 1:
                return strengths, True
        return strengths, False

    def _best_step(self, profile: Profile, steps: Floats, evidence: float) -> float:
        def deviance(step: Floats) -> Floats:
            pivots = profile.pivots(step)
            squares = profile.squares - (profile.signal / pivots).sum(axis=1)
            spread = evidence * np.log(np.maximum(squares, self.floor))
            return spread + np.log(pivots).sum(axis=1) - pivots.shape[1] * step

        for _ in range(3):
            values = deviance(steps)
            best = int(np.argmin(values))
            around = steps[max(best - 1, 0) : best + 2]
            lowest, steps = (
                values[max(best - 1, 0) : best + 2],
                np.linspace(around[0], around[-1], 17),
            )
        return _vertex(around, lowest)

    def design_effects(self, strengths: Floats) -> Floats:
        """For each curve, its variance under the clusters over that with independent rows."""
        equations, rows = self.equations, self.equations.rows
        assert rows.group is not None
        fit = LeastSquares(equations, self.with_freedom(strengths, self.freedom(strengths) + 2))
        scores, cells = rows.weight * fit.residual, rows.by_row(np.arange(len(fit.fitted)))
        totals = sparse.csr_array((scores, (rows.group, cells))) @ equations.features
        clustered = dense_gram(totals, np.ones(totals.shape[0]))
        independent = dense_gram(equations.features, fit.residual_moments[1])
        loadings = fit.root[equations.penalised] @ fit.function_root.T
        effects = []
        for span in self.spans:
            spread = loadings[span].T @ self.gram[span, span] @ loadings[span]
            effects.append(np.vdot(spread, clustered) / (np.vdot(spread, independent) or np.inf))
        return np.maximum(effects, 1.0)

    def freedom(self, strengths: Floats) -> Floats:
        """Each curve's effective degrees of freedom, beyond its line."""
        root, _ = whiten(self._matrix(strengths))
        shares = ((self.gram @ root) * root).sum(axis=1)
        return np.array([shares[span].sum() for span in self.spans])

    def with_freedom(self, strengths: Floats, wanted: Floats) -> Floats:
        """Lighter penalties, each of which gives its curve the ``wanted`` degrees of freedom."""
        changed = strengths.copy()
        for which, target in enumerate(wanted):
            reference = strengths.copy()
            reference[which] = min(strengths[which], 1e4 * self.balanced[which])
            present = np.log(strengths[which] / reference[which])
            lightest = min(np.log(self.lightest[which] / reference[which]), present)
            steps = np.linspace(min(present, _REACH), lightest, 200)
            step = np.interp(target, self.profile(reference, which).freedom(steps), steps)
            changed[which] = reference[which] * np.exp(step)
        return changed


def _vertex(steps: Floats, values: Floats) -> float:
    """The lowest point of the parabola through three even steps, or else the best step."""
    if len(steps) < 3 or not 0 < (bend := values[0] - 2 * values[1] + values[2]) < np.inf:
        return float(steps[np.argmin(values)])
    return float(steps[1] + (steps[2] - steps[1]) * (values[0] - values[2]) / (2 * bend))


def cross_validated(
    equations: NormalEquations,
    start: Floats,
    free: Bools,
    criterion: Callable[[LeastSquares], float],
) -> Floats:
    """The strengths that minimise a criterion, searched one at a time from ``start``."""
    from scipy.optimize import minimize_scalar

    problem, strengths = Penalised(equations), start.copy()
    best = criterion(LeastSquares(equations, strengths))

    def score(step: float, which: int) -> float:
        trial = strengths * np.exp(step * (np.arange(len(start)) == which))
        return min(criterion(LeastSquares(equations, trial)), 1e300)

    for sweep in range(1 if free.sum() == 1 else 10):
        before = best
        for which in np.flatnonzero(free).tolist():
            centre = 0.0
            if sweep == 0:
                steps = problem.steps(strengths, which, problem.profile(strengths, which))[::-3]
                centre = steps[np.argmin([score(step, which) for step in steps])]
            lightest = np.log(problem.lightest[which] / strengths[which])
            bounds = max(centre - 1.5, min(lightest, centre)), centre + 1.5
            found = minimize_scalar(score, bounds=bounds, args=(which,), options={"xatol": 0.01})
            if found.fun < best:
                best, strengths[which] = found.fun, strengths[which] * np.exp(found.x)
        if best > before * (1 - _SETTLED):
            break
    return strengths
