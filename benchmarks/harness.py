"""What a benchmark job is, and the tools that jobs share.

A job is a generator of `Figure` in a module of ``benchmarks.jobs``, marked with `job`. Each runs
in a process of its own. It yields our figure beside the peer's, measured in that process.
"""

import importlib
import json
import os
import resource
import shutil
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

JOBS = {}


class MissingPeerError(Exception):
    """A peer is not installed; the job is reported as skipped."""


@dataclass
class Figure:
    """One line of the report."""

    name: str
    ours: float
    unit: str = "s"
    peer: str = ""
    theirs: float | None = None
    target: float | None = None
    """The least ratio to the peer; without a peer, the most that ``ours`` may be."""
    higher_is_better: bool = False
    note: str = ""

    @property
    def ratio(self):
        if self.theirs is None:
            return None
        return self.ours / self.theirs if self.higher_is_better else self.theirs / self.ours

    @property
    def met(self):
        if self.target is None:
            return None
        return self.ours <= self.target if self.theirs is None else self.ratio >= self.target


def job(*, quick):
    """Register a job; ``quick`` says that it takes under about half a minute, peer included."""

    def register(function):
        JOBS[f"{function.__module__.rsplit('.', 1)[-1]}.{function.__name__}"] = (function, quick)
        return function

    return register


def seconds(call, repeats=5):
    """The median wall time of a call, after one run that warms it up."""
    call()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return sorted(times)[len(times) // 2]


def peak_megabytes():
    """The most memory that this process has held."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def python_peer(module):
    """Import a peer."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingPeerError(module) from error


def oaxaca(columns):
    """The lecture's Swiss wages, from the folder that BNPECON_TEST_DATA names."""
    path = Path(os.environ.get("BNPECON_TEST_DATA", ""), "oaxaca.dta")
    if not path.exists():
        raise MissingPeerError("oaxaca.dta, in the folder that BNPECON_TEST_DATA names")
    return pd.read_stata(path, convert_categoricals=False)[columns].dropna().astype(float)


def run_r(package, code, data):
    """Run R code with the frame as ``d``, and return its list ``result`` and the ``version``.

    Rscript is found on the path, or where the environment variable RSCRIPT says.
    """
    rscript = os.environ.get("RSCRIPT") or shutil.which("Rscript")
    if rscript is None:
        raise MissingPeerError(f"R, for {package}")
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(Path(folder, "data.csv"), index=False)
        Path(folder, "job.R").write_text(
            f"if (!require({package}) || !require(jsonlite)) quit(status = 3)\n"
            f"d <- read.csv('data.csv', stringsAsFactors = TRUE)\n{code}\n"
            f"result$version <- as.character(packageVersion('{package}'))\n"
            "write_json(result, 'result.json', auto_unbox = TRUE, digits = NA)\n"
        )
        run = subprocess.run([rscript, "job.R"], cwd=folder, capture_output=True, text=True)
        if run.returncode == 3:
            raise MissingPeerError(f"R's {package} with jsonlite")
        if run.returncode:
            raise RuntimeError(run.stderr)
        return json.loads(Path(folder, "result.json").read_text())
