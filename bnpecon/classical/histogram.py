"""The histogram."""

import math
from functools import cached_property
from numbers import Real
from typing import Any, Unpack

import numpy as np

from bnpecon.classical.density import (
    Density,
    above_top_code,
    check_density_sample,
    require_one_variable,
)
from bnpecon.classical.engine.binning import bulk_range
from bnpecon.classical.engine.density.atoms import Atoms
from bnpecon.classical.engine.density.marginal import Marginal
from bnpecon.classical.smoother import DRAWS, check_inference
from bnpecon.classical.tabulation import Tabulation, marginal
from bnpecon.core.arrays import Floats, Points
from bnpecon.core.cells import Cells
from bnpecon.core.errors import InputError, check_choice, check_positive
from bnpecon.core.query import Query
from bnpecon.core.scores import Linear
from bnpecon.core.seeds import Seed
from bnpecon.intake import Sample, Survey, prepare
from bnpecon.results import Result

_RULES = ("freedman-diaconis", "scott", "sturges")
_MOST_BINS = 100_000
_MOST_SHOWN = 1000
_FULL_BIN = 19.5


def histogram(
    formula: str,
    data: Any,
    *,
    width: float | str = "freedman-diaconis",
    origin: float | None = None,
    draws: int = DRAWS,
    random_seed: Seed = None,
    **survey: Unpack[Survey],
) -> Result:
    r"""Estimate a density by each bin's share of the weight, over the bin's width.

    Bin m is $[x_0 + m h,\; x_0 + (m + 1) h)$.

    Parameters
    ----------
    formula
        One continuous variable.
    data
        A data frame.
    width
        h, or a rule: ``"freedman-diaconis"``, ``"scott"`` or ``"sturges"``. On rounded data a
        rule gives a whole number of rounding units, so that the bars form no comb.
    origin
        $x_0$, an edge of a bin. By default it is the least value, or half a rounding unit
        below it when a rule chose the width.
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
    >>> fit = bnp.classical.histogram("y", {"y": [0.1, 0.2, 0.4, 0.7]}, width=0.5, origin=0)
    >>> fit["estimate"]["density"].values
    array([0. , 1.5, 0.5, 0. ])
    """
    sample = prepare(formula, data, family="density", **survey)
    check_inference(sample, draws)
    require_one_variable(sample, "histogram")
    if origin is not None and not (isinstance(origin, Real) and math.isfinite(origin)):
        raise InputError(f"origin must be a finite number, not {origin!r}.")
    options, unit = check_density_sample(sample), 0.0
    if isinstance(width, str):
        check_choice("width rule", width, _RULES)
        options["rule"] = width
        width, unit = _by_rule(marginal(sample, sample.outcome).regular, width)
    width = check_positive("width", width)
    low, high = bulk_range(sample.outcome.values)
    if "rule" not in options and (bins := (high - low) / width) > _MOST_BINS:
        raise InputError(
            f"width={width:g} would make {bins:,.0f} bins; the limit is {_MOST_BINS:,}. Widen them."
        )
    start = sample.outcome.limits[0] - unit / 2 if origin is None else float(origin)
    return Histogram(sample, options | {"width": width, "origin": start}).result(draws, random_seed)


def _by_rule(values: Marginal, rule: str) -> tuple[float, float]:
    """Return the width, and the unit of rounding or zero."""
    if rule == "sturges":
        # The allowance keeps the largest value from opening a bin of its own.
        width = float(np.ptp(values.values)) / math.ceil(math.log2(values.size) + 1) * (1 + 1e-5)
    elif rule == "scott":
        width = 3.49 * values.deviation * values.size ** (-1 / 3)
    else:
        width = 2 * (values.quartile_range or values.spread) * values.size ** (-1 / 3)
    unit = values.rounding_unit
    if values.resolution > unit:
        # Bars merge uneven heaps about as well as a kernel with 0.4 of their width.
        width = max(width, 2.5 * values.resolution)
    return float(unit * math.ceil(width / unit - 1e-3) if unit else width), unit


