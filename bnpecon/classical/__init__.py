"""Kernel, series and semiparametric estimators."""
