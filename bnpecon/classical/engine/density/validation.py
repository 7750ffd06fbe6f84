r"""Least-squares and likelihood cross-validation of a density's bandwidths.

With $\hat f_{-i}$ the estimate without observation i and its cluster, the criteria are
$\int \hat f^2 - 2 \operatorname{mean}_i \hat f_{-i}(x_i)$ and
$-\operatorname{mean}_i \log \hat f_{-i}(x_i)$. On tied data both fall without limit as a
bandwidth shrinks, so ties are first scattered over the interval that they stand for.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bnpecon.classical.engine.density.factors import Categories
from bnpecon.classical.engine.density.lags import LagSums, lattice_for
from bnpecon.classical.engine.density.observations import Observations
from bnpecon.classical.engine.density.pairs import PairSums
from bnpecon.classical.engine.kernels import Kernel
from bnpecon.classical.engine.search import Categorical, Continuous, Dimension, minimise, refine
from bnpecon.core.arrays import Floats
from bnpecon.core.progress import progress

# Least squares has no minimum once an observation has 0.55 tied neighbours on average.
_HARMLESS_TIES = 0.2
_MIRRORED_PILOTS = 12.0
_SCOUTED_ROWS = 500
_MOST_OWN_PAIRS = 2**22
_FINEST_STEPS = 2.5
# An observation some five bandwidths from all others counts as isolated, however far it is.
_ISOLATED = 1e-6


class Scale(NamedTuple):
    """What the search knows of a continuous variable beforehand, in the variable's units."""

    pilot: float
    spread: float
    resolution: float
    tied_neighbours: float
    bounds: tuple[float, float]


class Choice(NamedTuple):
    """Bandwidths, their score, the scatter given to ties, and which are at their lower limit."""

    bandwidths: Floats
    score: float
    scatter: Floats
    rows: int
    stuck: list[int]


