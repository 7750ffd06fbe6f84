"""The choice of degree, knots and powers, and of the richer form behind the intervals."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Any, Literal

from bnpecon.classical.engine.expansion import Expansion
from bnpecon.classical.engine.forms import (
    SPLINES,
    Curve,
    Form,
    Regressors,
    fractional_curve,
    polynomial_curve,
    spline_curve,
)
from bnpecon.classical.engine.held_out import Criterion, within_bulk
from bnpecon.classical.engine.least_squares import LeastSquares, NormalEquations, Observations
from bnpecon.classical.engine.placement import find_supports

POWERS = (1.0, 2.0, 0.5, 0.0, 3.0, -0.5, -1.0, -2.0)
_KNOTS = (0, 1, 2, 3, 4, 5, 6, 8, 10, 13, 16, 20, 26, 34, 44, 58, 76, 100, 130, 170, 220, 300)
_HIGHEST_DEGREE = 15
# A ladder of candidates is climbed until this many in a row bring no gain, but while they are
# small, for at least so many rungs: a fast wave shows only once there are knots enough.
_PATIENCE = 3
_LEAST_RUNGS = 12
_SMALL = 120
_LARGEST = 1500
_MOST_PRODUCTS = 4e9

Knots = int | Sequence[float]


@dataclass(frozen=True)
class Request:
    """What the user fixed. Curves that ``knots`` or ``powers`` leave out are searched."""

    family: str
    degree: int | Literal["cv"] | None
    knots: Mapping[str, Knots]
    powers: Mapping[str, Sequence[float]]
    interactions: bool | str


@dataclass(frozen=True)
class Candidate:
    """One form, by its degree and the knots or powers of the curves that are searched."""

    degree: int
    knots: int = 0
    powers: tuple[tuple[float, ...], ...] = ()
    family: str | None = None


class Search:
    """Cross-validation over the forms that a request leaves open; ``table`` keeps the scores."""

    def __init__(self, rows: Observations, regressors: Regressors, request: Request) -> None:
        self.rows, self.regressors, self.request = rows, regressors, request
        self.supports = find_supports(rows.points, regressors.curves)
        given = request.powers if request.family == "fractional" else request.knots
        self.open = [name for name, support in self.supports.items() if name not in given]
        self.open = [name for name in self.open if len(self.supports[name]) > 2]
        self.criterion = Criterion(within_bulk(rows, self.supports))
        self.table: list[dict[str, Any]] = []
        self._scores: dict[str, float] = {}
        self._forms: dict[Candidate, Form] = {}
        self._expansions: dict[Candidate, Expansion] = {}
        self._observations, self._simplest = rows.count.sum(), 0

    def form(self, candidate: Candidate) -> Form:
        """The form that a candidate stands for."""
        if candidate not in self._forms:
            self._forms[candidate] = {
                "curves": {name: self._curve(name, candidate) for name in self.supports},
                "interactions": self.request.interactions,
                "degree": candidate.degree,
            }
        return self._forms[candidate]

    def _expansion(self, candidate: Candidate) -> Expansion:
        if candidate not in self._expansions:
            self._expansions[candidate] = self.regressors.expand(self.form(candidate))
        return self._expansions[candidate]

    def _curve(self, name: str, candidate: Candidate) -> Curve:
        family, support = candidate.family or self.request.family, self.supports[name]
        if family in SPLINES:
            knots = self.request.knots.get(name, candidate.knots)
            return spline_curve(support, family, candidate.degree, knots)
        if family == "polynomial":
            return polynomial_curve(support, candidate.degree)
        powers = {**dict(zip(self.open, candidate.powers, strict=True)), **self.request.powers}
        return fractional_curve(support, powers.get(name, (1.0,)))

    @property
    def fixed(self) -> bool:
        """Whether the user left nothing to choose."""
        family, degree = self.request.family, self.request.degree
        if family == "polynomial":
            return isinstance(degree, int) or not self.open
        return not self.open and (degree != "cv" or family == "fractional")

    def simplest(self) -> Candidate:
        """The first candidate, and the only one if all is `fixed`."""
        if self.request.family == "fractional":
            degree = self.request.degree
            terms = degree if isinstance(degree, int) else 1
            start = tuple(float(k) for k in range(1, terms + 1))
            longest = max(map(len, self.request.powers.values()), default=terms)
            return Candidate(max(terms, longest), powers=(start,) * len(self.open))
        return next(self._ladders())[0]

    def best(self) -> Candidate:
        """The candidate with the least held-out error; of equals, the simplest."""
        if self.request.family == "fractional":
            return self._best_powers()
        tops = [self._climb(ladder) for ladder in self._ladders()]
        return min(tops, key=self._rounded)

    def _ladders(self) -> Iterator[list[Candidate]]:
        family, degree = self.request.family, self.request.degree
        counts = _KNOTS if self.open else (0,)
        if family == "polynomial":
            degrees = [degree] if isinstance(degree, int) else range(1, _HIGHEST_DEGREE + 1)
            yield [Candidate(each) for each in degrees]
        elif degree is None and family != "natural" and not self.request.knots:
            yield [Candidate(1), Candidate(2), *(Candidate(3, count) for count in counts)]
        else:
            for each in (1, 2, 3, 4) if degree == "cv" else (degree or 3,):
                yield [Candidate(each, count) for count in counts]

    def _climb(self, ladder: list[Candidate]) -> Candidate:
        best, top = ladder[0], 0
        self.score(best)
        for rung, candidate in enumerate(ladder[1:], 1):
            expansion = self._expansion(candidate)
            small = expansion.size - self._simplest < _SMALL and expansion.width < 25
            thorough = small and rung <= _LEAST_RUNGS and self.request.family != "polynomial"
            if rung - top > _PATIENCE + (self.request.family == "polynomial") and not thorough:
                break
            if not self.affordable(candidate):
                break
            if self._rounded(candidate) < self._rounded(best):
                best, top = candidate, rung
        return best

    def _best_powers(self) -> Candidate:
        """Each curve's powers in turn, until none changes."""
        best, degree = self.simplest(), self.request.degree
        lengths = [degree] if isinstance(degree, int) else [1, 2]
        choices = [
            tuple(sorted(each))
            for k in lengths
            for each in combinations_with_replacement(POWERS, k)
        ]
        longest = max([*lengths, *map(len, self.request.powers.values())])
        best, previous = Candidate(longest, powers=best.powers), None
        self.score(best)
        while best != previous:
            previous = best
            for k in range(len(self.open)):
                swapped = [(*best.powers[:k], each, *best.powers[k + 1 :]) for each in choices]
                rivals = [Candidate(longest, powers=powers) for powers in swapped]
                best = min([best, *rivals], key=self._rounded)
        return best

    def affordable(self, candidate: Candidate) -> bool:
        """Whether the rows can bear this form, and the search can wait for it."""
        expansion = self._expansion(candidate)
        added = expansion.size - self._simplest
        products = len(self.rows.point_weight) * expansion.width**2 / 2
        return added <= min(_LARGEST, (self._observations - self._simplest) / 2) and (
            expansion.width < 40 or products <= _MOST_PRODUCTS
        )

    def score(self, candidate: Candidate) -> float:
        """The held-out error, entered in the table unless the form is there already."""
        form = self.form(candidate)
        key = repr((form["curves"], form["interactions"] == "total" and form["degree"]))
        if key not in self._scores:
            expansion = self._expansion(candidate)
            self._simplest = self._simplest or expansion.size
            fit = LeastSquares(NormalEquations(expansion, self.rows))
            self._scores[key] = self.criterion(fit)
            self.table.append(
                {
                    "degree": candidate.degree,
                    "knots": max(map(_knot_count, form["curves"].values()), default=0),
                    "powers": "; ".join(" ".join(map("{:g}".format, p)) for p in candidate.powers),
                    "rank": int(fit.kept.sum()),
                    "score": self._scores[key],
                }
            )
        return self._scores[key]

    def _rounded(self, candidate: Candidate) -> float:
        """The score without its rounding error, which must not decide between equal fits."""
        return round(self.score(candidate) / (self.rows.variance or 1.0), 11)

    def richer(self, chosen: Candidate) -> Form | None:
        """A form whose bias is small beside its noise, unless the rows can bear none."""
        if self.request.family == "fractional":
            # No number of these powers follows every curve, so splines are searched instead.
            request = Request("bspline", None, {}, {}, self.request.interactions)
            splines = Search(self.rows, self.regressors, request)
            return splines.richer(splines.best())
        if self.request.family == "polynomial":
            rivals = [Candidate(chosen.degree + extra) for extra in (4, 3, 2, 1)]
        else:
            degree = max(chosen.degree, 3)
            rivals = [
                Candidate(degree + 1, math.ceil(1.5 * chosen.knots) + 2, family="bspline"),
                Candidate(degree, chosen.knots + 1, family="bspline"),
                Candidate(min(chosen.degree + 1, degree), chosen.knots, family="bspline"),
            ]
            if self.request.family == "natural":
                rivals[-1] = Candidate(3, chosen.knots + 1)
        # With interactions the size explodes, and the intervals with it: the last rival must do.
        largest = 2.5 * self._expansion(chosen).size + 8 * len(self.open)
        rivals = [each for each in rivals[:-1] if self._expansion(each).size <= largest] + rivals[
            -1:
        ]
        return next((self.form(each) for each in rivals if self.affordable(each)), None)


def _knot_count(curve: Curve) -> int:
    return len(curve["breaks"]) - 2 if "breaks" in curve else 0
