"""A fitted smooth regression, as a function with draws."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from bnpecon.core.arrays import Floats, Ints
from bnpecon.core.query import Query
from bnpecon.core.scores import Scores
from bnpecon.intake import Sample
from bnpecon.models.posterior import Influence, Posterior
from bnpecon.models.smooth.knots import hat_matrix, slope_matrix
from bnpecon.models.smooth.terms import Regressors, Terms

INTERCEPT = "Intercept"


class SmoothPosterior(Posterior):
    """Everything is a sparse linear map of the curves' values and the linear coefficients."""

    estimator = "SmoothRegression"
    extrapolation = "linearly"

    def __init__(self, sample: Sample, options: dict[str, Any], posterior: xr.Dataset) -> None:
        super().__init__(sample, options, posterior)
        owner, location = posterior["point_smooth"].to_numpy(), posterior["location"].to_numpy()
        knots = {v.name: location[owner == v.name] for v in sample.smooth if v.is_continuous}
        self.layout = Terms(Regressors(sample), knots, options["varying"], options["dropped"])

    @cached_property
    def _coefficients(self) -> Floats:
        """Coefficients by draws, which is the order that sparse products are fast in."""
        parts = [
            self.flat("uncorrected_curve" if "uncorrected_curve" in self.posterior else "curve")
        ]
        if self.layout.linear:
            parts.append(self.flat("coefficient"))
        return np.ascontiguousarray(np.hstack(parts).T)

    @property
    def terms(self) -> dict[str, tuple[str, ...]]:
        curves = self.layout.curves
        if len(curves) == 1 and not self.layout.constant:
            return {}
        terms: dict[str, tuple[str, ...]] = {curve.name: (curve.variable,) for curve in curves}
        if len(self.layout.knots) == 1 < len(curves):
            return {INTERCEPT: terms.pop(curves[0].name)} | terms
        return terms

    def effect_depends_on(self, name: str) -> tuple[str, ...]:
        varying, names = self.options["varying"], [name]
        for term, variables in self.layout.regressors.variables.items():
            together = (*variables, varying[term]) if term in varying else variables
            names += together if name in together else ()
        return tuple(dict.fromkeys(names))

    def evaluate(self, query: Query) -> Floats:
        if query.term is None:
            matrix, offset = self.layout.matrix(query.points, query.derivative), None
        else:
            matrix, offset = self._term(query)
        reach = np.ones(len(query))
        if query.combine is not None:
            matrix, reach = query.combine @ matrix, query.combine @ reach
        values = (matrix @ self._coefficients).T
        return values if offset is None else values - np.outer(offset @ self._coefficients, reach)

    def _term(self, query: Query) -> tuple[sparse.csr_array, Floats]:
        """A term is ``matrix @ coefficients - offset @ coefficients``."""
        layout, size = self.layout, len(self._coefficients)
        centre, offset = layout.regressors.centre, np.zeros(size)
        if query.term in self.terms.keys() - {curve.name for curve in layout.curves}:
            # The intercept is the mean where the regressors are zero, not at their centres.
            parts = [(c, 1.0 if c.column is None else -centre[c.column]) for c in layout.curves]
            offset[layout.points :] = centre[layout.linear]
        else:
            (curve,) = (curve for curve in layout.curves if curve.name == query.term)
            parts = [(curve, 1.0)]
            if curve.column is None:
                offset[curve.span] = layout.shares[curve.variable]
        name = parts[0][0].variable
        basis = hat_matrix if query.derivative is None else slope_matrix
        rows = basis(layout.knots[name], query.points[name]) * (query.derivative in (None, name))
        placed = sum(
            factor * sparse.eye_array(len(curve.knots), size, k=curve.span.start)
            for curve, factor in parts
        )
        return rows @ placed, offset * (query.derivative is None)

    def _means(self, rows: Ints | slice, draws: Ints | slice) -> Floats:
        points = {name: values[rows] for name, values in self.sample.points.items()}
        return np.asarray(self.layout.matrix(points) @ self._coefficients[:, draws]).T

    def log_likelihood(self, rows: Ints) -> Floats:
        sigma = self.flat("sigma")[:, None]
        values = self._means(rows, slice(None))
        values -= self.sample.outcome.values[rows]
        values *= values
        values *= -0.5 / sigma**2
        values -= np.log(np.sqrt(2 * np.pi) * sigma)
        return values

    def simulate(self, rng: np.random.Generator, draws: Ints) -> dict[str, Floats]:
        sigma = self.flat("sigma")[draws, None]
        return {self.sample.outcome.name: rng.normal(self._means(slice(None), draws), sigma)}

    def influence(self) -> Influence:
        features, mean = self.layout.matrix(self.sample.points), self._coefficients.mean(axis=1)
        residual = self.sample.outcome.values - features @ mean
        variance = np.mean(self.flat("sigma") ** 2)
        scores = Scores(self.sample.design, features, residual)
        return Influence(self._coefficients.T / variance, scores, np.sqrt(variance))

    def facts(self) -> dict[str, Any]:
        return {"Prior": self.options["prior_name"], "Noise (sigma)": self.flat("sigma").mean()}

    def tables(self) -> dict[str, pd.DataFrame]:
        curves = self.layout.curves
        etas = np.quantile(self.flat("eta").reshape(-1, len(curves)), [0.5, 0.025, 0.975], axis=0)
        table = pd.DataFrame(etas.T, [c.name for c in curves], ["eta (median)", "lower", "upper"])
        return {"Smoothness": table.assign(knots=[len(curve.knots) for curve in curves])}

    def notes(self) -> list[str]:
        dropped = self.options["dropped"]
        return [f"Dropped as collinear: {', '.join(dropped)}."] if dropped else []
