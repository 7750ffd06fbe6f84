"""Kernel smoothers beside linear terms: partialling out, varying coefficients and backfitting."""
