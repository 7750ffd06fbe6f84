"""What a regression's bandwidths are chosen to minimise."""

import math
from dataclasses import replace

import numpy as np

from bnpecon.classical.engine.local.fit import LocalFit
from bnpecon.classical.engine.local.table import Table
from bnpecon.core.cells import Cells


def cross_validation(fit: LocalFit, penalty: float = 1.0) -> float:
    """Return the weighted mean squared error in predicting observations that are left out.

    One with no data near it is predicted by the overall mean, and is charged `penalty` times the
    overall variance on top. Without that, a window that reaches nothing could beat every other.
    """
    table, (errors, inflation, stranded) = fit.table, fit.left_out()
    squares = float(((errors * errors) @ table.weight).sum())
    if table.scatter is not None:
        squares += float(table.scatter @ (inflation * inflation))
    if stranded:
        squares += penalty * stranded * table.variance
    return squares / float(table.weight.sum())


def corrected_aic(fit: LocalFit) -> float:
    """Return log(s²) + (1 + tr H / n) / (1 - (tr H + 2) / n), of Hurvich, Simonoff and Tsai.

    With weights, s² is the weighted mean squared residual and tr H / n the weighted mean leverage.
    """
    table, total = fit.table, fit.table.weight.sum()
    residuals = table.means - np.nan_to_num(table.at_units(fit.own.values))
    squares = ((residuals * residuals) @ table.weight).sum()
    squares += 0 if table.scatter is None else table.scatter.sum()
    leverage = float(table.leverages(fit.own.leverage) @ table.weight / total)
    room = 1 - leverage - 2 / table.observations
    return math.log(max(squares / total, 1e-300)) + (1 + leverage) / room if room > 0 else math.inf


def with_folds(table: Table, folds: int) -> Table:
    """Return the table with its observations, or its whole groups, dealt into folds.

    The deal is random but always the same, whatever the order of the rows and whether equal ones
    are listed or counted.
    """
    rng = np.random.default_rng(0)
    if table.group is not None:
        return replace(table, group=rng.permutation(table.group.max() + 1)[table.group] % folds)
    coordinates = table.at_units(table.cloud.coordinates)
    kinds = Cells.of([*coordinates, *table.means, table.single])
    counts = np.maximum(np.rint(kinds.total(table.weight / table.single)), 1)
    if counts.sum() <= 4 * len(table.weight) + 2**22:
        kind = np.repeat(np.arange(len(kinds)), counts.astype(np.int64))
        dealt = Cells.of([kind, rng.permutation(len(kind)) % folds])
        (kind, fold), number = dealt.columns, np.bincount(dealt.index)
    else:
        numbers = rng.multinomial(counts.astype(np.int64), np.full(folds, 1 / folds))
        kind, fold = np.nonzero(numbers)
        number = numbers[kind, fold]
    units = kinds.example[kind]
    weight = kinds.total(table.weight)[kind] * number / counts[kind]
    cell = units if table.cell is None else table.cell[units]
    return Table(table.cloud, cell, weight, table.single[units], table.means[:, units], None, fold)
