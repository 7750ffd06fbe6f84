"""A sample's own distribution, as masses on atoms, with its sampling error."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy import sparse

from bnpecon.classical.engine.binning import pilot_rows
from bnpecon.classical.engine.density.atoms import (
    Atoms,
    BinnedAtoms,
    Columns,
    Pooled,
    covering_axis,
    looks_untied,
    tie_groups,
)
from bnpecon.classical.engine.density.censoring import ProductLimit
from bnpecon.classical.engine.density.marginal import Marginal
from bnpecon.core.arrays import Bools, Floats
from bnpecon.core.cells import Cells
from bnpecon.core.scores import Linear, Scores
from bnpecon.intake import Sample, Variable

_MOST_UNPOOLED = 2**11
_BINS_PER_QUARTILE_RANGE = 1024


class Tabulation:
    """The weighted share of each atom, with censored weight passed on to larger values.

    With a top code, the atoms' last column says which are censored. If there are very many atoms,
    those for which `pool_keys` are equal are pooled for the sampling error alone.
    """

    def __init__(
        self, sample: Sample, atoms: Atoms, pool_keys: Callable[[Floats], Columns] | None = None
    ) -> None:
        self.sample, self.atoms, self._pool_keys = sample, atoms, pool_keys
        self.weight = atoms.total(sample.design.weights)
        self.columns, self.censored = self._split(atoms.columns)
        self.distribution = ProductLimit(self.weight, self.censored)

    @cached_property
    def _pools(self) -> Pooled | None:
        if self._pool_keys is None or len(self.weight) <= _MOST_UNPOOLED:
            return None
        keys = list(self._pool_keys(self.weight))
        if self.censored is not None:
            # No pool may straddle a top code.
            keys.append(2 * np.cumsum(self.censored) - self.censored)
        pools = Pooled.of(self.atoms.columns, self.weight, keys)
        return pools if 2 * len(pools.columns[0]) < len(self.weight) else None

    @cached_property
    def pooled(self) -> tuple[Columns, Bools | None, ProductLimit]:
        """The atoms on which gradients are to be given, their censoring, and their masses."""
        if self._pools is None:
            return self.columns, self.censored, self.distribution
        columns, censored = self._split(self._pools.columns)
        return columns, censored, ProductLimit(self._pools.total(self.weight), censored)

    @property
    def is_pooled(self) -> bool:
        """Whether `pooled` has fewer atoms than the distribution itself."""
        return self._pools is not None

    def linear(self, estimate: Floats, gradient: Floats) -> Linear:
        """Return estimates whose derivatives in the `pooled` masses are the rows of `gradient`."""
        return Linear(estimate, self.pooled[2].loadings(gradient), self._scores)

    def reweighted(self, sample: Sample) -> "Tabulation":
        """Return the same atoms under the weights of a sample with the same rows."""
        return Tabulation(sample, self.atoms, self._pool_keys)

    def own_shares(self) -> Floats:
        """Return the mass of one observation of each row."""
        design, boost = self.sample.design, self.distribution.boost
        shares = design.weight / design.count / self.distribution.total
        if isinstance(boost, float) or self.sample.censored is None:
            return shares
        return shares * np.where(self.sample.censored, 1, self.atoms.shares() @ boost)

    def tail_shares(self) -> Floats:
        """Return, for each row, the mass from its atom upwards."""
        return self.atoms.shares() @ np.cumsum(self.distribution.mass[::-1])[::-1]

    @cached_property
    def _scores(self) -> Scores:
        pools = self._pools

        def features() -> sparse.csr_array:
            return self.atoms.shares() if pools is None else self.atoms.shares() @ pools.shares()

        # A row split between neighbouring atoms counts as lying at one of them by chance.
        def gram(squares: Floats | None) -> sparse.csr_array:
            totals = self.atoms.total(squares)
            return sparse.diags_array(
                totals if pools is None else pools.total(totals), format="csr"
            )

        return Scores(self.sample.design, features, gram=gram)

    def _split(self, columns: Columns) -> tuple[Columns, Bools | None]:
        if self.sample.censored is None:
            return columns, None
        return columns[:-1], columns[-1].astype(bool)


def distinct_atoms(sample: Sample, variables: list[Variable]) -> Atoms:
    """Return the distinct points of some variables, with censored rows apart."""
    if sample.censored is None:
        return Atoms(sample.cells(variables))
    return Atoms(Cells.of([*(variable.values for variable in variables), sample.censored]))


def marginal(sample: Sample, variable: Variable) -> Marginal:
    """Return the distribution of a continuous variable's values that are not censored."""
    design, censored = sample.design, sample.censored
    if censored is None and design.counts is None and looks_untied([variable.values]):
        low, high = np.quantile(variable.values[pilot_rows(len(sample))], [0.25, 0.75])
        # A power of two of the range leaves the bins the same for any order of the rows.
        extent = variable.limits[1] - variable.limits[0]
        step = extent / 2 ** np.ceil(np.log2(extent * _BINS_PER_QUARTILE_RANGE / (high - low)))
        axis = covering_axis(variable.values, variable.limits, step, 2**18)
        binned = BinnedAtoms([variable.values], [axis], [])
        return Marginal(
            binned.columns[0], binned.total(design.weights), None, design.effective_size
        )
    table = Tabulation(sample, distinct_atoms(sample, [variable]))
    seen = np.ones(len(table.weight), dtype=bool) if table.censored is None else ~table.censored
    size = design.effective_size * table.weight[seen].sum() / table.distribution.total
    values, parts = (
        table.columns[0][seen],
        (table.distribution.mass, table.atoms.total(design.counts)),
    )
    starts = np.flatnonzero(np.diff(tie_groups(values), prepend=-1))
    weight, count = (np.add.reduceat(part[seen], starts) for part in parts)
    return Marginal(values[starts], weight, count, size)
