"""The normal density, the parametric baseline."""

import math
from functools import cached_property
from typing import Any, Unpack

import numpy as np
from scipy import special

from bnpecon.classical.density import Density, check_density_sample, require_one_variable
from bnpecon.classical.smoother import DRAWS, check_inference
from bnpecon.core.arrays import Floats
from bnpecon.core.cells import Cells
from bnpecon.core.query import Query
from bnpecon.core.scores import Linear, Scores
from bnpecon.core.seeds import Seed
from bnpecon.intake import Survey, prepare
from bnpecon.results import Result

_LOG_ROOT_TAU = math.log(math.tau) / 2


def normal_density(
    formula: str,
    data: Any,
    *,
    draws: int = DRAWS,
    random_seed: Seed = None,
    **survey: Unpack[Survey],
) -> Result:
    r"""Fit $f(x) = \phi((x - \mu) / \sigma) / \sigma$ by the mean and standard deviation.

    The variance has the divisor n - 1. With ``top_code``, both come from the censored likelihood.
    Standard errors do not assume that the data are normal.

    Parameters
    ----------
    formula
        One continuous variable.
    data
        A data frame.
    draws
        The number of bootstrap replicates; 0 skips them.
    random_seed
        Seeds the bootstrap.
    **survey
        ``weights``, ``cluster``, ``strata``, ``replicate_weights``, ``subset``, ``top_code`` and
        their companions.

    Examples
    --------
    >>> import bnpecon as bnp
    >>> fit = bnp.classical.normal_density("y", {"y": [1, 2, 3]})
    >>> fit["estimate"]["coefficient"].values
    array([2., 1.])
    """
    sample = prepare(formula, data, family="density", **survey)
    check_inference(sample, draws)
    require_one_variable(sample, "normal_density")
    return NormalDensity(sample, check_density_sample(sample)).result(draws, random_seed)


class NormalDensity(Density):
    """A normal density."""

    estimator = "normal_density"
    points_per_block = 2**18

    @cached_property
    def parameters(self) -> tuple[float, float]:
        """The mean and the standard deviation."""
        mean, deviation = self._likeliest
        size = self.sample.design.effective_size
        return mean, deviation * math.sqrt(size / max(size - 1, 0.5))

    @property
    def mass_above(self) -> float:
        mean, deviation = self.parameters
        return float(special.ndtr((mean - self.ceiling) / deviation))

    def linear(self, estimate: Floats, gradient: Floats) -> Linear:
        """Return estimates whose derivatives in the two parameters are the rows of `gradient`."""
        return Linear(estimate, gradient, self._scores)

    def linearise(self, query: Query) -> Linear:
        mean, deviation = self.parameters
        z = (query.points[self.sample.outcome.name] - mean) / deviation
        height = np.exp(-z * z / 2 - _LOG_ROOT_TAU) / deviation
        if query.derivative is None:
            estimate, gradient = height, height / deviation * [z, z * z - 1]
        else:
            slope = height / deviation
            estimate, gradient = -z * slope, slope / deviation * [1 - z * z, z * (3 - z * z)]
        return self.linear(estimate, gradient.T).combined(query.combine)

    def linear_coefficients(self) -> tuple[list[str], Linear]:
        return ["mean", "sd"], self.linear(np.array(self.parameters), np.eye(2))

    def leave_one_out_log_density(self) -> Floats:
        design, censored = self.sample.design, self.sample.censored
        mean, deviation = self._likeliest
        own, total = design.weight / design.count, design.weight.sum()
        z, share = (self.sample.outcome.values - mean) / deviation, own / total
        if censored is None or not censored.any():
            means = -z * share / (1 - share)
            variances = np.maximum(1 - z * z * share / (1 - share), 1e-300) / (1 - share)
        else:
            # The censored likelihood has no closed form, so this is one Newton step.
            steps = -self._scores.features * (own / deviation)[:, None]
            means, variances = steps[:, 0], np.exp(2 * steps[:, 1])
        size = (total - own) ** 2 / (design.square.sum() - own**2)
        scale = np.sqrt(variances * size / np.maximum(size - 1, 0.5))
        z, width = (z - means) / scale, self.sample.score_widths[0]
        scores = -z * z / 2 - _LOG_ROOT_TAU - np.log(scale * deviation)
        if width:
            half = width / (2 * scale * deviation)
            near, far = special.log_ndtr(half - np.abs(z)), special.log_ndtr(-half - np.abs(z))
            scores = near + np.log(-np.expm1(far - near) / width)
        return scores if censored is None else np.where(censored, special.log_ndtr(-z), scores)

    @cached_property
    def _likeliest(self) -> tuple[float, float]:
        values, design, censored = (
            self.sample.outcome.values,
            self.sample.design,
            self.sample.censored,
        )
        if censored is None or not censored.any():
            mean = float(np.average(values, weights=design.weights))
            return mean, math.sqrt(np.average((values - mean) ** 2, weights=design.weights))
        weight = design.weight[~censored]
        centre = float(np.average(values[~censored], weights=weight))
        spread = math.sqrt(np.average((values - centre) ** 2, weights=design.weight))
        # Two points have the moments of all the values that were seen.
        seen = math.sqrt(np.average((values[~censored] - centre) ** 2, weights=weight))
        limits = Cells.of([values[censored]])
        points = np.concatenate([[-seen, seen], limits.columns[0] - centre]) / spread
        mass = np.concatenate([[weight.sum() / 2] * 2, limits.total(design.weight[censored])])
        position, precision = _censored_maximum(points, mass, np.arange(len(mass)) >= 2)
        return centre + spread * position / precision, spread / precision

    @cached_property
    def _scores(self) -> Scores:
        """Each row's influence on the mean and the standard deviation."""
        design, (mean, deviation) = self.sample.design, self._likeliest
        z = (self.sample.outcome.values - mean) / deviation
        if self.sample.censored is None:
            scores, information = (
                np.column_stack([z, 1 - z * z]),
                design.observations * np.diag([1, 2]),
            )
        else:
            scores, information = _derivatives(z, design.weight, self.sample.censored, 0.0, 1.0)
        factors = deviation, -self.parameters[1]
        return Scores(design, scores @ (np.linalg.inv(information) * factors))


def _derivatives(
    values: Floats, weight: Floats, censored: np.ndarray, position: float, precision: float
) -> tuple[Floats, Floats]:
    """Return the rows' scores and the information for μ / σ and 1 / σ, in which Olsen (1978) shows
    that the censored likelihood is concave."""
    z = precision * values - position
    pull, curvature = z.copy(), weight.copy()
    pull[censored] = math.sqrt(2 / math.pi) / special.erfcx(z[censored] / math.sqrt(2))
    curvature[censored] *= pull[censored] * (pull[censored] - z[censored])
    directions = np.column_stack([np.ones(len(z)), -values])
    information = directions.T @ (directions * curvature[:, None])
    information[1, 1] += weight[~censored].sum() / precision**2
    scores = directions * pull[:, None]
    scores[:, 1] += ~censored / precision
    return scores, information


def _censored_maximum(values: Floats, weight: Floats, censored: np.ndarray) -> tuple[float, float]:
    position, precision = 0.0, 1.0
    for _ in range(200):
        scores, information = _derivatives(values, weight, censored, position, precision)
        step = np.linalg.solve(information, weight @ scores)
        step /= max(1, 2 * abs(step[1]) / precision)
        position, precision = position + step[0], precision + step[1]
        if np.abs(step).max() < 1e-13:
            break
    return float(position), float(precision)
