"""Families of functions of one variable.

At any point only a run of neighbouring functions differs from zero, so a basis is evaluated as
the number of the first one and the values of the run.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from bnpecon.core.arrays import Floats, Ints


class Run(NamedTuple):
    """Function ``first[i] + j`` equals ``values[i, j]`` at point i; all others are zero."""

    first: Ints
    values: Floats


class Basis(Protocol):
    """What a term needs from each of its variables."""

    @property
    def width(self) -> int:
        """The length of a run."""

    @property
    def size(self) -> int:
        """The number of functions."""

    def evaluate(self, x: NDArray[Any], order: int = 0) -> Run:
        """The functions, or their derivatives of this order."""

    def reduction(self, constant: bool) -> Floats:
        """The combinations of functions (a column each) that get a coefficient.

        They span the constant only if asked to, since a model needs it once.
        """

    def labels(self, name: str, constant: bool) -> list[str]:
        """A name for each of those combinations; the constant's is empty."""

    def textbook(self, name: str) -> tuple[list[str], Floats] | None:
        """The regressors as one would write them down, if their coefficients are worth reading,
        and the multiple of each (a row) in each function (a column)."""


def all_but_first(size: int, constant: bool) -> Floats:
    """The reduction of a basis whose first function makes way for the constant."""
    return np.eye(size)[:, int(not constant) :]


@dataclass(frozen=True)
class Indicators:
    """One indicator for each level of a category."""

    levels: tuple[Any, ...]
    width = 1

    @property
    def size(self) -> int:
        return len(self.levels)

    def evaluate(self, x: NDArray[Any], order: int = 0) -> Run:
        return Run(x, np.ones((len(x), 1)))

    def reduction(self, constant: bool) -> Floats:
        return all_but_first(len(self.levels), constant)

    def labels(self, name: str, constant: bool) -> list[str]:
        return [f"{name}[{level}]" for level in self.levels[not constant :]]

    def textbook(self, name: str) -> tuple[list[str], Floats]:
        return self.labels(name, True), np.eye(self.size)


@dataclass(frozen=True)
class Polynomials:
    """Newton's polynomials: the one of degree k is the product of (x - node) over k nodes.

    Those below degree ``lowest`` are left out.
    """

    nodes: tuple[float, ...]
    lowest: int = 0

    @property
    def width(self) -> int:
        return len(self.nodes) + 1 - self.lowest

    size = width

    def evaluate(self, x: NDArray[Any], order: int = 0) -> Run:
        table = np.zeros((order + 1, len(self.nodes) + 1, len(x)))
        table[0, 0] = 1.0
        for k, node in enumerate(self.nodes):
            table[:, k + 1] = table[:, k] * (x - node)
            for each in range(1, order + 1):
                table[each, k + 1] += each * table[each - 1, k]
        return Run(np.zeros(len(x), np.int64), table[order, self.lowest :].T)

    def reduction(self, constant: bool) -> Floats:
        return all_but_first(self.width, constant or self.lowest > 0)

    def labels(self, name: str, constant: bool) -> list[str]:
        return [raised(name, k) for k in range(max(self.lowest, not constant), len(self.nodes) + 1)]

    def textbook(self, name: str) -> tuple[list[str], Floats]:
        degrees = range(len(self.nodes) + 1)
        rows = [self.evaluate(np.zeros(1), k).values[0] / math.factorial(k) for k in degrees]
        return [raised(name, k) for k in degrees], np.array(rows)


@dataclass(frozen=True)
class FractionalPowers:
    """Royston and Altman's powers of u = (x - origin) / scale, and the constant.

    Power zero is log u, and each repeat of a power multiplies it by log u once more.
    """

    powers: tuple[float, ...]
    origin: float
    scale: float

    @property
    def width(self) -> int:
        return len(self.powers) + 1

    size = width

    def exponents(self) -> list[tuple[float, int]]:
        """For each function but the constant, the powers of u and of log u."""
        return [(p, self.powers[:k].count(p) + (p == 0)) for k, p in enumerate(self.powers)]

    def evaluate(self, x: NDArray[Any], order: int = 0) -> Run:
        log = np.log(np.where(x > self.origin, (x - self.origin) / self.scale, np.nan))
        columns = [np.full(len(x), float(order == 0))]
        for power, logs in self.exponents():
            # Each derivative of u^p P(log u) is u^(p - 1) (p P + P')(log u).
            factor = np.poly1d([1.0] + [0.0] * logs)
            for step in range(order):
                factor = ((power - step) * factor + factor.deriv()) / self.scale
            columns.append(np.exp((power - order) * log) * factor(log) - (order == logs == 0))
        return Run(np.zeros(len(x), np.int64), np.column_stack(columns))

    def reduction(self, constant: bool) -> Floats:
        return all_but_first(self.width, constant)

    def labels(self, name: str, constant: bool) -> list[str]:
        names = [""]
        for power, logs in self.exponents():
            parts = [raised(name, power), raised(f"log({name})", logs)]
            names.append("*".join(filter(None, parts)))
        return names[not constant :]

    def textbook(self, name: str) -> tuple[list[str], Floats]:
        """In x - origin, not in u. A repeated power is a polynomial in the logarithm."""
        matrix, exponents = np.zeros((self.size, self.size)), [(0.0, 0), *self.exponents()]
        for column, (power, logs) in enumerate(exponents):
            matrix[0, column] -= column > 0 and logs == 0
            for k in range(logs + 1):
                factor = math.comb(logs, k) * (-math.log(self.scale)) ** (logs - k)
                matrix[exponents.index((power, k)), column] += factor / self.scale**power
        return self.labels(name, True), matrix


def raised(name: str, power: float) -> str:
    """The label of a power."""
    return "" if power == 0 else name if power == 1 else f"{name}^{power:g}"
