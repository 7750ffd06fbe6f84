"""``python -m benchmarks [--quick] [NAME ...]``: time bnpecon beside its peers."""

import argparse
import importlib
import multiprocessing
import pkgutil
from concurrent.futures import ProcessPoolExecutor

from benchmarks import jobs
from benchmarks.harness import JOBS
from benchmarks.report import HEADER, run_job


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="run the jobs whose names contain one of these")
    parser.add_argument("--quick", action="store_true", help="skip the jobs that take minutes")
    parser.add_argument("--list", action="store_true", help="only name the jobs")
    arguments = parser.parse_args()
    for module in pkgutil.iter_modules(jobs.__path__):
        importlib.import_module(f"benchmarks.jobs.{module.name}")
    chosen = [
        name
        for name, (_, quick) in JOBS.items()
        if (quick or not arguments.quick) and any(x in name for x in arguments.names or [""])
    ]
    if arguments.list:
        print("\n".join(chosen))
        return
    print(HEADER, flush=True)
    missing = set()
    for name in chosen:
        # A process for each job keeps one job's memory out of the next one's peak.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            missing.add(pool.submit(run_job, name).result())
    if missing := missing - {None}:
        print(f"\nPeers not found, and their jobs skipped: {'; '.join(sorted(missing))}.")


if __name__ == "__main__":
    main()
