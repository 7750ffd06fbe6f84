"""A kernel density at given bandwidths."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from bnpecon.classical.density import Density, above_top_code
from bnpecon.classical.density_bandwidths import Product, Selector
from bnpecon.classical.engine.density.atoms import (
    MOST_EXACT,
    Atoms,
    BinnedAtoms,
    Columns,
    covering_axes,
    looks_untied,
)
from bnpecon.classical.engine.density.factors import Line
from bnpecon.classical.engine.density.leave_out import sums_without_own
from bnpecon.classical.engine.density.product import DensityKernel
from bnpecon.classical.tabulation import Tabulation, distinct_atoms
from bnpecon.core.arrays import Floats, Points
from bnpecon.core.errors import InputError
from bnpecon.core.query import Query
from bnpecon.core.scores import Linear
from bnpecon.intake import Sample
from bnpecon.intake.grids import typical

# Bins to a bandwidth that keep the error under 1e-4 of the density's range, by the number of
# continuous variables and the kernel's smoothness. Other cases are summed exactly.
_BINS = {(1, 1): 160, (1, 2): 40, (2, 2): 12}
_MOST_NODES = 2**22
_BLOCK_ELEMENTS = 2**22


class KernelDensity(Density):
    """The estimate; or, if ``options["corrected"]``, its twin with a kernel of higher order."""

    estimator = "kernel_density"

    def __init__(self, sample: Sample, options: dict[str, Any]) -> None:
        super().__init__(sample, options)
        self.product = Product(sample, options, self.ceiling)
        self._is_twin = options.get("corrected", False)
        # What depends on the rows but not on their weights, for replicates to share.
        self._shared: dict[str, Any] = {}

    @property
    def points_per_block(self) -> int:  # type: ignore[override]
        return int(np.clip(_BLOCK_ELEMENTS // len(self._table.pooled[0][0]), 4, 2048))

    @property
    def mass_above(self) -> float:
        return self._table.distribution.unseen

    def linearise(self, query: Query) -> Linear:
        columns, censored, distribution = self._table.pooled
        kernel, points = self._kernel_for(query), self._columns(query.points)
        gradient = kernel.near_matrix(points, columns)
        if censored is not None:
            gradient[:, censored] = 0
        estimate = self._estimates(
            query, None if self._table.is_pooled else gradient @ distribution.mass
        )
        if self._is_normalised:
            seen = 1.0 if censored is None else ~censored
            excess = (1 - kernel.totals(columns) / self._scale) * seen / (1 - self.mass_above)
            gradient = gradient / self._scale + np.outer(np.nan_to_num(estimate), excess)
        linear = self._table.linear(estimate, gradient)
        linear.caveats.update(above_top_code(estimate))
        return linear.combined(query.combine)

    def estimate(self, query: Query) -> Floats:
        sums = None
        if len(query) * len(self._mass) <= _BLOCK_ELEMENTS:
            key = f"matrix {self._is_twin}"
            if self._shared.get(key, (None,))[0] is not query:
                weights = self._kernel_for(query).matrix(
                    self._columns(query.points), self._table.columns
                )
                self._shared[key] = (query, weights)
            sums = self._shared[key][1] @ self._mass
        estimate = self._estimates(query, sums)
        return estimate if query.combine is None else query.combine @ estimate

    def dispersion(self, query: Query) -> Floats:
        factors = map(Line.roughness, self._kernel.lines, self._columns(query.points))
        return np.prod([np.ones(len(query)), *factors], axis=0)

    def corrected(self) -> "KernelDensity":
        twin = KernelDensity(self.sample, self.options | {"corrected": True})
        twin._shared, twin._table = self._shared, self._table
        return twin

    def refit(self, sample: Sample) -> Self:
        fit = super().refit(sample)
        if sample.variables is self.sample.variables:
            fit._shared = self._shared
        return fit

    def leave_one_out_log_density(self) -> Floats:
        table, sample = self._table, self.sample
        widths = dict(zip(sample.smooth, sample.score_widths, strict=True))
        pairs = zip(self._kernel.lines, self.product.continuous, strict=True)
        kernel = replace(self._kernel, lines=[line._replace(width=widths[v]) for line, v in pairs])
        own, shares = table.own_shares(), table.atoms.shares()
        seen = own if sample.censored is None else own * ~sample.censored
        density = sums_without_own(kernel, table.columns, self._mass, shares, seen)
        if self._is_normalised:
            mass = 1 - self.mass_above
            density *= (mass - own) / (mass * self._scale - own * (shares @ self._totals))
        if sample.censored is not None:
            density = np.where(sample.censored, table.tail_shares() - own, density)
        with np.errstate(divide="ignore"):
            return np.log(np.maximum(density, 0) / (1 - own))

    def criterion(self) -> pd.DataFrame:
        selector = Selector(self.sample, self.product, self.options.get("subsample"))
        return selector.profiles(self.options)

    def grid(self, term: str | None = None) -> Points:
        grid = dict(super().grid(term))
        for variable, (low, high) in zip(self.product.continuous, self.product.bounds, strict=True):
            values = grid[variable.name]
            ends = values.min(), values.max()
            if ends[0] < low or ends[1] > high:
                squeezed = np.interp(values, ends, np.clip(ends, low, high))
                held = (values == typical(self.sample, variable)) & (
                    len(self.product.continuous) > 1
                )
                grid[variable.name] = np.where(held, values, squeezed)
        # Standard errors take a number for each point and atom, and the atoms may be all the rows.
        size = len(grid[self.sample.outcome.name])
        step = min(math.ceil(size / (4 * self.points_per_block)), 20)
        return {name: values[::step].copy() for name, values in grid.items()}

    def stored(self) -> dict[str, Any]:
        names = [variable.name for variable in self.sample.smooth]
        variables = {
            "variable": ("variable", names),
            "bandwidth": ("variable", [self.options["bandwidth"][name] for name in names]),
        }
        score = {"cv_score": self.options["cv_score"]} if "cv_score" in self.options else {}
        return super().stored() | variables | score

    def facts(self) -> dict[str, Any]:
        facts = {"Bandwidth rule": self.options.get("rule", "given")}
        if "cv_score" in self.options:
            facts["Cross-validation score"] = self.options["cv_score"]
        return facts

    def tables(self) -> dict[str, pd.DataFrame]:
        names = [variable.name for variable in self.sample.smooth]
        table = pd.DataFrame({key: self.options[key] for key in ("kernel", "bandwidth")}).loc[names]
        if bounds := self.options["bounds"]:
            table["bounds"] = [str(tuple(bounds[name])) if name in bounds else "" for name in names]
        return {"Bandwidths": table}

    def notes(self) -> list[str]:
        notes = super().notes()
        for variable, amount in zip(
            self.product.continuous, self.options.get("scatter", ()), strict=False
        ):
            if amount:
                notes.append(
                    f"For cross-validation, tied values of {variable.name!r} were scattered with a "
                    f"standard deviation of {amount:.3g}."
                )
        if self.options.get("cv_rows", math.inf) < self.sample.design.observations:
            notes.append(f"Cross-validation used {self.options['cv_rows']:,} of the observations.")
        return notes

    @cached_property
    def _bandwidths(self) -> list[float]:
        return [self.options["bandwidth"][variable.name] for variable in self.product.variables]

    @cached_property
    def _table(self) -> Tabulation:
        if "atoms" not in self._shared:
            self._shared["atoms"] = self._atoms()
        atoms, continuous = self._shared["atoms"], len(self.product.continuous)

        def pool_keys(_: Floats) -> Columns:
            fineness = 2 if continuous > 1 else 8 if self.product.kernel.smoothness > 1 else 32
            pairs = zip(atoms.columns, self._bandwidths[:continuous], strict=False)
            # The odd phase keeps rounded data off the pools' edges.
            keys = [np.floor((x - x.min()) * (fineness / h) + 0.37) for x, h in pairs]
            return [*keys, *atoms.columns[continuous:]]

        return Tabulation(self.sample, atoms, pool_keys if 0 < continuous <= 2 else None)

    def _atoms(self) -> Atoms:
        sample, product = self.sample, self.product
        bins = _BINS.get((len(product.continuous), int(min(product.kernel.smoothness, 2))))
        rows = [variable.values for variable in product.variables]
        if sample.censored is not None and (rows[0][sample.censored] < self.ceiling).any():
            bins = None  # The weights jump at each lower top code, which bins would blur.
        if bins is None or not looks_untied(rows):
            atoms = distinct_atoms(sample, product.variables)
            if bins is None or len(atoms.columns[0]) <= MOST_EXACT:
                return atoms
        levels = [len(variable.levels) for variable in product.categorical]
        if sample.censored is not None:
            rows, levels = [*rows, sample.censored.astype(np.int64)], [2]
        nodes, continuous = _MOST_NODES / math.prod(levels), product.continuous
        if nodes ** (1 / len(continuous)) < 8 * bins:
            return distinct_atoms(sample, product.variables)
        axes = covering_axes(
            rows, [v.limits for v in continuous], np.array(self._bandwidths) / bins, nodes
        )
        return BinnedAtoms(rows, axes, levels)

    @cached_property
    def _kernel(self) -> DensityKernel:
        product, continuous = self.product, len(self.product.continuous)
        steps = self._table.atoms.steps or [0.0] * continuous
        # Binning itself smooths, with a variance of step² / 6.
        lines = [
            Line(product.kernel, h * math.sqrt(1 - (step / h) ** 2 / 6), *ends, 1 + self._is_twin)
            for h, step, ends in zip(self._bandwidths, steps, product.bounds, strict=False)
        ]
        lambdas = np.array(self._bandwidths[continuous:]) * (not self._is_twin)
        return DensityKernel(
            lines, [each.matrix(v) for each, v in zip(product.categories, lambdas, strict=True)]
        )

    @cached_property
    def _mass(self) -> Floats:
        table = self._table
        return table.distribution.mass * (1 if table.censored is None else ~table.censored)

    @property
    def _is_normalised(self) -> bool:
        return not self._is_twin and any(line.bounded for line in self._kernel.lines)

    @property
    def _totals(self) -> Floats:
        if "totals" not in self._shared:
            self._shared["totals"] = self._kernel.totals(self._table.columns)
        return self._shared["totals"]

    @cached_property
    def _scale(self) -> float:
        """What the positive part of the boundary kernels' sum must be divided by."""
        if "negative" not in self._shared:
            self._shared["negative"] = self._kernel.negative_mass(self._table.columns, self._mass)
        return float((self._totals @ self._mass + self._shared["negative"]) / self._mass.sum())

    def _columns(self, points: Points) -> Columns:
        return [points[variable.name] for variable in self.product.variables]

    def _kernel_for(self, query: Query) -> DensityKernel:
        if query.derivative is None:
            return self._kernel
        if self.product.kernel.smoothness == 0:
            raise InputError(
                "A density with the uniform kernel has no derivative. Use another kernel."
            )
        names = [variable.name for variable in self.product.continuous]
        return replace(self._kernel, slope=names.index(query.derivative))

    def _estimates(self, query: Query, sums: Floats | None) -> Floats:
        """Turn the kernel sums, which are worked out if not given, into the density."""
        points, atoms = self._columns(query.points), self._table.columns
        if sums is None:
            sums = self._kernel_for(query).sums(points, atoms, self._mass)
        if self._is_normalised:
            level = self._kernel.sums(points, atoms, self._mass) if query.derivative else sums
            sums = sums * (level > 0) / self._scale + 0.0
        return (
            sums if math.isinf(self.ceiling) else np.where(points[0] > self.ceiling, np.nan, sums)
        )
