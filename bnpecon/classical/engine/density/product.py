"""Sums of a product kernel over weighted atoms, at any points."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bnpecon.classical.engine.density.atoms import Columns
from bnpecon.classical.engine.density.factors import Line, quadrature
from bnpecon.core.arrays import Floats, Ints, blocks
from bnpecon.core.cells import Cells
from bnpecon.core.progress import progress

_BLOCK_ELEMENTS = 2**17
_FEW_PAIRS = 2**20
_SEPARATED_VALUES = 128
_NEGATIVE_NODES = {1: 2**8, 2: 2**14}


@dataclass(frozen=True)
class DensityKernel:
    """A `Line` for each continuous variable, then a matrix for each categorical one.

    `slope` is the number of the variable in which to differentiate. Atoms are sorted by their first
    column.
    """

    lines: Sequence[Line]
    tables: Sequence[Floats]
    slope: int | None = None

    def matrix(self, points: Columns, atoms: Columns, first: int = 0) -> Floats:
        """Return the points by atoms weights, for the variables from number `first` on."""
        product = None
        for number, (at, sources) in enumerate(zip(points, atoms, strict=True), first):
            if number >= len(self.lines):
                factor = self.tables[number - len(self.lines)][at][:, sources]
            else:
                distinct, place = np.unique(at, return_inverse=True)
                repeats = 2 * len(distinct) <= len(at)
                at = distinct if repeats else at
                owner = np.arange(len(at))[:, None]
                factor = self.lines[number].weights(at, owner, sources, number == self.slope)
                factor = factor[place] if repeats else factor
            product = factor if product is None else np.multiply(product, factor, out=product)
        assert product is not None
        return product

    def paired(self, points: Columns, atoms: Columns) -> Floats:
        """Return the weight of each atom at the point with the same number."""
        product, owner = np.ones(len(points[0])), np.arange(len(points[0]))
        for line, at, sources in zip(self.lines, points, atoms, strict=False):
            product *= line.weights(at, owner, sources)
        continuous = len(self.lines)
        for table, at, sources in zip(
            self.tables, points[continuous:], atoms[continuous:], strict=True
        ):
            product *= table[at, sources]
        return product

    def windows(
        self, points: Columns, atoms: Columns, stretch: float = 1.0
    ) -> Iterator[tuple[Ints, slice, Floats]]:
        """Yield blocks of `matrix`: some points, the atoms within reach, and the weights."""
        order = np.argsort(points[0], kind="stable")
        starts, stops = self._near(points[0][order], atoms[0], stretch)
        done = 0
        while done < len(order):
            ahead = stops[done : done + 1024] - starts[done]
            size = max(
                int(np.searchsorted(ahead * np.arange(1, len(ahead) + 1), _BLOCK_ELEMENTS)), 1
            )
            chosen, near = order[done : done + size], slice(starts[done], stops[done + size - 1])
            yield chosen, near, self.matrix(take(points, chosen), take(atoms, near))
            done += size

    def near_matrix(self, points: Columns, atoms: Columns) -> Floats:
        """Return `matrix`; where that is large, with zeros for the atoms beyond reach."""
        if len(points[0]) * len(atoms[0]) < _FEW_PAIRS:
            return self.matrix(points, atoms)
        matrix = np.zeros((len(points[0]), len(atoms[0])))
        for chosen, near, weights in self.windows(points, atoms):
            matrix[chosen, near] = weights
        return matrix

    def sums(self, points: Columns, atoms: Columns, mass: Floats) -> Floats:
        """Return ``matrix @ mass`` in small blocks, one variable at a time where values repeat."""
        if len(points) == 1 or len(points[0]) * len(mass) < _FEW_PAIRS:
            return self._direct(points, atoms, mass)
        leading, rest = Cells.of(atoms[:1]), Cells.of(atoms[1:])
        if len(rest) > len(mass) / 2:
            return self._direct(points, atoms, mass)
        sums, asked = np.zeros(len(points[0])), Cells.of(points[:1])
        for block in range(0, len(asked), _SEPARATED_VALUES):
            values = asked.columns[0][block : block + _SEPARATED_VALUES]
            chosen = np.flatnonzero((asked.index >= block) & (asked.index < block + len(values)))
            starts, stops = self._near(values, atoms[0], 1.0)
            near = slice(starts[0], stops[-1])
            if near.start == near.stop:
                continue
            rows, columns = Cells.of([leading.index[near]]), Cells.of([rest.index[near]])
            table = sparse.coo_array((mass[near], (rows.index, columns.index)))
            across = self.matrix([values], take(leading.columns, rows.columns[0]))
            partial = across @ (
                table.toarray() if math.prod(table.shape) < 20 * table.nnz else table
            )
            others, sources = (
                Cells.of(take(points[1:], chosen)),
                take(rest.columns, columns.columns[0]),
            )
            crossed = [
                partial @ self.matrix(take(others.columns, part), sources, first=1).T
                for part in blocks(len(others), 4 * len(columns))
            ]
            sums[chosen] = np.hstack(crossed)[asked.index[chosen] - block, others.index]
        return sums

    def totals(self, atoms: Columns) -> Floats:
        """Return the integral of each atom's weight, which differs from one near a bound."""
        totals = np.ones(len(atoms[0]))
        for line, values in zip(self.lines, atoms, strict=False):
            if line.bounded:
                distinct, place = np.unique(values, return_inverse=True)
                totals *= line.totals(distinct)[place]
        return totals

    def negative_mass(self, atoms: Columns, mass: Floats) -> float:
        """Return the integral of the negative part of `sums`, which boundary kernels can leave."""
        total, outer = 0.0, [(line.low, line.high) for line in self.lines]
        size = int(_NEGATIVE_NODES.get(len(self.lines), 2**13) ** (1 / len(self.lines)))
        for number, line in enumerate(self.lines):
            zone = min(line.reach, 5 * line.bandwidth, (line.high - line.low) / 2)
            inner = (line.low + zone, line.high - zone)
            for edge, end in zip(outer[number], inner, strict=True):
                if math.isfinite(edge):
                    box = [*outer[:number], (min(edge, end), max(edge, end)), *outer[number + 1 :]]
                    total += self._negative_within(box, size, atoms, mass)
            outer[number] = inner
        return total

    def _negative_within(
        self, box: list[tuple[float, float]], size: int, atoms: Columns, mass: Floats
    ) -> float:
        nodes: list[np.ndarray] = []
        widths = []
        for line, (low, high), values in zip(self.lines, box, atoms, strict=False):
            low, high = max(low, values.min() - line.reach), min(high, values.max() + line.reach)
            if low >= high:
                return 0.0
            # Even panels, and as many again where the atoms are, which outliers cannot thin out.
            shares = np.linspace(0, 1, max(size // 4, 3))
            cuts = np.append(low + (high - low) * shares, np.quantile(values, shares))
            at, width = quadrature(np.unique(np.clip(cuts, low, high)), 2)
            nodes.append(at)
            widths.append(width)
        nodes += [np.arange(len(table)) for table in self.tables]
        widths += [np.ones(len(table)) for table in self.tables]
        points = [each.ravel() for each in np.meshgrid(*nodes, indexing="ij")]
        volume = np.prod(np.meshgrid(*widths, indexing="ij"), axis=0).ravel()
        return float(volume @ np.maximum(-self.sums(points, atoms, mass), 0))

    def _direct(self, points: Columns, atoms: Columns, mass: Floats) -> Floats:
        sums = np.empty(len(points[0]))
        with progress("Summing kernels", len(sums)) as advance:
            for chosen, near, weights in self.windows(points, atoms):
                sums[chosen] = weights @ mass[near]
                advance(len(chosen))
        return sums

    def _near(self, at: np.ndarray, sources: np.ndarray, stretch: float) -> tuple[Ints, Ints]:
        if not self.lines:
            return np.zeros(len(at), np.int64), np.full(len(at), len(sources))
        reach = stretch * self.lines[0].reach + self.lines[0].width / 2
        return np.searchsorted(sources, at - reach), np.searchsorted(sources, at + reach, "right")


def take(columns: Columns, chosen: Ints | slice) -> Columns:
    """Return some of the points."""
    return [column[chosen] for column in columns]
