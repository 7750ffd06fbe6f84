import numpy as np
import pytest

from bnpecon.core.errors import InputError
from bnpecon.models.samplers.chains import ThreadedRun, doubled


class Counter:
    """A chain whose draws count its steps, and those that it spent tuning."""

    def __init__(self, chunk):
        self.chunk, self.steps, self.tuned = chunk, 0, 0

    def advance(self, draws, tuning):
        assert 0 < draws <= self.chunk
        self.steps += draws
        self.tuned += draws * tuning
        return {"step": np.arange(self.steps - draws, self.steps) + 1}


@pytest.mark.parametrize("chunk", [1, 3, 7, 1000])
def test_doubling_keeps_evenly_spaced_draws_whatever_the_chunk(chunk):
    chains = [Counter(chunk) for _ in range(3)]
    run = ThreadedRun(chains, 5, "Counting", False)
    kept = run.extend(10, 1)
    for thin in (1, 2, 4):
        np.testing.assert_array_equal(kept["step"], [5 + thin * np.arange(1, 11)] * 3)
        kept = doubled(run, kept, thin)
    assert [chain.tuned for chain in chains] == [5, 5, 5]


def test_too_many_draws_are_refused_before_they_are_allocated():
    with pytest.raises(InputError, match="Lower draws"):
        ThreadedRun([Counter(10)], 0, "Counting", False).extend(10**10, 1)
