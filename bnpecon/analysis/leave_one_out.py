"""How well a fit predicts each row without it: exactly, or by importance sampling."""

from dataclasses import dataclass

import numpy as np

from bnpecon.classical.smoother import Smoother
from bnpecon.core.arrays import Floats, Ints, blocks
from bnpecon.core.cells import Cells
from bnpecon.core.design import Design
from bnpecon.core.progress import run_in_batches
from bnpecon.core.query import Query
from bnpecon.core.threads import get_threads, serial_blas
from bnpecon.intake import Evaluator
from bnpecon.models.posterior import Posterior
from bnpecon.results.elpd import smoothed_log_weights

_EVALUATIONS = 6e7
_FEWEST_DRAWS = 100
_ALWAYS_SMOOTHED = 300
_MILD_SPREAD = 0.25


@dataclass
class HeldOut:
    """By row, for one observation left out."""

    log_density: Floats
    mean: Floats | None = None
    penalty: Floats | None = None
    """How much better the observation scores when it stays in."""
    pareto_k: Floats | None = None


def held_out(fitted: Evaluator, with_mean: bool = False) -> HeldOut:
    """Each row's leave-one-out log density, and for a regression perhaps its prediction."""
    fitted.sample.require_rows("Leaving a row out")
    if isinstance(fitted, Posterior):
        return _importance_sampled(fitted, with_mean)
    assert isinstance(fitted, Smoother)
    if fitted.sample.is_density:
        return HeldOut(fitted.leave_one_out_log_density())
    design, outcome, mean = (
        fitted.sample.design,
        fitted.sample.outcome.values,
        fitted.leave_one_out(),
    )
    log_density = _normal_scores(outcome - mean, design)
    if (unknown := np.isnan(mean)).any():
        # Where the others say nothing of a row, as when it is alone in its category, they still
        # give the outcome's distribution.
        stretch = 1 / (1 - design.weight / design.count / design.weight.sum())
        errors = (outcome - np.average(outcome, weights=design.weight)) * stretch
        log_density[unknown] = _normal_scores(errors, design)[unknown]
    return HeldOut(log_density, mean)


def _normal_scores(errors: Floats, design: Design) -> Floats:
    """Log normal densities of errors, each with the mean square of the others as variance."""
    squares, own = errors**2, design.weight / design.count
    known = np.isfinite(squares)
    others = design.weight[known] @ squares[known] - own * squares
    variance = np.maximum(others / (design.weight[known].sum() - own), np.finfo(float).tiny)
    return np.asarray(-0.5 * (np.log(2 * np.pi * variance) + squares / variance))


def _importance_sampled(fitted: Posterior, with_mean: bool) -> HeldOut:
    """Plain importance sampling for all distinct rows, then Pareto smoothing where it matters.

    With very many rows no one of them moves the posterior, and fewer draws do for the first pass.
    """
    design = fitted.sample.design
    cells = Cells.of([fitted.distinct_rows().index, design.power / design.count])
    rows = cells.example
    wanted = max(_EVALUATIONS / len(rows), _FEWEST_DRAWS)
    kept = fitted.posterior.isel(draw=slice(None, None, max(int(fitted.draw_count / wanted), 1)))
    thinned = type(fitted)(fitted.sample, fitted.options, kept)
    found = np.empty((5, len(rows)))

    def fill(block: slice) -> None:
        found[:, block] = _reweighted(thinned, rows[block], with_mean, smooth=False)

    parts = list(blocks(len(rows), 8 * thinned.draw_count))
    with serial_blas():
        run_in_batches("Leaving rows out", fill, parts, get_threads())
    spread = found[4]
    cut = min(_MILD_SPREAD, np.sort(spread)[-_ALWAYS_SMOOTHED:][0])
    influential = np.flatnonzero(spread >= cut)
    for block in blocks(len(influential), fitted.draw_count):
        chosen = influential[block]
        found[:, chosen] = _reweighted(fitted, rows[chosen], with_mean, smooth=True)
    return HeldOut(*found[:4, cells.index])


def _reweighted(fitted: Posterior, rows: Ints, with_mean: bool, smooth: bool) -> Floats:
    """The fields of `HeldOut` for some rows, then the spread of their log weights."""
    sample = fitted.sample
    log_likelihood = fitted.log_likelihood(rows)
    log_weights = -(sample.design.power[rows] / sample.design.count[rows]) * log_likelihood
    spread, shapes, mean = log_weights.std(axis=0), *np.full((2, len(rows)), np.nan)
    if smooth:
        smoothed, shapes = smoothed_log_weights(np.ascontiguousarray(log_weights.T))
        log_weights = smoothed.T
    weights = np.exp(log_weights - log_weights.max(axis=0))
    weights /= weights.sum(axis=0)
    top = log_likelihood.max(axis=0)
    likelihood = np.exp(log_likelihood - top)
    with np.errstate(divide="ignore"):
        log_density = top + np.log(np.einsum("sr,sr->r", weights, likelihood))
    penalty = top + np.log(likelihood.mean(axis=0)) - log_density
    if with_mean:
        mean = np.einsum("sr,sr->r", weights, fitted.evaluate(Query(sample.points).take(rows)))
    return np.array([log_density, mean, penalty, shapes, spread])
