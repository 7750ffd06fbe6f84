"""The semiparametric estimators as printed, with dense matrices, and data to try them on."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import ndtr

NP = json.loads((Path(__file__).parents[1] / "reference" / "semiparametric.json").read_text())


def simulated(rows, seed=0, shared=0.0):
    """Correlated regressors and heteroskedastic errors ``e``; each has a part of size ``shared``
    in common within the 50 clusters of ``school``."""
    rng = np.random.default_rng(seed)
    school = rng.integers(0, 50, rows)

    def normal():
        return (rng.normal(size=rows) + shared * rng.normal(size=50)[school]) / np.hypot(1, shared)

    base = normal()
    x, z = ndtr(base), ndtr(0.6 * base + 0.8 * normal())
    a, b, e = normal() + np.sin(4 * x), 1.0 * (normal() > 0.3), normal() * (0.3 + 0.5 * x)
    columns = {"x": x, "z": z, "a": a, "b": b, "e": e, "school": school}
    weight = np.exp(0.4 * rng.normal(size=rows))
    return pd.DataFrame(columns).assign(weight=weight, y=np.sin(6 * x) + a - 0.5 * b + e)


def local_weights(z, point, bandwidth, weight=1.0, covariates=None, degree=1):
    """The matrix that turns outcomes into local coefficients: power by power, each times each
    covariate."""
    gaps = np.asarray(z) - point
    covariates = np.ones((len(gaps), 1)) if covariates is None else covariates
    design = np.hstack([covariates * gaps[:, None] ** k for k in range(degree + 1)])
    weighted = design.T * (np.asarray(weight) * np.exp(-0.5 * (gaps / bandwidth) ** 2))
    return np.linalg.solve(weighted @ design, weighted)


def smoother(z, points, bandwidth, weight=1.0, degree=1, power=0):
    """Points by rows: the local polynomial's weights, or those of its slope."""
    return np.array([local_weights(z, p, bandwidth, weight, degree=degree)[power] for p in points])


def design_se(weights, residual, cluster):
    """The survey standard errors of ``weights @ y``."""
    totals = pd.DataFrame((weights * residual).T).groupby(np.asarray(cluster)).sum()
    return np.sqrt((totals**2).sum() * len(totals) / (len(totals) - 1)).to_numpy()
