"""The finite Gaussian mixture."""

from typing import Any, Literal, Unpack

import numpy as np

from bnpecon.core.arrays import Ints
from bnpecon.core.errors import check_count
from bnpecon.intake import Survey, prepare
from bnpecon.models.mixture.model import MixtureModel, Plan
from bnpecon.models.mixture.posterior import FiniteMixturePosterior
from bnpecon.models.mixture.prior import FiniteMixturePrior
from bnpecon.models.samplers.chains import Draws
from bnpecon.models.samplers.mixture.state import Hyperparameters


class FiniteMixture(MixtureModel):
    r"""A density as a mixture of a given number of normals.

    $$y_i \sim \sum_{k=1}^K w_k N(\mu_k, \sigma_k^2), \qquad w \sim \mathrm{Dirichlet}.$$

    Each draw's components are reported in the order of their means (of the first variable),
    unless the prior differs by component and so gives the labels a meaning.

    Parameters
    ----------
    formula
        A variable, or several joined by ``+``, which get full covariance matrices.
    data
        A table.
    components
        $K$.
    prior
        ``None`` (scaled to the data), ``"paper"`` or a `FiniteMixturePrior`.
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
    >>> fit = FiniteMixture("velocity", bnp.datasets.galaxies(), components=3).fit(random_seed=1)
    >>> fit["posterior"]["mu"].shape
    (4, 1000, 3)
    """

    _evaluator = FiniteMixturePosterior

    def __init__(
        self,
        formula: str,
        data: Any,
        *,
        components: int = 5,
        prior: FiniteMixturePrior | Literal["paper"] | None = None,
        **survey: Unpack[Survey],
    ) -> None:
        components, given = check_count("components", components, 1), FiniteMixturePrior.read(prior)
        self._read(prepare(formula, data, family="density", **survey))
        self.prior = given.scaled_to(self._data)
        self.options = {"components": components, "prior": self.prior.recorded()}
        self._adopt(Plan(components))

    def _hyperparameters(self) -> Hyperparameters:
        return self.prior.hyperparameters(self._data, self._plan.components)

    def _order(self, drawn: Draws) -> Ints:
        means = drawn["normals"][..., -1, 0]
        return np.argsort(means * self._prior.is_exchangeable, axis=2, kind="stable")
