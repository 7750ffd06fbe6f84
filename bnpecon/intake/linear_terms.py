"""The sparse matrix of the terms that enter linearly."""

import itertools
import math

import numpy as np
from scipy import sparse

from bnpecon.core.arrays import Points
from bnpecon.core.errors import InputError
from bnpecon.intake.variable import Variable

_MOST_COLUMNS = 10_000


class LinearTerms:
    """Columns for numbers, for categories against their first level, and for their products.

    Attributes
    ----------
    names
        A name for each column, such as ``"educ"``, ``"region[South]"`` or ``"educ:region[West]"``.
    spans
        The columns of each term.
    """

    def __init__(self, terms: tuple[tuple[str, ...], ...], variables: dict[str, Variable]) -> None:
        self.names: list[str] = []
        self.spans: dict[tuple[str, ...], slice] = {}
        self._factors: list[list[tuple[Variable, int]]] = []
        present = {frozenset(term) for term in (*terms, ())}
        for term in terms:
            # A first level is left out only where the term without that factor stands in for it.
            factors = [(variables[n], int(frozenset(term) - {n} in present)) for n in term]
            labels = [
                [v.name] if v.is_continuous else [f"{v.name}[{x}]" for x in v.levels[skipped:]]
                for v, skipped in factors
            ]
            start = len(self.names)
            if (width := start + math.prod(map(len, labels))) > _MOST_COLUMNS:
                raise InputError(
                    f"With {':'.join(term)!r} the linear terms have {width:,} columns; the limit "
                    f"is {_MOST_COLUMNS:,}. Merge categories or drop an interaction."
                )
            self.names += [":".join(parts) for parts in itertools.product(*labels)]
            self.spans[term] = slice(start, width)
            self._factors.append(factors)

    def matrix(self, points: Points, derivative: str | None = None) -> sparse.csr_array:
        """Points by columns, or the derivative of that in a continuous variable."""
        shape = len(next(iter(points.values()))), len(self._factors)
        entries, columns = np.ones(shape[::-1]), np.zeros(shape[::-1], np.int64)
        for number, (term, span) in enumerate(self.spans.items()):
            entry, column = entries[number], columns[number]
            if derivative is not None and derivative not in term:
                entry[:] = 0
            for variable, skipped in self._factors[number]:
                values = points[variable.name]
                if not variable.is_continuous:
                    entry *= values >= skipped
                    column *= len(variable.levels) - skipped
                    column += np.maximum(values - skipped, 0)
                elif variable.name != derivative:
                    entry *= values
            column += span.start
        parts = entries.T.ravel(), columns.T.ravel(), np.arange(shape[0] + 1) * shape[1]
        matrix = sparse.csr_array(parts, (shape[0], len(self.names)))
        matrix.eliminate_zeros()
        return matrix
