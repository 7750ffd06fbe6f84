"""Cross-validation of least squares, from one fit to all rows."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from bnpecon.classical.engine.least_squares import LeastSquares, Observations
from bnpecon.classical.engine.placement import Support
from bnpecon.classical.engine.quadratic import quadratic_forms
from bnpecon.core.arrays import Bools, Floats, blocks
from bnpecon.core.gram import group_grams

# Many clusters leave in batches, each cluster whole. So do fewer if the model is large, since
# each batch costs the cube of its size.
_MOST_CLUSTERS = 100
_BATCHES = 20
_LEAST_BATCHES = 5
_MOST_WORK = 5e8
# A fit without some rows has lost a direction when less than this share of its information stays.
_LOST = 1e-8


class HeldOut(NamedTuple):
    """Each row's error when it leaves, and whether the other rows determine its prediction.

    Where they do not, the undetermined part of the prediction keeps its value from all rows.
    """

    error: Floats
    determined: Bools


def leverage(fit: LeastSquares) -> Floats:
    """For each row, the weight of one of its observations in its own fitted value."""
    rows, forms = fit.rows, quadratic_forms(fit.equations.features, fit.inverse)
    return rows.by_row(forms) * (rows.weight / rows.count)


def leave_one_out(fit: LeastSquares) -> HeldOut:
    """One observation leaves: the error is the residual over one minus the leverage."""
    stays = 1 - leverage(fit)
    determined = stays > _LOST
    return HeldOut(fit.residual / np.where(determined, stays, 1.0), determined)


def leave_groups_out(fit: LeastSquares, rows: Observations) -> HeldOut:
    """Each group of ``rows``, the fit's own or those in other groups, leaves in turn."""
    pairs, root = rows.by_group, fit.function_root
    point, group = pairs.points["point"], pairs.points["group"]
    missed = pairs.point_sum - pairs.point_weight * fit.fitted[point]
    shift, doubt = np.empty((2, len(group)))
    size, rank = root.shape
    for block in blocks(int(group.max()) + 1, size**2):
        inside = np.flatnonzero((group >= block.start) & (group < block.stop))
        features = fit.equations.features
        if rows.cell is not None or len(inside) < len(group):
            features = features[point[inside]]
        own, count = group[inside] - block.start, block.stop - block.start
        leaves = root.T @ group_grams(features, pairs.point_weight[inside], own, count) @ root
        # With each group's functions numbered apart, one product serves all groups.
        shifted = features.indices.reshape(len(own), -1) + (own * size).astype(np.int32)[:, None]
        parts = features.data, shifted.ravel(), features.indptr
        apart = sparse.csr_array(parts, (len(own), count * size))
        score = (missed[inside] @ apart).reshape(count, size) @ root
        # A direction that was lost magnifies this probe by the reciprocal of the ridge.
        probe = np.broadcast_to(_LOST * np.cos(np.arange(rank)), score.shape)
        solved = np.linalg.solve((1 + _LOST) * np.eye(rank) - leaves, np.stack([score, probe], -1))
        shift[inside], doubt[inside] = (apart @ each.ravel() for each in solved.T.mT @ root.T)
    determined = doubt**2 * pairs.point_weight.sum() < 1e-6
    return HeldOut(fit.residual + pairs.by_row(shift), pairs.by_row(determined))


def unshrunk_residuals(fit: LeastSquares) -> Floats:
    """Residuals whose scores make up for the fit's having followed the noise.

    A rich basis does so most where data are sparse, which one common factor would miss. These
    are the jackknife's residuals, of observations (HC3) or of clusters.
    """
    group, size = fit.rows.group, len(fit.inverse)
    if group is None or _batches(int(group.max()) + 1, size) == _LEAST_BATCHES < group.max():
        return leave_one_out(fit).error
    return leave_groups_out(fit, grouped(fit.rows, size)).error


def _batches(clusters: int, size: int) -> int:
    wanted = clusters if clusters <= _MOST_CLUSTERS else _BATCHES
    return min(wanted, max(int(_MOST_WORK / size**3), _LEAST_BATCHES))


def grouped(rows: Observations, size: int, folds: int | None = None, seed: int = 0) -> Observations:
    """The rows with the groups that cross-validation leaves out: folds, or else any clusters.

    ``size`` is about the number of coefficients.
    """
    rng = np.random.default_rng(seed)
    if rows.group is not None:
        dealt = np.arange(rows.group.max() + 1)
        group = (
            dealt % _batches(len(dealt), size) if folds is None else rng.permutation(dealt) % folds
        )[rows.group]
    elif folds is None:
        return rows
    elif (rows.count == 1).all():
        group = rng.permutation(len(rows.count)) % folds
    else:
        # The observations behind a row go to different folds, as repeated rows would.
        whole = np.ceil(rows.count).astype(np.int64)
        parts = rng.multinomial(whole, np.full(folds, 1 / folds))
        source, group = np.nonzero(parts)
        share = parts[source, group] / whole[source]
        cell = source if rows.cell is None else rows.cell[source]
        weight, count = rows.weight[source] * share, rows.count[source] * share
        return Observations(rows.points, cell, rows.outcome[source], weight, count, group)
    return replace(rows, group=group)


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
        error, determined = leave_one_out(fit) if singly else leave_groups_out(fit, fit.rows)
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
