"""Three weighted rows that have the same moments as a cell of many.

Regressions and their standard errors use an outcome only through its mean and spread in each
cell, under the weights and under their squares. Rows that keep those give the same fit.
"""

import numpy as np

from bnpecon.core.arrays import Floats, Ints
from bnpecon.intake.survey import Tally


def stand_ins(
    cells: Tally, total: Floats, squares: Floats, total_again: Floats, squares_again: Floats
) -> tuple[Ints, Floats, Tally]:
    """Each new row's cell, outcome and tally, from Σwy, Σwy², Σw²y and Σw²y² by cell."""
    with np.errstate(divide="ignore", invalid="ignore"):
        mean = np.where(cells.weight > 0, total / cells.weight, 0)
        variance = squares / cells.weight - mean**2
        shift = total_again / cells.square - mean
        second = squares_again / cells.square - mean * (mean + 2 * shift)
        varies = (variance > 1e-13 * mean**2) & np.isfinite(squares)
        step = np.where(varies, np.sqrt(1.5 * np.maximum(variance, second)), np.inf)
        side, lean, outer = (
            np.where(varies, x, 0) for x in (variance / step**2, shift / step, second / step**2)
        )
    share = np.array([1 - side, side / 2, side / 2])
    square_share = np.array([1 - outer, (outer - lean) / 2, (outer + lean) / 2])
    values = np.where(np.isfinite(squares), mean, np.inf) + np.outer(
        [0, -1, 1], np.where(varies, step, 0)
    )
    kept = share > 0
    parts = (share * cells.weight, share * cells.count, square_share * cells.square)
    return np.nonzero(kept)[1], values[kept], Tally(*(part[kept] for part in parts))
