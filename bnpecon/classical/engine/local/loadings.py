"""The weights that local fits give to the data, from which standard errors are made."""

import numpy as np
from scipy import sparse

from bnpecon.classical.engine.local.fit import LocalFit, Weighting
from bnpecon.classical.engine.local.system import local_system
from bnpecon.classical.engine.sums import (
    CONTINUOUS,
    UNORDERED,
    Cloud,
    ProductKernel,
    kernel_sums,
    moments_of,
    polynomial_weights,
)
from bnpecon.core.arrays import Bools, Floats

_DENSE_WEIGHTS = 2**21
LOWERED = "had a singular local fit, and use a lower degree"
LEFT_OUT = "have too little data near them, and are left out of the average"
"""The caveat on the points that `without_missing` drops."""


def point_loadings(fit: LocalFit, targets: Cloud, axis: int | None) -> Floats:
    """Return (targets x points): what a unit of weight at each point adds to each reading."""
    first, *others = (
        polynomial_weights(kernel, fit.table.cloud, targets, fit.system.powers, factors)
        for kernel, factors in fit.weightings(targets, axis)
    )
    return sum(others, first)


def point_variances(fit: LocalFit, targets: Cloud, axis: int | None, variances: Floats) -> Floats:
    """Return ``point_loadings(...) ** 2 @ variances``, for a Gaussian kernel's local coefficient.

    That kernel's square is a narrower one, so these are kernel sums, which skip what is far away.
    """
    ((kernel, factors),) = fit.weightings(targets, axis)
    widths, system = np.array(kernel.bandwidths), local_system(fit.system.powers, 0)
    narrower = np.where(
        np.array(kernel.kinds) == CONTINUOUS, widths / np.sqrt(2), widths.clip(0, 1) ** 2
    )
    squared = ProductKernel(kernel.shape, kernel.kinds, narrower)
    sums = kernel_sums(squared, fit.table.cloud, variances[None], targets, system.moments)
    return np.maximum(np.einsum("ta,tab,tb->t", factors, sums[:, system.gram], factors), 0)


def combined_loadings(
    fit: LocalFit, targets: Cloud, axis: int | None, combine: sparse.csr_array
) -> Floats:
    """Return ``combine @ point_loadings(...)``, without the second factor if that is large."""
    if len(targets) * len(fit.table.cloud) <= _DENSE_WEIGHTS:
        return combine @ point_loadings(fit, targets, axis)
    loadings = np.zeros((combine.shape[0], len(fit.table.cloud)))
    for kernel, factors in fit.weightings(targets, axis):
        for into, start, stop in zip(loadings, combine.indptr, combine.indptr[1:], strict=False):
            if stop > start:
                used, amounts = combine.indices[start:stop], combine.data[start:stop, None]
                weighting = Weighting(kernel, factors[used] * amounts)
                into += _summed_weights(fit, weighting, targets.take(used.astype(np.int64)))
    return loadings


def without_missing(combine: sparse.csr_array, known: Bools) -> tuple[sparse.csr_array, Bools]:
    """Return averages and contrasts over the known points alone, and which of them exist.

    The positive and the negative weights of each output keep their totals.
    """
    parts, exists = [], np.ones(combine.shape[0], dtype=np.bool_)
    for side in (combine.maximum(0), combine.minimum(0)):
        whole, left = side.sum(axis=1), side @ known
        exists &= (left != 0) | (whole == 0)
        scale = np.divide(whole, left, out=np.zeros_like(whole), where=left != 0)
        parts.append(sparse.diags_array(scale) @ side @ sparse.diags_array(known * 1.0))
    return sparse.csr_array(parts[0] + parts[1]), exists


def _summed_weights(fit: LocalFit, weighting: Weighting, targets: Cloud) -> Floats:
    """Sum each point's weights over the targets, as kernel sums the other way round."""
    kernel, powers = weighting.kernel, fit.system.powers
    # Seen from the other side, a signed gap changes sign, and so does the kernel's slope.
    signed = (np.array(kernel.kinds) != UNORDERED).astype(np.int64)
    signs = (-1.0) ** (np.array(powers) @ signed + (kernel.sloped >= 0))
    columns = np.ascontiguousarray((weighting.factors * signs).T)
    moments = moments_of(tuple((power, k) for k, power in enumerate(powers)))
    return kernel_sums(kernel, targets, columns, fit.table.cloud, moments).sum(axis=1)
