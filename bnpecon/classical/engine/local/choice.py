"""From the name of a rule to a regression's bandwidths."""

from typing import NamedTuple

import numpy as np

from bnpecon.classical.engine.local.binned import mesh_steps
from bnpecon.classical.engine.local.criteria import corrected_aic, cross_validation
from bnpecon.classical.engine.local.model import LocalModel
from bnpecon.classical.engine.local.rules import lpoly, plug_in, rule_of_thumb, slope_correction
from bnpecon.classical.engine.local.selection import (
    Search,
    coarse_steps,
    pilot_bandwidths,
    rescaled,
    stand_in,
    subsample,
)
from bnpecon.classical.engine.local.table import Table
from bnpecon.core.arrays import Floats
from bnpecon.core.location import weighted_quantiles
from bnpecon.core.progress import progress

RULES = ("cv-ls", "cv-gradient", "aic", "rule-of-thumb", "plug-in", "lpoly")
SEARCH_ROWS = 4000
"""By default, the most rows searched where only all-pairs sums will do."""

_FORMULAS = {"rule-of-thumb": rule_of_thumb, "plug-in": plug_in, "lpoly": lpoly}
_PAIR = 8  # nanoseconds
_PROFILE = 31


class Choice(NamedTuple):
    """Bandwidths, and the share of the observations that chose them."""

    bandwidths: Floats
    share: float


def searched_part(model: LocalModel, table: Table, search_rows: int | None) -> tuple[Table, float]:
    """Return a subsample and its share, if neither ties nor bins make the whole table quick."""
    if search_rows is None or len(table.cloud) <= search_rows:
        return table, 1.0
    usual = pilot_bandwidths(model, table)
    if coarse_steps(model, table).any() or model.cost(table, usual) < _PAIR * search_rows**2:
        return table, 1.0
    return subsample(table.merged(), search_rows)


def choose(
    model: LocalModel, table: Table, rule: str, given: Floats, search_rows: int | None = SEARCH_ROWS
) -> Choice:
    """Fill in the bandwidths that are NaN in `given`.

    Rules other than ``"cv-ls"`` and ``"aic"`` concern numbers; categories are cross-validated.
    """
    part, share = searched_part(model, table, search_rows)
    found = given.copy()
    if rule in _FORMULAS:
        steps = coarse_steps(model, part) / 2
        formula = _FORMULAS[rule](model, stand_in(model, part, steps))
        found[model.continuous] = np.maximum(
            formula, model.least_bandwidths(part)[model.continuous]
        )
        found = np.where(np.isnan(given), found, given)
    if np.isnan(found).any():
        found = Search(
            model, part, found, corrected_aic if rule == "aic" else cross_validation
        ).run()
    if rule == "cv-gradient":
        found = _for_slopes(model, part, found, np.isnan(given) & model.continuous)
    if share < 1:
        found = rescaled(model, table, found, share, extra=2 * (rule == "cv-gradient"))
    return Choice(np.where(np.isnan(given), found, given), share)


def profiles(
    model: LocalModel, table: Table, rule: str | None, bandwidths: Floats, search_rows: int | None
) -> list[tuple[Floats, Floats]]:
    """Return, for each variable, bandwidths around its own and the criterion at each."""
    part, share = searched_part(model, table, search_rows)
    search = Search(model, part, bandwidths, corrected_aic if rule == "aic" else cross_validation)
    lines = []
    for bandwidth, scale, least, continuous in zip(
        bandwidths, table.scales, search.least, model.continuous, strict=True
    ):
        line = np.linspace(0, 1, _PROFILE) ** 3
        if continuous:
            middle = np.clip(bandwidth, 4 * least, max(scale, 4 * least))
            line = np.geomspace(middle / 4, 8 * middle, _PROFILE)
        lines.append(np.union1d(line, [bandwidth] if 0 < bandwidth < np.inf else []))
    finest = np.array([line[0] for line in lines])
    criterion = search.criterion_near(np.where(model.continuous, 2 * finest, 0.5))[0]
    scores = []
    with progress("Criterion", sum(map(len, lines))) as advance:
        for axis, line in enumerate(lines):
            scores.append(np.empty(len(line)))
            for k, value in enumerate(line):
                point = np.where(np.arange(len(lines)) == axis, value, bandwidths)
                scores[axis][k] = criterion(rescaled(model, table, point, 1 / share))
                advance(1)
    return list(zip(lines, scores, strict=True))


def _for_slopes(model: LocalModel, table: Table, start: Floats, scaled: np.ndarray) -> Floats:
    """Widen the bandwidths by the factor at which the slopes best match those of a higher degree.

    At huge bandwidths both fits are blind to the same detail, and agree again. So the first
    minimum is taken, going up from below the bandwidths for the mean.
    """
    axes = [axis for axis, ceiling in enumerate(model.ceilings) if ceiling]
    if not axes or not np.isfinite(start[scaled]).any():
        return start
    model = model._replace(degree=max(model.degree, 1))
    reference = model._replace(degree=model.order + 1)
    table = stand_in(model, table, mesh_steps(table, model.kernel(start), (8, 2)))
    # Slopes at the edges are so noisy that they would drown the rest.
    weight = table.columns[0].copy()
    for values in table.cloud.coordinates[axes]:
        low, high = weighted_quantiles(values, table.columns[0], [0.05, 0.95])
        weight *= (values >= low) & (values <= high)
    inner = table.cloud.take(np.flatnonzero(weight))

    def disagreement(logarithm: float) -> float:
        bandwidths, slopes = np.where(scaled, start * np.exp(logarithm), start), []
        for fit in (model.fit(table, bandwidths), reference.fit(table, bandwidths)):
            solution = fit.system.solve(fit.sums(inner), fit.least_mass)
            slopes.append(solution.coefficients[:, 0, 1 : 1 + len(axes)] * table.scales[axes])
        return float(weight[weight > 0] @ ((slopes[0] - slopes[1]) ** 2).sum(axis=1))

    if not len(inner) or reference.powers == model.powers:
        return start
    grid, values = np.arange(-3, 20) * 0.12, []
    for logarithm in grid:
        values.append(disagreement(logarithm))
        if len(values) > 4 and values[-1] > 1.2 * min(values):
            break
    best = int(np.argmin(values))
    logarithm = grid[best]
    if 0 < best < len(values) - 1:
        left, middle, right = values[best - 1 : best + 2]
        logarithm += 0.06 * (left - right) / (left - 2 * middle + right)
    return np.where(scaled, start * np.exp(logarithm) * slope_correction(model, reference), start)
