"""Regression on curves whose slopes are random walks."""

import copy
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import asdict, fields, replace
from functools import cached_property
from typing import Any, ClassVar, Self, Unpack

import numpy as np
import xarray as xr

from bnpecon.core.arrays import Floats
from bnpecon.core.errors import DataWarning, InputError, check_count, check_memory, suggest, warn
from bnpecon.intake import Sample, Survey, prepare
from bnpecon.models.model import Model
from bnpecon.models.samplers.chains import Chain, Draws
from bnpecon.models.samplers.smooth.collapsed import CollapsedChain
from bnpecon.models.samplers.smooth.gibbs import Equations, GibbsChain
from bnpecon.models.samplers.smooth.joint import JointMove
from bnpecon.models.smooth.graph import regression_graph
from bnpecon.models.smooth.knots import Knots
from bnpecon.models.smooth.output import coordinates, posterior_group, watched_points
from bnpecon.models.smooth.posterior import SmoothPosterior
from bnpecon.models.smooth.prior import SmoothPrior, read_prior
from bnpecon.models.smooth.statistics import collinear, standardise
from bnpecon.models.smooth.terms import Regressors, Terms
from bnpecon.results import Result

_KNOTS_ALONE, _KNOTS_AMONG_OTHERS = 500, 200
_KNOTS_TO_VERIFY = 100
_PILOT_SWEEPS = 100


