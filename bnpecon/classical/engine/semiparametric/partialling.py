r"""The coefficients of $y = x'\beta + g(z) + e$, found by taking out what $z$ explains.

Both methods compare each row with its neighbours in $z$. That gives instruments $v_i$, free of
any smooth function of $z$, and $\hat\beta - \beta \approx A^{-1} \sum_i w_i v_i e_i$.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import sparse

from bnpecon.classical.engine.local.fit import LocalFit
from bnpecon.classical.engine.local.table import Table
from bnpecon.classical.engine.semiparametric.rounding import membership, of_totals, thinned
from bnpecon.classical.engine.sums import Power, ProductKernel
from bnpecon.core.arrays import Bools, Floats, blocks
from bnpecon.core.cells import Cells
from bnpecon.core.errors import check_memory
from bnpecon.core.gram import dense, dense_gram, scale_rows, whiten

# A column is dropped when z explains all but this share of its sum of squares.
_EXPLAINED = 1e-10
_EXACT_POINTS = 2000
_EXACT_ENTRIES = 2**16


class Partialled(NamedTuple):
    """Coefficients, zero where they are not `kept`, and the parts of their error.

    The instruments are ``features() @ mixing``, and `inverse` is that of A.
    """

    coefficient: Floats
    kept: Bools
    inverse: Floats
    features: Callable[[], sparse.csr_array]
    mixing: Floats
    whitener: Floats
    """Makes the instruments orthonormal."""

    @property
    def loadings(self) -> Floats:
        """(coefficients x features)."""
        return self.inverse @ self.mixing.T

    def leverage(self) -> Floats:
        """Return the weight in each row's fit, through the coefficients, of a unit of its own."""
        features, directions = self.features(), self.mixing @ self.whitener
        parts = blocks(features.shape[0], directions.shape[1])
        orthonormal = (features[rows] @ directions for rows in parts)
        return np.concatenate([np.einsum("ij,ij->i", each, each) for each in orthonormal])


def partialled_root(normal: Floats, squares: Floats) -> tuple[Floats, Bools]:
    """Whiten a matrix from which more than rounding may have been subtracted."""
    left = np.diag(normal) > _EXPLAINED * squares
    return whiten((normal + normal.T) / 2 * left * left[:, None])


def robinson(
    table: Table, columns: sparse.csr_array, kernel: ProductKernel, powers: tuple[Power, ...]
) -> Partialled:
    """Regress the outcome's kernel residuals on those of the (units x columns) matrix.

    The residuals are never formed: they are the sparse columns less a smooth that is held at the
    points alone.
    """
    width = columns.shape[1]
    table = thinned(table, kernel, (30, 6), min(_EXACT_POINTS, _EXACT_ENTRIES / width))
    check_memory(
        (4 + 2 * len(powers)) * width * len(table.cloud),
        "The smooths of the linear terms",
        "Use fewer smooth variables, or method='series'.",
    )
    (mass, sums), weighted = table.columns, membership(table, table.weight)
    totals = np.column_stack([dense(weighted.T @ columns), sums])
    points = of_totals(table, totals.T)
    smooth = LocalFit(points, kernel, powers).own.values.T
    # A point of next to no weight, with nothing near, has no fit: it keeps its own mean.
    smooth = np.where(np.isnan(smooth), points.means.T, smooth)
    gram, cross = dense_gram(columns, table.weight), totals.T @ smooth
    normal = np.column_stack([gram, (table.weight * table.means[0]) @ columns])
    normal -= (cross + cross.T - (smooth.T * mass) @ smooth)[:-1]
    root, kept = partialled_root(normal[:, :-1], np.diag(gram))
    inverse = root @ root.T
    features = cache(lambda: sparse.hstack([columns, membership(table)], format="csr"))
    mixing = np.vstack([np.eye(width), -smooth[:, :-1]])
    return Partialled(inverse @ normal[:, -1], kept, inverse, features, mixing, root)


def yatchew(
    cells: Cells,
    varied: Bools,
    columns: sparse.csr_array,
    outcome: Floats,
    weight: Floats,
    count: Floats,
    order: int,
) -> Partialled:
    r"""Minimise $\sum_{i<j} a_{ij} w_i w_j (e_i - e_j)^2$, over rows that are neighbours in z.

    Without ties $a_{ij}$ is one for ranks at most `order` apart, which is the sum of squares of
    the optimal differences of that order. With ties it is the chance of that, if they are broken
    at random. A value with more than `order` observations, among which the columns are `varied`,
    needs no neighbours: its rows are taken from their mean, and it is not compared with other
    such values.
    """
    mass, number = cells.total(weight), cells.total(count)
    links = _links(number, mass, varied & (number > order + 1e-9), order)
    totals = scale_rows(cells.indicator(), weight).T @ columns
    own = scale_rows(columns, (links @ mass)[cells.index])
    instruments = sparse.csr_array(own - (links @ totals)[cells.index])
    weighted = scale_rows(instruments, weight).T
    squares = 2 * order * (columns.multiply(columns).T @ weight)
    root, kept = partialled_root(dense(weighted @ columns), squares)
    inverse, identity = root @ root.T, np.eye(len(kept))
    whitener = whiten(dense(weighted @ instruments) * kept * kept[:, None])[0]
    return Partialled(
        inverse @ (weighted @ outcome), kept, inverse, lambda: instruments, identity, whitener
    )


def _links(number: Floats, mass: Floats, crowded: Bools, order: int) -> sparse.csr_array:
    """(values x values): the a of a pair of rows, from each value's observations and weight."""

    def pairs_within(gap: Floats) -> Floats:
        """The close pairs between all ranks below a gap and all ranks above it."""
        reach = np.maximum(order - gap, 0)
        return reach * (reach + 1) / 2

    size, passed = len(number), np.cumsum(number)
    within = np.where(crowded, 2 * order / mass, 1.0 * (number <= order + 1e-9))
    links = sparse.diags_array(within, format="csr")
    for shift in range(1, min(order, size - 1) + 1):
        low, high = number[:-shift], number[shift:]
        gap = passed[shift - 1 : -1] - passed[:-shift]
        close = pairs_within(gap) - pairs_within(gap + low) - pairs_within(gap + high)
        chance = (close + pairs_within(gap + low + high)) / (low * high)
        chance[crowded[:-shift] & crowded[shift:]] = 0
        links += sparse.diags_array([chance, chance], offsets=[shift, -shift], shape=links.shape)
    return sparse.csr_array(links)
