"""Formulas, tables and columns."""

import contextlib
import warnings
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bnpecon as bnp
from bnpecon.intake import prepare
from tests.simulated import survey

DATA = survey(40)


def read(formula, data=DATA, **options):
    return prepare(
        formula, data, family="any regression" if "~" in formula else "density", **options
    )


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        pa.Table.from_pandas,
        lambda d: {name: d[name].to_numpy() for name in d},
        lambda d: {name: d[name].tolist() for name in d},
        lambda d: d.convert_dtypes(),
        lambda d: d.convert_dtypes(dtype_backend="pyarrow"),
        lambda d: d.assign(y=d["y"].map(Decimal), g=d["g"].astype(object)),
        lambda d: pl.from_pandas(d).cast({"y": pl.Decimal(20, 10), "g": pl.Categorical}),
        lambda d: pa.table(d.astype({"g": "category"})).to_pandas(types_mapper=pd.ArrowDtype),
        lambda d: d.set_axis([7] * len(d)),
    ],
)
def test_tables_and_dtypes_give_the_same_sample(convert):
    data = DATA.assign(flag=DATA["a"] > 1)
    data.loc[3, "x"], data.loc[4, "g"] = np.nan, None
    with pytest.warns(bnp.DataWarning, match="1 in 'g', 1 in 'x'"):
        expected, found = (read("y ~ g + flag | x + a", each) for each in (data, convert(data)))
    assert len(found) == 38
    for name, variable in expected.variables.items():
        np.testing.assert_array_equal(found.variables[name].values, variable.values)
        assert (found.variables[name].kind, found.variables[name].levels) == (
            variable.kind,
            variable.levels,
        )


def test_small_integers_do_not_overflow():
    data = {"hours": np.int8([40, 60]), "week": np.int8([52, 50])}
    assert read("I(hours * week)", data).outcome.values.tolist() == [2080, 3000]


def test_later_edits_of_the_frame_do_not_reach_the_sample():
    data = DATA.copy()
    sample = read("y", data, weights="weight", weight_type="sampling")
    data.loc[:, ["y", "weight"]] = 0.0
    np.testing.assert_array_equal(sample.outcome.values, DATA["y"])
    assert sample.design.weight.min() > 0


def test_kinds_follow_dtypes_unless_declared():
    data = DATA.assign(level=pd.Categorical(DATA["g"], ["v", "none", "u"], ordered=True))
    kinds = {v.name: (v.kind, v.levels) for v in read("x + level + ordered(a) + g", data).smooth}
    assert kinds == {
        "x": ("continuous", ()),
        "level": ("ordered", ("v", "u")),
        "a": ("ordered", (0, 1, 2, 3)),
        "g": ("unordered", ("u", "v")),
    }
    assert read("C(level)", data).outcome.kind == "unordered"


@pytest.mark.parametrize("terms", ["a + g", "a * g", "g * C(area)", "a:g", "x + x:a + g:C(area)"])
def test_linear_terms_span_what_formulaic_builds(terms):
    from formulaic import model_matrix

    sample = read(f"y ~ {terms} | z")
    ours = np.c_[np.ones(40), sample.linear_terms.matrix(sample.points).toarray()]
    theirs = model_matrix(terms, DATA).to_numpy()
    assert len({np.linalg.matrix_rank(m) for m in (ours, theirs, np.c_[ours, theirs])}) == 1


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x^2", r"I\(age\*\*2\)"),
        ("y ~ x +", "malformed"),
        ("y ~", "malformed"),
        ("y ~ x - 1", "intercept"),
        ("y ~ x:z", "interaction of smooth"),
        ("y + z ~ x", "one outcome"),
        ("y ~ y", "both sides"),
        ("y ~ a + C(a)", "two ways"),
        ("g ~ x", "must hold numbers"),
        ("y ~ ordered(g)", "order is unknown"),
        ("y ~ price", "looks numeric, such as '1,2"),
        ("y ~ name", "40 different values"),
        ("y ~ day", "dates"),
        ("log(z) ~ x", "infinite or undefined"),
        ("y ~ I(open('file'))", "cannot use"),
        ("y ~ I(x.__class__)", "no column"),
    ],
)
def test_bad_formulas_and_columns(formula, message):
    data = DATA.assign(
        price=["1,234", "1,250"] * 20,
        name=[f"id-{row}x" for row in range(40)],
        day=pd.date_range("2020", periods=40),
    )
    with pytest.raises(bnp.InputError, match=message):
        read(formula, data)


PIECES = [
    *"yxzag~+-*/:|()`'{}[].,0129 \\",
    "C(",
    "I(",
    "log(",
    "ordered(",
    "**",
    "==",
    "np.",
    "é",
    "\0",
]


@settings(max_examples=400)
@given(
    st.sampled_from(["", "y ~ ", "y ~ I(", "y ~ a | "]),
    st.lists(st.sampled_from(PIECES), max_size=9),
)
def test_any_formula_gives_a_sample_or_an_input_error(start, pieces):
    with contextlib.suppress(bnp.InputError), warnings.catch_warnings(action="ignore"):
        sample = read(start + "".join(pieces) + ")" * start.endswith("("))
        assert all(np.isfinite(variable.values).all() for variable in sample.variables.values())
