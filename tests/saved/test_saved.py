"""Results that earlier releases saved, under either ArviZ, open and say what they said."""

import json
from pathlib import Path

import numpy as np
import pytest

import bnpecon as bnp
from tests.saved.write import file_of
from tests.simulated import POINTS, every


@every()
def test_estimator_has_a_saved_file(case):
    assert file_of(case).exists()


@pytest.mark.parametrize("path", sorted(Path(__file__).parent.glob("*/*.nc")), ids=lambda p: p.stem)
def test_saved_file_opens(path):
    fit = bnp.load(path)
    table = bnp.predict(fit, POINTS)
    for column, expected in json.loads(path.with_suffix(".json").read_text()).items():
        np.testing.assert_allclose(table[column], expected, rtol=1e-6)
    assert fit.attrs["formula"] in str(bnp.summary(fit))
