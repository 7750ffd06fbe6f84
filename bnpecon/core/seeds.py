"""Seeds that a result can record."""

import secrets

import numpy as np

from bnpecon.core.errors import check_count

Seed = int | np.random.Generator | None


def resolve_seed(random_seed: Seed) -> int:
    """The user's seed as an int, or a fresh one."""
    if random_seed is None:
        return secrets.randbits(63)
    if isinstance(random_seed, np.random.Generator):
        return int(random_seed.integers(2**63))
    return check_count("random_seed", random_seed)
