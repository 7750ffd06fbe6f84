"""What the two mixture models share: their chains, the mending of a run, and the result."""

import copy
from abc import abstractmethod
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import xarray as xr

from bnpecon.core.arrays import Floats, Ints
from bnpecon.core.errors import DataWarning, InputError, check_memory, warn
from bnpecon.intake import Sample
from bnpecon.intake.grids import default_grid
from bnpecon.intake.storage import point_coordinates
from bnpecon.models.mixture.data import Standardised
from bnpecon.models.mixture.graph import Graph
from bnpecon.models.model import Model
from bnpecon.models.samplers.chains import Chain, Draws
from bnpecon.models.samplers.diagnostics import diagnose
from bnpecon.models.samplers.mixture.bins import Bins
from bnpecon.models.samplers.mixture.chains import CollapsedChain, GibbsChain, ladder
from bnpecon.models.samplers.mixture.evaluate import density, occupied
from bnpecon.models.samplers.mixture.start import lengthened, starting_point
from bnpecon.models.samplers.mixture.state import Hyperparameters, Mixture

_BIN_ERROR = 0.07
# At this error, seven in ten draws that are proposed on rough bins pass the test on fine ones.
_ROUGH_ERROR = 0.5
_CHECKED_DRAWS = 64
_STUCK = 0.01  # effective draws per draw
_MOST_RESTARTS = 3
# Each further stick that NUTS may take in any order shortens its steps.
_UNORDERED_STICKS = 4
# With more rows the grid reaches where the density is a millionth of its peak, and is not judged.
_ROWS_FOR_GRID = 100_000


@dataclass(frozen=True)
class Plan:
    """How a run is set up. A run that shows its plan to be inadequate starts again."""

    components: int
    bins: Bins | None = None
    rough: Bins | None = None
    """Coarser bins, on which the collapsed sampler may propose its draws."""
    pool: list[Mixture] = field(default_factory=list)
    """States of an earlier run that got stuck. If there are any, tuning is tempered."""
    restarts: int = 0
    """How often chains got stuck. From the second time, tempering goes on after tuning."""


