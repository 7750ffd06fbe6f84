"""Public data sets that ship with the library. CREDITS.md, beside this file, gives the sources."""

from importlib.resources import files
from typing import Any

import numpy as np
import pandas as pd

__all__ = ["cps", "galaxies", "motorcycle"]


def _read(name: str, **options: Any) -> pd.DataFrame:
    with files(__name__).joinpath(f"{name}.csv.gz").open("rb") as file:
        return pd.read_csv(file, compression="gzip", **options)


def cps() -> pd.DataFrame:
    """61,395 full-time workers aged 21 to 64 from the March 2005 Current Population Survey.

    The columns are ``earnings`` (an hour, in 2004 dollars), ``log_wage`` (its logarithm),
    ``gender``, ``age``, ``region`` and ``education`` (years). The extract is Stock and Watson's,
    as ``CPSSW8`` in the R package AER.

    >>> len(cps().query("education == 16"))
    12777
    """
    workers = _read("cps", dtype={"gender": "category", "region": "category"})
    return workers.assign(log_wage=np.log(workers["earnings"]))


def motorcycle() -> pd.DataFrame:
    """133 readings of head acceleration (``accel``, in g) by ``times`` (ms) after an impact.

    From Silverman (1985), as ``mcycle`` in the R package MASS.
    """
    return _read("motorcycle")


def galaxies() -> pd.DataFrame:
    """The ``velocity`` in km/s of 82 galaxies in the Corona Borealis region.

    From Postman, Huchra and Geller (1986) and Roeder (1990), as in the R package MASS.
    """
    return _read("galaxies")