class Histogram(Density):
    """The bars; or, if ``options["corrected"]``, the lines through the middles of their tops."""

    estimator = "histogram"
    drawstyle = "steps-mid"

    def __init__(self, sample: Sample, options: dict[str, Any]) -> None:
        super().__init__(sample, options)
        self.width, self.origin = options["width"], options["origin"]

    @property
    def points_per_block(self) -> int:  # type: ignore[override]
        return int(np.clip(2**22 // len(self._bins), 16, 2048))

    @property
    def mass_above(self) -> float:
        return self._table.distribution.unseen

    def linearise(self, query: Query) -> Linear:
        if query.derivative is not None:
            raise InputError("A histogram has no derivative. Use kernel_density.")
        at = query.points[self.sample.outcome.name]
        gradient = np.zeros((len(at), len(self._bins)))
        for bins, share in self._bars(at):
            gradient += (bins[:, None] == self._bins) * (share / self._widths(bins))[:, None]
        estimate = np.where(at > self.ceiling, np.nan, gradient @ self._table.distribution.mass)
        linear = self._table.linear(estimate, gradient)
        linear.caveats.update(above_top_code(estimate))
        return linear.combined(query.combine)

    def dispersion(self, query: Query) -> Floats:
        bars = self._bars(query.points[self.sample.outcome.name])
        return np.sum([share**2 / self._widths(bins) for bins, share in bars], axis=0)

    def corrected(self) -> "Histogram":
        twin = Histogram(self.sample, self.options | {"corrected": True})
        twin._table = self._table
        return twin

    def refit(self, sample: Sample) -> "Histogram":
        fit = Histogram(sample, self.options)
        if sample.variables is self.sample.variables:
            fit._table = self._table.reweighted(sample)
        return fit

    def leave_one_out_log_density(self) -> Floats:
        table, values, half = (
            self._table,
            self.sample.outcome.values,
            self.sample.score_widths[0] / 2,
        )
        own, seen = table.own_shares(), ~np.isnan(self._bins)
        bins, place = np.unique(self._bins[seen], return_inverse=True)
        mass = np.bincount(place, table.distribution.mass[seen])
        starts, widths = self.origin + self.width * bins, self._widths(bins)
        home = np.minimum(np.searchsorted(bins, self._bin(values)), len(bins) - 1)
        density = (mass[home] - own) / widths[home]
        if half:
            edges = np.maximum.accumulate(np.column_stack([starts, starts + widths]).ravel())
            below = np.repeat(np.append(0, np.cumsum(mass)), 2)[1:-1]
            ends = values + np.array([[-half], [half]])
            overlap = np.diff(np.clip(ends - starts[home], 0, widths[home]), axis=0)[0]
            inside = np.diff(np.interp(ends, edges, below), axis=0)[0]
            density = (inside - own * overlap / widths[home]) / (2 * half)
        # What subtraction leaves of a row that is alone is rounding.
        density[density * max(self.width, 2 * half) < 1e-7 * own] = 0
        if self.sample.censored is not None:
            density = np.where(self.sample.censored, table.tail_shares() - own, density)
        with np.errstate(divide="ignore"):
            return np.log(np.maximum(density, 0) / (1 - own))

    def grid(self, term: str | None = None) -> Points:
        name = self.sample.outcome.name
        shown = super().grid(term)[name]
        bins = self._bins[
            (self._bins >= self._bin(shown[0])) & (self._bins <= self._bin(shown[-1]))
        ]
        first, last = bins.min() - 1, min(bins.max() + 1, self._last_bin)
        numbers = np.arange(first, last + 1, math.ceil((last - first + 1) / _MOST_SHOWN))
        return {name: self.origin + self.width * numbers + self._widths(numbers) / 2}

    def stored(self) -> dict[str, Any]:
        return super().stored() | {"width": self.width, "origin": self.origin}

    def facts(self) -> dict[str, Any]:
        rule = self.options.get("rule", "given")
        return {"Bin width": self.width, "Width rule": rule, "Origin": self.origin}

    @cached_property
    def _table(self) -> Tabulation:
        values, censored = self.sample.outcome.values, self.sample.censored
        columns: list[np.ndarray] = [self._bin(values)]
        if censored is not None:
            # Within a bin, the rows on either side of a top code must stay apart.
            columns += [np.searchsorted(np.unique(values[censored]), values), censored]
        return Tabulation(self.sample, Atoms(Cells.of(columns)))

    @cached_property
    def _bins(self) -> Floats:
        """Each atom's bin; NaN if it is censored."""
        table = self._table
        return np.where(
            False if table.censored is None else table.censored, np.nan, table.columns[0]
        )

    @cached_property
    def _last_bin(self) -> float:
        """The bin that ends at the top code."""
        return float(np.ceil((self.ceiling - self.origin) / self.width - 1e-6) - 1)

    @cached_property
    def _ends(self) -> tuple[float, float]:
        """The outermost bins, where they are so full that the support may end with them.

        The twin's lines are extended to the edges of those, and elsewhere fall to zero.
        """
        rows = self._table.distribution.mass * self.sample.design.effective_size
        first, last = np.nanmin(self._bins), np.nanmax(self._bins)
        low, high = (rows[self._bins == end].sum() >= _FULL_BIN for end in (first, last))
        return first if low else -math.inf, last if high else self._last_bin

    def _bin(self, values: Floats) -> Floats:
        # The allowance puts 0.3 in the bin that starts at three times 0.1.
        allowance = 1e-9 * self.width + 1e-15 * (np.abs(values) + abs(self.origin))
        return np.minimum(np.floor((values - self.origin + allowance) / self.width), self._last_bin)

    def _widths(self, bins: Floats) -> Floats:
        return np.where(
            bins == self._last_bin, self.ceiling - self.origin - self.width * bins, self.width
        )

    def _bars(self, at: Floats) -> list[tuple[Floats, Floats]]:
        """Return the bins whose heights make up the estimate at each point, with their shares."""
        home = self._bin(at)
        if not self.options.get("corrected") or self._ends[0] == self._ends[1]:
            return [(home, np.ones(len(at)))]
        first, last = self._ends
        position = (at - self.origin) / self.width
        inside = (home >= first) & (home <= last)
        left = np.where(inside, np.clip(np.floor(position - 0.5), first, last - 1), home)
        gap = (1 + self._widths(left + 1) / self.width) / 2
        upper = inside * (position - 0.5 - left) / gap
        return [(left, 1 - upper), (left + 1, upper)]
