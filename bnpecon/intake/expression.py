"""One variable of a formula, such as ``log(earnings / hours)``.

Expressions are interpreted here, from a fixed list of operations, and never run as Python: a
formula in a saved result cannot do anything but arithmetic.
"""

import ast
import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bnpecon.core.errors import InputError

FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    "I": lambda values: values * 1.0,
    "abs": np.abs,
    "arcsinh": np.arcsinh,
    "asinh": np.arcsinh,
    "exp": np.exp,
    "floor": np.floor,
    "log": np.log,
    "log10": np.log10,
    "log1p": np.log1p,
    "log2": np.log2,
    "sqrt": np.sqrt,
}
_ARITHMETIC: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: lambda values: values * -1,
    ast.UAdd: lambda values: values,
}
_COMPARISONS: dict[type, Callable[..., Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_DECLARATIONS = {"C": "unordered", "ordered": "ordered"}
_LONGEST = 500


@dataclass(frozen=True)
class Expression:
    """A column, or arithmetic on columns."""

    name: str
    """The column's name, or the expression as the formula has it, less ``C`` or ``ordered``."""
    is_column: bool
    declared: str | None = None
    """The kind that the formula insists on, if any."""

    @classmethod
    def parse(cls, text: str) -> "Expression":
        """Read a call such as ``C(region)`` or ``log(wage)``."""
        declared = None
        tree, quoted = _parse(text)
        if _called(tree) in _DECLARATIONS:
            declared = _DECLARATIONS[_called(tree)]
            text = text[text.index("(") + 1 : text.rindex(")")].strip()
            tree, quoted = _parse(text)
        column = _column_name(tree, quoted)
        expression = cls(text if column is None else column, column is not None, declared)
        if not expression.columns:
            raise InputError(f"The term {text!r} names no column.")
        return expression

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The columns that it reads."""
        found: dict[str, None] = {}

        def note(name: str) -> Any:
            found[name] = None
            return np.float64(1)

        self.evaluate(note, lambda name, text: note(name))
        return tuple(found)

    def evaluate(
        self,
        numbers: Callable[[str], Any],
        matches: Callable[[str, str], Any],
        functions: dict[str, Callable[[Any], Any]] = FUNCTIONS,
    ) -> Any:
        """The values, given a column's ``numbers`` and where it ``matches`` a text (0 or 1)."""
        if self.is_column:
            return numbers(self.name)
        tree, quoted = _parse(self.name)

        def visit(node: ast.expr) -> Any:
            match node:
                case ast.Constant(value=int() | float() as value) if abs(value) < 1e300:
                    return np.float64(value)
                case ast.BinOp(left, op, right) if type(op) in _ARITHMETIC:
                    return _ARITHMETIC[type(op)](visit(left), visit(right))
                case ast.UnaryOp(op, operand) if type(op) in _ARITHMETIC:
                    return _ARITHMETIC[type(op)](visit(operand))
                case ast.Compare(left, [ast.Eq() | ast.NotEq() as op], [ast.Constant(str(text))]):
                    if (name := _column_name(left, quoted)) is not None:
                        equal = matches(name, text)
                        return equal if isinstance(op, ast.Eq) else 1 - equal
                case ast.Compare(left, [op], [right]) if type(op) in _COMPARISONS:
                    first, second = visit(left), visit(right)
                    # The last term keeps a missing value missing.
                    return functions["I"](_COMPARISONS[type(op)](first, second)) + 0 * (
                        first + second
                    )
                case ast.Call(args=[argument]) if _called(node) in functions:
                    return functions[_called(node)](visit(argument))
            if (name := _column_name(node, quoted)) is not None:
                return numbers(name)
            raise InputError(
                f"The formula cannot use {self.name!r}. It knows + - * / **, comparisons, C(), "
                f"ordered() and {', '.join(functions)}, each with one argument. "
                "Compute anything else in a column first."
            )

        with np.errstate(all="ignore"):
            return visit(tree)


def _parse(text: str) -> tuple[ast.expr, dict[str, str]]:
    """The syntax tree, and the names in backticks that its placeholders stand for."""
    quoted: dict[str, str] = {}

    def placeholder(found: re.Match[str]) -> str:
        name = f"_quoted_{len(quoted)}"
        quoted[name] = found[1]
        return name

    if len(text) > _LONGEST:
        raise InputError(f"A term of the formula is longer than {_LONGEST} characters.")
    try:
        return ast.parse(re.sub("`([^`]*)`", placeholder, text), mode="eval").body, quoted
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise InputError(f"The term {text!r} is malformed.") from error


def _called(node: ast.expr) -> str:
    """The function that a node calls with one argument, less any ``np.``; else nothing."""
    if isinstance(node, ast.Call) and len(node.args) == 1 and not node.keywords:
        return ast.unparse(node.func).removeprefix("np.")
    return ""


def _column_name(node: ast.expr, quoted: dict[str, str]) -> str | None:
    if isinstance(node, ast.Attribute) and (stem := _column_name(node.value, {})):
        return f"{stem}.{node.attr}"
    return quoted.get(node.id, node.id) if isinstance(node, ast.Name) else None