@dataclass(frozen=True)
class Validation:
    """A search over the bandwidths of the continuous variables, then of the categorical ones.

    `data` may be a subsample of `total` observations. Sums over all pairs use `most_paired`.
    """

    data: Observations
    total: float
    scales: Sequence[Scale]
    kernel: Kernel
    categories: Sequence[Categories]
    likelihood: bool
    most_paired: int

    def choose(self, given: Floats) -> Choice:
        """Minimise the criterion over the bandwidths that are NaN in `given`."""
        pilot, _, resolution, ties = self._scales
        tied = (ties > _HARMLESS_TIES) & np.isnan(given[: len(pilot)])
        choice = self._search(given, resolution * tied)
        # What is left of the ties may still pass for fine structure: scatter them further.
        combed = tied & (choice.bandwidths[: len(pilot)] < pilot / 2)
        return (
            self._search(given, np.where(combed, pilot, choice.scatter)) if combed.any() else choice
        )

    def criterion(self, scatter: Floats, around: Floats) -> "Score":
        """Return the criterion, on a lattice fit for the continuous bandwidths `around`."""
        steps = around / (64 if len(around) == 1 else 8)
        # The likelihood transforms the lattice at every step, and turns on the rows in the tails.
        limits = (2**17, 0.999) if self.likelihood else (2**19, 0.98)
        data = self._prepared(scatter, self.data.size)
        while True:
            rows = np.count_nonzero(data.real)
            axes = lattice_for(data, steps * self.growth(int(rows)), *limits)
            if axes is None:
                return self._paired(scatter, self.most_paired)
            sums = LagSums(data, self.kernel, self.categories, axes)
            if not self.likelihood or sums.own_pair_count <= _MOST_OWN_PAIRS:
                return Score(self, sums)
            data = self._prepared(scatter, int(rows) * 2 // 3)

    def _paired(self, scatter: Floats, most: int) -> "Score":
        return Score(self, PairSums(self._prepared(scatter, most), self.kernel, self.categories))

    def _prepared(self, scatter: Floats, most: int) -> Observations:
        bounds = [scale.bounds for scale in self.scales]
        data = self.data.thinned(most).spread(scatter, bounds)
        return data.mirrored(bounds, _MIRRORED_PILOTS * self._scales[0] * self.growth(data.size))

    @property
    def _scales(self) -> Floats:
        return np.array([scale[:4] for scale in self.scales]).reshape(-1, 4).T

    def growth(self, rows: int) -> float:
        """How much wider the best continuous bandwidths of a subsample are."""
        return (self.total / rows) ** (1 / (4 + len(self.scales)))

    def _search(self, given: Floats, scatter: Floats) -> Choice:
        pilot, spread, resolution, _ = self._scales
        free, around = np.flatnonzero(np.isnan(given)), pilot
        for attempt in range(3):
            if attempt < 2:
                score = self.criterion(scatter, around)
            else:
                score = self._paired(scatter, self.most_paired)
            lower = np.maximum(resolution, score.finest(around))
            upper = np.maximum(3 * spread, 4 * np.maximum(pilot, lower))
            dimensions: list[Dimension] = [
                *map(Continuous, upper / 3, lower, upper, around / 8),
                *(Categorical(each.flattest) for each in self.categories),
            ]
            scout = score
            if isinstance(score.sums, PairSums) and score.rows > 2 * _SCOUTED_ROWS:
                scout = self._paired(scatter, _SCOUTED_ROWS)
            best, value = self._minimise(scout, score, [dimensions[k] for k in free], given)
            widths = best[: len(pilot)]
            coarse = (widths < 1.6 * lower) & (lower > resolution) & np.isnan(given[: len(pilot)])
            if not coarse.any():
                break
            around = np.where(coarse, widths, around)
        stuck = np.flatnonzero(coarse & (widths < 1.01 * lower)).tolist()
        return Choice(best, value, scatter, score.rows, stuck)

    def _minimise(
        self, scout: "Score", score: "Score", dimensions: list[Dimension], given: Floats
    ) -> tuple[Floats, float]:
        def filled(values: Floats) -> Floats:
            bandwidths = given.copy()
            bandwidths[np.isnan(given)] = values
            return bandwidths

        def tracked(each: Score, advance: Callable[[float], None]) -> Callable[[Floats], float]:
            def criterion(values: Floats) -> float:
                advance(1)
                return each(filled(values))

            return criterion

        rough, size = self.kernel.smoothness < 2, len(dimensions)
        with progress("Choosing bandwidths", 60 * size) as advance:
            best = minimise(tracked(scout, advance), dimensions, rough=rough and scout is score)
        if scout is not score:
            with progress("Refining bandwidths", 3 * (size + 1) * (size + 2)) as advance:
                best = refine(tracked(score, advance), dimensions, best.bandwidths, step=0.15)
        return filled(best.bandwidths), best.value


class Score:
    """The criterion as a function of the whole sample's bandwidths, from `rows` observations."""

    def __init__(self, validation: Validation, sums: LagSums | PairSums) -> None:
        rows = int(np.count_nonzero(sums.data.real))
        self.sums, self.rows, self.likelihood = sums, rows, validation.likelihood
        self.growth, self.continuous = validation.growth(rows), len(validation.scales)
        self.flattest = np.array([each.flattest for each in validation.categories])
        self.elsewhere = np.maximum(sums.data.weight_elsewhere(), 1e-300)
        self.pair_weight = float(sums.data.real @ self.elsewhere)
        self.least = _ISOLATED / (rows * math.prod(scale.spread for scale in validation.scales))

    def finest(self, around: Floats) -> Floats:
        """Return the least continuous bandwidths that the sums resolve."""
        if isinstance(self.sums, PairSums):
            return around / 20
        return np.array([_FINEST_STEPS * axis.step / self.growth for axis in self.sums.axes])

    def __call__(self, bandwidths: Floats) -> float:
        widths, lambdas = bandwidths[: self.continuous], bandwidths[self.continuous :]
        if self.growth > 1:
            # Scaling the odds leaves a variable that is smoothed away as it is.
            odds = lambdas * self.growth ** (2 if self.continuous else 4)
            lambdas = self.flattest * odds / (odds + self.flattest - lambdas)
        bandwidths, real = np.append(widths * self.growth, lambdas), self.sums.data.real
        if self.likelihood:
            density = self.sums.others(bandwidths) / self.elsewhere
            return -float(real @ np.log(np.maximum(density, self.least)))
        cross = self.sums.cross_total(bandwidths) / self.pair_weight
        return self.sums.square_integral(bandwidths) - 2 * cross
