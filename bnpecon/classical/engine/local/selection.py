"""The search for a regression's bandwidths: global on a cheap stand-in, then exact nearby."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from bnpecon.classical.engine.local.binned import BinnedFit, mesh_steps
from bnpecon.classical.engine.local.fit import LocalFit
from bnpecon.classical.engine.local.mesh import Mesh
from bnpecon.classical.engine.local.model import LocalModel
from bnpecon.classical.engine.local.table import Table
from bnpecon.classical.engine.search import (
    Categorical,
    Continuous,
    Criterion,
    Dimension,
    minimise,
    refine,
)
from bnpecon.core.arrays import Bools, Floats
from bnpecon.core.progress import progress

Score = Callable[[LocalFit], float]

# Nanoseconds for one score that a global search can afford, and that a descent can.
_INSTANT, _QUICK, _AFFORDABLE = 6e5, 3e6, 4e7
_COARSE_POINTS = 400
_SMALL, _LONE_ROWS_MATTER = 500, 20_000
_SAME_VALLEY = 0.3
_MANY_GROUPS, _BATCHES = 1000, 50


def pilot_bandwidths(model: LocalModel, table: Table) -> Floats:
    """Return bandwidths of the usual size, at which to judge how long a fit takes."""
    rate = table.observations ** (-1 / (4 + model.continuous.sum()))
    return np.where(model.continuous, table.scales * rate, 0.5)


def coarse_steps(model: LocalModel, table: Table) -> Floats:
    """Return steps to round the numbers to; all zero if more than two would need it."""
    spans, scales = np.ptp(table.limits, axis=1), table.scales
    untied = model.continuous & (np.array(table.cloud.varieties) > 64)
    if untied.sum() > 2:
        return np.zeros(len(untied))
    nodes = 48 * np.clip(table.observations / 2000, 1, 64) ** (1 / 6)
    nodes *= 4 if len(untied) == 1 else 1
    return untied * np.clip(spans / nodes, 3 * scales / nodes, 12 * scales / nodes)


def subsample(table: Table, size: int) -> tuple[Table, float]:
    """Return a fixed random choice of the units, and its share of the observations."""
    if len(table.weight) <= size:
        return table, 1.0
    part = table.take(np.sort(np.random.default_rng(0).choice(len(table.weight), size, False)))
    return part, part.observations / table.observations


def rescaled(
    model: LocalModel, table: Table, bandwidths: Floats, share: float, extra: int = 0
) -> Floats:
    """Carry bandwidths from a share of the observations to all, at their asymptotic rates.

    Only variables that are really smoothed slow the rate. `extra` is two for slopes.
    """
    smoothed = np.count_nonzero(model.continuous & (bandwidths < 2 * table.scales))
    factor = share ** (1 / (2 * model.order + smoothed + extra))
    # Lambda shrinks as the bias does, but one, which pools the categories, must stay one.
    odds = np.where(model.continuous, 0.0, bandwidths)
    shrunk = odds * factor**model.order
    return np.where(model.continuous, bandwidths * factor, shrunk / (shrunk + 1 - odds))


def _batched(table: Table) -> Table:
    """Let very many groups leave in batches, each of them whole, where ties make that quicker."""
    if table.group is None or table.group.max() < _MANY_GROUPS:
        return table
    tied = 2 * _BATCHES * len(table.cloud) < len(table.weight)
    return replace(table, group=table.group % _BATCHES) if tied else table


class Search:
    """The bandwidths that minimise a score, among those left as NaN in `given`."""

    def __init__(self, model: LocalModel, table: Table, given: Floats, score: Score) -> None:
        self.model, self.given, self.score = model, given, score
        self.free: Bools = np.isnan(given)
        table = _batched(table)
        self.merged = table.merged()
        # Observations of unequal weight at one point leave it unequally.
        alike = table.group is not None or table.evenly_weighted
        self.table = self.merged if alike else table
        self._groups = table.group
        self._ungrouped = self.table if table.group is None else replace(table, group=None)
        self.least = model.least_bandwidths(table)
        self.rough = model.shape.smoothness < 2

    def run(self) -> Floats:
        """Return all the bandwidths."""
        model, merged = self.model, self.merged
        usual = np.where(self.free, pilot_bandwidths(model, merged), self.given)
        cost, steps = model.cost(merged, usual), coarse_steps(model, merged)
        if cost < _INSTANT or len(merged.weight) <= _SMALL / 2:
            found = self._global(merged)
            return found if merged is self.table else self._polish(found)
        if merged.group is not None:
            # Leaving groups out costs more, and most often moves the answer little.
            plain = Search(model, self._ungrouped, self.given, self.score)
            if steps.any() or model.cost(plain.merged, usual) < _QUICK:
                start = plain._roughly(steps)
                found = self._polish(start)
                if np.isclose(found, start, _SAME_VALLEY, 0)[model.continuous].all():
                    return found
        if steps.any() or cost < _QUICK:
            return self._polish(self._roughly(steps))
        part, share = subsample(merged, _COARSE_POINTS)
        found = np.where(self.free, rescaled(model, merged, self._global(part), share), self.given)
        return self._refine(self._exact(self.table), found, step=0.2, escape=share < 1)

    def criterion_near(self, bandwidths: Floats) -> tuple[Criterion, bool]:
        """Return the score as a function of all bandwidths, and whether it is exact.

        Where exact scores are slow, it is accurate from half these bandwidths up.
        """
        model, table = self.model, self.table
        steps = mesh_steps(table, model.kernel(bandwidths), (12, 4))
        quick = _AFFORDABLE if self.rough else _QUICK
        if not steps.any() or model.cost(table, bandwidths) < quick:
            return self._exact(table), True
        rows = self._ungrouped
        mesh = Mesh(rows.cloud, rows.origins(steps), steps)
        columns = mesh.spread(rows.point_totals)

        def binned(h: Floats) -> float:
            return self.score(BinnedFit(rows, model.kernel(h), model.powers, mesh, 4, columns))

        if table.group is None:
            return binned, False
        # Rounding errs alike with and without groups, so it tells well what they add.
        rounded = rows.rounded(2 * steps)
        alone = self._exact(rounded.merged())
        together = self._exact(replace(rounded, group=self._groups).merged())
        return lambda h: binned(h) + together(h) - alone(h), False

    def _exact(self, table: Table) -> Criterion:
        return lambda bandwidths: self.score(self.model.fit(table, bandwidths))

    def _roughly(self, steps: Floats) -> Floats:
        """Search rounded data, more finely where the answer is no wider than a step."""
        if not steps.any():
            return self._global(self.merged)
        found = None
        while True:
            coarse = self.merged.rounded(steps).merged()
            if found is None or self.model.cost(coarse, found) < _QUICK:
                found = self._global(coarse, steps)
            else:
                found = self._refine(self._exact(coarse), found, steps, step=0.3, tolerance=1e-2)
            unresolved = self.free & (found < steps) & (steps > self.least)
            if not unresolved.any() or self.model.cost(coarse, found) > _AFFORDABLE:
                return found
            steps = np.where(unresolved, steps / 4, steps)

    def _polish(self, found: Floats) -> Floats:
        criterion, exact = self.criterion_near(found)
        # Ripples fade as the points grow many, which is also when combing them grows slow.
        budget = _INSTANT if self.model.shape.smoothness else _AFFORDABLE
        comb = self.model.cost(self.table, found) < budget * (3 if self.free.sum() == 1 else 1)
        # Lone rows make valleys that rounding hides; they fade in large samples.
        trade = not self.rough and self.table.observations <= _LONE_ROWS_MATTER
        rough = self.rough and exact
        better = self._refine(criterion, found, rough=rough, comb=comb, trade=trade)
        if exact or (better >= found / 2)[self.model.continuous].all():
            return better
        return self._polish(better)

    def _dimensions(self, steps: Floats | float = 0.0) -> list[Dimension]:
        table, count = self.merged, max(int(self.model.continuous.sum()), 1)
        least = np.maximum(self.least, steps / 2)
        # Below this a window holds too few observations to be worth a scan.
        smallest = table.scales * min(0.06, 2 * table.observations ** (-1 / count))
        # Bandwidths far above the spread still differ in what they do to long tails.
        widest = np.clip(np.ptp(table.limits, axis=1) / 4, table.scales, 16 * table.scales)
        return [
            Continuous(widest[axis], least[axis], np.inf, smallest[axis])
            if self.model.continuous[axis]
            else Categorical()
            for axis in np.flatnonzero(self.free)
        ]

    def _filled(self, chosen: Floats) -> Floats:
        bandwidths = self.given.copy()
        bandwidths[self.free] = chosen
        return bandwidths

    def _global(self, table: Table, steps: Floats | None = None) -> Floats:
        criterion, final = self._exact(table), table is self.table
        # A few lone rows decide a small sample's score, and give it many valleys.
        small = len(self.merged.cloud) <= _SMALL and (self.free & self.model.continuous).sum() == 2
        found = minimise(
            lambda chosen: criterion(self._filled(chosen)),
            self._dimensions(0.0 if steps is None else steps),
            rough=self.rough and final,
            thoroughness=3 if small else 1,
            tolerance=1e-3 if final else 1e-2,
        )
        return self._filled(found.bandwidths)

    def _refine(
        self, criterion: Criterion, start: Floats, steps: Floats | float = 0.0, **manner: Any
    ) -> Floats:
        size = int(self.free.sum())
        expected = (size + 1) * (size + 2) + 12 * size * (1 + ("escape" in manner))
        with progress("Choosing bandwidths", expected) as advance:

            def watched(chosen: Floats) -> float:
                advance(1)
                return criterion(self._filled(chosen))

            found = refine(watched, self._dimensions(steps), start[self.free], **manner)
        return self._filled(found.bandwidths)


def stand_in(model: LocalModel, table: Table, steps: Floats) -> Table:
    """Return the table merged, without groups, and rounded to `steps` if it is large."""
    table = table if table.group is None else replace(table, group=None)
    large = model.cost(table, pilot_bandwidths(model, table)) > _AFFORDABLE
    return (table.rounded(steps) if large and steps.any() else table).merged()
