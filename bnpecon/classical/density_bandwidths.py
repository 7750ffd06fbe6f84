"""A kernel density's bandwidths, by a rule for each variable or by cross-validation."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bnpecon.classical.engine.density.factors import Categories
from bnpecon.classical.engine.density.marginal import Marginal, sheather_jones
from bnpecon.classical.engine.density.observations import Observations
from bnpecon.classical.engine.density.validation import Scale, Validation
from bnpecon.classical.engine.kernels import KERNELS, Kernel
from bnpecon.classical.tabulation import Tabulation, distinct_atoms, marginal
from bnpecon.core.arrays import Floats
from bnpecon.core.errors import ConvergenceWarning, warn
from bnpecon.intake import Sample, Variable

REFERENCE_RULES = ("sheather-jones", "silverman", "normal-reference", "robust-reference")
VALIDATION_RULES = ("cv-ls", "cv-ml")

_MOST_BINNED = 2**20
_MOST_PAIRED = 5000


class Product:
    """The variables of a product kernel, continuous ones first, with their kernels and bounds."""

    def __init__(self, sample: Sample, options: Mapping[str, Any], ceiling: float) -> None:
        self.continuous = [variable for variable in sample.smooth if variable.is_continuous]
        self.categorical = [variable for variable in sample.smooth if not variable.is_continuous]
        self.variables = self.continuous + self.categorical
        names = options["kernel"]
        self.kernel: Kernel = KERNELS[
            names[self.continuous[0].name] if self.continuous else "gaussian"
        ]
        self.categories = [
            Categories(names[variable.name], variable.kind == "ordered", len(variable.levels))
            for variable in self.categorical
        ]
        given = [options["bounds"].get(variable.name, (None, None)) for variable in self.continuous]
        self.bounds = [
            (-math.inf if low is None else low, min(math.inf if high is None else high, ceiling))
            for low, high in given
        ]


class Selector:
    """Chooses bandwidths, in the order of `Product.variables`."""

    def __init__(self, sample: Sample, product: Product, subsample: int | None) -> None:
        self.sample, self.product, self.subsample = sample, product, subsample

    def choose(self, given: Floats, rule: str) -> dict[str, Any]:
        """Fill in the bandwidths that are NaN, and return them with the record of the search."""
        names, values = [variable.name for variable in self.product.variables], given.copy()
        if rule in REFERENCE_RULES:
            for number in np.flatnonzero(np.isnan(values[: len(self.product.continuous)])).tolist():
                values[number] = self._by_rule(number, rule)
        record: dict[str, Any] = {"rule": rule}
        if np.isnan(values).any():
            choice = self._validation(values, rule).choose(values)
            values = choice.bandwidths
            record |= {"cv_score": choice.score, "cv_rows": choice.rows}
            record["scatter"] = choice.scatter.tolist()
            for number in choice.stuck:
                warn(
                    f"Cross-validation found no minimum for {names[number]!r}: its bandwidth fell "
                    "to the lower limit. Look for variables that nearly determine each other.",
                    ConvergenceWarning,
                )
        return record | {"bandwidth": dict(zip(names, values.tolist(), strict=True))}

    def profiles(self, options: Mapping[str, Any]) -> pd.DataFrame:
        """Return the criterion along each bandwidth, with the others at their chosen values."""
        product = self.product
        chosen = np.array([options["bandwidth"][variable.name] for variable in product.variables])
        widths = chosen[: len(product.continuous)]
        validation = self._validation(np.full(len(chosen), np.nan), options.get("rule"))
        scatter = options.get("scatter", [scale.resolution for scale in validation.scales])
        score = validation.criterion(np.array(scatter), widths)
        finest = np.maximum(score.finest(widths), widths / 4)
        grids = [
            np.geomspace(low, 4 * width, 40) for low, width in zip(finest, widths, strict=True)
        ]
        grids += [each.flattest * np.linspace(0, 1, 40) ** 2 for each in product.categories]
        rows = [
            (variable.name, value, score(np.where(np.arange(len(chosen)) == number, value, chosen)))
            for number, (variable, grid) in enumerate(zip(product.variables, grids, strict=True))
            for value in np.union1d(grid, chosen[number])
        ]
        return pd.DataFrame(rows, columns=["variable", "value", "criterion"])

    @cached_property
    def _marginals(self) -> list[Marginal]:
        return [marginal(self.sample, variable) for variable in self.product.continuous]

    def _by_rule(self, number: int, rule: str) -> float:
        values, kernel = self._marginals[number].regular, self.product.kernel
        dimensions = len(self.product.continuous)
        rate = values.size ** (-1 / (4 + dimensions))
        if rule == "normal-reference":
            return 1.06 * values.deviation * rate
        if rule == "silverman":
            return 0.9 * values.spread * rate
        if rule == "robust-reference":
            return 1.3643 * kernel.roughness**0.2 * values.spread * rate
        # Carry the Gaussian kernel's bandwidth in one dimension over as the normal reference would.
        roughness = (kernel.roughness / KERNELS["gaussian"].roughness) ** dimensions
        reference = (4 * roughness / (dimensions + 2)) ** (1 / (4 + dimensions)) * rate
        plug_in = sheather_jones(values, *self.product.bounds[number])
        return max(plug_in * reference / (4 / 3 / values.size) ** 0.2, values.resolution)

    def _validation(self, given: Floats, rule: str | None) -> Validation:
        sample, product, design = self.sample, self.product, self.sample.design
        weight, scales = design.weight, []
        if sample.censored is not None:
            table = Tabulation(sample, distinct_atoms(sample, product.variables))
            weight = np.where(sample.censored, 0, table.own_shares() * design.count)
        for number, (variable, whole) in enumerate(
            zip(product.continuous, self._marginals, strict=True)
        ):
            values, fixed = whole.regular, not math.isnan(given[number])
            if values is not whole and not fixed:
                weight = weight * ~np.isin(variable.values, whole.values[whole.point_masses])
            pilot = given[number] if fixed else self._by_rule(number, "sheather-jones")
            facts = values.spread, values.resolution, values.tied_neighbours
            scales.append(Scale(pilot, *facts, product.bounds[number]))
        rows = np.flatnonzero(weight)
        cluster = None if design.cluster is None else design.cluster[rows]
        if len(rows) < 3 or (cluster is not None and cluster.min() == cluster.max()):
            rows, weight, cluster = np.arange(len(sample)), design.weight, design.cluster

        def stacked(variables: list[Variable], dtype: type) -> np.ndarray:
            return np.array([v.values[rows] for v in variables], dtype).reshape(-1, len(rows))

        position, codes = stacked(product.continuous, float), stacked(product.categorical, np.int64)
        count, most = design.count[rows], self.subsample or _MOST_BINNED
        data = Observations.of_rows(position, codes, weight[rows], count, cluster, most)
        paired = self.subsample or (_MOST_PAIRED if rule in VALIDATION_RULES else _MOST_PAIRED // 4)
        return Validation(
            data, count.sum(), scales, product.kernel, product.categories, rule == "cv-ml", paired
        )
