"""Families of functions of one variable.

At any point only a run of neighbouring functions differs from zero, so a basis is evaluated as
the number of the first one and the values of the run.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from bnpecon.core.arrays import Floats, Ints
from bnpecon.core.jit import compiled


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


def _all_but_first(size: int, constant: bool) -> Floats:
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
        return _all_but_first(len(self.levels), constant)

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
        return _all_but_first(self.width, constant or self.lowest > 0)

    def labels(self, name: str, constant: bool) -> list[str]:
        return [
            _raised(name, k) for k in range(max(self.lowest, not constant), len(self.nodes) + 1)
        ]

    def textbook(self, name: str) -> tuple[list[str], Floats]:
        degrees = range(len(self.nodes) + 1)
        rows = [self.evaluate(np.zeros(1), k).values[0] / math.factorial(k) for k in degrees]
        return [_raised(name, k) for k in degrees], np.array(rows)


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
        return _all_but_first(self.width, constant)

    def labels(self, name: str, constant: bool) -> list[str]:
        names = [""]
        for power, logs in self.exponents():
            parts = [_raised(name, power), _raised(f"log({name})", logs)]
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


def _raised(name: str, power: float) -> str:
    return "" if power == 0 else name if power == 1 else f"{name}^{power:g}"


@dataclass(frozen=True)
class Splines:
    """B-splines on ``breaks``, whose first and last are the ends of the data.

    Beyond the ends they follow their tangents.
    """

    breaks: tuple[float, ...]
    degree: int = 3
    straight: ClassVar[bool] = True

    @property
    def width(self) -> int:
        return self.degree + 1

    @property
    def size(self) -> int:
        return len(self.breaks) + self.degree - 1

    @cached_property
    def knots(self) -> Floats:
        low, high = self.breaks[:1] * self.degree, self.breaks[-1:] * self.degree
        return np.array(low + self.breaks + high, float)

    def evaluate(self, x: NDArray[Any], order: int = 0) -> Run:
        x = np.require(x, np.float64, "CW")
        low, high = self.breaks[0], self.breaks[-1]
        if not self.straight or not ((x < low) | (x > high)).any():
            return self._pieces(x, order)
        inside = np.clip(x, low, high)
        first, values = self._pieces(inside, order)
        if order == 0:
            values += (x - inside)[:, None] * self._pieces(inside, 1).values
        elif order > 1:
            values[x != inside] = 0.0
        return Run(first, values)

    @cached_property
    def _reciprocals(self) -> Floats:
        """Of the distance from each knot to the next, the next but one, and so on."""
        later = np.arange(len(self.knots)) + np.arange(1, self.width)[:, None]
        spans = self.knots.take(later, mode="clip") - self.knots
        return 1 / np.where(spans > 0, spans, np.inf)

    def _pieces(self, x: Floats, order: int) -> Run:
        run = Run(np.zeros(len(x), np.int64), np.zeros((len(x), self.width)))
        if order <= self.degree:
            _de_boor(x, self.knots, self._reciprocals, order, *run)
        return run

    def reduction(self, constant: bool) -> Floats:
        return _all_but_first(self.size, constant)

    def labels(self, name: str, constant: bool) -> list[str]:
        count = self.reduction(True).shape[1]
        return [f"B{k}({name})" for k in range(not constant, count)]

    def textbook(self, name: str) -> tuple[list[str], Floats] | None:
        return None


class TruncatedPowers(Splines):
    """Powers of x, and (x - knot)₊ to the highest power for each knot.

    They are computed as B-splines, which span the same functions and are far better conditioned,
    but whose outer pieces here go on beyond the ends.
    """

    straight = False

    def textbook(self, name: str) -> tuple[list[str], Floats]:
        starts, degree = np.array(self.breaks[:-1]), self.degree
        matrix = np.zeros((self.size, self.size))
        # The first piece is the polynomial; at each knot the highest derivative jumps.
        taylor = [
            self.evaluate(starts[:1], k).values[0] / math.factorial(k) for k in range(degree + 1)
        ]
        matrix[: self.width, : self.width] = np.column_stack(
            [
                np.pad(np.atleast_1d(np.poly([starts[0]] * k))[::-1], (0, degree - k))
                for k in range(degree + 1)
            ]
        ) @ np.array(taylor)
        highest = np.zeros((len(starts), self.size))
        piece = np.arange(len(starts))[:, None]
        highest[piece, piece + np.arange(self.width)] = self.evaluate(starts, degree).values
        matrix[self.width :] = np.diff(highest, axis=0) / math.factorial(degree)
        kinks = [_raised(f"({name} - {knot:.10g})+", degree) for knot in starts[1:]]
        return [_raised(name, k) for k in range(self.width)] + kinks, matrix


class NaturalSplines(Splines):
    """Cubic splines whose second derivative is zero at both ends."""

    def reduction(self, constant: bool) -> Floats:
        # Each end's condition fixes its outermost coefficient, given the next two.
        left, right = self.evaluate(np.array(self.breaks)[[0, -1]], 2).values
        matrix = np.eye(self.size, self.size - 2, k=-1)
        matrix[0, :2] = -left[1:3] / left[0]
        matrix[-1, -2:] = -right[1:3] / right[3]
        return matrix[:, int(not constant) :]


class PenalisedSplines(Splines):
    """Cubic splines split into a straight line and the rest, which alone is penalised.

    With the line as a coefficient of its own, no penalty is so heavy that rounding bends it.
    """

    def reduction(self, constant: bool) -> Floats:
        knots = self.knots - np.median(self.breaks)
        line = (knots[1:-3] + knots[2:-2] + knots[3:-1]) / 3
        columns = np.column_stack([np.ones(self.size), line, np.eye(self.size)[:, 1:-1]])
        return columns[:, int(not constant) :]

    def labels(self, name: str, constant: bool) -> list[str]:
        return ["", name, *(f"B{k}({name})" for k in range(1, self.size - 1))][not constant :]

    def roughness(self) -> Floats:
        """The matrix of the integral of f''(x)², in the coefficients after the line's."""
        breaks = np.array(self.breaks)
        gaps, matrix = np.diff(breaks), np.zeros((self.size, self.size))
        ends = self.evaluate(breaks, 2).values
        # f'' is linear between breaks, and only three B-splines bend at each.
        start = ends[:-1]
        stop = np.vstack([np.roll(ends[1:-1], 1, axis=1), ends[-1]])
        pairs = start[:, :, None] * stop[:, None, :]
        squares = start[:, :, None] * start[:, None, :] + stop[:, :, None] * stop[:, None, :]
        pieces = gaps[:, None, None] * (2 * squares + pairs + pairs.transpose(0, 2, 1)) / 6
        index = np.arange(len(gaps))[:, None] + np.arange(4)
        np.add.at(matrix, (index[:, :, None], index[:, None, :]), pieces)
        return matrix[1:-1, 1:-1]


@compiled
def _de_boor(
    x: Floats, knots: Floats, reciprocals: Floats, order: int, first: Ints, values: Floats
) -> None:
    """Raise the degree a step at a time; the last ``order`` steps differentiate instead."""
    degree = values.shape[1] - 1
    pieces = len(knots) - 2 * degree - 1
    for row in range(len(x)):
        point, span, left = x[row], degree, pieces
        while left > 1:
            half = left >> 1
            span += half * (knots[span + half] <= point)
            left -= half
        first[row] = span - degree
        values[row, 0] = 1.0
        for step in range(1, degree + 1):
            carried = 0.0
            for j in range(step):
                low = span - step + 1 + j
                share = values[row, j] * reciprocals[step - 1, low]
                if step > degree - order:
                    values[row, j] = carried - step * share
                    carried = step * share
                else:
                    values[row, j] = carried + (knots[low + step] - point) * share
                    carried = (point - knots[low]) * share
            values[row, step] = carried
