"""The one module that knows how the two generations of ArviZ differ.

ArviZ 0 keeps groups in an ``InferenceData``; ArviZ 1 uses ``xarray.DataTree``.
"""

import json
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

import numpy as np
import xarray as xr

from bnpecon.core.errors import InputError
from bnpecon.core.version import __version__

Result = Any
"""``arviz.InferenceData`` or ``xarray.DataTree``."""

SCHEMA_VERSION = 1
USES_DATA_TREE = not version("arviz").startswith("0.")


def assemble(groups: Mapping[str, xr.Dataset], attributes: Mapping[str, Any]) -> Result:
    """ArviZ's own container of these groups."""
    if USES_DATA_TREE:
        children = {name: xr.DataTree(group) for name, group in groups.items()}
        return xr.DataTree(xr.Dataset(attrs=dict(attributes)), children)
    import arviz as az

    return az.InferenceData(attrs=dict(attributes), **groups)


def build(
    estimator: str,
    groups: Mapping[str, xr.Dataset],
    options: Mapping[str, Any],
    random_seed: int,
    attributes: Mapping[str, Any],
) -> Result:
    """A new result. ``options`` is stored as JSON; other attributes are text or numbers."""
    return assemble(
        groups,
        {
            "estimator": estimator,
            **attributes,
            "options": json.dumps(options, default=lambda value: np.asarray(value).tolist()),
            # netCDF has no integers beyond 64 bits.
            "random_seed": random_seed if random_seed < 2**63 else str(random_seed),
            "bnpecon_version": __version__,
            "schema_version": SCHEMA_VERSION,
        },
    )


def groups_of(fit: Result) -> dict[str, xr.Dataset]:
    """The groups of a result of this library, by name."""
    if "schema_version" not in getattr(fit, "attrs", {}):
        remedy = " Call its .fit() first." if hasattr(fit, "fit") else ""
        raise InputError(f"Expected a result of bnpecon, not this {type(fit).__name__}.{remedy}")
    return all_groups(fit)


def all_groups(container: Any) -> dict[str, xr.Dataset]:
    """The groups of any ArviZ container, such as PyMC's."""
    if isinstance(container, xr.DataTree):
        return {str(name): child.to_dataset() for name, child in container.children.items()}
    return {name: container[name] for name in container.groups()}


def options_of(fit: Result) -> dict[str, Any]:
    """The options and tuning that a result records."""
    return dict(json.loads(fit.attrs["options"]))


def with_groups(fit: Result, **groups: xr.Dataset) -> Result:
    """A result with groups added or replaced; the original stays as it was."""
    return assemble(groups_of(fit) | groups, fit.attrs)
