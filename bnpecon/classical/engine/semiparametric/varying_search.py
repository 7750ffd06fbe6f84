"""The cross-validated bandwidths of a model with varying coefficients."""

import numpy as np

from bnpecon.classical.engine.local.choice import Choice
from bnpecon.classical.engine.local.model import LocalModel
from bnpecon.classical.engine.local.selection import rescaled
from bnpecon.classical.engine.local.table import Table
from bnpecon.classical.engine.search import Categorical, Continuous, Criterion, minimise, refine
from bnpecon.classical.engine.semiparametric.rounding import coarsened, point_of, thinned
from bnpecon.classical.engine.semiparametric.varying import Products, VaryingFit
from bnpecon.core.arrays import Floats
from bnpecon.core.progress import progress

FINENESS = (30, 6)
"""The steps to a bandwidth of the lattice that many untied rows are moved to."""

_EXACT_PRODUCTS = 2e7
_SEARCH_POINTS = 1000


def exact_points(width: int) -> float:
    """Return how many points can be fitted as they are, with this many covariates."""
    return _EXACT_PRODUCTS**0.5 / width


def criterion(model: LocalModel, table: Table) -> Criterion:
    """Return the cross-validation score as a function of all bandwidths."""
    rows = Products(table)
    return lambda h: VaryingFit(rows, model.kernel(h), model.powers).cross_validation()


def choose_varying(model: LocalModel, table: Table, given: Floats) -> Choice:
    """Fill in the bandwidths that are NaN: search globally on a coarse lattice, then nearby."""
    free, part = np.isnan(given), table
    if np.count_nonzero(model.continuous & (np.array(table.cloud.varieties) > 64)) > 2:
        part = _some_points(table)
    coarse, steps = coarsened(model, part)
    least = model.least_bandwidths(part)
    numbers = max(int(model.continuous.sum()), 1)
    smallest = part.scales * min(0.06, 2 * part.observations ** (-1 / numbers))

    def search(table: Table, floor: Floats, start: Floats | None = None) -> Floats:
        score, bandwidths = criterion(model, table), given.copy()
        dimensions = [
            Continuous(part.scales[axis], floor[axis], np.inf, smallest[axis])
            if model.continuous[axis]
            else Categorical()
            for axis in np.flatnonzero(free)
        ]
        with progress("Choosing bandwidths", (50 if start is None else 8) * free.sum()) as advance:

            def watched(chosen: Floats) -> float:
                advance(1)
                bandwidths[free] = chosen
                return score(bandwidths)

            rough = model.shape.smoothness < 2 and table is part
            if start is None:
                best = minimise(
                    watched, dimensions, rough=rough, tolerance=1e-3 if table is part else 1e-2
                )
            else:
                best = refine(watched, dimensions, start[free])
        bandwidths[free] = best.bandwidths
        return bandwidths

    found = search(coarse, np.maximum(least, steps / 2))
    if coarse is not part:
        fine = thinned(part, model.kernel(found), FINENESS, exact_points(len(table.means) - 1))
        found = search(fine, least, found)
    if (share := part.observations / table.observations) < 1:
        found = np.where(free, rescaled(model, table, found, share), given)
    return Choice(found, share)


def _some_points(table: Table) -> Table:
    """The rows at a fixed random choice of the points."""
    rank = np.random.default_rng(0).permutation(len(table.cloud))
    if len(rank) <= _SEARCH_POINTS:
        return table
    return table.take(np.flatnonzero(rank[point_of(table)] < _SEARCH_POINTS))
