r"""What the mixture samplers share: the data, the prior and the parameters, as plain arrays.

The model in D dimensions, with K components, is

$$y \sim \sum_k w_k N(\mu_k, \Sigma_k), \quad \mu_k \sim N(m_k, \mathrm{diag}\, V_k),
\quad \Sigma_k \sim IW(2 a_k + D - 1, \; 2\, \mathrm{diag}\, b_k),$$

so that each variance is inverse gamma with shape a and scale b. The weights are Dirichlet, or
come from breaking a stick K - 1 times.
"""

from typing import Any, NamedTuple

import numpy as np

from bnpecon.core.arrays import Floats
from bnpecon.core.jit import internal

_SCALARS = 3

Axes = tuple[int, ...]
"""``(0, ..., D - 1)``. A tuple's length is part of its type, so compiled code that takes this
knows D and has no loops left over the one dimension of most fits."""


class WeightedCells(NamedTuple):
    """Distinct points, as (dimension, cell), and the power of each in the likelihood.

    The first ``observed`` cells are values. The others are limits that a value exceeded.
    """

    points: Floats
    power: Floats
    observed: int
    axes: Axes


class Hyperparameters(NamedTuple):
    """The prior, with a row per component.

    With ``sticks`` the weights are broken from a stick and ``dirichlet`` is unused. The
    concentration is then gamma with the given shape and rate, or fixed where the shape is zero.
    """

    mean: Floats
    mean_variance: Floats
    shape: Floats
    scale: Floats
    dirichlet: Floats
    sticks: bool
    concentration_shape: float
    concentration_rate: float

    @property
    def is_exchangeable(self) -> bool:
        """Whether the components' labels mean nothing."""
        parts = self.mean, self.mean_variance, self.shape, self.scale, self.dirichlet
        return not self.sticks and all(np.all(part == part[0]) for part in parts)


class Mixture(NamedTuple):
    """One value of the parameters, or several along leading axes.

    ``normals[k]`` has D + 1 rows: the upper Cholesky factor U of the covariance U'U, then the
    mean. ``concentration`` has length one, so that compiled code can change it in place.
    """

    weight: Floats
    normals: Floats
    concentration: Floats

    @classmethod
    def from_moments(
        cls, weight: Floats, mean: Floats, covariance: Floats, concentration: float
    ) -> "Mixture":
        """From (component,), (component, D) and (component, D, D) arrays."""
        factor = np.linalg.cholesky(covariance).swapaxes(-1, -2)
        normals = np.ascontiguousarray(np.concatenate([factor, mean[:, None]], axis=1))
        return cls(np.array(weight, dtype=float), normals, np.array([float(concentration)]))

    @property
    def mean(self) -> Floats:
        """The components' means."""
        return self.normals[..., -1, :]

    @property
    def covariance(self) -> Floats:
        """The components' covariance matrices."""
        factor = self.normals[..., :-1, :]
        return factor.swapaxes(-1, -2) @ factor

    def copy(self) -> "Mixture":
        """A copy that shares no memory."""
        return Mixture(*(part.copy() for part in self))

    def take(self, index: Any) -> "Mixture":
        """Some of the draws."""
        return Mixture(*(part[index] for part in self))

    def empty_trace(self, draws: int) -> Floats:
        """Room for ``record`` to write this many draws."""
        return np.zeros((draws, _SCALARS + self.weight.size + self.normals.size))

    def unpack(self, trace: Floats) -> dict[str, np.ndarray]:
        """The columns of a trace of mixtures of this one's size, by name."""
        split = _SCALARS + self.weight.size
        return {
            "log_likelihood": trace[:, 0],
            "occupied": trace[:, 1].astype(np.int64),
            "concentration": trace[:, 2],
            "weight": trace[:, _SCALARS:split],
            "normals": trace[:, split:].reshape(-1, *self.normals.shape),
        }

    @classmethod
    def from_draws(cls, drawn: dict[str, np.ndarray]) -> "Mixture":
        """All chains' draws along one axis."""
        return cls(*(drawn[name].reshape(-1, *drawn[name].shape[2:]) for name in cls._fields))


@internal
def record(state: Mixture, log_likelihood: float, occupied: int, row: Floats) -> None:
    """Write one draw as a row of a trace."""
    row[0], row[1], row[2] = log_likelihood, occupied, state.concentration[0]
    for k in range(len(state.weight)):
        row[_SCALARS + k] = state.weight[k]
    for place, value in enumerate(state.normals.flat):
        row[_SCALARS + len(state.weight) + place] = value


@internal
def copy_normal(axes: Axes, source: Floats, target: Floats) -> None:
    """Copy one component's factor and mean."""
    for row in range(len(axes) + 1):
        for column in range(len(axes)):
            target[row, column] = source[row, column]
