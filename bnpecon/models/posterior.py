"""What the evaluators of all Bayesian models share."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr
from scipy import special

from bnpecon.core.arrays import Floats, Ints, blocks
from bnpecon.core.cells import Cells
from bnpecon.core.design import Design
from bnpecon.core.errors import InputError, check_memory
from bnpecon.core.intervals import sampling_shape
from bnpecon.core.quantity import PosteriorQuantity
from bnpecon.core.query import Query
from bnpecon.core.scores import Linear, Scores
from bnpecon.intake import Evaluator, Sample
from bnpecon.intake.storage import stored_names


@dataclass(frozen=True, eq=False)
class Influence:
    """A row's log likelihood, as far as it varies over draws: residual * features @ latent."""

    latent: Floats
    """Draws by p: a mixture's log density in each bin, or a regression's coefficients over σ²."""
    scores: Scores
    """With the sample's design. A mixture's features mark the bin, and it has no residual."""
    expected_residual: float = 1.0
    """The root mean square that the model expects of the residuals: σ in a regression."""


class Posterior(Evaluator):
    """A Bayesian fit. Arrays of draws have one row for each draw of each chain."""

    points_per_block = 1024

    def __init__(self, sample: Sample, options: dict[str, Any], posterior: xr.Dataset) -> None:
        super().__init__(sample, options)
        self.posterior = posterior
        self.shape = (posterior.sizes["chain"], posterior.sizes["draw"])
        self.draw_count = self.shape[0] * self.shape[1]

    @abstractmethod
    def evaluate(self, query: Query) -> Floats:
        """Draws by outputs, with no correction for the design."""

    @abstractmethod
    def log_likelihood(self, rows: Ints) -> Floats:
        """Draws by rows: the log likelihood of one observation of each, with no weight.

        Where ``sample.score_widths`` is positive, a density is averaged over an interval of that
        width, centred on the row. A censored row scores its log probability of that.
        """

    @abstractmethod
    def simulate(self, rng: np.random.Generator, draws: Ints) -> dict[str, Floats]:
        """For each observed variable, new values at the chosen draws: draws by rows."""

    @abstractmethod
    def influence(self) -> Influence:
        """How the rows bear on the posterior."""

    def cdf(self, values: Floats) -> Floats:
        """Draws by values: the distribution function of a density of one variable."""
        raise InputError("This needs a density of one variable.")

    def flat(self, name: str) -> Floats:
        """A posterior variable with its chains end to end."""
        values = self.posterior[name].transpose("chain", "draw", ...).to_numpy()
        return np.require(
            values.reshape(self.draw_count, *values.shape[2:]), requirements=["C", "W"]
        )

    def estimate(self, query: Query) -> Floats:
        parts = query.blocks(self.points_per_block)
        return np.concatenate([self.evaluate(part).mean(axis=0) for part in parts])

    def quantity(self, query: Query) -> PosteriorQuantity:
        return self.quantify(self.evaluate(query), summary=query.combine is not None)

    def coefficients(self) -> tuple[list[str], PosteriorQuantity] | None:
        if "coefficient" not in self.posterior:
            return None
        names = [str(name) for name in self.posterior["term"].to_numpy()]
        return names, self.quantify(self.flat("coefficient"))

    def quantify(
        self, draws: Floats, median: bool = False, summary: bool = False
    ) -> PosteriorQuantity:
        """Draws by outputs of any smooth functional, corrected for the design."""
        return PosteriorQuantity(
            self.correct(draws, summary), median, lambda: self._linearised(draws)
        )

    def correct(self, draws: Floats, summary: bool = False) -> Floats:
        """Stretch draws by outputs about their mean, by the root of each one's design effect.

        The posterior mean of g moves with a row's weight by Cov(g, the row's log likelihood).
        The design effect is the variance of the sum of these under the design, over the variance
        that the model expects. Draws that were corrected once must not be corrected again.

        A ``summary``, such as an average slope, can hang on a few rows at the data's edge. Its
        design effect is then unsure, which Satterthwaite's degrees of freedom allow for.
        """
        design = self.sample.design
        if not design.is_survey:
            return draws
        linear = self._linearised(draws)
        actual = linear.scores.variance(linear.loadings)
        share = design.effective_size / design.observations
        expected = self._expected_scores.variance(linear.loadings / share)
        ratio = np.divide(actual, expected, out=np.ones_like(actual), where=expected > 0)
        freedom = np.minimum(
            self._freedom(linear) if summary else np.inf, design.degrees_of_freedom
        )
        few_units = special.stdtrit(freedom, 0.975) / special.ndtri(0.975)
        return np.asarray(linear.estimate + (draws - linear.estimate) * np.sqrt(ratio) * few_units)

    def _freedom(self, linear: Linear) -> Floats | float:
        if self.sample.is_density:
            return np.maximum(sampling_shape(linear)[1], 4)
        return linear.scores.degrees_of_freedom(linear.loadings)

    @cached_property
    def _influence(self) -> Influence:
        return self.influence()

    @cached_property
    def _centred_latent(self) -> Floats:
        return np.asarray(self._influence.latent - self._influence.latent.mean(axis=0))

    @cached_property
    def _expected_scores(self) -> Scores:
        power, influence = self.sample.design.power, self._influence
        independent = Design(len(power), "frequency", power, power)
        residual = np.full(len(power), influence.expected_residual)
        return Scores(independent, influence.scores.features, residual)

    def _linearised(self, draws: Floats) -> Linear:
        design, mean = self.sample.design, draws.mean(axis=0)
        loadings = np.nan_to_num((draws - mean).T @ self._centred_latent) / len(draws)
        scores = self._influence.scores
        if self.sample.is_density:
            loadings -= (loadings @ (design.weight @ scores.features))[
                :, None
            ] / design.weight.sum()
        return Linear(mean, loadings * design.effective_size / design.observations, scores)

    def distinct_rows(self) -> Cells:
        """Rows that have the same likelihood, grouped."""
        columns = [variable.values for variable in self.sample.variables.values()]
        censored = self.sample.censored
        return Cells.of(columns if censored is None else [*columns, censored])

    def log_likelihood_group(self) -> xr.Dataset:
        """ArviZ's ``log_likelihood`` group."""
        self.sample.require_rows("The pointwise log likelihood")
        rows = len(self.sample)
        check_memory(
            self.draw_count * rows, "The log likelihood", "bnpecon.loo needs no such array."
        )
        cells = self.distinct_rows()
        distinct = np.empty((self.draw_count, len(cells)))
        for block in blocks(len(cells), self.draw_count):
            distinct[:, block] = self.log_likelihood(cells.example[block])
        values = np.take(distinct, cells.index, axis=1).reshape(*self.shape, rows)
        name = stored_names(self.sample)[self.sample.outcome.name]
        coordinates = {key: self.posterior[key].to_numpy() for key in ("chain", "draw")}
        return xr.Dataset({name: (("chain", "draw", "row"), values)}, coordinates)
