"""The survey options that every estimator takes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypedDict

import numpy as np
import pandas as pd

from bnpecon.core.arrays import Bools, Floats, Ints
from bnpecon.core.cells import Cells
from bnpecon.core.design import Design
from bnpecon.core.errors import InputError, check_choice, suggest
from bnpecon.intake.columns import numbers
from bnpecon.intake.frame import Frame
from bnpecon.intake.replicates import read_replicates


class Survey(TypedDict, total=False):
    """How the rows were sampled. docs/survey-data.md explains each option."""

    weights: str | None
    weight_type: str
    cluster: str | None
    strata: str | None
    replicate_weights: str | Sequence[str] | None
    replicate_type: str | None
    replicate_scale: float | Sequence[float] | None
    subset: Any
    top_code: float | str | None


@dataclass(frozen=True, eq=False)
class Tally:
    """What each row stands for, where it stands in for many rows of a lazy table."""

    weight: Floats
    count: Floats
    square: Floats


def check_options(survey: dict[str, Any], is_density: bool) -> None:
    """Refuse options that are unknown, or that could only be ignored."""
    for option in survey.keys() - Survey.__annotations__.keys():
        raise InputError(f"Unknown option {option!r}. {suggest(option, Survey.__annotations__)}")
    check_choice("weight_type", survey.get("weight_type", "sampling"), ["sampling", "frequency"])
    for option in {"weights", "cluster", "strata"} & survey.keys():
        if not isinstance(survey[option], str):
            raise InputError(f"{option} must be the name of a column of the data.")
    is_frequency = survey.get("weight_type") == "frequency"
    if is_frequency and "weights" not in survey:
        raise InputError("weight_type='frequency' needs weights, the name of a column of counts.")
    if "top_code" in survey and not is_density:
        raise InputError("top_code is for densities; a regression cannot honour it.")
    if "replicate_weights" not in survey:
        for option in {"replicate_type", "replicate_scale"} & survey.keys():
            raise InputError(f"{option} needs replicate_weights.")
    elif is_frequency or {"cluster", "strata"} & survey.keys():
        raise InputError(
            "replicate_weights already describe the design. "
            "Drop cluster, strata and weight_type='frequency'."
        )


def read_subset(frame: Frame, subset: Any) -> Bools:
    """Which rows a boolean column or mask selects. A missing value selects nothing."""
    mask = frame[subset] if isinstance(subset, str) else subset
    if isinstance(mask, pd.Series) and not mask.index.equals(frame.index):
        if not (mask.index.is_unique and frame.index.isin(mask.index).all()):
            raise InputError("The index of subset is not that of the data. Pass its .to_numpy().")
        mask = mask.reindex(frame.index)
    if not isinstance(mask, pd.Series):
        mask = np.asarray(mask)
    if mask.shape != (len(frame),):
        raise InputError(f"subset must be a column's name or a mask of {len(frame):,} rows.")
    values = numbers(pd.Series(mask), "subset")
    if not np.isin(values[~np.isnan(values)], [0, 1]).all():
        raise InputError("subset must hold only True and False, or 1 and 0.")
    return values == 1


def check_weights(name: str, missing: Any, negative: Any, fractional: Any, positive: Any) -> None:
    """Refuse weights, given how many have each fault and how many are positive."""
    if missing:
        raise InputError(
            f"The weights {name!r} are missing or infinite in {missing:,.0f} rows. "
            "Fill them with 0 to leave those rows out."
        )
    if negative:
        raise InputError(f"The weights {name!r} are negative in {negative:,.0f} rows. Fix those.")
    if fractional:
        raise InputError(
            f"The frequency weights {name!r} are not whole in {fractional:,.0f} rows. "
            "For survey weights, use weight_type='sampling'."
        )
    if not positive:
        raise InputError(f"The weights {name!r} are all zero in the rows chosen. Check them.")


def read_weights(frame: Frame, survey: dict[str, Any], chosen: Bools | None) -> Floats:
    """The weights of all rows; only those of the ``chosen`` rows need be valid."""
    name = survey["weights"]
    weights = numbers(frame[name], name)
    used = weights if chosen is None else weights[chosen]
    whole = np.floor(used) if survey.get("weight_type") == "frequency" else used
    missing, positive = (~np.isfinite(used)).sum(), (used > 0).sum() or not len(used)
    check_weights(name, missing, (used < 0).sum(), (whole < used).sum(), positive)
    return weights


def hash_labels(column: pd.Series, option: str) -> Ints:
    """A number for each label that is the same in every frame, whatever the dtype."""
    codes, labels = pd.factorize(column)
    if missing := int((codes < 0).sum()):
        raise InputError(
            f"The {option} column {column.name!r} is missing in {missing:,} rows. "
            "Fill those in or drop them."
        )
    labels = np.asarray(
        labels.astype(object).infer_objects() if labels.dtype.kind == "O" else labels
    )
    if labels.dtype.kind not in "biuf":
        labels = labels.astype(str).astype(object)
    elif (np.floor(labels) == labels).all():
        labels = labels.astype(np.int64)
    return np.asarray(pd.util.hash_array(labels, categorize=False).view(np.int64)[codes])


def read_units(frame: Frame, survey: dict[str, Any], count: Floats | None) -> dict[str, Any]:
    """The `Design` fields on clusters and strata, for every row of the frame."""
    if not {"cluster", "strata"} & survey.keys():
        return {"units": {0: float(len(frame) if count is None else count.sum())}}
    labels = {o: hash_labels(frame[survey[o]], o) for o in ("cluster", "strata") if o in survey}
    cluster, stratum = labels.get("cluster"), labels.get("strata")
    size = np.ones(len(frame)) if count is None else count
    if cluster is not None:
        # Surveys often number their clusters afresh in each stratum.
        cluster = cluster if stratum is None else cluster * 1_000_003 + stratum
        clusters = Cells.of([cluster])
        occupied, size = clusters.total(size) > 0, np.zeros(len(frame))
        size[clusters.example[occupied]] = 1
    strata = Cells.of([np.zeros(len(frame), np.int64) if stratum is None else stratum])
    units = strata.total(size).round()
    if stratum is not None and (lonely := strata.example[units == 1]).size:
        raise InputError(
            f"The stratum {frame[survey['strata']].iloc[lonely[0]]!r} of {survey['strata']!r} has "
            "one sampling unit, so its variance is unknown. Merge it with a similar stratum."
        )
    return {
        "cluster_labels": cluster,
        "stratum_labels": stratum,
        "units": dict(zip(strata.columns[0].tolist(), units.tolist(), strict=True)),
    }


def read_design(
    frame: Frame,
    survey: dict[str, Any],
    weights: Floats | None,
    kept: Bools | None,
    tally: Tally | None,
) -> Design:
    """The design of the ``kept`` rows, within that of the whole frame."""
    weight_type = survey.get("weight_type", "sampling") if "weights" in survey else None
    counts, squares = None, None
    if tally is not None:
        weight_type, counts, squares = weight_type or "frequency", tally.count, tally.square
    elif weights is not None and weight_type == "frequency":
        counts = np.nan_to_num(weights)
    fields = read_units(frame, survey, counts)
    if "replicate_weights" in survey:
        fields |= read_replicates(frame, survey, weights, kept)
    design = Design(len(frame), weight_type, weights, counts, squares, **fields)
    design = design if kept is None else design.take(kept)
    labels = design.cluster_labels
    if labels is not None and labels.min() == labels.max():
        raise InputError(
            f"The rows in use form one cluster of {survey['cluster']!r}, so their variance is "
            "unknown. Use a finer cluster, or none."
        )
    return design.normalised()
