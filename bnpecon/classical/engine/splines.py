"""Spline bases, all computed as B-splines."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from bnpecon.classical.engine.bases import Run, all_but_first, raised
from bnpecon.core.arrays import Floats, Ints
from bnpecon.core.jit import compiled, vectorised

# Masking a position tells the compiler that it is not negative.
_UNSIGNED = 2**31 - 1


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
        x = np.require(x, np.float64, ["C", "W"])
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
        run = Run(np.empty(len(x), np.int64), np.empty((len(x), self.width)))
        _locate(x, self.knots[self.degree : -self.width], run.first)
        if order > self.degree:
            run.values[:] = 0.0
        elif (self.degree, order) == (3, 0):
            _cubic(x, self.knots, self._reciprocals, *run)
        else:
            _de_boor(x, self.knots, self._reciprocals, order, *run)
        return run

    def reduction(self, constant: bool) -> Floats:
        return all_but_first(self.size, constant)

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
        kinks = [raised(f"({name} - {knot:.10g})+", degree) for knot in starts[1:]]
        return [raised(name, k) for k in range(self.width)] + kinks, matrix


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

    @cached_property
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
def _locate(x: Floats, starts: Floats, piece: Ints) -> None:
    """Bisect for all points at once: no step then waits for the one before it."""
    for row in range(len(x)):
        piece[row] = 0
    left = len(starts)
    while left > 1:
        half = left >> 1
        for row in range(len(x)):
            piece[row] += half * (starts[np.uint64(piece[row] + half)] <= x[row])
        left -= half


@vectorised
def _cubic(x: Floats, knots: Floats, reciprocals: Floats, first: Ints, values: Floats) -> None:
    """`_de_boor` written out for the commonest case, which is five times as fast."""
    for row in range(len(x)):
        point, k = x[row], first[row] & _UNSIGNED
        left3, left2, left1 = point - knots[k + 1], point - knots[k + 2], point - knots[k + 3]
        right1, right2, right3 = knots[k + 4] - point, knots[k + 5] - point, knots[k + 6] - point
        a = right1 * reciprocals[0, k + 3] * reciprocals[1, k + 2]
        b = left1 * reciprocals[0, k + 3] * reciprocals[1, k + 3]
        low = right1 * a * reciprocals[2, k + 1]
        middle = (left2 * a + right2 * b) * reciprocals[2, k + 2]
        high = left1 * b * reciprocals[2, k + 3]
        values[row, 0] = right1 * low
        values[row, 1] = left3 * low + right2 * middle
        values[row, 2] = left2 * middle + right3 * high
        values[row, 3] = left1 * high


@compiled
def _de_boor(
    x: Floats, knots: Floats, reciprocals: Floats, order: int, first: Ints, values: Floats
) -> None:
    """Raise the degree a step at a time; the last ``order`` steps differentiate instead."""
    degree = values.shape[1] - 1
    for row in range(len(x)):
        point, span = x[row], first[row] + degree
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
