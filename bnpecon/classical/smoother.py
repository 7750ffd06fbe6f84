"""What all classical estimators share: standard errors, replicates and the result."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from bnpecon import results
from bnpecon.core.arrays import Floats
from bnpecon.core.errors import InputError, check_choice, check_count, check_memory
from bnpecon.core.gram import Matrix
from bnpecon.core.quantity import Sampled, SamplingQuantity
from bnpecon.core.query import Query
from bnpecon.core.scores import Linear, Scores
from bnpecon.core.seeds import Seed, resolve_seed
from bnpecon.intake import Evaluator, Sample
from bnpecon.intake.storage import point_coordinates, to_groups

DRAWS = 500
"""The default number of bootstrap replicates."""
_MOST_FOLDS = 1000


def check_inference(sample: Sample, draws: int, se: str = "robust") -> None:
    """Refuse bad ``draws`` and ``se`` options. Call it before any long search."""
    check_memory(check_count("draws", draws) * 1000, "The bootstrap replicates", "Lower draws.")
    check_choice("se", se, ["robust", "classical", "bootstrap"])
    if se == "bootstrap" and draws < 2:
        raise InputError("se='bootstrap' needs draws of at least 2.")
    if se == "classical" and sample.design.is_survey:
        raise InputError(
            "se='classical' would ignore the weights, clusters or strata. Use se='robust'."
        )


def read_folds(sample: Sample, folds: int | None, most: float = _MOST_FOLDS) -> int | None:
    """The number of folds, if there are units enough to fill them."""
    if folds is None:
        return None
    units, what = (
        sample.design.units_in_use,
        "observations" if sample.design.cluster is None else "clusters",
    )
    if check_count("folds", folds, 2) > units:
        raise InputError(f"folds is {folds}, more than {units:,.0f} {what} can fill. Use fewer.")
    if folds > most:
        raise InputError(f"folds is {folds}; the limit is {most:,}. Use fewer, or none.")
    return int(folds)


def mended(twin: Linear, plain: Callable[[], Linear]) -> Linear:
    """Let the plain fit stand in where the twin's narrower window holds too little."""
    if (lost := np.isnan(twin.estimate)).any():
        other = plain()
        twin.estimate[lost], twin.loadings[lost] = other.estimate[lost], other.loadings[lost]
    return twin


