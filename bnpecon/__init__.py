"""Nonparametric econometrics, Bayesian and classical."""

from bnpecon import classical, datasets, models
from bnpecon.analysis.comparison import compare, loo
from bnpecon.analysis.cross_validation import cross_validate
from bnpecon.analysis.distribution_verbs import cdf, inequality, lorenz, quantiles
from bnpecon.analysis.gaps import difference
from bnpecon.analysis.groups import with_log_likelihood, with_predictive
from bnpecon.analysis.marginal_effects import effects
from bnpecon.analysis.peaks import peak
from bnpecon.analysis.plots import plot
from bnpecon.analysis.prediction import draws, predict
from bnpecon.analysis.specification import specification_test
from bnpecon.analysis.summaries import summary
from bnpecon.core.errors import (
    BnpeconWarning,
    ConvergenceWarning,
    DataWarning,
    InputError,
    PredictionWarning,
)
from bnpecon.core.threads import get_threads, set_threads
from bnpecon.core.version import __version__
from bnpecon.results import load, save

__all__ = [
    "BnpeconWarning",
    "ConvergenceWarning",
    "DataWarning",
    "InputError",
    "PredictionWarning",
    "__version__",
    "cdf",
    "classical",
    "compare",
    "cross_validate",
    "datasets",
    "difference",
    "draws",
    "effects",
    "get_threads",
    "inequality",
    "load",
    "loo",
    "lorenz",
    "models",
    "peak",
    "plot",
    "predict",
    "quantiles",
    "save",
    "set_threads",
    "specification_test",
    "summary",
    "with_log_likelihood",
    "with_predictive",
]
