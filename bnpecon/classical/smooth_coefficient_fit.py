"""A smooth coefficient model at fixed bandwidths."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from bnpecon.classical import kernel_regression_report as report
from bnpecon.classical.engine.local.loadings import LEFT_OUT, without_missing
from bnpecon.classical.engine.local.model import LocalModel
from bnpecon.classical.engine.local.table import Table
from bnpecon.classical.engine.search import Criterion
from bnpecon.classical.engine.semiparametric.rounding import point_of, thinned
from bnpecon.classical.engine.semiparametric.varying import (
    Answer,
    Products,
    VaryingFit,
    spread_out,
)
from bnpecon.classical.engine.semiparametric.varying_search import (
    FINENESS,
    criterion,
    exact_points,
)
from bnpecon.classical.engine.sums import Cloud, Power, ProductKernel
from bnpecon.classical.kernel_regression_fit import KernelRegression
from bnpecon.classical.local import grouped_table, local_table
from bnpecon.classical.semiparametric import bandwidth_profiles, twin_window
from bnpecon.classical.semiparametric_fit import Semiparametric
from bnpecon.classical.smoother import Smoother, mended
from bnpecon.core.arrays import Floats, Ints
from bnpecon.core.cells import Cells
from bnpecon.core.errors import check_memory
from bnpecon.core.query import Query
from bnpecon.core.scores import Linear, Scores

_LOWERED = "had a singular local fit, and use fewer terms"
_EXACT_SCORES = 4096
_EXACT_TARGETS = 4096


class _Asked(NamedTuple):
    """A query as the engine takes it: distinct targets, and each point's target and contrast."""

    targets: Cloud
    place: Ints
    contrasts: Floats
    axis: int | None


