"""Saving and loading."""

import contextlib

import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import bnpecon as bnp
from bnpecon.results import groups_of
from bnpecon.results.container import assemble
from tests.simulated import survey


@pytest.fixture(scope="module")
def fit():
    return bnp.classical.series_regression(
        "y ~ x", survey(40), degree=1, draws=0, random_seed=2**70
    )


@pytest.fixture(scope="module")
def saved(fit, tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "fit.nc"
    bnp.save(fit, path)
    return path


def altered(fit, path, **attributes):
    bnp.save(assemble(groups_of(fit), fit.attrs | attributes), path)
    return path


def test_failed_save_leaves_the_old_file_whole(fit, saved):
    before = saved.read_bytes()
    with pytest.raises(TypeError):
        altered(fit, saved, unwritable={})
    assert saved.read_bytes() == before
    assert list(saved.parent.glob("*.tmp")) == []


def test_loaded_file_can_be_replaced(saved):
    bnp.save(bnp.load(saved), saved)
    assert int(bnp.load(saved).attrs["random_seed"]) == 2**70


def test_truncated_foreign_and_newer_files_are_refused(fit, saved, tmp_path):
    path = tmp_path / "other.nc"
    with pytest.raises(bnp.InputError, match="no file"):
        bnp.load(path)
    path.write_bytes(saved.read_bytes()[:-500])
    with pytest.raises(bnp.InputError, match="damaged"):
        bnp.load(path)
    xr.Dataset({"a": 1}).to_netcdf(path, engine="h5netcdf")
    with pytest.raises(bnp.InputError, match="no result of bnpecon"):
        bnp.load(path)
    with pytest.raises(bnp.InputError, match="newer"):
        bnp.load(altered(fit, path, schema_version=2))


def test_formula_in_a_file_runs_no_code(fit, tmp_path):
    marker = tmp_path / "marker"
    path = altered(fit, tmp_path / "fit.nc", formula=f"y ~ I(open('{marker}', 'w'))")
    with pytest.raises(bnp.InputError):
        bnp.predict(bnp.load(path), {"x": [1.0]})
    assert not marker.exists()


@settings(max_examples=25)
@given(st.floats(0, 1, exclude_max=True), st.integers(1, 255))
def test_damage_gives_the_same_result_or_an_input_error(fit, saved, place, flip):
    content = bytearray(saved.read_bytes())
    content[int(place * len(content))] ^= flip
    damaged = saved.with_name("damaged.nc")
    damaged.write_bytes(content)
    with contextlib.suppress(bnp.InputError):
        assert bnp.predict(bnp.load(damaged)).equals(bnp.predict(fit))
