"""A partially linear model at fixed bandwidths, by Robinson's method or Yatchew's."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bnpecon.classical import kernel_regression_report as report
from bnpecon.classical.engine.semiparametric.partialling import Partialled, robinson, yatchew
from bnpecon.classical.kernel_regression_fit import KernelRegression
from bnpecon.classical.semiparametric_fit import Semiparametric
from bnpecon.classical.smoother import Smoother
from bnpecon.core.arrays import Floats
from bnpecon.core.gram import dense, scale_rows
from bnpecon.core.query import Query
from bnpecon.core.scores import Linear, Scores

# Less than this is left of a row's information when it alone decides its own fit.
_LOST = 1e-6


class PartiallyLinear(Semiparametric):
    """Coefficients by partialling out, and a kernel regression of what they leave.

    Its options also hold ``method``, and Yatchew's ``order`` or Robinson's
    ``coefficient_bandwidth``.
    """

    estimator = "partially_linear"

    @cached_property
    def unadjusted(self) -> KernelRegression:
        """The regression of the outcome itself on the smooth variables."""
        return KernelRegression(self.sample, self.options)

    def partial_out(self, bandwidths: Floats | None) -> Partialled:
        """Robinson's coefficients at these bandwidths, or Yatchew's."""
        sample, columns, plain = self.sample, self.linear.columns, self.unadjusted
        if self.options["method"] == "yatchew":
            design, centred = sample.design, sample.outcome.values - plain.centre
            cells, order = sample.cells(sample.smooth), self.options["order"]
            varied = np.zeros(len(cells), np.bool_)
            for variable in sample.linear:
                differs = variable.values != variable.values[cells.example][cells.index]
                varied |= cells.total(differs) > 0
            return yatchew(cells, varied, columns, centred, design.weight, design.count, order)
        assert bandwidths is not None
        model = plain.model(bandwidths)
        return robinson(plain.table, columns, model.kernel(bandwidths), model.powers)

    @cached_property
    def partialled(self) -> Partialled:
        bandwidths = self.options.get("coefficient_bandwidth")
        return self.partial_out(None if bandwidths is None else np.array(bandwidths))

    def regression_of_rest(self, coefficient: Floats) -> KernelRegression:
        """The regression on the smooth variables of the outcome less the linear part."""
        rest = self.sample.outcome.values - self.linear.columns @ coefficient
        return KernelRegression(self.sample.with_outcome(rest), self.options)

    @cached_property
    def curve(self) -> KernelRegression:
        return self.regression_of_rest(self.partialled.coefficient)

    @property
    def points_per_block(self) -> int:  # type: ignore[override]
        return max(64, 2**22 // (self._curve_totals.shape[0] + len(self.partialled.mixing)))

    @cached_property
    def _mean(self) -> Linear:
        """The curve's mean over the rows."""
        sample = self.sample
        cells = sample.cells(sample.smooth)
        mass = cells.total(sample.design.weight)
        points = {v.name: values for v, values in zip(sample.smooth, cells.columns, strict=True)}
        return self.curve.linearise(Query(points, combine=sparse.csr_array([mass / mass.sum()])))

    @cached_property
    def _curve_scores(self) -> Scores:
        first = {variable.name: variable.values[:1] for variable in self.sample.smooth}
        return self.curve.linearise(Query(first)).scores

    @cached_property
    def _curve_totals(self) -> sparse.csr_array:
        """The linear columns, summed as the curve's scores are."""
        weighted = scale_rows(self.linear.columns, self.sample.design.weight)
        return sparse.csr_array(self._curve_scores.features.T @ weighted)

    @cached_property
    def _scores(self) -> Scores:
        own, partialled = self._curve_scores, self.partialled
        assert own.residual is not None
        return self.scores(
            lambda: sparse.hstack([own.features, partialled.features()], format="csr"),
            own.residual,
            int(partialled.kept.sum()),
        )

    def _linear_rows(self, query: Query) -> tuple[sparse.csr_array, Floats]:
        """The multiples of the coefficients that a query asks for, and their sums."""
        if query.term is None:
            rows = self.linear.matrix(query.points, query.derivative)
        else:
            rows = sparse.csr_array((len(query), len(self.linear.names)))
        values = np.where(self.linear.unseen(rows), np.nan, rows @ self.partialled.coefficient)
        if query.combine is None:
            return rows, values
        return query.combine @ rows, query.combine @ values

    def _asks_for_curve(self, query: Query) -> bool:
        return query.derivative is None or query.derivative in self.sample.formula.smooth

    def _centring(self, query: Query) -> Floats | None:
        """How many times each output holds the curve's mean, where that is to be taken off."""
        if query.term is None or query.derivative is not None:
            return None
        return np.ones(len(query)) if query.combine is None else query.combine.sum(axis=1)

    def estimate(self, query: Query) -> Floats:
        return self._around(query, self.curve.estimate(query) if self._asks_for_curve(query) else 0)

    def estimate_with_caveats(self, query: Query) -> tuple[Floats, dict[str, int]]:
        if not self._asks_for_curve(query):
            return self.estimate(query), {}
        curve, caveats = self.curve.estimate_with_caveats(query)
        return self._around(query, curve), caveats

    def _around(self, query: Query, curve: Floats | float) -> Floats:
        """The estimates, given the curve's part in them."""
        values, times = self._linear_rows(query)[1] + curve, self._centring(query)
        return values if times is None else values - times * self._mean.estimate

    def linearise(self, query: Query) -> Linear:
        rows, values = self._linear_rows(query)
        if not self._asks_for_curve(query):
            return self._of_coefficients(rows, values)
        curve = self.curve.linearise(query)
        values, loadings = values + curve.estimate, dense(curve.loadings)
        if (times := self._centring(query)) is not None:
            values = values - times * self._mean.estimate
            loadings = loadings - times[:, None] * self._mean.loadings
        # An error in the coefficients also moves the curve, by the smooth of their columns.
        through = (dense(rows) - loadings @ self._curve_totals) @ self.partialled.loadings
        return Linear(values, np.hstack([loadings, through]), self._scores, curve.caveats)

    def _of_coefficients(self, rows: sparse.csr_array, values: Floats) -> Linear:
        partialled, residual = self.partialled, self._scores.residual
        scores = Scores(self.sample.design, partialled.features, residual)
        return Linear(values, rows @ partialled.loadings, scores)

    def coefficient_values(self) -> Floats:
        return self.linear.reported(self.partialled.coefficient, self.partialled.kept)

    def linear_coefficients(self) -> tuple[list[str], Linear]:
        rows, values = self.linear.conversion[1:], self.coefficient_values()
        return self.linear.names[1:], self._of_coefficients(rows, values)

    def corrected(self) -> Smoother:
        twin = CorrectedPartiallyLinear(self.sample, self.options)
        twin.linear, twin.partialled = self.linear, self.partialled
        twin.curve = self.curve.corrected()  # type: ignore[assignment]
        return self if twin.curve is self.curve else twin

    @property
    def terms(self) -> dict[str, tuple[str, ...]]:
        names = self.sample.formula.smooth
        return {names[0]: names} if len(names) == 1 else {}

    def effect_depends_on(self, name: str) -> tuple[str, ...]:
        smooth = self.sample.formula.smooth
        partners = self.linear.partners(name) | (set(smooth) if name in smooth else set())
        return tuple(each for each in self.sample.points if each in partners)

    @cached_property
    def _left_out_errors(self) -> Floats:
        """An observation leaves the curve exactly, and the coefficients to first order."""
        curve, design = self.curve, self.sample.design
        free = 1 - curve.table.single * curve.table.at_units(curve.level.own.leverage)
        own = self.partialled.leverage() * design.weight / design.count
        stays = 1 - own / np.where(free > _LOST, free, np.inf)
        return curve.left_out_errors / np.where(stays > _LOST, stays, np.nan)

    def leave_one_out(self) -> Floats:
        return self.sample.outcome.values - self._left_out_errors

    @cached_property
    def cv_score(self) -> float:
        """The curve's score, and what estimating the coefficients adds to it."""
        held = self.curve.left_out_errors
        added = np.nan_to_num(self._left_out_errors**2 - held**2)
        return self.curve.cv_score + float(np.average(added, weights=self.sample.design.weight))

    @cached_property
    def r_squared(self) -> float:
        residual = self.curve.table.means[0] - self.curve.fitted
        total, weight = self.unadjusted.table.means[0], self.sample.design.weight
        return float(1 - weight @ residual**2 / (weight @ total**2))

    def criterion(self) -> pd.DataFrame:
        return self.curve.criterion()

    def stored(self) -> dict[str, Any]:
        stored = {"variable": ("variable", list(self.sample.formula.smooth))}
        for name in sorted({"bandwidth", "coefficient_bandwidth"} & set(self.options)):
            stored[name] = ("variable", self.options[name])
        return stored | {"cv_score": self.cv_score, "r_squared": self.r_squared}

    def facts(self) -> dict[str, Any]:
        order = self.options.get("order")
        method = "Robinson" if order is None else f"Yatchew, differences of order {order}"
        rest = report.facts(self.sample, self.options, self.r_squared, self.cv_score)
        return {"Method": method} | rest

    def tables(self) -> dict[str, pd.DataFrame]:
        table = report.bandwidth_table(self.sample, self.options)
        if "coefficient_bandwidth" in self.options:
            table["for the coefficients"] = self.options["coefficient_bandwidth"]
        return {"Bandwidths": table}

    def notes(self) -> list[str]:
        return self.linear.notes(np.append(True, self.partialled.kept[1:])) + self.curve.notes()


class CorrectedPartiallyLinear(PartiallyLinear):
    """The twin for intervals: the same coefficients, and the twin of the curve."""

    @cached_property
    def curve(self) -> KernelRegression:
        rest = self.regression_of_rest(self.partialled.coefficient)
        return rest.corrected()  # type: ignore[return-value]
