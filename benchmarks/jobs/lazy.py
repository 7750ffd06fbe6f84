"""Fits of 10⁸ rows in Parquet, beside each engine's own group-by of the same columns."""

import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from benchmarks.harness import Figure, job, peak_megabytes, python_peer, seconds
from bnpecon import classical

FILES, ROWS = 50, 2_000_000


@contextmanager
def _parquet():
    pa, parquet = python_peer("pyarrow"), python_peer("pyarrow.parquet")
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        for number in range(FILES):
            age, union = rng.integers(18, 66, ROWS), rng.integers(0, 2, ROWS)
            y = np.sin(age / 15) + 0.2 * union + rng.normal(0, 0.5, ROWS)
            table = pa.table({"y": y, "age": age, "member": union})
            parquet.write_table(
                table, Path(folder, f"{number}.parquet"), use_dictionary=["age", "member"]
            )
        yield f"{folder}/*.parquet"


def _beside(engine, table, group_by):
    ours = seconds(lambda: classical.kernel_regression("y ~ age + C(member)", table), 1)
    name = f"local linear, 10⁸ rows, {engine}"
    return Figure(name, ours, "s", "its group-by, mean and variance", seconds(group_by, 1), 1 / 3)


@job(quick=False)
def dask():
    frames, distributed = python_peer("dask.dataframe"), python_peer("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with (
        _parquet() as files,
        distributed.LocalCluster(host="127.0.0.1", **options) as cluster,
        distributed.Client(cluster),
    ):
        table = frames.read_parquet(files)
        grouped = table.groupby(["age", "member"])["y"].agg(["count", "mean", "var"])
        yield _beside("Dask with two workers", table, grouped.compute)
        yield Figure("the calling process, with Dask", peak_megabytes(), "MB", target=1000)


@job(quick=False)
def polars_and_duckdb():
    pl, duckdb = python_peer("polars"), python_peer("duckdb")
    with _parquet() as files:
        table = pl.scan_parquet(files)
        grouped = table.group_by("age", "member").agg(pl.len(), pl.mean("y"), v=pl.var("y"))
        yield _beside("Polars", table, grouped.collect)
        duckdb.execute("SET enable_progress_bar = false")
        relation, sums = duckdb.read_parquet(files), "age, member, count(*), avg(y), var_samp(y)"
        yield _beside("DuckDB", relation, lambda: relation.aggregate(sums).fetchall())
