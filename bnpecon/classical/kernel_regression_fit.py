"""A kernel regression at fixed bandwidths."""

from collections.abc import Iterator
from functools import cached_property
from operator import methodcaller
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bnpecon.classical import kernel_regression_report as report
from bnpecon.classical.engine.local.binned import BinnedFit, local_fit
from bnpecon.classical.engine.local.choice import profiles
from bnpecon.classical.engine.local.criteria import cross_validation
from bnpecon.classical.engine.local.fit import LocalFit
from bnpecon.classical.engine.local.lattice import Lattice
from bnpecon.classical.engine.local.loadings import (
    LEFT_OUT,
    LOWERED,
    combined_loadings,
    point_loadings,
    point_variances,
    without_missing,
)
from bnpecon.classical.engine.local.model import LocalModel
from bnpecon.classical.engine.local.table import Table, gather
from bnpecon.classical.engine.sums import Cloud
from bnpecon.classical.local import grouped_table, local_model, local_table
from bnpecon.classical.smoother import Smoother, mended
from bnpecon.core.arrays import Floats
from bnpecon.core.cells import indicator
from bnpecon.core.errors import InputError, check_memory
from bnpecon.core.quantity import Quantity
from bnpecon.core.query import Query
from bnpecon.core.scores import Linear, Scores

_NARROWING = 0.8
# About how much wider the best window for a slope is than that for the mean.
_MEAN_TO_SLOPE = 1.5
_MOST_FOR_CUBICS = 4
_POINTS_APART = 4096


