"""Distinct points, which stand in for the rows that share them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from bnpecon.core.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Cells:
    """The distinct rows of some columns, in sorted order."""

    columns: tuple[NDArray[Any], ...]
    """Each column's value in each cell."""
    index: Ints
    """Each row's cell."""
    example: Ints
    """One row of each cell."""

    @classmethod
    def of(cls, columns: Sequence[NDArray[Any]], rows: int | None = None) -> "Cells":
        """Group equal rows. With no columns, all ``rows`` share one cell."""
        index, size = np.zeros(len(columns[0]) if rows is None else rows, np.int64), 1
        for column in columns:
            codes, distinct = pd.factorize(column, sort=True, use_na_sentinel=False)
            if size > 1:
                codes, distinct = pd.factorize(index * len(distinct) + codes, sort=True)
            index, size = codes.astype(np.int64, copy=False), len(distinct)
        example = np.empty(size, np.int64)
        example[index] = np.arange(len(index))
        return cls(tuple(column[example] for column in columns), index, example)

    def __len__(self) -> int:
        return len(self.example)

    def total(self, values: Floats) -> Floats:
        """The sum of a row-wise quantity in each cell."""
        return np.asarray(np.bincount(self.index, values, len(self)), np.float64)

    def moments(self, values: Floats, weight: Floats) -> tuple[Floats, Floats, Floats]:
        """Each cell's total weight, weighted mean and centred weighted sum of squares."""
        mass, shift = self.total(weight), values[self.example]
        centred = values - shift[self.index]
        mean = self.total(weight * centred) / mass
        return mass, shift + mean, self.total(weight * (centred - mean[self.index]) ** 2)

    def indicator(self) -> sparse.csr_array:
        """The rows by cells matrix of ones."""
        return indicator(self.index, len(self))


def indicator(codes: Ints, width: int, values: Floats | None = None) -> sparse.csr_array:
    """A sparse matrix with one entry in each row: a one, or the row's value, at its code."""
    entries = np.ones(len(codes)) if values is None else values
    return sparse.csr_array((entries, codes, np.arange(len(codes) + 1)), (len(codes), width))
