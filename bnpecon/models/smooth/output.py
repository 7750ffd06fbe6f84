"""From the samplers' standardised draws to labelled ones in the units of the data."""

from typing import Any

import numpy as np
import xarray as xr

from bnpecon.core.arrays import Floats, Ints
from bnpecon.models.samplers.chains import Draws
from bnpecon.models.smooth.posterior import SmoothPosterior
from bnpecon.models.smooth.statistics import Standardised
from bnpecon.models.smooth.terms import Terms

_WATCHED_KNOTS = 9


def coordinates(terms: Terms) -> dict[str, Any]:
    """The labels of the dims. One curve's points go by their x; several curves' are numbered."""
    curves, labels = terms.curves, dict[str, Any]()
    labels["point"] = curves[0].knots if len(curves) == 1 else np.arange(terms.points)
    if len(curves) > 1:
        labels["smooth"] = [curve.name for curve in curves]
    if terms.linear:
        labels["term"] = [terms.regressors.names[column] for column in terms.linear]
    return labels


def posterior_group(
    terms: Terms, units: Standardised, options: dict[str, Any], drawn: Draws
) -> xr.Dataset:
    """``curve`` and ``slope`` at the knots, ``eta``, ``sigma`` and any ``coefficient``."""
    curves, sample = terms.curves, ("chain", "draw")
    values = _in_units(terms, units, drawn, slice(terms.points))
    etas = drawn["variances"][..., :-1] * units.eta_units
    variables = {
        "curve": ((*sample, "point"), values),
        "slope": ((*sample, "point"), _slopes(terms, values)),
        "eta": (sample, etas[..., 0]) if len(curves) == 1 else ((*sample, "smooth"), etas),
        "sigma": (sample, units.unit * np.sqrt(drawn["variances"][..., -1])),
    }
    if terms.linear:
        linear = _in_units(terms, units, drawn, slice(terms.points, None))
        variables["coefficient"] = ((*sample, "term"), linear)
    owners = np.repeat([curve.name for curve in curves], [len(curve.knots) for curve in curves])
    places = np.concatenate([curve.knots for curve in curves])
    labels = coordinates(terms) | {"point_smooth": ("point", owners), "location": ("point", places)}
    group = xr.Dataset(variables, labels)
    if terms.sample.design.is_survey:
        evaluator = SmoothPosterior(terms.sample, options, group)
        corrected = {
            name: group[name].copy(
                data=evaluator.correct(evaluator.flat(name)).reshape(values.shape)
            )
            for name in ("curve", "slope")
        }
        group = group.assign(corrected | {"uncorrected_curve": group["curve"]})
    return group


def watched_points(terms: Terms, units: Standardised, drawn: Draws) -> Draws:
    """The logs of the variances, each curve at a few knots, and the linear coefficients."""
    logs = np.log(drawn["variances"] * np.r_[units.eta_units, units.unit**2])
    watched = {f"log eta[{c.name}]": logs[..., index] for index, c in enumerate(terms.curves)}
    watched["log sigma"] = logs[..., -1] / 2
    places = {}
    for curve in terms.curves:
        for knot in np.linspace(0, len(curve.knots) - 1, _WATCHED_KNOTS).round().astype(int):
            places[f"curve[{curve.name}, {curve.knots[knot]:.12g}]"] = curve.span.start + knot
    for place, column in enumerate(terms.linear, terms.points):
        places[f"coefficient[{terms.regressors.names[column]}]"] = place
    values = _in_units(terms, units, drawn, np.array(list(places.values())))
    return watched | dict(zip(places, np.moveaxis(values, 2, 0), strict=True))


def _in_units(terms: Terms, units: Standardised, drawn: Draws, chosen: slice | Ints) -> Floats:
    """Some of the coefficients, with the additive curves centred."""
    standard, linear = drawn["coefficients"], (0, len(terms.linear))
    values = standard[..., chosen] * units.scale[chosen]
    values += units.shift[chosen]
    for direction, share in terms.centring():
        level = units.unit * standard[..., : terms.points] @ share
        values += level[..., None] * np.pad(direction, linear)[chosen]
    return values


def _slopes(terms: Terms, values: Floats) -> Floats:
    """The gap-weighted mean of a knot's two chords is the chord between its neighbours."""
    slopes = np.empty_like(values)
    for curve in terms.curves:
        x, y, out = curve.knots, values[..., curve.span], slopes[..., curve.span]
        np.subtract(y[..., 2:], y[..., :-2], out=out[..., 1:-1])
        out[..., 0], out[..., -1] = y[..., 1] - y[..., 0], y[..., -1] - y[..., -2]
        out /= np.r_[x[1:], x[-1]] - np.r_[x[0], x[:-1]]
    return slopes
