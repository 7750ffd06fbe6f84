import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bnpecon as bnp
from bnpecon.analysis.evaluators import evaluator
from bnpecon.classical import kernel_density
from tests.classical import density_oracles as oracles
from tests.classical.density_oracles import asked, category_weights, chosen
from tests.classical.test_kernel_density import REFERENCE

CRITERIA = {"cv-ls": oracles.least_squares, "cv-ml": oracles.likelihood}
RULES = ["sheather-jones", "silverman", "normal-reference", "robust-reference", *CRITERIA]


def bandwidth(values, rule="sheather-jones", **options):
    return chosen(kernel_density("y", {"y": values}, bandwidth=rule, draws=0, **options))["y"]


def modes(fit, low, high):
    density = asked(fit, y=np.linspace(low, high, 500)).estimate
    return np.sum((density[1:-1] > density[2:]) & (density[1:-1] > density[:-2]))


def test_rules_give_the_published_values(men, women):
    expected = {"robust-reference": 0.0896, "normal-reference": 0.0917, "silverman": 0.0762}
    for rule, value in (expected | {"sheather-jones": 0.0827}).items():
        assert bandwidth(men["log_wage"], rule) == pytest.approx(value, abs=5e-5)
    assert bandwidth(women["log_wage"]) == pytest.approx(0.0804, abs=5e-5)
    # R interpolates its quartiles, which puts its scale 0.7% below ours for these 300 rows.
    assert bandwidth(REFERENCE["data"]["x"]) == pytest.approx(REFERENCE["sheather_jones"], rel=5e-3)


@pytest.mark.parametrize("case", REFERENCE["searched"], ids=lambda case: "+".join(case["columns"]))
def test_cross_validation_scores_as_well_as_np(case):
    data, names = {name: np.array(x) for name, x in REFERENCE["data"].items()}, case["columns"]
    fit = kernel_density(
        " + ".join(names),
        pd.DataFrame(data).astype({"group": "category"}),
        bandwidth=case["rule"],
        kernel="aitchison-aitken" if "group" in names else None,
    )

    def score(values):
        table = category_weights("aitchison-aitken", False, 3, values.get("group", 0))
        return CRITERIA[case["rule"]](data, values, tables={"group": table})

    ours, theirs = score(chosen(fit)), score(dict(zip(names, case["bandwidths"], strict=True)))
    assert ours <= theirs + 1e-6 * abs(theirs)
    assert fit["estimate"]["cv_score"] == pytest.approx(ours, rel=1e-4)


@pytest.mark.parametrize("rule", CRITERIA)
@pytest.mark.parametrize("names", ["x", "xy", "xo", "xyz", "o"])
@pytest.mark.parametrize("clusters", [3, 60])
def test_criteria_are_weighted_and_leave_out_whole_clusters(rule, names, clusters):
    rng, rows = np.random.default_rng(1), 240
    cluster, weight = rng.integers(clusters, size=rows), rng.uniform(0.5, 3, rows)
    data = {name: rng.normal(size=rows) + rng.normal(0, 0.5, 60)[cluster] for name in "xyz"}
    data["o"] = rng.binomial(3, 0.4, rows)
    formula = " + ".join(names).replace("o", "ordered(o)")
    fit = kernel_density(
        formula,
        data | {"w": weight, "c": cluster},
        bandwidth=rule,
        weights="w",
        cluster="c",
        draws=0,
    )

    def score(values):
        table = category_weights("li-racine", True, 4, values.get("o", 0))
        return CRITERIA[rule](data, values, weight, cluster, {"o": table})

    best = chosen(fit)
    assert fit["estimate"]["cv_score"] == pytest.approx(score(best), rel=1e-4)
    for name in names:
        for factor in (0.9, 1.1):
            assert score(best | {name: best[name] * factor}) >= score(best) - 1e-6


@pytest.mark.parametrize("kernel", list(oracles.SHAPES))
@pytest.mark.parametrize("names", ["x", "xyz"])
def test_least_squares_of_compact_kernels_is_the_integrated_square(kernel, names):
    data = dict(zip("xyz", np.random.default_rng(2).normal(size=(3, 60)), strict=True))
    fit = kernel_density(" + ".join(names), data, bandwidth="cv-ls", kernel=kernel, draws=0)
    best, at, overlaps = chosen(fit), np.linspace(-9, 9, 18_001), 1.0
    for name in names:
        curves = oracles.pair_weights({name: at}, data, {name: best[name]}, kernel)
        overlaps = overlaps * (curves.T @ curves) * 1e-3
    pairs = oracles.pair_weights(data, data, best, kernel)
    expected = overlaps.mean() - 2 * (pairs.sum() - np.trace(pairs)) / (60 * 59)
    assert fit["estimate"]["cv_score"] == pytest.approx(
        expected, rel=5e-3 if kernel == "uniform" else 1e-4
    )


