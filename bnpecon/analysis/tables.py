"""The four columns in which every verb answers."""

import numbers

import numpy as np
import pandas as pd

from bnpecon.core.arrays import Floats
from bnpecon.core.errors import InputError, check_choice
from bnpecon.core.quantity import Quantity

COLUMNS = ["estimate", "se", "lower", "upper"]


def figures(quantity: Quantity, ci_prob: float = 0.95, band: str = "pointwise") -> Floats:
    """Outputs by estimate, standard error, lower limit and upper limit."""
    check_choice("band", band, ["pointwise", "simultaneous"])
    if not isinstance(ci_prob, numbers.Real) or not 0 < float(ci_prob) < 1:
        raise InputError(f"ci_prob must lie between 0 and 1, such as 0.95, not {ci_prob!r}.")
    limits = quantity.interval(ci_prob, simultaneous=band == "simultaneous")
    return np.column_stack([quantity.estimate, quantity.se, *limits])


def beside(labels: pd.DataFrame, values: Floats) -> pd.DataFrame:
    """The labels' columns and index, then the four. A label that clashes gets ``_at``."""
    renamed = {}
    for name in set(COLUMNS) & set(labels.columns):
        renamed[name] = f"{name}_at"
        while renamed[name] in labels:
            renamed[name] += "_at"
    return labels.rename(columns=renamed).assign(**dict(zip(COLUMNS, values.T, strict=True)))


def table(
    labels: pd.DataFrame, quantity: Quantity, ci_prob: float = 0.95, band: str = "pointwise"
) -> pd.DataFrame:
    """A quantity's four columns beside its labels."""
    return beside(labels, figures(quantity, ci_prob, band))
