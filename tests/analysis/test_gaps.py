"""Gaps, against regressions that estimate the same gap as one coefficient."""

import numpy as np
import pytest

import bnpecon as bnp
from bnpecon import classical, models
from tests.reference.survey_values import frame
from tests.simulated import survey

AT = {"x": [3.0, 6.0]}


def line(data, formula="y ~ x", **options):
    return classical.series_regression(formula, data, degree=1, random_seed=1, **options)


def groups(data):
    return data.query("g == 'u'"), data.query("g == 'v'")


def test_separate_rows_are_independent_under_equal_seeds():
    data = survey(600)
    for fit in (line, lambda rows: models.SmoothRegression("y ~ x", rows).fit(random_seed=1)):
        first, second = fit(data[:300]), fit(data[300:].reset_index(drop=True))
        one, other = bnp.predict(first, AT), bnp.predict(second, AT)
        gap = bnp.difference(first, second, AT, band="simultaneous")
        np.testing.assert_allclose(gap["estimate"], one["estimate"] - other["estimate"])
        # A deviation from 4,000 shuffled draws errs by about 1%.
        np.testing.assert_allclose(gap["se"], np.hypot(one["se"], other["se"]), rtol=0.04)
        assert ((gap["upper"] - gap["lower"]) / gap["se"]).between(3.9, 5.2).all()


@pytest.mark.parametrize(
    "design",
    [
        {"weights": "weight", "cluster": "school"},
        {"weights": "weight", "cluster": "school", "strata": "area"},
        {"weights": "weight", "replicate_weights": "sdr"},
    ],
    ids=str,
)
def test_shared_design_gives_the_gap_of_one_interacted_fit(design):
    data = frame()
    data = data.assign(y=data["y"] + data["school"] % 7, v=data["g"] == "v", u=data["g"] == "u")
    data["vx"] = data["v"] * data["x"]
    gap = bnp.difference(
        line(data, subset="v", **design), line(data, subset="u", **design), {"x": [4.0]}
    )
    pooled = line(data.assign(vx=data["v"] * (data["x"] - 4)), "y ~ x + v + vx", **design)
    expected = bnp.effects(pooled).loc["v[True]"]
    np.testing.assert_allclose(
        gap[["estimate", "se"]].iloc[0], expected[["estimate", "se"]], rtol=1e-7
    )


def test_shared_clusters_narrow_a_bayesian_gap():
    data = survey(1200)
    data["y"] = (
        0.2 * data["x"] + np.random.default_rng(1).normal(size=30)[data["school"]] + data["z"]
    )
    fits = [
        models.SmoothRegression("y ~ x", rows, cluster="school").fit(random_seed=1)
        for rows in groups(data)
    ]
    lines = [line(rows, cluster="school") for rows in groups(data)]
    alone = bnp.predict(fits[0], AT)["se"]
    gap, straight = bnp.difference(*fits, AT)["se"], bnp.difference(*lines, AT)["se"]
    assert (gap < alone).all()
    assert (gap / straight).between(0.8, 2).all()


def test_shared_rows_give_the_fit_of_the_gap_in_outcomes():
    data = survey().assign(other=lambda d: d["y"] - d["z"])
    gap = bnp.difference(line(data), line(data.sample(frac=1, random_state=0), "other ~ x"), AT)
    expected = bnp.predict(line(data, "z ~ x"), AT)
    np.testing.assert_allclose(gap["estimate"], expected["estimate"])
    np.testing.assert_allclose(gap["se"], expected["se"] * np.sqrt(300 / 299))


def test_groups_of_one_fit():
    fit = line(survey(), "y ~ x + g")
    gap = bnp.difference(fit, between={"g": ["v", "u"]})
    assert list(gap.columns[:1]) == ["x"]
    np.testing.assert_allclose(gap.iloc[7, 1:], bnp.effects(fit).loc["g[v]"])


def test_gap_in_inequality():
    fits = [classical.kernel_density("y", rows, random_seed=1) for rows in groups(survey())]
    one, other = (bnp.inequality(fit, scale="log").loc["gini"] for fit in fits)
    gap = bnp.difference(*fits, of=bnp.inequality, scale="log").loc["gini"]
    assert gap["estimate"] == pytest.approx(one["estimate"] - other["estimate"])
    assert gap["se"] == pytest.approx(np.hypot(one["se"], other["se"]))
    joint = classical.kernel_density("y + g", survey())
    between = bnp.difference(joint, between={"g": ["u", "v"]}, of=bnp.inequality, scale="log")
    np.testing.assert_allclose(between.loc["gini"], gap)


def test_shared_rows_under_different_designs_are_refused():
    with pytest.raises(bnp.InputError, match="share rows but not their design"):
        bnp.difference(line(survey()), line(survey(), cluster="school"))
