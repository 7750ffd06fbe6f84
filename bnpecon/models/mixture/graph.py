"""The mixtures as PyMC models."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bnpecon.core.arrays import Floats
from bnpecon.intake.storage import stored_names
from bnpecon.models.mixture.data import MOST_CELLS, Standardised
from bnpecon.models.mixture.pieces import normal_mixture, stick_breaking
from bnpecon.models.samplers.chains import Draws
from bnpecon.models.samplers.mixture.state import Hyperparameters, Mixture, WeightedCells


@dataclass(frozen=True)
class Graph:
    """A mixture's PyMC model, and the translation between its variables and the samplers'.

    The free variables are in standard units, and ``mu`` and ``sigma`` in those of the data.
    """

    data: Standardised
    prior: Hyperparameters
    concentration: float

    def model(self, nodes: WeightedCells | None = None, unordered: int = 0) -> Any:
        """The model of the rows, or of the nodes that stand in for them.

        The first ``unordered`` sticks are in a random order; the density's prior is the same.
        """
        import pymc as pm

        sample, (components, size) = self.data.sample, self.prior.mean.shape
        if nodes is None and (sample.is_collapsed or len(sample.cells(sample.smooth)) > MOST_CELLS):
            nodes = self.data.cells
        if nodes is None:
            rows = np.column_stack([variable.values for variable in sample.smooth])
            power = sample.design.power if sample.design.is_weighted else np.ones(())
            censored = np.zeros((), bool) if sample.censored is None else sample.censored
        else:
            rows, power = self.data.centre + self.data.unit * nodes.points.T, nodes.power
            censored = np.arange(len(power)) >= nodes.observed
        names, row = list(stored_names(sample).values()), "row" if nodes is None else "cell"
        coordinates = {"component": np.arange(components), row: np.arange(len(rows))}
        if size > 1:
            coordinates |= {"variable": np.array(names), "other_variable": np.array(names)}
        with pm.Model(coords=coordinates) as model:
            log_weight = self._log_weight()
            if unordered:
                shuffle_sticks(log_weight, unordered, components)
            parts = self._one_variable() if size == 1 else self._several_variables()
            taken = {*model.named_vars, *model.coords}
            name = "rows" if size > 1 else names[0] + "_" * (names[0] in taken)
            normal_mixture(
                name.replace(":", "_"),
                log_weight,
                **parts,
                observed=rows if size > 1 else rows[:, 0],
                power=power,
                censored=censored,
                dims=(row, "variable") if size > 1 else row,
            )
        return model

    def _log_weight(self) -> Any:
        import pymc as pm
        import pytensor.tensor as pt

        prior, concentration = self.prior, self.concentration
        if len(prior.shape) == 1:
            return pt.log(pm.Deterministic("weight", pt.ones(1), dims="component"))
        if not prior.sticks:
            return pt.log(pm.Dirichlet("weight", prior.dirichlet, dims="component"))
        if prior.concentration_shape:
            gamma = prior.concentration_shape, prior.concentration_rate
            concentration = pm.Gamma("concentration", *gamma)
        return stick_breaking("weight", concentration, "component")

    def _mean(self, dims: tuple[str, ...]) -> Any:
        import pymc as pm

        prior, data = self.prior, self.data
        column = slice(None) if len(dims) > 1 else 0
        centre, spread = prior.mean[:, column], np.sqrt(prior.mean_variance[:, column])
        start = centre + np.linspace(-1, 1, len(centre)).reshape(-1, *[1] * (len(dims) - 1))
        mean = pm.Normal("standard_mean", centre, spread, dims=dims, initval=start)
        return pm.Deterministic("mu", data.centre[column] + data.unit[column] * mean, dims=dims)

    def _one_variable(self) -> dict[str, Any]:
        import pymc as pm

        prior, mu = self.prior, self._mean(("component",))
        variance = pm.InverseGamma(
            "standard_variance", prior.shape, prior.scale[:, 0], dims="component"
        )
        sigma = pm.Deterministic("sigma", self.data.unit[0] * variance**0.5, dims="component")
        return {"mu": mu, "sigma": sigma}

    def _several_variables(self) -> dict[str, Any]:
        """Bartlett's decomposition of the precision, which needs no solving of equations."""
        import pymc as pm
        import pytensor.tensor as pt

        prior, dims = self.prior, ("component", "variable")
        mu, size = self._mean(dims), prior.mean.shape[1]
        below = np.eye(size * size)[np.flatnonzero(np.tri(size, k=-1))].reshape(-1, size, size)
        pm.modelcontext(None).add_coord("pair", np.arange(len(below)))
        squares = pm.Gamma(
            "root_squares", prior.shape[:, None] + np.arange(size) / 2, 0.5, dims=dims
        )
        crosses = pm.Normal("root_crosses", dims=("component", "pair"))
        root = pt.sqrt(squares)[..., None] * np.eye(size) + pt.tensordot(crosses, below, 1)
        root /= (np.sqrt(2 * prior.scale) * self.data.unit)[:, None]
        factor = pt.linalg.inv(root)
        covariance = factor @ pt.swapaxes(factor, 1, 2)
        sigma = pm.Deterministic("sigma", pt.sqrt((factor**2).sum(axis=2)), dims=dims)
        correlation = covariance / (sigma[..., None] * sigma[:, None])
        pm.Deterministic("correlation", correlation, dims=(*dims, "other_variable"))
        return {"mu": mu, "precision_root": root}

    def initial_values(self, state: Mixture) -> dict[str, Any]:
        """A state as values of the free variables."""
        prior, size, values = self.prior, state.mean.shape[1], {}
        if size == 1:
            values["standard_mean"] = state.mean[:, 0]
            values["standard_variance"] = state.covariance[:, 0, 0]
        else:
            root = np.linalg.inv(state.normals[:, :-1]).swapaxes(1, 2)
            root *= np.sqrt(2 * prior.scale)[:, None]
            values["standard_mean"] = state.mean
            values["root_squares"] = np.diagonal(root, axis1=1, axis2=2) ** 2
            values["root_crosses"] = root[:, np.tri(size, k=-1, dtype=bool)]
        if prior.concentration_shape:
            values["concentration"] = state.concentration[0]
        if prior.sticks and len(state.weight) > 1:
            log_left = np.log(np.cumsum(state.weight[::-1])[::-1])
            values["weight_breaks"] = (-state.concentration * np.diff(log_left)).clip(0.01, 5)
        elif len(state.weight) > 1:
            values["weight"] = state.weight
        return values

    def translated(self, drawn: Draws) -> Draws:
        """PyMC's draws as the hand-written samplers give them, but for ``occupied``."""
        weight, size = drawn["weight"], len(self.data.unit)
        mean = drawn["standard_mean"].reshape(*weight.shape, 1, size)
        factor: Floats = drawn["sigma"].reshape(mean.shape) / self.data.unit
        if size > 1:
            factor = np.linalg.cholesky(drawn["correlation"]).swapaxes(-1, -2) * factor
        fixed = np.full(weight.shape[:2], self.concentration)
        return {
            "weight": weight,
            "normals": np.concatenate([factor, mean], axis=-2),
            "concentration": drawn.get("concentration", fixed),
        }


def shuffle_sticks(log_weight: Any, count: int, components: int) -> None:
    """Give every order of the first sticks the same chance.

    NUTS cannot exchange the places of two distant components, and under the plain prior, to hold
    one in an early place would disfavour splitting another. The race in the samplers' `sticks`
    module sums over the orders: here the later sticks finish at time ``clock`` over their weight.
    """
    import pymc as pm
    import pytensor.tensor as pt

    later = np.where(np.tri(count + 1, components, -1), -np.inf, 0)
    left, first = pt.logsumexp(log_weight + later, axis=1), log_weight[:count]
    ahead = pm.Exponential("clock", 1.0) * pt.exp(pt.minimum(first - left[-1], 30))
    pm.Potential("any_order", (pt.log1mexp(-ahead) - first + left[:-1]).sum())
