"""The table that finds a result's evaluator."""

from importlib import import_module

from bnpecon.classical.smoother import Smoother
from bnpecon.core.errors import InputError
from bnpecon.intake import Evaluator
from bnpecon.intake.storage import from_groups
from bnpecon.models.posterior import Posterior
from bnpecon.results import Result, groups_of, options_of

# By name, so that a verb imports only the estimator at hand. A key is a class's ``estimator``,
# or "estimator/method" where the option ``method`` decides the class.
EVALUATORS: dict[str, str] = {
    "FiniteMixture": "models.mixture.posterior:FiniteMixturePosterior",
    "DirichletMixture": "models.mixture.posterior:DirichletMixturePosterior",
    "SmoothRegression": "models.smooth.posterior:SmoothPosterior",
    "kernel_regression": "classical.kernel_regression_fit:KernelRegression",
    "series_regression": "classical.series:SeriesRegression",
    "smoothing_spline": "classical.smoothing_spline:SmoothingSpline",
    "additive": "classical.additive:AdditiveSplines",
    "additive/backfitting": "classical.backfitting:AdditiveBackfitting",
    "partially_linear": "classical.partially_linear_fit:PartiallyLinear",
    "partially_linear/series": "classical.partially_linear:PartiallyLinearSeries",
    "smooth_coefficient": "classical.smooth_coefficient_fit:SmoothCoefficient",
    "smooth_coefficient/series": "classical.smooth_coefficient:SmoothCoefficientSeries",
    "normal_density": "classical.normal_density:NormalDensity",
    "histogram": "classical.histogram:Histogram",
    "kernel_density": "classical.kernel_density_fit:KernelDensity",
}


def evaluator(fit: Result) -> Evaluator:
    """The fitted function that a result holds."""
    groups = groups_of(fit)
    try:
        name, options = fit.attrs["estimator"], options_of(fit)
        place = EVALUATORS.get(f"{name}/{options.get('method')}") or EVALUATORS[name]
        sample = from_groups(groups, fit.attrs)
        module, class_name = place.split(":")
        kind = getattr(import_module(f"bnpecon.{module}"), class_name)
        if issubclass(kind, Posterior):
            return kind(sample, options, groups["posterior"])
        smoother: Smoother = kind(sample, options)
        smoother.draw_count, smoother.seed = int(fit.attrs["draws"]), int(fit.attrs["random_seed"])
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"This result is incomplete or damaged: {error!r}.") from error
    return smoother
