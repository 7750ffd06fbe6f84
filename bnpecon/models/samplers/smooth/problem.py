"""The smooth regression as its samplers see it: priors and cross-products, with no rows left.

The *coefficients* are every curve's values at its knots, then the linear coefficients. The
*state* holds, in place of each value, the pair (value, slope of the chord that arrives there).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from bnpecon.core.arrays import Floats, Ints
from bnpecon.core.jit import vectorised


@dataclass(frozen=True)
class Walk:
    """The prior of one curve: its chord slopes are a random walk.

    The first value and first chord slope are normal with ``start_mean`` and ``start_covariance``.
    At inner knot ``k`` the slope changes by N(0, eta * ``steps[k - 1]``), and eta is inverse gamma.
    """

    gaps: Floats
    steps: Floats
    start_mean: Floats
    start_covariance: Floats
    eta_shape: float
    eta_scale: float

    @property
    def size(self) -> int:
        """The number of knots."""
        return len(self.gaps) + 1

    def to_state(self) -> sparse.csr_array:
        """The map from values to (value, slope) pairs. The first pair takes the first chord."""
        knot = np.arange(self.size)
        right = knot.clip(1)
        inverse = 1 / self.gaps[right - 1]
        rows = np.concatenate([2 * knot, 2 * knot + 1, 2 * knot + 1])
        values = np.concatenate([np.ones(self.size), inverse, -inverse])
        return sparse.csr_array((values, (rows, np.concatenate([knot, right, right - 1]))))


@dataclass(frozen=True)
class Problem:
    """A regression on curves and on linear terms whose coefficients are N(0, 1) a priori.

    With F the matrix that maps the state to the rows' means and W the rows' likelihood powers,
    ``gram`` is F'WF, ``moments`` F'Wy, ``squares`` y'Wy and ``count`` the trace of W.
    """

    walks: tuple[Walk, ...]
    gram: sparse.csr_array
    moments: Floats
    squares: float
    count: float
    variance_shape: float
    variance_scale: float

    @cached_property
    def starts(self) -> Ints:
        """Where each curve begins among the coefficients, and last, where the linear terms do."""
        return np.cumsum([0, *(walk.size for walk in self.walks)])

    @property
    def linear(self) -> int:
        """The number of linear coefficients."""
        return len(self.moments) - 2 * int(self.starts[-1])

    @cached_property
    def to_state(self) -> sparse.csr_array:
        """The map from the coefficients to the state."""
        curves = [walk.to_state() for walk in self.walks]
        return sparse.block_diag([*curves, sparse.eye_array(self.linear)], format="csr")

    def normal_equations(self) -> tuple[Floats, Floats]:
        """X'WX and X'Wy, with X the map from the coefficients to the rows' means."""
        gram = self.to_state.T @ self.gram @ self.to_state
        return np.ascontiguousarray(gram.toarray()), self.to_state.T @ self.moments

    def dispersed_start(self, rng: np.random.Generator) -> Floats:
        """Each curve's eta and then the noise variance, scattered so that R-hat means something."""
        etas = [
            np.median(walk.gaps) / np.median(np.r_[walk.steps, 1]) * np.exp(rng.normal(0, 2))
            for walk in self.walks
        ]
        return np.array([*etas, np.exp(rng.normal(-1, 1))])


@vectorised
def inner(left: Floats, right: Floats, start: int, stop: int) -> float:
    """The inner product over a range of positions."""
    total = 0.0
    # Unsigned, so that the loop has no check for negative indices and vectorises.
    for index in range(np.uint64(start), np.uint64(stop)):
        total += left[index] * right[index]
    return total
