import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bnpecon as bnp
from bnpecon.classical import histogram, kernel_density, normal_density

INCOME = np.random.default_rng(0).lognormal(3, 0.6, 1000)
PROBS = [0.1, 0.25, 0.5, 0.75, 0.9]


def gini(income):
    ranks = 2 * np.arange(1, len(income) + 1) - len(income) - 1
    return ranks @ np.sort(income) / (len(income) * income.sum())


def textbook(income, line):
    """Every measure of equally weighted incomes, whose number is a multiple of twenty."""
    ratio, ranked = income / income.mean(), np.sort(income)
    low, middle, high = np.quantile(income, [0.1, 0.5, 0.9], method="inverted_cdf")
    gaps = np.maximum(1 - income / (0.6 * middle if line == "60%" else line), 0)
    return {
        "gini": gini(income),
        "theil": np.mean(ratio * np.log(ratio)),
        "mean_log_deviation": -np.mean(np.log(ratio)),
        "atkinson_0.5": 1 - np.mean(np.sqrt(ratio)) ** 2,
        "atkinson_1": 1 - np.exp(np.mean(np.log(ratio))),
        "atkinson_2": 1 - 1 / np.mean(1 / ratio),
        "p90/p10": high / low,
        "p90/p50": high / middle,
        "p50/p10": middle / low,
        "top_10_share": ranked[-len(income) // 10 :].sum() / income.sum(),
        "top_5_share": ranked[-len(income) // 20 :].sum() / income.sum(),
        "poverty_headcount": np.mean(gaps > 0),
        "poverty_gap": np.mean(gaps),
        "poverty_severity": np.mean(gaps**2),
    }


def bootstrap(statistic, values, draws=400):
    rng = np.random.default_rng(1)
    return np.array([statistic(rng.choice(values, len(values))) for _ in range(draws)])


def assert_like_the_bootstrap(table, own, replicates):
    assert (np.abs(table["estimate"] - own) < 2 * replicates.std(axis=0)).all()
    width = np.ptp(np.quantile(replicates, [0.025, 0.975], axis=0), axis=0)
    assert (table["upper"] - table["lower"]).between(width / 1.5, width * 1.5).all()


def mixture(formula, data, **options):
    return bnp.models.FiniteMixture(formula, data, components=4, **options).fit(random_seed=1)


@pytest.mark.parametrize("line", [12.0, "60%"])
@pytest.mark.parametrize(("formula", "scale"), [("y", "level"), ("log(y)", "log")])
@pytest.mark.parametrize("estimator", [kernel_density, histogram])
def test_measures_are_the_weighted_samples_own(estimator, formula, scale, line):
    count = np.resize([1, 2, 3, 6], len(INCOME))
    fit = estimator(formula, {"y": INCOME, "w": count}, weights="w", weight_type="frequency")
    expected = textbook(np.repeat(INCOME, count), line)
    table = bnp.inequality(fit, scale=scale, poverty_line=line)
    assert table["estimate"].to_dict() == pytest.approx(expected, rel=1e-10)
    curve = np.cumsum(np.sort(np.repeat(INCOME, count)))[149::150] / (count @ INCOME)
    assert_allclose(bnp.lorenz(fit, scale=scale)["estimate"], [0, *curve])
    ends = np.array([INCOME.min(), INCOME.max()])
    assert_allclose(table.attrs["support"], np.log(ends) if scale == "log" else ends)


@pytest.mark.parametrize("line", [12.0, "60%"])
def test_standard_errors_are_those_of_repeated_samples(line):
    rng, rows = np.random.default_rng(2), 2000
    samples = [list(textbook(rng.lognormal(3, 0.5, rows), line).values()) for _ in range(1500)]
    smooth = stats.lognorm.ppf((np.arange(rows) + 0.5) / rows, 0.5, scale=np.exp(3))
    table = bnp.inequality(histogram("y", {"y": smooth}), scale="level", poverty_line=line)
    # Four Monte Carlo errors of a standard deviation.
    assert_allclose(table["se"], np.std(samples, axis=0), rtol=4 / np.sqrt(2 * 1500))


def test_quantiles_and_shares_are_the_samples_own():
    fit = kernel_density("y", {"y": INCOME}, bandwidth=10)
    table = bnp.quantiles(fit, PROBS)
    assert_allclose(table["estimate"], np.quantile(INCOME, PROBS, method="inverted_cdf"))
    shares = bnp.cdf(fit, {"y": [0, 10, 30, 1000]})
    for at, row in shares.iterrows():
        wilson = stats.binomtest(int(np.sum(at >= INCOME)), 1000).proportion_ci(method="wilson")
        assert_allclose(
            row[["estimate", "lower", "upper"]], [np.mean(at >= INCOME), *wilson], atol=1e-12
        )


def test_a_normal_log_income_has_the_lognormals_measures():
    fit = normal_density("y", {"y": np.random.default_rng(3).normal(1, 0.5, 20_000)})
    mean, deviation = fit["estimate"]["coefficient"].values
    error, table = fit["estimate"]["coefficient_se"].values[1], bnp.inequality(fit, scale="log")
    z = deviation / np.sqrt(2)
    expected = {
        "gini": (2 * stats.norm.cdf(z) - 1, np.sqrt(2) * stats.norm.pdf(z)),
        "theil": (deviation**2 / 2, deviation),
        "p90/p50": (ratio := np.exp(1.28155 * deviation), 1.28155 * ratio),
    }
    for name, (value, slope) in expected.items():
        assert table.loc[name, "estimate"] == pytest.approx(value, abs=0.1 * slope * error)
        assert table.loc[name, "se"] == pytest.approx(slope * error, rel=0.02)
    assert_allclose(bnp.quantiles(fit, PROBS)["estimate"], stats.norm.ppf(PROBS, mean, deviation))
    assert_allclose(bnp.cdf(fit, [0, 2])["estimate"], stats.norm.cdf([0, 2], mean, deviation))


@pytest.mark.parametrize(
    ("estimator", "variable", "scale"),
    [
        (kernel_density, "log_wage", "log"),
        (kernel_density, "earnings", "level"),
        (mixture, "log_wage", "log"),
        pytest.param(mixture, "earnings", "level", marks=pytest.mark.slow),
    ],
)
def test_inequality_of_real_wages_agrees_with_the_bootstrap(estimator, variable, scale, men):
    def measures(income):
        return [gini(income), np.log(income.mean()) - np.log(income).mean()]

    wages, table = men["earnings"].to_numpy(), bnp.inequality(estimator(variable, men), scale=scale)
    rows = table.loc[["gini", "mean_log_deviation"]]
    assert_like_the_bootstrap(rows, measures(wages), bootstrap(measures, wages))


@pytest.mark.parametrize("estimator", [kernel_density, mixture])
def test_quantiles_of_simulated_wages_agree_with_the_bootstrap(estimator):
    y = np.log(np.random.default_rng(4).gamma(3, 7, 5000))
    replicates = bootstrap(lambda values: np.quantile(values, PROBS), y)
    table = bnp.quantiles(estimator("y", {"y": y}), PROBS)
    assert_like_the_bootstrap(table, np.quantile(y, PROBS), replicates)


def test_a_mixtures_mass_below_zero_distorts_nothing():
    y = np.random.default_rng(5).exponential(size=2000)
    fit = mixture("y", {"y": y})
    table, own = (bnp.inequality(each, scale="level") for each in (fit, histogram("y", {"y": y})))
    rows = ["gini", "theil", "mean_log_deviation", "atkinson_0.5", "top_10_share"]
    assert (np.abs(table["estimate"] - own["estimate"]) < own["se"])[rows].all()
    assert bnp.quantiles(fit, [1e-4])["lower"].item() >= 0


@pytest.mark.parametrize("estimator", [kernel_density, normal_density, mixture])
def test_answers_that_depend_on_a_top_coded_tail_say_so(estimator):
    y = np.log(INCOME)
    fit = estimator("y", {"y": y}, top_code=4.0)
    median = bnp.quantiles(fit, [0.5])
    assert median["lower"].item() < np.median(y) < median["upper"].item()
    with pytest.warns(bnp.DataWarning, match="top code 4, .*: 0.99"):
        unseen = bnp.quantiles(fit, [0.5, 0.99])["estimate"].iloc[1]
    assert np.isnan(unseen) if estimator is kernel_density else unseen > 4
    with pytest.warns(bnp.DataWarning, match="gini"):
        table = bnp.inequality(fit, scale="log", poverty_line="60%")
    assert not {"p90/p10", "poverty_gap"} & set(table.attrs["depends_on_top_code"])
    assert (table.attrs["support"][1] == 4) == (estimator is kernel_density)


def test_a_column_of_top_codes_gives_the_product_limit_estimate():
    limit, at = np.resize([20.0, 30.0, 60.0], len(INCOME)), [15.0, 25.0, 50.0]
    fit = histogram("y", {"y": INCOME, "limit": limit}, top_code="limit")
    data = stats.CensoredData.right_censored(np.minimum(INCOME, limit), limit <= INCOME)
    table, expected = bnp.cdf(fit, at), stats.ecdf(data).cdf
    assert_allclose(table["estimate"], expected.evaluate(at))
    greenwood = expected.confidence_interval().high.evaluate(at) - expected.evaluate(at)
    assert_allclose(table["se"], greenwood / stats.norm.ppf(0.975))


def test_given_picks_a_subpopulation(graduates):
    data = graduates.assign(female=graduates["gender"] == "female")
    joint = kernel_density("log_wage + gender", data, cluster="age")
    alone = kernel_density("log_wage", data, cluster="age", subset="female")
    table = bnp.inequality(joint, scale="log", given={"gender": "female"})
    pd.testing.assert_frame_equal(table, bnp.inequality(alone, scale="log"))


def test_the_gap_between_independent_fits_adds_their_variances(men, women):
    fits = [kernel_density("log_wage", each, random_seed=1) for each in (men, women)]
    first, second = (bnp.inequality(fit, scale="log") for fit in fits)
    gap = bnp.difference(*fits, of=bnp.inequality, scale="log")
    assert_allclose(gap["estimate"], first["estimate"] - second["estimate"])
    assert_allclose(gap["se"], np.hypot(first["se"], second["se"]))


def test_zero_incomes_leave_logarithmic_measures_undefined():
    y = np.append(INCOME, np.zeros(20))
    with pytest.warns(bnp.DataWarning, match="mean_log_deviation, atkinson_1, atkinson_2\\."):
        table = bnp.inequality(histogram("y", {"y": y}), scale="level")
    assert table.loc["gini", "estimate"] == pytest.approx(gini(y))
    assert table.isna().any(axis=1).sum() == 3


@pytest.mark.parametrize(
    ("verb", "options", "message"),
    [
        (bnp.quantiles, {"probs": [50]}, "between 0 and 1"),
        (bnp.quantiles, {"probs": [0.5], "given": {"y": 1}}, "given"),
        (bnp.cdf, {"at": [np.nan]}, "missing"),
        (bnp.inequality, {"scale": "logs"}, "'log'"),
        (bnp.inequality, {"scale": "log"}, "too far for the log"),
        (bnp.inequality, {"scale": "level", "poverty_line": "half"}, "60%"),
        (bnp.inequality, {"scale": "level", "aversion": -1}, "aversion"),
        (bnp.lorenz, {"scale": "level", "shares": [2]}, "shares"),
    ],
)
def test_bad_options_are_refused_by_name(verb, options, message):
    with pytest.raises(bnp.InputError, match=message):
        verb(histogram("y", {"y": 10 * INCOME}), **options)


def test_a_models_support_goes_past_the_sample_unless_the_data_end():
    y = np.random.default_rng(0).normal(size=4000)
    for values, room in ((y, np.ptp(np.quantile(y, [0.25, 0.75]))), (y[y < 1], 0)):
        table = bnp.inequality(bnp.classical.normal_density("y", {"y": values}), scale="log")
        assert table.attrs["support"][1] == pytest.approx(values.max() + room, abs=0.01)
