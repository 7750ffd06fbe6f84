"""Freeze the values of R's survey package: ``python -m tests.reference.survey_values``."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.linalg import hadamard

from benchmarks.harness import run_r
from tests.simulated import survey

FILE = Path(__file__).with_suffix(".json")
CLUSTERED = {"weights": "weight", "cluster": "school", "strata": "area"}
NESTED = "svydesign(~school, strata = ~area, weights = ~weight, data = d)"


def _replicated(stem, settings):
    design = (
        f"svrepdesign(data = d, weights = d$weight, repweights = '^{stem}', mse = TRUE, {settings})"
    )
    return {"weights": "weight", "replicate_weights": stem}, design


# Our options, and the same design in R.
DESIGNS = {
    "weights": ({"weights": "weight"}, "svydesign(~1, weights = ~weight, data = d)"),
    "strata": (
        {"weights": "weight", "strata": "area"},
        "svydesign(~1, strata = ~area, weights = ~weight, data = d)",
    ),
    "clusters": ({"cluster": "school"}, "svydesign(~school, weights = ~one, data = d)"),
    "strata and clusters": (CLUSTERED, NESTED),
    "subpopulation": (CLUSTERED | {"subset": "chosen"}, f"subset({NESTED}, chosen == 1)"),
    "subpopulation of rows": (
        {"weights": "weight", "strata": "area", "subset": "chosen"},
        "subset(svydesign(~1, strata = ~area, weights = ~weight, data = d), chosen == 1)",
    ),
    "successive difference": _replicated("sdr", "type = 'successive-difference'"),
    "balanced repeated": _replicated("brr", "type = 'BRR'"),
    "jackknife": _replicated("jack", "type = 'JK1', scale = 29 / 30"),
}


def frame():
    data = survey().assign(chosen=lambda d: ((d["school"] > 5) & (d["z"] > -0.5)).astype(int))
    signs, school = hadamard(32), data["school"].to_numpy()
    factors = {
        "sdr": 1 + 2**-1.5 * (signs[1 + school] - signs[2 + school]),
        "brr": 1 + signs[1 + school // 2] * (-1) ** school[:, None],
        "jack": (school[:, None] != np.arange(30)) * 30 / 29,
    }
    weights = [
        pd.DataFrame(x * data[["weight"]].to_numpy()).add_prefix(s) for s, x in factors.items()
    ]
    return pd.concat([data, *weights], axis=1)


if __name__ == "__main__":
    designs = ", ".join(f"'{name}' = {design}" for name, (_, design) in DESIGNS.items())
    code = f"""
    both <- function(x) list(estimate = as.numeric(coef(x)), se = as.numeric(SE(x)))
    d$one <- 1
    result <- lapply(list({designs}), function(design) list(
      mean = both(svymean(~y, design)),
      regression = both(svyglm(y ~ x + a + group, design)),
      cdf = both(svymean(~as.numeric(y <= 1.5) + as.numeric(y <= 2.5), design))
    ))
    """
    data = frame().rename(columns={"g": "group"})  # svyglm mistakes a column g for its own variable
    FILE.write_text(json.dumps(run_r("survey", code, data), indent=1) + "\n")
