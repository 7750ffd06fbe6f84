"""Partially linear and smooth coefficient models, cross-validated on the lecture's Swiss wages."""

from benchmarks.harness import Figure, job, oaxaca, run_r, seconds
from bnpecon import classical

LINEAR = ["educ", "exper", "tenure", "female", "married", "divorced"]
FORMULA = f"lnwage ~ {' + '.join(LINEAR)} | age"


def np_seconds(function, arguments, data):
    """The time of np's bandwidth search and fit."""
    code = f"""
    options(np.messages = FALSE)
    time <- system.time({function}({function}bw({FORMULA}, data = d{arguments})))
    result <- list(seconds = sum(time[1:2]))"""
    result = run_r("np", code, data)
    return f"np {function} {result['version']}", result["seconds"]


@job(quick=False)
def robinson():
    data = oaxaca(["lnwage", "age", *LINEAR])
    ours = seconds(lambda: classical.partially_linear(FORMULA, data))
    peer, theirs = np_seconds("npplreg", ', regtype = "ll"', data)
    yield Figure("Robinson, local linear, cross-validated, oaxaca", ours, "s", peer, theirs, 50)


@job(quick=False)
def smooth_coefficient():
    data = oaxaca(["lnwage", "age", *LINEAR])
    constant, linear = (
        seconds(lambda k=k: classical.smooth_coefficient(FORMULA, data, degree=k)) for k in (0, 1)
    )
    # np 0.60 has the local constant alone.
    peer, theirs = np_seconds("npscoef", "", data)
    for degree, ours in {"constant": constant, "linear": linear}.items():
        name = f"smooth coefficient, local {degree}, cross-validated, oaxaca"
        yield Figure(name, ours, "s", peer, theirs, target=50)
