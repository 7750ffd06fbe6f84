import numpy as np
import pandas as pd

import bnpecon as bnp
from bnpecon.models.samplers.diagnostics import monte_carlo_error
from bnpecon.models.verification import bonferroni_limit


def simulated(rows, seed=0, distinct=None):
    """``y`` depends on x alone; ``w`` also on z, the number a and the group g."""
    rng = np.random.default_rng(seed)
    x, z = rng.integers(distinct, size=(2, rows)) / distinct if distinct else rng.random((2, rows))
    a, g = rng.normal(5, 1, rows), rng.choice(list("pqr"), rows)
    y = np.sin(6 * x) + rng.normal(0, 0.3, rows)
    w = y + z**2 + 0.3 * a * x + (g == "q") * x
    return pd.DataFrame({"x": x, "z": z, "a": a, "g": g, "y": y, "w": w})


def assert_mean(draws, expected, rounding=0.0):
    """Draws (chain, draw, ...) have this mean, within Monte Carlo error."""
    values = np.asarray(draws).reshape(*np.shape(draws)[:2], -1).transpose(2, 0, 1)
    allowed = bonferroni_limit(len(values)) * monte_carlo_error(values) + rounding
    np.testing.assert_array_less(np.abs(values.mean(axis=(1, 2)) - expected), allowed)


def assert_same_fit(first, second, at):
    """Two fits predict alike, within Monte Carlo error."""
    assert_mean(bnp.draws(first, at).to_numpy() - bnp.draws(second, at).to_numpy()[::-1], 0)
