"""Penalised splines: the smoother, and the choice of its knots and penalties."""

from collections.abc import Mapping
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bnpecon.classical.basis_smoother import BasisSmoother, check_size, observations, regressors
from bnpecon.classical.engine.forms import Form, penalised_curve
from bnpecon.classical.engine.held_out import Criterion, grouped, within_bulk
from bnpecon.classical.engine.least_squares import LeastSquares, NormalEquations
from bnpecon.classical.engine.penalties import Penalised, cross_validated
from bnpecon.classical.engine.placement import Support, find_supports
from bnpecon.classical.series import by_curve, least_size
from bnpecon.classical.smoother import read_folds
from bnpecon.core.arrays import Bools, Floats
from bnpecon.core.errors import (
    ConvergenceWarning,
    InputError,
    check_choice,
    check_count,
    check_positive,
    warn,
)
from bnpecon.core.threads import parallel_map
from bnpecon.intake import Sample

Penalty = float | Mapping[str, float] | str

_MOST_KNOTS = 1200


class PenalisedSmoother(BasisSmoother):
    r"""Minimises $\sum_i w_i (y_i - m(x_i))^2 + \sum_j \lambda_j \int f_j''(x)^2 dx$."""

    fullness = 0.85
    """The degrees of freedom per knot above which a curve is given more knots."""

    def _components(self) -> pd.DataFrame:
        curves = self.options["form"]["curves"]
        knots = {name: len(c["breaks"]) for name, c in curves.items() if "breaks" in c}
        table = self.term_freedom().to_frame("edf")
        table["penalty"] = pd.Series(self.options["strengths"], list(knots), dtype=float)
        return table.assign(knots=[knots.get(name, 0) for name in table.index])

    def stored(self) -> dict[str, Any]:
        table = self._components()
        stored: dict[str, Any] = {name: ("variable", table[name].to_numpy()) for name in table}
        stored["variable"] = ("variable", list(table.index))
        return stored | {"cv_score": self._score(self.fit)}

    def _score(self, fit: LeastSquares) -> float:
        return Criterion(np.ones(len(self.sample), bool), groups=False)(fit)

    def criterion(self) -> pd.DataFrame:
        table, lines = self._components().dropna(), []
        for which, (name, strength) in enumerate(table["penalty"].items()):
            for factor in np.logspace(-3, 3, 25):
                strengths = np.where(np.arange(len(table)) == which, factor, 1) * table["penalty"]
                fit = LeastSquares(self.equations, list(strengths))
                lines.append((name, strength * factor, self._score(fit)))
        return pd.DataFrame(lines, columns=["variable", "value", "criterion"])

    def facts(self) -> dict[str, Any]:
        return {
            "penalty": self.options["penalty"],
            "effective degrees of freedom": float(self.fit.freedom.sum()),
        } | super().facts()

    def tables(self) -> dict[str, pd.DataFrame]:
        return {"Smooth terms": self._components()}


def fit_penalised(
    kind: type[PenalisedSmoother],
    sample: Sample,
    options: dict[str, Any],
    *,
    penalty: Penalty,
    knots: int | Mapping[str, int] | None,
    first_knots: int,
    folds: int | None,
    seed: int,
) -> PenalisedSmoother:
    """A smoother with its penalties chosen, and with knots enough.

    A curve whose ``knots`` are not given starts with ``first_knots``, and gets twice as many
    for as long as they, and not its penalty, limit it.
    """
    rule, given = _read_penalty(sample, penalty, folds)
    counts = {k: check_count("knots", n, 1) for k, n in by_curve(sample, "knots", knots).items()}
    rows, model = observations(sample), regressors(sample)
    supports = find_supports(rows.points, model.curves)
    growing = [name for name in supports if name not in counts]
    counts = dict.fromkeys(growing, first_knots) | counts
    searched = rows
    if rule == "cv":
        searched = grouped(rows, least_size(sample), read_folds(sample, folds), seed)
    while True:
        curves = {name: penalised_curve(each, counts[name]) for name, each in supports.items()}
        form = {"curves": curves, "interactions": False}
        expansion = model.expand(form)
        check_size(expansion, len(rows.point_weight))
        problem = Penalised(NormalEquations(expansion, rows))
        names = [name for name, curve in curves.items() if "breaks" in curve]
        free = np.array([name not in given for name in names], bool)
        start = np.where(free, 10 * problem.balanced, [given.get(name, 0.0) for name in names])
        strengths = _restricted_likelihood(problem, sample, start, free)
        if rule == "cv":
            equations = NormalEquations(expansion, searched, problem.equations.features)
            criterion = Criterion(within_bulk(searched, supports))
            strengths = cross_validated(equations, strengths, free, criterion)
        freedom = problem.freedom(strengths)
        fit = LeastSquares(problem.equations, strengths)
        roomy = [
            k for k in names if k in growing and counts[k] < min(len(supports[k]) - 2, _MOST_KNOTS)
        ]
        used = dict(zip(names, freedom, strict=True))
        tight = {name for name in roomy if used[name] > kind.fullness * counts[name]}
        tight |= _with_patterns(fit, {name: (supports[name], counts[name]) for name in roomy})
        if not tight:
            break
        counts |= {name: 2 * counts[name] for name in tight}
        del problem, fit  # so that two bases are never in memory together
    twin = _twin(form, supports, problem, strengths)
    affordable = model.expand(twin["form"]).size < 0.75 * sample.design.observations
    tuning = {"form": form, "strengths": strengths.tolist(), "penalty": rule, "folds": folds}
    smoother = kind(sample, options | tuning | {"twin": twin if affordable else None})
    smoother.rows, smoother.expansion, smoother.equations = rows, expansion, problem.equations
    smoother.fit = fit
    smoother.check_rank()
    return smoother


