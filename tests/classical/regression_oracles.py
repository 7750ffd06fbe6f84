"""Kernel regression as the textbooks print it: one weighted least-squares fit for each point."""

import itertools

import numpy as np
import pandas as pd

# Each shape on its usual scale, with its standard deviation there.
SHAPES = {
    "gaussian": (lambda t: np.exp(-t * t / 2), 1),
    "epanechnikov": (lambda t: (1 - t * t) * (t < 1), 5**-0.5),
    "uniform": (lambda t: 1.0 * (t < 1), 3**-0.5),
    "triangular": (lambda t: (1 - t) * (t < 1), 6**-0.5),
    "biweight": (lambda t: (1 - t * t) ** 2 * (t < 1), 7**-0.5),
    "triweight": (lambda t: (1 - t * t) ** 3 * (t < 1), 1 / 3),
    "cosine": (lambda t: (1 + np.cos(np.pi * t)) * (t < 1), (1 / 3 - 2 / np.pi**2) ** 0.5),
    "parzen": (
        lambda t: np.where(t < 0.5, 1 - 6 * t**2 + 6 * t**3, 2 * (1 - t) ** 3 * (t < 1)),
        12**-0.5,
    ),
}


class Oracle:
    """Fits of ``y`` on the columns that `bandwidths` names; NaN where one is ill-conditioned."""

    def __init__(self, data, bandwidths, degree=1, kernel="gaussian", weights=None, outcome="y"):
        self.bandwidths, self.degree, self.kernel = bandwidths, degree, kernel
        self.kinds = {name: _kind(data[name]) for name in bandwidths}
        self.x, self.y = self.numbers(data), data[outcome].to_numpy(float)
        self.weights = np.ones(len(data)) if weights is None else data[weights].to_numpy(float)
        self.smooth = [k for k, kind in enumerate(self.kinds.values()) if kind == "continuous"]

    def numbers(self, frame):
        return np.column_stack(
            [frame[n] if k == "continuous" else frame[n].cat.codes for n, k in self.kinds.items()]
        ).astype(float)

    def kernel_weights(self, point):
        shape, deviation = SHAPES[self.kernel]
        product = self.weights.copy()
        for gap, (name, h) in zip(np.abs(self.x - point).T, self.bandwidths.items(), strict=True):
            if self.kinds[name] == "continuous":
                product *= shape(gap / h * deviation)
            else:
                product *= h ** (gap if self.kinds[name] == "ordered" else gap > 0)
        return product

    def hat(self, point, kept=1.0):
        """The matrix that turns y into the local coefficients: the constant, then the slopes."""
        root, gaps = np.sqrt(self.kernel_weights(point) * kept), self.x - point
        terms = [
            list(factors)
            for order in range(self.degree + 1)
            for factors in itertools.combinations_with_replacement(self.smooth, order)
        ]
        design = np.column_stack([gaps[:, term].prod(axis=1) * root for term in terms])
        norms = np.linalg.norm(design, axis=0)
        if norms[0] < 1e-3 or norms.min() == 0 or np.linalg.cond(design / norms) > 300:
            return np.full(design.T.shape, np.nan)
        return np.linalg.pinv(design / norms) / norms[:, None] * root

    def rows(self, frame, term=0):
        """The weights of the observations in one coefficient, at each row of a frame."""
        return np.array([self.hat(point)[term] for point in self.numbers(frame)])

    def left_out(self, groups=None):
        """Each row's prediction without itself, or without its group."""
        groups = np.arange(len(self.y)) if groups is None else np.asarray(groups)
        pairs = zip(self.x, groups, strict=True)
        return np.array([self.hat(point, groups != own)[0] @ self.y for point, own in pairs])

    def score(self, groups=None):
        return np.average((self.y - self.left_out(groups)) ** 2, weights=self.weights)


def _kind(column):
    if isinstance(column.dtype, pd.CategoricalDtype):
        return "ordered" if column.cat.ordered else "unordered"
    return "continuous"


def simulate(rows, seed=0, ties=None, spread="uniform"):
    """Three numbers, two categories, weights and clusters, with y depending on most."""
    rng = np.random.default_rng(seed)
    draw = {"uniform": lambda size: rng.uniform(-2, 2, size), "normal": rng.standard_normal}
    x, z, v = draw[spread]((3, rows))
    if ties:
        x, z, v = (np.round(values / ties) * ties for values in (x, z, v))
    group, rank = rng.integers(0, 3, rows), rng.integers(0, 4, rows)
    mean = np.sin(2 * x) + z**2 / 4 + 0.4 * (group == 1) + 0.2 * rank
    return pd.DataFrame(
        {
            "y": mean + 0.4 * rng.standard_normal(rows),
            "x": x,
            "z": z,
            "v": v,
            "group": pd.Categorical(group),
            "rank": pd.Categorical(rank, ordered=True),
            "weight": rng.uniform(0.3, 3, rows),
            "cluster": rng.integers(0, 12, rows),
        }
    )
