"""The smoothness prior as PyMC variables, in coordinates that suit NUTS.

Centred, the prior's funnel catches the directions that the data say little about; non-centred, the
likelihood's catches the others. Given a normal approximation of the likelihood, each direction is
instead measured from its conditional posterior mean in conditional standard deviations, so that it
is near N(0, 1) whatever eta is. The approximation moves the coordinates only: the prior is exact.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg

from bnpecon.core.arrays import Floats
from bnpecon.models.samplers.smooth.problem import Walk


@dataclass(frozen=True)
class Block:
    """Coefficients ``basis @ u`` with u ~ N(0, variance I); ``typical`` guesses that variance."""

    name: str
    basis: Floats
    variance: Any = 1.0
    typical: float = 1.0


def square_root(gram: Floats, moments: Floats) -> tuple[Floats, Floats]:
    """``(root, target)`` with root'root = gram and root'target = moments, of full row rank."""
    values, vectors = np.linalg.eigh(gram)
    kept = values > 1e-13 * values[-1]
    roots = np.sqrt(values[kept])
    return (vectors[:, kept] * roots).T, moments @ vectors[:, kept] / roots


def walk_bases(walk: Walk) -> tuple[Floats, Floats, Floats]:
    """A curve's prior mean, the basis of its straight line, and that of its changes in slope."""
    knots = np.r_[0, walk.gaps.cumsum()]
    line = np.column_stack([np.ones(walk.size), knots])
    bends = (knots[:, None] - knots[1:-1]).clip(0) * np.sqrt(walk.steps)
    return line @ walk.start_mean, line @ np.linalg.cholesky(walk.start_covariance), bends


def gaussian_sum(mean: Floats, blocks: Sequence[Block], root: Floats, target: Floats) -> Any:
    """``mean`` plus the blocks, as a tensor, for a likelihood near N(target | root @ sum, I).

    Each block is conditioned on the later ones, with the earlier ones integrated out.
    """
    import pymc as pm
    import pytensor.tensor as pt

    # Zero rows give every direction a singular value, also where the data say nothing.
    padding = max(0, max(block.basis.shape[1] for block in blocks) - len(root))
    root = np.vstack([root, np.zeros((padding, len(mean)))])
    target = np.r_[target, np.zeros(padding)] - root @ mean
    stages = []
    for block in blocks:
        left, values, right = linalg.svd(root @ block.basis, full_matrices=False)
        seen, aimed = left.T @ root, target @ left
        stages.append((block, block.basis @ right.T, values, seen, aimed))
        absorbed = left * (1 - (1 + block.typical * values**2) ** -0.5)
        root, target = root - absorbed @ seen, target - absorbed @ aimed

    total: Any = None
    for block, basis, values, seen, aimed in reversed(stages):
        pm.modelcontext(None).add_coord(f"{block.name}_direction", np.arange(len(values)))
        pull = values * (aimed if total is None else aimed - pt.dot(seen, total))
        narrowing = pt.sqrt(1 + block.variance * values**2)
        sd = pt.sqrt(block.variance) / narrowing
        standard = pm.Normal(block.name, -sd * pull, narrowing, dims=f"{block.name}_direction")
        part = pt.dot(basis, sd * (standard + sd * pull))
        total = part if total is None else total + part
    return mean + total
