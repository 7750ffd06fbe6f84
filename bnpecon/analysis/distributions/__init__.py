"""The distribution of a density fit's variable, as masses on values, with its uncertainty."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bnpecon.analysis.distributions.base import Distribution, Statistic
from bnpecon.analysis.distributions.empirical import Empirical
from bnpecon.analysis.distributions.modelled import Mixed, Normal
from bnpecon.classical.normal_density import NormalDensity
from bnpecon.classical.smoother import Smoother
from bnpecon.core.errors import InputError, check_choice
from bnpecon.intake import Evaluator
from bnpecon.intake.new_points import read_points
from bnpecon.models.posterior import Posterior

__all__ = ["Distribution", "Statistic", "distribution_of", "within"]


def distribution_of(fitted: Evaluator, verb: str) -> Distribution:
    """The distribution of the first continuous variable of a density fit."""
    variable = next((v for v in fitted.sample.smooth if v.is_continuous), None)
    if not fitted.sample.is_density or variable is None:
        raise InputError(
            f"{verb} needs the density of a continuous variable, such as kernel_density('y', data)."
        )
    if isinstance(fitted, Posterior):
        return Mixed(fitted, variable)
    if isinstance(fitted, NormalDensity):
        return Normal(fitted, variable)
    assert isinstance(fitted, Smoother)
    return Empirical(fitted, variable)


def within(fitted: Evaluator, given: Mapping[str, Any] | None) -> Evaluator:
    """A density fit on the rows with the `given` categories alone, as a subpopulation."""
    if given is None:
        return fitted
    sample = fitted.sample
    if not (
        isinstance(given, Mapping) and given and all(map(pd.api.types.is_scalar, given.values()))
    ):
        raise InputError("given must name one level of a variable, such as {'gender': 'female'}.")
    categorical = [v.name for v in sample.smooth if sample.is_density and not v.is_continuous]
    for name in given:
        check_choice("categorical variable in given", name, categorical)
    variables = [sample.variables[name] for name in given]
    levels, _ = read_points(sample, pd.DataFrame([given]), variables)
    rows = np.all([np.isin(v.values, levels[v.name]) for v in variables], axis=0)
    if sample.design.count[rows].sum() < 2:
        raise InputError(
            f"Fewer than two observations have given={dict(given)}. Name a larger group."
        )
    assert isinstance(fitted, Smoother)
    group = fitted.refit(sample.take(rows))
    group.draw_count, group.seed = fitted.draw_count, fitted.seed
    return group
