"""Every estimator, for the tests that hold for all of them. A new estimator adds a line.

A case is fitted to a frame with the continuous columns ``y``, ``x`` and ``z``, the number ``a``
and the text ``g``. Its options should keep a fit of 300 rows under a tenth of a second.
"""

from dataclasses import dataclass, field

from bnpecon import classical, models


@dataclass(frozen=True)
class Case:
    estimator: str
    formula: str
    options: dict = field(default_factory=dict)

    def __str__(self):
        return "-".join(
            [self.estimator, self.formula.replace(" ", ""), *map(str, self.options.values())]
        )

    @property
    def is_bayesian(self):
        return self.estimator[0].isupper()

    @property
    def is_density(self):
        return "~" not in self.formula

    def fit(self, data, formula=None, **options):
        arguments = (formula or self.formula, data)
        if self.is_bayesian:
            model = getattr(models, self.estimator)(*arguments, **self.options | options)
            return model.fit(random_seed=1)
        function = getattr(classical, self.estimator)
        return function(*arguments, **{"random_seed": 1} | self.options | options)


CASES = [
    Case("normal_density", "y"),
    Case("histogram", "y"),
    Case("kernel_density", "y"),
    Case("kernel_density", "y", {"bandwidth": "cv-ml"}),
    Case("kernel_density", "y + x + g", {"bandwidth": "cv-ls"}),
    Case("kernel_regression", "y ~ x + g"),
    Case("kernel_regression", "y ~ x + z", {"kernel": "biweight", "bandwidth": "rule-of-thumb"}),
    Case("FiniteMixture", "y", {"components": 3}),
    Case("FiniteMixture", "y + x", {"components": 2}),
    Case("DirichletMixture", "y"),
    Case("SmoothRegression", "y ~ x"),
    Case("SmoothRegression", "y ~ a + g | x + z", {"varying": {"a": "x"}, "knots": 12}),
    Case("series_regression", "y ~ x + z + g"),
    Case("series_regression", "y ~ x + z", {"basis": "polynomial", "interactions": "total"}),
    Case("series_regression", "y ~ x + a + g", {"degree": 1}),
    Case("smoothing_spline", "y ~ x"),
    Case("additive", "y ~ a + g | x + z"),
    Case("additive", "y ~ a + g | x + z", {"method": "backfitting"}),
    Case("partially_linear", "y ~ a + g | x"),
    Case("partially_linear", "y ~ a + g | x", {"method": "yatchew", "order": 3}),
    Case("partially_linear", "y ~ a + g | x", {"method": "series"}),
    Case("smooth_coefficient", "y ~ a + g | x"),
    Case("smooth_coefficient", "y ~ a + g | x", {"method": "series"}),
]
