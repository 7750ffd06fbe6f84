"""PyMC's NUTS behind the interface of the hand-written samplers, under PyMC 5 and 6."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bnpecon.core.progress import progress
from bnpecon.core.threads import serial_blas
from bnpecon.models.samplers.chains import Draws, ProgressBar

STATISTICS = {
    "diverging": "diverging",
    "energy": "energy",
    "lp": "model_logp",
    "n_steps": "tree_size",
    "step_size": "step_size",
    "tree_depth": "depth",
    "acceptance_rate": "mean_tree_accept",
}


@dataclass
class NutsRun:
    """Chains of NUTS on a PyMC model, compiled once.

    They run one after another in this process: worker processes would be unsafe beside threads.
    ``translate`` turns the draws of the model's variables into those of the other samplers.
    """

    model: Any
    options: dict[str, Any]
    translate: Callable[[Draws], Draws]
    generators: list[np.random.Generator]
    tune: int
    label: str
    progressbar: ProgressBar
    _step: Any = None
    _record: Any = None
    _chains: list[tuple[Any, Any]] = field(default_factory=list)

    def extend(self, draws: int, thin: int) -> Draws:
        tune, self.tune = self.tune, 0
        total = len(self.generators) * (tune + draws * thin)
        with progress(self.label, total, self.progressbar) as tick, serial_blas(), _quiet():
            if self._step is None:
                self._start(tune, draws)
            rows = [self._sample(i, tune, draws, thin, tick) for i in range(len(self._chains))]
        drawn = {
            name: np.array([[row[name] for row in chain] for chain in rows]) for name in rows[0][0]
        }
        statistics = {name: drawn.pop(name) for name in STATISTICS}
        return self.translate(drawn) | statistics

    def _start(self, tune: int, draws: int) -> None:
        import pymc as pm

        seeds = [int(generator.integers(2**31)) for generator in self.generators]
        with self.model:
            points, self._step = pm.init_nuts(
                chains=len(seeds), random_seed=seeds, progressbar=False, **self.options
            )
        outputs = self.model.unobserved_value_vars
        self._names = [output.name for output in outputs]
        self._record = self.model.compile_fn(
            outputs, inputs=self.model.value_vars, on_unused_input="ignore"
        )
        for point, generator in zip(points, self.generators, strict=True):
            if hasattr(self._step, "setup_chain"):  # later releases of PyMC 6
                self._step.setup_chain(generator, tune, draws)
            else:
                self._step.set_rng(generator)
            self._step.reset_tuning()
            self._chains.append((point, self._step.sampling_state))

    def _sample(
        self, chain: int, tune: int, draws: int, thin: int, tick: Callable[[float], None]
    ) -> list[Draws]:
        point, self._step.sampling_state = self._chains[chain]
        rows = []
        for iteration in range(-tune, draws * thin):
            if iteration == 0:
                self._step.stop_tuning()
            point, (statistics,) = self._step.step(point)
            tick(1)
            if iteration >= 0 and (iteration + 1) % thin == 0:
                row = dict(zip(self._names, map(np.array, self._record(point)), strict=True))
                rows.append(row | {ours: statistics[key] for ours, key in STATISTICS.items()})
        self._chains[chain] = point, self._step.sampling_state
        return rows


@contextmanager
def _quiet() -> Iterator[None]:
    """Hold back PyMC's notices, and the overflows that are routine while NUTS is tuning."""
    logger = logging.getLogger("pymc")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with np.errstate(all="ignore"):
            yield
    finally:
        logger.setLevel(level)
