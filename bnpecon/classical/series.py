"""Regression on polynomials, fractional polynomials and regression splines."""

import numbers
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Unpack

import numpy as np
import pandas as pd

from bnpecon.classical.basis_smoother import BasisSmoother, check_size, observations, regressors
from bnpecon.classical.engine.forms import FAMILIES, MOST_FUNCTIONS, SPLINES
from bnpecon.classical.engine.held_out import grouped
from bnpecon.classical.engine.series_search import Request, Search
from bnpecon.classical.smoother import DRAWS, check_inference, read_folds
from bnpecon.core.errors import InputError, check_choice, check_count, suggest
from bnpecon.core.seeds import Seed, resolve_seed
from bnpecon.core.threads import serial_blas
from bnpecon.intake import Sample, Survey, prepare
from bnpecon.intake.variable import Variable
from bnpecon.results import Result

Degree = int | Literal["cv"] | None
Knots = int | Sequence[float] | Mapping[str, int | Sequence[float]] | Literal["cv"] | None
Powers = Sequence[float] | Mapping[str, Sequence[float]] | None

_HIGHEST = {"polynomial": 30, "fractional": 4}


def series_regression(
    formula: str,
    data: Any,
    *,
    basis: str = "bspline",
    degree: Degree = None,
    knots: Knots = None,
    powers: Powers = None,
    interactions: bool | str = False,
    folds: int | None = None,
    se: str = "robust",
    draws: int = DRAWS,
    random_seed: Seed = None,
    **survey: Unpack[Survey],
) -> Result:
    r"""Least squares on basis functions of the regressors.

    The model is $y = \sum_k \beta_k b_k(x) + e$. What the options leave open is chosen by
    cross-validation, and intervals then come from a richer basis, whose bias is smaller. A form
    that is given in full is taken as the true model.

    Parameters
    ----------
    formula
        Such as ``"y ~ x + z + group"``. Categories enter as indicators.
    data
        A table with those columns.
    basis
        ``"bspline"``, ``"natural"``, ``"truncated-power"``, ``"polynomial"`` or ``"fractional"``.
    degree
        Of the polynomial or of a spline's pieces; for ``"fractional"``, the number of powers.
        By default splines are cubic, unless a line or a parabola predicts better, and the others'
        degree is searched. ``"cv"`` searches a spline's too. ``degree=1`` without ``knots`` is
        ordinary least squares (but for ``"fractional"``).
    knots
        The number of interior knots, at quantiles of the distinct values; their positions; or a
        mapping from variable to either. By default, or with ``"cv"``, the number is searched.
    powers
        Fractional powers, or a mapping from variable to them. By default they are searched among
        -2, -1, -0.5, 0 (the logarithm), 0.5, 1, 2 and 3.
    interactions
        ``False`` for an additive model, ``"total"`` to add products of powers up to a total of
        ``degree``, or ``"tensor"`` for all products of the variables' functions.
    folds
        The number of random folds; by default one observation, or one cluster, leaves at a time.
    se
        ``"robust"`` (HC1, or design-based), ``"classical"`` or ``"bootstrap"``.
    draws
        The number of bootstrap replicates; 0 skips them.
    random_seed
        For the folds and the replicates.
    **survey
        ``weights``, ``weight_type``, ``cluster``, ``strata``, ``replicate_weights``, ``subset``.

    Examples
    --------
    >>> import bnpecon as bnp
    >>> fit = series_regression("log_wage ~ education + age", bnp.datasets.cps(), degree=1)
    >>> round(float(fit["estimate"]["coefficient"].sel(term="education")), 4)
    0.0918
    """
    sample, seed = prepare(formula, data, family="regression", **survey), resolve_seed(random_seed)
    check_inference(sample, draws, se)
    with serial_blas():
        options = choose_series(
            sample,
            basis=basis,
            degree=degree,
            knots=knots,
            powers=powers,
            interactions=interactions,
            folds=folds,
            seed=seed,
        )
        smoother = SeriesRegression(sample, options | {"se": se})
        smoother.check_rank()
        return smoother.result(draws, seed)


class SeriesRegression(BasisSmoother):
    """A series fit, under the options that `choose_series` gives."""

    estimator = "series_regression"

    def _candidates(self) -> pd.DataFrame:
        table = pd.DataFrame(self.options["candidates"]).astype({"score": float})
        basis = self.options["basis"]
        unused = ["knots"] * (basis not in SPLINES) + ["powers"] * (basis != "fractional")
        return table.drop(columns=unused).fillna({"score": np.inf}).rename_axis("candidate")

    def stored(self) -> dict[str, Any]:
        stored = {"rank": int(self.fit.kept.sum()), "cv_score": self.options["score"]}
        for name, column in self._candidates().items():
            stored[f"candidate_{name}"] = ("candidate", np.array(column.tolist()))
        return stored

    def criterion(self) -> pd.DataFrame:
        table = self._candidates()
        if len(table) == 1:
            return super().criterion()
        lowest = table.groupby("rank")["score"].min()
        return pd.DataFrame({"variable": "rank", "value": lowest.index, "criterion": lowest.values})

    def facts(self) -> dict[str, Any]:
        return {
            "basis": self.options["basis"],
            "degree": self.options["form"]["degree"],
            "interactions": self.options["form"]["interactions"] or "none",
            "rank": int(self.fit.kept.sum()),
            "cross-validated MSE": self.options["score"],
        } | super().facts()

    def tables(self) -> dict[str, pd.DataFrame]:
        shapes = {}
        for name, curve in self.options["form"]["curves"].items():
            if "breaks" in curve:
                knots = ", ".join(f"{knot:.6g}" for knot in curve["breaks"][1:-1])
                shapes[name] = f"degree {curve['degree']}, knots: {knots or 'none'}"
            elif "powers" in curve:
                shift = f" of {name} + {-curve['origin']:.6g}" if curve["origin"] else ""
                shapes[name] = f"powers {', '.join(map('{:g}'.format, curve['powers']))}{shift}"
            else:
                shapes[name] = f"polynomial of degree {len(curve['nodes'])}"
        tables = {"Bases": pd.DataFrame({"basis": shapes})} if shapes else {}
        if len(candidates := self._candidates()) > 1:
            tables["Best candidates"] = candidates.nsmallest(5, "score")
        return tables


