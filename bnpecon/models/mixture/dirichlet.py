"""The Dirichlet process mixture of normals."""

import math
from typing import Any, Literal, Unpack

import numpy as np

from bnpecon.core.arrays import Ints
from bnpecon.core.errors import check_count, check_positive
from bnpecon.intake import Survey, prepare
from bnpecon.models.mixture.model import MixtureModel, Plan
from bnpecon.models.mixture.posterior import DirichletMixturePosterior
from bnpecon.models.mixture.prior import DirichletMixturePrior
from bnpecon.models.samplers.chains import Draws
from bnpecon.models.samplers.mixture.state import Hyperparameters

_MOST_STICKS = 500
# The chance that the last stick holds any row at all.
_SPILL = 0.05


class DirichletMixture(MixtureModel):
    r"""A density as a mixture of as many normals as the data call for.

    $$y_i \sim \sum_{k=1}^T w_k N(\mu_k, \sigma_k^2), \qquad
    w_k = v_k \prod_{j<k} (1 - v_j), \quad
    v_k \sim \mathrm{Beta}(1, \alpha), \quad v_T = 1.$$

    Each draw's components are reported from the heaviest to the lightest.

    Parameters
    ----------
    formula
        A variable, or several joined by ``+``, which get full covariance matrices.
    data
        A table.
    truncation
        $T$. By default it grows until the last stick is empty in 95% of draws.
    concentration
        A number fixes $\alpha$. By default it is learned, but is 1 with ``prior="paper"``.
    prior
        ``None`` (scaled to the data), ``"paper"`` or a `DirichletMixturePrior`.
    **survey
        ``weights``, ``weight_type``, ``cluster``, ``strata``, ``replicate_weights``, ``subset``
        and ``top_code``.

    Attributes
    ----------
    prior
        The prior in use, with every field filled in.

    Examples
    --------
    >>> import bnpecon as bnp
    >>> fit = DirichletMixture("velocity", bnp.datasets.galaxies()).fit(random_seed=1)
    >>> bool(fit["posterior"]["occupied"].mean() > 3)
    True
    """

    _evaluator = DirichletMixturePosterior

    def __init__(
        self,
        formula: str,
        data: Any,
        *,
        truncation: int | None = None,
        concentration: float | None = None,
        prior: DirichletMixturePrior | Literal["paper"] | None = None,
        **survey: Unpack[Survey],
    ) -> None:
        given = DirichletMixturePrior.read(prior)
        if concentration is not None:
            concentration = check_positive("concentration", concentration)
        elif isinstance(prior, str):
            concentration = 1.0
        given = given.with_concentration(learned=concentration is None)
        self._grows = truncation is None
        truncation = None if truncation is None else check_count("truncation", truncation, 2)
        self._read(prepare(formula, data, family="density", **survey))
        self.prior = given.scaled_to(self._data)
        self.options = {"concentration": concentration, "prior": self.prior.recorded()}
        shape, rate = given.concentration_shape or 1, given.concentration_rate or 1
        self._concentration = concentration or shape / rate
        self._adopt(Plan(truncation or self._sticks_for(self.sample.design.effective_size)))

    def _sticks_for(self, rows: float) -> int:
        """Each break leaves a share α / (1 + α) on average; a learned α may come out larger."""
        allowance = 1 if self.options["concentration"] else 1.6 * len(self.sample.smooth)
        breaks = math.log(10 * rows / _SPILL) / math.log1p(1 / (allowance * self._concentration))
        return min(math.ceil(breaks) + 2, _MOST_STICKS)

    def _adopt(self, plan: Plan) -> None:
        self.options = self.options | {"truncation": plan.components}
        super()._adopt(plan)

    def _hyperparameters(self) -> Hyperparameters:
        return self.prior.hyperparameters(self._data, self._plan.components)

    def _order(self, drawn: Draws) -> Ints:
        return np.argsort(-drawn["weight"], axis=2, kind="stable")

    def _sticks_needed(self, drawn: Draws) -> int:
        sticks, rows = self._plan.components, self.sample.design.effective_size
        spill = -np.expm1(-rows * drawn["weight"][..., -1]).mean()
        return min(sticks + sticks // 2, _MOST_STICKS) if self._grows and spill > _SPILL else sticks

    def _caveats(self, drawn: Draws) -> list[str]:
        leftover, rows = drawn["weight"][..., -1].mean(), self.sample.design.effective_size
        # A share of the rows is known to about 1 / sqrt(n).
        if leftover * math.sqrt(rows) < 0.1:
            return []
        return [
            f"A truncation of {self._plan.components} is too short: the last stick holds "
            f"{leftover:.2%} of the weight. Raise truncation, or leave it at None."
        ]
