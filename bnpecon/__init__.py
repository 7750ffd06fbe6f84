"""Nonparametric econometrics, Bayesian and classical."""

from bnpecon import datasets
from bnpecon.core.errors import BnpeconWarning, InputError

__all__ = ["BnpeconWarning", "InputError", "datasets"]
