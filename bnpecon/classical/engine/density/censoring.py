"""The distribution of weighted values of which some are only known to be at least that large."""

import numpy as np

from bnpecon.core.arrays import Bools, Floats


class ProductLimit:
    """The estimate of Kaplan and Meier (1958), for values in ascending order.

    Each censored value hands its weight to the values after it, in proportion. Where the last value
    is censored, it keeps what has reached it. Without censoring these are the weights' shares.
    """

    def __init__(self, weight: Floats, censored: Bools | None = None) -> None:
        self.total = float(weight.sum())
        self.mass = share = weight / self.total
        self._passing = np.empty(0, np.int64) if censored is None else np.flatnonzero(censored[:-1])
        self.boost: Floats | float = 1.0
        if len(self._passing):
            at_risk = np.cumsum(share[::-1])[::-1]
            self._before, self._after = at_risk[self._passing], at_risk[self._passing + 1]
            factors = np.ones(len(share))
            factors[self._passing] = self._before / self._after
            self.boost = np.cumprod(factors)
            self.boost[self._passing] = 0
            self.mass = share * self.boost
        self.unseen = float(self.mass[-1]) if censored is not None and censored[-1] else 0.0

    def loadings(self, gradient: Floats) -> Floats:
        """Turn derivatives in `mass`, a row for each output, into derivatives in the weights."""
        loadings = gradient - (gradient @ self.mass)[:, None]
        if len(self._passing):
            beyond = np.cumsum((loadings * self.mass)[:, ::-1], axis=1)[:, ::-1][:, self._passing]
            steps = np.zeros_like(loadings)
            steps[:, self._passing] = beyond / self._before
            steps[:, self._passing + 1] -= beyond / self._after
            loadings = loadings * self.boost + np.cumsum(steps, axis=1)
        loadings /= self.total
        return loadings
