"""The roles that a formula gives its variables."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from bnpecon.core.errors import InputError
from bnpecon.intake.expression import Expression

EXAMPLES = {
    "density": "'y' or 'y + x'",
    "regression": "'y ~ x + z'",
    "semiparametric": "'y ~ a + b | z'",
    "any regression": "'y ~ x + z' or 'y ~ a + b | z'",
}


@dataclass(frozen=True)
class Formula:
    """``outcome ~ linear terms | smooth variables``; a density has only smooth variables."""

    text: str
    outcome: str | None
    smooth: tuple[str, ...]
    terms: tuple[tuple[str, ...], ...]
    """The linear terms, each a product of variables."""
    expressions: dict[str, Expression]

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(c for each in self.expressions.values() for c in each.columns))


def read_formula(text: Any, family: str) -> Formula:
    """Parse a formula, and refuse one whose shape the estimator's family does not take."""
    example = f"Write it like {EXAMPLES[family]}."
    if not isinstance(text, str):
        raise InputError(
            f"The formula comes first and is text, not {type(text).__name__}. {example}"
        )
    formula = parse_formula(text)
    if (family == "density") != (formula.outcome is None):
        has = "no" if formula.outcome is None else "a"
        raise InputError(f"The formula {text!r} has {has} '~'. {example}")
    if family == "semiparametric" and not formula.terms:
        raise InputError(f"The formula {text!r} has no linear terms before a '|'. {example}")
    if family == "regression" and formula.terms:
        raise InputError(
            f"This estimator takes no linear terms before a '|'. {example} "
            "For linear controls, use partially_linear or additive."
        )
    return formula


@lru_cache(maxsize=256)
def parse_formula(text: str) -> Formula:
    """Parse a formula of any shape."""
    bare = re.sub(r"`[^`]*`|'[^']*'|\"[^\"]*\"", "x", text)
    outside_calls = re.sub(r"(?<=\w)\(.*\)|\{.*\}", "", bare)
    if re.search(r"-\s*1\b|(?<![\w.])0(?![\w.])", outside_calls):
        raise InputError(f"The formula {text!r} removes the intercept, which every fit needs.")
    if "^" in bare or "**" in outside_calls:
        raise InputError(
            f"The formula {text!r} has a power, which formulas read as an interaction. "
            "Write a square as I(age**2); a smooth variable needs none."
        )
    expressions: dict[str, Expression] = {}
    left, parts = _sides(text)
    *before, smooth = (_terms(part, expressions) for part in parts)
    outcome = None if left is None else _terms(left, expressions)
    if outcome is not None and [len(term) for term in outcome] != [1]:
        raise InputError(f"{text!r} needs one outcome before '~'. Put arithmetic in I(...).")
    if not smooth or len(before) > (outcome is not None) or not all(before):
        raise InputError(f"The formula {text!r} is malformed. Write it like 'y ~ a + b | z'.")
    if product := next((term for term in smooth if len(term) > 1), None):
        raise InputError(
            f"{':'.join(product)!r} is an interaction of smooth variables. List them with '+': "
            "the estimator decides how they interact. For a product, write I(a * b)."
        )
    terms = tuple(before[0]) if before else ()
    if outcome and any(outcome[0][0] in term for term in (*smooth, *terms)):
        raise InputError(f"{outcome[0][0]!r} stands on both sides of '~'. Drop it on the right.")
    names = tuple(term[0] for term in smooth)
    return Formula(text, outcome[0][0] if outcome else None, names, terms, expressions)


def _sides(text: str) -> tuple[Any, tuple[Any, ...]]:
    """The terms left of ``~``, if any, and those of each part to the right."""
    from formulaic import Formula as Parsed
    from formulaic import StructuredFormula
    from formulaic.parser import DefaultFormulaParser

    try:
        parser = DefaultFormulaParser(include_intercept=False)
        parsed: Any = Parsed(text, _parser=parser, _ordering="none")
        left, right = (parsed.lhs, parsed.rhs) if hasattr(parsed, "lhs") else (None, parsed)
        right = right.root if isinstance(right, StructuredFormula) else right
        parts = right if isinstance(right, tuple) else (right,)
        return left and [term.factors for term in left], tuple(
            [term.factors for term in part] for part in parts
        )
    except Exception as error:  # formulaic raises many kinds, and all mean the same here
        cause = str(error).split("\n")[0]
        raise InputError(f"The formula {text!r} is malformed: {cause}") from error


def _terms(side: Any, expressions: dict[str, Expression]) -> list[tuple[str, ...]]:
    """Each term's variable names. New variables are added to ``expressions``."""
    terms = []
    for factors in side:
        names = []
        for factor in factors:
            if factor.expr == "1" and len(factors) == 1:
                continue
            is_column = factor.eval_method.value == "lookup"
            found = Expression(factor.expr, True) if is_column else Expression.parse(factor.expr)
            if expressions.setdefault(found.name, found) != found:
                raise InputError(f"{found.name!r} is written in two ways. Use one throughout.")
            names.append(found.name)
        terms += [tuple(names)] if names else []
    return terms
