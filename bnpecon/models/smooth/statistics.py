"""One pass over the rows: the standardised sufficient statistics that the samplers need."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bnpecon.core.arrays import Floats
from bnpecon.core.gram import dense, weighted_gram, whiten
from bnpecon.core.location import weighted_deviation
from bnpecon.models.samplers.smooth.problem import Problem
from bnpecon.models.smooth.knots import Knots
from bnpecon.models.smooth.prior import SmoothPrior
from bnpecon.models.smooth.terms import Regressors, Terms


@dataclass(frozen=True)
class Standardised:
    """A problem in standard units, and the way back to those of the data.

    The outcome is ``centre + unit * y``, the coefficients are ``shift + scale * theta``, and each
    eta is ``eta_units`` times its standard value.
    """

    problem: Problem
    centre: float
    unit: float
    shift: Floats
    scale: Floats
    eta_units: Floats


def standardise(terms: Terms, knots: dict[str, Knots], prior: SmoothPrior) -> Standardised:
    """Reduce the rows, with the outcome in standard deviations and each x in its spread."""
    y, power = terms.sample.outcome.values, terms.sample.design.power
    centre, unit = float(np.average(y, weights=power)), weighted_deviation(y, power)
    unit = unit if np.ptp(y) else 1.0  # a subsample may be constant
    prior, scales = prior.standardised(centre, unit), terms.regressors.scale
    assert prior.coefficient_sd and prior.variance_scale

    spreads = np.array([knots[curve.variable].spread for curve in terms.curves])
    per = np.array([1 if c.column is None else 1 / scales[c.column] for c in terms.curves])
    sizes = [len(curve.knots) for curve in terms.curves]
    linear = prior.coefficient_sd / scales[terms.linear]
    slopes = np.concatenate([knots[curve.variable].slope_units for curve in terms.curves])
    pairs = per.repeat(sizes)[:, None] * np.column_stack([np.ones(len(slopes)), slopes])
    factors = sparse.diags_array(np.concatenate([pairs.ravel(), linear]))

    gram, moments = sparse.csr_array(factors.shape), np.zeros(factors.shape[0])
    for rows, points in terms.row_blocks():
        features = terms.state_matrix(points)
        gram += sparse.csr_array(weighted_gram(features, power[rows]))
        moments += (power[rows] * (y[rows] - centre) / unit) @ features
    count = float(power.sum())
    problem = Problem(
        tuple(prior.walk(knots[c.variable], first=c is terms.curves[0]) for c in terms.curves),
        gram=(factors @ gram @ factors).tocsr(),
        moments=factors @ moments,
        squares=float(power @ ((y - centre) / unit) ** 2),
        count=count,
        variance_shape=prior.variance_shape,
        variance_scale=prior.variance_scale,
    )
    scale = unit * np.concatenate([per.repeat(sizes), linear])
    shift = np.where(np.arange(len(scale)) < sizes[0], centre, 0.0)
    return Standardised(problem, centre, unit, shift, scale, (unit * per / spreads) ** 2)


def collinear(regressors: Regressors, varying: dict[str, str]) -> tuple[list[str], list[str]]:
    """The smooth variables, and the columns, that a constant and the terms before them explain.

    A curve holds every straight line, so the smooth variables come first, then the columns whose
    coefficients vary.
    """
    sample, weight = regressors.sample, regressors.sample.design.weight
    smooth = [variable for variable in sample.smooth if variable.is_continuous]
    if len(smooth) == 1 and not regressors.names:
        return [], []
    lines = [
        np.ones(len(sample)),
        *(v.values - np.average(v.values, weights=weight) for v in smooth),
    ]
    columns = range(len(regressors.names))
    order = list(
        dict.fromkeys([i for t in varying for i in columns[regressors.spans[t]]] + [*columns])
    )
    matrix = sparse.hstack(
        [sparse.csr_array(np.column_stack(lines)), regressors.matrix(sample.points)[:, order]],
        format="csr",
    )
    _, kept = whiten(dense(weighted_gram(matrix, weight)))
    return (
        [variable.name for variable, keep in zip(smooth, kept[1:], strict=False) if not keep],
        [
            regressors.names[i]
            for i, keep in zip(order, kept[len(lines) :], strict=True)
            if not keep
        ],
    )
