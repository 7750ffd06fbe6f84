"""Bayesian models, each with a PyMC factory and hand-written samplers."""

from bnpecon.models.mixture.dirichlet import DirichletMixture
from bnpecon.models.mixture.finite import FiniteMixture
from bnpecon.models.mixture.pieces import normal_mixture, stick_breaking
from bnpecon.models.mixture.prior import DirichletMixturePrior, FiniteMixturePrior
from bnpecon.models.smooth.graph import smooth_curve
from bnpecon.models.smooth.model import SmoothRegression
from bnpecon.models.smooth.prior import SmoothPrior
from bnpecon.models.verification import Verification

__all__ = [
    "DirichletMixture",
    "DirichletMixturePrior",
    "FiniteMixture",
    "FiniteMixturePrior",
    "SmoothPrior",
    "SmoothRegression",
    "Verification",
    "normal_mixture",
    "smooth_curve",
    "stick_breaking",
]
