"""The smooth regression in PyMC, and the smooth curve as a piece for other models."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bnpecon.core.arrays import Floats
from bnpecon.core.errors import InputError, check_memory
from bnpecon.models.smooth.geometry import Block, gaussian_sum, square_root, walk_bases
from bnpecon.models.smooth.knots import Knots, Spacing
from bnpecon.models.smooth.prior import SmoothPrior
from bnpecon.models.smooth.statistics import Standardised
from bnpecon.models.smooth.terms import Terms

_MOST_CELLS = 2000


def smooth_curve(
    name: str,
    points: ArrayLike,
    *,
    eta: Any,
    level_mean: float = 0.0,
    level_sd: float = 10.0,
    slope_sd: float | None = None,
    spacing: Spacing = "gaps",
    guess: ArrayLike | None = None,
    precision: ArrayLike = 0.0,
    dims: str | None = None,
) -> Any:
    r"""A curve with the smoothness prior, for use inside ``with pm.Model():``.

    The slopes of its chords are a random walk whose steps have variance $\eta$, as
    `SmoothPrior` describes.

    Parameters
    ----------
    name
        Of the deterministic; its free variables are ``<name>_line`` and ``<name>_bends``.
    points
        Three or more increasing values of x.
    eta
        A positive number or a scalar PyMC variable.
    level_mean, level_sd, slope_sd, spacing
        As in `SmoothPrior`, for an outcome of unit scale.
    guess, precision
        Roughly what the data alone say of the curve at each point, and one over the variance of
        that: for a regression, the mean outcome and count / sigma². They choose coordinates in
        which NUTS is fast, and leave the prior and the posterior as they are.
    dims
        The model's dimension for the points.

    Returns
    -------
    TensorVariable
        The curve at the points.

    Examples
    --------
    >>> import pymc as pm
    >>> with pm.Model():
    ...     curve = smooth_curve("curve", [20, 30, 45, 60], eta=pm.InverseGamma("eta", 3, 0.001))
    >>> curve.type.shape
    (4,)
    """
    import pymc as pm

    x = np.asarray(points, float)
    if x.ndim != 1 or len(x) < 3 or not np.isfinite(x).all() or (np.diff(x) <= 0).any():
        raise InputError("points must be three or more increasing numbers, as np.unique gives.")
    check_memory(8 * len(x) ** 2, "The basis of the curve", "Round x, so as to have fewer points.")
    centre = _per_point("guess", level_mean if guess is None else guess, len(x))
    weight = _per_point("precision", precision, len(x))
    if (weight < 0).any():
        raise InputError("precision must not be negative.")
    knots, root = Knots.of(x, spacing, None), np.sqrt(weight)
    prior = SmoothPrior(
        level_mean=level_mean, level_sd=level_sd, slope_sd=slope_sd, spacing=spacing
    )
    mean, line, bends = walk_bases(prior.walk(knots, first=True))
    blocks = [Block(f"{name}_line", line), Block(f"{name}_bends", bends * knots.spread, eta)]
    return pm.Deterministic(
        name, gaussian_sum(mean, blocks, np.diag(root), root * centre), dims=dims
    )


def _per_point(option: str, values: ArrayLike, size: int) -> Floats:
    array = np.asarray(values, float)
    if array.shape not in [(), (size,)] or not np.isfinite(array).all():
        raise InputError(f"{option} must be a finite number, or one for each of {size} points.")
    return np.broadcast_to(array, size)


def regression_graph(
    terms: Terms, units: Standardised, typical: Floats, coordinates: dict[str, Any]
) -> Any:
    """The ``pm.Model``. ``typical`` guesses each eta and the noise variance, in standard units."""
    import pymc as pm
    import pytensor.tensor as pt

    problem = units.problem
    root, target = square_root(*problem.normal_equations())
    shapes, scales = np.array([(walk.eta_shape, walk.eta_scale) for walk in problem.walks]).T
    scales = scales * units.eta_units
    with pm.Model(coords=coordinates) as model:
        if len(terms.curves) == 1:
            etas = [pm.InverseGamma("eta", shapes[0], scales[0])]
        else:
            etas = pm.InverseGamma("eta", shapes, scales, dims="smooth")
        variance_scale = problem.variance_scale * units.unit**2
        transform = _scaled_log(typical[-1] * units.unit**2, np.sqrt(2 / (problem.count + 2)))
        variance = pm.InverseGamma(
            "variance", problem.variance_shape, variance_scale, default_transform=transform
        )
        sigma = pm.Deterministic("sigma", pt.sqrt(variance))

        size, count = len(units.scale), len(terms.curves)
        mean, lines, blocks = np.zeros(size), np.zeros((size, 2 * count + problem.linear)), []
        lines[terms.points :, 2 * count :] = np.eye(problem.linear)
        for index, (curve, walk) in enumerate(zip(terms.curves, problem.walks, strict=True)):
            bends = np.zeros((size, walk.size - 2))
            line = lines[curve.span, 2 * index : 2 * index + 2]
            mean[curve.span], line[:], bends[curve.span] = walk_bases(walk)
            name, eta = f"bends_{index}", etas[index] / units.eta_units[index]
            blocks.append(Block(name, bends, eta, typical[index]))
        noise = np.sqrt(typical[-1])
        theta = gaussian_sum(mean, [Block("line", lines), *blocks], root / noise, target / noise)

        values = units.shift + units.scale * theta
        curves = values[: terms.points]
        for direction, share in terms.centring():
            curves = curves + direction * pt.dot(share, curves)
        pm.Deterministic("curve", curves, dims="point")
        if terms.linear:
            pm.Deterministic("coefficient", values[terms.points :], dims="term")
        _likelihood(terms, units, theta, sigma, root, target)
    return model


def _scaled_log(typical: float, spread: float) -> Any:
    """The transform log(v / typical) / spread.

    The log of the noise variance is known far better than the other coordinates. Left unscaled, it
    would keep NUTS's steps tiny until the mass matrix had adapted.
    """
    import pytensor.tensor as pt
    from pymc.logprob.transforms import Transform

    class ScaledLog(Transform):
        name = "scaled_log"

        def forward(self, value: Any, *inputs: Any) -> Any:
            return pt.log(value / typical) / spread

        def backward(self, value: Any, *inputs: Any) -> Any:
            return typical * pt.exp(spread * value)

        def log_jac_det(self, value: Any, *inputs: Any) -> Any:
            return np.log(typical * spread) + spread * value

    return ScaledLog()


def _likelihood(
    terms: Terms, units: Standardised, theta: Any, sigma: Any, root: Floats, target: Floats
) -> None:
    """Observe the cells' means, or with many cells the outcome's projection on the regressors.

    Either is sufficient, together with the sum of squares that it leaves.
    """
    import pymc as pm
    import pytensor.tensor as pt

    sample, model = terms.sample, pm.modelcontext(None)
    cells = sample.cells(sample.arguments)
    if len(cells) <= min(_MOST_CELLS, 4 * len(units.scale) + 200):
        mass, observed, squares = cells.moments(sample.outcome.values, sample.design.power)
        points = {name: values[cells.example] for name, values in sample.points.items()}
        matrix = terms.matrix(points).toarray() * units.scale
        model.add_coord("cell", np.arange(len(cells)))
        mean = units.centre + pt.dot(matrix, theta)
        pm.Normal("cell_mean", mean, sigma / np.sqrt(mass), observed=observed, dims="cell")
        left = float(squares.sum())
    else:
        observed = units.unit * target
        model.add_coord("axis", np.arange(len(target)))
        mean = pt.dot(units.unit * root, theta)
        pm.Normal("projection", mean, sigma, observed=observed, dims="axis")
        left = max(units.problem.squares - float(target @ target), 0) * units.unit**2
    freedom = units.problem.count - len(observed)
    if freedom >= 1 and left > 0:
        pm.Gamma("residual_squares", freedom / 2, 0.5 / sigma**2, observed=left)
    elif abs(freedom) > 1e-9 or left > 0:  # no distribution has this density
        pm.Potential("residual_squares", -freedom * pt.log(sigma) - 0.5 * left / sigma**2)
