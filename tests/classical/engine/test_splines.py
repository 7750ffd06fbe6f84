import numpy as np
import pytest
from scipy.integrate import quad
from scipy.interpolate import BSpline

from bnpecon.classical.engine.expansion import Expansion, Term
from bnpecon.classical.engine.splines import PenalisedSplines, TruncatedPowers

BREAKS = (-1.0, -0.2, 0.0, 0.1, 1.5, 4.0)


@pytest.mark.parametrize("degree", [1, 2, 3, 4, 5])
@pytest.mark.parametrize("derivative", [None, "x"])
def test_b_splines_are_scipys(degree, derivative):
    basis, x = TruncatedPowers(BREAKS, degree), np.append(np.linspace(-2, 5, 40), BREAKS)
    ours = Expansion([Term({"x": basis})]).matrix({"x": x}, derivative).toarray()
    theirs = BSpline(basis.knots, np.eye(basis.size), degree)(x, nu=int(derivative == "x"))
    np.testing.assert_allclose(ours, theirs, atol=1e-10)


def test_roughness_is_the_integral_of_the_squared_second_derivative():
    basis = PenalisedSplines(BREAKS)
    coefficient = np.random.default_rng(0).normal(size=basis.size)
    curve = BSpline(basis.knots, basis.reduction(True) @ coefficient, 3)
    integral, _ = quad(lambda x: curve(x, nu=2) ** 2, -1, 4, points=BREAKS)
    assert coefficient[2:] @ basis.roughness @ coefficient[2:] == pytest.approx(integral)
