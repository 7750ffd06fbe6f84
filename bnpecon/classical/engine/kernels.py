"""The eight continuous kernels, each with unit variance, so that a bandwidth means one thing."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bnpecon.core.arrays import Floats
from bnpecon.core.errors import check_choice
from bnpecon.core.fastmath import exp
from bnpecon.core.jit import inlined, vectorised

GAUSSIAN, UNIFORM, EPANECHNIKOV, BIWEIGHT, TRIWEIGHT, TRIANGULAR, COSINE, PARZEN = range(8)

# Ten standard deviations out, the Gaussian has fallen to 2e-22 of its height.
GAUSSIAN_REACH = 10.0


class Kernel(NamedTuple):
    """A symmetric density k with unit variance: ``k(u) = height * shape(u / reach)``.

    Attributes
    ----------
    code
        Names the kernel in compiled code.
    reach
        The radius of the support; for the Gaussian, the radius beyond which sums may ignore it.
    height
        k(0).
    roughness
        The integral of k².
    smoothness
        The order of the first derivative that jumps: 0 for the uniform, infinite for the Gaussian.
    """

    name: str
    code: int
    reach: float
    height: float
    roughness: float
    smoothness: float

    @property
    def support(self) -> float:
        """The radius beyond which k is exactly zero."""
        return math.inf if self.code == GAUSSIAN else self.reach

    def value(self, u: ArrayLike) -> Floats:
        """Return k(u)."""
        return self._apply(u, slope=False)

    def derivative(self, u: ArrayLike) -> Floats:
        """Return k'(u), which is taken to be zero at a jump or a peak."""
        return self._apply(u, slope=True)

    def _apply(self, u: ArrayLike, slope: bool) -> Floats:
        flat = np.require(np.ravel(u), np.float64, ("C", "W"))
        values = np.full(flat.size, self.height / self.reach if slope else self.height)
        multiply = multiply_by_slope if slope else multiply_by_shape
        multiply(self.code, flat, 1 / self.reach, values, flat.size)
        return values.reshape(np.shape(u))


def _compact(
    name: str, code: int, variance: float, height: float, roughness: float, smoothness: int
) -> Kernel:
    """Rescale a kernel whose constants are given for the support [-1, 1]."""
    reach = variance**-0.5
    return Kernel(name, code, reach, height / reach, roughness / reach, smoothness)


KERNELS = {
    kernel.name: kernel
    for kernel in (
        Kernel(
            "gaussian", GAUSSIAN, GAUSSIAN_REACH, math.tau**-0.5, (2 * math.tau) ** -0.5, math.inf
        ),
        _compact("epanechnikov", EPANECHNIKOV, 1 / 5, 3 / 4, 3 / 5, 1),
        _compact("uniform", UNIFORM, 1 / 3, 1 / 2, 1 / 2, 0),
        _compact("triangular", TRIANGULAR, 1 / 6, 1, 2 / 3, 1),
        _compact("biweight", BIWEIGHT, 1 / 7, 15 / 16, 5 / 7, 2),
        _compact("triweight", TRIWEIGHT, 1 / 9, 35 / 32, 350 / 429, 3),
        _compact("cosine", COSINE, 1 / 3 - 2 / math.pi**2, 1, 3 / 4, 2),
        _compact("parzen", PARZEN, 1 / 12, 4 / 3, 302 / 315, 3),
    )
}


def get_kernel(name: str) -> Kernel:
    """Return the kernel of this name, or refuse the name."""
    check_choice("kernel", name, KERNELS)
    return KERNELS[name]


@inlined
def _room(t: float) -> float:
    room = 1.0 - t * t
    return room if room > 0.0 else 0.0


@vectorised
def multiply_by_shape(code: int, gaps: Floats, scale: float, weights: Floats, size: int) -> None:
    """Multiply the first `size` weights by the kernel's shape, which is one at zero.

    The shape is taken at ``t = gaps * scale``, where ``scale = 1 / (bandwidth * reach)``. Each
    kernel has a loop of its own, since a branch inside one would keep it from being vectorised.
    """
    if code == GAUSSIAN:
        rate = -0.5 * (GAUSSIAN_REACH * scale) ** 2
        for j in range(size):
            weights[j] *= exp(rate * gaps[j] * gaps[j])
    elif code == EPANECHNIKOV:
        for j in range(size):
            weights[j] *= _room(gaps[j] * scale)
    elif code <= TRIWEIGHT:
        for j in range(size):
            room = _room(gaps[j] * scale)
            smooth = room * room * (room if code == TRIWEIGHT else 1.0)
            weights[j] *= (1.0 if room > 0.0 else 0.0) if code == UNIFORM else smooth
    elif code == COSINE:
        for j in range(size):
            t = gaps[j] * scale
            weights[j] *= math.cos(0.5 * math.pi * t) ** 2 if abs(t) < 1.0 else 0.0
    else:
        for j in range(size):
            t = abs(gaps[j] * scale)
            rest = 1.0 - t if t < 1.0 else 0.0
            cubic = 1.0 - 6.0 * t * t * rest if t < 0.5 else 2.0 * rest * rest * rest
            weights[j] *= rest if code == TRIANGULAR else cubic


@vectorised
def multiply_by_slope(code: int, gaps: Floats, scale: float, weights: Floats, size: int) -> None:
    """Multiply the first `size` weights by the shape's derivative in t = ``gaps * scale``."""
    for j in range(size):
        t = gaps[j] * scale
        room, sign, rest = 1.0 - t * t, np.sign(t), 1.0 - abs(t)
        if code == GAUSSIAN:
            slope = -(GAUSSIAN_REACH**2) * t * math.exp(-0.5 * (GAUSSIAN_REACH * t) ** 2)
        elif room <= 0.0 or code == UNIFORM:
            slope = 0.0
        elif code <= TRIWEIGHT:
            slope = -2.0 * (code - UNIFORM) * t * math.pow(room, code - UNIFORM - 1.0)
        elif code == COSINE:
            slope = -0.5 * math.pi * math.sin(math.pi * t)
        elif code == TRIANGULAR:
            slope = -sign
        else:
            slope = t * (6.0 - 18.0 * rest) if rest > 0.5 else -6.0 * sign * rest * rest
        weights[j] *= slope
