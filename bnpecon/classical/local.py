"""From a sample to the arrays of the local polynomial engine."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bnpecon.classical.engine.kernels import get_kernel
from bnpecon.classical.engine.local.criteria import with_folds
from bnpecon.classical.engine.local.model import LocalModel
from bnpecon.classical.engine.local.table import Table, gather
from bnpecon.classical.engine.sums import KINDS
from bnpecon.classical.smoother import read_folds
from bnpecon.core.arrays import Floats
from bnpecon.intake import Sample, Variable


def local_table(sample: Sample, variables: Sequence[Variable], centred: Floats) -> Table:
    """Return the rows at the points of some variables; `centred` is (outcomes x rows)."""
    design = sample.design
    cloud, cell = gather([each.values for each in variables], lambda: sample.cells(variables))
    single = design.weight if design.counts is None else design.weight / design.count
    return Table(cloud, cell, design.weight, single, centred)


def grouped_table(table: Table, sample: Sample, folds: int | None = None) -> Table:
    """Return the table with the groups that cross-validation leaves out: clusters, or folds."""
    cluster = sample.design.cluster
    grouped = table if cluster is None else replace(table, group=cluster)
    folds = read_folds(sample, folds, most=np.inf)
    return grouped if folds is None else with_folds(grouped, folds)


def local_model(
    table: Table, variables: Sequence[Variable], kernel: str, degree: int, bandwidths: Floats
) -> LocalModel:
    """Return the model, with no powers of a variable that is categorical or has bandwidth zero."""
    ceilings = tuple(
        variety - 1 if variable.is_continuous and bandwidth != 0 else 0
        for variable, variety, bandwidth in zip(
            variables, table.cloud.varieties, bandwidths, strict=True
        )
    )
    kinds = tuple(KINDS[variable.kind] for variable in variables)
    return LocalModel(get_kernel(kernel), kinds, degree, ceilings)


def collinear_axes(model: LocalModel, table: Table) -> list[int]:
    """Return the numbers that are linear functions of earlier ones, and so can have no slope."""
    axes = [axis for axis, ceiling in enumerate(model.ceilings) if ceiling]
    if model.degree == 0 or len(axes) < 2:
        return []
    values = table.cloud.coordinates[axes]
    # Taken from the median, and cut down to a common size, a far outlier hides no other row.
    gaps = (values - np.median(values, axis=1, keepdims=True)) / table.scales[axes, None]
    rows = np.vstack([np.ones(values.shape[1]), gaps]) / (1 + np.abs(gaps).max(axis=0))
    diagonal = np.abs(np.linalg.qr(rows.T, mode="r").diagonal())
    shares = np.pad(diagonal, (0, len(rows) - len(diagonal))) / np.linalg.norm(rows, axis=1)
    return [axis for axis, share in zip(axes, shares[1:], strict=True) if share < 1e-6]
