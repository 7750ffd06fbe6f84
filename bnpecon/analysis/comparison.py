"""Bayesian and classical fits on one score: `loo` and `compare`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bnpecon.analysis.evaluators import evaluator
from bnpecon.analysis.leave_one_out import held_out
from bnpecon.core.arrays import Floats, Ints
from bnpecon.core.errors import ConvergenceWarning, DataWarning, InputError, check_memory, warn
from bnpecon.intake import Evaluator, Sample
from bnpecon.results import Result
from bnpecon.results.elpd import elpd_data, pareto_limit, ranked


def loo(fit: Result) -> Any:
    """The leave-one-out log predictive density, as ArviZ's ``ELPDData``.

    A Bayesian fit uses Pareto-smoothed importance sampling, with no draws by rows array. A
    classical fit is left out exactly at its tuning; a regression predicts a normal density whose
    variance is the mean squared leave-one-out error. On heaped data a density is averaged over an
    interval around each row, whose width is the attribute ``interval_width``.
    """
    fitted = evaluator(fit)
    return _scored(fitted, _observations(fitted.sample), "The fit")


def compare(fits: Mapping[Any, Result]) -> pd.DataFrame:
    """Rank labelled fits of the same rows and outcome by `loo`, in ArviZ's table, best first.

    ``attrs["interval_width"]`` of the table gives the width by which heaped data were scored.

    Examples
    --------
    >>> import bnpecon as bnp
    >>> galaxies = bnp.datasets.galaxies()
    >>> kernel = bnp.classical.kernel_density("velocity", galaxies)
    >>> normal = bnp.classical.normal_density("velocity", galaxies)
    >>> list(bnp.compare({"normal": normal, "kernel": kernel}).index)
    ['kernel', 'normal']
    """
    if not isinstance(fits, Mapping) or len(fits) < 2:
        raise InputError(
            "compare needs a dict of two or more fits, such as {'a': fit, 'b': other}."
        )
    fitted = {label: evaluator(fit) for label, fit in fits.items()}
    (first_label, first), orders = next(iter(fitted.items())), {}
    for label, each in fitted.items():
        orders[label] = _paired(each.sample, first.sample)
        if orders[label] is None:
            raise InputError(
                f"{label!r} and {first_label!r} are fits of different rows, outcomes, weights or "
                f"top codes ({each.sample.design.observations:,.0f} rows of "
                f"{each.sample.outcome.name!r} and {first.sample.design.observations:,.0f} of "
                f"{first.sample.outcome.name!r}). Fit both to the same complete rows."
            )
    records = {label: _scored(each, orders[label], repr(label)) for label, each in fitted.items()}
    table = ranked(records)
    table.attrs["interval_width"] = records[first_label].interval_width
    return table


def _observations(sample: Sample) -> Ints:
    """The row of each observation, so that frequency weights score as repeated rows."""
    sample.require_rows("Leaving a row out")
    check_memory(4 * sample.design.observations, "A score for each observation", "Use a subset.")
    return sample.design.observation_rows()


def _outcomes(sample: Sample) -> Floats:
    """What is scored in each row, and its weight: variables by rows."""
    scored = sorted(sample.smooth, key=lambda v: v.name) if sample.is_density else [sample.outcome]
    censored = np.zeros(len(sample)) if sample.censored is None else sample.censored
    return np.array(
        [sample.design.weight / sample.design.count, censored, *(v.values for v in scored)]
    )


def _paired(sample: Sample, reference: Sample) -> Ints | None:
    """The sample's rows in the order of the reference's observations; None if they differ."""
    rows, wanted = _observations(sample), _observations(reference)
    values, target = _outcomes(sample), _outcomes(reference)[:, wanted]
    if (len(values), len(rows)) != target.shape:
        return None
    tolerance = 1e-6 * np.ptp(target, axis=1, keepdims=True) + 1e-12 * np.abs(target)
    if not (np.abs(values[:, rows] - target) <= tolerance).all():
        own = np.lexsort([sample.labels[rows], *values[2:, rows]])
        rows = rows[own[np.argsort(np.lexsort([reference.labels[wanted], *target[2:]]))]]
    return rows if (np.abs(values[:, rows] - target) <= tolerance).all() else None


def _scored(fitted: Evaluator, rows: Any, label: str) -> Any:
    sample, found = fitted.sample, held_out(fitted)
    weight = (sample.design.weight / sample.design.count)[rows]
    scores = weight * found.log_density[rows]
    shapes = None if found.pareto_k is None else found.pareto_k[rows]
    draws = 0 if shapes is None else fitted.draw_count
    if impossible := int(np.isneginf(scores).sum()):
        warn(f"{label} gives {impossible:,} left-out rows no chance, so it scores -∞.", DataWarning)
    if shapes is not None and (unreliable := int((shapes > pareto_limit(draws)).sum())):
        warn(
            f"{label} has {unreliable:,} rows so influential that their leave-one-out scores are "
            "unreliable; see pareto_k.",
            ConvergenceWarning,
        )
    parameters = np.nan if found.penalty is None else float(weight @ found.penalty[rows])
    record = elpd_data(scores, parameters, shapes, draws)
    widths = zip(sample.smooth, sample.score_widths, strict=True) if sample.is_density else ()
    # Past pandas's own handling of attributes, since the older record is a Series.
    object.__setattr__(record, "interval_width", {v.name: float(w) for v, w in widths if w})
    return record
