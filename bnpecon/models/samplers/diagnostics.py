"""R-hat and effective sample size (Vehtari et al. 2021), for many quantities at once.

The figures are ArviZ's. They are computed here because ArviZ takes longer over them than the
collapsed samplers take over a whole fit. Arrays are (quantity, chain, draw).
"""

from dataclasses import dataclass

import numpy as np
from scipy import fft, special

from bnpecon.core.arrays import blocks
from bnpecon.core.threads import parallel_map

R_HAT_LIMIT = 1.01
ESS_TARGET = 400


@dataclass(frozen=True)
class Convergence:
    """The largest R-hat and the smallest bulk ESS; NaN if the chains are too short to tell."""

    r_hat: float
    ess_bulk: float

    @property
    def converged(self) -> bool:
        return self.r_hat <= R_HAT_LIMIT and self.ess_bulk >= ESS_TARGET

    def __str__(self) -> str:
        return f"R-hat {self.r_hat:.3f}, bulk ESS {self.ess_bulk:,.0f}"


def diagnose(values: np.ndarray | list[np.ndarray]) -> Convergence:
    """Rank-normalised split R-hat (bulk and folded) and bulk ESS, at their worst."""
    chains, draws = values[0].shape
    if draws < 4:
        return Convergence(np.nan, np.nan)
    size = chains * (draws - draws % 2)
    by_twice_rank = special.ndtri((np.arange(2 * size + 1) / 2 - 0.375) / (size + 0.25))

    def worst(block: slice) -> tuple[float, float] | None:
        part = np.array(values[block])
        if not np.isfinite(part).all():
            return np.nan, np.nan
        if not len(halves := _split(part[np.ptp(part, axis=(1, 2)) > 0])):
            return None
        bulk, median = _normal_scores(halves, by_twice_rank)
        folded, _ = _normal_scores(np.abs(halves - median[:, None, None]), by_twice_rank)
        return np.fmax(_r_hat(bulk), _r_hat(folded)).max(), _effective_size(bulk).min()

    # Blocks of about a megabyte stay in the cache.
    found = [each for each in parallel_map(worst, blocks(len(values), 32 * size)) if each]
    r_hats, sizes = np.transpose(found or [(np.nan, np.nan)])
    return Convergence(float(r_hats.max()), float(sizes.min()))


def monte_carlo_error(values: np.ndarray) -> np.ndarray:
    """The standard error of each quantity's mean."""
    spread = values.std(axis=(1, 2), ddof=1)
    return np.where(spread > 0, spread / np.sqrt(_effective_size(_split(values))), 0.0)


def _split(values: np.ndarray) -> np.ndarray:
    half = values.shape[2] // 2
    return np.concatenate([values[:, :, :half], values[:, :, -half:]], axis=1)


def _normal_scores(values: np.ndarray, by_twice_rank: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Normal quantiles of each quantity's ranks, ties sharing the mean rank; and its median."""
    flat = values.reshape(len(values), -1)
    size = flat.shape[1]
    scores, median = np.empty(flat.shape), np.empty(len(flat))
    for index, row in enumerate(flat):
        order = row.argsort()
        ordered = row[order]
        edges = np.flatnonzero(np.concatenate([[True], ordered[1:] != ordered[:-1], [True]]))
        scores[index, order] = by_twice_rank[edges[:-1] + edges[1:] + 1].repeat(np.diff(edges))
        median[index] = (ordered[size // 2 - 1] + ordered[size // 2]) / 2
    return scores.reshape(values.shape), median


def _variances(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The variance within chains, and the estimate that adds the variance between them."""
    within = values.var(axis=2, ddof=1).mean(axis=1)
    return within, within * (1 - 1 / values.shape[2]) + values.mean(axis=2).var(axis=1, ddof=1)


def _r_hat(values: np.ndarray) -> np.ndarray:
    within, total = _variances(values)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.sqrt(total / within)


def _effective_size(values: np.ndarray) -> np.ndarray:
    """Draws over the autocorrelation time, by Geyer's initial monotone sequence."""
    _, chains, draws = values.shape
    length = fft.next_fast_len(2 * draws, real=True)
    spectrum = fft.rfft(values - values.mean(axis=2, keepdims=True), length)
    power = (spectrum.real**2 + spectrum.imag**2).mean(axis=1)
    covariance = fft.irfft(power, length)[:, : draws - draws % 2] / draws
    within, total = _variances(values)
    correlation = 1 - (within[:, None] - covariance) / np.where(total > 0, total, 1)[:, None]
    correlation[:, 0] = 1
    pairs = np.minimum.accumulate(correlation[:, ::2] + correlation[:, 1::2], axis=1)
    # The first even lag beyond the sequence counts once, which steadies antithetic chains.
    beyond = np.minimum((pairs > 0).sum(axis=1), pairs.shape[1] - 1)
    last = correlation[np.arange(len(values)), 2 * beyond]
    time = 2 * pairs.clip(0).sum(axis=1) - 1 + last.clip(0)
    return chains * draws / np.maximum(time, 1 / np.log10(chains * draws))
