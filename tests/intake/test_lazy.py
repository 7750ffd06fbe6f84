"""Dask, Polars and DuckDB give the fit of the same rows in memory."""

import os

import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from distributed import Client, LocalCluster

import bnpecon as bnp
from bnpecon import classical
from bnpecon.intake import lazy
from tests.simulated import POINTS, assert_same_fit, every, survey

ENGINES = {
    "dask": lambda data: dd.from_pandas(data, npartitions=3),
    "polars": lambda data: pl.from_pandas(data).lazy(),
    "duckdb": lambda data: duckdb.from_df(data),
}
engines = pytest.mark.parametrize("engine", ENGINES.values(), ids=ENGINES)


def tied():
    return survey(1500).round({"z": 1, "y": 2}).assign(x=lambda d: (4 * d["x"]).round() / 4)


@pytest.mark.filterwarnings("ignore::bnpecon.ConvergenceWarning")
@every()
def test_every_estimator_works_from_cells_or_says_why_not(case):
    data = tied()
    try:
        fit = case.fit(ENGINES["polars"](data))
    except bnp.InputError as error:
        assert "needs the rows" in str(error)
        assert case.estimator in ("partially_linear", "smooth_coefficient")
        return
    assert_same_fit(case, fit, case.fit(data))
    with pytest.raises(bnp.InputError, match="needs the rows"):
        bnp.loo(fit)


@engines
@pytest.mark.parametrize(
    "design",
    [
        {"weights": "count", "weight_type": "frequency"},
        {"weights": "weight", "strata": "area"},
        {"weights": "weight", "cluster": "school", "strata": "area", "subset": "chosen"},
    ],
    ids=str,
)
def test_designs_expressions_and_missing_values(engine, design):
    data = tied().assign(chosen=lambda d: d["school"] > 2, y=lambda d: np.exp(d["y"]))
    data.loc[10:12, "y"], data.loc[12:13, "x"], data.loc[20, "g"] = np.nan, np.nan, None
    data.loc[30:40, ["weight", "count"]] = 0
    formula, tables = "log(y) ~ I(-2 * x + 1) + g + I(a >= 2)", []
    for table in (data, engine(data)):
        with pytest.warns(bnp.DataWarning) as caught:
            fit = classical.series_regression(formula, table, degree=1, draws=0, **design)
        tables.append((str(caught.pop(bnp.DataWarning).message), bnp.predict(fit, POINTS)))
    assert tables[0][0] == tables[1][0]
    pd.testing.assert_frame_equal(tables[0][1], tables[1][1], rtol=1e-9)


@engines
def test_untied_rows_come_back_as_bins(engine):
    rng = np.random.default_rng(0)
    x = np.r_[rng.lognormal(0, 0.5, 100_000), 1e6]
    data = pd.DataFrame({"x": x, "y": np.sin(3 * x) + rng.normal(0, 0.3, len(x))})
    at = {"x": np.linspace(0.4, 2.5, 9)}
    for estimator, formula in [
        (classical.kernel_density, "x"),
        (classical.kernel_regression, "y ~ x"),
    ]:
        exact, binned = (
            estimator(formula, d, bandwidth=0.05, draws=0) for d in (data, engine(data))
        )
        assert binned["observed_data"].sizes["row"] < len(data) / 4
        exact, binned = bnp.predict(exact, at), bnp.predict(binned, at)
        np.testing.assert_allclose(binned["estimate"], exact["estimate"], atol=1e-4)
        np.testing.assert_allclose(binned["se"], exact["se"], rtol=5e-3)


def test_sorted_table_whose_first_rows_are_tied(monkeypatch):
    monkeypatch.setattr(lazy, "MOST_CELLS", 50_000)
    x = np.r_[np.zeros(70_000), np.sort(np.random.default_rng(0).uniform(1, 2, 80_000))]
    data = pd.DataFrame({"x": x, "y": x**2})
    fit = classical.series_regression("y ~ x", ENGINES["polars"](data), degree=1, draws=0)
    assert bnp.effects(fit)["estimate"].item() == pytest.approx(np.polyfit(x, x**2, 1)[0])


@engines
def test_bad_input_is_named(engine):
    data = tied()
    for spoiled, formula, options, message in [
        (data, "y ~ xx", {}, "Did you mean 'x'"),
        (data.assign(y=data["y"].abs() - 1), "log(y) ~ x", {}, "infinite or undefined"),
        (data.assign(weight=data["weight"] - 1), "y ~ x", {"weights": "weight"}, "negative"),
        (data, "y ~ x", {"weights": "weight", "weight_type": "frequency"}, "not whole in 1,500"),
        (data, "y ~ x", {"subset": data["a"] > 0}, "subset must be the name"),
        (data, "y ~ x", {"replicate_weights": ["weight", "count"]}, "need the rows"),
    ]:
        with pytest.raises(bnp.InputError, match=message):
            classical.kernel_regression(formula, engine(spoiled), **options)


def test_three_untied_variables_are_refused():
    data = pl.DataFrame(np.random.default_rng(0).normal(size=(30_000, 4)), list("yxza")).lazy()
    with pytest.raises(bnp.InputError, match="at most two"):
        classical.additive("y ~ x + z + a", data)


def _exit_once(partition, marker):
    """End the worker on the first partition that it reaches in the second pass over the table."""
    with marker.open("a") as passes:
        passes.write("." * (0 in partition.index))
    if 0 in partition.index and marker.read_text() == "..":
        os._exit(1)
    return partition


def test_cluster_that_loses_a_worker(tmp_path):
    data, marker = tied(), tmp_path / "passes"
    table = ENGINES["dask"](data)
    table = table.map_partitions(_exit_once, marker, meta=table._meta)
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster):
        fit = classical.kernel_regression("y ~ x + g", table, bandwidth={"x": 0.7, "g": 0.1})
    assert marker.read_text() == "..."
    expected = classical.kernel_regression("y ~ x + g", data, bandwidth={"x": 0.7, "g": 0.1})
    pd.testing.assert_frame_equal(bnp.predict(fit), bnp.predict(expected))
