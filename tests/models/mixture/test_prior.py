"""Priors and options: their defaults, and what is refused."""

import dataclasses

import numpy as np
import pytest

from bnpecon import InputError
from bnpecon.models import (
    DirichletMixture,
    DirichletMixturePrior,
    FiniteMixture,
    FiniteMixturePrior,
)

RNG = np.random.default_rng(1)
DATA = {"y": RNG.normal(size=50), "x": RNG.normal(size=50), "g": ["a", "b"] * 25}


def test_the_default_follows_the_units():
    prior, moved = (FiniteMixture("y", {"y": y}).prior for y in (DATA["y"], 1e3 * DATA["y"] + 7))
    assert moved.mean == pytest.approx(1e3 * prior.mean + 7)
    assert moved.mean_sd == pytest.approx(1e3 * prior.mean_sd)
    assert moved.variance_scale == pytest.approx(1e6 * prior.variance_scale)


def test_frequency_weights_give_the_prior_of_repeated_rows():
    y, times = np.round(DATA["y"], 1), np.arange(1, 51)
    weighted = FiniteMixture("y", {"y": y, "w": times}, weights="w", weight_type="frequency")
    assert weighted.prior == FiniteMixture("y", {"y": y.repeat(times)}).prior


def test_the_paper():
    values = {"mean": 0, "mean_sd": 10, "variance_shape": 2.5, "variance_scale": 0.75}
    assert FiniteMixture("y", DATA, prior="paper").prior == FiniteMixturePrior(
        **values, dirichlet=2
    )
    assert DirichletMixture("y", DATA, prior="paper").options["concentration"] == 1
    assert DirichletMixture("y", DATA, prior="paper", concentration=3).options["concentration"] == 3


def test_priors_are_frozen_and_hashable():
    prior = FiniteMixturePrior(mean=np.array([[1, 2], [3, 4]]))
    assert prior in {FiniteMixturePrior(mean=[[1, 2], [3, 4]])}
    with pytest.raises(dataclasses.FrozenInstanceError):
        prior.mean = 0


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("mean", np.nan),
        ("mean", "0"),
        ("mean", [[1], [2, 3]]),
        ("mean_sd", 0),
        ("variance_scale", [1, -1]),
        ("variance_shape", None),
        ("dirichlet", []),
    ],
)
def test_bad_hyperparameters(field, value):
    with pytest.raises(InputError, match=field):
        FiniteMixturePrior(**{field: value})


@pytest.mark.parametrize(
    ("model", "formula", "options", "message"),
    [
        (FiniteMixture, "y", {"components": 0}, "components"),
        (FiniteMixture, "y", {"components": 10**7}, "fewer components"),
        (FiniteMixture, "y", {"prior": "flat"}, "FiniteMixturePrior"),
        (FiniteMixture, "y", {"prior": DirichletMixturePrior()}, "FiniteMixturePrior"),
        (FiniteMixture, "y", {"prior": FiniteMixturePrior(mean=[1, 2])}, "5 numbers"),
        (FiniteMixture, "y + x", {"prior": FiniteMixturePrior(mean=[1, 2, 3])}, "each variable"),
        (FiniteMixture, "y + g", {}, "'g'"),
        (FiniteMixture, "y + x", {"top_code": 1}, "top_code"),
        (FiniteMixture, "y", {"top_code": "y"}, "Every row"),
        (DirichletMixture, "y", {"truncation": 1}, "truncation"),
        (DirichletMixture, "y", {"concentration": 0}, "concentration"),
        (DirichletMixture, "y", {"prior": DirichletMixturePrior(mean=[1, 2])}, "a number"),
        (
            DirichletMixture,
            "y",
            {"concentration": 1, "prior": DirichletMixturePrior(concentration_rate=1)},
            "one or the other",
        ),
    ],
)
def test_bad_options(model, formula, options, message):
    with pytest.raises(InputError, match=message):
        model(formula, DATA, **options)
