"""Save a small result of each estimator that has none yet: ``python -m tests.saved.write``."""

import json
import re
import warnings
from pathlib import Path

import bnpecon as bnp
from bnpecon import models
from bnpecon.results.container import SCHEMA_VERSION
from tests.estimators import CASES
from tests.simulated import POINTS, survey

FOLDER = Path(__file__).with_name(f"version-{SCHEMA_VERSION}")


def file_of(case):
    parts = (case.estimator, case.options.get("method", ""), case.formula)
    return FOLDER / (re.sub(r"\W+", "-", " ".join(parts)) + ".nc")


def small_fit(case):
    data, design = survey(120), {"weights": "weight", "cluster": "school", "strata": "area"}
    if not case.is_bayesian:
        return case.fit(data, draws=5, **design)
    model = getattr(models, case.estimator)(case.formula, data, **case.options, **design)
    with warnings.catch_warnings(action="ignore", category=bnp.ConvergenceWarning):
        return model.fit(draws=5, chains=2, random_seed=1, log_likelihood=False)


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for case in CASES:
        if not (path := file_of(case)).exists():
            bnp.save(fit := small_fit(case), path)
            expected = bnp.predict(fit, POINTS)[["estimate", "se"]].to_dict("list")
            path.with_suffix(".json").write_text(json.dumps(expected) + "\n")
