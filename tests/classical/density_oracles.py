"""Kernel densities and their criteria as printed: all pairs, with no shortcut."""

import numpy as np
from scipy import integrate, stats

from bnpecon.analysis.evaluators import evaluator
from bnpecon.core.query import Query

SHAPES = {
    "epanechnikov": lambda t: 1 - t**2,
    "uniform": lambda t: np.ones_like(t),
    "triangular": lambda t: 1 - t,
    "biweight": lambda t: (1 - t**2) ** 2,
    "triweight": lambda t: (1 - t**2) ** 3,
    "cosine": lambda t: 1 + np.cos(np.pi * t),
    "parzen": lambda t: np.where(t < 0.5, 1 - 6 * t**2 + 6 * t**3, 2 * (1 - t) ** 3),
}


def _unit_variance(shape):
    area, second = (integrate.quad(lambda t, k=k: t**k * shape(t), 0, 1)[0] for k in (0, 2))
    reach = np.sqrt(area / second)
    return lambda u: (np.abs(u) < reach) * shape(np.abs(u) / reach) / (2 * area * reach)


KERNELS = {"gaussian": stats.norm.pdf} | {name: _unit_variance(s) for name, s in SHAPES.items()}


def category_weights(kernel, ordered, levels, value):
    """Rows are the level asked about, columns the level observed."""

    def weight(asked, seen):
        if kernel == "aitchison-aitken":
            return 1 - value if asked == seen else value / (levels - 1)
        if kernel == "wang-van-ryzin":
            return 1 - value if asked == seen else (1 - value) / 2 * value ** abs(asked - seen)
        return value ** (abs(asked - seen) if ordered else asked != seen)

    table = np.array([[weight(asked, seen) for seen in range(levels)] for asked in range(levels)])
    return table / table.sum(axis=0)


def pair_weights(at, data, bandwidth, kernel="gaussian", tables=None):
    """Points by rows. The variables in ``tables`` are codes."""
    product = 1.0
    for name, h in bandwidth.items():
        x, rows = np.asarray(at[name]), np.asarray(data[name])
        if tables and name in tables:
            product = product * tables[name][x][:, rows]
        else:
            product = product * KERNELS[kernel]((rows - x[:, None]) / h) / h
    return product


def least_squares(data, bandwidth, weight=None, cluster=None, tables=None):
    """The Gaussian kernel's criterion."""
    tables, rows = tables or {}, len(data[next(iter(bandwidth))])
    share = np.full(rows, 1 / rows) if weight is None else weight / weight.sum()
    unit = np.arange(rows) if cluster is None else cluster
    apart = np.outer(share, share) * (unit[:, None] != unit)
    wide = {name: h * np.sqrt(2) for name, h in bandwidth.items()}
    squared = pair_weights(data, data, wide, tables={k: t.T @ t for k, t in tables.items()})
    cross = np.sum(apart * pair_weights(data, data, bandwidth, tables=tables)) / apart.sum()
    return share @ squared @ share - 2 * cross


def likelihood(data, bandwidth, weight=None, cluster=None, tables=None, kernel="gaussian"):
    """Minus the mean log of the density without each row's cluster."""
    rows = len(data[next(iter(bandwidth))])
    weight = np.ones(rows) if weight is None else weight
    unit = np.arange(rows) if cluster is None else cluster
    others = weight * (unit[:, None] != unit)
    sums = np.sum(others * pair_weights(data, data, bandwidth, kernel, tables), axis=1)
    return -np.average(np.log(sums / others.sum(axis=1)), weights=weight)


def asked(fit, derivative=None, **points):
    """The fit's quantity at some points, with categories as codes."""
    columns = {name: np.asarray(values) for name, values in points.items()}
    return evaluator(fit).quantity(Query(columns, derivative))


def chosen(fit):
    return fit["estimate"]["bandwidth"].to_series().to_dict()
