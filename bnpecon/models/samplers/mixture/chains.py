"""The two hand-written samplers as chains that can be resumed."""

import math
from dataclasses import dataclass, field

import numpy as np

from bnpecon.core.arrays import Floats, Ints
from bnpecon.models.samplers.chains import Draws
from bnpecon.models.samplers.mixture import collapsed, gibbs
from bnpecon.models.samplers.mixture.evaluate import total_log_likelihood
from bnpecon.models.samplers.mixture.forces import GlideMemory
from bnpecon.models.samplers.mixture.proposals import MOVES
from bnpecon.models.samplers.mixture.state import Hyperparameters, Mixture, WeightedCells
from bnpecon.models.samplers.mixture.workspace import Workspace

# The moves on each side of a draw's one glide.
_MOVES = {"walk": 4, "redraw": 8, "transfer": 4, "resplit": 20, "swap": 1}
_SPLITS = 35
# How far the log of a glide's step moves with each acceptance or rejection while tuning.
_ADAPTATION = 0.1
# Densities of a component at a cell that take about 0.1 s.
_CHUNK_WORK = 5e7
# The ratio of neighbouring heats, at which about a third of exchanges succeed.
_COOLING = 0.55
# Surplus components merge readily only on few rows. So tuning starts as if on this many, and
# then anneals: these are the powers of the first heat, draw by draw.
_NIMBLE_ROWS = 3000
_ANNEALING = np.r_[np.ones(40), np.linspace(1, 0, 120)]


def schedule(prior: Hyperparameters) -> Ints:
    """The moves between two draws, evenly interleaved, and the same backwards.

    More components get more of them.
    """
    components, size = prior.mean.shape
    length = size * (1 if prior.sticks else components / 5)
    counts = {name: math.ceil(count * length) for name, count in _MOVES.items()}
    if prior.is_exchangeable:
        del counts["swap"]
    if prior.sticks:
        counts |= {"split or merge": size * _SPLITS, "end": 1}
    moves = np.repeat([MOVES.index(name) for name in counts], list(counts.values()))
    times = np.concatenate([np.arange(0.5, count) / count for count in counts.values()])
    half = moves[np.argsort(times, kind="stable")]
    return np.array([*half, MOVES.index("glide"), *half[::-1]], np.int64)


def ladder(cells: WeightedCells) -> Floats:
    """Heats from one down to where the likelihood is that of about a hundred rows."""
    rungs = max(int(np.log(cells.power.sum() / 100) / -np.log(_COOLING)), 2)
    return _COOLING ** np.arange(rungs + 1.0)


@dataclass
class CollapsedChain:
    """The collapsed sampler, alone or with hotter replicas that carry it between modes.

    Replica r targets the prior times the likelihood to the power ``heats[r]``. After each draw
    the even or the odd neighbours, in turn, offer to exchange states (Syed et al. 2022).
    Unless they are ``lasting``, the hotter replicas end with tuning.

    With ``finer`` cells, the target is their likelihood. The moves on ``cells`` then only propose
    each draw, which a Metropolis test on the ratio of the two likelihoods keeps or undoes.
    That is exact because the schedule is reversible.
    """

    cells: WeightedCells
    prior: Hyperparameters
    replicas: list[Mixture]
    heats: Floats
    rng: np.random.Generator
    lasting: bool = True
    finer: WeightedCells | None = None
    _turn: int = field(default=0, init=False)

    def __post_init__(self) -> None:
        self._work = Workspace.allocate(self.cells, self.prior)
        self._memory = GlideMemory.allocate(self.cells)
        self._schedule = schedule(self.prior)
        first_heat = _NIMBLE_ROWS / self.cells.power.sum()
        self._warm_up = first_heat**_ANNEALING if first_heat < 0.3 else np.ones(0)

    @property
    def chunk(self) -> int:
        per_step = (len(self.cells.power) + 100) * (4 + len(self.prior.shape) / 5)
        # A glide costs about as much as all the other moves together.
        return max(int(_CHUNK_WORK / (per_step * 2 * len(self._schedule) * len(self.heats))), 1)

    def advance(self, draws: int, tuning: bool) -> Draws:
        trace = self.replicas[0].empty_trace(draws)
        self._memory.stride[1] = _ADAPTATION if tuning else 0.0
        if not (tuning or self.lasting):
            self.heats = self.heats[:1]
        if len(self.heats) > 1:
            for row in trace:
                row[:] = self._temper()
        else:
            done = min(len(self._warm_up), draws) if tuning else 0
            for draw, heat in enumerate(self._warm_up[:done]):
                self._move(0, heat, trace[draw : draw + 1])
            self._warm_up = self._warm_up[done:]
            self._move(0, 1.0, trace[done:])
        return self.replicas[0].unpack(trace)

    def _sweep(self, state: Mixture, moves: Ints, heat: float, trace: Floats) -> None:
        spaces = self._work, self._memory
        collapsed.advance(self.cells, self.prior, state, *spaces, moves, heat, self.rng, trace)

    def _move(self, replica: int, heat: float, trace: Floats) -> None:
        if self.finer is None:
            self._sweep(self.replicas[replica], self._schedule, heat, trace)
            return
        for row in trace[:, None]:
            pair = Mixture(*(np.stack([part, part]) for part in self.replicas[replica]))
            self._sweep(pair.take(1), self._schedule, heat, row)
            errors = total_log_likelihood(pair, self.finer) - total_log_likelihood(pair, self.cells)
            kept = int(math.log(self.rng.random()) < heat * (errors[1] - errors[0]))
            self.replicas[replica] = pair.take(kept)
            if not kept:  # with no moves, this only records the state
                self._sweep(self.replicas[replica], self._schedule[:0], heat, row)
            row[0, 0] += errors[kept]

    def _temper(self) -> Floats:
        replicas, heats = self.replicas, self.heats
        trace = replicas[0].empty_trace(len(heats))
        for replica in range(len(heats)):
            self._move(replica, heats[replica], trace[replica : replica + 1])
        self._turn ^= 1
        gains = -np.diff(heats) * np.diff(trace[:, 0])
        for cold in np.flatnonzero(np.log(self.rng.random(len(gains))) < gains):
            if cold % 2 == self._turn:
                replicas[cold], replicas[cold + 1] = replicas[cold + 1], replicas[cold]
        return trace[0]


@dataclass
class GibbsChain:
    """The conjugate sweep."""

    cells: WeightedCells
    prior: Hyperparameters
    state: Mixture
    rng: np.random.Generator

    def __post_init__(self) -> None:
        self._work = gibbs.Workspace.allocate(self.cells, self.state)

    @property
    def chunk(self) -> int:
        censored = self.cells.power[self.cells.observed :].sum()
        work = (len(self.cells.power) + 100) * (len(self.prior.shape) + 10) * 3 + 20 * censored
        return max(int(_CHUNK_WORK / work), 1)

    def advance(self, draws: int, tuning: bool) -> Draws:
        trace = self.state.empty_trace(draws)
        gibbs.advance(self.cells, self.prior, self.state, self._work, self.rng, trace)
        return self.state.unpack(trace)
