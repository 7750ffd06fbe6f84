"""What a null hypothesis says, and its least-squares fit."""

import re
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import pandas as pd

from bnpecon.classical.basis_smoother import check_size, regressors
from bnpecon.classical.engine.expansion import Expansion
from bnpecon.classical.series import choose_series
from bnpecon.core.errors import InputError, suggest
from bnpecon.intake import Evaluator, Sample, Variable
from bnpecon.intake.columns import read_variable
from bnpecon.intake.expression import Expression
from bnpecon.intake.formula import Formula, parse_formula
from bnpecon.intake.frame import Frame

Term = tuple[str, ...]

# Stands in on a side of a formula that has no variable, which the parser would refuse.
_NOTHING = "nothing at all"


@dataclass(frozen=True)
class Model:
    """A sample with a formula, and which of its variables interact.

    ``varying`` holds the pairs of a linear term and a smooth variable that its coefficient changes
    with, and ``joint`` the pairs of smooth variables that do not merely add up.
    """

    sample: Sample
    joint: frozenset[frozenset[str]]
    varying: frozenset[tuple[Term, str]]

    @classmethod
    def of(cls, fitted: Evaluator) -> "Model":
        formula = fitted.sample.formula
        partners = {name: fitted.effect_depends_on(name) for name in formula.smooth}
        joint = (frozenset((a, b)) for a, b in combinations(formula.smooth, 2) if b in partners[a])
        varying = (
            (term, name)
            for term in formula.terms
            for name in formula.smooth
            if not {*term} & {*formula.smooth} and {*term} <= {*partners[name]}
        )
        return cls(fitted.sample, frozenset(joint), frozenset(varying))

    def __str__(self) -> str:
        formula = self.sample.formula
        parts = [":".join(term) for term in formula.terms]
        if self.varying:
            parts = [f"f({', '.join(formula.smooth)}) {part}" for part in parts]
        groups = [formula.smooth] if self.joint else [(name,) for name in formula.smooth]
        parts += [f"f({', '.join(group)})" for group in groups]
        return f"{formula.outcome} ~ {' + '.join(parts) or 1}"

    def basis(self) -> Expansion:
        """The model's functions. Curves get more than predict best, so that little bias is left."""
        sample, varying = self.sample, bool(self.varying)
        form: dict[str, Any] = {"curves": {}, "interactions": False}
        if sample.smooth:
            interactions = self.joint and ("tensor" if len(sample.smooth) == 2 else "total")
            options = choose_series(sample, interactions=interactions or False, varying=varying)
            form = (options["twin"] or options)["form"]
        expansion = regressors(sample, varying).expand(form)
        check_size(expansion, len(sample))
        return expansion


def read_null(fit: Model, null: Any) -> Model:
    """The model that ``null`` states; see `specification_test`."""
    sample, whole = fit.sample, fit.sample.formula
    if not isinstance(null, str) or not ("~" in null or null == "constant"):
        raise InputError(
            f"null must be 'constant' or a formula such as '{whole.outcome} ~ {whole.smooth[0]}', "
            f"not {null!r}."
        )
    if null == "constant":
        stated = replace(whole, smooth=whole.smooth if fit.varying else ())
    else:
        stated = _roles(sample, null)
    if stated.outcome != whole.outcome:
        raise InputError(
            f"null has the outcome {stated.outcome!r}; the fit's is {whole.outcome!r}."
        )
    variables = {name: _variable(sample, each) for name, each in stated.expressions.items()}
    smooth, keeps_varying = set(stated.smooth), null != "constant" and not _has_bar(null)
    return Model(
        replace(sample, formula=stated, variables=variables, _cells={}),
        frozenset(pair for pair in fit.joint if pair <= smooth),
        frozenset(
            (term, name)
            for term, name in fit.varying
            if keeps_varying and term in stated.terms and name in smooth
        ),
    )


def _has_bar(text: str) -> bool:
    return "|" in re.sub(r"`[^`]*`|'[^']*'|\"[^\"]*\"", "", text)


def _roles(sample: Sample, text: str) -> Formula:
    """Which of a null's terms are linear, and which are smooth."""
    if not text.partition("~")[2].strip():
        raise InputError(f"null {text!r} has nothing after '~'. For a constant mean, write '~ 1'.")
    padded = text.replace("~", f"~ `{_NOTHING}` + ", 1) + ("+" if _has_bar(text) else "|")
    try:
        parsed = parse_formula(f"{padded} `{_NOTHING}`")
    except InputError as error:
        message = re.sub(rf" `{_NOTHING}` \+ |[|+] `{_NOTHING}`", "", str(error))
        raise InputError(message) from error
    terms = tuple(term for term in parsed.terms if term != (_NOTHING,))
    smooth = tuple(name for name in parsed.smooth if name != _NOTHING)
    expressions = {name: each for name, each in parsed.expressions.items() if name != _NOTHING}
    whole, listed = sample.formula, {frozenset(term) for term in terms}
    known = {frozenset(term) for term in whole.terms} | {frozenset([x]) for x in whole.smooth}
    if (
        not _has_bar(text)
        and listed < known
        and all(_is_kept(sample, e) for e in expressions.values())
    ):
        terms = tuple(term for term in whole.terms if frozenset(term) in listed)
        smooth = tuple(name for name in whole.smooth if frozenset([name]) in listed)
    return Formula(text, parsed.outcome, smooth, terms, expressions)


def _is_kept(sample: Sample, expression: Expression) -> bool:
    """Whether the fit has this variable, and of this kind."""
    found = sample.variables.get(expression.name)
    return found is not None and expression.declared in (None, found.kind)


def _variable(sample: Sample, expression: Expression) -> Variable:
    """A variable of the fit, or one that is worked out from those."""
    found = sample.variables.get(expression.name)
    if found is not None and _is_kept(sample, expression):
        return found
    for name in () if found else expression.columns:
        if name not in sample.points:
            raise InputError(
                f"null uses {name!r}, which is no regressor of the fit, and the result holds only "
                f"those. {suggest(name, sample.points)}"
            )
    columns = {each.name: each.labels(each.values) for each in sample.arguments}
    expression = replace(expression, is_column=True) if found else expression
    frame = Frame(pd.DataFrame(columns).infer_objects())
    variable = read_variable(expression, frame, False, len(sample))
    if not -1e100 < variable.limits[0] < variable.limits[1] < 1e100:
        raise InputError(f"{variable.name!r} of null is constant, or infinite in some rows.")
    return variable