def test_the_search_finds_the_lower_of_several_minima():
    several, grid = 0, np.geomspace(0.03, 1.5, 80)
    for seed in range(8):
        rng = np.random.default_rng(seed)
        y = rng.normal(size=70)
        y = np.append(y, y[:22] + rng.normal(0, 0.04, 22))
        scores = np.array([oracles.least_squares({"y": y}, {"y": h}) for h in grid])
        several += np.sum((scores[1:-1] < scores[2:]) & (scores[1:-1] < scores[:-2])) > 1
        assert oracles.least_squares({"y": y}, {"y": bandwidth(y, "cv-ls")}) <= scores.min() + 1e-6
    assert several


@pytest.mark.parametrize("rule", CRITERIA)
def test_cross_validation_survives_the_heaps_of_real_wages(rule, men, women):
    for workers in (men, women):
        assert 0.5 < bandwidth(workers["log_wage"], rule) / bandwidth(workers["log_wage"]) < 2


@pytest.mark.parametrize("rule", ["sheather-jones", *CRITERIA])
def test_heaps_make_no_comb(rule):
    rng = np.random.default_rng(3)
    z = rng.normal(size=30_000)
    for y in (
        z.round(1),
        (2 * z).round() / 2,
        np.where(rng.random(30_000) < 0.3, (2 * z).round() / 2, z),
    ):
        assert modes(kernel_density("y", {"y": y}, bandwidth=rule, draws=0), -2, 2) == 1
    wages = {"y": bnp.datasets.cps()["log_wage"]}
    assert modes(kernel_density("y", wages, bandwidth=rule, draws=0), 1.5, 4.2) <= 2
    assert bandwidth(np.repeat(z[:300], 3), rule) > 0.15
    assert bandwidth(np.tile(z.round(), 2) + rng.normal(0, 1e-13, 60_000), rule) > 0.69


@pytest.mark.parametrize("rule", ["sheather-jones", *CRITERIA])
def test_fine_structure_survives_light_rounding(rule):
    rng = np.random.default_rng(4)
    z = rng.normal(size=10_000)
    claw = np.where(rng.random(10_000) < 0.5, z, rng.integers(5, size=10_000) / 2 - 1 + z / 10)
    assert bandwidth(claw.round(2), rule) == pytest.approx(bandwidth(claw, rule), rel=0.1)
    assert bandwidth(claw, rule) < 0.06


@pytest.mark.parametrize("rule", RULES)
def test_bandwidths_follow_units_and_ignore_order_and_the_form_of_repeats(rule):
    rng = np.random.default_rng(5)
    y, count = rng.gamma(3, size=400), rng.integers(1, 4, 400)
    plain = bandwidth(np.repeat(y, count), rule)
    assert bandwidth(rng.permutation(np.repeat(y, count)) * 1000 + 1e9, rule) == pytest.approx(
        1000 * plain, rel=1e-6
    )
    fit = kernel_density(
        "y", {"y": y, "w": count}, bandwidth=rule, weights="w", weight_type="frequency"
    )
    assert chosen(fit)["y"] == pytest.approx(plain, rel=1e-9)


@pytest.mark.parametrize("rows", [500, 50_000])
@pytest.mark.parametrize("rule", [rule for rule in RULES if rule != "normal-reference"])
def test_a_far_outlier_leaves_the_bandwidth_alone(rule, rows):
    y = np.random.default_rng(6).normal(size=rows)
    assert bandwidth(np.append(y, 1e6), rule) == pytest.approx(bandwidth(y, rule), rel=0.08)


def test_a_subsample_is_rescaled_to_the_whole():
    data = dict(zip("xyz", np.random.default_rng(7).normal(size=(3, 30_000)), strict=True))
    fit = kernel_density("x + y + z", data, bandwidth="cv-ls", subsample=900, draws=0)
    best = (4 / 5 / 30_000) ** (1 / 7)
    assert np.prod(list(chosen(fit).values())) ** (1 / 3) == pytest.approx(best, rel=0.25)


def test_profiles_of_the_criterion_are_least_at_the_chosen_bandwidths():
    fit = kernel_density("x + z + C(group)", REFERENCE["data"], bandwidth="cv-ls", draws=0)
    profiles = evaluator(fit).criterion()
    least = profiles.loc[profiles.groupby("variable", sort=False)["criterion"].idxmin()]
    assert_allclose(least["value"], list(chosen(fit).values()), rtol=0.02, atol=0.002)
