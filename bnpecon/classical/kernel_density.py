"""The kernel density estimator, for any mix of continuous and categorical variables."""

import math
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, Unpack

import numpy as np

from bnpecon.classical.bandwidths import Bandwidth, read_bandwidth
from bnpecon.classical.density import check_density_sample
from bnpecon.classical.density_bandwidths import REFERENCE_RULES, VALIDATION_RULES, Selector
from bnpecon.classical.engine.density.factors import CATEGORY_KERNELS
from bnpecon.classical.engine.kernels import KERNELS
from bnpecon.classical.kernel_density_fit import KernelDensity
from bnpecon.classical.smoother import DRAWS, check_inference
from bnpecon.core.errors import InputError, check_choice, check_count, check_memory, suggest
from bnpecon.core.seeds import Seed
from bnpecon.intake import Sample, Survey, Variable, prepare
from bnpecon.results import Result

Interval = tuple[float | None, float | None]


def kernel_density(
    formula: str,
    data: Any,
    *,
    bandwidth: Bandwidth = None,
    kernel: str | Mapping[str, str] | None = None,
    bounds: Interval | Mapping[str, Interval] | None = None,
    subsample: int | None = None,
    draws: int = DRAWS,
    random_seed: Seed = None,
    **survey: Unpack[Survey],
) -> Result:
    r"""Estimate a density with a product kernel.

    $$\hat f(x) = \sum_i \frac{w_i}{\sum_j w_j} \prod_c \frac{1}{h_c}
    k\left(\frac{x_{ic} - x_c}{h_c}\right) \prod_d l(x_d, x_{id}; \lambda_d)$$

    Parameters
    ----------
    formula
        The variables, such as ``"y"`` or ``"y + x + group"``.
    data
        A data frame.
    bandwidth
        A number for the continuous variables, a mapping from variable to h or λ, or a rule:
        ``"sheather-jones"`` (the default), ``"silverman"``, ``"normal-reference"``,
        ``"robust-reference"``, ``"cv-ls"`` or ``"cv-ml"``. Unless the rule is ``"cv-ml"``, a λ that
        is not given comes from least-squares cross-validation.
    kernel
        A name, which applies to the variables that it suits, or a mapping from variable to name.
        The continuous variables share one of ``"gaussian"`` (the default), ``"epanechnikov"``,
        ``"uniform"``, ``"triangular"``, ``"biweight"``, ``"triweight"``, ``"cosine"`` and
        ``"parzen"``, all with unit variance. Categories take ``"li-racine"`` (the default),
        ``"aitchison-aitken"`` if unordered, or ``"wang-van-ryzin"`` if ordered.
    bounds
        The support ``(low, high)`` of the continuous variable, with ``None`` for an open end, or a
        mapping from variable to such a pair.
    subsample
        Cross-validate on this many observations, and rescale the bandwidths to the whole sample.
        By default the limit is 2²⁰ where bins serve, and 5,000 where all pairs are summed.
    draws
        The number of bootstrap replicates; 0 skips them.
    random_seed
        Seeds the bootstrap. The bandwidths do not depend on it.
    **survey
        ``weights``, ``cluster``, ``strata``, ``replicate_weights``, ``subset``, ``top_code`` and
        their companions.

    Examples
    --------
    >>> import bnpecon as bnp
    >>> men = bnp.datasets.cps().query("education == 16 and gender == 'male'")
    >>> fit = bnp.classical.kernel_density("log_wage", men, draws=0)
    >>> round(fit["estimate"]["bandwidth"].item(), 4)
    0.0827
    """
    sample = prepare(formula, data, family="density", **survey)
    check_inference(sample, draws)
    options: dict[str, Any] = {
        "kernel": _kernels(kernel, sample),
        "bounds": _bounds(bounds, sample),
    }
    product = KernelDensity(sample, options).product
    for variable in product.categorical:
        what = f"The kernel for the levels of {variable.name!r}"
        check_memory(8 * len(variable.levels) ** 2, what, "Merge some levels.")
    request = read_bandwidth(
        bandwidth,
        product.variables,
        rules=REFERENCE_RULES + VALIDATION_RULES,
        default="sheather-jones" if product.continuous else "cv-ls",
        regression=False,
    )
    open_categories = np.isnan(request.values[len(product.continuous) :]).any()
    if subsample is not None:
        options["subsample"] = check_count("subsample", subsample, 20)
        if request.rule not in VALIDATION_RULES and not open_categories:
            raise InputError("subsample is for cross-validation. Use bandwidth='cv-ls' or 'cv-ml'.")
    options |= check_density_sample(sample)
    if request.rule is None:
        names = [variable.name for variable in product.variables]
        options["bandwidth"] = dict(zip(names, request.values.tolist(), strict=True))
    else:
        options |= Selector(sample, product, subsample).choose(request.values, request.rule)
    return KernelDensity(sample, options).result(draws, random_seed)


