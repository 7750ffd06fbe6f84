import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

from bnpecon.analysis.evaluators import evaluator
from bnpecon.classical import normal_density
from tests.classical.density_oracles import asked

Y = np.random.default_rng(0).gamma(5, size=60)
AT = np.array([1.0, 4.0, 9.0])


def test_the_density_has_the_samples_mean_and_deviation():
    fit, normal = normal_density("y", {"y": Y}), stats.norm(Y.mean(), Y.std(ddof=1))
    assert_allclose(asked(fit, y=AT).estimate, normal.pdf(AT))
    slopes = (normal.pdf(AT + 1e-5) - normal.pdf(AT - 1e-5)) / 2e-5
    assert_allclose(asked(fit, "y", y=AT).estimate, slopes, rtol=1e-7)


def test_a_top_code_gives_the_censored_likelihoods_maximum():
    limit = np.resize([4.0, 6.0, 7.0], len(Y))

    def loss(parameters):
        normal = stats.norm(*parameters)
        return -np.where(limit > Y, normal.logpdf(Y), normal.logsf(limit)).sum()

    best = optimize.minimize(loss, [5, 2], method="Nelder-Mead", tol=1e-9).x
    fit = normal_density("y", {"y": Y, "limit": limit}, top_code="limit")
    assert_allclose(fit["estimate"]["coefficient"], best * [1, np.sqrt(60 / 59)], rtol=1e-6)


@pytest.mark.parametrize("derivative", [None, "y"])
@pytest.mark.parametrize("top_code", [None, 6.0])
def test_standard_errors_are_the_infinitesimal_jackknife(top_code, derivative):
    def fitted(weight):
        fit = normal_density("y", {"y": Y, "w": weight}, weights="w", top_code=top_code, draws=0)
        return asked(fit, derivative, y=AT)

    plain = fitted(np.ones(len(Y)))
    moves = [(fitted(1 + 1e-6 * row).estimate - plain.estimate) / 1e-6 for row in np.eye(len(Y))]
    assert_allclose(plain.se**2, np.sum(np.square(moves), axis=0) * 60 / 59, rtol=1e-4)


def test_scores_equal_refits():
    weight = np.random.default_rng(1).uniform(1, 3, len(Y))
    scores = evaluator(normal_density("y", {"y": Y, "w": weight}, weights="w"))
    for row, score in enumerate(scores.leave_one_out_log_density()[:4]):
        refit = normal_density(
            "y", {"y": np.delete(Y, row), "w": np.delete(weight, row)}, weights="w"
        )
        assert np.exp(score) == pytest.approx(asked(refit, y=[Y[row]]).estimate[0], rel=1e-10)


def test_censored_scores_are_close_to_refits():
    scores = evaluator(normal_density("y", {"y": Y}, top_code=8.5)).leave_one_out_log_density()
    exact = []
    for row, value in enumerate(Y):
        refit = normal_density("y", {"y": np.delete(Y, row)}, top_code=8.5, draws=0)
        normal = stats.norm(*refit["estimate"]["coefficient"].values)
        exact.append(normal.logpdf(value) if value < 8.5 else normal.logsf(8.5))
    # Leaving a row out costs about two in all, one for each parameter; a Newton step finds 90%.
    assert scores.sum() == pytest.approx(np.sum(exact), abs=0.2)
