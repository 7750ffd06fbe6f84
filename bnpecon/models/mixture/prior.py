"""Hyperparameters of the mixtures."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields, replace
from typing import Any, Self

import numpy as np

from bnpecon.core.arrays import Floats
from bnpecon.core.errors import InputError, check_positive
from bnpecon.models.mixture.data import Standardised
from bnpecon.models.samplers.mixture.state import Hyperparameters

Numbers = float | Sequence[float] | Sequence[Sequence[float]]

_MEAN_REACH = 2.5
_VARIANCE_SCALE = 0.25
_PAPER: dict[str, Any] = {"mean": 0, "mean_sd": 10, "variance_shape": 2.5, "variance_scale": 0.75}


def _frozen(array: Floats) -> Any:
    return tuple(map(_frozen, array)) if array.ndim else float(array)


@dataclass(frozen=True, kw_only=True)
class MixturePrior:
    """What the priors of both mixtures share: the distribution of a component."""

    mean: Numbers | None = None
    mean_sd: Numbers | None = None
    variance_shape: Numbers = 2.0
    variance_scale: Numbers | None = None

    def __post_init__(self) -> None:
        for field in fields(self):
            if (value := getattr(self, field.name)) is None and field.default is None:
                continue
            try:
                array = np.asarray(value)
            except ValueError:  # ragged
                array = np.array(None)
            kind = "finite" if field.name == "mean" else "positive"
            numeric = array.dtype.kind in "iuf" and array.size and np.isfinite(array).all()
            if not numeric or (kind == "positive" and array.min() <= 0):
                raise InputError(f"{field.name} must be one or more {kind} numbers, not {value!r}.")
            object.__setattr__(self, field.name, _frozen(array))

    def scaled_to(self, data: Standardised) -> Self:
        """The same prior with its open fields filled in."""
        heaps = np.array([margin.heap_scale() for margin in data.margins])
        defaults = {
            "mean": data.centre,
            "mean_sd": _MEAN_REACH * np.array([margin.summary[2] for margin in data.margins]),
            "variance_scale": np.maximum(_VARIANCE_SCALE * len(heaps), heaps) * data.unit**2,
        }
        missing: dict[str, Any] = {
            name: value.squeeze() for name, value in defaults.items() if getattr(self, name) is None
        }
        return replace(self, **missing)

    def _table(self, name: str, components: int, size: int, by_component: bool) -> Floats:
        """A field as (component, variable); with ``size`` zero, as (component,)."""
        array, full = np.array(getattr(self, name)), (components, size) if size else (components,)
        allowed: dict[tuple[int, ...], str] = {(): "a number"}
        if size > 1:
            allowed[size,] = f"{size} numbers, one for each variable"
        if by_component:
            rows = f"rows of {size}" if size > 1 else "numbers"
            allowed[full[: 1 + (size > 1)]] = f"{components} {rows}, one for each component"
        if array.shape not in allowed:
            raise InputError(f"The prior's {name} must be {', or '.join(allowed.values())}.")
        return np.broadcast_to(array.reshape(-1, 1) if size == 1 else array, full).copy()

    def _components(self, data: Standardised, count: int, by_component: bool) -> list[Floats]:
        """The first four hyperparameters, in standard units."""
        mean, spread, scale = (
            self._table(name, count, len(data.unit), by_component)
            for name in ("mean", "mean_sd", "variance_scale")
        )
        shape = self._table("variance_shape", count, 0, by_component)
        unit = data.unit
        return [(mean - data.centre) / unit, (spread / unit) ** 2, shape, scale / unit**2]

    def recorded(self) -> dict[str, Any]:
        """The fields that are in use, as a result records them."""
        return {name: value for name, value in asdict(self).items() if value is not None}

    @classmethod
    def paper(cls) -> Self:
        """The prior of Chan, Henderson, Parmeter and Tobias (2017), meant for log wages."""
        return cls(**_PAPER)

    @classmethod
    def read(cls, prior: Any) -> Self:
        """The ``prior`` option as hyperparameters."""
        if prior is None or isinstance(prior, cls):
            return prior or cls()
        if isinstance(prior, str) and prior == "paper":
            return cls.paper()
        raise InputError(f"Unknown prior {prior!r}. Give None, 'paper' or a {cls.__name__}.")


@dataclass(frozen=True, kw_only=True)
class FiniteMixturePrior(MixturePrior):
    r"""The prior of `FiniteMixture`, in the units of the data.

    Each field is a number, or a sequence with one for each component. With several variables,
    ``mean``, ``mean_sd`` and ``variance_scale`` take a sequence by variable, or one such for each
    component. A field left at ``None`` is scaled to the data; a model's ``prior`` shows the result.

    Parameters
    ----------
    mean, mean_sd
        $\mu_k$ is normal. By default about the median, with a standard deviation of 2.5
        times the data's, as judged by their 1st and 99th percentiles.
    variance_shape, variance_scale
        $\sigma_k^2$ has density $\propto v^{-shape-1} e^{-scale / v}$, and covariance
        matrices are the inverse Wishart with those margins. The default scale is 0.25 times a
        robust variance for each variable modelled, or as much more as keeps heaps from showing.
    dirichlet
        The parameters of the weights' Dirichlet distribution.

    Examples
    --------
    >>> FiniteMixturePrior(mean=[2, 3], dirichlet=1).mean
    (2.0, 3.0)
    """

    dirichlet: Numbers = 2.0

    def hyperparameters(self, data: Standardised, components: int) -> Hyperparameters:
        """The arrays that the samplers take, from a prior with no open fields."""
        mean, variance, shape, scale = self._components(data, components, by_component=True)
        dirichlet = self._table("dirichlet", components, 0, by_component=True)
        return Hyperparameters(mean, variance, shape, scale, dirichlet, False, 0.0, 0.0)


@dataclass(frozen=True, kw_only=True)
class DirichletMixturePrior(MixturePrior):
    r"""The prior of `DirichletMixture`, in the units of the data.

    Parameters
    ----------
    mean, mean_sd, variance_shape, variance_scale
        The base distribution: as in `FiniteMixturePrior`, but common to all components.
    concentration_shape, concentration_rate
        A concentration that is learned is gamma with this shape and rate, by default 2 and 2.

    Examples
    --------
    >>> DirichletMixturePrior.paper().variance_scale
    0.75
    """

    concentration_shape: float | None = None
    concentration_rate: float | None = None

    def with_concentration(self, learned: bool) -> Self:
        """The same prior with the concentration's fields filled in, or checked to be unused."""
        given = self.concentration_shape, self.concentration_rate
        if learned:
            shape = check_positive("concentration_shape", given[0] or 2.0)
            rate = check_positive("concentration_rate", given[1] or 2.0)
            return replace(self, concentration_shape=shape, concentration_rate=rate)
        if any(given):
            raise InputError(
                "concentration fixes what the prior's concentration_shape and concentration_rate "
                "would learn. Give one or the other."
            )
        return self

    def hyperparameters(self, data: Standardised, components: int) -> Hyperparameters:
        """The arrays that the samplers take, from a prior with no open fields."""
        mean, variance, shape, scale = self._components(data, components, by_component=False)
        gamma = self.concentration_shape or 0.0, self.concentration_rate or 0.0
        return Hyperparameters(mean, variance, shape, scale, np.ones(components), True, *gamma)
