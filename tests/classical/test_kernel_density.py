import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, stats

import bnpecon as bnp
from bnpecon.analysis.evaluators import evaluator
from bnpecon.classical import kernel_density
from tests.classical.density_oracles import KERNELS, asked, category_weights, chosen, pair_weights

REFERENCE = json.loads((Path(__file__).parents[1] / "reference" / "densities.json").read_text())
SMOOTH_KERNELS = [name for name in KERNELS if name != "uniform"]


@settings(max_examples=40)
@given(
    seed=st.integers(0, 1000),
    kernel=st.sampled_from(list(KERNELS)),
    names=st.lists(st.sampled_from("xyzuo"), min_size=1, max_size=4, unique=True),
    unordered=st.sampled_from(["li-racine", "aitchison-aitken"]),
    ordered=st.sampled_from(["li-racine", "wang-van-ryzin"]),
    tied=st.booleans(),
    weighted=st.booleans(),
)
def test_estimates_errors_and_scores_equal_the_formula(
    seed, kernel, names, unordered, ordered, tied, weighted
):
    rng, rows = np.random.default_rng(seed), 80
    data = {name: rng.normal(size=rows).round(2 if tied else 12) for name in "xyz"}
    data |= {"u": rng.permutation(rows) % 3, "o": rng.permutation(rows) % 4}
    at = {name: values[:7] + (0.1 if name in "xyz" else 0) for name, values in data.items()}
    weight = rng.uniform(0.5, 3, rows) if weighted else np.ones(rows)
    bandwidth = {name: rng.uniform(0.3, 0.9) for name in names}
    kernels = {name: {"u": unordered, "o": ordered}.get(name, kernel) for name in names}
    tables = {
        name: category_weights(kernels[name], name == "o", 3 + (name == "o"), bandwidth[name])
        for name in set(names) & set("uo")
    }
    frame = pd.DataFrame(data | {"w": weight}).astype({"u": "category"})
    frame["o"] = pd.Categorical(frame["o"], ordered=True)
    fit = kernel_density(
        " + ".join(names), frame, bandwidth=bandwidth, kernel=kernels, weights="w", draws=0
    )

    quantity, share = asked(fit, **{name: at[name] for name in names}), weight / weight.sum()
    terms = pair_weights(at, data, bandwidth, kernel, tables)
    errors = (terms - (terms @ share)[:, None]) * share
    assert_allclose(quantity.estimate, terms @ share, rtol=1e-9, atol=1e-13)
    assert_allclose(quantity.se**2, (errors**2).sum(1) * rows / (rows - 1), rtol=1e-8, atol=1e-16)
    if not evaluator(fit).sample.score_widths.any():
        others = pair_weights(data, data, bandwidth, kernel, tables) * (1 - np.eye(rows)) @ share
        scores = evaluator(fit).leave_one_out_log_density()
        assert_allclose(np.exp(scores), others / (1 - share), rtol=1e-8, atol=1e-30)


@pytest.mark.parametrize("case", REFERENCE["fixed"], ids=lambda case: "+".join(case["columns"]))
def test_densities_equal_those_of_np(case):
    data = pd.DataFrame(REFERENCE["data"]).astype({"group": "category"})
    fit = kernel_density(
        " + ".join(case["columns"]),
        data,
        bandwidth=dict(zip(case["columns"], case["bandwidths"], strict=True)),
        kernel={c: "aitchison-aitken" if c == "group" else case["kernel"] for c in case["columns"]},
    )
    at = {name: REFERENCE["at"][name] for name in case["columns"]}
    assert_allclose(asked(fit, **at).estimate, case["density"], rtol=1e-9)


