"""What the kernel smoothers with linear terms share."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from bnpecon.classical.linear_part import LinearPart
from bnpecon.classical.smoother import Smoother
from bnpecon.core.arrays import Floats
from bnpecon.core.design import Design
from bnpecon.core.quantity import SamplingQuantity


class Semiparametric(Smoother):
    """Its options are a `KernelRegression`'s, and ``dropped``, as `LinearPart` takes it."""

    @cached_property
    def linear(self) -> LinearPart:
        return LinearPart(self.sample, self.options["dropped"])

    def coefficient_values(self) -> Floats:
        """The constant coefficients without their errors, which replicates do not need."""
        return np.empty(0)

    def coefficients(self) -> tuple[list[str], SamplingQuantity] | None:
        if (found := self.linear_coefficients()) is None:
            return None
        return found[0], self.quantify(
            lambda _: found[1], lambda fit: fit.coefficient_values(), corrected=False
        )

    @cached_property
    def _replicate_fits(self) -> list[Smoother]:
        """Estimates depend only on the weight and the mean outcome at each distinct point."""
        sample, design = self.sample, self.sample.design
        assert design.replicates is not None
        cells = sample.cells(sample.arguments)
        points, count = sample.take(cells.example), cells.total(design.count)
        fits: list[Smoother] = []
        linear = LinearPart(points, self.options["dropped"])
        for number in range(len(design.replicate_scales)):
            weight = design.replicate(number).weight
            mass = cells.total(weight)
            means = cells.total(weight * sample.outcome.values) / mass
            collapsed = Design(len(cells), "sampling", mass, count, units={0: design.observations})
            fit = self.refit(replace(points.with_outcome(means), design=collapsed))
            fit.linear = linear
            fits.append(fit)
        return fits
