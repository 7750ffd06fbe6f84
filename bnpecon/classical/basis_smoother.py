"""The smoother behind every estimator that is least squares on basis functions."""

from dataclasses import replace
from functools import cached_property
from itertools import combinations, compress
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from scipy import sparse

from bnpecon.classical.engine.bases import Basis, Indicators, Polynomials
from bnpecon.classical.engine.binning import pilot_rows
from bnpecon.classical.engine.expansion import Expansion, Term
from bnpecon.classical.engine.forms import MOST_FUNCTIONS, Regressors
from bnpecon.classical.engine.held_out import leave_one_out, unshrunk_residuals
from bnpecon.classical.engine.least_squares import LeastSquares, NormalEquations, Observations
from bnpecon.classical.smoother import Smoother
from bnpecon.core.arrays import Floats
from bnpecon.core.errors import DataWarning, InputError, check_memory, listed, warn
from bnpecon.core.gram import dense, dense_gram
from bnpecon.core.quantity import SamplingQuantity
from bnpecon.core.query import Query
from bnpecon.core.scores import Linear, Scores
from bnpecon.intake import Sample


def observations(sample: Sample) -> Observations:
    """The rows, at their distinct points where there are many ties."""
    design, pilot = sample.design, pilot_rows(len(sample))[::4]
    distinct = np.array([len(np.unique(v.values[pilot])) for v in sample.arguments], float)
    points, cell = sample.points, None
    if distinct.max() < len(pilot) / 2 and distinct.prod() < len(sample):
        cells = sample.cells(sample.arguments)
        points, cell = dict(zip(points, cells.columns, strict=True)), cells.index
    outcome = sample.outcome.values
    return Observations(points, cell, outcome, design.weight, design.count, design.cluster)


def regressors(sample: Sample, varying: bool = False) -> Regressors:
    """The formula's variables, for the engine."""
    smooth = {v.name: None if v.is_continuous else Indicators(v.levels) for v in sample.smooth}
    present = {frozenset(term) for term in ((), *sample.formula.terms)}
    linear = []
    for term in sample.formula.terms:
        # Centring a factor changes nothing only if the lower terms are there to make up for it.
        lower = {frozenset(part) for k in range(len(term)) for part in combinations(term, k)}
        bases: dict[str, Basis] = {}
        for variable in (sample.variables[name] for name in term):
            if variable.is_continuous:
                centre = float(variable.values.mean()) if lower <= present else 0.0
                bases[variable.name] = Polynomials((centre,), lowest=1)
            else:
                bases[variable.name] = Indicators(variable.levels)
        whole = frozenset(name for name in term if frozenset(term) - {name} not in present)
        linear.append(Term(bases, whole))
    return Regressors(smooth, linear, varying)


def check_size(expansion: Expansion, rows: int) -> None:
    """Refuse a basis that is too large, before anything of its size is allocated."""
    remedy = "Lower degree or knots, use fewer interactions, or merge categories."
    if expansion.size > MOST_FUNCTIONS:
        raise InputError(
            f"The basis would have at least {expansion.size:,} functions; the limit is "
            f"{MOST_FUNCTIONS:,}. {remedy}"
        )
    check_memory(1.5 * rows * expansion.width, "The basis at every row", remedy)