class SmoothRegression(Model):
    r"""Regression with the smoothness prior of Koop and Poirier.

    $$y = \sum_j f_j(x_j) + \sum_l a_l\, g_l(x) + z'\beta + \varepsilon,
    \qquad \varepsilon \sim N(0, \sigma^2)$$

    Each curve is straight between its knots, and its slope changes at each knot by a normal step
    whose variance $\eta$ is learned.

    Parameters
    ----------
    formula
        ``"y ~ x"``, additive ``"y ~ x + z"`` or partially linear ``"y ~ a + b | x"``. A
        categorical variable shifts the mean, on whichever side of the bar it stands.
    data
        A data frame.
    prior
        ``None`` (scaled to the data), ``"paper"`` or a `SmoothPrior`.
    varying
        Linear terms whose coefficients are curves in the smooth variable; with several of those,
        a mapping from term to variable. A categorical term gives each group its own curve.
    knots
        The most knots that a curve may have: by default 500 for one curve and 200 for several.
        A variable with no more distinct values than that has a knot at each.
    **survey
        ``weights``, ``cluster`` and the other survey options.

    Examples
    --------
    >>> import bnpecon as bnp
    >>> men = bnp.datasets.cps().query("education == 16 and gender == 'male'")
    >>> fit = SmoothRegression("log_wage ~ age", men).fit(random_seed=1)
    >>> round(float(fit["posterior"]["curve"].sel(point=40).mean()), 1)
    3.2
    """

    _evaluator = SmoothPosterior
    _tune: ClassVar[Mapping[str, int]] = {"collapsed": 100, "gibbs": 1000, "nuts": 500}

    def __init__(
        self,
        formula: str,
        data: Any,
        *,
        prior: SmoothPrior | str | None = None,
        varying: str | Sequence[str] | Mapping[str, str] | None = None,
        knots: int | None = None,
        **survey: Unpack[Survey],
    ) -> None:
        hyperparameters = read_prior(prior)
        knots = None if knots is None else check_count("knots", knots, 4)
        sample = prepare(formula, data, family="any regression", **survey)
        smooth = [variable for variable in sample.smooth if variable.is_continuous]
        sample.require_continuous("SmoothRegression", smooth or sample.smooth)
        for variable in smooth:
            sample.require_distinct(variable, 3, "a smooth curve")
        regressors = Regressors(sample)
        along = _read_varying(varying, regressors, [variable.name for variable in smooth])
        default = _KNOTS_ALONE if len(smooth) == 1 and not along else _KNOTS_AMONG_OTHERS
        self.options = {"varying": along, "knots": knots or default}
        for caveat in self._reduce(regressors, hyperparameters):
            warn(caveat, DataWarning)

    def _reduce(self, regressors: Regressors, prior: SmoothPrior) -> list[str]:
        """Lay the model out on some rows, and say which terms they cannot tell apart."""
        self.sample, self.prior = regressors.sample, prior
        entangled, dropped = collinear(regressors, self.options["varying"])
        label = {SmoothPrior(): "scaled to the data", SmoothPrior.paper(): "paper"}.get(
            prior, "given"
        )
        self.options = self.options | {
            "prior": asdict(prior),
            "prior_name": label,
            "dropped": dropped,
        }
        knots = {
            variable.name: Knots.of(variable.values, prior.spacing, self.options["knots"])
            for variable in self.sample.smooth
            if variable.is_continuous
        }
        locations = {name: each.locations for name, each in knots.items()}
        for name in (name for name, each in locations.items() if len(each) < 3):
            raise InputError(
                f"{name!r} has fewer than 3 values that are clearly apart, and a smooth curve "
                "needs 3. Use more rows, or put it left of a '|'."
            )
        self._terms = Terms(regressors, locations, self.options["varying"], dropped)
        self._units = standardise(self._terms, knots, prior)
        for cached in ("_joint", "_equations", "_pilot"):
            self.__dict__.pop(cached, None)
        caveats = [f"Dropped as collinear: {', '.join(map(repr, dropped))}."] if dropped else []
        return caveats + [
            f"{name!r} is collinear with the smooth variables before it: the sum of their curves "
            "is sound, but only the prior says how they share a trend."
            for name in entangled
        ]

    def pymc_model(self) -> Any:
        """The model as a plain ``pm.Model``, to sample or to extend.

        It has ``eta``, ``variance``, ``sigma``, ``curve`` and any ``coefficient``. It observes
        sufficient statistics, so its cost does not grow with the rows.
        """
        self._check_dense(8, "The PyMC model")
        return regression_graph(self._terms, self._units, self._pilot, coordinates(self._terms))

    def sensitivity(self, **options: Any) -> dict[str, Result]:
        """Fits under other hyperparameters, labelled for `bnpecon.plot` and `bnpecon.compare`.

        Parameters
        ----------
        **options
            Lists of values for fields of `SmoothPrior`, which are crossed; by default
            ``flexibility=[0.01, 1, 100, 10000]``. Other options go to `fit`.

        Examples
        --------
        >>> import bnpecon as bnp
        >>> model = SmoothRegression("accel ~ times", bnp.datasets.motorcycle())
        >>> list(model.sensitivity(eta_shape=[3], eta_scale=[0.1, 10], random_seed=1))
        ['eta_shape=3, eta_scale=0.1', 'eta_shape=3, eta_scale=10']
        """
        known = [field.name for field in fields(SmoothPrior)]
        grid = {name: np.ravel(options.pop(name)).tolist() for name in [*options] if name in known}
        for name in options.keys() - (Model.fit.__kwdefaults__ or {}).keys():
            raise InputError(f"Unknown option {name!r}. {suggest(name, known)}")
        grid = grid or {"flexibility": [0.01, 1, 100, 10000]}
        fits = {}
        for values in itertools.product(*grid.values()):
            changes, model = dict(zip(grid, values, strict=True)), copy.copy(self)
            model._reduce(self._terms.regressors, replace(self.prior, **changes))
            label = ", ".join(
                f"{name}={value}".removesuffix(".0") for name, value in changes.items()
            )
            fits[label] = model.fit(**options)
        return fits

    def _check_dense(self, matrices: int, what: str) -> None:
        size = len(self._units.scale)
        check_memory(matrices * size**2, what, "Lower knots, or use sampler='collapsed'.")

    @cached_property
    def _joint(self) -> JointMove | None:
        alone = len(self._terms.curves) == 1 and not self._terms.linear
        return None if alone else JointMove.of(self._units.problem)

    @cached_property
    def _equations(self) -> Equations:
        self._check_dense(8, "sampler='gibbs'")
        return Equations.of(self._units.problem)

    @cached_property
    def _pilot(self) -> Floats:
        """Typical variances. They choose NUTS's coordinates and start, and not its target."""
        drawn = self._chain("collapsed", np.random.default_rng(0)).advance(_PILOT_SWEEPS, False)
        return np.median(drawn["variances"][_PILOT_SWEEPS // 2 :], axis=0)

    def _chain(self, sampler: str, rng: np.random.Generator) -> Chain:
        if sampler == "gibbs":
            return GibbsChain(self._units.problem, self._equations, rng)
        return CollapsedChain(self._units.problem, self._joint, rng)

    def _nuts_options(self, rng: np.random.Generator, chains: int) -> dict[str, Any]:
        start = {
            "eta": np.squeeze(self._pilot[:-1] * self._units.eta_units),
            "variance": self._pilot[-1] * self._units.unit**2,
        }
        origins = ["line", *(f"bends_{index}" for index in range(len(self._terms.curves)))]
        sizes = [2 * len(self._terms.curves) + len(self._terms.linear)]
        sizes += [len(curve.knots) - 2 for curve in self._terms.curves]
        start |= {name: np.zeros(size) for name, size in zip(origins, sizes, strict=True)}
        return {"initvals": start, "target_accept": 0.9}

    def _from_pymc(self, drawn: Draws) -> Draws:
        units, shape = self._units, (*drawn["sigma"].shape, -1)
        values = [drawn[name] for name in ("curve", "coefficient") if name in drawn]
        variances = [drawn[name].reshape(shape) for name in ("eta", "variance")]
        return {
            "coefficients": (np.concatenate(values, axis=2) - units.shift) / units.scale,
            "variances": np.concatenate(variances, axis=2) / np.r_[units.eta_units, units.unit**2],
        }

    def _watched(self, drawn: Draws) -> Draws:
        return watched_points(self._terms, self._units, drawn)

    def _posterior(self, drawn: Draws) -> xr.Dataset:
        return posterior_group(self._terms, self._units, self.options, drawn)

    def _on(self, sample: Sample) -> tuple[Self, list[str]]:
        for name in self._terms.knots:
            if len(sample.cells([sample.variables[name]])) < 3:
                raise InputError(f"The subsample has too few values of {name!r}. Raise max_rows.")
        most = max(_KNOTS_TO_VERIFY // len(self._terms.curves), 10)
        cut = max(map(len, self._terms.knots.values())) > most
        model = copy.copy(self)
        model.options = self.options | ({"knots": most} if cut else {})
        model._reduce(Regressors(sample), self.prior)
        return model, [f"Each curve had at most {most} knots."] if cut else []


def _read_varying(varying: Any, regressors: Regressors, smooth: list[str]) -> dict[str, str]:
    """The ``varying`` option, as the smooth variable of each linear term that it names."""
    if varying is None:
        return {}
    names = [varying] if isinstance(varying, str) else varying
    if not isinstance(names, list | tuple | Mapping) or not all(isinstance(n, str) for n in names):
        raise InputError(f"varying must be a list of linear terms, not {varying!r}.")
    if names and len(smooth) > 1 and not isinstance(names, Mapping):
        example = {names[0]: smooth[0]}
        raise InputError(f"With several smooth variables, write varying like {example}.")
    along = {}
    for name in names:
        # A term goes by its columns' name, so C(region) and region both find it.
        term = name[2:-1] if name.startswith("C(") and name not in regressors.spans else name
        if term not in regressors.spans:
            raise InputError(
                f"varying names {name!r}, which is not a linear term, left of a '|'. "
                + suggest(name, regressors.spans)
            )
        along[term] = names[name] if isinstance(names, Mapping) else smooth[0]
        if along[term] not in smooth:
            raise InputError(
                f"varying names {along[term]!r}, which is not a smooth variable. "
                + suggest(along[term], smooth)
            )
    return along
