"""`loo`, `compare` and `cross_validate`, against refits without each row."""

import numpy as np
import pytest
from scipy import stats

import bnpecon as bnp
from bnpecon import classical, models
from bnpecon.results.container import USES_DATA_TREE
from tests.simulated import survey

ELPD = "elpd" if USES_DATA_TREE else "elpd_loo"


def line(data, formula="y ~ x", **options):
    return classical.series_regression(formula, data, degree=1, draws=0, **options)


def refitted_errors(data, unit):
    errors = np.empty(len(data))
    for each in np.unique(unit):
        out = unit == each
        slope = np.polyfit(data["x"][~out], data["y"][~out], 1, w=np.sqrt(data["weight"][~out]))
        errors[out] = data["y"][out] - np.polyval(slope, data["x"][out])
    return errors


@pytest.mark.parametrize("cluster", [None, "school"])
def test_cross_validation_leaves_out_rows_or_whole_clusters(cluster):
    data = survey(90)
    errors = refitted_errors(data, np.arange(90) if cluster is None else data[cluster].to_numpy())
    found = bnp.cross_validate(line(data, weights="weight", cluster=cluster))
    assert found["rmse"] ** 2 == pytest.approx(np.average(errors**2, weights=data["weight"]))
    assert found["mae"] == pytest.approx(np.average(np.abs(errors), weights=data["weight"]))


def test_as_many_folds_as_rows_is_leave_one_out():
    fit = line(survey(30), weights="count", weight_type="frequency")
    folds = int(survey(30)["count"].sum())
    np.testing.assert_allclose(
        bnp.cross_validate(fit, folds=folds, repeats=2), bnp.cross_validate(fit)
    )


def test_regression_scores_a_normal_density_of_left_out_errors():
    data = survey(60).assign(weight=1.0)
    errors = refitted_errors(data, np.arange(60))
    deviations = np.sqrt((errors @ errors - errors**2) / 59)
    expected = stats.norm.logpdf(errors, 0, deviations).sum()
    assert getattr(bnp.loo(line(data)), ELPD) == pytest.approx(expected)


def test_rows_are_paired_whatever_their_order_or_weights():
    data = survey()
    repeated = data.loc[data.index.repeat(data["count"])]
    weighted = line(data, "y ~ x + a", weights="count", weight_type="frequency")
    shuffled = repeated.sample(frac=1, random_state=0)
    plain = bnp.compare({"a": line(repeated), "b": line(repeated, "y ~ x + a")})
    mixed = bnp.compare({"a": line(shuffled), "b": weighted})
    np.testing.assert_allclose(mixed[[ELPD, "dse"]], plain[[ELPD, "dse"]])


def test_different_rows_or_outcomes_are_refused():
    for other in (line(survey()[1:]), line(survey(), "z ~ x"), line(survey(), weights="weight")):
        with pytest.raises(bnp.InputError, match="different rows, outcomes"):
            bnp.compare({"a": line(survey()), "b": other})


def test_impossible_row_scores_minus_infinity():
    data = {"y": np.r_[np.linspace(0, 1, 50), 3]}
    fits = {
        k: classical.kernel_density("y", data, kernel=k, bandwidth=0.3)
        for k in ("uniform", "gaussian")
    }
    with pytest.warns(bnp.DataWarning, match="'uniform' gives 1 left-out rows no chance"):
        table = bnp.compare(fits)
    assert table[ELPD].to_dict()["uniform"] == -np.inf
    assert table.index[0] == "gaussian"
    assert np.isinf(table.loc["uniform", "elpd_diff"])


def test_row_alone_in_its_category_scores_the_outcomes_own_spread():
    data = survey().assign(g=lambda d: np.where(d.index == 0, "lone", d["g"]))
    record, others = bnp.loo(line(data, "y ~ x + g")), data["y"][1:]
    score = (record.elpd_i if USES_DATA_TREE else record.loo_i)[0]
    assert score == pytest.approx(
        stats.norm.logpdf(data["y"][0], others.mean(), others.std()), abs=0.01
    )


@pytest.mark.filterwarnings("ignore:.*(no chance|so influential)")
@pytest.mark.parametrize("sample", ["men", "women"])
def test_comb_does_not_win_on_heaped_wages(sample, request):
    rows = request.getfixturevalue(sample)
    fits = {
        h: classical.kernel_density("log_wage", rows, bandwidth=h, draws=0)
        for h in (0.002, 0.01, 0.083)
    }
    fits["mixture"] = models.FiniteMixture("log_wage", rows).fit(random_seed=1)
    table = bnp.compare(fits)
    assert set(table.index[:2]) == {0.083, "mixture"}
    assert 0.05 < table.attrs["interval_width"]["log_wage"] < 0.3