class BasisSmoother(Smoother):
    """Least squares, perhaps penalised, on the smooth variables' bases and the linear terms.

    Its options are ``form`` (see `engine.forms`), ``strengths`` (one for each penalised curve)
    and ``twin``: the options that differ in the bias-corrected twin, or None if it is its own.
    """

    varying = False
    """Whether each linear term multiplies the smooth terms, so that its coefficient is a curve."""

    _features: sparse.csr_array | None = None
    _is_twin = False

    def __init__(self, sample: Sample, options: dict[str, Any]) -> None:
        super().__init__(sample, options)
        # The basis at a query's points, which refits under other weights share.
        self._asked: WeakKeyDictionary[Query, sparse.csr_array] = WeakKeyDictionary()
        curves = options["form"]["curves"].values()
        straight = {"bspline", "natural", "penalised"}
        if any(curve["family"] in straight for curve in curves):
            self.extrapolation = "along its tangent at the edge"
        elif any(c["family"] != "polynomial" or len(c["nodes"]) > 1 for c in curves):
            self.extrapolation = "by the formula of its outermost piece"

    @cached_property
    def regressors(self) -> Regressors:
        return regressors(self.sample, self.varying)

    @cached_property
    def expansion(self) -> Expansion:
        return self.regressors.expand(self.options["form"])

    @cached_property
    def rows(self) -> Observations:
        return observations(self.sample)

    @cached_property
    def equations(self) -> NormalEquations:
        check_size(self.expansion, len(self.rows.point_weight))
        return NormalEquations(self.expansion, self.rows, self._features)

    @cached_property
    def fit(self) -> LeastSquares:
        return LeastSquares(self.equations, self.options.get("strengths", ()))

    def refit(self, sample: Sample) -> Self:
        other = super().refit(sample)
        if all(a is b for a, b in zip(sample.arguments, self.sample.arguments, strict=True)):
            other.expansion, other._features = self.expansion, self.equations.features
            other._textbook, other._asked, design = self._textbook, self._asked, sample.design
            other.rows = replace(
                self.rows,
                outcome=sample.outcome.values,
                weight=design.weight,
                count=design.count,
                group=design.cluster,
            )
        return other

    def corrected(self) -> Smoother:
        if not (changes := self.options.get("twin")):
            return self
        twin = type(self)(self.sample, self.options | changes | {"twin": None})
        twin.rows, twin._is_twin = self.rows, True
        return twin

    @cached_property
    def _scores(self) -> Scores:
        rows, features, residual = self.rows, self.equations.features, self.fit.residual
        parameters = float(self.fit.freedom.sum())
        if self._is_twin:
            residual, parameters = unshrunk_residuals(self.fit), 0
        return self.scores(
            lambda: rows.by_row(features),
            residual,
            parameters,
            gram=lambda v: dense_gram(features, rows.by_point(rows.count if v is None else v)),
        )

    def _linear(self, weights: Any, estimate: Floats) -> Linear:
        """Estimates that are these weights on the functions' multiples."""
        check_memory(np.prod(weights.shape), "The standard errors", "Ask for fewer points.")
        return Linear(estimate, np.nan_to_num(dense(weights @ self.fit.inverse)), self._scores)

    def linearise(self, query: Query) -> Linear:
        return self._linear(*self._answer(query))

    def estimate(self, query: Query) -> Floats:
        return self._answer(query)[1]

    def _answer(self, query: Query) -> tuple[Any, Floats]:
        """The weights and estimates that a query asks for."""
        level = self.rows.mean if query.derivative is None else 0.0
        if query.term is None:
            if query not in self._asked:
                self._asked[query] = self.expansion.matrix(query.points, query.derivative)
            weights = self._asked[query]
        elif self.varying:
            weights, level = self._coefficient_curve(query), level * (query.term == "Intercept")
        else:
            weights, level = self._component(query), 0.0
        estimate = weights @ self.fit.multiples + level
        if self._unseen.any():
            sizes = abs(weights)
            estimate[sizes @ self._unseen > 1e-9 * sizes.sum(axis=1)] = np.nan
        if query.combine is not None:
            weights, estimate = query.combine @ weights, query.combine @ estimate
        return weights, estimate

    @cached_property
    def _unseen(self) -> Floats:
        """Marks the functions that are zero in every row, and that no penalty fills in."""
        empty = ~self.fit.kept & (np.diag(self.equations.gram) == 0)
        return (abs(self.expansion.reduction) @ empty > 0).astype(float)

    def _component(self, query: Query) -> Floats:
        """The weights of one additive term, less its mean over the rows."""
        term, span = list(self.expansion.spans(0))[1 + list(self.terms).index(str(query.term))]
        weights = np.zeros((len(query), self.expansion.size))
        weights[:, span] = Expansion([term]).matrix(query.points, query.derivative).toarray()
        if query.derivative is None:
            weights[:, span] -= self._function_means[span]
        return weights

    @cached_property
    def _function_means(self) -> Floats:
        return self.equations.features.T @ self.rows.point_weight / self.rows.weight.sum()

    def _coefficient_curve(self, query: Query) -> sparse.csr_array:
        """The weights of the curve that multiplies one linear column, or of the intercept's."""
        linear = Expansion([Term({}), *self.regressors.linear])
        smooth = Expansion(self.expansion.terms[: len(self.expansion.terms) // len(linear.terms)])
        names, conversion = linear.textbook()
        shares = conversion[[names.index(str(query.term))]]
        functions = smooth.matrix(query.points, query.derivative)
        blocks = [
            sparse.kron(shares[:, outer], functions[:, inner])
            for _, outer in linear.spans(0)
            for _, inner in smooth.spans(0)
        ]
        return sparse.hstack(blocks, format="csr")

    @property
    def terms(self) -> dict[str, tuple[str, ...]]:
        smooth = tuple(self.regressors.smooth)
        if self.varying:
            return dict.fromkeys(["Intercept", *self.sample.linear_terms.names], smooth)
        additive = len(self.expansion.terms) == 1 + len(smooth) + len(self.regressors.linear)
        return {name: (name,) for name in smooth} if additive else {}

    def effect_depends_on(self, name: str) -> tuple[str, ...]:
        together = (term.bases for term in self.expansion.terms if name in term.bases)
        partners = {partner for bases in together for partner in bases}
        return tuple(each for each in self.sample.points if each in partners)

    @cached_property
    def dropped(self) -> list[str]:
        """The columns that earlier ones explain."""
        lost = ~self.fit.kept & ~self.equations.penalised
        return list(compress(self.expansion.labels(), lost)) if lost.any() else []

    @cached_property
    def _textbook(self) -> tuple[list[str], sparse.csr_array]:
        """The coefficients to report: the linear terms' or, without any, those of a basis that
        one would write down."""
        names, matrix = self.expansion.textbook()
        wanted = self.sample.linear_terms.names
        if self.varying:
            wanted = []
        elif not wanted and all(term.textbook() for term in self.expansion.terms):
            wanted = names
        elif not wanted and self.terms:
            wanted = names[1:]
        places = {frozenset(name.split(":")): place for place, name in enumerate(names)}
        return wanted, matrix[[places[frozenset(name.split(":"))] for name in wanted]]

    def _coefficient_estimates(self) -> Floats:
        names, weights = self._textbook
        estimate = weights @ self.fit.multiples + self.rows.mean * (np.array(names) == "Intercept")
        return np.where(np.isin(names, self.dropped), np.nan, estimate)

    def linear_coefficients(self) -> tuple[list[str], Linear] | None:
        names, weights = self._textbook
        return (names, self._linear(weights, self._coefficient_estimates())) if names else None

    def coefficients(self) -> tuple[list[str], SamplingQuantity] | None:
        if not (names := self._textbook[0]):
            return None
        return names, self.quantify(
            lambda fit: fit.linear_coefficients()[1],
            lambda fit: fit._coefficient_estimates(),
            corrected=False,
        )

    def leave_one_out(self) -> Floats:
        error, determined = leave_one_out(self.fit)
        return np.where(determined, self.rows.outcome - error, np.nan)

    def check_rank(self) -> None:
        """Refuse a fit that leaves no residual, and name the columns that were dropped."""
        if self.fit.freedom.sum() > self.sample.design.observations - 1e-6:
            raise InputError(
                f"The model has as many coefficients as observations "
                f"({self.sample.design.observations:,.0f}). Lower degree or knots, or drop terms."
            )
        if self.dropped:
            warn(self.notes()[0], DataWarning)

    def notes(self) -> list[str]:
        if not self.dropped:
            return []
        rank = f"rank {self.fit.kept.sum()} of {len(self.fit.kept)}"
        return [f"Dropped as collinear or without data ({rank}): {listed(self.dropped)}."]

    def term_freedom(self) -> pd.Series:
        """The effective degrees of freedom of each additive component."""
        spans = list(self.expansion.spans(1))[1 : 1 + len(self.terms)]
        return pd.Series([self.fit.freedom[span].sum() for _, span in spans], list(self.terms))

    def facts(self) -> dict[str, Any]:
        squares = np.average(self.fit.residual**2, weights=self.rows.weight)
        return {"R²": 1 - squares / self.rows.variance}