@pytest.mark.parametrize(
    ("names", "kernel"),
    [*(("x", kernel) for kernel in KERNELS), ("xy", "gaussian"), ("xyg", "biweight")],
)
def test_bins_err_by_under_a_ten_thousandth_of_the_range(names, kernel):
    rng, rows = np.random.default_rng(1), 40_000
    data = {
        "x": rng.lognormal(0, 0.6, rows),
        "y": rng.normal(size=rows),
        "g": rng.integers(2, size=rows),
    }
    data["x"][0] = 1e6
    at = {name: values[:60] for name, values in data.items()}
    bandwidth = {name: {"x": 0.08, "y": 0.2, "g": 0.1}[name] for name in names}
    frame = pd.DataFrame(data).astype({"g": bool})
    fit = kernel_density(" + ".join(names), frame, bandwidth=bandwidth, kernel=kernel, draws=0)

    terms = pair_weights(at, data, bandwidth, kernel, {"g": category_weights("", False, 2, 0.1)})
    exact, quantity = terms.mean(axis=1), asked(fit, **{name: at[name] for name in names})
    assert_allclose(quantity.estimate, exact, atol=1e-4 * exact.max())
    assert_allclose(quantity.se, terms.std(axis=1) / np.sqrt(rows), rtol=0.05)
    if kernel == "gaussian":
        others = (terms.sum(axis=1) - np.diag(terms)) / (rows - 1)
        scores = evaluator(fit).leave_one_out_log_density()[:60]
        assert_allclose(np.exp(scores), others, atol=3e-4 * exact.max())
        assert scores[0] == -np.inf


@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov", "uniform"])
def test_heaped_rows_score_the_probability_of_an_interval(kernel):
    y = np.random.default_rng(2).normal(size=150).round(1)
    fitted = evaluator(kernel_density("y", {"y": y}, bandwidth=0.4, kernel=kernel))
    width = fitted.sample.score_widths[0]
    for row in range(3):
        at = {"y": y[row] + width * ((np.arange(4000) + 0.5) / 4000 - 0.5)}
        expected = pair_weights(at, {"y": np.delete(y, row)}, {"y": 0.4}, kernel).mean()
        assert fitted.leave_one_out_log_density()[row] == pytest.approx(np.log(expected), abs=2e-5)


def test_scores_with_bounds_and_a_top_code_equal_refits():
    y = np.random.default_rng(3).exponential(size=200)
    options = {"bandwidth": 0.3, "bounds": (0, None), "top_code": 2.6, "draws": 0}
    scores = evaluator(kernel_density("y", {"y": y}, **options)).leave_one_out_log_density()
    for row in np.argsort(y)[[0, 100, 160, -1]]:
        refit = kernel_density("y", {"y": np.delete(y, row)}, **options)
        above = refit["estimate"]["mass_above_top_code"].item()
        expected = above if y[row] >= 2.6 else asked(refit, y=[y[row]]).estimate[0]
        assert np.exp(scores[row]) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("bounds", [None, (0, 1)])
@pytest.mark.parametrize("kernel", SMOOTH_KERNELS)
def test_the_derivative_is_that_of_the_estimate(kernel, bounds):
    y, at = np.random.default_rng(4).beta(1, 2, 200), np.linspace(0.013, 0.9, 12)
    fit = kernel_density("y", {"y": y}, bandwidth=0.07, kernel=kernel, bounds=bounds, draws=0)
    slopes, above, below = asked(fit, "y", y=at), asked(fit, y=at + 1e-7), asked(fit, y=at - 1e-7)
    assert_allclose(slopes.estimate, (above.estimate - below.estimate) / 2e-7, atol=1e-5)
    twin = (above.corrected.linear.estimate - below.corrected.linear.estimate) / 2e-7
    assert_allclose(slopes.corrected.linear.estimate, twin, atol=1e-5)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("bounds", [None, (0, None), (0, 9)])
def test_the_density_is_positive_and_integrates_to_one(kernel, bounds):
    y, at = np.random.default_rng(5).gamma(4, 0.5, 150), np.linspace(-3, 12, 15_001)
    at = (at[1:] + at[:-1]) / 2
    fit = kernel_density("y", {"y": y}, bandwidth=0.5, kernel=kernel, bounds=bounds, draws=0)
    density = asked(fit, y=at).estimate
    assert density.min() >= 0
    assert density.sum() * 1e-3 == pytest.approx(1, abs=2e-4 if kernel == "uniform" else 2e-5)
    assert bounds is None or not density[at < 0].any()


