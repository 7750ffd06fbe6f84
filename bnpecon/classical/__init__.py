"""Kernel, series and semiparametric estimators."""

from bnpecon.classical.additive import additive
from bnpecon.classical.series import series_regression
from bnpecon.classical.smoothing_spline import smoothing_spline

__all__ = ["additive", "series_regression", "smoothing_spline"]
