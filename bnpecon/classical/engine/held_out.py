"""Cross-validation of least squares, from one fit to all rows."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from bnpecon.classical.engine.least_squares import LeastSquares, NormalEquations, Observations
from bnpecon.classical.engine.placement import Support
from bnpecon.core.arrays import Bools, Floats, blocks
from bnpecon.core.gram import group_grams
from bnpecon.core.jit import vectorised
from bnpecon.core.threads import parallel_map

# More clusters than this leave in batches, each cluster whole.
MOST_GROUPS = 200
# A fit without some rows has lost a direction when less than this share of its information stays.
_LOST = 1e-8
_MOST_WORK = 1e10


class HeldOut(NamedTuple):
    """Each row's error when it leaves, and whether the other rows determine its prediction.

    Where they do not, the undetermined part of the prediction keeps its value from all rows.
    """

    error: Floats
    determined: Bools


def leverage(fit: LeastSquares) -> Floats:
    """For each row, the weight of one of its observations in its own fitted value."""
    rows, features = fit.rows, fit.equations.features
    forms, inverse = np.empty(features.shape[0]), fit.inverse
    columns = np.asarray(features.indices, np.int32).view(np.uint32).reshape(len(forms), -1)
    values = features.data.reshape(columns.shape)
    parallel_map(
        lambda block: _quadratic_forms(columns[block], values[block], inverse, forms[block]),
        blocks(len(forms), columns.shape[1] ** 2),
    )
    return rows.by_row(forms) * (rows.weight / rows.count)


@vectorised
def _quadratic_forms(columns: Any, values: Floats, matrix: Floats, forms: Floats) -> None:
    for row in range(len(forms)):
        total = 0.0
        for a in range(columns.shape[1]):
            column = columns[row, a]
            inner = 0.5 * matrix[column, column] * values[row, a]
            for b in range(a):
                inner += matrix[column, columns[row, b]] * values[row, b]
            total += inner * values[row, a]
        forms[row] = 2.0 * total


def leave_one_out(fit: LeastSquares) -> HeldOut:
    """One observation leaves: the error is the residual over one minus the leverage."""
    stays = 1 - leverage(fit)
    determined = stays > _LOST
    return HeldOut(fit.residual / np.where(determined, stays, 1.0), determined)


def leave_groups_out(fit: LeastSquares) -> HeldOut:
    """Each group leaves in turn; no point may belong to two, as after `grouped`."""
    rows, root = fit.rows, fit.function_root
    assert rows.group is not None
    group = np.empty(len(rows.point_weight), np.int64)
    group[rows.by_row(np.arange(len(group)))] = rows.group
    missed = rows.point_sum - rows.point_weight * fit.fitted
    shift, doubt = np.empty((2, len(group)))
    size, rank = root.shape
    for block in blocks(int(group.max()) + 1, size**2):
        inside = np.flatnonzero((group >= block.start) & (group < block.stop))
        features = fit.equations.features
        features = features if len(inside) == len(group) else features[inside]
        own, count = group[inside] - block.start, block.stop - block.start
        # With each group's functions numbered apart, one product serves all groups.
        shifted = features.indices + np.repeat(own * size, fit.equations.expansion.width)
        apart = sparse.csr_array(
            (features.data, shifted, features.indptr), (len(own), count * size)
        )
        leaves = root.T @ group_grams(features, rows.point_weight[inside], own, count) @ root
        score = (apart.T @ missed[inside]).reshape(count, size) @ root
        # A direction that was lost magnifies this probe by the reciprocal of the ridge.
        probe = np.broadcast_to(_LOST * np.cos(np.arange(rank)), score.shape)
        solved = np.linalg.solve((1 + _LOST) * np.eye(rank) - leaves, np.stack([score, probe], -1))
        shift[inside], doubt[inside] = (apart @ (root @ solved).reshape(-1, 2)).T
    determined = doubt**2 * rows.point_weight.sum() < 1e-6
    return HeldOut(fit.residual + rows.by_row(shift), rows.by_row(determined))


def unshrunk_residuals(fit: LeastSquares) -> Floats:
    """Residuals whose scores make up for the fit's having followed the noise.

    A rich basis does so most where data are sparse, which one common factor would miss. These
    are the jackknife's residuals, of observations (HC3) or of clusters.
    """
    equations, group = fit.equations, fit.rows.group
    if group is None or min(group.max(), MOST_GROUPS) * len(fit.inverse) ** 3 > _MOST_WORK:
        return leave_one_out(fit).error
    rows = grouped(fit.rows, None)
    features = equations.features if fit.rows.cell is None else None
    return leave_groups_out(
        LeastSquares(NormalEquations(equations.expansion, rows, features), fit.strengths)
    ).error


def grouped(rows: Observations, folds: int | None, seed: int = 0) -> Observations:
    """The rows with the groups that cross-validation leaves out: folds, or else any clusters."""
    rng = np.random.default_rng(seed)
    source, share = np.arange(len(rows.outcome)), np.ones(len(rows.outcome))
    if rows.group is not None:
        dealt = np.arange(rows.group.max() + 1)
        group = (dealt % MOST_GROUPS if folds is None else rng.permutation(dealt) % folds)[
            rows.group
        ]
    elif folds is None:
        return rows
    elif (rows.count == 1).all():
        group = rng.permutation(source) % folds
    else:
        # The observations behind a row go to different folds, as repeated rows would.
        whole = np.ceil(rows.count).astype(np.int64)
        parts = rng.multinomial(whole, np.full(folds, 1 / folds))
        source, group = np.nonzero(parts)
        share = parts[source, group] / whole[source]
    if rows.cell is None and len(source) == len(rows.outcome):
        return replace(rows, group=group)
    groups = int(group.max()) + 1
    point = source if rows.cell is None else rows.cell[source]
    pairs, cell = np.unique(point * groups + group, return_inverse=True)
    points = {name: values[pairs // groups] for name, values in rows.points.items()}
    weight, count = rows.weight[source] * share, rows.count[source] * share
    return Observations(points, cell, rows.outcome[source], weight, count, group)


class Criterion:
    """The weighted mean squared held-out error over the ``scored`` rows.

    The first fit that it sees should be the simplest: a later one scores infinity if it cannot
    predict a row that the first could. Without ``groups``, observations leave singly in any case.
    """

    def __init__(self, scored: Bools, groups: bool = True) -> None:
        self.scored, self.groups = scored, groups
        self.required: Bools | None = None

    def __call__(self, fit: LeastSquares) -> float:
        singly = fit.rows.group is None or not self.groups
        error, determined = (leave_one_out if singly else leave_groups_out)(fit)
        if self.required is None:
            self.required = self.scored & determined
        if (self.required & ~determined).any():
            return np.inf
        weight = fit.rows.weight * self.scored
        return float(weight @ error**2 / weight.sum())


def within_bulk(rows: Observations, supports: Mapping[str, Support]) -> Bools:
    """Marks the rows to score. A far outlier's error is one of extrapolation and would swamp
    all the others."""
    inside = np.ones(len(rows.point_weight), bool)
    for name, support in supports.items():
        if support.bulk != support.ends:
            inside &= (rows.points[name] >= support.bulk[0]) & (
                rows.points[name] <= support.bulk[1]
            )
    return rows.by_row(inside)
