"""Markov chains that can be resumed, advanced side by side in short steps."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, Protocol

import numpy as np

from bnpecon.core.errors import check_memory
from bnpecon.core.progress import progress
from bnpecon.core.threads import get_threads, parallel_map, serial_blas

Draws = dict[str, np.ndarray]
ProgressBar = bool | Literal["auto"]


class Chain(Protocol):
    """A sampler's state together with its own random generator."""

    @property
    def chunk(self) -> int:
        """Draws per call of `advance`: about 0.1 s of work. The draws must not depend on it."""

    def advance(self, draws: int, tuning: bool) -> Draws:
        """The next draws, each array led by an axis of that length. Adapt only while tuning."""


class Run(Protocol):
    """Several chains of one sampler, which go on from where they stopped."""

    def extend(self, draws: int, thin: int) -> Draws:
        """``draws`` more draws, one in every ``thin``, each array led by (chain, draw)."""


@dataclass
class ThreadedRun:
    """Chains on the thread pool. Control returns to the caller after every chunk, for Ctrl-C."""

    chains: Sequence[Chain]
    tune: int
    label: str
    progressbar: ProgressBar

    def extend(self, draws: int, thin: int) -> Draws:
        tune, self.tune = self.tune, 0
        count, threads = len(self.chains), get_threads()
        kept: Draws = {}
        total = count * (tune + draws * thin)
        with progress(self.label, total, self.progressbar) as tick, serial_blas():
            for first in range(0, count, threads):
                batch = self.chains[first : first + threads]
                stop = -tune
                while (start := stop) < draws * thin:
                    tuning = start < 0
                    chunk = min(chain.chunk for chain in batch)
                    stop = min(start + chunk, 0 if tuning else draws * thin)
                    size = stop - start
                    blocks = parallel_map(partial(_advance, size, tuning), batch)
                    tick(size * len(batch))
                    if tuning:
                        continue
                    kept = kept or _allocate(blocks[0], count, draws)
                    rows = slice(start // thin, stop // thin)
                    for chain, block in enumerate(blocks, first):
                        for name, values in block.items():
                            kept[name][chain, rows] = values[(-start - 1) % thin :: thin]
        return kept


def _advance(draws: int, tuning: bool, chain: Chain) -> Draws:
    return chain.advance(draws, tuning)


def _allocate(like: Draws, chains: int, draws: int) -> Draws:
    width = sum(values[0].size for values in like.values())
    check_memory(chains * draws * width, "The draws", "Lower draws or chains.")
    return {
        name: np.empty((chains, draws, *values.shape[1:]), values.dtype)
        for name, values in like.items()
    }


def joined(earlier: Draws, later: Draws) -> Draws:
    """Two stretches of the same chains as one."""
    return {name: np.concatenate([earlier[name], later[name]], axis=1) for name in earlier}


def doubled(run: Run, kept: Draws, thin: int) -> Draws:
    """Run as long again and keep every other draw: the size stays and the thinning doubles."""
    draws = next(iter(kept.values())).shape[1]
    later = run.extend((draws + 1) // 2, 2 * thin)
    return joined({name: values[:, 1::2] for name, values in kept.items()}, later)
