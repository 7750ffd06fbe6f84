import os
from pathlib import Path

import matplotlib
import pandas as pd
import pytest
from hypothesis import HealthCheck, settings

import bnpecon as bnp
from bnpecon.core.threads import serial_blas

matplotlib.use("Agg")
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def _stata_file(name):
    beside = Path(__file__).parents[2] / "shared" / "data"
    path = Path(os.environ.get("BNPECON_TEST_DATA", beside), name)
    if not path.exists():
        pytest.skip(f"{name} is not distributed with the library")
    return path


@pytest.fixture(scope="session")
def graduates():
    return bnp.datasets.cps().query("education == 16")


@pytest.fixture(scope="session")
def men(graduates):
    return graduates.query("gender == 'male'")


@pytest.fixture(scope="session")
def women(graduates):
    return graduates.query("gender == 'female'")


@pytest.fixture(scope="session")
def oaxaca():
    """The lecture's 1,434 Swiss workers with a wage; labelled variables keep their codes."""
    workers = pd.read_stata(_stata_file("oaxaca.dta"), convert_categoricals=False)
    return workers.dropna(subset="lnwage")


@pytest.fixture(scope="session")
def cps09mar():
    """The March 2009 CPS; labelled variables keep their codes."""
    return pd.read_stata(_stata_file("cps09mar.dta"), convert_categoricals=False)


@pytest.fixture(scope="session", autouse=True)
def _one_blas_thread():
    """Test processes already fill the cores."""
    with serial_blas():
        yield
