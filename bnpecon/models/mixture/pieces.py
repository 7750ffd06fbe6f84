"""Parts of the mixtures, for use inside ``with pm.Model():``."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bnpecon.core.cells import Cells
from bnpecon.core.errors import InputError


def stick_breaking(name: str, concentration: Any, dims: str | tuple[str, ...]) -> Any:
    r"""The log weights of a truncated Dirichlet process.

    With $v_k \sim \mathrm{Beta}(1, \alpha)$, $w_k = v_k \prod_{j<k} (1 - v_j)$, and the
    last weight takes what is left. The free variable, ``{name}_breaks``, is the standard
    exponential $-\alpha \log(1 - v_k)$, so that no weight underflows and the unused sticks
    do not depend on $\alpha$.

    Parameters
    ----------
    name
        The weights themselves are recorded under this name.
    concentration
        $\alpha$: a number or a random variable.
    dims
        Dimensions of the model. The last one indexes the sticks, and any others index groups.

    Examples
    --------
    >>> import pymc as pm
    >>> with pm.Model(coords={"component": range(20)}):
    ...     log_weight = stick_breaking("weight", 0.01, "component")
    >>> bool(np.isfinite(pm.draw(log_weight)).all())
    True
    """
    import pymc as pm
    import pytensor.tensor as pt

    model = pm.modelcontext(None)
    *groups, sticks = (dims,) if isinstance(dims, str) else dims
    if len(model.coords.get(sticks, ())) < 2:
        raise InputError(f"dims must end in a coordinate of two or more values, not {sticks!r}.")
    model.add_coord(f"{sticks}_break", model.coords[sticks][:-1])
    breaks = pm.Exponential(f"{name}_breaks", 1.0, dims=(*groups, f"{sticks}_break"))
    lost = breaks / pt.as_tensor(concentration)[..., None]
    zero = pt.zeros_like(lost[..., :1])
    left = pt.concatenate([zero, -pt.cumsum(lost, axis=-1)], axis=-1)
    log_weight = left + pt.concatenate([pt.log1mexp(-lost), zero], axis=-1)
    pm.Deterministic(name, pt.exp(log_weight), dims=dims)
    return log_weight


def normal_mixture(
    name: str,
    log_weight: Any,
    mu: Any,
    sigma: Any = None,
    *,
    observed: ArrayLike,
    precision_root: Any = None,
    power: ArrayLike = 1.0,
    censored: ArrayLike = False,
    dims: str | tuple[str, ...] | None = None,
) -> Any:
    r"""An observed Gaussian mixture whose density is worked out once for each distinct row.

    Parameters
    ----------
    name, dims
        As for any PyMC variable.
    log_weight, mu, sigma
        Vectors over the components.
    observed
        The rows. Which of them are tied is part of the model, so for other data build a new one.
    precision_root
        In place of ``sigma`` where ``observed`` and ``mu`` have a column for each variable: lower
        triangular matrices $R_k$ with $\Sigma_k^{-1} = R_k' R_k$.
    power
        Each row's exponent in the likelihood, such as a frequency weight.
    censored
        True for rows that are only known to exceed their value. Simulated rows are not censored.

    Examples
    --------
    >>> import pymc as pm
    >>> with pm.Model() as model:
    ...     mu = pm.Normal("mu", shape=2)
    ...     y = normal_mixture("y", np.log([0.3, 0.7]), mu, np.ones(2), observed=[0.0, 1.0, 1.0])
    >>> pm.draw(y).shape
    (3,)
    """
    import pymc as pm
    import pytensor.tensor as pt

    rows = np.asarray(observed, float)
    several = rows.ndim == 2
    if (sigma is None) != several or (precision_root is None) == several:
        raise InputError("Give sigma for one variable, or precision_root for a table of several.")
    limits = np.broadcast_to(np.asarray(censored, bool), len(rows))
    if several and limits.any():
        raise InputError("censored needs a mixture of one variable.")
    groups = Cells.of([limits, *rows.reshape(len(rows), -1).T])
    tied = len(groups) < len(rows) or limits.any()
    seen = int(np.count_nonzero(~groups.columns[0]))

    def logp(value: Any, log_weight: Any, mu: Any, spread: Any) -> Any:
        # PyMC pads the parameters with an axis for the rows.
        log_weight = log_weight.reshape((-1,))
        mu = mu.reshape((-1, *rows.shape[1:]))
        spread = spread.reshape((-1, *rows.shape[1:] * 2))
        value = value[groups.example] if tied else value
        terms = (_several if several else _one)(value[:seen], mu, spread)
        if seen < len(groups):
            tails = pm.logcdf(pm.Normal.dist(), (mu[:, None] - value[seen:]) / spread[:, None])
            terms = pt.concatenate([terms, tails], axis=1)
        total = pt.logsumexp(log_weight[:, None] + terms, axis=0)
        return (total[groups.index] if tied else total) * np.asarray(power, float)

    return pm.CustomDist(
        name,
        *(pt.as_tensor(part) for part in (log_weight, mu, precision_root if several else sigma)),
        logp=logp,
        random=_draw_several if several else _draw_one,
        signature="(k),(k,d),(k,d,d)->(d)" if several else "(k),(k),(k)->()",
        observed=rows,
        dims=dims,
    )


def _one(value: Any, mu: Any, sigma: Any) -> Any:
    import pytensor.tensor as pt

    z = (value - mu[:, None]) / sigma[:, None]
    return -0.5 * z**2 - pt.log(sigma * math.sqrt(2 * math.pi))[:, None]


def _several(value: Any, mu: Any, root: Any) -> Any:
    import pytensor.tensor as pt

    gaps = value.T - mu[:, :, None]
    z = (root[..., None] * gaps[:, None]).sum(axis=2)
    height = pt.log(pt.diagonal(root, axis1=1, axis2=2) / math.sqrt(2 * math.pi)).sum(axis=1)
    return height[:, None] - 0.5 * (z**2).sum(axis=1)


def _labels(log_weight: Any, rng: np.random.Generator, size: Any) -> Any:
    weight = np.exp(log_weight.ravel() - log_weight.max())
    return rng.choice(len(weight), size, p=weight / weight.sum())


def _draw_one(log_weight: Any, mu: Any, sigma: Any, rng: np.random.Generator, size: Any) -> Any:
    labels = _labels(log_weight, rng, size)
    return rng.normal(mu.ravel()[labels], sigma.ravel()[labels])


def _draw_several(log_weight: Any, mu: Any, root: Any, rng: np.random.Generator, size: Any) -> Any:
    labels = _labels(log_weight, rng, size)
    centres = mu.reshape(mu.shape[-2:])[labels]
    factors = np.linalg.inv(root.reshape(root.shape[-3:]))[labels]
    return centres + (factors @ rng.standard_normal((*centres.shape, 1)))[..., 0]