def choose_series(
    sample: Sample,
    *,
    basis: str = "bspline",
    degree: Degree = None,
    knots: Knots = None,
    powers: Powers = None,
    interactions: bool | str = False,
    folds: int | None = None,
    seed: int = 0,
    varying: bool = False,
) -> dict[str, Any]:
    """Check a series estimator's options, search what they leave open, and give a
    `SeriesRegression` its options. ``varying`` must be that of the smoother's class."""
    request = _read_request(sample, basis, degree, knots, powers, interactions)
    rows = grouped(observations(sample), least_size(sample), read_folds(sample, folds), seed)
    search = Search(rows, regressors(sample, varying), request)
    check_size(search.regressors.expand(search.form(search.simplest())), len(rows.point_weight))
    chosen = search.simplest() if search.fixed else search.best()
    twin = None if search.fixed else search.richer(chosen)
    return {
        "basis": request.family,
        "folds": folds,
        "form": search.form(chosen),
        "twin": twin and {"form": twin},
        "score": search.score(chosen),
        "candidates": [
            row if np.isfinite(row["score"]) else row | {"score": None} for row in search.table
        ],
    }


def least_size(sample: Sample) -> int:
    """The number of coefficients if every curve were a line."""
    return 1 + len(sample.linear_terms.names) + sum(len(v.levels[1:]) or 1 for v in sample.smooth)


def by_curve(sample: Sample, option: str, value: Any) -> dict[str, Any]:
    """An option for each continuous smooth variable that it applies to."""
    names = [variable.name for variable in sample.smooth if variable.is_continuous]
    if value is None:
        return {}
    if not names:
        raise InputError(f"{option} needs a continuous smooth variable, and the formula has none.")
    if not isinstance(value, Mapping):
        return dict.fromkeys(names, value)
    for name in value:
        if name not in names:
            raise InputError(
                f"{option} names {name!r}, which is no continuous smooth variable. "
                + suggest(name, names)
            )
    return dict(value)


def _read_request(
    sample: Sample, basis: str, degree: Degree, knots: Knots, powers: Powers, interactions: Any
) -> Request:
    check_choice("basis", basis, FAMILIES)
    check_choice("interactions", interactions, [False, "total", "tensor"])
    if isinstance(degree, str):
        check_choice("degree", degree, ["cv"])
    elif degree is not None:
        degree = check_count("degree", degree, 1)
        if degree > (highest := _HIGHEST.get(basis, 10)):
            raise InputError(f"degree must be at most {highest} with basis={basis!r}.")
    if knots is not None and basis not in SPLINES:
        raise InputError(f"basis={basis!r} has no knots. Drop knots, or choose a spline basis.")
    if powers is not None and basis != "fractional":
        raise InputError("powers needs basis='fractional'.")
    if degree == 1 and knots is None and basis in (*SPLINES, "polynomial"):
        return Request("polynomial", 1, {}, {}, interactions)
    if basis == "natural" and degree not in (None, 3):
        raise InputError("Natural splines are cubic. Drop degree, or use basis='bspline'.")
    if isinstance(knots, str):
        check_choice("knots", knots, ["cv"])
        knots = None
    placed = by_curve(sample, "knots", knots)
    placed = {name: _read_knots(sample.variables[name], each) for name, each in placed.items()}
    raised = {k: _finite("powers", each) for k, each in by_curve(sample, "powers", powers).items()}
    for each in raised.values():
        if not 0 < len(each) <= 4 or max(map(abs, each)) > 10 or degree not in (None, len(each)):
            raise InputError("powers must be 1 to 4 numbers within ±10, and as many as degree.")
    return Request(basis, degree, placed, raised, interactions)


def _read_knots(variable: Variable, knots: Any) -> int | list[float]:
    if isinstance(knots, numbers.Number):
        return min(check_count("knots", knots), MOST_FUNCTIONS)
    positions, (low, high) = _finite("knots", knots), variable.limits
    if len(set(positions)) < len(positions) or not all(low < knot < high for knot in positions):
        raise InputError(
            f"The knots of {variable.name!r} must differ and lie strictly between {low:.10g} and "
            f"{high:.10g}, its least and greatest value. Give knots={{{variable.name!r}: [...]}}."
        )
    return positions


def _finite(option: str, values: Any) -> list[float]:
    """A list of numbers, in order."""
    try:
        array = np.asarray(values, float)
    except (TypeError, ValueError):
        array = np.array(np.nan)
    if array.ndim != 1 or not np.isfinite(array).all():
        raise InputError(f"{option} must be a list of finite numbers, not {values!r}.")
    return sorted(array.tolist())
