import numpy as np
import pytest

from bnpecon.classical.engine.kernels import KERNELS, get_kernel
from bnpecon.core.errors import InputError


@pytest.mark.parametrize("kernel", KERNELS.values(), ids=KERNELS)
def test_constants_match_quadrature(kernel):
    edges = np.linspace(-kernel.reach, kernel.reach, 200_001)
    u, step = (edges[1:] + edges[:-1]) / 2, edges[1] - edges[0]
    k = kernel.value(u)
    integrals = step * np.array([k.sum(), k @ u**2, k @ k])
    np.testing.assert_allclose(integrals, [1, 1, kernel.roughness], rtol=1e-8)
    assert kernel.value(0.0) == pytest.approx(kernel.height)
    assert kernel.value(1.001 * min(kernel.support, 1e3)) == 0


@pytest.mark.parametrize("kernel", KERNELS.values(), ids=KERNELS)
def test_derivative_matches_differences(kernel):
    u = np.linspace(-4, 4, 100)
    differences = (kernel.value(u + 1e-6) - kernel.value(u - 1e-6)) / 2e-6
    np.testing.assert_allclose(kernel.derivative(u), differences, atol=1e-7)


def test_unknown_kernel_gets_the_nearest_name():
    with pytest.raises(InputError, match="epanechnikov"):
        get_kernel("epanechnikow")
