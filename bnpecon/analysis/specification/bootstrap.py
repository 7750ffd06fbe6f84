"""The statistic of a specification test, and its wild bootstrap."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from bnpecon.analysis.evaluators import evaluator
from bnpecon.analysis.specification.directions import Direction, directions
from bnpecon.analysis.specification.nulls import Model, read_null
from bnpecon.classical.engine.held_out import unshrunk_residuals
from bnpecon.classical.engine.least_squares import LeastSquares, NormalEquations, Observations
from bnpecon.classical.engine.local.criteria import with_folds
from bnpecon.classical.engine.local.table import Table
from bnpecon.classical.engine.sums import Cloud
from bnpecon.core.arrays import Floats
from bnpecon.core.errors import InputError, check_count, check_memory
from bnpecon.core.gram import dense, scale_rows
from bnpecon.core.seeds import Seed, resolve_seed
from bnpecon.core.threads import serial_blas
from bnpecon.results import Result

_MOST_UNITS = 256
# Less than this is left of a direction that the null already spans.
_SPANNED = 1e-9


def specification_test(
    fit: Result, null: str, *, draws: int = 999, random_seed: Seed = None
) -> pd.Series:
    r"""Test a simpler model against that of a regression, by wild bootstrap.

    The null is fitted by least squares, and its residuals are searched for what the fit's model
    could still explain: $\sum_{i \ne j} w_i e_i\, w_j e_j\, x_i x_j K(z_i, z_j)$, for each smooth
    variable $z$ and each linear term $x$ that varies with it, over a ladder of bandwidths. The
    statistic is the largest of these sums, each standardised. Replicates flip the signs of the
    residuals, of whole clusters if there are any, and fit the null again.

    Parameters
    ----------
    fit
        A result of any regression. It gives the rows, their design and the alternative; its own
        bandwidths or knots play no part.
    null
        ``"constant"``: the coefficients that vary in the fit do not, though the intercept may; in
        other fits, the curves are flat. Or a formula in the fit's variables:

        * The fit's terms with some left out: those are irrelevant, and the rest stay as they are.
        * Any other, such as ``"y ~ x + I(x**2)"``: that parametric form is adequate.
        * With a bar, the roles are as written: ``"y ~ a | x"`` is partially linear, and
          ``"y ~ x | 1"`` a line.
    draws, random_seed
        The number of replicates, and their seed.

    Returns
    -------
    pandas.Series
        ``statistic`` and ``p_value``. Its name spells out the null, with ``f(x)`` for a curve.

    Examples
    --------
    >>> import bnpecon as bnp
    >>> men = bnp.datasets.cps().query("education == 16 and gender == 'male'")
    >>> fit = bnp.classical.kernel_regression("log_wage ~ age", men)
    >>> float(bnp.specification_test(fit, "log_wage ~ age")["p_value"])
    0.001
    """
    fitted, draws = evaluator(fit), check_count("draws", draws, 19)
    check_memory(3 * draws * _MOST_UNITS, "The bootstrap replicates", "Lower draws.")
    sample, rng = fitted.sample, np.random.default_rng(resolve_seed(random_seed))
    if sample.is_density:
        raise InputError("specification_test needs a regression. Compare densities with compare.")
    if sample.design.replicates is not None and sample.design.cluster is None:
        raise InputError(
            "specification_test flips the residuals of whole clusters, which replicate_weights do "
            "not reveal. Fit again with weights and cluster."
        )
    sample.require_rows("specification_test")
    alternative = Model.of(fitted)
    stated = read_null(alternative, null)
    with serial_blas():
        residuals = Residuals(alternative, stated)
        units = residuals.by_unit.shape[0]
        signs = np.where(rng.random((draws, units)) < 0.5, -1.0, 1.0)
        found = directions(alternative, stated, residuals.points, residuals.mass)
        scores = [each for way in found if (each := residuals.score(way, signs)) is not None]
    if not scores:
        raise InputError(
            f"The null {stated} leaves nothing that the fit's model could explain. Test a simpler "
            "one; a formula without '|' that has all the fit's variables is parametric."
        )
    statistic, *replicates = np.max(scores, axis=0)
    p_value = (1 + np.count_nonzero(np.array(replicates) >= statistic)) / (1 + draws)
    return pd.Series({"statistic": statistic, "p_value": p_value}, name=str(stated))


class Residuals:
    """The null's weighted residuals, summed at the distinct points of the regressors.

    Many observations or clusters are dealt into a few hundred units, whose sums are as independent
    as they are. The time of the bootstrap then does not grow with the rows.
    """

    def __init__(self, fit: Model, null: Model) -> None:
        sample, design = fit.sample, fit.sample.design
        cells = sample.cells(sample.arguments)
        self.points = dict(zip(sample.points, cells.columns, strict=True))
        at = self.points | {name: x[cells.example] for name, x in null.sample.points.items()}
        outcome, weight = sample.outcome.values, design.weight
        rows = Observations(at, cells.index, outcome, weight, design.count, design.cluster)
        self.null = LeastSquares(NormalEquations(null.basis(), rows))
        if weight @ self.null.residual**2 <= 1e-24 * rows.variance * weight.sum():
            raise InputError(f"The null {null} fits every row exactly. Test a simpler one.")
        self.mass, self.observed = rows.point_weight, rows.by_point(weight * self.null.residual)
        # Fitted residuals are too small and the jackknife's too large, by about the same factor.
        errors = (self.null.residual + unshrunk_residuals(self.null)) / 2
        table = Table(
            Cloud(cells.columns), cells.index, weight, weight / design.count, errors[None]
        )
        if design.cluster is not None:
            table = replace(table, group=design.cluster)
        table = with_folds(table, count := int(min(design.units_in_use, _MOST_UNITS)))
        entries = table.weight * table.means[0], (table.group, table.cell)
        self.by_unit = sparse.csr_array(entries, (count, len(cells)))
        self._functions = scale_rows(self.null.equations.features, self.mass).T.tocsr()
        self._refit = dense(self.by_unit @ self.null.equations.features) @ self.null.inverse

    def score(self, direction: Direction, signs: Floats) -> Floats | None:
        """The standardised sum in the data, and then under each row of signs."""
        observed, products, size = 0.0, np.zeros((self.by_unit.shape[0],) * 2), 0.0
        for features in direction.features:
            raw = dense(self.by_unit @ features)
            totals = raw - self._refit @ (self._functions @ features)
            sums = np.vstack([self.observed @ features, totals])
            paired = sums @ (sums if direction.kernel is None else sums @ direction.kernel).T
            observed, products = observed + paired[0, 0], products + paired[1:, 1:]
            size += (raw * raw).sum()
        own = np.trace(products)
        np.fill_diagonal(products, 0)
        if (deviation := np.sqrt(2) * np.linalg.norm(products)) <= _SPANNED * size:
            return None
        return np.append(observed - own, ((signs @ products) * signs).sum(axis=1)) / deviation
