"""A few weighted nodes that stand in for many rows.

Each bin's rows are replaced by the two-point Gauss rule of their own distribution, which has
their first three moments. The log likelihood is then exact wherever the log density is cubic
within bins, and its error falls with the fourth power of their width.

The error is measured, not assumed. If it has standard deviation s over the posterior, then by
Cauchy-Schwarz no posterior mean moves by more than about s posterior standard deviations.
"""

import itertools
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bnpecon.core.arrays import Floats, Ints
from bnpecon.models.samplers.mixture.evaluate import cell_log_likelihood, total_log_likelihood
from bnpecon.models.samplers.mixture.state import Mixture, WeightedCells

# In robust standard deviations. Bins widen beyond _REACH, so that long tails need few.
_WIDTH = 0.4
_REACH = 8.0


def lattice(points: Floats, level: Ints | int) -> Floats:
    """The coordinates of each point's bin, when bins have been halved ``level`` times."""
    return np.asarray(np.floor(np.ldexp(np.arcsinh(points / _REACH) * (_REACH / _WIDTH), level)))


def _group(cells: WeightedCells, level: Ints) -> Ints:
    """Number the bins, those of values before those of limits."""
    censored = np.arange(len(level)) >= cells.observed
    keys = (*lattice(cells.points, level), level, censored)
    # One variable arrives sorted, so that its bins are runs.
    order = np.lexsort(keys) if len(cells.axes) > 1 else np.arange(len(level))
    opens = np.any([np.diff(key[order]) != 0 for key in keys], axis=0)
    group = np.zeros(len(level), np.int64)
    group[order[1:]] = np.cumsum(opens)
    return group


def _gauss_rule(points: Floats, power: Floats, group: Ints) -> tuple[Floats, Floats]:
    """Nodes (bin, corner, D) and their powers: a two-point rule along each principal axis."""
    total = np.bincount(group, power)

    def average(rows: Floats) -> Floats:
        return np.column_stack([np.bincount(group, power * row) / total for row in rows])

    size, centre = len(points), average(points)
    gaps = points - centre.T[:, group]
    spread = np.stack([average(gaps * gap) for gap in gaps], axis=1)
    variance, axes = np.linalg.eigh(spread)
    along = np.einsum("jab,aj->bj", axes[group], gaps)
    variance = np.maximum(variance, 1e-30)
    lean = average(along * along * along) / (2 * variance)
    reach = np.sqrt(lean**2 + variance)
    signs = np.array(list(itertools.product((-1.0, 1.0), repeat=size)))
    offsets = lean[:, None] + signs * reach[:, None]
    shares = (0.5 - 0.5 * signs * (lean / reach)[:, None]).prod(axis=2)
    return centre[:, None] + offsets @ axes.swapaxes(1, 2), total[:, None] * shares


@dataclass(frozen=True)
class Bins:
    """Cells in standard units, and how often each one's bin has been halved."""

    cells: WeightedCells
    level: Ints

    @classmethod
    def uniform(cls, cells: WeightedCells, level: int) -> "Bins":
        """Bins that have all been halved ``level`` times."""
        return cls(cells, np.full(len(cells.power), level))

    @classmethod
    def guessed(cls, cells: WeightedCells, variance_scale: float) -> "Bins":
        """Bins whose nodes do not lure a component into narrowing onto them.

        That would gain roughly a sixteenth of the bin's rows in log likelihood, and cost about
        25 b / width² in log prior, where b is the scale of the variance's prior.
        """
        level = np.full(len(cells.power), int(variance_scale < 0.5 and len(cells.axes) == 1))
        while True:
            group = _group(cells, level)
            lure = np.bincount(group, cells.power)[group] * np.ldexp(_WIDTH, -level) ** 2
            if not (luring := lure > 400 * variance_scale).any():
                return cls(cells, level)
            level += luring

    @cached_property
    def _reduced(self) -> tuple[WeightedCells, Ints, Ints]:
        """The nodes, their bins, and the cells' bins. Bins with few cells keep them."""
        cells, group = self.cells, _group(self.cells, self.level)
        crowded = np.bincount(group) > 2 ** len(cells.axes)
        if not crowded.any():
            return cells, group, group
        nodes, powers = _gauss_rule(cells.points, cells.power, group)
        kept = ~crowded[group]
        owner = np.r_[group[kept], np.repeat(np.flatnonzero(crowded), powers.shape[1])]
        points = np.vstack([cells.points[:, kept].T, nodes[crowded].reshape(-1, len(cells.axes))])
        power = np.r_[cells.power[kept], powers[crowded].ravel()]
        order = np.argsort(owner, kind="stable")
        order = order[power[order] > 0]
        observed = np.count_nonzero(owner[order] <= group[: cells.observed].max(initial=-1))
        reduced = WeightedCells(points[order].T.copy(), power[order], int(observed), cells.axes)
        return reduced, owner[order], group

    @property
    def nodes(self) -> WeightedCells:
        """What the sampler sees."""
        return self._reduced[0]

    def error(self, draws: Mixture) -> float:
        """The standard deviation, over draws, of the error of the log likelihood."""
        binned, exact = (total_log_likelihood(draws, each) for each in (self.nodes, self.cells))
        return float((binned - exact).std())

    def refined(self, draws: Mixture, tolerance: float) -> "Bins":
        """Halve the worst bins until the error's standard deviation is within the tolerance."""
        bins, exact = self, cell_log_likelihood(draws, self.cells) * self.cells.power
        while True:
            nodes, owner, group = bins._reduced
            terms, count = cell_log_likelihood(draws, nodes) * nodes.power, group.max() + 1
            errors = np.array(
                [
                    np.bincount(owner, binned, count) - np.bincount(group, whole, count)
                    for binned, whole in zip(terms, exact, strict=True)
                ]
            )
            if not errors.sum(axis=1).std() > tolerance:
                return bins
            blame = errors.std(axis=0)
            bins = replace(bins, level=bins.level + (blame > blame.max() / 3)[group])
