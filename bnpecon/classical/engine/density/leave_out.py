"""A kernel sum at each row, without one observation of that row."""

import itertools

import numpy as np
from scipy import sparse

from bnpecon.classical.engine.density.atoms import Columns
from bnpecon.classical.engine.density.product import DensityKernel, take
from bnpecon.core.arrays import Floats, Ints

# Below these multiples of a row's own term, the rest needs more care than a subtraction.
_SPARSE = 100.0
_ISOLATED = 1e-4
# Four times its usual reach, the Gaussian has underflowed.
_STRETCH = 4.0


def sums_without_own(
    kernel: DensityKernel, atoms: Columns, mass: Floats, shares: sparse.csr_array, own: Floats
) -> Floats:
    """Return the sums, where each row has equally many `shares` of atoms and `own` is its mass."""
    atom, share = (each.reshape(len(own), -1) for each in (shares.indices, shares.data))
    whole = shares @ kernel.sums(atoms, atoms, mass)
    peak = own * (shares @ kernel.paired(atoms, atoms))
    sums = whole - peak
    if atom.shape[1] > 1:
        rows = np.flatnonzero(sums < _SPARSE * peak)
        sums[rows] = whole[rows]
        for here, there in itertools.product(range(atom.shape[1]), repeat=2):
            weight = kernel.paired(take(atoms, atom[rows, here]), take(atoms, atom[rows, there]))
            sums[rows] -= own[rows] * share[rows, here] * share[rows, there] * weight
    rows = np.flatnonzero(np.abs(sums) < _ISOLATED * peak)
    sums[rows] = _summed_afresh(kernel, atoms, mass, atom[rows], share[rows])
    return sums


def _summed_afresh(
    kernel: DensityKernel, atoms: Columns, mass: Floats, atom: Ints, share: Floats
) -> Floats:
    """Sum over all atoms but those of each row, which it has to itself."""
    centre = [
        column[atom[:, 0]] + np.sum(share * (column[atom] - column[atom[:, :1]]), axis=1)
        if number < len(kernel.lines)
        else column[atom[np.arange(len(atom)), share.argmax(axis=1)]]
        for number, column in enumerate(atoms)
    ]
    sums = np.empty(len(atom))
    for chosen, near, weights in kernel.windows(centre, atoms, _STRETCH):
        row, corner = np.nonzero(share[chosen])
        weights[row, atom[chosen][row, corner] - near.start] = 0
        sums[chosen] = weights @ mass[near]
    return sums