def _suits(kernel: str, variable: Variable) -> bool:
    return variable.kind in CATEGORY_KERNELS.get(kernel, ("continuous",))


def _named(option: str, name: str, sample: Sample) -> Variable:
    if name not in sample.variables:
        hint = suggest(name, sample.variables)
        raise InputError(f"{option} names {name!r}, which is not in the formula. {hint}")
    return sample.variables[name]


def _kernels(kernel: str | Mapping[str, str] | None, sample: Sample) -> dict[str, str]:
    """Return the name of each variable's kernel."""
    known = [*KERNELS, *CATEGORY_KERNELS]
    if kernel is not None and not isinstance(kernel, Mapping):
        check_choice("kernel", kernel, known)
        suited = [variable for variable in sample.smooth if _suits(kernel, variable)]
        kernel = dict.fromkeys((variable.name for variable in suited or sample.smooth), kernel)
    given = dict(kernel or {})
    for name, choice in given.items():
        check_choice("kernel", choice, known)
        if not _suits(choice, variable := _named("kernel", name, sample)):
            suitable = ", ".join(repr(each) for each in known if _suits(each, variable))
            raise InputError(
                f"The kernel {choice!r} does not suit {name!r}, which is {variable.kind}. "
                f"Choose from {suitable}."
            )
    shared = {choice for choice in given.values() if choice in KERNELS} or {"gaussian"}
    if len(shared) > 1:
        raise InputError("The continuous variables must share one kernel. Name only one.")
    continuous = shared.pop()
    return {
        variable.name: continuous
        if variable.is_continuous
        else given.get(variable.name, "li-racine")
        for variable in sample.smooth
    }


def _bounds(bounds: Interval | Mapping[str, Interval] | None, sample: Sample) -> dict[str, Any]:
    """Return the ends of each bounded variable, with ``None`` for an open one."""
    if bounds is not None and not isinstance(bounds, Mapping):
        continuous = [variable.name for variable in sample.smooth if variable.is_continuous]
        if len(continuous) != 1:
            raise InputError(
                "A pair of bounds needs exactly one continuous variable. "
                "Give a mapping such as bounds={'wage': (0, None)}."
            )
        bounds = {continuous[0]: bounds}
    checked = {}
    for name, pair in (bounds or {}).items():
        variable = _named("bounds", name, sample)
        sample.require_continuous("bounds", [variable])
        is_pair = isinstance(pair, Sequence | np.ndarray) and len(pair) == 2
        if not is_pair or not all(end is None or isinstance(end, Real) for end in pair):
            raise InputError(f"bounds of {name!r} must be a pair such as (0, None), not {pair!r}.")
        low, high = (
            -math.inf if pair[0] is None else pair[0],
            math.inf if pair[1] is None else pair[1],
        )
        least, greatest = variable.limits
        if not (low <= least and greatest <= high):
            raise InputError(
                f"{name!r} runs from {least:.10g} to {greatest:.10g}, beyond bounds {tuple(pair)}. "
                "Widen the bounds, or leave those rows out with subset."
            )
        checked[name] = [float(end) if math.isfinite(end) else None for end in (low, high)]
    return checked
