"""What all Bayesian models share: fitting until the chains converge, and verifying samplers."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

import numpy as np
import xarray as xr

from bnpecon.core.errors import (
    ConvergenceWarning,
    InputError,
    check_choice,
    check_count,
    check_memory,
    warn,
)
from bnpecon.core.seeds import Seed, resolve_seed
from bnpecon.intake import Sample
from bnpecon.intake.storage import to_groups
from bnpecon.models.nuts import STATISTICS, NutsRun
from bnpecon.models.posterior import Posterior
from bnpecon.models.samplers.chains import (
    Chain,
    Draws,
    ProgressBar,
    Run,
    ThreadedRun,
    doubled,
    joined,
)
from bnpecon.models.samplers.diagnostics import ESS_TARGET, R_HAT_LIMIT, Convergence, diagnose
from bnpecon.models.verification import Verification, compare_samplers
from bnpecon.results import Result, build

SAMPLERS = ("collapsed", "gibbs", "nuts")
_LOG_LIKELIHOOD_BYTES = 64 * 2**20
_DIVERGENCE_LIMIT = 0.01
_VERIFY_DRAWS = {"collapsed": 4000, "gibbs": 4000, "nuts": 1000}


@dataclass(frozen=True)
class _Outcome:
    """The draws of a finished run, and the model, perhaps mended, that they belong to."""

    model: "Model"
    drawn: Draws
    convergence: Convergence
    thin: int


class Model(ABC):
    """A Bayesian model of a sample, with three samplers of one posterior.

    A subclass sets ``sample`` and ``options`` (which results record as JSON). All its samplers
    give the same dictionary of arrays, led by (chain, draw), which its other hooks read.
    """

    sample: Sample
    options: dict[str, Any]

    _evaluator: ClassVar[type[Posterior]]
    _tune: ClassVar[Mapping[str, int]] = {"collapsed": 500, "gibbs": 1000, "nuts": 1000}
    _longest: ClassVar[Mapping[str, int]] = {"collapsed": 64, "gibbs": 256, "nuts": 4}
    """How many times the requested length a run may grow to."""
    _trial_draws = 0
    """After this many draws, a run is checked for what `_mended` can already see."""

    @abstractmethod
    def pymc_model(self) -> Any:
        """The model as a plain ``pm.Model`` with named dims, to sample or to extend."""

    @abstractmethod
    def _chain(self, sampler: str, rng: np.random.Generator) -> Chain:
        """A chain of a hand-written sampler, from a dispersed start."""

    @abstractmethod
    def _from_pymc(self, drawn: Draws) -> Draws:
        """The draws of PyMC's variables, as the hand-written samplers would give them."""

    @abstractmethod
    def _watched(self, drawn: Draws) -> Draws:
        """Label-free quantities with light tails, each (chain, draw), that judge a run."""

    @abstractmethod
    def _posterior(self, drawn: Draws) -> xr.Dataset:
        """The ``posterior`` group, in the units of the data."""

    def _mended(self, sampler: str, drawn: Draws, converged: bool, thin: int) -> "Model | None":
        """A model to start again with, if the draws show this one to be inadequate."""
        return None

    def _caveats(self, drawn: Draws) -> list[str]:
        """Warnings about what could not be mended."""
        return []

    def _attributes(self) -> dict[str, Any]:
        """Text and numbers for the result's root attributes."""
        return {}

    def _nuts_model(self) -> Any:
        """The ``pm.Model`` that ``sampler="nuts"`` runs on."""
        return self.pymc_model()

    def _nuts_options(self, rng: np.random.Generator, chains: int) -> dict[str, Any]:
        """Arguments of ``pm.init_nuts``, such as ``initvals`` and ``target_accept``."""
        return {}

    def _on(self, sample: Sample) -> tuple[Self, list[str]]:
        """The model to verify on a sample, and notes on how else it was made smaller."""
        model = copy.copy(self)
        model.sample = sample
        return model, []

    def __repr__(self) -> str:
        observations = self.sample.design.observations
        return f"{type(self).__name__}({self.sample.formula.text!r}, {observations:,.0f} rows)"

    def fit(
        self,
        *,
        sampler: str = "collapsed",
        draws: int = 1000,
        tune: int | None = None,
        chains: int = 4,
        random_seed: Seed = None,
        log_likelihood: bool | Literal["auto"] = "auto",
        progressbar: ProgressBar = "auto",
    ) -> Result:
        """Draw from the posterior.

        Until R-hat is at most 1.01 and the bulk ESS at least 400, on quantities that do not depend
        on labels, the chains run as long again and keep every other draw. The root attributes
        ``r_hat``, ``ess_bulk``, ``converged`` and ``thin`` record how that ended.

        Parameters
        ----------
        sampler
            ``"collapsed"`` integrates the latent variables out, ``"gibbs"`` is the conjugate sweep,
            and ``"nuts"`` is PyMC's sampler on `pymc_model`.
        draws, tune, chains
            Draws kept and discarded in each chain, and the number of chains. The default ``tune``
            depends on the model and the sampler.
        random_seed
            A seed gives the same draws on any number of threads.
        log_likelihood
            Whether to store that group; ``"auto"`` does if it fits in 64 MB.
        progressbar
            ``"auto"`` shows one after two seconds.

        Returns
        -------
        arviz.InferenceData or xarray.DataTree
            Whichever the installed ArviZ uses.

        Warns
        -----
        ConvergenceWarning
            If the chains have still not converged, or over 1% of NUTS's transitions diverged.
        """
        check_choice("sampler", sampler, SAMPLERS)
        check_choice("log_likelihood", log_likelihood, ["auto", True, False])
        check_choice("progressbar", progressbar, ["auto", True, False])
        draws, chains = check_count("draws", draws, 1), check_count("chains", chains, 1)
        tune = self._tune[sampler] if tune is None else check_count("tune", tune)
        seed = resolve_seed(random_seed)
        if log_likelihood == "auto":
            fits = 8 * chains * draws * len(self.sample) <= _LOG_LIKELIHOOD_BYTES
            log_likelihood = fits and not self.sample.is_collapsed
        elif log_likelihood:
            self.sample.require_rows("log_likelihood=True")
            remedy = "Leave log_likelihood at 'auto': bnpecon.loo needs no such array."
            check_memory(chains * draws * len(self.sample), "The log likelihood", remedy)

        rng = np.random.default_rng(seed)
        outcome = self._converge(sampler, draws, tune, chains, rng, progressbar, mend=True)
        model, convergence = outcome.model, outcome.convergence
        for caveat in _faults(outcome, sampler) + model._caveats(outcome.drawn):
            warn(caveat, ConvergenceWarning)

        index = {"chain": np.arange(chains), "draw": np.arange(draws)}
        groups = {"posterior": model._posterior(outcome.drawn).assign_coords(index)}
        if sampler == "nuts":
            statistics = {name: (("chain", "draw"), outcome.drawn[name]) for name in STATISTICS}
            groups["sample_stats"] = xr.Dataset(statistics, index)
        if log_likelihood:
            evaluator = model._evaluator(model.sample, model.options, groups["posterior"])
            groups["log_likelihood"] = evaluator.log_likelihood_group()
        data, attributes = to_groups(model.sample)
        attributes |= model._attributes() | {
            "sampler": sampler,
            "tune": tune,
            "thin": outcome.thin,
            "r_hat": convergence.r_hat,
            "ess_bulk": convergence.ess_bulk,
            "converged": int(convergence.converged),
        }
        if model.sample.design.is_survey:
            attributes["posterior_kind"] = "design-corrected pseudo-posterior"
        return build(model._evaluator.estimator, groups | data, model.options, seed, attributes)

    def verify(
        self,
        *,
        samplers: Sequence[str] = SAMPLERS,
        max_rows: int | None = 500,
        random_seed: Seed = None,
        progressbar: ProgressBar = "auto",
    ) -> Verification:
        """Check that the samplers agree on means, spreads and tail quantiles.

        Parameters
        ----------
        samplers
            Two or more of ``"collapsed"``, ``"gibbs"`` and ``"nuts"``.
        max_rows
            Larger data are cut to a seeded subsample of this size, on which the slower samplers can
            converge. ``None`` keeps all rows.
        random_seed, progressbar
            As in `fit`.

        Returns
        -------
        Verification
            With ``passed``, ``status`` and a ``table`` of differences in Monte Carlo errors.
        """
        names: list[Any] = [*samplers] if isinstance(samplers, list | tuple | set) else [samplers]
        for name in names:
            check_choice("sampler", name, SAMPLERS)
        if len(set(names)) < 2:
            raise InputError(f"samplers must name at least two of {SAMPLERS}, not {samplers!r}.")
        check_choice("progressbar", progressbar, ["auto", True, False])
        rng = np.random.default_rng(resolve_seed(random_seed))
        sample, notes = self.sample, []
        observations = sample.design.observations
        if max_rows is not None and check_count("max_rows", max_rows, 10) < observations:
            sample = _subsample(sample, max_rows, rng)
            notes.append(f"It used a subsample of {max_rows:,} of the {observations:,.0f} rows.")
        model: Model
        model, reductions = self._on(sample)
        watched: dict[str, Draws] = {}
        for name in sorted(set(names), key=SAMPLERS.index):
            # Only the first sampler may mend the model, so that all have one target.
            draws, tune = _VERIFY_DRAWS[name], self._tune[name]
            outcome = model._converge(name, draws, tune, 4, rng, progressbar, mend=not watched)
            model = outcome.model
            watched[name] = model._watched(outcome.drawn)
            notes += _divergences(outcome.drawn)
        return compare_samplers(watched, (*notes, *reductions))

    def _converge(
        self,
        sampler: str,
        draws: int,
        tune: int,
        chains: int,
        rng: np.random.Generator,
        progressbar: ProgressBar,
        mend: bool,
    ) -> _Outcome:
        label, generators = f"{type(self).__name__}, {sampler}", rng.spawn(chains)
        run: Run
        if sampler == "nuts":
            graph, options = self._nuts_model(), self._nuts_options(rng, chains)
            run = NutsRun(graph, options, self._from_pymc, generators, tune, label, progressbar)
        else:
            started = [self._chain(sampler, generator) for generator in generators]
            run = ThreadedRun(started, tune, label, progressbar)
        # No amount of thinning gets more effective draws than there are draws.
        longest = self._longest[sampler] if chains * draws >= 1.5 * ESS_TARGET else 1
        settings = sampler, draws, tune, chains, rng, progressbar, mend
        if mend and 0 < 2 * self._trial_draws < draws:
            trial = run.extend(self._trial_draws, 1)
            if (mended := self._mended(sampler, trial, converged=True, thin=1)) is not None:
                return mended._converge(*settings)
            drawn = joined(trial, run.extend(draws - self._trial_draws, 1))
        else:
            drawn = run.extend(draws, 1)
        thin = 1
        while True:
            convergence = diagnose(list(self._watched(drawn).values()))
            mended = self._mended(sampler, drawn, convergence.converged, thin) if mend else None
            if mended is not None:
                return mended._converge(*settings)
            if convergence.converged or thin >= longest or np.isnan(convergence.r_hat):
                return _Outcome(self, drawn, convergence, thin)
            drawn, thin = doubled(run, drawn, thin), 2 * thin


def _faults(outcome: _Outcome, sampler: str) -> list[str]:
    faults = _divergences(outcome.drawn)
    if not outcome.convergence.converged:
        longer = f", though they ran {outcome.thin} times as long" if outcome.thin > 1 else ""
        other = "" if sampler == "collapsed" else ", or sampler='collapsed'"
        faults.append(
            f"The chains have not converged{longer}: {outcome.convergence} (the aim is "
            f"{R_HAT_LIMIT} and {ESS_TARGET}). Use more draws{other}."
        )
    return faults


def _divergences(drawn: Draws) -> list[str]:
    if "diverging" not in drawn or (share := drawn["diverging"].mean()) <= _DIVERGENCE_LIMIT:
        return []
    return [f"{share:.1%} of NUTS's transitions diverged. Use more tune, or sampler='collapsed'."]


def _subsample(sample: Sample, size: int, rng: np.random.Generator) -> Sample:
    """Observations drawn without replacement, also from rows that stand for several."""
    ends = sample.design.count.cumsum()
    chosen = rng.choice(round(ends[-1]), size, replace=False)
    rows, counts = np.unique(np.searchsorted(ends, chosen + 0.5), return_counts=True)
    return sample.take(rows, None if sample.design.counts is None else counts.astype(float))
