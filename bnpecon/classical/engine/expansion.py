"""A model's terms, each a product of bases, as the columns of one sparse matrix."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import compress, pairwise, product
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from bnpecon.classical.engine.bases import Basis
from bnpecon.core.arrays import Floats, Ints, Points
from bnpecon.core.jit import compiled
from bnpecon.core.threads import parallel_map

_BLOCK_ENTRIES = 2**16
_SPARSE_FROM = 150


@dataclass(frozen=True)
class Term:
    """All products of one function from each variable's basis; with no variable, the intercept.

    The bases of the variables in ``whole`` keep their constant. The others leave it to another
    term.
    """

    bases: Mapping[str, Basis]
    whole: frozenset[str] = frozenset()

    @property
    def size(self) -> int:
        """The number of products."""
        return math.prod(basis.size for basis in self.bases.values())

    @property
    def width(self) -> int:
        """The number of products that differ from zero at a point."""
        return math.prod(basis.width for basis in self.bases.values())

    @cached_property
    def reduction(self) -> Floats:
        """Functions by coefficients."""
        parts = [basis.reduction(name in self.whole) for name, basis in self.bases.items()]
        kron: Any = np.kron
        return reduce(kron, parts or [np.ones((1, 1))])

    def labels(self) -> list[str]:
        """A name for each coefficient."""
        parts = [basis.labels(name, name in self.whole) for name, basis in self.bases.items()]
        return [":".join(filter(None, names)) or "Intercept" for names in product(*parts)]

    def textbook(self) -> dict[tuple[str, ...], Floats] | None:
        """The products of the bases' textbook regressors, by their factors' names, with the
        multiple of each in each function."""
        products: dict[tuple[str, ...], Floats] = {(): np.ones(1)}
        for name, basis in self.bases.items():
            if (found := basis.textbook(name)) is None:
                return None
            # A first level that has no coefficient is no regressor.
            used = (found[1] @ basis.reduction(name in self.whole)).any(axis=1)
            products = {
                (*factors, label) if label else factors: np.outer(earlier, row).ravel()
                for factors, earlier in products.items()
                for label, row in compress(zip(*found, strict=True), used)
            }
        return products


class Expansion:
    """Terms side by side."""

    def __init__(self, terms: Sequence[Term]) -> None:
        self.terms = list(terms)
        self.size = sum(term.size for term in terms)
        self.width = sum(term.width for term in terms)

    @cached_property
    def reduction(self) -> Floats | sparse.csr_array:
        """The matrix that turns coefficients into multiples of the functions."""
        matrix = np.zeros((self.size, sum(term.reduction.shape[1] for term in self.terms)))
        for (term, functions), (_, coefficients) in zip(self.spans(0), self.spans(1), strict=True):
            matrix[functions, coefficients] = term.reduction
        return matrix if self.size < _SPARSE_FROM else sparse.csr_array(matrix)

    def labels(self) -> list[str]:
        """A name for each coefficient."""
        return [label for term in self.terms for label in term.labels()]

    def textbook(self) -> tuple[list[str], sparse.csr_array]:
        """The textbook regressors of the terms that have them, and the matrix that turns
        multiples of the functions into their coefficients."""
        places: dict[frozenset[str], tuple[int, str]] = {}
        entries = []
        for term, span in self.spans(0):
            for factors, row in (term.textbook() or {}).items():
                name = ":".join(factors) or "Intercept"
                place, _ = places.setdefault(frozenset(factors), (len(places), name))
                entries += [(row[j], place, span.start + j) for j in np.flatnonzero(row)]
        values, *index = zip(*entries, strict=True) if entries else ((), (), ())
        matrix = sparse.csr_array((values, index), (len(places), self.size))
        return [name for _, name in places.values()], matrix

    def spans(self, axis: int) -> Iterator[tuple[Term, slice]]:
        """Each term with the positions of its functions (axis 0) or coefficients (axis 1)."""
        edges = np.cumsum([0] + [term.reduction.shape[axis] for term in self.terms]).tolist()
        return zip(self.terms, (slice(*pair) for pair in pairwise(edges)), strict=True)

    def matrix(self, points: Points, derivative: str | None = None) -> sparse.csr_array:
        """Points by functions, or by their derivatives along one variable."""
        rows = len(next(iter(points.values())))
        values = np.empty((rows, self.width))
        columns = np.empty((rows, self.width), np.int32)
        spans, step = list(self.spans(0)), max(256, _BLOCK_ENTRIES // self.width)

        def fill(start: int) -> None:
            block, slot = slice(start, start + step), 0
            for term, span in spans:
                filled, stride = 0, span.stop - span.start
                for name, basis in term.bases.items():
                    first, run = basis.evaluate(points[name][block], int(name == derivative))
                    stride //= basis.size
                    factor = np.require(first, np.int64, ["C", "W"]), np.ascontiguousarray(run)
                    _multiply(
                        values[block], columns[block], slot, filled, span.start, stride, *factor
                    )
                    filled = max(filled, 1) * basis.width
                if not term.bases:
                    values[block, slot], columns[block, slot] = 1.0, span.start
                if derivative is not None and derivative not in term.bases:
                    values[block, slot : slot + term.width] = 0.0
                slot += term.width

        parallel_map(fill, range(0, rows, step))
        starts = np.arange(0, values.size + 1, self.width, dtype=np.int32)
        return sparse.csr_array((values.ravel(), columns.ravel(), starts), (rows, self.size))


@compiled
def _multiply(
    values: Floats,
    columns: NDArray[np.int32],
    slot: int,
    filled: int,
    start: int,
    stride: int,
    first: Ints,
    run: Floats,
) -> None:
    """Replace the ``filled`` entries from ``slot`` on by their products with a run, from the back.

    With none filled, the run is the first factor of a term whose columns begin at ``start``.
    """
    width = run.shape[1]
    for row in range(len(first)):
        for old in range(max(filled - 1, 0), -1, -1):
            value = values[row, slot + old] if filled else 1.0
            column = (columns[row, slot + old] if filled else start) + first[row] * stride
            place = np.uint64(slot + old * width)
            for j in range(width):
                values[row, place + np.uint64(j)] = value * run[row, j]
                columns[row, place + np.uint64(j)] = column + j * stride
