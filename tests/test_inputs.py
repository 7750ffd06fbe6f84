"""Data as users have them give the fit of clean data; bad input gets an error that names it."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bnpecon as bnp
from tests.simulated import POINTS, assert_same, assert_same_fit, clean_fit, every, survey


def classical(case):
    return not case.is_bayesian


@every()
def test_awkward_names_types_order_and_missing_rows(case, tmp_path):
    names = {"y": "draw", "x": "años/mes $", "z": "estimate", "a": "chain", "g": "<b>.g"}
    clean = survey()
    awkward = (
        pd.concat([clean, clean[:2].assign(y=np.nan)])
        .astype({"y": "Float64", "x": "float32", "z": "double[pyarrow]", "a": "int8"})
        .assign(g=lambda d: pd.Categorical(d["g"], ["unused", "u", "v"]))
        .sample(frac=1, random_state=0)
        .set_index(["area", "school"])
        .rename(columns=names)
    )
    before = awkward.copy()
    formula = " ".join(f"`{names[x]}`" if x in names else x for x in case.formula.split())
    options = {"varying": {"chain": names["x"]}} if "varying" in case.options else {}
    with pytest.warns(bnp.DataWarning, match="2 in 'draw'") as caught:
        fit = case.fit(awkward, formula, **options)
    assert sum(issubclass(each.category, bnp.BnpeconWarning) for each in caught) == 1
    pd.testing.assert_frame_equal(awkward, before)
    bnp.save(fit, tmp_path / "fit.nc")
    fit = bnp.load(tmp_path / "fit.nc")
    table = bnp.predict(fit, POINTS.rename(columns=names))
    assert "estimate_at" in table
    assert_same(case, table, bnp.predict(clean_fit(case), POINTS))
    assert "2 in draw" in str(bnp.summary(fit))
    assert "<b>" not in bnp.summary(fit)._repr_html_()


def assert_units_change_nothing(case, y_scale, x_scale, offset):
    def converted(frame):
        return frame.assign(y=frame["y"] * y_scale + offset, x=frame["x"] * x_scale + offset)

    table = bnp.predict(case.fit(converted(survey())), converted(POINTS))
    if case.is_density:
        table[["estimate", "se"]] *= y_scale * (x_scale if "x" in case.formula else 1)
    else:
        table["estimate"] -= offset
        table[["estimate", "se"]] /= y_scale
    assert_same(case, table, bnp.predict(clean_fit(case), POINTS))


@every()
def test_units_and_a_large_offset(case):
    assert_units_change_nothing(case, 1000, 12, 1e9)


@every(classical)
@settings(max_examples=3)
@given(st.floats(-9, 9), st.floats(-9, 9), st.integers(0, 99))
def test_any_units(case, y_power, x_power, offset):
    y_scale, x_scale = 10**y_power, 10**x_power
    assert_units_change_nothing(case, y_scale, x_scale, offset * min(y_scale, x_scale))


@every()
def test_frequency_weights_are_repeated_rows(case):
    data = survey()
    repeated = case.fit(data.loc[data.index.repeat(data["count"])])
    assert_same_fit(case, case.fit(data, weights="count", weight_type="frequency"), repeated)


@every(classical)
@settings(max_examples=2)
@given(st.integers(1, 2**32), st.floats(-6, 6))
def test_row_order_and_scale_of_sampling_weights(case, seed, power):
    data = survey()
    other = data.sample(frac=1, random_state=seed - 1).assign(
        weight=lambda d: d["weight"] * 10**power
    )
    design = {"weights": "weight", "cluster": "school", "draws": 0}
    assert_same_fit(case, case.fit(other, **design), case.fit(data, **design))


@pytest.mark.filterwarnings("ignore::bnpecon.BnpeconWarning")
@every()
def test_far_outlier_leaves_the_grid_on_the_bulk(case):
    name = "y" if case.is_density else "x"
    data = survey()
    data.loc[0, name] = 1e6 * data[name].std()
    table = bnp.predict(case.fit(data))
    assert table[name].between(1, 4).sum() >= 4
    assert np.isfinite(table["estimate"]).all()


@every(lambda case: not case.is_density)
def test_nearly_equal_regressors(case):
    data = survey()
    tied = data.assign(x=np.r_[data["x"][1], data["x"][1:]])
    apart = tied.assign(x=tied["x"] + np.r_[1e-12, np.zeros(299)])
    assert_same_fit(case, case.fit(apart), case.fit(tied), tolerance=0.1)


@every(lambda case: not case.is_density)
def test_far_point_warns_and_spoils_no_other(case):
    at = POINTS.assign(x=[3.0, 1e4, np.nan]).set_axis(["c", "a", "c"])
    if case.options.get("degree") == 1 and case.estimator == "series_regression":
        pytest.skip("a straight line says as much far away as it does near")
    with pytest.warns(bnp.PredictionWarning, match="1 of the points"):
        table = bnp.predict(clean_fit(case), at)
    assert list(table.index) == ["c", "a", "c"]
    assert table["estimate"].iloc[0] == pytest.approx(
        bnp.predict(clean_fit(case), POINTS)["estimate"][0]
    )
    assert table["estimate"].iloc[1] != 0
    assert np.isnan(table["estimate"].iloc[2])


@every(lambda case: "g" in case.formula)
def test_unseen_category_and_missing_column(case):
    with pytest.raises(bnp.InputError, match="'w' of 'g'"):
        bnp.predict(clean_fit(case), POINTS.assign(g="w"))
    with pytest.raises(bnp.InputError, match="no column 'g'"):
        bnp.predict(clean_fit(case), POINTS.drop(columns="g"))


BAD = [
    (lambda d: d.rename(columns={"y": "Y"}), {}, "no column 'y'.*Did you mean 'Y'"),
    (lambda d: d[:0], {}, "no rows"),
    (lambda d: d.assign(y=np.nan), {}, "no rows.*'y' is missing"),
    (lambda d: d.assign(y=2.5), {}, "'y' is constant"),
    (lambda d: d.assign(y=np.r_[-np.inf, d["y"][1:]]), {}, "'y' is infinite.* in 1 rows"),
    (lambda d: d.assign(y=["1,234", "12,5"] * 150), {}, "'y'.*such as '1"),
    (lambda d: d.assign(weight=-d["weight"]), {"weights": "weight"}, "'weight' are negative"),
    (lambda d: d.assign(weight=d["weight"].shift()), {"weights": "weight"}, "'weight' are missing"),
    (lambda d: d.assign(weight=0), {"weights": "weight"}, "'weight' are all zero"),
    (lambda d: d, {"weights": "weight", "weight_type": "frequency"}, "not whole"),
    (lambda d: d.assign(school=7), {"cluster": "school"}, "one cluster of 'school'"),
    (lambda d: d, {"cluster": "school", "strata": "school"}, "one sampling unit"),
    (lambda d: d, {"wieghts": "weight"}, "Did you mean 'weights'"),
    (lambda d: d, {"subset": "x"}, "subset must hold only"),
]


@every()
def test_bad_input_is_named(case):
    data = survey()
    for spoil, options, message in BAD:
        with pytest.raises(bnp.InputError, match=message):
            case.fit(spoil(data), **options)
