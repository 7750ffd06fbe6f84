"""Figures of fits. Matplotlib loads when the first one is drawn."""

from bnpecon.analysis.plots.figure import plot

__all__ = ["plot"]
