"""Effects against averages of predictions, and peaks against a known curve."""

import numpy as np
import pandas as pd
import pytest

import bnpecon as bnp
from bnpecon import classical
from tests.simulated import clean_fit, every, survey


@every(lambda case: not case.is_density)
def test_effects_average_the_predictions(case):
    data, fit = survey(), clean_fit(case)
    table = bnp.effects(fit)
    slopes = bnp.draws(fit, data, derivative="x").mean("point")
    assert table.loc["x", "estimate"] == pytest.approx(
        bnp.predict(fit, data, derivative="x")["estimate"].mean()
    )
    # The deviation of 500 replicates errs by 3.2%.
    assert table.loc["x", "se"] == pytest.approx(float(slopes.std()), rel=0.13)
    if "g" in case.formula:
        u, v = (bnp.predict(fit, data.assign(g=level))["estimate"].mean() for level in "uv")
        assert table.loc["g[v]", "estimate"] == pytest.approx(v - u)


def test_effects_at_values_and_by_group_are_weighted():
    data = survey()
    fit = classical.kernel_regression("y ~ x + z + g", data, weights="weight")
    table = bnp.effects(fit, at={"x": [3.0, 5.0]}, by="g").loc["z"].set_index(["x", "g"])
    for (x, level), row in table.iterrows():
        rows = data[data["g"] == level]
        slopes = bnp.predict(fit, rows.assign(x=x), derivative="z")["estimate"]
        assert row["estimate"] == pytest.approx(np.average(slopes, weights=rows["weight"]))
    assert len(table) == 4
    with pytest.raises(bnp.InputError, match="fixes no regressor"):
        bnp.effects(fit, at={"xx": [1]})


def test_peak_of_each_group():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.integers(0, 41, 8000), "g": rng.choice(["u", "v"], 8000)})
    truth = pd.Series({"u": 15, "v": 25})
    data["y"] = -(((data["x"] - data["g"].map(truth)) / 10) ** 2) + rng.normal(0, 0.3, 8000)
    table = bnp.peak(classical.kernel_regression("y ~ x + g", data, random_seed=1)).set_index("g")
    assert (np.abs(table["estimate"] - truth) < 4 * table["se"]).all()
    assert (table["se"] < 1.5).all()


def test_very_many_points_equal_a_few():
    fit = classical.kernel_regression("y ~ x + g", survey(), draws=0)
    rng = np.random.default_rng(0)
    at = pd.DataFrame({"x": rng.uniform(1, 9, 25_000), "g": rng.choice(["u", "v"], 25_000)})
    many, few = bnp.predict(fit, at)[:200], bnp.predict(fit, at[:200])
    np.testing.assert_allclose(many["estimate"], few["estimate"], rtol=1e-9)
    pd.testing.assert_frame_equal(many, few, atol=1e-4)
