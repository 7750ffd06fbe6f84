"""Kernel, series and semiparametric estimators."""

from bnpecon.classical.additive import additive
from bnpecon.classical.histogram import histogram
from bnpecon.classical.kernel_density import kernel_density
from bnpecon.classical.kernel_regression import kernel_regression
from bnpecon.classical.normal_density import normal_density
from bnpecon.classical.series import series_regression
from bnpecon.classical.smoothing_spline import smoothing_spline

__all__ = [
    "additive",
    "histogram",
    "kernel_density",
    "kernel_regression",
    "normal_density",
    "series_regression",
    "smoothing_spline",
]
