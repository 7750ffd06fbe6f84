"""Kernel, series and semiparametric estimators."""

from bnpecon.classical.additive import additive
from bnpecon.classical.histogram import histogram
from bnpecon.classical.kernel_density import kernel_density
from bnpecon.classical.kernel_regression import kernel_regression
from bnpecon.classical.normal_density import normal_density
from bnpecon.classical.partially_linear import partially_linear
from bnpecon.classical.series import series_regression
from bnpecon.classical.smooth_coefficient import smooth_coefficient
from bnpecon.classical.smoothing_spline import smoothing_spline

__all__ = [
    "additive",
    "histogram",
    "kernel_density",
    "kernel_regression",
    "normal_density",
    "partially_linear",
    "series_regression",
    "smooth_coefficient",
    "smoothing_spline",
]
