"""Checks of the ``bandwidth=`` argument that all kernel estimators share."""

import math
from collections.abc import Collection, Mapping, Sequence
from numbers import Real
from typing import NamedTuple

import numpy as np

from bnpecon.core.arrays import Floats
from bnpecon.core.errors import InputError, check_choice, suggest
from bnpecon.intake import Variable

Bandwidth = float | str | Mapping[str, float] | None


class BandwidthRequest(NamedTuple):
    """The bandwidth given for each variable, NaN where `rule` is to choose it.

    `rule` is ``None`` when every bandwidth was given.
    """

    values: Floats
    rule: str | None


def read_bandwidth(
    bandwidth: Bandwidth,
    variables: Sequence[Variable],
    *,
    rules: Collection[str],
    default: str,
    regression: bool,
    option: str = "bandwidth",
) -> BandwidthRequest:
    """Turn a number, a mapping or the name of a rule into one value for each variable.

    A number stands for every continuous variable or, when there is none, for every categorical
    one. What a number or a mapping leaves open goes to the `default` rule. Only a regression may
    have a continuous bandwidth of zero (cell means) or infinity (a polynomial).
    """
    values = np.full(len(variables), np.nan)
    if bandwidth is None:
        return BandwidthRequest(values, default)
    if isinstance(bandwidth, str):
        check_choice(f"{option} rule", bandwidth, rules)
        by_formula = regression and bandwidth not in ("cv-ls", "aic")
        if by_formula and not any(variable.is_continuous for variable in variables):
            raise InputError(f"{option}={bandwidth!r} needs a continuous variable. Use 'cv-ls'.")
        return BandwidthRequest(values, bandwidth)

    names = [variable.name for variable in variables]
    if not isinstance(bandwidth, Mapping):
        continuous = [variable.name for variable in variables if variable.kind == "continuous"]
        bandwidth = dict.fromkeys(continuous or names, bandwidth)
    for name, value in bandwidth.items():
        if name not in names:
            raise InputError(
                f"{option} names {name!r}, which is not smoothed in this formula. "
                f"{suggest(name, names)}"
            )
        place = names.index(name)
        values[place] = _checked(value, variables[place], regression, option)
    return BandwidthRequest(values, default if np.isnan(values).any() else None)


def check_folds_used(folds: int | None, *rules: str | None) -> None:
    """Refuse folds that none of the rules would use."""
    if folds is not None and not {*rules} & {"cv-ls", "cv-gradient"}:
        raise InputError("folds has no use unless bandwidths are cross-validated. Leave it out.")


def _checked(value: object, variable: Variable, regression: bool, option: str) -> float:
    subject = f"The {option} of {variable.name!r} is {value!r}"
    if isinstance(value, bool) or not isinstance(value, Real) or math.isnan(value):
        raise InputError(
            f"{subject}. Give a number, a mapping from variable to number, or the name of a rule."
        )
    number = float(value)
    if variable.kind != "continuous":
        if not 0 <= number <= 1:
            raise InputError(f"{subject}. A categorical variable needs a value from 0 to 1.")
    elif regression:
        if number < 0:
            raise InputError(f"{subject}. Give a positive number, or zero for cell means.")
    elif not 0 < number < math.inf:
        raise InputError(f"{subject}. A density needs a positive, finite number.")
    return number
