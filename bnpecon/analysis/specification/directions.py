"""The ways in which a fit's model can depart from a null, each as features and a kernel."""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import sparse

from bnpecon.analysis.specification.nulls import Model, Term
from bnpecon.classical.engine.kernels import get_kernel
from bnpecon.classical.engine.local.table import Table
from bnpecon.classical.engine.semiparametric.rounding import membership
from bnpecon.classical.engine.sums import (
    CONTINUOUS,
    KINDS,
    ORDERED,
    Cloud,
    ProductKernel,
    polynomial_weights,
)
from bnpecon.classical.linear_part import LinearPart
from bnpecon.core.arrays import Floats, Points
from bnpecon.core.gram import scale_rows

# Bandwidths in units of each variable's spread, from a broad departure to a sharp one.
_LADDER = (1.0, 0.4, 0.16, 0.064)
_LEAST_IN_WINDOW = 25
_MOST_NODES = 1500


class Direction(NamedTuple):
    """A departure scores ``s @ kernel @ s``, summed over the sums s of residuals times each of
    the (points x nodes) ``features``. Without a kernel, it is the sum of their squares."""

    features: list[sparse.csr_array]
    kernel: Floats | None


def _departures(fit: Model, null: Model) -> Iterator[tuple[tuple[str, ...], Term | None]]:
    """Each function of some smooth variables, perhaps times a linear term, that the fit's model
    has and the null lacks."""
    smooth, kept = fit.sample.formula.smooth, set(null.sample.formula.smooth)
    groups: list[tuple[str, ...]] = [(name,) for name in smooth]
    groups += [pair for pair in combinations(smooth, 2) if frozenset(pair) in fit.joint]
    groups += [smooth] * (len(smooth) > 2 and len(groups) > len(smooth))
    yield from ((group, None) for group in groups if not kept >= {*group})
    for term in fit.sample.formula.terms:
        yield (), term
        for group in groups:
            if (pairs := {(term, name) for name in group}) <= fit.varying:
                yield from [(group, term)] * (not pairs <= null.varying)


def directions(fit: Model, null: Model, points: Points, mass: Floats) -> Iterator[Direction]:
    """Each departure at each scale, over the distinct ``points`` of the regressors."""
    sample, linear = fit.sample, LinearPart(fit.sample, [])
    columns = linear.matrix(points)
    for group, term in _departures(fit, null):
        factors = sparse.csc_array(np.ones((len(mass), 1)))
        if term is not None:
            factors = columns[:, linear.spans[sample.formula.terms.index(term)]].tocsc()
        if not group:
            yield Direction([factors.tocsr()], None)
            continue
        kinds = np.array([KINDS[sample.variables[name].kind] for name in group])
        table = Table(Cloud([points[name] for name in group]), None, mass, mass, mass[None])
        numbers = kinds == CONTINUOUS
        for share in _LADDER:
            near = sample.design.effective_size * share ** numbers.sum()
            if share < 1 and (near < _LEAST_IN_WINDOW or not numbers.any()):
                break
            # Any function of the regressors gives a valid test, so rounding costs only power.
            nodes = table.rounded(numbers * table.scales * share * numbers.sum() / 3)
            if (size := len(nodes.cloud)) > _MOST_NODES:
                break
            bandwidths = np.where(numbers, table.scales * share, 0.5 * (kinds == ORDERED))
            kernel = ProductKernel(get_kernel("gaussian"), kinds.tolist(), bandwidths)
            constant, members = [(0,) * len(group)], membership(nodes)
            weights = polynomial_weights(
                kernel, nodes.cloud, nodes.cloud, constant, np.ones((size, 1))
            )
            each = (factors[:, [k]].toarray()[:, 0] for k in range(factors.shape[1]))
            centred = (x - np.average(x, weights=mass) if term else x for x in each)
            yield Direction([scale_rows(members, values) for values in centred], weights)