class Smoother(Evaluator):
    """A classical fit at fixed tuning.

    ``Smoother(sample, options)`` must be cheap (work in cached properties) and must never warn
    or search: it is rebuilt for each verb, replicate weight and fold. ``options`` is JSON, and
    holds the tuning that was chosen; ``options["se"]`` is read here.
    """

    seed = 0

    @abstractmethod
    def linearise(self, query: Query) -> Linear:
        """The estimates that a query asks for, with their loadings on the scores."""

    def estimate(self, query: Query) -> Floats:
        parts = query.blocks(self.points_per_block)
        return np.concatenate([self.linearise(part).estimate for part in parts])

    def corrected(self) -> "Smoother":
        """The twin with less bias, from which intervals are made."""
        return self

    def linear_coefficients(self) -> tuple[list[str], Linear] | None:
        """The names and estimates of the constant coefficients, if there are any."""
        return None

    def leave_one_out(self) -> Floats:
        """A regression's prediction for each row, without one observation of that row."""
        raise InputError(f"{self.estimator} has no leave-one-out predictions.")

    def leave_one_out_log_density(self) -> Floats:
        """A density's log at each row, without one observation of that row.

        Where ``sample.score_widths`` is positive, the density is averaged over an interval of
        that width, centred on the row. A censored row scores its log probability of that.
        """
        raise InputError(f"{self.estimator} has no leave-one-out density.")

    def criterion(self) -> pd.DataFrame:
        """The criterion along each tuning constant: columns variable, value and criterion."""
        raise InputError(f"This {self.estimator} fit has no criterion to plot.")

    def stored(self) -> dict[str, Any]:
        """More variables for the ``estimate`` group, such as ``bandwidth`` and ``cv_score``."""
        return {}

    def refit(self, sample: Sample) -> Self:
        """The same tuning on other rows, weights or outcomes."""
        return type(self)(sample, self.options)

    def scores(
        self,
        features: Matrix | Callable[[], Matrix],
        residual: Floats,
        parameters: float = 0,
        leverage: Floats | None = None,
        gram: Callable[[Floats | None], Matrix] | None = None,
    ) -> Scores:
        """A regression's scores, under the ``se`` option.

        Outside survey designs, residuals make up for ``parameters`` fitted (HC1), or for each
        observation's own ``leverage`` where that is given (HC2).
        """
        design = self.sample.design
        if not design.is_survey:
            share = parameters / design.observations if leverage is None else leverage
            residual = residual / np.sqrt(np.maximum(1 - share, 1e-8))
        if self.options.get("se") == "classical":
            deviation = np.sqrt(np.average(residual**2, weights=design.weight))
            residual = np.full(design.rows, deviation)
        return Scores(design, features, residual, gram)

    @cached_property
    def _twin(self) -> "Smoother":
        return self.corrected()

    @cached_property
    def _replicate_fits(self) -> list["Smoother"]:
        sample, design = self.sample, self.sample.design
        numbers = range(len(design.replicate_scales))
        return [self.refit(replace(sample, design=design.replicate(n))) for n in numbers]

    def replicate_estimates(self, estimate: Callable[[Any], Floats]) -> Floats:
        """``estimate`` of the fit under each replicate weight, one row each."""
        return np.array([estimate(fit) for fit in self._replicate_fits])

    def quantify(
        self,
        measure: Callable[[Any], Linear],
        estimate: Callable[[Any], Floats] | None = None,
        corrected: bool = True,
    ) -> SamplingQuantity:
        """Any ``measure`` of a smoother, with its uncertainty under the design.

        ``estimate`` is a faster way to the measure's estimates alone. Without ``corrected``,
        intervals are centred on the estimate.
        """
        design = self.sample.design

        def sampled(fit: Smoother) -> Sampled:
            linear = measure(fit)
            if design.replicates is None:
                return Sampled(linear)
            refitted = fit.replicate_estimates(estimate or (lambda each: measure(each).estimate))
            scales = np.sqrt(design.replicate_scales)[:, None]
            return Sampled(linear, scales * (refitted - linear.estimate))

        plain = sampled(self)
        return SamplingQuantity(
            plain,
            lambda: sampled(self._twin) if corrected and self._twin is not self else plain,
            self.draw_count,
            self.seed,
            design.degrees_of_freedom,
            bootstrap_se=self.options.get("se") == "bootstrap",
        )

    def quantity(self, query: Query) -> SamplingQuantity:
        quantity = self.quantify(lambda fit: fit.linearise(query), lambda fit: fit.estimate(query))
        if self.sample.is_density and query.derivative is None and query.combine is None:
            quantity.floor = 0.0
        return quantity

    def coefficients(self) -> tuple[list[str], SamplingQuantity] | None:
        if (found := self.linear_coefficients()) is None:
            return None
        return found[0], self.quantify(lambda fit: fit.linear_coefficients()[1], corrected=False)

    def result(self, draws: int, random_seed: Seed) -> results.Result:
        """The fit on its default grid, with bootstrap replicates, as ArviZ's container."""
        self.draw_count, self.seed = int(draws), resolve_seed(random_seed)
        grid, function = self.grid(), "density" if self.sample.is_density else "curve"
        coordinates = point_coordinates(self.sample, grid)
        quantities = {(function, "point"): self.quantity(Query(grid))}
        if (coefficients := self.coefficients()) is not None:
            coordinates["term"], quantities["coefficient", "term"] = coefficients
        estimates, replicates = {}, {}
        for (name, dimension), quantity in quantities.items():
            estimates[name] = (dimension, quantity.estimate)
            estimates[f"{name}_se"] = (dimension, quantity.se)
            if draws:
                replicates[name] = (("chain", "draw", dimension), quantity.draws()[None])
        groups, attributes = to_groups(self.sample)
        groups["estimate"] = xr.Dataset(estimates | self.stored(), coordinates)
        if draws:
            note = {"is_posterior": 0, "note": "Bootstrap replicates, not posterior draws."}
            coordinates |= {"chain": [0], "draw": np.arange(draws)}
            groups = {"posterior": xr.Dataset(replicates, coordinates, note)} | groups
        attributes["draws"] = self.draw_count
        return results.build(self.estimator, groups, self.options, self.seed, attributes)