class KernelRegression(Smoother):
    """A local polynomial. Its options hold ``bandwidth`` as a list, in the formula's order."""

    estimator = "kernel_regression"

    @cached_property
    def centre(self) -> float:
        design, values = self.sample.design, self.sample.outcome.values
        return float(np.average(values, weights=design.weight if design.is_weighted else None))

    @cached_property
    def table(self) -> Table:
        centred = self.sample.outcome.values - self.centre
        return local_table(self.sample, self.sample.smooth, centred[None])

    def model(self, bandwidths: Floats) -> LocalModel:
        options = self.options
        model = local_model(
            self.table, self.sample.smooth, options["kernel"], options["degree"], bandwidths
        )
        kept = (0 if k in options["collinear"] else top for k, top in enumerate(model.ceilings))
        return model._replace(ceilings=tuple(kept))

    @cached_property
    def level(self) -> LocalFit:
        """The fit that gives the mean."""
        return self._fit("bandwidth")

    @cached_property
    def slope(self) -> LocalFit:
        """The fit that gives the slopes."""
        separate = self.options["derivative_bandwidth"] is not None
        return self._fit("derivative_bandwidth") if separate else self.level

    def _fit(self, option: str) -> LocalFit:
        bandwidths = np.array(self.options[option])
        model = self.model(bandwidths)
        return local_fit(self.table, model.kernel(bandwidths), model.powers)

    @cached_property
    def fitted(self) -> Floats:
        """Each row's fit, less the overall mean."""
        values = self.table.at_units(self.level.own.values[0])
        return np.nan_to_num(values) if np.isnan(values.sum()) else values

    @cached_property
    def left_out_errors(self) -> Floats:
        return self.level.left_out().errors[0]

    def leave_one_out(self) -> Floats:
        return self.sample.outcome.values - self.left_out_errors

    @cached_property
    def _rounded(self) -> tuple[Table, Floats]:
        """The table at whose points the rows' scores are summed, and its steps."""
        for fit in (self.level, self.slope):
            if isinstance(fit, BinnedFit):
                return fit.rounded()
        return self.table, np.zeros(len(self.sample.smooth))

    @property
    def _scored(self) -> Table:
        return self._rounded[0]

    def _point_scores(self, residuals: Floats, leverage: Floats | None = None) -> Scores:
        cell, size = self._scored.cell, len(self._scored.cloud)
        places = np.arange(size) if cell is None else cell

        def gram(squares: Floats | None) -> sparse.csr_array:
            return sparse.diags_array(np.bincount(places, squares, size), format="csr")

        return self.scores(lambda: indicator(places, size), residuals, leverage=leverage, gram=gram)

    @cached_property
    def _scores(self) -> Scores:
        leverage = self.table.leverages(self.level.own.leverage)
        return self._point_scores(self.table.means[0] - self.fitted, leverage)

    @property
    def points_per_block(self) -> int:  # type: ignore[override]
        return max(64, 2**22 // len(self._scored.cloud))

    def _axis(self, query: Query) -> int | None:
        if query.derivative is None:
            return None
        if self.options["degree"] == 0 and self.options["kernel"] == "uniform":
            raise InputError(
                "A local constant with the uniform kernel is a step function, and has no slope. "
                "Use degree=1, or another kernel."
            )
        return [variable.name for variable in self.sample.smooth].index(query.derivative)

    def _targets(self, query: Query) -> list[Floats]:
        return [np.asarray(query.points[each.name], np.float64) for each in self.sample.smooth]

    def _answer(self, query: Query) -> tuple[Floats, sparse.csr_array | None, dict[str, int]]:
        """Return the estimates, the combination that gave them, and counts of what went wrong."""
        axis, columns = self._axis(query), self._targets(query)
        fit = self.level if axis is None else self.slope
        targets, place = (Cloud(columns), None) if query.combine is None else gather(columns)
        if axis is not None and not self.model(np.array(fit.kernel.bandwidths)).ceilings[axis]:
            values, lowered = np.full(len(targets), np.nan), np.zeros(len(targets), np.bool_)
        else:
            reading = fit.read(targets, axis)
            values, lowered = reading.values[0] + self.centre * (axis is None), reading.lowered
        if place is not None:
            values, lowered = values[place], lowered[place]
        known, combine = ~np.isnan(values), query.combine
        counts = {LOWERED: int(lowered.sum())}
        if combine is not None and known.all():
            values = combine @ values
        elif combine is not None:
            combine, exists = without_missing(combine, known)
            values = np.where(exists, combine @ np.nan_to_num(values), np.nan)
            counts[LEFT_OUT] = int((~known).sum() * exists.any())
        return values, combine, {text: count for text, count in counts.items() if count}

    def estimate(self, query: Query) -> Floats:
        return self._answer(query)[0]

    def estimate_with_caveats(self, query: Query) -> tuple[Floats, dict[str, int]]:
        values, _, caveats = self._answer(query)
        return values, caveats

    def linearise(self, query: Query) -> Linear:
        values, combine, caveats = self._answer(query)
        axis, scored, targets = self._axis(query), self._scored, Cloud(self._targets(query))
        check_memory(len(values) * len(scored.cloud), "The weights of the rows", "Ask for fewer.")
        fit = self._scored_fit(axis)
        if np.isnan(values).all():
            loadings = np.zeros((len(values), len(scored.cloud)))
        elif combine is None:
            loadings = point_loadings(fit, targets, axis)
        else:
            steps = self._rounded[1] * (len(targets) > self.points_per_block)
            lattice = Lattice(targets, self.table.origins(steps), steps)
            combine = sparse.csr_array(combine @ lattice.cells.indicator())
            loadings = combined_loadings(fit, lattice.place(lattice.cells), axis, combine)
        return Linear(values, loadings, self._scores, caveats)

    def pointwise(self, query: Query) -> Iterator[Quantity]:
        options = self.options
        if (
            len(query) <= self.points_per_block
            or options["kernel"] != "gaussian"
            or options["se"] == "bootstrap"
            or (options["degree"] == 0 and query.derivative is not None)
            or self._scores.independent_variances is None
        ):
            return super().pointwise(query)
        return (self.quantify(methodcaller("apart", part)) for part in query.blocks(_POINTS_APART))

    def apart(self, query: Query) -> Linear:
        """Return the estimates with their variances alone, which is quick for many points."""
        values, caveats = self.estimate_with_caveats(query)
        axis, variances = self._axis(query), self._scores.independent_variances
        assert variances is not None
        if np.isnan(values).all():
            return Linear.apart(values, np.zeros(len(values)), caveats)
        spread = point_variances(
            self._scored_fit(axis), Cloud(self._targets(query)), axis, variances
        )
        return Linear.apart(values, spread, caveats)

    def _scored_fit(self, axis: int | None) -> LocalFit:
        fit = self.level if axis is None else self.slope
        return LocalFit(self._scored, fit.kernel, fit.system.powers)

    def corrected(self) -> Smoother:
        twin = CorrectedKernelRegression(self.sample, self.options)
        twin.plain = self
        pairs = (twin.level, self.level), (twin.slope, self.slope)
        same = all(
            a.system.powers == b.system.powers and a.kernel.radii == b.kernel.radii
            for a, b in pairs
        )
        return self if same else twin

    @cached_property
    def cv_score(self) -> float:
        """The mean squared error in predicting an observation, or its cluster, left out."""
        weight, level, errors = self.table.weight, self.level, self.left_out_errors
        score = float(np.einsum("i,i,i", errors, errors, weight) / weight.sum())
        if self.sample.design.cluster is None:
            return score
        kernel, powers, scored = level.kernel, level.system.powers, self._scored
        together = LocalFit(grouped_table(scored, self.sample).merged(), kernel, powers)
        if scored is self.table:
            return cross_validation(together, penalty=0)
        # With bins, the rounded rows tell only what leaving out clusters adds.
        alone = cross_validation(LocalFit(scored, kernel, powers), penalty=0)
        return score + cross_validation(together, penalty=0) - alone

    @cached_property
    def r_squared(self) -> float:
        """Doksum and Samarov's R²: the squared cosine of outcome and fit, about the mean."""
        outcome, weighted = self.table.means[0], self.table.totals[1]
        total, cross = weighted @ outcome, weighted @ self.fitted
        own = np.einsum("i,i,i", self.fitted, self.fitted, self.table.weight)
        return float(cross / total * cross / own) if own > 1e-20 * total else 0.0

    def criterion(self) -> pd.DataFrame:
        options, bandwidths = self.options, np.array(self.options["bandwidth"])
        table = grouped_table(self.table, self.sample, options["folds"])
        model, rule = self.model(bandwidths), options["rule"]
        lines = profiles(model, table, rule, bandwidths, options["search_rows"])
        frames = (
            pd.DataFrame({"variable": variable.name, "value": values, "criterion": scores})
            for variable, (values, scores) in zip(self.sample.smooth, lines, strict=True)
        )
        return pd.concat(frames, ignore_index=True)

    def stored(self) -> dict[str, Any]:
        stored = {"variable": ("variable", [variable.name for variable in self.sample.smooth])}
        for name in ("bandwidth", "derivative_bandwidth"):
            if self.options[name] is not None:
                stored[name] = ("variable", self.options[name])
        return stored | {"cv_score": self.cv_score, "r_squared": self.r_squared}

    def facts(self) -> dict[str, Any]:
        return report.facts(self.sample, self.options, self.r_squared, self.cv_score)

    def tables(self) -> dict[str, pd.DataFrame]:
        return {"Bandwidths": report.bandwidth_table(self.sample, self.options)}

    def notes(self) -> list[str]:
        least = self.model(np.array(self.options["bandwidth"])).least_bandwidths(self.table)
        return report.notes(self.sample, self.options, least)


class CorrectedKernelRegression(KernelRegression):
    """The twin for intervals, which also fits the terms that the bias is made of.

    That is robust bias correction (Calonico, Cattaneo and Farrell). Cross-validation picks its
    widest windows in just the samples that hide the curve's bends, so the twin's are narrower.
    """

    @cached_property
    def plain(self) -> KernelRegression:
        return KernelRegression(self.sample, self.options)

    @cached_property
    def table(self) -> Table:
        return self.plain.table

    @cached_property
    def level(self) -> LocalFit:
        return self._corrected(self.plain.level, _NARROWING, for_slopes=False)

    @cached_property
    def slope(self) -> LocalFit:
        """One degree more, or the bias of an average slope would outgrow its standard error."""
        if sum(variable.is_continuous for variable in self.sample.smooth) > _MOST_FOR_CUBICS:
            return self._corrected(self.plain.slope, _NARROWING, for_slopes=False)
        tuned = self.plain.slope is not self.plain.level or self.options["rule"] == "cv-gradient"
        factor = _NARROWING if tuned else _NARROWING * _MEAN_TO_SLOPE
        return self._corrected(self.plain.slope, factor, for_slopes=True)

    def _corrected(self, fit: LocalFit, factor: float, for_slopes: bool) -> LocalFit:
        bandwidths = np.array(fit.kernel.bandwidths)
        model = self.model(bandwidths)
        # A bandwidth that the user set to its limit states a model, which has no bias.
        at_limit = bandwidths == np.where(model.continuous, np.inf, 1)
        unbiased = (at_limit & ~np.array(self.options["chosen"])) | (bandwidths == 0)
        least = model._replace(degree=model.order + for_slopes).least_bandwidths(self.table)
        scaled = np.maximum(factor * bandwidths, np.minimum(least, bandwidths))
        kernel = model.kernel(np.where(model.continuous, scaled, bandwidths))
        return fit.varied(kernel, model.corrected_powers(unbiased, for_slopes))

    @cached_property
    def _rounded(self) -> tuple[Table, Floats]:
        return self.plain._rounded

    @cached_property
    def _scores(self) -> Scores:
        return self._point_scores(self.plain.left_out_errors)

    def estimate(self, query: Query) -> Floats:
        values = super().estimate(query)
        lost = np.isnan(values)
        return np.where(lost, self.plain.estimate(query), values) if lost.any() else values

    def linearise(self, query: Query) -> Linear:
        return mended(super().linearise(query), lambda: self.plain.linearise(query))

    def apart(self, query: Query) -> Linear:
        linear = super().apart(query)
        if len(lost := np.flatnonzero(np.isnan(linear.estimate))):
            plain = self.plain.apart(query.take(lost))
            variance = linear.loadings.diagonal() ** 2
            linear.estimate[lost], variance[lost] = plain.estimate, plain.loadings.diagonal() ** 2
            return Linear.apart(linear.estimate, variance, linear.caveats)
        return linear
