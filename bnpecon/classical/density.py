"""What the classical densities share: intervals, top codes and point masses."""

import math
from abc import abstractmethod
from functools import cached_property
from typing import Any, cast

import numpy as np

from bnpecon.classical.engine.density.atoms import looks_untied
from bnpecon.classical.smoother import Smoother
from bnpecon.classical.tabulation import marginal
from bnpecon.core.arrays import Floats
from bnpecon.core.errors import DataWarning, InputError, warn
from bnpecon.core.intervals import ShapedQuantity, count_limits
from bnpecon.core.point_masses import describe_point_mass
from bnpecon.core.quantity import SamplingQuantity
from bnpecon.core.query import Query
from bnpecon.intake import Sample


def above_top_code(estimate: Floats) -> dict[str, int]:
    """The caveat on the points that have no estimate, if there are any."""
    unknown = int(np.isnan(estimate).sum())
    return {"lie above the top code, where the density is unknown": unknown} if unknown else {}


def require_one_variable(sample: Sample, estimator: str) -> None:
    """Refuse a formula that is not one continuous variable."""
    if len(sample.smooth) > 1:
        raise InputError(f"{estimator} takes one variable. For more, use kernel_density.")
    sample.require_continuous(estimator)


def check_density_sample(sample: Sample) -> dict[str, Any]:
    """Refuse a top code that leaves too little; warn of point masses and return them."""
    if sample.censored is not None:
        seen = sample.outcome.values[~sample.censored]
        if len(seen) == 0 or seen.min() == seen.max():
            raise InputError(
                f"Fewer than two distinct values of {sample.outcome.name!r} lie below top_code. "
                "Give the limit on the scale of that variable."
            )
    found: list[tuple[str, float, float]] = []
    for variable in sample.smooth:
        if variable.is_continuous and (
            sample.design.counts is not None or not looks_untied([variable.values])
        ):
            values = marginal(sample, variable)
            seen_share = values.size / sample.design.effective_size
            for value, share in zip(
                values.values[values.point_masses], values.share[values.point_masses], strict=True
            ):
                found.append((variable.name, float(value), float(share * seen_share)))
                warn(describe_point_mass(*found[-1]), DataWarning)
    return {"point_masses": found}


class Density(Smoother):
    """A classical density at fixed tuning."""

    def dispersion(self, query: Query) -> Floats | None:
        """One observation's variance per unit of height, if the density counts nearby rows."""
        return None

    @property
    @abstractmethod
    def mass_above(self) -> float:
        """The share of the distribution from `ceiling` upwards."""

    @cached_property
    def ceiling(self) -> float:
        """The top code above which no value is seen, or infinity."""
        censored, variable = self.sample.censored, self.sample.outcome
        if censored is None or variable.values[censored].max(initial=-np.inf) < variable.limits[1]:
            return math.inf
        return variable.limits[1]

    def estimate_with_caveats(self, query: Query) -> tuple[Floats, dict[str, int]]:
        values = self.estimate(query)
        return values, above_top_code(values)

    def quantity(self, query: Query) -> SamplingQuantity:
        plain = super().quantity(query)
        if query.derivative is not None or query.combine is not None:
            return plain
        if (dispersion := cast(Density, self._twin).dispersion(query)) is None:
            return plain
        return ShapedQuantity.of(
            plain, count_limits(dispersion / self.sample.design.effective_size)
        )

    def stored(self) -> dict[str, Any]:
        variables: dict[str, Any] = {}
        if self.sample.censored is not None:
            variables["mass_above_top_code"] = self.mass_above
        if found := self.options["point_masses"]:
            _, values, shares = zip(*found, strict=True)
            variables["point_mass"] = ("point_mass_at", list(shares))
            variables["point_mass_at"] = ("point_mass_at", list(values))
        return variables

    def notes(self) -> list[str]:
        notes = [describe_point_mass(*each) for each in self.options["point_masses"]]
        if math.isfinite(self.ceiling):
            notes.append(
                f"{self.mass_above:.2%} of the distribution lies at or above the top code "
                f"{self.ceiling:.10g}, where the data do not show its shape."
            )
        return notes