def test_a_bounded_density_of_mixed_variables_has_mass_one():
    rng = np.random.default_rng(6)
    data = {"x": rng.gamma(3, 0.3, 100), "y": rng.beta(2, 3, 100), "o": rng.integers(3, size=100)}
    fit = kernel_density(
        "x + y + ordered(o)", data, bandwidth="silverman", bounds={"x": (0, None), "y": (0, 1)}
    )
    x, y, o = np.meshgrid(np.arange(0.01, 5, 0.02), np.arange(0.005, 1, 0.01), [0, 1, 2])
    density = asked(fit, x=x.ravel(), y=y.ravel(), o=o.ravel()).estimate
    assert density.sum() * 0.02 * 0.01 == pytest.approx(1, abs=3e-4)


@pytest.mark.parametrize("rule", ["sheather-jones", "cv-ls", "cv-ml"])
def test_bounds_leave_no_bias_at_the_edge(rule):
    y = np.random.default_rng(7).exponential(size=50_000)
    fit = kernel_density("y", {"y": y}, bandwidth=rule, bounds=(0, None), draws=0)
    at = np.array([0, 0.02, 0.1])
    edge = asked(fit, y=at)
    assert (np.abs(edge.estimate - np.exp(-at)) < 3 * edge.se).all()
    assert edge.se.max() < 0.03
    assert fit["estimate"]["at_y"].min() == 0


def test_a_top_code_leaves_no_bump_and_reports_the_mass_above():
    y = np.random.default_rng(8).normal(size=20_000)
    fit = kernel_density("y", {"y": np.minimum(y, 1)}, top_code=1)
    at = np.linspace(-5, 1, 601)
    quantity, above = asked(fit, y=at), fit["estimate"]["mass_above_top_code"].item()
    assert above == pytest.approx(np.mean(y >= 1))
    assert integrate.simpson(quantity.estimate, x=at) == pytest.approx(1 - above, abs=1e-5)
    assert (np.abs(quantity.estimate - stats.norm.pdf(at)) < 3.5 * quantity.se)[400:].all()
    assert np.isnan(asked(fit, y=[1.1]).estimate[0]) and asked(fit, y=[1.1]).caveats


def test_a_column_of_top_codes_recovers_the_density_between_them():
    rng, at = np.random.default_rng(9), np.array([-1, 0.1, 0.5, 1.2, 1.5])
    data = {"y": rng.normal(size=30_000), "limit": rng.choice([0, 0.7, 1.5], 30_000)}
    fit = kernel_density("y", data, top_code="limit", draws=0)
    quantity = asked(fit, y=at)
    assert (np.abs(quantity.estimate - stats.norm.pdf(at)) < 3 * quantity.se).all()
    assert fit["estimate"]["mass_above_top_code"] == pytest.approx(stats.norm.sf(1.5), abs=0.008)


def test_standard_errors_with_bounds_and_top_codes_are_the_infinitesimal_jackknife():
    rng, at = np.random.default_rng(10), [0.05, 0.8, 1.4]
    data = {"y": rng.exponential(size=40), "limit": rng.choice([0.6, 1.0, 1.5], 40)}
    options = {
        "bandwidth": 0.8,
        "bounds": (0, None),
        "top_code": "limit",
        "weights": "w",
        "draws": 0,
    }

    def fitted(weight):
        return asked(kernel_density("y", data | {"w": weight}, **options), y=at)

    plain = fitted(np.ones(40))
    moves = (
        np.array([fitted(1 + 1e-6 * row).estimate - plain.estimate for row in np.eye(40)]) / 1e-6
    )
    assert_allclose(plain.se**2, (moves**2).sum(axis=0) * 40 / 39, rtol=1e-4)


