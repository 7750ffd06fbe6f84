"""A regression's prediction errors out of sample."""

import numpy as np
import pandas as pd

from bnpecon.analysis.evaluators import evaluator
from bnpecon.analysis.leave_one_out import held_out
from bnpecon.classical.smoother import Smoother
from bnpecon.core.arrays import Floats, Ints
from bnpecon.core.errors import InputError, PredictionWarning, check_count, warn
from bnpecon.core.progress import progress
from bnpecon.core.query import Query
from bnpecon.core.seeds import Seed, resolve_seed
from bnpecon.intake import Sample
from bnpecon.results import Result

_MOST_CLUSTER_FOLDS = 100


def cross_validate(
    fit: Result, *, folds: int | None = None, repeats: int = 1, random_seed: Seed = 0
) -> pd.Series:
    """Errors of predictions for rows that were left out, at the tuning of the fit.

    Parameters
    ----------
    fit
        A regression. A Bayesian one leaves single rows out, by importance sampling.
    folds
        The number of random folds; ``None`` leaves out one row at a time. With clusters, whole
        clusters leave: one at a time, or in 100 folds if there are more than that.
    repeats
        How many random divisions into folds to average over.
    random_seed
        Decides the folds. The default gives fits of the same rows the same folds.

    Returns
    -------
    pandas.Series
        ``rmse``, ``log_mse``, ``mae`` and ``pseudo_r2``, the squared correlation of outcome and
        prediction; all weighted.
    """
    fitted, repeats = evaluator(fit), check_count("repeats", repeats, 1)
    sample = fitted.sample
    if sample.is_density:
        raise InputError("cross_validate needs a regression. Score a density with loo.")
    sample.require_rows("cross_validate")
    if folds is None and repeats > 1:
        raise InputError("repeats needs folds: leaving one out has no chance in it.")
    if folds is None and sample.design.cluster is None:
        return _errors(sample, held_out(fitted, with_mean=True).mean)
    if not isinstance(fitted, Smoother):
        raise InputError(
            "A Bayesian fit can leave out only single rows, not folds or clusters. "
            "Fit it to each training set yourself, or cross-validate smoothing_spline or additive."
        )
    if sample.design.counts is not None:
        rows = sample.design.observation_rows()
        sample = sample.take(rows, np.ones(len(rows)))
    unit = np.arange(len(sample)) if sample.design.cluster is None else sample.design.cluster
    units = int(unit.max()) + 1
    folds = min(units, _MOST_CLUSTER_FOLDS) if folds is None else check_count("folds", folds, 2)
    if folds > units:
        raise InputError(
            f"folds is {folds:,}, but only {units:,} rows or clusters can be left out."
        )
    rng = np.random.default_rng(resolve_seed(random_seed))
    divisions = (rng.permutation(units)[unit] % folds for _ in range(repeats))
    return pd.DataFrame([_errors(sample, _by_fold(fitted, sample, x)) for x in divisions]).mean()


def _by_fold(fitted: Smoother, sample: Sample, fold: Ints) -> Floats:
    predictions, everywhere = np.empty(len(sample)), Query(sample.points)
    with progress("Cross-validating", int(fold.max()) + 1) as advance:
        for number in range(fold.max() + 1):
            left_out = np.flatnonzero(fold == number)
            trained = fitted.refit(sample.take(fold != number))
            predictions[left_out] = trained.estimate(everywhere.take(left_out))
            advance(1)
    return predictions


def _errors(sample: Sample, predictions: Floats | None) -> pd.Series:
    assert predictions is not None
    known = np.isfinite(predictions)
    if not known.any():
        raise InputError("No row can be predicted from the others. Use a wider bandwidth.")
    if not known.all():
        warn(
            f"{(~known).sum():,} rows cannot be predicted from the others and are not scored.",
            PredictionWarning,
        )
    pair, weight = (
        np.array([sample.outcome.values, predictions])[:, known],
        sample.design.weight[known],
    )
    errors, covariance = pair[0] - pair[1], np.cov(pair, aweights=weight, bias=True)
    mse = np.average(errors**2, weights=weight)
    with np.errstate(divide="ignore", invalid="ignore"):
        return pd.Series(
            {
                "rmse": np.sqrt(mse),
                "log_mse": np.log(mse),
                "mae": np.average(np.abs(errors), weights=weight),
                "pseudo_r2": covariance[0, 1] ** 2 / covariance.diagonal().prod(),
            }
        )
