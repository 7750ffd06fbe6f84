"""Hyperparameters of the smoothness prior."""

import math
import numbers
from dataclasses import dataclass, fields, replace

import numpy as np

from bnpecon.core.errors import InputError, check_choice, check_positive
from bnpecon.models.samplers.smooth.problem import Walk
from bnpecon.models.smooth.knots import Knots, Spacing

_DIFFUSE = 10.0
_ETA_SCALE = 0.1
_VARIANCE_SCALE = 0.001


@dataclass(frozen=True, kw_only=True)
class SmoothPrior:
    r"""The prior of `SmoothRegression`, in the units of the data.

    A field left at ``None`` is scaled to the data: to $s_y$, the outcome's standard
    deviation, and $s_x$, the interquartile range of the regressor's distinct values. The
    inverse gamma IG(shape, scale) has density $\propto v^{-shape-1} e^{-scale / v}$.

    Parameters
    ----------
    eta_shape, eta_scale
        $\eta \sim$ IG is the variance of a change in slope: the smaller, the straighter.
        The default scale is $0.1\, s_y^2 \bar\Delta / s_x^3$, with mean gap
        $\bar\Delta$.
    flexibility
        Multiplies ``eta_scale``, given or not.
    variance_shape, variance_scale
        $\sigma^2 \sim$ IG. The default scale is $0.001\, s_y^2$.
    spacing
        ``"gaps"``: the slope changes at point $k$ with variance
        $\eta (\Delta_{k-1} + \Delta_k) / 2\bar\Delta$, and the first value and first slope
        are independent normals. ``"points"``, as in the paper: the variance is $\eta$ at
        every point, and the first two values are independent normals.
    level_mean, level_sd
        Of the first value or values; by default the outcome's mean and $10 s_y$. Every curve
        after the first has mean zero.
    slope_sd
        Of the first slope, with ``spacing="gaps"``; by default $10 s_y / s_x$.
    coefficient_sd
        Of a linear term's effect per standard deviation, or of a category's; by default
        $10 s_y$. Varying coefficients are measured per standard deviation too.

    Examples
    --------
    >>> SmoothPrior(eta_shape=3, flexibility=100).eta_scale is None
    True
    """

    eta_shape: float = 0.5
    eta_scale: float | None = None
    flexibility: float = 1.0
    variance_shape: float = 1.0
    variance_scale: float | None = None
    spacing: Spacing = "gaps"
    level_mean: float | None = None
    level_sd: float | None = None
    slope_sd: float | None = None
    coefficient_sd: float | None = None

    def __post_init__(self) -> None:
        check_choice("spacing", self.spacing, ["gaps", "points"])
        for field in fields(self):
            value = getattr(self, field.name)
            if field.name == "spacing" or (value is None and field.default is None):
                continue
            if field.name != "level_mean":
                check_positive(field.name, value)
            elif not isinstance(value, numbers.Real) or not math.isfinite(value):
                raise InputError(f"level_mean must be a finite number, not {value!r}.")
            object.__setattr__(self, field.name, float(value))
        if self.spacing == "points" and self.slope_sd is not None:
            raise InputError("slope_sd needs spacing='gaps'; with 'points', set level_sd alone.")

    @classmethod
    def paper(cls) -> "SmoothPrior":
        """The prior of Chan, Henderson, Parmeter and Tobias (2017), meant for log wages by age."""
        return cls(
            eta_shape=3, eta_scale=2e-4, variance_shape=3, variance_scale=2,
            spacing="points", level_mean=0, level_sd=10, coefficient_sd=10,
        )  # fmt: skip

    def standardised(self, centre: float, unit: float) -> "SmoothPrior":
        """The same prior for the outcome (y - centre) / unit; only what needs x stays open."""
        return replace(
            self,
            eta_scale=self.eta_scale and self.eta_scale / unit**2,
            variance_scale=self.variance_scale / unit**2
            if self.variance_scale
            else _VARIANCE_SCALE,
            level_mean=0 if self.level_mean is None else (self.level_mean - centre) / unit,
            level_sd=self.level_sd / unit if self.level_sd else _DIFFUSE,
            slope_sd=self.slope_sd and self.slope_sd / unit,
            coefficient_sd=self.coefficient_sd / unit if self.coefficient_sd else _DIFFUSE,
        )

    def walk(self, knots: Knots, first: bool) -> Walk:
        """One curve's prior, from a standardised prior, with x in units of the knots' spread."""
        assert self.level_mean is not None and self.level_sd is not None
        gaps, unit = knots.gaps / knots.spread, knots.spread
        if self.spacing == "points":
            to_slope = np.array([[1, 0], [-1 / gaps[0], 1 / gaps[0]]])
            covariance = self.level_sd**2 * to_slope @ to_slope.T
        else:
            slope_sd = self.slope_sd * unit if self.slope_sd else _DIFFUSE
            covariance = np.diag([self.level_sd, slope_sd]) ** 2
        scale = self.eta_scale * unit**2 if self.eta_scale else _ETA_SCALE * knots.mean_gap / unit
        mean = np.array([self.level_mean if first else 0.0, 0.0])
        return Walk(gaps, knots.steps, mean, covariance, self.eta_shape, scale * self.flexibility)


def read_prior(prior: SmoothPrior | str | None) -> SmoothPrior:
    """The ``prior`` option as hyperparameters."""
    if prior is None or isinstance(prior, SmoothPrior):
        return prior or SmoothPrior()
    if isinstance(prior, str) and prior == "paper":
        return SmoothPrior.paper()
    raise InputError(f"Unknown prior {prior!r}. Give None, 'paper' or a SmoothPrior.")