@pytest.mark.parametrize("limits", [[2.0], [1.0, 2.0]])
def test_bins_agree_with_exact_sums_under_bounds_and_top_codes(limits, monkeypatch):
    rng, at = np.random.default_rng(13), np.linspace(0, 2, 21)
    data = {"y": rng.exponential(size=15_000), "limit": rng.choice(limits, 15_000)}
    fit = kernel_density("y", data, bounds=(0, None), top_code="limit", draws=0)
    binned = asked(fit, y=at)
    monkeypatch.setattr("bnpecon.classical.kernel_density_fit.MOST_EXACT", np.inf)
    monkeypatch.setattr("bnpecon.classical.tabulation._MOST_UNPOOLED", np.inf)
    exact = asked(fit, y=at)
    assert_allclose(binned.estimate, exact.estimate, atol=1e-4)
    assert_allclose(binned.se, exact.se, rtol=0.01)


def test_replicate_weights_give_the_spread_of_refits():
    rng, at = np.random.default_rng(14), [0.0, 0.5, 2.0]
    names = [f"r{number}" for number in range(8)]
    data = {name: rng.uniform(0.3, 1.7, 200) for name in ["w", *names]}
    data["y"], options = rng.exponential(size=200), {"bandwidth": 0.5, "top_code": 2.5, "draws": 0}
    design = {"weights": "w", "replicate_weights": names, "replicate_type": "brr"}
    quantity = asked(kernel_density("y", data, **options, **design), y=at)
    refits = [asked(kernel_density("y", data, weights=name, **options), y=at) for name in names]
    changes = np.array([refit.estimate for refit in refits]) - quantity.estimate
    assert_allclose(quantity.se**2, np.mean(changes**2, axis=0), rtol=1e-8)


def test_the_gaussian_twin_is_the_kernel_of_order_four():
    y, at = np.random.default_rng(11).normal(size=100), np.linspace(-2, 2, 5)
    u = (y - at[:, None]) / 0.4
    twin = asked(kernel_density("y", {"y": y}, bandwidth=0.4), y=at).corrected.linear.estimate
    assert_allclose(twin, np.mean((3 - u**2) / 2 * stats.norm.pdf(u), axis=1) / 0.4, rtol=1e-8)


def test_a_point_mass_is_reported_and_does_not_set_the_bandwidth():
    y = np.random.default_rng(12).lognormal(size=1000)
    with pytest.warns(bnp.BnpeconWarning, match=r"point mass: 80\.0% of the weight is at 0"):
        fit = kernel_density("y", {"y": np.append(y, np.zeros(4000))})
    assert fit["estimate"]["point_mass"].sel(point_mass_at=0) == pytest.approx(0.8)
    assert chosen(fit) == pytest.approx(chosen(kernel_density("y", {"y": y})))


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("x", {"bandwidth": 0}, "positive"),
        ("x", {"bandwidth": np.inf}, "finite"),
        ("x", {"bandwidth": "silvermann"}, "silverman"),
        ("x", {"bandwidth": "aic"}, "bandwidth rule"),
        ("x", {"bandwidth": {"z": 1}}, "'z'"),
        ("x + C(group)", {"bandwidth": {"group": 1.5}}, "from 0 to 1"),
        ("x", {"kernel": "gauss"}, "gaussian"),
        ("x", {"kernel": "li-racine"}, "does not suit"),
        ("x + C(group)", {"kernel": "wang-van-ryzin"}, "does not suit"),
        ("x + z", {"kernel": {"x": "uniform", "z": "cosine"}}, "share one kernel"),
        ("x", {"bounds": (0, None)}, "beyond bounds"),
        ("x", {"bounds": 0}, "must be a pair"),
        ("x + z", {"bounds": (-9, 9)}, "mapping"),
        ("x", {"subsample": 100}, "cross-validation"),
        ("x", {"top_code": -9}, "constant"),
    ],
)
def test_bad_options_are_refused_by_name(formula, options, message):
    with pytest.raises(bnp.InputError, match=message):
        kernel_density(formula, REFERENCE["data"], **options)
