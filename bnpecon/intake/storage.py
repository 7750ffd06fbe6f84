"""A sample as the ``observed_data`` and ``constant_data`` groups of a result, and back."""

import json
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from bnpecon.core.arrays import Points
from bnpecon.core.design import ROW_ARRAYS, Design
from bnpecon.intake.formula import parse_formula
from bnpecon.intake.sample import Sample
from bnpecon.intake.variable import Variable

_RESERVED = {"chain", "draw", "sample", "row", "replicate", "point"}


def stored_names(sample: Sample) -> dict[str, str]:
    """Each variable's own name, or the nearest that netCDF and ArviZ allow."""
    names: dict[str, str] = {}
    for name in sample.variables:
        stored = re.sub(r"^\W|[\s/\x00-\x1f\x7f]", "_", name)
        stored = "_" + stored if stored.startswith("design_") else stored
        while not stored or stored in _RESERVED or stored in names.values():
            stored += "_"
        names[name] = stored
    return names


def point_coordinates(sample: Sample, points: Points) -> dict[str, Any]:
    """Coordinates ``at_<variable>`` that say where each ``point`` of a stored grid lies."""
    names, coordinates = stored_names(sample), {}
    for name, values in points.items():
        variable = sample.variables[name]
        labels = values if variable.is_continuous else variable.labels(values).astype(str)
        coordinates[f"at_{names[name]}"] = ("point", labels)
    return coordinates


def to_groups(sample: Sample) -> tuple[dict[str, xr.Dataset], dict[str, Any]]:
    """The two groups, and the root attributes that describe them."""
    names, design = stored_names(sample), sample.design
    observed = sample.smooth if sample.is_density else (sample.outcome,)
    columns = {v: ("row", v.values) for v in sample.variables.values()}
    constant: dict[str, Any] = {
        names[v.name]: column for v, column in columns.items() if v not in observed
    }
    arrays = {name: getattr(design, name) for name in ROW_ARRAYS} | {
        "row_labels": sample.row_labels,
        "censored": None if sample.censored is None else sample.censored.view(np.int8),
    }
    for name, array in arrays.items():
        if array is not None:
            constant[f"design_{name}"] = (("row", "replicate")[: array.ndim], array)
    description = {
        "variables": [
            {"name": v.name, "stored": names[v.name], "kind": v.kind, "levels": v.levels}
            for v in sample.variables.values()
        ],
        "weight_type": design.weight_type,
        "replicate_scales": design.replicate_scales,
        "units": list(design.units.items()),
        "is_collapsed": sample.is_collapsed,
    }
    groups = {"observed_data": xr.Dataset({names[v.name]: columns[v] for v in observed})}
    if constant:
        groups["constant_data"] = xr.Dataset(constant)
    return groups, {
        "formula": sample.formula.text,
        "observations": int(design.observations),
        "dropped": json.dumps(sample.dropped),
        "survey": json.dumps(sample.survey),
        "sample": json.dumps(description),
    }


def from_groups(groups: Mapping[str, xr.Dataset], attributes: Mapping[str, Any]) -> Sample:
    """The sample that `to_groups` stored."""
    description = json.loads(attributes["sample"])
    arrays = {
        str(name): np.require(variable.values, None, ["C", "W"] if variable.ndim == 1 else None)
        for group in ("observed_data", "constant_data")
        if group in groups
        for name, variable in groups[group].variables.items()
    }
    variables = {
        v["name"]: Variable(v["name"], v["kind"], arrays[v["stored"]], tuple(v["levels"]))
        for v in description["variables"]
    }
    design = Design(
        rows=groups["observed_data"].sizes["row"],
        weight_type=description["weight_type"],
        replicate_scales=tuple(description["replicate_scales"]),
        units=dict(description["units"]),
        **{name: arrays.get(f"design_{name}") for name in ROW_ARRAYS},
    )
    censored = arrays.get("design_censored")
    return Sample(
        parse_formula(attributes["formula"]),
        variables,
        design,
        censored=None if censored is None else censored.astype(bool),
        row_labels=arrays.get("design_row_labels"),
        dropped=json.loads(attributes["dropped"]),
        survey=json.loads(attributes["survey"]),
        is_collapsed=description["is_collapsed"],
    )
