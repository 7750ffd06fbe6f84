"""Partially linear and smooth coefficient models, cross-validated on the lecture's Swiss wages."""

import os

import pandas as pd

from benchmarks.harness import Figure, MissingPeerError, job, run_r, seconds
from bnpecon import classical

LINEAR = ["educ", "exper", "tenure", "female", "married", "divorced"]
FORMULA = f"lnwage ~ {' + '.join(LINEAR)} | age"


def oaxaca():
    path = os.environ.get("OAXACA_DTA")
    if not path or not os.path.exists(path):
        raise MissingPeerError("oaxaca.dta, at the path in the environment variable OAXACA_DTA")
    workers = pd.read_stata(path, convert_categoricals=False)
    return workers[["lnwage", "age", *LINEAR]].dropna().astype(float)


def np_seconds(function, arguments, data):
    """The time of np's bandwidth search and fit."""
    code = f"""
    options(np.messages = FALSE)
    time <- system.time({function}({function}bw({FORMULA}, data = d{arguments})))
    result <- list(seconds = time[["elapsed"]])"""
    result = run_r("np", code, data)
    return f"np {function} {result['version']}", result["seconds"]


@job(quick=False)
def robinson():
    data = oaxaca()
    ours = seconds(lambda: classical.partially_linear(FORMULA, data))
    peer, theirs = np_seconds("npplreg", ', regtype = "ll"', data)
    yield Figure("Robinson, local linear, cross-validated, oaxaca", ours, "s", peer, theirs, 50)


@job(quick=False)
def smooth_coefficient():
    data = oaxaca()
    constant, linear = (
        seconds(lambda k=k: classical.smooth_coefficient(FORMULA, data, degree=k)) for k in (0, 1)
    )
    # np 0.60 has the local constant alone.
    peer, theirs = np_seconds("npscoef", "", data)
    for degree, ours in {"constant": constant, "linear": linear}.items():
        name = f"smooth coefficient, local {degree}, cross-validated, oaxaca"
        yield Figure(name, ours, "s", peer, theirs, target=50)