class MixtureModel(Model):
    """A Gaussian mixture for one or more continuous variables."""

    _tune: ClassVar = {"collapsed": 200, "gibbs": 2000, "nuts": 500}
    _longest: ClassVar = {"collapsed": 32, "gibbs": 512, "nuts": 4}
    _trial_draws = 100
    _watch_grid = True
    _concentration = 1.0
    _last_grid: tuple[Draws | None, Floats | None] = (None, None)

    def _read(self, sample: Sample) -> None:
        sample.require_continuous(type(self).__name__)
        if sample.censored is not None and sample.censored.all():
            raise InputError("Every row is at or above its top_code. Check the limit's scale.")
        self.sample, self._data = sample, Standardised(sample)
        for sentence in self._data.point_masses():
            warn(sentence, DataWarning)

    @abstractmethod
    def _hyperparameters(self) -> Hyperparameters:
        """The prior in standard units, for the plan's number of components."""

    @abstractmethod
    def _order(self, drawn: Draws) -> Ints:
        """The order (chain, draw, component) in which components are reported."""

    def _sticks_needed(self, drawn: Draws) -> int:
        """The number of components to go on with."""
        return self._plan.components

    def _adopt(self, plan: Plan) -> None:
        size = len(self.sample.smooth)
        check_memory(4000 * plan.components * (size + 1) ** 2, "The draws", "Use fewer components.")
        self._plan = plan
        self._prior = self._hyperparameters()
        self.__dict__.pop("_bins", None)

    @cached_property
    def _bins(self) -> Bins:
        return self._plan.bins or Bins.guessed(self._data.cells, self._prior.scale.min())

    @property
    def _graph(self) -> Graph:
        return Graph(self._data, self._prior, self._concentration)

    def pymc_model(self) -> Any:
        """The model as a plain ``pm.Model``, to sample or to extend.

        It has ``weight``, ``mu`` and ``sigma`` by ``component``, in no particular order. Beyond
        20,000 distinct rows, the observed variable is the weighted nodes of fine bins.
        """
        return self._graph.model()

    def _nuts_model(self) -> Any:
        unordered = min(_UNORDERED_STICKS, self._plan.components - 1) if self._prior.sticks else 0
        return self._graph.model(self._bins.nodes, unordered)

    def _start(self, rng: np.random.Generator) -> Mixture:
        return starting_point(self._bins.nodes, self._prior, self._concentration, rng)

    def _chain(self, sampler: str, rng: np.random.Generator) -> Chain:
        if sampler == "gibbs":
            return GibbsChain(self._data.cells, self._prior, self._start(rng), rng)
        plan, nodes, finer = self._plan, self._bins.nodes, None
        # The test on the fine nodes, and the draws that it undoes, must pay for themselves.
        if plan.rough and 1.5 * len(plan.rough.nodes.power) + 300 < len(nodes.power):
            nodes, finer = plan.rough.nodes, nodes
        if plan.pool:
            heats = ladder(nodes)
            chosen = np.resize(rng.permutation(len(plan.pool)), len(heats))
            replicas = [lengthened(plan.pool[each], plan.components) for each in chosen]
        else:
            heats, replicas = np.ones(1), [self._start(rng)]
        return CollapsedChain(nodes, self._prior, replicas, heats, rng, plan.restarts > 1, finer)

    def _nuts_options(self, rng: np.random.Generator, chains: int) -> dict[str, Any]:
        starts = [self._graph.initial_values(self._start(rng)) for _ in range(chains)]
        return {"init": "adapt_diag", "initvals": starts, "target_accept": 0.9}

    def _from_pymc(self, drawn: Draws) -> Draws:
        drawn = self._graph.translated(drawn)
        # The seed comes from the draws, so that it is the same whenever they are.
        rng = np.random.default_rng(drawn["normals"][:, -1].ravel().view(np.uint64))
        counts = occupied(Mixture.from_draws(drawn), self._bins.nodes, rng)
        return drawn | {"occupied": counts.reshape(drawn["concentration"].shape)}

    def _density(self, drawn: Draws, points: Floats) -> Floats:
        """The density at standard points, in the units of the data, as (point, chain, draw)."""
        values = density(Mixture.from_draws(drawn), points) / self._data.unit.prod()
        return values.T.reshape(-1, *drawn["concentration"].shape)

    @cached_property
    def _grid(self) -> dict[str, Floats]:
        return dict(default_grid(self.sample, self.sample.smooth))

    def _grid_density(self, drawn: Draws) -> Floats:
        """`_density` on the grid, which serves first to judge a run and then in its result."""
        known, values = self._last_grid
        if known is not drawn:
            values = self._density(drawn, self._data.points(list(self._grid.values())))
            self._last_grid = drawn, values
        return np.asarray(values)

    def _watched(self, drawn: Draws) -> Draws:
        data = self._data
        places = data.centre + data.unit * data.landmarks.T
        labels = ["density at " + ", ".join(f"{x:.12g}" for x in place) for place in places]
        watched = dict(zip(labels, self._density(drawn, data.landmarks), strict=True))
        if self._watch_grid and self.sample.design.effective_size <= _ROWS_FOR_GRID:
            watched |= {f"point {i}": each for i, each in enumerate(self._grid_density(drawn))}
        return watched

    def _mended(self, sampler: str, drawn: Draws, converged: bool, thin: int) -> Self | None:
        plan, draws = self._plan, Mixture.from_draws(drawn)
        spaced = draws.take(np.linspace(0, len(draws.weight) - 1, _CHECKED_DRAWS).astype(int))
        changes: dict[str, Any] = {}
        if (needed := self._sticks_needed(drawn)) > plan.components:
            changes["components"] = needed
        if sampler != "gibbs" and self._bins.error(spaced) > _BIN_ERROR:
            changes["bins"] = self._bins.refined(spaced, _BIN_ERROR / 3)
            changes["rough"] = (plan.rough or self._bins).refined(spaced, _ROUGH_ERROR)
        may_restart = sampler == "collapsed" and plan.restarts < _MOST_RESTARTS
        if may_restart and not converged and self._is_stuck(drawn, thin):
            ends = zip(*(drawn[name][:, -1] for name in Mixture._fields), strict=True)
            changes["pool"] = [Mixture(w, normals, np.array([c])) for w, normals, c in ends]
            changes["restarts"] = plan.restarts + 1
        if not changes:
            return None
        model = copy.copy(self)
        model._adopt(replace(plan, **changes))
        return model

    def _is_stuck(self, drawn: Draws, thin: int) -> bool:
        chains, draws = drawn["concentration"].shape
        if draws < 150:
            return False
        # Lasting tempering costs ten times as much, and is no help to a chain that is only slow.
        patience = max(4 / thin, 1) if self._plan.restarts == 1 else 1
        effective = diagnose(self._density(drawn, self._data.landmarks)).ess_bulk
        return effective * patience < _STUCK * chains * draws

    def _on(self, sample: Sample) -> tuple[Self, list[str]]:
        model = copy.copy(self)
        model.sample, model._data, model._watch_grid = sample, Standardised(sample), False
        model._adopt(Plan(self._plan.components))
        return model, []

    def _posterior(self, drawn: Draws) -> xr.Dataset:
        data, order = self._data, self._order(drawn)
        weight = np.take_along_axis(drawn["weight"], order, axis=2)
        normals = np.take_along_axis(drawn["normals"], order[..., None, None], axis=2)
        mixture = Mixture(weight, normals, drawn["concentration"])
        spread = np.sqrt(np.square(normals[..., :-1, :]).sum(axis=-2))
        dims, names = ("chain", "draw", "component"), [v.name for v in self.sample.smooth]
        group = xr.Dataset(
            {
                "weight": (dims, weight),
                "mu": ((*dims, "variable"), data.centre + data.unit * mixture.mean),
                "sigma": ((*dims, "variable"), data.unit * spread),
                "occupied": (dims[:2], drawn["occupied"]),
            },
            {"component": np.arange(weight.shape[2]), "variable": names},
        )
        if len(names) == 1:
            group = group.squeeze("variable", drop=True)
        else:
            correlation = mixture.covariance / (spread[..., None] * spread[..., None, :])
            group["correlation"] = ((*dims, "variable", "other_variable"), correlation)
            group = group.assign_coords(other_variable=names)
        if self._prior.concentration_shape:
            group["concentration"] = (dims[:2], drawn["concentration"])
        values = self._grid_density(drawn).reshape(-1, drawn["occupied"].size).T
        values = self._evaluator(self.sample, self.options, group).correct(values)
        self._last_grid = None, None
        group["density"] = ((*dims[:2], "point"), values.reshape(*weight.shape[:2], -1))
        return group.assign_coords(point_coordinates(self.sample, self._grid))
