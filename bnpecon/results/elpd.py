"""ArviZ's leave-one-out types and Pareto smoothing, alike under both generations."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bnpecon.core.arrays import Floats
from bnpecon.results.container import USES_DATA_TREE


def smoothed_log_weights(log_ratios: Floats) -> tuple[Floats, Floats]:
    """Normalised Pareto-smoothed log weights, rows by draws, and each row's Pareto k."""
    if USES_DATA_TREE:
        from arviz_stats.base import array_stats

        weights, shapes = array_stats.psislw(-log_ratios)  # this one takes log likelihoods
    else:
        from arviz import psislw

        weights, shapes = psislw(log_ratios)
    return np.asarray(weights), np.asarray(shapes)


def pareto_limit(draws: int) -> float:
    """The Pareto k above which importance sampling is unreliable."""
    return float(min(1 - 1 / np.log10(max(draws, 11)), 0.7))


def elpd_data(scores: Floats, parameters: float, shapes: Floats | None, draws: int) -> Any:
    """ArviZ's record of pointwise leave-one-out scores. Exact ones have no Pareto ``shapes``."""
    total, limit = float(scores.sum()), pareto_limit(draws)
    se = float(np.sqrt(len(scores) * scores.var())) if np.isfinite(total) else np.nan
    pointwise = xr.DataArray(scores, dims="row")
    pareto_k = None if shapes is None else xr.DataArray(shapes, dims="row")
    common = {
        "n_samples": draws,
        "n_data_points": len(scores),
        "warning": not np.isfinite(total) or (shapes is not None and bool((shapes > limit).any())),
        "scale": "log",
        "good_k": limit,
    }
    if USES_DATA_TREE:
        from arviz_stats.utils import ELPDDataLOO

        return ELPDDataLOO(
            elpd=total, se=se, p=parameters, elpd_i=pointwise, pareto_k=pareto_k, **common
        )
    from arviz import ELPDData

    fields = {"elpd_loo": total, "se": se, "p_loo": parameters, **common, "loo_i": pointwise}
    fields |= {} if shapes is None else {"pareto_k": pareto_k}
    return ELPDData(list(fields.values()), list(fields))


def ranked(records: Mapping[Any, Any]) -> pd.DataFrame:
    """ArviZ's table of records from `elpd_data`, not rounded."""
    import arviz as az

    with np.errstate(invalid="ignore", divide="ignore"):  # a score of -∞ stays in the table
        table = az.compare(dict(records), **{"round_to": "none"} if USES_DATA_TREE else {})
    # ArviZ 1 would take the difference over the other rows alone. ArviZ 0 has the opposite sign.
    total, behind = ("elpd", -np.inf) if USES_DATA_TREE else ("elpd_loo", np.inf)
    table.loc[np.isneginf(table[total]), ["elpd_diff", "dse"]] = behind, np.nan
    return table
