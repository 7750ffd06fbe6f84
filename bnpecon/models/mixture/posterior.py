"""A fitted mixture, as the verbs see it."""

from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from bnpecon.core.arrays import Floats, Ints, blocks
from bnpecon.core.cells import Cells
from bnpecon.core.query import Query
from bnpecon.core.scores import Scores
from bnpecon.models.mixture.data import Standardised
from bnpecon.models.mixture.interpolation import interpolated
from bnpecon.models.posterior import Influence, Posterior
from bnpecon.models.samplers.mixture import evaluate
from bnpecon.models.samplers.mixture.bins import lattice
from bnpecon.models.samplers.mixture.state import Mixture

_INFLUENCE_BINS = 1000


class MixturePosterior(Posterior):
    """Draws of weights, means and covariances, in the units of the data."""

    @cached_property
    def mixture(self) -> Mixture:
        weight = self.flat("weight")
        mean, factor = (self.flat(name).reshape(*weight.shape, 1, -1) for name in ("mu", "sigma"))
        if "correlation" in self.posterior:
            # Beside a far outlier a correlation can round to one.
            correlation = self.flat("correlation") + 1e-14 * np.eye(mean.shape[-1])
            factor = np.linalg.cholesky(correlation).swapaxes(-1, -2) * factor
        return Mixture(weight, np.concatenate([factor, mean], axis=-2), np.ones(len(weight)))

    def evaluate(self, query: Query) -> Floats:
        names = [variable.name for variable in self.sample.smooth]
        points = np.array([query.points[name] for name in names], float)
        along = None if query.derivative is None else names.index(query.derivative)
        if query.combine is None:
            return evaluate.density(self.mixture, points, along)
        combine, out = query.combine.tocsc(), np.zeros((self.draw_count, query.combine.shape[0]))
        for block in blocks(len(query), self.draw_count):
            out += evaluate.density(self.mixture, points[:, block], along) @ combine[:, block].T
        return out

    def cdf(self, values: Floats) -> Floats:
        return evaluate.tail(self.mixture, values, upper=False)

    def log_likelihood(self, rows: Ints) -> Floats:
        return self._log_likelihood(self._rows[:, rows], rows, self.sample.score_widths)

    @cached_property
    def _rows(self) -> Floats:
        return np.array([variable.values for variable in self.sample.smooth])

    def _log_likelihood(self, points: Floats, rows: Ints, widths: Floats) -> Floats:
        score = partial(evaluate.log_interval_density, self.mixture, widths=widths)
        if len(points) == 1:
            narrowest = self.mixture.normals[..., 0, 0].min()
            values = interpolated(lambda at: score(at[None]), points[0], 2 * narrowest)
        else:
            values = score(points)
        if self.sample.censored is not None:
            censored = self.sample.censored[rows]
            values[:, censored] = evaluate.log_survival(self.mixture, points[0, censored])
        return values

    def simulate(self, rng: np.random.Generator, draws: Ints) -> dict[str, Floats]:
        values = np.empty((len(self._rows), len(draws), len(self.sample)))
        for place, draw in enumerate(draws):
            weight, normals, _ = self.mixture.take(draw)
            chosen = normals[rng.choice(len(weight), len(self.sample), p=weight / weight.sum())]
            noise = rng.standard_normal(self._rows.shape)
            values[:, place] = chosen[:, -1].T + np.einsum("ar,rab->br", noise, chosen[:, :-1])
        top_code = self.sample.survey.get("top_code")
        if isinstance(top_code, int | float):
            np.minimum(values, top_code, out=values)
        return {v.name: each for v, each in zip(self.sample.smooth, values, strict=True)}

    def influence(self) -> Influence:
        sample, weight = self.sample, self.sample.design.weight
        points = Standardised(sample).points(list(self._rows))
        censored = [] if sample.censored is None else [sample.censored]
        level = 3 if len(points) == 1 else 0
        while True:
            groups = Cells.of([*lattice(points, level), *censored])
            if len(groups) <= _INFLUENCE_BINS or level < -5:
                break
            level -= 1
        centres = np.array([groups.moments(row, weight)[1] for row in self._rows])
        latent = self._log_likelihood(centres, groups.example, np.zeros(len(points)))
        return Influence(latent, Scores(sample.design, groups.indicator))

    def facts(self) -> dict[str, Any]:
        facts: dict[str, Any] = {
            name: self.options[name]
            for name in ("components", "truncation")
            if name in self.options
        }
        if "concentration" in self.options:
            learned = "concentration" in self.posterior
            value = self.flat("concentration").mean() if learned else self.options["concentration"]
            facts["concentration"] = f"{value:.3g} ({'posterior mean' if learned else 'fixed'})"
        return facts | {"occupied clusters": f"{self.flat('occupied').mean():.1f} on average"}

    def tables(self) -> dict[str, pd.DataFrame]:
        occupied = pd.Series(self.flat("occupied"), name="clusters").value_counts(normalize=True)
        prior = {name: _shown(value) for name, value in self.options["prior"].items()}
        return {
            "Occupied clusters": occupied[occupied >= 0.01].sort_index().to_frame("probability"),
            "Prior": pd.Series(prior).to_frame("value"),
        }

    def notes(self) -> list[str]:
        notes = Standardised(self.sample).point_masses()
        if "truncation" in self.options:
            notes.append("Occupied clusters do not estimate the true number of components.")
        if self.sample.censored is not None and self.sample.censored.any():
            notes.append("Above the top code, the density's shape is the model's extrapolation.")
        return notes


def _shown(value: Any) -> str:
    return (
        f"({', '.join(map(_shown, value))})" if isinstance(value, list | tuple) else f"{value:.4g}"
    )


class FiniteMixturePosterior(MixturePosterior):
    estimator = "FiniteMixture"


class DirichletMixturePosterior(MixturePosterior):
    estimator = "DirichletMixture"