class SmoothCoefficient(Semiparametric):
    """Local least squares on the linear terms."""

    estimator = "smooth_coefficient"

    @cached_property
    def _plain(self) -> KernelRegression:
        return KernelRegression(self.sample, self.options)

    @cached_property
    def table(self) -> Table:
        """The centred outcome, and then the covariates."""
        sample, covariates = self.sample, self.linear.standardised(self.linear.columns)
        centred = sample.outcome.values - self._plain.centre
        return local_table(sample, sample.smooth, np.vstack([centred, covariates.T]))

    def model(self, bandwidths: Floats) -> LocalModel:
        return self._plain.model(bandwidths)

    @cached_property
    def _bandwidths(self) -> Floats:
        return np.array(self.options["bandwidth"])

    @cached_property
    def _window(self) -> tuple[ProductKernel, tuple[Power, ...]]:
        model = self.model(self._bandwidths)
        return model.kernel(self._bandwidths), model.powers

    def _rows(self, fineness: tuple[float, float], affordable: float) -> Products:
        kernel = self.model(self._bandwidths).kernel(self._bandwidths)
        return Products(thinned(self.table, kernel, fineness, affordable))

    @cached_property
    def rows(self) -> Products:
        return self._rows(FINENESS, exact_points(len(self.table.means) - 1))

    @cached_property
    def scored(self) -> Products:
        """The rows for standard errors, which need less precision than estimates."""
        width = self.rows.width
        if len(self.rows.table.cloud) * width <= _EXACT_SCORES:
            return self.rows
        return self._rows((8, 2), 0)

    def _fit(self, rows: Products, axis: int | None = None) -> VaryingFit:
        """A local constant has no slopes, so a local line gives them."""
        kernel, powers = self._window
        if axis is not None and len(powers) == 1:
            powers = self.model(self._bandwidths)._replace(degree=1).powers
        return VaryingFit(rows, kernel, powers)

    @cached_property
    def level(self) -> VaryingFit:
        return self._fit(self.rows)

    def _features(self) -> sparse.csr_array:
        rows = self.scored
        return spread_out(rows.point, rows.covariates, len(rows.table.cloud))

    @cached_property
    def _scores(self) -> Scores:
        residual, leverage = self.level.own
        return self.scores(self._features, residual, leverage=leverage)

    @property
    def points_per_block(self) -> int:  # type: ignore[override]
        return max(64, 2**22 // (len(self.scored.table.cloud) * self.scored.width))

    def _ask(self, query: Query) -> _Asked:
        smooth, linear = self.sample.formula.smooth, self.linear
        axis = smooth.index(query.derivative) if query.derivative in smooth else None
        if query.term is None:
            rows = linear.matrix(query.points, query.derivative if axis is None else None)
        else:
            rows = linear.conversion[np.full(len(query), linear.names.index(query.term))]
        cells = Cells.of([query.points[name] for name in smooth])
        targets, place = Cloud(cells.columns), cells.index
        if query.combine is not None and len(targets) > _EXACT_TARGETS:
            # An average loses nothing if its many points are rounded as the rows are.
            ones = np.ones(len(targets))
            table = Table(targets, None, ones, ones, ones[None])
            table = thinned(table, self.level.kernel, FINENESS, 0)
            targets, place = table.cloud, point_of(table)[place]
        return _Asked(targets, place, linear.standardised(rows), axis)

    def _values(self, query: Query, asked: _Asked) -> Answer:
        answer = self._fit(self.rows, asked.axis).answer(*asked)
        if asked.axis is None:
            answer.values[:] += self._plain.centre * asked.contrasts[:, 0]
        if query.term is not None and not self.linear.used[self.linear.names.index(query.term)]:
            answer.values[:] = np.nan
        return answer

    def _combined(self, query: Query, values: Floats) -> tuple[Floats, sparse.csr_array | None]:
        if query.combine is None:
            return values, None
        combine, exists = without_missing(query.combine, ~np.isnan(values))
        return np.where(exists, combine @ np.nan_to_num(values), np.nan), combine

    def estimate(self, query: Query) -> Floats:
        return self.estimate_with_caveats(query)[0]

    def estimate_with_caveats(self, query: Query) -> tuple[Floats, dict[str, int]]:
        answer = self._values(query, self._ask(query))
        return self._combined(query, answer.values)[0], _caveats(query, answer)

    def linearise(self, query: Query) -> Linear:
        asked = self._ask(query)
        answer, fit = self._values(query, asked), self._fit(self.scored, asked.axis)
        values, combine = self._combined(query, answer.values)
        size = len(values) * len(fit.rows.table.cloud) * fit.rows.width
        check_memory(size, "The weights of the rows", "Ask for fewer points.")
        caveats = _caveats(query, answer)
        if combine is not None:
            asked, combine = _merged(asked, combine)
        if combine is not None or self.scored is not self.rows:
            answer = fit.answer(*asked)
        loadings = fit.loadings(asked.targets.take(asked.place), answer.factors, combine)
        return Linear(values, loadings, self._scores, caveats)

    def corrected(self) -> Smoother:
        twin = CorrectedSmoothCoefficient(self.sample, self.options)
        for name in ("linear", "_plain", "table", "rows", "scored"):
            setattr(twin, name, getattr(self, name))
        twin.uncorrected = self
        return self if self._plain.corrected() is self._plain else twin

    @property
    def terms(self) -> dict[str, tuple[str, ...]]:
        return dict.fromkeys(self.linear.names, self.sample.formula.smooth)

    def effect_depends_on(self, name: str) -> tuple[str, ...]:
        smooth = self.sample.formula.smooth
        if name in smooth:
            return tuple(self.sample.points)
        partners = self.linear.partners(name) - {name} | set(smooth)
        return tuple(each for each in self.sample.points if each in partners)

    def leave_one_out(self) -> Floats:
        errors, determined = self.level.left_out()
        return np.where(determined, self.sample.outcome.values - errors, np.nan)

    def _criterion(self, folds: int | None) -> Criterion:
        table = grouped_table(self.rows.table, self.sample, folds)
        return criterion(self.model(self._bandwidths), table)

    @cached_property
    def cv_score(self) -> float:
        """The mean squared error in predicting an observation, or its cluster, left out."""
        if self.sample.design.cluster is None:
            return self.level.cross_validation()
        return float(self._criterion(None)(self._bandwidths))

    @cached_property
    def r_squared(self) -> float:
        weight, outcome = self.table.weight, self.table.means[0]
        return float(1 - weight @ self.level.own[0] ** 2 / (weight @ outcome**2))

    def criterion(self) -> pd.DataFrame:
        score = self._criterion(self.options["folds"])
        return bandwidth_profiles(self.sample, self.table.scales, self._bandwidths, score)

    def stored(self) -> dict[str, Any]:
        return {
            "variable": ("variable", list(self.sample.formula.smooth)),
            "bandwidth": ("variable", self.options["bandwidth"]),
            "cv_score": self.cv_score,
            "r_squared": self.r_squared,
        }

    def facts(self) -> dict[str, Any]:
        return report.facts(self.sample, self.options, self.r_squared, self.cv_score)

    def tables(self) -> dict[str, pd.DataFrame]:
        return {"Bandwidths": report.bandwidth_table(self.sample, self.options)}

    def notes(self) -> list[str]:
        return self.linear.notes(self.linear.used) + self._plain.notes()


def _caveats(query: Query, answer: Answer) -> dict[str, int]:
    left_out = 0 if query.combine is None else np.isnan(answer.values).sum()
    counts = {_LOWERED: answer.lowered.sum(), LEFT_OUT: left_out}
    return {text: int(count) for text, count in counts.items() if count}


def _merged(asked: _Asked, combine: sparse.csr_array) -> tuple[_Asked, sparse.csr_array]:
    """The same outputs from one contrast for each pair of output and target."""
    entries = combine.tocoo()
    pairs = Cells.of([entries.row, asked.place[entries.col]])
    (output, place), size = pairs.columns, len(pairs)
    adding = sparse.csr_array((entries.data, (pairs.index, entries.col)), (size, combine.shape[1]))
    summing = sparse.csr_array((np.ones(size), (output, np.arange(size))), (combine.shape[0], size))
    return asked._replace(place=place, contrasts=adding @ asked.contrasts), summing


class CorrectedSmoothCoefficient(SmoothCoefficient):
    """The twin for intervals, which also fits the terms that the bias is made of."""

    @cached_property
    def uncorrected(self) -> SmoothCoefficient:
        return SmoothCoefficient(self.sample, self.options)

    @cached_property
    def _window(self) -> tuple[ProductKernel, tuple[Power, ...]]:
        return twin_window(self._plain)

    def linearise(self, query: Query) -> Linear:
        return mended(super().linearise(query), lambda: self.uncorrected.linearise(query))

    @cached_property
    def _scores(self) -> Scores:
        return self.scores(self._features, self.uncorrected.level.left_out()[0])
