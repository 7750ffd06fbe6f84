import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bnpecon as bnp
from bnpecon.analysis.evaluators import evaluator
from bnpecon.classical import histogram
from tests.classical.density_oracles import asked

Y = np.random.default_rng(0).gamma(3, size=400)


def test_bars_equal_numpys():
    weight = np.random.default_rng(1).uniform(1, 3, len(Y))
    edges = np.arange(-0.3, 16, 0.7)
    fit = histogram("y", {"y": Y, "w": weight}, width=0.7, origin=-0.3, weights="w")
    expected = np.histogram(Y, edges, weights=weight, density=True)[0]
    assert_allclose(asked(fit, y=edges[:-1] + 0.1).estimate, expected, atol=1e-14)
    assert fit["estimate"]["density"].sum() * 0.7 == pytest.approx(1)


def test_standard_errors_are_binomial():
    bars = asked(histogram("y", {"y": Y}, width=0.5, origin=0), y=[1.2, 3.3, 40.0])
    share = bars.estimate * 0.5
    assert_allclose(bars.se, np.sqrt(share * (1 - share) / len(Y)) / 0.5)


def test_a_value_on_an_edge_opens_the_bin_to_its_right():
    fit = histogram("y", {"y": np.arange(10) / 10}, width=0.1, origin=0)
    assert_allclose(asked(fit, y=np.arange(10) / 10 + 0.05).estimate, 1)


@pytest.mark.parametrize(
    ("rule", "name"), [("freedman-diaconis", "fd"), ("scott", "scott"), ("sturges", "sturges")]
)
def test_rules_give_numpys_number_of_bins(rule, name):
    width = histogram("y", {"y": Y}, width=rule)["estimate"]["width"].item()
    assert np.ceil(np.ptp(Y) / width) == len(np.histogram_bin_edges(Y, name)) - 1


def test_rounded_data_leave_no_comb():
    y = np.random.default_rng(2).normal(40, 8, 50_000).round()
    bars = asked(histogram("y", {"y": y}), y=np.arange(25, 55, 0.25) + 0.1)
    assert_allclose(bars.estimate, stats.norm.pdf(np.arange(25, 55, 0.25), 40, 8), rtol=0.2)


@pytest.mark.parametrize("decimals", [12, 1])
def test_scores_equal_refits(decimals):
    y, options = Y.round(decimals), {"width": 0.45, "origin": 0.01, "top_code": 7.2, "draws": 0}
    fitted = evaluator(histogram("y", {"y": y}, **options))
    scores, width = fitted.leave_one_out_log_density(), fitted.sample.score_widths[0]
    for row in [0, 1, 2, np.argmax(y)]:
        refit = histogram("y", {"y": np.delete(y, row)}, **options)
        density = asked(refit, y=y[row] + width * np.arange(-0.49995, 0.5, 1e-4)).estimate.mean()
        expected = refit["estimate"]["mass_above_top_code"].item() if y[row] >= 7.2 else density
        assert np.exp(scores[row]) == pytest.approx(expected, rel=1e-4)


def test_a_top_code_shortens_the_last_bin():
    fit = histogram("y", {"y": Y}, width=1, origin=0, top_code=4.5)
    bars = asked(fit, y=[4.2, 4.5, 4.6]).estimate
    assert_allclose(bars, [np.mean((Y >= 4) & (Y < 4.5)) / 0.5] * 2 + [np.nan])
    assert fit["estimate"]["mass_above_top_code"] == pytest.approx(np.mean(Y >= 4.5))


def test_a_far_outlier_leaves_the_bars_alone():
    grid = histogram("y", {"y": np.append(Y, 1e7)})["estimate"]["at_y"]
    assert len(grid) > 15 and grid.max() < 20


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y", {"width": 1e-5}, "bins; the limit"),
        ("y", {"width": 0}, "positive"),
        ("y", {"width": "scot"}, "scott"),
        ("y", {"origin": np.nan}, "origin"),
        ("y + x", {}, "one variable"),
    ],
)
def test_bad_options_are_refused_by_name(formula, options, message):
    with pytest.raises(bnp.InputError, match=message):
        histogram(formula, {"y": Y, "x": Y[::-1]}, **options)
