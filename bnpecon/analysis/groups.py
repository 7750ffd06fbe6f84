"""More ArviZ groups for a Bayesian fit."""

import numpy as np
import xarray as xr

from bnpecon.analysis.evaluators import evaluator
from bnpecon.core.errors import InputError, check_count, check_memory
from bnpecon.core.seeds import Seed, resolve_seed
from bnpecon.intake.storage import stored_names
from bnpecon.models.posterior import Posterior
from bnpecon.results import Result, with_groups


def _posterior(fit: Result, verb: str, remedy: str) -> Posterior:
    fitted = evaluator(fit)
    if not isinstance(fitted, Posterior):
        raise InputError(f"{verb} needs a Bayesian fit; replicates are no posterior. {remedy}")
    fitted.sample.require_rows(verb)
    return fitted


def with_log_likelihood(fit: Result) -> Result:
    """The fit with a ``log_likelihood`` group, for ``az.loo`` and ``az.compare``."""
    fitted = _posterior(fit, "with_log_likelihood", "bnpecon.loo scores a classical fit exactly.")
    return with_groups(fit, log_likelihood=fitted.log_likelihood_group())


def with_predictive(fit: Result, *, draws: int | None = None, random_seed: Seed = None) -> Result:
    """The fit with a ``posterior_predictive`` group: a new outcome for each draw and row.

    ``draws`` keeps that many of each chain, evenly spaced; by default all. Without a
    ``random_seed``, the outcomes follow from the fit's own.
    """
    fitted = _posterior(fit, "with_predictive", "bnpecon.draws gives the replicates of a curve.")
    (chains, length), rows = fitted.shape, len(fitted.sample)
    count = length if draws is None else min(check_count("draws", draws, 1), length)
    variables = len(fit["observed_data"].data_vars)
    check_memory(chains * count * rows * variables, "The predictive draws", "Lower draws.")
    kept = np.arange(count) * length // count
    seed = int(fit.attrs["random_seed"]) if random_seed is None else resolve_seed(random_seed)
    chosen = (np.arange(chains)[:, None] * length + kept).ravel()
    names = stored_names(fitted.sample)
    simulated = {
        names[name]: (("chain", "draw", "row"), values.reshape(chains, count, rows))
        for name, values in fitted.simulate(np.random.default_rng([seed, 1]), chosen).items()
    }
    labels = {
        "chain": fitted.posterior["chain"].values,
        "draw": fitted.posterior["draw"].values[kept],
    }
    return with_groups(fit, posterior_predictive=xr.Dataset(simulated, labels))
