"""Do samplers that share no code draw from the same posterior?"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Literal

import numpy as np
import pandas as pd
from scipy import special

from bnpecon.models.samplers.chains import Draws
from bnpecon.models.samplers.diagnostics import diagnose, monte_carlo_error

FALSE_ALARM_RATE = 0.001
# Monte Carlo errors are estimates themselves, worth about this many degrees of freedom at ESS 400.
_DEGREES_OF_FREEDOM = 50
_STATISTICS = ["mean", "spread", "5% quantile", "95% quantile"]


@dataclass(frozen=True, repr=False)
class Verification:
    """The outcome of ``model.verify()``.

    Attributes
    ----------
    table
        A row for each pair of samplers, quantity and statistic: the two values and ``z``, their
        difference in Monte Carlo standard errors. The spread is the mean absolute deviation.
    convergence
        Each sampler's largest R-hat and smallest bulk ESS.
    threshold
        The ``|z|`` that right samplers exceed anywhere in the table once in 1,000 runs at most.
    notes
        How the check was made smaller than the fit, if it was.
    """

    table: pd.DataFrame
    convergence: pd.DataFrame
    threshold: float
    notes: tuple[str, ...]

    @property
    def status(self) -> Literal["passed", "failed", "inconclusive"]:
        """``"inconclusive"`` whenever a sampler has not converged."""
        if not self.convergence["converged"].all():
            return "inconclusive"
        return "passed" if (self.table["z"].abs() <= self.threshold).all() else "failed"

    @property
    def passed(self) -> bool:
        """Whether every sampler converged and all agree."""
        return self.status == "passed"

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        largest = self.table.loc[self.table["z"].abs().nlargest(5).index]
        stuck = self.convergence.index[~self.convergence["converged"]]
        lines = [
            f"Verification {self.status}: the largest of {len(self.table)} differences is "
            f"{self.table['z'].abs().max():.1f} Monte Carlo standard errors "
            f"(limit {self.threshold:.1f}).",
            *(f"The {name} sampler did not converge; try a lower max_rows." for name in stuck),
            *self.notes,
            "",
            self.convergence.round({"r_hat": 3, "ess_bulk": 0}).to_string(),
            "",
            largest.to_string(index=False, float_format="{:.4g}".format),
        ]
        return "\n".join(lines)


def compare_samplers(watched: Mapping[str, Draws], notes: tuple[str, ...] = ()) -> Verification:
    """Compare each pair of samplers on quantities that are each an array (chain, draw)."""
    quantities = list(next(iter(watched.values())))
    values = {name: np.stack([each[key] for key in quantities]) for name, each in watched.items()}
    labels = pd.MultiIndex.from_product([_STATISTICS, quantities], names=["statistic", "quantity"])
    pairs = [
        pd.DataFrame(
            {"samplers": f"{first} - {second}"} | _differences(values[first], values[second]),
            labels,
        ).reset_index()
        for first, second in combinations(values, 2)
    ]
    table = pd.concat(pairs, ignore_index=True)
    states = [diagnose(each) for each in values.values()]
    return Verification(
        table[["samplers", "quantity", "statistic", "first", "second", "z"]],
        pd.DataFrame(
            [(state.r_hat, state.ess_bulk, state.converged) for state in states],
            index=list(values),
            columns=["r_hat", "ess_bulk", "converged"],
        ),
        bonferroni_limit(len(table)),
        notes,
    )


def bonferroni_limit(comparisons: int) -> float:
    """The two-sided limit on ``z`` that holds the false alarm rate over all comparisons."""
    return float(-special.stdtrit(_DEGREES_OF_FREEDOM, FALSE_ALARM_RATE / (2 * comparisons)))


def _differences(first: np.ndarray, second: np.ndarray) -> dict[str, np.ndarray]:
    """Each statistic is tested as a mean: a quantile as the share above the pooled quantile.

    Both errors use the samplers' pooled variance. A sampler that by chance has few draws in a
    tail would otherwise also seem the surer of it.
    """
    pooled = np.hstack([each.reshape(len(each), -1) for each in (first, second)])
    low, centre, high = np.quantile(pooled, [0.05, 0.5, 0.95], axis=1)[..., None, None]
    shown, means, variances, errors = [], [], [], []
    for each in (first, second):
        series = np.concatenate([each, np.abs(each - centre), each > low, each > high])
        means.append(series.mean(axis=(1, 2)))
        variances.append(series.var(axis=(1, 2)))
        errors.append(monte_carlo_error(series) / np.sqrt(variances[-1].clip(1e-300)))
        tails = np.quantile(each, [0.05, 0.95], axis=(1, 2))
        shown.append(np.concatenate([means[-1][: 2 * len(each)], *tails]))
    gap = means[0] - means[1]
    spread = np.sqrt(np.average(variances, axis=0, weights=[first.size, second.size]))
    with np.errstate(divide="ignore", invalid="ignore"):
        z = np.where(gap == 0, 0.0, gap / (np.hypot(*errors) * spread))
    return {"first": shown[0], "second": shown[1], "z": z}
