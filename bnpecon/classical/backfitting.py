"""An additive model by kernel backfitting."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bnpecon.classical import kernel_regression_report as report
from bnpecon.classical.bandwidths import Bandwidth
from bnpecon.classical.engine.local.choice import choose
from bnpecon.classical.engine.local.loadings import LOWERED, combined_loadings, point_loadings
from bnpecon.classical.engine.local.selection import pilot_bandwidths
from bnpecon.classical.engine.semiparametric.backfitting import MOST_SWEEPS, Backfit, Component
from bnpecon.classical.engine.sums import Cloud, Power, ProductKernel
from bnpecon.classical.kernel_regression_fit import KernelRegression
from bnpecon.classical.linear_part import pilot_fit
from bnpecon.classical.local import grouped_table
from bnpecon.classical.semiparametric import (
    read_local_options,
    twin_window,
    unless_interpolating,
    warn_of_dropped,
)
from bnpecon.classical.semiparametric_fit import Semiparametric
from bnpecon.classical.smoother import Smoother, mended
from bnpecon.core.arrays import Floats
from bnpecon.core.cells import indicator
from bnpecon.core.errors import ConvergenceWarning, warn
from bnpecon.core.query import Query
from bnpecon.core.scores import Linear, Scores
from bnpecon.intake import Sample

_ROUNDS = 2
_EXACT_TARGETS = 4096
_LOST = 1e-6
# In units of the spread: the least bandwidth whose lattice is of a bearable size.
_FINEST = 1 / 100
_UNSETTLED = (
    f"Backfitting did not converge in {MOST_SWEEPS:,} sweeps: some smooth variables are nearly "
    "functions of others. Its equations were solved directly, so the sum of the components holds, "
    "but they cannot be told apart. Drop one of those variables."
)


class AdditiveBackfitting(Semiparametric):
    """A local line in each smooth variable, beside any linear terms."""

    estimator = "additive"

    def alone(self, number: int, outcome: Floats | None = None) -> KernelRegression:
        """The regression of the outcome, or of another, on one smooth variable."""
        sample, options, one = self.sample, self.options, slice(number, number + 1)
        sample = replace(sample, formula=replace(sample.formula, smooth=sample.formula.smooth[one]))
        own = {name: options[name][one] for name in ("bandwidth", "chosen")}
        own["collinear"] = [0] * (number in options["collinear"])
        sample = sample if outcome is None else sample.with_outcome(outcome)
        return KernelRegression(sample, options | own)

    @cached_property
    def singles(self) -> list[KernelRegression]:
        return [self.alone(number) for number in range(len(self.sample.smooth))]

    def _window(self, number: int) -> tuple[ProductKernel, tuple[Power, ...]]:
        bandwidth = np.array(self.options["bandwidth"][number : number + 1])
        model = self.singles[number].model(bandwidth)
        return model.kernel(bandwidth), model.powers

    @cached_property
    def fit(self) -> Backfit:
        components = []
        for number, single in enumerate(self.singles):
            (kernel, powers), bandwidth = self._window(number), self.options["bandwidth"][number]
            powers = () if number in self.options["collinear"] else powers
            components.append(Component(single.table, kernel, powers, bandwidth))
        return Backfit(components, self.linear.columns, self.singles[0].table.means[0])

    @cached_property
    def _scores(self) -> Scores:
        residual, leverage = self.fit.own
        return self.scores(self.fit.features, residual, leverage=leverage)

    def _answer(self, query: Query, with_loadings: bool) -> tuple[Floats, Floats, dict[str, int]]:
        """The estimates, their weights on the features' moments if asked for, and the caveats."""
        fit, combine = self.fit, query.combine
        values, lowered = np.zeros(len(query)), np.zeros(len(query), np.bool_)
        outputs = (len(query) if combine is None else combine.shape[0]) * with_loadings
        loadings = np.zeros((outputs, len(fit.moments)))
        if query.term is None:
            rows = self.linear.matrix(query.points, query.derivative)
            values += np.where(self.linear.unseen(rows), np.nan, rows @ fit.multiples[fit.linear])
            values += self.singles[0].centre * (query.derivative is None)
            if with_loadings:
                loadings += (rows if combine is None else combine @ rows) @ fit.operator[fit.linear]
        for number, name in enumerate(self.sample.formula.smooth):
            component, asked = fit.components[number], {query.term, query.derivative} - {None}
            if asked - {name} or not component.powers:
                continue
            totals, axis = fit.totals(number), None if query.derivative is None else 0
            local, targets = component.fit(totals), Cloud([query.points[name]])
            if axis is not None and (1,) not in component.powers:
                values += np.nan
                continue
            centring, shares = component.centring * (axis is None), combine
            place = np.arange(len(targets))
            if combine is not None and len(targets) > _EXACT_TARGETS:
                targets, place = component.rounded(targets)
                shares = sparse.csr_array(combine @ indicator(place, len(targets)))
            reading = local.read(targets, axis)
            values += reading.values[0][place] - centring @ totals
            lowered |= reading.lowered[place]
            if with_loadings and shares is None:
                weights = point_loadings(local, targets, axis) - centring
                loadings += fit.through_totals(number, weights)
            elif with_loadings and shares is not None:
                weights = combined_loadings(local, targets, axis, shares)
                weights -= np.outer(shares.sum(axis=1), centring)
                loadings += fit.through_totals(number, weights)
        caveats = {LOWERED: int(lowered.sum())} if lowered.any() else {}
        return values if combine is None else combine @ values, loadings, caveats

    def estimate(self, query: Query) -> Floats:
        return self._answer(query, with_loadings=False)[0]

    def estimate_with_caveats(self, query: Query) -> tuple[Floats, dict[str, int]]:
        values, _, caveats = self._answer(query, with_loadings=False)
        return values, caveats

    def linearise(self, query: Query) -> Linear:
        values, loadings, caveats = self._answer(query, with_loadings=True)
        return Linear(values, loadings, self._scores, caveats)

    def coefficient_values(self) -> Floats:
        return self.linear.reported(self.fit.multiples[self.fit.linear], self.fit.kept)

    def linear_coefficients(self) -> tuple[list[str], Linear] | None:
        if len(self.linear.names) == 1:
            return None
        loadings = self.linear.conversion[1:] @ self.fit.operator[self.fit.linear]
        return self.linear.names[1:], Linear(self.coefficient_values(), loadings, self._scores)

    def corrected(self) -> Smoother:
        twin = CorrectedBackfitting(self.sample, self.options)
        twin.linear, twin.singles, twin.uncorrected = self.linear, self.singles, self
        return twin

    @property
    def terms(self) -> dict[str, tuple[str, ...]]:
        return {name: (name,) for name in self.sample.formula.smooth}

    def effect_depends_on(self, name: str) -> tuple[str, ...]:
        return tuple(each for each in self.sample.points if each in self.linear.partners(name))

    @cached_property
    def left_out_errors(self) -> Floats:
        """Residuals over one less the leverage; NaN where a row alone decides its fit."""
        residual, leverage = self.fit.own
        return residual / np.where(leverage < 1 - _LOST, 1 - leverage, np.nan)

    def leave_one_out(self) -> Floats:
        return self.sample.outcome.values - self.left_out_errors

    def _mean_square(self, values: Floats) -> float:
        known = ~np.isnan(values)
        weight = self.sample.design.weight[known]
        return float(weight @ values[known] ** 2 / weight.sum()) if known.any() else np.nan

    def criterion(self) -> pd.DataFrame:
        fit = self.fit
        rests = (fit.partial_table(k).means[0] + drift for k, drift in enumerate(fit.drifts()))
        lines = [self.alone(number, rest).criterion() for number, rest in enumerate(rests)]
        return pd.concat(lines, ignore_index=True)

    def _freedom(self) -> list[float]:
        return [float(self.fit.freedom[span].sum()) for span in self.fit.spans]

    def stored(self) -> dict[str, Any]:
        return {
            "variable": ("variable", list(self.sample.formula.smooth)),
            "bandwidth": ("variable", self.options["bandwidth"]),
            "edf": ("variable", self._freedom()),
            "cv_score": self._mean_square(self.left_out_errors),
            "sweeps": self.fit.sweeps or MOST_SWEEPS,
            "converged": int(self.fit.sweeps is not None),
        }

    def facts(self) -> dict[str, Any]:
        total = self._mean_square(self.singles[0].table.means[0])
        return {
            "Method": "backfitting of local lines",
            "Kernel": self.options["kernel"],
            "Bandwidth rule": self.options["rule"] or "given",
            "Sweeps": self.fit.sweeps or "did not converge",
            "Effective degrees of freedom": float(self.fit.freedom.sum()),
            "R²": 1 - self._mean_square(self.fit.residual) / total,
            "Leave-one-out MSE": self._mean_square(self.left_out_errors),
        }

    def tables(self) -> dict[str, pd.DataFrame]:
        table = report.bandwidth_table(self.sample, self.options)
        return {"Smooth terms": table.assign(edf=self._freedom())}

    def notes(self) -> list[str]:
        notes = self.linear.notes(np.append(True, self.fit.kept[1:]))
        notes += [
            note for number in range(len(self.singles)) for note in self.alone(number).notes()
        ]
        return notes + [_UNSETTLED] * (self.fit.sweeps is None)


