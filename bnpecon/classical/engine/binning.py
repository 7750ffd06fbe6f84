"""Linear binning on an even lattice, in one or two dimensions and without a sort.

A row between two nodes gives each a share of its value in proportion to its nearness. That keeps
sums and first moments exactly, so the error of a smooth kernel sum is of order (step / bandwidth)².
A lattice covers the bulk of the data. Rows beyond it are handed back, to be treated exactly.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from bnpecon.core.arrays import Floats, Ints
from bnpecon.core.jit import compiled
from bnpecon.core.threads import parallel_map

_PILOT_ROWS = 8192
_BLOCK_ROWS = 1 << 18
_MOST_BLOCKS = 8
_TILE_ROWS = 512


class Axis(NamedTuple):
    """The nodes ``start + step * k`` for k below ``size``, which is at least two."""

    start: float
    step: float
    size: int

    @classmethod
    def spanning(cls, low: float, high: float, size: int) -> "Axis":
        """Return the axis of `size` nodes from `low` to `high`, both inside despite rounding."""
        return cls(low, (high - low) / (size - 1) * (1 + 1e-14), size)

    @property
    def nodes(self) -> Floats:
        """The position of each node."""
        return self.start + self.step * np.arange(self.size, dtype=np.float64)


class Binned(NamedTuple):
    """Sums by (column, group, node of each axis), and the rows that lie beyond the lattice."""

    sums: Floats
    outside: Ints


def pilot_rows(rows: int) -> Ints:
    """Return a few thousand row numbers, spread evenly but in step with no period in the data."""
    if rows <= _PILOT_ROWS:
        return np.arange(rows)
    golden = (np.sqrt(5) - 1) / 2
    turns = np.arange(_PILOT_ROWS)
    return ((turns + turns * golden % 1) * (rows / _PILOT_ROWS)).astype(np.int64)


def bulk_range(values: Floats, reach: float = 2.0) -> tuple[float, float]:
    """Return the least and greatest value that is no far outlier.

    Far means more than `reach` times the width of the central 98% beyond it.
    """
    low, high = np.quantile(values[pilot_rows(len(values))], [0.01, 0.99], method="nearest")
    margin = reach * (high - low) if high > low else np.inf
    least, greatest = float(values.min()), float(values.max())
    if low - margin <= least and greatest <= high + margin:
        return least, greatest
    return _range_within(_frozen(values), low - margin, high + margin)


def linear_bin(
    coordinates: Sequence[Floats],
    axes: Sequence[Axis],
    columns: Sequence[Floats | None] = (None,),
    group: Ints | None = None,
    groups: int = 1,
) -> Binned:
    """Spread each of `columns` over the lattice, separately for each group.

    Parameters
    ----------
    coordinates, axes
        One or two variables, and the axis of each.
    columns
        The values to sum, one for each row. ``None`` stands for ones.
    group, groups
        Each row's code, and the number of codes.
    """
    rows = len(coordinates[0])
    shape = (len(columns), groups, *(axis.size for axis in axes))
    # Each block fills a lattice of its own, so a large lattice allows only a few.
    blocks = min(max(rows // max(_BLOCK_ROWS, 8 * math.prod(shape[1:])), 1), _MOST_BLOCKS)
    spread: Callable[..., int] = _spread_line if len(axes) == 1 else _spread_plane
    geometry = [float(number) for axis in axes for number in (axis.start, 1 / axis.step)]

    def bin_block(block: int) -> Binned:
        part = slice(rows * block // blocks, rows * (block + 1) // blocks)
        positions = [_frozen(values[part]) for values in coordinates]
        codes = _frozen(np.empty(0) if group is None else group[part], np.int64)
        sums = np.zeros(shape)
        outside = np.empty(part.stop - part.start, dtype=np.int64)
        for column, lattice in zip(columns, sums, strict=True):
            values = _frozen(np.empty(0) if column is None else column[part])
            missed = spread(*positions, *geometry, values, codes, lattice, outside)
        return Binned(sums, outside[:missed] + part.start)

    first, *others = parallel_map(bin_block, range(blocks))
    for other in others:
        np.add(first.sums, other.sums, out=first.sums)
    return Binned(first.sums, np.concatenate([part.outside for part in (first, *others)]))


def binning_matrix(
    coordinates: Sequence[Floats],
    axes: Sequence[Axis],
    group: Ints | None = None,
    groups: int = 1,
) -> sparse.csr_array:
    """Return each row's shares of the nodes, as a sparse (rows x nodes) matrix B.

    Nodes are numbered as in the flattened sums of `linear_bin`. ``B.T @ column`` bins a column, and
    ``B @ values`` interpolates values at the nodes. A row beyond the lattice is all zero.
    """
    rows = len(coordinates[0])
    nodes = [np.zeros(rows, dtype=np.int64) if group is None else group]
    shares = [np.ones(rows)]
    for values, axis in zip(coordinates, axes, strict=True):
        position = (values - axis.start) * (1 / axis.step)
        inside = (position >= 0) & (position <= axis.size - 1)
        left = np.clip(position, 0, axis.size - 2).astype(np.int64)
        upper = (position - left) * inside
        nodes = [node * axis.size + left + side for node in nodes for side in (0, 1)]
        shares = [share * part for share in shares for part in (inside - upper, upper)]
    starts = np.arange(rows + 1) * len(nodes)
    size = groups * math.prod(axis.size for axis in axes)
    entries = (np.stack(shares, axis=1).ravel(), np.stack(nodes, axis=1).ravel(), starts)
    return sparse.csr_array(entries, shape=(rows, size))


def _frozen(values: np.ndarray, dtype: type = np.float64) -> np.ndarray:
    """Return a read-only view: frames lend read-only arrays, and Numba compiles once per type."""
    view: np.ndarray = np.ascontiguousarray(values, dtype=dtype).view()
    view.flags.writeable = False
    return view


@compiled
def _range_within(values: Floats, floor: float, ceiling: float) -> tuple[float, float]:
    low, high = np.inf, -np.inf
    for value in values:
        if floor <= value < low:
            low = value
        if high < value <= ceiling:
            high = value
    return low, high


@compiled
def _locate(
    values: Floats, start: float, density: float, last: int, left: np.ndarray, upper: Floats
) -> None:
    """Find each value's left node (-1 beyond the axis) and its share of the next.

    Doing this for a tile of rows ahead of the scattered additions is three times faster than one
    loop, where every load waits for the address of the store before it.
    """
    for row in range(len(values)):
        position = (values[row] - start) * density
        inside = (position >= 0) & (position <= last)
        node = np.int32(min(position, last - 1.0) if inside else -1.0)
        left[row] = node
        upper[row] = position - node


@compiled
def _spread_line(
    x: Floats,
    start: float,
    density: float,
    values: Floats,
    group: Ints,
    sums: Floats,
    outside: Ints,
) -> int:
    left, upper = np.empty(_TILE_ROWS, np.int32), np.empty(_TILE_ROWS)
    missed = 0
    for first in range(0, len(x), _TILE_ROWS):
        tile = slice(first, first + _TILE_ROWS)
        positions, amounts, codes = x[tile], values[tile], group[tile]
        _locate(positions, start, density, sums.shape[1] - 1, left, upper)
        for row in range(len(positions)):
            node = left[row]
            if node < 0:
                outside[missed] = first + row
                missed += 1
                continue
            amount = amounts[row] if len(values) else 1.0
            # An unsigned index spares Numba's check for negative ones.
            code = np.uint64(codes[row] if len(group) else 0)
            share = upper[row] * amount
            sums[code, node] += amount - share
            sums[code, node + 1] += share
    return missed


@compiled
def _spread_plane(
    x: Floats,
    y: Floats,
    x_start: float,
    x_density: float,
    y_start: float,
    y_density: float,
    values: Floats,
    group: Ints,
    sums: Floats,
    outside: Ints,
) -> int:
    left, across = np.empty(_TILE_ROWS, np.int32), np.empty(_TILE_ROWS)
    below, along = np.empty(_TILE_ROWS, np.int32), np.empty(_TILE_ROWS)
    missed = 0
    for first in range(0, len(x), _TILE_ROWS):
        tile = slice(first, first + _TILE_ROWS)
        positions, amounts, codes = x[tile], values[tile], group[tile]
        _locate(positions, x_start, x_density, sums.shape[1] - 1, left, across)
        _locate(y[tile], y_start, y_density, sums.shape[2] - 1, below, along)
        for row in range(len(positions)):
            i, j = left[row], below[row]
            if i < 0 or j < 0:
                outside[missed] = first + row
                missed += 1
                continue
            amount = amounts[row] if len(values) else 1.0
            code = np.uint64(codes[row] if len(group) else 0)
            far = across[row] * amount
            near, upper = amount - far, along[row]
            sums[code, i, j] += near - near * upper
            sums[code, i, j + 1] += near * upper
            sums[code, i + 1, j] += far - far * upper
            sums[code, i + 1, j + 1] += far * upper
    return missed
