"""What weights, clusters and replicate weights add to a fit of the bundled graduates."""

from functools import partial

import numpy as np
import pandas as pd

import bnpecon as bnp
from benchmarks.harness import Figure, job, seconds
from bnpecon import classical, models

FITS = {
    "kernel_density": partial(classical.kernel_density, "log_wage"),
    "kernel_regression": partial(classical.kernel_regression, "log_wage ~ age + gender"),
    "series_regression": partial(classical.series_regression, "log_wage ~ age + gender"),
    "additive": partial(classical.additive, "log_wage ~ gender + region | age"),
    "partially_linear": partial(classical.partially_linear, "log_wage ~ gender + region | age"),
    "smooth_coefficient": partial(classical.smooth_coefficient, "log_wage ~ gender | age"),
    "FiniteMixture": lambda *a, **k: models.FiniteMixture("log_wage", *a, **k).fit(random_seed=1),
    "SmoothRegression": lambda *a, **k: models.SmoothRegression("log_wage ~ age", *a, **k).fit(
        random_seed=1
    ),
}


@job(quick=False)
def designs():
    data, rng = bnp.datasets.cps().query("education == 16"), np.random.default_rng(0)
    weight = rng.uniform(500, 3000, len(data))
    factors = rng.choice([1 - 0.5**0.5, 1, 1, 1 + 0.5**0.5], (len(data), 160))
    replicates = pd.DataFrame(weight[:, None] * factors, data.index).add_prefix("repwt")
    state, household = (rng.integers(0, count, len(data)) for count in (50, 6000))
    data = pd.concat(
        [data.assign(weight=weight, state=state, household=household), replicates], axis=1
    )
    variants = {
        "weights and 50 clusters": ({"cluster": "state"}, 2),
        "weights and 6,000 households": ({"cluster": "household"}, 2),
        "160 replicate weights": ({"replicate_weights": "repwt"}, 10),
    }
    for name, fit in FITS.items():
        plain = seconds(partial(fit, data), 3)
        for label, (options, most) in variants.items():
            ratio = seconds(partial(fit, data, weights="weight", **options), 3) / plain
            note = f"plain fit {plain:.3f} s"
            yield Figure(f"{name}, {label}", ratio, "× plain", target=most, note=note)
