"""Where an estimator reduces to one of R's survey package, the two agree."""

import json

import numpy as np
import pytest

import bnpecon as bnp
from bnpecon import classical
from tests.reference.survey_values import DESIGNS, FILE, frame

FROZEN = json.loads(FILE.read_text())
DATA = frame()
pytestmark = pytest.mark.parametrize("design", DESIGNS)


def assert_agrees(table, frozen, rows=slice(None)):
    for column in ("estimate", "se"):
        np.testing.assert_allclose(table[column], np.atleast_1d(frozen[column])[rows], rtol=1e-7)


def test_mean(design):
    options = DESIGNS[design][0]
    fit = classical.kernel_regression("y ~ x", DATA, degree=0, bandwidth=np.inf, **options)
    assert_agrees(bnp.predict(fit, {"x": [4.0]}), FROZEN[design]["mean"])


def test_linear_regression(design):
    fit = classical.series_regression("y ~ x + a + g", DATA, degree=1, **DESIGNS[design][0])
    assert_agrees(bnp.effects(fit), FROZEN[design]["regression"], slice(1, None))


def test_distribution_function(design):
    fit = classical.kernel_density("y", DATA, **DESIGNS[design][0])
    assert_agrees(bnp.cdf(fit, [1.5, 2.5]), FROZEN[design]["cdf"])
