"""The fitted function, its terms and its slopes are consistent with the stored draws."""

import numpy as np
import pytest
from scipy import stats

import bnpecon as bnp
from bnpecon.models import SmoothRegression
from tests.models.smooth.support import simulated

DATA = simulated(300, distinct=12)
NEW = simulated(8, seed=1).assign(x=lambda d: 0.9 * d.x, z=lambda d: 0.9 * d.z)


def fitted(formula, **options):
    return SmoothRegression(formula, DATA, **options).fit(draws=300, random_seed=1)


def drawn(fit, at=NEW, **options):
    return bnp.draws(fit, at, **options).to_numpy()


@pytest.fixture(scope="module")
def varying():
    return fitted("w ~ a + g + z | x", varying=["a", "g"])


@pytest.fixture(scope="module")
def additive():
    return fitted("w ~ a | x + z + g")


def test_a_curve_is_linear_between_knots_and_its_slope_a_mean_of_chords():
    fit = SmoothRegression("y ~ I(x ** 2)", DATA).fit(random_seed=1)
    knots, curve = (fit["posterior"][name].to_numpy() for name in ("location", "curve"))
    np.testing.assert_allclose(drawn(fit)[0, 0], np.interp(NEW.x**2, knots, curve[0, 0]))
    gaps, chords = np.diff(knots), np.diff(curve) / np.diff(knots)
    inner = (gaps[:-1] * chords[..., :-1] + gaps[1:] * chords[..., 1:]) / (gaps[:-1] + gaps[1:])
    slopes = np.dstack([chords[..., :1], inner, chords[..., -1:]])
    np.testing.assert_allclose(fit["posterior"]["slope"], slopes, atol=1e-10)
    at = {"x": np.unique(DATA.x)}
    np.testing.assert_allclose(drawn(fit, at, derivative="I(x ** 2)"), slopes, atol=1e-10)


def test_beyond_the_data_a_curve_goes_on_straight_with_a_warning():
    fit = fitted("y ~ x")
    with pytest.warns(bnp.BnpeconWarning, match="linearly"):
        beyond = drawn(fit, {"x": [-1]})
    first = fit["posterior"].isel(point=0)
    np.testing.assert_allclose(beyond[..., 0], first["curve"] - first["slope"])


def test_varying_coefficients_add_up_to_the_mean(varying):
    total = drawn(varying, term="Intercept") + NEW.a.to_numpy() * drawn(varying, term="a")
    total += varying["posterior"]["coefficient"].to_numpy() * NEW.z.to_numpy()
    for level in "qr":
        total += (NEW.g == level).to_numpy() * drawn(varying, term=f"g[{level}]")
    np.testing.assert_allclose(total, drawn(varying), atol=1e-10)


def test_additive_components_are_centred_and_add_up(additive):
    components = [drawn(additive, DATA, term=name) for name in "xz"]
    np.testing.assert_allclose(np.mean(components, axis=-1), 0, atol=1e-10)
    columns = np.array([DATA.a, DATA.g == "q", DATA.g == "r"], float)
    linear = additive["posterior"]["coefficient"].to_numpy() @ columns
    assert np.ptp(drawn(additive, DATA) - sum(components) - linear, axis=-1).max() < 1e-10


@pytest.mark.parametrize("name", ["x", "z", "a"])
@pytest.mark.parametrize("model", ["varying", "additive"])
def test_derivatives_and_average_effects_are_those_of_the_mean(request, model, name):
    fit = request.getfixturevalue(model)
    change = drawn(fit, NEW.assign(**{name: NEW[name] + 1e-6})) - drawn(fit)
    np.testing.assert_allclose(drawn(fit, derivative=name), change / 1e-6, atol=1e-6)
    average = drawn(fit, DATA, derivative=name).mean()
    assert bnp.effects(fit).loc[name, "estimate"] == pytest.approx(average)


def test_log_likelihood_and_predictions_are_normal_about_the_mean(varying):
    mean, sigma = drawn(varying, DATA), varying["posterior"]["sigma"].to_numpy()[..., None]
    expected = stats.norm.logpdf(DATA.w.to_numpy(), mean, sigma)
    np.testing.assert_allclose(varying["log_likelihood"]["w"], expected, atol=1e-10)
    predicted = bnp.with_predictive(varying, random_seed=1)["posterior_predictive"]["w"]
    assert stats.kstest(((predicted - mean) / sigma).to_numpy().ravel(), "norm").pvalue > 0.001
