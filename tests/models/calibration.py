"""Two tests that a sampler draws from its posterior, for any model.

A *state* is whatever holds the model's parameters. Both tests take the same four functions:

- ``draw_prior(rng) -> state``
- ``simulate(state, rng) -> data``
- ``step(state, data, rng) -> state``, one or more transitions of the sampler under test
- ``summarise(state, data) -> 1-d array`` of label-free quantities with light tails

Each returns the largest |z| as a share of its limit. A right sampler exceeds 1 in one run of 1,000.
"""

import numpy as np

from bnpecon.models.samplers.diagnostics import monte_carlo_error
from bnpecon.models.verification import bonferroni_limit


def geweke(draw_prior, simulate, step, summarise, *, draws, seed, chains=4):
    """Geweke's (2004) test: redrawing the data between transitions must preserve the prior.

    Compares how often each quantity lies below its prior's 10%, 50% and 90% points.
    """
    rng = np.random.default_rng(seed)
    direct, chained = [], []
    for _ in range(chains):
        state = draw_prior(rng)
        for _ in range(draws // chains):
            data = simulate(state, rng)
            state = step(state, data, rng)
            chained.append(summarise(state, data))
            fresh = draw_prior(rng)
            direct.append(summarise(fresh, simulate(fresh, rng)))
    cuts = np.quantile(direct, [0.1, 0.5, 0.9], axis=0)[:, None]
    below = [
        (np.array(each) <= cuts).transpose(0, 2, 1).reshape(cuts.size, chains, -1).astype(float)
        for each in (direct, chained)
    ]
    gap = below[0].mean(axis=(1, 2)) - below[1].mean(axis=(1, 2))
    return _share_of_limit(gap, np.hypot(*map(monte_carlo_error, below)))


def sbc(draw_prior, simulate, step, summarise, *, replications, seed, draws=19):
    """Simulation-based calibration (Talts et al. 2018): the truth's rank among draws is uniform.

    The chain starts at the truth, so the ranks' mean is right even if draws are correlated; their
    spread is right only if ``step`` runs long enough to forget its start.
    """
    rng = np.random.default_rng(seed)
    ranks = []
    for _ in range(replications):
        state = draw_prior(rng)
        data = simulate(state, rng)
        values = [summarise(state, data)]
        for _ in range(draws):
            state = step(state, data, rng)
            values.append(summarise(state, data))
        truth, drawn = values[0], np.array(values[1:])
        ranks.append((drawn < truth).sum(axis=0) + rng.integers((drawn == truth).sum(axis=0) + 1))
    scores = np.polynomial.legendre.legvander(np.linspace(-1, 1, draws + 1), 2)[:, 1:]
    gap = scores[np.array(ranks)].mean(axis=0) - scores.mean(axis=0)
    return _share_of_limit(gap, scores.std(axis=0) / np.sqrt(replications))


def _share_of_limit(gap, error):
    with np.errstate(divide="ignore", invalid="ignore"):
        z = np.where(gap == 0, 0, gap / error)
    return np.abs(z).max() / bonferroni_limit(z.size)
