"""The gap between quantities of two fits, which may share rows, clusters or replicate weights."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from bnpecon.core.arrays import Floats, Ints
from bnpecon.core.design import Design
from bnpecon.core.errors import InputError
from bnpecon.core.quantity import PosteriorQuantity, Quantity, Sampled, SamplingQuantity
from bnpecon.core.scores import Linear, Scores
from bnpecon.intake import Sample


@dataclass(eq=False, kw_only=True)
class _IndependentGap(Sampled):
    first: Sampled
    second: Sampled

    @cached_property
    def se(self) -> Floats:
        return np.hypot(self.first.se, self.second.se)

    def errors(self, draws: int, seed: int) -> Floats:
        return self.first.errors(draws, seed) - self.second.errors(draws, seed + 1)


class Overlap:
    """What the samples of two fits have in common."""

    def __init__(self, first: Sample, second: Sample) -> None:
        self.samples = first, second
        self.units: tuple[Ints, Ints] | None = None
        """If they share sampling units: the unit of each row of each."""
        self.shares_replicates = first.design.replicates is not None and all(
            first.survey.get(option) == second.survey.get(option)
            for option in ("replicate_weights", "replicate_type", "replicate_scale")
        )
        clusters = first.design.cluster_labels, second.design.cluster_labels
        if self.shares_replicates:
            return
        if (
            clusters[0] is not None
            and clusters[1] is not None
            and np.isin(clusters[0], clusters[1]).any()
        ):
            self.units = clusters[0], clusters[1]
            return
        rows = _row_keys(first, second), _row_keys(second, first)
        if not pd.Index(rows[0]).isin(rows[1]).any():
            return
        for sample in self.samples:
            if sample.is_collapsed and np.array_equal(*rows):
                sample.require_rows("The gap between two fits of the same data")
            if sample.design.cluster_labels is not None or sample.design.replicates is not None:
                raise InputError(
                    "The two fits share rows but not their design. "
                    "Give both the same cluster, strata and replicate_weights."
                )
        self.units = None if first.is_collapsed or second.is_collapsed else rows

    def gap(self, first: Quantity, second: Quantity) -> Quantity:
        """The first quantity less the second."""
        if isinstance(first, PosteriorQuantity) and isinstance(second, PosteriorQuantity):
            return self._posterior_gap(first, second)
        if not (isinstance(first, SamplingQuantity) and isinstance(second, SamplingQuantity)):
            raise InputError("difference needs two Bayesian fits or two classical ones.")
        return SamplingQuantity(
            self._sampled_gap(first.plain, second.plain),
            lambda: self._sampled_gap(first.corrected, second.corrected),
            min(first.draw_count, second.draw_count),
            first.seed,
            min(first.degrees_of_freedom, second.degrees_of_freedom),
            first.bootstrap_se and second.bootstrap_se,
        )

    def _sampled_gap(self, first: Sampled, second: Sampled) -> Sampled:
        if self.units is not None:
            return Sampled(self._joint(first.linear, second.linear))
        estimate = first.linear.estimate - second.linear.estimate
        caveats = first.linear.caveats | second.linear.caveats
        linear = replace(first.linear, estimate=estimate, caveats=caveats)
        if self.shares_replicates and first.replicates is not None:
            return Sampled(linear, first.replicates - second.replicates)  # type: ignore[operator]
        return _IndependentGap(linear, first=first, second=second)

    def _posterior_gap(self, first: PosteriorQuantity, second: PosteriorQuantity) -> Quantity:
        # Chains with equal seeds move together, so one side's draws are shuffled.
        count = max(len(first.values), len(second.values))
        order = np.random.default_rng(0).permutation(count)
        draws = first.values[np.arange(count) % len(first.values)]
        draws = draws - second.values[order % len(second.values)]
        if (self.units or self.shares_replicates) and first.influence and second.influence:
            pair = first.influence(), second.influence()
            apart = sum(each.scores.variance(each.loadings) for each in pair)
            joint = self._joint(*pair)
            together = joint.scores.variance(joint.loadings)
            share = np.divide(together, apart, out=np.ones_like(together), where=apart > 0)
            centre = draws.mean(axis=0)
            draws = centre + (draws - centre) * np.sqrt(share)
        return PosteriorQuantity(draws, first.median)

    def _joint(self, first: Linear, second: Linear) -> Linear:
        """The gap, with the scores of both fits side by side under one design."""
        designs = [sample.design for sample in self.samples]
        by_row = designs[0].cluster_labels is None and not self.shares_replicates
        weights = [np.sqrt(each.square) if by_row else each.weight for each in designs]
        parts = [x.scores.rows(w) for x, w in zip((first, second), weights, strict=True)]
        features = sparse.block_diag([sparse.csr_array(part) for part in parts], format="csr")
        loadings = sparse.hstack(
            [sparse.csr_array(first.loadings), -sparse.csr_array(second.loadings)], format="csr"
        )
        scores = Scores(self._joint_design(*designs), features)
        caveats = first.caveats | second.caveats
        return Linear(first.estimate - second.estimate, loadings, scores, caveats)

    def _joint_design(self, first: Design, second: Design) -> Design:
        rows = first.rows + second.rows
        if self.units is None:
            factors = [each.replicates / each.weight[:, None] for each in (first, second)]  # type: ignore[operator]
            return Design(
                rows, replicates=np.vstack(factors), replicate_scales=first.replicate_scales
            )
        units, strata = np.concatenate(self.units), None
        if first.stratum_labels is not None and second.stratum_labels is not None:
            strata = np.concatenate([first.stratum_labels, second.stratum_labels])
        seen = pd.Series(units).groupby(np.zeros(rows, int) if strata is None else strata).nunique()
        sizes = {
            label: max(count, first.units.get(label, 0), second.units.get(label, 0))
            for label, count in seen.items()
        }
        return Design(rows, cluster_labels=units, stratum_labels=strata, units=sizes)


def _row_keys(sample: Sample, other: Sample) -> Ints:
    """Rows are the same if their labels are, and the variables that both fits use."""
    columns = [sample.labels] + [
        variable.labels(variable.values)
        for name, variable in sorted(sample.variables.items())
        if name in other.variables
    ]
    keys = pd.util.hash_pandas_object(pd.DataFrame(dict(enumerate(columns))), index=False)
    if not keys.is_unique:
        keys = keys + keys.groupby(keys).cumcount().astype(np.uint64)
    return np.asarray(keys.to_numpy().view(np.int64))
