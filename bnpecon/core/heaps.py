"""The width of the intervals by which densities of heaped data are scored.

On heaped data the log density rewards a comb with a tooth on every round number. The
probability of an interval around each row does not, once the interval is wide enough.
"""

import numpy as np
from scipy import special

from bnpecon.core.arrays import Floats
from bnpecon.core.cells import Cells
from bnpecon.core.location import weighted_deviation, weighted_quantiles

_TIED_SHARE = 0.1
_COMBS = (1 / 32, 1 / 16, 1 / 8, 1 / 4)
_WIDTHS = np.arange(1.0, 6.01, 0.25)
_NODES_PER_BANDWIDTH = 128
_MOST_NODES = 2**15


def score_width(values: Floats, count: Floats) -> float:
    """Zero if ties are few; else the narrowest width at which no comb beats a smooth density.

    The smooth density is a Gaussian kernel estimate at the normal-reference bandwidth, the widest
    of the usual rules, and the combs are those at a quarter of it and less. The width depends on
    the data alone, so that it is the same for all fits that are compared.
    """
    cells = Cells.of([values])
    distinct, mass, total = cells.columns[0], cells.total(count), count.sum()
    if len(cells) < 2 or 1 - len(cells) / total < _TIED_SHARE:
        return 0.0
    first, middle, third = weighted_quantiles(distinct, mass, [0.25, 0.5, 0.75])
    deviation = weighted_deviation(distinct, mass)
    bandwidth = float(1.06 * min(deviation, (third - first) / 1.349 or deviation) * total**-0.2)
    # Data on a lattice need intervals of at least one step, whatever the bandwidth.
    bandwidth = max(bandwidth, float(np.diff(distinct).min()))
    step = bandwidth / _NODES_PER_BANDWIDTH
    node = np.rint((distinct - middle) / step) + _MOST_NODES // 2
    inside = np.abs(node - _MOST_NODES // 2) < 0.45 * _MOST_NODES
    binned = np.bincount(node[inside].astype(np.int64), mass[inside], _MOST_NODES)
    spectrum, held = np.fft.rfft(binned), binned > 0
    frequency = np.fft.rfftfreq(_MOST_NODES, 1 / _NODES_PER_BANDWIDTH)

    def score(smoothing: float, width: float) -> float:
        window = width * np.sinc(width * frequency) * _NODES_PER_BANDWIDTH
        blur = np.exp(-2 * (np.pi * frequency * smoothing) ** 2)
        near = np.fft.irfft(spectrum * window * blur)[held]
        others = near - special.erf(width / (2 * np.sqrt(2) * smoothing))
        # The floor stops a lone row, which a comb cannot reach, from deciding the matter.
        return float(binned[held] @ np.log(np.maximum(others, 0.5)))

    leads = []
    for width in _WIDTHS:
        leads.append(max(score(comb, width) for comb in _COMBS) - score(1.0, width))
        if leads[-1] < 0:
            break
    return float(_WIDTHS[np.argmin(leads)] * bandwidth)
