"""A sample in standard units, as the samplers take it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from bnpecon.core.arrays import Bools, Floats
from bnpecon.core.cells import Cells
from bnpecon.core.location import weighted_deviation, weighted_quantiles
from bnpecon.core.point_masses import describe_point_mass, mark_point_masses
from bnpecon.intake import Sample
from bnpecon.models.samplers.mixture.bins import Bins
from bnpecon.models.samplers.mixture.state import WeightedCells

# Beyond this many distinct points, even the reference for the bins is binned, 128 times finer.
MOST_CELLS = 20_000
_HEAPS_EXAMINED = 200


@dataclass(frozen=True, eq=False)
class Margin:
    """One variable's distinct values, with the power and the number of observations at each."""

    values: Floats
    power: Floats
    count: Floats

    @classmethod
    def of(cls, sample: Sample, position: int) -> "Margin":
        variable, design = sample.smooth[position], sample.design
        if not design.is_weighted:
            values, count = np.unique(variable.values, return_counts=True)
            return cls(values, count.astype(float), count.astype(float))
        groups = sample.cells([variable])
        return cls(groups.columns[0], groups.total(design.power), groups.total(design.count))

    @cached_property
    def is_point_mass(self) -> Bools:
        return mark_point_masses(self.power, self.count)

    @cached_property
    def summary(self) -> tuple[float, float, float]:
        """The median, a robust standard deviation, and one that allows for long tails."""
        usual = ~self.is_point_mass if (~self.is_point_mass).sum() > 1 else slice(None)
        values, power = self.values[usual], self.power[usual]
        tails = np.array([0.25, 0.1, 0.01, 0.0])
        middle, *ends = weighted_quantiles(values, power, [0.5, *tails, *(1 - tails)])
        spreads = (np.array(ends[4:]) - ends[:4]) / (-2 * ndtri(np.maximum(tails, 0.001)))
        scale = min(spreads[spreads > 0][0], weighted_deviation(values, power))
        atoms = np.abs(self.values[self.is_point_mass] - middle).max(initial=0)
        return float(middle), float(scale), float(max(scale, spreads[2], atoms / 2.5))

    def heap_scale(self) -> float:
        r"""The least scale b of the variance prior, in standard units, that gives no comb.

        A component that holds only a heap of m rows has variance 2b / m. So b must keep it from
        being much narrower than the gap to the next heap of like size, or than 0.07
        standard deviations. A point mass, which has no like, may have a component to itself.
        """
        repeats = np.where(self.is_point_mass, 0, self.power * (1 - 1 / np.maximum(self.count, 1)))
        tied, scale, least = np.flatnonzero(repeats), self.summary[1], 0.0
        values, sizes = self.values[tied] / scale, repeats[tied]
        padded = np.pad(repeats, 1)
        for heap in np.argsort(-sizes, kind="stable")[:_HEAPS_EXAMINED]:
            gaps = np.abs(values[sizes >= sizes[heap] / 4] - values[heap])
            if len(gaps) > 2:
                excess = sizes[heap] - padded[[tied[heap], tied[heap] + 2]].max()
                gap = min(gaps[gaps > 0].min(initial=1.0), 1.0)
                least = max(least, sizes[heap] * gap**2 / 16, excess / 400)
        return float(least)


@dataclass(frozen=True, eq=False)
class Standardised:
    """The variables of a density, less their medians and over their robust deviations."""

    sample: Sample

    @cached_property
    def margins(self) -> list[Margin]:
        return [Margin.of(self.sample, position) for position in range(len(self.sample.smooth))]

    @cached_property
    def centre(self) -> Floats:
        return np.array([margin.summary[0] for margin in self.margins])

    @cached_property
    def unit(self) -> Floats:
        return np.array([margin.summary[1] for margin in self.margins])

    def point_masses(self) -> list[str]:
        """A sentence on each point mass but one of top-coded rows."""
        sample = self.sample
        limits = np.zeros(0) if sample.censored is None else sample.outcome.values[sample.censored]
        return [
            describe_point_mass(
                variable.name, margin.values[i], margin.power[i] / margin.power.sum()
            )
            for variable, margin in zip(sample.smooth, self.margins, strict=True)
            for i in np.flatnonzero(margin.is_point_mass)
            if margin.values[i] not in limits
        ]

    def points(self, columns: list[Floats]) -> Floats:
        """Columns in the units of the data, as standard points (D, point)."""
        return np.asarray((np.array(columns) - self.centre[:, None]) / self.unit[:, None])

    @cached_property
    def cells(self) -> WeightedCells:
        """The distinct rows in order, values before limits."""
        sample, axes = self.sample, tuple(range(len(self.margins)))
        if len(axes) == 1 and sample.censored is None:
            columns, power = [self.margins[0].values], self.margins[0].power
            observed = len(power)
        else:
            censored = np.zeros(len(sample), bool) if sample.censored is None else sample.censored
            groups = Cells.of([censored, *(variable.values for variable in sample.smooth)])
            columns, power = list(groups.columns[1:]), groups.total(sample.design.power)
            observed = int(np.count_nonzero(~groups.columns[0]))
        cells = WeightedCells(self.points(columns), power, observed, axes)
        if len(power) <= MOST_CELLS:
            return cells
        return Bins.uniform(cells, 7 if len(axes) == 1 else 4).nodes

    @cached_property
    def landmarks(self) -> Floats:
        """The points at the 19 twentieth-quantiles of the first variable."""
        cells = self.cells
        order = np.argsort(cells.points[0], kind="stable")
        running = np.cumsum(cells.power[order])
        chosen = np.searchsorted(running, np.arange(1, 20) / 20 * running[-1])
        return cells.points[:, order[np.unique(chosen)]]
