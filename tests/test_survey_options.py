"""Every estimator honours each survey option, or refuses it by name."""

import numpy as np
import pytest

import bnpecon as bnp
from bnpecon.intake import Survey
from tests.simulated import POINTS, assert_same_fit, clean_fit, every, survey

REPLICATES = [f"replicate{number}" for number in range(8)]


def designed():
    """Every option matters here: weights, schools and areas all go with the outcome."""
    data = survey()
    rank = data["y"].rank(method="first").astype(int) - 1
    data = data.assign(
        count=1 + 3 * (rank > 150), school=rank // 30, area=rank // 60, late=rank > 40
    )
    for number, name in enumerate(REPLICATES):
        data[name] = np.where(rank * 8 // 300 == number, 0, 8 / 7)
    return data


def first_of_its_kind(case):
    return not case.is_bayesian or case.formula in ("y", "y ~ x")


def changes(fit, other):
    first, second = (bnp.predict(each, POINTS)[["estimate", "se"]] for each in (fit, other))
    return np.abs(first - second).div(second["se"], axis=0).max(axis=None)


# Each option, and what it is added to.
OPTIONS = {
    "weights": ("count", {}),
    "weight_type": ("frequency", {"weights": "count"}),
    "cluster": ("school", {}),
    "strata": ("area", {"cluster": "school"}),
    "replicate_weights": ("replicate", {}),
    "replicate_type": ("brr", {"replicate_weights": "replicate"}),
    "replicate_scale": (3.0, {"replicate_weights": "replicate"}),
    "subset": ("late", {}),
    "top_code": (1.75, {}),
}


def test_all_options_are_tried():
    assert OPTIONS.keys() == Survey.__annotations__.keys()


@pytest.mark.filterwarnings("ignore::bnpecon.BnpeconWarning")
@every(first_of_its_kind)
def test_no_option_is_ignored(case):
    # With one seed, a fit that ignored an option would be the same to the last digit.
    data, fits = designed(), {(): clean_fit(case)}
    for option, (value, base) in OPTIONS.items():
        options = tuple((base | {option: value}).items())
        try:
            fits[options] = case.fit(data, **dict(options))
        except bnp.InputError as error:
            assert option in str(error)
            continue
        if (key := tuple(base.items())) in fits:
            assert changes(fits[options], fits[key]) > 1e-3, option


@every(lambda case: not case.is_bayesian)
def test_zero_weight_is_a_subpopulation(case):
    data = survey().assign(chosen=lambda d: d["school"] > 3)
    design = {"weights": "weight", "cluster": "school", "strata": "area", "draws": 0}
    zeroed = data.assign(weight=data["weight"] * data["chosen"])
    assert_same_fit(case, case.fit(zeroed, **design), case.fit(data, subset="chosen", **design))
