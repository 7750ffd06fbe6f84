"""Exact kernel-weighted sums of many columns, for mixed variables in any number of dimensions."""

from bnpecon.classical.engine.sums.cloud import Cloud
from bnpecon.classical.engine.sums.pairs import polynomial_weights
from bnpecon.classical.engine.sums.planning import effort, kernel_sums
from bnpecon.classical.engine.sums.product import (
    APART,
    CONTINUOUS,
    KINDS,
    ORDERED,
    UNORDERED,
    Moments,
    Power,
    ProductKernel,
    moments_of,
)

__all__ = [
    "APART",
    "CONTINUOUS",
    "KINDS",
    "ORDERED",
    "UNORDERED",
    "Cloud",
    "Moments",
    "Power",
    "ProductKernel",
    "effort",
    "kernel_sums",
    "moments_of",
    "polynomial_weights",
]
