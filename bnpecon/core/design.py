"""How rows were sampled: weights, clusters, strata and replicate weights."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from bnpecon.core.arrays import Floats, Ints
from bnpecon.core.cells import Cells

ROW_ARRAYS = ("weights", "counts", "squares", "cluster_labels", "stratum_labels", "replicates")


@dataclass(frozen=True, eq=False)
class Design:
    """The design of the rows in use. Every row has a positive weight.

    Read `weight`, `count`, `square` and `power`, which exist for every design; the plural
    fields are ``None`` where they would say nothing.
    """

    rows: int
    weight_type: str | None = None
    weights: Floats | None = None
    counts: Floats | None = None
    squares: Floats | None = None
    cluster_labels: Ints | None = None
    """Hashes of the user's labels, so that two fits can tell which clusters they share."""
    stratum_labels: Ints | None = None
    replicates: Floats | None = None
    """Rows by replicates, on the scale of `weights`."""
    replicate_scales: tuple[float, ...] = ()
    units: dict[int, float] = field(default_factory=dict)
    """Clusters, or else observations, by stratum label (0 without strata), dropped ones too."""

    @property
    def is_weighted(self) -> bool:
        return self.weights is not None

    @property
    def is_survey(self) -> bool:
        """Whether variances follow survey conventions: raw residuals and a factor n / (n - 1)."""
        parts = (self.cluster_labels, self.stratum_labels, self.replicates)
        return self.weight_type == "sampling" or any(part is not None for part in parts)

    @cached_property
    def _ones(self) -> Floats:
        return np.ones(self.rows)

    @property
    def weight(self) -> Floats:
        """Each row's total weight. It sums to `observations`."""
        return self._ones if self.weights is None else self.weights

    @property
    def count(self) -> Floats:
        """How many observations each row stands for; one of them weighs weight / count."""
        return self._ones if self.counts is None else self.counts

    @cached_property
    def square(self) -> Floats:
        """The sum of the squared weights of each row's observations."""
        if self.squares is not None:
            return self.squares
        return self._ones if self.weights is None else self.weights**2 / self.count

    @cached_property
    def observations(self) -> float:
        return float(self.rows if self.counts is None else round(self.counts.sum()))

    @cached_property
    def effective_size(self) -> float:
        """Kish's effective number of observations, (Σw)² / Σw²."""
        if self.weight_type != "sampling":
            return self.observations
        return float(self.weight.sum() ** 2 / self.square.sum())

    @cached_property
    def power(self) -> Floats:
        """Each row's exponent in a likelihood. It sums to `effective_size`."""
        if self.weight_type != "sampling":
            return self.weight
        return self.weight * (self.effective_size / self.weight.sum())

    @cached_property
    def cluster(self) -> Ints | None:
        """Each row's cluster, numbered from zero."""
        return None if self.cluster_labels is None else Cells.of([self.cluster_labels]).index

    @property
    def units_in_use(self) -> float:
        """The number of clusters, or else of observations."""
        return self.observations if self.cluster is None else float(self.cluster.max() + 1)

    @cached_property
    def degrees_of_freedom(self) -> float:
        """Of the variance estimate: sampling units in use less strata, or replicates less one."""
        if not self.is_survey:
            return np.inf
        if self.replicates is not None:
            return self.replicates.shape[1] - 1
        strata = 1 if self.stratum_labels is None else len(np.unique(self.stratum_labels))
        return float(max(self.units_in_use - strata, 1))

    def observation_rows(self) -> Ints:
        """The row of each observation, as if frequency weights were repeated rows."""
        return np.repeat(np.arange(self.rows), self.count.astype(np.int64))

    def take(self, rows: Any) -> "Design":
        """The design of some rows, as a subpopulation."""
        present = {name: getattr(self, name) for name in ROW_ARRAYS}
        kept = {name: array[rows] for name, array in present.items() if array is not None}
        return replace(self, rows=len(self._ones[rows]), **kept)

    def normalised(self) -> "Design":
        """The same design, with weights of its own that sum to the number of observations."""
        if self.weights is None:
            return self
        factor = self.observations / self.weights.sum() if self.weight_type == "sampling" else 1
        return replace(
            self,
            weights=self.weights * factor,
            squares=None if self.squares is None else self.squares * factor**2,
            replicates=None if self.replicates is None else self.replicates * factor,
        )

    def replicate(self, number: int) -> "Design":
        """The plain weighted design of one replicate."""
        assert self.replicates is not None
        # A weight next to zero, and not zero, keeps every cell and level of the full sample.
        weights = np.maximum(self.replicates[:, number], 1e-11 * self.weight)
        return Design(self.rows, "sampling", weights, self.counts, units={0: self.observations})
