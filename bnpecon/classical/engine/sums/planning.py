"""Cut a kernel sum into regions, and give each to the method that is cheapest there."""

from collections.abc import Iterator
from operator import call

import numpy as np

from bnpecon.classical.engine.sums.cloud import Cloud
from bnpecon.classical.engine.sums.pairs import Pairs
from bnpecon.classical.engine.sums.product import Moments, ProductKernel
from bnpecon.classical.engine.sums.separable import Separable
from bnpecon.core.arrays import Floats, Ints
from bnpecon.core.progress import run_in_batches
from bnpecon.core.threads import get_threads, parallel_map

# Nanoseconds of work above which it pays to look for ties, to cut a region, and to show progress.
_WORTH_SEPARATING, _WORTH_CUTTING, _LONG = 1e5, 2e7, 2e9


def effort(kernel: ProductKernel, sources: Cloud, targets: Cloud, moments: Moments) -> float:
    """Return about how many nanoseconds of one core `kernel_sums` takes, at most."""
    return _plan(kernel, sources, targets, moments).effort


def kernel_sums(
    kernel: ProductKernel, sources: Cloud, columns: Floats, targets: Cloud, moments: Moments
) -> Floats:
    """Return the (targets x moments) sums over sources of kernel x monomial x column.

    `columns` is (columns x sources). A source that coincides with the target is included.
    """
    sums = np.zeros((len(targets), len(moments.pairs)))
    if not len(targets):
        return sums
    plan = _plan(kernel, sources, targets, moments)
    if plan.effort < _WORTH_CUTTING:
        parallel_map(call, plan.tasks(columns, sums))
        return sums

    tasks, parts = [], []
    for near, values, centres, rows in _regions(
        kernel, sources, columns, targets, moments, np.arange(len(targets))
    ):
        parts.append((rows, np.zeros((len(rows), sums.shape[1]))))
        tasks += _plan(kernel, near, centres, moments).tasks(values, parts[-1][1])
    batch = 8 * get_threads() if plan.effort > _LONG else len(tasks) + 1
    run_in_batches("Kernel sums", call, tasks, batch)
    for rows, part in parts:
        sums[rows] = part
    return sums


def _plan(
    kernel: ProductKernel, sources: Cloud, targets: Cloud, moments: Moments
) -> Pairs | Separable:
    pairs = Pairs(kernel, sources, targets, moments)
    if pairs.effort < _WORTH_SEPARATING or sources.scattered or targets.scattered:
        return pairs
    separable = Separable(kernel, sources, targets, moments)
    return separable if separable.effort < pairs.effort else pairs


def _regions(
    kernel: ProductKernel,
    sources: Cloud,
    columns: Floats,
    targets: Cloud,
    moments: Moments,
    rows: Ints,
) -> Iterator[tuple[Cloud, Floats, Cloud, Ints]]:
    """Halve the targets until few sources are out of their reach; yield those within it."""
    radii = np.array(kernel.radii) * (1 + 1e-9)
    low, high = targets.coordinates.min(axis=1), targets.coordinates.max(axis=1)
    within = np.ones(len(sources), dtype=np.bool_)
    for values, floor, ceiling in zip(sources.coordinates, low - radii, high + radii, strict=True):
        if floor > -np.inf:
            within &= (values >= floor) & (values <= ceiling)
    if not within.any():
        return
    if not within.all():
        near = np.flatnonzero(within)
        sources, columns = sources.take(near), columns.take(near, axis=1)
    local = np.isfinite(radii) & (radii > 0)
    widths = np.where(local, (high - low) / np.where(local, radii, 1.0), 0.0)
    axis = int(widths.argmax())
    small = effort(kernel, sources, targets, moments) < _WORTH_CUTTING
    if small or widths[axis] < 3:
        yield sources, columns, targets, rows
        return
    below = targets.coordinates[axis] < low[axis] / 2 + high[axis] / 2
    for half in (np.flatnonzero(below), np.flatnonzero(~below)):
        yield from _regions(kernel, sources, columns, targets.take(half), moments, rows[half])