def _twin(
    form: Form, supports: dict[str, Support], problem: Penalised, strengths: Floats
) -> dict[str, Any]:
    """Splines with half again the degrees of freedom, held in by their knots and hardly at all
    by a penalty. A penalty that is only lighter still straightens the ends, and biases them."""
    curves, light = dict(form["curves"]), []
    names = [name for name, curve in curves.items() if "breaks" in curve]
    for k, (name, freedom) in enumerate(zip(names, problem.freedom(strengths), strict=True)):
        before = len(curves[name]["breaks"]) - 1
        curves[name] = penalised_curve(supports[name], min(round(1.5 * freedom) + 2, _MOST_KNOTS))
        # The balance of data and penalty moves with the fourth power of the knots' spacing.
        balanced = problem.balanced[k] * (before / (len(curves[name]["breaks"]) - 1)) ** 4
        light.append(float(min(1e-4 * balanced, strengths[k])))
    return {"form": form | {"curves": curves}, "strengths": light}


def _with_patterns(fit: LeastSquares, curves: dict[str, tuple[Support, int]]) -> set[str]:
    """Of variables with their supports and knots, those along which the residuals vary far more
    than by chance.

    A wave that is too fast for the knots looks like noise, so the fit is smooth and its degrees
    of freedom give no sign of it.
    """
    names = [name for name, (_, knots) in curves.items() if knots <= _MOST_KNOTS / 10]
    if not names:
        return set()
    rows, moments = fit.rows, fit.residual_moments

    def shows(name: str) -> bool:
        (low, high), size = curves[name][0].bulk, 6 * curves[name][1]
        place = (rows.points[name] - low) * (size / (high - low)) + 1e-6
        bins = place.clip(0, size - 1, out=place).astype(np.int64)
        totals, variances = (np.bincount(bins, each) for each in moments)
        if rows.group is not None:
            shares = sparse.csr_array((rows.weight * fit.residual, (rows.by_row(bins), rows.group)))
            variances = shares.power(2).sum(axis=1)
        ratios = totals[variances > 0] ** 2 / variances[variances > 0]
        return bool(ratios.sum() > len(ratios) + 4 * np.sqrt(2 * len(ratios)))

    return set(compress(names, parallel_map(shows, names)))


def _read_penalty(
    sample: Sample, penalty: Penalty, folds: int | None
) -> tuple[str, dict[str, float]]:
    """The rule, and the strengths that are given."""
    if folds is not None and not (isinstance(penalty, str) and penalty == "cv"):
        raise InputError("folds needs penalty='cv'.")
    if isinstance(penalty, str) or penalty is None:
        check_choice("penalty", penalty, ["reml", "cv"])
        return penalty, {}
    given = by_curve(sample, "penalty", penalty)
    return "given", {name: check_positive("penalty", each) for name, each in given.items()}


def _restricted_likelihood(
    problem: Penalised, sample: Sample, start: Floats, free: Bools
) -> Floats:
    sizes = np.full(len(start), sample.design.effective_size)
    strengths, settled = problem.restricted_likelihood(start, free, sizes)
    if sample.design.cluster is not None and free.any():
        # Shocks that a cluster shares would pass for signal. A curve that has followed them
        # hides some of their effect, so it is measured a second time.
        for _ in range(2):
            effects = problem.design_effects(strengths)
            strengths, settled = problem.restricted_likelihood(strengths, free, sizes / effects)
            if effects.max() < 1.5:
                break
    if not settled:
        warn(
            "The penalties did not settle, which happens when one smooth variable is nearly a "
            "function of the others. Drop one, or give penalty.",
            ConvergenceWarning,
        )
    return strengths
