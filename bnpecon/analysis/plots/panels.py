"""One panel of a figure: curves, a contour or a criterion."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bnpecon.analysis.plots.style import draw_curve, finish, text, zero_line
from bnpecon.analysis.prediction import answer
from bnpecon.analysis.tables import COLUMNS
from bnpecon.core.cells import Cells
from bnpecon.core.errors import InputError
from bnpecon.core.location import weighted_quantiles
from bnpecon.core.query import Query
from bnpecon.intake import Evaluator, Variable, grids

_RUG_MARKS = 500
_BINS = 40
_THINNEST = 2e-3
_CONTOUR_POINTS = 41


@dataclass(frozen=True)
class Panel:
    """What one pair of axes shows."""

    along: str
    term: str | None
    derivative: str | None

    def y_label(self, fitted: Evaluator) -> str:
        shown = "density" if fitted.sample.is_density else fitted.sample.outcome.name
        if self.term is not None:
            shown = f"{'component' if self.term == self.along else 'coefficient'} of {self.term}"
        return f"slope of {shown} in {self.derivative}" if self.derivative else shown


def curves(
    ax: Any,
    fitted: Evaluator,
    panel: Panel,
    label: Any,
    band: str | None,
    ci_prob: float,
    data: Any,
) -> None:
    """The fit along one variable, a curve for each level of a small factor."""
    sample, variables = fitted.sample, fitted.arguments(panel.term)
    along = sample.variables[panel.along]
    group = grids.grouping(sample, along, variables)
    points = (
        grids.profile(sample, along, variables) if len(variables) > 1 else fitted.grid(panel.term)
    )
    query = Query(points, panel.derivative, panel.term)
    table = pd.DataFrame(answer(fitted, query, ci_prob, band)[0], columns=COLUMNS)
    if sample.is_density and along.is_continuous and not panel.derivative:
        # Tails too thin to see would only squeeze the rest.
        seen = points[along.name][table["estimate"] > _THINNEST * table["estimate"].max()]
        inside = (points[along.name] >= seen.min()) & (points[along.name] <= seen.max())
        points, table = (
            query.take(np.flatnonzero(inside)).points,
            table[inside].reset_index(drop=True),
        )
    x = pd.Series(along.labels(points[along.name]))
    for code, level in enumerate(group.levels) if group else [(None, None)]:
        chosen = points[group.name] == code if group else np.ones(len(x), bool)
        name = ", ".join(str(part) for part in (label, level) if part is not None) or None
        shown = table[chosen] if band else table.loc[chosen, ["estimate"]]
        colour = draw_curve(ax, x[chosen], shown, name, steps=fitted.drawstyle == "steps-mid")
        if data and along.is_continuous:
            rows = group.values == code if group else np.ones(len(sample), bool)
            rows &= (along.values >= x.min()) & (along.values <= x.max())
            if rows.any():
                (_rug if data == "rug" else _bins)(ax, fitted, along, rows, colour)
    if panel.derivative or panel.term:
        zero_line(ax)
    elif sample.is_density:
        ax.set_ylim(0, None, auto=None)
    finish(ax, along.name, panel.y_label(fitted))


def _rug(ax: Any, fitted: Evaluator, along: Variable, rows: Any, colour: str) -> None:
    probs = (np.arange(_RUG_MARKS) + 0.5) / _RUG_MARKS
    marks = weighted_quantiles(along.values[rows], fitted.sample.design.weight[rows], probs)
    ax.vlines(marks, 0, 0.025, transform=ax.get_xaxis_transform(), color=colour, alpha=0.3, lw=0.6)


def _bins(ax: Any, fitted: Evaluator, along: Variable, rows: Any, colour: str) -> None:
    """A histogram behind a density; binned means of the outcome behind a regression."""
    sample = fitted.sample
    x, weight = along.values[rows], sample.design.weight[rows]
    mass, edges = np.histogram(x, _BINS, weights=weight)
    if sample.is_density:
        heights = mass / np.diff(edges) / sample.design.weight.sum()
        ax.stairs(heights, edges, fill=True, color="0.5", alpha=0.2, zorder=0)
        return
    cells = Cells.of([np.searchsorted(edges[1:-1], x)])
    means = [cells.moments(values, weight)[1] for values in (x, sample.outcome.values[rows])]
    ax.scatter(*means, s=12, color=colour, alpha=0.6, linewidths=0)


def contour(ax: Any, fitted: Evaluator, panel: Panel) -> None:
    """The fit over its first two continuous smooth variables, with the others typical."""
    sample, variables = fitted.sample, fitted.arguments(panel.term)
    pair = [v for v in sample.smooth if v.is_continuous and v in variables][:2]
    if len(pair) < 2:
        raise InputError("kind='contour' needs a fit with two continuous smooth variables.")
    x, y = (grids.axis(sample, variable, _CONTOUR_POINTS) for variable in pair)
    points = grids.crossed(sample, {pair[1].name: y, pair[0].name: x}, variables)
    query = Query(points, panel.derivative, panel.term)
    heights = fitted.estimate(query).reshape(len(y), len(x))
    if not sample.is_density:
        heights = np.where(_near_data(pair, x, y), heights, np.nan)
    filled = ax.contourf(x, y, heights, levels=12, cmap="cividis")
    ax.figure.colorbar(filled, ax=ax, label=text(panel.y_label(fitted)))
    finish(ax, pair[0].name, pair[1].name)


def _near_data(pair: list[Variable], x: Any, y: Any) -> Any:
    """The grid points within two steps of a row. A surface says nothing far from the data."""
    from scipy.ndimage import binary_dilation

    held = np.zeros((len(y), len(x)), bool)
    across, up = (
        np.searchsorted((axis[1:] + axis[:-1]) / 2, variable.values)
        for axis, variable in zip((x, y), pair, strict=True)
    )
    held[up, across] = True
    return binary_dilation(held, iterations=2)


def criterion(ax: Any, profile: pd.DataFrame, name: str, label: Any) -> None:
    """The criterion along one tuning constant."""
    profile = profile[np.isfinite(profile["value"])]
    values = profile["value"].astype(float)
    draw_curve(ax, values, pd.DataFrame({"estimate": profile["criterion"]}), label)
    if values.min() > 0 and values.max() > 10 * values.min():
        ax.set_xscale("log")
        ax.xaxis.set_major_formatter("{x:g}")
        ax.tick_params(axis="x", which="minor", labelbottom=False)
    finish(ax, f"tuning of {name}", "criterion")
