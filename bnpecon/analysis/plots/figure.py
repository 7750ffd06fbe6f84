"""`plot`: which panels a figure has, and what goes on each."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bnpecon.analysis.evaluators import evaluator
from bnpecon.analysis.plots import panels
from bnpecon.analysis.plots.style import draw_curve, finish, zero_line
from bnpecon.analysis.questions import check_function
from bnpecon.analysis.tables import COLUMNS
from bnpecon.classical.smoother import Smoother
from bnpecon.core.errors import InputError, check_choice
from bnpecon.intake import Evaluator, grids

_MOST_PANELS = 24


def plot(
    fit: Any,
    *,
    derivative: str | None = None,
    term: str | None = None,
    ax: Any = None,
    along: str | None = None,
    kind: str = "curve",
    band: str | None = "pointwise",
    ci_prob: float = 0.95,
    data: str | None = None,
) -> Any:
    """Draw a fit, or several on the same axes, with bands.

    There is a panel for each additive component or varying coefficient, or else for each
    continuous variable, with the others at their median or commonest level.

    Parameters
    ----------
    fit
        A result, a table from `predict`, `difference` or `lorenz`, or a dict of either by label.
    derivative, term, ci_prob
        As in `predict`.
    ax
        Matplotlib axes, one for each panel; by default those of a new figure.
    along
        Show only the panel along this variable.
    kind
        ``"curve"``; ``"contour"``, over two continuous variables; or ``"criterion"``, the
        cross-validation criterion along each bandwidth.
    band
        ``"pointwise"``, ``"simultaneous"`` or ``None``.
    data
        Also show the data: ``"rug"``, or ``"bins"`` for a histogram or binned means.

    Returns
    -------
    matplotlib.axes.Axes
        Or an array of them, where there are several panels.
    """
    check_choice("kind", kind, ["curve", "contour", "criterion"])
    check_choice("band", band, ["pointwise", "simultaneous", None])
    check_choice("data", data, ["rug", "bins", None])
    labelled = fit if isinstance(fit, Mapping) and not hasattr(fit, "attrs") else {None: fit}
    if not labelled:
        raise InputError("plot needs at least one fit.")
    if all(isinstance(each, pd.DataFrame) for each in labelled.values()):
        if (
            derivative
            or term
            or data
            or kind != "curve"
            or band == "simultaneous"
            or ci_prob != 0.95
        ):
            raise InputError(
                "A table is drawn as it is, so plot takes only ax, along and band=None."
            )
        return _tables(labelled, _axes(ax, 1)[0], along, band is not None)
    fits = {label: evaluator(each) for label, each in labelled.items()}
    if data and (kind != "curve" or (data == "bins" and (derivative or term))):
        raise InputError(f"data={data!r} goes only with a plain curve of the fit.")
    if kind == "criterion":
        return _criteria(fits, ax)
    shown = _panels(list(fits.values()), derivative, term, along, whole=data == "bins")
    if kind == "contour":
        if len(fits) > 1:
            raise InputError("kind='contour' shows one fit at a time.")
        axes = _axes(ax, 1)
        panels.contour(axes[0], next(iter(fits.values())), panels.Panel("", term, derivative))
        return axes[0]
    axes = _axes(ax, len(shown))
    for each, panel in zip(axes, shown, strict=True):
        for label, fitted in fits.items():
            if panel.along in fitted.sample.points:
                panels.curves(each, fitted, panel, label, band, ci_prob, data)
    return axes[0] if len(axes) == 1 else axes


def _panels(
    fits: list[Evaluator], derivative: str | None, term: str | None, along: str | None, whole: bool
) -> list[panels.Panel]:
    for fitted in fits:
        check_function(fitted, derivative, term)
    first, terms = fits[0], [term]
    shared = [name for name in first.terms if all(name in fitted.terms for fitted in fits)]
    if term is None and len(shared) > 1 and not (derivative or along or whole):
        terms = list(shared)
    shown = []
    for each in terms:
        variables = first.arguments(each)
        names = [variable.name for variable in grids.profiled(first.sample, variables)]
        if along is not None:
            check_choice("along", along, [variable.name for variable in variables])
        chosen = [along] if along else [derivative] if derivative in names else names
        shown += [panels.Panel(name, each, derivative) for name in chosen]
    if len(shown) > _MOST_PANELS:
        raise InputError(f"That would be {len(shown)} panels. Choose one with term or along.")
    return shown


def _axes(given: Any, count: int) -> Any:
    if given is not None:
        axes = np.ravel(given)
        if len(axes) != count:
            raise InputError(
                f"This plot has {count} panels, and ax has {len(axes)}. "
                "Give one for each, or choose a panel with term or along."
            )
        return axes
    import matplotlib.pyplot as plt

    columns = 2 if count == 4 else min(count, 3)
    rows = math.ceil(count / columns)
    size = (6.4, 4.2) if count == 1 else (4.0 * columns, 3.2 * rows)
    figure = plt.figure(figsize=size, layout="constrained")
    return np.array([figure.add_subplot(rows, columns, place + 1) for place in range(count)])


def _criteria(fits: dict[Any, Evaluator], ax: Any) -> Any:
    profiles = {}
    for label, fitted in fits.items():
        if not isinstance(fitted, Smoother):
            raise InputError("kind='criterion' needs a classical fit.")
        profiles[label] = dict(list(fitted.criterion().groupby("variable", sort=False)))
    names = list(dict.fromkeys(name for each in profiles.values() for name in each))
    axes = _axes(ax, len(names))
    for each, name in zip(axes, names, strict=True):
        for label, profile in profiles.items():
            if name in profile:
                panels.criterion(each, profile[name], name, label)
    return axes[0] if len(axes) == 1 else axes


def _tables(tables: Mapping[Any, pd.DataFrame], ax: Any, along: str | None, band: bool) -> Any:
    for label, table in tables.items():
        if not set(COLUMNS) <= set(table.columns):
            raise InputError(f"A table to plot needs the columns {', '.join(COLUMNS)}.")
        table = table if len(table.columns) > len(COLUMNS) else table.reset_index()
        labels = [name for name in table.columns if name not in COLUMNS]
        varying = [name for name in labels if table[name].nunique() > 1] or labels
        name = along or max(varying, key=lambda name: table[name].nunique())
        check_choice("along", name, labels)
        others = [other for other in varying if other != name]
        if others and table.groupby(others).ngroups > _MOST_PANELS:
            raise InputError(f"The table varies in {others} too. Keep the rows of a few curves.")
        for key, curve in table.groupby(others) if others else [((), table)]:
            is_numeric = curve[name].dtype.kind in "iuf"
            curve = curve.sort_values(name) if is_numeric else curve
            x = curve[name].astype(float if is_numeric else object)
            title = ", ".join(str(part) for part in (label, *key) if part is not None) or None
            draw_curve(ax, x, curve[COLUMNS if band else ["estimate"]], title)
    zero_line(ax)
    finish(ax, name, "estimate")
    return ax
