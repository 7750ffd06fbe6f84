"""The design's variance and bootstrap against the textbook sum over sampling units."""

import numpy as np
import pytest
from scipy import sparse

from bnpecon.core.design import Design
from bnpecon.core.scores import Scores


def textbook_variance(influence, unit, stratum, units):
    variance = 0
    for label, size in units.items():
        totals = [influence[unit == each].sum(axis=0) for each in np.unique(unit[stratum == label])]
        totals = np.array(totals + [np.zeros(influence.shape[1])] * (size - len(totals)))
        variance += size * np.cov(totals.T)
    return variance


@pytest.mark.parametrize("width", [6, 400])
@pytest.mark.parametrize("clusters", [None, 30, 450])
def test_stratified_design_with_empty_units(width, clusters):
    rng, rows = np.random.default_rng(0), 900
    unit = np.arange(rows) % (clusters or rows)
    stratum, weights = unit % 3, rng.uniform(0.5, 2, rows)
    units = dict.fromkeys(range(3), (clusters or rows) // 3 + 2)
    design = Design(
        rows,
        "sampling",
        weights,
        cluster_labels=clusters and unit,
        stratum_labels=stratum,
        units=units,
    )
    features = sparse.random_array((rows, width), density=2 / width, rng=rng, format="csr")
    residual, loadings = rng.normal(stratum), rng.normal(size=(3, width))
    influence = (weights * residual)[:, None] * (features @ loadings.T)
    expected = textbook_variance(influence, unit, stratum, units)
    scores = Scores(design, features, residual)
    for form in (loadings, sparse.csr_array(loadings)):
        np.testing.assert_allclose(scores.variance(form), expected.diagonal(), rtol=1e-10)
    draws, scale = 8000, np.sqrt(np.outer(expected.diagonal(), expected.diagonal()))
    observed = np.cov(scores.errors(loadings, draws, seed=0).T)
    assert np.abs((observed - expected) / scale).max() < 4 * np.sqrt(2 / draws)
