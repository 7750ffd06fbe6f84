"""Sensible points at which to show a fit."""

from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from bnpecon.core.arrays import Floats, Points
from bnpecon.core.location import weighted_quantiles
from bnpecon.intake.sample import Sample
from bnpecon.intake.variable import Variable

_CURVE_POINTS = 101
_DENSITY_POINTS = 201
_MOST_CURVES = 6
_PILOT_ROWS = 2**16
_DECILES: WeakKeyDictionary[Sample, dict[str, Floats]] = WeakKeyDictionary()


def _pilot(sample: Sample, variable: Variable) -> tuple[NDArray[Any], Floats | None]:
    """Values and weights of enough rows to place a grid."""
    step, design = len(sample) // _PILOT_ROWS + 1, sample.design
    values = np.ascontiguousarray(variable.values[::step])
    return values, design.weight[::step] if design.is_weighted else None


def _deciles(sample: Sample, variable: Variable) -> Floats:
    """The first, fifth and ninth. Each profile of a grid asks for those of every variable."""
    known = _DECILES.setdefault(sample, {})
    if variable.name not in known:
        known[variable.name] = weighted_quantiles(*_pilot(sample, variable), [0.1, 0.5, 0.9])
    return known[variable.name]


def typical(sample: Sample, variable: Variable) -> Any:
    """The median, or the code of the commonest level."""
    if variable.is_continuous:
        return _deciles(sample, variable)[1]
    codes, weight = _pilot(sample, variable)
    return np.bincount(codes, weight).argmax()


def axis(sample: Sample, variable: Variable, size: int | None = None) -> NDArray[Any]:
    """All levels; or even steps over the values, less far outliers, and a density's tails."""
    if not variable.is_continuous:
        return np.arange(len(variable.levels))
    values, (low, high) = _pilot(sample, variable)[0], variable.limits
    first, _, last = _deciles(sample, variable)
    spread = last - first or high - low
    fences = first - 8 * spread, last + 8 * spread
    bulk = values[(values >= fences[0]) & (values <= fences[1])]
    low, high = low if low >= fences[0] else bulk.min(), high if high <= fences[1] else bulk.max()
    if sample.is_density:
        return np.linspace(low - spread / 5, high + spread / 5, size or _DENSITY_POINTS)
    size = size or _CURVE_POINTS
    if len(np.unique(bulk[: 4 * size])) <= size:
        distinct = np.unique(bulk)
        steps = (distinct - low) / np.diff(distinct).min(initial=spread)
        if steps[-1] < size and np.allclose(steps, np.rint(steps), rtol=0, atol=1e-4):
            return distinct  # such as ages in years
    return np.linspace(low, high, size)


def crossed(
    sample: Sample, axes: dict[str, NDArray[Any]], variables: Sequence[Variable]
) -> dict[str, NDArray[Any]]:
    """Every combination of the axes, the last changing fastest, with other variables typical."""
    mesh = dict(zip(axes, np.meshgrid(*axes.values(), indexing="ij"), strict=True))
    size = next(iter(mesh.values())).size
    return {
        v.name: mesh[v.name].ravel() if v.name in mesh else np.full(size, typical(sample, v))
        for v in variables
    }


def grouping(sample: Sample, along: Variable, variables: Sequence[Variable]) -> Variable | None:
    """The categorical variable, if any, whose levels each get a curve along another."""
    others = (v for v in sample.smooth if v in variables and v is not along)
    return next((v for v in others if 0 < len(v.levels) <= _MOST_CURVES), None)


def profile(sample: Sample, along: Variable, variables: Sequence[Variable]) -> Points:
    """Points along one variable, for each level of a small factor, with the others typical."""
    group = grouping(sample, along, variables)
    return crossed(sample, {v.name: axis(sample, v) for v in (group, along) if v}, variables)


def profiled(sample: Sample, variables: Sequence[Variable]) -> list[Variable]:
    """The smooth variables that deserve a profile: the continuous ones, or else all."""
    smooth = [v for v in sample.smooth if v in variables]
    return [v for v in smooth if v.is_continuous] or smooth or list(variables)


def default_grid(sample: Sample, variables: Sequence[Variable]) -> Points:
    """A profile along each continuous smooth variable, one after another."""
    along = profiled(sample, variables)
    if len(along) <= 2 and not along[0].is_continuous:
        return crossed(sample, {v.name: axis(sample, v) for v in along}, variables)
    profiles = [profile(sample, variable, variables) for variable in along]
    return {v.name: np.concatenate([each[v.name] for each in profiles]) for v in variables}
