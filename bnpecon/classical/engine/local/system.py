"""The normal equations of a local polynomial: which sums they need, and their solution."""

import itertools
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from bnpecon.classical.engine.sums import Moments, Power, moments_of
from bnpecon.core.arrays import Bools, Floats, Ints
from bnpecon.core.jit import compiled

# A term is dropped when the earlier ones explain all but this share of its sum of squares.
_COLLINEAR = 1e-10


@lru_cache(maxsize=64)
def monomials(ceilings: tuple[int, ...], degree: int) -> tuple[Power, ...]:
    """Return the monomials up to a total degree and each variable's ceiling, lowest first."""
    axes = [axis for axis, ceiling in enumerate(ceilings) if ceiling]
    powers = (
        tuple(factors.count(axis) for axis in range(len(ceilings)))
        for order in range(degree + 1)
        for factors in itertools.combinations_with_replacement(axes, order)
    )
    return tuple(power for power in powers if all(map(int.__le__, power, ceilings)))


class Solution(NamedTuple):
    """Local fits at many targets. Term ``k * covariates + a`` is monomial k times covariate a.

    Attributes
    ----------
    coefficients
        (targets x outcomes x terms); zero for a dropped term.
    inverse
        (targets x chosen terms x terms): rows of the inverse of the local Gram matrix.
    kept
        (targets x terms): false where a term was collinear with earlier ones, or no data are near.
    """

    coefficients: Floats
    inverse: Floats
    kept: Bools


class LocalSystem(NamedTuple):
    """Weighted least squares of outcomes on monomials times covariates; see `local_system`."""

    powers: tuple[Power, ...]
    moments: Moments
    gram: Ints
    right: Ints

    def solve(self, sums: Floats, least_mass: float, chosen: Sequence[int] = ()) -> Solution:
        """Solve at each target; nothing is kept where the first sum is below `least_mass`."""
        outcomes, terms = self.right.shape
        solved = np.zeros((len(sums), outcomes + len(chosen), terms))
        kept = np.zeros((len(sums), terms), dtype=np.bool_)
        units = np.array(chosen, dtype=np.int64)
        _solve(sums, self.gram, self.right, units, float(least_mass), solved, kept)
        return Solution(solved[:, :outcomes], solved[:, outcomes:], kept)


@lru_cache(maxsize=64)
def local_system(powers: tuple[Power, ...], outcomes: int = 1, covariates: int = 1) -> LocalSystem:
    """Lay out the normal equations for these monomials.

    The columns to sum are weight x covariate a x covariate b for each a <= b, in the order of
    `numpy.triu_indices`, and then weight x covariate x outcome, outcome by outcome. In a plain
    regression the one covariate is the constant, so they are the weight and weight x outcomes.
    """
    products = list(itertools.combinations_with_replacement(range(covariates), 2))
    terms = list(itertools.product(powers, range(covariates)))
    places: dict[tuple[Power, int], int] = {}

    def place(power: Power, column: int) -> int:
        return places.setdefault((power, column), len(places))

    gram = [
        [
            place(tuple(map(sum, zip(p, q, strict=True))), products.index((min(a, b), max(a, b))))
            for q, b in terms
        ]
        for p, a in terms
    ]
    right = [
        [place(p, len(products) + outcome * covariates + a) for p, a in terms]
        for outcome in range(outcomes)
    ]
    indices = (np.array(each, dtype=np.int64) for each in (gram, right))
    return LocalSystem(powers, moments_of(tuple(places)), *indices)


@compiled
def _solve(
    sums: Floats,
    gram: Ints,
    right: Ints,
    units: Ints,
    least_mass: float,
    solved: Floats,
    kept: Bools,
) -> None:
    """Factor each Gram matrix as L D L', passing over collinear terms, and substitute."""
    terms, outcomes = len(gram), len(right)
    lower, scaled, reciprocal = np.zeros((terms, terms)), np.zeros(terms), np.zeros(terms)
    for target in range(len(sums)):
        if not sums[target, 0] >= least_mass:
            continue
        for i in range(terms):
            pivot = square = sums[target, gram[i, i]]
            for j in range(i):
                entry = sums[target, gram[i, j]]
                for k in range(j):
                    entry -= scaled[k] * lower[j, k]
                scaled[j], lower[i, j] = entry, entry * reciprocal[j]
                pivot -= entry * lower[i, j]
            kept[target, i] = keep = square > 0 and pivot > _COLLINEAR * square
            reciprocal[i] = 1 / pivot if keep else 0.0
        for side in range(outcomes + len(units)):
            for i in range(terms):
                if side < outcomes:
                    entry = sums[target, right[side, i]]
                else:
                    entry = 1.0 if units[side - outcomes] == i else 0.0
                for k in range(i):
                    entry -= lower[i, k] * scaled[k]
                scaled[i] = entry
            for i in range(terms - 1, -1, -1):
                entry = scaled[i] * reciprocal[i]
                for k in range(i + 1, terms):
                    entry -= lower[k, i] * scaled[k]
                solved[target, side, i] = scaled[i] = entry
