"""A small run of the coverage study, which catches intervals that are far off."""

import pytest
from scipy import stats

from benchmarks.coverage import coverage

REPLICATIONS = 40


@pytest.mark.filterwarnings("ignore::bnpecon.BnpeconWarning")
@pytest.mark.parametrize(
    ("name", "design"),
    [
        ("kernel_density", "50 clusters"),
        ("kernel_regression", "informative weights"),
        ("additive", "50 clusters"),
        ("robinson", "heteroskedastic"),
    ],
)
def test_intervals_cover(name, design):
    least = stats.binom.ppf(1e-3, REPLICATIONS, 0.93) / REPLICATIONS
    assert coverage(name, design, range(REPLICATIONS)).min() >= least
