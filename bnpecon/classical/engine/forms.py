"""The recorded form of a series model, and the terms that it stands for.

A form is plain data, so a saved result can rebuild its basis::

    {"curves": {name: curve}, "interactions": False | "total" | "tensor", "degree": int}

A curve holds its "family", the "ends" of the data, the "nodes" of its polynomials, and whatever
else its family needs.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from bnpecon.classical.engine.bases import (
    Basis,
    FractionalPowers,
    Indicators,
    Polynomials,
)
from bnpecon.classical.engine.expansion import Expansion, Term
from bnpecon.classical.engine.placement import Support
from bnpecon.classical.engine.splines import (
    NaturalSplines,
    PenalisedSplines,
    Splines,
    TruncatedPowers,
)

Curve = dict[str, Any]
Form = dict[str, Any]

SPLINES = ("bspline", "natural", "truncated-power")
FAMILIES = (*SPLINES, "polynomial", "fractional")
# The normal equations are dense, so time grows with the cube of this.
MOST_FUNCTIONS = 5000


def polynomial_curve(support: Support, degree: int) -> Curve:
    """A polynomial of this degree, or of the highest that the values can tell apart."""
    nodes = support.nodes(min(degree, len(support) - 1))
    return {"family": "polynomial", "ends": support.ends, "nodes": nodes.tolist()}


def spline_curve(support: Support, family: str, degree: int, knots: int | Sequence[float]) -> Curve:
    """A spline with these knots, or with as many of this number as the values can bear."""
    curve = polynomial_curve(support, degree)
    if isinstance(knots, int):
        room = len(support) - (2 if family == "natural" else degree + 1)
        knots = support.breaks(max(min(knots, room), 0))[1:-1].tolist()
    if not knots:
        degree = 1 if family == "natural" else len(curve["nodes"])
        if degree == 1 or family == "truncated-power":
            return polynomial_curve(support, degree)
    breaks = [support.ends[0], *knots, support.ends[1]]
    return curve | {"family": family, "degree": degree, "breaks": breaks}


def fractional_curve(support: Support, powers: Sequence[float]) -> Curve:
    """Fractional powers of the variable, shifted to be positive if it is not."""
    curve = polynomial_curve(support, len(powers))
    if len(support) <= len(powers) + 1 or tuple(powers) == (1,):
        return curve
    low, origin = support.ends[0], 0.0
    if low <= 0:
        # The smallest gap, as in Royston and Sauerbrei, unless that leaves a pole at the minimum.
        origin = low - max(float(np.diff(support.values).min()), (support.middle - low) / 100)
    scale = support.middle - origin
    return curve | {
        "family": "fractional",
        "powers": list(powers),
        "origin": origin,
        "scale": scale,
    }


def penalised_curve(support: Support, knots: int) -> Curve:
    """A cubic spline with about this many knots, or a line if there are only two values."""
    curve = polynomial_curve(support, 1)
    if len(support) < 3:
        return curve
    return curve | {"family": "penalised", "breaks": support.dense_breaks(knots).tolist()}


def curve_basis(curve: Curve) -> Basis:
    """The functions that a curve stands for."""
    family = curve["family"]
    if family == "polynomial":
        return Polynomials(tuple(curve["nodes"]))
    if family == "fractional":
        return FractionalPowers(tuple(curve["powers"]), curve["origin"], curve["scale"])
    if family == "penalised":
        return PenalisedSplines(tuple(curve["breaks"]))
    if family == "natural":
        return NaturalSplines(tuple(curve["breaks"]))
    kind = Splines if family == "bspline" else TruncatedPowers
    return kind(tuple(curve["breaks"]), curve["degree"])


@dataclass(frozen=True)
class Regressors:
    """A model's variables. ``smooth`` has the indicators of each category and None for each
    curve. With ``varying``, each ``linear`` term multiplies every smooth term."""

    smooth: Mapping[str, Indicators | None]
    linear: Sequence[Term]
    varying: bool = False

    @property
    def curves(self) -> list[str]:
        return [name for name, basis in self.smooth.items() if basis is None]

    def expand(self, form: Form) -> Expansion:
        """The terms of the model in this form, the constant in the first."""
        curves = form["curves"]
        bases = {name: basis or curve_basis(curves[name]) for name, basis in self.smooth.items()}
        if form["interactions"] == "tensor" and len(bases) > 1:
            terms = [Term(bases, frozenset(bases))]
        else:
            terms = [Term({}), *(Term({name: _trimmed(basis)}) for name, basis in bases.items())]
        if form["interactions"] == "total":
            powers = [(name, _powers(basis, curves.get(name))) for name, basis in bases.items()]
            # Past the limit, one more term is enough to have the model refused.
            crosses = islice(_products(powers, form["degree"]), 2 * MOST_FUNCTIONS)
            by_degree = sorted(crosses, key=lambda each: each[0])
            terms += [Term(factors) for _, factors in by_degree if len(factors) > 1]
        multiplied = [
            Term({**term.bases, **partner.bases}, term.whole | partner.whole)
            for term in self.linear
            for partner in (terms if self.varying else [Term({})])
        ]
        return Expansion(terms + multiplied)


def _trimmed(basis: Basis) -> Basis:
    """The basis without a constant that would only be computed to be left out."""
    return Polynomials(basis.nodes, lowest=1) if isinstance(basis, Polynomials) else basis


def _powers(basis: Basis, curve: Curve | None) -> list[Basis]:
    """A variable's factors of degree one, two and so on; a category has degree one."""
    if curve is None:
        return [basis]
    nodes = tuple(curve["nodes"])
    return [Polynomials(nodes[:k], lowest=k) for k in range(1, len(nodes) + 1)]


def _products(
    powers: list[tuple[str, list[Basis]]], degree: int
) -> Iterator[tuple[int, dict[str, Basis]]]:
    """Each product of at most this total degree, with its degree."""
    yield 0, {}
    for position, (name, factors) in enumerate(powers):
        for k, factor in enumerate(factors[:degree], 1):
            for used, others in _products(powers[position + 1 :], degree - k):
                yield used + k, {name: factor, **others}