class CorrectedBackfitting(AdditiveBackfitting):
    """The twin for intervals: local parabolas, which are free of a local line's bias."""

    @cached_property
    def uncorrected(self) -> AdditiveBackfitting:
        return AdditiveBackfitting(self.sample, self.options)

    def _window(self, number: int) -> tuple[ProductKernel, tuple[Power, ...]]:
        return twin_window(self.alone(number))

    def linearise(self, query: Query) -> Linear:
        return mended(super().linearise(query), lambda: self.uncorrected.linearise(query))

    @cached_property
    def _scores(self) -> Scores:
        return self.scores(self.fit.features, np.nan_to_num(self.uncorrected.left_out_errors))


def _choose(smoother: AdditiveBackfitting, number: int) -> float:
    """One variable's bandwidth, for what the rest of the present fit leaves."""
    sample, options, single = smoother.sample, smoother.options, smoother.singles[number]
    unknown, table = np.array([np.nan]), smoother.fit.partial_table(number)
    model, rule = single.model(unknown), options["rule"]
    if rule != "aic":
        table = grouped_table(table, sample, options["folds"])
    found = choose(model, table, rule if model.continuous[0] else "cv-ls", unknown).bandwidths
    if model.continuous[0] and len(single.table.cloud) > 1 / _FINEST:
        found = np.maximum(found, _FINEST * single.table.scales)
    curves = len(sample.smooth)
    return float(unless_interpolating(sample, model, single.table, found, unknown, curves)[0])


def fit_backfitting(
    sample: Sample, bandwidth: Bandwidth, kernel: str | None, folds: int | None, se: str
) -> AdditiveBackfitting:
    """Return the fit, with each open bandwidth chosen on what the rest of the fit leaves."""
    given, options = read_local_options(sample, bandwidth, kernel, 1, folds)
    found = given.tolist()
    options |= {"method": "backfitting", "se": se, "bandwidth": found}
    options["dropped"] = pilot_fit(sample)[0]
    smoother, free = AdditiveBackfitting(sample, options), np.flatnonzero(np.isnan(given)).tolist()
    for number in free:
        single = smoother.singles[number]
        found[number] = float(pilot_bandwidths(single.model(given[[number]]), single.table)[0] / 2)
    for _ in range(_ROUNDS if free else 0):
        chosen = {k: _choose(smoother, k) for k in free if k not in options["collinear"]}
        options["bandwidth"] = [chosen.get(number, each) for number, each in enumerate(found)]
        vars(smoother).pop("fit", None)
    warn_of_dropped(smoother)
    if smoother.fit.sweeps is None:
        warn(_UNSETTLED, ConvergenceWarning)
    return smoother
