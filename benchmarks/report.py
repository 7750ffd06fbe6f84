"""A job's figures as lines of a Markdown table."""

import importlib

from benchmarks.harness import JOBS, MissingPeerError

HEADER = "| job | bnpecon | peer | ratio | target | note |\n| --- | --- | --- | --- | --- | --- |"


def _number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _line(figure):
    has_peer = figure.theirs is not None
    target = ""
    if figure.target is not None:
        bound = f"≥ {figure.target:,g}" if has_peer else f"≤ {figure.target:,g}"
        target = bound if figure.met else f"{bound}, **missed**"
    cells = [
        figure.name,
        f"{_number(figure.ours)} {figure.unit}",
        f"{figure.peer}: {_number(figure.theirs)}" if has_peer else "",
        _number(figure.ratio) if has_peer else "",
        target,
        figure.note,
    ]
    return f"| {' | '.join(cells)} |"


def run_job(name):
    """Print a job's lines. Return the peer that was missing, if one was."""
    importlib.import_module(f"benchmarks.jobs.{name.split('.')[0]}")
    try:
        for figure in JOBS[name][0]():
            print(_line(figure), flush=True)
    except MissingPeerError as error:
        return str(error)
    return None
